"""A cohort as a hospital has it: a sheet of grades, and a folder or zip of DICOM files for each study."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.anatomy import LEVEL_PATTERN, LEVELS, Condition, condition_name, disc_level, level_name, slug
from lumbarlib.data.cohort import POINT_COLUMNS, SERIES_COLUMNS, Cohort, read_labels_on, remarks_of
from lumbarlib.data.declaration import declared_conditions, scales_declared
from lumbarlib.data.declared_splits import declared_splits, require_one_value
from lumbarlib.data.labels import FINDING, matched_ids, read_patient_ids, unify_ids
from lumbarlib.data.layouts import open_columns
from lumbarlib.data.scales import describe_scales
from lumbarlib.errors import InputError, suggestion
from lumbarlib.params import Params, SplitParams
from lumbarlib.tables import Sheet, identifier

_EXTERNAL_PREFIX = "external_"  # an external cohort may number its patients as the main one does
_SIDES = {"l": 1, "left": 1, "r": -1, "right": -1}


def _side(text: str) -> int:
    if slug(text) not in _SIDES:
        raise ValueError("is not a side. Write left or right")
    return _SIDES[slug(text)]


def _at_levels(sheet: Sheet, header: str) -> dict[str, str]:
    """The columns whose names are this header with a level before or after it, by that level."""
    name = re.escape(slug(header))
    found: dict[str, str] = {}
    for column in sheet.cells.columns:
        if match := re.fullmatch(rf"{name}_({LEVEL_PATTERN})|({LEVEL_PATTERN})_{name}", column):
            level = level_name(match[1] or match[2])
            if found.setdefault(level, column) != column:
                raise sheet.error(f"both {sheet.headers_of([found[level], column])} hold {level}. Remove one.")
    return found


def _of_condition(sheet: Sheet, header: str) -> tuple[pd.DataFrame, list[str]]:
    """The sheet's rows for one condition with their `level` and `label`, and the columns that those grades come from.

    A row of the user's is one finding, or one level with a column for each condition, or one whole study.
    """
    cells = sheet.cells
    if "condition" in sheet:
        written = sheet.parse("condition", lambda text: slug(condition_name(text)))
        return cells[written == slug(condition_name(header))], ["condition", "label"]
    if "level" in sheet:
        column = sheet.column_headed(header)
        return (cells.assign(label=cells[column]), [column]) if column else (cells[:0], [])
    columns = _at_levels(sheet, header)
    parts = [cells.assign(level=level, label=cells[column]) for level, column in columns.items()]
    return pd.concat(parts or [cells[:0]]), list(columns.values())


def _one_row_per_finding(sheet: Sheet, params: Params) -> tuple[Sheet, list[str]]:
    """The sheet with a row for each finding, under our names, and the columns that its grades come from.

    Rows that hold no declared condition are kept, so that the audit can account for them.
    """
    if "condition" in sheet:
        sheet = sheet if "label" in sheet else sheet.renamed({"grade": "label"})
        sheet.require("level", "label")
    parts, used = [], []
    for name, condition in declared_conditions(params.cohort).items():
        declared = params.cohort.conditions.get(name)
        header = declared.column if declared and declared.column else name
        rows, columns = _of_condition(sheet, header)
        if "side" in sheet and condition.side:
            sides = sheet.holding(rows, {}).parse("side", _side)
            rows = rows[(sides == condition.side).to_numpy()]
        if declared and rows.empty:
            known = sheet.cells.condition.astype(str).unique() if "condition" in sheet else sheet.original
            raise InputError(
                f"cohort.conditions.{name}: {sheet.source} has no grades under the name {header!r}. "
                f"Give the name that they have there as `column`. {suggestion(header, known[:40])}"
            )
        parts.append(rows.assign(condition=name))
        used += columns
    findings = pd.concat(parts)
    if findings.empty:
        raise sheet.error("has none of RSNA's conditions. Declare yours under cohort.conditions.")
    if "condition" in sheet:
        findings = pd.concat([findings, sheet.cells.drop(findings.index)])
    return sheet.holding(findings.sort_index(kind="stable"), {}), used


def _studies_in(folder: Path) -> dict[str, Path]:
    """Each folder or zip file, by its name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Set cohort.images to the one that holds the studies.")
    found: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith((".", "__MACOSX")) and (path.is_dir() or path.suffix.lower() == ".zip"):
            name = path.name if path.is_dir() else path.stem
            if found.setdefault(name, path) != path:
                raise InputError(f"{found[name]} and {path} would both be study {name!r}. Move one away.")
    return found


def _with_ids(sheet: Sheet) -> Sheet:
    """Without a column for the study, each patient has one. Without one for the patient, each study is a patient."""
    for role, other in (("study_id", "patient_id"), ("patient_id", "study_id")):
        if role not in sheet and other in sheet:
            sheet = sheet.holding(sheet.cells.assign(**{role: sheet.cells[other]}), {role: sheet.header(other)})
    if "study_id" not in sheet:
        known = ", ".join(sheet.original[:30])
        raise sheet.error(f"has no column for the study. Name it as input.columns.study_id. Its columns are: {known}.")
    return sheet


