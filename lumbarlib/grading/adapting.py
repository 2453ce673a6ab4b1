"""Carry a bundle to a new cohort: calibrate its sets there, and perhaps first train its classifiers further."""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from lumbarlib.anatomy import AXIAL_T2, Condition
from lumbarlib.conformal import DEFAULT_METHOD
from lumbarlib.data.cohort import Cohort
from lumbarlib.data.labels import FINDING
from lumbarlib.data.splits import draw_splits, split_column
from lumbarlib.errors import InputError
from lumbarlib.grading.bundle import Bundle, Models
from lumbarlib.grading.card import AUTOMATIC, calibrated_sets, measured, model_card
from lumbarlib.grading.classifier import Classifier, Volumes, VolumesByTarget, joined
from lumbarlib.grading.grade import require_real_weights
from lumbarlib.imaging.study import open_study
from lumbarlib.parallel import progress
from lumbarlib.params import Params
from lumbarlib.predictions import Predictions
from lumbarlib.predictions.ensemble import mean_of
from lumbarlib.predictions.own import by_scale
from lumbarlib.training.devices import training_device
from lumbarlib.training.inference import predict_logits
from lumbarlib.training.loop import Diverged, fit
from lumbarlib.training.outputs import Readout

BEFORE, AFTER = "Before", "After"
_SHARE_OF_RATE = 0.25  # of the learning rate that a classifier was first trained with


@dataclass(frozen=True)
class Adapted:
    """The new bundle, and for each scale the predictions of the old and the new one on the patients that calibrate.

    `left_out` has the `study_id, condition, level, problem` of each labelled finding that could not be graded.
    """

    bundle: Bundle
    before: list[Predictions]
    after: list[Predictions]
    left_out: pd.DataFrame


def _shared_conditions(bundle: Bundle, cohort: Cohort, labels: pd.DataFrame) -> dict[str, Condition]:
    """The bundle's conditions that the cohort has grades of."""
    trained = list(dict.fromkeys(name for model in bundle.models.classifiers for name in model.names))
    shared = {name: bundle.conditions[name] for name in trained if name in set(labels.condition)}
    if not shared:
        raise InputError(
            f"The bundle grades {', '.join(trained)}, and the cohort has {', '.join(labels.condition.unique())}. "
            "Declare the cohort's conditions under the bundle's names."
        )
    for name, condition in shared.items():
        theirs = cohort.conditions[name].grade_names
        if theirs != condition.grade_names:
            raise InputError(
                f"{name}: the bundle's scale is {', '.join(condition.grade_names)}, and the cohort's is "
                f"{', '.join(theirs)}. Declare the cohort's codes with the bundle's names, as in 0|1=Normal/Mild."
            )
    return shared


def _with_cohort_sequences(bundle: Bundle, cohort: Cohort) -> Bundle:
    """The bundle, grading each condition on the sequence that the cohort declares for it, such as T2 in place of T1."""
    conditions = dict(bundle.conditions)
    for name in conditions.keys() & cohort.conditions.keys():
        trained_on, declared = conditions[name].sequence, cohort.conditions[name].sequence
        if (trained_on == AXIAL_T2) != (declared == AXIAL_T2):
            raise InputError(
                f"{name}: the bundle grades it on the {trained_on}, and the cohort declares the {declared}, which is "
                "another plane. Declare a sequence of the bundle's plane, or train a new bundle with `lumbar book`."
            )
        conditions[name] = replace(conditions[name], sequence=declared)
    localiser = copy.copy(bundle.models.localiser)
    localiser.conditions = conditions
    classifiers = [
        replace(model, conditions=tuple(conditions[name] for name in model.names))
        for model in bundle.models.classifiers
    ]
    return replace(bundle, models=Models(localiser, classifiers))


def _of_part(volumes: Volumes, part: str) -> Volumes:
    return volumes.select(np.flatnonzero(volumes.findings.split == part))


def _cut_cohort(
    bundle: Bundle, cohort: Cohort, labels: pd.DataFrame, allow_synthetic: bool
) -> tuple[VolumesByTarget, pd.DataFrame, bool]:
    """The volumes of each target at the bundle's own points, the findings without one, and whether all is synthetic."""
    parts, problems, synthetic = [], [], []
    with progress(labels.study_id.nunique(), "Finding the levels", "study") as bar:
        for study_id, own in labels.groupby("study_id"):
            bar.update()
            try:
                with open_study(cohort.study_folder(study_id)) as study:
                    synthetic.append(study.synthetic)
                    found = bundle.models.locate(study).merge(own)
                    parts.append(bundle.models.cut(study, found))
            except InputError as error:
                found = own.assign(problem=str(error).removeprefix(f"{cohort.study_folder(study_id)}: "))
            problems.append(found.loc[found.problem != "", [*FINDING, "problem"]])
            require_real_weights(bundle, all(synthetic[-1:]), allow_synthetic)
    left_out = pd.concat(problems)
    if len(left_out) == len(labels):
        raise InputError(f"{cohort.root}: nothing could be graded. The usual reason was: {left_out.problem.mode()[0]}.")
    return joined(parts), left_out, all(synthetic)


