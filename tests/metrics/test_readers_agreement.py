"""Agreement among readers, against scikit-learn and irrCAC's worked example."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from lumbarlib.errors import InputError
from lumbarlib.metrics.agreement import agreement_metrics, agreement_weights, gwet_chance
from lumbarlib.metrics.bootstrap import draw_resamples
from lumbarlib.metrics.panel import compare_with_readers, decide_verdict
from lumbarlib.predictions import read_predictions

READERS = ["ann", "bo", "cy"]


def with_readers(table, noise=0.5, gaps=0.2, seed=1):
    rng = np.random.default_rng(seed)
    for name in READERS:
        grades = (table.label + rng.normal(0, noise, len(table))).round().clip(0, 2)
        table[name] = grades.mask(rng.random(len(table)) < gaps)
    return table


def kappa(rows, first, second, weights="quadratic"):
    rows = rows.dropna(subset=[first, second])
    return cohen_kappa_score(rows[first].astype(int), rows[second].astype(int), labels=[0, 1, 2], weights=weights)


def change_in_kappa(rows):
    shared = {pair: rows.dropna(subset=list(pair)) for pair in combinations(READERS, 2)}
    changes = [
        (kappa(both, "predicted", a) + kappa(both, "predicted", b)) / 2 - kappa(both, a, b)
        for (a, b), both in shared.items()
    ]
    return np.average(changes, weights=[len(both) for both in shared.values()])


def test_ac2_is_that_of_irrcacs_worked_example():
    counts = np.array([[13, 0, 0], [0, 20, 7], [0, 4, 56]])
    assert agreement_metrics(counts)["ac2"] == pytest.approx(0.94024, abs=5e-6)
    assert gwet_chance(counts / 100, agreement_weights(3, 2)) == pytest.approx(0.53985, abs=5e-6)


def test_readers_who_give_one_grade_have_no_kappa_but_a_full_ac2():
    metrics = agreement_metrics(np.array([[9, 0], [0, 0]]))
    assert (np.isnan(metrics["qwk"]), metrics["ac2"], metrics["exact"]) == (True, 1, 1)


def test_figures_and_intervals_are_scikit_learns_on_resampled_patients(make_table, compute_plain_interval):
    table = with_readers(make_table(30, conditions=["a", "b"]))
    table["predicted"] = table[["p0", "p1", "p2"]].to_numpy().argmax(axis=1)
    result = compare_with_readers(read_predictions(table, readers=READERS), resamples=20, seed=3)

    drawn = draw_resamples(table.study_id.astype(str), 20, 3)
    times = np.hstack(drawn.blocks)[drawn.patients.get_indexer(table.study_id.astype(str))]
    draws = [table.loc[table.index.repeat(column)] for column in times.T]

    def check(row, oracle, name="value"):
        values = [oracle(rows) for rows in draws]
        assert [row[name], row.low, row.high] == pytest.approx(compute_plain_interval(values))

    found = result.agreement.set_index(["group", "first", "second", "metric"]).sort_index()
    check(found.loc["pooled", "ann", "cy", "linear_kappa"], lambda rows: kappa(rows, "ann", "cy", "linear"))
    check(found.loc["b", "ann", "bo", "qwk"], lambda rows: kappa(rows[rows.condition == "b"], "ann", "bo"))
    check(found.loc["pooled", "model", "bo", "qwk"], lambda rows: kappa(rows, "predicted", "bo"))
    check(found.loc["pooled", "model", "(reference)", "qwk"], lambda rows: kappa(rows, "predicted", "label"))
    check(
        result.interchangeability.query("group == 'pooled' and metric == 'qwk'").iloc[0], change_in_kappa, "difference"
    )
    pairs = result.agreement.query("group == 'pooled' and kind == 'reader_reader' and metric == 'ac2'")
    mean = found.loc["pooled", "(readers)", "(readers)", "ac2"].value
    assert mean == pytest.approx(np.average(pairs.value, weights=pairs.findings))
    assert pairs.findings.iloc[0] == len(table.dropna(subset=["ann", "bo"]))


@pytest.mark.parametrize(("noise", "expected"), [(0.5, "non-inferior"), (1.2, "inferior")])
def test_a_further_reader_is_non_inferior_and_a_noisy_one_is_not(make_table, noise, expected):
    table = with_readers(make_table(150)).drop(columns=["p0", "p1", "p2"])
    table["predicted"] = (table.label + np.random.default_rng(7).normal(0, noise, len(table))).round().clip(0, 2)
    result = compare_with_readers(read_predictions(table, readers=READERS), resamples=100)
    assert list(result.interchangeability.query("group == 'pooled' and metric == 'qwk'").verdict) == [expected]


def test_no_verdict_without_evidence():
    assert decide_verdict(-0.06, 0.2, 0.05, patient_count=100) == "inconclusive"
    assert decide_verdict(np.nan, np.nan, 0.05, patient_count=100) == "inconclusive"
    assert decide_verdict(-0.06, 0.2, 0.05, patient_count=5) == "too few patients"


def test_perfect_agreement_on_few_abnormal_patients_gives_no_verdict(make_table):
    table = make_table(100, conditions=["a"]).drop(columns=["p0", "p1", "p2"])
    grades = table.label.where(table.study_id < 1003, 0)
    table = table.assign(label=grades, predicted=grades, ann=grades, bo=grades)
    result = compare_with_readers(read_predictions(table, grades=3, readers=["ann", "bo"]), resamples=100)
    assert list(result.interchangeability.query("metric == 'qwk'").verdict) == ["too few patients"]


@pytest.mark.parametrize("labelled", ["disagreements", "first half", "agreements"])
def test_agreement_does_not_depend_on_which_findings_have_a_label(make_table, labelled):
    table = with_readers(make_table(30, conditions=["a"]), gaps=0)
    is_labelled = {
        "disagreements": table.ann != table.bo,
        "first half": table.study_id < 1015,
        "agreements": table.ann == table.bo,
    }[labelled]
    complete, partial = (
        compare_with_readers(read_predictions(rows, readers=READERS[:2]), resamples=20)
        for rows in (table, table.assign(label=table.label.where(is_labelled)))
    )
    query = "kind != 'model_reference'"
    pd.testing.assert_frame_equal(partial.agreement.query(query), complete.agreement.query(query))
    pd.testing.assert_frame_equal(partial.interchangeability, complete.interchangeability)
    pair = partial.agreement.query("kind == 'reader_reader' and metric == 'qwk'")
    assert pair.value.item() == pytest.approx(kappa(table, "ann", "bo"))


def test_runs_are_averaged_and_do_not_multiply_the_readers(make_table):
    one = with_readers(make_table(20, conditions=["a"]))
    other = one.assign(p0=one.p2, p2=one.p0)
    found = [
        compare_with_readers(read_predictions(table, readers=READERS), resamples=5).agreement
        for table in (one, other, pd.concat([one.assign(run=0), other.assign(run=1)]))
    ]
    assert np.allclose(found[2].value, (found[0].value + found[1].value) / 2)
    assert found[2].findings.equals(found[0].findings)


def test_readers_who_share_no_finding_are_only_compared_with_the_model(make_table):
    table = make_table(20, conditions=["a"])
    table = table.assign(ann=table.label.where(table.index < 50), bo=table.label.where(table.index >= 50))
    result = compare_with_readers(read_predictions(table, readers=["ann", "bo"]), resamples=5)
    assert (set(result.agreement.kind), len(result.interchangeability)) == ({"model_reader", "model_reference"}, 0)
    with pytest.raises(InputError, match="have no readers"):
        compare_with_readers(read_predictions(table))
