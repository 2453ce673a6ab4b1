"""What a localiser learns from, and how its points are compared with the reader's."""

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, CONDITIONS, LEVELS, XYZ
from lumbarlib.data.point_checks import find_level_conflicts, is_axial_unregistered
from lumbarlib.data.points import no_points
from lumbarlib.grading.point_comparison import compute_point_errors, fill_unassessed
from lumbarlib.localisation.training_points import select_training_points

_, LFN, RFN, LSS, RSS = CONDITIONS


def make_findings(study_count, conditions=tuple(CONDITIONS)):
    """Points at their declared offsets from discs at (0, 0, −35 × level index)."""
    rows = [
        (str(study), name, level, *np.add(CONDITIONS[name].offset_mm, (0, 0, -35 * index)))
        for study in range(study_count)
        for name in conditions
        for index, level in enumerate(LEVELS)
    ]
    return pd.DataFrame(rows, columns=["study_id", "condition", "level", *XYZ]).assign(annotated=True)


def test_misnumbered_side_is_a_conflict_and_does_not_train_the_finder():
    findings = make_findings(6, [LFN, RFN])
    findings.loc[(findings.study_id == "0") & (findings.condition == LFN), "z_mm"] += 35
    assert find_level_conflicts(findings, CONDITIONS).equals(findings.study_id == "0")
    edges = select_training_points(findings, no_points(), CONDITIONS).disc_edges
    assert set(edges.study_id) == set("12345")
    assert edges.z_mm.tolist() == pytest.approx([0, -35, -70, -105, -140] * 5)


def test_each_sequence_has_its_own_disc_edges():
    findings = make_findings(6)
    assert not is_axial_unregistered(findings, CONDITIONS)
    findings.loc[findings.condition.isin([LSS, RSS]), "y_mm"] += 90
    findings.loc[findings.condition == CANAL, "y_mm"] += 7
    assert is_axial_unregistered(findings, CONDITIONS)
    edges = select_training_points(findings, no_points(), CONDITIONS).disc_edges
    assert edges.groupby("sequence").y_mm.mean().to_dict() == {"Sagittal T1": 0, "Sagittal T2/STIR": 7}


@pytest.mark.parametrize(
    ("study_count", "annotated_count", "expected"), [(4, 20, 0), (8, 30, 30), (100, 30, 0), (100, 200, 200)]
)
def test_few_corrections_do_not_train_a_localiser(study_count, annotated_count, expected):
    findings = make_findings(study_count, [CANAL])
    points = select_training_points(
        findings.assign(annotated=findings.index < annotated_count), no_points(), CONDITIONS
    )
    assert (len(points.findings), len(points.disc_edges)) == (expected, expected)


def test_only_training_patients_disc_points_are_used():
    discs = make_findings(9, [CANAL]).assign(reason="")
    discs.loc[discs.study_id == "5", "reason"] = "the numbering of the levels is uncertain"
    points = select_training_points(make_findings(6, [CANAL]).assign(annotated=False), discs, CONDITIONS)
    assert points.findings.empty
    assert set(points.disc_edges.study_id) == set("01234")


def test_wrong_level_is_detected_where_the_adjacent_level_is_not_annotated():
    annotated = make_findings(1, [LFN])
    automatic = annotated.assign(z_mm=annotated.z_mm + np.array([0, 0, 3, 0, 35]), confidence=1.0, problem="")
    errors = compute_point_errors(automatic.assign(level_flagged=False), annotated.iloc[[2, 4]])
    assert errors[["error_mm", "wrong_level", "hit"]].to_numpy().tolist() == [[3, False, True], [35, True, False]]


def test_finding_without_an_automatic_point_is_scored():
    findings = make_findings(1, [CANAL])[["study_id", "condition", "level"]].assign(patient_id="0", label=2)
    graded = findings[:4].assign(predicted=2, p0=0.0, p1=0.0, p2=1.0)
    table = fill_unassessed(graded, findings, CONDITIONS)
    assert table.predicted.tolist() == [2, 2, 2, 2, 0]
    assert table.assessed.tolist() == [True] * 4 + [False]
    assert table.p2.tolist() == pytest.approx([1, 1, 1, 1, 1 / 3])
