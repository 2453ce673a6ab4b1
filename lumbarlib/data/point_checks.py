"""Consistency checks on a reader's points, which need no model."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, LEVELS, XYZ, Condition, Offset

HALF_LEVEL_MM = 16.0  # about half the distance between adjacent discs
_SAME_HEIGHT_MM = 10.0
_MAX_OFF_SITE_MM = 25.0  # from the line that joins a condition's expected points at all levels
_MIDLINE_TOLERANCE_MM = 2.0
_SAGITTAL_PLANE = ["y_mm", "z_mm"]


def find_level_conflicts(findings: pd.DataFrame, conditions: Mapping[str, Condition]) -> pd.Series:
    """Mark the points whose level contradicts the level of a point of the same condition on the other side.

    Two such points conflict if they have one level and lie more than `HALF_LEVEL_MM` apart in the sagittal plane, or
    have different levels and lie at the same height. At least one of the two is then misnumbered.

    Parameters
    ----------
    findings : `study_id, condition, level, y_mm, z_mm`; a row without a position never conflicts
    conditions : by name

    Returns
    -------
    Booleans, with the index of `findings`.
    """
    points = findings[["study_id", "level", *_SAGITTAL_PLANE]].assign(
        side=findings.condition.map({name: condition.side for name, condition in conditions.items()}),
        pair=findings.condition.map({name: str(condition.either_side) for name, condition in conditions.items()}),
        row=np.arange(len(findings)),
    )
    pairs = points[points.side > 0].merge(points[points.side < 0], on=["study_id", "pair"], suffixes=("", "_right"))
    distance_mm = np.hypot(pairs.y_mm - pairs.y_mm_right, pairs.z_mm - pairs.z_mm_right)
    same_level = pairs["level"] == pairs.level_right
    conflicts = pairs[np.where(same_level, distance_mm > HALF_LEVEL_MM, distance_mm < _SAME_HEIGHT_MM)]
    return points.row.isin([*conflicts.row, *conflicts.row_right])


def check_given_point(point_mm: np.ndarray, offset_mm: Offset, edges_mm: np.ndarray) -> list[str]:
    """Why a point that the user gave is implausible at any level. The user's numbering is not questioned.

    Parameters
    ----------
    point_mm : (3,), in patient millimetres
    offset_mm : where such a point is expected, to the left of, behind and above the rear edge of its disc
    edges_mm : (5, 3), the rear edges of the discs by some other source; NaN where unknown
    """
    edges_mm = edges_mm[np.isfinite(edges_mm).all(axis=1)]
    if not len(edges_mm):
        return ["no spine was found to check the given point against"]
    # The spine is continued past both ends, over the levels that are unknown and one more.
    if len(edges_mm) > 1:
        top_step_mm, bottom_step_mm = edges_mm[0] - edges_mm[1], edges_mm[-1] - edges_mm[-2]
    else:
        top_step_mm, bottom_step_mm = np.array([[0, 0, 1], [0, 0, -1]]) * 2 * HALF_LEVEL_MM
    step_count = len(LEVELS) + 1 - len(edges_mm)
    knots_mm = [edges_mm[0] + step_count * top_step_mm, *edges_mm, edges_mm[-1] + step_count * bottom_step_mm]
    spine_mm = np.concatenate([np.linspace(start, end, 50) for start, end in pairwise(knots_mm)])
    distances_mm = np.linalg.norm(point_mm - offset_mm - spine_mm, axis=1)
    left_mm = point_mm[0] - spine_mm[distances_mm.argmin(), 0]
    if left_mm * np.sign(offset_mm[0]) < -_MIDLINE_TOLERANCE_MM:
        actual, expected = ("left", "right") if left_mm > 0 else ("right", "left")
        return [
            f"the given point is {abs(left_mm):.0f} mm {actual} of the midline, but the finding is on the {expected}"
        ]
    if distances_mm.min() > _MAX_OFF_SITE_MM:
        return [f"the given point is {distances_mm.min():.0f} mm from where this finding lies along the spine"]
    return []


def check_correction(
    point_mm: np.ndarray, condition: Condition, findings: pd.DataFrame, conditions: Mapping[str, Condition]
) -> list[str]:
    """`check_given_point` against the spine that a study's earlier points imply, on the same sequence if it has any.

    `findings` and `conditions` are as for `infer_disc_edges`. Without any earlier point there is no warning.
    """
    edges = infer_disc_edges(findings.dropna(subset=XYZ), conditions)
    if edges.empty:
        return []
    if (edges.sequence == condition.sequence).any():
        edges = edges[edges.sequence == condition.sequence]
    edges_mm = edges.groupby("level")[XYZ].mean().reindex(LEVELS).to_numpy(float)
    return check_given_point(point_mm, condition.offset_mm, edges_mm)


def infer_disc_edges(findings: pd.DataFrame, conditions: Mapping[str, Condition]) -> pd.DataFrame:
    """The rear edge of each finding's disc, as the points of its level on its own sequence imply it.

    Sequences are kept apart, because the patient can move between two series.

    Parameters
    ----------
    findings : `study_id, condition, level, x_mm, y_mm, z_mm`
    conditions : by name

    Returns
    -------
    `study_id, level, sequence, x_mm, y_mm, z_mm` in patient millimetres, with the index of `findings`.
    """
    declared_mm = np.reshape([conditions[name].offset_mm for name in findings.condition], (-1, 3))
    keys = findings[["study_id", "level"]].assign(sequence=[conditions[name].sequence for name in findings.condition])
    implied = keys.join(findings[XYZ] - declared_mm)
    return keys.join(implied.groupby(list(keys))[XYZ].transform("mean"))


def is_axial_unregistered(findings: pd.DataFrame, conditions: Mapping[str, Condition]) -> bool:
    """Whether most axial points lie more than half a level from the sagittal points of their study and level.

    That is so in a cohort whose series were assembled from different sources. The parameters are those of
    `infer_disc_edges`.
    """
    edges = infer_disc_edges(findings, conditions).drop_duplicates(["study_id", "level", "sequence"])
    axial, sagittal = edges[edges.sequence == AXIAL_T2], edges[edges.sequence != AXIAL_T2]
    pairs = axial.merge(sagittal, on=["study_id", "level"], suffixes=("", "_sagittal"))
    offsets_mm = pairs[XYZ].to_numpy(float) - pairs[[f"{axis}_sagittal" for axis in XYZ]].to_numpy(float)
    return 2 * int((np.linalg.norm(offsets_mm, axis=1) > HALF_LEVEL_MM).sum()) > len(pairs)
