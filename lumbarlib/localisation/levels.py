"""Find and name the five lumbar discs of a study, or say why that cannot be done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from lumbarlib.anatomy import LEVELS, SAGITTAL_T1, SAGITTAL_T2, XYZ
from lumbarlib.imaging.stack import SagittalStack
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.chain import Chain, best_chain
from lumbarlib.localisation.finder import PIXEL_MM, LevelFinder, shipped_finder
from lumbarlib.localisation.midline import midline_depths

FOUND, REVIEW, NOT_FOUND = "found", "review", "not found"
# These are set on held-out real pictures: see book/level_finder.md.
LEAST_CONFIDENCE, SURE_CONFIDENCE = 0.15, 0.8
MAX_SHIFT_PROBABILITY = 0.003

_SEARCH_STEP_MM = 12
_HALF_WIDTH_MM = 96  # of the strip around the spine in which the levels are named
_TURNS = {"upside down": (-1, 1), "back to front": (1, -1), "upside down and back to front": (-1, -1)}


@dataclass(frozen=True)
class Levels:
    """The levels as one sagittal sequence shows them.

    Attributes
    ----------
    points_mm : (5, 3), the rear edge of each disc in the midline, in the patient; NaN where it was not found
    confidence : (5,), the finder's probability that the level is there
    problem : why no level was found, or ""
    stack : the sequence's pictures, if there is such a series
    shift_probability : (5,), the finder's probability that the point is the disc of an adjacent level
    """

    sequence: str
    points_mm: np.ndarray
    confidence: np.ndarray
    problem: str = ""
    stack: SagittalStack | None = None
    shift_probability: np.ndarray = field(default_factory=lambda: np.zeros(len(LEVELS)))

    @property
    def found(self) -> np.ndarray:
        return np.isfinite(self.points_mm).all(axis=1)

    def doubts(self, level: int) -> list[str]:
        """Why a level may be wrong. Levels are counted along the spine, so most doubts are about all of them."""
        if not self.found[-1]:
            return ["L5/S1 was not seen, so the levels could not be counted from the sacrum"]
        if self.confidence[self.found].mean() < SURE_CONFIDENCE or self.confidence[-1] < SURE_CONFIDENCE:
            return ["the numbering of the levels is uncertain"]
        if np.median(self.shift_probability) > MAX_SHIFT_PROBABILITY:  # a shift would affect every level
            return ["the levels may be numbered one too high or too low, as when S1 is taken for L5"]
        return ["the place of this level is uncertain"] if self.confidence[level] < SURE_CONFIDENCE else []

    def beside(self, level: int, offset_mm: tuple[float, float, float]) -> np.ndarray:
        """The point so far to the left of, behind and above a disc's rear edge, with "above" along the spine there."""
        up = np.array([0.0, 0.0, 1.0])
        if self.found[level] and self.found.sum() > 1:
            up = -np.gradient(self.points_mm[self.found], axis=0)[self.found[:level].sum()] * [0, 1, 1]
            up = up / np.linalg.norm(up) if up.any() else np.array([0.0, 0.0, 1.0])
        axes = np.array([[1, 0, 0], [0, up[2], -up[1]], up])
        return self.points_mm[level] + offset_mm @ axes

    def corrected(self, points_mm: Mapping[int, np.ndarray]) -> Levels:
        """The same, with the user's own points for some levels, by their numbers."""
        points, confidence = self.points_mm.copy(), self.confidence.copy()
        shift_probability = self.shift_probability.copy()
        for level, point_mm in points_mm.items():
            points[level], confidence[level], shift_probability[level] = point_mm, 1, 0
        problem = "" if points_mm else self.problem
        return replace(
            self, points_mm=points, confidence=confidence, problem=problem, shift_probability=shift_probability
        )

    def why_not_found(self) -> str:
        return self.problem or f"the level is not in view, or was not recognised, on the {self.sequence}"


def no_levels(sequence: str, problem: str, stack: SagittalStack | None = None) -> Levels:
    return Levels(sequence, np.full((len(LEVELS), 3), np.nan), np.zeros(len(LEVELS)), problem, stack)


def _believed(chain: Chain) -> np.ndarray:
    """Which levels count as found. A faint response to a few discs is also what other body parts give."""
    likely = (chain.confidence >= LEAST_CONFIDENCE) & (chain.in_view > 0.5)
    is_a_spine = likely.sum() >= 4 or (chain.confidence > SURE_CONFIDENCE).sum() >= 2
    return likely & is_a_spine


def _is_clear(chain: Chain) -> bool:
    """Whether one picture shows a spine beyond much doubt."""
    return bool((chain.confidence > 0.5).sum() >= 4)


def _first_sight(finder: LevelFinder, stack: SagittalStack) -> tuple[Chain, float]:
    """Try single slices, from the middle outwards, until one shows a spine. Returns the best with its depth."""
    middle_mm = (stack.depths_mm[0] + stack.depths_mm[-1]) / 2
    tried: list[tuple[Chain, float]] = []
    for depth_mm in sorted(stack.depths_mm, key=lambda depth_mm: abs(depth_mm - middle_mm)):
        if all(abs(depth_mm - earlier_mm) >= _SEARCH_STEP_MM for _, earlier_mm in tried):
            chain = best_chain(finder.maps(stack.through([0], [depth_mm])[None])[0])
            tried.append((chain, depth_mm))
            if _is_clear(chain):
                break
    return max(tried, key=lambda pair: pair[0].confidence.sum())


