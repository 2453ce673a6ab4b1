"""From the finder's five maps to five points that follow one another down a spine."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import ndimage

from lumbarlib.localisation.finder import CELL_MM

_CANDIDATES = 4  # places tried for each level, besides "not in view"
_NEAR_CELLS = 2  # a place gathers the probability within this many cells
_GAP_MM = (17, 56)  # between neighbouring levels
_LEAST_PROBABILITY = 1e-4


@dataclass(frozen=True)
class Chain:
    """(5, 2) millimetres right of and below a picture's top left corner, and the probability of each.

    A level that is not in view has NaN and 0. `in_view` is the probability that a level is anywhere in the picture,
    which stays high when the finder is torn between two numberings. `shift_probability` is the probability that a
    level's point is the disc of the level above or below it.
    """

    points_mm: np.ndarray
    confidence: np.ndarray
    in_view: np.ndarray
    shift_probability: np.ndarray


def _candidates(probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A map's strongest peaks, followed by "not in view": their centres in millimetres, and their probabilities."""
    left, side = np.pad(probability.astype(float), _NEAR_CELLS) + 1e-30, 2 * _NEAR_CELLS + 1
    points_mm, masses = [], []
    for _ in range(_CANDIDATES):
        top, front = np.unravel_index(
            left[_NEAR_CELLS:-_NEAR_CELLS, _NEAR_CELLS:-_NEAR_CELLS].argmax(), probability.shape
        )
        window = left[top : top + side, front : front + side]
        row, column = ndimage.center_of_mass(window)
        points_mm.append((np.array([front + column, top + row]) - _NEAR_CELLS + 0.5) * CELL_MM)
        masses.append(window.sum())
        window[:] = 1e-40
    return np.array([*points_mm, [np.nan, np.nan]]), np.array([*masses, max(1 - probability.sum(), 0)])


def _compute_shift_probability(maps: np.ndarray, points_mm: np.ndarray) -> np.ndarray:
    """(5,): the mass that the (5, rows, columns) maps of the two adjacent levels have at each of (5, 2) points."""
    probability = np.zeros(len(maps))
    for level in np.flatnonzero(np.isfinite(points_mm[:, 0])):
        column, row = (points_mm[level] // CELL_MM).astype(int)
        rows = slice(max(row - _NEAR_CELLS, 0), row + _NEAR_CELLS + 1)
        columns = slice(max(column - _NEAR_CELLS, 0), column + _NEAR_CELLS + 1)
        adjacent_levels = [other for other in (level - 1, level + 1) if 0 <= other < len(maps)]
        probability[level] = maps[adjacent_levels, rows, columns].sum()
    return probability


def best_chain(maps: np.ndarray) -> Chain:
    """The most probable choice of a place for each level, among those that run head to foot at plausible gaps.

    `maps` is (5, rows, columns), as `LevelFinder.maps` gives. There are few enough choices to score them all.
    """
    candidates = [_candidates(level) for level in maps]
    points_mm = np.array([points for points, _ in candidates])
    masses = np.array([mass for _, mass in candidates])
    levels = np.arange(len(maps))
    choices = np.indices((_CANDIDATES + 1,) * len(maps)).reshape(len(maps), -1)
    scores = np.log(masses + _LEAST_PROBABILITY)[levels[:, None], choices].sum(axis=0)
    for upper, lower in combinations(levels, 2):
        step_mm = (points_mm[lower][None] - points_mm[upper][:, None]) / (lower - upper)
        gap_mm = np.linalg.norm(step_mm, axis=-1)
        implausible = (gap_mm < _GAP_MM[0]) | (gap_mm > _GAP_MM[1]) | (step_mm[..., 1] < 0.4 * gap_mm)
        scores[implausible[choices[upper], choices[lower]]] = -np.inf
    best = choices[:, scores.argmax()]
    return Chain(
        points_mm=points_mm[levels, best],
        confidence=np.where(best < _CANDIDATES, masses[levels, best], 0),
        in_view=1 - masses[:, -1],
        shift_probability=_compute_shift_probability(maps, points_mm[levels, best]),
    )
