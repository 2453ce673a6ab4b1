from collections import Counter

import numpy as np
import pandas as pd
import pytest

from lumbarlib import table_files
from lumbarlib.anatomy import SCALES, condition_code, slug
from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions

P, KEY = ["p0", "p1", "p2"], ["study_id", "condition", "level"]


@pytest.fixture
def table(make_table):
    return make_table(4)


def read(tmp_path, content, labels=None, **options):
    (path := tmp_path / "m.csv").write_text(content if isinstance(content, str) else content.to_csv(index=False))
    if labels is not None:
        labels.to_csv(tmp_path / "train.csv", index=False)
    return read_predictions(path, None if labels is None else tmp_path / "train.csv", **options)


def assert_holds(predictions, table, columns=("label", "predicted", *P)):
    expected = table.assign(study_id=table.study_id.astype(str), predicted=table[P].to_numpy().argmax(axis=1))
    found, expected = (t.sort_values(KEY, ignore_index=True)[[*KEY, *columns]] for t in (predictions.table, expected))
    pd.testing.assert_frame_equal(found, expected, check_dtype=False)


def column(table):
    return (table.condition + "_" + table.level).map(slug)


def wide(table, values, suffix=""):
    return table.assign(c=column(table) + suffix, v=values).pivot(index="study_id", columns="c", values="v")


def train_csv(table):
    return wide(table, np.take(SCALES[3], table.label)).reset_index()


def kaggle(table):
    scores = table[P].set_axis(["normal_mild", "moderate", "severe"], axis=1)
    return scores.assign(row_id=table.study_id.astype(str) + "_" + column(table))


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(label=np.take(SCALES[3], t.label)),
        lambda t: t.assign(label=t.label.astype(float), study_id=t.study_id.astype(float)),
        lambda t: t.assign(level=t.level.map(slug), condition=t.condition.map(condition_code)),
        lambda t: t.assign(
            level=t.level.str.replace("/", "-"), condition=t.condition.str.replace("_", " ").str.title()
        ),
        lambda t: t.rename(columns=str.upper).to_csv(sep="\t"),
        lambda t: (
            "\ufeffResults; final\n\n" + t.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n") + ";;\n"
        ),
        lambda t: "sep=,\n" + t.to_csv(index=False).replace(",", ", ").replace("\n", ",,\n\n"),
        lambda t: t.rename(columns={"p0": "p1", "p1": "p2", "p2": "p3"}).assign(label=t.label + 1),
        lambda t: t.assign(**{f"logit_{i}": np.log(t[p]) + 3 for i, p in enumerate(P)}).drop(columns=P),
        lambda t: pd.concat([wide(t, t[name], f"_{name}") for name in ("label", *P)], axis=1).reset_index(),
    ],
)
def test_each_way_of_writing_it_reads_the_same(tmp_path, table, change):
    assert_holds(read(tmp_path, change(table)), table)


def test_parquet_and_declared_options(tmp_path, table):
    table.assign(label=table.label + 1, **{p: np.log(table[p]) for p in P}).to_parquet(tmp_path / "m.parquet")
    assert_holds(read_predictions(tmp_path / "m.parquet", logits=True, first_grade=1), table)


def test_a_kaggle_file_with_labels_counts_what_is_not_scored(tmp_path, table):
    assert_holds(read(tmp_path, kaggle(table), train_csv(table)), table)
    counts = read(tmp_path, kaggle(table[3:]), train_csv(table[:-2])).counts.iloc[0]
    assert (counts.scored, counts.labels_without_prediction, counts.predictions_without_label) == (95, 3, 2)


def test_hard_predictions_long_and_wide(tmp_path, table):
    hard = table.assign(predicted=table[P].to_numpy().argmax(axis=1)).drop(columns=P)
    assert_holds(read(tmp_path, hard), table, ("label", "predicted"))
    assert_holds(
        read(tmp_path, train_csv(hard.assign(label=hard.predicted)), train_csv(table)), table, ("label", "predicted")
    )
    assert read(tmp_path, hard.assign(label=0, predicted=0)).n_grades == 3


