"""What the searches and repeats did and cost, as tables."""

import numpy as np
import pandas as pd

from lumbarlib.models.spec import Config, family_title
from lumbarlib.params import TrainingParams
from lumbarlib.search.experiment import Experiment
from lumbarlib.shards.job import result
from lumbarlib.training.stopping import kept_epoch
from lumbarlib.training.task import target_code

HYPERPARAMETERS = [name for name in Config.model_fields if name != "family"]


def _fold(fold: int | None) -> dict[str, int]:
    return {} if fold is None else {"fold": fold}


def _outcome(record: dict, recipe: TrainingParams) -> dict[str, object]:
    curve = record["curve"]
    value = curve[kept_epoch(curve, recipe)][recipe.select_on] if curve else np.nan
    return {
        "epochs": len(curve),
        "validation": value,
        **{k: record.get(k) for k in ("parameters", "seconds", "device", "failure")},
    }


def trials(experiment: Experiment) -> pd.DataFrame:
    """Every search trial. `validation` is the selection metric at the epoch that is kept."""
    rows = [
        {"model": family_title(search.space.family), "target": target_code(search.conditions), **_fold(search.fold)}
        | trial.config.model_dump(exclude={"family"})
        | {"pruned": trial.pruned, **_outcome(record, search.recipe)}
        for search in experiment.searches
        for trial, record in search.trials
    ]
    return pd.DataFrame(rows)


def selected(experiment: Experiment) -> pd.DataFrame:
    return pd.DataFrame(
        {"model": family_title(s.space.family), "target": target_code(s.conditions), **_fold(s.fold)}
        | {"configurations": len(s.configs), "tried": len(s.trials), **s.selected.model_dump(exclude={"family"})}
        | {"head_hidden": str(s.selected.head_hidden or "feature width")}
        for s in experiment.searches
    )


def repeats(experiment: Experiment) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "group": r.group,
            "model": r.model,
            "target": target_code(r.conditions),
            "run": r.run,
            **_fold(r.fold),
            "job": r.job.folder.name,
        }
        | _outcome(result(r.job), r.job.recipe)
        for r in experiment.repeats
    )


def importance(experiment: Experiment) -> pd.DataFrame:
    """The share of variance between trials that each hyperparameter explains by itself (ω², so 0 for pure noise).

    Trials are compared at the last epoch that all of a search's trials reached, so that pruning does not bias it.
    """
    metric, rows = experiment.params.training.select_on, []
    for search in experiment.searches:
        if ran := [trial for trial, _ in search.trials if trial.curve]:
            reached = min(len(trial.curve) for trial in ran)
            values = np.array([trial.curve[reached - 1][metric] for trial in ran])
            for trial, score in zip(ran, (values - values.mean()) / (values.std() or 1), strict=True):
                rows.append({name: str(getattr(trial.config, name)) for name in HYPERPARAMETERS} | {"score": score})
    table, shares = pd.DataFrame(rows, columns=[*HYPERPARAMETERS, "score"]), {}
    for name in HYPERPARAMETERS:
        groups, total = table.groupby(name).score, (table.score**2).sum()
        if 1 < groups.ngroups < len(table) and total:
            between = (groups.transform("mean") ** 2).sum()
            noise = (total - between) / (len(table) - groups.ngroups)
            shares[name] = max(0.0, (between - (groups.ngroups - 1) * noise) / (total + noise))
    ranked = pd.Series(shares, dtype=float).sort_values(ascending=False)
    return ranked.rename_axis("hyperparameter").reset_index(name="share_of_variance")
