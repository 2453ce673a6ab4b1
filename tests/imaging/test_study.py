import shutil
import tempfile
import zipfile

import pydicom
import pytest

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2, SEQUENCES
from lumbarlib.errors import InputError
from lumbarlib.imaging import sources
from lumbarlib.imaging.study import open_study


def chosen_folders(study):
    return {
        name: {found.path.parent.name for s in chosen for found in s.slices} for name, chosen in study.chosen.items()
    }


@pytest.fixture
def copy(dataset, tmp_path):
    return shutil.copytree(dataset.cohort.study_folder(dataset.cohort.labels.study_id[0]), tmp_path / "study")


def test_the_reader_agrees_with_the_tables_under_every_quirk(dataset):
    for study_id, rows in dataset.cohort.series.groupby("study_id"):
        with open_study(dataset.cohort.study_folder(study_id)) as study:
            for sequence, found in chosen_folders(study).items():
                listed = set(rows.series_id[rows.series_description == sequence])
                assert found <= listed
                assert len(found) == (len(listed) if sequence == AXIAL_T2 else min(len(listed), 1))
            assert study.synthetic


def test_timings_outrank_a_misleading_description(copy):
    with open_study(copy) as study:
        expected = chosen_folders(study)
    for path in copy.rglob("*.dcm"):
        image = pydicom.dcmread(path)
        t1_flair = image.SeriesDescription == SAGITTAL_T1
        image.RepetitionTime, image.EchoTime, image.InversionTime = (2200, 24, 860) if t1_flair else (3500, 105, 0)
        image.SeriesDescription = "T2" if t1_flair else "T1"
        image.save_as(path)
    with open_study(copy) as study:
        assert chosen_folders(study) == expected


def test_a_zip_with_copies_and_an_escaping_path(copy, tmp_path):
    with zipfile.ZipFile(tmp_path / "s.zip", "w") as archive:
        for i, path in enumerate(2 * sorted(copy.rglob("*.dcm"))):
            archive.write(path, f"../IM{i}")
    with open_study(tmp_path / "s.zip") as study:
        assert [len(study.chosen[name][0].slices) for name in SEQUENCES] == [13, 13, 15]
        assert study.chosen[AXIAL_T2][0].slabs >= 4
    assert not list(tmp_path.parent.glob("IM*"))


def test_a_zip_is_read_without_extracting_any_file(copy, tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "study", "zip", copy)
    (temporary_directory := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    with open_study(archive) as zipped, open_study(copy) as extracted:
        assert zipped.listing() == extracted.listing()
        assert (zipped.stack(SAGITTAL_T2, 1).middle() == extracted.stack(SAGITTAL_T2, 1).middle()).all()
        assert list(temporary_directory.iterdir()) == []


def test_an_override_is_obeyed_or_refused(copy):
    with open_study(copy) as study:
        t1, axial = (study.chosen[name][0].number for name in (SAGITTAL_T1, AXIAL_T2))
    with open_study(copy, {SAGITTAL_T2: t1}) as study:
        assert study.chosen[SAGITTAL_T2][0].protocol.weighting == "T1"
    with pytest.raises(InputError, match="cannot be the Sagittal T1"), open_study(copy, {SAGITTAL_T1: axial}):
        pass


def test_what_is_not_one_study_is_refused(dataset, copy, tmp_path, monkeypatch):
    shutil.copytree(dataset.cohort.study_folder(dataset.cohort.labels.study_id.iloc[-1]), copy / "other")
    (tmp_path / "empty").mkdir()
    for path, message in (
        (copy, "holds 2 studies"),
        (tmp_path / "empty", "no DICOM image"),
        (tmp_path / "x", "neither"),
    ):
        with pytest.raises(InputError, match=message), open_study(path):
            pass
    monkeypatch.setattr(sources, "MAX_FILES", 10)
    with pytest.raises(InputError, match="more than 10 files"), open_study(copy):
        pass


def test_series_that_a_table_lists_under_one_study_may_have_different_study_uids(copy):
    series_directories = sorted(copy.iterdir())
    for path in series_directories[0].iterdir():
        image = pydicom.dcmread(path)
        image.StudyInstanceUID = "1.2.3"
        image.save_as(path)
    (images := copy.parent / "train_images").mkdir()
    study = copy.rename(images / "7")
    with pytest.raises(InputError, match="holds 2 studies"), open_study(study):
        pass
    rows = [f"7,{path.name},{name}" for path, name in zip(series_directories, SEQUENCES, strict=True)]
    table = "\n".join(["study_id,series_id,series_description", *rows])
    (images.parent / "train_series_descriptions.csv").write_text(table)
    with open_study(study) as opened:
        assert len(opened.series) == 3