def test_spinenet_outputs(tmp_path):
    rows = "study_id,level,label,p1,p2,p3,p4\n7,L2-L1,1,.7,.1,.1,.1\n7,S1-L5,4,.1,.1,.2,.6\n"
    found = read(tmp_path, rows).table[["condition", "level", "label", "predicted"]].to_numpy().tolist()
    assert found == [["spinal_canal_stenosis", "L1/L2", 0, 0], ["spinal_canal_stenosis", "L5/S1", 3, 3]]


def at_row_5(table, **cells):
    table = table.astype(object)
    table.loc[3, list(cells)] = list(cells.values())
    return table


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: at_row_5(t, level="l1_l2"), "row 5: duplicate of row 2"),
        (lambda t: "Title\n\n" + at_row_5(t, p0=2.0).to_csv(index=False), "row 7: the probabilities .* sum to"),
        (lambda t: at_row_5(t, p0=-0.1, p1=0.6, p2=0.5), "row 5: .* negative.*--logits"),
        (lambda t: at_row_5(t, p1=np.nan), "row 5: p1 is missing"),
        (lambda t: at_row_5(t, p1="inf"), "row 5: p1 'inf' is not finite"),
        (lambda t: at_row_5(t, label="Grave"), "row 5: label 'Grave' is an unknown grade"),
        (lambda t: at_row_5(t, label=-1), "row 5: label '-1' is an unknown grade"),
        (lambda t: at_row_5(t, study_id="4.29E+09"), "row 5: .* rounded by a spreadsheet"),
        (lambda t: t.assign(label=t.label + 1), r"row \d+: .* 1-based"),
        (lambda t: t.assign(label=t.label.clip(0, 1) + 1), "1-based"),
        (lambda t: t.assign(label=t.label + 1, predicted=1).drop(columns=P), "1-based"),
        (lambda t: t.assign(split="fold 1"), "unknown split"),
        (lambda t: t.assign(patient_id=t.index), "row 3: this study has two patient ids"),
        (lambda t: t.drop(columns="label"), "pass --labels"),
        (lambda t: t.drop(columns="p1"), "without a gap"),
        (lambda t: t.drop(columns=P), "neither probabilities"),
        (lambda t: t.assign(P0=0), "two columns are named p0"),
        (lambda t: t[:0], "no rows"),
        (lambda t: "", "no header"),
    ],
)
def test_bad_input_names_the_row_and_the_cause(tmp_path, table, change, message):
    with pytest.raises(InputError, match=f"m.csv.*{message}"):
        read(tmp_path, change(table))


def test_labels_that_conflict_are_refused(tmp_path, table):
    with pytest.raises(InputError, match="row 2: its label differs"):
        read(tmp_path, table, train_csv(table.assign(label=(table.label + 1) % 3)))


def test_files_of_one_name_are_different_models_and_training_rows_are_dropped(tmp_path, table):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        table.assign(split=np.where(table.study_id == 1000, "Train", "val")).to_csv(tmp_path / folder / "oof.csv")
    predictions = read_predictions(sorted(tmp_path.glob("*/oof.csv")))
    assert predictions.models == ["a/oof", "b/oof"]
    assert predictions.counts[["scored", "training_rows"]].to_numpy().tolist() == [[75, 25]] * 2


def test_too_large_a_file_is_refused(tmp_path, table, monkeypatch):
    monkeypatch.setattr(table_files, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="larger than the limit"):
        read(tmp_path, table)


def wide_scores(table, pattern, grades=P):
    """One column for each finding and grade, named by a pattern such as `pred_{finding}_{grade}`."""
    parts = [
        wide(table, table[p]).rename(columns=lambda finding, grade=grade: pattern.format(finding=finding, grade=grade))
        for p, grade in zip(P, grades, strict=True)
    ]
    return pd.concat(parts, axis=1).reset_index()


def vectors(table, text):
    return [text(row) for row in table[P].to_numpy().tolist()]


