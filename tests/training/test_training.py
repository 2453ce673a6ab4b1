from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch

from lumbarlib.anatomy import CANAL, CONDITIONS
from lumbarlib.data import rsna
from lumbarlib.metrics.calibration import softmax
from lumbarlib.models import encoders
from lumbarlib.models.network import Network
from lumbarlib.models.spec import Config
from lumbarlib.params import TrainingParams, load_params
from lumbarlib.training import gradient
from lumbarlib.training.inference import predict_logits
from lumbarlib.training.loop import fit, rate_factor, validation_scores
from lumbarlib.training.outputs import Readout, grading_logits
from lumbarlib.training.resident import load_split
from lumbarlib.training.robustness import disturber
from lumbarlib.training.stopping import kept_epoch, out_of_patience
from lumbarlib.training.task import make_task, targets
from lumbarlib.training.views import render, undistorted

CPU = torch.device("cpu")
_, FORAMINA, RECESSES = targets(list(CONDITIONS.values()), mirror=True)
SMALL = TrainingParams(epochs=12, patience=12, input_px=32, field_mm=28, test_time_augmentation=False)


def parts(dataset, conditions, recipe, labels=rsna.LABELS):
    task = make_task(dataset, conditions, "search", recipe, labels, False)
    return task, *(load_split(task, part, recipe.mirror, CPU) for part in ("train", "validation", "test"))


@pytest.mark.parametrize("family", ["convnext", "efficientnet"])  # the second averages batch norm's statistics too
def test_it_learns_the_phantom_repeatably_and_keeps_its_best_epoch(dataset, family):
    _, train, validation, test = parts(dataset, FORAMINA, SMALL)
    config = Config(family=family, variant="micro", lr=4e-3, batch_size=6, head_depth=1)
    trained = fit(config, SMALL, train, validation, 3, seed=0)
    scores = [validation_scores(predict_logits(trained.network, d, SMALL), d.label.numpy()) for d in (validation, test)]
    assert scores[0]["qwk"] == max(epoch["qwk"] for epoch in trained.curve)
    assert scores[1]["qwk"] > 0.5
    assert fit(config, SMALL, train, validation, 3, 0, lambda curve: len(curve) == 2).curve == trained.curve[:2]


def test_a_batch_in_pieces_trains_as_the_whole_batch_does(dataset, monkeypatch):
    recipe = SMALL.model_copy(update={"epochs": 2, "augment": False})
    config, losses = Config(family="convnext3d", variant="micro", optimizer="sgd", lr=0.05, head_depth=1), []
    train = load_split(make_task(dataset, RECESSES, "search", recipe, rsna.LABELS, True), "train", True, CPU)
    for stacks in (7, 1000):
        monkeypatch.setattr(gradient, "STACKS_IN_A_PIECE", stacks)
        losses.append([epoch["train_loss"] for epoch in fit(config, recipe, train, train, 3, 0).curve])
    assert losses[0] == pytest.approx(losses[1], rel=1e-4)
    assert losses[0][1] != pytest.approx(losses[0][0], rel=1e-2)


def test_fusion_with_four_grades_survives_a_missing_plane(dataset):
    recipe = SMALL.model_copy(update={"planes": "fused", "epochs": 1, "test_time_augmentation": True})
    task, train, validation, _ = parts(dataset, (CANAL,), recipe, rsna.FOUR_GRADE_LABELS)
    network = fit(
        Config(family="vit", variant="micro", lr=1e-3, optimizer="sgd"), recipe, train, validation, task.n_grades, 0
    ).network
    validation.present[1] = 0
    without = predict_logits(network, validation, recipe)
    validation.images[1] = 255
    assert without.shape[1] == 4
    assert np.array_equal(predict_logits(network, validation, recipe), without)


