"""A stored result is replaced only by a result of the same study. `locate` and `grade` share this code."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest
from pydicom.uid import generate_uid

from lumbarlib.cli import main
from lumbarlib.data.phantom import write_phantom
from lumbarlib.data.points import no_points
from lumbarlib.grading.kept import inputs_key
from lumbarlib.imaging.study import open_study
from lumbarlib.pipeline import locate_command


@pytest.fixture(scope="module")
def patients(tmp_path_factory):
    """Two phantom studies."""
    write_phantom(root := tmp_path_factory.mktemp("patients") / "cohort", 2, workers=1)
    return sorted((root / "train_images").iterdir())


def read_sagittal_t2(study):
    images = [pydicom.dcmread(path) for path in study.rglob("*.dcm")]
    images = [image for image in images if image.SeriesDescription.startswith("Sagittal T2")]
    for image in images:
        image.decompress(generate_instance_uid=False)
    return sorted(images, key=lambda image: image.InstanceNumber)


def set_pixels(image, pixels):
    image.set_pixel_data(np.ascontiguousarray(pixels, np.uint16), "MONOCHROME2", 12, generate_instance_uid=False)


def export(images, disc_directory):
    """Write the images to `<disc_directory>/DICOM`, with a localiser at the isocentre that all patients share."""
    (directory := disc_directory / "DICOM").mkdir(parents=True)
    for index, image in enumerate(images):
        image.save_as(directory / str(index))
    localiser = pydicom.dcmread(directory / "0")
    localiser.update({"SeriesInstanceUID": "2.25.99", "SeriesNumber": 99, "SeriesDescription": "3-Plane Loc"})
    localiser.update({"ImagePositionPatient": [-194, -194, 0], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]})
    localiser.PixelSpacing = [1.5, 1.5]
    set_pixels(localiser, np.add.outer(np.arange(64), np.arange(64)))
    localiser.save_as(directory / "localiser")
    return directory


def locate(out, *sources):
    return main(["locate", *map(str, sources), "--out", str(out)])


def read_results(out):
    return {path.name: path.read_bytes() for name in ("tables", "html") for path in (out / name).rglob("*.*")}


def make_namesake_with_equal_headers(patients):
    """The second patient's pixels under the first patient's UIDs and geometry, as a converter writes them."""
    images = read_sagittal_t2(patients[0])
    for image, other in zip(images, read_sagittal_t2(patients[1]), strict=True):
        indices = np.linspace(0, other.Rows - 1, image.Rows).round().astype(int)
        set_pixels(image, other.pixel_array[np.ix_(indices, indices)])
    return images


@pytest.fixture
def out(patients, tmp_path):
    """An output directory that holds the first patient as study `DICOM`."""
    assert locate(tmp_path / "out", export(read_sagittal_t2(patients[0]), tmp_path / "cd1")) == 0
    return tmp_path / "out"


@pytest.mark.parametrize("case", ["own headers", "equal headers", "another model", "stored without identities"])
def test_another_patient_with_the_same_name_is_refused(patients, out, tmp_path, monkeypatch, capsys, case):
    images = make_namesake_with_equal_headers(patients) if case == "equal headers" else read_sagittal_t2(patients[1])
    if case == "another model":
        monkeypatch.setattr(locate_command, "file_digest", lambda path: "another model")
    if case == "stored without identities":
        (out / "work" / "locate" / "identities.parquet").unlink()
        (out / "work" / "locate" / "failed_reruns.parquet").unlink()
    expected = read_results(out)
    assert locate(out, export(images, tmp_path / "cd2")) == 2
    assert "already holds another study named 'DICOM'" in capsys.readouterr().err
    assert read_results(out) == expected
    assert locate(out, tmp_path / "cd1" / "DICOM") == 0


@pytest.mark.parametrize("change", ["anonymised", "lossy", "fewer slices"])
def test_another_export_of_the_same_study_replaces_it(patients, out, tmp_path, change):
    images = read_sagittal_t2(patients[0])
    for image in images:
        if change == "anonymised":
            image.update({"StudyInstanceUID": "2.25.5", "SeriesInstanceUID": "2.25.6", "PatientID": "anonymous"})
            image.SOPInstanceUID = generate_uid()
        elif change == "lossy":
            set_pixels(image, image.pixel_array // 16 * 16)
    assert locate(out, export(images[3:] if change == "fewer slices" else images, tmp_path / "cd2")) == 0
    assert len(pd.read_csv(out / "tables" / "levels.csv")) == 5


@pytest.mark.parametrize("failure", ["absent", "undecodable"])
def test_a_failed_rerun_keeps_the_result_and_is_noted_until_a_rerun_succeeds(patients, out, tmp_path, capsys, failure):
    expected = read_results(out)
    if failure == "undecodable":
        images = read_sagittal_t2(patients[0])
        for image in images:
            image.PixelData = image.PixelData[:100]
        export(images, tmp_path / "cd2")
    assert locate(out, tmp_path / "cd2" / "DICOM") == 2
    assert "Its earlier result is kept" in capsys.readouterr().err
    actual = read_results(out)
    assert {name for name in expected if actual[name] != expected[name]} == {"index.html"}
    assert list(pd.read_csv(out / "tables" / "levels_failed_reruns.csv").study_id) == ["DICOM"]

    assert locate(out, patients[1]) == 0
    assert "earlier results are shown. DICOM: " in (out / "html" / "index.html").read_text(encoding="utf-8")
    assert locate(out, tmp_path / "cd1" / "DICOM") == 0
    assert "earlier results" not in (out / "html" / "index.html").read_text(encoding="utf-8")
    assert not (out / "tables" / "levels_failed_reruns.csv").exists()


def test_a_failed_rerun_with_another_model_changes_nothing(patients, out, tmp_path, monkeypatch, capsys):
    expected = read_results(out)
    monkeypatch.setattr(locate_command, "file_digest", lambda path: "another model")
    assert locate(out, tmp_path / "absent" / "DICOM", patients[1]) == 2
    assert "would be lost" in capsys.readouterr().err
    assert read_results(out) == expected


def test_a_full_disk_is_reported_as_a_failed_write(patients, out, monkeypatch, capsys):
    def fail_to_write(path, content):
        raise OSError(errno.ENOSPC, "No space left on device")

    expected = read_results(out)
    monkeypatch.setattr(Path, "write_bytes", fail_to_write)
    assert locate(out, patients[1]) == 1
    assert f"writing the results to {out} failed: No space left on device" in capsys.readouterr().err
    assert read_results(out) == expected


def test_the_key_of_stored_grades_depends_on_content_and_not_on_the_container(patients, tmp_path):
    first = export(read_sagittal_t2(patients[0]), tmp_path / "cd1")
    namesake = export(make_namesake_with_equal_headers(patients), tmp_path / "cd2")
    keys = []
    for source in (first, shutil.make_archive(tmp_path / "cd1", "zip", first), namesake):
        with open_study(source) as study:
            keys.append(inputs_key(study, no_points()))
    assert keys[0] == keys[1] != keys[2]
