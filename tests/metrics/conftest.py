import numpy as np
import pytest

from lumbarlib.metrics import intervals


@pytest.fixture
def compute_plain_interval(monkeypatch):
    """Turn off the corrections for few events, so that the resampling can be checked exactly against an oracle.

    The function that is returned gives the expected value, low and high from the value followed by its draws.
    """
    monkeypatch.setattr(intervals, "_compute_correction", lambda *_: intervals._Correction(1, 0, 0))

    def compute(draws):
        value, *resampled = np.asarray(draws, float)
        low, high = np.percentile(resampled, [2.5, 97.5], axis=0, method="weibull")
        return np.array([value, np.minimum(low, value), np.maximum(high, value)])

    return compute
