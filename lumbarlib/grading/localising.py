"""A fold's localiser and its points on that fold's test patients, as a unit for the shard runner.

It needs no classifier, so it trains beside them, on a worker's device. Planning it needs no torch.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_SEQUENCES, XYZ
from lumbarlib.data.dataset import Dataset
from lumbarlib.data.labels import FINDING
from lumbarlib.data.point_checks import is_axial_unregistered
from lumbarlib.data.points import DISC, cohort_points
from lumbarlib.data.splits import split_column
from lumbarlib.errors import InputError
from lumbarlib.files import atomic, cheap_key, claimed, file_digest, fingerprint, is_whole, write_json
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.training_points import TrainingPoints, select_training_points
from lumbarlib.models.spec import is_cross_level
from lumbarlib.parallel import progress
from lumbarlib.search.experiment import Experiment, Repeat
from lumbarlib.shards.job import FORMAT_VERSION, RESULT, result
from lumbarlib.sources import SHIPPED_WEIGHTS
from lumbarlib.tables import table_digest
from lumbarlib.training.task import view_planes

if TYPE_CHECKING:
    from lumbarlib.localisation.findings import Localiser

_STAGE_VERSION = 4  # raised whenever the same inputs would give another localiser
_WEIGHTS, _POINTS = "localiser.safetensors", "points.parquet"


def find_reader_only_conditions(dataset: Dataset) -> list[str]:
    """The conditions whose automatic points cannot be evaluated on this cohort, and so have a reader's points only.

    An axial finding is located from the sagittal series, which the cohort can lack or hold in other coordinates.
    """
    conditions, findings = dataset.conditions(), dataset.audit.usable.dropna(subset=XYZ)
    if not dataset.cohort.series.series_description.isin(SAGITTAL_SEQUENCES).any():
        return list(conditions)
    if is_axial_unregistered(findings[findings.annotated], conditions):
        return [name for name, condition in conditions.items() if condition.sequence == AXIAL_T2]
    return []


@dataclass(frozen=True)
class Localising:
    """The checkpoints of its training are costly and lie in the folder above its own, which goes by the code too."""

    experiment: Experiment
    fold: int | None
    most_epochs = 0  # it shows its own progress

    def epochs_so_far(self) -> int:
        return 0

    @cached_property
    def findings(self) -> pd.DataFrame:
        """The usable findings that have a place in the patient, with their part in the first run of the fold."""
        dataset, column = self.experiment.dataset, split_column(0, self.fold)
        parts = dataset.splits[["study_id", column]].rename(columns={column: "split"})
        return dataset.audit.usable.drop(columns="split", errors="ignore").dropna(subset=XYZ).merge(parts)

    @cached_property
    def training_points(self) -> TrainingPoints:
        dataset = self.experiment.dataset
        given = cohort_points(dataset.cohort, self.experiment.params)
        training = self.findings[self.findings.split == "train"]
        return select_training_points(training, given[given.condition == DISC], dataset.conditions())

    @cached_property
    def located_conditions(self) -> list[str]:
        """The trained conditions whose automatic points can be evaluated."""
        reader_only = find_reader_only_conditions(self.experiment.dataset)
        return [name for name in self.experiment.conditions if name not in reader_only]

    @cached_property
    def test_studies(self) -> list[str]:
        """Empty if nothing can be located, or if the findings were extracted at this very localiser's points."""
        has_given_points = self.findings.annotated.any() or self.experiment.params.cohort.points
        if not (self.located_conditions and has_given_points):
            return []
        return list(self.findings.study_id[self.findings.split == "test"].unique())

    @property
    def _in_other_plane(self) -> list[str]:
        declared, recipe = self.experiment.dataset.conditions(), self.experiment.params.training
        return [name for name in self.experiment.conditions if "other" in dict(view_planes(declared[name], recipe))]

    @cached_property
    def folder(self) -> Path:
        p, dataset = self.experiment.params, self.experiment.dataset
        training = self.findings.loc[self.findings.split == "train", FINDING]
        inputs = (dataset.folder.name, table_digest(training), file_digest(SHIPPED_WEIGHTS))
        options = p.localisation.model_dump(exclude={"alpha"})
        trained = fingerprint("localiser", _STAGE_VERSION, *inputs, options, p.seed, p.runner.threads)
        declared = [vars(dataset.conditions()[name]) for name in self.experiment.conditions]
        return self.experiment.root / trained / cheap_key(self.test_studies, declared, self._in_other_plane)

    def is_finished(self) -> bool:
        return all(is_whole(self.folder / name) for name in (RESULT, _WEIGHTS, _POINTS))

    def _create_untrained(self) -> Localiser:
        from lumbarlib.localisation.fine_tuning import create_localiser

        p = self.experiment.params
        return create_localiser(self.experiment.dataset.conditions(), self.training_points, p.localisation, p.seed)

    def _locate(self, localiser: Localiser) -> pd.DataFrame:
        """Take each study from its files to its points, by the same series choice and code as `lumbar grade`."""
        from lumbarlib.localisation.findings import locate_findings

        tables, studies = [], self.test_studies
        with progress(len(studies), "Automatic points", "study") as bar:
            for study_id in studies:
                try:
                    with open_study(self.experiment.dataset.cohort.study_folder(study_id)) as study:
                        rows = locate_findings(localiser, study, self._in_other_plane)
                except InputError:
                    rows = localiser.nothing_found("cannot be opened")
                columns = ["condition", "level", *XYZ, "confidence", "level_flagged", "problem"]
                tables.append(rows.loc[rows.condition.isin(self.located_conditions), columns].assign(study_id=study_id))
                bar.update()
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame()

    def run(self, train: object = None) -> None:
        """`train` is what the runner gives every unit for training classifiers."""
        from lumbarlib.localisation.fine_tuning import train_localiser
        from lumbarlib.models.network import weights_bytes

        p, localiser = self.experiment.params, self._create_untrained()
        with claimed(checkpoints := self.folder.parent):
            dataset = self.experiment.dataset
            train_localiser(localiser, dataset, self.training_points, p.localisation, p.seed, checkpoints)
        with atomic(self.folder / _WEIGHTS) as partial:
            partial.write_bytes(weights_bytes(localiser))
        with atomic(self.folder / _POINTS) as partial:
            self._locate(localiser).to_parquet(partial)
        write_json(self.folder / RESULT, FORMAT_VERSION, {"sides_mm": localiser.sides_mm})

    def outcome(self) -> tuple[Localiser, pd.DataFrame]:
        """The localiser, and a row for each condition and level of the `test_studies`. It runs here if need be."""
        from safetensors.torch import load_file

        with claimed(self.folder):
            if not self.is_finished():
                self.run()
        localiser = self._create_untrained()
        localiser.load_state_dict(load_file(self.folder / _WEIGHTS))
        localiser.sides_mm = result(self)["sides_mm"]
        return localiser, pd.read_parquet(self.folder / _POINTS)


def in_bundle(experiment: Experiment) -> list[Repeat]:
    """The jobs that may go into the bundle. A study may lack a level, so none is 3D.

    They are the first run and fold, or all of them for an ensemble. Runs with test patients of their own are left out.
    """
    p = experiment.params
    if p.training.inputs == "crop":
        return []
    all_of_them = p.bundle.ensemble and not p.split.redraw_test
    usable = [r for r in experiment.repeats if r.job.keep_weights and not is_cross_level(r.job.config.family)]
    return [r for r in usable if r.group == "main" and (all_of_them or (r.run == 0 and not r.fold))]


def localising_units(experiment: Experiment) -> list[Localising]:
    """One for each fold of the bundle, where there is a localiser to train or a study to try it on."""
    units = [Localising(experiment, fold) for fold in dict.fromkeys(repeat.fold for repeat in in_bundle(experiment))]
    return [unit for unit in units if unit.test_studies or not unit.training_points.empty]
