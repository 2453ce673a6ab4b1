"""Every metric of one model's run, in every scope, on the data and on each resample of its patients."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from lumbarlib.anatomy import CONDITIONS, in_anatomical_order
from lumbarlib.metrics.bootstrap import Resamples, mean_of_defined
from lumbarlib.metrics.calibration import CONFIDENCE_BINS, FLOOR, confidence_bins, grade_weights, log_losses
from lumbarlib.metrics.confusion import confusion_metrics, ratio
from lumbarlib.metrics.discrimination import resampled, roc_area
from lumbarlib.predictions.table import probabilities

Key = tuple[str, str, str]  # scope, group, metric
Metrics = dict[str, np.ndarray]
Sums = dict[str, np.ndarray]  # the last two axes of each are the groups of findings and the draws
Parts = Iterator[tuple[list[Key], np.ndarray]]  # the keys, and (runs, keys, draws) values, for some draws at a time
GROUP_SCOPE_PREFIX = "by_"
_VALUES_AT_ONCE, _METRICS_PER_GROUP = 10_000_000, 17
_RSNA_TERMS = {"canal": "canal", "foramen": "foraminal", "recess": "subarticular"}


def coded(names: pd.Series) -> tuple[np.ndarray, list[str]]:
    """A number for each name, in anatomical order, and the names."""
    codes, distinct = pd.factorize(names)
    ordered = in_anatomical_order(distinct)
    return pd.Index(ordered).get_indexer(distinct)[codes], ordered


def get_group_column(scope: str) -> str:
    """The column that holds the groups of a scope such as `by_site`. A user's column name cannot contain its colon."""
    return f"group:{scope}"