def _why_no_spine(finder: LevelFinder, stack: SagittalStack, sequence: str) -> str:
    if not len(stack.depths_mm):
        return f"every slice of the {sequence} {next(iter(stack.acquisition.damaged.values()))}"
    picture = stack.middle()
    turned = finder.maps(np.array([picture[::rows, ::columns] for rows, columns in _TURNS.values()]))
    for turn, maps in zip(_TURNS, turned, strict=True):
        if _is_clear(best_chain(maps)):
            return f"the pixels of the {sequence} are {turn}, by the orientation in its headers"
    return f"no lumbar spine was recognised on the {sequence}"


def _along_spine(finder: LevelFinder, stack: SagittalStack, spine_mm: np.ndarray, sides_mm: Sequence[float]) -> Chain:
    """Name the levels on pictures that follow the spine, whose (levels, 3) points are in stack coordinates."""
    back_mm, down_mm, depth_mm = spine_mm.T
    first = max(int((back_mm.mean() - _HALF_WIDTH_MM) / PIXEL_MM), 0)
    strip = slice(first, first + int(2 * _HALF_WIDTH_MM / PIXEL_MM))
    pictures = np.array([stack.through(down_mm, depth_mm + side_mm)[:, strip] for side_mm in sides_mm])
    chain = best_chain(finder.maps(pictures).mean(axis=0))
    return replace(chain, points_mm=chain.points_mm + np.array([first * PIXEL_MM, 0]))


def find_levels(finder: LevelFinder, study: Study, sequence: str, sides_mm: Sequence[float] = (0,)) -> Levels:
    """See the spine in some slice, find its midline at each level, and name the levels along that.

    `sides_mm` are the distances to the left of the midline at which the finder looks.
    """
    if not study.chosen[sequence]:
        return no_levels(sequence, study.why_missing(sequence))
    stack = study.stack(sequence, PIXEL_MM)
    fluid_is_bright = sequence == SAGITTAL_T2
    chain, seen_at_mm = _first_sight(finder, stack)
    rough_mm = chain.points_mm[chain.confidence > LEAST_CONFIDENCE / 3]
    if len(rough_mm) and len(stack.depths_mm):
        midline_mm = midline_depths(stack, rough_mm, seen_at_mm, fluid_is_bright)
        chain = _along_spine(finder, stack, np.column_stack([rough_mm, midline_mm]), sides_mm)
    if not (found := _believed(chain)).any():
        return no_levels(sequence, _why_no_spine(finder, stack, sequence), stack)
    points_mm = np.full((len(LEVELS), 3), np.nan)
    midline_mm = midline_depths(stack, chain.points_mm[found], seen_at_mm, fluid_is_bright)
    points_mm[found] = stack.stack_to_patient(np.column_stack([chain.points_mm[found], midline_mm]))
    return Levels(sequence, points_mm, chain.confidence, stack=stack, shift_probability=chain.shift_probability)


def surest(candidates: Sequence[Levels]) -> Levels:
    """The levels with the most confidence. If none was found, a series that exists gives the better reason."""
    return max(candidates, key=lambda levels: (levels.confidence[levels.found].sum(), levels.stack is not None))


def study_levels(study: Study, finder: LevelFinder | None = None) -> Levels:
    """The levels on the sagittal T2 or, if that leaves a doubt and the T1 does better, on the T1."""
    finder = finder or shipped_finder()
    on_t2 = find_levels(finder, study, SAGITTAL_T2)
    if (on_t2.confidence >= SURE_CONFIDENCE).all():
        return on_t2
    return surest([on_t2, find_levels(finder, study, SAGITTAL_T1)])


def level_table(levels: Levels, reservations: Sequence[str] = ()) -> pd.DataFrame:
    """A study's five rows of `levels.csv`. `reservations` are reasons to review every level."""
    rows = []
    for number, level in enumerate(LEVELS):
        point_mm, confidence = levels.points_mm[number], levels.confidence[number]
        doubts = [*reservations, *levels.doubts(number)]
        if levels.found[number]:
            rows.append((level, *point_mm, confidence, REVIEW if doubts else FOUND, "; ".join(doubts)))
        else:
            rows.append((level, *point_mm, confidence, NOT_FOUND, levels.why_not_found()))
    table = pd.DataFrame(rows, columns=["level", *XYZ, "confidence", "status", "reason"])
    return table.assign(sequence=levels.sequence if levels.stack else "")


def locate_levels(study: Study, finder: LevelFinder | None = None) -> pd.DataFrame:
    """Find L1/L2 to L5/S1 in a study that `open_study` has opened, with the shipped finder unless given another.

    Returns five rows of `level, x_mm, y_mm, z_mm, confidence, status, reason, sequence`. The point is the disc's
    rear edge in the midline, in DICOM patient millimetres, and is NaN where the level was not found.
    """
    levels = study_levels(study, finder)
    return level_table(levels, study.label_doubts(levels.sequence))
