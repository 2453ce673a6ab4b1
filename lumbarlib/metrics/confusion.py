"""Every metric that a confusion matrix determines, for any number of matrices at once."""

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """A quotient that is undefined (NaN), not 0 or infinite, where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def confusion_matrix(labels: np.ndarray, predicted: np.ndarray, n_grades: int) -> np.ndarray:
    """Counts with the reference grade in rows and the predicted grade in columns."""
    return np.bincount(labels * n_grades + predicted, minlength=n_grades**2).reshape(n_grades, n_grades)


def confusion_metrics(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Metrics of shape (...) from (K, K, ...) counts. "Severe" is the highest grade.

    Macro averages run over the grades that occur in the reference or the predictions, and within them a grade
    that is never predicted has precision 0, as in scikit-learn and paper 1.

    >>> metrics = confusion_metrics(np.array([[20, 1, 0], [0, 3, 0], [0, 0, 1]]))
    >>> float(metrics["accuracy"]), float(metrics["omae"])
    (0.96, 0.04)
    """
    k = len(counts)
    error = np.arange(k)[None, :] - np.arange(k)[:, None]
    actual, called, hits = counts.sum(1), counts.sum(0), counts[np.arange(k), np.arange(k)]
    n, occurring = actual.sum(0), (actual + called > 0).sum(0)

    def mean(weights: np.ndarray) -> np.ndarray:
        return ratio(np.tensordot(weights.astype(float), counts, 2), n)

    def macro(denominator: np.ndarray) -> np.ndarray:
        return ratio((hits / np.where(denominator > 0, denominator, 1)).sum(0), occurring)

    omae = mean(abs(error))
    by_chance = ratio((np.tensordot(error**2.0, called, 1) * actual).sum(0), n * n)
    return {
        "accuracy": mean(error == 0),
        "macro_precision": macro(called),
        "macro_recall": macro(actual),
        "macro_f1": macro((actual + called) / 2),
        "ordinal_accuracy": 1 - omae / (k - 1),
        "omae": omae,
        "qwk": 1 - ratio(mean(error**2), by_chance),
        "ser": mean(abs(error) >= 2),
        "severe_sensitivity": ratio(hits[-1], actual[-1]),
        "severe_specificity": 1 - ratio(called[-1] - hits[-1], n - actual[-1]),
        "under_grading": mean(error < 0),
        "over_grading": mean(error > 0),
    }
