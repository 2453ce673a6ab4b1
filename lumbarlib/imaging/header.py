"""The technical facts of a DICOM file, and where each of its frames lies. Anything that can identify is hashed."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from pydicom.dataset import Dataset

from lumbarlib.files import fingerprint
from lumbarlib.imaging.dicom import MAX_PIXELS, NotAnImage, TooLarge, UnreadableSlice, count_frames, read_file, reading
from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.instances import number_instances, parse_file_number
from lumbarlib.imaging.protocol import Protocol, echo_time_ms, image_type, protocol_of
from lumbarlib.imaging.sources import SourceFile
from lumbarlib.imaging.tags import FrameTags, get_integer, get_value, parse_numbers

MAX_FRAMES = 10_000
_MAX_POSITION_MM = 10_000  # no scanner's table reaches this far
PHANTOM_MAKER = "lumbarlib synthetic phantom"
PATIENT_TAGS = ("PatientID", "PatientName", "PatientBirthDate")
STUDY_TAGS = ("StudyInstanceUID", "StudyDate")
_DATE_PATTERN = re.compile(r"([12]\d{3})[.-]?(\d\d)[.-]?(\d\d)")


@dataclass(frozen=True, eq=False)
class Located:
    """One frame of a file, of (rows, columns) pixels, and where it lies. `uid_hash` is of its SOPInstanceUID."""

    path: SourceFile
    frame: int
    plane: Plane
    shape: tuple[int, int]
    uid_hash: str = ""

    @cached_property
    def centre_mm(self) -> np.ndarray:
        return self.plane.pixel_to_patient((np.array(self.shape[::-1]) - 1) / 2)

    @property
    def corners_mm(self) -> np.ndarray:
        """(4, 3), in order around the image."""
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (np.array(self.shape[::-1]) - 1)
        return self.plane.pixel_to_patient(corners)

    def shows(self, point_mm: np.ndarray) -> bool:
        """Whether a point projects to inside the image."""
        x, y = self.plane.patient_to_pixel(point_mm)
        return -0.5 <= x <= self.shape[1] and -0.5 <= y <= self.shape[0]

    def cut_by(self, other: Plane) -> np.ndarray:
        """The two pixel coordinates at which another plane crosses this image's border, or none."""
        corners, distance = self.plane.patient_to_pixel(self.corners_mm), other.distance_mm(self.corners_mm)
        edges = [(i - 1, i) for i in range(4) if (distance[i - 1] > 0) != (distance[i] > 0)]
        return np.array(
            [corners[a] + (corners[b] - corners[a]) * distance[a] / (distance[a] - distance[b]) for a, b in edges]
        )


@dataclass(frozen=True)
class Frame:
    """`echo_ms` and `variant` distinguish the images at one position.

    `plane` is None if a geometry tag is missing or invalid, and `invalid_tag` is then that tag's keyword.
    """

    plane: Plane | None
    invalid_tag: str
    protocol: Protocol
    echo_ms: float
    variant: tuple[str, ...]


@dataclass(frozen=True)
class Header:
    """One file. `hashes` holds a hash of each identifying tag that has a value, only to compare files by."""

    path: SourceFile
    instance: int | None
    shape: tuple[int, int]
    frames: list[Frame]
    transfer_syntax: str
    inverted: bool
    enhanced: bool
    has_modality: bool
    standard_uid: bool
    synthetic: bool
    series_number: int
    acquisition_number: int
    hashes: dict[str, str]

    @property
    def planes(self) -> list[Plane | None]:
        return [frame.plane for frame in self.frames]

    def located(self) -> list[Located]:
        uid_hash = self.hashes.get("SOPInstanceUID", "")
        return [Located(self.path, i, plane, self.shape, uid_hash) for i, plane in enumerate(self.planes) if plane]


def _read_plane(tags: FrameTags) -> tuple[Plane | None, str]:
    """A frame's plane and "", or None and the keyword of the first geometry tag that is missing or invalid."""
    position = parse_numbers(tags.get("ImagePositionPatient", "PlanePositionSequence"))
    if len(position) != 3 or max(map(abs, position)) > _MAX_POSITION_MM:
        return None, "ImagePositionPatient"
    spacing = parse_numbers(tags.get("PixelSpacing", "PixelMeasuresSequence"))[:2]
    if len(spacing) != 2 or not all(0.05 <= mm <= 20 for mm in spacing):
        return None, "PixelSpacing"
    cosines = parse_numbers(tags.get("ImageOrientationPatient", "PlaneOrientationSequence"))
    if len(cosines) != 6:
        return None, "ImageOrientationPatient"
    plane = Plane(np.array(position), np.array(cosines[:3]), np.array(cosines[3:]), (spacing[1], spacing[0]))
    is_orthonormal = abs(np.linalg.norm([plane.across, plane.down, plane.normal], axis=1) - 1).max() < 0.02
    return (plane, "") if is_orthonormal else (None, "ImageOrientationPatient")


