"""Calibration: the threshold of each stratum, for many error rates and many calibration sets at once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pandas as pd

from lumbarlib import wording
from lumbarlib.conformal.methods import Method
from lumbarlib.data.scores import normalised
from lumbarlib.errors import InputError
from lumbarlib.metrics.measures import coded
from lumbarlib.predictions.table import probabilities

_ROWS_AT_ONCE, _STRIDE, _SPLITS_AT_ONCE = 512, 16, 32
_TUNING_SHARE, _TUNING_FROM_PATIENTS = 10, 200  # `whole_exam` learns its grade priors on a tenth, given enough


@dataclass(frozen=True)
class Findings:
    """Labelled findings as arrays; `patient`, `exam`, `condition` and `level` are codes from 0."""

    p: np.ndarray
    label: np.ndarray
    predicted: np.ndarray
    patient: np.ndarray
    exam: np.ndarray
    condition: np.ndarray
    level: np.ndarray
    conditions: list[str]
    levels: list[str]

    @classmethod
    def of(cls, rows: pd.DataFrame, n_grades: int) -> Findings:
        if (p := probabilities(rows, n_grades)) is None:
            raise InputError(f"{rows.model.iloc[0]!r} has only hard predictions. Prediction sets need probabilities.")
        (condition, conditions), (level, levels) = coded(rows.condition), coded(rows.level)
        patient, exam = (pd.factorize(rows[column], sort=True)[0] for column in ("patient_id", "study_id"))
        label, predicted = rows.label.to_numpy(), rows.predicted.to_numpy()
        return cls(normalised(p), label, predicted, patient, exam, condition, level, conditions, levels)

    @property
    def patient_of_exam(self) -> np.ndarray:
        patients = np.zeros(self.exam.max() + 1, int)
        patients[self.exam] = self.patient
        return patients

    def strata_shape(self, method: Method) -> tuple[int, ...]:
        """(conditions, levels, grades), with 1 along what the method does not stratify by."""
        sizes = {"condition": len(self.conditions), "level": len(self.levels), "grade": self.p.shape[1]}
        return tuple(size if name in method.by else 1 for name, size in sizes.items())


def cases_needed(alpha: float) -> int:
    """The smallest calibration set that gives a finite threshold.

    >>> cases_needed(0.1), cases_needed(0.15)
    (9, 6)
    """
    return math.ceil(1 / Fraction(str(alpha))) - 1


def _rows_that_fit(
    weights: np.ndarray, patient: np.ndarray, calibrating: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """(alphas, splits): how many rows, from the first on, have a calibrating weight of at most `allowed` together.

    The rows are passed `_STRIDE` at a time, and only those of the last stride one by one.
    """
    padding = (0, _STRIDE - len(weights) % _STRIDE)
    weights, patient = np.pad(weights, padding), np.pad(patient, padding)
    strides, passed = np.zeros(allowed.shape, int), np.zeros_like(allowed)
    total = np.zeros_like(allowed[0])
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        counted = calibrating[patient[rows].reshape(-1, _STRIDE)]
        totals = total + np.einsum("br,brs->bs", weights[rows].reshape(-1, _STRIDE), counted).cumsum(0, total.dtype)
        fits = totals[:, None] <= allowed
        strides += fits.sum(axis=0, dtype=np.uint8)
        passed = np.maximum(passed, (totals[:, None] * fits).max(axis=0))
        total = totals[-1]
        if not fits[-1].any():
            break

    position, splits = strides * _STRIDE, np.arange(allowed.shape[1])
    for row in position + np.arange(_STRIDE)[:, None, None]:
        passed += weights[row] * calibrating[patient[row], splits]
        position += passed <= allowed
    return position


def upper_quantiles(
    scores: np.ndarray, patient: np.ndarray, calibrating: np.ndarray, alphas: Sequence[float], per_patient: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """(alphas, splits) thresholds, and the number of calibration units of each split.

    A threshold is the ⌈(n+1)(1−α)⌉-th smallest calibration score, or infinite where n is too small. It is found
    from the top, as the lowest score with at most α(n+1) − 1 units above it. With `per_patient` the n units are
    patients, each shared equally among their findings. All arithmetic is in integers.

    Parameters
    ----------
    calibrating : (patients, splits), whether each patient is in each split's calibration set
    """
    counts = np.bincount(patient, minlength=len(calibrating))
    unit, weights = 1, np.ones(len(scores), np.int32)
    if per_patient:
        unit = min(math.lcm(*np.unique(counts[counts > 0]).tolist()), 1 << 40)
        counts, weights = np.minimum(counts, 1), -(-unit // counts[patient])  # an inexact share is rounded up
    present = np.flatnonzero(counts)
    n = np.einsum("p,ps->s", counts[present].astype(np.int32), calibrating[present])
    distinct, which = np.unique(n, return_inverse=True)
    rates = [Fraction(str(alpha)) for alpha in alphas]
    table = [[(m + 1) * unit * rate.numerator // rate.denominator - unit for m in distinct.tolist()] for rate in rates]
    allowed = np.array(table, weights.dtype)[:, which]

    if len(scores) == 0:
        return np.full(allowed.shape, np.inf), n
    order = np.argsort(-scores)
    position = _rows_that_fit(weights[order], patient[order], calibrating, allowed)
    return np.where(allowed < 0, np.inf, np.append(scores[order], np.inf)[position]), n


def _prior_shift(f: Findings, tuning: np.ndarray) -> np.ndarray:
    """(K, splits): the log of how much the model overrates each grade among the (patients, splits) `tuning`."""
    expected = np.stack([np.bincount(f.patient, of_grade) for of_grade in f.p.T])
    observed = np.stack([np.bincount(f.patient, f.label == grade) for grade in range(f.p.shape[1])])
    counts = np.stack([expected, observed]).astype(np.float32) @ tuning.astype(np.float32) + 5
    return np.log(counts[0] / counts[1]).astype(float)


def _worst_scores(f: Findings, own: np.ndarray, how_many: int) -> np.ndarray:
    """(K, how_many, exams): each exam's highest scores of each reference grade, in descending order, then -inf."""
    worst = np.full((f.p.shape[1], how_many, f.exam.max() + 1), -np.inf)
    order = np.argsort(-own)
    label, exam = f.label[order], f.exam[order]
    place = pd.Series(label).groupby(exam * len(worst) + label).cumcount().to_numpy()
    kept = place < how_many
    worst[label[kept], place[kept], exam[kept]] = own[order[kept]]
    return worst