def test_a_study_gets_the_same_alone_with_its_views_in_one_pass_as_among_others(dataset):
    recipe = TrainingParams(input_px=32, context=True, planes="fused")
    task, train, *_ = parts(dataset, RECESSES, recipe)
    network = Network(Config(family="convnext", variant="micro", lr=1e-3), recipe, 3)
    first = train.findings.study_id[0]
    alone = load_split(replace(task, findings=task.findings[task.findings.study_id == first]), "train", True, CPU)
    among_others = predict_logits(network, train, recipe)[train.findings.study_id == first]
    assert predict_logits(network, alone, recipe) == pytest.approx(among_others, abs=1e-5)


@pytest.mark.parametrize(("inputs", "seen"), [("slice", 1), ("adjacent", 3), ("volume", 5)])
def test_planes_are_interpolated_and_repeat_past_the_last(inputs, seen):
    greys, shifts = np.array([10, 50, 60, 200, 250]), torch.tensor([-2.5, -1, -0.25, 0, 0.6, 1.5])
    stored = torch.tensor(greys, dtype=torch.uint8).view(1, 5, 1, 1).expand(len(shifts), 5, 96, 96)
    moved = replace(undistorted(len(shifts), CPU), shift_planes=shifts)
    found = (render(stored, TrainingParams(inputs=inputs), moved).mean((2, 3)) * 0.226 + 0.449) * 255
    wanted = np.arange(seen) + (5 - seen) / 2 + shifts.numpy()[:, None]
    assert found.numpy() == pytest.approx(np.interp(wanted, range(5), greys), abs=0.01)


def test_a_frozen_stem_is_one_with_imagenet_weights_and_leaves_other_jobs_keys_alone(monkeypatch):
    from_timm = encoders._from_timm
    monkeypatch.setattr(encoders, "with_imagenet_weights", lambda *given: from_timm(*given, pretrained=False))

    def frozen(variant, **options):
        network = Network(Config(family="convnext", variant=variant, lr=1e-3), TrainingParams(**options), 3)
        return {
            name.rsplit(".", name.count(".") - 2)[0] for name, p in network.named_parameters() if not p.requires_grad
        }

    assert frozen("convnext_atto", frozen_stem=True) == {"encoder.stem.0", "encoder.stem.1", "encoder.stages.0"}
    assert frozen("convnext_atto", frozen_stem=True, pretrained=False) == frozen("micro", frozen_stem=True) == set()
    assert TrainingParams(frozen_stem=True).key().keys() - TrainingParams().key().keys() == {"frozen_stem"}


@pytest.mark.parametrize("conditions", [FORAMINA, RECESSES])
def test_mirroring_makes_right_look_like_left(dataset, conditions):
    def gap(mirror):
        _, train, *_ = parts(dataset, conditions, SMALL.model_copy(update={"mirror": mirror}))
        left, right = (
            train.images[0][(train.findings.condition == name).to_numpy().copy()].float().mean(0) for name in conditions
        )
        return (left - right).abs().mean()

    assert gap(True) < gap(False) / 3


def test_cross_level_tasks_drop_incomplete_stacks_and_2d_ones_keep_them(dataset):
    sizes = [
        make_task(dataset, (CANAL,), "search", SMALL, rsna.LABELS, whole).findings.groupby("study_id").size()
        for whole in (False, True)
    ]
    assert (sizes[0].min(), sizes[1].min()) == (4, 5)


def test_a_displacement_moves_the_view_by_that_many_millimetres():
    stored = torch.zeros(8, 5, 96, 96, dtype=torch.uint8)
    stored[:, 2, 46:50, 46:50] = 255
    recipe = TrainingParams(inputs="slice", field_mm=32)
    spot = render(stored, recipe, disturber("displacement_mm", 3.0, CPU)(8))[:, 0]
    spot, position_mm = spot - spot.min(), (torch.arange(64) - 31.5) / 2
    x, y = ((spot.sum(axis) * position_mm).sum(1) / spot.sum((1, 2)) for axis in (1, 2))
    assert torch.hypot(x, y).tolist() == pytest.approx([3] * 8, abs=0.05)
    assert render(stored, recipe, disturber("displacement_slices", 1.0, CPU)(8)).std() < 1e-6


