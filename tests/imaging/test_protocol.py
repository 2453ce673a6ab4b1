"""How headers describe fat suppression, contrast, the complex component and timings."""

import pytest
from pydicom import uid
from pydicom.dataset import Dataset

from lumbarlib.anatomy import SAGITTAL_T2
from lumbarlib.imaging.protocol import protocol_of
from lumbarlib.imaging.study import open_study
from lumbarlib.imaging.tags import FrameTags


def make_dataset(**tags):
    dataset = Dataset()
    dataset.update(tags)
    return dataset


def classify(**tags):
    return protocol_of(FrameTags(make_dataset(**tags), 0))


@pytest.mark.parametrize(
    ("description", "agent", "fat_suppressed", "post_contrast"),
    [
        ("Sag T2 non-FS", "", False, False),
        ("SAG T2 NONFS", "", False, False),
        ("t2 sag no fat sat", "", False, False),
        ("T2 without fat suppression", "", False, False),
        ("T1 W/O FS +C", "", False, True),
        ("T1 ohne FS KM", "", False, True),
        ("T1 non-FS", "Gadovist", False, True),
        ("T1 FS W/O", "Gadovist", True, False),
        ("T1 W/O SAG", "Gadovist", False, False),
        ("T1 FS WO CONTRAST", "", True, False),
        ("T1 FS pre-contrast", "Gadovist", True, False),
        ("T1 no angle +C", "", False, True),
        ("T1 pre-op +C", "", False, True),
        ("T1 W/WO CONTRAST", "", False, False),
        ("T1 W/WO CONTRAST", "Gadovist", False, True),
        ("SAG T2FS", "", True, False),
        ("t2_tse_sag_we", "", True, False),
        ("T2 water excitation", "", True, False),
        ("T2 DIXON FAT_AND_WATER", "", False, False),
        ("FAT_AND_WATER T2", "", False, False),
    ],
)
def test_a_negation_applies_to_the_next_term_only(description, agent, fat_suppressed, post_contrast):
    protocol = classify(SeriesDescription=description, ContrastBolusAgent=agent)
    assert (protocol.fat_suppressed, protocol.post_contrast) == (fat_suppressed, post_contrast)
    assert protocol.unsuitable == ""


@pytest.mark.parametrize(
    ("keyword", "value", "expected"),
    [
        ("SpectrallySelectedSuppression", "FAT", True),
        ("SpectrallySelectedSuppression", "FAT_AND_WATER", True),
        ("SpectrallySelectedSuppression", "NONE", False),
        ("SpectrallySelectedExcitation", "WATER", True),
        ("SpectrallySelectedExcitation", "NONE", False),
    ],
)
def test_spectral_selection_is_read_from_the_file_and_from_its_functional_group(keyword, value, expected):
    groups = [make_dataset(MRModifierSequence=[make_dataset(**{keyword: value})])]
    assert classify(**{keyword: value}).fat_suppressed == expected
    assert classify(SharedFunctionalGroupsSequence=groups).fat_suppressed == expected


def test_legacy_converted_timings_are_read_from_the_unassigned_attributes():
    shared = make_dataset(UnassignedSharedConvertedAttributesSequence=[make_dataset(RepetitionTime=3500)])
    frames = [
        make_dataset(UnassignedPerFrameConvertedAttributesSequence=[make_dataset(EchoTime=echo_ms)])
        for echo_ms in (15, 100)
    ]
    dataset = make_dataset(
        SOPClassUID=uid.LegacyConvertedEnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=frames,
    )
    assert [protocol_of(FrameTags(dataset, frame)).weighting for frame in (0, 1)] == ["PD", "T2"]


def mark_ge_real_component(image):
    image.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", 2)


@pytest.mark.parametrize("series_number", [1, 2], ids=["same series", "later series"])
@pytest.mark.parametrize(
    "mark_real_component",
    [
        lambda image: image.update({"ImageType": ["ORIGINAL", "PRIMARY", "R", "ND"]}),
        lambda image: image.update({"ComplexImageComponent": "REAL"}),
        mark_ge_real_component,
    ],
)
def test_magnitude_is_preferred_to_the_real_component(scanner, series_number, mark_real_component):
    real = scanner.series(series_number, 13)
    for image in real:
        mark_real_component(image)
    with open_study(scanner.save(scanner.series(1, 11) + real)) as study:
        assert len(study.chosen[SAGITTAL_T2][0].slices) == 11
    with open_study(scanner.save(real, "alone")) as study:
        assert "real-component" in study.stand_ins(SAGITTAL_T2)[0]
