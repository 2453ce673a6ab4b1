"""The budgeted search: Optuna proposes configurations, and successive halving stops the weak ones early.

One search is sequential and seeded, so its outcome depends on nothing but the learning curves. Replaying finished
trials from disk therefore resumes it exactly, and the number of workers cannot change what it selects.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import optuna

from lumbarlib.models.spec import Config
from lumbarlib.params import TrainingParams
from lumbarlib.search.spaces import Space
from lumbarlib.training.stopping import Curve, kept_merit, merits, out_of_patience

Train = Callable[[Config, Callable[[Curve], bool]], Curve]
_RANDOM_TRIALS, _HALVING, _MAX_REPEATS = 8, 3, 30


@dataclass(frozen=True)
class Trial:
    """`curve` is empty if training failed."""

    config: Config
    curve: Curve
    pruned: bool = False


def best_trial(trials: list[Trial], recipe: TrainingParams) -> Trial | None:
    """The first of the trials that ran to their end with the best validation value."""
    ended = [trial for trial in trials if trial.curve and not trial.pruned]
    return max(ended, key=lambda trial: kept_merit(trial.curve, recipe), default=None)


def _propose(trial: optuna.Trial, space: Space) -> Config:
    number = trial.suggest_categorical("block", list(range(len(space.blocks))))
    values = {}
    for name, choices in space.blocks[number].items():
        if all(isinstance(choice, int | float) for choice in choices):  # neighbouring numbers behave alike
            values[name] = sorted(choices)[trial.suggest_int(f"{number}.{name}", 0, len(choices) - 1)]
        else:
            values[name] = choices[trial.suggest_categorical(f"{number}.{name}", list(range(len(choices))))]
    return space.config(values)


def _has_ended(curve: Curve, recipe: TrainingParams) -> bool:
    return len(curve) == recipe.epochs or out_of_patience(curve, recipe)


def replay(record: Mapping[str, Any], recipe: TrainingParams, give_up: Callable[[Curve], bool]) -> Curve | None:
    """What training a stored trial again would return, or None if it was stopped sooner than it would be now.

    `give_up` hears of each epoch as it did the first time, also of those before a failure.
    """
    curve = record["curve"] or record.get("curve_before_failure", [])
    for epochs in range(1, len(curve) + 1):
        if give_up(curve[:epochs]):
            return curve[:epochs]
    return record["curve"] if record["failure"] or _has_ended(curve, recipe) else None


class _Judge:
    """Reports a growing curve to Optuna, and says when to give up on it."""

    def __init__(self, trial: optuna.Trial, recipe: TrainingParams) -> None:
        self.trial, self.recipe, self.reported, self.pruned = trial, recipe, 0, False

    def __call__(self, curve: Curve) -> bool:
        values = merits(curve, self.recipe.select_on)
        while self.reported < len(curve) and not self.pruned:
            self.reported += 1
            self.trial.report(max(values[: self.reported]), self.reported)
            self.pruned = not _has_ended(curve[: self.reported], self.recipe) and self.trial.should_prune()
        return self.pruned


def budgeted_search(space: Space, recipe: TrainingParams, budget_epochs: int, seed: int, train: Train) -> list[Trial]:
    """Run trials while a whole one still fits in the budget. `train(config, give_up)` returns a learning curve."""
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name="search",
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(max(1, recipe.epochs // 6), _HALVING),
    )
    trials: dict[Config, Trial] = {}
    spent = repeats = 0
    size = len(space.grid())
    while len(trials) < size and (not trials or spent + recipe.epochs <= budget_epochs):
        if repeats >= _MAX_REPEATS:  # the sampler has settled on what is known: explore instead
            study.sampler, repeats = optuna.samplers.RandomSampler(seed + len(study.trials)), 0
        proposal = study.ask()
        if (config := _propose(proposal, space)) in trials:
            study.tell(proposal, state=optuna.trial.TrialState.FAIL)
            repeats += 1
            continue
        judge, repeats = _Judge(proposal, recipe), 0
        curve = train(config, judge)
        trials[config] = Trial(config, curve, judge(curve))
        spent += max(1, len(curve))
        if curve and not judge.pruned:
            study.tell(proposal, kept_merit(curve, recipe))
        else:
            study.tell(proposal, state=optuna.trial.TrialState.PRUNED if curve else optuna.trial.TrialState.FAIL)
    return list(trials.values())
