"""Calibrate once, then predict sets, and save or load the result as JSON."""

import os
import warnings
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lumbarlib import wording
from lumbarlib.anatomy import condition_name, grade_names, level_name, slug
from lumbarlib.conformal.methods import DEFAULT_METHOD, Score, as_method, checked_alpha, name_of
from lumbarlib.conformal.thresholds import Findings, shortfalls, stratum_thresholds
from lumbarlib.data.coding import GradeCoding
from lumbarlib.data.labels import WITHOUT_COLUMN
from lumbarlib.data.scores import improper, normalised
from lumbarlib.errors import InputError
from lumbarlib.files import read_versioned_json, write_json
from lumbarlib.metrics.options import validate_options
from lumbarlib.predictions.flow import PredictionsFromFiles
from lumbarlib.predictions.own import as_predictions
from lumbarlib.predictions.table import Predictions, probabilities

FORMAT_VERSION = 4
_FLOAT32_ERROR, _FLOAT64_ERROR = 3e-7, 1e-12  # of a score that is a sum of probabilities
_MAX_VOTE_COUNT = 100


def _migrate_threshold(limit: float) -> float:
    """A threshold from before version 4, raised over its ties if it is a vote share with a float32 rounding error.

    Scores no longer have that error, so they could otherwise all lie just above it.
    """
    if not 0 < limit < 1:
        return limit
    share = Fraction(limit).limit_denominator(_MAX_VOTE_COUNT)
    has_error = 0 < share < 1 and _FLOAT64_ERROR < abs(share - limit) < _FLOAT32_ERROR
    return float(share) + _FLOAT32_ERROR if has_error else limit


