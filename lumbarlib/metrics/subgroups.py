"""Results within the groups that a user's columns define, and the differences between those groups."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.metrics.bootstrap import Resamples, RunningPercentiles, draw_resamples
from lumbarlib.metrics.intervals import compute_differences
from lumbarlib.metrics.measures import GROUP_SCOPE_PREFIX, Key, get_group_column, measure_groups_of_runs
from lumbarlib.metrics.options import validate_options
from lumbarlib.metrics.summary import SUMMARY_COLUMNS, summarize_runs
from lumbarlib.predictions.columns import IDS, MISSING, named_columns
from lumbarlib.predictions.table import Predictions

METRICS = [
    *("accuracy", "macro_f1", "qwk", "omae", "ser"),
    *("severe_sensitivity", "severe_specificity", "auroc", "weighted_log_loss"),
]
MAX_GROUPS = 500
MOST_GROUPS_IN_PAIRS = 12
_KEYS = ["model", "split", "column", "group"]
_COLUMNS = {
    "metrics": ["model", "split", *SUMMARY_COLUMNS],
    "subgroup_counts": [*_KEYS, "patients", "studies", "findings", "above_lowest_grade", "highest_grade"],
    "subgroups": [*_KEYS, "metric", "value", "low", "high"],
    "subgroup_differences": [*_KEYS, "other", "metric", "difference", "low", "high", "distinct"],
}


@dataclass(frozen=True)
class Subgroups:
    """The tables that `--by` adds, under their file names. The manual describes their columns."""

    subgroup_counts: pd.DataFrame
    subgroups: pd.DataFrame
    subgroup_differences: pd.DataFrame


@dataclass(frozen=True)
class Breakdown(Subgroups):
    """The subgroup tables and, from the same pass over the resamples, the `by_<column>` rows of `metrics`."""

    metrics: pd.DataFrame

    def get_subgroups(self) -> Subgroups:
        return Subgroups(self.subgroup_counts, self.subgroups, self.subgroup_differences)


def assign_groups(predictions: Predictions, by: Sequence[str]) -> pd.DataFrame:
    """The group of each scored row, as a categorical column for each column of `by`."""
    table = predictions.table
    groups = pd.DataFrame(index=table.index)
    for column in named_columns(by, table, "--by"):
        groups[column.name] = column.groups(table)
        if (n := len(groups[column.name].cat.categories.drop(MISSING, errors="ignore"))) > MAX_GROUPS:
            raise column.error(f"{n} different values, and the limit is {MAX_GROUPS}. Group them first.")
    return groups[table.label >= 0]


def grouped(predictions: Predictions, by: Sequence[str]) -> pd.DataFrame:
    """`assign_groups` for the columns whose groups are compared. An id makes no subgroups, and is left out."""
    return assign_groups(predictions, by).drop(columns=list(IDS), errors="ignore")


def _get_scope(column: str) -> str:
    return GROUP_SCOPE_PREFIX + column


def _count_groups(rows: pd.DataFrame, columns: Sequence[str], k: int) -> pd.DataFrame:
    """One model's rows of `subgroup_counts`. A finding counts once in a group, however many runs have it."""
    units = pd.DataFrame(
        {
            "patients": pd.factorize(rows.patient_id)[0],
            "studies": pd.factorize(rows.study_id)[0],
            "findings": rows.groupby(FINDING, sort=False).ngroup(),
        }
    )
    units["above_lowest_grade"] = units.findings.where(rows.label > 0)
    units["highest_grade"] = units.findings.where(rows.label == k - 1)
    counts = {}
    for column in columns:
        group_counts = units.groupby(rows[get_group_column(_get_scope(column))], observed=True).nunique()
        counts[column] = group_counts.set_axis(group_counts.index.astype(str))
    return pd.concat(counts, names=["column", "group"]).reset_index()


def _pairs(counts: pd.DataFrame) -> np.ndarray:
    """(2, pairs) rows of `counts`: every two groups of a column or, if it has many, each with the largest."""
    pairs: list[tuple[int, int]] = []
    for _, groups in counts.groupby("column", sort=False):
        if len(groups) <= MOST_GROUPS_IN_PAIRS:
            pairs += combinations(groups.index, 2)
        else:
            largest = groups.patients.idxmax()
            pairs += [(row, largest) for row in groups.index if row != largest]
    return np.array(pairs, int).reshape(-1, 2).T


