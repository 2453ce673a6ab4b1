import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from lumbarlib.metrics import evaluate, measures
from lumbarlib.metrics.bootstrap import RunningPercentiles, compute_percentiles, draw_resamples
from lumbarlib.metrics.measures import get_group_column, measure, measure_groups
from lumbarlib.metrics.ranking import leading_model
from lumbarlib.predictions import read_predictions
from lumbarlib.report.paper_tables import paper_tables

P = ["p0", "p1", "p2"]


def values(table, **options):
    metrics = evaluate(read_predictions(table, first_grade=0), **{"resamples": 20} | options).metrics
    return metrics.set_index(["scope", "group", "metric"])


def confidence_gaps(rows, k):
    p = rows[[f"p{i}" for i in range(k)]].to_numpy()
    gaps = pd.Series((p.argmax(axis=1) == rows.label.to_numpy()) - p.max(axis=1))
    return gaps.groupby(pd.cut(p.max(axis=1), np.linspace(0, 1, 16)), observed=False).sum() / len(rows)


def oracle(rows, k, drawn_from=None):
    y, p = rows.label.to_numpy(), rows[[f"p{i}" for i in range(k)]].to_numpy()
    guess, grades = p.argmax(axis=1), list(range(k))
    precision, recall, f1, _ = sk.precision_recall_fscore_support(y, guess, average="macro", zero_division=0)
    signs = np.sign(confidence_gaps(rows if drawn_from is None else drawn_from, k))
    return {
        "accuracy": sk.accuracy_score(y, guess),
        **{"macro_precision": precision, "macro_recall": recall, "macro_f1": f1},
        "omae": sk.mean_absolute_error(y, guess),
        "ordinal_accuracy": 1 - sk.mean_absolute_error(y, guess) / (k - 1),
        "qwk": sk.cohen_kappa_score(y, guess, labels=grades, weights="quadratic"),
        "ser": np.mean(abs(y - guess) >= 2),
        "under_grading": np.mean(guess < y),
        "severe_sensitivity": sk.recall_score(y == k - 1, guess == k - 1),
        "severe_specificity": sk.recall_score(y != k - 1, guess != k - 1),
        "auroc": sk.roc_auc_score(y == k - 1, p[:, -1]),
        "log_loss": sk.log_loss(y, p, labels=grades),
        "brier": sum(sk.brier_score_loss(y == grade, p[:, grade]) for grade in grades),
        "ece": max((signs * confidence_gaps(rows, k)).sum(), 0),
    }


