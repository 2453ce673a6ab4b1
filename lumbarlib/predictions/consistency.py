"""Cross-check what prediction files state twice: grade order, grade codes, reference grades and patients."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from lumbarlib.anatomy import MAX_GRADES, SCALES, slug
from lumbarlib.data.labels import FINDING
from lumbarlib.data.layouts import ROLE_SYNONYMS
from lumbarlib.data.scales import Scale, code_of
from lumbarlib.data.score_detection import format_column_option
from lumbarlib.errors import InputError
from lumbarlib.params import InputParams
from lumbarlib.predictions.rows import other_columns, read_splits
from lumbarlib.predictions.sources import ROLES, Source
from lumbarlib.predictions.table import probabilities, probability_columns
from lumbarlib.tables import Sheet, fold_text

_MIN_ROWS_PER_COLUMN, _MIN_MODAL_FRACTION = 3, 0.8
_MIN_ROWS = 10
_MIN_Z_SCORE, _MIN_EFFECT_SIZE = 4.0, 0.8  # a model without skill reaches neither


def locate_row(table: pd.DataFrame, position: int) -> str:
    """The file and row number of the row at `position` of a table that is indexed by both."""
    source, row = table.index[position]
    return f"{source}, row {row}"


def build_row_error(table: pd.DataFrame, is_invalid: pd.Series, message: str) -> InputError:
    """An error about the first invalid row of a table that is indexed by file and row number."""
    return InputError(f"{locate_row(table, is_invalid.to_numpy().argmax())}: {message}")


def _describe_order(source: Source, order: Sequence[int]) -> str:
    """The remedy for score columns that belong in `order`."""
    assert source.scores is not None
    if source.scores.cumulative:
        return "Check the order of the score columns"
    columns = [source.scores.names[index] for index in order]
    headers = set(map(source.sheet.header, columns))
    if len(headers) == len(columns) and all(map(source.sheet.had, headers)):
        return f"Give the order from the lowest grade up, probably {format_column_option(source.sheet, columns)}"
    return "Save the scores in order from the lowest grade up"


def _find_order_of_predicted(p: np.ndarray, predicted: np.ndarray) -> list[int] | None:
    """The order that `predicted` implies for the columns of the (N, K) `p`, if it contradicts theirs.

    Class weights and thresholds shift grades, but never map a higher most probable grade to a lower predicted one.
    """
    grade_count = p.shape[1]
    counts = np.bincount(p.argmax(axis=1) * grade_count + predicted, minlength=grade_count**2).reshape(grade_count, -1)
    totals, modes = counts.sum(axis=1), counts.argmax(axis=1)
    is_clear = (totals >= _MIN_ROWS_PER_COLUMN) & (counts.max(axis=1) >= _MIN_MODAL_FRACTION * totals)
    if (np.diff(modes[is_clear]) >= 0).all():
        return None
    return np.argsort(np.where(totals > 0, modes, np.arange(grade_count)), kind="stable").tolist()


def _check_predicted(source: Source, model: str, rows: pd.DataFrame, p: np.ndarray) -> Iterator[str]:
    assert source.scores is not None
    sheet, predicted = source.sheet, rows.predicted.to_numpy()
    if order := _find_order_of_predicted(p, predicted):
        raise sheet.error(
            f"{sheet.header('predicted')} contradicts the order of {sheet.headers_of(source.scores.names)}, as when "
            f"classes are sorted alphabetically. {_describe_order(source, order)}, or correct --predicted-scale."
        )
    weighted = probabilities(rows, p.shape[1], "weighted_")
    scores = p if weighted is None else weighted
    differing_count = int((scores[np.arange(len(scores)), predicted] < scores.max(axis=1)).sum())
    if differing_count and not source.scores.cumulative:
        prefix = "Warning: " if differing_count > max(len(rows) / 2, _MIN_ROWS) else ""
        yield (
            f"{prefix}{model}: {sheet.header('predicted')} is not the most probable grade in {differing_count:,} of "
            f"{len(rows):,} rows. The grade is taken from {sheet.header('predicted')}."
        )


def _find_inverted_grades(p: np.ndarray, labels: np.ndarray) -> tuple[int, int] | None:
    """Two grades a < b for which p_b / (p_a + p_b) is significantly higher at label a than at label b.

    No class weighting or miscalibration of the (N, K) `p` has that effect.
    """
    rows_by_label = [p[labels == grade] for grade in range(p.shape[1])]
    frequent = [grade for grade, rows in enumerate(rows_by_label) if len(rows) >= _MIN_ROWS]
    for lower, higher in combinations(frequent, 2):
        at_lower, at_higher = (
            rows[:, higher] / np.maximum(rows[:, lower] + rows[:, higher], np.finfo(float).tiny)
            for rows in (rows_by_label[lower], rows_by_label[higher])
        )
        difference = at_lower.mean() - at_higher.mean()
        standard_error = np.sqrt(at_lower.var() / len(at_lower) + at_higher.var() / len(at_higher))
        deviation = np.sqrt((at_lower.var() + at_higher.var()) / 2)
        if difference > max(_MIN_Z_SCORE * standard_error, _MIN_EFFECT_SIZE * deviation, 1e-9):
            return lower, higher
    return None


def _check_labels(
    source: Source, model: str, labels: np.ndarray, p: np.ndarray, grade_names: Sequence[str], is_declared: bool
) -> Iterator[str]:
    assert source.scores is not None
    if not (inverted := _find_inverted_grades(p, labels)):
        return
    lower, higher = (grade_names[grade] for grade in inverted)
    cause = f"the probabilities of {model} favour {higher} where the label is {lower}, and the reverse"
    alphabetical = [sorted(grade_names).index(name) for name in grade_names]
    is_numbered = not (is_declared or source.scores.grades or source.scores.cumulative)
    if is_numbered and not _find_inverted_grades(p[:, alphabetical], labels):
        remedy = _describe_order(source, alphabetical)
        raise source.sheet.error(f"{cause}, as when classes are sorted alphabetically. {remedy}.")
    yield f"Warning: {cause}. Check the order of the score columns and the codes of the labels."


def check_grade_order(
    source: Source, rows: pd.DataFrame, grade_names: Sequence[str], options: InputParams
) -> Iterator[str]:
    """Refuse score columns whose order contradicts the predicted or the reference grades, and note lesser differences.

    `rows` is the source's part of the predictions table, with its labels.
    """
    if not source.scores:
        return
    is_own_output = source.has_grade_indices or "weighted_p0" in source.sheet
    is_declared = is_own_output or "probabilities" in options.columns
    for model, model_rows in rows[rows.predicted.to_numpy() >= 0].groupby("model", sort=False):
        p = model_rows[probability_columns(len(grade_names))].to_numpy()
        if "predicted" in source.sheet:
            yield from _check_predicted(source, model, model_rows, p)
        yield from _check_labels(source, model, model_rows.label.to_numpy(), p, grade_names, is_declared)


def _is_recoding(first: pd.Series, second: pd.Series) -> bool:
    """Whether two equally long columns determine each other, in the rows where both have a value."""
    pairs = pd.DataFrame({"first": first.to_numpy(), "second": second.to_numpy()}).dropna().drop_duplicates()
    return bool(pairs["first"].is_unique and pairs["second"].is_unique)


def check_redundant_columns(
    sheet: Sheet, unused: Sequence[str], scales: Mapping[str, Scale], rows: pd.DataFrame, options: InputParams
) -> Iterator[str]:
    """Compare the `label` and `predicted` columns with the `unused` ones that repeat them.

    A column that names their codes as other grades is refused. A second candidate for a role gives a warning.
    `rows` is what `read_rows` made of `sheet`.
    """
    names = {scale.names for scale in scales.values()}
    grade_of = {code_of(name): grade for grade, name in enumerate(SCALES.get(len(next(iter(names))), ()))}
    grade_of |= {code_of(name): grade for scale_names in names for grade, name in enumerate(scale_names)}
    roles = [role for role in ("label", "predicted") if role in sheet]
    for column in (column for column in unused if 1 < rows[column].nunique() <= MAX_GRADES):
        codes = sheet.parse(column, code_of, optional=True)
        named_grades = codes.map(grade_of)
        has_grade_names = named_grades.count() == codes.count() >= 2 * _MIN_ROWS
        for role in (role for role in roles if has_grade_names or column in ROLE_SYNONYMS[role]):
            grades = rows[role].where(rows[role] >= 0)
            headers = f"{sheet.header(role)} and {sheet.header(column)}"
            if not _is_recoding(grades, codes):
                if column in ROLE_SYNONYMS[role] and role not in options.columns:
                    yield (
                        f"Warning: {headers} differ, and both could be the {role} column. {sheet.header(role)} is "
                        f"used. To use the other, pass --column {role}={column}."
                    )
            elif has_grade_names and (differs := abs(named_grades.to_numpy(float) - grades.to_numpy()) > 0).any():
                raise sheet.error(
                    f"{headers} give different grades, as when classes are numbered alphabetically. "
                    f"Pass --column {role}={slug(sheet.header(column))}, or declare the codes with --scale.",
                    sheet.cells.index[differs.argmax()],
                )


def _describe_label_conflict(labels: pd.DataFrame, keys: list[str]) -> str | None:
    """The first row whose label differs from that of an earlier row with the same `keys`, if there is one."""
    labels = labels.drop_duplicates([*keys, "label"])
    is_conflict = labels.duplicated(keys).to_numpy()
    if not is_conflict.any():
        return None
    values = labels[keys].iloc[is_conflict.argmax()]
    first = (labels[keys] == values).all(axis=1).to_numpy().argmax()
    return (
        f"{locate_row(labels, is_conflict.argmax())}: its label differs from that in {locate_row(labels, first)} "
        f"({', '.join(values)}; conflicts in all: {is_conflict.sum():,})"
    )


def check_reference_grades(table: pd.DataFrame) -> Iterator[str]:
    """Refuse a finding whose label differs between models, since their paired differences would be wrong.

    One that differs between the runs of a model gives a warning. `table` is indexed by file and row number.
    """
    labels = table.loc[((table.label >= 0) & (table.split != "train")).to_numpy(), ["model", *FINDING, "label"]]
    remedy = "Keep one reference grade for each finding, as with --labels, or give different studies different ids."
    if table.run.nunique() > 1 and (conflict := _describe_label_conflict(labels, ["model", *FINDING])):
        yield f"Warning: {conflict}. Each run is scored against its own labels. {remedy}"
        labels = labels.drop_duplicates().drop_duplicates(["model", *FINDING], keep=False)
    if table.model.nunique() > 1 and (conflict := _describe_label_conflict(labels, FINDING)):
        raise InputError(f"{conflict}. {remedy}")


def compare_with_label_file(table: pd.DataFrame, sheet: Sheet, keys: pd.DataFrame) -> Iterator[str]:
    """A warning for the split, and for each column without a role, that the label file gives other values.

    `table` has the predictions' rows, and `keys` the finding of each row of the label file's `sheet`.
    """
    text_columns = {column for column in table.columns if table[column].dtype == "str"} - set(ROLES)
    shared = other_columns(sheet, set(sheet.cells.columns) - text_columns, keys.study_id)
    if "split" in sheet:
        shared["split"] = read_splits(sheet)
    if not shared:
        return
    in_labels = table[FINDING].merge(keys.assign(**shared), how="left", on=FINDING)
    for column in shared:
        pairs = pd.DataFrame({"own": table[column].to_numpy(), "reference": in_labels[column].to_numpy()}, table.index)
        pairs = pairs[(pairs != "all").all(axis=1)].dropna().drop_duplicates()
        folded = pairs.map(fold_text)
        if (differs := (folded.own != folded.reference).to_numpy()).any():
            own, reference = pairs.iloc[differs.argmax()]
            yield (
                f"Warning: {column} is {own!r} in {locate_row(pairs, differs.argmax())}, but {reference!r} in "
                f"{sheet.source}. The values in the predictions are used."
            )


def merge_patient_ids(table: pd.DataFrame, reference_ids: pd.Series, reference_source: str) -> pd.Series:
    """Each row's patient, from its own file or else from `reference_ids`, which has the label file's for each row.

    The files may use different pseudonyms, but must group the studies alike. An id that repeats the study's id groups
    nothing, and gives way to the label file's.
    """
    if "patient_id" not in table:
        return reference_ids
    own_ids = table.patient_id.mask(reference_ids.notna().to_numpy() & (table.patient_id == table.study_id).to_numpy())
    pairs = pd.DataFrame({"own": own_ids.to_numpy(), "reference": reference_ids.to_numpy()}, table.index)
    pairs = pairs.dropna().drop_duplicates()
    if (is_conflict := pairs.duplicated("own") | pairs.duplicated("reference")).any():
        cause = f"{reference_source} assigns this study to another patient"
        raise build_row_error(pairs, is_conflict, f"{cause}. Correct one of the two patient_id columns, or remove one.")
    renamed = reference_ids.map(dict(zip(pairs.reference, pairs.own, strict=True))).astype("str")
    return own_ids.fillna(renamed.fillna(reference_ids))
