import numpy as np
import pandas as pd
import pytest

from lumbarlib.anatomy import LEVELS
from lumbarlib.grading.point_comparison import compute_point_errors
from lumbarlib.localisation.chain import best_chain


def spine_maps():
    maps = np.zeros((5, 80, 48))
    for level in range(5):
        maps[level, 10 + 9 * level, 31] = 1
    return maps


def test_levels_stay_in_order_even_where_one_map_peaks_elsewhere():
    maps = spine_maps()
    maps[2, 28, 31], maps[2, 70, 31] = 0.3, 0.7
    chain = best_chain(maps)
    assert chain.points_mm == pytest.approx(np.array([[126, 42 + 36 * level] for level in range(5)]), abs=1e-3)
    assert chain.confidence == pytest.approx([1, 1, 0.3, 1, 1], abs=1e-3)


def test_a_spine_torn_between_two_numberings_gets_one_of_them_whole():
    lower_share = np.array([0.6, 0.6, 0.45, 0.45, 0.6])[:, None, None]
    chain = best_chain((1 - lower_share) * spine_maps() + lower_share * np.roll(spine_maps(), 9, axis=1))
    assert chain.points_mm[:, 1] == pytest.approx([78 + 36 * level for level in range(5)])


def test_shift_probability_is_the_mass_of_the_other_numbering():
    assert not best_chain(spine_maps()).shift_probability.any()
    chain = best_chain(0.97 * spine_maps() + 0.03 * np.roll(spine_maps(), -9, axis=1))  # S1 is taken for L5
    assert chain.shift_probability == pytest.approx([0.03, 0.03, 0.03, 0.03, 0])


def test_a_level_out_of_view_has_no_point():
    maps = spine_maps()
    maps[:2] *= 0.01
    chain = best_chain(maps)
    assert np.isnan(chain.points_mm[:, 0]).tolist() == [True, True, False, False, False]
    assert chain.confidence == pytest.approx([0, 0, 1, 1, 1])


def test_wrong_levels_and_missing_points_are_not_hits():
    marked = pd.DataFrame(
        {"study_id": "1", "condition": "c", "level": LEVELS, "x_mm": 0, "y_mm": 0, "z_mm": range(0, 175, 35)}
    )
    automatic = marked.assign(
        z_mm=marked.z_mm + np.array([1, 34, 6, 0, 0]), confidence=1, problem=["", "", "", "not found", ""]
    )
    errors = compute_point_errors(automatic.assign(level_flagged=False), marked)
    assert errors.error_mm.tolist() == [1, 34, 6, 0, 0]
    assert errors.wrong_level.tolist() == [False, True, False, False, False]
    assert errors.hit.tolist() == [True, False, False, False, True]
