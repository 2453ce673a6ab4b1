from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lumbarlib.errors import InputError
from lumbarlib.predictions import read_predictions
from lumbarlib.predictions.spinenet import spinenet_predictions


class Grading(torch.nn.Linear):
    """Has the interface of SpineNet's grading network: a (1, 1, slices, H, W) volume to several tasks' logits."""

    def forward(self, volume):
        assert volume.shape == (1, 1, 9, 4, 6)
        return torch.zeros(1, 5), torch.zeros(1, 4), (volume.mean() * torch.tensor([[1.0, 2, 3, 4]])).log()


def test_the_third_output_becomes_our_table():
    spinenet = SimpleNamespace(grading_model=Grading(1, 1))
    discs = [{"volume": np.ones((9, 4, 6)), "level_name": name} for name in ("L4-L5", "L5-S1")]
    table = read_predictions(spinenet_predictions(spinenet, discs, "s1", {"L4/L5": 4})).table
    assert table[["level", "label"]].to_numpy().tolist() == [["L4/L5", 3], ["L5/S1", -1]]
    assert table.loc[0, ["p0", "p1", "p2", "p3"]].tolist() == pytest.approx([0.1, 0.2, 0.3, 0.4])
    with pytest.raises(InputError, match="from 1 to 4"):
        spinenet_predictions(spinenet, discs, "s1", {"L4/L5": 0})
