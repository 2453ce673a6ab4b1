"""What a paper reports besides its models' results: the flow of patients, the cohort, subgroups and readers."""

import pandas as pd

from lumbarlib.errors import InputError
from lumbarlib.metrics.cohort import characteristics, describe_cohort
from lumbarlib.metrics.panel import ReaderStudy, compare_with_readers
from lumbarlib.metrics.subgroups import Subgroups, assign_groups
from lumbarlib.pipeline.run import Run
from lumbarlib.predictions.flow import PredictionsFromFiles, flow_table, unscored_findings

_MAX_GROUPS_LISTED = 10


def _describe_groups(column: str, groups: list[str]) -> str:
    if len(groups) > _MAX_GROUPS_LISTED:
        return f"The column {column} gives {len(groups)} groups."
    return f"The column {column} gives the groups {', '.join(groups)}."


def check_columns(run: Run) -> list[str]:
    """Stop now if the columns that the parameters name cannot be used. Returns how they are grouped, in sentences."""
    options = run.params.evaluation
    notes = []
    if run.prediction_files:
        for predictions in run.scales:
            for column, groups in assign_groups(predictions, options.by).items():
                notes.append(_describe_groups(column, list(groups.cat.categories)))
            if options.describe:
                characteristics(predictions, options.describe)
    elif options.describe or run.params.input.readers:
        raise InputError(
            "evaluation.describe and input.readers are for files of predictions. Build the book without them, and "
            "then run `lumbar evaluate` on its predictions/main.csv, with your sheet as --labels."
        )
    return notes


def _unscored_in_cohort(run: Run) -> pd.DataFrame:
    """The cohort's findings on the run's scale, with why each would go unscored. The audit's reasons come first."""
    conditions = run.predictions.table.condition.unique()
    findings = run.dataset.audit.findings
    findings = findings[findings.condition.isin(conditions)]
    owners = run.dataset.cohort.labels.drop_duplicates("study_id").set_index("study_id").patient_id
    findings = findings.assign(patient_id=findings.study_id.map(owners).fillna(findings.study_id))
    usable = findings.reason == ""
    excluded = findings[~usable].assign(reason="excluded by the audit")
    return pd.concat([excluded, findings[usable].assign(reason="with no held-out prediction, as in training")])


def flow(run: Run) -> pd.DataFrame:
    predictions = run.predictions
    if isinstance(predictions, PredictionsFromFiles):
        return flow_table(predictions.scored, unscored_findings(predictions))
    return flow_table(predictions.scored, _unscored_in_cohort(run))


def cohort(run: Run) -> pd.DataFrame:
    options = run.params.evaluation
    return describe_cohort(run.predictions, options.describe, resamples=options.resamples, seed=run.params.seed)


def subgroups(run: Run) -> Subgroups:
    return run.compute_breakdown().get_subgroups()


def readers(run: Run) -> ReaderStudy:
    options = run.params.evaluation
    return compare_with_readers(
        run.predictions, resamples=options.resamples, margin=options.margin, seed=run.params.seed
    )


def requested_tables(run: Run) -> dict[str, pd.DataFrame]:
    """The tables that `--describe`, `--by` and `--readers` ask for, on each scale."""
    tables: dict[str, pd.DataFrame] = {}
    for one in run.each_scale():
        found: dict[str, pd.DataFrame] = {}
        if run.params.evaluation.describe:
            found |= {"flow": flow(one), "cohort": cohort(one)}
        if run.params.evaluation.by:
            found |= vars(subgroups(one))
        if run.params.input.readers:
            found |= vars(readers(one))
        tables |= {one.named(name): table for name, table in found.items()}
    return tables
