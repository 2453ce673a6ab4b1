"""The benchmarks' inputs, real where given and otherwise synthetic, and their clocks."""

import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from lumbarlib.anatomy import CONDITIONS, LEVELS
from lumbarlib.data.phantom import write_phantom
from lumbarlib.predictions import Predictions, read_predictions


@dataclass(frozen=True)
class Inputs:
    scratch: Path
    real_cohort: Path | None
    real_predictions: Path | None
    labels: Path | None
    real_four_grades: Path | None
    bundle: Path
    study: Path | None

    def cohort(self) -> Path:
        if not self.real_cohort and not (self.scratch / "phantom").exists():
            print("(synthetic cohort)")
            write_phantom(self.scratch / "phantom", 100)
        return self.real_cohort or self.scratch / "phantom"

    def predictions(self) -> Predictions:
        return read_predictions(self.real_predictions or _random(1975, list(CONDITIONS), 3), self.labels)

    def four_grades(self) -> Predictions:
        return read_predictions(self.real_four_grades or _random(591, ["SCS"], 4))


def _random(studies: int, conditions: list[str], k: int) -> pd.DataFrame:
    print("(synthetic predictions)")
    rng, names = np.random.default_rng(0), ["study_id", "condition", "level"]
    table = pd.MultiIndex.from_product([range(studies), conditions, LEVELS], names=names).to_frame(index=False)
    p = rng.dirichlet(0.8 * 0.4 ** np.arange(k), len(table))
    table[[f"p{grade}" for grade in range(k)]] = p
    return table.assign(label=(rng.random((len(p), 1)) > p.cumsum(axis=1)[:, :-1]).sum(axis=1))


def timed(function, *arguments):
    """Seconds, and the function's result."""
    started = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - started, result


def python(*arguments: object) -> str:
    """Run Python, and give its time and the peak memory of all its processes together."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
            time.sleep(min(0.2, (time.perf_counter() - started) / 50))
        log.seek(0)
        assert process.returncode == 0, log.read()[-2000:]
    return f"{time.perf_counter() - started:.2f} s, {peak / 1e9:.2f} GB"


def lumbar(*arguments: object) -> str:
    return python("-c", "import sys; from lumbarlib.cli import main; sys.exit(main())", *arguments)
