"""What a run will cost, worked out from its parameters and tables before anything starts."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cache

import pandas as pd

from lumbarlib.anatomy import CONDITIONS, Condition, condition_code
from lumbarlib.errors import InputError
from lumbarlib.imaging.crop import CROP_PX
from lumbarlib.imaging.volume import PLANES, VOLUME_PX
from lumbarlib.models.spec import VARIANTS, Config, family_title, is_cross_level
from lumbarlib.params import Params, TrainingParams
from lumbarlib.search.schedule import Target, arm_changes, chosen, trainings
from lumbarlib.search.spaces import read_space
from lumbarlib.training.task import targets

# One CPU thread trains about this many (parameters × 64-pixel images) a second, plus a fixed cost per image.
_CPU_PARAMETER_IMAGES_PER_S, _CPU_S_PER_IMAGE = 5.5e8, 8e-4
# Paper 1's published pace on a GPU: 5.0 s per epoch of 6,640 crops for its ConvNeXt-S winners, 7.4 s for ViT-B.
_GPU_S_PER_IMAGE = 6.0 / 6640
_STUDY_GB = 0.0047  # of the phantom
_JOB_GB, _GB_PER_MILLION_WEIGHTS = 2e-5, 4e-3
_STAGES = {"main": "retrain", "comparison": "comparison", "four_grade": "four grades"}


@dataclass(frozen=True)
class Inventory:
    """What a cohort offers to train on.

    Attributes
    ----------
    findings : the number of usable findings of each condition
    with_whole_stacks : the conditions that some studies have at all five levels, which cross-level families need
    four_grades : whether the canal has four-grade labels too
    folds : how many times everything is trained, which is 1 without cross-validation
    """

    findings: Mapping[str, int]
    with_whole_stacks: Collection[str]
    four_grades: bool = False
    folds: int = 1
    conditions: Mapping[str, Condition] = field(default_factory=lambda: CONDITIONS)


def _searched(params: Params, inventory: Inventory) -> list[Target]:
    wanted = chosen(inventory.conditions, params.conditions)
    conditions = [inventory.conditions[name] for name in wanted if name in inventory.findings]
    if not conditions:
        found = ", ".join(inventory.findings) or "none"
        raise InputError(f"None of `conditions` has a usable finding. The data has {found}.")
    return [
        (family, target)
        for family in dict.fromkeys(params.families)
        for target in targets(conditions, params.training.mirror)
        if not is_cross_level(family) or any(name in inventory.with_whole_stacks for name in target)
    ]


@cache
def _millions(family: str, variant: str, channels: int, input_px: int) -> float:
    """The parameters of an encoder. One that is not ours is built and tried for that, which also checks it."""
    if family in VARIANTS:
        return VARIANTS[family][variant].millions
    from lumbarlib.models.encoders import build_encoder  # which imports torch

    encoder = build_encoder(family, variant, channels, input_px, pretrained=False)
    return sum(parameter.numel() for parameter in encoder.parameters()) / 1e6


def _cost(configs: list[Config], recipe: TrainingParams, images: float, jobs: int, kept: int) -> dict[str, float]:
    """The time and disk of some jobs that see this many findings in all, of which `kept` save their weights."""
    channels = PLANES if recipe.inputs == "volume" else 3
    millions = sum(_millions(config.family, config.variant, channels, recipe.input_px) for config in configs) / len(
        configs
    )
    if recipe.planes == "fused":
        images *= 2
    cpu_s_per_image = (recipe.input_px / 64) ** 2 * (_CPU_S_PER_IMAGE + 1e6 * millions / _CPU_PARAMETER_IMAGES_PER_S)
    return {
        "cpu_hours": images * cpu_s_per_image / 3600,
        "gpu_hours": images * _GPU_S_PER_IMAGE / 3600,
        "disk_gb": jobs * _JOB_GB + kept * millions * _GB_PER_MILLION_WEIGHTS,
    }


def plan(params: Params, inventory: Inventory) -> pd.DataFrame:
    """Jobs, most epochs, and the time and disk that those would take, by family. Early stopping only lowers them."""
    searched = _searched(params, inventory)
    if len({family_title(family) for family in params.families}) < len(set(params.families)):
        raise InputError("families: two of them have the same name, under which their results would mix. Rename one.")
    configs: dict[tuple[str, str], list[Config]] = {}
    rows = []

    def add(stage: str, target: Target, recipe: TrainingParams, jobs: int, epochs: int, kept: int = 0) -> None:
        family, conditions = target
        jobs, epochs = jobs * inventory.folds, epochs * inventory.folds
        findings = sum(inventory.findings[name] for name in conditions) * (1 - params.split.test)
        findings *= recipe.specialise(inventory.conditions[conditions[0]]).slices
        cost = _cost(configs[family, conditions[0]], recipe, images=epochs * findings, jobs=jobs, kept=kept)
        rows.append({"model": family_title(family), "stage": stage, "jobs": jobs, "max_epochs": epochs, **cost})

    for family, conditions in searched:
        grid = read_space(params.search.spaces, family).serving(condition_code(conditions[0])).grid()
        configs |= {(family, name): grid for name in conditions}
        if len(grid) > 1:
            jobs, epochs = len(grid), len(grid) * params.training.epochs
            if params.search.strategy == "budgeted":
                jobs, epochs = 1, min(epochs, max(params.search.budget_epochs, params.training.epochs))
            add("search", (family, conditions), params.training, jobs, epochs)

    for training in trainings(params, inventory.conditions, searched, inventory.four_grades):
        target = (training.family, training.conditions)
        jobs = training.runs
        kept = sum(params.keeps_weights(first=i == 0) for i in range(jobs * inventory.folds))
        if training.group == "comparison":
            kept = 0
            if training.recipe == params.training and not training.changes and target in searched:
                jobs = max(0, training.runs - params.repeats)  # its first runs are jobs of the retraining
        if jobs:
            add(_STAGES[training.group], target, training.recipe, jobs, jobs * training.recipe.epochs, kept)
    if not rows:
        raise InputError("Every family is cross-level, and no study has all five levels. Add a 2D one to `families`.")
    return pd.DataFrame(rows).groupby(["model", "stage"], sort=False, as_index=False).sum()


def store_gb(params: Params, findings: float) -> float:
    """Disk for the ROI stores that the recipes need."""
    recipes = [params.training, *(recipe for recipe, _ in arm_changes(params).values())]
    volumes = max(0 if r.inputs == "crop" else 1 if r.planes == "own" else 2 for r in recipes)
    volumes += any(recipe.slices > 1 for recipe in recipes)
    return findings * (CROP_PX**2 + volumes * math.prod((PLANES, VOLUME_PX, VOLUME_PX))) / 1e9


def describe(params: Params, inventory: Inventory, phantom: bool) -> str:
    """The plan in words. `phantom` says whether the cohort is a phantom that has yet to be written."""
    table = plan(params, inventory)
    total, workers = table.sum(numeric_only=True), params.runner.workers or 1
    disk_gb = total.disk_gb + store_gb(params, sum(inventory.findings.values()))
    if phantom:
        disk_gb += params.phantom.studies * _STUDY_GB
    return (
        f"{table.to_string(index=False, float_format='{:,.2f}'.format)}\n\n"
        f"Jobs: {total.jobs:,.0f}, with at most {total.max_epochs:,.0f} epochs. A budgeted search is one job.\n"
        f"Disk: about {disk_gb:,.1f} GB.\n"
        f"Time on {workers} worker(s): at most about {total.cpu_hours / workers:,.1f} h on CPU cores, "
        f"or {total.gpu_hours / workers:,.1f} h on GPUs at paper 1's published pace.\n"
        f"Cost: at most about USD {total.gpu_hours * params.runner.usd_per_gpu_hour:,.0f} on GPUs. "
        "Early stopping ended the published winners after about 44% of their epochs."
    )