def _fine_tuned(model: Classifier, volumes: Volumes, params: Params, seed: int) -> Classifier:
    """Its inputs and loss stay as they were. The parameters give the epochs, and the metric that picks the best."""
    train, validation = _of_part(volumes, "train"), _of_part(volumes, "validation")
    if train.findings.empty or validation.findings.empty:
        raise InputError(f"{', '.join(model.names)}: too few patients to fine-tune on. Leave out --fine-tune.")
    schedule = params.training.model_dump(include={"epochs", "patience", "select_on"})
    recipe = model.recipe.model_copy(update=schedule)
    config = model.config.model_copy(update={"lr": _SHARE_OF_RATE * model.config.lr})
    learning, judging = (model.resident(part, training_device()) for part in (train, validation))
    try:
        trained = fit(
            config, recipe, learning, judging, model.network.n_grades, seed, start=lambda: copy.deepcopy(model.network)
        )
    except Diverged as error:
        raise InputError(
            f"{', '.join(model.names)}: fine-tuning diverged, as {error}. Leave out --fine-tune."
        ) from None
    logits = predict_logits(trained.network, judging, recipe)
    readout = Readout.fitted(logits, validation.findings.label.to_numpy(), recipe)
    return replace(model, readout=readout, network=trained.network.cpu())


def _on_test(classifiers: list[Classifier], volumes: VolumesByTarget, name: str) -> pd.DataFrame:
    tables = [model.predict(_of_part(volumes[model.names], "test"), training_device()) for model in classifiers]
    return mean_of(pd.concat(tables)).assign(model=name, run=0)


def adapt(
    bundle: Bundle,
    cohort: Cohort,
    params: Params,
    fine_tune: bool = False,
    method: str = DEFAULT_METHOD,
    alpha: float = 0.1,
    allow_synthetic: bool = False,
) -> Adapted:
    """Grade a labelled cohort as `lumbar grade` would, and make a bundle whose sets are calibrated on it.

    Without `fine_tune` every patient calibrates. With it the patients are split as `params.split` says, and only the
    test patients do. Conditions of which the cohort has no grades are not graded by the new bundle, and the others
    are graded on the sequence that the cohort declares.
    """
    torch.set_num_threads(params.runner.threads)
    labels, bundle = cohort.gradable, _with_cohort_sequences(bundle, cohort)
    conditions = _shared_conditions(bundle, cohort, labels)
    labels = labels[labels.condition.isin(conditions)].drop(columns="fold", errors="ignore")
    parts = "test"
    if fine_tune:
        splits = draw_splits(labels, params.split.model_copy(update={"folds": None}), repeats=1, seed=params.seed)
        parts = labels.study_id.map(splits.set_index("study_id")[split_column(0)])
    labels = labels.assign(split=parts)[[*FINDING, "patient_id", "label", "split"]]

    volumes, left_out, synthetic = _cut_cohort(bundle, cohort, labels, allow_synthetic)
    old = new = [model for model in bundle.models.classifiers if len(volumes[model.names].findings)]
    if fine_tune:
        new = [_fine_tuned(model, volumes[model.names], params, params.seed + i) for i, model in enumerate(old)]
    if not any((found.findings.split == "test").any() for found in volumes.values()):
        raise InputError("No patient is left to calibrate on. Add patients, or leave out --fine-tune.")
    before_rows = _on_test(old, volumes, BEFORE)
    after_rows = _on_test(new, volumes, AFTER) if fine_tune else before_rows.assign(model=AFTER)
    before, after = by_scale(before_rows, conditions), by_scale(after_rows, conditions)

    card = model_card(
        figures={AUTOMATIC: [measured(one, alpha, method) for one in after]},
        studies=labels.groupby("split").study_id.nunique().to_dict(),
        synthetic=bundle.card["synthetic"] or synthetic,
        notes=[
            f"{'Fine-tuned and calibrated' if fine_tune else 'Calibrated'} on a new cohort, which the figures are of."
        ],
    )
    adapted = Bundle(Models(bundle.models.localiser, new), calibrated_sets(after, alpha, method), card)
    return Adapted(adapted, before, after, left_out)
