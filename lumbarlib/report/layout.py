"""From the long tables of results to grids of numbers and to text."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from lumbarlib.anatomy import condition_code, in_anatomical_order
from lumbarlib.metrics.calibration import grade_weights
from lumbarlib.predictions import Predictions

TITLES = {
    "accuracy": "Accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro-F1",
    "ordinal_accuracy": "Ordinal accuracy",
    "omae": "O-MAE",
    "qwk": "QWK",
    "ser": "SER",
    "ece": "ECE",
    "brier": "Brier score",
    "log_loss": "Log loss",
    "weighted_log_loss": "Weighted log loss",
    "rsna_log_loss": "RSNA log loss",
    "auroc": "AUROC, Severe",
    "severe_sensitivity": "Sensitivity, Severe",
    "severe_specificity": "Specificity, Severe",
    "under_grading": "Under-graded",
    "over_grading": "Over-graded",
    "exact": "Patient exact",
    "findings_per_patient": "Findings per patient",
    "r0": "R0",
    "r1": "R1",
    "r2": "R2",
    "coverage": "Coverage",
    "size": "Grades per set",
    "exam_coverage": "Whole exams covered",
    "empty_rate": "Empty sets",
}
CUT_TITLES = {
    "prevalence": "Prevalence",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "auroc": "AUROC",
    "average_precision": "Average precision",
}
_MOST_WEIGHTS_LISTED = 5


def is_3d(model: str) -> bool:
    """Whether a model is shown among the cross-level ones. A predictions file can say so only by its name."""
    return model.endswith("-3D")


def held_out(table: pd.DataFrame, predictions: Predictions) -> pd.DataFrame:
    """The rows of a table of results that are about each model's held-out split: test, if it has one."""
    splits = {model: predictions.held_out_split(model) for model in predictions.models}
    return table[table.split == table.model.map(splits)]


def patients_of(table: pd.DataFrame) -> str:
    """Whom the rows of a table are about, for a caption.

    >>> patients_of(pd.DataFrame({"model": ["a", "b"], "split": ["test", "all"]}))
    'test patients for a, and all patients for b'
    """
    models = table.groupby("split", sort=False).model.unique()
    if len(models) == 1:
        return f"{models.index[0]} patients"
    return ", and ".join(f"{split} patients for {', '.join(names)}" for split, names in models.items())


def conditions_of(rows: pd.DataFrame) -> str:
    """The conditions among some rows of predictions, for a caption."""
    codes = [condition_code(name) for name in in_anatomical_order(rows.condition.unique())]
    return ", ".join(codes) if len(codes) <= 8 else f"{len(codes)} conditions"


def titles_on(grade_names: Sequence[str]) -> dict[str, str]:
    """`TITLES` for one scale, with the name of its highest grade and the weights of its weighted log loss.

    With a single name, that is the highest grade's, and the weights are left open.

    >>> [titles_on("abcdef"[:k])["weighted_log_loss"] for k in (1, 2, 3, 5, 6)]  # doctest: +NORMALIZE_WHITESPACE
    ['Weighted log loss', '1/2 log loss', '1/2/4 log loss', '1/1.7/2.8/4.8/8 log loss', 'Log loss weighted 1 to 8']
    """
    titles = {metric: title.replace("Severe", grade_names[-1]) for metric, title in TITLES.items()}
    if len(grade_names) > 1:
        weights = [f"{weight:.2g}" for weight in grade_weights(len(grade_names))]
        if len(weights) <= _MOST_WEIGHTS_LISTED:
            titles["weighted_log_loss"] = f"{'/'.join(weights)} log loss"
        else:
            titles["weighted_log_loss"] = f"Log loss weighted {weights[0]} to {weights[-1]}"
    return titles


def in_a_sentence(title: str) -> str:
    """A metric's title as running text has it.

    >>> [in_a_sentence(title) for title in ("Macro-F1", "QWK", "Brier score", "Sensitivity, Severe")]
    ['macro-F1', 'QWK', 'Brier score', 'sensitivity for Severe']
    """
    is_a_common_word = title[1].islower() and title != TITLES["brier"]
    text = title[0].lower() + title[1:] if is_a_common_word else title
    return text.replace(", ", " for ", 1)


def cut_name(cut: int, grade_names: Sequence[str]) -> str:
    """The findings that a cut of the scale counts as positive.

    >>> cut_name(1, ["Mild", "Moderate", "Severe"]), cut_name(2, ["Mild", "Moderate", "Severe"])
    ('Moderate or worse', 'Severe')
    """
    return grade_names[cut] if cut == len(grade_names) - 1 else f"{grade_names[cut]} or worse"


def nearest_alpha(alphas: Iterable[float], wanted: float) -> float:
    """The analysed error rate that is closest to the one wanted."""
    return float(min(set(alphas), key=lambda alpha: (abs(alpha - wanted), alpha)))


def grid(metrics: pd.DataFrame, scope: str, metric: str, column: str = "value") -> pd.DataFrame:
    """One metric with a row for each model and a column for each group of a scope. Each model has one split."""
    rows = metrics[(metrics.scope == scope) & (metrics.metric == metric)]
    table = rows.pivot(index="model", columns="group", values=column)
    return table.reindex(index=metrics.model.unique(), columns=in_anatomical_order(table.columns))


def number(value: float, digits: int = 3) -> str:
    return "undefined" if np.isnan(value) else f"{value:.{digits}f}"


def with_sd(rows: pd.DataFrame, digits: int) -> list[str]:
    """Each row's `value`, with ± its `sd` over runs where there are several."""
    return [
        number(value, digits) if np.isnan(sd) else f"{value:.{digits}f} ± {sd:.{digits}f}"
        for value, sd in zip(rows.value, rows.sd, strict=True)
    ]


def with_interval(rows: pd.DataFrame, column: str = "value") -> list[str]:
    """Each row's value, with its interval on a second line, and its baseline on a third where the rows have one.

    A difference whose interval excludes zero gets a star.
    """
    texts = []
    for row in rows.to_dict("records"):
        lines = [number(row[column])]
        if row.get("distinct"):
            lines[0] += " *"
        if not np.isnan(row[column]):
            lines.append(f"({number(row['low'])} to {number(row['high'])})")
        if not np.isnan(row.get("baseline", np.nan)):
            lines.append(f"baseline {row['baseline']:.3f}")
        texts.append("\n".join(lines))
    return texts


def wide(
    rows: pd.DataFrame,
    texts: Sequence[str],
    index: list[str],
    names: Sequence[str],
    across: str = "metric",
    titles: Mapping[str, str] = TITLES,
) -> pd.DataFrame:
    """Spread one text for each row into a table, in the order of the rows.

    Parameters
    ----------
    index : the columns that tell the table's rows apart, and become its first columns
    names : the values of the column `across` that each get a column, under their `titles`
    """
    table = rows.assign(text=texts).pivot(index=index, columns=across, values="text")
    order = rows[index].drop_duplicates().set_index(index).index
    table = table.reindex(index=order, columns=list(names))
    return table.rename(columns=titles).rename_axis(columns=None).reset_index()


def intervals(
    table: pd.DataFrame,
    metrics: Sequence[str],
    index: Sequence[str] = ("model",),
    column: str = "value",
    titles: Mapping[str, str] = TITLES,
) -> pd.DataFrame:
    """Some metrics of a long table side by side, each with its interval. One that is never defined is left out."""
    rows = table[table.metric.isin(metrics)]
    defined = set(rows.metric[rows[column].notna()])
    names = [name for name in dict.fromkeys(metrics) if name in defined]
    return wide(rows, with_interval(rows, column), list(index), names, titles=titles)
