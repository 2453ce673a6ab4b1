import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from lumbarlib.metrics import discrimination, evaluate
from lumbarlib.metrics.bootstrap import draw_resamples
from lumbarlib.predictions import read_predictions


def oracle(rows, k, cut, weights=None):
    y, called = rows.label >= cut, rows.predicted >= cut
    score = rows[[f"p{grade}" for grade in range(cut, k)]].to_numpy().sum(axis=1)
    return {
        "prevalence": np.average(y, weights=weights),
        "sensitivity": sk.recall_score(y, called, sample_weight=weights),
        "specificity": sk.recall_score(~y, ~called, sample_weight=weights),
        "ppv": sk.precision_score(y, called, sample_weight=weights),
        "npv": sk.precision_score(~y, ~called, sample_weight=weights),
        "auroc": sk.roc_auc_score(y, score, sample_weight=weights),
        "average_precision": sk.average_precision_score(y, score, sample_weight=weights),
    }


def curves_of(y, score, weights=None):
    """scikit-learn's curves, read at our points."""
    fpr, tpr, _ = sk.roc_curve(y, score, sample_weight=weights, drop_intermediate=False)
    precision, recall, _ = sk.precision_recall_curve(y, score, sample_weight=weights)
    roc = [tpr[fpr == x].max() if x in fpr else np.interp(x, fpr, tpr) for x in discrimination.FALSE_POSITIVE_RATES]
    return {"roc": roc, "precision_recall": [precision[recall >= x][-1] for x in discrimination.SENSITIVITIES]}


def times_drawn(rows, resamples):
    """(draws, findings), without the data as they are."""
    drawn = draw_resamples(rows.patient_id, resamples, seed=0)
    return np.hstack(drawn.blocks)[drawn.patients.get_indexer(rows.patient_id), 1:].T.astype(float)


@pytest.mark.parametrize(("k", "decimals"), [(2, 9), (3, 9), (3, 2), (5, 9)])
def test_every_cut_agrees_with_scikit_learn(make_table, k, decimals):
    predictions = read_predictions(make_table(80, k, seed=k).round(decimals))
    rows, evaluation = predictions.table, evaluate(predictions, resamples=2)
    assert set(evaluation.cuts.cut) == set(range(1, k))
    assert evaluation.cuts.group.nunique() == 6
    for (group, cut), found in evaluation.cuts.groupby(["group", "cut"]):
        own = rows if group == "pooled" else rows[rows.condition == group]
        assert dict(zip(found.metric, found.value, strict=True)) == pytest.approx(oracle(own, k, cut))
        assert (found.findings.iloc[0], found.positives.iloc[0]) == (len(own), (own.label >= cut).sum())
    assert evaluation.curves.groupby(["cut", "curve"]).ngroups == 2 * (k - 1)
    for (cut, curve), found in evaluation.curves.groupby(["cut", "curve"]):
        score = rows[[f"p{grade}" for grade in range(cut, k)]].to_numpy().sum(axis=1)
        assert found.value.tolist() == pytest.approx(curves_of(rows.label >= cut, score)[curve])


@pytest.mark.parametrize(("patients", "of_areas", "of_curves"), [(6, 1e-9, 1e-9), (120, 1e-3, 0.01)])
def test_intervals_are_those_of_a_plain_bootstrap_of_patients(
    make_table, patients, of_areas, of_curves, compute_plain_interval
):
    """The scores of a few patients are resampled as they are, and those of many in bins."""
    predictions = read_predictions(make_table(patients, patient_id=lambda t: t.study_id // 2))
    rows, evaluation = predictions.table, evaluate(predictions, resamples=40)
    weights = [None, *times_drawn(rows, 40)]

    draws = pd.DataFrame([oracle(rows, 3, 1, w) for w in weights])
    found = evaluation.cuts.query("group == 'pooled' and cut == 1").set_index("metric").loc[draws.columns]
    np.testing.assert_allclose(found[["low", "high"]].T, compute_plain_interval(draws)[1:], atol=of_areas)

    curves = [curves_of(rows.label >= 1, rows.p1 + rows.p2, w) for w in weights]
    for curve, found in evaluation.curves.query("cut == 1").groupby("curve"):
        expected = compute_plain_interval([one[curve] for one in curves])[1:]
        assert np.percentile(abs(found[["low", "high"]].to_numpy().T - expected), 90) <= of_curves


def test_the_highest_cut_is_the_severe_of_the_metrics(make_table):
    runs = [make_table(seed=run, run=run) for run in range(2)]
    evaluation = evaluate(read_predictions(pd.concat(runs)), resamples=30)
    cuts = evaluation.cuts.query("group == 'pooled' and cut == 2").set_index("metric")[["value", "low", "high"]]
    metrics = evaluation.metrics.query("group == 'pooled'").set_index("metric")[["value", "low", "high"]]
    assert cuts.loc[["auroc", "sensitivity"]].to_numpy() == pytest.approx(
        metrics.loc[["auroc", "severe_sensitivity"]].to_numpy()
    )
    assert cuts.value["auroc"] == pytest.approx(np.mean([sk.roc_auc_score(run.label == 2, run.p2) for run in runs]))


def test_what_cannot_be_measured_is_undefined(make_table):
    table = make_table(10)
    without_severe = evaluate(read_predictions(table.assign(label=table.label.clip(upper=1))), resamples=5)
    severe = without_severe.cuts.query("group == 'pooled' and cut == 2").set_index("metric").value
    assert list(severe.index[severe.isna()]) == ["sensitivity", "auroc", "average_precision"]
    assert set(without_severe.curves.cut) == {1}

    hard = evaluate(read_predictions(table[["study_id", "condition", "level", "label"]].assign(predicted=0)))
    assert set(hard.cuts.metric[hard.cuts.value.isna()]) == {"ppv", "auroc", "average_precision"}
    assert hard.curves.empty
