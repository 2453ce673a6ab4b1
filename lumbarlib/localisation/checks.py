"""Reasons not to trust the images at a finding: damage, gaps, noise, and sequences that disagree with one another."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.study import Study
from lumbarlib.imaging.volume import PLANE_GAP_MM, VOLUME_PX, slab_around, volume_axes
from lumbarlib.localisation.alignment import find_alignment_warnings
from lumbarlib.localisation.levels import Levels

NOT_COVERED = "not covered by the series"
_BESIDE_MM = 2.5 * PLANE_GAP_MM  # a slice within this of a point bears on where the point goes, or on its grade
_BLOCK_PX = 6  # of a volume, about 3 mm
_LEAST_STRUCTURE = 0.2  # book/grading.md gives its values on real studies
_MOST_APART_MM = 10.0


@dataclass
class Verdict:
    """A `problem` rules out a grade. Each of the `doubts` asks for a review."""

    problem: str = ""
    doubts: list[str] = field(default_factory=list)


def _blocks(planes: np.ndarray) -> np.ndarray:
    """(..., 96, 96) pixels to the (..., 16, 16) means of blocks."""
    side = VOLUME_PX // _BLOCK_PX
    return planes.reshape(*planes.shape[:-2], side, _BLOCK_PX, side, _BLOCK_PX).mean(axis=(-3, -1))


def structure(volume: np.ndarray) -> np.ndarray:
    """For each plane, the share of its variance that survives averaging over 3 mm. Noise has little, a blank none."""
    return _blocks(volume).var(axis=(1, 2)) / (volume.var(axis=(1, 2)) + 4)


def _usual_gap_mm(slices: list[Located]) -> float:
    by_depth = sorted(slices, key=lambda found: found.centre_mm @ slices[0].plane.normal)
    gaps_mm = [abs(a.plane.distance_mm(b.centre_mm)) for a, b in pairwise(by_depth) if a.plane.is_parallel_to(b.plane)]
    return float(np.quantile(gaps_mm, 0.3)) if gaps_mm else PLANE_GAP_MM


def _coverage_doubts(study: Study, sequence: str, point_mm: np.ndarray, expected_mm: np.ndarray) -> list[str]:
    """A point cannot leave its series, so one that ends too soon also shows in where the point was expected."""
    slices, anchor = study.acquisitions[sequence].nearest(point_mm)  # type: ignore[misc]
    depths_mm, _ = slab_around([found.plane for found in slices], anchor, point_mm)
    gap_mm, doubts = _usual_gap_mm(slices), []
    beside = (depths_mm[1:] > -_BESIDE_MM) & (depths_mm[:-1] < _BESIDE_MM)
    if (np.diff(depths_mm)[beside] > 1.6 * gap_mm).any():
        doubts.append(f"a slice of the {sequence} is missing beside it")
    places_mm = np.array([0, (expected_mm - point_mm) @ volume_axes(slices[anchor].plane)[2]])
    margin_mm = min(places_mm.min() - depths_mm[0], depths_mm[-1] - places_mm.max())
    # A grade needs a plane to each side. But axial slabs are thin, so a finding often lies in a sound one's last slice.
    may_have_lost_one = any(path.parent == slices[anchor].path.parent for path in study.damaged_files)
    thin_slab = sequence == AXIAL_T2 and not may_have_lost_one
    if margin_mm < (-gap_mm / 2 if thin_slab else 0.9 * PLANE_GAP_MM):
        doubts.append(f"the slices of the {sequence} end too near it")
    return doubts


def check_images(study: Study, sequence: str, point_mm: np.ndarray, expected_mm: np.ndarray) -> Verdict:
    """Judge the slices of one sequence around a point. `expected_mm` is where its finding usually lies."""
    acquisition = study.acquisitions[sequence]
    volume, nearest = acquisition.around(point_mm), acquisition.nearest(point_mm)
    damage = sorted(
        (abs(found.plane.distance_mm(point_mm)), cause)
        for found, cause in acquisition.damaged.items()
        if found.shows(point_mm) and abs(found.plane.distance_mm(point_mm)) <= _BESIDE_MM
    )
    nearest_mm = abs(nearest[0][nearest[1]].plane.distance_mm(point_mm)) if nearest else np.inf
    if damage and damage[0][0] < nearest_mm:
        return Verdict(f"its slice of the {sequence} {damage[0][1]}")
    if volume is None:
        return Verdict(NOT_COVERED)
    blank = structure(volume) < _LEAST_STRUCTURE
    if blank[len(blank) // 2]:
        return Verdict(f"the {sequence} shows noise or a blank there, not anatomy")
    doubts = [f"a slice of the {sequence} beside it {cause}" for _, cause in damage[:1]]
    if blank.any():
        doubts.append(f"a slice of the {sequence} beside it shows noise or a blank")
    if not damage:  # a damaged slice leaves a gap too, which needs no second mention
        doubts += _coverage_doubts(study, sequence, point_mm, expected_mm)
    return Verdict(doubts=doubts + study.stand_ins(sequence))


def disagreements(study: Study, levels: Mapping[str, Levels]) -> dict[str, list[str]]:
    """For each sequence, the ways in which it contradicts another. `levels` has those of both sagittal ones."""
    on_t1, on_t2 = levels[SAGITTAL_T1], levels[SAGITTAL_T2]
    doubts: dict[str, list[str]] = {sequence: [] for sequence in study.chosen}
    if (both := on_t1.found & on_t2.found).any():
        apart_mm = np.median(np.linalg.norm(on_t1.points_mm - on_t2.points_mm, axis=1)[both])
        for of_sequence in doubts.values() if apart_mm > _MOST_APART_MM else ():
            of_sequence.append(f"the levels lie {apart_mm:.0f} mm apart on the sagittal T1 and T2")
    for sequence, warning in find_alignment_warnings(study, levels):
        doubts[sequence].append(warning)
    return doubts
