"""Which series is read as which sequence, among all that a spine protocol holds."""

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.errors import InputError
from lumbarlib.imaging import acquisition
from lumbarlib.imaging.dicom import UnreadableSlice, read_file, read_slice
from lumbarlib.imaging.study import open_study

AXIAL, CORONAL = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]
T1 = {"EchoTime": 10, "RepetitionTime": 550}
NO_TIMINGS = {"EchoTime": None, "RepetitionTime": None}
RIGHT, WRONG = 1, 2  # the grey values of the series that should be used, and of the others


def dixon(name):
    return {"ImageType": ["DERIVED", "PRIMARY", "DIXON", name]}


def tilted(degrees):
    return [1, 0, 0, 0, round(np.cos(np.radians(degrees)), 6), round(np.sin(np.radians(degrees)), 6)]


def used(folder, sequence, override=None):
    """The grey value of each slice that is used for a sequence."""
    with open_study(folder, override) as study:
        slices = [found for series in study.chosen[sequence] for found in series.slices]
        return [int(read_slice(found.path, found.frame).stored[0, 0]) for found in slices]


NEVER_A_T2 = {
    "Dixon fat": dixon("FAT"),
    "Philips Dixon fat": {"ImageType": ["DERIVED", "PRIMARY", "F", "F", "DERIVED"]},
    "Siemens Dixon fat": {"SeriesDescription": "t2_tse_dixon_sag_F"},
    "GE Dixon fat": {"SeriesDescription": "FAT: Sag T2 IDEAL"},
    "opposed phase": dixon("OPP_PHASE"),
    "phase": {"ImageType": ["ORIGINAL", "PRIMARY", "P"]},
    "diffusion by type": {"ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION"]},
    "diffusion by b-value": {"DiffusionBValue": 800},
    "echo-planar": {"ScanningSequence": ["EP", "SE"]},
    "myelogram": {"EchoTime": 800, "RepetitionTime": 8000},
    "projection": {"ImageType": ["DERIVED", "SECONDARY", "MIP"]},
    "fluid-suppressed": {"InversionTime": 2400, "RepetitionTime": 9000},
    "thick slices": {"SliceThickness": 10},
    "localiser": {"SeriesDescription": "3-PlaneLoc"},
    "CT": {"Modality": "CT", "SeriesDescription": "SAG T2", **NO_TIMINGS},
    "cervical by body part": {"BodyPartExamined": "CSPINE"},
    "cervical by description": {"SeriesDescription": "t2_tse_sag_HWS"},
    "thoracic by study": {"StudyDescription": "MRI T-spine"},
    "a knee": {"BodyPartExamined": "KNEE"},
}
NEVER_A_T1 = {
    "a range of levels": {"SeriesDescription": "SAG T1-T12", **NO_TIMINGS},
    "T12": {"SeriesDescription": "SAG BONE T12 S1", **NO_TIMINGS},
    "T2* gradient echo": {"EchoTime": 14, "RepetitionTime": 600, "ScanningSequence": "GR"},
    "balanced gradient echo": {"EchoTime": 2, "RepetitionTime": 5},
    "proton density": {"EchoTime": 20, "RepetitionTime": 2500},
    "STIR": {"EchoTime": 40, "RepetitionTime": 4000, "InversionTime": 160},
}
SECOND_CHOICES = {
    "STIR": (SAGITTAL_T2, {"InversionTime": 160}),
    "Dixon water": (SAGITTAL_T2, dixon("WATER")),
    "fat-saturated": (SAGITTAL_T2, {"ScanOptions": "FS"}),
    "3D": (SAGITTAL_T2, {"MRAcquisitionType": "3D", "SliceThickness": 0.9}),
    "contrast by tag": (SAGITTAL_T1, {"ContrastBolusAgent": "Gadovist"}),
    "contrast by description": (SAGITTAL_T1, {"SeriesDescription": "Sag T1 +C"}),
    "axial reformat": (AXIAL_T2, {"ImageType": ["DERIVED", "SECONDARY", "MPR"], "cosines": AXIAL}),
}


@pytest.fixture(params=["classic", "enhanced"])
def save(request, scanner):
    """Saves images as they are, or as Enhanced multi-frame files."""
    return lambda images, name="study": scanner.save(
        scanner.enhanced(images) if request.param == "enhanced" else images, name
    )


@pytest.mark.parametrize("kind", NEVER_A_T2)
def test_what_is_never_a_t2(scanner, save, kind):
    assert used(save(scanner.series(1, **NEVER_A_T2[kind])), SAGITTAL_T2) == []


@pytest.mark.parametrize("kind", NEVER_A_T1)
def test_what_is_never_a_t1(scanner, save, kind):
    assert used(save(scanner.series(1, **NEVER_A_T1[kind])), SAGITTAL_T1) == []


