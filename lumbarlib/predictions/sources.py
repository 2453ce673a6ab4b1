"""One file or DataFrame of predictions: which of its columns and rows count, and what they hold."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import CANAL, SCALES, slug
from lumbarlib.data.labels import (
    FINDING,
    finding_keys,
    ungraded_codes,
    unify_ids,
    with_all_keys,
)
from lumbarlib.data.layouts import BARE, open_table
from lumbarlib.data.scales import Scale, require_one_size
from lumbarlib.data.score_detection import ScoreContext, ScoreDetection, detect_scores, format_column_option
from lumbarlib.data.scores import ScoreColumns, score_columns, with_both_classes
from lumbarlib.params import InputParams
from lumbarlib.predictions.panel import reader_columns, with_readers_marked
from lumbarlib.predictions.table import NOT_ASSESSED, probability_columns
from lumbarlib.tables import Sheet, identifier

KEY = ["model", "run", *FINDING]
ROLES = [*FINDING, "patient_id", "model", "run", "split", "label", "predicted"]


@dataclass(frozen=True)
class Source:
    """`keys` has `KEY` for each row of `sheet`. `left_out` has that and the `reason` of each row taken from it.

    `notes` says how the score columns were read, where their names do not.
    """

    sheet: Sheet
    keys: pd.DataFrame
    scores: ScoreColumns | None
    left_out: pd.DataFrame
    notes: tuple[str, ...] = ()

    def without(self, rows: np.ndarray, reason: str) -> Source:
        """The source less some rows, which are counted under a reason."""
        if not rows.any():
            return self
        taken = self.keys[rows].assign(reason=reason)
        if "patient_id" in self.sheet:
            taken["patient_id"] = self.sheet.rows(rows).parse("patient_id", identifier, optional=True)
        left_out = pd.concat([self.left_out, taken])
        return replace(self, sheet=self.sheet.rows(~rows), keys=self.keys[~rows], left_out=left_out)

    def on_one_scale(self) -> Source:
        """The source without its last score columns, if they are empty because they serve a longer scale.

        Raises `SeveralScales` if conditions fill different numbers of them.
        """
        if not self.scores or self.scores.grades or _has_text(self.sheet, self.scores.names[-1:]).all():
            return self
        filled = pd.DataFrame({name: _has_text(self.sheet, [name]) for name in self.scores.names})
        in_use = filled.groupby(self.keys.condition.to_numpy(), sort=False).any()
        sizes = (in_use * np.arange(1, in_use.shape[1] + 1)).max(axis=1)
        if sizes.min() < 2:  # which is no scale, and is refused with its row when the scores are read
            return self
        require_one_size(sizes.to_dict())
        return replace(self, scores=replace(self.scores, names=self.scores.names[: sizes.max()]))

    @property
    def is_kaggle_submission(self) -> bool:
        """Whether it gives probabilities for findings that a `row_id` names."""
        return self.scores is not None and self.sheet.header("level") == "row_id"

    @property
    def used_columns(self) -> list[str]:
        k = self.scores.grade_count if self.scores else 0
        scores = [*(self.scores.names if self.scores else ()), *probability_columns(k, "weighted_")]
        return [*ROLES, *scores, *reader_columns(self.sheet.cells).values()]

    @property
    def has_grade_indices(self) -> bool:
        """Whether it is a table of `lumbar apply` or `lumbar grade`, whose `predicted` counts from 0 on any scale."""
        return self.scores is not None and "prediction_set" in self.sheet and "predicted" in self.sheet


def _role_of_bare_columns(sheet: Sheet, scores: ScoreColumns | None) -> str:
    """Columns named after a finding alone are predictions, unless the table has others, as a `train.csv` added to."""
    if "label" in sheet:
        return "predicted" if "predicted" not in sheet else "other_grade"
    if "predicted" in sheet:
        return "label"
    if scores is None:
        return "predicted"
    rows = sheet.rows(_has_text(sheet, scores.names) & _has_text(sheet, [BARE]))
    most_probable = np.column_stack([rows.numbers(name) for name in scores.names]).argmax(axis=1)
    pairs = pd.DataFrame({"grade": rows.parse(BARE, slug).to_numpy(), "most_probable": most_probable}).drop_duplicates()
    return "predicted" if pairs.grade.is_unique and pairs.most_probable.is_unique else "label"


def _has_text(sheet: Sheet, columns: Sequence[str]) -> np.ndarray:
    """Which rows have something in any of these columns."""
    cells = sheet.cells.reindex(columns=columns)
    return (cells.notna() & (cells != "")).any(axis=1).to_numpy()


def _with_study_ids(sheet: Sheet, joined_to_labels: bool) -> Sheet:
    """Where nothing else tells rows apart, each is a study of its own."""
    rows_are_placed = "patient_id" in sheet and ("level" in sheet or "condition" in sheet)
    if "study_id" in sheet or rows_are_placed or joined_to_labels:
        return sheet
    runs = [column for column in ("model", "run") if column in sheet]
    numbers = sheet.cells.groupby(runs).cumcount().to_numpy() if runs else np.arange(len(sheet.cells))
    study_ids = (numbers + 1).astype(str)
    if "run" in sheet and "label" in sheet:
        models = sheet.cells.model.to_numpy() if "model" in sheet else np.zeros(len(numbers))
        if (sheet.cells.label.groupby([models, numbers]).nunique() > 1).any():  # the runs are folds of other studies
            study_ids = (sheet.parse("run", identifier) + "-" + study_ids).to_numpy()
    return sheet.holding(sheet.cells.assign(study_id=study_ids), {"study_id": ""})


def _find_scores(sheet: Sheet, options: InputParams, scales: Sequence[Scale]) -> ScoreDetection:
    """Find the score columns by their names, or else by their values."""
    if "probabilities" in sheet and "probabilities" in options.columns:
        sheet = with_both_classes(sheet, "probabilities")
    grade_counts = {len(scale.names) for scale in scales} | ({options.grades} if options.grades else set())
    context = ScoreContext(scales, grade_counts, options.logits, ungraded_codes(options))
    reserved = {*ROLES, BARE, *reader_columns(sheet.cells).values()}
    candidates = [column for column in sheet.cells.columns if column not in reserved]
    return detect_scores(sheet, score_columns(sheet, [scale.names for scale in scales]), candidates, context)


def _describe_scores(detection: ScoreDetection, model: str) -> Iterator[str]:
    sheet, scores = detection.sheet, detection.scores
    if scores and scores.cumulative:
        columns = sheet.headers_of(scores.names)
        yield f"{model}: {columns} are read as the cumulative outputs, P(grade > k), of {scores.grade_count} grades."
    for group in detection.unread:
        yield (
            f"Warning: {sheet.headers_of(group)} look like scores, but are not read. If they are, name them from the "
            f"lowest grade up, as in {format_column_option(sheet, group)}, and pass --logits if they are logits."
        )


def open_source(
    given: str | Path | pd.DataFrame,
    model: str,
    options: InputParams,
    scales: Sequence[Scale],
    joined_to_labels: bool,
    labelled: bool,
) -> Source:
    """Read a table of predictions as far as is possible without knowing its scale. `scales` holds the declared ones."""
    table = open_table(given, options)
    detection = _find_scores(with_readers_marked(table.sheet, options.readers), options, scales)
    sheet, scores = detection.sheet, detection.scores
    if scores and options.logits:
        scores = replace(scores, logits=True)
    if BARE in sheet:
        sheet = sheet.renamed({BARE: _role_of_bare_columns(sheet, scores)})
    if not labelled:
        sheet = sheet.renamed({"label": "other_label", "split": "other_split"})
    if not scores and "predicted" not in sheet:
        for group in detection.unread:
            cause = f"{sheet.headers_of(group)} look like probabilities, but their names do not identify the grades"
            remedy = f"Name them from the lowest grade up, as in {format_column_option(sheet, group)}"
            raise sheet.error(f"{cause}. {remedy}. {sheet.list_columns()}")
        cause = "has neither probabilities (p0, p1, ... or the grades' names) nor a predicted column"
        raise sheet.error(f"{cause}. {sheet.how_to_name('predicted')}")
    if "condition" not in sheet and "level" in sheet and scores and scores.grade_count == len(SCALES[4]):
        sheet = sheet.holding(sheet.cells.assign(condition=CANAL), {"condition": ""})  # SpineNet's canal outputs
    sheet = with_all_keys(_with_study_ids(sheet, joined_to_labels))
    keys = finding_keys(sheet).assign(
        model=sheet.parse("model") if "model" in sheet else model,
        run=sheet.parse("run", identifier) if "run" in sheet else "0",
    )
    keys["model"] = unify_ids(keys.model, keys[["run", *FINDING]]).array
    source = Source(sheet, keys, scores, keys[:0].assign(reason=""), tuple(_describe_scores(detection, model)))
    if "status" in sheet:  # `lumbar grade` lists these findings, but has no prediction for them
        source = source.without(
            sheet.parse("status", slug, optional=True).eq(slug(NOT_ASSESSED)).to_numpy(), "not_assessed"
        )
    if table.was_wide:
        source = source.without(
            ~_has_text(source.sheet, [*(scores.names if scores else ()), "predicted", "label"]), "empty"
        )
    return source
