"""Look through the headers of a cohort's images for irregularities, and place each point in the patient."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import uid

from lumbarlib.data.cohort import Cohort
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.header import Header, read_header, series_files
from lumbarlib.imaging.instances import number_instances
from lumbarlib.parallel import map_studies

_JPEG_2000, _JPEG_LOSSLESS = (uid.JPEG2000, uid.JPEG2000Lossless), (uid.JPEGLossless, uid.JPEGLosslessSV1)
_SLAB_ANGLE_DEG = 1.0


@dataclass(frozen=True)
class Scan:
    """`problems` holds (study, problem, detail). `positions_mm` follows the cohort's points; NaN where unknown."""

    problems: list[tuple[str, str, str]]
    positions_mm: list[list[float]]
    n_images: int
    n_synthetic: int


def _series_problems(headers: dict[Path, Header], planes: dict[int, Plane]) -> Iterator[tuple[str, str]]:
    files = list(headers.values())
    numbers = sorted(header.instance for header in files if header.instance is not None)
    rows, columns = files[0].shape
    checks = [
        ("non_square", rows != columns, f"{columns} × {rows} pixels"),
        ("enhanced_class_flat_tags", any(h.enhanced and len(h.planes) == 1 for h in files), "Enhanced MR, one frame"),
        ("multi_frame", any(len(h.planes) > 1 for h in files), "several frames in one file"),
        ("no_modality", not all(h.has_modality for h in files), "no Modality tag"),
        ("nonstandard_uid", not all(h.standard_uid for h in files), "its UID has no registered root"),
        ("jpeg_2000", any(h.transfer_syntax in _JPEG_2000 for h in files), "JPEG 2000"),
        ("jpeg_lossless", any(h.transfer_syntax in _JPEG_LOSSLESS for h in files), "JPEG Lossless"),
        ("monochrome1", any(h.inverted for h in files), "inverted grey scale"),
        ("pd_series", files[0].frames[0].protocol.weighting == "PD", "a proton-density sequence"),
        ("stir_series", files[0].frames[0].protocol.weighting == "STIR", "a STIR sequence"),
        ("no_extension", any(path.suffix.lower() != ".dcm" for path in headers), "files without .dcm"),
        ("instance_gaps", (np.diff(numbers) > 1).any(), "instance numbers skip"),
        ("high_instance_numbers", bool(numbers) and numbers[0] > 1000, "instance numbers start above 1,000"),
        ("no_geometry", not planes, "no position, orientation or spacing"),
    ]
    yield from ((problem, detail) for problem, found, detail in checks if found)

    ordered = [planes[number] for number in sorted(planes)]
    orientations = {plane.orientation for plane in ordered}
    if len(orientations) > 1:
        yield "localiser", "slices in several planes"
    elif ordered:
        travel_mm = ordered[-1].origin_mm - ordered[0].origin_mm
        if orientations == {"sagittal"} and travel_mm[0] < 0:
            yield "reversed_order", "instance numbers run from left to right"
        if orientations == {"axial"} and travel_mm[2] > 0:
            yield "reversed_order", "instance numbers run from foot to head"
        normals = np.array([plane.normal for plane in ordered])
        turns = (normals[1:] * normals[:-1]).sum(axis=1) < np.cos(np.radians(_SLAB_ANGLE_DEG))
        if turns.any():
            yield "several_slabs", f"{turns.sum() + 1} slabs at their own angles"


def scan_study(folder: Path, listed: list[str], points: list[tuple[str, int, float, float]]) -> Scan:
    """Scan one study's folder, given the series that the tables list for it."""
    present = sorted(path.name for path in folder.iterdir() if path.is_dir()) if folder.is_dir() else []
    problems = [("missing_series", f"series {name} has no folder") for name in listed if name not in present]
    problems += [("unlisted_series", f"series {name} is not in the tables") for name in present if name not in listed]
    planes: dict[str, dict[int, Plane]] = {name: {} for name in present}
    n_images = n_synthetic = 0
    for name in ["", *present]:
        headers, where = {}, f"series {name}: " if name else ""
        for path in series_files(folder / name):
            try:
                headers[path] = read_header(path)
            except UnreadableSlice as error:
                damaged = path.suffix.lower() == ".dcm" and not path.name.startswith(".")
                kind = (
                    "dicomdir" if path.name.upper() == "DICOMDIR" else "unreadable_header" if damaged else "stray_file"
                )
                problems.append((kind, f"{where}{error}"))
        if name and headers:
            n_images += len(headers)
            n_synthetic += sum(header.synthetic for header in headers.values())
            instances = number_instances(headers.values())
            planes[name] = {number: instance.plane for number, instance in instances.items() if instance.plane}
            problems += [(kind, where + detail) for kind, detail in _series_problems(headers, planes[name])]
    positions_mm = [
        plane.pixel_to_patient([x, y]).tolist() if (plane := planes.get(series_id, {}).get(instance)) else [np.nan] * 3
        for series_id, instance, x, y in points
    ]
    return Scan([(folder.name, *problem) for problem in problems], positions_mm, n_images, n_synthetic)


def scan_cohort(cohort: Cohort, workers: int | None = None) -> Scan:
    """Scan every study that has a series or a point."""
    listed = cohort.series.groupby("study_id").series_id.agg(list)
    rows = cohort.points.groupby("study_id").indices
    points = cohort.points[["series_id", "instance_number", "x", "y"]].to_numpy()
    studies = sorted({*listed.index, *rows})
    tasks = [(cohort.study_folder(s), listed.get(s, []), points[rows.get(s, [])].tolist()) for s in studies]
    positions_mm, problems = np.full((len(points), 3), np.nan), []
    n_images = n_synthetic = 0
    for study_id, scan in zip(studies, map_studies(scan_study, tasks, "Headers", workers), strict=True):
        positions_mm[rows.get(study_id, [])] = np.reshape(scan.positions_mm, (-1, 3))
        problems += scan.problems
        n_images += scan.n_images
        n_synthetic += scan.n_synthetic
    return Scan(problems, positions_mm.tolist(), n_images, n_synthetic)
