"""The three tables of a cohort in the layout of the RSNA 2024 LumbarDISC download."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from lumbarlib.anatomy import CONDITIONS, LEVELS
from lumbarlib.data.cohort import POINT_COLUMNS, Cohort, read_labels_on
from lumbarlib.data.declared_splits import declared_splits
from lumbarlib.data.labels import FINDING, finding_keys, matched_ids, read_label_sheet, read_patient_ids
from lumbarlib.data.scales import declared_scales, describe_scales
from lumbarlib.errors import InputError
from lumbarlib.imaging.kaggle import folder_name, read_series_table
from lumbarlib.params import InputParams, SplitParams
from lumbarlib.table_files import read_sheet
from lumbarlib.tables import Sheet, identifier

LABELS, POINTS, SERIES = "train.csv", "train_label_coordinates.csv", "train_series_descriptions.csv"
FOUR_GRADE_LABELS = "train_canal_four_grades.csv"


def _whole_number(text: str) -> int:
    if not identifier(text).isdecimal():
        raise ValueError("is not a whole number")
    return int(identifier(text))


def _rsna_findings(sheet: Sheet, keys: pd.DataFrame) -> pd.DataFrame:
    sheet.parse("study_id", folder_name)
    for column, known in (("condition", list(CONDITIONS)), ("level", list(LEVELS))):
        for row, name in keys[column][~keys[column].isin(known)].items():
            raise sheet.error(f"unknown {column} {name!r}. Use one of {', '.join(known)}.", row)
    return keys


@dataclass(frozen=True)
class Labels:
    """A cohort's `labels` table, the names of each condition's grades, and how the file was read."""

    table: pd.DataFrame
    grade_names: dict[str, tuple[str, ...]]
    notes: tuple[str, ...]


def read_labels(path: Path, options: InputParams, split: SplitParams) -> Labels:
    """Read a cohort's label file on the scale that `options` declare, or else on the one that its grades imply."""
    sheet, keys = read_label_sheet(path, options)
    conditions = list(_rsna_findings(sheet, keys).condition.unique())
    grades, scales = read_labels_on(sheet, keys.condition, declared_scales(options, conditions), options)
    patients = read_patient_ids(sheet, keys.study_id)
    splits, split_columns = declared_splits(sheet, patients, split)
    table = keys.assign(patient_id=patients, label=grades, **splits)
    notes = (sheet.describe([*FINDING, "patient_id", "label", *split_columns]), *describe_scales(scales))
    return Labels(table.reset_index(drop=True), {name: scale.names for name, scale in scales.items()}, notes)


def read_cohort(root: Path, options: InputParams | None = None, split: SplitParams | None = None) -> Cohort:
    """Read and check the tables. No image is touched."""
    if missing := [name for name in (LABELS, POINTS, SERIES) if not (root / name).is_file()]:
        raise InputError(
            f"{root}: has no {', '.join(missing)}. Name the folder that holds the RSNA download, "
            "or declare a cohort of your own, which needs no points, with cohort.sheet in a parameter file."
        )
    labels = read_labels(root / LABELS, options or InputParams(), split or SplitParams())

    sheet = read_sheet(root / POINTS, ["study_id"])
    sheet.require(*POINT_COLUMNS)
    points = _rsna_findings(sheet, finding_keys(sheet)).assign(
        series_id=sheet.parse("series_id", folder_name),
        instance_number=sheet.parse("instance_number", _whole_number),
        x=sheet.numbers("x"),
        y=sheet.numbers("y"),
    )
    series = read_series_table(root / SERIES)
    series["study_id"], points["study_id"], labels.table["study_id"] = matched_ids(
        [series.study_id, points.study_id, labels.table.study_id]
    )
    notes = (*labels.notes, sheet.describe(POINT_COLUMNS))
    usual = next(iter(labels.grade_names.values()))  # for a condition that has no labels
    conditions = {name: replace(c, grade_names=labels.grade_names.get(name, usual)) for name, c in CONDITIONS.items()}
    return Cohort(root, conditions, labels.table, points[POINT_COLUMNS].reset_index(drop=True), series, notes)
