import numpy as np
import pandas as pd
import pytest

from lumbarlib.data.dataset import prepare
from lumbarlib.data.splits import draw_splits
from lumbarlib.params import Params, SplitParams


@pytest.fixture
def findings(make_table):
    table = make_table(400, levels=["L4/L5"])
    return table.assign(patient_id=table.study_id // 2, label=np.where(table.study_id < 1040, table.label, 0))


def test_patients_stay_whole_and_the_test_set_stays_put(findings):
    splits = draw_splits(findings, SplitParams(), 3, seed=0)
    assert (splits.groupby("patient_id")[["search", "run_0", "run_2"]].nunique() == 1).all(axis=None)
    assert splits.search.value_counts().to_dict() == {"train": 280, "validation": 60, "test": 60}
    assert ((splits.search == "test") == (splits.run_2 == "test")).all()
    assert (splits.run_0 != splits.run_1).any()
    assert splits.equals(draw_splits(findings.sample(frac=1, random_state=1), SplitParams(), 3, seed=0))


def test_the_paper_redraws_the_test_set(findings):
    splits = draw_splits(findings, SplitParams(redraw_test=True), 1, seed=0)
    assert ((splits.search == "test") != (splits.run_0 == "test")).any()


def test_the_sick_are_shared_out(findings):
    """20 patients are sick. Unstratified, the test set's count of them would have an SD of 1.5."""
    counts = [(draw_splits(findings, SplitParams(), 0, seed).search[:40] == "test").sum() / 2 for seed in range(30)]
    assert np.mean(counts) == pytest.approx(3, abs=0.5)
    assert np.std(counts) < 1


def test_folds_test_every_patient_once_and_share_out_the_worst_grades():
    rng = np.random.default_rng(0)
    patients = np.repeat(np.arange(103), 2)
    findings = pd.DataFrame({"study_id": np.arange(206), "patient_id": patients}).astype(str)
    findings["label"] = np.where(patients < 10, 2, rng.integers(0, 2, 103)[patients])
    splits = draw_splits(findings, SplitParams(folds=5), repeats=2, seed=0)
    assert (splits.groupby("patient_id").nunique().drop(columns="study_id") == 1).all(axis=None)
    tested = splits.filter(like="run_0_fold").eq("test")
    assert (tested.sum(axis=1) == 1).all()
    assert (tested.to_numpy() == splits.filter(like="search_fold").eq("test").to_numpy()).all()
    assert set(tested.sum()) == {40, 42}
    assert set(tested[splits.patient_id.astype(int) < 10].sum()) == {4}


def test_a_split_column_in_rsnas_labels_is_followed(phantom, tmp_path):
    for name in ("train_label_coordinates.csv", "train_series_descriptions.csv"):
        (tmp_path / name).symlink_to(phantom / name)
    labels = pd.read_csv(phantom / "train.csv", dtype=str)
    labels["split"] = np.where(labels.index < 8, "test", "train")
    labels.to_csv(tmp_path / "train.csv", index=False)
    splits = prepare(tmp_path, tmp_path / "store", Params()).splits.set_index("study_id").drop(columns="patient_id")
    for _, parts in splits.items():
        assert set(parts.index[parts == "test"]) == set(labels.study_id[:8])
        assert "validation" in set(parts)
