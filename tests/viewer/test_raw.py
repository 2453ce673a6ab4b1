"""The viewer on raw studies: the sides in a phantom that is diseased on its left alone, triage, and corrections."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest
from playwright.sync_api import expect

from lumbarlib.anatomy import CONDITIONS, LEVELS, XYZ
from lumbarlib.cli import main
from lumbarlib.data.phantom.scanner import write_series
from lumbarlib.data.phantom.study import plan_study
from lumbarlib.data.phantom.tissue import Tissue
from lumbarlib.viewer.triage import triage_page

STORED = {"as_read": "", "mirrored": "m", "upside_down": "mf", "transposed": "t"}
STUDY = plan_study(0, 2)


def diseased(side):
    latent = np.array([[3.0 if condition.side == side else -3.0] * 5 for condition in CONDITIONS.values()])
    return Tissue(replace(STUDY.spine, latent=latent))


def store_otherwise(path, changes):
    """The same anatomy, with its columns (m) or rows (f) reversed or swapped (t), and its slices numbered backwards."""
    image = pydicom.dcmread(path)
    pixels, origin = image.pixel_array, np.array(image.ImagePositionPatient, float)
    across, down = np.reshape(np.array(image.ImageOrientationPatient, float), (2, 3))
    row_mm, column_mm = map(float, image.PixelSpacing)
    if "m" in changes:
        pixels, origin, across = pixels[:, ::-1], origin + across * column_mm * (image.Columns - 1), -across
    if "f" in changes:
        pixels, origin, down = pixels[::-1], origin + down * row_mm * (image.Rows - 1), -down
    if "t" in changes:
        pixels, across, down, row_mm, column_mm = pixels.T, down, across, column_mm, row_mm
    image.decompress()
    image.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", 12)
    image.ImagePositionPatient = origin.round(4).tolist()
    image.ImageOrientationPatient = np.round([*across, *down], 6).tolist()
    image.PixelSpacing, image.InstanceNumber = [row_mm, column_mm], 100 - image.InstanceNumber
    image.save_as(path)


def grade(book, out, *arguments):
    assert main(["grade", *map(str, arguments), "--bundle", str(book / "bundle"), "--out", str(out)]) == 0
    return pd.read_csv(out / "tables" / "grades.csv")


@pytest.fixture(scope="module")
def batch(book, tmp_path_factory):
    """The graded folder, beside the studies. Their true points are given, so that no test leans on the localiser."""
    folder = tmp_path_factory.mktemp("batch")
    for series in STUDY.series:
        write_series(folder / "as_read" / str(series.series_id), 1, series, diseased(1), np.random.default_rng(0))
    for name, changes in list(STORED.items())[1:]:
        for path in shutil.copytree(folder / "as_read", folder / name).rglob("*.dcm"):
            store_otherwise(path, changes)
    shutil.copytree(folder / "as_read", folder / "no_axial", ignore=lambda *_: [str(STUDY.series[2].series_id)])
    (folder / "unreadable.zip").write_text("?")
    points = [
        (name, condition, level, *STUDY.spine.landmark_mm(condition, i))
        for name in STORED
        for condition in CONDITIONS
        for i, level in enumerate(LEVELS)
    ]
    (out := folder / "graded").mkdir()
    pd.DataFrame(points, columns=["study_id", "condition", "level", *XYZ]).to_csv(out / "points.csv", index=False)
    grade(book, out, *(folder / name for name in (*STORED, "no_axial", "unreadable.zip")))
    return out


def as_a_radiologist_sees(tissue, condition, offsets_mm):
    """The anatomy around L3/L4, with the patient's left, or their back, on the right of the picture."""
    series = next(one for one in STUDY.series if one.description == condition.sequence)
    point = STUDY.spine.landmark_mm(condition.name, 2)
    plane = min(series.planes.values(), key=lambda plane: abs(plane.distance_mm(point)))
    wanted = [(1, 0, 0), (0, 1, 0)] if "Axial" in condition.sequence else [(0, 1, 0), (0, 0, -1)]
    right, down = (np.array(axis) - plane.normal * (plane.normal @ axis) for axis in wanted)
    right, down = right / np.linalg.norm(right), down / np.linalg.norm(down)
    points = point - plane.distance_mm(point) * plane.normal + offsets_mm[:, None] * right
    points = points + offsets_mm[:, None, None] * down
    return tissue.signal(points.astype(np.float32), "T2" in condition.sequence, 1.0)


def check_the_sides(reader):
    def likeness(one, other):
        return np.corrcoef(one.ravel(), other.ravel())[0, 1]

    reader.press("No marks")
    for condition in [condition for condition in CONDITIONS.values() if condition.side]:
        reader.choose(condition.title, "L3/L4")
        is_axial = "Axial" in condition.sequence
        assert "".join(reader[".own .side"].all_inner_texts()) == ("RLAP" if is_axial else "APHF")
        if not is_axial:
            expect(reader[".own .caption"]).to_contain_text(f"· {condition.title[0]} ")
        picture = reader.picture()

        def around(reach_mm, picture=picture):
            offsets_mm = np.linspace(-reach_mm, reach_mm, 41)
            rows, columns = ((side / 2 + offsets_mm * reader.px_per_mm()).astype(int) for side in picture.shape)
            return picture[np.ix_(rows, columns)], offsets_mm

        seen, offsets_mm = around(30)
        truth = as_a_radiologist_sees(diseased(1), condition, offsets_mm)
        assert likeness(seen, truth) > 0.8
        assert max(likeness(seen, other) for other in (truth[::-1], truth[:, ::-1], truth.T)) < 0.7
        seen, offsets_mm = around(8)
        left, right = (as_a_radiologist_sees(diseased(side), condition, offsets_mm) for side in (1, -1))
        assert likeness(seen, left) > likeness(seen, right) + 0.1
    reader.press("No marks")


