"""A series that is shifted or mirrored relative to the others is a reason for review, and an aligned one is not."""

import re

import numpy as np
import pydicom
import pytest

from lumbarlib.anatomy import AXIAL_T2, CONDITIONS, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.findings import Localiser, locate_findings


def collect_warnings(study_copy):
    """The cross-series warnings of each sequence's findings. Sequences without any are omitted."""
    with open_study(study_copy.folder) as study:
        findings = locate_findings(Localiser.untrained(CONDITIONS), study)
    warnings = {}
    for finding in findings.itertuples():
        for warning in finding.doubts:
            if re.search("relative to|same anatomy|mm apart", warning):
                warnings.setdefault(CONDITIONS[finding.condition].sequence, set()).add(warning)
    return {sequence: "; ".join(sorted(texts)) for sequence, texts in warnings.items()}


def reverse_slice_positions(study_copy, sequence):
    paths = study_copy.files(sequence)
    images = [pydicom.dcmread(path) for path in paths]
    positions = [image.ImagePositionPatient for image in images]
    for path, image, position in zip(paths, images, reversed(positions), strict=True):
        image.ImagePositionPatient = position
        image.save_as(path)


def test_a_small_movement_and_distinct_frame_of_reference_uids_raise_no_warning(study_copy):
    study_copy.rewrite("Axial", shift_mm=(2, -2, 4), FrameOfReferenceUID="2.25.1")
    study_copy.rewrite("Sagittal", FrameOfReferenceUID="2.25.2")
    assert collect_warnings(study_copy) == {}


@pytest.mark.parametrize(
    ("shift_mm", "absent"),
    [
        ((0, 0, 35), None),
        ((0, 0, -35), "Sagittal T2"),
        ((0, 0, 13), "Sagittal T1"),
        ((0, 0, -70), None),
        ((16, 0, 0), None),
    ],
)
def test_an_axial_shift_is_measured_and_concerns_the_axial_findings_only(study_copy, shift_mm, absent):
    study_copy.rewrite("Axial", shift_mm=shift_mm)
    if absent:
        study_copy.remove(absent)
    warnings = collect_warnings(study_copy)
    assert list(warnings) == [AXIAL_T2]
    size_mm, direction = re.search(r"shifted (\d+) mm (along the spine|laterally)", warnings[AXIAL_T2]).groups()
    assert int(size_mm) == pytest.approx(np.linalg.norm(shift_mm), abs=2.5)
    assert direction == ("laterally" if shift_mm[0] else "along the spine")


@pytest.mark.parametrize("change", [{"pixels": np.flipud}, {"shift_mm": (0, 30, 0)}])
def test_an_axial_series_that_matches_nowhere_is_reported_as_different_anatomy(study_copy, change):
    study_copy.rewrite("Axial", **change)
    assert collect_warnings(study_copy) == {
        AXIAL_T2: "the axial and sagittal series do not show the same anatomy where they cross"
    }


def test_a_posterior_shift_beyond_the_search_range_concerns_the_axial_findings_only(study_copy):
    study_copy.rewrite("Axial", shift_mm=(0, 12, 0))
    assert list(collect_warnings(study_copy)) == [AXIAL_T2]


@pytest.mark.parametrize(
    ("mirrored", "absent", "expected"),
    [
        (AXIAL_T2, None, {AXIAL_T2}),
        (SAGITTAL_T1, None, {SAGITTAL_T1}),
        (AXIAL_T2, "Sagittal T1", {AXIAL_T2, SAGITTAL_T2}),
        (SAGITTAL_T1, "Axial", {SAGITTAL_T1, SAGITTAL_T2}),
    ],
)
def test_a_mirror_is_attributed_by_majority_or_else_to_both_series(study_copy, mirrored, absent, expected):
    if mirrored == AXIAL_T2:
        study_copy.rewrite("Axial", np.fliplr)
    else:
        reverse_slice_positions(study_copy, mirrored)
    if absent:
        study_copy.remove(absent)
    warnings = collect_warnings(study_copy)
    assert {sequence for sequence, text in warnings.items() if "mirrored left to right" in text} == expected
