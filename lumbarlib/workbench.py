"""A cohort in Python: its findings as a torch Dataset for your own loop, and one call that trains a model with ours."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from lumbarlib.anatomy import condition_name
from lumbarlib.data.rsna import LABELS
from lumbarlib.data.splits import EXTERNAL, PARTS, split_column
from lumbarlib.errors import InputError, suggestion
from lumbarlib.models.foreign import MakeEncoder
from lumbarlib.models.network import Network
from lumbarlib.models.spec import Config, family_title, is_cross_level
from lumbarlib.params import TrainingParams, load_params, validated
from lumbarlib.pipeline.outputs import open_folder
from lumbarlib.pipeline.run import Run
from lumbarlib.predictions import Predictions, as_predictions
from lumbarlib.predictions.own import in_usual_order
from lumbarlib.search.spaces import USUAL_BLOCK
from lumbarlib.training.devices import training_device
from lumbarlib.training.inference import predict_logits, predict_table
from lumbarlib.training.loop import fit
from lumbarlib.training.outputs import Readout
from lumbarlib.training.resident import load_split
from lumbarlib.training.task import Task, make_task
from lumbarlib.training.views import random_distortion, render


def open_cohort(data: str | Path, params: str | Path | None, out: str | Path, settings: Sequence[str] = ()) -> Run:
    """Read, place, audit and split a cohort as `lumbar book` would, and share its work with that command.

    Parameters
    ----------
    data : the cohort's folder
    params : the parameter file that declares it, or a preset. None gives the defaults, and RSNA's layout
    out : a run folder, which keeps the points and the volumes
    settings : changes to the parameters, such as `training.epochs=10`
    """
    run = Run(load_params(params, settings), Path(out), Path(data))
    open_folder(run.out)
    _ = run.dataset  # so that a bad sheet stops here
    return run


def _task(cohort: Run, conditions: str | Sequence[str], fold: int | None, recipe: TrainingParams, stacks: bool) -> Task:
    dataset = cohort.dataset
    names = tuple(map(condition_name, [conditions] if isinstance(conditions, str) else conditions))
    usable = list(dataset.audit.usable.condition.unique())
    for name in names:
        if name not in usable:
            raise InputError(f"The cohort has no usable finding of {name!r}. {suggestion(name, usable)}")
    if len({(dataset.conditions()[name].grade_names, dataset.conditions()[name].sequence) for name in names}) != 1:
        raise InputError("Name one condition, or several that share their scale and sequence.")
    if fold not in dataset.folds:
        raise InputError(f"fold is {fold}, but this cohort has the folds {dataset.folds}. Pass one of those.")
    return make_task(dataset, names, split_column(0, fold), recipe, LABELS, whole_stacks=stacks)


class FindingImages(torch.utils.data.Dataset):
    """The findings of one part of a split, each as an image and its 0-based grade.

    An image is (planes, input_px, input_px) floats, normalised by ImageNet's mean and SD. Right-sided findings are
    mirrored if `training.mirror` is set. With `planes: fused` the two views follow one another along the first axis.

    Parameters
    ----------
    cohort : from `open_cohort`. Its `training.inputs` chooses paper 1's crop, or 1, 3 or 5 planes in millimetres
    conditions : one name, or several of one scale
    part : `train`, `validation`, `test` or, with folds, `external`
    fold : from 0, if the cohort has folds
    augment : whether to shift, turn and scale each image at random. By default only training images are

    Attributes
    ----------
    findings : `study_id, condition, level, patient_id, label, split`, in the order of the images
    grade_names : from the lowest grade up
    """

    def __init__(
        self,
        cohort: Run,
        conditions: str | Sequence[str],
        part: str = "train",
        fold: int | None = None,
        augment: bool | None = None,
    ) -> None:
        if part not in (*PARTS, EXTERNAL):
            raise InputError(f"unknown part {part!r}. {suggestion(part, (*PARTS, EXTERNAL))}")
        self._recipe = cohort.params.training
        self._augment = part == "train" and self._recipe.augment if augment is None else augment
        task = _task(cohort, conditions, fold, self._recipe, stacks=False)
        data = load_split(task, part, self._recipe.mirror, torch.device("cpu"))
        self._stored, self._labels = data.images, data.label
        self.findings = data.findings.drop(columns=["crop", "annotated"], errors="ignore")
        self.grade_names = task.conditions[0].grade_names

    def __len__(self) -> int:
        return len(self.findings)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        distortion = random_distortion(1, torch.device("cpu")) if self._augment else None
        views = [render(view[index][None], self._recipe, distortion)[0] for view in self._stored]
        return torch.cat(views), self._labels[index]


def train_model(cohort: Run, model: str | MakeEncoder, conditions: str | Sequence[str], **config: Any) -> Predictions:
    """Train one model in this process with the cohort's `training` parameters, and return what it predicts.

    That is the validation and test findings. With folds it is trained once for each, and that is every finding as its
    own fold's model predicts it. Nothing is saved; `lumbar book` does that, on many workers.

    Parameters
    ----------
    model : a timm name, a family, or a class or function that gives a module from (N, C, H, W) images to (N, D)
        features. It is called with `channels` and `input_px` if it takes them
    conditions : one name, or several of one scale
    config : such as `lr`, `batch_size` or `variant`; see the search spaces in the manual
    """
    if isinstance(model, torch.nn.Module):
        raise InputError("Pass the model's class, or a function that makes it, so that each training starts anew.")
    make_encoder = None if isinstance(model, str) else model
    family = model if isinstance(model, str) else getattr(model, "__name__", "model")
    configuration = validated(Config, USUAL_BLOCK | config | {"family": family}, "train_model")
    device, tables = training_device(), []
    for fold in cohort.dataset.folds:
        task = _task(cohort, conditions, fold, cohort.params.training, stacks=is_cross_level(family))
        recipe = cohort.params.training.specialise(task.conditions[0])
        if not task.trainable or "test" not in set(task.findings.split):
            raise InputError("There are too few patients for training, validation and test. Add studies.")
        train, validation, test = (load_split(task, part, recipe.mirror, device) for part in PARTS)
        start = partial(Network, configuration, recipe, task.n_grades, make_encoder)
        network = fit(
            configuration, recipe, train, validation, task.n_grades, 1000 * cohort.params.seed + 1, start=start
        ).network

        logits = predict_logits(network, validation, recipe)
        readout = Readout.fitted(logits, validation.findings.label.to_numpy(), recipe)
        if fold is None:
            tables.append(readout.table(validation.findings, logits))
        tables.append(predict_table(network, test, recipe, readout))
    table = pd.concat(tables).assign(model=family_title(family), run=0)
    if cohort.synthetic:
        table["data"] = "synthetic"
    return as_predictions(in_usual_order(table), task.conditions[0].grade_names)
