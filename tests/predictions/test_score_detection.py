"""Score columns are recognised by their values, and are never dropped without a warning."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import logistic

from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions

P = ["p0", "p1", "p2", "p3"]
CUTS = np.array([0.5, 1.5, 2.5])


@pytest.fixture
def table(make_table):
    table = make_table(60, k=4, conditions=["disc"], noise=0.5)
    return table.assign(y_pred=table[P].to_numpy().argmax(axis=1), age=61.5, quality=np.linspace(0, 1, len(table)))


def rename_scores(table, names):
    return table.rename(columns=dict(zip(P, names, strict=True)))


@pytest.mark.parametrize("has_predicted", [True, False])
@pytest.mark.parametrize(
    "names",
    [
        ["p_0_normal", "p_1_mild", "p_2_moderate", "p_3_severe"],
        ["score_0", "score_1", "score_2", "score_3"],
        ["fold2_conf_0_mean", "fold2_conf_1_mean", "fold2_conf_2_mean", "fold2_conf_3_mean"],
        ["Normal likelihood", "Mild likelihood", "Moderate likelihood", "Severe likelihood"],
    ],
)
def test_names_give_the_order_of_columns_that_sum_to_one(table, names, has_predicted):
    renamed = rename_scores(table, names).drop(columns=[] if has_predicted else "y_pred")
    predictions = read_predictions(renamed[renamed.columns[::-1]])
    assert predictions.table[P].to_numpy() == pytest.approx(table[P].to_numpy())


def test_columns_with_unknown_names_need_a_predicted_column_to_confirm_their_order(table):
    renamed = rename_scores(table, "abcd")
    assert read_predictions(renamed).table[P].to_numpy() == pytest.approx(table[P].to_numpy())
    with pytest.raises(InputError, match=r"contradicts the order.*probabilities=b,a,c,d"):
        read_predictions(renamed.assign(a=renamed.b, b=renamed.a))
    with pytest.raises(InputError, match=r"look like probabilities.*probabilities=a,b,c,d"):
        read_predictions(renamed.drop(columns="y_pred"))


def test_numbers_and_names_that_disagree_are_refused(table):
    with pytest.raises(InputError, match="different orders"):
        read_predictions(rename_scores(table, ["p_2_normal", "p_0_mild", "p_1_moderate", "p_3_severe"]))


def test_other_columns_are_not_taken_for_probabilities(table):
    hard = table.drop(columns=P).assign(male=table.index % 2, female=1 - table.index % 2, fold_0=1, fold_1=0)
    assert not any("Warning" in note for note in read_predictions(hard).notes)
    predictions = read_predictions(hard.assign(fat=hard.quality, water=1 - hard.quality).drop(columns="quality"))
    assert (predictions.n_grades, "p0" in predictions.table) == (4, False)
    assert "Warning: fat, water look like scores" in predictions.notes[1]


def test_logits_beside_a_predicted_column_are_read_or_reported(table):
    logits = rename_scores(table.assign(**np.log(table[P])), [f"output_{grade}" for grade in range(4)])
    assert read_predictions(logits, logits=True).table[P].to_numpy() == pytest.approx(table[P].to_numpy())
    assert "--logits" in read_predictions(logits).notes[1]


def test_one_column_that_decides_a_binary_prediction_is_its_probability(make_table):
    table = make_table(20, k=2, conditions=["bulge"])
    hard = table[["label"]].assign(y_pred=(table.p1 > 0.4).astype(int), confidence=table[P[:2]].max(axis=1))
    assert "p1" not in read_predictions(hard).table
    assert read_predictions(hard.assign(y_score=table.p1)).table.p1.to_numpy() == pytest.approx(table.p1.to_numpy())


@pytest.fixture
def ordinal_head():
    """Labels, and the latent values of a proportional-odds model with four grades."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 300)
    return labels, labels + rng.normal(0, 0.4, 300)


@pytest.mark.parametrize(
    ("names", "labelled"),
    [
        (["p0", "p1", "p2"], True),
        (["p1", "p2", "p3"], True),
        (["p_gt_0", "p_gt_1", "p_gt_2"], True),
        (["logit_0", "logit_1", "logit_2"], True),
        (["p0", "p1", "p2"], False),
        (["logit_0", "logit_1", "logit_2"], False),
    ],
)
def test_cumulative_outputs_give_the_probabilities_of_one_more_grade(ordinal_head, names, labelled):
    labels, latent = ordinal_head
    logits = 4 * (latent[:, None] - CUTS)
    table = pd.DataFrame(logits if "logit" in names[0] else expit(logits), columns=names)
    predictions = read_predictions(table.assign(label=labels) if labelled else table, labelled=labelled)
    expected = np.diff(logistic.cdf([-np.inf, *CUTS, np.inf], loc=latent[:, None], scale=0.25))
    assert predictions.table[P].to_numpy() == pytest.approx(expected, abs=1e-9)
    assert list(predictions.table.predicted) == list(np.digitize(latent, CUTS))
    assert "cumulative outputs" in predictions.notes[1]


def test_softmax_logits_that_always_decrease_are_not_cumulative():
    logits = np.random.default_rng(0).random((60, 3)) + np.array([4, 2, 0])
    assert read_predictions(pd.DataFrame(logits).add_prefix("logit_").assign(label=np.arange(60) % 3)).n_grades == 3


def test_outputs_that_are_not_monotonic_are_refused_without_blaming_the_numbering(ordinal_head):
    labels, _ = ordinal_head
    table = pd.DataFrame(np.random.default_rng(0).random((300, 3))).add_prefix("p").assign(label=labels)
    with pytest.raises(InputError, match="If the scores are cumulative, pass --grades 4"):
        read_predictions(table)
    with pytest.raises(InputError, match="increase with k"):
        read_predictions(table, grades=4)
