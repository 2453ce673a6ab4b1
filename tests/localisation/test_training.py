"""Training the level finder and the refiner."""

import nbformat
import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from lumbarlib.anatomy import CONDITIONS, LEVELS, XYZ
from lumbarlib.localisation import descent
from lumbarlib.localisation.augmentation import random_view
from lumbarlib.localisation.descent import Schedule
from lumbarlib.localisation.examples import Example, phantom_example, read_marked_pictures
from lumbarlib.localisation.finder import CELL_PX, load_finder, shipped_finder
from lumbarlib.localisation.fine_tuning import compute_median_offsets_mm
from lumbarlib.localisation.measuring import measure
from lumbarlib.localisation.refiner import PointRefiner, fit_refiner
from lumbarlib.sources import NOTEBOOKS


@pytest.fixture
def pictures(tmp_path):
    rows = []
    for index, source in enumerate(["sudirman", "sudirman", "spider_space", "spider", "spider"]):
        example = phantom_example(1000 + index)
        Image.fromarray(example.grey).save(tmp_path / f"{index}.png")
        for level, point_mm in zip(LEVELS, example.points_mm, strict=True):
            rows.append((source, index, f"T{index % 2 + 1}", f"{index}.png", level, *point_mm / example.pixel_mm - 0.5))
    table = pd.DataFrame(rows, columns=["source", "patient", "sequence", "file", "level", "x", "y"])
    table[::-1].to_csv(tmp_path / "points.csv", index=False)
    return tmp_path


def test_targets_move_with_the_picture(monkeypatch):
    for name in ("_other_contrast", "_scanned"):
        monkeypatch.setattr(f"lumbarlib.localisation.augmentation.{name}", lambda grey: grey)
    points_mm = np.array([[150, 80 + 35 * level] for level in range(5)], float)
    down, back = np.indices((300, 300)) + 0.5
    spot = 255 * np.exp(-((back - 150) ** 2 + (down - 150) ** 2) / 72)  # at L3/L4
    example, blank = Example(spot.astype(np.uint8), 1.0, points_mm), Example(np.zeros((9, 9), np.uint8), 1.0, points_mm)
    torch.manual_seed(0)
    views = [random_view(example, blank) for _ in range(40)]
    seen = [view for view in views if not view.out_of_view[2]]
    assert 20 < len(seen) < 40
    for view in seen:
        assert view.in_cell.sum(dim=(1, 2)) + view.out_of_view == pytest.approx(np.ones(5))
        brightest = np.unravel_index(view.grey[0].argmax().item(), view.grey[0].shape)
        target = np.unravel_index(view.in_cell[2].argmax().item(), view.in_cell[2].shape)
        assert np.abs(np.array(target) * CELL_PX + 0.5 - brightest).max() <= 2.5
    assert random_view(example, blank, lumbar=False).out_of_view.all()


def test_an_interrupted_training_ends_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(descent, "_STEPS_BETWEEN_CHECKPOINTS", 3)
    volumes = np.random.default_rng(0).integers(256, size=(8, 5, 96, 96), dtype=np.uint8)
    conditions = [CONDITIONS["spinal_canal_stenosis"]] * len(volumes)

    def train(checkpoint, stop_at=None):
        torch.manual_seed(0)
        refiner, steps = PointRefiner(2, {conditions[0].name: 0}), []

        def count(*_):
            steps.append(1)
            if len(steps) == stop_at:
                raise KeyboardInterrupt

        refiner.register_forward_hook(count)
        fit_refiner(refiner, volumes, conditions, Schedule(8, 1e-2, 0), tmp_path / checkpoint)
        return refiner.state_dict(), len(steps)

    whole, _ = train("whole")
    with pytest.raises(KeyboardInterrupt):
        train("broken", stop_at=5)
    resumed, steps_after = train("broken")
    assert steps_after == 5
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)


def test_offsets_are_learnt_without_canal_points():
    left, right = (name for name, condition in CONDITIONS.items() if condition.site == "foramen")
    rows = [(study, name, "L4/L5", study + x, 50, 9) for study in range(3) for name, x in ((left, 20), (right, -20))]
    offsets_mm = compute_median_offsets_mm(
        pd.DataFrame(rows, columns=["study_id", "condition", "level", *XYZ]), CONDITIONS
    )
    assert offsets_mm[1:3, 3] == pytest.approx(np.array([[20, 3, 5], [-20, 3, 5]]))
    assert np.isfinite(offsets_mm).sum() == 6


def test_measuring_counts_a_disc_only_at_its_own_mark(pictures):
    picture = read_marked_pictures(pictures)[0]
    assert measure(shipped_finder(), [picture]).named.all()
    picture.points_px[1:] = picture.points_px[:-1].copy()
    picture.points_px[0, 1] -= 25
    assert not measure(shipped_finder(), [picture]).named.any()


def test_the_notebook_trains_saves_and_measures_a_finder(pictures, execute, tmp_path):
    settings = {"pictures": str(pictures), "out": str(tmp_path), "phantoms": 2, "steps": 3, "pretrained": False}
    execute(NOTEBOOKS / "level_finder.ipynb", tmp_path / "out.ipynb", settings)
    (weights,) = tmp_path.glob("*/level_finder.safetensors")
    assert load_finder(weights).bn1.num_batches_tracked == 3
    assert "wrong_without_review" in str(nbformat.read(tmp_path / "out.ipynb", 4).cells[-5].outputs)
