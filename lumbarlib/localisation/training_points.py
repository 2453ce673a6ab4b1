"""Select the points of a cohort that a localiser learns from. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from lumbarlib.anatomy import SAGITTAL_SEQUENCES, XYZ, Condition
from lumbarlib.data.point_checks import find_level_conflicts, infer_disc_edges

# Points that cover most training findings are a representative sample even if they are few. A small fraction, such
# as corrections from the viewer, is a sample of the hard cases, and is used only once it is large.
MIN_POINTS, MIN_POINTS_IF_SPARSE = 25, 200
_EDGE_KEY = ["study_id", "level", "sequence"]


@dataclass(frozen=True)
class TrainingPoints:
    """The points of the training patients, in patient millimetres.

    Attributes
    ----------
    findings : the annotated findings that train the refiner, as in `Audit.usable`
    disc_edges : `study_id, level, sequence, x_mm, y_mm, z_mm`, the targets of the level finder
    """

    findings: pd.DataFrame
    disc_edges: pd.DataFrame

    @property
    def empty(self) -> bool:
        return self.findings.empty and self.disc_edges.empty


def _is_sufficient(point_count: int, possible_count: int) -> bool:
    return point_count >= (MIN_POINTS if 2 * point_count >= possible_count else MIN_POINTS_IF_SPARSE)


def select_training_points(
    findings: pd.DataFrame, disc_points: pd.DataFrame, conditions: Mapping[str, Condition]
) -> TrainingPoints:
    """Keep the annotated points of each site that has enough of them, and the disc edges that they imply.

    Parameters
    ----------
    findings : the usable findings of the training patients, with their positions and `annotated`
    disc_points : `study_id, level, x_mm, y_mm, z_mm, reason` of the discs that the user marked, of any patient
    conditions : by name
    """
    sites = findings.condition.map({name: str(condition.either_side) for name, condition in conditions.items()})
    counts = findings.annotated.groupby(sites).agg(["sum", "size"])
    sufficient = [site for site, (count, total) in counts.iterrows() if _is_sufficient(count, total)]
    annotated = findings[findings.annotated & sites.isin(sufficient)]

    implied = infer_disc_edges(annotated[~find_level_conflicts(annotated, conditions)], conditions)
    edges = [implied[implied.sequence.isin(SAGITTAL_SEQUENCES)]]
    is_usable = disc_points.study_id.isin(findings.study_id) & (disc_points.reason == "")
    discs = disc_points.loc[is_usable, ["study_id", "level", *XYZ]]
    if _is_sufficient(len(discs), len(findings.drop_duplicates(["study_id", "level"]))):
        edges += [discs.assign(sequence=sequence) for sequence in SAGITTAL_SEQUENCES]
    return TrainingPoints(annotated, pd.concat(edges).drop_duplicates(_EDGE_KEY).reset_index(drop=True))