@pytest.mark.parametrize("kind", SECOND_CHOICES)
def test_a_second_choice_loses_although_larger_and_later_but_serves_alone(scanner, save, kind):
    sequence, tags = SECOND_CHOICES[kind]
    usual = {SAGITTAL_T1: T1, SAGITTAL_T2: {}, AXIAL_T2: {"cosines": AXIAL}}[sequence]
    both = scanner.series(1, 11, grey=RIGHT, **usual) + scanner.series(2, 20, grey=WRONG, **usual | tags)
    assert used(save(both), sequence) == [RIGHT] * 11
    assert used(save(scanner.series(2, 20, **usual | tags), "alone"), sequence) == [RIGHT] * 20


@pytest.mark.parametrize(
    "description", ["Ax T2 Block", "T2 AX BLOC", "ax t2 fat sat", "T2 ax post op L4-L5", "AX T2 MYELOMA", "1.5T SPINE"]
)
def test_harmless_words_do_not_rule_a_series_out(scanner, description):
    assert len(used(scanner.save(scanner.series(1, 20, AXIAL, SeriesDescription=description)), AXIAL_T2)) == 20


@pytest.mark.parametrize(
    "others",
    [
        [dixon("FAT"), dixon("WATER")],
        [{"EchoTime": 15}, {"EchoTime": 180}],
        [{"ImageType": ["ORIGINAL", "PRIMARY", "P"]}],
    ],
    ids=["Dixon", "echoes", "phase"],
)
@pytest.mark.parametrize(("sequence", "cosines"), [(SAGITTAL_T2, [0, 1, 0, 0, 0, -1]), (AXIAL_T2, AXIAL)])
def test_images_of_one_place_under_one_uid_are_not_mixed(scanner, save, others, sequence, cosines):
    images = [image for tags in others for image in scanner.series(1, 11, cosines, grey=WRONG, **tags)]
    images += scanner.series(1, 11, cosines, grey=RIGHT, **dixon("IN_PHASE"))
    assert used(save(images), sequence) == [RIGHT] * 11


def test_a_repeated_series_wins_over_the_first_attempt(scanner, save):
    assert used(save(scanner.series(1, grey=WRONG) + scanner.series(2, grey=RIGHT)), SAGITTAL_T2) == [RIGHT] * 11


@pytest.mark.parametrize("labels", [(None, None), ("CSPINE", "LSPINE"), ("SPINE", "SPINE")])
def test_the_lumbar_station_is_chosen_over_the_neck(scanner, save, labels):
    images = []
    for first, z, grey, label, slices in ((1, 0, RIGHT, labels[1], 11), (3, 420, WRONG, labels[0], 15)):
        images += scanner.series(first, slices, z=z, grey=grey, BodyPartExamined=label)
        images += scanner.series(first + 1, slices, AXIAL, z=z, grey=grey, BodyPartExamined=label)
    folder = save(images)
    assert used(folder, SAGITTAL_T2) == used(folder, AXIAL_T2) == [RIGHT] * 11


def test_a_cervical_label_is_the_reason_given_and_can_be_overridden(scanner):
    folder = scanner.save(scanner.series(1, BodyPartExamined="CSPINE"))
    with open_study(folder) as study:
        assert "series 1 is labelled as the cervical spine" in study.why_missing(SAGITTAL_T2)
    with open_study(folder, {SAGITTAL_T2: 1}) as study:
        assert study.label_doubts(SAGITTAL_T2) == ["a header labels the Sagittal T2/STIR as the cervical spine"]


@pytest.mark.parametrize("degrees", [46, 65, -46])
def test_a_steep_slab_is_still_axial(scanner, save, degrees):
    images = scanner.series(1, 15, AXIAL) + scanner.series(1, 5, tilted(degrees), z=-60)
    assert len(used(save(images), AXIAL_T2)) == 20


@pytest.mark.parametrize("cosines", [CORONAL, tilted(-50)], ids=["coronal", "along the sacrum"])
def test_a_coronal_series_is_not_axial(scanner, cosines):
    assert used(scanner.save(scanner.series(1, 15, cosines)), AXIAL_T2) == []


def test_a_reference_image_is_left_out_of_its_series(scanner, save):
    reference = scanner.series(1, 1, grey=WRONG, ImageType=["DERIVED", "SECONDARY"])
    folder = save(scanner.series(1, 20, AXIAL) + reference)
    assert used(folder, AXIAL_T2) == used(folder, AXIAL_T2, {AXIAL_T2: 1}) == [RIGHT] * 20
    assert used(folder, SAGITTAL_T2) == []


