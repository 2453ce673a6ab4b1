"""Estimate from the pixels how a series is displaced from a sagittal series of the same study.

Both series are sampled on the same transverse sections through the spine. Each combination of a shift along patient z,
an in-plane shift and a left-right mirror is scored by the correlation of the samples after local contrast
normalisation. FrameOfReferenceUID is not used: anonymisers give each series its own, even where coordinates agree.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates, uniform_filter1d

from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.stack import SagittalStack
from lumbarlib.imaging.volume import patch, volume_axes

MAX_ALIGNED_SHIFT_MM = 8.0  # a shift up to this counts as aligned: patients move a few millimetres between series

_STEP_MM = 2.0  # between the samples of a section, and between the in-plane shifts
_LATERAL_STRIDE = 2  # sagittal slices are about two steps apart, so every second lateral sample is compared
_COMPARED_SHAPE = (29, 57)  # lateral and posterior samples around the rear edge of a disc
_SECTION_SHAPE = (65, 61)  # the compared region with a margin for the in-plane shifts
_Z_STEP_MM = 2.5
_SLICES_PER_DISC, _MAX_SLICE_DISTANCE_MM = 3, 20
_SAGITTAL_SECTION_OFFSETS_MM = (-10, 0, 10)
_NORMALISATION_SAMPLES, _NOISE_VARIANCE = 11, 25.0  # the window's length, and a floor in squared grey values
_MIN_SAMPLES, _MIN_OVERLAP_FRACTION = 300, 0.5
_MIN_GAIN = 0.03  # in correlation, that a shift or a mirror must gain to be preferred to none
_PEAK_HALF_WIDTH_MM = 15  # along z
_CONCLUSIVE_CORRELATION = 0.45  # an aligned match this good makes the wide search unnecessary


@dataclass(frozen=True)
class _SearchRange:
    """The largest shift that is tried in each direction, in steps."""

    lateral_steps: int
    z_steps: int

    @property
    def lateral_shifts_mm(self) -> np.ndarray:
        return np.arange(-self.lateral_steps, self.lateral_steps + 1) * _STEP_MM

    @property
    def z_shifts_mm(self) -> np.ndarray:
        return np.arange(-self.z_steps, self.z_steps + 1) * _Z_STEP_MM


_NARROW_RANGE = _SearchRange(lateral_steps=5, z_steps=4)
_WIDE_RANGE = _SearchRange(lateral_steps=(_SECTION_SHAPE[0] - _COMPARED_SHAPE[0]) // 2, z_steps=32)


@dataclass(frozen=True)
class Section:
    """A transverse image of the series that is being tested.

    Attributes
    ----------
    centre_mm : (3,), in the patient
    axes : (2, 3), unit vectors towards the patient's left and towards posterior
    pixels : (lateral, posterior) grey values, NaN where the series has none
    """

    centre_mm: np.ndarray
    axes: np.ndarray
    pixels: np.ndarray


@dataclass(frozen=True)
class Displacement:
    """Where a series' headers put the anatomy, relative to the reference series.

    Attributes
    ----------
    superior_mm, left_mm : the shift. `left_mm` is 0 for a mirrored series, where it depends on the mirror's plane
    correlation : of the two series after undoing the displacement, from -1 to 1
    runner_up_correlation : the highest at any z shift outside that peak, or -inf if there is none
    """

    superior_mm: float
    left_mm: float
    is_mirrored: bool
    correlation: float
    runner_up_correlation: float

    @property
    def is_shifted(self) -> bool:
        return max(abs(self.superior_mm), abs(self.left_mm)) > MAX_ALIGNED_SHIFT_MM


def _make_grid(centre_mm: np.ndarray, axes: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The (*shape, 3) patient coordinates of a section's samples."""
    lateral_mm, posterior_mm = ((np.arange(size) - size // 2) * _STEP_MM for size in shape)
    return centre_mm + lateral_mm[:, None, None] * axes[0] + posterior_mm[:, None] * axes[1]


def _get_section_centres(discs_mm: np.ndarray) -> np.ndarray:
    """The discs moved to their mean x, so that one plane mirrors all sections."""
    return np.column_stack([np.full(len(discs_mm), discs_mm[:, 0].mean()), discs_mm[:, 1:]])


def _sample_stack(stack: SagittalStack, points_mm: np.ndarray) -> np.ndarray:
    """The interpolated grey values at (..., 3) patient coordinates, NaN outside the stack."""
    back_mm, down_mm, depth_mm = np.moveaxis(stack.patient_to_stack(points_mm), -1, 0)
    depths_mm, pictures = stack.between(depth_mm.min() - MAX_ALIGNED_SHIFT_MM, depth_mm.max() + MAX_ALIGNED_SHIFT_MM)
    if len(depths_mm) < 3:
        return np.full(depth_mm.shape, np.nan, np.float32)
    slice_indices = np.interp(depth_mm, depths_mm, np.arange(len(depths_mm)), left=-1, right=-1)
    indices = [slice_indices, down_mm / stack.pixel_mm - 0.5, back_mm / stack.pixel_mm - 0.5]
    return map_coordinates(pictures, indices, order=1, cval=np.nan)


def extract_axial_sections(acquisition: Acquisition, slices: Sequence[Located], discs_mm: np.ndarray) -> list[Section]:
    """A section from each of the decodable axial `slices` that are nearest to the (discs, 3) rear edges."""
    sections: dict[Located, Section] = {}
    for disc_mm in _get_section_centres(discs_mm):
        distances_mm = {located: float(located.plane.distance_mm(disc_mm)) for located in slices}
        for located in sorted(slices, key=lambda located: abs(distances_mm[located]))[:_SLICES_PER_DISC]:
            if abs(distances_mm[located]) > _MAX_SLICE_DISTANCE_MM or not located.shows(disc_mm):
                continue
            plane = located.plane
            centre_mm = disc_mm - distances_mm[located] * plane.normal
            with suppress(UnreadableSlice):
                size_mm = np.multiply(_SECTION_SHAPE, _STEP_MM)
                pixels = patch(acquisition.grey(located), plane, centre_mm, size_mm, _SECTION_SHAPE)
                sections[located] = Section(centre_mm, volume_axes(plane)[:2], pixels.T)
    return list(sections.values())


def extract_sagittal_sections(stack: SagittalStack, discs_mm: np.ndarray) -> list[Section]:
    """Sections that are resampled from a sagittal stack at, above and below the (discs, 3) rear edges."""
    axes = np.eye(3)[:2]
    centres_mm = [
        disc_mm + np.array([0, 0, offset_mm])
        for disc_mm in _get_section_centres(discs_mm)
        for offset_mm in _SAGITTAL_SECTION_OFFSETS_MM
    ]
    grids_mm = np.array([_make_grid(centre_mm, axes, _SECTION_SHAPE) for centre_mm in centres_mm])
    images = _sample_stack(stack, grids_mm)
    return [Section(centre_mm, axes, pixels) for centre_mm, pixels in zip(centres_mm, images, strict=True)]


def _normalise_contrast(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Standardise locally along the last axis, which removes coil shading. Returns values and a mask, 0 at NaN."""
    mask = np.isfinite(pixels).astype(np.float32)
    weights = np.maximum(uniform_filter1d(mask, _NORMALISATION_SAMPLES), 1e-3)
    values = np.nan_to_num(pixels)
    centred = (values - uniform_filter1d(values, _NORMALISATION_SAMPLES) / weights) * mask
    variance = uniform_filter1d(centred**2, _NORMALISATION_SAMPLES) / weights
    return centred / np.sqrt(variance + _NOISE_VARIANCE), mask


def _stack_in_plane_transforms(images: np.ndarray) -> np.ndarray:
    """(sections, lateral, posterior) to (2 mirror states, lateral shifts, posterior shifts, compared samples)."""
    windows = sliding_window_view(np.stack([images, images[:, ::-1]]), _COMPARED_SHAPE, axis=(2, 3))
    windows = np.moveaxis(windows[..., ::_LATERAL_STRIDE, :], 1, 3)
    return windows.reshape(*windows.shape[:3], -1)


def _compute_correlations(
    sections: Sequence[Section], reference: SagittalStack, search_range: _SearchRange
) -> np.ndarray:
    """(2, lateral shifts, z shifts): the correlation at the best posterior shift, -inf if too few samples overlap."""
    grids_mm = np.array([_make_grid(one.centre_mm, one.axes, _COMPARED_SHAPE)[::_LATERAL_STRIDE] for one in sections])
    shifted_grids_mm = grids_mm - search_range.z_shifts_mm.reshape(-1, 1, 1, 1, 1) * np.array([0, 0, 1])
    fixed, fixed_mask = _normalise_contrast(_sample_stack(reference, shifted_grids_mm))
    fixed = fixed.reshape(len(fixed), -1).T
    fixed_mask = fixed_mask.reshape(len(fixed_mask), -1).T

    unused_margin = _WIDE_RANGE.lateral_steps - search_range.lateral_steps
    images = np.array([one.pixels[unused_margin : _SECTION_SHAPE[0] - unused_margin] for one in sections])
    moving, moving_mask = map(_stack_in_plane_transforms, _normalise_contrast(images))

    sample_counts = np.tensordot(moving_mask, fixed_mask, 1)
    energies = np.tensordot(moving**2, fixed_mask, 1) * np.tensordot(moving_mask, fixed**2, 1)
    correlations = np.tensordot(moving, fixed, 1) / np.sqrt(energies + 1e-6)
    has_overlap = sample_counts >= max(_MIN_SAMPLES, _MIN_OVERLAP_FRACTION * sample_counts.max())
    return np.where(has_overlap, correlations, -np.inf).max(axis=2)


def _search(sections: Sequence[Section], reference: SagittalStack, search_range: _SearchRange) -> Displacement | None:
    scores = _compute_correlations(sections, reference, search_range)
    if not np.isfinite(scores).any():
        return None
    lateral_shifts_mm, z_shifts_mm = search_range.lateral_shifts_mm, search_range.z_shifts_mm
    is_shifted = np.maximum.outer(abs(lateral_shifts_mm), abs(z_shifts_mm)) > MAX_ALIGNED_SHIFT_MM
    penalties = _MIN_GAIN * (is_shifted + np.arange(2).reshape(2, 1, 1))
    mirror_index, lateral_index, z_index = np.unravel_index((scores - penalties).argmax(), scores.shape)
    is_outside_peak = abs(z_shifts_mm - z_shifts_mm[z_index]) > _PEAK_HALF_WIDTH_MM
    return Displacement(
        superior_mm=float(z_shifts_mm[z_index]),
        left_mm=0.0 if mirror_index else float(lateral_shifts_mm[lateral_index]),
        is_mirrored=bool(mirror_index),
        correlation=float(scores[mirror_index, lateral_index, z_index]),
        runner_up_correlation=float(scores[..., is_outside_peak].max(initial=-np.inf)),
    )


def estimate_displacement(sections: Sequence[Section], reference: SagittalStack) -> Displacement | None:
    """The displacement of the sections' series that matches `reference` best, or None if they overlap too little.

    The search covers 80 mm along patient z, 36 mm laterally and 4 mm towards posterior, in both directions.
    """
    if not sections:
        return None
    nearby = _search(sections, reference, _NARROW_RANGE)
    if nearby and not (nearby.is_shifted or nearby.is_mirrored) and nearby.correlation >= _CONCLUSIVE_CORRELATION:
        return nearby
    return _search(sections, reference, _WIDE_RANGE)
