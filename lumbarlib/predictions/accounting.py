"""Account for every row that was read, and say how each file was understood."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.data.scales import EMPTY, UNGRADED
from lumbarlib.tables import fold_text

# Each row that was read has exactly one of these outcomes, which are columns of `counts`.
OUTCOMES = {
    "scored": "scored",
    "predictions_without_label": "without a label",
    "training_rows": "in the training split",
    "ungraded": "with an ungraded code",
    "not_assessed": "not assessed",
    "empty": "empty",
    "other_conditions": "of other conditions",
}
_ALWAYS_SHOWN = ("scored", "predictions_without_label", "training_rows")
_KAGGLE = "kaggle_submission"
_ENOUGH_TO_DOUBT_PERFECTION = 20


def outcomes(table: pd.DataFrame) -> np.ndarray:
    """Each row's key in `OUTCOMES`."""
    reasons = {
        "training_rows": table.split == "train",
        "not_assessed": table.predicted < 0,
        "ungraded": table.label == UNGRADED,
        "predictions_without_label": table.label == EMPTY,
    }
    return np.array([*reasons, "scored"], object)[np.select(list(reasons.values()), range(len(reasons)), len(reasons))]


def count_rows(table: pd.DataFrame, left_out: pd.DataFrame, n_labels: int) -> pd.DataFrame:
    """For each model: its runs, how many rows had each outcome, and how many labels it has no prediction for."""
    kept = pd.DataFrame({"model": table.model.to_numpy(), "reason": outcomes(table)})
    every_row = pd.concat([kept, left_out[["model", "reason"]]])
    counts = every_row.value_counts().unstack(fill_value=0).reindex(table.model.unique()).rename_axis(columns=None)
    counts = counts.reindex(
        columns=[name for name in OUTCOMES if name in _ALWAYS_SHOWN or name in counts], fill_value=0
    )
    labelled = table.loc[(table.label >= 0) & (table.predicted >= 0), ["model", *FINDING]].drop_duplicates()
    counts.insert(0, "runs", table.groupby("model").run.nunique())
    n_labelled = max(len(labelled.drop_duplicates(FINDING)), n_labels)
    counts.insert(2, "labels_without_prediction", n_labelled - labelled.model.value_counts())
    return counts.rename_axis("model").reset_index()


def with_kaggle_marked(counts: pd.DataFrame, models: Collection[str]) -> pd.DataFrame:
    """`counts` with a column that says which models came as Kaggle submissions, if any did."""
    return counts.assign(**{_KAGGLE: counts.model.isin(models)}) if models else counts


def all_from_kaggle(counts: pd.DataFrame) -> bool:
    """Whether every model of a `Predictions.counts` came as a Kaggle submission."""
    return _KAGGLE in counts and bool(counts[_KAGGLE].all())


def describe_counts(counts: pd.DataFrame) -> Iterator[str]:
    for row in counts.to_dict("records"):
        left_out = [f"{row[name]:,} {text}" for name, text in OUTCOMES.items() if name != "scored" and row.get(name)]
        line = f"{row['model']}: {row['scored']:,} rows scored; left out: {', '.join(left_out) or 'none'}."
        unmatched = row["labels_without_prediction"]
        yield f"{line} {unmatched:,} labels have no prediction." if unmatched else line


def describe_unassessed(counts: pd.DataFrame) -> Iterator[str]:
    """For predictions that are read without labels, a line for each model that has rows without a grade."""
    for row in counts.to_dict("records"):
        if row.get("not_assessed"):
            yield f"{row['model']}: left out: {row['not_assessed']:,} not assessed."


def cautions(table: pd.DataFrame) -> Iterator[str]:
    """What makes a model's figures too good to be taken as they stand."""
    study_ids = table.study_id.drop_duplicates()
    if len(variants := study_ids[study_ids.map(fold_text).duplicated().to_numpy()]):
        yield (
            f"Warning: {len(variants):,} study ids, such as {variants.iloc[0]!r}, differ from another only in letter "
            "case but have the same findings, so they count as separate studies. Remove any that are duplicates."
        )
    if table.split.nunique() > 1:
        parts = table[["model", "run", "patient_id", "split"]].drop_duplicates()
        for seen, judged in (("train", "validation"), ("train", "test"), ("validation", "test")):
            both = parts[parts.split == seen].merge(parts[parts.split == judged], on=["model", "run", "patient_id"])
            for model, count in both.groupby("model").patient_id.nunique().items():
                yield (
                    f"Warning: {count:,} patients of {model} are in both its {seen} and its {judged} rows. "
                    f"That flatters its {judged} figures. Split by patient."
                )
    scored = table.loc[outcomes(table) == "scored", ["model", "label", "predicted"]]
    agreement = (scored.label == scored.predicted).groupby(scored.model).agg(["all", "size"])
    for model, count in agreement["size"][agreement["all"]].items():
        if count >= _ENOUGH_TO_DOUBT_PERFECTION:
            yield f"Warning: all {count:,} predictions of {model} equal their labels. Were labels read as both?"
