"""Why one model is called the leader, and how sure that is, in sentences."""

from collections.abc import Mapping

import pandas as pd

from lumbarlib.metrics.comparison import LOWER_IS_BETTER, compared_rows
from lumbarlib.metrics.ranking import compare_with_leader
from lumbarlib.report.layout import in_a_sentence, number

_SECOND_OPINIONS = ("qwk", "rsna_log_loss", "weighted_log_loss", "macro_f1")
_MOST_WITH_FIGURES = 3


def _is_better(difference: pd.Series, metric: str) -> pd.Series:
    return difference < 0 if metric in LOWER_IS_BETTER else difference > 0


def _named(rivals: pd.DataFrame) -> str:
    """The rivals, and if they are few, each one's value minus the leader's."""
    if len(rivals) > _MOST_WITH_FIGURES:
        return ", ".join(rivals.model)
    return ", ".join(
        f"{row.model} (difference {row.difference:+.3f}, interval {number(row.low)} to {number(row.high)})"
        for row in rivals.itertuples()
    )


def _choice(ranking: pd.DataFrame, metrics: pd.DataFrame, title: str) -> list[str]:
    leader = ranking.iloc[0]
    peers = ranking[ranking.conditions == leader.conditions]
    if len(peers) == 1:
        return ["It is called the leading model because it covers the most conditions."]
    among = ", among the models that cover the most conditions" if len(peers) < len(ranking) else ""
    sentences = [
        f"It is called the leading model because it has the best {title} on {leader.chosen_on} patients{among}."
    ]
    if peers.contest.nunique() > 1:
        sentences.append("These models were not all scored on the same findings, so that order means little.")

    rows = compared_rows(metrics)
    rows = rows[(rows.metric == leader.metric) & rows.model.isin(peers.model)].set_index("model")
    split = rows.split[leader.model]
    if split in (leader.chosen_on, "all"):
        sentences.append("Its score is optimistic, because it was selected on these patients.")
        if len(peers) > 2:
            sentences.append(f"The intervals of differences from it allow for its selection among {len(peers)} models.")
    else:
        values = rows.value[rows.split == split]
        place = 1 + _is_better(values - values[leader.model], leader.metric).sum()
        sentences.append(
            f"On {split} patients it is number {place} of {len(values)}. They are not used for model selection, "
            "which would make the selected model's score optimistic."
        )
    return sentences


def verdict(
    ranking: pd.DataFrame, metrics: pd.DataFrame, differences: pd.DataFrame, titles: Mapping[str, str]
) -> list[str]:
    """Paragraphs on the first of several models.

    Parameters
    ----------
    ranking : from `standings`
    metrics : the evaluation's rows of each model's held-out split
    differences : the evaluation's, of every split
    titles : each metric's, from `titles_on`
    """
    metric = ranking.metric[0]
    title = in_a_sentence(titles[metric])
    rivals = compare_with_leader(differences, ranking).dropna(subset="difference")

    on_metric = rivals[rivals.metric == metric]
    distinct, ahead = on_metric.distinct.astype(bool), _is_better(on_metric.difference, metric)
    outcomes = {
        f"On shared findings, the {title} is distinctly worse for": distinct & ~ahead,
        f"On shared findings, the {title} is distinctly better for": distinct & ahead,
        f"The {title} difference is not significant for": ~distinct,
    }
    compared = [f"{lead} {_named(on_metric[which])}." for lead, which in outcomes.items() if which.any()]

    for other in _SECOND_OPINIONS:
        rows = rivals[rivals.metric == other]
        better = rows[rows.distinct.astype(bool) & _is_better(rows.difference, other)]
        if other != metric and len(better):
            compared.append(f"The {in_a_sentence(titles[other])} is distinctly better for {_named(better)}.")
    compared.append("To lead with another metric, pass it as rank_by (--rank-by).")
    return [" ".join(_choice(ranking, metrics, title)), " ".join(compared)]
