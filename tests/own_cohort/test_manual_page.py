"""The manual's page on a cohort of one's own, run as it is written."""

import re
import shlex
import shutil
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import cohen_kappa_score

from lumbarlib.anatomy import CANAL, LEVELS, XYZ
from lumbarlib.cli import main
from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError
from lumbarlib.grading.bundle import Bundle
from lumbarlib.pipeline.results import prediction_tables
from lumbarlib.shards.execute import execute
from lumbarlib.shards.job import PREDICTIONS
from lumbarlib.shards.worker import run_shard
from lumbarlib.workbench import FindingImages, open_cohort

QUICKER = {
    "audit": ["--no-html"],
    "book": ["--workers", "2", "--set", "evaluation.resamples=20", "conformal.splits=10", "conformal.alphas=[0.1]"],
}


@pytest.fixture(scope="session")
def followed(workplace, page):
    with chdir(workplace):
        for line in "".join(page("bash")).splitlines():
            arguments = shlex.split(line)[1:]
            assert main([*arguments, *QUICKER.get(arguments[0], [])]) == 0, line
    return workplace


def test_the_audit_accounts_for_every_row_and_the_points_are_the_readers(followed, dataset, phantom):
    findings = pd.read_csv(followed / "checked/tables/findings.csv")
    assert findings.row.value_counts().to_dict() == dict.fromkeys(range(4, 54), 3)
    assert set(findings.outcome) == {"usable"}
    first = str(pd.read_csv(phantom / "train.csv").study_id[0])
    marked = dataset.audit.usable[dataset.audit.usable.study_id == first].set_index(["condition", "level"])
    for name, theirs in {"canal": CANAL, "left_foramen": "left_neural_foraminal_narrowing"}.items():
        placed = findings[(findings.study_id == "A000") & (findings.condition == name)].set_index("level")
        assert np.linalg.norm(placed[XYZ] - marked.loc[theirs][XYZ], axis=1).max() < 9


def test_every_finding_is_predicted_once_and_each_scale_is_evaluated(followed, grades):
    table = pd.read_csv(followed / "runs/ours/predictions/main.csv")
    assert len(table) == len(table.drop_duplicates(FINDING)) == 3 * len(grades)
    assert set(table.model) == {"SmallNet"}
    for folder in ("runs/ours", "report"):
        metrics = pd.read_csv(followed / folder / "tables/metrics.csv").query("metric == 'qwk'").set_index("group")
        for condition, rows in table.groupby("condition"):
            labels = range(3 if condition == "canal" else 2)
            qwk = cohen_kappa_score(rows.label, rows.predicted, labels=labels, weights="quadratic")
            assert metrics.value[condition] == pytest.approx(qwk)
    pages = {path.name: path.read_text(encoding="utf-8") for path in followed.glob("runs/ours/html/*.html")}
    assert "on the scale No, Yes" in pages["ordinal_scale_2.html"]
    assert not [name for name, text in pages.items() if str(followed) in text]


def test_a_new_patient_gets_sets_for_what_was_calibrated(followed, capsys):
    graded = pd.read_csv(followed / "graded/tables/grades.csv")
    assert (len(graded), graded.predicted.isna().sum()) == (15, 0)
    sets = pd.read_csv(followed / "new_sets/tables/sets.csv")
    assert list(sets.level) == list(LEVELS)
    calibration = pd.read_csv(followed / "runs/ours/predictions/main.csv").query("condition == 'canal'")
    assert (calibration.label == 2).sum() < 9  # too few to rule Severe out at α = 0.1
    assert list(sets.set_high) == [2] * 5

    with chdir(followed):
        arguments = ["graded/tables/grades.csv", "--only", "left_foramen", "--sets", "canal_sets.json", "--out", "no"]
        assert main(["apply", *arguments]) == 2
    assert "canal" in capsys.readouterr().err


