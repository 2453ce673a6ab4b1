"""Time and peak memory of `lumbar evaluate` and `lumbar conformal` on synthetic tables at the stated limits."""

import numpy as np
import pandas as pd
from inputs import Inputs, lumbar

# Patients, conditions, levels and grades, then the options that put each command at its limit.
CASES = {
    "20 grades in 1,000 cells": ((5, 40, 25, 20), [], []),
    "500 groups, 10,000 resamples and splits": (
        (2000, 5, 5, 3),
        ["--by", "site", "--set", "evaluation.resamples=10000"],
        ["--set", "conformal.splits=10000"],
    ),
    "1,000,000 rows in 240 MiB": ((40_000, 5, 5, 11), [], ["--set", "conformal.splits=625"]),
    "250,000 patients": ((250_000, 1, 1, 3), [], ["--set", "conformal.splits=100"]),
}


def table(patients, conditions, levels, k):
    rng = np.random.default_rng(0)
    keys = [range(patients), [f"condition_{i}" for i in range(conditions)], [f"v{i}" for i in range(levels)]]
    rows = pd.MultiIndex.from_product(keys, names=["study_id", "condition", "level"]).to_frame(index=False)
    rows[[f"p{grade}" for grade in range(k)]] = rng.dirichlet(np.ones(k), len(rows))
    return rows.assign(label=rng.integers(k, size=len(rows)), site=rows.study_id % 500)


def main(inputs: Inputs):
    for name, (shape, *options) in CASES.items():
        table(*shape).to_csv(path := inputs.scratch / "at_the_limit.csv", index=False)
        for command, own in zip(("evaluate", "conformal"), options, strict=True):
            print(f"{name}, {command}:", lumbar(command, path, "--out", inputs.scratch / name, "--no-html", *own))
