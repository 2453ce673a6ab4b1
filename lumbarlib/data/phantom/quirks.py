"""The irregularities of real data, on demand. Each is named after the audit problem that it causes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.dataset import Dataset
from pydicom.fileset import FileSet
from pydicom.uid import EnhancedMRImageStorage, JPEG2000Lossless

from lumbarlib.anatomy import CANAL, CONDITIONS, LEVELS, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.data.phantom.scanner import Series, centred_plane, plan_sagittal
from lumbarlib.data.phantom.study import Study

QUIRKS = (
    *("missing_label", "label_without_point", "point_without_label", "point_near_origin", "no_points"),
    *("missing_sequence", "wrong_sequence", "several_axial", "several_sagittal", "sides_swapped"),
    *("non_square", "enhanced_class_flat_tags", "no_modality", "nonstandard_uid"),
    *("instance_gaps", "high_instance_numbers", "reversed_order"),
    *("localiser", "pd_series", "stir_series", "jpeg_2000", "jpeg_lossless", "monochrome1"),
    *("no_extension", "dicomdir", "stray_file", "multi_frame", "missing_file", "corrupt_file"),
)
_FORAMEN = ("left_neural_foraminal_narrowing", LEVELS[0])
_TAGS: dict[str, dict[str, object]] = {
    "enhanced_class_flat_tags": {"SOPClassUID": EnhancedMRImageStorage},
    "no_modality": {"Modality": None},
    "nonstandard_uid": {"SeriesInstanceUID": "2795583238.1.33"},
    "stir_series": {"InversionTime": 150, "RepetitionTime": 4000, "EchoTime": 60},
}


def alter_acquisition(study: Study, quirk: str) -> None:
    """Change what is scanned, before the reader marks it."""
    t1, t2, axial = study.series
    numbers = list(t1.planes)
    match quirk:
        case "missing_sequence":
            study.series.remove(t2)
        case "wrong_sequence":
            study.marked_on |= {(CANAL, level): SAGITTAL_T1 for level in LEVELS}
        case "several_axial":
            planes = list(axial.planes.values())
            lower = replace(axial, series_id=study.new_series_id(), planes=dict(enumerate(planes[9:], 1)))
            study.series[2:] = [replace(axial, planes=dict(enumerate(planes[:9], 1))), lower]
        case "several_sagittal":
            study.series.append(plan_sagittal(study.spine, study.rng, study.new_series_id(), SAGITTAL_T1))
        case "non_square":
            study.series[0] = replace(t1, shape=(t1.shape[0], t1.shape[1] * 7 // 8))
        case "instance_gaps":
            study.series[0] = t1.numbered([2 * number for number in numbers])
        case "high_instance_numbers":
            study.series[0] = t1.numbered([5000 + number for number in numbers])
        case "reversed_order":
            study.series[0], study.series[2] = t1.numbered(numbers[::-1]), axial.numbered(list(axial.planes)[::-1])
        case "localiser":
            x, y, z = np.eye(3)
            views = [centred_plane(study.spine.centre_mm, *axes, (96, 96), 4.0) for axes in ((y, -z), (x, -z), (x, y))]
            study.series.append(Series(study.new_series_id(), "3-Plane Loc", (96, 96), dict(enumerate(views, 1))))
        case "pd_series":
            tags = {"RepetitionTime": 2500, "EchoTime": 25}
            study.series.append(replace(t2, series_id=study.new_series_id(), description="Sag PD", tags=tags))
        case _ if quirk in _TAGS:
            study.series[1] = replace(t2, tags=_TAGS[quirk])


def alter_reading(study: Study, quirk: str) -> None:
    """Change the reader's points and grades."""
    if quirk in ("missing_label", "point_without_label"):
        del study.grades[_FORAMEN]
    if quirk in ("missing_label", "label_without_point"):
        del study.points[_FORAMEN]
    if quirk == "point_near_origin":
        study.points[CANAL, LEVELS[0]] = (*study.points[CANAL, LEVELS[0]][:2], 5.0, 5.0)
    if quirk == "no_points":
        study.points.clear()
    if quirk == "sides_swapped":
        for level in LEVELS:
            left, right = ((name, level) for name, condition in CONDITIONS.items() if condition.site == "recess")
            study.points[left], study.points[right] = study.points[right], study.points[left]


def alter_files(study: Study, quirk: str, folder: Path) -> None:
    """Change the written files of the sagittal T2 series."""
    for series in (series for series in study.series if series.description == SAGITTAL_T2):
        place = folder / str(series.series_id)
        paths = [place / f"{instance}.dcm" for instance in series.planes]
        marked = place / f"{study.points.get((CANAL, LEVELS[2]), (0, 1))[1]}.dcm"
        match quirk:
            case "missing_file":
                marked.unlink()
            case "corrupt_file":
                marked.write_bytes(marked.read_bytes()[:4000])
            case "stray_file":
                (place / "Thumbs.db").write_bytes(b"not an image")
            case "dicomdir":
                index = FileSet()
                index.UID = pydicom.uid.UID(f"2.25.{study.study_id}.1")
                index.write(place)
            case "multi_frame":
                merge_frames(paths)
            case "no_extension" | "jpeg_2000" | "jpeg_lossless" | "monochrome1":
                for path in paths:
                    _reencode(path, quirk)


def _reencode(path: Path, quirk: str) -> None:
    if quirk == "no_extension":
        path.rename(path.with_suffix(""))
        return
    dataset = pydicom.dcmread(path)
    dataset.decompress(generate_instance_uid=False)
    if quirk == "monochrome1":
        dataset.set_pixel_data(4095 - dataset.pixel_array, "MONOCHROME1", 12, generate_instance_uid=False)
    if quirk == "jpeg_2000":
        dataset.compress(JPEG2000Lossless, generate_instance_uid=False)
    dataset.save_as(path)
    if quirk == "jpeg_lossless":
        _to_jpeg_lossless(path)


def _to_jpeg_lossless(path: Path) -> None:
    import gdcm  # pydicom has no encoder for this syntax

    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(gdcm.TransferSyntax.JPEGLosslessProcess14_1))
    change.SetInput(reader.GetImage())
    change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    if not writer.Write():
        raise OSError(f"could not write {path} as JPEG Lossless")


def merge_frames(paths: list[Path]) -> None:
    """Replace single-frame files by one Enhanced file."""
    slices = [pydicom.dcmread(path) for path in paths]
    frames, groups = np.stack([dataset.pixel_array for dataset in slices]), []
    for dataset, path in zip(slices, paths, strict=True):
        groups.append(Dataset())
        for sequence, keyword in (
            ("PlanePositionSequence", "ImagePositionPatient"),
            ("PlaneOrientationSequence", "ImageOrientationPatient"),
            ("PixelMeasuresSequence", "PixelSpacing"),
        ):
            item = Dataset()
            item.add(dataset[keyword])
            delattr(dataset, keyword)
            setattr(groups[-1], sequence, [item])
        path.unlink()
    merged = slices[0]
    merged.SOPClassUID, merged.PerFrameFunctionalGroupsSequence = EnhancedMRImageStorage, groups
    merged.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    del merged.PixelData
    merged.set_pixel_data(frames, "MONOCHROME2", 12, generate_instance_uid=False)
    merged.save_as(paths[0].with_name("frames.dcm"), enforce_file_format=True)
