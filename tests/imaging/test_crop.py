import numpy as np
import pytest
from PIL import Image

from lumbarlib.imaging.crop import crop, window_of
from lumbarlib.imaging.dicom import Slice


@pytest.mark.parametrize("seed", range(20))
def test_the_crop_is_the_plain_float_recipe(seed):
    rng = np.random.default_rng(seed)
    rows, columns = rng.integers(60, 400, 2)
    stored = (rng.gamma(2, 300, (rows, columns)) - 200 * (seed % 2)).astype(np.int16 if seed % 2 else np.uint16)
    slope, intercept, x, y = rng.choice([1, 2.5, -1]), -100.0, rng.uniform(0, columns), rng.uniform(0, rows)

    values = stored * slope + intercept
    low, high = np.percentile(values, [1, 99])
    grey = ((np.clip(values, low, high) - low) / (high - low) * 255).astype(np.uint8)
    width, height = max(16, round(columns / 8)), max(16, round(rows / 8))
    left, top = round(x - width / 2), round(y - height / 2)
    expected = Image.fromarray(grey[max(top, 0) : top + height, max(left, 0) : left + width]).resize(
        (64, 64), Image.LANCZOS
    )

    image = Slice(stored, slope, intercept)
    assert window_of(image) == pytest.approx(np.percentile(stored, [1, 99]))
    assert np.abs(crop(image, window_of(image), x, y).astype(int) - np.asarray(expected)).max() <= 1


def test_a_blank_slice_gives_a_blank_crop():
    image = Slice(np.full((64, 64), 7, np.uint16))
    assert not crop(image, window_of(image), 30, 30).any()
