"""Turn an example into one of the many pictures that a scanner might have made of it, or into something else.

Few of the shipped finder's examples are T2, none is STIR, and all show the whole lumbar spine. Its tolerance of other
contrasts, fields of view and body parts comes from here.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from lumbarlib.localisation.examples import Example
from lumbarlib.localisation.finder import CELL_PX, PIXEL_MM

ROWS, COLUMNS = 160, 96
_SPREAD_MM = 3.0  # of a level's target around its mark


@dataclass(frozen=True)
class View:
    """A (1, ROWS, COLUMNS) picture, and for each level the target's share in each cell and out of view.

    Both shares are zero for a level that is not marked, so that it adds nothing to the loss.
    """

    grey: Tensor
    in_cell: Tensor
    out_of_view: Tensor


def _uniform(low: float, high: float) -> float:
    return low + (high - low) * torch.rand(()).item()


def _chance(probability: float) -> bool:
    return _uniform(0, 1) < probability


def _smooth_field(rows: int, columns: int, channels: int = 1) -> Tensor:
    """(channels, ROWS, COLUMNS) values of about unit size that vary smoothly between rows × columns knots."""
    knots = torch.randn(1, channels, rows, columns)
    return functional.interpolate(knots, (ROWS, COLUMNS), mode="bilinear", align_corners=True)[0]


def _source_grid_mm(centre_mm: np.ndarray, zoom: float, angle_rad: float, mirror: bool) -> Tensor:
    """(ROWS, COLUMNS, 2): where in the example each pixel of the view lies, bent a little."""
    down = (torch.arange(ROWS) - (ROWS - 1) / 2) * PIXEL_MM
    right = (torch.arange(COLUMNS) - (COLUMNS - 1) / 2) * PIXEL_MM * math.exp(_uniform(-0.3, 0.3))
    y, x = torch.meshgrid(down, -right if mirror else right, indexing="ij")
    bend = _smooth_field(4, 1) * _uniform(0, 10)  # more or less lordosis
    squeeze = _smooth_field(14, 1) * _uniform(0, 3)  # collapsed discs and vertebrae
    warp = _smooth_field(8, 5, channels=2) * _uniform(0, 3)
    x, y = (x + bend[0] + warp[0]) / zoom, (y + squeeze[0] + warp[1]) / zoom
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return torch.stack([cos * x - sin * y, sin * x + cos * y], dim=-1) + torch.tensor(centre_mm, dtype=torch.float32)


def _other_sacral_slope(grid_mm: Tensor, points_mm: Tensor) -> Tensor:
    """Lean everything below about L4/L5 further forwards or backwards."""
    below_mm = functional.softplus(grid_mm[..., 1] - points_mm[-2, 1].nan_to_num(1e4), beta=0.1)
    return grid_mm + below_mm[..., None] * torch.tensor([_uniform(-0.35, 0.35), _uniform(-0.15, 0.15)])


def _worn_discs(grid_mm: Tensor, points_mm: Tensor) -> Tensor:
    """Collapse some discs, and let the vertebra above slip. The marks themselves stay where they are."""
    worn_mm = grid_mm
    for level, point_mm in enumerate(points_mm):
        along = points_mm[min(level + 1, len(points_mm) - 1)] - points_mm[max(level - 1, 0)]
        if along.isfinite().all() and point_mm.isfinite().all() and _chance(0.25):
            down = along / along.norm()
            back = torch.stack([down[1], -down[0]])
            height_mm = (grid_mm - point_mm) @ down
            side = torch.tanh(height_mm / 2) * (height_mm / 25).square().clamp(max=20).neg().exp()
            worn_mm = worn_mm + side[..., None] * (_uniform(-1, 3.5) * down + _uniform(-3, 1.5) * back)
    return worn_mm


def _sampled(example: Example, grid_mm: Tensor) -> tuple[Tensor, Tensor]:
    """The example's grey values, from 0 to 1, on a grid, and which points of the grid lie inside it."""
    grid = grid_mm / torch.tensor(example.grey.shape[::-1]) / example.pixel_mm * 2 - 1
    grey = functional.grid_sample(torch.from_numpy(example.grey)[None, None] / 255, grid[None], align_corners=False)
    return grey[0], grid.abs().amax(dim=-1) < 1


def _field_of_view() -> Tensor:
    """(ROWS, COLUMNS) booleans: what a smaller field would have kept."""
    kept = torch.ones(ROWS, COLUMNS, dtype=torch.bool)
    if _chance(0.25):
        kept[: int(_uniform(0, 0.55) * ROWS)] = False
    if _chance(0.2):
        kept[int(_uniform(0.5, 1) * ROWS) :] = False
    if _chance(0.25):
        kept[:, : int(_uniform(0, 0.3) * COLUMNS)] = False
    if _chance(0.25):
        kept[:, int(_uniform(0.7, 1) * COLUMNS) :] = False
    return kept


