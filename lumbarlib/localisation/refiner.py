"""The refiner: a small network that looks around a point in a finding's own series, and steps towards the finding."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from lumbarlib.anatomy import AXIAL_T2, Condition
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.volume import PLANE_GAP_MM, slab_around, volume_axes
from lumbarlib.localisation.descent import Schedule, descend, in_half_precision
from lumbarlib.localisation.finder import convolution
from lumbarlib.params import TrainingParams
from lumbarlib.training.devices import training_device
from lumbarlib.training.resident import mirrored
from lumbarlib.training.views import Distortion, random_distortion, render, undistorted

BATCH = 64
_VIEW = TrainingParams(inputs="adjacent", field_mm=36, input_px=32)
_OFF_MM, _OFF_PLANES = 12.0, 1.5  # how far off their finding the training views are, at most
# Each step averages the views from around the point. Where two slices would both do, it then settles between them.
_PROBES_MM = torch.tensor([[2, 2, 3], [-2, 2, -3], [-2, -2, 3], [2, -2, -3]], dtype=torch.float32)
_MOST_STEPS, _ARRIVED_MM = 4, 0.3


class PointRefiner(nn.Module):
    """From a (3, 32, 32) view to how far it is off its finding: millimetres along its columns, rows and planes.

    `heads` gives the index of the output head for each condition that it is trained on.
    """

    def __init__(self, width: int, heads: Mapping[str, int]) -> None:
        super().__init__()
        self.width, self.heads, self.head_count = width, dict(heads), max(heads.values()) + 1
        self.layers = nn.Sequential(
            convolution(3, 2 * width, 2),
            convolution(2 * width, 4 * width, 2),
            convolution(4 * width, 4 * width),
            convolution(4 * width, 6 * width, 2),
            nn.Flatten(),
            nn.Linear(96 * width, 128),
            nn.ReLU(),
            nn.Linear(128, 3 * self.head_count),
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor, head: Tensor) -> Tensor:
        offsets = self.layers(x.contiguous(memory_format=torch.channels_last)).unflatten(1, (self.head_count, 3))
        return 5 * (offsets * nn.functional.one_hot(head, self.head_count)[..., None]).sum(1)


def _as_left_sided(
    refiner: PointRefiner, volumes: np.ndarray, conditions: Sequence[Condition]
) -> tuple[Tensor, Tensor]:
    """The volumes, with the right-sided ones mirrored in place, and the index of each one's head."""
    for axial in (False, True):
        right = np.array([c.side < 0 and (c.sequence == AXIAL_T2) == axial for c in conditions])
        mirrored(volumes, right, axial)
    return torch.from_numpy(volumes), torch.tensor([refiner.heads[c.name] for c in conditions])


@torch.no_grad()
def _suggested_moves_mm(refiner: PointRefiner, volumes: list[np.ndarray], condition: Condition) -> np.ndarray:
    """(volumes, probes, 3): the way from each volume's centre to its finding, as judged from each of `_PROBES_MM`."""
    probes_mm = _PROBES_MM.repeat(len(volumes), 1)
    repeated = np.repeat(volumes, len(_PROBES_MM), axis=0)
    stored, heads = _as_left_sided(refiner, repeated, [condition] * len(probes_mm))
    probes = replace(
        undistorted(len(probes_mm), stored.device),
        shift_mm=probes_mm[:, :2],
        shift_planes=probes_mm[:, 2] / PLANE_GAP_MM,
    )
    moves_mm = (probes_mm - refiner(render(stored, _VIEW, probes), heads)).numpy()
    if condition.side < 0:
        moves_mm[:, 0 if condition.sequence == AXIAL_T2 else 2] *= -1
    return moves_mm.reshape(len(volumes), -1, 3)


def _move_mm(acquisition: Acquisition, point_mm: np.ndarray, suggested_mm: np.ndarray) -> np.ndarray:
    """The mean of the (probes, 3) suggestions, each kept among the slices, in patient millimetres."""
    slices, anchor = acquisition.nearest(point_mm)  # type: ignore[misc]
    depths_mm, _ = slab_around([found.plane for found in slices], anchor, point_mm)
    suggested_mm[:, 2] = np.clip(suggested_mm[:, 2], depths_mm[0], depths_mm[-1])
    return suggested_mm.mean(axis=0) @ volume_axes(slices[anchor].plane)


def refine(
    refiner: PointRefiner, acquisition: Acquisition, condition: Condition, starts_mm: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Step from each of (n, 3) points towards its finding. Returns the points and the length of each one's last step.

    That length is infinite if the series does not show the point.
    """
    points_mm, steps_mm = starts_mm.copy(), np.full(len(starts_mm), np.inf)
    moving = list(range(len(starts_mm)))
    for _ in range(_MOST_STEPS):
        steps_mm[moving] = np.inf
        around = {i: acquisition.around(points_mm[i]) for i in moving}
        # Cutting one volume can show that a slice is damaged, and so take it from under another point.
        volumes = {i: one for i, one in around.items() if one is not None and acquisition.nearest(points_mm[i])}
        if not volumes:
            break
        suggestions_mm = _suggested_moves_mm(refiner, list(volumes.values()), condition)
        for i, suggested_mm in zip(volumes, suggestions_mm, strict=True):
            move_mm = _move_mm(acquisition, points_mm[i], suggested_mm)
            points_mm[i] += move_mm
            steps_mm[i] = np.linalg.norm(move_mm)
        moving = [i for i in volumes if steps_mm[i] >= _ARRIVED_MM]
    return points_mm, steps_mm


def _off_target(n: int, device: torch.device) -> tuple[Distortion, Tensor]:
    """A random distortion of n views, and (n, 3) millimetres by which it puts each off its finding."""
    usual = random_distortion(n, device)
    reach = torch.rand(n, device=device)  # small errors are shown more often than large ones: the last step matters
    shift_mm = (2 * torch.rand(n, 2, device=device) - 1) * reach[:, None] * _OFF_MM
    shift_planes = (2 * torch.rand(n, device=device) - 1) * reach.sqrt() * _OFF_PLANES
    cos, sin = usual.angle_rad.cos() * usual.zoom, usual.angle_rad.sin() * usual.zoom
    x, y = shift_mm.T
    off_mm = torch.stack([cos * x + sin * y, cos * y - sin * x, shift_planes * PLANE_GAP_MM], dim=1)
    return replace(usual, shift_mm=shift_mm, shift_planes=shift_planes), off_mm


def fit_refiner(
    refiner: PointRefiner, volumes: np.ndarray, conditions: Sequence[Condition], schedule: Schedule, checkpoint: Path
) -> None:
    """Train `refiner` in place on (N, 5, 96, 96) volumes, each centred on a reader's point for its condition."""
    device = training_device()
    stored, heads = (tensor.to(device) for tensor in _as_left_sided(refiner, volumes, conditions))

    def batch_loss() -> Tensor:
        rows = torch.randint(len(stored), (BATCH,), device=device)
        distortion, off_mm = _off_target(BATCH, device)
        views = render(stored.index_select(0, rows), _VIEW, distortion)
        with in_half_precision(device):
            judged_mm = refiner(views, heads[rows])
        return nn.functional.smooth_l1_loss(judged_mm.float(), off_mm)

    descend(refiner.to(device), batch_loss, schedule, checkpoint, "Refiner")
    refiner.cpu()
