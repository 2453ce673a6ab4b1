"""Apply a calibrated predictor to new findings, and say how many patients a guarantee needs."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lumbarlib import wording
from lumbarlib.anatomy import grade_names
from lumbarlib.conformal.methods import DEFAULT_METHOD, Score, as_method, checked_alpha
from lumbarlib.conformal.predictor import SetPredictor, calibrate_quietly
from lumbarlib.conformal.thresholds import cases_needed
from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError
from lumbarlib.predictions.table import Predictions, probability_columns

MARGIN = 0.05
_Z_95 = 1.96


def predict_sets(sets: SetPredictor, graded: pd.DataFrame) -> np.ndarray:
    """(N, K) booleans: the sets that a reader is shown for rows of `condition, level, predicted, p0 …`."""
    p = graded[probability_columns(sets.n_grades)].to_numpy(float)
    return sets.shown(p, graded.condition, graded["level"], checked=False, predicted=graded.predicted.astype(int))


def apply_sets(predictor: SetPredictor, predictions: Predictions) -> pd.DataFrame:
    """The rows of `sets.csv`: each finding's keys and probabilities, its grade, and its set, which is never empty.

    `set_low` and `set_high` are the set's lowest and highest grade, from 0.
    """
    if predictions.grade_names not in (predictor.grade_names, grade_names(predictions.n_grades)):
        raise InputError(
            f"predictions has the scale {', '.join(predictions.grade_names)}, but predictor was calibrated on "
            f"{', '.join(predictor.grade_names)}. Calibrate on the same scale."
        )
    table = predictions.table
    sets = predictor.shown(predictions)
    several = [column for column in ("model", "run") if table[column].nunique() > 1]
    rows = table[[*several, *FINDING, *probability_columns(predictor.n_grades), "predicted"]]
    rows = rows.assign(
        prediction_set=[wording.set_in_words(members, predictor.grade_names) for members in sets.tolist()],
        set_low=sets.argmax(axis=1),
        set_high=predictor.n_grades - 1 - sets[:, ::-1].argmax(axis=1),
    )
    return rows.assign(data="synthetic") if predictions.synthetic else rows


def calibrated_on_the_other_half(
    rows: pd.DataFrame, grades: tuple[str, ...], method: str = DEFAULT_METHOD, alpha: float = 0.1
) -> dict[str, SetPredictor]:
    """For each patient in these rows of a predictions table, a predictor that has not seen that patient's grades."""
    patients = np.random.default_rng(0).permutation(sorted(rows.patient_id.unique()))
    predictors: dict[str, SetPredictor] = {}
    for half in np.array_split(patients, 2):
        predictor = calibrate_quietly(rows[~rows.patient_id.isin(half)], grades, method, alpha)
        predictors |= dict.fromkeys(half.tolist(), predictor)
    return predictors


@dataclass(frozen=True)
class PatientsNeeded:
    """How many labelled patients a guarantee needs, if they are like those that were given.

    Attributes
    ----------
    given : the patients that there are
    rarest : the stratum that sets the numbers, such as a grade; "" for a method with one threshold
    for_a_threshold : with fewer, that stratum can never be ruled out. None if nobody has it
    for_steady_coverage : with these, one calibration lands within `MARGIN` of its target 19 times in 20
    """

    given: int
    rarest: str
    for_a_threshold: int | None
    for_steady_coverage: int | None


def patients_needed(
    predictions: Predictions, method: str | Score = DEFAULT_METHOD, alpha: float = 0.1
) -> PatientsNeeded:
    """Scale the calibration cases that each stratum needs by how often it occurs among these labelled findings.

    Given its calibration set, the coverage of n cases has a variance of about α(1 − α)/n. Findings are counted as
    separate cases, so the second number is too low where a patient's errors come together.
    """
    chosen, alpha = as_method(method), checked_alpha(alpha)
    rows = predictions.first_run(predictions.models[0])
    rows = rows.assign(grade=pd.Categorical.from_codes(rows.label, predictions.grade_names), everyone="")
    strata = rows.groupby(list(chosen.by) or "everyone", observed=False).patient_id
    cases = strata.size() if chosen.unit == "finding" else strata.nunique()
    if chosen.whole_top_grade:
        cases.iloc[-1] = strata.nunique().iloc[-1]
    given, fewest = rows.patient_id.nunique(), int(cases.min())
    rarest = ", ".join(np.atleast_1d(cases.idxmin()))
    if fewest == 0:
        return PatientsNeeded(given, rarest, None, None)
    steady = max(cases_needed(alpha), alpha * (1 - alpha) * (_Z_95 / MARGIN) ** 2)
    return PatientsNeeded(
        given, rarest, math.ceil(cases_needed(alpha) * given / fewest), math.ceil(steady * given / fewest)
    )
