import numpy as np
import pytest

from lumbarlib.anatomy import CONDITIONS
from lumbarlib.errors import InputError
from lumbarlib.models.spec import VARIANTS
from lumbarlib.params import TrainingParams, load_params
from lumbarlib.search.budgeted import best_trial, budgeted_search
from lumbarlib.search.plan import Inventory, plan
from lumbarlib.search.spaces import read_space

RECIPE = TrainingParams(epochs=18, patience=18)


def test_the_grids_have_the_published_sizes():
    assert [len(read_space("paper", family).grid()) for family in VARIANTS] == [
        2304,
        1152,
        144,
        144,
        2304,
        1152,
        384,
        384,
    ]


def test_the_plans_of_the_presets():
    rsna = Inventory(dict.fromkeys(CONDITIONS, 9500), with_whole_stacks=CONDITIONS)
    paper, fast, winners = (plan(load_params(name), rsna) for name in ("paper", "fast", "winners"))
    assert paper.groupby("stage").jobs.sum().to_dict() == {"search": 39_840, "retrain": 200}
    assert winners.groupby("stage").jobs.sum().to_dict() == {"retrain": 200}
    assert 2 * fast.max_epochs.sum() <= paper.max_epochs.sum() / 30  # even counting a two-sided epoch twice


def quality(config):
    return 0.8 - 0.05 * np.log(config.lr / 4e-4) ** 2 - 0.1 * (config.optimizer == "sgd")


def train(config, give_up):
    curve = []
    while len(curve) < RECIPE.epochs and config.head_hidden != 512 and not (curve and give_up(curve)):  # 512 "fails"
        curve.append({"qwk": quality(config) * (1 - 0.7 ** (len(curve) + 1))})
    return curve


@pytest.mark.parametrize("seed", range(3))
def test_the_search_keeps_its_budget_finds_the_optimum_and_replays(seed):
    space = read_space("paper", "vit")
    trials = budgeted_search(space, RECIPE, 300, seed, train)
    assert 300 - RECIPE.epochs < sum(max(1, len(trial.curve)) for trial in trials) <= 300
    assert any(trial.pruned for trial in trials)
    assert quality(best_trial(trials, TrainingParams(select_on="qwk")).config) == pytest.approx(0.8)
    stored = {trial.config: trial.curve for trial in trials}
    assert budgeted_search(space, RECIPE, 300, seed, lambda config, _: stored[config]) == trials


def test_a_budget_larger_than_the_space_tries_each_point_once():
    trials = budgeted_search(space := read_space("micro", "vit"), RECIPE, 10_000, 0, train)
    assert sorted(map(str, (trial.config for trial in trials))) == sorted(map(str, space.grid()))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("vit: {variant: micr, lr: 1}", "Did you mean 'micro'"),
        ("vit: {variant: micro, lr: 1, dropuot: 0}", "Did you mean 'dropout'"),
        ("vit: {variant: micro, lr: []}", "needs values"),
        ("convnext: {}", "needs a list of blocks for vit"),
    ],
)
def test_a_bad_space_is_named(tmp_path, text, message):
    (tmp_path / "s.yml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_space(str(tmp_path / "s.yml"), "vit").grid()
