"""95% intervals of metrics and of their differences that stay valid when events are few.

A bootstrap can only redraw what was observed, so its percentile interval is too narrow for few events and has no width
for none. Each side of it is therefore corrected twice:

1. It is scaled by Bessel's correction, and by Student's t over the normal quantile. The degrees of freedom follow the
   number of events.
2. A margin for unobserved patients is added in quadrature. With no events that gives the Clopper-Pearson bound on the
   number of patients, and it falls to zero at `SUFFICIENT_EVENTS`.

`tests/benchmarks/significance.py` measures the coverage, the false-positive rate and the power.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from lumbarlib.metrics.bootstrap import TAIL_PROBABILITY, compute_percentiles

SUFFICIENT_EVENTS = 40
NORMAL_QUANTILE = float(ndtri(1 - TAIL_PROBABILITY))
# With fewer events than this, Student's t would repeat the margin for unobserved patients.
_EXTRA_DEGREES_OF_FREEDOM = 3
# A few confident errors dominate the variance of a log loss, so it is less certain than its events imply.
_LOG_LOSS_EVENTS_PER_DEGREE_OF_FREEDOM = 4
_ROUNDING_TOLERANCE = 1e-9

Bounds = tuple[np.ndarray, np.ndarray]


class MetricRange(NamedTuple):
    """The values that a metric can take. Unobserved patients are assumed to differ by at most `max_shift`."""

    minimum: float
    maximum: float
    max_shift: float


PROPORTION = MetricRange(0, 1, 1)
UNBOUNDED = MetricRange(-np.inf, np.inf, 0)
_LOG_LOSS = MetricRange(0, np.inf, 3)
_PROPORTIONS = (
    *("accuracy", "ordinal_accuracy", "under_grading", "over_grading", "exact", "r0", "r1", "ece"),
    *("macro_precision", "macro_recall", "macro_f1", "precision", "recall", "average_precision"),
    *("severe_sensitivity", "severe_specificity", "prevalence", "sensitivity", "specificity", "ppv", "npv"),
)
_RANGES = {
    **dict.fromkeys(_PROPORTIONS, PROPORTION),
    # For these, `max_shift` is the distance from a perfect value to chance.
    **dict.fromkeys(("qwk", "linear_kappa", "ac2"), MetricRange(-1, 1, 1)),
    "auroc": MetricRange(0, 1, 0.5),
    "brier": MetricRange(0, 2, 2),
    **dict.fromkeys(("log_loss", "weighted_log_loss", "rsna_log_loss"), _LOG_LOSS),
}


def get_metric_range(metric: str, n_grades: int) -> MetricRange:
    """The range of a metric on a scale of `n_grades` grades. A metric that is not listed is `UNBOUNDED`."""
    if metric == "omae":
        return MetricRange(0, n_grades - 1, n_grades - 1)
    if metric in ("ser", "r2"):  # a scale of two grades has no error of two grades
        return PROPORTION if n_grades > 2 else MetricRange(0, 0, 0)
    return _RANGES.get(metric, UNBOUNDED)


@dataclass(frozen=True)
class Estimates:
    """Several metrics with what their intervals are computed from.

    Attributes
    ----------
    value : (N,) each metric on the observed data
    percentile_low, percentile_high : (N,) its 2.5th and 97.5th percentile over the resamples
    patient_count : (N,) the patients who inform it, such as those with a positive finding for a sensitivity
    ranges : (N, 3) its `MetricRange`
    """

    value: np.ndarray
    percentile_low: np.ndarray
    percentile_high: np.ndarray
    patient_count: np.ndarray
    ranges: np.ndarray

    @classmethod
    def from_draws(
        cls, draws: np.ndarray, patient_counts: Sequence[float] | np.ndarray, ranges: Sequence[MetricRange]
    ) -> Self:
        """Summarise (N, 1 + resamples) `draws`, whose first column is the observed data."""
        low, high = compute_percentiles(draws[:, 1:])
        return cls(draws[:, 0], low, high, np.array(patient_counts, float), np.array(ranges, float))

    def select(self, indices: np.ndarray) -> Estimates:
        """The metrics at `indices`."""
        return Estimates(**{name: values[indices] for name, values in vars(self).items()})

    def count_events(self) -> np.ndarray:
        """(N,) the effective number of independent events between each value and the nearer end of its range.

        A sum of x independent events has a standard error of √x, so x is (distance / standard error)².
        """
        minimum, maximum, _ = self.ranges.T
        distance = np.minimum(self.value - minimum, maximum - self.value)
        standard_error = (self.percentile_high - self.percentile_low) / (2 * NORMAL_QUANTILE)
        return np.minimum((distance / (standard_error + _ROUNDING_TOLERANCE)) ** 2, self.patient_count)


class _Correction(NamedTuple):
    """The factor for the percentile margins, and how far unobserved patients could lower and raise each value."""

    factor: np.ndarray
    decrease: np.ndarray
    increase: np.ndarray


def _compute_correction(estimates: Estimates, event_count: np.ndarray) -> _Correction:
    patient_count = np.maximum(estimates.patient_count, 1)
    event_count = np.minimum(event_count, patient_count)
    minimum, maximum, max_shift = estimates.ranges.T
    is_log_loss = (estimates.ranges == _LOG_LOSS).all(axis=1)
    degrees_of_freedom = event_count / np.where(is_log_loss, _LOG_LOSS_EVENTS_PER_DEGREE_OF_FREEDOM, 1)
    degrees_of_freedom = np.maximum(np.minimum(patient_count - 1, degrees_of_freedom + _EXTRA_DEGREES_OF_FREEDOM), 1)
    bessel_correction = np.sqrt(patient_count / np.maximum(patient_count - 1, 1))
    factor = bessel_correction * stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY) / NORMAL_QUANTILE

    # The largest fraction of the population that this many patients miss with a probability of 2.5%.
    unobserved_fraction = 1 - TAIL_PROBABILITY ** (1 / patient_count)
    weight = unobserved_fraction * np.maximum(1 - event_count / SUFFICIENT_EVENTS, 0) ** 2
    weight = np.where(patient_count < 2, 1, weight)  # one patient shows nothing of the variance between patients
    decrease = weight * np.minimum(estimates.value - minimum, max_shift)
    increase = weight * np.minimum(maximum - estimates.value, max_shift)
    return _Correction(factor, decrease, increase)


def _apply_correction(value: np.ndarray, percentiles: Bounds, correction: _Correction) -> Bounds:
    percentile_low, percentile_high = percentiles
    lower_margin = np.hypot(correction.factor * np.maximum(value - percentile_low, 0), correction.decrease)
    upper_margin = np.hypot(correction.factor * np.maximum(percentile_high - value, 0), correction.increase)
    return value - lower_margin, value + upper_margin


def compute_intervals(estimates: Estimates) -> Bounds:
    """The (N,) lower and upper bounds of the 95% intervals. They are NaN where the value is.

    Three of three positive patients detected give the Clopper-Pearson interval:

    >>> low, high = compute_intervals(Estimates.from_draws(np.ones((1, 100)), [3], [PROPORTION]))
    >>> print(low.round(3), high)
    [0.292] [1.]
    """
    correction = _compute_correction(estimates, estimates.count_events())
    low, high = _apply_correction(estimates.value, (estimates.percentile_low, estimates.percentile_high), correction)
    minimum, maximum, _ = estimates.ranges.T
    # A coefficient of agreement can lie below its nominal minimum, and the interval always contains the value.
    return np.maximum(low, np.minimum(minimum, estimates.value)), np.minimum(high, np.maximum(maximum, estimates.value))


def _count_pooled_events(estimates: Estimates, other: Estimates) -> np.ndarray:
    """The events of one side of a difference, plus those of the other side as far as that is no larger.

    The skewness of two sides of equal size cancels. That of a small group against a large one does not.
    """
    size_ratio = np.minimum(estimates.patient_count / np.maximum(other.patient_count, 1), 1)
    return estimates.count_events() + other.count_events() * size_ratio**2


class Differences(NamedTuple):
    """(N,) differences with their 95% intervals. `distinct` is true where the interval excludes zero."""

    difference: np.ndarray
    low: np.ndarray
    high: np.ndarray
    distinct: np.ndarray


def excludes_zero(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Whether each interval from `low` to `high` excludes zero by more than a rounding error. False for NaN."""
    return (low > _ROUNDING_TOLERANCE) | (high < -_ROUNDING_TOLERANCE)


def compute_differences(first: Estimates, second: Estimates, percentiles: Bounds) -> Differences:
    """Each metric of `first` minus the same metric of `second`.

    Parameters
    ----------
    first, second : N metrics each, measured on the same resamples. They may share patients
    percentiles : the (N,) 2.5th and 97.5th percentiles of the differences over those resamples
    """
    of_first = _compute_correction(first, _count_pooled_events(first, second))
    of_second = _compute_correction(second, _count_pooled_events(second, first))
    correction = _Correction(
        factor=np.maximum(of_first.factor, of_second.factor),
        decrease=np.hypot(of_first.decrease, of_second.increase),
        increase=np.hypot(of_first.increase, of_second.decrease),
    )
    difference = first.value - second.value
    low, high = _apply_correction(difference, percentiles, correction)
    minimum, maximum, _ = first.ranges.T
    limit = np.maximum(maximum - minimum, abs(difference))
    return Differences(difference, np.maximum(low, 0 - limit), np.minimum(high, limit), excludes_zero(low, high))
