"""The grades of several readers: read from their columns, and merged into a consensus."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import slug
from lumbarlib.data.labels import (
    ENOUGH_TO_EXPECT_GRADE_0,
    FINDING,
    finding_keys,
    looks_one_based,
    read_label_sheet,
    ungraded_codes,
    with_all_keys,
)
from lumbarlib.data.layouts import BARE, open_table
from lumbarlib.data.scales import EMPTY, Scale, read_grades
from lumbarlib.errors import InputError, suggestion
from lumbarlib.params import InputParams
from lumbarlib.tables import Sheet

_PREFIX = "reader:"  # no column of a user's has a colon, once its name is tidied
_LABEL_COLUMNS = ("label", BARE, "grade")


def reader_columns(table: pd.DataFrame) -> dict[str, str]:
    """The column of each reader, by the reader's name. In `Predictions.table` it holds -1 where there is no grade."""
    return {column.removeprefix(_PREFIX): column for column in table.columns if column.startswith(_PREFIX)}


def with_readers_marked(sheet: Sheet, readers: Sequence[str]) -> Sheet:
    """Name the readers' columns so that nothing mistakes them for scores. One of them may be the label as well."""
    for name in readers:
        column = sheet.column_headed(name) or slug(name)
        if column == "label" and column in sheet:
            cells = sheet.cells.assign(**{_PREFIX + name: sheet.cells.label})
            sheet = sheet.holding(cells, {_PREFIX + name: sheet.header("label")})
        else:
            sheet = sheet.renamed({column: _PREFIX + name})
    return sheet


def read_labels_or_readers(path: Path, options: InputParams) -> tuple[Sheet, pd.DataFrame]:
    """As `read_label_sheet`, but a file that has readers' grades needs no label."""
    if options.readers:
        sheet = with_readers_marked(with_all_keys(open_table(path, options).sheet), options.readers)
        if reader_columns(sheet.cells) and not any(column in sheet for column in _LABEL_COLUMNS):
            keys = finding_keys(sheet)
            sheet.refuse_repeats(keys, "Keep one row for each finding, with a column for each reader.")
            return sheet.holding(sheet.cells.assign(label=""), {"label": ""}), keys
    sheet, keys = read_label_sheet(path, options)
    return with_readers_marked(sheet, options.readers), keys


def require_readers(sheets: Sequence[Sheet], readers: Sequence[str]) -> None:
    for name in readers:
        if not any(_PREFIX + name in sheet for sheet in sheets):
            headers = [header for sheet in sheets for header in sheet.original]
            raise InputError(f"--readers {name}: no such column. {suggestion(name, headers)}")


def _grades_in(
    sheet: Sheet, keys: pd.DataFrame, scales: Mapping[str, Scale], options: InputParams, first: int | None
) -> pd.DataFrame:
    """The keys of a file's rows, with the grade of each reader that it has, or NaN."""
    found = keys[FINDING].copy()
    for column in reader_columns(sheet.cells).values():
        grades = read_grades(sheet, column, keys.condition, scales, first or 0, ungraded_codes(options))
        if first is None and looks_one_based(sheet, column, grades, keys.condition, scales, ENOUGH_TO_EXPECT_GRADE_0):
            remedy = "Say which with --first-grade 1 or --first-grade 0, or declare them, as in --scale 1,2,3"
            raise sheet.error(f"no grade of {sheet.header(column)} is 0, so they may be 1-based. {remedy}.")
        found[column] = grades.where(grades >= 0)
    return found


def read_panel(
    files: Sequence[tuple[Sheet, pd.DataFrame]], scales: Mapping[str, Scale], options: InputParams, first: int | None
) -> pd.DataFrame:
    """A row for each finding that any reader graded, in any of the files, with NaN for those who did not.

    `first` is the number of the lowest grade, where that is known.
    """
    rows = pd.concat(_grades_in(sheet, keys, scales, options, first) for sheet, keys in files)
    of_findings = rows.groupby(FINDING, sort=False)[[_PREFIX + name for name in options.readers]]
    lowest, highest = of_findings.min(), of_findings.max()
    for name, column in reader_columns(lowest).items():
        if (differs := lowest[column] < highest[column]).any():
            raise InputError(f"--readers {name}: has two grades for {', '.join(differs.idxmax())}. Keep one.")
    return lowest.dropna(how="all").reset_index()


def consensus(grades: np.ndarray) -> np.ndarray:
    """The median of each row of (findings, readers) grades, in which -1 is a gap. Half a grade is rounded up.

    >>> consensus(np.array([[0, 0, 2], [0, 1, -1], [0, 2, -1], [-1, -1, -1]]))
    array([ 0,  1,  1, -1])
    """
    median = pd.DataFrame(np.where(grades >= 0, grades, np.nan)).median(axis=1)
    return np.ceil(median).fillna(EMPTY).to_numpy(int)


def _is_adjudication(is_labelled: np.ndarray, is_unanimous: np.ndarray) -> bool:
    """Whether the label is filled over twice as often where readers disagree as where they agree.

    Both (findings,) arrays are about the findings that several readers graded.
    """
    if is_unanimous.all() or not is_unanimous.any():
        return False
    return bool(is_labelled[~is_unanimous].mean() > 2 * is_labelled[is_unanimous].mean())


def complete_adjudication(label: np.ndarray, grades: np.ndarray) -> np.ndarray:
    """(findings,) labels in which, if they only settle disagreements, each `EMPTY` one is the readers' majority grade.

    Otherwise the reference would cover only the hardest findings. A finding without a majority stays `EMPTY`.

    >>> complete_adjudication(np.array([-1, 2, -1]), np.array([[0, 0], [1, 2], [0, 1]]))
    array([ 0,  2, -1])
    """
    median = consensus(grades)
    reader_count = (grades >= 0).sum(axis=1)
    vote_count = ((grades >= 0) & (grades == median[:, None])).sum(axis=1)  # a grade with a majority is the median
    has_several_readers = reader_count >= 2
    if not _is_adjudication((label != EMPTY)[has_several_readers], (vote_count == reader_count)[has_several_readers]):
        return label
    return np.where((label == EMPTY) & (2 * vote_count > reader_count), median, label)


def with_panel(table: pd.DataFrame, panel: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Give each row its readers' grades and its reference grade. Also returns a note on what the reference is."""
    columns = reader_columns(panel)
    grades = table[FINDING].merge(panel, how="left", on=FINDING)[list(columns.values())].fillna(EMPTY).to_numpy(int)
    table = table.assign(**dict(zip(columns.values(), grades.T, strict=True)))
    readers = f"Readers: {', '.join(columns)}."
    if (table.label == EMPTY).all():
        return table.assign(label=consensus(grades)), f"{readers} The reference is their median, rounded up."
    label = complete_adjudication(table.label.to_numpy(), grades)
    if completed_count := len(table.loc[label != table.label, FINDING].drop_duplicates()):
        note = (
            f"{readers} The label is filled mainly where they disagree, so the reference is the label or, for "
            f"{completed_count:,} findings without one, their majority grade."
        )
        return table.assign(label=label), note
    return table, f"{readers} The reference is the label."
