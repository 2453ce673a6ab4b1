"""Whether a model's confidence can be trusted: calibration, uncertainty against error, and disagreement."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from lumbarlib.data.labels import FINDING
from lumbarlib.metrics.calibration import confidence_bins, entropy_bits, fit_temperature, log_losses, with_temperature
from lumbarlib.predictions.table import Predictions, probabilities

_ENTROPY_GROUPS, _COVERAGES = 10, np.linspace(0.02, 1, 50)


def curves(rows: pd.DataFrame, p: np.ndarray) -> dict[str, pd.DataFrame]:
    """The reliability diagram, error by entropy decile, and risk against coverage, with a model's runs pooled."""
    confidence, entropy, label = p.max(axis=1), entropy_bits(p), rows.label.to_numpy()
    wrong = rows.predicted.to_numpy() != label
    binned = pd.DataFrame({"confidence": confidence, "accuracy": p.argmax(axis=1) == label}).groupby(
        confidence_bins(confidence)
    )
    decile = ((pd.Series(entropy).rank() - 0.5) * _ENTROPY_GROUPS // len(p)).to_numpy()
    by_entropy = pd.DataFrame({"entropy_bits": entropy, "error_rate": wrong}).groupby(decile)
    # Findings of equal confidence are kept or referred together, so the order of the rows does not matter.
    kept = pd.Series(wrong).groupby(-confidence).agg(["size", "sum"]).cumsum().to_numpy()
    kept = kept[np.unique(np.searchsorted(kept[:, 0], np.floor(_COVERAGES * len(p))))]
    return {
        "reliability": binned.mean().assign(findings=binned.size()),
        "entropy": by_entropy.mean().assign(findings=by_entropy.size()),
        "risk_coverage": pd.DataFrame({"coverage": kept[:, 0] / len(p), "error_rate": kept[:, 1] / kept[:, 0]}),
    }


def _losses(p: np.ndarray, label: np.ndarray) -> tuple[float, float]:
    gaps = np.bincount(confidence_bins(p.max(axis=1)), (p.argmax(axis=1) == label) - p.max(axis=1))
    return abs(gaps).sum() / len(p), log_losses(p, label).mean()


def temperature_scaling(predictions: Predictions, seed: int) -> pd.DataFrame:
    """ECE and log loss before and after scaling, on patients whom the temperature was not fitted on.

    It is fitted on a run's validation rows and judged on its test rows. Without both, each half of the patients
    gets the temperature of the other half.
    """
    found, k = [], predictions.n_grades
    for model, rows in predictions.scored.groupby("model", sort=False):
        for run, judged in predictions.held_out(model).groupby("run"):
            validation = rows[(rows.run == run) & (rows.split == "validation")]
            p, label = probabilities(judged, k), judged.label.to_numpy()
            patient, names = pd.factorize(judged.patient_id, sort=True)
            if p is None or len(names) < 2:
                continue
            if judged.split.iloc[0] == "test" and len(validation) and (q := probabilities(validation, k)) is not None:
                fitted_on, temperature = "validation", np.full(len(p), fit_temperature(q, validation.label.to_numpy()))
            else:
                half = np.random.default_rng(seed).permutation(len(names))[patient] % 2
                of_other_half = [fit_temperature(p[half != h], label[half != h]) for h in (0, 1)]
                fitted_on, temperature = "the other half", np.take(of_other_half, half)
            after = _losses(with_temperature(p, temperature[:, None]), label)
            found.append((model, judged.split.iloc[0], fitted_on, temperature.mean(), *_losses(p, label), *after))
    keys = ["model", "split", "fitted_on"]
    table = pd.DataFrame(found, columns=[*keys, "temperature", "ece", "log_loss", "ece_scaled", "log_loss_scaled"])
    return table.groupby(keys, sort=False, as_index=False).mean()


def disagreement(rows: pd.DataFrame) -> Iterator[dict[str, object]]:
    """How well "the models and runs do not all agree" flags each model's errors, in one split."""
    votes = rows.groupby(FINDING).predicted
    flagged = votes.transform("min") != votes.transform("max")
    compared = pd.DataFrame({"model": rows.model, "flagged": flagged, "wrong": rows.predicted != rows.label})
    for model, own in compared[votes.transform("size") > 1].groupby("model", sort=False):
        yield {
            "model": model,
            "split": rows.split.iloc[0],
            "flagged": own.flagged.mean(),
            "error_if_flagged": own.wrong[own.flagged].mean(),
            "error_otherwise": own.wrong[~own.flagged].mean(),
            "errors_caught": own.flagged[own.wrong].mean(),
        }
