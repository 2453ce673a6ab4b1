"""Make a run's bundle, and measure it on the test patients as it will be used: with automatic points."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import pandas as pd
import torch

from lumbarlib.data.dataset import Dataset
from lumbarlib.data.labels import FINDING
from lumbarlib.data.splits import split_column
from lumbarlib.files import atomic, cheap_key, claimed, discard_unless_whole, file_digest, read_json
from lumbarlib.grading.bundle import FORMAT_VERSION, Bundle, Models, file_names
from lumbarlib.grading.card import (
    AUTOMATIC,
    MEASURED,
    READER,
    add_reader_points_caveat,
    calibrated_sets,
    collect_caveats,
    measured,
    model_card,
)
from lumbarlib.grading.classifier import Classifier
from lumbarlib.grading.localising import Localising, in_bundle
from lumbarlib.grading.point_comparison import compute_point_errors, fill_unassessed, grade_at_points
from lumbarlib.predictions import Predictions
from lumbarlib.predictions.ensemble import mean_of
from lumbarlib.predictions.own import by_scale
from lumbarlib.search.experiment import Experiment, Repeat
from lumbarlib.shards.job import PREDICTIONS, result
from lumbarlib.sources import SHIPPED_WEIGHTS
from lumbarlib.tables import table_digest
from lumbarlib.training.stopping import kept_merit
from lumbarlib.training.task import target_code

_KEYS = [*FINDING, "patient_id", "label", "split"]
_UNLOCATED = ("no_point", "unreadable_study")  # the audit's reasons for a finding without an automatic point
_NO_ERRORS = pd.DataFrame({"hit": []})


class NoBundle(Exception):
    """The run has nothing to make a bundle from. The message says why."""


@dataclass(frozen=True)
class Built:
    """A bundle and how it did.

    Attributes
    ----------
    errors : how far each annotated test finding is from its automatic point. Empty if there is no such pair
    predictions : those of each scale, with each kind of point as a model; see `fill_unassessed`
    classifiers : which family serves which conditions, in words
    """

    folder: Path
    errors: pd.DataFrame
    predictions: list[Predictions]
    classifiers: str

    def copy_to(self, folder: Path) -> None:
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)

    @property
    def card(self) -> dict:
        return read_json(self.folder / "bundle.json", FORMAT_VERSION)["card"]

    @property
    def figures(self) -> pd.DataFrame:
        """The measured figures of the model card, with a row for each scale."""
        found = [
            {"points": points} | values
            for points, start in MEASURED.items()
            for key, values in self.card.items()
            if key.startswith(start)
        ]
        return pd.DataFrame(found).astype({"qwk": float})


def _best_repeats(experiment: Experiment) -> list[Repeat]:
    """For each target, the jobs that may go into the bundle of the family that did best on validation."""
    candidates: dict[tuple[str, ...], dict[str, list[Repeat]]] = {}
    for r in in_bundle(experiment):
        if not result(r.job)["failure"]:
            candidates.setdefault(r.conditions, {}).setdefault(r.model, []).append(r)

    def merit(repeats: list[Repeat]) -> float:
        return mean(kept_merit(result(r.job)["curve"], r.job.recipe) for r in repeats)

    return [repeat for families in candidates.values() for repeat in max(families.values(), key=merit)]


def _get_unlocated_findings(dataset: Dataset, fold: int | None) -> pd.DataFrame:
    """A fold's test findings that have a grade but got no point. The first fold has the studies with none at all."""
    findings = dataset.audit.findings
    findings = findings[findings.reason.isin(_UNLOCATED) & findings.label.notna()]
    parts = findings.study_id.map(dataset.splits.set_index("study_id")[split_column(0, fold)])
    return findings.loc[(parts == "test") | (parts.isna() & (fold == 0)), _KEYS[:-1]].assign(split="test")