@pytest.mark.parametrize(
    "names",
    [
        ["prob_0", "prob_1", "prob_2"],
        ["pred_0", "pred_1", "pred_2"],
        ["score0", "score1", "score2"],
        ["P(Normal/Mild)", "P(Moderate)", "P(Severe)"],
        ["pred_normal", "pred_moderate", "pred_severe"],
        ["normal_mild_prob", "moderate_prob", "severe_prob"],
    ],
)
def test_probabilities_under_other_usual_names(tmp_path, table, names):
    assert_holds(read(tmp_path, table.rename(columns=dict(zip(P, names, strict=True)))), table)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: wide_scores(t, "pred_{finding}_{grade}", ["normal", "moderate", "severe"]),
        lambda t: wide_scores(t, "{finding}_{grade}", ["normal", "moderate", "severe"]),
        lambda t: wide_scores(t, "prob_{finding}_{grade}", [0, 1, 2]),
        lambda t: train_csv(t).merge(wide_scores(t, "{finding}_{grade}")),
        lambda t: wide(t, vectors(t, str)).reset_index(),
        lambda t: wide(t, vectors(t, lambda row: " ".join(map(str, row)))).reset_index(),
        lambda t: t[KEY].assign(probs=vectors(t, str)),
        lambda t: t[[*KEY, *P]].assign(study_id="000" + t.study_id.astype(str)),
    ],
)
def test_each_form_meets_its_labels(tmp_path, table, change):
    predictions = read(tmp_path, change(table), train_csv(table))
    predictions.table["study_id"] = predictions.table.study_id.str.lstrip("0")
    assert_holds(predictions, table)


def test_label_columns_beside_a_models_columns_are_never_scored_as_predictions(tmp_path, table):
    soft = train_csv(table).merge(wide_scores(table, "{finding}_{grade}"))
    hard = train_csv(table).merge(wide(table, table[P].to_numpy().argmax(axis=1)).add_prefix("pred_").reset_index())
    assert_holds(read(tmp_path, soft), table)
    assert_holds(read(tmp_path, hard), table, ("label", "predicted"))


def test_kaggles_solution_file_serves_as_labels(tmp_path, table):
    marks = np.eye(3, dtype=int)[table.label]
    marks[0] = 0
    predictions = read(tmp_path, kaggle(table), kaggle(table.assign(**dict(zip(P, marks.T, strict=True)))))
    assert list(predictions.table.label) == [-1, *table.label[1:]]
    with pytest.raises(InputError, match="not reference grades"):
        read(tmp_path, kaggle(table), kaggle(table))


@pytest.mark.parametrize("keys", [[], ["study_id"], ["patient_id"], ["patient_id", "level"]])
def test_a_plain_table_of_references_and_predictions(tmp_path, make_table, keys):
    table = make_table(8, conditions=["disc"]).rename(columns={"study_id": "patient_id", "label": "y_true"})
    predictions = read(tmp_path, table.assign(study_id=table.index)[[*keys, "y_true", *P]])
    assert (list(predictions.table.label), predictions.counts.scored[0]) == (list(table.y_true), 40)
    assert predictions.table.patient_id.nunique() == (8 if "patient_id" in keys else 40)


def test_any_column_can_be_given_its_role(tmp_path, make_table):
    table = make_table(4, conditions=["left_subarticular_stenosis", "right_subarticular_stenosis"])
    theirs = table.rename(columns={"study_id": "Akte", "label": "Befund", "p0": "a", "p1": "b", "p2": "c"})
    theirs = theirs.assign(target="Subarticular stenosis", lr=table.condition.str[0], label="x").drop(
        columns="condition"
    )
    with pytest.raises(InputError, match="The file's columns are: Akte, level, a, b, c, Befund, target, lr, label"):
        read(tmp_path, theirs)
    roles = {"study_id": "akte", "label": "Befund", "condition": "target", "side": "lr", "probabilities": list("abc")}
    assert_holds(read(tmp_path, theirs, columns=roles), table)
    with pytest.raises(InputError, match="has no column Nr"):
        read(tmp_path, theirs, columns=roles | {"patient_id": "Nr"})


def test_a_misread_column_is_called_by_its_own_name(tmp_path, table):
    with pytest.raises(InputError, match=r"row 2: target \(read as label\) 'spinal' is an unknown grade"):
        read(tmp_path, table.drop(columns="label").assign(target="spinal"))


