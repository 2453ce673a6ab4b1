"""How many patients inform each metric. A sensitivity, for example, depends only on those with a positive finding."""

from collections.abc import Collection, Iterable, Sequence
from enum import Enum, auto
from functools import cache

import numpy as np
import pandas as pd

from lumbarlib.metrics.measures import GROUP_SCOPE_PREFIX, Key, get_group_column

_ABSENT_GRADE_COUNT = 0.5  # the usual continuity correction for an empty cell


class _Basis(Enum):
    """The patients who inform a metric."""

    ALL = auto()
    SEVERE = auto()
    NOT_SEVERE = auto()
    RARER_SIDE_OF_SEVERE = auto()
    MINORITY_GRADES = auto()
    EACH_GRADE = auto()


_BASES = {
    "severe_sensitivity": _Basis.SEVERE,
    "severe_specificity": _Basis.NOT_SEVERE,
    "auroc": _Basis.RARER_SIDE_OF_SEVERE,
    "qwk": _Basis.MINORITY_GRADES,
    **dict.fromkeys(("macro_precision", "macro_recall", "macro_f1"), _Basis.EACH_GRADE),
}


def count_patients(patient: np.ndarray) -> int:
    """The number of distinct values among (N,) non-negative patient indices."""
    return int(np.count_nonzero(np.bincount(patient)))


def count_minority_patients(patient: np.ndarray, grades: np.ndarray) -> int:
    """The patients who have any grade other than the most frequent one. A kappa depends on them.

    Parameters
    ----------
    patient : (N,) each finding's patient index
    grades : (N, graders) 0-based grades, negative where there is none
    """
    is_graded = grades >= 0
    most_frequent = np.bincount(grades[is_graded]).argmax()
    return count_patients(patient[(is_graded & (grades != most_frequent)).any(axis=1)])


def average_patient_counts(counts: Iterable[float]) -> float:
    """The count for an unweighted mean of metrics: the harmonic mean, since its variance is dominated by the smallest.

    A count of 0 belongs to a metric that is undefined, and so is not part of the mean.

    >>> average_patient_counts([1, 4, 0])
    1.6
    """
    reciprocals = [1 / count for count in counts if count > 0]
    return len(reciprocals) / sum(reciprocals) if reciprocals else 0.0


def _count_by_basis(
    patient: np.ndarray, label: np.ndarray, n_grades: int, averaged_grades: Collection[int]
) -> dict[_Basis, float]:
    is_severe = label == n_grades - 1
    severe_count = count_patients(patient[is_severe])
    other_count = count_patients(patient[~is_severe])
    grade_counts = (count_patients(patient[label == grade]) or _ABSENT_GRADE_COUNT for grade in averaged_grades)
    return {
        _Basis.ALL: count_patients(patient),
        _Basis.SEVERE: severe_count,
        _Basis.NOT_SEVERE: other_count,
        _Basis.RARER_SIDE_OF_SEVERE: min(severe_count, other_count),
        _Basis.MINORITY_GRADES: count_minority_patients(patient, label[:, None]),
        _Basis.EACH_GRADE: average_patient_counts(grade_counts),
    }


def _count_in_run(rows: pd.DataFrame, n_grades: int, keys: Sequence[Key]) -> list[float]:
    patient = pd.factorize(rows.patient_id)[0]
    label = rows.label.to_numpy()
    pooled = _count_by_basis(patient, label, n_grades, np.unique(label))

    @cache
    def count_in_groups(*columns: str, is_compared: bool = False) -> dict[object, dict[_Basis, float]]:
        """Groups that are compared must allow for the grades that only other groups have."""
        grouper = list(columns) if len(columns) > 1 else columns[0]
        run_grades = np.unique(label)
        counts = {}
        for name, indices in rows.groupby(grouper, observed=True, sort=False).indices.items():
            grades = run_grades if is_compared else np.unique(label[indices])
            counts[name] = _count_by_basis(patient[indices], label[indices], n_grades, grades)
        return counts

    @cache
    def get_components(scope: str, group: str) -> list[dict[_Basis, float]]:
        """The counts of each set of findings over which a key is the mean. Empty if the run lacks the group."""
        if (scope, group) == ("overall", "condition_mean"):
            return list(count_in_groups("condition").values())
        if scope == "level_condition_mean":
            cells = count_in_groups("level", "condition")
            return [
                cells[group, condition] for condition in count_in_groups("condition") if (group, condition) in cells
            ]
        if scope in ("condition", "level"):
            groups = count_in_groups(scope)
        elif scope.startswith(GROUP_SCOPE_PREFIX):
            groups = count_in_groups(get_group_column(scope), is_compared=True)
        else:
            return [pooled]
        return [groups[group]] if group in groups else []

    def count_for_key(scope: str, group: str, metric: str) -> float:
        if scope == "grade":
            grades = label if metric == "recall" else rows.predicted.to_numpy()
            return count_patients(patient[grades == int(group)])
        basis = _BASES.get(metric, _Basis.ALL)
        return average_patient_counts(counts[basis] for counts in get_components(scope, group))

    return [count_for_key(*key) for key in keys]


def count_informative_patients(runs: Sequence[pd.DataFrame], n_grades: int, keys: Sequence[Key]) -> np.ndarray:
    """(keys,) the patients who inform the mean over a model's `runs` of each (scope, group, metric)."""
    run_counts = [_count_in_run(rows, n_grades, keys) for rows in runs]
    return np.array([average_patient_counts(counts) for counts in zip(*run_counts, strict=True)])
