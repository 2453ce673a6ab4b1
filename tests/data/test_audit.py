import shutil

import pydicom
import pytest

from lumbarlib.cli import main
from lumbarlib.data import census, rsna
from lumbarlib.data.audit import audit_cohort
from lumbarlib.data.cohort import IMAGES
from lumbarlib.data.dataset import prepare
from lumbarlib.data.phantom import QUIRKS, write_phantom
from lumbarlib.errors import InputError
from lumbarlib.params import Params


@pytest.fixture
def tables(phantom, tmp_path):
    for path in phantom.glob("*.csv"):
        shutil.copy(path, tmp_path)
    return tmp_path


@pytest.mark.parametrize("quirk", QUIRKS)
def test_each_quirk_is_found_in_its_study_and_in_no_clean_one(dataset, quirk):
    studies, problems = sorted(dataset.cohort.labels.study_id.unique()), dataset.audit.problems
    found_in = set(problems.study_id[problems.problem == quirk])
    assert studies[-1 - QUIRKS.index(quirk)] in found_in
    assert not found_in & set(studies[: -len(QUIRKS)])


def test_the_counts_add_up(dataset):
    audit = dataset.audit
    assert audit.problems.excluded.sum() + len(audit.usable) == 25 * dataset.cohort.labels.study_id.nunique()
    assert census.accounting(audit).set_index("outcome").All.to_dict() == {
        **{"corrupt_file": 5, "label_without_point": 31, "missing_file": 5, "missing_label": 2},
        **{"point_near_origin": 1, "sides_swapped": 10, "usable": 946, "total": 1000},
    }


def test_the_tables_alone_show_their_own_problems(tables):
    counts = audit_cohort(rsna.read_cohort(tables)).problems.problem.value_counts()
    wanted = {"missing_label": 2, "point_without_label": 1, "point_near_origin": 1, "sides_swapped": 10, "no_points": 1}
    assert counts[list(wanted)].to_dict() == wanted


def test_tables_as_a_spreadsheet_saves_them(tables, dataset):
    for name in (rsna.LABELS, rsna.POINTS, rsna.SERIES):
        text = (tables / name).read_text().upper().replace(",", ";").replace(".", ",")
        (tables / name).write_text("\ufeffMy cohort;;\n\n" + text + ";;\n", newline="\r\n")
    cohort = rsna.read_cohort(tables)
    assert cohort.labels.equals(dataset.cohort.labels)
    assert cohort.points.equals(dataset.cohort.points)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (rsna.LABELS, "Moderate", "Moderat", r"train.csv, row \d+: label 'Moderat' is an unknown grade"),
        (rsna.POINTS, "L1/L2", "L9/L2", "row 2: unknown level"),
        (rsna.POINTS, ",x,", ",ex,", "no column named x"),
        (rsna.SERIES, "\n1000", "\n../1000", "cannot be the name of a folder"),
    ],
)
def test_a_bad_table_is_named(tables, name, old, new, message):
    (tables / name).write_text((tables / name).read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        rsna.read_cohort(tables)


def test_header_identifiers_reach_no_output_and_changed_data_is_noticed(tmp_path):
    write_phantom(root := tmp_path / "data", 3)
    before = prepare(root, tmp_path / "store", Params())
    for i, path in enumerate(sorted(root.rglob("7.dcm"))):
        image = pydicom.dcmread(path)
        image.PatientName = image.PatientID = image.SeriesDescription = "SECRET"
        image.save_as(path)
        if i % 2:
            path.write_bytes(path.read_bytes().replace(b"MONOCHROME2", b"SECRETSECRE"))
    after = prepare(root, tmp_path / "store", Params())
    assert "corrupt_file" in set(after.audit.problems.problem) - set(before.audit.problems.problem)
    assert "SECRET" not in after.audit.problems.to_csv()
    assert not any(b"SECRET" in path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())


def test_a_cohort_too_small_or_too_broken_to_train_on_is_still_audited(tmp_path):
    write_phantom(root := tmp_path / "data", 1)
    assert main(["audit", str(root), "--out", str(tmp_path / "out"), "--no-html"]) == 0
    shutil.rmtree(next((root / IMAGES).iterdir()))
    assert main(["audit", str(root), "--out", str(tmp_path / "out"), "--no-html"]) == 0
    assert (tmp_path / "out" / "tables" / "audit.csv").read_text().count("missing_file") == 25
