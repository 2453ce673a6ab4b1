"""Boxes and arrows, for the schematic figures."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.patches import FancyBboxPatch

from lumbarlib.figures.style import AMBER, BLUE

_EDGES_AND_FILLS = {"blue": (BLUE, "#e3eefa"), "amber": (AMBER, "#fff4df")}
_HALF_HEIGHT = 0.33


def blank_sheet(ax: Axes, columns: float, rows: float) -> None:
    """Make a panel a sheet of cells whose centres are at whole numbers, with rows running downwards."""
    ax.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5))
    ax.axis("off")


def box(ax: Axes, x: float, y: float, title: str, text: str, width: float = 0.86, colour: str = "blue") -> None:
    """A `blue` or `amber` box that is centred on (x, y)."""
    edge, fill = _EDGES_AND_FILLS[colour]
    corner = (x - width / 2, y - _HALF_HEIGHT)
    ax.add_patch(FancyBboxPatch(corner, width, 2 * _HALF_HEIGHT, "round,pad=0,rounding_size=0.04", ec=edge, fc=fill))
    ax.text(x, y - 0.19, title, ha="center", va="center", weight="bold")
    ax.text(x, y + 0.1, text, ha="center", va="center", size=8)


def arrow(ax: Axes, start: tuple[float, float], end: tuple[float, float]) -> None:
    ax.annotate("", end, start, arrowprops={"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0, "color": "0.3"})


def arrow_down(ax: Axes, x: float, row: int) -> None:
    """From the boxes of one row to those of the next."""
    arrow(ax, (x, row + _HALF_HEIGHT), (x, row + 1 - _HALF_HEIGHT))


def chain(ax: Axes, row: int, steps: Sequence[tuple[str, str]], colour: str = "blue") -> None:
    """A row of boxes, each a title and a text, joined by arrows."""
    for x, (title, text) in enumerate(steps):
        box(ax, x, row, title, text, colour=colour)
        if x > 0:
            arrow(ax, (x - 0.57, row), (x - 0.43, row))
