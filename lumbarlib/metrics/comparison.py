"""Paired differences between models: the same findings, and the same resamples of patients."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import numpy as np
import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.metrics.bootstrap import Resamples, compute_percentiles, mean_of_defined
from lumbarlib.metrics.intervals import Estimates, compute_differences, get_metric_range
from lumbarlib.metrics.measures import Key, measure_runs
from lumbarlib.metrics.sample_sizes import count_informative_patients

COLUMNS = ["model", "other", "split", "scope", "group", "metric", "findings", "difference", "low", "high", "distinct"]
_OF_CONDITIONS = (
    *("accuracy", "macro_f1", "qwk", "omae", "ser", "weighted_log_loss", "log_loss", "brier", "ece", "auroc"),
    *("macro_precision", "macro_recall", "ordinal_accuracy", "severe_sensitivity", "severe_specificity"),
    *("under_grading", "over_grading"),
)
# The metrics on which models are compared, and can be ranked, each with the row of `metrics` that stands for it.
COMPARED: dict[str, Key] = {
    **{metric: ("overall", "condition_mean", metric) for metric in _OF_CONDITIONS},
    "rsna_log_loss": ("overall", "pooled", "rsna_log_loss"),
    **{metric: ("patient", "all", metric) for metric in ("exact", "r0", "r2")},
}
LOWER_IS_BETTER = {
    *("omae", "ser", "under_grading", "over_grading", "r2"),
    *("ece", "brier", "log_loss", "weighted_log_loss", "rsna_log_loss"),
}


def compared_rows(metrics: pd.DataFrame) -> pd.DataFrame:
    """The rows of a table of `metrics` on which models are compared: one for each model, split and metric."""
    keys = pd.MultiIndex.from_frame(metrics[["scope", "group", "metric"]])
    return metrics[keys.isin(COMPARED.values())]


def select_headline(keys: list[Key], values: np.ndarray) -> np.ndarray:
    """(compared metrics, ...) from (keys, ...) values."""
    return values[[keys.index(key) for key in COMPARED.values()]]


def headline_of(rows: pd.DataFrame, k: int, resamples: Resamples) -> np.ndarray:
    """(compared metrics, draws) of some of one model's rows."""
    runs = [run for _, run in rows.groupby("run")]
    parts = measure_runs(runs, k, resamples, brief=True)
    return np.hstack([select_headline(keys, mean_of_defined(values)) for keys, values in parts])


def _estimate_headline(rows: pd.DataFrame, k: int, draws: np.ndarray) -> Estimates:
    runs = [run for _, run in rows.groupby("run")]
    patient_counts = count_informative_patients(runs, k, list(COMPARED.values()))
    return Estimates.from_draws(draws, patient_counts, [get_metric_range(metric, k) for metric in COMPARED])


def differences(
    rows: pd.DataFrame, unsplit: pd.DataFrame, k: int, resamples: Resamples, whole: dict[str, np.ndarray]
) -> Iterator[tuple]:
    """Rows of `COLUMNS` for each pair of models that share findings in one split.

    Parameters
    ----------
    rows : those of the split
    unsplit : the rows that have no split. A model that has none in this one is compared on these, where another
        model has put their findings in it
    whole : the headline of each model of the split, on all its findings
    """
    split, guests = rows.split.iloc[0], unsplit[~unsplit.model.isin(whole)]
    if len(whole) < 2 and guests.empty:
        return
    rows = pd.concat([rows, guests])
    rows = rows.assign(finding=rows.groupby(FINDING).ngroup())
    of_model = dict(iter(rows.groupby("model", sort=False)))
    findings = {model: np.unique(table.finding) for model, table in of_model.items()}

    @lru_cache(maxsize=2 * len(of_model))
    def measure_shared_findings(model: str, shared_bytes: bytes) -> tuple[np.ndarray, Estimates]:
        shared = np.frombuffer(shared_bytes, rows.finding.dtype)
        model_rows = of_model[model]
        if model in whole and len(shared) == len(findings[model]):
            draws = whole[model]
        else:
            model_rows = model_rows[model_rows.finding.isin(shared)]
            draws = headline_of(model_rows, k, resamples)
        return draws, _estimate_headline(model_rows, k, draws)

    for model, other in combinations(of_model, 2):
        shared = np.intersect1d(findings[model], findings[other], assume_unique=True)
        if len(shared) and (model in whole or other in whole):
            shared_bytes = shared.tobytes()
            model_draws, model_estimates = measure_shared_findings(model, shared_bytes)
            other_draws, other_estimates = measure_shared_findings(other, shared_bytes)
            percentiles = compute_percentiles(model_draws[:, 1:] - other_draws[:, 1:])
            result = compute_differences(model_estimates, other_estimates, percentiles)
            for key, *figures in zip(COMPARED.values(), *result, strict=True):
                yield model, other, split, *key, len(shared), *figures