@pytest.mark.parametrize("tags", [["SeriesInstanceUID"], ["SeriesInstanceUID", "StudyInstanceUID"]])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_uid_for_each_file(scanner, tags, numbered):
    images = scanner.series(1, 11) + scanner.series(2, 9, **T1) + scanner.series(3, 20, AXIAL)
    for i, image in enumerate(images):
        for tag in tags:
            setattr(image, tag, f"2.25.7.{i}")
        if not numbered:
            del image.SeriesNumber
    folder = scanner.save(images)
    assert [len(used(folder, sequence)) for sequence in (SAGITTAL_T2, SAGITTAL_T1, AXIAL_T2)] == [11, 9, 20]


@pytest.mark.parametrize("implicit", [True, False])
def test_files_without_a_preamble_are_read_and_stray_files_are_not(scanner, tmp_path, implicit):
    for i, image in enumerate(scanner.series(1, grey=7)):
        del image.file_meta
        pydicom.dcmwrite(tmp_path / f"{i}", image, implicit_vr=implicit, little_endian=True)
    (tmp_path / "viewer.exe").write_bytes(np.random.default_rng(0).bytes(5000))
    assert used(tmp_path, SAGITTAL_T2) == [7] * 11
    with open_study(tmp_path) as study:
        assert study.damaged_files == []


@pytest.mark.parametrize(
    ("tag", "values", "message"),
    [
        ("PatientID", ("a", "b"), "2 patients"),
        ("PatientName", ("A^B", "C^D"), "2 patients"),
        ("PatientBirthDate", ("19500101", "19600101"), "2 patients"),
        ("StudyDate", ("20200101", "20210101"), "2 studies"),
    ],
)
def test_two_patients_or_visits_under_one_uid_are_refused(scanner, save, tag, values, message):
    images = scanner.series(1, **{tag: values[0]}) + scanner.series(2, 20, AXIAL, **{tag: values[1]})
    with pytest.raises(InputError, match=message):
        used(save(images), AXIAL_T2)


def test_one_name_in_two_spellings_is_one_patient(scanner):
    images = scanner.series(1, PatientName="Doe^J^^") + scanner.series(2, 20, AXIAL, PatientName="DOE^J")
    assert len(used(scanner.save(images), AXIAL_T2)) == 20


def test_kaggles_table_names_a_series_whose_description_is_empty(scanner, tmp_path):
    scanner.save(scanner.series(1, SeriesDescription="", **NO_TIMINGS), "test_images/17/555")
    with open_study(tmp_path / "test_images" / "17") as study:
        assert "series 1 does not say what its weighting is" in study.why_missing(SAGITTAL_T1)
    table = "study_id,series_id,series_description\n16,555,Sagittal T2/STIR\n17,555,Sagittal T1\n"
    (tmp_path / "test_series_descriptions.csv").write_text(table)
    assert [len(used(tmp_path / "test_images" / "17", name)) for name in (SAGITTAL_T1, SAGITTAL_T2)] == [11, 0]


def test_a_series_listed_as_axial_t2_is_used_although_its_header_says_stir(scanner, tmp_path):
    scanner.save(scanner.series(1, ImageOrientationPatient=AXIAL, InversionTime=150), "test_images/17/555")
    (tmp_path / "test_series_descriptions.csv").write_text("study_id,series_id,series_description\n17,555,Axial T2\n")
    assert len(used(tmp_path / "test_images" / "17", AXIAL_T2)) == 11


def test_a_missing_decoder_is_named(scanner):
    (image,) = scanner.series(1, 1)
    image.file_meta.TransferSyntaxUID, image.PixelData = uid.JPEGExtended12Bit, encapsulate([b"\xff\xd8\xff\xd9"])
    image["PixelData"].VR = "OB"
    if "pylibjpeg" in pydicom.pixels.get_decoder(uid.JPEGExtended12Bit).available_plugins:
        pytest.skip("pylibjpeg-libjpeg is installed, so no decoder is missing")
    with pytest.raises(UnreadableSlice, match=r"install .*pylibjpeg-libjpeg"):
        read_slice(scanner.save([image]) / "IM0")


def test_a_multi_frame_file_is_parsed_once_for_all_its_frames(scanner, monkeypatch):
    parsed = []
    monkeypatch.setattr(acquisition, "read_file", lambda path: parsed.append(path) or read_file(path))
    with open_study(scanner.save(scanner.enhanced(scanner.series(1, 40)))) as study:
        for found in study.chosen[SAGITTAL_T2][0].slices:
            study.acquisitions[SAGITTAL_T2].grey(found)
    assert len(parsed) == 1


@pytest.mark.parametrize(
    ("tags", "message"), [({"Rows": 5000, "Columns": 5000}, "4,096"), ({"NumberOfFrames": 20000}, "frames")]
)
def test_an_oversized_image_is_refused_not_dropped(scanner, tags, message):
    images = scanner.series(1)
    images[3].update(tags)
    with pytest.raises(InputError, match=message):
        used(scanner.save(images), SAGITTAL_T2)
