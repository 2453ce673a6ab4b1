"""Recognise score columns by their values: probabilities under unknown names, and the outputs of an ordinal head."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lumbarlib.anatomy import MAX_GRADES, slug
from lumbarlib.data.scales import Scale, code_of
from lumbarlib.data.scores import LOOSE_STEMS, ScoreColumns, improper, list_grade_spellings, with_both_classes
from lumbarlib.errors import InputError
from lumbarlib.tables import Sheet, number

_SAMPLE_ROWS = 100
_MIN_ROWS = 20  # fewer rows can be monotonic or separable by chance
_MIN_PROPER_FRACTION = 0.9  # the other rows are refused by their row number when the scores are read
_MIN_AGREEMENT = 0.75
_BIAS_TOLERANCE = 1e-3
_LAST_NUMBER = re.compile(r"\d+(?=\D*$)")


@dataclass(frozen=True)
class ScoreContext:
    """What the options say about a table's scores.

    Attributes
    ----------
    scales : the declared scales
    grade_counts : the declared numbers of grades; empty if none is declared
    logits : whether the scores are declared to be logits
    ungraded : the codes that stand for no grade
    """

    scales: Sequence[Scale]
    grade_counts: Collection[int]
    logits: bool
    ungraded: Collection[str]


@dataclass(frozen=True)
class ScoreDetection:
    """A table, its score columns if it has any, and the groups of columns that resemble scores but are not read."""

    sheet: Sheet
    scores: ScoreColumns | None
    unread: Sequence[list[str]] = ()


def _sample_rows(sheet: Sheet) -> Sheet:
    row_count = len(sheet.cells)
    return sheet.rows(np.arange(row_count) % max(row_count // _SAMPLE_ROWS, 1) == 0)


def _read_numeric_columns(sheet: Sheet, columns: Sequence[str]) -> pd.DataFrame:
    """Those of `columns` that hold only numbers and empty cells, as floats."""
    values = {}
    for column in columns:
        try:
            values[column] = sheet.parse(column, number, optional=True).to_numpy(float)
        except InputError:
            continue
    return pd.DataFrame(values)


def _collect_codes(sheet: Sheet, column: str, ungraded: Collection[str]) -> set[str]:
    if column not in sheet:
        return set()
    return set(sheet.parse(column, code_of, optional=True).dropna()) - set(ungraded)


def _has_one_more_grade(sheet: Sheet, column_count: int, context: ScoreContext) -> bool:
    """Whether the declared scale, or else the labels or the predicted grades, have `column_count` + 1 grades."""
    if context.grade_counts:
        return column_count + 1 in context.grade_counts and column_count not in context.grade_counts
    code_sets = (_collect_codes(sheet, column, context.ungraded) for column in ("label", "predicted"))
    return any(len(codes) == column_count + 1 or {"0", str(column_count)} <= codes for codes in code_sets)


def _is_cumulative(sheet: Sheet, scores: ScoreColumns, context: ScoreContext, require_grade_count: bool) -> bool:
    """Whether the columns hold P(grade > k) or its logit, which never increases with k.

    With `require_grade_count`, the values alone are not sufficient: the table must have one more grade than columns.
    """
    sample = _sample_rows(sheet)
    values = _read_numeric_columns(sample, scores.names).reindex(columns=scores.names).dropna().to_numpy()
    are_logits = scores.logits or context.logits
    if not len(values):
        return False
    if not are_logits and (values.min() < 0 or values.max() > 1 or improper(values).mean() < 0.5):
        return False
    steps = np.diff(values, axis=1)
    if (steps > 0).any():  # if the declared scale implies cumulative outputs, such a row is refused when it is read
        is_declared = bool(context.grade_counts) and not require_grade_count
        return is_declared and _has_one_more_grade(sheet, len(scores.names), context)
    if _has_one_more_grade(sheet, len(scores.names), context):
        return True
    if require_grade_count or context.grade_counts or len(np.unique(values, axis=0)) < _MIN_ROWS:
        return False
    # CORAL's logits differ only by their biases. Those of a softmax that always predicts grade 0 also decrease.
    return not are_logits or bool(np.ptp(steps, axis=0).max() < _BIAS_TOLERANCE)


def _as_cumulative(scores: ScoreColumns) -> ScoreColumns:
    return replace(scores, cumulative=True, first_grade=0)  # the columns' numbers count cuts, not grades


def _group_by_stem(columns: Sequence[str]) -> list[list[str]]:
    """The groups of columns whose names differ only in their last number."""
    groups: dict[str, list[str]] = {}
    for column in columns:
        groups.setdefault(_LAST_NUMBER.sub("#", column), []).append(column)
    return [group for group in groups.values() if 2 <= len(group) <= MAX_GRADES]


def _list_adjacent_groups(columns: Sequence[str]) -> Iterator[list[str]]:
    for start in range(len(columns)):
        for stop in range(start + 2, min(start + MAX_GRADES, len(columns)) + 1):
            yield list(columns[start:stop])


def _find_probability_groups(values: pd.DataFrame) -> list[list[str]]:
    """Disjoint groups of columns, of one stem or adjacent, whose rows sum to 1. The most exact sum is preferred."""
    in_range = [column for column in values if values[column].dropna().between(0, 1).all()]
    matrix, indices = values[in_range].to_numpy(), {column: index for index, column in enumerate(in_range)}
    errors = {}
    for group in [*_group_by_stem(in_range), *_list_adjacent_groups(in_range)]:
        rows = matrix[:, [indices[column] for column in group]]
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) and (~improper(rows)).mean() >= _MIN_PROPER_FRACTION:
            errors[tuple(group)] = np.minimum(abs(rows.sum(axis=1) - 1), 0.01).mean()
    groups: list[list[str]] = []
    for names in sorted(errors, key=errors.__getitem__):
        if all(set(names).isdisjoint(group) for group in groups):
            groups.append(list(names))
    return groups


def _order_by_number(columns: list[str], logits: bool) -> ScoreColumns | None:
    """The columns in the order of a number in their names that counts from 0 or 1 without a gap."""
    for digits in zip(*(re.findall(r"\d+", column) for column in columns), strict=False):
        numbers = list(map(int, digits))
        if min(numbers) <= 1 and sorted(numbers) == list(range(min(numbers), min(numbers) + len(numbers))):
            return ScoreColumns([columns[index] for index in np.argsort(numbers)], min(numbers), logits)
    return None


def _order_by_grade_name(columns: list[str], scales: Sequence[Scale]) -> ScoreColumns | None:
    """The columns in the order of the grades that their names contain. The longest name in a column counts."""
    for grades, spellings in list_grade_spellings([scale.names for scale in scales]):
        words = [slug(spelling) for spelling in spellings]
        matches = [max((w for w in words if f"_{w}_" in f"_{column}_"), key=len, default="") for column in columns]
        if all(matches) and sorted(matches) == sorted(words):
            return ScoreColumns([columns[matches.index(word)] for word in words], 0, False, grades)
    return None


def _determines_predicted(sample: Sheet, values: pd.DataFrame) -> bool:
    """Whether each of several columns is the largest of `values` mostly in rows with one predicted code of its own."""
    rows = values.assign(predicted=sample.parse("predicted", code_of, optional=True).to_numpy()).dropna()
    counts = pd.crosstab(rows.predicted.to_numpy(), rows[values.columns].to_numpy().argmax(axis=1))
    if counts.shape[1] < 2 or not counts.idxmax().is_unique:
        return False
    return bool(counts.max().sum() >= _MIN_AGREEMENT * len(rows))


def _order_probabilities(sample: Sheet, values: pd.DataFrame, context: ScoreContext) -> ScoreColumns | None:
    """Order the columns by their names, or else as in the file if `predicted` allows that order to be checked."""
    columns = list(values.columns)
    by_number, by_name = _order_by_number(columns, logits=False), _order_by_grade_name(columns, context.scales)
    if by_number and by_name and by_number.names != by_name.names:
        raise sample.error(
            f"the numbers and the grade names in {sample.headers_of(columns)} give different orders. "
            f"Check how the labels are coded, and give the order with {format_column_option(sample, by_name.names)}."
        )
    if by_number:
        return replace(by_number, grades=by_name.grades if by_name else ())
    if not by_name and "predicted" in sample and _determines_predicted(sample, values):
        return ScoreColumns(columns, 0, logits=False)
    return by_name


def _find_binary_probability(sheet: Sheet, values: pd.DataFrame, context: ScoreContext) -> str | None:
    """The only column in [0, 1] that gives the higher of two predicted grades exactly where it exceeds a threshold."""
    grade_of = {"0": 0, "1": 1} | {code: grade for scale in context.scales for code, grade in scale.codes.items()}
    if context.grade_counts:
        is_binary = set(context.grade_counts) == {2}
    else:
        is_binary = _collect_codes(sheet, "label", context.ungraded) == {"0", "1"}
    if not is_binary or "predicted" not in sheet or len(values) < _MIN_ROWS:
        return None
    predicted = _sample_rows(sheet).parse("predicted", code_of, optional=True).map(grade_of).to_numpy(float)
    lower, higher = values[predicted == 0], values[predicted == 1]
    separates = (lower.max() <= higher.min()) & (lower.min() >= 0) & (higher.max() <= 1)
    return separates.idxmax() if separates.sum() == 1 else None


def _detect_by_values(sheet: Sheet, columns: Sequence[str], context: ScoreContext) -> ScoreDetection:
    sample = _sample_rows(sheet)
    values = _read_numeric_columns(sample, columns)
    values = values.loc[:, (values % 1 > 0).any()]  # one-hot columns and hard predictions are whole numbers
    groups = [] if context.logits else _find_probability_groups(values)
    if groups:
        scores = _order_probabilities(sample, values[groups[0]], context) if len(groups) == 1 else None
        return ScoreDetection(sheet, scores, () if scores else groups)

    ordered = (_order_by_number(group, context.logits) for group in _group_by_stem(list(values.columns)))
    numbered = [scores for scores in ordered if scores]
    cumulative = [scores for scores in numbered if _is_cumulative(sheet, scores, context, require_grade_count=True)]
    if len(cumulative) == 1:
        return ScoreDetection(sheet, _as_cumulative(cumulative[0]))
    if context.logits and len(numbered) == 1:
        return ScoreDetection(sheet, numbered[0])
    if column := _find_binary_probability(sheet, values, context):
        return ScoreDetection(with_both_classes(sheet, column), ScoreColumns(["p0", "p1"], 0, logits=False))
    unread = [scores.names for scores in numbered if _LAST_NUMBER.sub("", scores.names[0]).strip("_") in LOOSE_STEMS]
    return ScoreDetection(sheet, None, unread)


def detect_scores(
    sheet: Sheet, named: ScoreColumns | None, other_columns: Sequence[str], context: ScoreContext
) -> ScoreDetection:
    """Determine a table's score columns and what they hold, from a sample of its rows.

    Parameters
    ----------
    named : the columns that `score_columns` found by their names
    other_columns : the columns without a role, which are searched if `named` is None
    """
    if named is None:
        return _detect_by_values(sheet, other_columns, context)
    if not named.grades and _is_cumulative(sheet, named, context, require_grade_count=False):
        return ScoreDetection(sheet, _as_cumulative(named))
    return ScoreDetection(sheet, named)


def format_column_option(sheet: Sheet, columns: Sequence[str]) -> str:
    """The option that declares `columns` as the probabilities, from the lowest grade up."""
    return f"--column probabilities={','.join(slug(sheet.header(column)) for column in columns)}"
