"""A table as people save it gives the clean file's result, or an error that names the cause."""

import datetime
import unicodedata

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL
from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions
from lumbarlib.predictions.columns import named_column

REPORT = "Mild bulge, no stenosis, stable, as before, see prior, L4/L5, 2, 3\nFacets, discs, cord, conus, 4, 5, 6, 7"


@pytest.fixture
def table(make_table):
    table = make_table(30, conditions=[CANAL]).round(6)
    return table.assign(study_id="s" + table.study_id.astype(str), site=np.repeat(["Zürich", "Bern"], 75))


def read_text(tmp_path, text, **options):
    (tmp_path / "model.csv").write_text(text, encoding="utf-8", newline="")
    return read_predictions(tmp_path / "model.csv", **options)


def read_workbook(tmp_path, worksheets, merged_ranges=(), hidden=()):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, cells in worksheets.items():
        worksheet = workbook.create_sheet(name)
        worksheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in [list(cells.columns), *cells.to_numpy().tolist()]:
            worksheet.append(row)
    for cell_range in merged_ranges:
        workbook.worksheets[0].merge_cells(cell_range)
    workbook.save(tmp_path / "model.xlsx")
    return read_predictions(tmp_path / "model.xlsx")


def assert_same_result(predictions, table):
    expected = read_predictions(table).table
    pd.testing.assert_frame_equal(predictions.table[expected.columns], expected)


@pytest.mark.parametrize("seed", range(12))
def test_unpaired_quotes_never_remove_rows(tmp_path, table, seed):
    rng = np.random.default_rng(seed)
    table.insert(rng.integers(table.shape[1] + 1), "note", "")
    first = rng.integers(100)
    table.loc[first, "note"] = "@severe stenosis"
    table.loc[first + rng.choice([1, 2, 40]), "note"] = rng.choice(["as before@", "@stable", "no quote"])
    text = table.to_csv(index=False, sep=",;\t"[seed % 3], lineterminator=["\n", "\r\n"][seed % 2])
    with pytest.raises(InputError, match=rf"line {first + 2}: an unpaired quot|quotation mark in line {first + 2}\."):
        read_text(tmp_path, text.replace("@", '"'))


@pytest.mark.parametrize("index", [0, 3, 8])
def test_a_quoted_report_with_line_breaks_is_one_cell(tmp_path, table, index):
    table.insert(index, "report", REPORT)
    assert_same_result(read_text(tmp_path, table.to_csv(index=False)), table)


def test_line_breaks_in_the_header_are_white_space(tmp_path, table):
    renamed = table.rename(columns={"study_id": "Study\nID", "label": "Ground\ntruth"})
    assert_same_result(read_workbook(tmp_path, {"data": renamed}), table)
    assert_same_result(read_text(tmp_path, '"Results, final\n\n' + renamed.to_csv(index=False, sep=";")), table)
    with pytest.raises(InputError, match=r"row 5: Ground truth \(read as label\) 'x'"):
        read_text(tmp_path, "Title\n\n\n" + renamed.assign(**{"Ground\ntruth": "x"}).to_csv(index=False))


def test_concatenated_files_are_one_table(tmp_path, table):
    assert_same_result(read_text(tmp_path, table[:50].to_csv(index=False) + table[50:].to_csv(index=False)), table)


@pytest.mark.parametrize("extra", [{}, {"is_sure": True}, {"is_sure": [True, False] * 10, "part": "disc"}])
def test_a_header_of_unknown_names_is_listed(tmp_path, extra):
    grades = np.arange(20) % 3
    table = pd.DataFrame({"scan_path": [f"s{i}.png" for i in range(20)], "expert": grades, "net": grades, **extra})
    text = "Export, today\n" + table.to_csv(index=False)
    with pytest.raises(InputError, match=r"--column .* columns are: scan_path, expert, net"):
        read_text(tmp_path, text)
    assert list(read_text(tmp_path, text, columns={"label": "expert", "predicted": "net"}).table.label) == list(grades)


def test_a_binary_file_is_named_as_such(tmp_path):
    (tmp_path / "model.xls").write_bytes(bytes.fromhex("d0cf11e0a1b11ae1") + bytes(100))
    with pytest.raises(InputError, match=r"binary file. Save it as CSV"):
        read_predictions(tmp_path / "model.xls")


