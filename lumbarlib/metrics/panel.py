"""A model among several readers: who agrees with whom, and whether the model could stand in for one of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from lumbarlib.anatomy import in_anatomical_order
from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError
from lumbarlib.metrics.agreement import TITLES, agreement_metrics
from lumbarlib.metrics.bootstrap import Resamples, compute_percentiles, draw_resamples, mean_of_defined
from lumbarlib.metrics.confusion import ratio
from lumbarlib.metrics.intervals import Estimates, compute_differences, compute_intervals, get_metric_range
from lumbarlib.metrics.options import validate_options
from lumbarlib.metrics.sample_sizes import count_minority_patients, count_patients
from lumbarlib.predictions.panel import reader_columns
from lumbarlib.predictions.table import SPLITS, Predictions

ALL_READERS, REFERENCE = "(readers)", "(reference)"
MIN_INFORMATIVE_PATIENTS = 20  # with fewer, an inconclusive verdict is attributed to the sample size
_KAPPAS = ("linear_kappa", "qwk")
Record = dict[str, Any]
_INTERCHANGEABILITY = [
    *("split", "group", "model", "metric", "patients", "findings", "model_reader", "reader_reader"),
    *("difference", "low", "high", "margin", "verdict"),
]


class Verdict(StrEnum):
    """The values of the column `verdict`."""

    NON_INFERIOR = "non-inferior"
    INFERIOR = "inferior"
    INCONCLUSIVE = "inconclusive"
    TOO_FEW_PATIENTS = "too few patients"


@dataclass(frozen=True)
class ReaderStudy:
    """The tables that `--readers` adds, under their file names. The manual describes their columns."""

    agreement: pd.DataFrame
    interchangeability: pd.DataFrame


@dataclass(frozen=True)
class _Agreement:
    """`values` is (metrics, draws). `findings` is how many findings each draw rests on."""

    values: np.ndarray
    findings: np.ndarray


@dataclass(frozen=True)
class _Judge:
    """Measures agreement on the data and on each resample. Rows have the `patient`'s place in `resamples`."""

    resamples: Resamples
    n_grades: int

    def between(self, rows: pd.DataFrame, first: str, second: str) -> _Agreement:
        """The agreement of two columns of grades, as the mean over the runs among `rows`."""
        k = self.n_grades
        values, findings = [], []
        for _, run in rows.groupby("run"):
            cell = run[first].to_numpy() * k + run[second].to_numpy()
            counts = self.resamples.totals(cell, run.patient.to_numpy(), np.ones(len(run)), k * k)
            values.append(list(agreement_metrics(counts.reshape(k, k, -1)).values()))
            findings.append(counts.sum(axis=0))
        return _Agreement(mean_of_defined(np.array(values)), np.mean(findings, axis=0))

    def estimate(self, rows: pd.DataFrame, reader_grades: Sequence[str], draws: np.ndarray) -> Estimates:
        """Summarise (metrics, draws) agreement on `rows`. `reader_grades` are the columns of the human graders."""
        patient = rows.patient.to_numpy()
        minority_count = count_minority_patients(patient, rows[list(reader_grades)].to_numpy())
        patient_counts = [minority_count if metric in _KAPPAS else count_patients(patient) for metric in TITLES]
        ranges = [get_metric_range(metric, self.n_grades) for metric in TITLES]
        return Estimates.from_draws(draws, patient_counts, ranges)


