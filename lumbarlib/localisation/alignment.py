"""Check from the pixels that a study's series share one coordinate system, so that points can cross between them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.registration import (
    MAX_ALIGNED_SHIFT_MM,
    Displacement,
    estimate_displacement,
    extract_axial_sections,
    extract_sagittal_sections,
)
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.levels import Levels, surest

_ANATOMY_DIFFERS = "the axial and sagittal series do not show the same anatomy where they cross"
_MIN_CORRELATION = 0.18  # book/grading.md gives the values of matching real series; unrelated ones are near 0.1
_MIN_PEAK_RATIO = 1.3  # to the runner-up: adjacent levels resemble one another, so a weak peak can be spurious


@dataclass(frozen=True)
class _Comparison:
    """How one series of `sequence` is displaced from the sagittal sequence `reference`."""

    sequence: str
    reference: str
    displacement: Displacement

    @property
    def is_conclusive(self) -> bool:
        threshold = max(_MIN_CORRELATION, _MIN_PEAK_RATIO * self.displacement.runner_up_correlation)
        return self.displacement.correlation >= threshold


def _compare_axial_series(study: Study, sagittal_levels: Sequence[Levels]) -> Iterator[list[_Comparison]]:
    """For each axial series, its comparison with each sagittal series that it overlaps."""
    source = surest(sagittal_levels)
    acquisition = study.acquisitions[AXIAL_T2]
    for slices in acquisition.series:
        sections = extract_axial_sections(acquisition, slices, source.points_mm[source.found])
        yield [
            _Comparison(AXIAL_T2, levels.sequence, displacement)
            for levels in sagittal_levels
            if levels.stack and (displacement := estimate_displacement(sections, levels.stack))
        ]


def _compare_sagittal_series(on_t1: Levels, on_t2: Levels) -> list[_Comparison]:
    if not (on_t1.stack and on_t2.stack and on_t1.found.any() and on_t2.found.any()):
        return []
    sections = extract_sagittal_sections(on_t1.stack, on_t2.points_mm[on_t2.found])
    displacement = estimate_displacement(sections, on_t2.stack)
    return [_Comparison(SAGITTAL_T1, SAGITTAL_T2, displacement)] if displacement else []


def _describe_shift(comparison: _Comparison) -> str:
    displacement = comparison.displacement
    shifts_mm = {"along the spine": displacement.superior_mm, "laterally": displacement.left_mm}
    parts = [f"{abs(mm):.0f} mm {direction}" for direction, mm in shifts_mm.items() if abs(mm) > MAX_ALIGNED_SHIFT_MM]
    return f"the {comparison.sequence} is shifted {' and '.join(parts)} relative to the {comparison.reference}"


def _find_mirror_warnings(comparisons: Sequence[_Comparison]) -> Iterator[tuple[str, str]]:
    """Pixels show only that two series mirror each other. A third decides by majority, and otherwise both are named."""
    votes: Counter[str] = Counter()
    for comparison in comparisons:
        for sequence in (comparison.sequence, comparison.reference):
            votes[sequence] += 1 if comparison.displacement.is_mirrored else -1
    for comparison in comparisons:
        pair = (comparison.sequence, comparison.reference)
        for sequence, other in (pair, pair[::-1]):
            if comparison.displacement.is_mirrored and votes[sequence] >= votes[other]:
                yield sequence, f"the {sequence} is mirrored left to right relative to the {other}"


def find_alignment_warnings(study: Study, levels: Mapping[str, Levels]) -> list[tuple[str, str]]:
    """(sequence, reason for review) for each way in which a series is shifted or mirrored relative to another.

    A shift concerns the axial sequence only, because a sagittal finding is placed on its own series.

    Parameters
    ----------
    levels : the levels on the sagittal T1 and on the sagittal T2, by sequence
    """
    sagittal_levels = [one for one in levels.values() if one.found.any()]
    if not sagittal_levels:
        return []
    warnings = []
    axial_comparisons = []
    for comparisons in _compare_axial_series(study, sagittal_levels):
        conclusive = [comparison for comparison in comparisons if comparison.is_conclusive]
        if comparisons and not conclusive:
            warnings.append((AXIAL_T2, _ANATOMY_DIFFERS))
        warnings += [(AXIAL_T2, _describe_shift(one)) for one in conclusive if one.displacement.is_shifted][:1]
        warnings += _find_mirror_warnings(conclusive)
        axial_comparisons += conclusive
    if len({comparison.reference for comparison in axial_comparisons}) < 2:  # else the axial series links the two
        direct = [
            one for one in _compare_sagittal_series(levels[SAGITTAL_T1], levels[SAGITTAL_T2]) if one.is_conclusive
        ]
        warnings += _find_mirror_warnings(direct)
    return list(dict.fromkeys(warnings))
