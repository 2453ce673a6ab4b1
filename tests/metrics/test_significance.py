"""Intervals keep their coverage, and comparisons their false-positive rate, when patients or events are few."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from lumbarlib.metrics import compare_subgroups, compare_with_readers, describe_cohort, evaluate, standings
from lumbarlib.metrics.ranking import against, compare_with_leader
from lumbarlib.predictions import read_predictions


@pytest.fixture
def significance(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module("significance")


def build_table(label, predicted, findings_per_patient=1, **columns):
    """Hard predictions in which each patient has `findings_per_patient` identical findings."""
    patients = pd.DataFrame({"study_id": range(len(label)), "label": label, "predicted": predicted, **columns})
    levels = pd.DataFrame({"level": [f"level {index}" for index in range(findings_per_patient)]})
    return patients.merge(levels, how="cross")


def get_pooled_metrics(table):
    metrics = evaluate(read_predictions(table, grades=3, first_grade=0)).metrics
    return metrics.query("group == 'pooled'").set_index("metric")


@pytest.mark.parametrize("findings_per_patient", [1, 5])
def test_no_events_give_the_clopper_pearson_interval_of_the_informative_patients(findings_per_patient):
    label = [0] * 196 + [2] * 4
    metrics = get_pooled_metrics(build_table(label, label, findings_per_patient))
    assert metrics.low.severe_sensitivity == pytest.approx(stats.binomtest(4, 4).proportion_ci().low)
    assert metrics.high.ser == pytest.approx(stats.binomtest(0, 200).proportion_ci().high)


@pytest.mark.parametrize(("hit_count", "positive_count"), [(1, 2), (9, 10), (27, 30), (70, 100), (800, 1000)])
def test_a_sensitivity_interval_is_close_to_the_exact_one(hit_count, positive_count):
    label = np.repeat([2, 0], [positive_count, 50])
    row = get_pooled_metrics(build_table(label, label * (np.arange(len(label)) < hit_count))).loc["severe_sensitivity"]
    low, high = stats.binomtest(hit_count, positive_count).proportion_ci()
    assert (row.low, row.high) == pytest.approx((low, high), abs=0.25 * (high - low))


@pytest.mark.parametrize("hit_count", range(6))
def test_the_sensitivity_interval_of_five_patients_contains_the_exact_one(hit_count):
    label = np.repeat([2, 0], [5, 50])
    row = get_pooled_metrics(build_table(label, label * (np.arange(len(label)) < hit_count))).loc["severe_sensitivity"]
    low, high = stats.binomtest(hit_count, 5).proportion_ci()
    assert row.low - 1e-9 <= low < high <= row.high + 1e-9


def test_a_perfect_small_sample_has_no_interval_of_zero_width(make_table):
    table = make_table(6, noise=0, conditions=["a"], site=lambda rows: rows.study_id % 2)
    table[["p0", "p1", "p2"]] = 0.01 + 0.97 * np.eye(3)[table.label]
    table = table.assign(ann=table.label, bo=table.label)
    predictions = read_predictions(pd.concat([table.assign(model=name) for name in "ab"]), readers=["ann", "bo"])
    evaluation = evaluate(predictions, resamples=50, by=["site"])
    subgroups = compare_subgroups(predictions, ["site"], resamples=50)
    tables = [
        evaluation.metrics.query("metric != 'findings_per_patient'"),
        evaluation.differences,
        evaluation.cuts,
        evaluation.curves.query("curve != 'roc' or x < 1"),
        subgroups.subgroups,
        subgroups.subgroup_differences,
        *vars(compare_with_readers(predictions, resamples=50)).values(),
        describe_cohort(predictions, ["site"], resamples=50),
    ]
    for result in tables:
        assert (result.high - result.low).min() > 0.05


def test_an_error_of_two_grades_is_impossible_on_a_scale_of_two(make_table):
    metrics = evaluate(read_predictions(make_table(5, k=2)), resamples=20).metrics
    assert set(metrics.high[metrics.metric.isin(["ser", "r2"])]) == {0}


def test_a_condition_with_one_severe_finding_does_not_make_a_mean_distinct():
    label = np.repeat([2, 0], [100, 100])
    rare_label = np.repeat([2, 0], [1, 199])
    tables = [
        *(build_table(label, label, condition="common", model=model) for model in "ab"),
        build_table(rare_label, rare_label, condition="rare", model="a"),
        build_table(rare_label, 0 * rare_label, condition="rare", model="b"),
    ]
    differences = evaluate(read_predictions(pd.concat(tables), grades=3)).differences.set_index("metric")
    assert differences.difference.severe_sensitivity == 0.5
    assert not differences.distinct.any()


def test_no_events_differ_from_many_events_in_a_group_of_equal_size():
    predicted = np.repeat([2, 0], [15, 385])
    table = build_table(0 * predicted, predicted, site=np.repeat(["a", "b"], 200))
    differences = compare_subgroups(read_predictions(table, grades=3), ["site"]).subgroup_differences
    assert differences.set_index("metric").distinct.ser


@pytest.mark.parametrize("prevalence", [0.02, 0.2])
def test_errors_under_the_null_stay_below_the_limit(significance, prevalence):
    simulation = significance.Simulation(prevalence, np.random.default_rng(0))
    for trials in (
        significance.simulate_subgroups(simulation, (5, 25, 100), cohort_count=3),
        significance.simulate_model_pairs(simulation, 5, cohort_count=3),
        significance.simulate_readers(simulation, (8,), trial_count=30),
        significance.simulate_coverage(simulation, (15,), trial_count=50),
    ):
        assert len(trials) > 200
        assert trials.error.mean() <= significance.MAX_FALSE_POSITIVE_RATE


def test_large_groups_keep_the_percentile_interval(make_table, request):
    predictions = read_predictions(make_table(600, conditions=["a"], site=lambda rows: rows.study_id % 2))
    corrected = compare_subgroups(predictions, ["site"], resamples=200).subgroup_differences
    request.getfixturevalue("compute_plain_interval")
    plain = compare_subgroups(predictions, ["site"], resamples=200).subgroup_differences
    assert ((corrected.high - corrected.low) / (plain.high - plain.low)).between(1, 1.05).all()


@pytest.mark.parametrize(
    ("model_count", "has_validation", "tail"), [(2, False, 0.025), (5, False, 0.01), (5, True, 0.025)]
)
def test_intervals_allow_for_a_leader_selected_on_the_same_patients(make_table, model_count, has_validation, tail):
    table = pd.concat(
        make_table(20, noise=0.5 + 0.1 * index, conditions=["a"], model=str(index)) for index in range(model_count)
    )
    table["split"] = np.where(has_validation & (table.study_id % 2 == 0), "validation", "test")
    predictions = read_predictions(table)
    differences, ranking = evaluate(predictions, resamples=50).differences, standings(predictions)
    pairwise = against(differences.query("split == 'test'"), ranking.model[0])
    rivals = compare_with_leader(differences, ranking)
    expected = (pairwise.high - pairwise.low) * stats.norm.isf(tail) / stats.norm.isf(0.025)
    np.testing.assert_allclose(rivals.high - rivals.low, expected)
    assert rivals.distinct.equals((rivals.low > 0) | (rivals.high < 0))
