"""Place a study's findings: each starts at its usual place beside its disc, and the refiner takes it from there."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from lumbarlib.anatomy import LEVELS, SAGITTAL_SEQUENCES, XYZ, Condition, Offset
from lumbarlib.data.cohort import BY_FINDER, BY_USER
from lumbarlib.data.point_checks import check_given_point
from lumbarlib.data.points import DISC
from lumbarlib.imaging.study import Study
from lumbarlib.imaging.volume import REACH_MM
from lumbarlib.localisation.checks import NOT_COVERED, Verdict, check_images, disagreements
from lumbarlib.localisation.finder import LevelFinder, shipped_finder
from lumbarlib.localisation.levels import LEAST_CONFIDENCE, NOT_FOUND, Levels, find_levels, surest
from lumbarlib.localisation.refiner import PointRefiner, refine

NOT_TRAINED = "not in the training data"
LOCATED_COLUMNS = [
    "condition", "level", *XYZ, "confidence", "placed_by", "annotated", "level_flagged", "problem", "doubts",
]  # fmt: skip
_SETTLED_MM = 2.0  # a last step of this length halves a point's confidence
Placed = tuple[np.ndarray, float, Verdict]  # a finding's point, the confidence in it, and what speaks against it


@dataclass(frozen=True)
class GivenPoint:
    """A user's (3,) point in patient millimetres, and the warnings that its file has for it."""

    point_mm: np.ndarray
    warnings: list[str]

    def check(self, offset_mm: Offset, edges_mm: np.ndarray) -> list[str]:
        """Its warnings, and those of `check_given_point`."""
        return self.warnings + check_given_point(self.point_mm, offset_mm, edges_mm)


class Localiser(nn.Module):
    """A bundle's level finder and, if it was trained on a reader's points, its refiner.

    Without a refiner for its condition, a finding lies where its condition is declared to.

    Attributes
    ----------
    conditions : what it places, by name
    sides_mm : for each sagittal sequence, the distances to the left of the midline at which the finder looks
    usual_offset_mm : (conditions, levels, 3), where a reader's point usually lies from the rear edge of its disc, in
        patient millimetres; NaN for a condition that the cohort did not have
    """

    usual_offset_mm: Tensor

    def __init__(
        self,
        conditions: Mapping[str, Condition],
        finder: LevelFinder,
        refiner: PointRefiner | None,
        sides_mm: Mapping[str, Sequence[float]] | None = None,
    ) -> None:
        super().__init__()
        self.conditions, self.finder, self.refiner = dict(conditions), finder, refiner
        self.sides_mm = sides_mm or {sequence: [0.0] for sequence in SAGITTAL_SEQUENCES}
        self.register_buffer("usual_offset_mm", torch.full((len(conditions), len(LEVELS), 3), torch.nan))

    @classmethod
    def untrained(cls, conditions: Mapping[str, Condition]) -> Localiser:
        """The shipped level finder alone."""
        return cls(conditions, shipped_finder(), refiner=None)

    def compute_expected_point(self, condition: Condition, levels: Levels, level: int) -> np.ndarray:
        """(3,) patient millimetres: a disc's rear edge plus the learnt offset, or else plus the declared one."""
        learnt_mm = self.usual_offset_mm[list(self.conditions).index(condition.name), level].numpy()
        if np.isfinite(learnt_mm).all():
            return levels.points_mm[level] + learnt_mm
        correction_mm = np.multiply(condition.level_offsets_mm[level], (condition.side, 1, 1))
        return levels.beside(level, condition.offset_mm) + correction_mm

    def nothing_found(self, problem: str) -> pd.DataFrame:
        """The rows of a study that cannot be read."""
        rows = pd.MultiIndex.from_product([self.conditions, LEVELS], names=["condition", "level"])
        return rows.to_frame(index=False).assign(
            problem=problem, level_flagged=False, **dict.fromkeys([*XYZ, "confidence"], np.nan)
        )


