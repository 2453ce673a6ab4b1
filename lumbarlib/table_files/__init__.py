"""Tables as people save them: the one reader of users' files."""

import csv
import gzip
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from pyarrow.parquet import read_metadata

from lumbarlib.errors import InputError
from lumbarlib.table_files.delimited import parse_delimited
from lumbarlib.table_files.header import ExpectedColumns, Header
from lumbarlib.tables import Sheet, as_sheet

MAX_BYTES, MAX_ROWS = 256 << 20, 1_000_000
_BINARY_CHECK_CHARACTERS = 64


def read_sheet(path: Path, key_columns: Collection[str], hints: Collection[str] = ()) -> Sheet:
    """Read Parquet, Excel, or text that may be gzipped.

    Parameters
    ----------
    key_columns, hints : the column names that identify the header; see `ExpectedColumns`
    """
    expected = ExpectedColumns(frozenset(key_columns), frozenset(hints))
    try:
        _check_size(path, path.stat().st_size)
        if path.suffix.lower() == ".parquet":
            return as_sheet(str(path), _read_parquet(path))
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            return _read_workbook(path, expected)
        return _read_delimited(path, expected)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}. Give the path of a readable table.") from None
    except (ValueError, KeyError, EOFError, ParseError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a readable table ({str(error).strip()}). Export it again.") from None


def _check_size(path: Path, size: int = 0, rows: int = 0) -> None:
    if size > MAX_BYTES or rows > MAX_ROWS:
        raise InputError(
            f"{path}: larger than the limit of {MAX_BYTES >> 20} MiB or {MAX_ROWS:,} rows. Split it by model."
        )


def _read_parquet(path: Path) -> pd.DataFrame:
    _check_size(path, rows=read_metadata(path).num_rows)
    frame = pd.read_parquet(path)
    frame = frame.reset_index(drop=frame.index.names == [None])
    for column in frame.columns[frame.dtypes == "object"]:  # a list of scores in one cell, as text files have it
        frame[column] = frame[column].map(lambda cell: str(cell.tolist()) if isinstance(cell, np.ndarray) else cell)
    return frame.set_axis(frame.index + 1)


def _read_text(path: Path) -> str:
    """UTF-8, or UTF-16 and Windows-1252 as Excel saves them."""
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    _check_size(path, len(content))
    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text[:_BINARY_CHECK_CHARACTERS]:
        raise InputError(f"{path}: is a binary file. Save it as CSV, or as a workbook with the extension .xlsx.")
    return text


def _read_delimited(path: Path, expected: ExpectedColumns) -> Sheet:
    parsed = parse_delimited(path, _read_text(path), expected, MAX_ROWS + 1)
    if parsed is None:
        keys = " or ".join(sorted(expected.keys))
        raise InputError(f"{path}: no header with a {keys} column, separated by commas, semicolons or tabs.")
    return _build_sheet(path, *parsed)


def _read_workbook(path: Path, expected: ExpectedColumns) -> Sheet:
    from lumbarlib.table_files.workbook import select_worksheet  # imported late, since openpyxl slows every command

    with zipfile.ZipFile(path) as archive:
        _check_size(path, sum(part.file_size for part in archive.infolist()))
    selection = select_worksheet(path, expected)
    if selection is None:
        raise InputError(f"{path}: no header with a {' or '.join(sorted(expected.keys))} column on any sheet.")
    worksheet, ignored_names = selection
    sheet = _build_sheet(path, worksheet.header, worksheet.extract_body())
    return replace(sheet, worksheet=worksheet.name if ignored_names else "")


def _build_sheet(path: Path, header: Header, body: pd.DataFrame) -> Sheet:
    """Name and number the cells below a header, and drop empty rows and repetitions of the header."""
    _check_size(path, rows=len(body))
    is_empty, is_header = np.ones(len(body), bool), np.ones(len(body), bool)
    for name, (_, column) in zip(header.names, body.items(), strict=True):
        if is_empty.any() or is_header.any():
            stripped = column.str.strip()
            is_empty &= (stripped == "").to_numpy()
            is_header &= (stripped == name.strip()).to_numpy()
    first_row = header.row_index + 2
    cells = body.set_axis(header.names, axis=1).set_axis(pd.RangeIndex(first_row, first_row + len(body)))
    return as_sheet(str(path), cells[~(is_empty | is_header)])