def _remarks(labels: pd.DataFrame, conditions: dict[str, Condition], exports: dict[str, Path]) -> pd.DataFrame:
    """Why a finding of the sheet can get no point, and which studies the sheet lacks."""
    causes = {
        "other_condition": (~labels.condition.isin(conditions), "it is not declared under cohort.conditions"),
        "other_level": (~labels.level.isin(LEVELS), f"only {LEVELS[0]} to {LEVELS[-1]} are graded"),
        "no_images": (~labels.study_id.isin(exports), "no folder or zip has this study's name"),
    }
    found = []
    for problem, (where, detail) in causes.items():
        for study_id, condition, level in labels.loc[where, FINDING].to_numpy():
            found.append((study_id, condition, level, problem, detail, True))
    unlisted = sorted(exports.keys() - set(labels.study_id))
    return remarks_of(found + [(name, "", "", "not_in_sheet", "it has images but no row", False) for name in unlisted])


def _read_one(root: Path, params: Params) -> Cohort:
    """The sheet and the studies in one folder."""
    conditions = declared_conditions(params.cohort)
    hints = [declared.column or name for name, declared in params.cohort.conditions.items()]
    sheet = open_columns(root / str(params.cohort.sheet), params.input, hints)
    for role, names in params.input.columns.items():
        if not all(sheet.had(name) for name in names):
            remedy = suggestion(names[0], sheet.original)
            raise InputError(f"input.columns.{role}: {sheet.source} has no column {names[0]}. {remedy}")
    sheet, used = _one_row_per_finding(_with_ids(sheet), params)

    labels = pd.DataFrame(
        {
            "study_id": sheet.parse("study_id", identifier),
            "condition": sheet.parse("condition"),
            "level": sheet.parse("level", disc_level),
        }
    )
    labels["study_id"] = unify_ids(labels.study_id, labels[["condition", "level"]]).array
    labels["patient_id"] = read_patient_ids(sheet, labels.study_id).array
    is_declared = labels.condition.isin(conditions).to_numpy()
    labels = labels.assign(row=labels.index, label=np.nan)
    sheet.rows(is_declared).refuse_repeats(
        labels.loc[is_declared, FINDING], "Keep one grade for each finding, or give each study its own id."
    )
    require_one_value(sheet, labels.study_id, labels.patient_id, "this study has another patient")
    graded = labels.condition[is_declared]
    grades, scales = read_labels_on(
        sheet.rows(is_declared), graded, scales_declared(params, graded.unique()), params.input
    )
    labels.loc[is_declared, "label"] = grades.to_numpy()
    splits, split_columns = declared_splits(sheet, labels.patient_id, params.split)
    labels = labels.assign(**{name: column.to_numpy() for name, column in splits.items()}).reset_index(drop=True)
    repeated = labels.duplicated(FINDING)  # rows of other conditions, such as the two sides of one
    labels.loc[repeated, "condition"] += " (row " + labels.row[repeated].astype(str) + ")"

    studies = _studies_in(root / params.cohort.images)
    names = matched_ids([labels.study_id, pd.Series(list(studies), dtype=str)])[1]
    exports = dict(zip(names, studies.values(), strict=True))
    if not labels.study_id.isin(exports).any():
        raise InputError(
            f"{root / params.cohort.images}: holds no folder or zip that is named after a study of {sheet.source}, "
            f"such as {labels.study_id[0]!r}. Check cohort.images, and name the column of those names as "
            "input.columns.study_id."
        )
    conditions = {
        name: replace(conditions[name], grade_names=scales[name].names) for name in conditions if name in scales
    }
    roles = ["study_id", "patient_id", "level", "side", *used, *split_columns]
    original = sheet.holding(sheet.cells[[name for name in sheet.cells if sheet.had(sheet.header(name))]], {})
    return Cohort(
        root=root,
        conditions=conditions,
        labels=labels,
        points=pd.DataFrame(columns=POINT_COLUMNS),
        series=pd.DataFrame(columns=SERIES_COLUMNS),
        notes=(original.describe(roles), *describe_scales(scales)),
        exports=exports,
        remarks=_remarks(labels, conditions, exports),
    )


def _with_external(cohort: Cohort, external: Cohort) -> Cohort:
    """Add a second cohort, all of whose patients are test patients."""
    for name, condition in external.conditions.items():
        if condition != cohort.conditions.get(name):
            raise InputError(f"cohort.external: {name} has another scale there. Declare it under cohort.conditions.")
    theirs = external.labels.drop(columns="fold", errors="ignore").assign(split="test")
    theirs[["study_id", "patient_id"]] = _EXTERNAL_PREFIX + theirs[["study_id", "patient_id"]]
    labels = pd.concat([cohort.labels, theirs], ignore_index=True)
    labels = labels.fillna({column: "" for column in ("split", "fold") if column in labels})
    exports = (cohort.exports or {}) | {
        _EXTERNAL_PREFIX + name: path for name, path in (external.exports or {}).items()
    }
    notes = (*cohort.notes, f"The external cohort, {external.notes[0]}")
    return replace(
        cohort, labels=labels, exports=exports, notes=notes, remarks=_remarks(labels, cohort.conditions, exports)
    )


def read_exports(root: Path, params: Params) -> Cohort:
    """Read and check the sheet that `params.cohort` declares, and match it with the studies. No image is opened."""
    cohort = _read_one(root, params)
    if params.cohort.external:
        undivided = params.model_copy(update={"split": SplitParams(from_sheet=False)})
        cohort = _with_external(cohort, _read_one(root / params.cohort.external, undivided))
    return cohort
