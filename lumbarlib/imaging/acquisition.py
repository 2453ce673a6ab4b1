"""The series of one sequence in one study, from which volumes can be cut anywhere. Each slice is decoded once."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lumbarlib.imaging.crop import to_grey, window_of
from lumbarlib.imaging.dicom import UnreadableSlice, decode_frame, read_file
from lumbarlib.imaging.header import Located
from lumbarlib.imaging.volume import REACH_MM, resample


class Acquisition:
    """A slice that turns out to be damaged is left out from then on, and kept in `damaged` with the cause.

    `decoded` has the pixels of the slices that `grey` has returned so far.
    """

    def __init__(self, series: Sequence[Sequence[Located]]) -> None:
        self.series = [list(slices) for slices in series if slices]
        self.damaged: dict[Located, str] = {}
        self.decoded: dict[Located, np.ndarray] = {}
        self._file = lru_cache(maxsize=1)(read_file)  # a multi-frame file is parsed once, not once for each frame

    def __bool__(self) -> bool:
        return any(self.series)

    def grey(self, found: Located) -> np.ndarray:
        """A slice's uint8 pixels. Raises `UnreadableSlice` if it is damaged."""
        if found not in self.decoded:
            try:
                image = decode_frame(found.path, self._file(found.path), found.frame)
            except UnreadableSlice as error:
                self.damaged[found] = error.cause
                self.series = [[other for other in slices if other is not found] for slices in self.series]
                raise
            self.decoded[found] = to_grey(image, window_of(image))
        return self.decoded[found]

    def nearest(self, point_mm: np.ndarray) -> tuple[list[Located], int] | None:
        """The series and the place in it of the slice that passes nearest to a point, if any shows the point."""
        distances = [
            (abs(found.plane.distance_mm(point_mm)), i, j)
            for i, slices in enumerate(self.series)
            for j, found in enumerate(slices)
        ]
        for distance_mm, i, j in sorted(distances):
            if distance_mm <= REACH_MM and self.series[i][j].shows(point_mm):
                return self.series[i], j
        return None

    def around(self, point_mm: np.ndarray) -> np.ndarray | None:
        """The volume centred on a point (see `resample`), or None if no slice shows the point."""
        while found := self.nearest(point_mm):
            try:
                return self._volume(*found, point_mm)
            except UnreadableSlice:
                continue
        return None

    def _volume(self, slices: list[Located], anchor: int, point_mm: np.ndarray) -> np.ndarray:
        return resample([found.plane for found in slices], lambda i: self.grey(slices[i]), point_mm, anchor)
