"""Cut one study's model inputs out of its files. A bad file costs only the points that need it."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from lumbarlib.data.images import StudyImages
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.crop import CROP_PX, crop, window_of
from lumbarlib.imaging.dicom import Slice, UnreadableSlice, read_slice
from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.native_slices import extract_native_slices
from lumbarlib.imaging.volume import PLANES, VOLUME_PX

_VOLUME = (PLANES, VOLUME_PX, VOLUME_PX)


class Point(NamedTuple):
    """A pixel of a slice, and how far behind it the point lies. `other_sequence` shows it in the other plane."""

    series_id: str
    instance_number: int
    x: float
    y: float
    depth_mm: float
    other_sequence: str


class Outcome(NamedTuple):
    """The size of a point's slice, or why nothing could be cut."""

    rows: int = 0
    columns: int = 0
    problem: str = ""
    detail: str = ""


Cut = tuple[np.ndarray, list[Outcome]]


def cut_crops(images: StudyImages, points: list[Point], _series: dict[str, str]) -> Cut:
    """Paper 1's crop around each point, decoding each slice once."""

    @cache
    def read(series_id: str, instance: int) -> tuple[Slice, tuple[float, float]] | Outcome:
        try:
            image = read_slice(*images.file_of(series_id, instance))
        except FileNotFoundError as error:
            return Outcome(problem="missing_file", detail=str(error))
        except UnreadableSlice as error:
            return Outcome(problem="corrupt_file", detail=f"series {series_id}: {error}")
        return image, window_of(image)

    crops, outcomes = np.zeros((len(points), CROP_PX, CROP_PX), np.uint8), []
    for i, (series_id, instance, x, y, _, _) in enumerate(points):
        if isinstance(found := read(series_id, instance), Outcome):
            outcomes.append(found)
            continue
        rows, columns = found[0].stored.shape
        if 0 <= x < columns and 0 <= y < rows:
            crops[i] = crop(*found, x, y)
            outcomes.append(Outcome(rows, columns))
        else:
            outcomes.append(Outcome(rows, columns, "point_outside_image", f"({x:.0f}, {y:.0f}) in {columns} × {rows}"))
    return crops, outcomes


def find_plane(images: StudyImages, series_id: str, instance: int, slices: list[Located]) -> Plane | None:
    """The plane of an instance among the `slices` of its series, or None if it is absent or has no geometry."""
    try:
        path_and_frame = images.file_of(series_id, instance)
    except FileNotFoundError:
        return None
    return next((located.plane for located in slices if (located.path, located.frame) == path_and_frame), None)


def _extract_native_pixels(acquisition: Acquisition, point_mm: np.ndarray) -> np.ndarray | None:
    slices = extract_native_slices(acquisition, point_mm)
    return slices.pixels if slices else None


def cut_volumes(
    images: StudyImages,
    points: list[Point],
    series: dict[str, str],
    other_plane: bool,
    extract: Callable[[Acquisition, np.ndarray], np.ndarray | None] = Acquisition.around,
) -> Cut:
    """A volume around each point, from its own series or from the nearest series in the other plane."""
    slices_of = cache(images.slices)
    acquisition = cache(lambda names: Acquisition(list(map(slices_of, names))))
    volumes, outcomes = np.zeros((len(points), *_VOLUME), np.uint8), []
    for i, (series_id, instance, x, y, depth_mm, other_sequence) in enumerate(points):
        volume = None
        if plane := find_plane(images, series_id, instance, slices_of(series_id)):
            others = tuple(name for name in series if series[name] == other_sequence)
            point_mm = plane.pixel_to_patient([x, y]) + depth_mm * plane.normal
            volume = extract(acquisition(others if other_plane else (series_id,)), point_mm)
        if volume is not None:
            volumes[i] = volume
        outcomes.append(Outcome(problem="not_covered" if volume is None else ""))
    return volumes, outcomes


CUTTERS: dict[str, tuple[Callable[[StudyImages, list[Point], dict[str, str]], Cut], tuple[int, ...]]] = {
    "crop": (cut_crops, (CROP_PX, CROP_PX)),
    "own": (partial(cut_volumes, other_plane=False), _VOLUME),
    "other": (partial(cut_volumes, other_plane=True), _VOLUME),
    "native": (partial(cut_volumes, other_plane=False, extract=_extract_native_pixels), _VOLUME),
}
