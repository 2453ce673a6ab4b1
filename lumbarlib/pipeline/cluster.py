"""With `runner.slurm`, the heavy stages that are not shards also run on a compute node, and not on the login node.

Each keeps its results in the run folder, where the chapters then find them.
"""

import sys
import time
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from lumbarlib.errors import InputError, StageError
from lumbarlib.pipeline.run import Run
from lumbarlib.shards.notebook import BAD_INPUT, CELL_FAILED
from lumbarlib.shards.slurm import SlurmWorker, submit

Stage = Literal["cutting", "bundle"]


def _carry_out(stage: Stage, run: Run) -> tuple[int, str]:
    """An exit status and a message, as a shard gives them."""
    from lumbarlib.grading.building import NoBundle, build_bundle

    try:
        run.experiment.cut_stores()
        if stage == "bundle":
            with suppress(NoBundle):  # its chapter says why
                build_bundle(run.experiment)
    except InputError as error:
        return BAD_INPUT, str(error)
    except StageError as error:
        return CELL_FAILED, str(error)
    return 0, ""


def on_a_node(stage: Stage, run: Run) -> None:
    """Submit a stage and wait for it. Ctrl-C cancels it."""
    unread = replace(run)  # without the tables that this process has read
    (job,) = submit(run.params.runner, run.out / "work" / "shards", stage, _carry_out, [(stage, unread)])
    print(f"Waiting for SLURM job {job.job_id}: {stage}", file=sys.stderr)
    worker = SlurmWorker(job)
    try:
        while (outcome := worker.outcome()) is None:
            time.sleep(0.5)
    except KeyboardInterrupt:
        worker.stop()
        raise
    status, message = outcome
    if status:
        raise (InputError if status == BAD_INPUT else StageError)(message)
