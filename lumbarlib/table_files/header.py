"""Find the header among the first rows of a table, which can have a title or export details above it."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lumbarlib.anatomy import slug

MAX_HEADER_ROW = 50
type Row = Sequence[str]


@dataclass(frozen=True)
class ExpectedColumns:
    """The column names, as slugs, that identify a header.

    Attributes
    ----------
    keys : names that identify it with certainty
    hints : names that can also occur as values, such as `true`. Without hints, a header must have one of `keys`
    """

    keys: Collection[str]
    hints: Collection[str]

    def select_known(self, cells: Row) -> set[str]:
        """The distinct expected names among `cells`."""
        return {name for name in map(slug, cells) if name in self.keys or name in self.hints}


@dataclass(frozen=True)
class Header:
    """A candidate for the header.

    Attributes
    ----------
    row_index : its 0-based row
    names : its cells
    has_key : whether one of `names` is in `ExpectedColumns.keys`
    known_count : how many distinct `names` are expected ones
    name_count : how many distinct `names` start with a letter
    """

    row_index: int
    names: Row
    has_key: bool
    known_count: int
    name_count: int

    @property
    def rank(self) -> tuple[bool, int, int]:
        """Higher for a more plausible header."""
        return self.has_key, self.known_count, self.name_count


def compute_pattern(cell: str) -> str:
    """A cell with each run of letters replaced by `a` and each number by `0`. Cells of one column tend to share it.

    >>> [compute_pattern(cell) for cell in ("L4/L5", " 0.25", "scan_12.png")]
    ['a0/a0', '0', 'a_0.a']
    """
    without_numbers = re.sub(r"\d+([.,]\d+)?([eE][-+]?\d+)?", "0", cell.strip())
    return re.sub(r"[^\W\d_]+", "a", without_numbers)


def _is_data_row(row: Row, neighbours: Sequence[Row]) -> bool:
    """Whether most cells have the pattern of an adjacent row's, and one of those has a number or the same value."""
    filled_count = sum(bool(cell.strip()) for cell in row)
    for neighbour in neighbours:
        pairs = [(cell, other) for cell, other in zip(row, neighbour, strict=False) if cell.strip()]
        similar = [(cell, other) for cell, other in pairs if compute_pattern(cell) == compute_pattern(other)]
        if 2 * len(similar) > filled_count and any(cell == other or re.search(r"\d", cell) for cell, other in similar):
            return True
    return False


def find_header(rows: Sequence[Row], expected: ExpectedColumns) -> Header | None:
    """The first of `rows` with the highest `Header.rank`, or None if no row has two names."""
    candidates = []
    for index, row in enumerate(rows):
        names = set(map(slug, row)) - {""}
        has_key = not names.isdisjoint(expected.keys)
        if len(names) < 2 or not (has_key or expected.hints):
            continue
        known_count = sum(name in expected.keys or name in expected.hints for name in names)
        neighbours = [*rows[max(index - 1, 0) : index], *rows[index + 1 : index + 2]]
        if known_count and not has_key and _is_data_row(row, neighbours):
            known_count = 0
        name_count = sum(name[0].isalpha() for name in names)
        if known_count or name_count >= 2:
            candidates.append(Header(index, row, has_key, known_count, name_count))
    return max(candidates, key=lambda header: header.rank, default=None)
