import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.volume import VOLUME_MM, VOLUME_PX, resample

X, Y, Z = np.eye(3)
POINT = np.array([3.0, -8.0, 11.0])


def scan(across, down, tilt_deg, spacing, offset_mm):
    """Slices of a bright ball that lies `offset_mm` from the point."""
    across, down = Rotation.from_euler("x", tilt_deg, degrees=True).apply([across, down])
    normal, grid = np.cross(across, down), np.stack(np.meshgrid(np.arange(220), np.arange(180)), axis=-1)
    corner = POINT - 110.3 * spacing[0] * across - 90.6 * spacing[1] * down
    planes = [Plane(corner + 3.1 * i * normal, across, down, spacing) for i in range(-5, 6)]
    return planes, [255 * np.exp(-((p.pixel_to_patient(grid) - POINT - offset_mm) ** 2).sum(-1) / 12) for p in planes]


AXIAL = [(*stored, (X, Y, -Z), tilt) for stored in [(X, Y), (-X, Y), (Y, X)] for tilt in (20, 50, -50)]
SAGITTAL = [(*stored, (Y, -Z, X), 20) for stored in [(Y, -Z), (-Y, Z), (Z, Y)]]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("across", "down", "expected_axes", "tilt_deg"), AXIAL + SAGITTAL)
def test_a_ball_lands_where_the_anatomy_says_however_the_slices_are_stored(
    across, down, expected_axes, reverse, tilt_deg
):
    right, below, deeper = Rotation.from_euler("x", tilt_deg, degrees=True).apply(expected_axes)
    planes, greys = scan(across, down, tilt_deg, (0.4, 0.7), 9 * right - 5 * below + 4.4 * deeper)
    step = -1 if reverse else 1
    volume = resample(planes[::step], lambda i: greys[::step][i].astype(np.uint8), POINT, anchor=5).astype(float)

    assert volume.sum(axis=(1, 2)).argmax() == 3
    position_mm = (np.arange(VOLUME_PX) + 0.5) * VOLUME_MM / VOLUME_PX - VOLUME_MM / 2
    found = [np.average(position_mm, weights=volume[3].sum(axis=axis)) for axis in (0, 1)]
    assert found == pytest.approx([9, -5], abs=0.1)


def test_another_slab_is_not_blended_in():
    planes = [Plane(np.array([-50, -50, z]), X, Y, (1.0, 1.0)) for z in (0, 4, 30)]
    volume = resample(planes, lambda i: np.full((100, 100), (10, 50, 250)[i], np.uint8), np.array([0.0, 0, 4]), 1)
    assert volume[:, 48, 48].tolist() == [50, 50, 50, 10, 10]
