"""What a table states twice, within a file or between files, is cross-checked."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, SCALES, slug
from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions

P, KEY = ["p0", "p1", "p2"], ["study_id", "condition", "level"]


@pytest.fixture
def table(make_table):
    table = make_table(60, conditions=[CANAL], noise=0.4)
    return table.assign(predicted=table[P].to_numpy().argmax(axis=1))


def list_warnings(predictions):
    return [note for note in predictions.notes if note.startswith("Warning")]


def read_with_labels(tmp_path, predictions, labels):
    labels.to_csv(tmp_path / "labels.csv", index=False)
    return read_predictions(predictions, tmp_path / "labels.csv")


@pytest.mark.parametrize("order", list(permutations(range(3)))[1:])
def test_permuted_probabilities_are_refused_with_the_order_that_restores_them(table, order):
    permuted = table.assign(**{name: table[P[index]] for name, index in zip(P, order, strict=True)})
    with pytest.raises(InputError, match="predicted contradicts the order") as error:
        read_predictions(permuted)
    columns = str(error.value).partition("probabilities=")[2].split(", or")[0].split(",")
    restored = read_predictions(permuted, columns={"probabilities": columns})
    assert restored.table[P].to_numpy() == pytest.approx(table[P].to_numpy())


def test_labels_alone_reveal_permuted_probabilities(table):
    table = table.drop(columns="predicted")
    with pytest.raises(InputError, match=r"sorted alphabetically.*probabilities=p1,p0,p2"):
        read_predictions(table.assign(p0=table.p1, p1=table.p0))
    (warning,) = list_warnings(read_predictions(table.assign(p1=table.p2, p2=table.p1)))
    assert "favour Severe where the label is Moderate" in warning


@pytest.mark.parametrize("seed", range(10))
def test_class_weights_and_models_without_skill_are_accepted(make_table, seed):
    rng = np.random.default_rng(seed)
    table = make_table(rng.integers(2, 40), seed=seed, noise=rng.choice([0.3, 1]))
    if seed % 2:
        table["label"] = rng.permutation(table.label)
    weights = rng.choice([1, 2, 3]) ** np.arange(3)
    table["predicted"] = (table[P].to_numpy() * weights).argmax(axis=1)
    predictions = read_predictions(table, first_grade=0)
    assert list(predictions.table.predicted) == list(table.predicted)
    assert list_warnings(predictions) == []


def test_grade_names_that_contradict_their_codes_are_refused(table):
    names = np.take(SCALES[3], table.label)
    hard = table.drop(columns=P).assign(label_name=names)
    assert list_warnings(read_predictions(hard, grades=3)) == []
    with pytest.raises(InputError, match="label and label_name give different grades"):
        read_predictions(hard.assign(label=np.unique(names, return_inverse=True)[1]), grades=3)


def test_a_second_candidate_for_the_label_is_reported_if_it_differs(table):
    assert list_warnings(read_predictions(table.assign(y_true=table.label + 1))) == []
    (warning,) = list_warnings(read_predictions(table.assign(y_true=table.predicted)))
    assert "--column label=y_true" in warning


@pytest.mark.parametrize(("column", "value"), [("study_id", 7), ("level", "T12/L1"), ("condition", "LFN")])
def test_row_ids_are_compared_with_the_key_columns(table, column, value):
    assert len(read_predictions(table.assign(row_id=table.index)).table) == len(table)
    table["row_id"] = table.study_id.astype(str) + "_scs_" + table.level.map(slug)
    assert len(read_predictions(table).table) == len(table)
    table.loc[4, column] = value
    with pytest.raises(InputError, match=f"row 4: row_id and {column} name different findings"):
        read_predictions(table)


def test_a_side_is_compared_with_the_condition(make_table):
    table = make_table(2, conditions=["LFN", "RFN", "SCS"])
    table["side"] = table.condition.str[0]
    assert len(read_predictions(table).table) == len(read_predictions(table.assign(side="Left")).table) == len(table)
    table.loc[5, "side"] = "Left"
    with pytest.raises(InputError, match="row 5: side and condition name different sides"):
        read_predictions(table)


def test_a_finding_has_one_label_in_all_files_models_and_runs(table):
    first, second = table.assign(model="a", run=0), table.assign(model="b", run=1)
    assert list_warnings(read_predictions([first, second])) == []
    second.loc[7, "label"] = (second.label[7] + 1) % 3
    for sources in ([first, second], pd.concat([first, second])):
        with pytest.raises(InputError, match="its label differs from that in DataFrame, row 7"):
            read_predictions(sources)
    (warning,) = list_warnings(read_predictions([first, second.assign(model="a")]))
    assert "its label differs from that in DataFrame, row 7" in warning


def test_folds_without_study_ids_hold_different_studies(table):
    predictions = read_predictions(table[["label", *P]].assign(run=np.arange(len(table)) // 100))
    assert predictions.table.study_id.nunique() == len(table)


def test_patients_are_shared_and_compared_between_files(tmp_path, table):
    with_patients = table.assign(patient_id=table.study_id // 2)
    labels = with_patients[[*KEY, "label", "patient_id"]]
    for predictions in (
        read_predictions([table, with_patients]),
        read_with_labels(tmp_path, table.assign(patient_id=table.study_id), labels),
        read_with_labels(tmp_path, [table, table.assign(patient_id=table.study_id // 2 + 9000)], labels),
    ):
        assert predictions.table.patient_id.nunique() == 30
    with pytest.raises(InputError, match="assigns this study to another patient"):
        read_with_labels(tmp_path, table.assign(patient_id=table.study_id // 3), labels)


@pytest.mark.parametrize(("column", "same", "other"), [("site", "A", "B"), ("split", "Test", "val")])
def test_columns_that_differ_from_the_label_file_are_reported(tmp_path, table, column, same, other):
    predictions, labels = table.assign(**{column: same.lower()}), table[[*KEY, "label"]]
    assert list_warnings(read_with_labels(tmp_path, predictions, labels.assign(**{column: same}))) == []
    (warning,) = list_warnings(read_with_labels(tmp_path, predictions, labels.assign(**{column: other})))
    assert f"{column} is {same.lower()!r} in DataFrame, row 0" in warning


@pytest.mark.parametrize("has_scores", [True, False])
def test_a_prediction_with_an_ungraded_code_is_not_scored(table, has_scores):
    table.loc[:49, "predicted"] = 9
    if not has_scores:
        table.loc[:49, P] = np.nan
    predictions = read_predictions(table, ungraded=[9])
    assert (predictions.counts.scored[0], predictions.counts.not_assessed[0]) == (250, 50)
    assert predictions.table[P].to_numpy() == pytest.approx(table[P][50:].to_numpy())


def test_predicted_indices_are_recognised_beside_other_codes(table):
    predictions = read_predictions(table.assign(label=table.label + 1), scale=[1, 2, 3])
    assert predictions.table[["label", "predicted"]].equals(table[["label", "predicted"]])


def test_a_few_one_based_predictions_are_refused(table):
    normal = table[table.p0 > 0.8][:3].assign(predicted=1)
    with pytest.raises(InputError, match="look 1-based"):
        read_predictions(normal, labelled=False)