def test_a_bundle_runs_only_code_that_is_named(followed, tmp_path):
    bundle = shutil.copytree(followed / "runs/ours/bundle", tmp_path / "bundle")
    (copy,) = bundle.glob("*.py")
    assert Bundle.load(bundle, copy).sets.grade_names == ("mild", "moderate", "severe")
    copy.write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{copy.read_text()}")
    with pytest.raises(InputError, match="runs no code unasked"):
        Bundle.load(bundle)
    with pytest.raises(InputError, match="none of the files named"):
        Bundle.load(bundle, copy)
    Bundle.load(bundle, followed / "models.ipynb")
    assert not (tmp_path / "ran").exists()


def test_adapting_keeps_the_weights_unless_it_fine_tunes(followed, capsys):
    def weights(folder):
        return (followed / folder / "bundle" / "classifier_0.safetensors").read_bytes()

    arguments = (
        "adapt cohort.yml --data hospital --bundle runs/ours/bundle --model models.ipynb --out tuned --fine-tune"
    )
    with chdir(followed):
        assert main([*arguments.split(), "--set", "split.test=0.3"]) == 0
    assert weights("runs/ours") == weights("adapted") != weights("tuned")
    assert set(pd.read_csv(followed / "adapted/tables/adaptation.csv").patients) == {9}
    assert set(pd.read_csv(followed / "tuned/tables/adaptation.csv").patients) == {3}
    assert re.search("labelled patients like these 3|None of these 3 patients", capsys.readouterr().out)


def test_the_own_loop_gets_the_folds_images_and_trains_as_the_book_does(followed, page):
    with chdir(followed):
        exec("\n".join(page("python")), names := {})
    assert (names["images"].shape, names["labels"].dtype) == ((8, 3, 32, 32), torch.int64)
    training, test = names["training"], FindingImages(names["cohort"], "canal", "test", fold=0)
    assert not set(training.findings.patient_id) & set(test.findings.patient_id)
    assert torch.equal(test[0][0], test[0][0])
    assert not torch.equal(training[0][0], training[0][0])
    ours = pd.read_csv(followed / "runs/ours/predictions/main.csv", dtype={"study_id": str})
    assert len(names["predictions"].table.merge(ours, on=[*FINDING, "label"])) == 50


def test_the_users_points_win_over_the_level_finders(followed, tmp_path):
    found = pd.read_csv(followed / "checked/tables/findings.csv").set_index(FINDING)
    moved = found.loc[[("A003", "canal", "L3/L4")], XYZ] + [0, 2, -3]
    moved.reset_index().to_csv(tmp_path / "points.csv", index=False)
    shutil.copytree(followed / "checked/store/points", tmp_path / "out/store/points")
    settings = [f"cohort.points={tmp_path / 'points.csv'}"]
    cohort = open_cohort(followed / "hospital", followed / "cohort.yml", tmp_path / "out", settings)
    found.update(moved)
    placed = cohort.dataset.audit.usable.set_index(FINDING)
    np.testing.assert_allclose(placed.loc[found.index, XYZ], found[XYZ], atol=2e-3)
    assert len(list(tmp_path.glob("out/store/points/*.json"))) == 11  # one study was placed again


def test_external_patients_get_the_mean_of_the_folds_and_an_ensemble_the_mean_of_the_runs(followed, tmp_path):
    shutil.copytree(followed / "runs/ours/store", tmp_path / "store")
    settings = ["split.external={Site: [North]}", "split.folds=2", "repeats=2", "conditions=[canal]"]
    run = open_cohort(followed / "hospital", followed / "cohort.yml", tmp_path, [*settings, "training.epochs=2"])
    run_shard(run.experiment.retrain_units, 0, 1, execute)
    tables = {name: table.set_index(["run", *FINDING]).p0 for name, table in prediction_tables(run).items()}
    jobs = pd.concat(pd.read_parquet(r.job.folder / PREDICTIONS).assign(run=r.run) for r in run.experiment.repeats)
    northern = jobs[jobs.study_id.isin(["A008", "A009"])]
    assert (set(northern.split), len(northern), len(tables["main"])) == ({"external"}, 2 * 2 * 10, 2 * 40)
    np.testing.assert_allclose(tables["external"].sort_index(), northern.groupby(["run", *FINDING]).p0.mean())
    np.testing.assert_allclose(tables["ensemble"].sort_index(), tables["main"].groupby(FINDING).mean())
