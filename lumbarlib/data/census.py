"""Counts that describe a cohort: what was excluded, how it is split, and how slices are shared."""

import pandas as pd

from lumbarlib.anatomy import XYZ, condition_code, in_anatomical_order
from lumbarlib.data.audit import Audit
from lumbarlib.data.dataset import Dataset
from lumbarlib.data.labels import FINDING
from lumbarlib.data.splits import PARTS, split_column
from lumbarlib.imaging.crop import CROP_PX, crop_box

SLICE = ["study_id", "series_id", "instance_number"]


def by_condition(rows: pd.DataFrame, values: pd.Series) -> pd.DataFrame:
    """Counts of each value (rows) in each condition (columns, by their codes)."""
    table = pd.crosstab(values, rows.condition)[in_anatomical_order(rows.condition)]
    return table.rename(columns=condition_code).rename_axis(columns=None)


def problem_counts(audit: Audit) -> pd.DataFrame:
    groups = audit.problems.groupby("problem")
    return pd.DataFrame(
        {"count": groups.size(), "studies": groups.study_id.nunique(), "excluded": groups.excluded.sum()}
    ).reset_index()


def accounting(audit: Audit) -> pd.DataFrame:
    """Every finding under its one reason for exclusion, or as usable, so that the rows add up to the total."""
    table = by_condition(audit.findings, audit.findings.reason.replace("", "usable"))
    table = table.loc[sorted(table.index, key=lambda reason: reason == "usable")]
    table.loc["total"] = table.sum()
    return table.assign(All=table.sum(axis=1)).rename_axis("outcome").reset_index()


def sheet_rows(audit: Audit) -> pd.DataFrame:
    """What became of each finding in each row of a hospital's sheet, and the point that it got."""
    findings = audit.findings.sort_values(["row", "study_id"], kind="stable")
    findings = findings.assign(outcome=findings.reason.replace("", "usable")).round(dict.fromkeys(XYZ, 3))
    return findings[["row", *FINDING, "outcome", *XYZ, "placed_by"]]


def split_counts(dataset: Dataset) -> pd.DataFrame:
    """Usable findings and studies of each condition in each part of the search's split, or of its first fold."""
    column = split_column(None, dataset.folds[0])
    rows = dataset.audit.usable.merge(dataset.splits[["study_id", column]])
    groups = rows.groupby(["condition", column]).study_id
    index = pd.MultiIndex.from_product([in_anatomical_order(rows.condition), PARTS], names=["condition", "part"])
    table = (
        pd.DataFrame({"findings": groups.size(), "studies": groups.nunique()})
        .reindex(index, fill_value=0)
        .reset_index()
    )
    return table.assign(condition=table.condition.map(condition_code))


def matrix_sizes(findings: pd.DataFrame) -> pd.Series:
    """Each finding's native matrix, as width × height."""
    return findings["columns"].astype(int).astype(str) + " × " + findings["rows"].astype(int).astype(str)


def common_matrices(audit: Audit) -> pd.DataFrame:
    """Table A1: the five most common matrices among the marked slices, and the crop that each gives."""
    shares = audit.usable.drop_duplicates(SLICE)[["rows", "columns"]].astype(int).value_counts(normalize=True).head(5)
    found = []
    for (rows, columns), share in shares.items():
        left, top, right, bottom = crop_box((rows, columns), columns / 2, rows / 2)
        found.append(
            (f"{columns} × {rows}", round(100 * share, 1), f"{right - left} × {bottom - top}", f"{CROP_PX} × {CROP_PX}")
        )
    return pd.DataFrame(found, columns=["Native matrix", "Share (%)", "Native crop", "Model input"])