def _starting_point(levels: Levels, condition: Condition, expected_mm: np.ndarray) -> np.ndarray:
    """Where a finding is expected or, if that falls in a gap between its slices, the next slice outwards."""
    if levels.stack is None or levels.sequence != condition.sequence:
        return expected_mm
    outwards_mm = (levels.stack.depths_mm - levels.stack.patient_to_stack(expected_mm)[2]) * condition.side
    nearest_mm = outwards_mm[outwards_mm > -REACH_MM].min(initial=np.inf)
    if not REACH_MM < nearest_mm < 2 * REACH_MM:
        return expected_mm
    return expected_mm + nearest_mm * condition.side * levels.stack.axes[2]


def _too_narrow(levels: Levels, condition: Condition) -> bool:
    """Whether a sagittal series cannot reach a one-sided finding on both sides, as when an export has lost slices."""
    if levels.stack is None or not condition.side:
        return False
    return bool(np.ptp(levels.stack.depths_mm) < 2 * abs(condition.offset_mm[0]))


def _why_not_placed(study: Study, condition: Condition, levels: Levels, level: int) -> str:
    if not study.chosen[condition.sequence]:
        return study.why_missing(condition.sequence)
    return "" if levels.found[level] else levels.why_not_found()


def _judge(
    study: Study,
    condition: Condition,
    levels: Levels,
    level: int,
    point_mm: np.ndarray,
    expected_mm: np.ndarray,
    step_mm: float,
) -> Placed:
    confidence = levels.confidence[level] / (1 + (step_mm / _SETTLED_MM) ** 2)
    verdict = check_images(study, condition.sequence, point_mm, expected_mm)
    if levels.sequence == condition.sequence and _too_narrow(levels, condition):
        verdict.doubts.append(f"the {condition.sequence} is too narrow to hold both sides of the spine")
    if not verdict.problem and confidence < LEAST_CONFIDENCE:
        verdict.problem = NOT_FOUND
    verdict.doubts += levels.doubts(level)
    if step_mm > _SETTLED_MM / 2:
        verdict.doubts.append("the point is uncertain")
    return point_mm, confidence, verdict


def _place(localiser: Localiser, study: Study, condition: Condition, levels: Levels) -> dict[int, Placed]:
    """One condition's findings, by the number of their level. The refiner moves them all at once."""
    placed: dict[int, Placed] = {}
    expected_mm = {}
    for level in range(len(LEVELS)):
        point_mm = localiser.compute_expected_point(condition, levels, level)
        if problem := _why_not_placed(study, condition, levels, level):
            placed[level] = (point_mm, 0, Verdict(problem))
        else:
            expected_mm[level] = point_mm

    points_mm = np.array([_starting_point(levels, condition, point_mm) for point_mm in expected_mm.values()])
    steps_mm = np.zeros(len(points_mm))
    if localiser.refiner and condition.name in localiser.refiner.heads:
        points_mm, steps_mm = refine(localiser.refiner, study.acquisitions[condition.sequence], condition, points_mm)
    for level, point_mm, step_mm in zip(expected_mm, points_mm, steps_mm, strict=True):
        placed[level] = _judge(study, condition, levels, level, point_mm, expected_mm[level], step_mm)
    return placed


def _other_plane_doubts(study: Study, sequence: str, levels: Mapping[str, Levels], point_mm: np.ndarray) -> list[str]:
    """What is wrong with a finding's second view. A view that is simply absent is something the model has learnt."""
    if not study.chosen[sequence]:
        return []
    if sequence in levels and levels[sequence].problem:
        return [levels[sequence].problem]
    verdict = check_images(study, sequence, point_mm, expected_mm=point_mm)
    return verdict.doubts if verdict.problem in ("", NOT_COVERED) else [verdict.problem]


def _select_given_points(given: pd.DataFrame | None, condition: str) -> dict[int, GivenPoint]:
    """The user's points for one condition, or with `DISC` for the discs, by the index of their level."""
    if given is None:
        return {}
    rows = given[given.condition == condition]
    reasons = rows.reindex(columns=["reason"]).reason.fillna("")
    return {
        LEVELS.index(level): GivenPoint(point_mm, reason.split("; ") if reason else [])
        for level, point_mm, reason in zip(rows["level"], rows[XYZ].to_numpy(float), reasons, strict=True)
    }


