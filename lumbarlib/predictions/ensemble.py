"""The mean of several models' probabilities."""

from collections.abc import Sequence

import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.predictions.own import as_predictions
from lumbarlib.predictions.table import ORDINAL_SCORE, SLICE_OFFSET, Predictions, score_columns_in


def mean_of(rows: pd.DataFrame, by: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each finding and value of `by`, with the mean of its probabilities and the grade that those give."""
    keys = [column for column in (*by, *FINDING, "patient_id", "label", "split") if column in rows]
    weighted = score_columns_in(rows, "weighted_")
    findings = rows.groupby(keys, sort=False, as_index=False)
    mean = findings[[*score_columns_in(rows), *weighted]].mean()
    mean.insert(len(keys), "predicted", mean[weighted].fillna(-1).to_numpy().argmax(axis=1))
    if ORDINAL_SCORE in rows:
        mean[ORDINAL_SCORE] = findings[ORDINAL_SCORE].mean()[ORDINAL_SCORE]
        mean["predicted"] = mean[ORDINAL_SCORE].round().fillna(mean.predicted).astype(int)
    if SLICE_OFFSET in rows:
        mean[SLICE_OFFSET] = findings[SLICE_OFFSET].median()[SLICE_OFFSET].round()
    return mean


def ensemble_of(rows: pd.DataFrame) -> pd.DataFrame | None:
    """The mean of one model's runs on its test rows, as a model of its own.

    None unless it has several runs with the same test findings, since otherwise some were trained on them.
    """
    rows = rows[rows.split == "test"]
    mean = mean_of(rows, by=["model"])
    if rows.run.nunique() < 2 or len(rows) != len(mean) * rows.run.nunique():
        return None
    mean.insert(1, "run", "0")
    return mean.assign(model=mean.model + ", ensemble")


def with_ensemble(predictions: Predictions, model: str) -> Predictions | None:
    """A trained model's test rows, after their ensemble if they have one."""
    rows = predictions.held_out(model)
    ensemble = ensemble_of(rows)
    return None if ensemble is None else as_predictions(pd.concat([ensemble, rows]), predictions.grade_names)