def _graded_by(rows: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return rows[(rows[list(columns)] >= 0).all(axis=1)]


def _graded_twice(rows: pd.DataFrame) -> pd.DataFrame:
    return rows[(rows[list(reader_columns(rows).values())] >= 0).sum(axis=1) >= 2]


def _sizes(rows: pd.DataFrame) -> Record:
    return {"patients": rows.patient.nunique(), "findings": rows.finding.nunique()}


def _mean(pairs: Sequence[_Agreement]) -> np.ndarray:
    """(metrics, draws): the mean over pairs of graders. Each counts by its findings, so a small one counts little."""
    values = np.array([pair.values for pair in pairs])
    weights = np.array([pair.findings for pair in pairs])[:, None] * ~np.isnan(values)
    return ratio(np.nansum(values * weights, axis=0), weights.sum(axis=0))


def _records(kind: str, first: str, second: str, rows: pd.DataFrame, estimates: Estimates) -> Iterator[Record]:
    about = {"kind": kind, "first": first, "second": second, **_sizes(rows)}
    for metric, value, low, high in zip(TITLES, estimates.value, *compute_intervals(estimates), strict=True):
        yield about | {"metric": metric, "value": value, "low": low, "high": high}


def _among_readers(judge: _Judge, rows: pd.DataFrame) -> Iterator[Record]:
    findings = rows.drop_duplicates("finding").assign(run="0")
    readers = reader_columns(rows)
    pairs = []
    for (first, one), (second, other) in combinations(readers.items(), 2):
        if len(shared := _graded_by(findings, one, other)):
            pairs.append(judge.between(shared, one, other))
            estimates = judge.estimate(shared, [one, other], pairs[-1].values)
            yield from _records("reader_reader", first, second, shared, estimates)
    if pairs:
        shared = _graded_twice(findings)
        estimates = judge.estimate(shared, list(readers.values()), _mean(pairs))
        yield from _records("readers", ALL_READERS, ALL_READERS, shared, estimates)


def _of_model(judge: _Judge, rows: pd.DataFrame, model: str) -> Iterator[Record]:
    graders = [("model_reader", reader, column) for reader, column in reader_columns(rows).items()]
    for kind, grader, column in [*graders, ("model_reference", REFERENCE, "label")]:
        if len(shared := _graded_by(rows, column)):
            estimates = judge.estimate(shared, [column], judge.between(shared, "predicted", column).values)
            yield from _records(kind, model, grader, shared, estimates)


def decide_verdict(low: float, high: float, margin: float, patient_count: float) -> Verdict:
    """Judge the interval from `low` to `high` of "model with readers, minus readers with each other".

    `patient_count` is the number of patients who inform the metric.
    """
    if low > -margin:
        return Verdict.NON_INFERIOR
    if high < -margin:
        return Verdict.INFERIOR
    return Verdict.TOO_FEW_PATIENTS if patient_count < MIN_INFORMATIVE_PATIENTS else Verdict.INCONCLUSIVE


def _in_place_of_a_reader(judge: _Judge, rows: pd.DataFrame, margin: float) -> Iterator[Record]:
    """For each pair of readers, on the findings that both graded, the model takes the place of either in turn."""
    with_model, without_model = [], []
    for one, other in combinations(reader_columns(rows).values(), 2):
        if len(shared := _graded_by(rows, one, other)):
            readers = judge.between(shared, one, other)
            model = (
                judge.between(shared, "predicted", one).values + judge.between(shared, "predicted", other).values
            ) / 2
            undefined = np.isnan(model + readers.values)  # such a pair is left out on both sides
            with_model.append(_Agreement(np.where(undefined, np.nan, model), readers.findings))
            without_model.append(_Agreement(np.where(undefined, np.nan, readers.values), readers.findings))
    if not with_model:
        return
    shared = _graded_twice(rows)
    sizes = _sizes(shared)
    reader_grades = list(reader_columns(rows).values())
    model_draws, reader_draws = _mean(with_model), _mean(without_model)
    model_estimates = judge.estimate(shared, reader_grades, model_draws)
    reader_estimates = judge.estimate(shared, reader_grades, reader_draws)
    percentiles = compute_percentiles(model_draws[:, 1:] - reader_draws[:, 1:])
    change = compute_differences(model_estimates, reader_estimates, percentiles)
    for index, metric in enumerate(TITLES):
        low, high = change.low[index], change.high[index]
        yield {
            "metric": metric,
            **sizes,
            "model_reader": model_estimates.value[index],
            "reader_reader": reader_estimates.value[index],
            "difference": change.difference[index],
            "low": low,
            "high": high,
            "margin": margin,
            "verdict": decide_verdict(low, high, margin, reader_estimates.patient_count[index]).value,
        }


def _pooled_and_by_condition(rows: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "pooled", rows
    if len(conditions := in_anatomical_order(rows.condition.unique())) > 1:
        yield from ((name, rows[rows.condition == name]) for name in conditions)


def compare_with_readers(
    predictions: Predictions, *, resamples: int = 1000, margin: float = 0.05, seed: int = 0
) -> ReaderStudy:
    """Agreement among the readers, and of every model with them, in every split.

    Each pair is compared on all the findings that both graded, whether or not those have a reference grade.

    Parameters
    ----------
    predictions : read with `readers`
    resamples : bootstrap resamples of patients, behind each 95% interval
    margin : by how much a model may agree less with readers than they do with one another, and be non-inferior
    """
    options = validate_options(seed, resamples=resamples, margin=margin)
    if not (readers := reader_columns(predictions.table)):
        raise InputError("These predictions have no readers. Name their columns with --readers, or with `readers`.")
    agreement: list[Record] = []
    interchangeability: list[Record] = []
    table = predictions.table
    table = table[(table[["label", *readers.values()]] >= 0).any(axis=1)]
    for split in SPLITS:
        if (graded := table[table.split == split]).empty:
            continue
        judge = _Judge(draw_resamples(graded.patient_id, options.resamples, seed), predictions.n_grades)
        grades = graded[["model", "run", "condition", "label", "predicted", *readers.values()]].assign(
            patient=judge.resamples.patients.get_indexer(graded.patient_id), finding=graded.groupby(FINDING).ngroup()
        )
        for group, rows in _pooled_and_by_condition(grades):
            where = {"split": split, "group": group}
            agreement += [where | record for record in _among_readers(judge, rows)]
            for model, own in rows.groupby("model", sort=False):
                agreement += [where | record for record in _of_model(judge, own, model)]
                found = _in_place_of_a_reader(judge, own, options.margin)
                interchangeability += [where | {"model": model} | record for record in found]
    return ReaderStudy(pd.DataFrame(agreement), pd.DataFrame(interchangeability, columns=_INTERCHANGEABILITY))