@pytest.mark.parametrize(("seed", "k"), list(enumerate([2, 3, 3, 4, 5])))
def test_every_scope_and_resample_agrees_with_scikit_learn(make_table, seed, k):
    table = make_table(80, k, seed, site=lambda t: np.where(t.study_id % 3, "north", "south")).sample(
        frac=0.8, random_state=seed
    )
    table = pd.concat(
        [table, table.assign(study_id=table.study_id + 500, label=np.roll(table.label, 1))]
    )  # tied scores
    rows = read_predictions(table.assign(patient_id=table.study_id // 2)).table
    resamples = draw_resamples(rows.patient_id, 2, seed)
    rows[get_group_column("by_site")] = rows.site.astype("category")
    found = measure(rows, k, resamples) | measure_groups(rows, k, resamples, ["by_site"])
    for draw in (0, 2):
        times = pd.Series(resamples.blocks[0][:, draw], resamples.patients)
        drawn = rows.loc[rows.index.repeat(times[rows.patient_id].to_numpy())]

        def of(column, name, drawn=drawn):
            return oracle(drawn[drawn[column] == name], k, rows[rows[column] == name])

        by_condition = pd.DataFrame({name: of("condition", name) for name in rows.condition.unique()})
        expected = {
            ("overall", "pooled"): oracle(drawn, k, rows),
            ("overall", "condition_mean"): by_condition.mean(axis=1),
            ("condition", "left_subarticular_stenosis"): by_condition["left_subarticular_stenosis"],
            ("level", "L5/S1"): of("level", "L5/S1"),
            ("by_site", "south"): of("site", "south"),
        }
        for place, metrics in expected.items():
            for metric, value in dict(metrics).items():
                from_bins = metric == "auroc" and draw > 0
                assert found[(*place, metric)][draw] == pytest.approx(value, abs=1e-3 if from_bins else 1e-9), metric
        worst = (rows.label - rows.predicted).abs().groupby(rows.patient_id).max()
        assert found["patient", "all", "r2"][draw] == pytest.approx(np.average(worst >= 2, weights=times[worst.index]))


def test_the_rsna_log_loss(make_table):
    table = make_table(50).sample(frac=0.9, random_state=0)
    sites = [table[table.condition.str.contains(word)] for word in ("canal", "foraminal", "subarticular")]
    terms = [sk.log_loss(rows.label, rows[P], sample_weight=2.0**rows.label) for rows in sites]
    worst = sites[0].groupby("study_id")[["label", "p2"]].max()
    terms.append(sk.log_loss(worst.label == 2, worst.p2, sample_weight=2.0**worst.label))
    assert values(table).value["overall", "pooled", "rsna_log_loss"] == pytest.approx(np.mean(terms))
    assert np.isnan(values(sites[0]).value["overall", "pooled", "rsna_log_loss"])


def test_the_papers_case_study(make_table):
    table = make_table(1).drop(columns=P).assign(label=0, predicted=0)
    table.loc[(table.condition == "right_subarticular_stenosis") & (table.level == "L5/S1"), "predicted"] = 1
    patient = values(table).value.sort_index()["patient", "all"]
    assert patient[["exact", "omae", "r0", "r1", "r2"]].tolist() == pytest.approx([0.96, 0.04, 0, 1, 0])


def test_undefined_is_not_zero_and_one_class_models_are_flagged(make_table):
    evaluation = evaluate(read_predictions(make_table(5).drop(columns=P).assign(label=0, predicted=0)), resamples=5)
    pooled = evaluation.metrics.query("group == 'pooled'").set_index("metric").value
    assert pooled[["qwk", "severe_sensitivity", "auroc", "ece", "brier"]].isna().all()
    assert set(paper_tables(evaluation.metrics)["table_2"].QWK) == {"undefined"}
    assert len(evaluation.one_class) == 5


def test_intervals_follow_patients_not_findings(make_table):
    """Every patient is wholly right or wholly wrong, so the interval is that of 100 coins, not of 2,500."""
    table = make_table(100).drop(columns=P).assign(label=0, predicted=lambda t: t.study_id % 2)
    row = values(table, resamples=2000).loc["overall", "pooled", "accuracy"]
    assert (row.low, row.value, row.high, row.baseline) == pytest.approx((0.402, 0.5, 0.598, 1), abs=0.012)


def test_the_baseline_predicts_the_most_frequent_grade_of_each_condition(make_table):
    table = make_table(40, conditions=["a", "b"], site=lambda rows: rows.study_id % 2)
    table["label"] = table.label.where(table.condition == "a", 2 - table.label)
    most_frequent = table.groupby("condition").label.transform(lambda labels: labels.mode()[0])
    assert set(most_frequent) == {0, 2}
    expected = values(table.drop(columns=P).assign(predicted=most_frequent), by=["site"]).value
    pd.testing.assert_series_equal(values(table, by=["site"]).baseline, expected, check_names=False)


def with_calibration_error(table, gap, rng):
    """Two grades, where the more probable one is right less often than it says, by `gap` on average."""
    confidence = rng.uniform(0.7, 0.9, len(table))
    of_patient = rng.choice([-0.08, 0.08], table.study_id.max() + 1)[table.study_id]
    return table.assign(p0=confidence, p1=1 - confidence, label=rng.random(len(table)) > confidence - gap + of_patient)


def test_the_ece_of_a_calibrated_model_lies_in_its_interval(make_table):
    """Here the ECE is all noise, and percentiles of the resamples' own ECEs lie above it in several of the groups."""
    table = make_table(200)
    table["label"] = (np.random.default_rng(0).random((len(table), 1)) > table[P].cumsum(axis=1)).sum(axis=1)
    ece = values(table, resamples=200).xs("ece", level="metric")
    assert len(ece) == 17
    assert ((ece.low >= 0) & (ece.low < ece.value) & (ece.value < ece.high)).all()


def test_the_ece_interval_covers_a_known_calibration_error(make_table):
    rows = read_predictions(make_table(150, k=2, conditions=["c"])).table
    rows = rows.assign(study_id=rows.study_id.astype(int), predicted=0)
    rng, covered = np.random.default_rng(0), []
    resamples = draw_resamples(rows.patient_id, 300, 0)
    for _ in range(200):
        sample = with_calibration_error(rows, 0.12, rng).astype({"label": int})
        low, high = compute_percentiles(measure(sample, 2, resamples, brief=True)["overall", "pooled", "ece"][1:])
        covered.append(low <= 0.12 <= high)
    assert 0.9 <= np.mean(covered) <= 0.99


def test_runs_are_averaged_and_splits_kept_apart(make_table):
    parts = [
        make_table(20, seed=s, noise=n, run=s, split=split)
        for s, n, split in ((0, 0.3, "test"), (1, 1, "test"), (2, 2, "val"))
    ]
    each = [oracle(part, 3)["qwk"] for part in parts]
    rows = evaluate(read_predictions(pd.concat(parts)), resamples=5).metrics.query(
        "group == 'pooled' and metric == 'qwk'"
    )
    assert dict(zip(rows.split, rows.value, strict=True)) == pytest.approx(
        {"validation": each[2], "test": np.mean(each[:2])}
    )
    assert rows.sd.iloc[1] == pytest.approx(np.std(each[:2], ddof=1))


def test_differences_are_paired_on_shared_findings(make_table):
    good = make_table(noise=0.4, model="good")
    parts = [make_table(noise=1.2, model="poor"), good, good[good.level == "L4/L5"].assign(model="part")]
    predictions = read_predictions(pd.concat(parts))
    evaluation = evaluate(predictions, resamples=200)
    qwk = evaluation.differences.query("metric == 'qwk'").set_index(["model", "other"])
    same = qwk.loc["good", "part"]
    assert (same.findings, same.difference, same.distinct) == (300, 0, False)
    assert -same.low == same.high < 0.03  # no resample differs, which leaves the margin for unobserved patients
    assert qwk.high["poor", "good"] < 0
    assert leading_model(read_predictions(pd.concat(parts[:2]))) == "good"


def test_temperature_scaling_recovers_a_known_temperature(make_table):
    table = make_table(400, split=lambda t: np.where(t.study_id % 2, "test", "validation"))
    p = table[P].to_numpy()
    table["label"] = (np.random.default_rng(1).random((len(p), 1)) > p.cumsum(axis=1)).sum(axis=1)
    table[P] = p**2 / (p**2).sum(axis=1, keepdims=True)
    evaluation = evaluate(read_predictions(table), resamples=2)
    row = evaluation.temperature.iloc[0]
    assert (row.fitted_on, row.temperature) == ("validation", pytest.approx(2, abs=0.15))
    assert row.ece_scaled < row.ece / 3
    curve = evaluation.risk_coverage.query("split == 'test'")
    test = table[table.split == "test"]
    assert curve.error_rate.iloc[-1] == pytest.approx(np.mean(test[P].to_numpy().argmax(axis=1) != test.label))
    assert curve.error_rate.iloc[0] < 0.1


def test_analysis_imports_no_torch():
    code = "import sys, lumbarlib.pipeline.commands, lumbarlib.notebook; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_the_leading_model_is_picked_on_validation_rows(make_table):
    noise = {("a", "validation"): 0.5, ("b", "validation"): 0.8, ("a", "test"): 3.0, ("b", "test"): 0.1}
    tables = [make_table(noise=amount, model=model, split=split) for (model, split), amount in noise.items()]
    table = pd.concat(t.assign(study_id=t.study_id.astype(str) + t.split) for t in tables)
    assert leading_model(read_predictions(table)) == "a"
    assert leading_model(read_predictions(table[table.split == "test"])) == "b"


def test_working_in_parts_changes_no_figure(make_table, monkeypatch):
    tables = [make_table(15, noise=0.5 + i / 5, model=i // 2, run=i % 2)[i * 30 :] for i in range(4)]
    predictions = read_predictions(pd.concat(tables).assign(site=lambda t: t.study_id % 3))
    whole = evaluate(predictions, resamples=300, by=["site"])
    monkeypatch.setattr(measures, "_VALUES_AT_ONCE", 1)
    in_parts = evaluate(predictions, resamples=300, by=["site"])
    pd.testing.assert_frame_equal(in_parts.metrics, whole.metrics)
    pd.testing.assert_frame_equal(in_parts.differences, whole.differences)


@pytest.mark.parametrize("draws", [2, 41, 1000])
def test_a_running_interval_is_numpys_percentile(draws):
    rng = np.random.default_rng(draws)
    values = np.where(rng.random((30, draws)) < np.linspace(0, 0.9, 30)[:, None], np.nan, rng.normal(size=(30, draws)))
    values[:, 0] = 0
    running = RunningPercentiles(len(values), draws)
    for part in np.array_split(values, 7, axis=1):
        running.add(part)
    expected = np.nanpercentile(values, [2.5, 97.5], axis=1, method="weibull")
    assert np.array(running.get_bounds()) == pytest.approx(expected)
    assert np.array(compute_percentiles(values)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ({"patients": 2, "k": 20, "conditions": [f"c{i}" for i in range(200)]}, {"resamples": 300}),
        ({"patients": 500, "conditions": ["c"], "levels": ["v"]}, {"resamples": 2500, "by": ["study_id"]}),
    ],
    ids=["20 grades in 1,000 cells", "500 groups"],
)
def test_memory_does_not_grow_with_cells_or_groups_times_resamples(make_table, shape, options):
    predictions = read_predictions(make_table(**shape))
    tracemalloc.start()
    evaluate(predictions, **options)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 600e6
