"""False-positive rates, coverage and power of the intervals, in a seeded simulation with correlated findings.

Each patient has five findings. Half of the variance of their severity and of a grader's error is shared within the
patient. The prevalence is that of the highest of three grades.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax
from scipy.stats import binom

from lumbarlib.anatomy import LEVELS
from lumbarlib.metrics import compare_subgroups, compare_with_readers, comparison, evaluate
from lumbarlib.metrics.bootstrap import draw_resamples
from lumbarlib.metrics.panel import Verdict, decide_verdict
from lumbarlib.metrics.ranking import against, widen_for_selection
from lumbarlib.predictions import Predictions, as_predictions

MAX_FALSE_POSITIVE_RATE = 0.07
PREVALENCES = (0.02, 0.1, 0.5)
PATIENT_COUNTS = (5, 10, 25, 50, 100, 500)
GRADES = ("Mild", "Moderate", "Severe")
RESAMPLES = 200
ERROR_SD = 0.45
POPULATION_SIZE = 40_000


@dataclass(frozen=True)
class Simulation:
    prevalence: float
    rng: np.random.Generator
    correlation: float = 0.5

    def draw_correlated(self, patient_count: int) -> np.ndarray:
        """(patients × levels,) standard normal values."""
        shared = self.rng.normal(size=patient_count).repeat(len(LEVELS))
        return np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * self.rng.normal(size=len(shared))

    def get_thresholds(self) -> np.ndarray:
        return -ndtri([min(2.5 * self.prevalence, 0.75), self.prevalence])

    def draw_grades(self, severity: np.ndarray, error_sd: float) -> np.ndarray:
        return np.digitize(
            severity + error_sd * self.draw_correlated(len(severity) // len(LEVELS)), self.get_thresholds()
        )

    def draw_rows(self, severity: np.ndarray, error_sd: float | np.ndarray = ERROR_SD, **columns) -> pd.DataFrame:
        """One model's predictions for findings of this severity."""
        patient_count = len(severity) // len(LEVELS)
        observed = severity + error_sd * self.draw_correlated(patient_count)
        thresholds = self.get_thresholds()
        log_odds = 4 * (observed[:, None] - thresholds)  # of each grade against the one below
        p = softmax(np.column_stack([np.zeros(len(observed)), log_odds.cumsum(axis=1)]), axis=1)
        patient_id = np.arange(patient_count).repeat(len(LEVELS)).astype(str)
        rows = {"model": "model", "run": "0", "split": "all", "study_id": patient_id, "patient_id": patient_id}
        rows |= {"condition": "canal", "level": np.tile(LEVELS, patient_count)}
        rows |= {"label": np.digitize(severity, thresholds), "predicted": p.argmax(axis=1)}
        return pd.DataFrame(rows | {"p0": p[:, 0], "p1": p[:, 1], "p2": p[:, 2]} | columns)

    def draw_trials(self, patient_count: int, trial_count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """The severity of independent trials, and the columns that make each trial a condition of one cohort."""
        finding_count = patient_count * len(LEVELS)
        patient_id = np.tile(np.arange(patient_count).repeat(len(LEVELS)), trial_count).astype(str)
        condition = np.arange(trial_count).repeat(finding_count).astype(str)
        columns = {"study_id": patient_id, "patient_id": patient_id, "condition": condition}
        return self.draw_correlated(patient_count * trial_count), columns

    def draw_seed(self) -> int:
        return int(self.rng.integers(2**31))


def build_predictions(rows: pd.DataFrame) -> Predictions:
    return as_predictions(rows, GRADES)


def simulate_subgroups(
    simulation: Simulation, patient_counts: Sequence[int], cohort_count: int, column_count: int = 10
) -> pd.DataFrame:
    """Two random groups of each size, in each of `column_count` columns. `error` says whether a pair is starred."""
    group_sizes = np.repeat(patient_counts, 2)
    patient_groups = np.repeat([f"{size}/{index}" for index, size in enumerate(group_sizes)], group_sizes)
    results = []
    for _ in range(cohort_count):
        columns = {
            f"site_{index}": simulation.rng.permutation(patient_groups).repeat(len(LEVELS))
            for index in range(column_count)
        }
        rows = simulation.draw_rows(simulation.draw_correlated(len(patient_groups)), **columns)
        tables = compare_subgroups(
            build_predictions(rows), list(columns), resamples=RESAMPLES, seed=simulation.draw_seed()
        )
        results.append(tables.subgroup_differences.dropna(subset="difference"))
    pairs = pd.concat(results)
    sizes = pairs.group.str.partition("/")[0] + " and " + pairs.other.str.partition("/")[0]
    return pd.DataFrame({"patients": sizes, "metric": pairs.metric, "error": pairs.distinct})


def compare_models(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """The table `differences` of `evaluate`, without the cost of its other tables."""
    resamples = draw_resamples(rows.patient_id, RESAMPLES, seed)
    headlines = {model: comparison.headline_of(table, len(GRADES), resamples) for model, table in rows.groupby("model")}
    records = comparison.differences(rows, rows[:0], len(GRADES), resamples, headlines)
    return pd.DataFrame(records, columns=comparison.COLUMNS).dropna(subset="difference")


def simulate_model_pairs(
    simulation: Simulation, patient_count: int, cohort_count: int, model_count: int = 8
) -> pd.DataFrame:
    """Equally good models on the same patients. `error` says whether a pair is starred.

    The differences from the model with the highest accuracy are also listed, as those of a selected leader.
    """
    results = []
    for _ in range(cohort_count):
        severity = simulation.draw_correlated(patient_count)
        rows = pd.concat(simulation.draw_rows(severity, model=str(index)) for index in range(model_count))
        differences = compare_models(rows, simulation.draw_seed())
        leader = (rows.label == rows.predicted).groupby(rows.model).mean().idxmax()
        rivals = widen_for_selection(against(differences.query("metric == 'accuracy'"), leader), model_count)
        results += [differences, rivals.assign(metric="accuracy against the leader")]
    pairs = pd.concat(results)
    return pd.DataFrame({"patients": str(patient_count), "metric": pairs.metric, "error": pairs.distinct})


def simulate_coverage(simulation: Simulation, patient_counts: Sequence[int], trial_count: int) -> pd.DataFrame:
    """`error` says whether an interval of `metrics` or `cuts` excludes the population's value."""

    def list_estimates(rows: pd.DataFrame, resamples: int) -> pd.DataFrame:
        evaluation = evaluate(build_predictions(rows), resamples=resamples, seed=simulation.draw_seed())
        cuts = evaluation.cuts.assign(metric=evaluation.cuts.metric + " at cut " + evaluation.cuts.cut.astype(str))
        # The ECE of a sample is biased upwards, so its interval is not one for the population's ECE.
        return pd.concat([evaluation.metrics, cuts]).query("scope == 'condition' and metric != 'ece' and value.notna()")

    population = simulation.draw_rows(simulation.draw_correlated(POPULATION_SIZE))
    expected = list_estimates(population, resamples=2).set_index("metric").value
    results = []
    for patient_count in patient_counts:
        severity, columns = simulation.draw_trials(patient_count, trial_count)
        estimates = list_estimates(simulation.draw_rows(severity, **columns), RESAMPLES)
        is_covered = estimates.metric.map(expected).between(estimates.low, estimates.high)
        results.append(pd.DataFrame({"patients": str(patient_count), "metric": estimates.metric, "error": ~is_covered}))
    return pd.concat(results)


def simulate_readers(simulation: Simulation, patient_counts: Sequence[int], trial_count: int) -> pd.DataFrame:
    """A model that is worse than two readers by exactly the margin, so that either verdict is an `error`."""

    def compare(severity: np.ndarray, columns: dict[str, np.ndarray], resamples: int) -> pd.DataFrame:
        readers = {f"reader:{name}": simulation.draw_grades(severity, ERROR_SD) for name in "ab"}
        predictions = build_predictions(simulation.draw_rows(severity, 1.5 * ERROR_SD, **columns, **readers))
        return compare_with_readers(predictions, resamples=resamples, seed=simulation.draw_seed()).interchangeability

    margins = -compare(simulation.draw_correlated(POPULATION_SIZE), {}, resamples=2).set_index("metric").difference
    results = []
    for patient_count in patient_counts:
        changes = compare(*simulation.draw_trials(patient_count, trial_count), RESAMPLES)
        changes = changes.query("group != 'pooled' and difference.notna()")
        verdicts = [
            decide_verdict(row.low, row.high, margins[row.metric], row.patients) for row in changes.itertuples()
        ]
        for verdict in (Verdict.NON_INFERIOR, Verdict.INFERIOR):
            metric = changes.metric + f", {verdict}"
            results.append(
                pd.DataFrame({"patients": str(patient_count), "metric": metric, "error": np.array(verdicts) == verdict})
            )
    return pd.concat(results)


def simulate_power(simulation: Simulation, patient_count: int, trial_count: int) -> pd.DataFrame:
    """How often a real difference is starred, between two sites and between two models, for each metric."""
    results = []
    for _ in range(trial_count):
        site = np.repeat(["a", "b"], patient_count * len(LEVELS))
        error_sd = np.where(site == "a", ERROR_SD, 1.25 * ERROR_SD)
        rows = simulation.draw_rows(simulation.draw_correlated(2 * patient_count), error_sd, site=site)
        sites = compare_subgroups(build_predictions(rows), ["site"], resamples=RESAMPLES, seed=simulation.draw_seed())
        results.append(sites.subgroup_differences.assign(comparison="sites"))

        severity = simulation.draw_correlated(patient_count)
        rows = pd.concat(
            [simulation.draw_rows(severity), simulation.draw_rows(severity, 1.25 * ERROR_SD, model="worse")]
        )
        results.append(compare_models(rows, simulation.draw_seed()).assign(comparison="models"))
    return pd.concat(results).pivot_table("distinct", "metric", "comparison").dropna()


def compute_error_rates(trials: pd.DataFrame, min_trial_count: int = 100) -> pd.DataFrame:
    """The `rate` of errors for each size and metric, among the `trials` in which the metric is defined."""
    rates = trials.groupby(["patients", "metric"], sort=False).error.agg(rate="mean", trials="size").reset_index()
    return rates[rates.trials >= min_trial_count]


def iterate_null_simulations(simulation: Simulation) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "subgroups", simulate_subgroups(simulation, PATIENT_COUNTS, cohort_count=50)
    yield "model pairs", pd.concat(simulate_model_pairs(simulation, count, 30) for count in (5, 25, 100, 500))
    yield "readers", simulate_readers(simulation, (5, 25, 100, 500), trial_count=120)
    yield "intervals", simulate_coverage(simulation, (5, 25, 100, 500), trial_count=200)


def main(inputs: object = None) -> None:
    """Print the highest error rate of each simulation, and fail if any rate is significantly above the limit."""
    all_rates = []
    for prevalence in PREVALENCES:
        for name, trials in iterate_null_simulations(Simulation(prevalence, np.random.default_rng(0))):
            rates = compute_error_rates(trials)
            excess_count = (rates.rate > MAX_FALSE_POSITIVE_RATE).sum()
            highest = rates.loc[rates.rate.idxmax()]
            print(
                f"Prevalence {prevalence:.0%}, {name}: mean error rate {rates.rate.mean():.1%}, and "
                f"{excess_count} of {len(rates)} rates above {MAX_FALSE_POSITIVE_RATE:.0%}. "
                f"Highest: {highest.rate:.1%} of {highest.trials} ({highest.metric}, {highest.patients} patients)",
                flush=True,
            )
            all_rates.append(rates)
    print("Power with 500 patients at a prevalence of 10%:")
    print(simulate_power(Simulation(0.1, np.random.default_rng(0)), 500, trial_count=200).round(2))

    rates = pd.concat(all_rates)
    error_counts = (rates.rate * rates.trials).round()
    p_values = binom.sf(error_counts - 1, rates.trials, MAX_FALSE_POSITIVE_RATE)
    excessive = rates[p_values < 0.05 / len(rates)]
    assert excessive.empty, f"Error rates above {MAX_FALSE_POSITIVE_RATE:.0%}:\n{excessive}"
