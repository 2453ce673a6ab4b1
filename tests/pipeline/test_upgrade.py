"""What lumbarlib 0.1.0 stored still opens. That release is taken from git, and builds a book of its own here.

Its cohort counts as real: the phantom's images without their mark, beside a `phantom.json`. The same folder is then
built again by today's code with `--public`.
"""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from html import unescape
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pydicom
import pytest

from lumbarlib.anatomy import SCALES, XYZ
from lumbarlib.cli import main
from lumbarlib.conformal import SetPredictor
from lumbarlib.data.store import open_store
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import grade
from lumbarlib.imaging.study import open_study
from lumbarlib.sources import ROOT

RELEASE = "2ddcbd6"
SETTINGS = ["families=[convnext]", "repeats=1", "comparison.arms={}", "conditions=[SCS]", "localisation.epochs=40"]
STORE_AND_GRADE = """
import json, sys
from lumbarlib.cli import main
from lumbarlib.conformal import SetPredictor
out, study = sys.argv[1:3]
assert main(sys.argv[3:]) == 0
assert main(["grade", study, "--bundle", out + "/bundle", "--out", out + "_graded", "--allow-synthetic-bundle"]) == 0
sets = SetPredictor.load(out + "/bundle/sets.json")
json.dump(sets.describe([[1 - 2 * p, p, p] for p in (0, 0.01, 0.1, 0.3, 0.5)]), open(out + "_sets.json", "w"))
"""


SAVE_AND_GRADE = """
import sys
from pathlib import Path
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import grade
from lumbarlib.imaging.study import open_study
source, study, out = map(Path, sys.argv[1:])
Bundle.load(source).save(out / "bundle")
with open_study(study) as opened:
    grade(Bundle.load(out / "bundle"), opened, allow_synthetic_bundle=True).to_parquet(out / "grades.parquet")
"""


def run_release(commit, directory, script, arguments):
    """Run a Python script with the code of a commit, which is extracted to `directory`."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", commit], capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this is not a git clone that holds commit {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as code:
        code.extractall(directory, filter="data")
    command = [sys.executable, "-c", script, *arguments]
    subprocess.run(command, cwd=directory, env=os.environ | {"PYTHONPATH": str(directory)}, check=True)


@pytest.fixture(scope="module")
def released(phantom, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    data, out = folder / "data", folder / "run"
    kept = sorted((phantom / "train_images").iterdir())[:11]
    for study in kept:
        shutil.copytree(study, data / "train_images" / study.name)
    for table in phantom.glob("*.csv"):
        rows = pd.read_csv(table, dtype=str)
        rows[rows.study_id.isin([study.name for study in kept])].to_csv(data / table.name, index=False)
    for path in data.rglob("*.dcm"):
        image = pydicom.dcmread(path)
        image.Manufacturer = "A maker of scanners"
        image.save_as(path)
    (data / "phantom.json").write_text('{"format_version": 1, "synthetic": true}')

    study = min((data / "train_images").iterdir())
    arguments = ["book", "smoke", "--data", str(data), "--out", str(out), "--workers", "1", "--set", *SETTINGS]
    run_release(RELEASE, folder / "code", STORE_AND_GRADE, [out, study, *arguments])
    shutil.copytree(out / "bundle", folder / "bundle")
    ids = [study.name for study in kept]
    return SimpleNamespace(folder=folder, out=out, study=study, arguments=arguments, study_ids=ids)


def test_its_stores_and_set_predictor_open(released):
    stores = [open_store(path.parent) for path in released.out.glob("store/*/*/store.json")]
    assert len(stores) >= 2
    assert all(store.crops[-1].any() and len(store.index) == 275 for store in stores)
    sets = SetPredictor.load(released.folder / "bundle" / "sets.json")
    assert sets.grade_names == SCALES[3]
    rows = [[1 - 2 * p, p, p] for p in (0, 0.01, 0.1, 0.3, 0.5)]
    released_sets = json.loads((released.folder / "run_sets.json").read_text())
    for p, now, then in zip(rows, sets.describe(rows), released_sets, strict=True):
        held = [*map(SCALES[3].index, then.split(" or ")), np.argmax(p)]  # a set now reaches the most probable grade
        assert now == " or ".join(SCALES[3][min(held) : max(held) + 1])


def test_its_bundle_grades_as_it_did(released):
    assert json.loads((released.folder / "bundle" / "bundle.json").read_text())["format_version"] == 1
    with open_study(released.study) as study:
        now = grade(Bundle.load(released.folder / "bundle"), study, allow_synthetic_bundle=True)[:5]
    then = pd.read_csv(released.folder / "run_graded" / "tables" / "grades.csv")[:5]
    found_then = then.p0.notna()
    assert now.p0.notna().all()
    # Its barely trained refiner starts from another finder's point, and ends up to 3 mm from the truth either way.
    assert np.linalg.norm((now[XYZ] - then[XYZ])[found_then], axis=1).max() < 6
    assert now.p0[found_then].to_numpy() == pytest.approx(then.p0[found_then].to_numpy(), abs=0.1)


def test_bundle_of_format_version_3_grades_as_it_did(released, tmp_path):
    run_release("f4e046d", tmp_path / "code", SAVE_AND_GRADE, [released.folder / "bundle", released.study, tmp_path])
    assert json.loads((tmp_path / "bundle" / "bundle.json").read_text())["format_version"] == 3
    with open_study(released.study) as study:
        actual = grade(Bundle.load(tmp_path / "bundle"), study, allow_synthetic_bundle=True)
    columns = [*XYZ, "p0", "p1", "p2", "predicted", "prediction_set"]
    assert actual.p0.notna().sum() == 5
    pd.testing.assert_frame_equal(
        actual[columns].dropna(), pd.read_parquet(tmp_path / "grades.parquet")[columns].dropna(), check_dtype=False
    )


def test_its_run_folder_is_built_on_and_a_public_book_of_real_data_shows_no_patient(released):
    def published():
        files = [path for path in (released.out / "html").rglob("*") if path.is_file() and "_static" not in path.parts]
        return unescape("".join(path.read_bytes().decode(errors="ignore") for path in files))

    def jobs():
        return {path: path.stat().st_mtime_ns for path in released.out.glob("jobs/**/weights.safetensors")} | {
            path: path.stat().st_mtime_ns
            for path in released.out.glob("jobs/**/result.json")
            if "curve" in json.loads(path.read_text())
        }

    trained, patient_figures = jobs(), ["figure_a4", "figure_a6", "figure_22", "figure_24", "four_grade_examples"]
    assert any(study_id in published() for study_id in released.study_ids)
    assert all((released.out / "html" / "figures" / f"{name}.pdf").exists() for name in patient_figures)

    assert main([*released.arguments, "localisation.finder_steps=0", "--public"]) == 0
    assert jobs() == trained
    text = published()
    assert [study_id for study_id in released.study_ids if study_id in text] == []
    assert "data:image/jpeg" not in text  # the case viewer's slices
    assert not any(f'id="{name}"' in text or list(released.out.rglob(f"{name}.*")) for name in patient_figures)
    assert "Synthetic data" not in (released.out / "html" / "index.html").read_text(encoding="utf-8")
    assert "data" not in pd.read_csv(released.out / "tables" / "metrics.csv")
    assert not Bundle.load(released.out / "bundle").card["synthetic"]
