"""Every interface gives one result, with the same caveats."""

import json
import shutil
from dataclasses import replace
from html import unescape

import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, SAGITTAL_T1, SAGITTAL_T2, XYZ
from lumbarlib.cli import main
from lumbarlib.conformal import SetPredictor, analyse, apply_sets, calibrate, patients_needed
from lumbarlib.errors import InputError
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.grade import grade
from lumbarlib.imaging.study import open_study
from lumbarlib.notebook.viewing import view_studies
from lumbarlib.predictions import read_predictions
from lumbarlib.wording import OUT_OF_FOLD_CAVEAT, VALIDATION_CAVEAT


def run_command(*arguments):
    assert main(list(map(str, arguments))) == 0


@pytest.fixture
def study(phantom):
    return min((phantom / "train_images").iterdir())


@pytest.mark.parametrize("version", [3, 4])
def test_bundle_caveat_reaches_every_output(book, study, tmp_path, capsys, version):
    bundle = Bundle.load(book / "bundle")
    assert not bundle.caveats
    directory = tmp_path / "bundle"
    if version == 4:
        replace(bundle, all_sets=[replace(bundle.sets, caveats=(OUT_OF_FOLD_CAVEAT,))]).save(directory)
    else:
        replace(bundle, card=bundle.card | {"notes": ["Its guarantee holds only approximately."]}).save(directory)
        record = json.loads((directory / "bundle.json").read_text())
        record["localiser"] = {"refiner_width": record["localiser"]["refiner_width"], "sides_mm": [0.0]}
        (directory / "bundle.json").write_text(json.dumps(record | {"format_version": 3}))
    run_command("grade", study, "--bundle", directory, "--out", tmp_path / "out")
    pages = [unescape(path.read_text(encoding="utf-8")) for path in tmp_path.glob("out/html/**/*.html")]
    assert len(pages) == 2
    with open_study(study) as opened:
        rows = grade(Bundle.load(directory), opened)
    texts = [capsys.readouterr().out, *pages, view_studies(study, directory, tmp_path / "out").warning]
    texts += [*rows.caveat, *pd.read_csv(tmp_path / "out" / "tables" / "grades.csv").caveat]
    assert all(OUT_OF_FOLD_CAVEAT in text for text in texts)


@pytest.mark.parametrize(
    ("columns", "caveats"),
    [
        ({}, ()),
        ({"fold": [0] * 750 + [1] * 750}, (OUT_OF_FOLD_CAVEAT,)),
        ({"split": "validation"}, (VALIDATION_CAVEAT,)),
    ],
)
def test_calibration_caveat_is_stored_and_repeated_by_apply(make_table, tmp_path, capsys, columns, caveats):
    make_table(**columns).to_csv(predictions := tmp_path / "predictions.csv", index=False)
    run_command("calibrate", predictions, "--out", tmp_path / "sets.json")
    assert SetPredictor.load(tmp_path / "sets.json").caveats == caveats
    assert ("only approximately" in capsys.readouterr().out) == bool(caveats)
    run_command("apply", predictions, "--sets", tmp_path / "sets.json", "--out", tmp_path / "out")
    assert ("only approximately" in capsys.readouterr().out) == bool(caveats)


def test_python_calls_apply_the_checks_of_the_commands(make_table, study):
    table = make_table(data="synthetic")
    predictions = read_predictions(table, scale=["a", "b", "c"])
    predictor = calibrate(predictions)
    assert set(apply_sets(predictor, predictions).data) == {"synthetic"}
    calls = {
        "Calibrate on the same scale": lambda: apply_sets(predictor, read_predictions(table, scale=["c", "b", "a"])),
        "seed": lambda: calibrate(predictions, seed=-1),
        "options: seed": lambda: analyse(predictions, seed=-1),
        "1.5": lambda: patients_needed(predictions, alpha=1.5),
        "Did you mean 'Sagittal T1'": lambda: open_study(study, {"Sagital T1": 1}).__enter__(),
    }
    for message, call in calls.items():
        with pytest.raises(InputError, match=message):
            call()


def test_widget_uses_the_series_and_points_of_its_output_directory(book, study, tmp_path):
    copy = shutil.copytree(study, tmp_path / "a")
    with open_study(copy) as opened:
        t2_number = opened.chosen[SAGITTAL_T2][0].number
        automatic = grade(Bundle.load(book / "bundle"), opened)
    moved = automatic[automatic.condition == CANAL][["condition", "level", *XYZ]].assign(study_id="a")
    moved.assign(z_mm=moved.z_mm + 9).to_csv(tmp_path / "named.csv", index=False)
    (out := tmp_path / "out").mkdir()
    moved.assign(z_mm=moved.z_mm - 9).to_csv(out / "points.csv", index=False)
    options = ["--series", f"sagittal_t1={t2_number}", "--points", tmp_path / "named.csv", "--no-html"]
    run_command("grade", copy, "--bundle", book / "bundle", "--out", out, *options)

    expected = pd.read_csv(out / "tables" / "grades.csv")
    assert (expected.p0 - automatic.p0)[:15].abs().min() > 0
    case = view_studies(copy, book / "bundle", out)._desk.source("a").open("a")
    columns = ["p0", "p1", "p2", *XYZ]
    assert case.grades[columns].to_numpy(float) == pytest.approx(expected[columns].to_numpy(), abs=1e-4, nan_ok=True)


def test_adapt_reports_the_sets_of_grade_and_follows_the_cohorts_sequence(book, phantom, tmp_path):
    bundle, name = Bundle.load(book / "bundle"), "left_neural_foraminal_narrowing"
    tight = replace(bundle.sets, thresholds=(("", "", (0.0, 0.0, 0.0)),))
    replace(bundle, all_sets=[tight]).save(tmp_path / "bundle")
    labels = pd.read_csv(phantom / "train.csv").head(4)
    labels.filter(regex=f"study_id|{name}").to_csv(tmp_path / "grades.csv", index=False)
    cohort = {"sheet": "grades.csv", "images": str(phantom / "train_images")}
    cohort["conditions"] = {name: {"sequence": SAGITTAL_T2}}
    options = ["--bundle", tmp_path / "bundle", "--out", tmp_path / "out", "--set", f"cohort={json.dumps(cohort)}"]
    run_command("adapt", "--data", tmp_path, *options)
    adapted = Bundle.load(tmp_path / "out" / "bundle")
    assert (bundle.conditions[name].sequence, adapted.conditions[name].sequence) == (SAGITTAL_T1, SAGITTAL_T2)

    with_old_sets, graded = replace(adapted, all_sets=[tight]), []
    for study_id in labels.study_id:
        with open_study(phantom / "train_images" / str(study_id)) as opened:
            graded.append(grade(with_old_sets, opened).query("condition == @name"))
    sets = pd.concat(graded).prediction_set.str.split(" or ")
    references = labels.filter(like=name).to_numpy().ravel()
    before = pd.read_csv(tmp_path / "out" / "tables" / "adaptation.csv").iloc[0]
    assert before["size"] == pytest.approx(sets.map(len).mean())
    assert before.coverage == pytest.approx(pd.Series(map(list.__contains__, sets, references, strict=True)).mean())
