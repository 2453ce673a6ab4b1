"""Readers' columns, their consensus, and the flow from the files to the scored findings."""

import pandas as pd
import pytest

from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions
from lumbarlib.predictions.flow import flow_table, unscored_findings
from lumbarlib.predictions.panel import reader_columns

READERS = ["Dr A", "Dr B", "Dr C"]


@pytest.fixture
def table():
    grades = [["0", "0", "2"], ["0", "1", ""], ["0", "2", "9"], ["", "", "2"], ["", "", ""]]
    return pd.DataFrame(grades, columns=READERS).assign(study_id=range(1, 6), p0=0.5, p1=0.3, p2=0.2)


def test_the_reference_is_the_median_rounded_up(table):
    read = read_predictions(table, readers=READERS, ungraded=[9])
    assert list(read.table.label) == [0, 1, 1, 2, -1]
    assert list(read.table[reader_columns(read.table)["Dr C"]]) == [2, -1, -1, 2, -1]
    assert "Readers: Dr A, Dr B, Dr C. The reference is their median, rounded up." in read.notes


def test_a_label_wins_over_the_median_and_may_be_a_readers(table):
    options = {"readers": READERS, "ungraded": [9]}
    assert list(read_predictions(table.assign(label=[2, 0, 0, 0, ""]), **options).table.label) == [2, 0, 0, 0, -1]
    read = read_predictions(table, columns={"label": "Dr B"}, **options).table
    assert list(read.label) == list(read[reader_columns(read)["Dr B"]]) == [0, 1, 2, -1, -1]


def test_a_label_that_settles_only_disagreements_is_completed_by_the_majority():
    rows = [
        *[("0", "0", "0", "", 0)] * 3,
        ("2", "2", "", "", 2),
        ("1", "1", "2", "", 1),
        ("0", "1", "2", "2", 2),
        ("0", "1", "", "0", 0),
        ("1", "2", "", "", -1),
        ("1", "1", "1", "9", -1),
        ("0", "2", "", "1", 1),
        ("0", "0", "", "", 0),
    ]
    table = pd.DataFrame(rows, columns=[*READERS, "label", "expected"]).assign(study_id=range(len(rows)), predicted=0)
    read = read_predictions(table, readers=READERS, ungraded=[9], grades=3)
    assert list(read.table.label) == list(table.expected)
    assert read.counts.scored[0] == 9
    assert any("for 6 findings without one, their majority grade" in note for note in read.notes)


def test_a_label_that_is_missing_regardless_of_disagreement_is_not_completed():
    grades = {"Dr A": [0, 0, 1, 1], "Dr B": [0, 0, 2, 2], "label": ["1", "", "2", ""]}
    table = pd.DataFrame(grades).assign(study_id=range(4), predicted=0)
    assert list(read_predictions(table, readers=READERS[:2], grades=3).table.label) == [1, -1, 2, -1]


def test_readers_in_the_labels_or_in_one_file_serve_every_model(table, tmp_path):
    table[["study_id", *READERS]].to_csv(tmp_path / "readers.csv", index=False)
    bare = table.drop(columns=READERS)
    options = {"readers": READERS, "ungraded": [9]}
    read = read_predictions(bare[1:], tmp_path / "readers.csv", **options)
    assert (list(read.table.label), read.counts.labels_without_prediction[0]) == ([1, 1, 2, -1], 1)
    assert list(read_predictions([table, bare], **options).table.label) == [0, 1, 1, 2, -1] * 2


def test_readers_named_like_scores_in_a_wide_table_give_the_scale():
    grades = {"grade_1": ["Normal/Mild", "Severe"], "grade_2": ["Moderate", "Severe"], "predicted": ["Moderate"] * 2}
    table = pd.DataFrame({f"scs_l4_l5_{name}": values for name, values in grades.items()}).assign(study_id=[1, 2])
    read = read_predictions(table, readers=["grade_1", "grade_2"])
    assert (read.n_grades, list(read.table.label)) == (3, [1, 2])


def test_bad_readers_are_refused(table):
    with pytest.raises(InputError, match=r"row 2: Dr C .*'9' is an unknown grade"):
        read_predictions(table, readers=READERS)
    with pytest.raises(InputError, match=r"--readers Dr D: no such column\. Did you mean"):
        read_predictions(table, readers=["Dr A", "Dr D"])
    for readers in (["Dr A"], ["Dr A", "dr_a"], ["Dr A", "Dr B", ""]):
        with pytest.raises(InputError, match="2 to 20 different columns"):
            read_predictions(table, readers=readers)
    with pytest.raises(InputError, match="Dr A: has two grades for 1, "):
        read_predictions([table, table.assign(**{"Dr A": "1"})], readers=READERS[:2])
    many = pd.concat([table] * 8).assign(study_id=range(40), **{"Dr B": "1"})
    with pytest.raises(InputError, match="no grade of Dr B is 0, so they may be 1-based"):
        read_predictions(many, readers=READERS[:2])


def test_the_flow_adds_up_and_counts_a_finding_once(make_table, tmp_path):
    table = make_table(8, conditions=["a"], levels=["L4/L5", "L5/S1"])
    labels = table[["study_id", "condition", "level", "label"]].astype({"label": object})
    labels = labels.assign(patient_id=table.study_id.replace(1007, 1006), split=["train"] * 4 + ["test"] * 12)
    labels.loc[[4, 5, 6], "label"] = ["", "", 9]
    labels.to_csv(tmp_path / "labels.csv", index=False)
    rows = table.drop(columns="label")[2:14].assign(status="graded")
    rows.loc[8, "status"] = "not assessed"
    read = read_predictions([rows, rows[:-1]], tmp_path / "labels.csv", ungraded=[9])
    assert flow_table(read.scored, unscored_findings(read)).to_numpy().tolist() == [
        ["available", "", 7, 8, 16],
        ["left_out", "in the training split", 2, 2, 4],
        ["left_out", "not assessed", 0, 0, 1],
        ["left_out", "with an ungraded code", 0, 0, 1],
        ["left_out", "without a reference grade", 1, 1, 2],
        ["left_out", "without a prediction", 0, 1, 2],
        ["scored", "", 4, 4, 6],
        ["split", "test", 4, 4, 6],
    ]
