"""Each cut of the scale as a diagnostic test. Cut `c` asks whether a finding has grade `c` or a higher one."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from lumbarlib.metrics import discrimination
from lumbarlib.metrics.bootstrap import Resamples, mean_of_defined
from lumbarlib.metrics.confusion import ratio
from lumbarlib.metrics.intervals import PROPORTION, Estimates, MetricRange, compute_intervals, get_metric_range
from lumbarlib.metrics.measures import coded
from lumbarlib.metrics.sample_sizes import average_patient_counts, count_patients
from lumbarlib.predictions.table import probabilities

METRICS = ("prevalence", "sensitivity", "specificity", "ppv", "npv", "auroc", "average_precision")
CUT_COLUMNS = ["scope", "group", "cut", "metric", "value", "low", "high", "findings", "positives"]
CURVE_COLUMNS = ["cut", "curve", "x", "value", "low", "high"]
_AREAS: list[discrimination.Statistic] = [discrimination.roc_area, discrimination.average_precision]
_CURVES: list[discrimination.Statistic] = [discrimination.roc_curve, discrimination.precision_recall_curve]
_POINTS = [
    *(("roc", x) for x in discrimination.FALSE_POSITIVE_RATES),
    *(("precision_recall", x) for x in discrimination.SENSITIVITIES),
]
# Every ROC curve ends at a sensitivity of 1.
_POINT_RANGES = [MetricRange(1, 1, 0) if point == ("roc", 1) else PROPORTION for point in _POINTS]


def _count_informative_patients(
    patient: np.ndarray, is_positive: np.ndarray, is_called: np.ndarray, with_curves: bool
) -> list[float]:
    """The patients who inform each of the `METRICS` and, if `with_curves`, each of the `_POINTS`."""
    positive_count = count_patients(patient[is_positive])
    negative_count = count_patients(patient[~is_positive])
    rarer_count = min(positive_count, negative_count)
    metric_counts = {
        "prevalence": count_patients(patient),
        "sensitivity": positive_count,
        "specificity": negative_count,
        "ppv": count_patients(patient[is_called]),
        "npv": count_patients(patient[~is_called]),
        "auroc": rarer_count,
        "average_precision": positive_count,
    }
    counts: list[float] = [metric_counts[metric] for metric in METRICS]
    if with_curves:  # the precision at a sensitivity of x depends on that fraction of the positive findings
        counts += [rarer_count if curve == "roc" else x * positive_count for curve, x in _POINTS]
    return counts


def _each_cut(
    rows: pd.DataFrame, k: int, resamples: Resamples, with_curves: bool
) -> Iterator[tuple[np.ndarray, list[float]]]:
    """For each cut of one run's findings, (values, draws) and the patient count of each value.

    The values are the `METRICS` and, if `with_curves`, the `_POINTS`.
    """
    patient = resamples.patients.get_indexer(rows.patient_id)
    label, predicted, p = rows.label.to_numpy(), rows.predicted.to_numpy(), probabilities(rows, k)
    confusion = resamples.totals(label * k + predicted, patient, np.ones(len(rows), bool), k * k).reshape(k, k, -1)
    for cut in range(1, k):
        hits, misses = confusion[cut:, cut:].sum(axis=(0, 1)), confusion[cut:, :cut].sum(axis=(0, 1))
        false_alarms, cleared = confusion[:cut, cut:].sum(axis=(0, 1)), confusion[:cut, :cut].sum(axis=(0, 1))
        of_grades = [
            ratio(hits + misses, hits + misses + false_alarms + cleared),
            ratio(hits, hits + misses),
            ratio(cleared, cleared + false_alarms),
            ratio(hits, hits + false_alarms),
            ratio(cleared, cleared + misses),
        ]
        if p is None:
            of_scores = np.full((len(_AREAS) + (len(_POINTS) if with_curves else 0), resamples.draws), np.nan)
        else:
            statistics = _AREAS + _CURVES if with_curves else _AREAS
            score = p[:, cut:].sum(axis=1)
            of_scores = discrimination.resampled(statistics, score, label >= cut, patient, resamples)
        patient_counts = _count_informative_patients(patient, label >= cut, predicted >= cut, with_curves)
        yield np.vstack([*of_grades, of_scores]), patient_counts


def diagnostic_tables(runs: Sequence[pd.DataFrame], k: int, resamples: Resamples) -> dict[str, pd.DataFrame]:
    """A model's rows of `cuts`, pooled and for each condition, and of `curves`, pooled. Values are means over runs."""
    groups = {("overall", "pooled"): list(runs)}
    of_conditions = [dict(iter(run.groupby("condition"))) for run in runs]
    for condition in coded(pd.Series([name for found in of_conditions for name in found]))[1]:
        groups["condition", condition] = [found[condition] for found in of_conditions if condition in found]

    ranges = [*(get_metric_range(metric, k) for metric in METRICS), *_POINT_RANGES]
    cuts, curves = [], []
    for (scope, group), own in groups.items():
        findings = np.mean([len(rows) for rows in own])
        of_each_grade = np.mean([np.bincount(rows.label, minlength=k) for rows in own], axis=0)
        of_runs = [_each_cut(rows, k, resamples, with_curves=scope == "overall") for rows in own]
        for cut, run_results in enumerate(zip(*of_runs, strict=True), start=1):
            run_draws, run_counts = zip(*run_results, strict=True)
            draws = mean_of_defined(np.array(run_draws))
            patient_counts = [average_patient_counts(counts) for counts in zip(*run_counts, strict=True)]
            bounds = compute_intervals(Estimates.from_draws(draws, patient_counts, ranges[: len(draws)]))
            estimates = np.column_stack([draws[:, 0], *bounds]).tolist()
            for metric, estimate in zip(METRICS, estimates, strict=False):
                cuts.append((scope, group, cut, metric, *estimate, findings, of_each_grade[cut:].sum()))
            for point, estimate in zip(_POINTS, estimates[len(METRICS) :], strict=False):
                curves.append((cut, *point, *estimate))
    return {
        "cuts": pd.DataFrame(cuts, columns=CUT_COLUMNS),
        "curves": pd.DataFrame(curves, columns=CURVE_COLUMNS).dropna(subset="value"),
    }
