"""Findings' keys and reference grades, from a table with one row per study (as RSNA's `train.csv`) or per finding."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import condition_name, level_name
from lumbarlib.data.layouts import BARE, open_table
from lumbarlib.data.scales import Scale, code_of, read_grades
from lumbarlib.data.scores import one_hot_grades, score_columns
from lumbarlib.params import InputParams
from lumbarlib.tables import Sheet, fold_text, identifier, unify_spellings

FINDING = ["study_id", "condition", "level"]
WITHOUT_COLUMN = {"condition": "finding", "level": "all"}  # what a table that lacks one of these is taken to hold
ENOUGH_TO_EXPECT_GRADE_0 = 30
_MONTH = r"(?:jan|feb|m[aä]r|mrz|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}([-/])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{{2,4}}|\d\d?[-. ]+{_MONTH}|{_MONTH}[- ]\d\d?)(?:[- T].*)?",
    re.IGNORECASE,
)


def _parse_condition(text: str) -> str:
    return condition_name(unicodedata.normalize("NFC", text))


def _parse_level(text: str) -> str:
    if _DATE.fullmatch(text):
        raise ValueError("is a date, which a spreadsheet makes of a level such as 4-5. Write the level as L4-5")
    return level_name(text)


def unify_ids(ids: pd.Series, other_keys: pd.DataFrame) -> pd.Series:
    """Give ids that differ only in letter case the spelling that comes first.

    Spellings that have exactly the same `other_keys`, such as the same findings, cannot be one id and are kept.

    >>> unify_ids(pd.Series(["a", "A", "b", "B"]), pd.DataFrame({"level": [1, 2, 1, 1]})).tolist()
    ['a', 'a', 'b', 'B']
    """
    unified = unify_spellings(ids)
    if unified is ids:
        return ids
    is_repeated = other_keys.assign(unified_id=unified.to_numpy()).duplicated(keep=False)
    is_distinct = is_repeated.groupby(unified.to_numpy()).transform("all").to_numpy()
    return ids.where(is_distinct, unified.to_numpy())


def finding_keys(sheet: Sheet) -> pd.DataFrame:
    """The study, condition and level of each row, in their usual spellings."""
    sheet.require(*FINDING)
    study_ids = sheet.parse("study_id", identifier)
    converters = {"condition": _parse_condition, "level": _parse_level}
    keys = pd.DataFrame({column: unify_names(sheet.parse(column, convert)) for column, convert in converters.items()})
    runs = {column: sheet.cells[column].to_numpy() for column in ("model", "run") if column in sheet}
    keys.insert(0, "study_id", unify_ids(study_ids, keys.assign(**runs)).array)
    return keys


def read_patient_ids(sheet: Sheet, study_ids: pd.Series) -> pd.Series:
    """Each row's patient in one spelling. Without a column that differs from the study's, that is `study_ids`."""
    if "patient_id" not in sheet or sheet.cells.patient_id.equals(sheet.cells.study_id):
        return study_ids
    return unify_spellings(sheet.parse("patient_id", identifier))


def with_all_keys(sheet: Sheet) -> Sheet:
    """A table without a condition or a level has one of each. One with patients and levels has a study a patient."""
    cells, headers = sheet.cells, {}
    if "study_id" not in sheet and "patient_id" in sheet:
        cells, headers = cells.assign(study_id=cells.patient_id), {"study_id": sheet.header("patient_id")}
    absent = {column: value for column, value in WITHOUT_COLUMN.items() if column not in sheet}
    return sheet.holding(cells.assign(**absent), headers | dict.fromkeys(absent, ""))


def unify_names(names: pd.Series) -> pd.Series:
    """Give names that differ only in case, Unicode normalisation form or separators the spelling that comes first."""
    return unify_spellings(names, lambda name: re.sub(r"[\s_/-]+", "_", fold_text(name)))


def _compute_id_key(text: str) -> str:
    folded = fold_text(text)
    return folded.lstrip("0") if folded.isdecimal() else folded


def matched_ids(of_each_file: Sequence[pd.Series]) -> list[pd.Series]:
    """Give ids that differ between files only in zeros, letter case or Unicode form the spelling that comes first.

    A spreadsheet turns 0007 into 7. Where one file has both, they are two ids, and stay as they are.

    >>> [list(ids) for ids in matched_ids([pd.Series(["0007", "8"]), pd.Series(["7", "8", "08"])])]
    [['0007', '8'], ['0007', '8', '08']]
    """
    spellings = [pd.Series(ids.dropna().unique(), dtype=str) for ids in of_each_file]
    keys = [ids.map(_compute_id_key) for ids in spellings]
    ambiguous = {key for of_file in keys for key in of_file[of_file.duplicated()]}
    first: dict[str, str] = {}
    matched = []
    for ids, spelt, of_file in zip(of_each_file, spellings, keys, strict=True):
        usual = {a: a if key in ambiguous else first.setdefault(key, a) for a, key in zip(spelt, of_file, strict=True)}
        matched.append(ids.map(usual))
    return matched


def read_label_sheet(path: Path, options: InputParams) -> tuple[Sheet, pd.DataFrame]:
    """A label file with one row per finding and the grade's text in `label`, and the keys of those rows."""
    sheet = with_all_keys(open_table(path, options).sheet)
    for name in (BARE, "grade"):
        if "label" not in sheet:
            sheet = sheet.renamed({name: "label"})
    if "label" not in sheet and (marks := score_columns(sheet)):
        cells = sheet.cells.drop(columns=marks.names).assign(label=one_hot_grades(sheet, marks).to_numpy())
        sheet = sheet.holding(cells, {"label": sheet.headers_of(marks.names)})
    sheet.require("label")
    keys = finding_keys(sheet)
    sheet.refuse_repeats(keys, "Keep one label for each finding.")
    return sheet, keys


