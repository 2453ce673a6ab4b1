"""Which model leads, and how the others differ from it."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import pandas as pd
from scipy.special import ndtri

from lumbarlib.data.labels import FINDING
from lumbarlib.errors import InputError, suggestion
from lumbarlib.metrics.bootstrap import TAIL_PROBABILITY, draw_resamples
from lumbarlib.metrics.comparison import COMPARED, LOWER_IS_BETTER, headline_of
from lumbarlib.metrics.intervals import NORMAL_QUANTILE, excludes_zero
from lumbarlib.predictions.accounting import all_from_kaggle
from lumbarlib.predictions.table import HELD_OUT_FIRST, SPLITS, Predictions

_OfModels = dict[str, pd.DataFrame]
_NEEDS = {
    "rsna_log_loss": "probabilities of three grades for the canal, a foramen and a recess",
    **dict.fromkeys(("weighted_log_loss", "log_loss", "brier", "ece"), "probabilities"),
    "auroc": "probabilities, and findings with and without the highest grade",
}


def check_metric(rank_by: str | None) -> None:
    """Refuse a name that is not that of a metric on which models can be ranked."""
    if rank_by is not None and rank_by not in COMPARED:
        raise InputError(f"--rank-by {rank_by}: models cannot be ranked on that. {suggestion(rank_by, COMPARED)}")


def _on_shared_findings(of_models: _OfModels) -> tuple[str, _OfModels] | None:
    """The first split in which all these models share findings, and their rows of those. None if there is none.

    A model without a split takes part in each, since it is the others that say which findings belong there.
    """
    for split in SPLITS:
        if not any((rows.split == split).any() for rows in of_models.values()):
            continue
        parts = {
            model: rows[rows.split == (split if (rows.split == split).any() else "all")]
            for model, rows in of_models.items()
        }
        shared = reduce(np.intersect1d, (rows.finding.to_numpy() for rows in parts.values()))
        if len(shared):
            return split, {model: rows[rows.finding.isin(shared)] for model, rows in parts.items()}
    return None


def _contests(of_models: _OfModels) -> Iterator[tuple[str, _OfModels]]:
    """Groups of models, each with the split and the rows on which it is scored.

    If the models share no finding, those with the same conditions are tried together, and failing that each alone.
    """
    if together := _on_shared_findings(of_models):
        yield together
        return
    groups: dict[frozenset[str], _OfModels] = {}
    for model, rows in of_models.items():
        groups.setdefault(frozenset(rows.condition.unique()), {})[model] = rows
    smaller = list(groups.values()) if len(groups) > 1 else [{model: rows} for model, rows in of_models.items()]
    for group in smaller:
        yield from _contests(group)


def _scores(predictions: Predictions) -> pd.DataFrame:
    """Each model's value of every compared metric, on the findings that it shares with its peers."""
    scored = predictions.scored
    scored = scored.assign(finding=scored.groupby(FINDING, sort=False).ngroup())
    peers: dict[int, _OfModels] = {}
    for model, rows in scored.groupby("model", sort=False):
        peers.setdefault(rows.condition.nunique(), {})[model] = rows
    contests = [(conditions, *contest) for conditions, group in peers.items() for contest in _contests(group)]
    found = []
    for number, (conditions, split, of_models) in enumerate(contests, start=1):
        for model, rows in of_models.items():
            values = headline_of(rows, predictions.n_grades, draw_resamples(rows.patient_id, resamples=0, seed=0))
            about = {"model": model, "conditions": conditions, "contest": number, "chosen_on": split}
            found.append(about | {"findings": rows.finding.nunique()} | dict(zip(COMPARED, values[:, 0], strict=True)))
    return pd.DataFrame(found)


