"""Predictions that lumbarlib made or has already checked, which need no reading."""

from collections.abc import Mapping, Sequence

import pandas as pd

from lumbarlib.anatomy import Condition
from lumbarlib.predictions.accounting import count_rows
from lumbarlib.predictions.table import Predictions, score_columns_in


def as_predictions(rows: pd.DataFrame, grade_names: Sequence[str]) -> Predictions:
    """Take rows in the form of `Predictions.table` as they are. A user's table goes through `read_predictions`.

    Parameters
    ----------
    rows : such as some of the rows of another `Predictions`, or those that training wrote
    grade_names : from the lowest grade up
    """
    table = rows.astype({"run": str}).reset_index(drop=True)
    none_left_out = pd.DataFrame(columns=["model", "reason"])
    return Predictions(table, tuple(grade_names), count_rows(table, none_left_out, n_labels=0))


def in_usual_order(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of several scales, with `model` and `run` first and the probabilities last."""
    last = [*score_columns_in(rows), *score_columns_in(rows, "weighted_")]
    first = [column for column in ("model", "run") if column in rows]
    return rows[[*first, *rows.columns.drop([*first, *last]), *last]]


def by_scale(rows: pd.DataFrame, conditions: Mapping[str, Condition]) -> list[Predictions]:
    """The rows of each scale apart, since grades can be pooled only within one."""
    found = []
    for grade_names in dict.fromkeys(condition.grade_names for condition in conditions.values()):
        names = [name for name, condition in conditions.items() if condition.grade_names == grade_names]
        own = rows[rows.condition.isin(names)]
        if len(own):
            k = len(grade_names)
            beyond = [*score_columns_in(own)[k:], *score_columns_in(own, "weighted_")[k:]]
            found.append(as_predictions(own.drop(columns=beyond), grade_names))
    return found
