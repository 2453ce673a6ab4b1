"""In a series directory, each instance number refers to one frame and each frame has one number."""

import numpy as np
import pytest

from lumbarlib.data.images import RsnaImages
from lumbarlib.data.scan import scan_study
from lumbarlib.imaging.header import instance_number, read_header

AXIAL = [1, 0, 0, 0, 1, 0]


def save_series(study_directory, images, names):
    (study_directory / "7").mkdir()
    for image, name in zip(images, names, strict=True):
        image.save_as(study_directory / "7" / name, enforce_file_format=True)
    return RsnaImages(study_directory)


def get_height_mm(images, number):
    path, frame = images.file_of("7", number)
    return read_header(path).planes[frame].origin_mm[2]


def assert_round_trip(images):
    for located in images.slices("7"):
        number = instance_number(read_header(located.path), located.frame)
        assert images.file_of("7", number) == (located.path, located.frame)


@pytest.mark.parametrize("names", [("a", "b"), ("b", "a"), ("1.dcm", "2.dcm"), ("5.dcm", "3.dcm")])
def test_frames_of_two_multi_frame_files_are_numbered_consecutively(scanner, tmp_path, names):
    slabs = [scanner.series(1, 3, AXIAL, z=z, InstanceNumber=number) for number, z in ((1, 0), (2, 110))]
    images = save_series(tmp_path, [scanner.enhanced(slab)[0] for slab in slabs], names)
    expected_mm = [-4, 0, 4, 106, 110, 114]
    assert [get_height_mm(images, number) for number in range(1, 7)] == expected_mm
    scan = scan_study(tmp_path, ["7"], [("7", number, 0, 0) for number in range(1, 7)])
    assert np.array(scan.positions_mm)[:, 2].tolist() == expected_mm
    assert_round_trip(images)


def test_a_number_shared_by_different_positions_refers_to_no_frame(scanner, tmp_path):
    slices = scanner.series(1, 3, AXIAL) + scanner.series(1, 1, AXIAL, z=110)
    images = save_series(tmp_path, slices, "abcd")
    with pytest.raises(FileNotFoundError, match="several images with instance number 1"):
        images.file_of("7", 1)
    assert get_height_mm(images, 3) == 4
    assert_round_trip(images)


def test_the_header_scan_and_the_reader_agree_where_names_and_numbers_differ(scanner, tmp_path):
    images = save_series(tmp_path, scanner.series(1, 3, AXIAL), ["003.dcm", "002.dcm", "001.dcm"])
    scan = scan_study(tmp_path, ["7"], [("7", 1, 0, 0)])
    assert scan.positions_mm[0][2] == get_height_mm(images, 1) == -4
    assert_round_trip(images)


def test_a_numbered_multi_frame_file_among_single_frame_files(scanner, tmp_path):
    files = scanner.series(1, 1, AXIAL, z=110) + scanner.enhanced(scanner.series(1, 3, AXIAL))
    images = save_series(tmp_path, files, ["9.dcm", "3.dcm"])
    assert [get_height_mm(images, number) for number in (9, 3)] == [110, 4]
