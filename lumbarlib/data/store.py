"""The ROI store: what is cut around every point, in one memory-mapped file that is built resumably."""

import hashlib
import json
import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from lumbarlib.data.cohort import SERIES_COLUMNS, Cohort
from lumbarlib.data.cutting import CUTTERS, Cut, Outcome, Point
from lumbarlib.data.images import StudyImages
from lumbarlib.data.labels import FINDING
from lumbarlib.files import atomic, claimed, is_whole, read_json, write_json
from lumbarlib.parallel import map_studies

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RoiStore:
    """`crops[i]`, uint8, belongs to row i of `index`, and is blank where that row has a `problem`.

    `index` holds the point, the `rows` and `columns` of its slice, `problem` and `detail`.
    """

    index: pd.DataFrame
    crops: np.ndarray
    digest: str


def open_store(folder: Path) -> RoiStore:
    """Open a finished store without reading its crops."""
    record = read_json(folder / "store.json", FORMAT_VERSION)
    index = pd.read_parquet(folder / "index.parquet")
    return RoiStore(
        index, np.memmap(folder / "crops.u8", np.uint8, "r", shape=(len(index), *record["shape"])), record["digest"]
    )


def _is_finished(folder: Path) -> bool:
    """Whether a store was finished, and none of its files has been cut short since."""
    if not all(is_whole(folder / name) for name in ("store.json", "index.parquet", "crops.u8")):
        return False
    crop_bytes = math.prod(read_json(folder / "store.json", FORMAT_VERSION)["shape"])
    return (folder / "crops.u8").stat().st_size == len(pd.read_parquet(folder / "index.parquet")) * crop_bytes


def build_store(cohort: Cohort, folder: Path, kind: str = "crop", workers: int | None = None) -> RoiStore:
    """Build a store of one of the `CUTTERS` in `folder`, carrying on from the last whole study if interrupted."""
    with claimed(folder):
        if not _is_finished(folder):
            (folder / "store.json").unlink(missing_ok=True)
            _build(cohort, folder, kind, workers)
    return open_store(folder)


def _cut_study(kind: str, layout: type[StudyImages], source: Path, points: list[Point], series: dict[str, str]) -> Cut:
    cut, _ = CUTTERS[kind]
    return cut(layout(source), points, series)


def _build(cohort: Cohort, folder: Path, kind: str, workers: int | None) -> None:
    _, shape = CUTTERS[kind]
    index = cohort.points.drop_duplicates(FINDING).sort_values(FINDING, ignore_index=True)
    by_study: dict[str, list[Point]] = {}
    other_sequences = {name: condition.other_sequence for name, condition in cohort.conditions.items()}
    points = index.assign(depth_mm=index.get("depth_mm", 0.0), other_sequence=index.condition.map(other_sequences))
    for row in points[["study_id", *Point._fields]].to_numpy().tolist():
        by_study.setdefault(row[0], []).append(Point(*row[1:]))

    # The journal has a line for each study whose crops are in the file. Anything past that is cut off.
    journal_path = folder / "journal.jsonl"
    with journal_path.open("a+b") as journal, (folder / "crops.u8").open("a+b") as file:
        journal.seek(0)
        outcomes: list[Outcome] = []
        done = journal_bytes = 0
        stored = os.fstat(file.fileno()).st_size // math.prod(shape)
        for line in journal:
            if not line.endswith(b"\n") or len(outcomes) + len(json.loads(line)) > stored:
                break
            outcomes += json.loads(line)
            done, journal_bytes = done + 1, journal_bytes + len(line)
        journal.truncate(journal_bytes)
        file.truncate(len(outcomes) * math.prod(shape))

        sequences: dict[str, dict[str, str]] = {}
        for study_id, series_id, sequence in cohort.series[SERIES_COLUMNS].to_numpy().tolist():
            sequences.setdefault(study_id, {})[series_id] = sequence
        tasks = [
            (kind, cohort.layout, cohort.study_folder(study_id), of_study, sequences.get(study_id, {}))
            for study_id, of_study in by_study.items()
        ]
        for crops, found in map_studies(_cut_study, tasks[done:], f"ROI store ({kind})", workers):
            file.write(crops.tobytes())
            file.flush()
            journal.write(json.dumps(found).encode() + b"\n")
            journal.flush()
            outcomes += found
        os.fsync(file.fileno())
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()

    with atomic(folder / "index.parquet") as partial:
        index.join(pd.DataFrame(outcomes, columns=Outcome._fields)).to_parquet(partial)
    write_json(folder / "store.json", FORMAT_VERSION, {"digest": digest, "shape": shape})
    journal_path.unlink()
