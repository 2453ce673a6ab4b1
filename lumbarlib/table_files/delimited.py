"""Parse text that is separated by commas, semicolons, tabs or vertical bars."""

import csv
import io
import re
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.errors import InputError
from lumbarlib.table_files.header import MAX_HEADER_ROW, ExpectedColumns, Header, compute_pattern, find_header

_SEPARATORS = ",;\t|"
_LINE_BREAK = r"\r\n|\r|\n"
_MAX_HEADER_CHARACTERS = 4 << 20
_PATTERN_SAMPLE_ROWS = 1000


def _parse_record(lines: list[str], separator: str) -> tuple[list[str], int]:
    """The cells of the record that starts at the first of `lines`, and the number of lines that it spans."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return next(reader, []), reader.line_num


def _has_row_patterns(line: str, separator: str, column_patterns: list[set[str]]) -> bool:
    """Whether a line, read without quoting, has the cells of a whole table row."""
    cells = line.replace('"', "").split(separator)
    if 2 * len(cells) <= len(column_patterns):
        return False
    pairs = zip(cells, column_patterns, strict=False)
    matches = [compute_pattern(cell) in patterns for cell, patterns in pairs if cell.strip()]
    return sum(matches) >= max(2, len(matches) // 2 + 1)


def _check_quoted_line_breaks(path: Path, content: bytes, cells: pd.DataFrame, separator: str) -> None:
    """Refuse a record that spans several table rows, which is the effect of two unpaired quotation marks.

    `cells` has a row for each record of `content`.
    """
    if b'"' not in content:
        return
    break_counts = np.zeros(len(cells), int)
    for _, column in cells.items():
        if column.str.contains(_LINE_BREAK).any():
            break_counts += column.str.count(_LINE_BREAK).to_numpy(int)
    if not break_counts.any():
        return
    lines = content.splitlines()
    starts = np.arange(len(cells)) + break_counts.cumsum() - break_counts
    column_patterns = [set(map(compute_pattern, column)) for _, column in cells[:_PATTERN_SAMPLE_ROWS].items()]
    for index in np.flatnonzero(break_counts):
        start, stop = starts[index], starts[index] + break_counts[index] + 1
        row_count = sum(_has_row_patterns(line.decode(), separator, column_patterns) for line in lines[start:stop])
        if row_count > 1:
            raise InputError(
                f"{path}, line {start + 1}: an unpaired quotation mark opens a cell that ends in line "
                f"{stop}, which joins {row_count:,} rows into one. Remove or close it."
            )


def _describe_unpaired_quote(content: bytes) -> str:
    for number, line in enumerate(content.splitlines(), 1):
        if line.count(b'"') % 2:
            return f", and the unpaired quotation mark in line {number}"
    return ""


def parse_delimited(
    path: Path, text: str, expected: ExpectedColumns, max_rows: int
) -> tuple[Header, pd.DataFrame] | None:
    """The header of `text` and the cells of at most `max_rows` rows below it, or None if it has no header.

    `path` is the file that error messages name.
    """
    lines = list(islice(io.StringIO(text[:_MAX_HEADER_CHARACTERS], None), MAX_HEADER_ROW))
    headers = {}
    for separator in _SEPARATORS:
        if any(separator in line for line in lines):
            rows = [_parse_record(lines[start:], separator)[0] for start in range(len(lines))]
            if header := find_header(rows, expected):
                headers[separator] = header
    if not headers:
        return None
    separator, header = max(headers.items(), key=lambda item: (item[1].rank, -item[1].row_index))

    skipped_count = header.row_index + _parse_record(lines[header.row_index :], separator)[1]
    text = "".join(re.split(_LINE_BREAK, text, maxsplit=skipped_count)[skipped_count:])
    # Skipped lines are passed as empty rows, so that the parser's line numbers are the file's.
    empty_rows = separator * (len(header.names) - 1) + "\n" * skipped_count
    content = (empty_rows + text).encode()
    del text  # up to 256 MiB that would add to the parser's peak memory
    try:
        cells = pd.read_csv(
            io.BytesIO(content),
            sep=separator,
            header=None,
            dtype=str,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            nrows=skipped_count + max_rows,
        )
    except pd.errors.ParserError as error:
        remedy = f"Check its separators{_describe_unpaired_quote(content)}"
        raise InputError(f"{path}: not a readable table ({str(error).strip()}). {remedy}.") from None
    cells = cells.fillna("")
    _check_quoted_line_breaks(path, content, cells, separator)
    return header, cells.iloc[skipped_count:]
