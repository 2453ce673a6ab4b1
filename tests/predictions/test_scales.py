"""A scale is declared, or inferred where only one fits, and never guessed."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import cohen_kappa_score

from lumbarlib.anatomy import CANAL, SCALES
from lumbarlib.cli import main
from lumbarlib.conformal import SetPredictor, calibrate
from lumbarlib.data.rsna import read_labels
from lumbarlib.errors import InputError
from lumbarlib.params import InputParams, SplitParams
from lumbarlib.predictions import read_predictions

ROMAN = ["I", "II", "III", "IV", "V"]


@pytest.fixture
def hard(make_table):
    def make(k=3, conditions=(CANAL,), **options):
        table = make_table(40, k=k, conditions=conditions, **options)
        scores = [f"p{grade}" for grade in range(k)]
        return table.assign(predicted=table[scores].to_numpy().argmax(axis=1)).drop(columns=scores)

    return make


def grades(predictions):
    return predictions.table[["label", "predicted"]].to_numpy().tolist()


def stray(table, code):
    return table.assign(label=table.label.mask(table.index == 0, code))


@pytest.mark.parametrize(
    ("k", "conditions", "change", "message", "declaration"),
    [
        (3, [CANAL], lambda t: t.assign(predicted=t.predicted + 1), "1-based", {"predicted_scale": [1, 2, 3]}),
        (4, [CANAL], lambda t: t.assign(predicted=t.predicted + 1), "1-based", {"predicted_scale": [1, 2, 3, 4]}),
        (3, [CANAL], lambda t: t, "four with nobody Severe", {"grades": 3}),
        (
            5,
            ["disc"],
            lambda t: t.assign(label=t.label + 1, predicted=t.predicted + 1),
            "1-based",
            {"scale": range(1, 6)},
        ),
        (
            3,
            ["disc"],
            lambda t: t.replace({c: dict(enumerate(["low", "mid", "high"])) for c in ("label", "predicted")}),
            "order of the grades",
            {"scale": ["Low", "Mid", "High"]},
        ),
        (
            3,
            ["disc"],
            lambda t: t.assign(label=t.label * 10, predicted=t.predicted * 10),
            "have a gap",
            {"scale": [0, 10, 20]},
        ),
        (
            3,
            [CANAL],
            lambda t: t.assign(label=np.take(["Mild", "Moderate", "Severe"], t.label)),
            "numbers could be of three",
            {"grades": 3},
        ),
    ],
)
def test_an_unclear_scale_stops_and_a_declared_one_is_obeyed(hard, k, conditions, change, message, declaration):
    table = hard(k, conditions)
    with pytest.raises(InputError, match=message):
        read_predictions(change(table))
    assert grades(read_predictions(change(table), **declaration)) == table[["label", "predicted"]].to_numpy().tolist()


def test_one_based_predictions_that_never_reach_the_top_are_refused(hard):
    table = hard(4, ["disc"])
    with pytest.raises(InputError, match="look 1-based"):
        read_predictions(table.assign(predicted=table.predicted.clip(upper=2) + 1))


@pytest.mark.parametrize("code", [9, 3, -1, 99, "X"])
def test_a_stray_code_is_refused_until_declared_ungraded(hard, code):
    table = hard(conditions=["disc"]).astype({"label": object})
    with pytest.raises(InputError, match="--ungraded"):
        read_predictions(stray(table, code))
    predictions = read_predictions(stray(table, code), ungraded=[code])
    assert (predictions.n_grades, predictions.counts.ungraded[0], predictions.counts.scored[0]) == (
        3,
        1,
        len(table) - 1,
    )


def test_roman_numerals_and_numbers_from_one_keep_their_names(hard):
    table = hard(5, ["pfirrmann"], noise=2)
    roman = read_predictions(table.assign(label=np.take(ROMAN, table.label), predicted=np.take(ROMAN, table.predicted)))
    numbers = read_predictions(table.assign(label=table.label + 1, predicted=table.predicted + 1), first_grade=1)
    assert grades(roman) == grades(numbers) == table[["label", "predicted"]].to_numpy().tolist()
    assert (list(roman.grade_names), numbers.grade_names[0], numbers.grade_names[-1]) == (ROMAN, "Grade 1", "Grade 5")
    assert "Scale: I, II, III, IV, V (inferred from the numerals)." in roman.notes


def test_merging_four_grades_into_three_is_said(make_table):
    table, four = make_table(20), np.random.default_rng(0).integers(4, size=500)
    by_name = read_predictions(table.assign(label=np.take(SCALES[4], four)))
    by_code = read_predictions(table.assign(label=four), scale=["0|1=Slight", "2", "3"])
    assert list(by_name.table.label) == list(by_code.table.label) == list(np.maximum(four - 1, 0))
    assert all(any("merged" in note for note in found.notes) for found in (by_name, by_code))


def test_each_condition_has_its_own_scale(hard):
    discs, bulges, canals = hard(5, ["disc"]), hard(2, ["bulge"]), hard(2, ["modic"])
    table = pd.concat(
        [
            discs.assign(label=discs.label + 1, predicted=discs.predicted + 1),
            bulges.replace({column: {0: "no", 1: "yes"} for column in ("label", "predicted")}),
            canals.assign(label=2 - canals.label, predicted=2 - canals.predicted),
        ]
    )
    scale = {"Disc": [1, 2, 3, 4, 5], "bulge": ["no", "yes"], "modic": ["2=absent", "1=present"]}
    with pytest.raises(InputError, match=r"Different numbers of grades.*--only"):
        read_predictions(table, scale=scale)
    assert grades(read_predictions(table, scale=scale, only=["disc"])) == grades(read_predictions(discs))
    binary = read_predictions(table, scale=scale, only=["bulge", "modic"])
    assert grades(binary) == pd.concat([bulges, canals])[["label", "predicted"]].to_numpy().tolist()
    assert (binary.grade_names, binary.counts.other_conditions[0]) == (("no | absent", "yes | present"), len(discs))


def test_a_set_predictor_speaks_in_the_declared_names(make_table, tmp_path):
    predictions = read_predictions(make_table(conditions=["disc"]), scale=["0=low", "1=mid", "2=high"])
    calibrate(predictions, "lac").save(tmp_path / "sets.json")
    assert SetPredictor.load(tmp_path / "sets.json").describe([[0, 0, 1]]) == ["high"]


def test_the_command_takes_a_scale_and_says_how_it_read_the_file(hard, tmp_path, capsys):
    table = hard(5, ["pfirrmann"])
    written = stray(table.assign(label=table.label + 1, predicted=table.predicted + 1, age=50), 9)
    written.rename(columns={"label": "Dr A"}).to_csv(tmp_path / "p.csv", index=False)
    options = ["--scale", "pfirrmann:1,2,3,4,5", "--ungraded", "9", "--column", "label=Dr A", "--no-html"]
    assert main(["evaluate", str(tmp_path / "p.csv"), "--out", str(tmp_path / "out"), *options]) == 0
    assert capsys.readouterr().out.splitlines()[:3] == [
        "p.csv: used study_id, condition, level, Dr A as label, predicted; ignored age.",
        "Scale: Grade 1, Grade 2, Grade 3, Grade 4, Grade 5 (declared).",
        "p: 199 rows scored; left out: 1 with an ungraded code.",
    ]
    qwk = pd.read_csv(tmp_path / "out/tables/metrics.csv").query("group == 'pooled' and metric == 'qwk'").value.item()
    assert qwk == pytest.approx(cohen_kappa_score(table.label[1:], table.predicted[1:], weights="quadratic"))


def test_a_cohort_coded_from_one_or_with_nobody_severe(phantom, tmp_path):
    named = pd.read_csv(phantom / "train.csv")
    named.replace({name: grade + 1 for grade, name in enumerate(SCALES[3])}).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match="1-based"):
        read_labels(tmp_path / "a.csv", InputParams(), SplitParams())
    expected = read_labels(phantom / "train.csv", InputParams(), SplitParams())
    for options in (InputParams(first_grade=1), InputParams(scale=["1=Normal/Mild", "2=Moderate", "3=Severe"])):
        found = read_labels(tmp_path / "a.csv", options, SplitParams())
        assert found.table.equals(expected.table)
        assert set(found.grade_names.values()) == {SCALES[3]}

    canal = pd.read_csv(phantom / "train_canal_four_grades.csv")
    canal.replace(dict(zip(SCALES[4], [0, 1, 2, 2], strict=True))).to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(InputError, match="nobody Severe"):
        read_labels(tmp_path / "b.csv", InputParams(), SplitParams())
    assert set(read_labels(tmp_path / "b.csv", InputParams(grades=4), SplitParams()).grade_names.values()) == {
        SCALES[4]
    }


def test_conditions_on_different_scales_are_not_taken_for_one(hard, make_table):
    discs = hard(5, ["disc"], noise=2)
    with pytest.raises(InputError, match="different scales, as they run bulge to 1, disc to 4"):
        read_predictions(pd.concat([hard(2, ["bulge"]), discs]))
    soft = make_table(10, k=4, conditions=["a", "b"])
    with pytest.raises(InputError, match="1-based"):
        read_predictions(soft.assign(label=soft.label.clip(upper=2) + (soft.condition == "b")))
