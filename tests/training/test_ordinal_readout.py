from itertools import combinations

import numpy as np
import pandas as pd
from scipy.stats import norm
from sklearn.metrics import cohen_kappa_score

from lumbarlib.params import TrainingParams
from lumbarlib.predictions.ensemble import mean_of
from lumbarlib.training.outputs import Readout


def make_outputs(seed, count):
    """Calibrated logits of a latent-variable model with four grades, and its labels."""
    rng = np.random.default_rng(seed)
    signal, cuts = rng.normal(size=count), np.array([-np.inf, 0.6, 1.3, 1.9, np.inf])
    p = np.diff(norm.cdf((cuts - signal[:, None]) / 0.8), axis=1)
    return np.log(p + 1e-12), np.digitize(signal + 0.8 * rng.normal(size=count), cuts[1:-1])


def compute_qwk(labels, predicted):
    return cohen_kappa_score(labels, predicted, weights="quadratic")


def test_ordinal_readout_is_as_good_as_thresholds_searched_on_the_test_labels():
    readout = Readout.fitted(*make_outputs(0, 300), TrainingParams(readout="ordinal", class_weights=False))
    logits, labels = make_outputs(1, 5000)
    predicted = readout.table(pd.DataFrame({"label": labels}), logits).predicted
    expected_grade = np.exp(logits) @ np.arange(4)
    grid = combinations(np.arange(0.4, 2.5, 0.25), 3)
    best = max(compute_qwk(labels, np.digitize(expected_grade, thresholds)) for thresholds in grid)
    assert compute_qwk(labels, predicted) > best - 0.005
    assert compute_qwk(labels, predicted) > compute_qwk(labels, logits.argmax(axis=1)) + 0.02


def test_ensemble_rounds_the_mean_ordinal_score_and_takes_the_median_slice():
    rows = pd.DataFrame({"study_id": ["a"] * 3 + ["b"], "condition": "c", "level": "L4/L5"})
    rows[["p0", "p1", "p2"]] = rows[["weighted_p0", "weighted_p1", "weighted_p2"]] = (0.3, 0.2, 0.5)
    mean = mean_of(rows.assign(ordinal_score=[0.4, 1.6, 1.6, np.nan], slice_offset=[1, 1, -1, np.nan]))
    assert mean.predicted.tolist() == [1, 2]
    assert mean.slice_offset[0] == 1
