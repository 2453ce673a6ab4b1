"""One malformed value costs at most one tag or one slice, and selection falls back to the next usable series."""

import zipfile

import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from scipy.ndimage import gaussian_filter

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.errors import InputError
from lumbarlib.imaging.crop import to_grey, window_of
from lumbarlib.imaging.dicom import UnreadableSlice, read_slice
from lumbarlib.imaging.study import open_study

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom warns when it writes an invalid value

AXIAL = [1, 0, 0, 0, 1, 0]
GEOMETRY_TAGS = ["ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing"]
OPTIONAL_TAGS = [
    *("AcquisitionNumber", "InstanceNumber", "SeriesNumber", "NumberOfFrames", "SliceThickness", "InversionTime"),
    *("RescaleSlope", "RescaleIntercept", "PixelPaddingValue", "DiffusionBValue", "ImageType", "ScanOptions"),
    *("AnatomicRegionSequence", "SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"),
]
MALFORMED_VALUES = [("IS", b"NONE"), ("DS", b"nan "), ("DS", b"1e999 "), ("DS", b"\\ "), ("FD", b"12"), ("LO", b"n/a ")]


def set_raw_value(image, keyword, vr, value):
    value += b" " * (len(value) % 2)
    image[Tag(keyword)] = RawDataElement(Tag(keyword), vr, len(value), value, 0, False, True)
    image.set_original_encoding(False, True, image._character_set)  # so that pydicom writes the value unparsed


def make_texture(seed, size=64):
    smooth = gaussian_filter(np.random.default_rng(seed).normal(size=(size, size)), 3)
    return (1000 + 150 * smooth / smooth.std()).astype(np.uint16)


def set_pixels(images, make_pixels):
    for index, image in enumerate(images):
        image.set_pixel_data(make_pixels(index), "MONOCHROME2", 12, generate_instance_uid=False)
    return images


def count_decodable_slices(source, sequence=SAGITTAL_T2):
    with open_study(source) as study:
        acquisition = study.acquisitions[sequence]
        slices = [located for series in study.chosen[sequence] for located in series.slices]
        for located in slices:
            try:
                acquisition.grey(located)
            except UnreadableSlice:
                continue
        return len(slices) - len(acquisition.damaged)


@pytest.mark.parametrize("keyword", OPTIONAL_TAGS)
def test_a_malformed_optional_tag_costs_no_slice(scanner, keyword):
    for index, (vr, value) in enumerate(MALFORMED_VALUES):
        images = scanner.series(1, 3)
        for image in images:
            set_raw_value(image, keyword, vr, value)
        assert count_decodable_slices(scanner.save(images, str(index))) == 3, (vr, value)


@pytest.mark.parametrize(
    "keyword", [*GEOMETRY_TAGS, "Rows", "BitsStored", "SamplesPerPixel", "PhotometricInterpretation"]
)
def test_a_malformed_essential_tag_costs_one_slice(scanner, keyword):
    for index, (vr, value) in enumerate(MALFORMED_VALUES):
        images = scanner.series(1, 4)
        set_raw_value(images[2], keyword, vr, value)
        assert count_decodable_slices(scanner.save(images, str(index))) == 3, (vr, value)


@pytest.mark.parametrize("value", [b"NONE", b"00000000", b"2020.01.31"])
@pytest.mark.parametrize("keyword", ["StudyDate", "PatientBirthDate"])
def test_one_malformed_date_is_not_a_second_study(scanner, keyword, value):
    images = scanner.series(1, 4, **{keyword: "20200131"})
    set_raw_value(images[2], keyword, "DA", value)
    assert count_decodable_slices(scanner.save(images)) == 4


@pytest.mark.parametrize("keyword", GEOMETRY_TAGS)
def test_the_error_names_a_geometry_tag_that_is_malformed_in_every_slice(scanner, keyword):
    images = scanner.series(1, 3)
    for image in images:
        set_raw_value(image, keyword, "DS", b"NONE")
    with pytest.raises(InputError, match=f"without a valid {keyword}: 3"):
        count_decodable_slices(scanner.save(images, "alone"))
    with open_study(scanner.save(images + scanner.series(2, 3, AXIAL))) as study:
        assert f"without a valid {keyword}: 3" in study.why_missing(SAGITTAL_T2)


@pytest.mark.parametrize(("vr", "value"), [("DS", b"15,5\\16,25"), ("UT", b"15.5\\16.25"), ("LO", b"15.5\\16.25")])
def test_decimal_commas_and_text_representations_are_parsed(scanner, vr, value):
    (image,) = scanner.series(1, 1)
    set_raw_value(image, "PixelSpacing", vr, value)
    with open_study(scanner.save([image])) as study:
        assert study.series[0].slices[0].plane.spacing_mm == (16.25, 15.5)


@pytest.mark.parametrize("tags", [{"PixelSpacing": [1.6, 1.6]}, {"ImagePositionPatient": [0, -128, -900]}])
def test_a_slice_with_wrong_geometry_is_excluded_from_its_stack(scanner, tags):
    images = scanner.series(1, 11)
    images[5].update(tags)
    assert count_decodable_slices(scanner.save(images)) == 10


