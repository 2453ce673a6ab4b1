"""From stored uint8 inputs to what the encoder sees: plain, randomly augmented, or disturbed on purpose."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lumbarlib.imaging.volume import VOLUME_MM
from lumbarlib.models.network import PLANES_SEEN
from lumbarlib.models.spec import IMAGENET_GREY
from lumbarlib.params import TrainingParams

_MEAN, _SD = IMAGENET_GREY
_CROP_MM = 30.0  # the nominal width of paper 1's crop, which is sized in pixels


@dataclass(frozen=True)
class Distortion:
    """Changes to a batch. Each tensor has a row per image; lengths are in millimetres, or in planes."""

    shift_mm: Tensor  # (N, 2)
    shift_planes: Tensor
    angle_rad: Tensor
    zoom: Tensor
    gamma: Tensor
    noise_sd: float = 0.0
    noise_seed: int = 0
    coarsening: float = 1.0


def undistorted(n: int, device: torch.device) -> Distortion:
    zeros = torch.zeros(n, device=device)
    return Distortion(torch.zeros(n, 2, device=device), zeros, zeros, zeros + 1, zeros + 1)


def random_distortion(n: int, device: torch.device, between_slices: bool = True) -> Distortion:
    """The training augmentation: up to 3 mm, 12°, 15% in scale, 30% in gamma and, `between_slices`, half a slice."""
    u = torch.rand(6, n, device=device) * 2 - 1
    shift_planes = 0.5 * u[2] * between_slices
    return Distortion(3 * u[:2].T, shift_planes, math.radians(12) * u[3], (0.15 * u[4]).exp(), (0.3 * u[5]).exp())


def _noise(like: Tensor, grid: Tensor, stored_side_px: int, seed: int) -> Tensor:
    """Unit noise that belongs to the scan, as real noise does: every view with this seed sees it at the same anatomy.

    Noise drawn anew for each view would be averaged away by test-time augmentation.
    """
    generator = torch.Generator(like.device).manual_seed(seed)
    field = torch.randn(*like.shape[:2], stored_side_px, stored_side_px, generator=generator, device=like.device)
    return functional.grid_sample(field, grid, mode="nearest", padding_mode="reflection", align_corners=False)


def _planes(stored: Tensor, seen: int, shift: Tensor) -> Tensor:
    """The middle `seen` planes of (N, held, H, W) volumes, each moved by its `shift`. The last one repeats past it."""
    n, held = stored.shape[:2]
    wanted = (torch.arange(seen, device=stored.device) + (held - seen) / 2 + shift[:, None]).clamp(0, held - 1)
    first_of_volume = held * torch.arange(n, device=stored.device)[:, None]
    before, after = (
        stored.flatten(0, 1).index_select(0, (first_of_volume + plane.long()).flatten()).float()
        for plane in (wanted.floor(), wanted.ceil())
    )
    return before.lerp_(after, wanted.frac().view(-1, 1, 1)).unflatten(0, (n, seen))


def render(stored: Tensor, recipe: TrainingParams, distortion: Distortion | None = None) -> Tensor:
    """(N, stored planes, H, W) uint8 to normalised (N, planes seen, input_px, input_px) floats."""
    is_crop = recipe.inputs == "crop"
    if is_crop and distortion is None and recipe.input_px == stored.shape[-1]:
        return (stored / 255 - _MEAN) / _SD
    d = distortion or undistorted(len(stored), stored.device)
    x = stored.float() if is_crop else _planes(stored, PLANES_SEEN[recipe.inputs], d.shift_planes)

    stored_mm, field_mm = (_CROP_MM, _CROP_MM) if is_crop else (VOLUME_MM, recipe.field_mm)
    cos, sin = (f(d.angle_rad) * field_mm / stored_mm / d.zoom for f in (torch.cos, torch.sin))
    dx, dy = (2 * d.shift_mm / stored_mm).T
    theta = torch.stack([cos, -sin, dx, sin, cos, dy], 1).view(-1, 2, 3)
    grid = functional.affine_grid(theta, [len(x), 1, recipe.input_px, recipe.input_px], align_corners=False)
    x = functional.grid_sample(x, grid, padding_mode="border", align_corners=False) / 255
    if distortion:
        x = (x.clamp(min=1e-4).log() * d.gamma.view(-1, 1, 1, 1)).exp()
    if d.coarsening > 1:
        small = functional.interpolate(x, scale_factor=1 / d.coarsening, mode="bilinear", antialias=True)
        x = functional.interpolate(small, x.shape[2:], mode="bilinear")
    if d.noise_sd:
        x = x + d.noise_sd * _noise(x, grid, round(recipe.input_px * stored_mm / field_mm), d.noise_seed)
    return (x - _MEAN) / _SD
