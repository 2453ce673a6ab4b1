"""Compare a fold's automatic points with the reader's: the distances between them, and the grades at each."""

import numpy as np
import pandas as pd

from lumbarlib.anatomy import XYZ, Condition
from lumbarlib.data.cohort import Cohort
from lumbarlib.data.labels import FINDING
from lumbarlib.data.point_checks import HALF_LEVEL_MM
from lumbarlib.grading.bundle import Models
from lumbarlib.grading.classifier import joined
from lumbarlib.imaging.study import open_study
from lumbarlib.parallel import progress
from lumbarlib.predictions.table import probability_columns
from lumbarlib.training.devices import training_device

WITHIN_MM = 5.0
_STUDIES_PER_BATCH = 64


def compute_point_errors(automatic: pd.DataFrame, annotated: pd.DataFrame) -> pd.DataFrame:
    """A row for each annotated finding, with its automatic point and that point's distance in millimetres.

    A point is at the `wrong_level` if another level's annotated point is nearer to it, or if it is more than half a
    level from its own within the sagittal plane, since not every level need be annotated.

    Parameters
    ----------
    automatic : `study_id, condition, level, x_mm, y_mm, z_mm, confidence, level_flagged, problem`
    annotated : `study_id, condition, level, x_mm, y_mm, z_mm`
    """
    pairs = automatic[[*FINDING, *XYZ, "confidence", "level_flagged", "problem"]].merge(
        annotated[[*FINDING, *XYZ]], on=["study_id", "condition"], suffixes=("", "_annotated")
    )
    offsets_mm = pairs[XYZ].to_numpy(float) - pairs[[f"{axis}_annotated" for axis in XYZ]].to_numpy(float)
    pairs["error_mm"] = np.linalg.norm(offsets_mm, axis=1)
    pairs["lateral_error_mm"] = abs(offsets_mm[:, 0])
    pairs["sagittal_error_mm"] = np.linalg.norm(offsets_mm[:, 1:], axis=1)
    other_is_nearer = pairs.error_mm > pairs.groupby(FINDING).error_mm.transform("min")
    pairs["wrong_level"] = other_is_nearer | (pairs.sagittal_error_mm > HALF_LEVEL_MM)
    errors = pairs[pairs["level"] == pairs.level_annotated].assign(found=lambda rows: rows.problem == "")
    errors["hit"] = errors.found & (errors.error_mm <= WITHIN_MM) & ~errors.wrong_level
    distances = ["error_mm", "lateral_error_mm", "sagittal_error_mm"]
    return errors[[*FINDING, *XYZ, "confidence", "found", *distances, "wrong_level", "level_flagged", "hit"]]


def grade_at_points(models: Models, cohort: Cohort, points: pd.DataFrame) -> pd.DataFrame:
    """Take each study from its files and its automatic points to its probabilities, as `lumbar grade` does."""
    is_readable = (points.problem == "").groupby(points.study_id).transform("any")
    studies = list(points[is_readable].groupby("study_id", sort=False))
    tables = [points[~is_readable]]
    with progress(len(studies), "Grades at automatic points", "study") as bar:
        for first in range(0, len(studies), _STUDIES_PER_BATCH):
            batch, volumes = studies[first : first + _STUDIES_PER_BATCH], []
            for study_id, rows in batch:
                with open_study(cohort.study_folder(study_id)) as study:
                    volumes.append(models.cut(study, rows))
            tables.append(models.grade(pd.concat(rows for _, rows in batch), joined(volumes), training_device()))
            bar.update(len(batch))
    return pd.concat(tables, ignore_index=True)


def fill_unassessed(graded: pd.DataFrame, findings: pd.DataFrame, conditions: dict[str, Condition]) -> pd.DataFrame:
    """A prediction for each of `findings`, so that one without an automatic point is scored and not dropped.

    Such a finding has `assessed` False, the lowest grade, and equal probabilities.

    Parameters
    ----------
    graded : the predictions that exist, by `study_id, condition, level`
    findings : `study_id, condition, level, patient_id, label, split`
    conditions : by name
    """
    table = findings.merge(graded.drop(columns=findings.columns.difference(FINDING), errors="ignore"), how="left")
    table = table.reindex(columns=table.columns.union(["predicted"], sort=False))
    table["assessed"] = table.predicted.notna()
    for name in table.condition[~table.assessed].unique():
        grade_count = len(conditions[name].grade_names)
        columns = [*probability_columns(grade_count), *probability_columns(grade_count, "weighted_")]
        table.loc[~table.assessed & (table.condition == name), columns] = 1 / grade_count
    return table.fillna({"predicted": 0}).astype({"predicted": int, "label": int})
