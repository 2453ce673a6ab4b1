"""Find the columns that hold each grade's score, and read them as probabilities."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from lumbarlib.anatomy import MAX_GRADES, SCALES, slug
from lumbarlib.tables import Sheet

_SURE_STEMS = ("p", "prob", "probs", "proba", "probability", "y_prob", "prob_class", "prob_grade", "softmax", "")
_LOGIT_STEMS = ("logit", "logits")
# These can also be something else, such as one hard prediction for each fold, so beside a `predicted` their
# values decide.
LOOSE_STEMS = ("pred", "preds", "predicted", "prediction", "y_pred", "score", "y_score", "class", "grade", "output")
_SHORT_NAMES = (("normal", "moderate", "severe"), ("mild", "moderate", "severe"))  # of RSNA's three grades


@dataclass(frozen=True)
class ScoreColumns:
    """The columns with each grade's score.

    `first_grade` is 1 if they are numbered from 1. `grades` holds the grades' names if they are named after them.
    `cumulative` columns are the K − 1 outputs of an ordinal head such as CORAL: P(grade > k), or its logit.
    """

    names: list[str]
    first_grade: int
    logits: bool
    grades: tuple[str, ...] = ()
    cumulative: bool = False

    @property
    def grade_count(self) -> int:
        return len(self.names) + self.cumulative


def improper(p: np.ndarray) -> np.ndarray:
    """Which rows are not probabilities, allowing for what rounding to two decimals does to their sum."""
    return ~((p >= 0).all(axis=1) & (abs(p.sum(axis=1) - 1) <= 0.005 * p.shape[1] + 1e-9))


def restore_decimals(values: np.ndarray) -> np.ndarray:
    """Replace each value that float32 holds exactly by the shortest decimal that float32 rounds to it.

    That decimal is what a CSV file has for it, so that an array and a file written from it give equal scores.

    >>> restore_decimals(np.array([np.float32(0.1), 1 / 3])).tolist()
    [0.1, 0.3333333333333333]
    """
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    is_single = single == values
    restored = values.copy()
    restored[is_single] = pa.array(single[is_single]).cast(pa.string()).cast(pa.float64()).to_numpy()
    return restored


def normalised(p: np.ndarray) -> np.ndarray:
    """(N, K) rows scaled to sum to 1, after `restore_decimals`. Rows that already do are not scaled, to keep ties."""
    p = restore_decimals(p)
    totals = p.sum(axis=1, keepdims=True)
    return p / np.where(abs(totals - 1) < 1e-12, 1, totals)


def list_grade_spellings(scales: Sequence[tuple[str, ...]]) -> list[tuple[tuple[str, ...], tuple[str, ...]]]:
    """The grade names of `scales` and of the usual scales, each paired with a way of writing them in column names."""
    return [*((names, names) for names in (*scales, *SCALES.values())), *((SCALES[3], s) for s in _SHORT_NAMES)]


def _by_grade(sheet: Sheet, stem: str) -> dict[str, str]:
    """The columns that have a stem before or after something, by that something."""
    pattern = rf"{stem}_?(\w+)|(\w+)_{stem}" if stem else r"(\w+)()"
    return {match[1] or match[2]: name for name in sheet.cells.columns if (match := re.fullmatch(pattern, name))}


def _with_stem(sheet: Sheet, stem: str, scales: Sequence[tuple[str, ...]]) -> ScoreColumns | None:
    columns, logits = _by_grade(sheet, stem), stem in _LOGIT_STEMS
    numbers = sorted(int(text) for text in columns if text.isdecimal() and text == str(int(text)))
    in_a_row = len(numbers) >= 2 and numbers == list(range(min(numbers[0], 1), numbers[-1] + 1))
    if in_a_row and len(numbers) <= MAX_GRADES:
        return ScoreColumns([columns[str(number)] for number in numbers], numbers[0], logits)
    if numbers and stem and stem not in LOOSE_STEMS:
        found = ", ".join(sheet.header(columns[str(number)]) for number in numbers)
        raise sheet.error(f"has {found}, but needs 2 to {MAX_GRADES} score columns numbered without a gap.")
    for grades, spellings in list_grade_spellings(scales):
        if all(slug(name) in columns for name in spellings):
            return ScoreColumns([columns[slug(name)] for name in spellings], 0, logits, grades)
    return None


def score_columns(sheet: Sheet, scales: Sequence[tuple[str, ...]] = ()) -> ScoreColumns | None:
    """Find `p0, p1, ...`, `p1, p2, ...` or the grades' names, bare or beside a word such as `prob` or `logit`.

    `scales` holds the names of declared scales, which are tried before the usual ones.
    """
    stems = [*_SURE_STEMS, *_LOGIT_STEMS, *(() if "predicted" in sheet else LOOSE_STEMS)]
    return next(filter(None, (_with_stem(sheet, stem, scales) for stem in stems)), None)


def with_both_classes(sheet: Sheet, column: str) -> Sheet:
    """Replace `column`, the probability of the higher of two grades, by `p0` and `p1`."""
    p = restore_decimals(sheet.numbers(column).to_numpy())
    cells = sheet.cells.drop(columns=column).assign(p0=1 - p, p1=p)
    return sheet.holding(cells, dict.fromkeys(("p0", "p1"), sheet.header(column)))


def _convert_cumulative(sheet: Sheet, columns: list[str], scores: np.ndarray, logits: bool) -> np.ndarray:
    """(N, K) probabilities from the (N, K − 1) values of P(grade > k), or from their logits."""
    scores = restore_decimals(scores)
    exceedance = np.exp(-np.logaddexp(0, -scores)) if logits else scores
    bounded = np.column_stack([np.ones(len(scores)), exceedance, np.zeros(len(scores))])
    p = bounded[:, :-1] - bounded[:, 1:]
    if (is_invalid := (p < 0).any(axis=1)).any():
        raise sheet.error(
            f"{sheet.headers_of(columns)} must be P(grade > k) on a scale of {p.shape[1]} grades, but increase with k "
            "or leave the range 0 to 1. Check the scale. For CORN's outputs, save their cumulative product.",
            sheet.cells.index[is_invalid.argmax()],
        )
    return p


def read_probabilities(sheet: Sheet, columns: ScoreColumns) -> np.ndarray:
    """(N, K) probabilities from a sheet's score columns."""
    scores = np.column_stack([sheet.numbers(column) for column in columns.names])
    if columns.cumulative:
        scores = _convert_cumulative(sheet, columns.names, scores, columns.logits)
    elif columns.logits:
        scores = restore_decimals(scores)
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
    elif (is_invalid := improper(scores)).any():
        row = scores[is_invalid.argmax()]
        cause = "include a negative value" if row.min() < 0 else f"sum to {row.sum():.4g}, not 1"
        raise sheet.error(
            f"the probabilities in {sheet.headers_of(columns.names)} {cause}. Normalise them or, if they are logits, "
            f"pass --logits. If they are P(grade > k), pass --grades {len(columns.names) + 1}.",
            sheet.cells.index[is_invalid.argmax()],
        )
    return normalised(scores)


def one_hot_grades(sheet: Sheet, scores: ScoreColumns) -> pd.Series:
    """The grade that each row marks with a 1, by its name or number; "" where all are 0, as Kaggle has it."""
    marks = np.column_stack([sheet.numbers(column) for column in scores.names])
    if (wrong := ~np.isin(marks, (0, 1)).all(axis=1) | (marks.sum(axis=1) > 1)).any():
        cause = f"{sheet.headers_of(scores.names)} are not one 1 among 0s, so they are not reference grades"
        raise sheet.error(f"{cause}. Pass the file of labels to --labels.", sheet.cells.index[wrong.argmax()])
    spelt = scores.grades or [str(scores.first_grade + grade) for grade in range(len(scores.names))]
    return pd.Series(np.where(marks.any(axis=1), np.take(spelt, marks.argmax(axis=1)), ""), sheet.cells.index)