@pytest.mark.parametrize("name", ["split", "subset"])
def test_the_labels_split_and_patients_hold_for_every_finding_of_a_study(tmp_path, table, name):
    labels = table[[*KEY, "label"]].rename(columns={"label": "reference"})[table.level != "L1/L2"]
    labels = labels.assign(**{name: np.where(labels.study_id < 1002, "train", "test")}, patient_id=labels.study_id // 2)
    predictions = read(tmp_path, table[[*KEY, *P]], labels)
    counts = predictions.counts.iloc[0]
    assert (counts.scored, counts.training_rows, counts.predictions_without_label) == (40, 50, 10)
    assert (set(predictions.table.patient_id), set(predictions.table.split)) == ({"501"}, {"test"})


def test_leaked_patients_and_perfect_agreement_are_reported(tmp_path, table):
    def warnings(content):
        return [note for note in read(tmp_path, content).notes if note.startswith("Warning")]

    split = np.where(table.study_id < 1001, "train", "test")
    assert warnings(table.assign(split=split)) == []
    (leak,) = warnings(table.assign(split=split, patient_id=table.study_id // 2))
    assert "1 patients of m are in both its train and its test rows" in leak
    (perfect,) = warnings(table.assign(predicted=table.label))
    assert "all 100 predictions of m equal their labels" in perfect


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("m.xlsx", lambda t, path: t.to_excel(path, index=False, startrow=2)),
        ("m.csv.gz", lambda t, path: t.to_csv(path, index=False)),
        ("m.csv", lambda t, path: t.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252")),
        ("m.txt", lambda t, path: t.to_csv(path, index=False, sep="\t", encoding="utf-16")),
        ("m.parquet", lambda t, path: t.drop(columns=P).assign(probs=list(t[P].to_numpy())).to_parquet(path)),
    ],
)
def test_files_as_excel_and_others_save_them(tmp_path, table, name, save):
    save(table.assign(site="Zürich – Süd"), tmp_path / name)
    predictions = read_predictions(tmp_path / name)
    assert_holds(predictions, table)
    assert (predictions.models, set(predictions.table.site)) == (["m"], {"Zürich – Süd"})


@pytest.mark.parametrize("name", ["m.xlsx", "m.csv.gz", "m.parquet"])
def test_a_damaged_file_is_named(tmp_path, name):
    (tmp_path / name).write_text("study_id,label\n1,0\n")
    with pytest.raises(InputError, match=name):
        read_predictions(tmp_path / name)


@pytest.mark.parametrize("seed", range(25))
def test_every_row_is_scored_or_counted_under_one_reason(tmp_path, make_table, seed):
    rng = np.random.default_rng(seed)
    table = pd.concat(make_table(6, seed=seed, model=name) for name in "ab").reset_index(drop=True)
    fate = rng.choice(["scored", "no label", "ungraded", "not assessed"], len(table), p=[0.7, 0.1, 0.1, 0.1])
    table["label"] = np.select([fate == "no label", fate == "ungraded"], ["", "9"], table.label.astype(str))
    table["status"] = np.where(fate == "not assessed", "Not assessed", "graded")
    table["split"] = np.where(table.study_id < 1000 + rng.integers(3), "train", "test")
    only = list(rng.choice(table.condition.unique(), rng.integers(2, 6), replace=False))
    table = table.assign(fate=fate).sample(frac=rng.uniform(0.5, 1), random_state=seed)
    predictions = read(tmp_path, table.drop(columns="fate"), ungraded=[9], only=only)

    expected = Counter()
    for row in table.itertuples():
        reason = {"no label": "predictions_without_label"}.get(row.fate, row.fate)
        reason = "training_rows" if row.split == "train" else reason
        reason = "other_conditions" if row.condition not in only else reason
        expected[row.model, "not_assessed" if row.fate == "not assessed" else reason] += 1
    counts = predictions.counts.set_index("model").drop(columns=["runs", "labels_without_prediction"]).stack()
    assert counts[counts > 0].to_dict() == expected
    assert len(predictions.scored) == expected["a", "scored"] + expected["b", "scored"]
