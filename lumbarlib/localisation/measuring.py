"""Measure a level finder on marked pictures. Each goes as a DICOM file through the code that `lumbar locate` runs."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from lumbarlib.anatomy import LEVELS, XYZ
from lumbarlib.data.phantom.scanner import Series, as_dicom
from lumbarlib.imaging.geometry import Plane
from lumbarlib.imaging.study import open_study
from lumbarlib.localisation.examples import USUAL_GAP_MM, MarkedPicture
from lumbarlib.localisation.finder import LevelFinder
from lumbarlib.localisation.levels import FOUND, NOT_FOUND, REVIEW, locate_levels

WHOLE = "whole picture"
# Smaller fields of view, as (left, top, right, bottom) from a picture's (5, 2) marks and its gap between levels.
FIELDS: dict[str, Callable[[np.ndarray, float], tuple[float, float, float, float]]] = {
    WHOLE: lambda marks, gap: (0, 0, np.inf, np.inf),
    "tight around the levels": lambda marks, gap: (
        *marks.min(axis=0) - (1.5 * gap, 0.6 * gap),
        *marks.max(axis=0) + gap,
    ),
    "L3/L4 and below": lambda marks, gap: (0, marks[1:3, 1].mean(), np.inf, np.inf),
    "L4/L5 and above": lambda marks, gap: (0, 0, np.inf, marks[3:5, 1].mean()),
    "L2/L3 and above": lambda marks, gap: (0, 0, np.inf, marks[1:3, 1].mean()),
    "above L1/L2": lambda marks, gap: (0, 0, np.inf, marks[0, 1] - gap / 2),
}


def held_out_halves(
    pictures: Sequence[MarkedPicture], held_out: str, learnt_from: Collection[str]
) -> tuple[list[MarkedPicture], list[MarkedPicture]]:
    """The pictures of the source `held_out` with even patient numbers, for choosing, and with odd ones, for reporting.

    A source of `learnt_from` whose name starts with `held_out` shows the same patients, who are left out of both.
    """
    related = [source for source in learnt_from if source.startswith(held_out)]
    seen = {picture.patient for picture in pictures if picture.source in related}
    unseen = [picture for picture in pictures if picture.source == held_out and picture.patient not in seen]
    choosing = [picture for picture in unseen if int(picture.patient) % 2 == 0]
    reporting = [picture for picture in unseen if int(picture.patient) % 2 == 1]
    return choosing, reporting


def _locate_in_picture(finder: LevelFinder, pixels: np.ndarray, plane: Plane, sequence: str) -> pd.DataFrame:
    series = Series(1, f"Sagittal {sequence}", (pixels.shape[0], pixels.shape[1]), {1: plane})
    with TemporaryDirectory() as folder:
        as_dicom(1, series, 1, pixels.astype(np.uint16)).save_as(Path(folder, "1.dcm"), enforce_file_format=True)
        with open_study(folder) as study:
            return locate_levels(study, finder)


def _measure_one(finder: LevelFinder, picture: MarkedPicture, field: str) -> pd.DataFrame:
    pixels, mm = picture.pixels(), picture.pixel_mm
    box = np.reshape(FIELDS[field](picture.points_px, USUAL_GAP_MM / mm), (2, 2))
    (left, top), (right, bottom) = np.clip(box, 0, pixels.shape[::-1]).astype(int)
    plane = Plane(np.zeros(3), np.array([0.0, 1, 0]), np.array([0.0, 0, -1]), (round(mm, 6), round(mm, 6)))
    rows = _locate_in_picture(finder, pixels[top:bottom, left:right], plane, picture.sequence)

    marks_px = picture.points_px - (left, top)
    found_px = plane.patient_to_pixel(rows[XYZ].to_numpy())
    distances_mm = mm * np.linalg.norm(found_px[:, None] - marks_px, axis=-1)
    error_mm = distances_mm.diagonal()
    return pd.DataFrame(
        {
            "patient": picture.patient,
            "sequence": picture.sequence,
            "field": field,
            "level": LEVELS,
            "in_view": (marks_px[:, 1] >= 0) & (marks_px[:, 1] < bottom - top),
            "status": rows.status,
            "confidence": rows.confidence,
            "x": found_px[:, 0] + left,
            "y": found_px[:, 1] + top,
            "error_mm": error_mm,
            "named": (error_mm <= distances_mm.min(axis=1)) & (error_mm <= USUAL_GAP_MM / 4),
        }
    )


def measure(finder: LevelFinder, pictures: Sequence[MarkedPicture], field: str = WHOLE) -> pd.DataFrame:
    """A row for each disc of each picture, cut down to one of the `FIELDS`.

    A disc is `named` if the finder's point, (x, y) in the picture's pixels, is nearest to that disc's own mark and
    within a quarter of a level's gap of it. Millimetres are nominal.
    """
    return pd.concat([_measure_one(finder, picture, field) for picture in pictures], ignore_index=True)


def summarise(discs: pd.DataFrame, by: str) -> pd.DataFrame:
    """Shares of the discs in view, and of those out of view that were given a point all the same."""
    discs = discs.assign(
        review=discs.status == REVIEW,
        wrong_without_review=(discs.status == FOUND) & ~discs.named,
        given_a_point=discs.status != NOT_FOUND,
    )
    in_view = discs[discs.in_view].groupby(by, sort=False)
    table = in_view[["named", "review", "wrong_without_review"]].mean()
    table.insert(0, "discs", in_view.size())
    table["median_error_mm"] = in_view.error_mm.median()
    out_of_view = discs[~discs.in_view].groupby(by).given_a_point.mean().rename("out_of_view_given_a_point")
    return pd.concat([table, out_of_view], axis=1).reset_index()
