"""Choose the series that a radiologist would read as the sagittal T1, the sagittal T2 and the axial T2."""

from collections.abc import Sequence

import numpy as np

from lumbarlib.anatomy import AXIAL_T2, SAGITTAL_T1, SAGITTAL_T2
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.protocol import LUMBAR
from lumbarlib.imaging.series import WEIGHTINGS, Series
from lumbarlib.imaging.usability import Defect, find_series_defect

ORIENTATION = {SAGITTAL_T1: "sagittal", SAGITTAL_T2: "sagittal", AXIAL_T2: "axial"}
_FULL_SAGITTAL_SLICES = 7
_MIN_STACK_SLICES = 3
_LUMBAR_FIELD_MM = 230  # the least that a field which holds the whole lumbar spine is high
_USUAL_ECHO_MS = 100


def _of_sequence(series: Sequence[Series], sequence: str) -> list[Series]:
    return [
        one
        for one in series
        if one.orientation == ORIENTATION[sequence]
        and one.protocol.weighting in WEIGHTINGS[sequence]
        and not one.protocol.unsuitable
    ]


def _z_range_mm(series: Series) -> tuple[float, float]:
    heights_mm = np.concatenate([found.corners_mm[:, 2] for found in (series.slices[0], series.slices[-1])])
    return heights_mm.min(), heights_mm.max()


def _lumbar_station(sagittal: Sequence[Series]) -> Series | None:
    """The series that marks where the lumbar spine is: one so labelled, or else the lowest of a lumbar size."""

    def rank(series: Series) -> tuple[bool, bool, bool, float]:
        low_mm, high_mm = _z_range_mm(series)
        is_unlabelled = LUMBAR not in series.protocol.body_parts
        is_fragment = len(series.slices) < _MIN_STACK_SLICES
        return is_unlabelled, is_fragment, high_mm - low_mm < _LUMBAR_FIELD_MM, series.centre_mm[2]

    return min(sagittal, key=rank, default=None)


def _at_station(series: Series, station: Series) -> bool:
    low_mm, high_mm = _z_range_mm(station)
    own_low_mm, own_high_mm = _z_range_mm(series)
    if series.orientation == "axial":
        return any(low_mm <= found.centre_mm[2] <= high_mm for found in series.slices)
    overlap_mm = min(high_mm, own_high_mm) - max(low_mm, own_low_mm)
    return overlap_mm > 0.55 * min(high_mm - low_mm, own_high_mm - own_low_mm)


def _drawbacks(series: Series) -> tuple[bool, ...]:
    """What makes a series a second choice, the gravest first. Fat outlines the nerves, so it should be bright."""
    protocol = series.protocol
    return (
        len(series.slices) < (_FULL_SAGITTAL_SLICES if series.orientation == "sagittal" else _MIN_STACK_SLICES),
        protocol.real_component,
        protocol.weighting == "STIR",
        protocol.fat_suppressed,
        protocol.post_contrast and protocol.weighting == "T1",
        protocol.three_d,
        protocol.reformatted,
    )


def _best_first(series: Sequence[Series]) -> list[Series]:
    """Among equals the later series wins, since a sequence is repeated when the patient has moved."""

    def rank(one: Series) -> tuple[object, ...]:
        unlabelled = LUMBAR not in one.protocol.body_parts
        echo_off_ms = abs(one.echo_ms - _USUAL_ECHO_MS) if one.protocol.weighting == "T2" else 0
        pixel_mm = round(one.slices[0].plane.spacing_mm[0], 2)
        return _drawbacks(one), unlabelled, -len(one.slices), pixel_mm, round(echo_off_ms / 10), -one.number

    return sorted(series, key=rank)


def _select_sagittal(ranked: Sequence[Series]) -> list[Series]:
    """The first series whose pixels have no defect, or else the least defective one. A sole one is not decoded."""
    if len(ranked) < 2:
        return list(ranked)
    defects = {}
    for series in ranked:
        defects[series] = find_series_defect(series.slices)
        if defects[series] == Defect.NONE:
            break
    return [min(defects, key=lambda series: defects[series])]


def _select_axial(ranked: Sequence[Series]) -> list[Series]:
    """Every axial series of the best kind, without repeats, and a lesser or defective one where no other covers it."""
    if len(ranked) < 2:
        return list(ranked)
    defects = {series: find_series_defect(series.slices) for series in ranked}
    kinds = {series: (defects[series], _drawbacks(series)) for series in ranked}
    chosen: list[Series] = []
    for series in sorted(ranked, key=lambda series: defects[series]):
        if chosen and kinds[series] != kinds[chosen[0]]:
            if Acquisition([one.slices for one in chosen]).nearest(series.centre_mm) is None:
                chosen.append(series)
        elif not any(series.places <= one.places for one in chosen):
            chosen.append(series)
    return chosen


def choose_series(series: Sequence[Series]) -> dict[str, list[Series]]:
    """The series to use for each sequence: at most one sagittal, and as many axial as there are slabs."""
    possible = [one for one in series if not one.protocol.other_body_part]
    candidates = {sequence: _of_sequence(possible, sequence) for sequence in ORIENTATION}
    station = _lumbar_station(candidates[SAGITTAL_T1] + candidates[SAGITTAL_T2])
    chosen = {}
    for sequence, found in candidates.items():
        ranked = _best_first([one for one in found if station is None or _at_station(one, station)])
        chosen[sequence] = _select_axial(ranked) if sequence == AXIAL_T2 else _select_sagittal(ranked)
    return chosen


def why_none(series: Sequence[Series], sequence: str) -> str:
    """Why nothing was chosen for a sequence, naming the series that came nearest."""
    for one in _of_sequence(series, sequence):
        if part := one.protocol.other_body_part:
            return f"no {sequence} series of the lumbar spine: series {one.number} is labelled as {part}"
        return f"no {sequence} series of the lumbar spine: series {one.number} lies above or below the others"
    in_plane = [one for one in series if one.orientation == ORIENTATION[sequence]]
    for one in (one for one in in_plane if not one.protocol.weighting and not one.protocol.unsuitable):
        return f"no {sequence} series: series {one.number} does not say what its weighting is"
    return f"no {sequence} series"


def is_stand_in(series: Series, sequence: str) -> bool:
    """Whether a series looks unlike those on which a sequence's findings are graded. STIR is usual for a T2."""
    protocol = series.protocol
    return (
        bool(protocol.unsuitable)
        or protocol.real_component
        or protocol.weighting not in ("", *WEIGHTINGS[sequence])
        or (protocol.fat_suppressed and sequence != SAGITTAL_T2)
        or (protocol.post_contrast and sequence == SAGITTAL_T1)
    )
