import pandas as pd
import pytest

from lumbarlib.predictions import read_predictions
from lumbarlib.predictions.ensemble import with_ensemble

P = ["p0", "p1", "p2"]


def test_runs_are_averaged_only_over_shared_test_patients(make_table):
    runs = [make_table(3, noise=0.5 + run, run=run, split="test") for run in range(2)]
    runs = [run.assign(**{f"weighted_{p}": run[p] for p in P}) for run in runs]
    table = with_ensemble(read_predictions(pd.concat(runs)), "model").held_out("model, ensemble")
    assert sorted(table.p1) == pytest.approx(sorted((runs[0].p1 + runs[1].p1) / 2))
    assert with_ensemble(read_predictions(pd.concat([runs[0], runs[1][25:]])), "model") is None
