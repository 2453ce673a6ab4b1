import numpy as np
import pytest

from lumbarlib.anatomy import SAGITTAL_T1
from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.native_slices import extract_native_slices
from lumbarlib.imaging.study import open_study


def test_planes_are_acquired_slices_from_right_to_left(phantom):
    with open_study(min((phantom / "train_images").iterdir())) as study:
        slices = sorted(study.acquisitions[SAGITTAL_T1].series[0], key=lambda located: located.centre_mm[0])
        acquisition, point_mm = Acquisition([slices]), slices[4].centre_mm + np.array([1.5, 0, 0])
        native = extract_native_slices(acquisition, point_mm)
        for pixels, centre_mm, located in zip(native.pixels, native.centres_mm, slices[2:7], strict=True):
            assert located.plane.distance_mm(centre_mm) == pytest.approx(0, abs=1e-6)
            assert abs(pixels.astype(int) - acquisition.around(centre_mm)[2]).max() <= 1

        truncated = extract_native_slices(Acquisition([slices[4:]]), point_mm)
        assert (truncated.pixels == native.pixels[[2, 2, 2, 3, 4]]).all()
        assert extract_native_slices(acquisition, point_mm + np.array([200, 0, 0])) is None
