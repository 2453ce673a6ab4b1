"""A user's own columns, such as a site or an age: as numbers, as categories, or as numbers in bands."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from lumbarlib.anatomy import slug
from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError, suggestion
from lumbarlib.predictions.sources import ROLES
from lumbarlib.predictions.table import score_columns_in
from lumbarlib.tables import ID_COLUMNS, WHOLE_NUMBER_AS_FLOAT, fold_text, number
from lumbarlib.wording import natural_order

MISSING = "(missing)"
IDS = ID_COLUMNS
_MOST_CODES = 20  # a column with more distinct numbers than this is a quantity
_FEWEST_OF_A_QUANTITY = 6
_UNKNOWN = {"na", "unknown", "unk", "none", "missing", "?", "-", "–", ".", "#value!", "#div/0!", "#ref!", "#num!"}
_QUANTITY = re.compile(r"(?P<operator>[<>]=?|[≤≥])? ?(?P<value>[-−]?[\d.,]+) ?(?P<plus>\+)? ?(?:y|yrs?|years?)?")


@dataclass(frozen=True)
class Quantity:
    """A cell of a numeric column. `direction` is +1 or -1 if the true value can be above or below `value`."""

    value: float
    direction: int = 0


def parse_quantity(text: str) -> Quantity | None:
    """A number, an age as DICOM writes it, or a censored value as its nearest possible one. None for other text.

    >>> [parse_quantity(text).value for text in ("61", "061Y", ">89", "90+", "< 18")]
    [61.0, 61.0, 90.0, 90.0, 17.0]
    """
    match = _QUANTITY.fullmatch(fold_text(text))
    try:
        value = number(match["value"] if match else text)
    except ValueError:
        return None
    operator = (match["operator"] or match["plus"] or "") if match else ""
    direction = 0 if not operator else -1 if operator[0] in "<≤" else 1
    if operator in ("<", ">"):
        value = value + direction if value.is_integer() else float(np.nextafter(value, direction * np.inf))
    return Quantity(value, direction)


@dataclass(frozen=True)
class Column:
    """A column as an option names it: `site`, `age:40,60` with the `edges` of its bands, or `site:each`."""

    option: str
    name: str
    edges: tuple[float, ...] = ()
    each_value: bool = False

    def error(self, message: str) -> InputError:
        return InputError(f"{self.option} {self.name}: {message}")

    def texts(self, table: pd.DataFrame) -> pd.Series:
        """Its text in each row, or NaN. What one file says of a finding holds for the other files too."""
        texts = table[self.name].astype("str")
        if texts.isna().any():
            texts = texts.fillna(texts.groupby([table[key] for key in FINDING]).transform("first"))
        return texts

    def numbers(self, table: pd.DataFrame) -> pd.Series | None:
        """Its number in each row if it is a quantity, and None if it holds names or codes.

        Without edges, it is a quantity if it has many numbers, or in a small cohort one for every other patient.
        """
        has_role = self.name in (*ROLES, *score_columns_in(table), *score_columns_in(table, "weighted_"))
        if has_role and self.edges:
            raise self.error("only a column of your own can be put in bands. Copy it under another name.")
        if has_role or self.each_value:
            return None
        texts = self.texts(table)
        distinct = [text for text in texts.dropna().unique() if fold_text(text) not in _UNKNOWN]
        quantities = {text: quantity for text in distinct if (quantity := parse_quantity(text))}
        uncensored = [text for text, quantity in quantities.items() if not quantity.direction]
        many = len(uncensored) > min(_MOST_CODES, max(table.patient_id.nunique() // 2, _FEWEST_OF_A_QUANTITY - 1))
        padded_like_codes = any(re.fullmatch(r"0\d+", text) for text in quantities)
        if not self.edges and (padded_like_codes or not many or 2 * len(quantities) < len(distinct)):
            return None
        for text in distinct:
            self._check_quantity(text, quantities.get(text))
        return texts.map({text: quantity.value for text, quantity in quantities.items()}).astype(float)

    def _check_quantity(self, text: str, quantity: Quantity | None) -> None:
        if quantity is None:
            remedy = f"Correct or empty it or, if the values are codes, pass {self.name}:each"
            raise self.error(f"{text[:60]!r} is not a number, so it has no band. {remedy}.")
        for edge in self.edges:
            if quantity.direction and (edge > quantity.value) == (quantity.direction > 0):
                raise self.error(f"{text[:60]!r} can lie on either side of the edge {edge:g}. Remove that edge.")

    def groups(self, table: pd.DataFrame) -> pd.Series:
        """Each row's group, as ordered categories: bands from the lowest up, or names in natural order."""
        if (values := self.numbers(table)) is None:
            texts = self.texts(table).str.replace(WHOLE_NUMBER_AS_FLOAT, r"\1", regex=True)
            groups = pd.Series(pd.Categorical(texts, sorted(texts.dropna().unique(), key=natural_order)), table.index)
        else:
            edges = self.edges or round_quartiles(values.groupby(table.patient_id).mean().dropna().to_numpy())
            groups = pd.cut(values, [-np.inf, *edges, np.inf], right=False, labels=band_names(edges))
        if MISSING not in groups.cat.categories:
            groups = groups.cat.add_categories(MISSING)
        return groups.fillna(MISSING).cat.remove_unused_categories().cat.as_ordered()


def band_names(edges: Sequence[float]) -> list[str]:
    """A band holds its lower edge, and not its upper one.

    >>> band_names([40, 60])
    ['under 40', '40 to under 60', '60 and over']
    """
    texts = [f"{edge:.12g}" for edge in edges]
    return [f"under {texts[0]}", *(f"{low} to under {high}" for low, high in pairwise(texts)), f"{texts[-1]} and over"]


def round_quartiles(values: np.ndarray) -> tuple[float, ...]:
    """Edges for up to four bands of about equal size, at round numbers.

    >>> round_quartiles(np.arange(18, 90))
    (40.0, 50.0, 70.0)
    """
    quartiles = np.quantile(values, [0.25, 0.5, 0.75])
    spread = quartiles[2] - quartiles[0] or np.ptp(values) or 1
    edges = np.unique(quartiles.round(-int(np.floor(np.log10(spread / 1.5)))))
    useful = edges[edges > values.min()]
    return tuple(map(float, useful if len(useful) else [np.unique(values)[:2].max()]))


def named_column(text: str, table: pd.DataFrame, option: str) -> Column:
    """The column of the table that `text` asks for, checked. `option` is how messages refer to it."""
    if slug(text) in table:  # also where the file's header has a colon in it
        return Column(option, slug(text))
    name, colon, bands = text.rpartition(":")
    column = Column(option, slug(name if colon else text))
    if column.name not in table:
        raise column.error(f"no such column. {suggestion(column.name, table.columns)}")
    if slug(bands) == "each":
        return replace(column, each_value=True)
    try:
        edges = tuple(number(edge.strip()) for edge in bands.split(","))
    except ValueError:
        edges = ()
    if not edges or any(low >= high for low, high in pairwise(edges)):
        raise column.error(f"the edges of the bands must be rising numbers, as in age:40,60, and not {bands!r}.")
    return replace(column, edges=edges)


def named_columns(texts: str | Sequence[str], table: pd.DataFrame, option: str) -> list[Column]:
    """`named_column` for each text. No column may be asked for in two ways."""
    listed = [texts] if isinstance(texts, str) else texts
    columns = list(dict.fromkeys(named_column(text, table, option) for text in listed))
    for i, column in enumerate(columns):
        if column.name in [earlier.name for earlier in columns[:i]]:
            raise column.error("is named twice, with different bands. Keep one.")
    return columns