def _other_contrast(grey: Tensor) -> Tensor:
    """A random curve from grey to grey. It need not rise, so fat can turn dark and fluid bright, as on STIR."""
    grey = grey.clamp(1e-4, 1) ** math.exp(_uniform(-0.6, 0.5))
    if _chance(0.55):
        knots = torch.rand(1, 1, int(_uniform(3, 8)))
        if _chance(0.7):
            knots[..., 0] = 0  # air and cortex stay black
        curve = functional.interpolate(knots / knots.max(), 256, mode="linear", align_corners=True).flatten()
        grey = torch.lerp(grey, curve[(grey * 255).long()], _uniform(0.5, 1))
    return grey * math.exp(_uniform(-0.5, 0.4))


def _scanned(grey: Tensor) -> Tensor:
    """Add coil falloff, signal voids as from metal, blur and noise."""
    grey = grey * (_smooth_field(3, 3) * _uniform(0, 0.4)).exp()
    if _chance(0.3):
        grey = grey * (3 * (_uniform(1, 2) - _smooth_field(12, 8))).clamp(0, 1)
    if _chance(0.25):
        grey = torch.lerp(grey, functional.avg_pool2d(grey, 3, 1, 1), _uniform(-1, 1))
    return (grey + torch.randn_like(grey) * _uniform(0, 0.25) ** 2).abs().clamp(max=1)


def _with_clutter(grey: Tensor, other: Example) -> Tensor:
    """Fill the dark with another picture's tissue, as in an abdomen that no saturation band has blanked."""
    centre_mm = np.array(other.grey.shape[::-1]) * other.pixel_mm * [_uniform(0.4, 0.8), _uniform(0.3, 0.9)]
    clutter, _ = _sampled(other, _source_grid_mm(centre_mm, _uniform(0.8, 2), _uniform(1, 5.3), _chance(0.5)))
    coarse = functional.max_pool2d(functional.avg_pool2d(grey, 4), 3, 1, 1)
    surroundings = functional.interpolate(coarse[None], scale_factor=4, mode="bilinear")[0]
    return grey + clutter * (1 - surroundings / 0.2).clamp(min=0) * _uniform(0.3, 1)


def _not_a_lumbar_spine() -> tuple[float, float, bool]:
    """The zoom, angle and mirroring that make a spine too small, as a neck is, or turn it the wrong way."""
    tilt, zoom = _uniform(-0.3, 0.3), _uniform(0.8, 1.25)
    choices = [
        (_uniform(0.38, 0.52), tilt, False),
        (_uniform(0.38, 0.52), tilt, False),
        (zoom, math.pi + tilt, True),  # upside down
        (zoom, tilt, True),  # back to front
        (zoom, _uniform(1.2, 2 * math.pi - 1.2), _chance(0.5)),
        (_uniform(2, 4), _uniform(0, 2 * math.pi), _chance(0.5)),
    ]
    return choices[int(torch.randint(len(choices), ()))]


def random_view(example: Example, other: Example, lumbar: bool = True) -> View:
    """A view of `example`, with clutter from `other`. Without `lumbar` it is a view in which no level may be named."""
    zoom, angle_rad, mirror = math.exp(_uniform(-0.44, 0.25)), _uniform(-0.3, 0.3), False
    if not lumbar:
        zoom, angle_rad, mirror = _not_a_lumbar_spine()
    reach_mm = 130 if _chance(0.15) else 50  # more than a level's gap, so that position alone cannot name one
    shift_mm = np.array([_uniform(-35, 35), _uniform(-reach_mm, reach_mm)])
    grid_mm = _source_grid_mm(np.nanmean(example.points_mm, axis=0) + shift_mm, zoom, angle_rad, mirror)
    points_mm = torch.tensor(example.points_mm, dtype=torch.float32)
    grid_mm = _other_sacral_slope(grid_mm, points_mm)
    grey, inside = _sampled(example, _worn_discs(grid_mm, points_mm))
    if _chance(0.5):
        grey = _with_clutter(grey, other)
    if not lumbar and _chance(0.15):
        knots = int(_uniform(8, COLUMNS))
        grey = (_uniform(0.1, 0.6) + _uniform(0, 0.3) * _smooth_field(knots * ROWS // COLUMNS, knots)).clamp(0, 1)
    kept = _field_of_view()
    if _chance(0.7):  # otherwise the edge of the example is filled, as if the field went on
        kept &= inside
    grey = _scanned(_other_contrast(grey)) * kept

    cells_mm = functional.avg_pool2d(grid_mm.permute(2, 0, 1), CELL_PX)
    squared_mm = (cells_mm - points_mm.nan_to_num(1e4)[..., None, None]).square().sum(dim=1)
    near = (squared_mm / (-2 * _SPREAD_MM**2)).clamp(min=-40).exp() * (kept & inside)[::CELL_PX, ::CELL_PX]
    in_view = (near.amax(dim=(1, 2)) > 0.3) & lumbar
    in_cell = near / near.sum(dim=(1, 2), keepdim=True).clamp(min=1e-6) * in_view[:, None, None]
    known = points_mm.isfinite().all(dim=1) | (not lumbar)
    return View(grey, in_cell, (known & ~in_view).float())
