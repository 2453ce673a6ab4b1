"""Who the scored patients are: their number, their grades, and whatever the user's columns say of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.metrics.bootstrap import Resamples, draw_resamples
from lumbarlib.metrics.confusion import ratio
from lumbarlib.metrics.intervals import PROPORTION, UNBOUNDED, Estimates, MetricRange, compute_intervals
from lumbarlib.metrics.options import validate_options
from lumbarlib.predictions.columns import IDS, MISSING, Column, named_columns
from lumbarlib.predictions.flow import count_units
from lumbarlib.predictions.table import Predictions

COLUMNS = ["split", "characteristic", "category", "statistic", "count", "value", "low", "high"]
SEVERAL = "(several)"
MOST_CATEGORIES = 50
Record = dict[str, Any]


@dataclass(frozen=True)
class Characteristic:
    """A number or a category for each patient, by the patient's id."""

    name: str
    values: pd.Series


def _characteristic(column: Column, rows: pd.DataFrame) -> Characteristic:
    """Where a patient's studies differ, numbers give their mean, and categories `SEVERAL`."""
    numbers = None if column.edges else column.numbers(rows)
    if numbers is not None:
        of_studies = numbers.groupby([rows.patient_id, rows.study_id]).mean()
        return Characteristic(column.name, of_studies.groupby("patient_id").mean())
    groups = column.groups(rows)
    if column.name in IDS or groups.nunique() > MOST_CATEGORIES:
        raise column.error(f"is an id, or has more than {MOST_CATEGORIES} different values. Group them first.")
    known = groups.astype(str).mask(groups == MISSING).groupby(rows.patient_id)
    values = known.first().mask(known.nunique() > 1, SEVERAL).fillna(MISSING)
    order = [*groups.cat.categories.drop([SEVERAL, MISSING], errors="ignore"), SEVERAL, MISSING]
    return Characteristic(column.name, values.astype(pd.CategoricalDtype(order)).cat.remove_unused_categories())


def characteristics(predictions: Predictions, describe: Sequence[str]) -> list[Characteristic]:
    """What the columns that `describe` names say of each scored patient, checked."""
    scored = predictions.scored
    return [_characteristic(column, scored) for column in named_columns(describe, scored, "--describe")]


def _estimate(draws: np.ndarray, patient_count: int, value_range: MetricRange) -> Record:
    """The `value`, `low` and `high` of (1 + resamples,) draws."""
    (low,), (high,) = compute_intervals(Estimates.from_draws(draws[None], [patient_count], [value_range]))
    return {"value": draws[0], "low": low, "high": high}


def _shares(name: str, categories: pd.Series, drawn: Resamples) -> Iterator[Record]:
    """`categories` has one entry for each patient or finding, and the patient's id as its index."""
    names, patients = categories.cat.categories, drawn.patients.get_indexer(categories.index)
    totals = drawn.totals(categories.cat.codes.to_numpy(), patients, np.ones(len(patients)), len(names))
    for category, counts, shares in zip(names, totals[:, 0], ratio(totals, totals.sum(axis=0)), strict=True):
        estimate = _estimate(shares, len(drawn.patients), PROPORTION)
        yield {"characteristic": name, "category": category, "statistic": "share", "count": counts, **estimate}


def _of_numbers(name: str, values: pd.Series, drawn: Resamples) -> Iterator[Record]:
    known = values.dropna()
    patients, slots = drawn.patients.get_indexer(known.index), np.zeros(len(known), int)
    means = ratio(drawn.totals(slots, patients, known.to_numpy(), 1), drawn.totals(slots, patients, slots + 1, 1))
    about = {"characteristic": name, "count": len(known)}
    estimate = _estimate(means[0], len(known), UNBOUNDED) if len(known) > 1 else {"value": known.mean()}
    yield about | {"statistic": "mean", **estimate}
    spread = {"sd": known.std(), "median": known.median(), "q1": known.quantile(0.25), "q3": known.quantile(0.75)}
    yield from (about | {"statistic": statistic, "value": value} for statistic, value in spread.items())
    if values.isna().any():
        is_missing = pd.Categorical.from_codes(values.isna().astype(int), ["known", MISSING])
        _, missing = _shares(name, pd.Series(is_missing, values.index), drawn)
        yield missing


def _of_split(
    rows: pd.DataFrame, described: Sequence[Characteristic], grade_names: Sequence[str], drawn: Resamples
) -> Iterator[Record]:
    for unit, count in count_units(rows).items():
        yield {"characteristic": unit, "statistic": "count", "count": count}
    for one in described:
        summary = _shares if isinstance(one.values.dtype, pd.CategoricalDtype) else _of_numbers
        yield from summary(one.name, one.values[drawn.patients], drawn)
    labels = rows.drop_duplicates(FINDING).set_index("patient_id").label
    for name, grades in {"worst_grade_of_patients": labels.groupby(level=0).max(), "grade_of_findings": labels}.items():
        yield from _shares(name, pd.Series(pd.Categorical.from_codes(grades, grade_names), grades.index), drawn)


def describe_cohort(
    predictions: Predictions, describe: Sequence[str] = (), *, resamples: int = 1000, seed: int = 0
) -> pd.DataFrame:
    """The table of a paper's cohort, with `COLUMNS`, for each split. Every patient counts once.

    Parameters
    ----------
    describe : columns, each as `sex`, as `age:40,60` for bands, or as `site:each` for numbers that are codes
    resamples : bootstrap resamples of patients, behind the 95% interval of each share and mean
    """
    options = validate_options(seed, resamples=resamples, describe=describe)
    described = characteristics(predictions, options.describe)
    records = []
    for split, rows in predictions.by_split():
        drawn = draw_resamples(rows.patient_id, options.resamples, seed)
        records += [{"split": split} | record for record in _of_split(rows, described, predictions.grade_names, drawn)]
    return pd.DataFrame(records, columns=COLUMNS).astype({"count": int}).fillna({"category": ""})
