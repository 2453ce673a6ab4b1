"""A split's inputs, held on the device as uint8, and its batches."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lumbarlib.anatomy import LEVELS, Condition
from lumbarlib.training.task import Task


@dataclass(frozen=True)
class Resident:
    """`images` is (views, N, planes, H, W) and `present` (views, N); the rest follow the N rows of `findings`.

    `annotated` marks the findings whose point a person placed, and `is_mirrored` those whose images are flipped.
    """

    findings: pd.DataFrame
    images: Tensor
    present: Tensor
    level: Tensor
    stack: Tensor
    label: Tensor
    rows_of_stack: list[np.ndarray]
    annotated: Tensor
    fully_annotated: bool
    is_mirrored: np.ndarray

    def batches(self, stacks: int, rng: np.random.Generator | None = None) -> Iterator[Tensor]:
        """Row numbers of `stacks` stacks at a time, shuffled if given `rng`. They reach the device in one copy."""
        order = rng.permutation(len(self.rows_of_stack)) if rng else np.arange(len(self.rows_of_stack))
        groups = [order[start : start + stacks] for start in range(0, len(order), stacks)]
        rows = [np.concatenate([self.rows_of_stack[i] for i in group]) for group in groups]
        if len(rows) > 1 and len(rows[-1]) == 1:  # batch norm cannot train on one image
            rows[-2:] = [np.concatenate(rows[-2:])]
        return iter(torch.from_numpy(np.concatenate(rows)).to(self.images.device).split([len(r) for r in rows]))

    def pieces(self, rows: Tensor, stacks: int) -> tuple[Tensor, ...]:
        """A batch cut into pieces of at most `stacks` whole stacks."""
        ends = self.stack[rows].unique_consecutive(return_counts=True)[1].cumsum(0)
        return rows.tensor_split(ends[stacks - 1 : -1 : stacks].tolist())


def mirrored(images: np.ndarray, right: np.ndarray, axial: bool) -> np.ndarray:
    """Flip the right-sided ones of (N, planes, H, W) images, in place, so that they look left-sided."""
    for i in np.flatnonzero(right):  # all at once would hold two more copies of them
        images[i] = np.flip(images[i], 2 if axial else 0)
    return images


def load_split(task: Task, part: str, mirror: bool, device: torch.device) -> Resident:
    """Copy one part of a task to the device."""
    findings = task.findings[task.findings.split == part].reset_index(drop=True)
    stored = [(np.asarray(store.crops[findings.crop.to_numpy()]), axial) for store, axial in task.views]
    views = [(images[:, None] if images.ndim == 3 else images, axial) for images, axial in stored]
    return make_resident(findings, views, task.present(findings), task.conditions if mirror else (), device)


def make_resident(
    findings: pd.DataFrame,
    views: list[tuple[np.ndarray, bool]],
    present: np.ndarray,
    to_mirror: Iterable[Condition],
    device: torch.device,
) -> Resident:
    """A view is (N, planes, H, W) images and whether they are axial. The right side of `to_mirror` is flipped."""
    right = findings.condition.isin([condition.name for condition in to_mirror if condition.side < 0]).to_numpy()
    stacks = findings.groupby(["condition", "study_id"], sort=False)
    tensors = [torch.from_numpy(mirrored(view, right, axial)).to(device) for view, axial in views]
    images = torch.stack(tensors) if len(tensors) > 1 else tensors[0][None]
    columns = (findings.level.map(LEVELS.index), stacks.ngroup(), findings.label)
    level, stack, label = (torch.tensor(column.to_numpy(np.int64), device=device) for column in columns)
    seen = torch.tensor(present, dtype=torch.float32, device=device)
    annotated = findings.reindex(columns=["annotated"]).annotated.eq(True).to_numpy()
    return Resident(
        findings=findings,
        images=images,
        present=seen,
        level=level,
        stack=stack,
        label=label,
        rows_of_stack=list(stacks.indices.values()),
        annotated=torch.tensor(annotated, device=device),
        fully_annotated=bool(annotated.all()),
        is_mirrored=right,
    )
