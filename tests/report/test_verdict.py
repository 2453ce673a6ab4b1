import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from lumbarlib.metrics import evaluate, standings
from lumbarlib.predictions import read_predictions
from lumbarlib.report.layout import held_out, titles_on
from lumbarlib.report.verdict import verdict

P = ["p0", "p1", "p2"]


def said(table, rank_by=None):
    predictions = read_predictions(table)
    result, ranking = evaluate(predictions, resamples=200), standings(predictions, rank_by)
    titles = titles_on(predictions.grade_names)
    return ranking.model[0], " ".join(
        verdict(ranking, held_out(result.metrics, predictions), result.differences, titles)
    )


@pytest.fixture
def rivals(make_table):
    """One model grades better, and is so overconfident that its log loss is worse."""
    bold, modest = make_table(100, noise=0.6, model="bold"), make_table(100, noise=0.8, model="modest")
    bold[P] = bold[P].pow(12).div(bold[P].pow(12).sum(axis=1), axis=0)
    return pd.concat([bold, modest])


def test_the_leader_on_one_metric_is_shown_to_lose_on_another(rivals):
    loss = {model: log_loss(t.label, t[P], sample_weight=2.0**t.label) for model, t in rivals.groupby("model")}
    leader, text = said(rivals)
    assert leader == "bold"
    assert "the QWK is distinctly worse for modest" in text
    difference = text.partition("The 1/2/4 log loss is distinctly better for modest (difference ")[2].partition(",")[0]
    assert float(difference) == pytest.approx(loss["modest"] - loss["bold"], abs=0.1)


def test_a_loss_ranks_from_the_lowest_up(rivals):
    leader, text = said(rivals, "weighted_log_loss")
    assert leader == "modest"
    assert "the 1/2/4 log loss is distinctly worse for bold" in text
    assert "The QWK is distinctly better for bold" in text


def test_a_leader_that_was_chosen_on_validation_can_lose_on_test(make_table):
    good, bad = make_table(noise=0.4), make_table(noise=1.2)
    split = np.where(good.study_id % 2, "test", "validation")
    models = {
        "a": good.where(pd.Series(split == "validation"), bad, axis=0),
        "b": bad.where(pd.Series(split == "validation"), good, axis=0),
    }
    leader, text = said(pd.concat(table.assign(model=name, split=split) for name, table in models.items()))
    assert leader == "a"
    assert "On test patients it is number 2 of 2" in text
    assert "the QWK is distinctly better for b" in text


def test_equal_models_cannot_be_told_apart(make_table):
    _, text = said(pd.concat(make_table(model=name) for name in "ab"))
    assert "The QWK difference is not significant for b" in text
    assert "distinctly" not in text
