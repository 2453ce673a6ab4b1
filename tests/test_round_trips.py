"""Every table and set predictor that is written is read back unchanged."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, LEVELS, SCALES, XYZ
from lumbarlib.cli import main
from lumbarlib.conformal import METHODS, SetPredictor, analyse, calibrate
from lumbarlib.data.points import PointsFile
from lumbarlib.metrics import evaluate
from lumbarlib.predictions import read_predictions
from lumbarlib.table_files import read_sheet
from lumbarlib.tables import write_csv

P = ["p0", "p1", "p2"]
IDS = ["-abc", "=1+1", "@x", "+cmd", "'quoted", "'-x", "007", "-5", "1e5", "a,b", 'a"b', '"a', "a;b", "a\nb", "患者"]
NAMES = ["Grade 0: none", "=high", "-", "+", "++", "<5 mm", ">=5 mm", "'a'", '"b"', "é ü", "a=b", "None", "@", "重度"]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_odd_table(make_table, seed):
    """Predictions with unusual ids, condition and model, and three unusual grade names."""
    rng = np.random.default_rng(seed)
    condition, model = rng.choice(IDS, 2).tolist()
    table = make_table(len(IDS), seed=seed, conditions=[condition], model=model)
    table["study_id"] = np.repeat(rng.permutation(IDS), len(LEVELS))
    table["predicted"] = (table[P].to_numpy() * [1, 2, 4]).argmax(axis=1)
    return table, rng.choice(NAMES, 3, replace=False).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_random_text_and_numbers_are_read_back(tmp_path, seed):
    rng = np.random.default_rng(seed)
    tokens = [*"'''=+-@\",;|\n é1.", "NA", "null", "x"]
    texts = [text for size in rng.integers(1, 5, 300) if (text := "".join(rng.choice(tokens, size)).strip())]
    numbers = rng.normal(size=len(texts)) * 10.0 ** rng.integers(-20, 20, len(texts))
    write_csv(tmp_path / "a.csv", pd.DataFrame({"study_id": texts, "value": numbers, "text": numbers.astype(object)}))
    sheet = read_sheet(tmp_path / "a.csv", ["study_id"])
    assert sheet.parse("study_id").tolist() == texts
    assert sheet.numbers("value").tolist() == sheet.numbers("text").tolist() == numbers.tolist()


def test_negative_numbers_have_no_apostrophe_and_formulas_have_one(tmp_path):
    numbers = ["-1", "-1e-05", "-.5", "-inf", "-2.5%", "-0.5 ± 0.1", "-0.012 *\n(-0.030 to -0.001)\nbaseline 0.000"]
    formulas = ["-1+cmd|x", "-1 +SUM(A1)", "-1-1", "=1", "-A1"]
    write_csv(tmp_path / "a.csv", pd.DataFrame({"text": [*numbers, *formulas]}))
    assert pd.read_csv(tmp_path / "a.csv").text.tolist() == [*numbers, *(f"'{text}" for text in formulas)]


@pytest.mark.parametrize("seed", range(2))
def test_the_predictions_table_and_every_result_table_are_read_back(make_table, tmp_path, seed):
    table, names = make_odd_table(make_table, seed)
    scale = [f"{grade}={name}" for grade, name in enumerate(names)]
    predictions = read_predictions(table.assign(site=table.study_id.str[0]), scale=scale)
    write_csv(tmp_path / "predictions.csv", predictions.table)
    pd.testing.assert_frame_equal(
        read_predictions("predictions.csv", scale=scale).table, predictions.table, check_like=True
    )

    results = [evaluate(predictions, resamples=5, by=["site"]), analyse(predictions, alphas=[0.1], splits=2)]
    tables = [value for result in results for value in vars(result).values() if isinstance(value, pd.DataFrame)]
    assert len(tables) > 5
    for written in (written.reset_index(drop=True) for written in tables if len(written)):
        write_csv(tmp_path / "a.csv", written.assign(row_id=written.index))
        sheet = read_sheet(tmp_path / "a.csv", ["row_id"])
        for column in written.select_dtypes(exclude="bool"):
            convert = float if pd.api.types.is_numeric_dtype(written[column]) else str
            actual = sheet.parse(sheet.column_headed(column), convert, optional=True).dropna()
            assert actual.tolist() == [convert(value) for value in written[column].dropna() if value != ""]


def test_points_are_read_back(tmp_path):
    ids = [*IDS, "NA", "1.0"]
    points = pd.DataFrame([[CANAL, "L4/L5", -1.5, 2.0, -0.001]], columns=["condition", "level", *XYZ])
    file = PointsFile(tmp_path / "points.csv", [CANAL], ids)
    for study_id in ids:
        file.replace(study_id, points)
    for study_id in ids:
        assert file.of_study(study_id)[XYZ].to_numpy().tolist() == [[-1.5, 2.0, -0.001]]


@pytest.mark.parametrize("seed", range(len(METHODS)))
def test_a_predictor_and_its_sets_are_read_back_with_any_codes(make_table, tmp_path, seed):
    table, names = make_odd_table(make_table, seed)
    codes = [["1", "2", "3"], ["30", "20", "10"], ["b", "a", "c"], ["0", "1", "2"]][seed % 4]
    scale = [f"{code}={name}" for code, name in zip(codes, names, strict=True)]
    coded = table.assign(label=np.take(codes, table.label), predicted=np.take(codes, table.predicted))
    write_csv(tmp_path / "calibration.csv", coded)
    write_csv(tmp_path / "labels.csv", coded[["study_id", "condition", "level", "label"]])
    write_csv(tmp_path / "new.csv", coded.drop(columns="label"))
    predictions = read_predictions("calibration.csv", scale=scale)
    with warnings.catch_warnings(action="ignore"):
        predictor = calibrate(predictions, list(METHODS)[seed], alpha=0.3)
    predictor.save("sets.json")
    assert (SetPredictor.load("sets.json"), predictor.grade_names) == (predictor, tuple(names))

    assert main(["apply", "new.csv", "--sets", "sets.json", "--out", "out"]) == 0
    read_back = read_predictions("out/tables/sets.csv", "labels.csv", scale=scale).table
    columns = ["study_id", "condition", "level", "label", "predicted", *P]
    pd.testing.assert_frame_equal(read_back[columns], table[columns], check_dtype=False)
    assert read_back.prediction_set.tolist() == predictor.describe(predictions)


@pytest.mark.parametrize(
    ("options", "codes"),
    [
        (["--scale", "1=Mild,2=Moderate,3=Severe"], [1, 2, 3]),
        (["--scale", "SCS:1=A: mild,2=B: moderate,3=C"], [1, 2, 3]),
        (["--scale", "A: mild,B: moderate,C: severe"], ["A: mild", "B: moderate", "C: severe"]),
        (["--scale", "*:A: mild,B,C"], ["A: mild", "B", "C"]),
        (["--scale", "<50%,>=50%,>=75%"], ["<50%", ">=50%", ">=75%"]),
        (["--first-grade", "1"], [1, 2, 3]),
    ],
)
def test_apply_uses_the_codes_and_the_column_order_of_calibrate(make_table, options, codes):
    table = make_table(30, conditions=[CANAL])
    table["predicted"] = np.take(codes, table[P].to_numpy().argmax(axis=1)).astype(object)
    table = table.assign(label=np.take(codes, table.label), p0=table.p1, p1=table.p0)
    table.to_csv("calibration.csv", index=False)
    options = [*options, "--ungraded", "9", "--column", "probabilities=p1,p0,p2"]
    assert main(["calibrate", "calibration.csv", *options, "--out", "sets.json"]) == 0
    new = table[table.predicted == codes[0]][:3].drop(columns="label").assign(predicted=[codes[0], codes[0], 9])
    new.to_csv("new.csv", index=False)
    assert main(["apply", "new.csv", "--sets", "sets.json", "--out", "out"]) == 0
    sets = pd.read_csv("out/tables/sets.csv")
    assert (sets.predicted.tolist(), sets.p0.tolist()) == ([0, 0], pytest.approx(new.p1[:2].tolist()))


@pytest.mark.parametrize("vote_count", [3, 10])
@pytest.mark.parametrize("method", ["lac", "aps", "ordinal_class_conditional", "whole_exam"])
def test_float32_probabilities_give_the_same_sets_in_every_form(make_table, vote_count, method):
    table = make_table(40, conditions=[CANAL])
    votes = (np.random.default_rng(0).multinomial(vote_count, table[P]) / vote_count).astype(np.float32)
    table[P] = votes
    table.to_csv("single.csv", index=False)
    table.astype(dict.fromkeys(P, float)).to_csv("double.csv", index=False)
    table.to_parquet("single.parquet")
    forms = [read_predictions(source) for source in ("single.csv", "double.csv", "single.parquet", table)]
    predictors = [calibrate(form, method, alpha=0.3) for form in forms]
    assert all(predictor == predictors[0] for predictor in predictors)
    expected = predictors[0].predict(forms[0])
    for form in (votes, votes.tolist(), *forms):
        assert (predictors[0].predict(form) == expected).all()


@pytest.mark.parametrize(
    ("version", "fields"),
    [(1, {"n_grades": 3}), (3, {"grade_names": SCALES[3], "conditions": [CANAL], "levels": LEVELS})],
)
def test_earlier_predictors_open_and_keep_their_float32_ties(make_table, tmp_path, version, fields):
    limits = [0.12345, 1 - float(np.float32(0.1)), None]
    record = {"method": "class_conditional", "alpha": 0.1, "thresholds": [["", "", limits]], "notes": [], **fields}
    (tmp_path / "sets.json").write_text(json.dumps({"format_version": version, **record}))
    predictor = SetPredictor.load("sets.json")
    assert (predictor.grade_names, predictor.thresholds[0][2][0]) == (SCALES[3], limits[0])
    assert predictor.predict(np.float32([[0.9, 0.1, 0], [0.8, 0, 0.2]])).tolist() == [[1, 1, 1], [0, 0, 1]]
    make_table(2, conditions=[CANAL]).to_csv("new.csv", index=False)
    assert main(["apply", "new.csv", "--sets", "sets.json", "--out", "out"]) == 0
