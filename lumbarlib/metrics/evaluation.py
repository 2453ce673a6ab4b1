"""From predictions to the tables of the evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lumbarlib.metrics import comparison, cuts, reliability
from lumbarlib.metrics.bootstrap import Resamples, draw_resamples
from lumbarlib.metrics.confusion import confusion_matrix
from lumbarlib.metrics.measures import Key, measure_runs
from lumbarlib.metrics.options import validate_options
from lumbarlib.metrics.subgroups import Breakdown, compute_breakdown
from lumbarlib.metrics.summary import summarize_runs
from lumbarlib.predictions.table import Predictions, probabilities


@dataclass(frozen=True)
class Evaluation:
    """The tables that `lumbar evaluate` writes, under their file names. The manual describes their columns."""

    counts: pd.DataFrame
    metrics: pd.DataFrame
    differences: pd.DataFrame
    one_class: pd.DataFrame
    confusion: pd.DataFrame
    reliability: pd.DataFrame
    entropy: pd.DataFrame
    risk_coverage: pd.DataFrame
    temperature: pd.DataFrame
    disagreement: pd.DataFrame
    cuts: pd.DataFrame
    curves: pd.DataFrame


def evaluate(predictions: Predictions, *, resamples: int = 1000, by: Sequence[str] = (), seed: int = 0) -> Evaluation:
    """Evaluate every model on every split.

    Parameters
    ----------
    resamples : bootstrap resamples of patients, behind each 95% interval
    by : extra columns to break the metrics down by, each as `site`, as `age:40,60` for bands, or as `site:each` for
        numbers that are codes. The groups are those of `compare_subgroups`
    seed : of the resamples
    """
    options = validate_options(seed, resamples=resamples, by=by)
    breakdown = compute_breakdown(predictions, options.by, resamples=options.resamples, seed=seed)
    return add_group_metrics(_evaluate_ungrouped(predictions, options.resamples, seed), breakdown)


def add_group_metrics(evaluation: Evaluation, breakdown: Breakdown) -> Evaluation:
    """Put each model's `by_<column>` rows after its other rows of `metrics`."""
    if breakdown.metrics.empty:
        return evaluation
    metrics = pd.concat([evaluation.metrics, breakdown.metrics], ignore_index=True)
    order = metrics.groupby(["split", "model"], sort=False).ngroup().argsort(kind="stable")
    return replace(evaluation, metrics=metrics.iloc[order].reset_index(drop=True))


def _summarize_model(runs: list[pd.DataFrame], k: int, drawn: Resamples) -> tuple[pd.DataFrame, np.ndarray]:
    """A model's rows of `metrics`, and the draws of the metrics by which models are compared."""
    headlines = []

    def keep_headline(keys: list[Key], draws: np.ndarray) -> None:
        headlines.append(comparison.select_headline(keys, draws))

    table, estimates = summarize_runs(runs, k, drawn, measure_runs, keep_headline)
    observed = comparison.select_headline(
        list(zip(table.scope, table.group, table.metric, strict=True)), estimates.value
    )
    return table, np.column_stack([observed, *headlines])


def _evaluate_ungrouped(predictions: Predictions, resamples: int, seed: int) -> Evaluation:
    k = predictions.n_grades
    parts: dict[str, list[pd.DataFrame]] = {
        name: [] for name in ("metrics", "confusion", "reliability", "entropy", "risk_coverage", "cuts", "curves")
    }
    differences: list[tuple] = []
    disagreement: list[dict[str, object]] = []
    of_split = dict(predictions.by_split())
    unsplit = of_split.get("all", predictions.table[:0])
    for split, rows in of_split.items():
        drawn, headlines = draw_resamples(rows.patient_id, resamples, seed), {}
        for model, own in rows.groupby("model", sort=False):
            runs = [run for _, run in own.groupby("run")]
            metrics, headlines[model] = _summarize_model(runs, k, drawn)
            counts = confusion_matrix(own.label.to_numpy(), own.predicted.to_numpy(), k) / len(runs)
            tables = {
                "metrics": metrics,
                "confusion": pd.DataFrame(list(np.ndindex(k, k)), columns=["label", "predicted"]).assign(
                    findings=counts.ravel()
                ),
            }
            tables |= cuts.diagnostic_tables(runs, k, drawn)
            if (p := probabilities(own, k)) is not None:
                tables |= reliability.curves(own, p)
            for name, table in tables.items():
                parts[name].append(table.assign(model=model, split=split)[["model", "split", *table.columns]])
        differences += comparison.differences(rows, unsplit, k, drawn, headlines)
        disagreement += reliability.disagreement(rows)

    grades_used = predictions.scored.groupby(["model", "split", "run", "condition"], sort=False).predicted.agg(
        ["min", "max"]
    )
    one_class = grades_used[grades_used["min"] == grades_used["max"]]["min"].rename("predicted").reset_index()
    return Evaluation(
        counts=predictions.counts,
        differences=pd.DataFrame(differences, columns=comparison.COLUMNS),
        one_class=one_class,
        temperature=reliability.temperature_scaling(predictions, seed),
        disagreement=pd.DataFrame(disagreement or {"model": [], "split": []}),
        **{
            name: pd.concat(found or [pd.DataFrame(columns=["model", "split"])], ignore_index=True)
            for name, found in parts.items()
        },
    )
