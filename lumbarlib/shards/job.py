"""One training job, and the result that it leaves on disk. Needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from lumbarlib.errors import InputError
from lumbarlib.files import fingerprint, is_whole, read_json
from lumbarlib.models.spec import Config
from lumbarlib.params import TrainingParams
from lumbarlib.training.stopping import Curve
from lumbarlib.training.task import Task

FORMAT_VERSION = 1
_STAGE_VERSION = 2  # raised whenever the same job would give other results
RESULT, PREDICTIONS, ROBUSTNESS, WEIGHTS = (
    "result.json",
    "predictions.parquet",
    "robustness.parquet",
    "weights.safetensors",
)
OUT_OF_MEMORY = "out of memory"
_EPOCHS = ".epochs"  # has a byte for each epoch that its job has trained


class Unit(Protocol):
    """What a worker claims and runs. It writes `folder / RESULT` last."""

    @property
    def folder(self) -> Path: ...

    @property
    def most_epochs(self) -> int: ...

    def epochs_so_far(self) -> int:
        """For the progress bar, while another process runs it."""

    def is_finished(self) -> bool:
        """Whether all its results are on disk, and whole."""

    def run(self, train: Trainer) -> object: ...


def result(unit: Unit) -> dict[str, Any]:
    if not is_whole(unit.folder / RESULT):
        raise InputError("Training has not finished in this run folder. Run `lumbar book` on it first.")
    return read_json(unit.folder / RESULT, FORMAT_VERSION)


def note_epochs(folder: Path, epochs: int) -> None:
    (folder / _EPOCHS).write_bytes(bytes(epochs))


def epochs_noted(folder: Path) -> int:
    return (folder / _EPOCHS).stat().st_size if (folder / _EPOCHS).exists() else 0


def forget_lack_of_memory(root: Path) -> int:
    """Make the jobs below `root` that ran out of memory unfinished again, and return how many they were.

    That failure is the machine's and not the job's, so a later command may well get past it.
    """
    records = [path for path in root.rglob(RESULT) if is_whole(path)]
    failed = [path for path in records if read_json(path, FORMAT_VERSION).get("failure") == OUT_OF_MEMORY]
    for path in failed:
        path.unlink()
    return len(failed)


@dataclass(frozen=True)
class Job:
    """A search trial, which never sees test data, or with `final` a run that predicts validation and test.

    With `disturb` it also predicts the test findings under each disturbance, or only those of `disturbed_patients`.
    The number of `threads` changes the order of sums, and so the results; `keep_weights` changes only what is saved.
    """

    root: Path
    task: Task
    config: Config
    recipe: TrainingParams
    seed: int
    threads: int = 1
    final: bool = False
    disturb: bool = False
    disturbed_patients: tuple[str, ...] | None = None
    keep_weights: bool = False

    @cached_property
    def folder(self) -> Path:
        settings = (
            self.config.key,
            self.recipe.key(),
            self.seed,
            self.threads,
            self.final,
            self.disturb and (self.disturbed_patients or True),
        )
        return self._folder_of_0_1_0() or self.root / fingerprint(_STAGE_VERSION, self.task.digest, *settings)

    def _folder_of_0_1_0(self) -> Path | None:
        """Where lumbarlib 0.1.0 left this job's results, if it did and they are what the job would give now."""
        same_readout = (self.recipe.class_weights, self.recipe.readout) in ((True, "calibrated"), (False, "plain"))
        noise_was_averaged = self.disturb and self.recipe.test_time_augmentation
        if not same_readout or noise_was_averaged or self.config.key != self.config.model_dump():
            return None
        settings = (self.config.model_dump(), self.recipe.key(without=["readout"]), self.seed, self.final)
        for kept_weights in (True, False):
            folder = self.root / fingerprint("0.1.0", self.task.digest, *settings, self.disturb, kept_weights)
            if is_whole(folder / RESULT):
                device = read_json(folder / RESULT, FORMAT_VERSION)["device"]
                if device == f"CPU × {self.threads}" or not device.startswith("CPU"):
                    return folder
        return None

    @property
    def most_epochs(self) -> int:
        return self.recipe.epochs

    def epochs_so_far(self) -> int:
        return epochs_noted(self.folder)

    @property
    def to_disturb(self) -> pd.Series[bool]:
        """Which of the task's findings are predicted again under each disturbance."""
        findings = self.task.findings
        chosen = findings.patient_id.isin(self.disturbed_patients) if self.disturbed_patients else True
        return (findings.split == "test") & chosen & self.disturb

    def is_finished(self) -> bool:
        if not is_whole(self.folder / RESULT):
            return False
        if not self.final or result(self)["failure"]:
            return True
        expected = {PREDICTIONS: True, ROBUSTNESS: self.to_disturb.any(), WEIGHTS: self.keep_weights}
        return all(is_whole(self.folder / name) for name, needed in expected.items() if needed)

    def run(self, train: Trainer) -> None:
        train(self, lambda curve: False)


Trainer = Callable[[Job, Callable[[Curve], bool]], None]