def ungraded_codes(options: InputParams) -> set[str]:
    return set(map(code_of, options.ungraded))


def looks_one_based(
    sheet: Sheet, column: str, grades: pd.Series, conditions: pd.Series, scales: Mapping[str, Scale], enough: int
) -> bool:
    """Whether a column never has the number 0, among `enough` grades in all or among many of one condition.

    Scales that have numbers of their own leave no such doubt.
    """
    open_to_doubt = conditions.isin([name for name, scale in scales.items() if not scale.has_own_numbers]).to_numpy()
    is_number = sheet.parse(column, lambda text: code_of(text).isdecimal(), optional=True).eq(True).to_numpy()
    numbered = open_to_doubt & is_number & (grades >= 0).to_numpy()
    by_condition = pd.Series(grades.to_numpy()[numbered]).groupby(conditions.to_numpy()[numbered]).agg(["size", "min"])
    without_0 = by_condition["min"] > 0
    in_all = without_0.all() and numbered.sum() >= enough
    return bool(in_all or (without_0 & (by_condition["size"] >= ENOUGH_TO_EXPECT_GRADE_0)).any())


def read_reference(
    sheet: Sheet,
    conditions: pd.Series,
    scales: Mapping[str, Scale],
    options: InputParams,
    first: int | None,
    k_known: bool,
) -> pd.Series:
    """The `label` column as grades; see `read_grades`. Numbers that could as well be 1-based are refused."""
    grades = read_grades(sheet, "label", conditions, scales, first or 0, ungraded_codes(options))
    enough = ENOUGH_TO_EXPECT_GRADE_0 if k_known else 1
    if first is None and looks_one_based(sheet, "label", grades, conditions, scales, enough):
        remedy = "Say which with --first-grade 1 or --first-grade 0, or declare them, as in --scale 1,2,3"
        raise sheet.error(
            f"no label is 0, in some or all conditions, so grades may be 1-based. {remedy}.",
            grades.index[np.argmax(grades >= 0)],
        )
    return grades
