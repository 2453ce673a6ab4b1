"""Grade one raw study with a bundle."""

import pandas as pd

from lumbarlib.anatomy import XYZ, grade_names, slug
from lumbarlib.conformal import SetPredictor
from lumbarlib.conformal.applying import predict_sets
from lumbarlib.errors import InputError
from lumbarlib.grading.bundle import Bundle
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.levels import REVIEW
from lumbarlib.predictions.table import NOT_ASSESSED, probability_columns
from lumbarlib.wording import doubts_of_set, set_in_words

GRADED = "graded"
FOR_THE_VIEWER = ["in_set", "reasons", "placed_by"]  # what `grade_in_full` adds to the columns of `grades.csv`


def _table(rows: pd.DataFrame, bundle: Bundle) -> pd.DataFrame:
    k = max(sets.n_grades for sets in bundle.all_sets)
    scores = [*probability_columns(k), "predicted", "prediction_set", "status", "reason"]
    columns = ["condition", "level", "label", *scores, "confidence", *XYZ, *probability_columns(k, "weighted_")]
    rows = rows.assign(reason=rows.reasons.map("; ".join)).reindex(columns=[*columns, *FOR_THE_VIEWER])
    return rows.astype({"predicted": "Int64", "prediction_set": object, "in_set": object})


def _without_grades(found: pd.DataFrame) -> pd.DataFrame:
    rows = found.reindex(columns=["condition", "level", "confidence", "placed_by"])
    return rows.assign(status=NOT_ASSESSED, reasons=[[problem] for problem in found.problem])


def unassessed(reason: str, bundle: Bundle) -> pd.DataFrame:
    """The rows of a study that could not be read."""
    return _table(_without_grades(bundle.models.localiser.nothing_found(reason)), bundle)


def _with_sets(found: pd.DataFrame, sets: SetPredictor) -> pd.DataFrame:
    """One condition's graded rows, with their sets and every reason for a review."""
    predicted, names = found.predicted.astype(int), sets.grade_names
    in_sets = predict_sets(sets, found).tolist()
    reasons = [
        of_images + doubts_of_set(in_set, grade, names)
        for of_images, in_set, grade in zip(found.doubts, in_sets, predicted, strict=True)
    ]
    return found.assign(
        in_set=in_sets,
        prediction_set=[set_in_words(in_set, names) for in_set in in_sets],
        reasons=reasons,
        status=[REVIEW if own else GRADED for own in reasons],
    )


def require_real_weights(bundle: Bundle, study_is_synthetic: bool, allowed: bool) -> None:
    if bundle.card["synthetic"] and not (study_is_synthetic or allowed):
        raise InputError(
            "this bundle was trained on the synthetic phantom, so its grades of a real study mean nothing. "
            "Train one on real data, or pass --allow-synthetic-bundle to try it all the same."
        )


def grade_in_full(
    bundle: Bundle, study: Study, allow_synthetic_bundle: bool, given: pd.DataFrame | None = None
) -> pd.DataFrame:
    """`grade` with the user's points, as `locate_findings` takes them, and with the columns `FOR_THE_VIEWER`."""
    require_real_weights(bundle, study.synthetic, allow_synthetic_bundle)
    found = bundle.models.assess(study, given)
    uncalibrated = found.condition.map(bundle.sets_of).isna() & (found.problem == "")
    found.loc[uncalibrated, "problem"] = "the bundle was not calibrated on this condition"
    parts = [_without_grades(found[found.problem != ""])]
    for condition, own in found[found.problem == ""].groupby("condition"):
        sets = bundle.sets_of(condition)
        assert sets is not None
        parts.append(_with_sets(own, sets))
    return _table(pd.concat([part for part in parts if len(part)]).sort_index(), bundle)


def get_public_columns(rows: pd.DataFrame, bundle: Bundle) -> pd.DataFrame:
    """Rows of `grade_in_full` without `FOR_THE_VIEWER`, and with `caveat` if any set's guarantee is approximate."""
    rows = rows.drop(columns=FOR_THE_VIEWER)
    if bundle.caveats:
        caveats = {name: " ".join(sets.caveats) for name in bundle.conditions if (sets := bundle.sets_of(name))}
        rows["caveat"] = rows.condition.map(caveats).where(rows.prediction_set.notna())
    return rows


def grade(bundle: Bundle, study: Study, allow_synthetic_bundle: bool = False) -> pd.DataFrame:
    """A row for each of the bundle's conditions at each level.

    One that is not assessed has a reason, and no grade or probabilities. A shorter scale leaves the last ones empty.
    """
    return get_public_columns(grade_in_full(bundle, study, allow_synthetic_bundle), bundle)


def row_ids(grades: pd.DataFrame) -> pd.Series:
    """Each finding's name in Kaggle's files."""
    return grades.study_id + "_" + grades.condition + "_" + grades["level"].map(slug)


def submission(grades: pd.DataFrame) -> pd.DataFrame:
    """Kaggle's form, from the probabilities that suit its weighted loss. It has no blanks: not assessed is 1/3 each."""
    scores = grades[probability_columns(3, "weighted_")].fillna(1 / 3).set_axis(list(map(slug, grade_names(3))), axis=1)
    scores.insert(0, "row_id", row_ids(grades))
    return scores
