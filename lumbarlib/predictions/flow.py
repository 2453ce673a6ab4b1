"""How many patients and findings were there at first, which were left out and why, and which were scored."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from lumbarlib.data.coding import GradeCoding
from lumbarlib.data.labels import FINDING
from lumbarlib.predictions.table import Predictions

COLUMNS = [*FINDING, "patient_id", "reason"]
# In the order in which they are applied. Each key is an outcome of `accounting`, or a column of its counts.
REASONS = {
    "training_rows": "in the training split",
    "not_assessed": "not assessed",
    "ungraded": "with an ungraded code",
    "predictions_without_label": "without a reference grade",
    "labels_without_prediction": "without a prediction",
}


@dataclass(frozen=True)
class PredictionsFromFiles(Predictions):
    """`seen` has `COLUMNS` for each prediction and each label in the files, with why it may have gone unscored.

    `coding` is how the files code their grades.
    """

    seen: pd.DataFrame = field(kw_only=True, repr=False)
    coding: GradeCoding = field(kw_only=True, repr=False)


def findings_seen(parts: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack rows that have the finding's keys, a `reason` and perhaps a `patient_id`."""
    return pd.concat([part.reindex(columns=COLUMNS) for part in parts if len(part)], ignore_index=True)


def unscored_findings(predictions: PredictionsFromFiles) -> pd.DataFrame:
    """The rows of `seen` that count as findings, with their reasons in words and in order, and each with a patient."""
    seen = predictions.seen
    owners = seen.dropna(subset="patient_id").drop_duplicates("study_id").set_index("study_id").patient_id
    seen = seen.assign(patient_id=seen.study_id.map(owners).fillna(seen.study_id))
    return pd.concat(seen[seen.reason == key].assign(reason=words) for key, words in REASONS.items())


def flow_table(scored: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The steps from all findings to the scored ones, as `step, detail, patients, studies, findings`.

    A finding counts once, however many models and runs have it. A patient or a study is left out at the step that
    takes its last finding, so that each column adds up.

    Parameters
    ----------
    scored : `Predictions.scored`
    others : `COLUMNS` of further findings. One that is there twice keeps its first reason, unless it was scored
    """
    remaining = pd.concat([scored.assign(reason="")[COLUMNS], others[COLUMNS]]).drop_duplicates(FINDING)
    before = count_units(remaining)
    steps = [{"step": "available", "detail": "", **before}]
    for reason in remaining.reason[remaining.reason != ""].unique():
        remaining = remaining[remaining.reason != reason]
        after = count_units(remaining)
        steps.append({"step": "left_out", "detail": reason, **{unit: before[unit] - after[unit] for unit in after}})
        before = after
    steps.append({"step": "scored", "detail": "", **before})
    if set(scored.split.unique()) != {"all"}:
        steps += [{"step": "split", "detail": split, **count_units(rows)} for split, rows in scored.groupby("split")]
    return pd.DataFrame(steps)


def count_units(rows: pd.DataFrame) -> dict[str, int]:
    """The distinct patients, studies and findings among some rows."""
    findings = rows.drop_duplicates(FINDING)
    return {
        "patients": findings.patient_id.nunique(),
        "studies": findings.study_id.nunique(),
        "findings": len(findings),
    }
