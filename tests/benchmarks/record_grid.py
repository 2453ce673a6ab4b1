"""Train the whole of replay_space.yml on a real cohort and keep the learning curves, for search_replay.py.

    python tests/benchmarks/record_grid.py DATA CACHE

Only aggregate figures are kept: validation QWK by epoch, and test QWK at the best epoch. It resumes.
"""

import json
import sys
from pathlib import Path

import torch

from lumbarlib.data.dataset import prepare
from lumbarlib.params import Params, TrainingParams
from lumbarlib.search.spaces import read_space
from lumbarlib.training.inference import predict_logits
from lumbarlib.training.loop import fit, validation_scores
from lumbarlib.training.resident import load_split
from lumbarlib.training.task import make_task

HERE = Path(__file__).parent
RECIPE = TrainingParams(
    epochs=12, input_px=32, field_mm=28, select_on="qwk", average_weights=False, test_time_augmentation=False
)
SIDES = ("left_subarticular_stenosis", "right_subarticular_stenosis")

if __name__ == "__main__":
    torch.set_num_threads(1)
    task = make_task(prepare(*map(Path, sys.argv[1:]), Params()), SIDES, "search", RECIPE, "train.csv", False)
    train, validation, test = (load_split(task, p, True, torch.device("cpu")) for p in ("train", "validation", "test"))
    path = HERE / "replay_curves.json"
    curves = json.loads(path.read_text()) if path.exists() else []
    for config in read_space(str(HERE / "replay_space.yml"), "convnext").grid()[len(curves) :]:
        result = fit(config, RECIPE, train, validation, task.n_grades, seed=0)
        scores = validation_scores(predict_logits(result.network, test, RECIPE), test.findings.label.to_numpy())
        curves.append({"qwk": [round(epoch["qwk"], 4) for epoch in result.curve], "test_qwk": round(scores["qwk"], 4)})
        path.write_text("[\n" + ",\n".join(map(json.dumps, curves)) + "\n]\n")
