"""Read prediction files, and optionally a file of labels, into one checked table."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.data.coding import GradeCoding
from lumbarlib.data.labels import FINDING, matched_ids, ungraded_codes, unify_names
from lumbarlib.data.scales import (
    EMPTY,
    Evidence,
    Scale,
    SeveralScales,
    code_of,
    count_codes,
    declared_scale,
    declared_scales,
    describe_scales,
    highest_numbers,
    infer_scale,
    matching_condition,
    shared_names,
)
from lumbarlib.errors import InputError
from lumbarlib.params import InputParams, Role, validated
from lumbarlib.predictions.accounting import (
    cautions,
    count_rows,
    describe_counts,
    describe_unassessed,
    outcomes,
    with_kaggle_marked,
)
from lumbarlib.predictions.consistency import (
    build_row_error,
    check_grade_order,
    check_redundant_columns,
    check_reference_grades,
    compare_with_label_file,
)
from lumbarlib.predictions.flow import PredictionsFromFiles, findings_seen
from lumbarlib.predictions.panel import read_labels_or_readers, read_panel, reader_columns, require_readers, with_panel
from lumbarlib.predictions.reference import LabelFile, join_labels, list_labelled_findings, require_labels
from lumbarlib.predictions.rows import read_rows
from lumbarlib.predictions.sources import KEY, ROLES, Source, open_source
from lumbarlib.predictions.table import Predictions
from lumbarlib.tables import Sheet, unify_spellings

MAX_MODELS, MAX_CELLS = 100, 1000
type Given = str | os.PathLike[str] | pd.DataFrame
type Codes = Sequence[str | int]
_LABEL_ROLES = [*FINDING, "patient_id", "split", "label"]


def read_predictions(
    sources: Given | Sequence[Given],
    labels: str | os.PathLike[str] | None = None,
    *,
    logits: bool = False,
    first_grade: int | None = None,
    grades: int | None = None,
    scale: Codes | Mapping[str, Codes] = (),
    predicted_scale: Codes = (),
    ungraded: Codes = (),
    columns: Mapping[str, str | Sequence[str]] | None = None,
    only: Sequence[str] = (),
    readers: Sequence[str] = (),
    labelled: bool = True,
) -> Predictions:
    """Read one or more files or DataFrames. A source without a `model` column is a model named after its file.

    Parameters
    ----------
    labels : a file of reference grades, such as RSNA's `train.csv`
    logits : whether the score columns hold logits
    first_grade : 0 or 1, the number that stands for the lowest grade
    grades : how many grades the scale has; needed only where hard predictions leave it open
    scale : the grades' codes or names from the lowest up, or such a list for each condition
    predicted_scale : the codes of the `predicted` column, where they differ from those of the labels
    ungraded : codes that stand for no grade
    columns : the column that has each role, such as `{"label": "radiologist"}`
    only : the conditions to read; by default all
    readers : the columns that each hold one reader's grades. Without labels, their median is the reference
    labelled : False for predictions that are only to be given sets. Their labels and splits are then not read

    Raises
    ------
    InputError : naming the file, the row, the cause and the remedy
    """
    settings = {"logits": logits, "first_grade": first_grade, "grades": grades, "scale": scale}
    settings |= {"predicted_scale": predicted_scale, "ungraded": ungraded, "columns": columns or {}, "only": only}
    options = validated(InputParams, settings | {"readers": readers}, "options")
    listed = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    return read_sources(listed, labels, options, labelled)


def read_sources(
    sources: Sequence[Given],
    labels: str | os.PathLike[str] | None,
    options: InputParams,
    labelled: bool,
    coding: GradeCoding | None = None,
) -> PredictionsFromFiles:
    """`read_predictions` with validated `options`. A `coding` gives the scales, and the options that are not set."""
    if not sources:
        raise InputError("Name at least one file of predictions.")
    required_columns = options.columns
    options = coding.fill_options(options) if coding else options
    known_scales = list(coding.scales.values()) if coding else _list_declared_scales(options)
    inputs = [source if isinstance(source, pd.DataFrame) else Path(source) for source in sources]
    opened = [
        open_source(source, model, options, known_scales, bool(labels), labelled)
        for source, model in zip(inputs, _model_names(sources), strict=True)
    ]
    reference = read_labels_or_readers(Path(labels), options) if labels else None
    sheets = [source.sheet for source in opened] + ([reference[0]] if reference else [])
    _check_declared_columns(sheets, required_columns)
    require_readers(sheets, options.readers)
    notes = [note for source in opened for note in (source.sheet.describe(source.used_columns), *source.notes)]
    notes += [reference[0].describe([*_LABEL_ROLES, *reader_columns(reference[0].cells).values()])] if reference else []

    keys = [source.keys for source in opened] + ([reference[1]] if reference else [])
    _match_keys(keys + [source.left_out for source in opened if len(source.left_out) and len(keys) > 1])
    every_condition = list(dict.fromkeys(name for source in opened for name in source.keys.condition.unique()))
    conditions = [matching_condition(name, every_condition, "--only") for name in options.only] or every_condition
    opened = [s.without(~s.keys.condition.isin(conditions).to_numpy(), "other_conditions") for s in opened]
    if not any(len(source.keys) for source in opened):
        raise sheets[0].error("has no row with a prediction.")
    opened = [source.on_one_scale() for source in opened if len(source.keys)]
    k = _stated_number_of_grades(opened, options)
    declared = coding.select_scales(every_condition) if coding else declared_scales(options, every_condition)
    declared = {name: scale for name, scale in declared.items() if name in conditions}
    scales = _scales(opened, reference, conditions, declared, k, options)
    names = _checked_names(scales, k)

    k_known = bool(k or declared)
    tables = [read_rows(source, scales, options, k_known) for source in opened]
    warnings: list[str] = []
    for source, rows in zip(opened, tables, strict=True):
        unused = [column for column in source.sheet.cells.columns if column not in source.used_columns]
        warnings += check_redundant_columns(source.sheet, unused, scales, rows, options)
    table = _joined(tables, [source.sheet for source in opened])
    n_labels, graded = 0, table[:0]
    if reference:
        warnings += compare_with_label_file(table, *reference)
        table, graded, n_labels = join_labels(table, reference, scales, options, k_known)
    if options.readers:
        files = [(source.sheet, source.keys) for source in opened] + ([reference] if reference else [])
        first = next((source.scores.first_grade for source in opened if source.scores), 0) or None
        panel = read_panel(files, scales, options, first if options.first_grade is None else options.first_grade)
        if (table.label == EMPTY).all():
            n_labels, graded = len(panel), panel
        table, about_readers = with_panel(table, panel)
        notes.append(about_readers)
    table["split"] = table.split.fillna("all").astype(str)
    table["patient_id"] = _complete_patient_ids(table)
    table = _unify_groups(table)
    _check_whole(table)
    warnings += check_reference_grades(table)
    stops = np.cumsum([len(rows) for rows in tables])
    for source, stop in zip(opened, stops, strict=True):
        warnings += check_grade_order(source, table.iloc[stop - len(source.keys) : stop], names, options)
    if labelled:
        require_labels(table, reference)
    left_out = pd.concat(source.left_out for source in opened)
    counts = count_rows(table, left_out, n_labels)
    submissions = [source for source in opened if source.is_kaggle_submission]
    counts = with_kaggle_marked(counts, {model for source in submissions for model in source.keys.model.unique()})
    notes += [*describe_scales(scales), *(describe_counts(counts) if labelled else describe_unassessed(counts))]
    notes += [*warnings, *cautions(table)]
    kept = table[(table.split != "train") & (table.predicted >= 0)]
    kept = kept.assign(label=kept.label.clip(lower=EMPTY)).reset_index(drop=True)
    seen = findings_seen([table.assign(reason=outcomes(table)), left_out, list_labelled_findings(graded, reference)])
    applied_coding = GradeCoding.from_options(scales, options)
    return PredictionsFromFiles(kept, names, counts, tuple(notes), seen=seen, coding=applied_coding)


def _list_declared_scales(options: InputParams) -> list[Scale]:
    entries = options.scale.values() if isinstance(options.scale, dict) else filter(None, [options.scale])
    return [declared_scale(scale) for scale in entries]


def _complete_patient_ids(table: pd.DataFrame) -> pd.Series:
    """Each row's patient: its own, or else the one that another file gives its study, or else the study."""
    if "patient_id" not in table:
        return table.study_id
    if not table.patient_id.isna().any():
        return table.patient_id
    by_study = table.patient_id.groupby(table.study_id.to_numpy()).transform("first")
    return table.patient_id.fillna(by_study).fillna(table.study_id)


