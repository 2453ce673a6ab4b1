"""What the level finder learns from: sagittal pictures with the rear edge of each disc marked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from lumbarlib.anatomy import LEVELS, level_name
from lumbarlib.data.phantom.spine import draw_spine
from lumbarlib.data.phantom.tissue import Tissue
from lumbarlib.imaging.crop import to_grey, window_of
from lumbarlib.imaging.dicom import Slice
from lumbarlib.table_files import read_sheet
from lumbarlib.tables import identifier

USUAL_GAP_MM = 35.0  # between two levels; it gives a scale to pictures that have none
_STORED_MM = 1.4
_PHANTOM_STREAM = 7  # keeps these spines apart from those of every phantom cohort


@dataclass(frozen=True)
class Example:
    """A picture with the head at the top and the front on the left.

    Attributes
    ----------
    grey : (rows, columns) uint8, with square pixels of `pixel_mm`
    points_mm : (5, 2), right of and below the picture's top left corner; NaN where a level is not marked
    """

    grey: np.ndarray
    pixel_mm: float
    points_mm: np.ndarray

    @property
    def gaps_mm(self) -> np.ndarray:
        return np.linalg.norm(np.diff(self.points_mm, axis=0), axis=1)

    @property
    def evenly_marked(self) -> bool:
        """False where the marks skip a disc or name one twice."""
        ratios = self.gaps_mm / np.median(self.gaps_mm)
        return bool(ratios.min() > 0.62 and ratios.max() < 1.3)


@dataclass(frozen=True)
class MarkedPicture:
    """A picture file with its five marks, (5, 2), as (x, y) in pixels."""

    source: str
    patient: str
    sequence: str
    path: Path
    points_px: np.ndarray

    @property
    def pixel_mm(self) -> float:
        """The nominal size of a pixel."""
        return float(USUAL_GAP_MM / np.median(np.linalg.norm(np.diff(self.points_px, axis=0), axis=1)))

    def pixels(self) -> np.ndarray:
        return np.asarray(Image.open(self.path).convert("L"))

    def example(self) -> Example:
        picture = Image.fromarray(_windowed(self.pixels()))
        size = np.round(np.array(picture.size) * self.pixel_mm / _STORED_MM).astype(int)
        points_mm = (self.points_px + 0.5) * size / picture.size * _STORED_MM
        return Example(np.array(picture.resize(tuple(size.tolist()), Image.Resampling.BILINEAR)), _STORED_MM, points_mm)


def _windowed(pixels: np.ndarray) -> np.ndarray:
    """The grey scale that a DICOM slice is given."""
    image = Slice(pixels)
    return to_grey(image, window_of(image))


def read_marked_pictures(folder: Path) -> list[MarkedPicture]:
    """The pictures that `folder/points.csv` lists, in columns `source, patient, sequence, file, level, x, y`."""
    sheet = read_sheet(folder / "points.csv", ["file"])
    sheet.require("source", "patient", "sequence", "file", "level", "x", "y")
    table = sheet.cells.assign(
        patient=sheet.parse("patient", identifier),
        level=sheet.parse("level", level_name),
        x=sheet.numbers("x"),
        y=sheet.numbers("y"),
    )
    pictures = []
    for file, rows in table.groupby("file", sort=False):
        first = rows.iloc[0]
        if sorted(rows.level) != list(LEVELS):
            raise sheet.error(f"{file} needs one point for each of {', '.join(LEVELS)}.", rows.index[0])
        if not (folder / file).is_file():
            raise sheet.error(f"there is no picture {file} in {folder}.", rows.index[0])
        points_px = rows.sort_values("level")[["x", "y"]].to_numpy()
        pictures.append(MarkedPicture(first.source, first.patient, first.sequence, folder / file, points_px))
    return pictures


def phantom_example(index: int) -> Example:
    """A synthetic T1 or T2 picture, mostly near the midline and sometimes as far out as the foramina."""
    rng = np.random.default_rng([0, index, _PHANTOM_STREAM])
    spine, side_px = draw_spine(rng), 200
    corner_mm = spine.centre_mm + np.array([rng.normal(0, 9), -0.5 * side_px * _STORED_MM, 0.5 * side_px * _STORED_MM])
    down_mm, back_mm = (np.indices((side_px, side_px)) + 0.5) * _STORED_MM
    grid_mm = corner_mm + np.stack([np.zeros_like(back_mm), back_mm, -down_mm], axis=-1)
    signal = Tissue(spine).signal(grid_mm.astype(np.float32), t2=bool(index % 2), edge_mm=1.4 * _STORED_MM)
    discs_mm = np.array([spine.disc_edge_mm(level) for level in range(len(LEVELS))]) - corner_mm
    return Example(_windowed(signal), _STORED_MM, discs_mm[:, 1:] * [1, -1])
