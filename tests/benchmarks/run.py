"""Time lumbarlib beside its peers, in one run on a quiet machine: `make benchmark`.

Without options everything runs on synthetic input. Name benchmarks to run only those.
"""

import argparse
import importlib
import tempfile
from pathlib import Path

NAMES = (
    "crops",
    "bootstrap",
    "significance",
    "conformal_peers",
    "trial",
    "search_replay",
    "locating",
    "grading",
    "viewer",
    "analyses",
    "quick_book",
    "cpu_book",
    "memory",
    "interfaces",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES, help=", ".join(NAMES))
    parser.add_argument("--cohort", type=Path, help="a cohort in the RSNA layout, with images")
    parser.add_argument("--predictions", type=Path, help="one model's three-grade predictions")
    parser.add_argument("--labels", type=Path, help="their train.csv, if they hold no labels")
    parser.add_argument("--four-grades", type=Path, help="one model's four-grade predictions")
    parser.add_argument("--bundle", type=Path, default=Path("runs/demo/bundle"), help="default: the demo book's")
    parser.add_argument("--study", type=Path, help="a raw study to locate and grade")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        from inputs import Inputs

        inputs = Inputs(
            Path(scratch),
            options.cohort,
            options.predictions,
            options.labels,
            options.four_grades,
            options.bundle,
            options.study,
        )
        for name in options.names:
            print(f"\n== {name}", flush=True)
            importlib.import_module(name).main(inputs)
