"""Scores: (N, K) probabilities to (N, K) numbers, higher for less plausible grades. Tied grades score alike."""

import numpy as np

from lumbarlib.metrics.calibration import FLOOR


def _mass_where(p: np.ndarray, compare: np.ufunc) -> np.ndarray:
    return np.stack([(p * compare(p, p[:, [grade]])).sum(axis=1) for grade in range(p.shape[1])], axis=1)


def lac(p: np.ndarray) -> np.ndarray:
    """One minus the grade's probability."""
    return 1 - p


def aps(p: np.ndarray) -> np.ndarray:
    """The mass of the more probable grades, so a set ends with the grade that crosses the threshold.

    >>> aps(np.array([[0.25, 0.5, 0.25, 0.0]]))
    array([[0.5, 0. , 0.5, 1. ]])
    """
    return _mass_where(p, np.greater)


def aps_cumulative(p: np.ndarray) -> np.ndarray:
    """The mass up to and including the grade, so the grade that crosses the threshold stays out."""
    return _mass_where(p, np.greater_equal)


def top_k(p: np.ndarray) -> np.ndarray:
    """The grade's rank, from 1."""
    return 1.0 + np.stack([(p > p[:, [grade]]).sum(axis=1) for grade in range(p.shape[1])], axis=1)


def ordinal(p: np.ndarray) -> np.ndarray:
    """LAC with dips filled in and 0 for the most probable grade, so every set is a run of grades around it.

    >>> ordinal(np.array([[0.5, 0.125, 0.375]]))
    array([[0.   , 0.625, 0.625]])
    """
    envelope = np.minimum(np.maximum.accumulate(p, axis=1), np.maximum.accumulate(p[:, ::-1], axis=1)[:, ::-1])
    return np.where(envelope == p.max(axis=1, keepdims=True), 0, 1 - envelope)


def surprise(p: np.ndarray) -> np.ndarray:
    """The negative log probability: LAC's order, on a scale where a shift is a change of the grades' priors."""
    return -np.log(np.maximum(p, FLOOR))
