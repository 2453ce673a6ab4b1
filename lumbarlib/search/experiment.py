"""All the training of a run: the searches, the repeats of what they select, and the arms of a comparison."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import condition_code
from lumbarlib.data import rsna
from lumbarlib.data.dataset import Dataset, has_four_grades
from lumbarlib.data.splits import EXTERNAL, split_column
from lumbarlib.errors import InputError
from lumbarlib.models.spec import Config, family_title, is_cross_level
from lumbarlib.params import Params, TrainingParams, validated
from lumbarlib.predictions import Predictions
from lumbarlib.predictions.ensemble import mean_of
from lumbarlib.predictions.own import by_scale, in_usual_order
from lumbarlib.search.schedule import arm_changes, chosen, trainings
from lumbarlib.search.searches import Search
from lumbarlib.search.spaces import read_space
from lumbarlib.shards.job import PREDICTIONS, Job, Unit, result
from lumbarlib.training.task import Task, make_task, targets, view_planes


@dataclass(frozen=True)
class Repeat:
    """A final job. `group` is `main`, `comparison` or `four_grade`: the predictions file that it goes to."""

    group: str
    model: str
    run: int
    fold: int | None
    conditions: tuple[str, ...]
    job: Job


def _label_file(group: str) -> str:
    return rsna.FOUR_GRADE_LABELS if group == "four_grade" else rsna.LABELS


@dataclass(frozen=True)
class Experiment:
    """Plans jobs from the parameters and the data. Every worker derives the same plan by itself."""

    params: Params
    dataset: Dataset
    root: Path
    _tasks: dict[object, Task] = field(default_factory=dict, repr=False)

    def _task(self, family: str, conditions: tuple[str, ...], split: str, recipe: TrainingParams, labels: str) -> Task:
        views = tuple(view_planes(self.dataset.conditions()[conditions[0]], recipe))
        key = (is_cross_level(family), conditions, split, views, labels)
        if key not in self._tasks:
            self._tasks[key] = make_task(self.dataset, conditions, split, recipe, labels, is_cross_level(family))
        return self._tasks[key]

    @cached_property
    def conditions(self) -> list[str]:
        """The requested conditions that have usable findings."""
        usable = set(self.dataset.audit.usable.condition)
        return [name for name in chosen(self.dataset.conditions(), self.params.conditions) if name in usable]

    def cut_stores(self) -> None:
        """Build every store that some job will need."""
        recipes = [self.params.training, *(recipe for recipe, _ in arm_changes(self.params).values())]
        for name, recipe in product(self.conditions, recipes):
            for kind, _ in view_planes(self.dataset.conditions()[name], recipe):
                self.dataset.roi_store(kind, self.params.runner.workers)
                if kind == "native" and self.dataset.audit.usable.annotated.any():  # the refiner interpolates
                    self.dataset.roi_store("own", self.params.runner.workers)

    @cached_property
    def searches(self) -> list[Search]:
        """Ordered by target, so that a worker's consecutive jobs share their data.

        Each fold has searches of its own, so that its test patients have no say in its configuration.
        """
        p, found = self.params, []
        spaces = [read_space(p.search.spaces, family) for family in dict.fromkeys(p.families)]
        served = targets([self.dataset.conditions()[name] for name in self.conditions], p.training.mirror)
        for conditions, fold, space in product(served, self.dataset.folds, spaces):
            task = self._task(space.family, conditions, split_column(None, fold), p.training, rsna.LABELS)
            if task.trainable:
                search = Search(
                    root=self.root,
                    space=space.serving(condition_code(conditions[0])),
                    conditions=conditions,
                    task=task,
                    recipe=p.training.specialise(task.conditions[0]),
                    options=p.search,
                    seed=p.seed,
                    threads=p.runner.threads,
                    fold=fold,
                )
                found.append(search)
        if not found:
            raise InputError("No family has both training and validation findings. Check `conditions`, or add studies.")
        return found

    @property
    def models(self) -> list[str]:
        """The families that can be trained, under the names that results carry."""
        trained = {search.space.family for search in self.searches}
        return [family_title(family) for family in dict.fromkeys(self.params.families) if family in trained]

    @property
    def search_units(self) -> list[Unit]:
        return [unit for search in self.searches for unit in search.units]

    def _disturbed_patients(self, split: str) -> tuple[str, ...] | None:
        """A draw of this split's share of `robustness.patients` from its test patients, or None if that is all."""
        splits, most = self.dataset.splits, self.params.robustness.patients
        patients = splits.patient_id[splits[split] == "test"].drop_duplicates()
        count = math.ceil(most / len(self.dataset.folds)) if most else len(patients)
        return tuple(patients.sample(count, random_state=self.params.seed)) if count < len(patients) else None

    def _repeats_in(self, fold: int | None) -> list[Repeat]:
        p = self.params
        searches = [search for search in self.searches if search.fold == fold]
        selected = {(s.space.family, condition): s.selected for s in searches for condition in s.conditions}
        searched = [(search.space.family, search.conditions) for search in searches]
        found = []
        for training in trainings(p, self.dataset.conditions(), searched, has_four_grades(self.dataset.cohort)):
            values = selected[training.family, training.conditions[0]].model_dump() | training.changes
            config = validated(Config, values, f"comparison.arms.{training.model}")
            recipe, labels = training.recipe, _label_file(training.group)
            as_selected = recipe == p.training and config in selected.values()  # the reference arm is a main job
            for run in range(training.runs):
                task = self._task(config.family, training.conditions, split_column(run, fold), recipe, labels)
                if not task.trainable:
                    continue
                covered = fold is not None and run > 0  # the first run's folds already disturb every patient
                job = Job(
                    root=self.root,
                    task=task,
                    config=config,
                    recipe=recipe.specialise(task.conditions[0]),
                    seed=1000 * p.seed + run + 1,
                    threads=p.runner.threads,
                    final=True,
                    disturb=as_selected and training.group != "four_grade" and recipe.inputs != "crop" and not covered,
                    disturbed_patients=self._disturbed_patients(split_column(run, fold)),
                    keep_weights=as_selected and p.keeps_weights(first=run == 0 and not fold),
                )
                found.append(Repeat(training.group, training.model, run, fold, training.conditions, job))
        return found

    @cached_property
    def repeats(self) -> list[Repeat]:
        """The final jobs. They exist once the searches have finished."""
        return [repeat for fold in self.dataset.folds for repeat in self._repeats_in(fold)]

    @property
    def retrain_units(self) -> list[Unit]:
        """Jobs that encode several slices take the longest, so they are first and do not finish alone."""
        jobs = {repeat.job.folder: repeat.job for repeat in self.repeats}.values()
        return [*sorted(jobs, key=lambda job: -job.recipe.slices)]

    def gather(self, group: str, name: str = PREDICTIONS) -> pd.DataFrame | None:
        """One predictions table from the jobs of a group that did not fail, or None if there is none.

        With folds, that is their test rows, so that each finding is there once. The group `external` has the patients
        outside all folds, with the mean of the folds' probabilities. A shorter scale leaves its last columns empty.
        """
        order = {model: i for i, model in enumerate(self.models)}
        tables = [
            pd.read_parquet(r.job.folder / name).assign(model=r.model, run=r.run, fold=r.fold)
            for r in sorted(self.repeats, key=lambda r: order.get(r.model, len(order)))
            if r.group == ("main" if group == EXTERNAL else group)
            and not result(r.job)["failure"]
            and (r.job.folder / name).exists()
        ]
        if not tables:
            return None
        table = in_usual_order(pd.concat(tables, ignore_index=True))
        if group == EXTERNAL:
            table = mean_of(table[table.split == EXTERNAL], by=["model", "run"]).assign(split="test")
        elif self.dataset.folds != [None]:
            table = table[table.split == "test"].reset_index(drop=True)
        else:
            table = table.drop(columns="fold")
        return table if len(table) else None

    def predictions(self, group: str) -> list[Predictions]:
        """The predictions of a group, for each of its scales."""
        table = self.gather(group)
        return [] if table is None else by_scale(table, self.dataset.conditions(_label_file(group)))
