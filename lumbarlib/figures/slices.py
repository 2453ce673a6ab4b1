"""A finding's slice and its crop, as several chapters draw them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle

from lumbarlib.data.dataset import Dataset
from lumbarlib.figures.style import AMBER
from lumbarlib.imaging.crop import crop_box, to_grey, window_of
from lumbarlib.imaging.dicom import read_slice


def clear(axes: np.ndarray | Axes) -> None:
    """Take the ticks and frames off panels that hold pictures, or nothing."""
    for ax in np.ravel(axes):  # type: ignore[arg-type]
        ax.set(xticks=[], yticks=[])
        ax.spines[:].set_visible(False)


def draw_pixels(ax: Axes, pixels: np.ndarray) -> None:
    """A uint8 picture, on the whole grey scale."""
    ax.imshow(pixels, cmap="gray", vmin=0, vmax=255)
    clear(ax)


def draw_slice(ax: Axes, dataset: Dataset, finding: pd.Series) -> None:
    """The whole slice on which a row of `dataset.audit.usable` was marked."""
    images = dataset.cohort.images(finding.study_id)
    image = read_slice(*images.file_of(finding.series_id, finding.instance_number))
    draw_pixels(ax, to_grey(image, window_of(image)))


def draw_crop(ax: Axes, dataset: Dataset, finding: pd.Series) -> None:
    """Paper 1's crop of a finding."""
    draw_pixels(ax, dataset.roi_store().crops[int(finding.crop)])


def mark_crop(ax: Axes, finding: pd.Series, label: str = "", on_the_left: bool = False) -> None:
    """A finding's point and the box of its crop, on its slice."""
    left, top, right, bottom = crop_box((int(finding["rows"]), int(finding["columns"])), finding.x, finding.y)
    ax.add_patch(Rectangle((left - 0.5, top - 0.5), right - left, bottom - top, fill=False, color=AMBER, linewidth=0.8))
    ax.plot(finding.x, finding.y, "+", color=AMBER, markersize=5, scalex=False, scaley=False)
    if label:
        x, align = (left - 3, "right") if on_the_left else (right + 3, "left")
        tag = {"fc": AMBER, "lw": 0, "pad": 1}
        ax.text(x, finding.y, label, ha=align, va="center", color="black", size=7, bbox=tag, clip_on=True)
