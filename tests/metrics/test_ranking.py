import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from lumbarlib.cli import main
from lumbarlib.errors import InputError
from lumbarlib.metrics import evaluate
from lumbarlib.metrics.comparison import COMPARED
from lumbarlib.metrics.ranking import held_out_pairs, leading_model, standings
from lumbarlib.predictions import read_predictions

P = ["p0", "p1", "p2"]


def mean_qwk(rows):
    return np.mean(
        [
            sk.cohen_kappa_score(own.label, own[P].to_numpy().argmax(axis=1), weights="quadratic")
            for _, own in rows.groupby("condition")
        ]
    )


@pytest.fixture
def rivals(make_table):
    """The timid model has the better grades, and the bold one the better probabilities."""
    timid, bold = make_table(noise=0.3), make_table(noise=0.5)
    timid[P] = timid[P] ** 0.05
    timid[P] = timid[P].div(timid[P].sum(axis=1), axis=0)
    return {"timid": timid, "bold": bold}


def as_submissions(tables, folder):
    """The paths of Kaggle's files, and that of their labels."""
    for name, table in tables.items():
        row_id = (
            table.study_id.astype(str) + "_" + table.condition + "_" + table.level.str.lower().str.replace("/", "_")
        )
        submission = table[P].set_axis(["normal_mild", "moderate", "severe"], axis=1).assign(row_id=row_id)
        submission.to_csv(folder / f"{name}.csv", index=False)
    table[["study_id", "condition", "level", "label"]].to_csv(folder / "labels.csv", index=False)
    return [folder / f"{name}.csv" for name in tables], folder / "labels.csv"


def test_the_metric_decides_who_leads(rivals):
    predictions = read_predictions(pd.concat(table.assign(model=name) for name, table in rivals.items()))
    leaders = {metric: leading_model(predictions, metric) for metric in (None, "omae", "log_loss", "rsna_log_loss")}
    assert leaders == {None: "timid", "omae": "timid", "log_loss": "bold", "rsna_log_loss": "bold"}


def test_standings_and_differences_agree_with_the_metrics(rivals):
    predictions = read_predictions(pd.concat(table.assign(model=name) for name, table in rivals.items()))
    evaluation = evaluate(predictions, resamples=2)
    values = evaluation.metrics.pivot(index=["scope", "group", "metric"], columns="model", values="value")
    differences = evaluation.differences.set_index("metric").difference
    for metric, key in COMPARED.items():
        assert standings(predictions, metric).set_index("model").value.to_dict() == pytest.approx(dict(values.loc[key]))
        assert differences[metric] == pytest.approx(values.timid[key] - values.bold[key])


def test_kaggle_submissions_are_ranked_as_the_competition_does(rivals, tmp_path):
    files = as_submissions(rivals, tmp_path)
    assert standings(read_predictions(*files)).loc[0, ["model", "metric"]].tolist() == ["bold", "rsna_log_loss"]
    assert leading_model(read_predictions(*files), "qwk") == "timid"
    canal = read_predictions(*files, only=["SCS"])
    assert standings(canal).loc[0, ["model", "metric"]].tolist() == ["bold", "weighted_log_loss"]
    with pytest.raises(InputError, match=r"undefined for timid, bold\. It needs probabilities of three grades"):
        standings(canal, "rsna_log_loss")


def test_the_command_ranks_on_its_flag_and_refuses_a_mistyped_one(rivals, tmp_path, capsys):
    files, labels = as_submissions(rivals, tmp_path)
    command = ["evaluate", *map(str, files), "--labels", str(labels), "--no-html", "--out", str(tmp_path / "out")]
    assert main([*command, "--rank-by", "macro_f"]) == 2
    assert "Did you mean 'macro_f1'?" in capsys.readouterr().err
    assert main([*command, "--rank-by", "macro_f1"]) == 0
    assert pd.read_csv(tmp_path / "out" / "tables" / "standings.csv").model.tolist() == ["timid", "bold"]


def test_leaving_out_the_hard_findings_does_not_win(make_table):
    better, worse = make_table(noise=0.6, model="better"), make_table(noise=0.8, model="picky")
    easy = (better[P].to_numpy().argmax(axis=1) == better.label) | (better.study_id % 5 == 0)
    assert mean_qwk(worse[easy]) > mean_qwk(better)
    table = standings(read_predictions(pd.concat([worse[easy], better])))
    assert (table.model.tolist(), set(table.findings), set(table.contest)) == (["better", "picky"], {easy.sum()}, {1})
    assert table.value.tolist() == pytest.approx([mean_qwk(better[easy]), mean_qwk(worse[easy])])


def test_models_that_share_nothing_are_in_separate_contests(make_table):
    parts = [
        make_table(conditions=["a"], noise=0.9, model="a poor"),
        make_table(conditions=["a"], noise=0.3, model="a good"),
        make_table(conditions=["b"], noise=0.6, model="b"),
        make_table(conditions=["b"], noise=2, model="widest"),
        make_table(conditions=["c"], noise=2, model="widest"),
    ]
    table = standings(read_predictions(pd.concat(parts)))
    assert (table.model.tolist(), table.contest.tolist()) == (["widest", "a good", "b", "a poor"], [3, 1, 2, 1])


def test_a_file_without_a_split_is_compared_in_the_splits_of_the_other(make_table):
    split = make_table(noise=0.9, model="split", split=lambda t: np.where(t.study_id % 2, "test", "validation"))
    plain = make_table(noise=0.5, model="plain")
    found = evaluate(read_predictions([plain, split]), resamples=50).differences
    declared = evaluate(read_predictions([split, plain.assign(split=split.split)]), resamples=50).differences
    pd.testing.assert_frame_equal(found, declared)
    test = split.split == "test"
    (difference,) = held_out_pairs(found).query("metric == 'qwk'").difference
    assert difference == pytest.approx(mean_qwk(split[test]) - mean_qwk(plain[test]))

    for rows, chosen_on in ((plain, "validation"), (plain[test], "test")):
        table = standings(read_predictions([split, rows]))
        assert (table.model[0], set(table.chosen_on), set(table.findings)) == ("plain", {chosen_on}, {750})
