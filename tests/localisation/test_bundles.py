"""Bundles from cohorts that have points of one site only."""

import json
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CONDITIONS, LEVELS, XYZ, slug
from lumbarlib.data.dataset import prepare
from lumbarlib.data.phantom.study import plan_study
from lumbarlib.grading.building import build_bundle
from lumbarlib.grading.bundle import Bundle
from lumbarlib.grading.card import AUTOMATIC, READER
from lumbarlib.grading.grade import grade
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.placing import prepare_exports
from lumbarlib.params import load_params
from lumbarlib.pipeline.record import recorded_run
from lumbarlib.search.experiment import Experiment
from lumbarlib.shards.execute import execute
from lumbarlib.shards.worker import run_shard


@pytest.mark.parametrize(
    ("site", "sequence", "points"), [("Foraminal", "Sagittal T1", AUTOMATIC), ("Subarticular", "Axial T2", READER)]
)
def test_a_cohort_of_one_site_and_one_sequence_grades_that_site_of_a_whole_study(
    phantom, study_copy, tmp_path, site, sequence, points
):
    marks = pd.read_csv(phantom / "train_label_coordinates.csv")
    marks = marks[marks.condition.str.contains(site) & marks.study_id.isin(marks.study_id.unique()[3:15])]
    series = pd.read_csv(phantom / "train_series_descriptions.csv").merge(marks[["series_id"]].drop_duplicates())
    assert set(series.series_description) == {sequence}
    for row in series.itertuples():
        (link := tmp_path / "train_images" / str(row.study_id) / str(row.series_id)).mkdir(parents=True)
        for path in (phantom / link.relative_to(tmp_path)).iterdir():
            (link / path.name).symlink_to(path)
    marks.to_csv(tmp_path / "train_label_coordinates.csv", index=False)
    series.to_csv(tmp_path / "train_series_descriptions.csv", index=False)
    (tmp_path / "train.csv").symlink_to(phantom / "train.csv")
    (tmp_path / "s.yml").write_text("convnext: {variant: micro, lr: 0.001, batch_size: 8}")
    settings = ["families=[convnext]", "repeats=1", "comparison.arms={}", f"search.spaces={tmp_path / 's.yml'}"]
    params = load_params("smoke", [*settings, "localisation.epochs=150", "runner.workers=1"])
    experiment = Experiment(params, prepare(tmp_path, tmp_path / "store", params), tmp_path / "jobs")
    run_shard(experiment.retrain_units, 0, 1, execute)

    built = build_bundle(experiment)
    assert list(built.figures.points) == [points]
    assert ("come from the reader's points" in Bundle.load(built.folder).sets.guarantee) == (points == READER)
    with open_study(study_copy.folder) as study:
        rows = grade(Bundle.load(built.folder), study)
    own = rows.condition.str.contains(site.lower())
    assert set(rows.reason[~own]) == {"not in the training data"}
    truth = [study_copy.spine.landmark_mm(row.condition, LEVELS.index(row.level)) for row in rows[own].itertuples()]
    assert np.linalg.norm(rows.loc[own, XYZ] - np.array(truth), axis=1).max() < 5


def test_declared_cohort_trains_a_localiser_and_grades_on_the_selected_slice(phantom, tmp_path):
    foramina = [name for name, condition in CONDITIONS.items() if condition.site == "foramen"]
    shift_mm, rows = np.array([0, 0, -5]), []  # this reader marks a foramen below its centre
    for index, study in enumerate(pd.read_csv(phantom / "train.csv").head(11).to_dict("records")):
        for name, level in product(foramina, LEVELS):
            point_mm = plan_study(0, index).spine.landmark_mm(name, LEVELS.index(level)) + shift_mm
            rows.append((study["study_id"], name, level, study[f"{name}_{slug(level)}"], *point_mm))
    table = pd.DataFrame(rows, columns=["study_id", "condition", "level", "label", *XYZ])
    table.drop(columns=XYZ).to_csv(tmp_path / "grades.csv", index=False)
    table.drop(columns="label").to_csv(tmp_path / "points.csv", index=False)
    (tmp_path / "s.yml").write_text("convnext: {variant: micro, lr: 0.001, batch_size: 8}")
    cohort = {"sheet": "grades.csv", "points": "points.csv", "images": str(phantom / "train_images")}
    settings = ["families=[convnext]", "repeats=1", "comparison={}", f"search.spaces={tmp_path / 's.yml'}"]
    settings += [f"cohort={json.dumps(cohort)}", "training.slices=3", "training.readout=ordinal", "runner.workers=1"]
    params = load_params("smoke", settings)
    experiment = Experiment(params, prepare_exports(tmp_path, tmp_path / "store", params), tmp_path / "jobs")
    run_shard(experiment.retrain_units, 0, 1, execute)

    built = build_bundle(experiment)
    assert built.predictions[0].table.groupby("model").size().to_dict() == {AUTOMATIC: 30, READER: 30}
    assert built.errors.sagittal_error_mm.median() < 2.5
    with open_study(phantom / "train_images" / built.errors.study_id.iloc[0]) as study:
        graded = grade(Bundle.load(built.folder), study)
        planes = [located.plane for located in study.acquisitions["Sagittal T1"].series[0]]
    points_mm = graded[XYZ].to_numpy(float)
    assert np.abs([plane.distance_mm(points_mm) for plane in planes]).min(axis=0) == pytest.approx(0, abs=1e-6)
    assert points_mm == pytest.approx(built.errors[XYZ][:10].to_numpy(float), abs=1e-3)


def test_unregistered_axial_conditions_are_calibrated_at_the_readers_points(book_copy, monkeypatch):
    monkeypatch.setattr("lumbarlib.grading.localising.is_axial_unregistered", lambda findings, conditions: True)
    for directory in list(book_copy.glob("jobs/*/built")):
        shutil.rmtree(directory)
    built = build_bundle(recorded_run(book_copy).experiment)
    assert set(built.figures.points) == {AUTOMATIC, READER}
    assert not built.predictions[0].table.query("model == @AUTOMATIC").condition.str.contains("subarticular").any()
    bundle = Bundle.load(built.folder)
    assert set(bundle.sets.conditions) == set(CONDITIONS)
    (caveat,) = bundle.caveats
    assert caveat.startswith("For left_subarticular_stenosis and right_subarticular_stenosis, the figures")
    assert bundle.card["notes"] == [caveat]
