"""Checked predictions, one row per model, run and finding."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lumbarlib.anatomy import MAX_GRADES

NOT_ASSESSED = "not assessed"
# Optional outputs of our own models: the continuous grade that the ordinal readout rounds, and the slice that decided,
# in planes of a volume from the point's own slice towards the patient's left.
ORDINAL_SCORE, SLICE_OFFSET = "ordinal_score", "slice_offset"
SPLITS = ("validation", "test", "all")
HELD_OUT_FIRST = ("test", "all", "validation")


def probability_columns(n_grades: int, prefix: str = "") -> list[str]:
    return [f"{prefix}p{grade}" for grade in range(n_grades)]


def score_columns_in(rows: pd.DataFrame, prefix: str = "") -> list[str]:
    """The probability columns that some rows have, from the lowest grade up."""
    return [column for column in probability_columns(MAX_GRADES, prefix) if column in rows]


@dataclass(frozen=True)
class Predictions:
    """What `read_predictions` returns.

    Attributes
    ----------
    table : `model, run, split, study_id, patient_id, condition, level, label, predicted, p0 ...` and any extra
        columns. `label` is -1 where there is no reference grade; probabilities are NaN for hard predictions.
    grade_names : from the lowest grade up
    counts : for each model, how many findings are scored, and how many are not and why
    notes : how each file was read, in sentences
    """

    table: pd.DataFrame
    grade_names: tuple[str, ...]
    counts: pd.DataFrame
    notes: tuple[str, ...] = ()

    @property
    def n_grades(self) -> int:
        return len(self.grade_names)

    @property
    def models(self) -> list[str]:
        return list(self.counts.model)

    @property
    def synthetic(self) -> bool:
        """Whether its `data` column says that any row comes from the phantom."""
        return "data" in self.table and bool((self.table["data"] == "synthetic").any())

    @property
    def scored(self) -> pd.DataFrame:
        """The rows that have a reference grade."""
        return self.table[self.table.label >= 0]

    def by_split(self) -> Iterator[tuple[str, pd.DataFrame]]:
        """The scored rows of each split. They are never pooled."""
        groups = dict(iter(self.scored.groupby("split")))
        return ((split, groups[split]) for split in SPLITS if split in groups)

    def held_out_split(self, model: str) -> str:
        """`test` if a model has scored test rows, and otherwise the split that it does have."""
        splits = self.table.split[(self.table.model == model) & (self.table.label >= 0)]
        return min(splits.unique(), key=HELD_OUT_FIRST.index)

    def held_out(self, model: str) -> pd.DataFrame:
        """A model's scored rows of its `held_out_split`."""
        table = self.table
        return table[(table.model == model) & (table.split == self.held_out_split(model)) & (table.label >= 0)]

    def first_run(self, model: str) -> pd.DataFrame:
        """The held-out rows of a model's first run, in which each finding occurs once."""
        rows = self.held_out(model)
        return rows[rows.run == rows.run.iloc[0]]


def probabilities(rows: pd.DataFrame, n_grades: int, prefix: str = "") -> np.ndarray | None:
    """(N, K) probabilities, or None if any of the rows has none."""
    columns = probability_columns(n_grades, prefix)
    if not set(columns) <= set(rows.columns):
        return None
    values = rows[columns].to_numpy(float)
    return None if np.isnan(values).any() else values
