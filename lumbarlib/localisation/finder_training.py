"""Train the level finder: from ImageNet weights on public pictures, or further on a cohort's own."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from lumbarlib.localisation.augmentation import random_view
from lumbarlib.localisation.descent import Schedule, descend, in_half_precision
from lumbarlib.localisation.examples import Example
from lumbarlib.localisation.finder import LevelFinder
from lumbarlib.models.encoders import with_imagenet_weights
from lumbarlib.training.devices import training_device

BATCH = 16
_NOT_LUMBAR = 2  # views of each batch in which no level may be named


def imagenet_finder(seed: int) -> LevelFinder:
    """An untrained finder whose first stages are ResNet-18's."""
    torch.manual_seed(seed)
    finder = LevelFinder()
    resnet = with_imagenet_weights("resnet18.a1_in1k", channels=2, input_px=224, drop_path=0)
    finder.load_state_dict(resnet.state_dict(), strict=False)
    return finder


def fit_finder(
    finder: LevelFinder,
    examples: Sequence[Example],
    schedule: Schedule,
    checkpoint: Path,
    weights: Sequence[float] | None = None,
) -> Tensor:
    """Train `finder` in place, and return each step's loss. Examples are drawn in proportion to `weights`."""
    device = training_device()
    odds = torch.ones(len(examples)) if weights is None else torch.tensor(weights, dtype=torch.float32)

    def batch_loss() -> Tensor:
        shown = torch.multinomial(odds, BATCH, replacement=True).tolist()
        views = [
            random_view(examples[number], other=examples[shown[i - 1]], lumbar=i >= _NOT_LUMBAR)
            for i, number in enumerate(shown)
        ]
        with in_half_precision(device):
            log_in_cell, log_out_of_view = finder(torch.stack([view.grey for view in views]).to(device))
        in_cell = torch.stack([view.in_cell for view in views]).to(device)
        out_of_view = torch.stack([view.out_of_view for view in views]).to(device)
        return -((in_cell * log_in_cell).sum(dim=(2, 3)) + out_of_view * log_out_of_view).mean()

    losses = descend(finder.to(device), batch_loss, schedule, checkpoint, "Level finder")
    finder.cpu()
    return losses