def _read_frame(dataset: Dataset, index: int) -> Frame:
    tags = FrameTags(dataset, index)
    plane, invalid_tag = _read_plane(tags)
    return Frame(plane, invalid_tag, protocol_of(tags), echo_time_ms(tags), tuple(sorted(image_type(tags))))


def read_header(path: SourceFile) -> Header:
    """Read a file up to its pixels. A malformed tag counts as absent."""
    dataset = read_file(path, pixels=False)
    with reading(path):
        if "Rows" not in dataset:
            if "Image Storage" in getattr(get_value(dataset.file_meta, "MediaStorageSOPClassUID"), "name", ""):
                raise UnreadableSlice(path, "is cut short")
            raise NotAnImage(path, "holds no image")
        rows, columns = get_integer(dataset, "Rows") or 0, get_integer(dataset, "Columns") or 0
        if min(rows, columns) < 1:
            raise UnreadableSlice(path, "has a missing or malformed Rows or Columns")
        if (frame_count := count_frames(dataset)) > MAX_FRAMES:
            raise TooLarge(path, f"has more than {MAX_FRAMES:,} frames")
        if rows * columns > MAX_PIXELS:
            raise TooLarge(path, "has more than 4,096 × 4,096 pixels")
        return Header(
            path=path,
            instance=get_integer(dataset, "InstanceNumber"),
            shape=(rows, columns),
            frames=[_read_frame(dataset, index) for index in range(frame_count)],
            transfer_syntax=dataset.file_meta.TransferSyntaxUID,
            inverted=get_value(dataset, "PhotometricInterpretation") == "MONOCHROME1",
            enhanced="Enhanced" in getattr(get_value(dataset, "SOPClassUID"), "name", ""),
            has_modality=bool(get_value(dataset, "Modality")),
            standard_uid=str(get_value(dataset, "SeriesInstanceUID"))[:2] in ("0.", "1.", "2."),
            synthetic=get_value(dataset, "Manufacturer") == PHANTOM_MAKER,
            series_number=get_integer(dataset, "SeriesNumber") or 0,
            acquisition_number=get_integer(dataset, "AcquisitionNumber") or 0,
            hashes=_hash_identifying_tags(dataset),
        )


def _hash_identifying_tags(dataset: Dataset) -> dict[str, str]:
    """A date that is malformed or a placeholder counts as absent, so that it is no evidence of a second study."""
    hashes = {}
    for keyword in (*PATIENT_TAGS, *STUDY_TAGS, "SeriesInstanceUID", "SeriesDescription", "SOPInstanceUID"):
        text = str(get_value(dataset, keyword) or "")
        if keyword.endswith("Date"):
            date = _DATE_PATTERN.match(text)
            text = "".join(date.groups()) if date else ""
        if text:
            hashes[keyword] = _hashed(text)
    return hashes


@lru_cache(maxsize=256)
def _hashed(text: str) -> str:
    """Letter case, and the empty parts at the end of a person's name, make no difference."""
    return fingerprint(text.upper().rstrip("^ "))


def series_files(directory: Path) -> list[Path]:
    """The files of a series directory, which may be absent."""
    return sorted(path for path in directory.iterdir() if path.is_file()) if directory.is_dir() else []


def read_series_headers(directory: Path) -> list[Header]:
    """The header of every readable image file in a series directory."""
    headers = []
    for path in series_files(directory):
        with suppress(UnreadableSlice):
            headers.append(read_header(path))
    return headers


def instance_number(header: Header, frame: int) -> int:
    """The number that `number_instances` gives to one frame of a file in a series directory."""
    if (file_number := parse_file_number(header)) is not None:
        return file_number
    instances = number_instances(read_series_headers(Path(header.path.parent)))
    return next(number for number, (other, index) in instances.items() if (other.path, index) == (header.path, frame))
