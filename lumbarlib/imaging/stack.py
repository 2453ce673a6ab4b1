"""A sagittal series as a stack of coarse pictures on one grid, with the head at the top and the front on the left."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.volume import patch, volume_axes

_LARGEST_FIELD_MM = (700, 1400)  # width and height; a whole spine stitched together fits
_LEAST_GAP_MM = 2.9  # the thin slices of a 3D series are not all needed


class SagittalStack:
    """`acquisition` decodes the slices when they are first asked for, and a damaged one drops out.

    Stack coordinates are millimetres: `back` and `down` from the top left corner of the pictures, and `depth`
    towards the patient's left.
    """

    def __init__(self, slices: Sequence[Located], acquisition: Acquisition, pixel_mm: float) -> None:
        self.acquisition, self.pixel_mm = acquisition, pixel_mm
        middle = slices[len(slices) // 2]
        self.axes = volume_axes(middle.plane)
        field_mm = np.minimum(np.ptp(middle.corners_mm @ self.axes[:2].T, axis=0), _LARGEST_FIELD_MM)
        self.columns, self.rows = np.maximum(np.round(field_mm / pixel_mm), 1).astype(int).tolist()
        self._size_mm = np.array([self.columns, self.rows]) * pixel_mm
        self._centre_mm = middle.centre_mm
        self._corner_mm = middle.centre_mm - self._size_mm / 2 @ self.axes[:2]
        self._slices: dict[float, Located] = {}
        last_mm = -np.inf
        for found in sorted(slices, key=self._depth_mm):
            if abs(found.plane.normal @ self.axes[2]) > 0.99 and self._depth_mm(found) - last_mm >= _LEAST_GAP_MM:
                last_mm = self._depth_mm(found)
                self._slices[last_mm] = found
        self._pictures: dict[float, np.ndarray] = {}

    def _depth_mm(self, found: Located) -> float:
        return float(self.patient_to_stack(found.centre_mm)[2])

    def patient_to_stack(self, points_mm: np.ndarray) -> np.ndarray:
        """(..., 3) patient millimetres to back, down and depth."""
        return (points_mm - self._corner_mm) @ self.axes.T

    def stack_to_patient(self, points_mm: np.ndarray) -> np.ndarray:
        return self._corner_mm + points_mm @ self.axes

    @property
    def depths_mm(self) -> np.ndarray:
        """Of the slices not known to be damaged, rising."""
        return np.array(list(self._slices))

    def _decode(self, depths_mm: np.ndarray) -> bool:
        """Make the pictures at these depths, and say whether all of them could be made."""
        for depth_mm in set(depths_mm) - self._pictures.keys():
            found = self._slices[depth_mm]
            with suppress(UnreadableSlice):
                grey = self.acquisition.grey(found)
                size_px = (self.columns, self.rows)
                self._pictures[depth_mm] = patch(grey, found.plane, self._centre_mm, self._size_mm, size_px)
            if depth_mm not in self._pictures:
                del self._slices[depth_mm]
        return set(depths_mm) <= self._pictures.keys()

    def between(self, low_mm: float, high_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """The depths and the (slices, rows, columns) float32 pictures of the readable slices in a range of depths."""
        self._decode(self.depths_mm[(low_mm <= self.depths_mm) & (self.depths_mm <= high_mm)])
        depths_mm = np.array([depth_mm for depth_mm in self._slices if low_mm <= depth_mm <= high_mm])
        pictures = np.array([self._pictures[depth_mm] for depth_mm in depths_mm], np.float32)
        return depths_mm, pictures.reshape(-1, self.rows, self.columns)

    def middle(self) -> np.ndarray:
        """The (rows, columns) uint8 picture of the middle slice."""
        return self.through([0], [np.median(self.depths_mm)])

    def through(self, down_mm: ArrayLike, depth_mm: ArrayLike) -> np.ndarray:
        """The (rows, columns) uint8 picture of the curved surface that passes through some points, from head to foot.

        This is how a scoliotic spine comes into one picture. It is black if no slice can be read.
        """
        wanted_mm = np.interp((np.arange(self.rows) + 0.5) * self.pixel_mm, down_mm, depth_mm)  # type: ignore[arg-type]
        while self._slices:
            depths_mm = self.depths_mm
            # A row takes the nearest slice: blending two would blur them, and across a gap invent anatomy.
            nearest = abs(depths_mm[:, None] - wanted_mm).argmin(axis=0)
            if self._decode(depths_mm[nearest]):
                rows = [self._pictures[depths_mm[place]][row] for row, place in enumerate(nearest)]
                return np.array(rows).astype(np.uint8)
        return np.zeros((self.rows, self.columns), np.uint8)
