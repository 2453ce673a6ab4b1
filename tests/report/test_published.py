import pandas as pd
import pytest

from lumbarlib.anatomy import CONDITIONS
from lumbarlib.conformal import analyse
from lumbarlib.metrics import evaluate
from lumbarlib.predictions import read_predictions
from lumbarlib.report.published import beside, comparable, published, side_by_side


def perfect(make_table, conditions, models=("ConvNeXt", "ViT-3D")):
    tables = [make_table(30, conditions=conditions, model=model, split="validation") for model in models]
    return comparable(evaluate(read_predictions([t.assign(predicted=t.label) for t in tables]), resamples=2).metrics)


@pytest.mark.parametrize(
    ("name", "model", "metric", "mean"),
    [
        ("table_1", "ConvNeXt", "macro_f1", 0.6941),
        ("table_2", "MaxViT-3D", "qwk", 0.6201),
        ("table_4", "ViT", "omae", 0.174),
        ("table_5", "EfficientNet-3D", "qwk", 0.129),
    ],
)
def test_the_transcribed_figures_give_the_means_that_the_paper_prints(name, model, metric, mean):
    assert published(name).groupby(["model", "metric"]).published.mean()[model, metric] == pytest.approx(mean, abs=5e-4)


def test_the_transcribed_figures_add_up():
    spread = published("table_3").pivot(index=["model", "metric"], columns="group", values="published")
    assert (abs(spread.Best - spread.Worst) - spread.Range).abs().max() < 2e-4
    profiles = published("table_6").query("metric in ['r0', 'r1', 'r2']").groupby("model").published.sum()
    assert (profiles - 1).abs().max() < 2e-3
    cost = published("table_8").pivot(index="model", columns="quantity", values="published")
    assert cost.drop("All").sum()["On 8 workers (h)"] == pytest.approx(cost.loc["All", "On 8 workers (h)"])


def test_the_books_search_spaces_have_the_published_numbers_of_trials(book):
    spaces = pd.concat(pd.read_csv(book / "tables" / f"table_a{n}.csv") for n in (2, 3))
    theirs = published("table_8").query("quantity == 'Trials per target' and model != 'All'")
    assert spaces.groupby("model").trials.sum().to_dict() == dict(zip(theirs.model, theirs.published, strict=True))


def test_a_run_with_one_condition_is_compared_on_that_condition_alone(make_table):
    own = perfect(make_table, ["LSS"], ["ConvNeXt"])
    assert [set(beside(f"table_{n}", own).group) for n in range(1, 7)] == [{"LSS"}] * 2 + [set()] * 4
    shown = side_by_side(beside("table_2", own)).set_index("metric")
    assert shown.LSS["QWK"] == "+0.2248\nhere 1\npublished 0.7752"


def test_a_run_with_every_condition_has_a_counterpart_for_every_figure_of_its_models(make_table):
    own = perfect(make_table, CONDITIONS)
    for name in (f"table_{n}" for n in range(1, 7)):
        rows = beside(name, own)
        assert len(rows) == published(name).model.isin(["ConvNeXt", "ViT-3D"]).sum() > 0
        spread, error = rows.group.isin(["Range", "SD"]), rows.metric.isin(["omae", "ser", "r1", "r2"])
        assert rows.reproduced.tolist() == pytest.approx(1.0 * ~(spread | error))


def test_the_books_case_has_a_counterpart_for_every_published_figure(book):
    case = beside("table_7", pd.read_csv(book / "tables" / "table_7.csv").drop(columns="data")).set_index("quantity")
    assert len(case) == 9
    exact, assessed = case.reproduced[["Exact predictions", "Findings assessed"]]
    assert case.difference["Patient exact"] == pytest.approx(exact / assessed - 0.96, abs=1e-3)


def test_every_figure_of_paper_2_has_a_counterpart(make_table):
    table = analyse(read_predictions(make_table(80, k=4, conditions=["SCS"])), splits=5).conformal
    assert len(beside("conformal", table).dropna()) == len(published("conformal"))
    shown = side_by_side(beside("conformal", table))
    assert list(shown)[3:] == ["α = 0.05", "α = 0.1", "α = 0.15", "α = 0.2"]
    assert shown.group[0] == "Moderate"
