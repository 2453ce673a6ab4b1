"""Paper 1's crop: 12.5% of the slice around a point, in the slice's 1st-99th percentile window, at 64 × 64."""

import numpy as np
from PIL import Image

from lumbarlib.imaging.dicom import Slice

CROP_FRACTION, MIN_CROP_PX, CROP_PX = 0.125, 16, 64


def window_of(image: Slice) -> tuple[float, float]:
    """The stored values at the 1st and 99th percentile, interpolated as `numpy.percentile` does.

    Rescaling is linear, so the window of the rescaled slice is the rescaled window. Padding is excluded.
    """
    values = image.stored.ravel() if image.padding is None else image.stored[~image.padding]
    if values.dtype.kind != "u" or values.itemsize > 2:
        low, high = np.percentile(values, (1, 99))
        return low, high
    at_or_below = np.bincount(values).cumsum()
    ranks = np.array([0.01, 0.99]) * (values.size - 1)
    below, above = np.searchsorted(at_or_below, [np.floor(ranks), np.ceil(ranks)], side="right")
    low, high = below + (above - below) * (ranks % 1)
    return low, high


def to_grey(image: Slice, window: tuple[float, float], box: tuple[int, int, int, int] | None = None) -> np.ndarray:
    """A slice, or a box of it, as uint8 with fluid bright whatever the photometric interpretation. Padding is black."""
    region = np.s_[:, :] if box is None else np.s_[box[1] : box[3], box[0] : box[2]]
    stored = image.stored[region]
    low, high = window

    def grey_of(values: np.ndarray) -> np.ndarray:
        above_black = high - values if image.inverted != (image.slope < 0) else values - low
        return (np.clip(above_black / max(high - low, 1e-6), 0, 1) * 255).astype(np.uint8)

    if image.padding is not None:
        return grey_of(stored) * ~image.padding[region]
    if stored.dtype == np.uint16 and (top := int(stored.max(initial=0))) < stored.size:
        return grey_of(np.arange(top + 1)).take(stored)  # a whole slice has far fewer values than pixels
    return grey_of(stored)


def crop_box(shape: tuple[int, ...], x: float, y: float) -> tuple[int, int, int, int]:
    """(left, top, right, bottom) of the crop around a pixel of a (rows, columns) slice, clipped to the slice.

    >>> crop_box((512, 320), x=160.2, y=20)
    (140, 0, 180, 52)
    """
    height, width = (max(round(side * CROP_FRACTION), MIN_CROP_PX) for side in shape)
    left, top = round(x - width / 2), round(y - height / 2)
    return max(left, 0), max(top, 0), min(left + width, shape[1]), min(top + height, shape[0])


def crop(image: Slice, window: tuple[float, float], x: float, y: float) -> np.ndarray:
    """The (64, 64) uint8 model input around pixel (x, y)."""
    grey = to_grey(image, window, crop_box(image.stored.shape, x, y))
    return np.asarray(Image.fromarray(grey).resize((CROP_PX, CROP_PX), Image.Resampling.LANCZOS))