def _find_sagittal_levels(localiser: Localiser, study: Study) -> dict[str, Levels]:
    localiser.eval()
    return {
        sequence: find_levels(localiser.finder, study, sequence, localiser.sides_mm[sequence])
        for sequence in SAGITTAL_SEQUENCES
    }


def _apply_given_discs(levels: Mapping[str, Levels], discs: Mapping[int, GivenPoint]) -> dict[str, Levels]:
    points_mm = {level: disc.point_mm for level, disc in discs.items()}
    return {sequence: automatic.corrected(points_mm) for sequence, automatic in levels.items()}


def disc_points(localiser: Localiser, study: Study, given: pd.DataFrame) -> pd.DataFrame:
    """The rear edge of each disc that `locate_findings` uses, as rows of a points file with the reasons given."""
    discs = _select_given_points(given, DISC)
    levels = surest(list(_apply_given_discs(_find_sagittal_levels(localiser, study), discs).values()))
    reasons = ["; ".join(discs[index].warnings) if index in discs else "" for index in range(len(LEVELS))]
    return pd.DataFrame(levels.points_mm, columns=XYZ).assign(condition=DISC, level=LEVELS, reason=reasons).dropna()


def locate_findings(
    localiser: Localiser, study: Study, in_other_plane: Collection[str] = (), given: pd.DataFrame | None = None
) -> pd.DataFrame:
    """A row of `LOCATED_COLUMNS` for each finding.

    A sagittal finding goes by the levels of its own series, since the patient may have moved between two series.
    `annotated` marks a point that the user gave for the finding itself, and not for its disc. `level_flagged` marks
    doubts about the level. See `Verdict` for `problem` and `doubts`.

    Parameters
    ----------
    in_other_plane : the conditions that are also graded from the other plane, whose images must be sound too
    given : the user's points, which win, as rows of a points file
    """
    discs, automatic = _select_given_points(given, DISC), _find_sagittal_levels(localiser, study)
    levels = _apply_given_discs(automatic, discs)
    for_axial, automatic_for_axial = surest(list(levels.values())), surest(list(automatic.values()))
    contradictions = disagreements(study, levels)
    rows = []
    for condition in localiser.conditions.values():
        condition_levels = levels.get(condition.sequence, for_axial)
        spine_mm = automatic.get(condition.sequence, automatic_for_axial).points_mm
        placed = _place(localiser, study, condition, condition_levels)
        marked = _select_given_points(given, condition.name) if study.chosen[condition.sequence] else {}
        of_sequence = contradictions[condition.sequence] + study.label_doubts(condition.sequence)
        for number, level in enumerate(LEVELS):
            point_mm, confidence, verdict = placed[number]
            given_warnings = []
            if number in marked:
                point_mm, confidence = marked[number].point_mm, 1.0
                verdict = check_images(study, condition.sequence, point_mm, expected_mm=point_mm)
                given_warnings = marked[number].check(condition.offset_mm, spine_mm)
            elif number in discs:
                given_warnings = discs[number].check((0, 0, 0), spine_mm)
            if given_warnings:
                confidence = np.nan  # nothing has measured it
            doubts = given_warnings + of_sequence + verdict.doubts
            if condition.name in in_other_plane and not verdict.problem:
                doubts += contradictions[condition.other_sequence]
                doubts += _other_plane_doubts(study, condition.other_sequence, levels, point_mm)
            doubts = list(dict.fromkeys(doubts))
            problem = "; ".join([NOT_FOUND, *doubts]) if verdict.problem == NOT_FOUND else verdict.problem
            placed_by = BY_USER if number in marked or number in discs else BY_FINDER
            annotated = number in marked
            level_flagged = not annotated and bool(condition_levels.doubts(number))
            origin = (placed_by, annotated, level_flagged)
            rows.append((condition.name, level, *point_mm, confidence, *origin, problem, doubts))
    return pd.DataFrame(rows, columns=LOCATED_COLUMNS)
