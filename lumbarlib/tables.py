"""A user's table with errors that name its row and column, and the one writer of CSV."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from lumbarlib.anatomy import slug
from lumbarlib.errors import InputError
from lumbarlib.files import atomic, fingerprint

_BLANKS = {"", "nan", "na", "n/a", "#n/a", "null", "<na>"}
WHOLE_NUMBER_AS_FLOAT = r"^(\d+)[.,]0+$"
ID_COLUMNS = ("study_id", "patient_id")
_FORMULA_START = r"'*[=+\-@\t\r]"  # with any apostrophes before it, which makes the escaping reversible
_MISSING_MARKER = f"(?:{'|'.join(sorted(_BLANKS - {''}))})"
_ESCAPED = re.compile(f"'(?={_FORMULA_START}|'*{_MISSING_MARKER}$)", re.IGNORECASE)
# A signed number, alone or followed by its standard deviation, interval, significance mark or baseline.
_NUMERIC_TEXT = (
    r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|inf)%?\**(?:\s(?:[-+\d\s.,%±()*†]|to|undefined|baseline)*)?"
)


@dataclass(frozen=True)
class Sheet:
    """A user's table. Columns are slugs, and the index is the row number that a spreadsheet would show.

    `headers` gives the file's own name for each column, also once it has been given ours, and "" for one that the
    file lacks. `original` lists the file's headers. `worksheet` is the one that was read, if a workbook has several.
    """

    source: str
    cells: pd.DataFrame
    headers: Mapping[str, str] = field(default_factory=dict)
    original: tuple[str, ...] = ()
    worksheet: str = ""

    def __contains__(self, column: str) -> bool:
        return column in self.cells.columns

    def holding(self, cells: pd.DataFrame, headers: Mapping[str, str]) -> Sheet:
        """The same file with other cells, some of whose columns come from these `headers`."""
        return replace(self, cells=cells, headers={**self.headers, **headers})

    def rows(self, which: ArrayLike) -> Sheet:
        """The rows marked by some booleans."""
        return self if np.all(which) else self.holding(self.cells[np.asarray(which)], {})

    def renamed(self, names: Mapping[str, str]) -> Sheet:
        headers = {new: self.header(old) for old, new in names.items() if old in self}
        return self.holding(self.cells.rename(columns=names), headers)

    def header(self, column: str) -> str:
        return self.headers.get(column, column)

    def column_headed(self, header: str) -> str | None:
        """The column that has this name in the file, in any spelling, whatever role it has since been given."""
        return next((column for column in self.cells.columns if slug(self.header(column)) == slug(header)), None)

    def headers_of(self, columns: Iterable[str]) -> str:
        return ", ".join(dict.fromkeys(map(self.header, columns)))

    def had(self, name: str) -> bool:
        """Whether the file itself has a column, in any spelling."""
        return slug(name) in map(slug, self.original)

    def error(self, message: str, row: object = None) -> InputError:
        return InputError(f"{self.source}{self._worksheet_suffix}{'' if row is None else f', row {row}'}: {message}")

    @property
    def _worksheet_suffix(self) -> str:
        return f", sheet {self.worksheet}" if self.worksheet else ""

    def how_to_name(self, role: str) -> str:
        return f"Rename one, or pass --column {role}=NAME. {self.list_columns()}"

    def list_columns(self) -> str:
        return f"The file's columns are: {', '.join(self.original[:30])}."

    def require(self, *columns: str) -> None:
        for column in (column for column in columns if column not in self):
            raise self.error(f"no column named {column}. {self.how_to_name(column)}")

    def describe(self, used: Collection[str]) -> str:
        """Which of the file's columns were read as what, and which were not needed."""
        roles: dict[str, list[str]] = {}
        for column in (column for column in self.cells.columns if column in used):
            roles.setdefault(self.header(column), []).append(_role(column))
        absent = roles.pop("", [])
        read = [name if [slug(name)] == ours else f"{name} as {'/'.join(ours)}" for name, ours in roles.items()]
        ignored = self.headers_of(column for column in self.cells.columns if column not in used)
        text = f"{Path(self.source).name}{self._worksheet_suffix}: used {', '.join(read)}; ignored {ignored or 'none'}."
        if "study_id" in absent:
            text += " It has no study ids, so each row counts as a study."
        return text

    def parse(self, column: str, convert: Callable[[str], Any] = str, optional: bool = False) -> pd.Series:
        """Convert each distinct text of a column once. `convert` raises ValueError with the cause and remedy."""
        codes, texts = pd.factorize(self.cells[column], use_na_sentinel=False)
        values = []
        for code, cell in enumerate(texts.tolist()):
            text = "" if pd.isna(cell) else str(cell).strip()
            try:
                if text.lower() in _BLANKS and not optional:
                    raise ValueError("is missing. Fill it in or remove the row")
                values.append(None if text.lower() in _BLANKS else convert(without_apostrophe(text)))
            except ValueError as error:
                row = self.cells.index[np.argmax(codes == code)]
                raise self.error(
                    f"{self._called(column)} {repr(text[:60]) + ' ' if text else ''}{error}.", row
                ) from None
        return pd.Series(values).take(codes).set_axis(self.cells.index)

    def texts(self, column: str) -> pd.Series:
        """A column of names. Unlike `parse`, it keeps NA, which can be a place or a code."""
        written = self.cells[column].astype("string").str.strip()
        texts = self.parse(column, partial(unicodedata.normalize, "NFC"), optional=True).astype("str")
        return texts.mask(written.eq("NA").fillna(False).to_numpy(bool), "NA")

    def _called(self, column: str) -> str:
        """A column by our name, and by the file's too if one column of the file goes by another."""
        header = self.header(column)
        return f"{header} (read as {_role(column)})" if header in self.original and slug(header) != column else column

    def numbers(self, column: str) -> pd.Series:
        """A column of finite numbers, with a decimal point or a decimal comma."""
        try:
            values = self.cells[column].astype("float64[pyarrow]").astype(float)
            if np.isfinite(values).all():
                return values
        except ValueError, TypeError:
            pass
        return self.parse(column, number).astype(float)

    def refuse_repeats(self, keys: pd.DataFrame, remedy: str) -> None:
        """Stop at the first row whose `keys` stand in an earlier row too."""
        repeated = keys.duplicated().to_numpy()
        if repeated.any():
            second = keys[repeated].iloc[0]
            first = keys.index[(keys == second).all(axis=1)][0]
            raise self.error(f"duplicate of row {first} ({', '.join(map(str, second))}). {remedy}", second.name)


