"""A warning stays with its point, and an implausible point gets one, in every consumer of a points file."""

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, CONDITIONS, LEVELS, XYZ
from lumbarlib.data.marking import with_user_points
from lumbarlib.data.point_checks import check_given_point
from lumbarlib.data.points import DISC, EXTRAPOLATED, PointsFile, completed, hash_points, read_points, renumbered
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.findings import Localiser, disc_points, locate_findings
from lumbarlib.tables import write_csv

_, LFN, RFN, LSS, _ = CONDITIONS


def make_points(rows, study_id="a"):
    table = pd.DataFrame([(*keys, *point_mm) for *keys, point_mm in rows], columns=["condition", "level", *XYZ])
    return table.assign(study_id=study_id, reason="")


def locate(study_copy, given):
    with open_study(study_copy.folder) as study:
        return locate_findings(Localiser.untrained(CONDITIONS), study, given=given).set_index(["condition", "level"])


def test_review_status_of_a_levels_file_reaches_every_finding_of_that_level(study_copy, tmp_path):
    levels = make_points([(DISC, *pair) for pair in zip(LEVELS, study_copy.edges_mm, strict=True)])
    levels = levels.assign(status=["review", "REVIEW", "found", "found", "found"], reason=["one; two", "", "", "", ""])
    write_csv(tmp_path / "levels.csv", levels.drop(columns="condition"))
    rows = locate(study_copy, read_points(tmp_path / "levels.csv", CONDITIONS, ["a"])).swaplevel()
    assert rows.doubts["L1/L2"].tolist() == [["one", "two"]] * 5
    assert rows.doubts["L2/L3"].tolist() == [["the points file marks the point for review"]] * 5
    assert rows.doubts["L3/L4"].tolist() == [[]] * 5
    assert rows.confidence.isna().groupby("level").sum().tolist() == [5, 5, 0, 0, 0]


def test_extrapolated_level_keeps_its_warning_through_the_file_and_another_renumbering(study_copy, tmp_path):
    file = PointsFile(tmp_path / "points.csv", CONDITIONS, ["a"])
    discs = make_points([(DISC, *pair) for pair in zip(LEVELS, study_copy.edges_mm, strict=True)])
    file.replace("a", completed(renumbered(discs, 1), "L1/L2"))
    assert EXTRAPOLATED in locate(study_copy, file.of_study("a")).doubts[CANAL, "L1/L2"]
    with open_study(study_copy.folder) as study:
        again = renumbered(disc_points(Localiser.untrained(CONDITIONS), study, file.of_study("a")), 1)
    assert again.level[again.reason == EXTRAPOLATED].tolist() == ["L2/L3"]


def test_grading_and_the_audit_flag_the_same_implausible_points(study_copy, dataset):
    landmark_mm = study_copy.spine.landmark_mm
    rows = [
        (LFN, "L3/L4", landmark_mm(RFN, 2)),
        (CANAL, "L3/L4", landmark_mm(CANAL, 2) + np.array([0, 80, 0])),
        (LSS, "L3/L4", landmark_mm(LSS, 3)),  # another numbering is the user's decision
    ]
    given = make_points(rows, study_copy.folder.name)
    doubts = locate(study_copy, given).doubts
    remarks = with_user_points(dataset.cohort, given).remarks.query("problem == 'point_in_doubt'")
    details = remarks.set_index("condition").detail
    assert set(details.index) == {LFN, CANAL}
    assert doubts[LSS, "L3/L4"] == []
    for name, text in ((LFN, "right of the midline, but the finding is on the left"), (CANAL, "mm from where")):
        assert text in doubts[name, "L3/L4"][0]
        assert text in details[name]


@pytest.mark.parametrize("known_levels", [[0, 1, 2, 3, 4], [3, 4], [2]])
def test_points_along_a_scoliotic_spine_are_plausible_on_their_side_only(known_levels):
    edges_mm = np.array([[3.0 * level, 0, -35 * level] for level in range(5)])
    known_mm = np.where(np.isin(range(5), known_levels)[:, None], edges_mm, np.nan)
    left_mm, right_mm = CONDITIONS[LFN].offset_mm, CONDITIONS[RFN].offset_mm
    for edge_mm in edges_mm:
        assert not check_given_point(edge_mm + left_mm, left_mm, known_mm)
        assert check_given_point(edge_mm + right_mm, left_mm, known_mm)


def test_points_named_at_grading_supersede_older_corrections_until_the_next_one(tmp_path):
    older, named, newer = (make_points([(CANAL, "L4/L5", (x_mm, 0.0, 0.0))]) for x_mm in (1.0, 2.0, 3.0))
    PointsFile(tmp_path / "points.csv", CONDITIONS, ["a"]).put("a", older)
    file = PointsFile(tmp_path / "points.csv", CONDITIONS, ["a"], named, {"a": hash_points(older)})
    assert file.of_study("a").x_mm.tolist() == [2]
    file.put("a", newer)
    assert file.of_study("a").x_mm.tolist() == [3]
    file.restore("a")
    assert file.of_study("a").x_mm.tolist() == [2]
