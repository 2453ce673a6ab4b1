"""Subgroups and the table of the cohort, against scikit-learn and pandas on resampled patients."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from lumbarlib.errors import InputError
from lumbarlib.metrics import evaluate
from lumbarlib.metrics.bootstrap import draw_resamples
from lumbarlib.metrics.cohort import describe_cohort
from lumbarlib.metrics.subgroups import compare_subgroups, grouped
from lumbarlib.predictions import read_predictions
from lumbarlib.report.cohort import cohort_as_text


@pytest.fixture
def table(make_table):
    table = make_table(60, conditions=["a"])
    number = table.study_id - 1000
    return table.assign(site=np.array(["10", "NA", "2"])[number % 3], age=(20 + number).astype(str))


def resampled(table, resamples):
    ids = table.study_id.astype(str)
    drawn = draw_resamples(ids, resamples, 0)
    return [table.loc[table.index.repeat(n)] for n in np.hstack(drawn.blocks)[drawn.patients.get_indexer(ids)].T]


def test_results_and_differences_are_scikit_learns(table, compute_plain_interval):
    result = compare_subgroups(read_predictions(table), ["site", "age:40,60"], resamples=20)
    draws = resampled(table.assign(predicted=table[["p0", "p1", "p2"]].to_numpy().argmax(axis=1)), 20)

    def qwk(rows):
        return cohen_kappa_score(rows.label, rows.predicted, weights="quadratic")

    def auroc(rows):
        return roc_auc_score(rows.label == 2, rows.p2)

    values = result.subgroups.set_index(["group", "metric"])[["value", "low", "high"]]
    assert list(values.loc["NA", "qwk"]) == pytest.approx(
        compute_plain_interval([qwk(rows[rows.site == "NA"]) for rows in draws])
    )
    changes = result.subgroup_differences.set_index(["group", "other", "metric"])[["difference", "low", "high"]]
    expected = [auroc(rows[rows.study_id < 1020]) - auroc(rows[rows.study_id >= 1040]) for rows in draws]
    assert list(changes.loc["under 40", "60 and over", "auroc"]) == pytest.approx(compute_plain_interval(expected))
    counts = result.subgroup_counts
    assert list(counts.group) == ["2", "10", "NA", "under 40", "40 to under 60", "60 and over"]
    assert (set(counts.patients), set(counts.findings)) == ({20}, {100})
    assert counts.highest_grade[2] == (table.label[table.site == "NA"] == 2).sum()


def test_a_real_difference_is_distinct_unless_a_group_has_one_patient(table):
    table = table.drop(columns=["p0", "p1", "p2"]).assign(
        predicted=table.label.mask(table.site == "2", 2 - table.label)
    )
    table.loc[table.study_id == 1002, "site"] = "alone"
    table = pd.concat([table, table[table.site == "2"].assign(study_id=lambda rows: rows.study_id + 500)])
    found = compare_subgroups(read_predictions(table, grades=3), ["site"], resamples=50).subgroup_differences
    found = found[found.metric == "accuracy"].set_index(["group", "other"])
    assert list(found.index[found.distinct]) == [("2", "10"), ("2", "NA")]
    assert found.difference["alone", "NA"] < 0 <= found.high["alone", "NA"]


@pytest.mark.parametrize("by", ["site", "age", "age:40,60", "age:each", "level"])
def test_evaluate_has_the_groups_and_figures_of_compare_subgroups(table, by):
    predictions = read_predictions(table)
    expected = compare_subgroups(predictions, by, resamples=20).subgroups
    metrics = evaluate(predictions, by=by, resamples=20).metrics
    metrics = metrics[metrics.scope == f"by_{expected.column[0]}"]
    assert list(metrics.group.unique()) == list(expected.group.unique())
    columns = ["group", "metric", "value", "low", "high"]
    pd.testing.assert_frame_equal(expected[["group", "metric"]].merge(metrics)[columns], expected[columns])


def test_many_groups_are_each_compared_with_the_largest(table):
    table["site"] = (table.study_id - 1000).clip(upper=14)
    found = compare_subgroups(read_predictions(table), ["site"], resamples=5).subgroup_differences
    assert (set(found.other), list(found.group.unique())) == ({"14"}, [str(i) for i in range(14)])


def test_a_quantity_gets_bands_and_codes_do_not(table):
    table.loc[table.study_id == 1000, "age"] = "NA"
    predictions = read_predictions(table.assign(code=table.age.str.zfill(4)))

    def names(by):
        return list(grouped(predictions, [by]).iloc[:, 0].cat.categories)

    assert names("age") == ["under 40", "40 to under 50", "50 to under 60", "60 and over", "(missing)"]
    assert len(names("age:each")) == len(names("code")) == 60
    assert grouped(predictions, ["study_id"]).columns.empty


@pytest.mark.parametrize(
    ("by", "message"),
    [
        (["age:60,40"], "must be rising numbers"),
        (["age:young"], "must be rising numbers"),
        (["agee:40"], "no such column. Did you mean 'age'"),
        (["note:40"], "'old' is not a number"),
        (["p1:0.5"], "only a column of your own"),
        (["age", "Age:40"], "named twice"),
    ],
)
def test_bad_groups_are_refused(table, by, message):
    with pytest.raises(InputError, match=message):
        grouped(read_predictions(table.assign(note="old")), by)


def test_the_cohort_counts_each_patient_once(table, compute_plain_interval):
    table = table[(table.study_id < 1030) | (table.level == "L4/L5")].reset_index(drop=True)
    table["age"] = table.age.mask(table.study_id == 1000, "")
    both_models = pd.concat([table.assign(model="a"), table.drop(columns="site").assign(model="b")])
    cohort = describe_cohort(read_predictions(both_models), ["age", "site"], resamples=20)
    found = cohort.set_index(["characteristic", "category", "statistic"]).sort_index()

    def figures(*key):
        return list(found.loc[key][["value", "low", "high"]])

    patients = resampled(table.drop_duplicates("study_id").assign(age=lambda rows: pd.to_numeric(rows.age)), 20)
    assert figures("age", "", "mean") == pytest.approx(compute_plain_interval([rows.age.mean() for rows in patients]))
    assert figures("site", "NA", "share") == pytest.approx(
        compute_plain_interval([(rows.site == "NA").mean() for rows in patients])
    )
    shares = [(rows.label == 2).mean() for rows in resampled(table, 20)]
    assert figures("grade_of_findings", "Grade 2", "share") == pytest.approx(compute_plain_interval(shares))
    text = cohort_as_text(cohort).set_index(["Characteristic", "Value"])["All patients"].str.split("\n").str[0]
    assert text["Age"].to_dict() == {
        "Mean ± SD": "50.0 ± 17.2",
        "Median (quartiles)": "50.0 (35.5 to 64.5)",
        "(missing)": "1 (1.7%)",
    }
    assert (text["Patients", ""], text["Findings", ""]) == ("60", "180")


def test_a_patient_whose_studies_differ_still_counts_once(table):
    predictions = read_predictions(table.assign(patient_id=table.study_id // 2))
    cohort = describe_cohort(predictions, ["site", "age"], resamples=5).set_index("characteristic")
    assert list(cohort.loc["site"][["category", "count"]]) == ["(several)", 30]
    assert list(cohort.loc["age"].iloc[0][["count", "value"]]) == [30, 49.5]
    with pytest.raises(InputError, match="--describe patient_id: is an id"):
        describe_cohort(predictions, ["patient_id"])
