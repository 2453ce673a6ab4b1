"""Read the rows of one source of predictions, once its scale is known."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from lumbarlib.anatomy import slug
from lumbarlib.data.labels import (
    looks_one_based,
    read_patient_ids,
    read_reference,
    ungraded_codes,
)
from lumbarlib.data.layouts import SPLIT_NAMES
from lumbarlib.data.scales import EMPTY, UNGRADED, Scale, code_of, declared_scale, read_grades
from lumbarlib.data.scores import ScoreColumns, read_probabilities
from lumbarlib.params import InputParams
from lumbarlib.predictions.sources import KEY, Source
from lumbarlib.predictions.table import probability_columns
from lumbarlib.tables import Sheet

_MIN_PREDICTIONS_TO_INFER_NUMBERING = 10
_MIN_SHIFTED_PREDICTIONS = 3  # fewer can all be one grade above the most probable one because of class weights
_MAX_CLASS_WEIGHT = 8
_MIN_AGREEMENT = 0.9


def read_splits(sheet: Sheet) -> pd.Series:
    def split_name(text: str) -> str:
        if slug(text) not in SPLIT_NAMES:
            raise ValueError("is an unknown split. Use train, validation or test")
        return SPLIT_NAMES[slug(text)]

    return sheet.parse("split", split_name)


def _fill_within_studies(values: pd.Series, study_ids: pd.Series) -> pd.Series:
    """Fill a column that has a value only in the first row of each study, as merged cells are saved in CSV files."""
    has_value = values.notna().to_numpy()
    if has_value.all():
        return values
    is_first = (study_ids != study_ids.shift()).to_numpy()
    if has_value[~is_first].any() or has_value[is_first].mean() < 0.5:
        return values
    return values.iloc[np.flatnonzero(is_first)[is_first.cumsum() - 1]].set_axis(values.index)


def other_columns(sheet: Sheet, used: Collection[str], study_ids: pd.Series) -> dict[str, pd.Series]:
    """The columns without a role, as text, for `--by` and `--describe`. `study_ids` has each row's study."""
    columns = [column for column in sheet.cells.columns if column not in used]
    return {column: _fill_within_studies(sheet.texts(column), study_ids) for column in columns}


def _read_grade_indices(
    source: Source, scales: Mapping[str, Scale], options: InputParams, first: int | None, p: np.ndarray
) -> np.ndarray | None:
    """The `predicted` column if it holds 0-based indices, as `argmax` gives, although the scale has other numbers."""
    has_other_numbers = first or any(scale.has_own_numbers for scale in scales.values())
    if not source.has_grade_indices and (options.predicted_scale or not has_other_numbers):
        return None
    index_of = {str(grade): grade for grade in range(p.shape[1])}
    codes = source.sheet.parse("predicted", code_of, optional=True)
    if not codes.isin(index_of).all():
        return None
    indices = codes.map(index_of).to_numpy(int)
    if source.has_grade_indices:
        return indices
    is_conclusive = len(indices) >= _MIN_PREDICTIONS_TO_INFER_NUMBERING or (indices == 0).any()
    min_agreement = 1.0 if any("0" in scale.codes for scale in scales.values()) else 0.5
    return indices if is_conclusive and np.mean(indices == p.argmax(axis=1)) >= min_agreement else None


def _count_rows_to_suspect_one_based(grades: np.ndarray, p: np.ndarray | None) -> int | None:
    """How many predicted numbers without a 0 suggest that they count from 1. None if the (N, K) `p` rules that out."""
    if p is None:
        return _MIN_PREDICTIONS_TO_INFER_NUMBERING
    if np.mean(grades == p.argmax(axis=1) + 1) <= _MIN_AGREEMENT:
        return None
    is_implausible = p[np.arange(len(p)), grades] * _MAX_CLASS_WEIGHT < p.max(axis=1)
    return 1 if is_implausible.any() else _MIN_SHIFTED_PREDICTIONS


