"""Volumes of acquired slices, with no interpolation between them, for models that choose among slices.

An interpolated plane is blurrier than an acquired one, so a model would learn to choose by sharpness.
"""

from dataclasses import dataclass

import numpy as np

from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.volume import PLANE_GAP_MM, PLANES, VOLUME_MM, VOLUME_PX, patch, slab_around


@dataclass(frozen=True)
class NativeSlices:
    """The slice nearest to a point, and those nearest to each multiple of `PLANE_GAP_MM` from that slice.

    Attributes
    ----------
    pixels : (5, 96, 96) uint8, in the order and orientation of `resample`. A slice repeats where others are absent
    centres_mm : (5, 3), the point's projection onto each slice, in patient millimetres
    """

    pixels: np.ndarray
    centres_mm: np.ndarray


def _select_slices(slices: list[Located], anchor: int, point_mm: np.ndarray) -> list[Located]:
    depths_mm, members = slab_around([located.plane for located in slices], anchor, point_mm)
    targets_mm = depths_mm[members == anchor] + (np.arange(PLANES) - PLANES // 2) * PLANE_GAP_MM
    return [slices[members[abs(depths_mm - target_mm).argmin()]] for target_mm in targets_mm]


def extract_native_slices(acquisition: Acquisition, point_mm: np.ndarray) -> NativeSlices | None:
    """The slices around a (3,) point in patient millimetres, or None if no readable slice shows the point."""
    size_mm, size_px = (VOLUME_MM, VOLUME_MM), (VOLUME_PX, VOLUME_PX)
    while nearest := acquisition.nearest(point_mm):
        selected = _select_slices(*nearest, point_mm)
        try:
            patches = {
                located: patch(acquisition.grey(located), located.plane, point_mm, size_mm, size_px)
                for located in dict.fromkeys(selected)
            }
        except UnreadableSlice:  # the acquisition has dropped that slice
            continue
        planes = [located.plane for located in selected]
        return NativeSlices(
            pixels=np.array([patches[located] for located in selected], np.uint8),
            centres_mm=np.array([point_mm - plane.distance_mm(point_mm) * plane.normal for plane in planes]),
        )
    return None
