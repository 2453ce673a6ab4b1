"""Whether the pixels of a series can be used, so that series selection can fall back to the next candidate."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.header import Located

# Between horizontally adjacent pixels. Real slices exceed 0.9, and white noise is near 0.
_MIN_AUTOCORRELATION = 0.3


class Defect(IntEnum):
    """What is wrong with a slice or a series, in order of severity."""

    NONE = 0
    NO_ANATOMY = 1
    UNDECODABLE = 2


def shows_anatomy(pixels: np.ndarray) -> bool:
    """Whether a (rows, columns) image is neither constant nor white noise."""
    rows = pixels[::4].astype(np.float32)
    centred = rows - rows.mean()
    return bool((centred[:, 1:] * centred[:, :-1]).sum() > _MIN_AUTOCORRELATION * (centred**2).sum())


def _find_slice_defect(acquisition: Acquisition, located: Located) -> Defect:
    try:
        return Defect.NONE if shows_anatomy(acquisition.grey(located)) else Defect.NO_ANATOMY
    except UnreadableSlice:
        return Defect.UNDECODABLE


def find_series_defect(slices: Sequence[Located]) -> Defect:
    """The defect of more than half of a series' slices. It has none if the slices at its quartiles are intact."""
    acquisition = Acquisition([slices])
    quartiles = [slices[len(slices) * quarter // 4] for quarter in (1, 2, 3)]
    if not any(_find_slice_defect(acquisition, located) for located in quartiles):
        return Defect.NONE
    defects = sorted(_find_slice_defect(acquisition, located) for located in slices)
    return defects[(len(defects) - 1) // 2]
