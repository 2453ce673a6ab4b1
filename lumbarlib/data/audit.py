"""List every irregularity of a cohort, and decide which findings can be used."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lumbarlib.anatomy import AXIAL_T2, SEQUENCES, XYZ
from lumbarlib.data.cohort import Cohort
from lumbarlib.data.labels import FINDING
from lumbarlib.data.point_checks import find_level_conflicts
from lumbarlib.data.scan import Scan
from lumbarlib.data.store import RoiStore

COLUMNS = ["study_id", "problem", "detail", "condition", "level", "excluded"]
_CORNER_PX = 10


@dataclass(frozen=True)
class Audit:
    """What is irregular, and what is usable.

    Attributes
    ----------
    problems : `COLUMNS`, one row per irregularity. Each excluded finding has exactly one row with `excluded` set.
    findings : every finding with a label cell or a point, with `reason` ("" if usable), its `crop` in the store,
        and `annotated`, which is True where a person placed the point
    """

    problems: pd.DataFrame
    findings: pd.DataFrame

    @property
    def usable(self) -> pd.DataFrame:
        return self.findings[self.findings.reason == ""].astype({"label": int, "instance_number": int})


def _swapped(findings: pd.DataFrame, cohort: Cohort) -> pd.Series:
    """Whether a finding's left point lies to the patient's right of its right point.

    Without headers only axial points can be judged, taking image x to grow towards the patient's left.
    """
    side = findings.condition.map({name: c.side for name, c in cohort.conditions.items()})
    site = findings.condition.map({name: str(c.either_side) for name, c in cohort.conditions.items()})
    pair = [findings.study_id, findings.level, site]
    in_patient = (side * findings.x_mm).groupby(pair).transform("sum", min_count=2)
    axial_x = findings.x.where(findings.series_description == AXIAL_T2)
    in_image = (side * axial_x).groupby([*pair, findings.series_id.fillna("")]).transform("sum", min_count=2)
    return in_patient.fillna(in_image) < 0


def _study_problems(cohort: Cohort) -> Iterator[tuple[str, str, str]]:
    if cohort.exports is not None:  # what is wrong with those is known finding by finding
        of_studies = cohort.remarks[cohort.remarks.condition == ""]
        yield from of_studies[COLUMNS[:3]].itertuples(index=False)
        return
    studies = pd.Index(cohort.labels.study_id.unique())
    for study_id in studies.difference(cohort.points.study_id.unique()):
        yield study_id, "no_points", "no coordinate at all"
    for sequence in SEQUENCES:
        counts = cohort.series.study_id[cohort.series.series_description == sequence].value_counts()
        for study_id in studies.difference(counts.index):
            yield study_id, "missing_sequence", f"no {sequence} series"
        for study_id, count in counts[counts > 1].items():
            yield (
                study_id,
                "several_axial" if sequence == AXIAL_T2 else "several_sagittal",
                f"{count} {sequence} series",
            )
    for row in cohort.series[~cohort.series.series_description.isin(SEQUENCES)].itertuples():
        yield row.study_id, "other_series", f"series {row.series_id} is none of the three sequences"


def audit_cohort(cohort: Cohort, scan: Scan | None = None, store: RoiStore | None = None) -> Audit:
    """Audit the tables, and also the images if their header scan and ROI store are given."""
    points = cohort.points.assign(repeated=cohort.points.duplicated(FINDING, keep=False))
    points[XYZ] = scan.positions_mm if scan else np.nan
    points = points.drop_duplicates(FINDING).merge(cohort.series, how="left")
    if store:
        crops = store.index[[*FINDING, "rows", "columns", "problem", "detail"]]
        points = points.merge(crops.rename_axis("crop").reset_index())
    else:
        points = points.assign(problem="", detail="")
    f = cohort.labels.merge(points, how="outer", on=FINDING)
    f["annotated"] = f.annotated.eq(True) if "annotated" in f else f.x.notna()

    has_label, has_point = f.label.notna(), f.x.notna()
    position = "at (" + f.x.round(1).astype(str) + ", " + f.y.round(1).astype(str) + ")"
    usual = f.condition.map({name: c.sequence for name, c in cohort.conditions.items()})
    misplaced = f.series_description.notna() & (f.series_description != usual)
    has_conflict = find_level_conflicts(f[f.annotated], cohort.conditions).reindex(f.index, fill_value=False)
    remarks = []
    for (problem, excludes), rows in cohort.remarks.groupby(["problem", "excludes"], sort=False):
        detail = f[FINDING].merge(rows, how="left").detail
        remarks.append((problem, detail.notna(), detail, excludes))
    explained = np.any([found for _, found, _, excludes in remarks if excludes], axis=0)
    checks = [  # problem, where, detail, whether it excludes; a finding's first excluding problem is its reason
        *remarks,
        ("missing_label", ~has_label & f.patient_id.notna() & ~explained, "the label cell is empty", True),
        ("point_without_label", ~has_label & has_point, position, True),
        ("label_without_point", has_label & ~has_point & ~explained, "no coordinate", True),
        ("point_near_origin", (f.x < _CORNER_PX) & (f.y < _CORNER_PX), position, True),
        *((name, f.problem == name, f.detail, True) for name in sorted(set(f.problem.dropna()) - {""})),
        ("sides_swapped", _swapped(f, cohort), "the left point lies to the right of the right one", True),
        ("level_conflict", has_conflict, "its level contradicts that of a point on the other side", False),
        ("duplicate_point", f.repeated.eq(True), "several coordinates; the first is used", False),
        ("wrong_sequence", misplaced, "not marked on " + usual, False),
    ]
    reason, parts = pd.Series("", f.index), []
    for problem, found, detail, excludes in checks:
        first = found & (reason == "") & excludes
        reason[first] = problem
        parts.append(f[FINDING].assign(problem=problem, detail=detail, excluded=first)[found])
    where = f.condition + " " + f.level + (", row " + f.row.astype(str) if "row" in f else "") + ": "
    parts = [part.assign(detail=where[part.index] + part.detail) for part in parts if len(part)]
    of_studies = [*_study_problems(cohort), *(scan.problems if scan else [])]
    parts.append(pd.DataFrame(of_studies, columns=COLUMNS[:3]).assign(condition="", level="", excluded=False))
    problems = pd.concat(parts)[COLUMNS].sort_values(["problem", "study_id"], kind="stable", ignore_index=True)
    return Audit(problems, f.drop(columns=["problem", "detail", "repeated"]).assign(reason=reason))
