"""A study's mid-sagittal picture with its levels named."""

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from lumbarlib.anatomy import SAGITTAL_T1, SAGITTAL_T2, XYZ
from lumbarlib.imaging.study import Study
from lumbarlib.localisation.levels import REVIEW

_PIXEL_MM = 0.5
_MARGINS_MM = np.array([[85, 110], [110, 100]])  # ahead of and above the levels, then behind and below
_SURE, _DOUBTFUL = "#5ce1ff", "#ffa90e"


def level_picture(study: Study, levels: pd.DataFrame) -> Image.Image | None:
    """The slices that follow the midline, with the head at the top and the front on the left.

    `levels` is what `locate_levels` gave for this study. A level under review is orange, with a question mark.
    Without any level the middle slice is shown, and without a sagittal series the result is None.
    """
    sequence = next((name for name in (*levels.sequence, SAGITTAL_T2, SAGITTAL_T1) if study.chosen.get(name)), None)
    if sequence is None:
        return None
    stack = study.stack(sequence, _PIXEL_MM)
    found = levels.dropna(subset=XYZ)
    if found.empty:
        return Image.fromarray(stack.middle()).convert("RGB")

    points_mm = stack.patient_to_stack(found[XYZ].to_numpy(float))
    picture = Image.fromarray(stack.through(points_mm[:, 1], points_mm[:, 2])).convert("RGB")
    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(20)
    points_px = points_mm[:, :2] / _PIXEL_MM
    for level, status, (x, y) in zip(found.level, found.status, points_px.tolist(), strict=True):
        colour, name = (_DOUBTFUL, f"{level}?") if status == REVIEW else (_SURE, level)
        draw.circle((x, y), 5, outline=colour, width=2)
        draw.line((x + 5, y, x + 60, y), colour)
        draw.text((x + 64, y), name, colour, font, anchor="lm", stroke_width=2, stroke_fill="black")
    corners_px = np.array([points_px.min(axis=0), points_px.max(axis=0)]) + _MARGINS_MM * [[-1], [1]] / _PIXEL_MM
    return picture.crop(np.clip(corners_px, 0, picture.size).round().ravel().tolist())
