"""Train a job on this worker's device and write its results, `result.json` last."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
import torch

from lumbarlib.data.splits import EXTERNAL
from lumbarlib.files import atomic, write_json
from lumbarlib.models.network import weights_bytes
from lumbarlib.shards.job import (
    FORMAT_VERSION,
    OUT_OF_MEMORY,
    PREDICTIONS,
    RESULT,
    ROBUSTNESS,
    WEIGHTS,
    Job,
    note_epochs,
)
from lumbarlib.training.devices import device_name, is_out_of_memory, training_device
from lumbarlib.training.inference import predict_logits, predict_table
from lumbarlib.training.loop import Diverged, Fit, fit
from lumbarlib.training.outputs import Readout
from lumbarlib.training.resident import Resident, load_split
from lumbarlib.training.robustness import DISTURBANCES, disturber
from lumbarlib.training.stopping import Curve

_resident: dict[tuple[str, bool], dict[str, Resident]] = {}


def _data(job: Job, part: str, device: torch.device) -> Resident:
    """A part of the job's data. Consecutive jobs mostly share a task, so the last one stays on the device."""
    key = (job.task.digest, job.recipe.mirror)
    if key not in _resident:
        _resident.clear()
    parts = _resident.setdefault(key, {})
    if part not in parts:
        parts[part] = load_split(job.task, part, job.recipe.mirror, device)
    return parts[part]


def _disturbed_tables(job: Job, trained: Fit, readout: Readout, device: torch.device) -> list[pd.DataFrame]:
    test = load_split(replace(job.task, findings=job.task.findings[job.to_disturb]), "test", job.recipe.mirror, device)
    tables = []
    for kind, amounts in DISTURBANCES.items():
        for amount in amounts:
            torch.manual_seed(job.seed)
            table = predict_table(trained.network, test, job.recipe, readout, disturber(kind, amount, device))
            tables.append(table.assign(disturbance=kind, amount=amount))
    return tables


def _write_outputs(job: Job, trained: Fit, device: torch.device) -> Readout:
    validation = _data(job, "validation", device)
    logits = predict_logits(trained.network, validation, job.recipe)
    readout = Readout.fitted(logits, validation.findings.label.to_numpy(), job.recipe)
    tables: dict[str, list[pd.DataFrame]] = {PREDICTIONS: [readout.table(validation.findings, logits)]}
    if (job.task.findings.split == "test").any():
        tables[PREDICTIONS].append(predict_table(trained.network, _data(job, "test", device), job.recipe, readout))
    if job.to_disturb.any():
        tables[ROBUSTNESS] = _disturbed_tables(job, trained, readout, device)
    if (job.task.findings.split == EXTERNAL).any():
        tables[PREDICTIONS].append(predict_table(trained.network, _data(job, EXTERNAL, device), job.recipe, readout))
    for name, parts in tables.items():
        with atomic(job.folder / name) as partial:
            pd.concat(parts, ignore_index=True).to_parquet(partial)
    if job.keep_weights:
        with atomic(job.folder / WEIGHTS) as partial:
            partial.write_bytes(weights_bytes(trained.network))
    return readout


def execute(job: Job, give_up: Callable[[Curve], bool]) -> None:
    """Running out of memory and diverging are recorded as the job's failure. Any other error stops the worker."""
    device = training_device()
    torch.backends.cudnn.deterministic = True
    record: dict[str, Any] = {
        "config": job.config.model_dump(),
        "recipe": job.recipe.model_dump(),
        "seed": job.seed,
        "device": device_name(device),
        "curve": [],
        "failure": "",
    }
    started = time.perf_counter()
    so_far: Curve = []

    def watch(curve: Curve) -> bool:
        so_far[:] = curve
        note_epochs(job.folder, len(curve))
        return give_up(curve)

    try:
        train, validation = _data(job, "train", device), _data(job, "validation", device)
        trained = fit(job.config, job.recipe, train, validation, job.task.n_grades, job.seed, watch)
        record |= {"curve": trained.curve, "parameters": sum(p.numel() for p in trained.network.parameters())}
        record |= trained.network.record
        if job.final:
            record |= _write_outputs(job, trained, device).record
    except Diverged as error:
        record["failure"] = f"diverged: {error}"
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        record["failure"] = OUT_OF_MEMORY
    if record["failure"]:
        record["curve_before_failure"] = so_far
    write_json(job.folder / RESULT, FORMAT_VERSION, record | {"seconds": time.perf_counter() - started})
