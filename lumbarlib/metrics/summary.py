"""A model's rows of the `metrics` table: the mean over its runs, the interval and the baseline."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from lumbarlib.metrics.bootstrap import Resamples, RunningPercentiles, mean_of_defined
from lumbarlib.metrics.intervals import Estimates, compute_intervals, get_metric_range
from lumbarlib.metrics.measures import Key, Parts
from lumbarlib.metrics.sample_sizes import count_informative_patients
from lumbarlib.predictions.table import probability_columns

SUMMARY_COLUMNS = ["scope", "group", "metric", "value", "low", "high", "sd", "runs", "baseline"]
MeasureRuns = Callable[[Sequence[pd.DataFrame], int, Resamples], Parts]


def predict_baseline(rows: pd.DataFrame, n_grades: int) -> pd.DataFrame:
    """`rows` with hard predictions of each condition's most frequent reference grade. A tie goes to the lower grade."""
    condition, conditions = pd.factorize(rows.condition)
    counts = np.bincount(condition * n_grades + rows.label.to_numpy(), minlength=len(conditions) * n_grades)
    most_frequent = counts.reshape(len(conditions), n_grades).argmax(axis=1)
    return rows.drop(columns=probability_columns(n_grades), errors="ignore").assign(predicted=most_frequent[condition])


def summarize_runs(
    runs: Sequence[pd.DataFrame],
    n_grades: int,
    resamples: Resamples,
    measure_runs: MeasureRuns,
    on_resamples: Callable[[list[Key], np.ndarray], None],
) -> tuple[pd.DataFrame, Estimates]:
    """Measure a model's runs on the data and on every resample.

    Parameters
    ----------
    runs : the scored rows of each run, in one split
    measure_runs : `measures.measure_runs`, or another function with its first three parameters and its result
    on_resamples : called with the keys and the (keys, resamples) means over runs, for some resamples at a time,
        since all of them may not fit in memory

    Returns
    -------
    table : `SUMMARY_COLUMNS`, with a row for each key
    estimates : of the same keys
    """
    parts = measure_runs(runs, n_grades, resamples)
    keys, first_values = next(parts)
    run_values = pd.DataFrame(first_values[:, :, 0])
    percentiles = RunningPercentiles(len(keys), resamples.draws - 1)
    for _, values in chain([(keys, first_values[:, :, 1:])], parts):
        means = mean_of_defined(values)
        percentiles.add(means)
        on_resamples(keys, means)

    percentile_low, percentile_high = percentiles.get_bounds()
    estimates = Estimates(
        value=mean_of_defined(run_values.to_numpy()),
        percentile_low=percentile_low,
        percentile_high=percentile_high,
        patient_count=count_informative_patients(runs, n_grades, keys),
        ranges=np.array([get_metric_range(metric, n_grades) for _, _, metric in keys], float),
    )
    low, high = compute_intervals(estimates)

    baseline_runs = [predict_baseline(run, n_grades) for run in runs]
    baseline_keys, baseline_values = next(measure_runs(baseline_runs, n_grades, resamples.as_they_are()))
    baselines = dict(zip(baseline_keys, mean_of_defined(baseline_values)[:, 0], strict=True))
    table = pd.DataFrame(keys, columns=["scope", "group", "metric"]).assign(
        value=estimates.value,
        low=low,
        high=high,
        sd=run_values.std(),
        runs=run_values.count(),
        baseline=[baselines.get(key, np.nan) for key in keys],
    )
    return table, estimates
