"""A run: its parameters, inputs and folder, and each stage's result, computed when first asked for."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import yaml

from lumbarlib.conformal import Analysis, analyse
from lumbarlib.conformal.methods import PAPER_METHODS
from lumbarlib.errors import InputError, StageError
from lumbarlib.files import atomic, cheap_key, claimed, discard_unless_whole, fingerprint
from lumbarlib.metrics import Evaluation, evaluate
from lumbarlib.metrics.evaluation import add_group_metrics
from lumbarlib.metrics.ranking import leading_model
from lumbarlib.metrics.subgroups import Breakdown, compute_breakdown
from lumbarlib.params import Params
from lumbarlib.pipeline import outputs
from lumbarlib.pipeline.chapters import at_scale
from lumbarlib.predictions import Predictions
from lumbarlib.predictions.readers import read_each_scale
from lumbarlib.sources import NOTEBOOKS
from lumbarlib.tables import table_digest

if TYPE_CHECKING:  # reading DICOM and planning jobs would slow the start of every analysis
    from lumbarlib.data.dataset import Dataset
    from lumbarlib.search.experiment import Experiment
    from lumbarlib.shards.job import Unit

_PHANTOM_VERSION = "0.1.0"  # raised whenever the same seed gives another phantom
COMMANDS_RUN: ContextVar[Run | None] = ContextVar("run", default=None)  # set while a command executes a chapter


@dataclass(frozen=True)
class Run:
    """Without `data` the phantom is used, and without `prediction_files` the run's own models are analysed.

    `staged` is where a command collects its chapters' files until all are complete. Where the conditions have
    several scales, `scale` is the number of the one that `predictions` and the analyses are about.
    """

    params: Params
    out: Path
    data: Path | None = None
    prediction_files: tuple[Path, ...] = ()
    labels: Path | None = None
    staged: Path | None = None
    scale: int = 1

    def __post_init__(self) -> None:
        if self.params.cohort.sheet and not (self.data or self.prediction_files):
            raise InputError("These parameters declare a cohort. Name the folder that holds it, with --data.")

    def notebook_parameters(self) -> dict[str, Any]:
        """What gives another notebook this run. The parameters are saved, so later edits to their file do no harm."""
        content = self.params.model_dump(mode="json")
        with atomic(path := self.out / "work" / "params" / f"{fingerprint(content)}.yml") as partial:
            partial.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")
        given: dict[str, Any] = {
            "params": str(path),
            "settings": [],
            "out": str(self.out),
            "data": self.data and str(self.data),
        }
        files = {"predictions": list(map(str, self.prediction_files)), "labels": self.labels and str(self.labels)}
        return given | (files if self.prediction_files else {})

    @property
    def results(self) -> Path:
        """The folder that holds what the other chapters have written."""
        return self.staged or self.out

    def saving(self) -> AbstractContextManager[Path]:
        """A folder in which a chapter writes files, under the names that they are to have in the run folder.

        A chapter that is run by hand on a finished run leaves that as it is, and its files go to `drafts/`.
        """
        if self.staged:
            return nullcontext(self.staged)
        return outputs.from_notebook(outputs.notebook_folder(self.out))

    @cached_property
    def dataset(self) -> Dataset:
        from lumbarlib.data.dataset import prepare
        from lumbarlib.localisation.placing import prepare_exports

        if self.params.cohort.sheet and self.data:
            return prepare_exports(self.data, self.out / "store", self.params)
        return prepare(self.data or self._phantom(), self.out / "store", self.params)

    def _phantom(self) -> Path:
        from lumbarlib.data.phantom import QUIRKS, write_phantom

        options, seed = self.params.phantom, self.params.seed
        folder = self.out / "phantom" / fingerprint(_PHANTOM_VERSION, options.model_dump(), seed)
        with claimed(folder.parent):
            if not folder.exists():
                quirks, workers = QUIRKS if options.quirks else (), self.params.runner.workers
                with atomic(folder) as partial:
                    write_phantom(partial, options.studies, seed, quirks, workers, options.plane_gap_sd)
        return folder

    @cached_property
    def experiment(self) -> Experiment:
        from lumbarlib.search.experiment import Experiment

        return Experiment(self.params, self.dataset, self.out / "jobs")

    def search(self) -> None:
        """Finish every search, with one `nas_shard` notebook per worker."""
        self._in_shards("nas_shard", self.experiment.search_units, "Search")

    def retrain(self) -> None:
        """Finish every repeat and localiser, with one `retrain_shard` notebook per worker."""
        self._in_shards("retrain_shard", self.retrain_units, "Retraining")

    @cached_property
    def retrain_units(self) -> list[Unit]:
        """The final jobs, and the localisers that the bundle needs."""
        from lumbarlib.grading.localising import localising_units

        return [*self.experiment.retrain_units, *localising_units(self.experiment)]

    def _in_shards(self, notebook: str, units: Sequence[Unit], title: str) -> None:
        from lumbarlib.shards.launch import Shards, run_units

        shards = Shards(NOTEBOOKS / f"{notebook}.ipynb", self.notebook_parameters(), self.out / "work" / "shards")
        run_units(units, shards, self.params.runner, title)

    @cached_property
    def synthetic(self) -> bool:
        return self.scales[0].synthetic if self.prediction_files else self.dataset.synthetic

    @cached_property
    def scales(self) -> list[Predictions]:
        """The predictions of each scale, in the order of their conditions."""
        if self.prediction_files:
            return read_each_scale(self.prediction_files, self.labels, self.params.input)
        if trained := self.experiment.predictions("main"):
            return trained
        from lumbarlib.shards.job import result

        failure = result(self.experiment.repeats[0].job)["failure"]
        raise StageError(f"Every retraining job failed, the first one {failure}.")

    @property
    def predictions(self) -> Predictions:
        if not 1 <= self.scale <= len(self.scales):
            raise InputError(f"scale is {self.scale}, but this run has {len(self.scales)}. They are numbered from 1.")
        return self.scales[self.scale - 1]

    def leading_model(self) -> str:
        """The best model on this scale, by the parameter `rank_by`."""
        return leading_model(self.predictions, self.params.rank_by)

    def _with(self, name: str, value: object) -> Run:
        """A copy that keeps all that this run has already read."""
        run = copy.copy(self)
        object.__setattr__(run, name, value)
        return run

    def at_scale(self, scale: int) -> Run:
        """The same run, about another scale."""
        return self._with("scale", scale)

    def for_real_results(self) -> Run:
        """The same folder, for showing results of other runs on real data, which must not be labelled synthetic."""
        return self._with("synthetic", False)

    def each_scale(self) -> list[Run]:
        return [self.at_scale(number + 1) for number in range(len(self.scales))]

    def named(self, name: str) -> str:
        """What a file or a page is called on this scale."""
        return at_scale(name, self.scale)

    def trained(self, group: str) -> Predictions | None:
        """The predictions on this scale of the group `comparison` or `external`, or those of `four_grade`."""
        found = self.experiment.predictions(group)
        if group != "four_grade":
            found = [one for one in found if one.grade_names == self.predictions.grade_names]
        return found[0] if found else None

    def _kept[Tables: (Evaluation, Breakdown, Analysis)](
        self, kind: type[Tables], compute: Callable[..., Tables], predictions: Predictions, **options: Any
    ) -> Tables:
        """Several notebooks show the same tables, so the first to ask keeps them for the others."""
        options["seed"] = self.params.seed
        key = cheap_key(
            kind.__name__,
            table_digest(predictions.table),
            table_digest(predictions.counts),
            predictions.grade_names,
            options,
        )
        folder = self.out / "work" / "results" / key / "tables"
        names = [field.name for field in fields(kind)]
        with claimed(folder.parent):
            discard_unless_whole(folder, [f"{name}.parquet" for name in names])
            if not folder.exists():
                with atomic(folder) as partial:
                    partial.mkdir()
                    for name, table in vars(compute(predictions, **options)).items():
                        table.to_parquet(partial / f"{name}.parquet")
        return kind(**{name: pd.read_parquet(folder / f"{name}.parquet") for name in names})

    def evaluation(self, predictions: Predictions | None = None) -> Evaluation:
        """`evaluate` with the run's parameters, on its own predictions unless given others."""
        options = self.params.evaluation
        predictions = predictions or self.predictions
        evaluation = self._kept(Evaluation, evaluate, predictions, resamples=options.resamples)
        return add_group_metrics(evaluation, self.compute_breakdown(predictions)) if options.by else evaluation

    def compute_breakdown(self, predictions: Predictions | None = None) -> Breakdown:
        """What `evaluation.by` adds. It is cached separately, since the metrics and the subgroup tables share it."""
        options = self.params.evaluation
        predictions = predictions or self.predictions
        return self._kept(Breakdown, compute_breakdown, predictions, by=options.by, resamples=options.resamples)

    def conformal(self, predictions: Predictions | None = None, larger_calibration: bool = False) -> Analysis:
        """`analyse` with the run's parameters: every method at 50/50, or paper 2's four at 70/30."""
        options = self.params.conformal.model_dump()
        if larger_calibration:
            options |= {"methods": PAPER_METHODS, "calibration_share": 0.7, "risk_control": False}
        return self._kept(Analysis, analyse, predictions or self.predictions, **options)
