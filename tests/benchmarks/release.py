"""Run `lumbar` as it is now, or as it was in release 0.1.0, which is taken from git."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd
from inputs import Inputs, timed

from lumbarlib.sources import ROOT

RELEASE = "2ddcbd6"


def unpack_release(folder: Path) -> Path:
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


def seconds_of(code: Path, *arguments: object) -> float:
    """Time one command of the lumbarlib in the folder `code`."""
    # The release runs its notebooks in whichever kernel is named python3, which is the first python on PATH.
    environment = {"PYTHONPATH": str(code), "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    command = [sys.executable, "-c", "from lumbarlib.cli import main; raise SystemExit(main())", *map(str, arguments)]
    return timed(lambda: subprocess.run(command, cwd=code, env=os.environ | environment, check=True))[0]


def compare_books(inputs: Inputs, theirs: list[str], ours: list[str]) -> None:
    """Build a book from nothing with the release, and then with this code. Both draw the same test patients."""
    cohort, seconds = inputs.cohort().absolute(), []
    for name, code, arguments in (("0.1.0", unpack_release(inputs.scratch / "release"), theirs), ("ours", ROOT, ours)):
        out = inputs.scratch / f"{ours[0]}_{name}"
        seconds.append(seconds_of(code, "book", *arguments, "--data", cohort, "--out", out))
        metrics = pd.read_csv(out / "tables" / "metrics.csv").query("split == 'test' and group == 'condition_mean'")
        qwk, loss = metrics.set_index("metric").value[["qwk", "weighted_log_loss"]]
        print(f"{name}: {seconds[-1]:.0f} s, test QWK {qwk:.4f}, 1/2/4 log loss {loss:.4f}", flush=True)
    print(f"{seconds[0] / seconds[1]:.2f} times")