@dataclass(frozen=True)
class _Run:
    """A run's findings as arrays. `p` is None for hard predictions; `weighted_p` is what the 1/2/4 losses score."""

    resamples: Resamples
    k: int
    patient: np.ndarray
    label: np.ndarray
    predicted: np.ndarray
    p: np.ndarray | None
    weighted_p: np.ndarray | None

    @classmethod
    def from_rows(cls, rows: pd.DataFrame, k: int, resamples: Resamples) -> _Run:
        p, weighted_p = probabilities(rows, k), probabilities(rows, k, "weighted_")
        return cls(
            resamples=resamples,
            k=k,
            patient=resamples.patients.get_indexer(rows.patient_id),
            label=rows.label.to_numpy(),
            predicted=rows.predicted.to_numpy(),
            p=p,
            weighted_p=p if weighted_p is None else weighted_p,
        )

    def sums(self, group: np.ndarray, n_groups: int) -> Sums:
        """What each group of findings adds up to, in every draw."""

        def total(values: np.ndarray, slot: np.ndarray | int = 0, slots: int = 1) -> np.ndarray:
            totals = self.resamples.totals(slot * n_groups + group, self.patient, values, slots * n_groups)
            return totals.reshape(slots, n_groups, -1)

        k = self.k
        counts = total(np.ones(len(self.label), bool), slot=self.label * k + self.predicted, slots=k * k)
        sums: Sums = {"confusion": counts.reshape(k, k, n_groups, -1)}
        if self.p is not None and self.weighted_p is not None:
            confidence = self.p.max(axis=1)
            correct = self.p.argmax(axis=1) == self.label
            gap, bins = correct - confidence, confidence_bins(confidence)
            sums["confidence_gaps"] = total(gap, bins, CONFIDENCE_BINS)
            observed = np.bincount(bins * n_groups + group, gap, CONFIDENCE_BINS * n_groups)
            sums["observed_gaps"] = observed.reshape(CONFIDENCE_BINS, n_groups, 1)  # the same in every draw
            sums["brier"] = total(((self.p - np.eye(k)[self.label]) ** 2).sum(axis=1))[0]
            sums["log_loss"] = total(log_losses(self.p, self.label))[0]
            sums["weighted_log_loss"] = total(log_losses(self.weighted_p, self.label) * grade_weights(k)[self.label])[0]
        return sums

    def metrics(self, sums: Sums) -> Metrics:
        of_each_grade = sums["confusion"].sum(axis=1)
        n = of_each_grade.sum(axis=0)
        metrics = confusion_metrics(sums["confusion"])
        if self.p is None:
            return metrics | dict.fromkeys(("ece", "brier", "log_loss", "weighted_log_loss"), np.full(n.shape, np.nan))
        total_weight = np.tensordot(grade_weights(self.k), of_each_grade, 1)
        # Each bin keeps the sign that its gap has in the data. Absolute values would turn the noise of resampling into
        # more error in every bin, and lift the whole interval above the estimate.
        gaps = (np.sign(sums["observed_gaps"]) * sums["confidence_gaps"]).sum(axis=0)
        return metrics | {
            "ece": ratio(np.maximum(gaps, 0), n),
            "brier": ratio(sums["brier"], n),
            "log_loss": ratio(sums["log_loss"], n),
            "weighted_log_loss": ratio(sums["weighted_log_loss"], total_weight),
        }

    def auroc(self, group: np.ndarray, n_groups: int) -> np.ndarray:
        """(groups, draws): the chance that a Severe finding has a higher p(Severe) than another, ties counting half."""
        areas = np.full((n_groups, self.resamples.draws), np.nan)
        if self.p is not None:
            severe = self.label == self.k - 1
            for g in range(n_groups):
                rows = np.flatnonzero(group == g)
                (areas[g],) = resampled([roc_area], self.p[rows, -1], severe[rows], self.patient[rows], self.resamples)
        return areas

    def compute_metrics_with_auroc(self, sums: Sums, group: np.ndarray) -> Metrics:
        metrics = self.metrics(sums)
        return metrics | {"auroc": self.auroc(group, n_groups=len(metrics["accuracy"]))}

    def means(self, patient: np.ndarray, weight: np.ndarray, values: Sequence[np.ndarray]) -> np.ndarray:
        """(values, draws): weighted means over units that each belong to a patient."""
        columns = [weight, *(weight * value for value in values)]
        slots = np.arange(len(columns)).repeat(len(patient))
        totals = self.resamples.totals(slots, np.tile(patient, len(columns)), np.concatenate(columns), len(columns))
        return ratio(totals[1:], totals[0])

    def of_patients(self, part: np.ndarray) -> Metrics:
        """Means over patients, where each `part` of a patient counts as a patient of its own."""
        parts = part.max() + 1
        units, index = np.unique(self.patient * parts + part, return_inverse=True)
        error, worst = abs(self.label - self.predicted), np.zeros(len(units), int)
        np.maximum.at(worst, index, error)
        n = np.bincount(index)
        values: Metrics = {"exact": np.bincount(index, error == 0) / n, "omae": np.bincount(index, error) / n}
        values |= {"r0": worst == 0, "r1": worst == 1, "r2": worst >= 2, "findings_per_patient": n}
        means = self.means(units // parts, np.ones(len(units)), list(values.values()))
        return dict(zip(values, means[:, None], strict=True))

    def any_severe_loss(self, rows: np.ndarray, study: np.ndarray) -> np.ndarray:
        """RSNA's fourth term: for each study, any Severe canal level against the largest p(Severe)."""
        assert self.weighted_p is not None
        columns = {"patient": self.patient[rows], "label": self.label[rows], "p": self.weighted_p[rows, -1]}
        worst = pd.DataFrame(columns).groupby(study[rows]).max()
        loss = -np.log(np.maximum(np.where(worst.label == self.k - 1, worst.p, 1 - worst.p), FLOOR))
        return self.means(worst.patient.to_numpy(), grade_weights(self.k)[worst.label], [loss])[0]


def _each(sums: Sums, change: Callable[[np.ndarray], np.ndarray]) -> Sums:
    return {name: change(values) for name, values in sums.items()}


def _named(scope: str, groups: Sequence[str], metrics: Metrics) -> Iterator[tuple[Key, np.ndarray]]:
    return (((scope, group, name), values[i]) for i, group in enumerate(groups) for name, values in metrics.items())


def measure(rows: pd.DataFrame, k: int, resamples: Resamples, brief: bool = False) -> dict[Key, np.ndarray]:
    """Map (scope, group, metric) to its value on the data followed by its value on each resample.

    `brief` keeps to the scopes `overall`, `condition`, `patient` and `rsna`, and has no pooled AUROC.
    """
    run = _Run.from_rows(rows, k, resamples)
    condition, conditions = coded(rows.condition)
    level, levels = coded(rows.level)
    cells = run.sums(condition * len(levels) + level, len(conditions) * len(levels))
    cells = _each(cells, lambda sums: sums.reshape(*sums.shape[:-2], len(conditions), len(levels), -1))
    of_conditions = _each(cells, lambda sums: sums.sum(axis=-2))
    of_all = _each(of_conditions, lambda sums: sums.sum(axis=-2, keepdims=True))

    per_condition = run.compute_metrics_with_auroc(of_conditions, condition)
    pooled = run.metrics(of_all) if brief else run.compute_metrics_with_auroc(of_all, np.zeros_like(condition))
    found = dict(_named("overall", ["pooled"], pooled))
    found |= _named("overall", ["condition_mean"], {m: mean_of_defined(v)[None] for m, v in per_condition.items()})
    found |= _named("condition", conditions, per_condition)
    found |= _named("patient", ["all"], run.of_patients(np.zeros_like(condition)))

    terms = {}
    site = np.array([CONDITIONS[name].site if name in CONDITIONS else "" for name in conditions])
    for name, term in _RSNA_TERMS.items():
        if name in site and k == 3 and run.p is not None:
            of_site = {key: sums[..., site == name, :].sum(axis=-2) for key, sums in of_conditions.items()}
            terms[term] = run.metrics(of_site)["weighted_log_loss"]
    if "canal" in terms:
        terms["any_severe"] = run.any_severe_loss(site[condition] == "canal", pd.factorize(rows.study_id)[0])
    whole = np.mean(list(terms.values()), axis=0) if len(terms) == 4 else np.full(resamples.draws, np.nan)
    found["overall", "pooled", "rsna_log_loss"] = whole
    found |= {("rsna", term, "log_loss"): values for term, values in terms.items()}
    if brief:
        return found

    found |= _named("patient", ["per_condition"], run.of_patients(condition))
    per_cell = run.metrics(cells)
    level_sums = _each(cells, lambda sums: sums.sum(axis=-3))
    found |= _named("level", levels, run.compute_metrics_with_auroc(level_sums, level))
    found |= _named("level_condition_mean", levels, {name: mean_of_defined(v) for name, v in per_cell.items()})
    confusion = of_all["confusion"][:, :, 0]
    hits = confusion[np.arange(k), np.arange(k)]
    per_grade = {"precision": ratio(hits, confusion.sum(axis=0)), "recall": ratio(hits, confusion.sum(axis=1))}
    found |= _named("grade", [str(grade) for grade in range(k)], per_grade)
    return found


def measure_groups(rows: pd.DataFrame, k: int, resamples: Resamples, scopes: Sequence[str]) -> dict[Key, np.ndarray]:
    """As `measure`, for the groups of `scopes`. `rows` has a categorical `get_group_column` for each of them."""
    run = _Run.from_rows(rows, k, resamples)
    measured: dict[Key, np.ndarray] = {}
    for scope in scopes:
        group, names = pd.factorize(rows[get_group_column(scope)], sort=True)
        measured |= _named(scope, list(names), run.compute_metrics_with_auroc(run.sums(group, len(names)), group))
    return measured


def _measure_in_parts(
    runs: Sequence[pd.DataFrame],
    k: int,
    resamples: Resamples,
    measure_run: Callable[[pd.DataFrame, int, Resamples], dict[Key, np.ndarray]],
    cell_count: int,
    group_count: int,
) -> Parts:
    """Findings are summed in `cell_count` cells at a time, and each run has results for `group_count` groups."""
    values_per_draw = (k * k + 3 + CONFIDENCE_BINS) * cell_count + _METRICS_PER_GROUP * group_count * len(runs)
    for part in resamples.in_parts(_VALUES_AT_ONCE // values_per_draw):
        measured = [measure_run(run, k, part) for run in runs]
        keys = list(dict.fromkeys(key for run in measured for key in run))
        undefined = np.full_like(measured[0][keys[0]], np.nan)
        yield keys, np.array([[run.get(key, undefined) for key in keys] for run in measured])


def measure_runs(runs: Sequence[pd.DataFrame], k: int, resamples: Resamples, brief: bool = False) -> Parts:
    """`measure` for each of a model's runs, for as many draws at a time as fit in memory.

    The first draw of the first part is the data as they are.
    """
    condition_count = max(run.condition.nunique() for run in runs)
    level_count = max(run.level.nunique() for run in runs)
    cell_count = condition_count * level_count
    group_count = condition_count + 2 * level_count + 4
    return _measure_in_parts(runs, k, resamples, partial(measure, brief=brief), cell_count, group_count)


def measure_groups_of_runs(runs: Sequence[pd.DataFrame], k: int, resamples: Resamples, scopes: Sequence[str]) -> Parts:
    """As `measure_runs`, with `measure_groups`."""
    group_count = max(sum(run[get_group_column(scope)].nunique() for scope in scopes) for run in runs)
    return _measure_in_parts(runs, k, resamples, partial(measure_groups, scopes=scopes), group_count, group_count)
