"""Join a file of reference grades to the predictions."""

from collections.abc import Mapping

import pandas as pd

from lumbarlib.data.labels import FINDING, read_patient_ids, read_reference, ungraded_codes
from lumbarlib.data.scales import (
    EMPTY,
    Scale,
    count_codes,
)
from lumbarlib.errors import InputError
from lumbarlib.params import InputParams
from lumbarlib.predictions.accounting import (
    outcomes,
)
from lumbarlib.predictions.consistency import (
    build_row_error,
    merge_patient_ids,
)
from lumbarlib.predictions.panel import reader_columns
from lumbarlib.predictions.rows import other_columns, read_splits
from lumbarlib.predictions.sources import ROLES
from lumbarlib.tables import Sheet

type LabelFile = tuple[Sheet, pd.DataFrame]  # the file, and the finding of each of its rows


def _collect_by_study(sheet: Sheet, keys: pd.DataFrame, values: pd.Series, description: str) -> pd.Series:
    """A column of the label file that must have one value for each study, by study."""
    pairs = keys[["study_id"]].assign(value=values).drop_duplicates()
    if (second := pairs.duplicated("study_id").to_numpy()).any():
        raise sheet.error(
            f"this study has two {description}. Give it the same one in every row.", pairs.index[second.argmax()]
        )
    return pairs.set_index("study_id").value


def join_labels(
    table: pd.DataFrame, reference: LabelFile, scales: Mapping[str, Scale], options: InputParams, k_known: bool
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """Add the label file's grades and other columns. Its patients and splits hold for all of a study's findings.

    Also returns the keys of the findings that it grades on these scales, and the number of all its labels.
    """
    sheet, keys = reference
    grades = read_reference(sheet, keys.condition, scales, options, options.first_grade, k_known)
    of_other_conditions = count_codes(sheet, "label", ~keys.condition.isin(scales), ungraded_codes(options)).total()
    n_labels = int((grades >= 0).sum()) + (0 if options.only else of_other_conditions)
    used = {*ROLES, *table.columns, *reader_columns(sheet.cells).values()}
    labels = keys.assign(label=grades, **other_columns(sheet, used, keys.study_id))
    merged = table[FINDING].merge(labels, how="left", on=FINDING).set_axis(table.index)
    stated = merged.label.fillna(EMPTY).astype(int)
    if (differs := (table.label >= 0) & (stated >= 0) & (table.label != stated)).any():
        raise build_row_error(table, differs, f"its label differs from that in {sheet.source}. Keep one of the two.")
    table = table.assign(label=table.label.where(stated == EMPTY, stated), **merged.drop(columns=[*FINDING, "label"]))

    if "patient_id" in sheet:
        patients = _collect_by_study(sheet, keys, read_patient_ids(sheet, keys.study_id), "patient ids")
        table["patient_id"] = merge_patient_ids(table, table.study_id.map(patients), sheet.source)
    if "split" in sheet:
        splits = table.study_id.map(_collect_by_study(sheet, keys, read_splits(sheet), "splits"))
        if (differs := (splits == "train") & table.split.isin(["validation", "test"])).any():
            raise build_row_error(
                table, differs, f"{sheet.source} has this study in the training split. Keep one split column."
            )
        table["split"] = table.split.mask(table.split.isna() | (table.split == "all"), splits)
    return table, keys[(grades >= 0).to_numpy()], n_labels


def list_labelled_findings(graded: pd.DataFrame, reference: LabelFile | None) -> pd.DataFrame:
    """Findings that have a reference grade, with their patient and why they go unscored if no model has them."""
    findings = graded[FINDING].assign(reason="labels_without_prediction")
    if reference:
        sheet, keys = reference
        if "patient_id" in sheet:
            patients = _collect_by_study(sheet, keys, read_patient_ids(sheet, keys.study_id), "patient ids")
            findings["patient_id"] = findings.study_id.map(patients)
        if "split" in sheet:
            in_training = findings.study_id.isin(keys.study_id[(read_splits(sheet) == "train").to_numpy()])
            findings["reason"] = findings.reason.mask(in_training, "training_rows")
    return findings


def require_labels(table: pd.DataFrame, reference: LabelFile | None) -> None:
    """Refuse a model that has no scored row."""
    for model in set(table.model.unique()) - set(table.model[outcomes(table) == "scored"].unique()):
        first = table[(table.model == model).to_numpy()].iloc[0]
        remedy = "Name their column with --column label=NAME, or pass --labels with a file of the same studies."
        if (table.split[table.model == model] == "train").all():
            remedy = "All its rows are in the training split."
        elif reference:
            theirs = ", ".join(reference[1].iloc[0])
            remedy = (
                f"Its first finding is {', '.join(first[FINDING])}, and that of the labels {theirs}. Name them alike."
            )
        raise InputError(
            f"{first.name[0]}: no validation or test prediction of {model!r} has a reference grade. {remedy}"
        )