def _role(column: str) -> str:
    """Where several columns have one role, each is called `role:name`."""
    return column.partition(":")[0]


def number(text: str) -> float:
    """A finite number, with a decimal point or a decimal comma. Raises ValueError with the cause and remedy."""
    text = unicodedata.normalize("NFKC", text)
    try:
        value = float(text.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        raise ValueError("is not a number. Write it as, for example, 0.25") from None
    if not np.isfinite(value):
        raise ValueError("is not finite. Correct it or remove the row")
    return value / 100 if text.endswith("%") else value


def identifier(text: str) -> str:
    """An id as text, undoing what a float column did to it.

    >>> identifier("13317052.0"), identifier("007")
    ('13317052', '007')
    """
    text = unicodedata.normalize("NFKC", text)
    if text.isalnum():  # the usual case, which needs neither pattern
        return text
    if re.fullmatch(r"\d([.,]\d+)?[eE]\+\d+", text):
        raise ValueError("was rounded by a spreadsheet. Export the file again with this column formatted as text")
    return re.sub(WHOLE_NUMBER_AS_FLOAT, r"\1", text)


def fold_text(text: str) -> str:
    """A key that is equal for texts that differ only in letter case, Unicode form, white space or a trailing `.0`.

    >>> fold_text("Zu\\u0308rich  S\\u00dcD") == fold_text("zürich süd")
    True
    """
    folded = " ".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(WHOLE_NUMBER_AS_FLOAT, r"\1", folded) if ".0" in folded or ",0" in folded else folded


def unify_spellings(texts: pd.Series, key: Callable[[str], str] = fold_text) -> pd.Series:
    """Give all texts that have the same `key` the spelling that comes first. Missing values stay missing."""
    first_spellings: dict[str, str] = {}
    spellings = {text: first_spellings.setdefault(key(text), text) for text in texts.dropna().unique().tolist()}
    return texts if len(spellings) == len(first_spellings) else texts.map(spellings)


def as_sheet(source: str, frame: pd.DataFrame) -> Sheet:
    """Tidy a table's column names and drop its unnamed columns."""
    names = pd.Index([slug(str(name)) for name in frame.columns])
    named = (names != "") & ~names.str.startswith("unnamed_")
    headers = [without_apostrophe(" ".join(str(name).split())) for name in frame.columns[named]]
    cells = frame.set_axis(names, axis=1).loc[:, named]
    sheet = Sheet(source, cells, dict(zip(cells.columns, headers, strict=True)), tuple(headers))
    if sheet.cells.columns.has_duplicates:
        name = sheet.cells.columns[sheet.cells.columns.duplicated()][0]
        raise sheet.error(f"two columns are named {name}. Remove or rename one. The header must be a single row.")
    if sheet.cells.empty:
        raise sheet.error("has a header but no rows.")
    return sheet


def table_digest(table: pd.DataFrame) -> str:
    """A hash of a table's column names and values."""
    values = hashlib.sha256(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return fingerprint(list(table.columns), values.hexdigest())


def write_csv(path: Path, table: pd.DataFrame) -> None:
    """Write a table atomically.

    Text that a spreadsheet would run as a formula, and an id such as NA that would be read as a missing value, get a
    leading apostrophe, which `Sheet.parse` removes. Numbers get none, in columns of text too.
    """
    escaped = table.copy()
    for column in table.columns:
        if not pd.api.types.is_numeric_dtype(table[column]):
            escaped[column] = _escape_cells(table[column].astype("string"), is_id=column in ID_COLUMNS)
    header = _escape_cells(pd.Series(table.columns, dtype="string"), is_id=False)
    with atomic(path) as temporary_path:
        escaped.to_csv(temporary_path, index=False, header=header.tolist())


def without_apostrophe(text: str) -> str:
    """The text that `write_csv` was given."""
    return text[1:] if _ESCAPED.match(text) else text


def _escape_cells(cells: pd.Series, is_id: bool) -> pd.Series:
    needs_escape = cells.str.match(_FORMULA_START)
    if needs_escape.any():
        needs_escape &= ~cells.str.fullmatch(_NUMERIC_TEXT)
    needs_escape |= cells.str.fullmatch(("'*" if is_id else "'+") + _MISSING_MARKER, case=False)
    return cells.mask(needs_escape.fillna(False), "'" + cells) if needs_escape.any() else cells
