"""A hospital's exports and sheet, made from the phantom, with the files that the manual's page shows."""

import re
import shutil

import nbformat
import pandas as pd
import pytest

from lumbarlib.anatomy import CONDITIONS, LEVELS, slug
from lumbarlib.sources import ROOT


@pytest.fixture(scope="session")
def page():
    """The code blocks of the manual's page, by their language."""
    text = (ROOT / "book" / "own_cohort.md").read_text(encoding="utf-8")
    return lambda language: re.findall(rf"```{language}\n(.*?)```", text, re.S)


@pytest.fixture(scope="session")
def grades(phantom):
    """The hospital's sheet for ten clean studies. The first two are of one patient."""
    canal, left, right = (slug(name) for name in list(CONDITIONS)[:3])
    rows = []
    for i, study in enumerate(pd.read_csv(phantom / "train.csv").head(10).to_dict("records")):
        for level in LEVELS:
            grade = {name: study[f"{name}_{slug(level)}"] for name in (canal, left, right)}
            rows.append(
                {
                    "Accession": f"A{i:03}",
                    "MRN": 100 + max(i, 1),
                    "Level": level.replace("/L", "-").replace("/", "-"),
                    "Canal": grade[canal].removeprefix("Normal/").lower(),
                    "Left foramen": "no" if grade[left] == "Normal/Mild" else "yes",
                    "Right foramen": "no" if grade[right] == "Normal/Mild" else "yes",
                    "Site": "North" if i >= 8 else "South",
                }
            )
    return pd.DataFrame(rows)


@pytest.fixture(scope="session")
def workplace(phantom, grades, page, tmp_path_factory):
    """A folder with `hospital/`, `cohort.yml`, `models.ipynb` and `new_patient.zip`."""
    folder = tmp_path_factory.mktemp("workplace")
    exports = folder / "hospital" / "exports"
    exports.mkdir(parents=True)
    studies = [phantom / "train_images" / str(name) for name in pd.read_csv(phantom / "train.csv").study_id[:11]]
    for i, study in enumerate(studies[:10]):
        if i % 5:
            shutil.copytree(study, exports / f"A{i:03}")
        else:
            shutil.make_archive(exports / f"A{i:03}", "zip", study)
    shutil.make_archive(folder / "new_patient", "zip", studies[10])
    grades.to_excel(folder / "hospital" / "grades.xlsx", index=False, startrow=2)
    (folder / "cohort.yml").write_text(page("yaml")[0])
    cells = ["%time 1 + 1", page("python")[0], "raise SystemExit('only the model is to be run')"]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbformat.write(notebook, folder / "models.ipynb")
    return folder
