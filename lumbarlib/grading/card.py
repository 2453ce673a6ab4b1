"""Calibrate a bundle's sets on held-out predictions, and measure the figures of its model card."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from lumbarlib import __version__
from lumbarlib.conformal import DEFAULT_METHOD, SetPredictor, analyse
from lumbarlib.conformal.predictor import calibrate_quietly
from lumbarlib.metrics import evaluate
from lumbarlib.predictions import Predictions, as_predictions
from lumbarlib.wording import describe_reader_points_caveat

READER, AUTOMATIC = "Reader's points", "Automatic points"
MEASURED = {AUTOMATIC: "on_test_patients_with_automatic_points", READER: "on_test_patients_with_readers_points"}


def calibrated_sets(held_out: Sequence[Predictions], alpha: float, method: str = DEFAULT_METHOD) -> list[SetPredictor]:
    """A set predictor for each scale."""
    return [calibrate_quietly(one.table, one.grade_names, method, alpha) for one in held_out]


def add_reader_points_caveat(sets: SetPredictor, conditions: Iterable[str]) -> SetPredictor:
    """Record that those of `conditions` which `sets` serves were calibrated at the reader's points."""
    served = [name for name in conditions if sets.serves(name)]
    return replace(sets, caveats=(*sets.caveats, describe_reader_points_caveat(served))) if served else sets


def collect_caveats(all_sets: Iterable[SetPredictor]) -> list[str]:
    return list(dict.fromkeys(caveat for sets in all_sets for caveat in sets.caveats))


def measured(held_out: Predictions, alpha: float, method: str = DEFAULT_METHOD) -> dict[str, float]:
    """One scale's means over conditions, and its sets' coverage and size over many halvings of the patients.

    A finding whose `assessed` is False counts in the means, and has no set.
    """
    means = evaluate(held_out, resamples=2).metrics.query("group == 'condition_mean'").set_index("metric").value
    rows = held_out.table
    assessed = as_predictions(rows[rows.assessed] if "assessed" in rows else rows, held_out.grade_names)
    sets = analyse(assessed, methods=[method], alphas=[alpha], splits=200, risk_control=False).conformal
    of_sets = sets.query("scope == 'overall' and metric in ('coverage', 'size')").set_index("metric").value
    return pd.concat([means[["accuracy", "macro_f1", "qwk", "ser"]], of_sets]).to_dict()


def model_card(
    figures: Mapping[str, Sequence[dict[str, float]]],
    studies: dict[str, int],
    synthetic: bool,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """`figures` has those of each scale, for `READER` or `AUTOMATIC` or both. The second scale's key ends in `_2`."""
    card = {"use": "Research only. Not a medical device.", "lumbarlib": __version__, "synthetic": synthetic}
    card |= {"studies": studies, "notes": list(notes)}
    for points, scales in figures.items():
        for scale, values in enumerate(scales, 1):
            key = MEASURED[points] if scale == 1 else f"{MEASURED[points]}_{scale}"
            card[key] = {name: None if np.isnan(value) else round(value, 4) for name, value in values.items()}
    return card