def test_without_patience_the_last_epoch_is_kept():
    curve, recipe = [{"qwk": value} for value in (0.9, *[0.1] * 20)], TrainingParams(patience=None)
    assert (kept_epoch(curve, recipe), out_of_patience(curve, recipe)) == (20, False)


def test_the_papers_schedule_and_patience():
    recipe = load_params("paper").training
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 50)
    for epoch in range(50):
        assert rate_factor(7 * epoch + 3, 7, recipe) == pytest.approx(schedule.get_last_lr()[0])
        optimizer.step()
        schedule.step()
    curve = [{"accuracy": value} for value in (0.5, 0.7, 0.7, 0.6, 0.6, 0.6, 0.7)]
    assert (kept_epoch(curve, recipe), out_of_patience(curve[:6], recipe), out_of_patience(curve, recipe)) == (
        1,
        False,
        True,
    )


def test_class_weights_are_divided_out_for_readers_and_kept_for_the_score(make_table):
    table = make_table(300, split="test", patient_id=0)
    p = table[["p0", "p1", "p2"]].to_numpy()
    labels = (np.random.default_rng(1).random((len(p), 1)) > p.cumsum(axis=1)).sum(axis=1)
    logits = np.log(p * [1, 2, 4])  # what the weighted loss is minimised by
    found = Readout.fitted(logits, labels, TrainingParams()).table(table, logits)
    assert found[["p0", "p1", "p2"]].to_numpy() == pytest.approx(p, abs=0.02)
    assert found.filter(like="weighted_").to_numpy() == pytest.approx(softmax(logits), abs=0.02)


def test_one_posterior_gets_one_readout_with_or_without_class_weights(make_table):
    table = make_table(100, split="test", patient_id=0)
    logits, found = np.log(table[["p0", "p1", "p2"]].to_numpy()), {}
    for readout, weighted in product(("calibrated", "plain"), (True, False)):
        recipe = TrainingParams(class_weights=weighted, readout=readout)
        outputs = logits + np.log([1, 2, 4]) * weighted
        found[readout, weighted] = Readout.fitted(outputs, table.label.to_numpy(), recipe).table(table, outputs)
        assert grading_logits(outputs, recipe) - logits == pytest.approx(
            np.log([1, 2, 4]) * np.full_like(logits, readout != "plain")
        )
    for readout in ("calibrated", "plain"):
        pd.testing.assert_frame_equal(found[readout, True], found[readout, False], atol=1e-4)
    assert list(found["plain", False].predicted) == list(logits.argmax(axis=1))


def test_named_class_weights_are_divided_out_and_must_fit_the_scale(make_table):
    table = make_table(20, split="test", patient_id=0)
    p = table[["p0", "p1", "p2"]].to_numpy()
    recipe, logits = TrainingParams(class_weights=[1, 4, 16], readout="plain"), np.log(p * [1, 4, 16])
    found = Readout.fitted(logits, table.label.to_numpy(), recipe).table(table, logits)
    assert found[["p0", "p1", "p2"]].to_numpy() == pytest.approx(p)
    with pytest.raises(ValueError, match="has 3 weights, but the scale has 4 grades"):
        grading_logits(np.zeros((1, 4)), recipe)


def test_noise_has_its_nominal_size_and_stays_on_the_anatomy_in_every_view():
    recipe, cpu = TrainingParams(input_px=32, field_mm=27), torch.device("cpu")
    grey = torch.full((50, 5, 96, 96), 128, dtype=torch.uint8)
    disturb = disturber("noise", 0.2, cpu)
    base = disturb(len(grey))
    moved = replace(base, shift_mm=base.shift_mm + torch.tensor([2 * 27 / 32, 0]))  # by two pixels
    first, second, next_batch = (
        (render(grey, recipe, d) - render(grey, recipe)) * 0.226 for d in (base, moved, disturb(50))
    )
    assert first.std().item() == pytest.approx(0.2, rel=0.02)
    assert torch.allclose(first[..., 2:], second[..., :-2], atol=1e-4)
    assert abs(np.corrcoef(first.flatten(), next_batch.flatten())[0, 1]) < 0.02