def _deciding_scores(worst: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """(splits, exams): the lowest of an exam's `how_many` highest scores, once each grade's are shifted."""
    highest = worst[0][:, None] + shift[0][:, None]  # (how_many, splits, exams), in descending order
    for of_grade, by in zip(worst[1:], shift[1:], strict=True):
        for first_place, scores in enumerate(of_grade):
            entering = scores + by[:, None]
            for held in highest[first_place:-1]:
                displaced = np.minimum(held, entering)
                np.maximum(held, entering, out=held)
                entering = displaced
            np.maximum(highest[-1], entering, out=highest[-1])
    return highest[-1]


def _exam_thresholds(
    f: Findings, own: np.ndarray, misses: int, ranks: np.ndarray, n_calibration: int, alphas: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Calibrate on one score a patient: the lowest threshold at which none of their exams has more than `misses`.

    The grades' priors are first corrected, on patients set aside for that.
    """
    n_tuning = n_calibration // _TUNING_SHARE if n_calibration >= _TUNING_FROM_PATIENTS else 0
    n, n_splits = n_calibration - n_tuning, ranks.shape[1]
    shift = _prior_shift(f, ranks < n_tuning)
    by_patient = np.argsort(f.patient_of_exam)
    worst = np.take(_worst_scores(f, own, misses + 1), by_patient, axis=-1)
    first_exams = np.searchsorted(f.patient_of_exam[by_patient], np.arange(len(ranks)))
    calibrating = np.ascontiguousarray(((ranks >= n_tuning) & (ranks < n_calibration)).T)
    places = [math.ceil((n + 1) * (1 - Fraction(str(alpha)))) - 1 for alpha in alphas]

    quantiles = np.empty((len(alphas), n_splits))
    for start in range(0, n_splits, _SPLITS_AT_ONCE):
        splits = slice(start, start + _SPLITS_AT_ONCE)
        scores = _deciding_scores(worst, shift[:, splits])
        if len(by_patient) > len(first_exams):
            scores = np.maximum.reduceat(scores, first_exams, axis=1)
        ordered = np.full((len(scores), n + 1), np.inf)
        ordered[:, :n] = np.sort(np.compress(calibrating[splits].ravel(), scores).reshape(-1, n))
        quantiles[:, splits] = ordered[:, places].T
    limits = quantiles[:, None] - shift + 1e-12  # undoing the shift must not round a tied score out
    limits[np.isneginf(limits)] = 0  # where exams have no more findings than may be missed; JSON cannot hold -inf
    return limits[:, None, None], np.full((1, 1, 1, n_splits), n)


def _without_the_milder_of_the_top_grade(f: Findings, own: np.ndarray) -> np.ndarray:
    """Booleans that mark all findings of the lower grades, and each patient's highest-scoring one of the top grade."""
    kept = f.label < f.p.shape[1] - 1
    top = np.flatnonzero(~kept)
    top = top[np.argsort(-own[top])]
    kept[top[np.unique(f.patient[top], return_index=True)[1]]] = True
    return kept


def stratum_thresholds(
    method: Method, f: Findings, ranks: np.ndarray, n_calibration: int, alphas: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """Thresholds (alphas, *strata, splits) and calibration units (*strata, splits); see `Findings.strata_shape`.

    The patients whose rank in a column of the (patients, splits) `ranks` is below `n_calibration` calibrate it.
    """
    own = method.reference_scores(f.p, f.label)
    if method.unit == "exam":
        return _exam_thresholds(f, own, method.misses, ranks, n_calibration, alphas)
    shape, calibrating = f.strata_shape(method), ranks < n_calibration
    stratum = np.ravel_multi_index((f.condition, f.level, f.label), shape, mode="clip")
    if method.whole_top_grade:
        stratum = np.where(_without_the_milder_of_the_top_grade(f, own), stratum, -1)
    members = (np.flatnonzero(stratum == s) for s in range(math.prod(shape)))
    found = [
        upper_quantiles(own[rows], f.patient[rows], calibrating, alphas, method.unit == "patient") for rows in members
    ]
    limits, units = zip(*found, strict=True)
    return np.stack(limits, axis=1).reshape(len(alphas), *shape, -1), np.reshape(units, (*shape, -1))


def shortfalls(
    method: Method, f: Findings, units: np.ndarray, alpha: float, grades: Sequence[str]
) -> Iterator[tuple[tuple[int, ...], str]]:
    """Each stratum that has too few of its (*strata) calibration `units`, and a message that says so."""
    needed = cases_needed(alpha)
    for c, v, grade in np.argwhere(units < needed).tolist():
        names = {"condition": f.conditions[c], "level": f.levels[v], "grade": grades[grade]}
        stratum = {part: names[part] for part in method.by}
        unit = "patient" if method.whole_top_grade and grade == len(grades) - 1 else method.unit
        yield (c, v, grade), wording.too_few_cases(stratum, unit, units[c, v, grade], needed, alpha)
