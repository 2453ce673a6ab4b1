"""Paper 2's protocol for every method: many patient-disjoint, stratified splits, summarised with 95% intervals."""

import os
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd

from lumbarlib import wording
from lumbarlib.conformal.methods import METHODS, Method, Score, as_method, name_of
from lumbarlib.conformal.protocol import tally
from lumbarlib.conformal.risk import BOUNDS, severe_risk
from lumbarlib.conformal.summaries import Draws, figures, summary
from lumbarlib.conformal.thresholds import Findings, shortfalls, stratum_thresholds
from lumbarlib.data.splits import severity_strata, stratified_ranks
from lumbarlib.errors import InputError
from lumbarlib.metrics.options import validate_options
from lumbarlib.params import ConformalParams, validated
from lumbarlib.predictions.table import Predictions

MAX_SIZE, MAX_RESULT_ROWS = 25_000_000, 2_500_000
_MOST_THREADS = 4


@dataclass(frozen=True)
class Analysis:
    """`conformal` and `risk_control` as the manual describes them, and the strata that were too small."""

    conformal: pd.DataFrame
    risk_control: pd.DataFrame
    short_strata: pd.DataFrame


@dataclass(frozen=True)
class _SplitRun:
    """A run's findings and its splits: the patients whose rank in a column is below `n_calibration` calibrate it."""

    findings: Findings
    ranks: np.ndarray
    n_calibration: int

    @property
    def testing(self) -> np.ndarray:
        return self.ranks >= self.n_calibration

    @property
    def size(self) -> int:
        """About how many numbers one error rate's results take."""
        return (_strata(self.findings) + (self.findings.exam.max() + 1) // 8) * self.ranks.shape[1]


def _strata(f: Findings) -> int:
    return len(f.conditions) * len(f.levels) * f.p.shape[1]


@lru_cache(maxsize=1)  # the next model, or share of calibration patients, usually has the same
def _ranks(strata: tuple[int, ...], seed: tuple[int, int], splits: int) -> np.ndarray:
    """(patients, splits) random, stratified rankings."""
    return np.ascontiguousarray(stratified_ranks(np.array(strata), np.random.default_rng(seed), splits).T)


def _split_runs(predictions: Predictions, model: str, splits: int, share: float, seed: int) -> list[_SplitRun]:
    """A model's runs, which share the splits equally."""
    runs = [Findings.of(rows, predictions.n_grades) for _, rows in predictions.held_out(model).groupby("run")]
    found = []
    for i, f in enumerate(runs):
        strata = severity_strata(f.patient, f.label)
        if len(strata) < 2:
            raise InputError(f"{model!r} has labelled findings of one patient only. Splitting needs at least two.")
        if (most := MAX_SIZE // max(len(strata), _strata(f))) < splits:
            cause = f"patients × splits, or conditions × levels × grades × splits, is past the limit of {MAX_SIZE:,}"
            raise InputError(f"For {model!r}, {cause}. Pass --set conformal.splits={most}.")
        ranks = _ranks(tuple(strata.tolist()), (seed, i), -(-splits // len(runs)))
        n_calibration = min(max(1, round(share * len(strata))), len(strata) - 1)
        found.append(_SplitRun(f, ranks, n_calibration))
    return found


def _one_method(
    method: Method, runs: list[_SplitRun], alphas: Sequence[float], grades: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A method's rows of `conformal` and of `short_strata`, without their model and method."""
    draws: Draws = {}
    short = {}
    for run in runs:
        f = run.findings
        limits, units = stratum_thresholds(method, f, run.ranks, run.n_calibration, alphas)
        for *key, values in figures(tally(method, f, limits, run.testing), f):
            for alpha, row in zip(alphas, values, strict=True):
                draws.setdefault((alpha, *key), []).append(row)
        for alpha in alphas:
            for stratum, message in shortfalls(method, f, units.min(axis=-1), alpha, grades):
                short[alpha, stratum] = (alpha, wording.in_some_splits(message))
    n_splits = sum(run.ranks.shape[1] for run in runs)
    table = summary(draws, ["alpha", "scope", "group", "metric"], n_splits)
    return table, pd.DataFrame(list(short.values()), columns=["alpha", "message"])


def _each_method(
    methods: Mapping[str, Method], runs: list[_SplitRun], alphas: Sequence[float], grades: Sequence[str]
) -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame]]:
    """The name and tables of each method, for as many error rates and on as many threads at a time as memory allows."""
    at_once = max(1, MAX_SIZE // 2 // sum(run.size for run in runs))
    threads = max(1, min(at_once // len(alphas), os.process_cpu_count() or 1, _MOST_THREADS))
    parts = [(name, alphas[start : start + at_once]) for name in methods for start in range(0, len(alphas), at_once)]
    with ThreadPoolExecutor(threads) as pool:
        results = pool.map(lambda part: _one_method(methods[part[0]], runs, part[1], grades), parts, buffersize=threads)
        for (name, _), tables in zip(parts, results, strict=True):
            yield name, *tables


def _risk(runs: list[_SplitRun]) -> pd.DataFrame:
    draws: Draws = {}
    for run in runs:
        for metric, values in severe_risk(run.findings, ~run.testing).items():
            for bound, row in zip(BOUNDS, values, strict=True):
                draws.setdefault((bound, metric), []).append(row)
    table = summary(draws, ["bound", "metric"], sum(run.ranks.shape[1] for run in runs))
    return table.drop(columns=["q1", "median", "q3"])


def _require_a_table_that_fits(predictions: Predictions, settings: int) -> None:
    """`settings` is the number of methods times that of error rates."""
    groups = (predictions.table.condition.nunique() + predictions.table.level.nunique() + 1) * (
        predictions.n_grades + 1
    )
    if (rows := 2 * groups * settings * len(predictions.models)) > MAX_RESULT_ROWS:
        cause = f"The results would have {rows:,} rows, and the limit is {MAX_RESULT_ROWS:,}"
        raise InputError(f"{cause}. Take fewer models, conditions or error rates at a time.")


def _labelled(table: pd.DataFrame, **labels: str) -> pd.DataFrame:
    return table.assign(**labels)[[*labels, *table.columns]]


def analyse(
    predictions: Predictions,
    *,
    methods: Sequence[str | Score] = tuple(METHODS),
    alphas: Sequence[float] = (0.05, 0.1, 0.15, 0.2),
    splits: int = 1000,
    calibration_share: float = 0.5,
    risk_control: bool = True,
    seed: int = 0,
) -> Analysis:
    """Calibrate and test each method on the same random splits of each model's held-out patients.

    A model's runs share the splits equally. `value` is the mean over splits, `low` and `high` are the 2.5th
    and 97.5th percentile, and `q1`, `median` and `q3` are the quartiles.

    Parameters
    ----------
    methods : names of methods, or score functions of your own; see `calibrate`
    alphas : the error rates
    splits : the number of random splits into calibration and test patients
    calibration_share : the share of patients that calibrates
    risk_control : whether to work out the bounds on missed findings of the highest grade too
    """
    alphas = sorted(set(validated(ConformalParams, {"alphas": alphas, "splits": splits}, "options").alphas))
    validate_options(seed)
    if not 0 < calibration_share < 1:
        raise InputError(f"calibration_share must lie between 0 and 1, not {calibration_share}.")
    chosen = {name_of(method): as_method(method) for method in methods}
    _require_a_table_that_fits(predictions, len(chosen) * len(alphas))
    sets, risks, short = [], [], []
    for model in predictions.models:
        runs = _split_runs(predictions, model, splits, calibration_share, seed)
        for name, table, too_few in _each_method(chosen, runs, alphas, predictions.grade_names):
            sets.append(_labelled(table, model=model, method=name))
            short.append(_labelled(too_few, model=model, method=name))
        risks.append(_labelled(_risk(runs if risk_control else []), model=model))
    return Analysis(*(pd.concat(tables, ignore_index=True) for tables in (sets, risks, short)))
