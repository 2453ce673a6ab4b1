"""Work on a SLURM cluster, through submitit: the array of shards, and single stages that a login node must not run."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from lumbarlib.errors import InputError
from lumbarlib.params import RunnerParams

_LEAST_CPUS, _MEMORY, _MINUTES = 4, "32G", 24 * 60
_OTHER_WAYS_TO_ASK = {  # sbatch refuses, or adds up, two ways of asking for one thing
    "gpus_per_node": ("gpus", "gpus_per_node", "gpus_per_task", "num_gpus", "gres"),
    "cpus_per_task": ("cpus_per_task", "cpus_per_gpu"),
    "mem": ("mem", "mem_per_cpu", "mem_per_gpu"),
}


def minutes(time: object) -> int:
    """A time limit in any of sbatch's forms, rounded up. submitit needs minutes, to warn a job before it ends.

    >>> [minutes(time) for time in (90, "90:30", "12:00:00", "2-6", "2-06:30")]
    [90, 91, 720, 3240, 3270]
    """
    found = re.fullmatch(r"(?:(\d+)-)?(\d+(?::\d+){0,2})", str(time).strip())
    if not found or not re.search("[1-9]", str(time)):
        raise InputError(f"runner.slurm.time is {time!r}. Give minutes, or a form such as 12:00:00 or 2-00:00:00.")
    days, numbers = found[1], list(map(int, found[2].split(":")))
    minutes_in_each = (60, 1, 1 / 60) if days or len(numbers) == 3 else (1, 1 / 60)
    clock = sum(number * factor for number, factor in zip(numbers, minutes_in_each, strict=False))
    return int(days or 0) * 24 * 60 + math.ceil(clock)


def options(runner: RunnerParams) -> dict[str, Any]:
    """The user's options, and a GPU, CPUs, memory and time where they ask for none. A value of 0 GPUs asks for none."""
    given = dict(runner.slurm or {})
    named = {name.replace("-", "_") for name in (*given, *given.get("additional_parameters", ()))}
    usual = {"gpus_per_node": 1, "cpus_per_task": max(_LEAST_CPUS, runner.threads), "mem": _MEMORY}
    asked = {name: value for name, value in usual.items() if not named.intersection(_OTHER_WAYS_TO_ASK[name])} | given
    if asked.get("gpus_per_node") == 0:
        del asked["gpus_per_node"]
    return asked | {"time": minutes(given.get("time", _MINUTES))}


def submit(runner: RunnerParams, logs: Path, name: str, function: Callable, calls: Sequence[tuple]) -> list[Any]:
    """Submit an array with a task for each call, and return submitit's jobs."""
    import submitit

    try:
        executor = submitit.SlurmExecutor(logs / "slurm")
        executor.update_parameters(**{"job_name": name} | options(runner))
        return executor.map_array(function, *zip(*calls, strict=True))
    except (RuntimeError, ValueError, submitit.core.utils.FailedJobError) as error:
        raise InputError(f"runner.slurm: the array could not be submitted. {error}") from None


class SlurmWorker:
    """A task whose function returns an exit status and a message."""

    def __init__(self, job: Any) -> None:
        self.job = job

    def outcome(self) -> tuple[int, str] | None:
        if not self.job.done():
            return None
        error = self.job.exception()
        return (1, f"SLURM job {self.job.job_id} ended early: {error}") if error else self.job.result()

    def stop(self) -> None:
        self.job.cancel(check=False)