@pytest.mark.parametrize("upper_count", [9, 11, 15])
def test_the_lower_of_two_stations_in_one_series_is_used(scanner, upper_count):
    images = scanner.series(1, upper_count, z=250) + scanner.series(1, 11)
    with open_study(scanner.save(images + scanner.series(2, 5, AXIAL))) as study:
        assert [round(located.centre_mm[2]) for located in study.chosen[SAGITTAL_T2][0].slices] == [0] * 11
        assert study.chosen[AXIAL_T2][0].number == 2


@pytest.mark.parametrize(
    ("dtype", "fill", "tags"),
    [
        ("int16", -32768, {"PixelPaddingValue": ("SS", -32768)}),
        ("int16", -2000, {"PixelPaddingValue": ("US", 63536)}),
        ("uint16", 65535, {"PixelPaddingValue": ("US", 65535)}),
        ("uint16", 65535, {"PixelPaddingValue": ("SS", -1)}),
        ("uint16", 60500, {"PixelPaddingValue": ("US", 65535), "PixelPaddingRangeLimit": ("US", 60000)}),
    ],
)
@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_padding_is_black_and_does_not_change_the_other_pixels(scanner, dtype, fill, tags, photometric):
    unpadded, padded = scanner.series(1, 2)
    pixels = make_texture(0).astype(dtype)
    unpadded.set_pixel_data(pixels, photometric, 16)
    padded.set_pixel_data(np.pad(pixels, 8, constant_values=fill), photometric, 16)
    for keyword, (vr, value) in tags.items():
        padded.add_new(keyword, vr, value)
    expected = read_slice(scanner.save([unpadded], "unpadded") / "IM0")
    actual = read_slice(scanner.save([padded], "padded") / "IM0")
    assert np.array_equal(to_grey(actual, window_of(actual)), np.pad(to_grey(expected, window_of(expected)), 8))


@pytest.mark.parametrize("padding_value", [0, 1000], ids=["air", "inside the range of the image"])
def test_a_padding_value_that_is_image_data_changes_no_pixel(scanner, padding_value):
    (image,) = set_pixels(scanner.series(1, 1), lambda _: np.pad(make_texture(0), 8))
    assert (image.pixel_array == padding_value).any()
    expected = read_slice(scanner.save([image], "undeclared") / "IM0")
    image.add_new("PixelPaddingValue", "US", padding_value)
    actual = read_slice(scanner.save([image], "declared") / "IM0")
    assert np.array_equal(to_grey(actual, window_of(actual)), to_grey(expected, window_of(expected)))


def test_a_decoder_panic_is_an_unreadable_slice(scanner):
    (image,) = set_pixels(scanner.series(1, 1), make_texture)
    image.compress(uid.RLELossless, encoding_plugin="pylibjpeg")
    path = scanner.save([image]) / "IM0"
    content, causes = path.read_bytes(), set()
    for start in range(len(content) - 4000, len(content) - 512, 100):
        path.write_bytes(content[:start] + bytes(512) + content[start + 512 :])
        try:
            read_slice(path)
        except UnreadableSlice as error:
            causes.add(error.cause)
    assert causes
    assert all(cause.startswith("cannot be decoded") for cause in causes)


def test_a_damaged_zip_member_costs_one_slice(scanner, tmp_path):
    directory = scanner.save(set_pixels(scanner.series(1, 5), make_texture))
    with zipfile.ZipFile(tmp_path / "study.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in directory.iterdir():
            archive.write(path, path.name)
        start = archive.infolist()[2].header_offset + 2000
    content = (tmp_path / "study.zip").read_bytes()
    (tmp_path / "study.zip").write_bytes(content[:start] + bytes(64) + content[start + 64 :])
    assert count_decodable_slices(tmp_path / "study.zip") == 4


def truncate_pixels(images):
    for image in images:
        image.PixelData = image.PixelData[:100]


DEFECTS = {
    "truncated": truncate_pixels,
    "mostly truncated": lambda images: truncate_pixels(images[2:]),
    "blank": lambda images: set_pixels(images, lambda _: np.zeros((64, 64), np.uint16)),
    "noise": lambda images: set_pixels(
        images, lambda i: np.random.default_rng(i).integers(999, size=(64, 64), dtype="u2")
    ),
}


@pytest.mark.parametrize("defect", [*DEFECTS, "one truncated slice"])
@pytest.mark.parametrize(
    ("sequence", "tags"),
    [(SAGITTAL_T2, {}), (SAGITTAL_T1, {"EchoTime": 10, "RepetitionTime": 550}), (AXIAL_T2, {"cosines": AXIAL})],
)
def test_selection_falls_back_only_if_most_slices_are_defective(scanner, defect, sequence, tags):
    tags = tags | {"PixelSpacing": [4, 4]}
    second_choice = set_pixels(scanner.series(1, ScanOptions="FS", **tags), make_texture)
    first_choice = set_pixels(scanner.series(2, **tags), make_texture)
    DEFECTS.get(defect, lambda images: truncate_pixels(images[5:6]))(first_choice)
    with open_study(scanner.save(second_choice + first_choice)) as study:
        assert [series.number for series in study.chosen[sequence]] == [1 if defect in DEFECTS else 2]


def test_the_invalid_values_reach_the_file(scanner):
    """The other tests would pass trivially if pydicom repaired or dropped the values on writing."""
    (image,) = scanner.series(1, 1)
    set_raw_value(image, "SliceThickness", "FD", b"12")
    with pytest.raises(pydicom.errors.BytesLengthException):
        pydicom.dcmread(scanner.save([image]) / "IM0").get("SliceThickness")
