"""The shipped level finder on phantom studies, whose discs are known exactly, and `lumbar locate`."""

import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lumbarlib.anatomy import LEVELS, SAGITTAL_T1, SAGITTAL_T2, XYZ
from lumbarlib.cli import main
from lumbarlib.data.phantom.scanner import plan_sagittal, write_series
from lumbarlib.data.phantom.spine import draw_spine
from lumbarlib.data.phantom.tissue import Tissue
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.levels import locate_levels
from lumbarlib.localisation.picture import level_picture
from lumbarlib.sources import SHIPPED_WEIGHTS


def located(folder):
    with open_study(folder) as study:
        return locate_levels(study)


def errors_mm(rows, edges_mm):
    return np.linalg.norm(rows[XYZ] - edges_mm, axis=1)


def test_the_weights_are_small_enough_to_ship():
    assert SHIPPED_WEIGHTS.stat().st_size <= 15e6


@pytest.mark.parametrize(("removed", "used"), [("T1", SAGITTAL_T2), ("T2", SAGITTAL_T1)])
@pytest.mark.parametrize(
    "missing", [slice(0), slice(4), slice(9, None)], ids=["centred", "midline right", "midline left"]
)
def test_levels_on_either_weighting_wherever_the_midline_is(study_copy, removed, used, missing):
    study_copy.remove(f"Sagittal {removed}")
    study_copy.remove("Sagittal", missing)
    rows = located(study_copy.folder)
    assert (set(rows.status), set(rows.sequence), list(rows.level)) == ({"found"}, {used}, list(LEVELS))
    assert errors_mm(rows, study_copy.edges_mm).max() < 4


@pytest.mark.parametrize("sequence", [SAGITTAL_T1, SAGITTAL_T2])
@pytest.mark.parametrize("sway_mm", [16, -16])
def test_the_midline_follows_a_scoliosis(tmp_path, sequence, sway_mm):
    rng = np.random.default_rng(5)
    spine = replace(draw_spine(rng), scoliosis_mm=sway_mm)
    series = plan_sagittal(replace(spine, scoliosis_mm=-sway_mm), rng, 1, sequence)
    write_series(tmp_path / "series", 1, series, Tissue(spine), rng)
    edges_mm = np.array([spine.disc_edge_mm(level) for level in range(5)])
    assert np.ptp(edges_mm[:, 0]) > 10
    assert errors_mm(located(tmp_path), edges_mm).max() < 4


def test_levels_above_the_field_of_view_are_not_found_and_the_rest_keep_their_names(study_copy):
    study_copy.remove("Sagittal T1")
    with open_study(study_copy.folder) as study:
        plane = study.chosen[SAGITTAL_T2][0].slices[0].plane
    top = int(plane.patient_to_pixel(study_copy.edges_mm[1:3].mean(axis=0))[1])
    study_copy.rewrite("Sagittal T2", lambda pixels: pixels[top:], shift_mm=top * plane.spacing_mm[1] * plane.down)
    rows = located(study_copy.folder)
    assert list(rows.status) == ["not found"] * 2 + ["found"] * 3
    assert rows[XYZ][:2].isna().all(axis=None)
    assert errors_mm(rows, study_copy.edges_mm)[2:].max() < 4


def test_without_the_sacrum_no_level_is_certain(study_copy):
    study_copy.rewrite("Sagittal", lambda pixels: pixels[: len(pixels) * 3 // 5])
    assert "found" not in set(located(study_copy.folder).status)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"pixels": np.flipud}, "upside down"),
        ({"pixels": np.fliplr}, "back to front"),
        ({"pixels": lambda pixels: np.random.default_rng(0).integers(4096, size=pixels.shape)}, "no lumbar spine"),
        ({"pixels": np.zeros_like}, "no lumbar spine"),
        ({"PixelSpacing": [0.4, 0.4]}, "no lumbar spine"),  # the size of a neck
        ({"BodyPartExamined": "CSPINE"}, "labelled as the cervical spine"),
    ],
)
def test_what_is_no_lumbar_spine_gets_no_levels(study_copy, change, reason):
    study_copy.rewrite("Sagittal", **change)
    rows = located(study_copy.folder)
    assert set(rows.status) == {"not found"}
    assert rows[XYZ].isna().all(axis=None)
    assert rows.reason.str.contains(reason).all()


def test_a_damaged_midline_slice_is_passed_over(study_copy):
    path = study_copy.files("Sagittal T2")[6]
    path.write_bytes(path.read_bytes()[:4000])
    assert errors_mm(located(study_copy.folder), study_copy.edges_mm).max() < 5


def test_the_picture_marks_each_level_in_its_colour(study_copy):
    with open_study(study_copy.folder) as study:
        rows = locate_levels(study)
        plain = np.array(level_picture(study, rows))
        doubted = np.array(level_picture(study, rows.assign(status="review")))
    blueness = plain[..., 2].astype(int) - plain[..., 0]
    marked_rows = np.flatnonzero((blueness > 100).sum(axis=1) > 50)  # the lines from rings to names
    heights_mm = 0.5 * marked_rows[np.diff(marked_rows, prepend=-99) > 20]
    assert np.diff(heights_mm) == pytest.approx(-np.diff(study_copy.edges_mm[:, 2]), abs=6)
    assert (doubted[..., 2] <= doubted[..., 0]).all()


def test_the_command_adds_to_a_batch_and_its_page_shows_every_study(study_copy, phantom, tmp_path, tab, capsys):
    other = shutil.copytree(min((phantom / "train_images").iterdir()), tmp_path / "<b>=a b#")
    out = tmp_path / "out"
    assert main(["locate", str(study_copy.folder), "--out", str(out)]) == 0
    assert main(["locate", str(other), str(tmp_path / "absent.zip"), "--out", str(out)]) == 0
    assert "Found the levels of 1 of 2 studies" in capsys.readouterr().out
    rows = pd.read_csv(out / "tables" / "levels.csv", dtype={"study_id": str})
    assert list(rows.columns[:8]) == ["study_id", "level", *XYZ, "confidence", "status", "reason"]
    assert list(rows.study_id.unique()) == [study_copy.folder.name, other.name, "absent"]
    assert errors_mm(rows[:5], study_copy.edges_mm).max() < 4
    assert Image.open(out / "html" / "studies" / f"{other.name}.png").width > 300

    tab.set_viewport_size({"width": 390, "height": 2000})
    tab.goto((out / "html" / "index.html").as_uri())
    assert tab.locator("figcaption b").all_inner_texts() == list(rows.study_id.unique())
    tab.wait_for_function("() => [...document.images].filter(image => image.naturalWidth).length == 2")
    assert (tab.evaluate("document.documentElement.scrollWidth"), tab.refused) == (390, [])


def test_another_study_of_the_same_name_does_not_displace_the_first(study_copy, phantom, tmp_path, capsys):
    namesake = shutil.copytree(min((phantom / "train_images").iterdir()), tmp_path / "b" / study_copy.folder.name)
    options = ["--out", str(tmp_path / "out"), "--no-html"]
    statuses = [main(["locate", str(folder), *options]) for folder in (study_copy.folder, study_copy.folder, namesake)]
    assert statuses == [0, 0, 2]
    assert "already holds another study named" in capsys.readouterr().err
    assert errors_mm(pd.read_csv(tmp_path / "out" / "tables" / "levels.csv"), study_copy.edges_mm).max() < 4


def test_locating_does_not_import_timm():
    code = "import sys, lumbarlib.pipeline.locate_command; sys.exit('timm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
