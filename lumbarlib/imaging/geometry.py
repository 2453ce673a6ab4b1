"""Between pixels and patient millimetres (DICOM's LPS: +x left, +y posterior, +z superior)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

PARALLEL = math.cos(math.radians(1))  # two planes are parallel if the product of their normals exceeds this
_AXIAL_TILT_DEG = (-60, 70)  # a slab through L5/S1 can be nearer to coronal than to axial


@dataclass(frozen=True, eq=False)
class Plane:
    """Where a slice lies. Pixel coordinates are (x, y) = (column, row), with pixel centres at whole numbers.

    Attributes
    ----------
    origin_mm : the centre of pixel (0, 0)
    across, down : unit vectors along which x and y grow
    spacing_mm : distance between pixel centres along x and along y (the reverse of DICOM's PixelSpacing)
    """

    origin_mm: np.ndarray
    across: np.ndarray
    down: np.ndarray
    spacing_mm: tuple[float, float]

    @cached_property
    def normal(self) -> np.ndarray:
        (a, b, c), (d, e, f) = self.across, self.down
        return np.array([b * f - c * e, c * d - a * f, a * e - b * d])

    @property
    def tilt_deg(self) -> float:
        """The angle from true axial about the left-right axis: positive where the front is lower, as at L5/S1."""
        _, back, up = self.normal * math.copysign(1, self.normal[2])
        return math.degrees(math.atan2(-back, up))

    @cached_property
    def orientation(self) -> str:
        if np.abs(self.normal).argmax() == 0:
            return "sagittal"
        return "axial" if _AXIAL_TILT_DEG[0] < self.tilt_deg < _AXIAL_TILT_DEG[1] else "coronal"

    @property
    def position_key(self) -> bytes:
        """A hashable value that is equal for planes with the same origin and normal, to two decimals."""
        return (np.round([*self.origin_mm, *self.normal], 2) + 0.0).tobytes()  # adding 0 turns -0 into 0

    def is_parallel_to(self, other: Plane) -> bool:
        return bool(abs(self.normal @ other.normal) > PARALLEL)

    def pixel_to_patient(self, xy: ArrayLike) -> np.ndarray:
        """(..., 2) pixel coordinates to (..., 3) millimetres."""
        return self.origin_mm + (np.asarray(xy) * self.spacing_mm) @ np.stack([self.across, self.down])

    def patient_to_pixel(self, point_mm: ArrayLike) -> np.ndarray:
        """(..., 3) millimetres to the (..., 2) pixel coordinates of the nearest point of the plane."""
        return (point_mm - self.origin_mm) @ np.stack([self.across, self.down]).T / self.spacing_mm

    def distance_mm(self, point_mm: ArrayLike) -> np.ndarray:
        """Signed distance from the plane, along its normal."""
        return (point_mm - self.origin_mm) @ self.normal
