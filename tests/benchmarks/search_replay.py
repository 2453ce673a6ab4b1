"""The budgeted search, with 20 seeds, replayed on the real learning curves that record_grid.py kept."""

import json
from pathlib import Path

import numpy as np

from lumbarlib.params import TrainingParams
from lumbarlib.search.budgeted import Trial, best_trial, budgeted_search
from lumbarlib.search.spaces import read_space

HERE = Path(__file__).parent


def main(inputs=None):
    space = read_space(str(HERE / "replay_space.yml"), "convnext")
    records = dict(zip(space.grid(), json.loads((HERE / "replay_curves.json").read_text()), strict=True))
    curves = {config: [{"qwk": value} for value in record["qwk"]] for config, record in records.items()}
    grid_epochs = sum(map(len, curves.values()))

    def train(config, give_up):
        whole = curves[config]
        return next((whole[:n] for n in range(1, len(whole)) if give_up(whole[:n])), whole)

    def test_qwk(trials):
        return records[best_trial(trials, TrainingParams(select_on="qwk")).config]["test_qwk"]

    searches = [budgeted_search(space, TrainingParams(epochs=12), grid_epochs // 8, seed, train) for seed in range(20)]
    winner = test_qwk([Trial(*item) for item in curves.items()])
    spent, found = [sum(len(trial.curve) for trial in trials) for trials in searches], list(map(test_qwk, searches))
    print(f"grid: {len(curves)} configurations, {grid_epochs} epochs, test QWK {winner:.4f}")
    print(f"budgeted: at most {max(spent)} epochs, test QWK {np.mean(found):.4f} ± {np.std(found, ddof=1):.4f}")
    print(f"a configuration at random: test QWK {np.mean([record['test_qwk'] for record in records.values()]):.4f}")
