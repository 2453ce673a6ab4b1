"""The notebooks as a researcher uses them: opened after a build, changed in one cell, and run again."""

import os
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from lumbarlib.errors import InputError, StageError
from lumbarlib.notebook import open_run, opening
from lumbarlib.pipeline.chapters import chapters_of
from lumbarlib.sources import NOTEBOOKS


@pytest.fixture
def edited(book_copy, execute, tmp_path):
    """Change one line of a chapter, run it on a finished run, and return what it printed."""

    def run(chapter, old, new, cells=None):
        notebook = nbformat.read(NOTEBOOKS / f"{chapter}.ipynb", 4)
        (cell,) = [cell for cell in notebook.cells if cell.cell_type == "code" and old in cell.source]
        cell.source = cell.source.replace(old, new)
        notebook.cells = notebook.cells[:cells]
        nbformat.write(notebook, tmp_path / "edited.ipynb")
        execute(tmp_path / "edited.ipynb", tmp_path / "executed.ipynb", {"out": str(book_copy)})
        return texts(tmp_path / "executed.ipynb")

    return run


def texts(path):
    outputs = [output for cell in nbformat.read(path, 4).cells for output in cell.get("outputs", [])]
    return [output.get("text") or output.data["text/plain"] for output in outputs]


def the_one(found, part):
    return next(text for text in found if part in text)


@pytest.mark.parametrize("path", sorted(NOTEBOOKS.glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_have_their_parameters_in_one_cell_and_no_outputs(path):
    code = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert sum("parameters" in cell.metadata.get("tags", []) for cell in code) == 1
    assert not any(cell.outputs for cell in code)


def test_another_conformal_score_gives_other_sets(book, edited):
    before = texts(book / "notebooks" / "conformal.ipynb")
    after = edited("conformal", "return 1 - p", "return np.zeros_like(p)", cells=15)
    assert "The coverage is 1.000, with 3.00 grades in a set" in the_one(after, "The coverage is")
    assert "with 3.00 grades" not in the_one(before, "The coverage is")
    method, *values = the_one(after, "empty_rate").splitlines()[2].split()
    assert (method, list(map(float, values))) == ("score", [1, 3, 0])


def test_other_weights_give_another_learning_curve(book, edited):
    before = texts(book / "notebooks" / "training.ipynb")
    after = edited("training", "[2**grade for grade in range(len(grades))]", "[1, 4, 64]")
    assert the_one(after, "training loss") != the_one(before, "training loss")
    assert "weighted [1, 4, 64]" in the_one(after, "A small ConvNeXt")


def test_figure_17_is_restyled_in_its_cell_and_the_finished_run_stays_as_it_is(book, book_copy, edited):
    def magenta(folder):
        pixels = np.asarray(Image.open(folder / "figures" / "figure_17.png").convert("RGB"))
        return (pixels == (255, 0, 255)).all(axis=2).sum()

    edited("anatomy", "line = look.line(name)", 'line = look.line(name) | {"color": "magenta"}')
    assert (magenta(book_copy), magenta(book_copy / "drafts") > 100) == (0, True)
    assert (book_copy / "html" / "anatomy.html").read_bytes() == (book / "html" / "anatomy.html").read_bytes()


def test_settings_change_a_chapter_that_is_run_by_hand(book_copy, edited):
    edited("summary", "settings = []", 'settings = ["evaluation.resamples=7"]', cells=6)
    ours, built = (pd.read_csv(folder / "tables" / "metrics.csv") for folder in (book_copy / "drafts", book_copy))
    assert ours.value.equals(built.value)
    assert not ours.low.equals(built.low)


def test_the_default_run_is_found_from_wherever_the_kernel_starts(book, tmp_path, monkeypatch):
    checkout = tmp_path / "checkout"
    for folder in (checkout / "runs", checkout / "notebooks", tmp_path / "elsewhere"):
        folder.mkdir(parents=True)
    (checkout / "runs" / "demo").symlink_to(book)
    monkeypatch.setattr(opening, "CHECKOUT", checkout)
    for folder in (checkout, checkout / "notebooks", tmp_path / "elsewhere"):
        monkeypatch.chdir(folder)
        run = open_run("runs/demo")
        assert (run.out.resolve(), run.predictions.models) == (book, ["ConvNeXt", "ConvNeXt-3D"])
    assert list((checkout / "notebooks").iterdir()) == list((tmp_path / "elsewhere").iterdir()) == []
    with pytest.raises(InputError, match="runs/cpu: no finished run was found"):
        open_run("runs/cpu")


def test_a_downloaded_notebook_runs_as_it_is(book, tab, tmp_path):
    tab.goto((book / "html" / "ordinal.html").as_uri())
    with tab.expect_download() as download:
        tab.get_by_role("link", name="Download this notebook").click()
    (tmp_path / "Downloads").mkdir()
    download.value.save_as(tmp_path / "Downloads" / "ordinal.ipynb")
    (tmp_path / book.name).symlink_to(book)

    path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = ["papermill", "ordinal.ipynb", "again.ipynb"]
    subprocess.run(command, cwd=tmp_path / "Downloads", env=os.environ | path, check=True, capture_output=True)
    assert texts(tmp_path / "Downloads" / "again.ipynb") == texts(book / "notebooks" / "ordinal.ipynb")


def test_every_chapter_of_the_analysis_checks_its_lesson_against_the_library():
    for chapter in chapters_of("book"):
        if chapter.stage != "closing" and chapter.name != "summary":
            assert "assert" in chapter.source.read_text(encoding="utf-8"), chapter.name


def test_an_unknown_notebook_parameter_is_an_error(execute, tmp_path):
    with pytest.raises(InputError, match=r"no parameter 'lables'\. Did you mean 'labels'"):
        execute(NOTEBOOKS / "summary.ipynb", tmp_path / "o.ipynb", {"lables": "x", "out": str(tmp_path)})


def test_a_failed_notebook_names_its_cell_and_keeps_its_outputs_in_order(execute, tmp_path):
    notebook = nbformat.read(NOTEBOOKS / "summary.ipynb", 4)
    notebook.cells = [nbformat.v4.new_code_cell(code) for code in ("print(1); display(2); print(3); 4", "y = 1 / 0")]
    nbformat.write(notebook, tmp_path / "bad.ipynb")
    with pytest.raises(StageError, match=r"bad.ipynb failed in cell In \[2\], `y = 1 / 0`: ZeroDivisionError"):
        execute(tmp_path / "bad.ipynb", tmp_path / "o.ipynb", {})
    outputs = next(cell for cell in nbformat.read(tmp_path / "o.ipynb", 4).cells if cell.cell_type == "code").outputs
    assert [output.get("text") or output.data["text/plain"] for output in outputs] == ["1\n", "2", "3\n", "4"]