def _unify_groups(table: pd.DataFrame) -> pd.DataFrame:
    """Give each value of the columns without a role one spelling in all files."""
    columns = [column for column in table.columns if column not in ROLES and table[column].dtype == "str"]
    return table.assign(**{column: unify_spellings(table[column]) for column in columns})


def read_each_scale(sources: Sequence[Given], labels: Path | None, options: InputParams) -> list[Predictions]:
    """`read_predictions` for each group of conditions that have equally many grades."""
    try:
        return [read_predictions(sources, labels, **options.model_dump())]
    except SeveralScales as error:
        others = options.model_dump(exclude={"only"})
        return [read_predictions(sources, labels, only=only, **others) for only in error.groups]


def _model_names(sources: Sequence[Given]) -> list[str]:
    """File names without their ending, and with as many parent folders as it takes to tell them apart."""
    frames = ["model" if len(sources) == 1 else f"model {i + 1}" for i in range(len(sources))]
    paths = [
        Path(name if isinstance(s, pd.DataFrame) else os.fspath(s).removesuffix(".gz")).absolute()
        for s, name in zip(sources, frames, strict=True)
    ]
    for depth in range(1, 4):
        names = ["/".join(path.with_suffix("").parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [path.name for path in paths]


def _check_declared_columns(sheets: Sequence[Sheet], columns: Mapping[Role, tuple[str, ...]]) -> None:
    for role, names in columns.items():
        if not any(all(sheet.had(name) for name in names) for sheet in sheets):
            raise sheets[0].error(f"has no column {', '.join(names)}. {sheets[0].how_to_name(role)}")


def _match_keys(of_each_file: Sequence[pd.DataFrame]) -> None:
    """Give each study, condition and level one spelling in all files, in place."""
    if len(of_each_file) == 1:
        return
    for keys, ids in zip(of_each_file, matched_ids([keys.study_id for keys in of_each_file]), strict=True):
        keys["study_id"] = ids
    for column in ("condition", "level"):
        spellings = pd.concat(keys[column].drop_duplicates() for keys in of_each_file)
        usual = dict(zip(spellings, unify_names(spellings), strict=True))
        for keys in of_each_file:
            keys[column] = keys[column].map(usual)


def _stated_number_of_grades(sources: Sequence[Source], options: InputParams) -> int | None:
    sizes = {source.scores.grade_count: source.sheet.source for source in sources if source.scores}
    if options.grades:
        sizes.setdefault(options.grades, "--grades")
    if options.predicted_scale:
        sizes.setdefault(len(options.predicted_scale), "--predicted-scale")
    if len(sizes) > 1:
        found = "; ".join(f"{source} has {size}" for size, source in sizes.items())
        raise InputError(f"Different numbers of grades: {found}. Evaluate each scale on its own.")
    return next(iter(sizes), None)


def _scales(
    sources: Sequence[Source],
    reference: LabelFile | None,
    conditions: Sequence[str],
    declared: dict[str, Scale],
    k: int | None,
    options: InputParams,
) -> dict[str, Scale]:
    """Each condition's scale. Those that have none declared share one, which is inferred."""
    if not (undeclared := [name for name in conditions if name not in declared]):
        return declared
    ungraded = ungraded_codes(options)
    columns = [(source.sheet, source.keys, "label") for source in sources] + (
        [(*reference, "label")] if reference else []
    )
    if not options.predicted_scale:
        columns += [(source.sheet, source.keys, "predicted") for source in sources if not source.has_grade_indices]
    for sheet, keys, _ in [entry for entry in columns if entry[2] == "label"]:
        columns += [(sheet, keys, column) for column in reader_columns(sheet.cells).values()]
    counts: dict[str, Counter[str]] = {"label": Counter(), "predicted": Counter()}
    highest: dict[str, int] = {}
    for sheet, keys, column in (entry for entry in columns if entry[2] in entry[0]):
        rows = keys.condition.isin(undeclared).to_numpy()
        counts["predicted" if column == "predicted" else "label"] += count_codes(sheet, column, rows, ungraded)
        if k is None:
            for condition, number in highest_numbers(sheet.rows(rows), column, keys.condition[rows], ungraded).items():
                highest[condition] = max(number, highest.get(condition, number))

    scores = [source.scores for source in sources if source.scores]
    counts["predicted"].update(code_of(name) for found in scores for name in found.grades)  # the columns' own names
    first = options.first_grade
    if first is None:
        first = max((found.first_grade for found in scores), default=0)
    name = reference[0].source if reference else sources[0].sheet.source
    seen = Evidence(name, undeclared, counts["label"], counts["predicted"], k, first, highest)
    return dict.fromkeys(undeclared, infer_scale(seen)) | declared


def _checked_names(scales: Mapping[str, Scale], k: int | None) -> tuple[str, ...]:
    names = shared_names(scales)
    if k and k != len(names):
        raise InputError(
            f"The scale has {len(names)} grades, but the predictions have {k}. Declare {k}, or merge codes with |."
        )
    return names


def _joined(tables: list[pd.DataFrame], sheets: Sequence[Sheet]) -> pd.DataFrame:
    """The files' rows, each indexed by its file and row number."""
    with_patients = [table for table in tables if "patient_id" in table]
    if len(with_patients) > 1:
        for table, ids in zip(with_patients, matched_ids([table.patient_id for table in with_patients]), strict=True):
            table["patient_id"] = ids
    table = pd.concat(tables, keys=[sheet.source for sheet in sheets])
    if len(tables) > 1 and (repeated := table.duplicated(KEY)).any():
        cause = "duplicate of a finding in an earlier file"
        raise build_row_error(table, repeated, f"{cause}. Give each model its own name.")
    return table


def _check_whole(table: pd.DataFrame) -> None:
    owners = table[["study_id", "patient_id"]].drop_duplicates()
    if (second := owners.duplicated("study_id")).any():
        raise build_row_error(owners, second, "this study has two patient ids. Give it the same one in every row.")
    if table.model.nunique() > MAX_MODELS or table.condition.nunique() * table.level.nunique() > MAX_CELLS:
        limits = f"more than {MAX_MODELS} models or {MAX_CELLS} conditions × levels"
        raise InputError(f"{table.index[0][0]}: {limits}. Check the columns.")
