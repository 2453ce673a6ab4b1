"""Decide whether two exports are of the same study, from their pixels and UIDs.

Names and geometry are not evidence: directories are often all named DICOM, and a scanner puts the localisers of all
patients at the same position. UIDs alone are not sufficient, since a converter can give the same ones to every patient.
"""

import hashlib
from contextlib import suppress

import numpy as np
import pandas as pd
from PIL import Image

from lumbarlib.imaging.acquisition import Acquisition
from lumbarlib.imaging.dicom import UnreadableSlice
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.study import Study
from lumbarlib.imaging.usability import shows_anatomy

IDENTITY_COLUMNS = ["pixel_digest", "uid_hash", "thumbnail"]
_THUMBNAIL_PX = 16
_MIN_THUMBNAIL_CORRELATION = 0.995  # lossy compression stays above this, and another patient's slice far below


def describe_identity(study: Study) -> pd.DataFrame:
    """A row of `IDENTITY_COLUMNS` for each slice that has been decoded, and for the middle slice of each series.

    Localisers and other unsuitable series, blank slices and noise are excluded. Only middle slices have a thumbnail.
    Call it after the study has been processed, so that the decoded slices are those that the result depends on.
    """
    pixels_by_slice: dict[Located, np.ndarray] = {}
    for acquisition in study.acquisitions.values():
        pixels_by_slice |= acquisition.decoded
    middle_slices = [one.slices[len(one.slices) // 2] for one in study.series if not one.protocol.unsuitable]
    uncached = Acquisition([middle_slices])
    for located in (located for located in middle_slices if located not in pixels_by_slice):
        with suppress(UnreadableSlice):
            pixels_by_slice[located] = uncached.grey(located)

    rows = []
    for located, pixels in pixels_by_slice.items():
        if shows_anatomy(pixels):
            digest = hashlib.sha256(pixels.tobytes()).hexdigest()[:16]
            rows.append((digest, located.uid_hash, _make_thumbnail(pixels) if located in middle_slices else b""))
    return pd.DataFrame(rows, columns=IDENTITY_COLUMNS)


def _make_thumbnail(pixels: np.ndarray) -> bytes:
    return Image.fromarray(pixels).resize((_THUMBNAIL_PX, _THUMBNAIL_PX), Image.Resampling.BOX).tobytes()


def _are_similar(first_thumbnail: bytes, second_thumbnail: bytes) -> bool:
    first, second = (np.frombuffer(thumbnail, np.uint8) for thumbnail in (first_thumbnail, second_thumbnail))
    return bool(first.std() and second.std() and np.corrcoef(first, second)[0, 1] >= _MIN_THUMBNAIL_CORRELATION)


def is_same_study(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Whether two results of `describe_identity` share a slice.

    A slice is shared if its pixels are identical, whatever its UIDs, as after anonymisation. It is also shared if its
    SOPInstanceUID is equal and its pixels are nearly so, as after lossy compression.
    """
    if set(first.pixel_digest) & set(second.pixel_digest):
        return True
    comparable = [table[(table.uid_hash != "") & (table.thumbnail != b"")] for table in (first, second)]
    pairs = comparable[0].merge(comparable[1], on="uid_hash")
    return any(map(_are_similar, pairs.thumbnail_x, pairs.thumbnail_y, strict=True))