def _measure_fold(
    localising: Localising, models: Models, repeats: list[Repeat], points: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One fold's test predictions, with each kind of point as a model, and the errors of the automatic points."""
    dataset = localising.experiment.dataset
    stored = mean_of(pd.concat(pd.read_parquet(r.job.folder / PREDICTIONS) for r in repeats).query("split == 'test'"))
    at_readers_points = stored.assign(model=READER, assessed=True)
    if not localising.located_conditions:
        return at_readers_points, _NO_ERRORS
    findings = pd.concat([stored[_KEYS], _get_unlocated_findings(dataset, localising.fold)])
    findings = findings[findings.condition.isin(localising.located_conditions)]
    if points.empty:  # the jobs' findings were extracted at automatic points
        return fill_unassessed(stored, findings, dataset.conditions()).assign(model=AUTOMATIC), _NO_ERRORS

    graded = grade_at_points(models, dataset.cohort, points)
    outputs = graded.loc[graded.problem == "", graded.columns.intersection(stored.columns)]
    automatic = fill_unassessed(outputs, findings, dataset.conditions()).assign(model=AUTOMATIC)
    if automatic.patient_id[automatic.assessed].nunique() < 2:
        reason = graded.problem[graded.condition.isin(findings.condition)].mode()[0]
        raise NoBundle(f"Next to nothing was found in the test patients. The usual reason was: {reason}.")
    annotated = localising.findings.query("split == 'test' and annotated")
    return pd.concat([at_readers_points, automatic]), compute_point_errors(graded, annotated)


def _build(experiment: Experiment, repeats: list[Repeat], folder: Path) -> None:
    p, dataset = experiment.params, experiment.dataset
    torch.set_num_threads(p.runner.threads)
    units = [Localising(experiment, fold) for fold in dict.fromkeys(repeat.fold for repeat in repeats)]
    fold_models, fold_predictions, fold_errors = [], [], []
    for unit in units:
        fold_repeats = [repeat for repeat in repeats if repeat.fold == unit.fold]
        localiser, points = unit.outcome()
        fold_models.append(Models(localiser, [model for r in fold_repeats if (model := Classifier.of_job(r.job))]))
        predictions, errors = _measure_fold(unit, fold_models[-1], fold_repeats, points)
        fold_predictions.append(predictions.assign(fold=unit.fold or 0))
        fold_errors.append(errors)
    predictions, errors = pd.concat(fold_predictions).assign(run=0), pd.concat(fold_errors)

    # The sets are calibrated as the bundle will be used, with automatic points, wherever those can be evaluated.
    is_located = predictions.condition.isin(units[0].located_conditions)
    as_used = predictions[(predictions.model == AUTOMATIC) | ~is_located]
    calibration = by_scale(as_used[as_used.assessed].assign(model="bundle"), dataset.conditions())
    if len(calibration) < _count_scales(repeats) or any(one.table.patient_id.nunique() < 2 for one in calibration):
        raise NoBundle("Its sets need at least two test patients on each scale.")
    figures = {
        kind: [measured(one, p.localisation.alpha) for one in by_scale(rows, dataset.conditions())]
        for kind, rows in as_used.groupby("model")
    }
    for values in figures.get(AUTOMATIC, []):
        values["points_within_5_mm"] = errors.hit.mean()
    all_sets = calibrated_sets(calibration, p.localisation.alpha)
    reader_only = predictions.condition[~is_located].unique()
    all_sets = [add_reader_points_caveat(sets, reader_only) for sets in all_sets]
    studies = units[0].findings.groupby("split").study_id.nunique().to_dict()
    card = model_card(figures, studies, dataset.synthetic, notes=collect_caveats(all_sets))
    models = Models(fold_models[0].localiser, [model for fold in fold_models for model in fold.classifiers])

    folder.mkdir()
    Bundle(models, all_sets, card).save(folder / "bundle")
    errors.to_parquet(folder / "errors.parquet")
    predictions.to_parquet(folder / PREDICTIONS)


def _count_scales(repeats: list[Repeat]) -> int:
    return len({repeat.job.task.conditions[0].grade_names for repeat in repeats})


def build_bundle(experiment: Experiment) -> Built:
    """Pair the best classifiers with a localiser that has not seen their test patients, and calibrate on those.

    Raises `NoBundle` where the run has nothing to make a bundle from.
    """
    p, dataset = experiment.params, experiment.dataset
    repeats = _best_repeats(experiment)
    if not repeats:
        raise NoBundle("A bundle needs a 2D family, inputs in millimetres, and kept weights.")
    inputs = (dataset.folder.name, table_digest(dataset.splits), [r.job.folder.name for r in repeats])
    declared = [vars(condition) for condition in dataset.conditions().values()]
    key = cheap_key("bundle", *inputs, declared, file_digest(SHIPPED_WEIGHTS), p.localisation.model_dump(), p.seed)
    built = experiment.root / key / "built"
    with claimed(built.parent):
        bundle_files = [f"bundle/{name}" for name in file_names(len(repeats), _count_scales(repeats))]
        discard_unless_whole(built, ["errors.parquet", PREDICTIONS, *bundle_files])
        if not built.exists():
            with atomic(built) as partial:
                _build(experiment, repeats, partial)
    return Built(
        folder=built / "bundle",
        errors=pd.read_parquet(built / "errors.parquet"),
        predictions=by_scale(pd.read_parquet(built / PREDICTIONS), dataset.conditions()),
        classifiers=", ".join(dict.fromkeys(f"{r.model} for {target_code(r.conditions)}" for r in repeats)),
    )
