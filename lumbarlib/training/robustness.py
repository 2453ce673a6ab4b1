"""The disturbances under which each retrained model is tested again."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace

import torch

from lumbarlib.training.views import Distortion, undistorted

DISTURBANCES = {
    "displacement_mm": (1.5, 3.0, 6.0),  # in the plane, in a random direction
    "displacement_slices": (0.5, 1.0),  # across it, either way
    "noise": (0.05, 0.1, 0.2),  # Gaussian, as a share of the grey range
    "contrast": (1.5, 2.0),  # gamma, or its inverse
    "resolution": (2.0, 4.0),  # pixels this many times as large
}


def disturber(kind: str, amount: float, device: torch.device) -> Callable[[int], Distortion]:
    """A function that gives the distortion of a batch of n images."""
    batches = itertools.count()

    def disturb(n: int) -> Distortion:
        angle = 2 * math.pi * torch.rand(n, device=device)
        changes = {
            "displacement_mm": {"shift_mm": amount * torch.stack([angle.cos(), angle.sin()], 1)},
            "displacement_slices": {"shift_planes": amount * angle.cos().sign()},
            "noise": {"noise_sd": amount, "noise_seed": next(batches)},
            "contrast": {"gamma": amount ** angle.cos().sign()},
            "resolution": {"coarsening": amount},
        }
        return replace(undistorted(n, device), **changes[kind])  # type: ignore[arg-type]

    return disturb
