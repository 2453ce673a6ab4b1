"""A trained network's rows of the predictions table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from lumbarlib.errors import InputError
from lumbarlib.metrics.calibration import fit_temperature, grade_weights, softmax, with_temperature
from lumbarlib.metrics.confusion import confusion_metrics
from lumbarlib.params import TrainingParams
from lumbarlib.predictions.table import ORDINAL_SCORE, probability_columns

ClassWeights = bool | tuple[float, ...]
_MAX_STRETCH, _STRETCH_ITERATIONS = 2.0, 5


def loss_weights(class_weights: ClassWeights, n_grades: int) -> np.ndarray:
    """The weight of each grade in the training loss, for a value of `training.class_weights`."""
    if isinstance(class_weights, bool):
        return grade_weights(n_grades) if class_weights else np.ones(n_grades)
    if len(class_weights) != n_grades:
        raise InputError(
            f"training.class_weights has {len(class_weights)} weights, but the scale has {n_grades} grades. "
            "Give one for each grade."
        )
    return np.array(class_weights)


def without_class_weights(logits: np.ndarray, class_weights: ClassWeights) -> np.ndarray:
    """Class weights in the loss multiply each grade's odds. These are the logits with that undone."""
    return logits - np.log(loss_weights(class_weights, logits.shape[1]))


def grading_logits(logits: np.ndarray, recipe: TrainingParams) -> np.ndarray:
    """The logits whose largest is the grade that the recipe's readout gives, short of its temperature."""
    n_grades = logits.shape[1]
    wanted = grade_weights(n_grades) if recipe.readout != "plain" else np.ones(n_grades)
    return logits + np.log(wanted / loss_weights(recipe.class_weights, n_grades))


def compute_ordinal_scores(p: np.ndarray, mean_grade: float, stretch: float) -> np.ndarray:
    """The expected grade of (N, K) probabilities, with its distance from `mean_grade` multiplied by `stretch`.

    Rounding this maximises the expected QWK when `stretch` is the reciprocal of that QWK.

    >>> compute_ordinal_scores(np.array([[0.5, 0.25, 0.25]]), mean_grade=0.25, stretch=1.5)
    array([1.])
    """
    grades = np.arange(p.shape[1])
    return np.clip(mean_grade + stretch * (p @ grades - mean_grade), 0, grades[-1])


def fit_ordinal_scale(p: np.ndarray) -> tuple[float, float]:
    """The `mean_grade` and `stretch` of `compute_ordinal_scores` for calibrated (N, K) probabilities.

    The QWK is that expected under the probabilities, which varies less on a small sample than the observed one.
    """
    grades = np.arange(p.shape[1])
    mean_grade, stretch = float((p @ grades).mean()), _MAX_STRETCH
    for _ in range(_STRETCH_ITERATIONS):
        predicted = compute_ordinal_scores(p, mean_grade, stretch).round()
        expected_confusion = p.T @ (predicted[:, None] == grades)
        qwk = float(np.nan_to_num(confusion_metrics(expected_confusion)["qwk"]))
        stretch = 1 / max(qwk, 1 / _MAX_STRETCH)
    return mean_grade, stretch


@dataclass(frozen=True)
class Readout:
    """Turns logits into probabilities and a grade, in the same way whether or not the loss had `class_weights`.

    With a `temperature`, the grade and the 1/2/4 losses come from the calibrated probabilities times those weights.
    Without one, as in paper 1, they come from the probabilities as they are. With an `ordinal_scale`, from
    `fit_ordinal_scale`, the grade is the rounded ordinal score.
    """

    temperature: float | None
    class_weights: ClassWeights
    ordinal_scale: tuple[float, float] | None = None

    @classmethod
    def fitted(cls, logits: np.ndarray, labels: np.ndarray, recipe: TrainingParams) -> Readout:
        if recipe.readout == "plain":
            return cls(None, recipe.class_weights)
        p = softmax(without_class_weights(logits, recipe.class_weights))
        temperature = fit_temperature(p, labels)
        ordinal_scale = fit_ordinal_scale(with_temperature(p, temperature)) if recipe.readout == "ordinal" else None
        return cls(temperature, recipe.class_weights, ordinal_scale)

    @property
    def record(self) -> dict[str, Any]:
        """What a job's result and a bundle store of it."""
        return {"temperature": self.temperature, "ordinal_scale": self.ordinal_scale}

    def table(self, findings: pd.DataFrame, logits: np.ndarray) -> pd.DataFrame:
        k = logits.shape[1]
        p = weighted = softmax(without_class_weights(logits, self.class_weights))
        if self.temperature:
            p = with_temperature(p, self.temperature)
            weighted = p * grade_weights(k) / (p @ grade_weights(k))[:, None]
        table = findings.drop(columns=["crop", "annotated"], errors="ignore").assign(predicted=weighted.argmax(axis=1))
        table[probability_columns(k)], table[probability_columns(k, "weighted_")] = p, weighted
        if self.ordinal_scale:
            table[ORDINAL_SCORE] = compute_ordinal_scores(p, *self.ordinal_scale)
            table["predicted"] = table[ORDINAL_SCORE].round().astype(int)
        return table