def _repeat_for_metrics(keys: pd.DataFrame, **figures: np.ndarray) -> pd.DataFrame:
    """Each row of `keys` once for every one of the `METRICS`, with (rows × metrics) figures."""
    return keys.merge(pd.DataFrame({"metric": METRICS}), how="cross").assign(**figures)


def _find_indices(keys: Sequence[Key], counts: pd.DataFrame) -> np.ndarray:
    """(groups, metrics) the index in `keys` of the `METRICS` of each row of `counts`."""
    key_indices = {key: index for index, key in enumerate(keys)}
    groups = zip(counts.column.map(_get_scope), counts.group, strict=True)
    indices = [key_indices[scope, group, metric] for scope, group in groups for metric in METRICS]
    return np.array(indices, int).reshape(len(counts), len(METRICS))


def _break_down_model(rows: pd.DataFrame, columns: Sequence[str], k: int, drawn: Resamples) -> dict[str, pd.DataFrame]:
    counts = _count_groups(rows, columns, k)
    counts = counts[~counts.column.isin(IDS)].reset_index(drop=True)
    first, second = _pairs(counts)
    percentiles = RunningPercentiles(len(first) * len(METRICS), drawn.draws - 1)

    def add_differences(keys: list[Key], draws: np.ndarray) -> None:
        indices = _find_indices(keys, counts)
        percentiles.add(draws[indices[first].ravel()] - draws[indices[second].ravel()])

    runs = [run for _, run in rows.groupby("run")]
    measure_runs = partial(measure_groups_of_runs, scopes=[_get_scope(column) for column in columns])
    metrics, estimates = summarize_runs(runs, k, drawn, measure_runs, add_differences)

    indices = _find_indices(list(zip(metrics.scope, metrics.group, metrics.metric, strict=True)), counts)
    figures = {name: metrics[name].to_numpy()[indices.ravel()] for name in ("value", "low", "high")}
    differences = compute_differences(
        estimates.select(indices[first].ravel()), estimates.select(indices[second].ravel()), percentiles.get_bounds()
    )
    groups = counts[["column", "group"]]
    pairs = groups.iloc[first].assign(other=counts.group.to_numpy()[second])
    return {
        "metrics": metrics,
        "subgroup_counts": counts,
        "subgroups": _repeat_for_metrics(groups, **figures),
        "subgroup_differences": _repeat_for_metrics(pairs, **differences._asdict()),
    }


def compute_breakdown(predictions: Predictions, by: Sequence[str], *, resamples: int, seed: int) -> Breakdown:
    """Everything that `by` adds to an evaluation. The parameters are those of `compare_subgroups`, validated."""
    parts: dict[str, list[pd.DataFrame]] = {name: [] for name in _COLUMNS}
    if by:
        groups = assign_groups(predictions, by)
        scored = predictions.scored.join(groups.rename(columns=lambda column: get_group_column(_get_scope(column))))
        for split, rows in scored.groupby("split"):
            drawn = draw_resamples(rows.patient_id, resamples, seed)
            for model, model_rows in rows.groupby("model", sort=False):
                for name, table in _break_down_model(model_rows, list(groups), predictions.n_grades, drawn).items():
                    parts[name].append(table.assign(model=model, split=split))
    tables = {name: pd.concat(frames or [pd.DataFrame()], ignore_index=True) for name, frames in parts.items()}
    return Breakdown(**{name: table.reindex(columns=_COLUMNS[name]) for name, table in tables.items()})


def compare_subgroups(
    predictions: Predictions, by: Sequence[str], *, resamples: int = 1000, seed: int = 0
) -> Subgroups:
    """Every model's results in each group, with its conditions pooled, and the differences between groups.

    All groups are measured on the same resamples, so a patient may have findings in several.

    Parameters
    ----------
    by : columns, each as `site`, as `age:40,60` for bands, or as `site:each` for numbers that are codes
    resamples : bootstrap resamples of patients, behind each 95% interval
    """
    options = validate_options(seed, resamples=resamples, by=by)
    return compute_breakdown(predictions, options.by, resamples=options.resamples, seed=seed).get_subgroups()
