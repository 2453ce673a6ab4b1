"""Which findings and stores a model is trained on. Needs no torch."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, LEVELS, Condition, condition_code
from lumbarlib.data.dataset import Dataset
from lumbarlib.data.store import RoiStore
from lumbarlib.files import fingerprint
from lumbarlib.params import TrainingParams
from lumbarlib.tables import table_digest


@dataclass(frozen=True)
class Task:
    """Findings sorted by stack and level, and for each view its store and whether that view is axial."""

    findings: pd.DataFrame
    conditions: tuple[Condition, ...]
    views: list[tuple[RoiStore, bool]]

    @property
    def n_grades(self) -> int:
        return len(self.conditions[0].grade_names)

    @cached_property
    def digest(self) -> str:
        return fingerprint(table_digest(self.findings), self.n_grades, [store.digest for store, _ in self.views])

    @property
    def trainable(self) -> bool:
        return {"train", "validation"} <= set(self.findings.split)

    def present(self, findings: pd.DataFrame) -> np.ndarray:
        """(views, findings): whether each view covers each finding."""
        return np.array([store.index.problem.to_numpy()[findings.crop] == "" for store, _ in self.views])


def targets(conditions: Iterable[Condition], mirror: bool) -> list[tuple[str, ...]]:
    """The names of the conditions that each model serves: one, or with `mirror` a left one and its right one."""
    groups: dict[object, tuple[str, ...]] = {}
    for condition in conditions:
        key = condition.either_side if mirror else condition.name
        groups[key] = (*groups.get(key, ()), condition.name)
    return list(groups.values())


def target_code(conditions: tuple[str, ...]) -> str:
    return "+".join(map(condition_code, conditions))


def view_planes(condition: Condition, recipe: TrainingParams) -> list[tuple[str, bool]]:
    """Each view that a recipe takes of a condition: its kind of store, and whether it is axial."""
    if recipe.specialise(condition).slices > 1:
        return [("native", False)]
    own = condition.sequence == AXIAL_T2
    views = {"own": [own], "sagittal": [False], "axial": [True], "fused": [False, True]}[recipe.planes]
    return [("crop" if recipe.inputs == "crop" else "own" if axial == own else "other", axial) for axial in views]


def make_task(
    dataset: Dataset,
    conditions: tuple[str, ...],
    split: str,
    recipe: TrainingParams,
    label_file: str,
    whole_stacks: bool,
) -> Task:
    """Gather a model's findings. `whole_stacks` drops a study's condition unless it has all five levels."""
    declared = tuple(dataset.conditions(label_file)[name] for name in conditions)
    views = [(dataset.roi_store(kind), axial) for kind, axial in view_planes(declared[0], recipe)]
    task = Task(pd.concat(dataset.findings(label_file, name, split) for name in conditions), declared, views)
    findings = task.findings[task.present(task.findings).any(axis=0)]
    if recipe.specialise(declared[0]).slices == 1:  # the column is part of the digest, so only where it is used
        findings = findings.drop(columns="annotated")
    if whole_stacks:
        findings = findings[findings.groupby(["study_id", "condition"])["level"].transform("size") == len(LEVELS)]
    return replace(task, findings=findings.reset_index(drop=True))