def test_merged_cells_apply_to_their_whole_range(tmp_path, table):
    merged_ranges = [*(f"A{row}:A{row + 4}" for row in range(2, 152, 5)), "B2:B151", "H2:H76", "H77:H151", "H1:I1"]
    assert_same_result(read_workbook(tmp_path, {"data": table}, merged_ranges), table)


def test_a_value_in_the_first_row_of_each_study_applies_to_the_study(tmp_path, table):
    sparse = table.assign(site=table.site.where(table.level == "L1/L2"), note=table.site.where(table.index == 0))
    predictions = read_text(tmp_path, sparse.to_csv(index=False))
    assert_same_result(predictions, table)
    assert predictions.table.note.count() == 1


@pytest.mark.parametrize("level", [datetime.datetime(2027, 4, 5), "05-Apr", "4/5/2027", "04. Mai", "Apr-05"])
def test_a_level_that_became_a_date_is_refused(tmp_path, table, level):
    with pytest.raises(InputError, match=r"row 5: level .* is a date"):
        read_workbook(tmp_path, {"data": table.astype({"level": object}).replace({"level": {"L4/L5": level}})})


def test_the_worksheet_with_the_table_is_selected_and_named(tmp_path, table):
    worksheets = {
        "Codebook": pd.DataFrame({"Variable": ["study_id", "label", "level"], "Meaning": ["study", "truth", "disc"]}),
        "Data": table,
        "Ages": pd.DataFrame({"study_id": ["s1000"], "age": [50]}),
        "Backup": table[:5],
    }
    predictions = read_workbook(tmp_path, worksheets, hidden=["Backup"])
    assert_same_result(predictions, table)
    assert predictions.notes[0].startswith("model.xlsx, sheet Data: used")
    with pytest.raises(InputError, match="sheets Data, Backup each hold a table"):
        read_workbook(tmp_path, worksheets | {"Backup": table.drop(columns="label")})


@pytest.mark.parametrize("respell", [str.upper, lambda text: unicodedata.normalize("NFD", text), " {} ".format])
def test_equal_text_in_two_spellings_is_one_id_or_group(table, respell):
    table = table.assign(study_id="é" + table.study_id, patient_id="ü" + table.study_id.str[:-1], model="modèle")
    table["condition"] = "sténose"
    respelled = table.copy()
    for column in ("study_id", "patient_id", "site", "model", "condition"):
        respelled.loc[table.level == "L3/L4", column] = table[column].map(respell)
    assert_same_result(read_predictions(respelled), table)
    other_model = table.assign(model="other", site=table.site.map(respell), study_id=table.study_id.map(respell))
    combined = read_predictions([table, other_model]).table
    assert (set(combined.site), combined.study_id.nunique()) == ({"Zürich", "Bern"}, 30)


def test_ids_that_differ_in_case_are_separate_only_if_all_findings_repeat(table):
    predictions = read_predictions(table.replace({"study_id": {"s1001": "S1000"}}))
    assert predictions.table.patient_id.nunique() == 30
    assert "only in letter case" in predictions.notes[-1]
    with pytest.raises(InputError, match="duplicate of row 0"):
        read_predictions(pd.concat([table, table[:1].assign(study_id="S1000")]))


@pytest.mark.parametrize(
    ("text", "expected"), [(">89", 90), ("90+", 90), ("≥ 90", 90), ("<18", 17), ("045Y", 45), ("unknown", np.nan)]
)
def test_a_censored_age_leaves_the_column_numeric(table, text, expected):
    ages = np.repeat([text, *map(str, range(30, 88, 2))], 5)
    rows = read_predictions(table.assign(age=ages)).table
    assert named_column("age", rows, "--by").numbers(rows)[0] == pytest.approx(expected, nan_ok=True)
    assert named_column("age", rows, "--by").groups(rows).nunique() <= 5


@pytest.mark.parametrize(
    ("text", "option", "message"), [("fifty", "age", "not a number.*age:each"), (">89", "age:50,95", "edge 95")]
)
def test_an_age_without_a_band_is_refused(table, text, option, message):
    rows = read_predictions(table.assign(age=np.repeat([text, *map(str, range(30, 88, 2))], 5))).table
    with pytest.raises(InputError, match=message):
        named_column(option, rows, "--by").groups(rows)