@dataclass(frozen=True)
class SetPredictor:
    """Calibrated thresholds: a (condition, level, one threshold per grade) entry for each stratum.

    A condition or level of "" stands for all. `notes` names the strata that were too small to calibrate.
    `conditions` and `levels` are those that it was calibrated on. A file from before version 3 does not say.
    `coding` is how the calibration files coded their grades, if it was calibrated from files in version 4 or later.
    `caveats` are the reasons why its guarantee is only approximate.
    """

    method: str | Score
    alpha: float
    grade_names: tuple[str, ...]
    thresholds: tuple[tuple[str, str, tuple[float, ...]], ...]
    notes: tuple[str, ...] = ()
    conditions: tuple[str, ...] = ()
    levels: tuple[str, ...] = ()
    coding: GradeCoding | None = None
    caveats: tuple[str, ...] = ()

    @property
    def n_grades(self) -> int:
        return len(self.grade_names)

    @property
    def guarantee(self) -> str:
        exact = as_method(self.method).guarantee(self.grade_names[-1], coverage=f"{1 - self.alpha:.4g}")
        return " ".join([exact, "This holds only approximately.", *self.caveats]) if self.caveats else exact

    def serves(self, condition: str) -> bool:
        return not self.conditions or condition in self.conditions

    def _known(self, part: str, given: ArrayLike, checked: bool) -> pd.Series:
        """The conditions or levels of some findings, in the spelling that calibration saw."""
        usual, known = (condition_name, self.conditions) if part == "condition" else (level_name, self.levels)
        spelling = {slug(name): name for name in known}
        names = pd.Series(np.ravel(given))
        unknown = [name for name in names.unique() if name not in known]
        names = names.replace({name: spelling.get(slug(usual(name)), usual(name)) for name in unknown})
        others = [name for name in names.unique() if name not in (*known, WITHOUT_COLUMN[part])]
        if checked and known and others:
            remedy = "Leave those rows out" if part == "level" else "Take only its conditions, as with --only"
            raise InputError(
                f"These sets were calibrated on {', '.join(known)}, and promise nothing for {', '.join(others[:5])}. "
                f"{remedy}, or calibrate on such findings too."
            )
        return names

    def predict(
        self,
        findings: Predictions | ArrayLike,
        condition: ArrayLike | None = None,
        level: ArrayLike | None = None,
        checked: bool = True,
        predicted: ArrayLike | None = None,
    ) -> np.ndarray:
        """(N, K) booleans: whether each grade is in each finding's set.

        Parameters
        ----------
        findings : a `Predictions`, or (N, K) probabilities
        condition, level : of those probabilities, one for all or one each. A method calibrated by them needs them
        checked : whether to refuse a condition or a level that calibration never saw
        predicted : the grades from 0 that were given to those probabilities, if not the most probable ones. The default
            method's sets hold both. A `Predictions` has its own
        """
        method, p = as_method(self.method), self._probabilities(findings)
        if isinstance(findings, Predictions):
            condition, level = findings.table.condition, findings.table.level
            predicted = findings.table.predicted if predicted is None else predicted
        keys = []
        for part, given in (("condition", condition), ("level", level)):
            if part in method.by and given is None:
                raise InputError(f"{self.method} is calibrated by {part}. Pass each finding's {part}.")
            names = None if given is None else self._known(part, given, checked)
            keys.append(np.broadcast_to(np.asarray(names if part in method.by else ""), len(p)))
        known = pd.MultiIndex.from_tuples([entry[:2] for entry in self.thresholds])
        limits = np.array([*(entry[2] for entry in self.thresholds), [np.inf] * self.n_grades])
        limits = limits[known.get_indexer(pd.MultiIndex.from_arrays(keys))]  # an unknown stratum gets the last row
        scored = method.scores_for_sets(p, self._predicted(predicted, p))
        return method.finished((scored <= limits).T).T

    def shown(
        self,
        findings: Predictions | ArrayLike,
        condition: ArrayLike | None = None,
        level: ArrayLike | None = None,
        checked: bool = True,
        predicted: ArrayLike | None = None,
    ) -> np.ndarray:
        """The sets of `predict` as a reader gets them, with the most probable grade in place of an empty one."""
        sets = self.predict(findings, condition, level, checked, predicted)
        empty = ~sets.any(axis=1)
        sets[empty, self._probabilities(findings)[empty].argmax(axis=1)] = True
        return sets

    def describe(
        self,
        findings: Predictions | ArrayLike,
        condition: ArrayLike | None = None,
        level: ArrayLike | None = None,
        predicted: ArrayLike | None = None,
    ) -> list[str]:
        """The sets in words, for a reader. An empty set is shown as the most probable grade."""
        sets = self.shown(findings, condition, level, predicted=predicted)
        return [wording.set_in_words(members, self.grade_names) for members in sets.tolist()]

    def _predicted(self, predicted: ArrayLike | None, p: np.ndarray) -> np.ndarray:
        if predicted is None:
            return p.argmax(axis=1)
        grades = np.ravel(predicted)
        if len(grades) not in (1, len(p)) or not np.isin(grades, range(self.n_grades)).all():
            raise InputError(f"predicted must be a grade from 0 to {self.n_grades - 1} for each of {len(p)} findings.")
        return grades

    def _probabilities(self, findings: Predictions | ArrayLike) -> np.ndarray:
        given = probabilities(findings.table, findings.n_grades) if isinstance(findings, Predictions) else findings
        if given is None:
            raise InputError("These are hard predictions. Prediction sets need probabilities.")
        p = np.atleast_2d(np.asarray(given, float))
        if p.ndim != 2 or p.shape[1] != self.n_grades:
            raise InputError(f"Expected probabilities of shape (N, {self.n_grades}), not {p.shape}.")
        if (wrong := improper(p)).any():
            raise InputError(f"Row {wrong.argmax()} is not probabilities that sum to 1: {p[wrong.argmax()].tolist()}.")
        return normalised(p)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write strict JSON, in which an infinite threshold is null."""
        if callable(self.method):
            raise InputError(
                f"The score {name_of(self.method)} is code, which a JSON file cannot hold. "
                "Add it to `METHODS`, and calibrate with its name."
            )
        entries = [(c, v, [None if np.isinf(limit) else limit for limit in limits]) for c, v, limits in self.thresholds]
        coding = self.coding.to_record() if self.coding else None
        write_json(Path(path), FORMAT_VERSION, vars(self) | {"thresholds": entries, "coding": coding})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> SetPredictor:
        version, record = read_versioned_json(Path(path), FORMAT_VERSION)
        try:
            entries = [
                (c, v, [np.inf if q is None else float(q) for q in limits]) for c, v, limits in record["thresholds"]
            ]
            names = tuple(map(str, record["grade_names"])) if version > 1 else grade_names(record["n_grades"])
            if {len(limits) for _, _, limits in entries} != {len(names)}:
                raise ValueError("it needs one threshold per grade")
            as_method(record["method"])
            migrate = _migrate_threshold if version < 4 else float
            thresholds = tuple((c, v, tuple(map(migrate, limits))) for c, v, limits in entries)
            coding = GradeCoding.from_record(record["coding"]) if record.get("coding") else None
            seen = {part: tuple(map(str, record.get(part, ()))) for part in ("conditions", "levels", "caveats")}
            return cls(
                record["method"],
                float(record["alpha"]),
                names,
                thresholds,
                tuple(record["notes"]),
                **seen,
                coding=coding,
            )
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path}: not a saved SetPredictor ({error}).") from None


def _find_caveats(rows: pd.DataFrame) -> tuple[str, ...]:
    """Why the findings that calibrate are not exchangeable with those of a new patient, as far as `rows` shows."""
    applies = {
        wording.OUT_OF_FOLD_CAVEAT: "fold" in rows and rows.fold.nunique() > 1,
        wording.VALIDATION_CAVEAT: (rows.split == "validation").all(),
    }
    return tuple(caveat for caveat, is_true in applies.items() if is_true)


def calibrate(
    predictions: Predictions, method: str | Score = DEFAULT_METHOD, alpha: float = 0.1, seed: int = 0
) -> SetPredictor:
    """Calibrate on the labelled findings of one model and run, which must not have been trained or selected on them.

    Where `predictions` has both validation and test rows, only the test rows are used. A warning names each
    stratum that is too small.

    Parameters
    ----------
    method : a name in `METHODS`, one like `whole_exam_2_misses`, or a function from (N, K) probabilities to (N, K)
        scores, in which a less plausible grade scores higher. Such a function gets one threshold for all findings.
    alpha : the error rate, such as 0.1 for 90% coverage
    seed : matters only to `whole_exam` and its forms that allow misses, which set some patients aside
    """
    chosen, k = as_method(method), predictions.n_grades
    alpha = checked_alpha(alpha)
    validate_options(seed)
    rows = predictions.held_out(predictions.models[0])
    if len(predictions.models) > 1 or rows.run.nunique() > 1:
        raise InputError("Thresholds belong to one model and run, but these predictions hold several. Read only one.")
    f = Findings.of(rows, k)
    ranks = np.random.default_rng(seed).permutation(f.patient.max() + 1)[:, None]
    limits, units = stratum_thresholds(chosen, f, ranks, len(ranks), [alpha])
    notes = tuple(message for _, message in shortfalls(chosen, f, units[..., 0], alpha, predictions.grade_names))
    for note in notes:
        warnings.warn(note, stacklevel=2)
    thresholds = tuple(
        (condition, level, tuple(np.broadcast_to(limits[0, c, v, :, 0], k).tolist()))
        for c, condition in enumerate(f.conditions if "condition" in chosen.by else [""])
        for v, level in enumerate(f.levels if "level" in chosen.by else [""])
    )
    coding = predictions.coding if isinstance(predictions, PredictionsFromFiles) else None
    strata = (tuple(f.conditions), tuple(f.levels))
    return SetPredictor(method, alpha, predictions.grade_names, thresholds, notes, *strata, coding, _find_caveats(rows))


def calibrate_quietly(
    rows: pd.DataFrame, grades: tuple[str, ...], method: str = DEFAULT_METHOD, alpha: float = 0.1
) -> SetPredictor:
    """`calibrate` on rows of a predictions table, with strata that are too small only in `notes` and not as warnings.

    With no rows at all, every set holds every grade.
    """
    if rows.empty:
        return SetPredictor(method, alpha, grades, thresholds=(("", "", (np.inf,) * len(grades)),))
    with warnings.catch_warnings(action="ignore"):
        return calibrate(as_predictions(rows, grades), method, alpha)
