"""Which slices around a point are encoded, for a recipe whose `slices` is above 1.

An offset counts planes from the middle of a stored volume. Each finding's first offset is 0, its point's slice.
"""

import torch
from torch import Tensor

from lumbarlib.params import TrainingParams
from lumbarlib.training.resident import Resident

_WINDOW = (0, -1, 1, -2, 2)
_DISTRACTORS = (-1, 1, -1, 1, -1, 1, -2, 2)  # adjacent slices are the likeliest to be mistaken for the annotated one


def _repeat_offsets(offsets: tuple[int, ...], rows: Tensor) -> Tensor:
    return torch.tensor(offsets).to(rows.device, non_blocking=True).expand(len(rows), -1)


def draw_training_offsets(data: Resident, rows: Tensor, recipe: TrainingParams) -> Tensor:
    """(rows, candidates). If every point is annotated, its slice and one random other suffice to learn the choice."""
    if not data.fully_annotated:
        return _repeat_offsets(_WINDOW[: recipe.slices], rows)
    choice = torch.randint(len(_DISTRACTORS), (len(rows), 1), device=rows.device)
    distractor = _repeat_offsets(_DISTRACTORS, rows).gather(1, choice)
    return torch.cat([torch.zeros_like(distractor), distractor], dim=1)


def get_inference_offsets(data: Resident, rows: Tensor, recipe: TrainingParams) -> Tensor:
    """(rows, candidates). An annotated finding is graded on the annotated slice, and any other on several slices."""
    window = _repeat_offsets(_WINDOW[: 1 if data.fully_annotated else recipe.slices], rows)
    return window * ~data.annotated[rows, None]