def _read_predicted(
    source: Source, scales: Mapping[str, Scale], options: InputParams, first: int | None, p: np.ndarray | None
) -> np.ndarray:
    """The `predicted` column as grades or `EMPTY`. Numbers that look 1-based are refused, unless declared."""
    sheet, conditions = source.sheet, source.keys.condition
    if p is None:
        sheet.parse("predicted")  # refuses an empty cell
    elif (indices := _read_grade_indices(source, scales, options, first, p)) is not None:
        return indices
    if options.predicted_scale:
        scales = dict.fromkeys(scales, declared_scale(options.predicted_scale))
    grades = read_grades(sheet, "predicted", conditions, scales, first or 0, ungraded=())
    row_count = _count_rows_to_suspect_one_based(grades.to_numpy(), p)
    if first is None and row_count and looks_one_based(sheet, "predicted", grades, conditions, scales, row_count):
        remedy = "If they are, declare them, as in --predicted-scale 1,2,3. If not, pass --first-grade 0"
        raise sheet.error(f"no value of {sheet.header('predicted')} is 0, so they look 1-based. {remedy}.")
    return grades.to_numpy()


def _read_model_outputs(
    source: Source, scales: Mapping[str, Scale], options: InputParams, first: int | None
) -> dict[str, np.ndarray]:
    """The probability columns and `predicted`, for a source in which no prediction is an ungraded code."""
    sheet, scores = source.sheet, source.scores
    if scores is None:
        return {"predicted": _read_predicted(source, scales, options, first, None)}
    p = read_probabilities(sheet, scores)
    outputs = dict(zip(probability_columns(scores.grade_count), p.T, strict=True))
    # An ordinal head predicts the number of cuts whose probability exceeds one half, which is the median.
    outputs["predicted"] = (p.cumsum(axis=1) < 0.5).sum(axis=1) if scores.cumulative else p.argmax(axis=1)
    weighted_columns = probability_columns(scores.grade_count, "weighted_")
    if all(column in sheet for column in weighted_columns):
        p = read_probabilities(sheet, ScoreColumns(weighted_columns, 0, logits=False))
        outputs |= dict(zip(weighted_columns, p.T, strict=True))
    if "predicted" in sheet:
        grades = _read_predicted(source, scales, options, first, p)
        outputs["predicted"] = np.where(grades == EMPTY, outputs["predicted"], grades)
    return outputs


def read_rows(source: Source, scales: Mapping[str, Scale], options: InputParams, k_known: bool) -> pd.DataFrame:
    """The source's rows of the predictions table. An ungraded code as prediction gives `UNGRADED` and no scores."""
    sheet, scores = source.sheet, source.scores
    sheet.refuse_repeats(
        source.keys[KEY],
        "Remove one, or name the --column that tells them apart: condition, side, level, model or run.",
    )
    first = options.first_grade
    if first is None and scores and scores.first_grade:
        first = scores.first_grade
    table = source.keys.assign(split=read_splits(sheet) if "split" in sheet else None, label=EMPTY)
    if "label" in sheet:
        table["label"] = read_reference(sheet, table.condition, scales, options, first, k_known)

    is_ungraded = np.zeros(len(table), bool)
    if options.ungraded and "predicted" in sheet and not source.has_grade_indices:
        is_ungraded = sheet.parse("predicted", code_of, optional=True).isin(ungraded_codes(options)).to_numpy()
    if is_ungraded.all():
        raise sheet.error(f"every value of {sheet.header('predicted')} is an ungraded code. Check --ungraded.")
    outputs = _read_model_outputs(source.without(is_ungraded, "not_assessed"), scales, options, first)
    for column, values in outputs.items():
        filled = np.full(len(table), UNGRADED if column == "predicted" else np.nan)
        filled[~is_ungraded] = values
        table[column] = filled
    if "patient_id" in sheet:
        table["patient_id"] = read_patient_ids(sheet, table.study_id)
    return table.assign(**other_columns(sheet, {*source.used_columns, *table.columns}, table.study_id))
