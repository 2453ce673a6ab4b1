"""Read the table in an Excel workbook as it is displayed."""

import re
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet.cell_range import CellRange

from lumbarlib.anatomy import slug
from lumbarlib.errors import InputError
from lumbarlib.table_files.header import MAX_HEADER_ROW, ExpectedColumns, Header, find_header

_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')  # openpyxl's read-only mode skips these


@dataclass(frozen=True)
class Worksheet:
    """A worksheet that has a header. `grid` holds all of its cells as text, from A1 on."""

    name: str
    grid: pd.DataFrame
    header: Header
    merged_ranges: list[CellRange]
    is_visible: bool

    def extract_body(self) -> pd.DataFrame:
        """The rows below the header, with the value of a merged range in each of its cells."""
        values = self.grid.to_numpy(object, copy=True)
        for merged in self.merged_ranges:
            cells = values[merged.min_row - 1 : merged.max_row, merged.min_col - 1 : merged.max_col]
            if cells.size and merged.min_row - 1 > self.header.row_index:
                cells[:] = cells[0, 0]
        return pd.DataFrame(values[self.header.row_index + 1 :], dtype=str)


def _is_codebook(worksheet: Worksheet, expected: ExpectedColumns) -> bool:
    """Whether one column lists more of the expected column names than the header has."""
    columns = worksheet.grid[:MAX_HEADER_ROW].to_numpy().T
    return max(len(expected.select_known(column)) for column in columns) > max(worksheet.header.known_count, 1)


def _read_worksheets(path: Path, expected: ExpectedColumns) -> list[Worksheet]:
    reader = ExcelReader(path, read_only=True, data_only=True, keep_links=False)
    reader.read()
    worksheets = []
    with pd.ExcelFile(reader.wb, engine="openpyxl") as workbook:
        grids = pd.read_excel(workbook, sheet_name=None, header=None, dtype=str, na_filter=False)
        for properties, relationship in reader.parser.find_sheets():
            grid = grids.get(properties.name, pd.DataFrame()).fillna("")
            if header := find_header(grid[:MAX_HEADER_ROW].to_numpy().tolist(), expected):
                references = _MERGED_RANGE.findall(reader.archive.read(relationship.target))
                merged_ranges = [CellRange(reference.decode()) for reference in references]
                is_visible = properties.state == "visible"
                worksheets.append(Worksheet(properties.name, grid, header, merged_ranges, is_visible))
    return worksheets


def select_worksheet(path: Path, expected: ExpectedColumns) -> tuple[Worksheet, list[str]] | None:
    """The worksheet that holds the table and the names of the others that have a header, or None if none has one.

    Raises
    ------
    InputError : if another worksheet is as plausible, or has more than half of the same columns
    """
    worksheets = _read_worksheets(path, expected)
    candidates = [worksheet for worksheet in worksheets if not _is_codebook(worksheet, expected)] or worksheets
    candidates = [worksheet for worksheet in candidates if worksheet.header.known_count] or candidates
    candidates = [worksheet for worksheet in candidates if worksheet.is_visible] or candidates
    if not candidates:
        return None
    selected = max(candidates, key=lambda worksheet: (worksheet.header.known_count, worksheet.header.name_count))
    columns = set(map(slug, selected.header.names)) - {""}
    alternatives = [
        worksheet.name
        for worksheet in candidates
        if worksheet.header.known_count == selected.header.known_count
        or 2 * len(columns.intersection(map(slug, worksheet.header.names))) > len(columns)
    ]
    if len(alternatives) > 1:
        raise InputError(
            f"{path}: the sheets {', '.join(alternatives)} each hold a table. Save the right one by itself."
        )
    return selected, [worksheet.name for worksheet in worksheets if worksheet is not selected]
