"""Fit a localiser to the points of a cohort's training patients: fine-tune the level finder, and train a refiner."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from lumbarlib.anatomy import LEVELS, SAGITTAL_SEQUENCES, XYZ, Condition
from lumbarlib.data.cohort import Cohort
from lumbarlib.data.dataset import Dataset
from lumbarlib.data.point_checks import infer_disc_edges
from lumbarlib.errors import InputError
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.descent import Schedule
from lumbarlib.localisation.examples import Example
from lumbarlib.localisation.finder import PIXEL_MM, load_finder
from lumbarlib.localisation.finder_training import fit_finder
from lumbarlib.localisation.findings import Localiser
from lumbarlib.localisation.refiner import BATCH, PointRefiner, fit_refiner
from lumbarlib.localisation.training_points import TrainingPoints
from lumbarlib.parallel import map_studies
from lumbarlib.params import LocalisationParams
from lumbarlib.sources import SHIPPED_WEIGHTS

_FINDER_LR, _REFINER_LR = 5e-4, 8e-3
_MIN_REFINER_STEPS = 300  # `localisation.epochs` of a small cohort would leave the refiner close to its random start
SidesBySequence = Mapping[str, Sequence[float]]


def compute_median_offsets_mm(findings: pd.DataFrame, conditions: Mapping[str, Condition]) -> np.ndarray:
    """(conditions, levels, 3): the median step from a disc's edge to each finding; NaN where there is none."""
    offsets = findings[XYZ] - infer_disc_edges(findings, conditions)[XYZ]
    medians = offsets.groupby([findings.condition, findings.level]).median()
    return medians.reindex(pd.MultiIndex.from_product([conditions, LEVELS])).to_numpy().reshape(-1, len(LEVELS), 3)


def _make_study_examples(source: Path, edges: pd.DataFrame, sides_mm: SidesBySequence) -> list[Example]:
    """The images that the finder will be shown of a study, with the disc edges of each sequence marked."""
    examples = []
    try:
        with open_study(source) as study:
            for sequence, rows in edges.groupby("sequence"):
                if not study.chosen[sequence]:
                    continue
                stack = study.stack(sequence, PIXEL_MM)
                marks_mm = stack.patient_to_stack(rows.set_index("level")[XYZ].reindex(LEVELS).to_numpy())
                _, down_mm, depth_mm = marks_mm[np.isfinite(marks_mm[:, 0])].T
                for side_mm in sides_mm[sequence]:
                    examples.append(Example(stack.through(down_mm, depth_mm + side_mm), PIXEL_MM, marks_mm[:, :2]))
    except InputError:  # the audit lists what is wrong with it
        return []
    return [example for example in examples if example.grey.any()]


def _make_cohort_examples(cohort: Cohort, edges: pd.DataFrame, sides_mm: SidesBySequence) -> list[Example]:
    tasks = [(cohort.study_folder(study_id), rows, sides_mm) for study_id, rows in edges.groupby("study_id")]
    cores = torch.get_num_threads()  # those of this worker
    return [example for examples in map_studies(_make_study_examples, tasks, "Images", cores) for example in examples]


def _select_sides_mm(conditions: Sequence[Condition]) -> dict[str, list[float]]:
    """For each sagittal sequence, the distances to the left of the midline of the conditions annotated on it."""
    return {
        sequence: sorted({c.offset_mm[0] for c in conditions if c.sequence == sequence}) or [0.0]
        for sequence in SAGITTAL_SEQUENCES
    }


def create_localiser(
    conditions: Mapping[str, Condition], points: TrainingPoints, options: LocalisationParams, seed: int
) -> Localiser:
    """The shipped finder and, if `points` has findings, a refiner with random weights and a head for each site."""
    torch.manual_seed(seed)
    annotated = [condition for name, condition in conditions.items() if name in set(points.findings.condition)]
    groups = list(dict.fromkeys(condition.either_side for condition in annotated))
    heads = {condition.name: groups.index(condition.either_side) for condition in annotated}
    refiner = PointRefiner(options.width, heads) if heads else None
    return Localiser(conditions, load_finder(SHIPPED_WEIGHTS), refiner)


def train_localiser(
    localiser: Localiser,
    dataset: Dataset,
    points: TrainingPoints,
    options: LocalisationParams,
    seed: int,
    checkpoint_directory: Path,
) -> None:
    """Train what `create_localiser` returned for the same `points`, in place."""
    findings = points.findings
    conditions = [localiser.conditions[name] for name in findings.condition]
    sides_mm = _select_sides_mm(conditions)
    examples = _make_cohort_examples(dataset.cohort, points.disc_edges, sides_mm) if options.finder_steps else []
    if examples:
        schedule = Schedule(options.finder_steps, _FINDER_LR, seed)
        fit_finder(localiser.finder, examples, schedule, checkpoint_directory / "finder.safetensors")
        localiser.sides_mm = sides_mm

    if localiser.refiner:
        offsets_mm = compute_median_offsets_mm(findings, localiser.conditions)
        localiser.usual_offset_mm = torch.tensor(offsets_mm, dtype=torch.float32)
        volumes = np.asarray(dataset.roi_store("own").crops[findings.crop.to_numpy(int)])
        step_count = max(options.epochs * math.ceil(len(findings) / BATCH), _MIN_REFINER_STEPS)
        schedule = Schedule(step_count, _REFINER_LR, seed)
        fit_refiner(localiser.refiner, volumes, conditions, schedule, checkpoint_directory / "refiner.safetensors")
