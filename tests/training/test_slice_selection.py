"""Attention over acquired slices, on volumes in which exactly one slice shows the finding."""

import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import CANAL, CONDITIONS, LEVELS
from lumbarlib.models.spec import Config
from lumbarlib.params import TrainingParams
from lumbarlib.training.devices import CPU
from lumbarlib.training.inference import predict_table
from lumbarlib.training.loop import fit
from lumbarlib.training.outputs import Readout
from lumbarlib.training.resident import make_resident
from lumbarlib.training.task import view_planes

FORAMINA = [condition for condition in CONDITIONS.values() if condition.site == "foramen"]
RECIPE = TrainingParams(
    inputs="slice", slices=3, input_px=32, epochs=8, patience=None, class_weights=False, test_time_augmentation=False
)


def make_volumes(seed, study_count, annotated, displaced):
    """The finding is a bright disc whose radius gives the grade. Other slices have dark discs of random radii."""
    rng = np.random.default_rng(seed)
    keys = pd.MultiIndex.from_product([range(study_count), [c.name for c in FORAMINA], LEVELS])
    findings = keys.to_frame(False, ["study_id", "condition", "level"])
    grades = rng.integers(2, size=(len(findings), 5))
    offsets = rng.integers(-1, 2, len(findings)) * displaced
    is_finding = np.arange(-2, 3) == offsets[:, None]
    inside = np.hypot(*(np.indices((96, 96)) - 47.5)) < (10 + 12 * grades)[..., None, None]
    pixels = np.where(inside, np.where(is_finding, 240, 20)[..., None, None], 120).astype(np.uint8)
    findings = findings.assign(label=grades[is_finding], annotated=annotated)
    return make_resident(findings, [(pixels, False)], np.ones((1, len(findings))), FORAMINA, CPU), offsets


@pytest.fixture(scope="module", params=[True, False], ids=["annotated", "unannotated"])
def network(request):
    train, _ = make_volumes(0, 12, annotated=request.param, displaced=not request.param)
    config = Config(family="convnext", variant="micro", lr=4e-3, batch_size=4, head_depth=1)
    return fit(config, RECIPE, train, train, 2, seed=0).network


def test_attention_selects_the_slice_with_the_finding_on_both_sides(network):
    test, offsets = make_volumes(1, 10, annotated=False, displaced=True)
    table = predict_table(network, test, RECIPE, Readout(None, False))
    assert (table.slice_offset == offsets).groupby(table.condition).mean().min() > 0.9
    assert (table.predicted == table.label).mean() > 0.9


def test_annotated_point_is_graded_on_its_slice_also_in_a_mixed_batch(network):
    annotated = np.arange(20) % 2 == 0
    mixed, alone = (
        predict_table(network, make_volumes(2, 2, flags, displaced=True)[0], RECIPE, Readout(None, False))
        for flags in (annotated, True)
    )
    assert not mixed.slice_offset[annotated].any()
    assert mixed.slice_offset[~annotated].any()
    assert mixed.p1[annotated].to_numpy() == pytest.approx(alone.p1[annotated].to_numpy(), abs=1e-5)


def test_slices_apply_only_to_lateral_sagittal_conditions():
    kinds = {condition.code: view_planes(condition, RECIPE)[0][0] for condition in CONDITIONS.values()}
    assert kinds == {"SCS": "own", "LFN": "native", "RFN": "native", "LSS": "own", "RSS": "own"}
    assert "slices" not in RECIPE.specialise(CONDITIONS[CANAL]).key()  # so that stored jobs keep their hashes
    fused = RECIPE.model_copy(update={"planes": "fused"})
    assert view_planes(FORAMINA[0], fused) == [("own", False), ("other", True)]