def test_pages_show_the_diseased_side_however_it_was_stored(batch, offline):
    for name in STORED:
        page = batch / "html" / "studies" / f"{name}.html"
        assert page.stat().st_size < 5e6
        check_the_sides(offline(page))


def test_a_page_gives_every_reason_of_its_row(batch, offline):
    reader = offline(batch / "html" / "studies" / "no_axial.html")
    rows = pd.read_csv(batch / "tables" / "grades.csv").query("study_id == 'no_axial'").dropna(subset="reason")
    assert rows.reason.str.contains("; ").any()
    for row in rows.drop_duplicates("reason").itertuples():
        reader[f'.grid button[aria-label^="{CONDITIONS[row.condition].title}, {row.level}"]'].click()
        assert "; ".join(reader[".reasons li"].all_inner_texts()) == row.reason


def test_the_index_sorts_and_links_both_ways(batch, screen):
    screen.goto((batch / "html" / "index.html").as_uri())
    names = screen.locator("tbody th")
    assert names.first.inner_text() == "unreadable"
    assert "no Axial T2" in screen.locator("tbody tr", has_text="no_axial").inner_text()
    assert screen.evaluate("document.documentElement.scrollWidth <= innerWidth")
    for backwards in (False, True):
        screen.get_by_role("button", name="Study").click()
        assert names.all_inner_texts() == sorted([*STORED, "no_axial", "unreadable"], reverse=backwards)
    screen.get_by_role("link", name="mirrored").click()
    screen.get_by_role("link", name="All studies").click()
    assert screen.title() == "Graded studies"


def test_the_index_starts_with_failed_severe_and_incomplete_studies(screen):
    findings = {  # grade, status and reason
        "a": [(0, "graded", "")],
        "b": [(1, "review", "a doubt")],
        "c": [(0, "graded", ""), (None, "not assessed", "<i>cut off</i>")],
        "d": [(2, "review", "Severe"), (2, "review", "Severe")],
        "e": [(None, "not assessed", "no files")],
    }
    rows = [(study, LEVELS[i], *row) for study, own in findings.items() for i, row in enumerate(own)]
    rows = pd.DataFrame(rows, columns=["study_id", "level", "predicted", "status", "reason"])
    rows = rows.astype({"predicted": "Int64"}).assign(condition="spinal_canal_stenosis")
    screen.set_content(triage_page(rows.assign(in_set=[[False] * 3] * len(rows)), CONDITIONS, [], ""))
    assert [line.split("\t") for line in screen.locator("tbody tr").all_inner_texts()] == [
        ["e", "Failed", "–", "0", "0", "0", "1", "no files"],
        ["d", "Severe", "Severe: Spinal Canal Stenosis, L1/L2", "2", "0", "2", "0", ""],
        ["c", "Incomplete", "Normal/Mild", "0", "0", "0", "1", "<i>cut off</i>"],
        ["b", "Review", "Moderate: Spinal Canal Stenosis, L1/L2", "0", "0", "1", "0", ""],
        ["a", "Graded", "Normal/Mild", "0", "0", "0", "0", ""],
    ]


def test_the_widget_shows_the_sides_and_lumbar_grade_reads_its_corrections(book, batch, lab, tmp_path):
    out, studies = shutil.copytree(batch, tmp_path / "graded"), [str(batch.parent / name) for name in STORED]
    ungraded = shutil.copytree(batch.parent / "as_read", tmp_path / "<img src=x>")
    arguments = f"{[*studies, str(ungraded)]}, {str(book / 'bundle')!r}, {str(out)!r}"
    reader = lab(f"from lumbarlib.notebook.viewing import view_studies\nview_studies({arguments})")
    reader.open(ungraded.name)
    assert (reader[".grid button"].count(), reader["img"].count()) == (25, 0)
    for name in STORED:
        reader.open(name)
        check_the_sides(reader)

    before = pd.read_csv(out / "tables" / "grades.csv").query("study_id == @name").set_index(["condition", "level"])
    reader.choose("Left Subarticular Stenosis", "L3/L4")
    reader.press("Correct")
    saved = (out / "points.csv").read_bytes()
    reader.drag(1, 0)  # a click, with the tremor of a hand
    assert (reader[".viewer"].get_attribute("aria-busy"), reader[".status"].inner_text()) == ("false", "")
    assert (out / "points.csv").read_bytes() == saved
    reader.drag(-17 * reader.px_per_mm(), 0)
    expect(reader[".status"]).to_contain_text("The point is moved")
    expect(reader[".reasons"]).to_contain_text("right of the midline, but the finding is on the left")
    reader.press("lower")
    expect(reader[".status"]).to_contain_text("numbered anew")
    reader.choose("Left Subarticular Stenosis", "L4/L5")
    expect(reader[".reasons"]).to_contain_text("right of the midline")
    shown = [float(text) for text in reader[".probabilities td:nth-of-type(2)"].all_inner_texts()]

    after = grade(book, out, studies[-1]).query("study_id == @name").set_index(["condition", "level"])
    assert after.loc[("left_subarticular_stenosis", "L4/L5"), ["p0", "p1", "p2"]].tolist() == pytest.approx(
        shown, abs=0.006
    )
    assert after.reason.xs("L1/L2", level="level")[:3].str.contains("extrapolated").all()  # no axial slab lies there
    for condition, moved_mm in (("left_subarticular_stenosis", -17), ("spinal_canal_stenosis", 0)):
        moved = after.loc[(condition, "L4/L5"), XYZ] - before.loc[(condition, "L3/L4"), XYZ]
        assert moved.tolist() == pytest.approx([moved_mm, 0, 0], abs=2.5)