def _default_metric(predictions: Predictions, contenders: pd.DataFrame) -> str:
    """QWK, or for Kaggle submissions the competition's loss. If they lack one of its sites, the weighted log loss."""
    preferred: Sequence[str] = ("rsna_log_loss", "weighted_log_loss") if all_from_kaggle(predictions.counts) else ()
    return next((metric for metric in preferred if contenders[metric].notna().all()), "qwk")


def standings(predictions: Predictions, rank_by: str | None = None) -> pd.DataFrame:
    """The models from the leader down, with `conditions, contest, chosen_on, findings, metric, value`.

    Models that cover more conditions come first, and those that cover equally many are ranked on the findings that
    they share. Validation findings are used where there are any, so that test figures are not flattered by the choice.
    Models with the same number under `contest` were scored on the same findings.

    Parameters
    ----------
    rank_by : a key of `COMPARED`. By default the competition's loss for Kaggle submissions, and otherwise QWK
    """
    check_metric(rank_by)
    scores = _scores(predictions)
    contenders = scores[scores.conditions == scores.conditions.max()]
    if rank_by and contenders[rank_by].isna().all():
        needs = _NEEDS.get(rank_by, "findings of the grades that it is about")
        raise InputError(
            f"--rank-by {rank_by}: that is undefined for {', '.join(contenders.model)}. It needs {needs}. "
            "Name another metric."
        )
    metric = rank_by or _default_metric(predictions, contenders)
    table = scores.drop(columns=list(COMPARED)).assign(metric=metric, value=scores[metric])
    return table.sort_values(["conditions", "value"], ascending=[False, metric in LOWER_IS_BETTER], ignore_index=True)


def leading_model(predictions: Predictions, rank_by: str | None = None) -> str:
    """The first model of the `standings`."""
    if len(predictions.models) == 1:
        return predictions.models[0]
    return standings(predictions, rank_by).model[0]


def held_out_pairs(differences: pd.DataFrame) -> pd.DataFrame:
    """The differences of each pair of models in one split: test, if they share findings there."""
    place = differences.split.map(HELD_OUT_FIRST.index)
    first, second = np.sort(differences[["model", "other"]].to_numpy(), axis=1).T
    return differences[place == place.groupby([first, second]).transform("min")]


def against(differences: pd.DataFrame, model: str) -> pd.DataFrame:
    """The differences that involve a model, turned so that they read "other minus it", with it as `other`."""
    own = differences[differences.model == model]
    turned = own.assign(model=own.other, other=model, difference=-own.difference, low=-own.high, high=-own.low)
    return pd.concat([turned, differences[differences.other == model]], ignore_index=True)


def widen_for_selection(rivals: pd.DataFrame, candidate_count: int | np.ndarray) -> pd.DataFrame:
    """Widen the intervals of differences from a model that was the best of `candidate_count` on the same patients.

    Selecting it picks M − 1 of the M (M − 1) / 2 pairs, and tends to pick the extreme ones. The false-positive rate
    among them is kept by multiplying the tail probability by that fraction, 2 / M.
    """
    factor = ndtri(1 - TAIL_PROBABILITY * 2 / np.maximum(candidate_count, 2)) / NORMAL_QUANTILE
    low = rivals.difference - factor * (rivals.difference - rivals.low)
    high = rivals.difference + factor * (rivals.high - rivals.difference)
    return rivals.assign(low=low, high=high, distinct=excludes_zero(low, high))


def compare_with_leader(differences: pd.DataFrame, ranking: pd.DataFrame) -> pd.DataFrame:
    """Each model minus the leader on held-out patients. Where those also selected it, intervals allow for that.

    Parameters
    ----------
    differences : the evaluation's, of every split
    ranking : from `standings`
    """
    leader = ranking.iloc[0]
    rivals = against(held_out_pairs(differences), leader.model)
    candidate_count = (ranking.conditions == leader.conditions).sum()
    is_selection_split = rivals.split.isin([leader.chosen_on, "all"]) | (leader.chosen_on == "all")
    return widen_for_selection(rivals, np.where(is_selection_split, candidate_count, 1))
