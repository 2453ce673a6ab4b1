"""Start one papermill process per shard, here or as a SLURM array, and watch them until every unit is finished."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from lumbarlib.errors import InputError, StageError
from lumbarlib.files import claimed
from lumbarlib.parallel import progress, torch_workers
from lumbarlib.params import RunnerParams
from lumbarlib.shards.job import Unit
from lumbarlib.shards.notebook import BAD_INPUT, CELL_FAILED, shard_process
from lumbarlib.shards.slurm import SlurmWorker, submit

_DEATHS_WITHOUT_PROGRESS = 5


@dataclass(frozen=True)
class Shards:
    """A shard notebook, the parameters that all its shards share, and where their executed copies go."""

    notebook: Path
    parameters: dict[str, Any]
    logs: Path

    def arguments(self, shard: int, n_shards: int) -> tuple[Path, Path, dict[str, Any]]:
        own = {"shard": shard, "n_shards": n_shards, "take_over": True}
        return self.notebook, self.logs / f"{self.notebook.stem}_{shard}.ipynb", self.parameters | own


class Worker(Protocol):
    def outcome(self) -> tuple[int, str] | None:
        """The exit status and message, or None while it runs."""

    def stop(self) -> None: ...


class LocalWorker:
    def __init__(self, shards: Shards, shard: int, n_shards: int, gpus: list[str], threads: int) -> None:
        source, output, parameters = shards.arguments(shard, n_shards)
        environment = {"CUDA_VISIBLE_DEVICES": gpus[shard % len(gpus)] if gpus else "", "OMP_NUM_THREADS": str(threads)}
        command = [
            sys.executable,
            "-m",
            "lumbarlib.shards.notebook",
            os.getpid(),
            source,
            output,
            json.dumps(parameters),
        ]
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def outcome(self) -> tuple[int, str] | None:
        try:
            message = self.process.communicate(timeout=0.05)[0]
        except subprocess.TimeoutExpired:
            return None
        return self.process.returncode, message.strip()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()


def worker_count(runner: RunnerParams, gpus: list[str]) -> int:
    """`runner.workers` also reads DICOM files, so it can be far more than the cards can hold."""
    if runner.slurm is not None and not runner.workers:
        raise InputError("runner.slurm is set, so say how many array tasks to submit with --workers.")
    if not gpus:
        return runner.workers or torch_workers(runner.threads)
    on_cards = len(gpus) * runner.workers_per_gpu
    return min(runner.workers or on_cards, on_cards)


def _start(shards: Shards, numbers: list[int], n_shards: int, runner: RunnerParams, gpus: list[str]) -> list[Worker]:
    if runner.slurm is None:
        return [LocalWorker(shards, shard, n_shards, gpus, runner.threads) for shard in numbers]
    calls = [shards.arguments(shard, n_shards) for shard in numbers]
    return list(map(SlurmWorker, submit(runner, shards.logs, shards.notebook.stem, shard_process, calls)))


def _epochs_done(units: Sequence[Unit], pending: Sequence[Unit]) -> int:
    """A finished job counts in full, also if it stopped early."""
    to_come = sum(max(unit.most_epochs - unit.epochs_so_far(), 0) for unit in pending)
    return sum(unit.most_epochs for unit in units) - to_come


def _taken(unit: Unit) -> bool:
    """Whether another program is running a unit, or has just finished it."""
    with claimed(unit.folder, wait=False) as free:
        return not free or unit.is_finished()


@contextmanager
def _stopping(workers: dict[int, Worker]) -> Iterator[None]:
    try:
        yield
    finally:
        for worker in workers.values():
            worker.stop()


def run_units(units: Sequence[Unit], shards: Shards, runner: RunnerParams, title: str) -> None:
    """Return once every unit is finished. A killed worker is replaced; a failed cell stops them all."""
    pending = [unit for unit in units if not unit.is_finished()]
    if not pending:
        return
    from lumbarlib.training.devices import visible_gpus  # which imports torch

    gpus = [] if runner.slurm is not None else visible_gpus()
    n_shards = min(worker_count(runner, gpus), len(pending))
    workers: dict[int, Worker] = {}
    deaths, retried, to_start = 0, 0, list(range(n_shards))
    all_epochs = sum(unit.most_epochs for unit in units)
    with _stopping(workers), progress(all_epochs, title, "epoch", _epochs_done(units, pending)) as bar:
        while pending or (workers and runner.slurm is None):  # array tasks still in the queue are not waited for
            if to_start and pending:
                workers |= zip(to_start, _start(shards, to_start, n_shards, runner, gpus), strict=True)
            to_start = []
            time.sleep(0.2 + len(pending) / 2000)
            for shard, worker in list(workers.items()):
                if (outcome := worker.outcome()) is None:
                    continue
                del workers[shard]
                status, message = outcome
                if status in (BAD_INPUT, CELL_FAILED):
                    raise (InputError if status == BAD_INPUT else StageError)(message)
                if status:
                    deaths, to_start = deaths + 1, [*to_start, shard]
                    if deaths > _DEATHS_WITHOUT_PROGRESS * n_shards:
                        raise StageError(
                            "Workers keep dying without finishing a job, perhaps for lack of memory: "
                            f"{message or f'status {status}'}."
                        )
            before, pending = len(pending), [unit for unit in pending if not unit.is_finished()]
            bar.set_postfix_str(f"{len(units) - len(pending)}/{len(units)} jobs", refresh=False)
            bar.update(max(_epochs_done(units, pending) - bar.n, 0))
            deaths = deaths if before == len(pending) else 0
            if pending and not workers and not to_start and not any(map(_taken, pending)):
                if retried == len(pending):
                    raise StageError(
                        "The workers plan other jobs than this run did. Did the data change? Run it again."
                    )
                to_start, retried = [0], len(pending)  # whoever held the rest has gone
