"""Find the midline at each level of a sagittal stack. It needs no training, and uses two cues.

- Symmetry. Two slices that lie equally far from the midline resemble each other more than they resemble what lies
  between them. That holds in any weighting, but fades where scoliosis has turned a vertebra.
- The canal. Just behind the discs it is a band of fluid between bone and fat, whichever way the vertebra is turned.
  That fades where the canal is narrow.
"""

import numpy as np
from scipy.ndimage import map_coordinates, uniform_filter1d

from lumbarlib.imaging.stack import SagittalStack

_SEARCHED_MM = 62  # to each side of the slice in which the spine was seen
_OFF_CENTRE_MM = 40.0  # a distance from the middle of the slices that costs as much as one clear cue is worth
_STEP_MM = 0.5  # between the depths that are tried
_DRIFT_MM = 14.0  # a change from one level to the next that costs as much as one clear cue is worth

_AHEAD_MM, _BEHIND_MM, _HALF_HEIGHT_MM = 14, 40, 22  # the part of a level that is compared: the canal and its arch
_WIDEST_PAIR_MM, _BLUR_MM = 46, 1.5
_CANAL_BEHIND_MM, _CANAL_WIDTH_MM, _FLANK_MM = (4, 6, 8, 10), 8, 12
_CLEAR_SYMMETRY, _CLEAR_BAND = 1.0, 30.0  # the strength at which each cue counts as clear; the latter in grey values


def _similarity(stack: SagittalStack, pictures: np.ndarray, point_mm: np.ndarray) -> np.ndarray:
    """(slices, slices) correlations of the pictures around a point."""
    corners_mm = point_mm + np.array([[-_AHEAD_MM, -_HALF_HEIGHT_MM], [_BEHIND_MM, _HALF_HEIGHT_MM]])
    (left, top), (right, bottom) = np.maximum(corners_mm / stack.pixel_mm, 0).astype(int)
    patches = pictures[:, top:bottom, left:right].reshape(len(pictures), -1)
    patches = patches - patches.sum(axis=1, keepdims=True) / max(patches.shape[1], 1)
    patches /= np.linalg.norm(patches, axis=1, keepdims=True) + 1e-6
    return patches @ patches.T


def _symmetry(similarity: np.ndarray, depths_mm: np.ndarray, trials_mm: np.ndarray) -> np.ndarray:
    """How strongly the pairs of slices around each trial depth speak for a mirror there."""
    evidence = np.zeros(len(trials_mm))
    for i, j in zip(*np.triu_indices(len(depths_mm), 2), strict=True):
        if depths_mm[j] - depths_mm[i] <= _WIDEST_PAIR_MM:
            with_between = (similarity[i, i + 1 : j] + similarity[j, i + 1 : j]) / 2
            surplus = max(similarity[i, j] - with_between.min(), 0)
            middle_mm = (depths_mm[i] + depths_mm[j]) / 2
            evidence += surplus**2 * np.exp(-0.5 * ((trials_mm - middle_mm) / _BLUR_MM) ** 2)
    return evidence


def _band(stack: SagittalStack, pictures: np.ndarray, points_mm: np.ndarray, level: int) -> np.ndarray:
    """The brightness of each slice just behind the discs, over the height of one level."""
    down_mm = points_mm[level, 1] + np.arange(-14, 15, 2)
    back_mm = np.interp(down_mm, points_mm[:, 1], points_mm[:, 0]) + np.array(_CANAL_BEHIND_MM)[:, None]
    places = np.array(np.broadcast_arrays(down_mm, back_mm)) / stack.pixel_mm - 0.5
    return np.array([map_coordinates(picture, places, order=1, mode="nearest").mean() for picture in pictures])


def _above_flanks(brightness: np.ndarray) -> np.ndarray:
    """By how much a band of the canal's width at each trial depth is brighter than both of its flanks."""
    flank = round(_FLANK_MM / _STEP_MM)
    band = uniform_filter1d(brightness, round(_CANAL_WIDTH_MM / _STEP_MM), mode="nearest")
    padded = np.pad(band, flank, mode="edge")
    return band - np.maximum(padded[: -2 * flank], padded[2 * flank :])


def _smoothest_path(scores: np.ndarray, trials_mm: np.ndarray) -> np.ndarray:
    """The depth at each level that gives the highest total of (levels, trials) scores, less the cost of drifting."""
    cost = ((trials_mm[:, None] - trials_mm) / _DRIFT_MM) ** 2
    totals = [scores[0]]
    for level in scores[1:]:
        totals.append(level + (totals[-1] - cost).max(axis=1))
    path = [totals[-1].argmax()]
    for total in reversed(totals[:-1]):
        path.insert(0, (total - cost[path[0]]).argmax())
    return trials_mm[path]


def midline_depths(stack: SagittalStack, points_mm: np.ndarray, near_mm: float, fluid_is_bright: bool) -> np.ndarray:
    """The depth of the midline at each of (levels, 2) disc edges, given as back and down from head to foot.

    Only slices within reach of `near_mm` count. Where they give no cue it is their middle, or that of a gap in them.
    """
    depths_mm, pictures = stack.between(near_mm - _SEARCHED_MM, near_mm + _SEARCHED_MM)
    if len(depths_mm) == 0:
        return np.full(len(points_mm), near_mm)
    trials_mm = np.arange(depths_mm[0], depths_mm[-1] + _STEP_MM / 2, _STEP_MM)
    gaps_mm = np.diff(depths_mm)
    could_hide_canal = gaps_mm.max(initial=0) > _FLANK_MM
    middle_mm = depths_mm[gaps_mm.argmax()] + gaps_mm.max() / 2 if could_hide_canal else trials_mm.mean()
    scores = np.tile(-(((trials_mm - middle_mm) / _OFF_CENTRE_MM) ** 2), (len(points_mm), 1))
    for level, point_mm in enumerate(points_mm):
        symmetry = _symmetry(_similarity(stack, pictures, point_mm), depths_mm, trials_mm)
        scores[level] += symmetry / max(symmetry.max(), _CLEAR_SYMMETRY)
        if not could_hide_canal:
            brightness = np.interp(trials_mm, depths_mm, _band(stack, pictures, points_mm, level))
            canal = _above_flanks(brightness if fluid_is_bright else -brightness)
            scores[level] += canal / max(canal.max(), _CLEAR_BAND)
    return _smoothest_path(scores, trials_mm)
