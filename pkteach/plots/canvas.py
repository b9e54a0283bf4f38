"""Drawing functions shared by the plots."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties, findfont, get_font

from pkteach.array_types import Array
from pkteach.palette import COLOURS
from pkteach.plots.style import FOREGROUND_COLOUR

MAX_SCATTER_POINTS = 1500
MAX_ID_LENGTH = 14


def ensure_axes(ax: Axes | None) -> Axes:
    """Return ``ax``, or the axes of a new figure if it is ``None``."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def format_subject_id(subject: object) -> str:
    """Return an ID for a title, with the code point of each character that the font lacks.

    A result longer than ``MAX_ID_LENGTH`` keeps its end, where IDs usually differ.
    """
    font = get_font(findfont(FontProperties()))
    symbols = [
        character
        if character.isprintable() and font.get_char_index(ord(character))
        else f"U+{ord(character):04X}"
        for character in str(subject)
    ]
    suffixes = ("".join(["…"] * (start > 0) + symbols[start:]) for start in range(len(symbols) + 1))
    return next(suffix for suffix in suffixes if len(suffix) <= MAX_ID_LENGTH)


def draw_scatter(ax: Axes, x: Array, y: Array, colour: str) -> None:
    """Draw at most ``MAX_SCATTER_POINTS`` of the points."""
    # Use a seeded random subset: every k-th sample could be the same visit of each subject.
    shown_indices = np.random.default_rng(0).permutation(x.size)[:MAX_SCATTER_POINTS]
    marker_size = 5.5 if x.size <= 100 else 3.5
    ax.plot(
        x[shown_indices],
        y[shown_indices],
        "o",
        color=colour,
        markersize=marker_size,
        alpha=0.6,
        markeredgewidth=0,
    )


def draw_band(ax: Axes, x: Array, band_lower: Array, upper: Array, colour: str) -> None:
    """Shade the interval from ``band_lower`` to ``upper``. At a single point, draw it as a bar."""
    if x.size == 1:
        ax.vlines(x, band_lower, upper, color=colour, alpha=0.25, linewidth=16)
    else:
        ax.fill_between(x, band_lower, upper, color=colour, alpha=0.25, linewidth=0)


def draw_observed_statistic(
    ax: Axes,
    x: Array,
    observed_statistic: Array,
    band_lower: Array,
    band_upper: Array,
    linestyle: str = "-",
) -> None:
    """Draw a statistic of the data, with a cross wherever it leaves its band."""
    is_outside_band = (observed_statistic < band_lower) | (observed_statistic > band_upper)
    ax.plot(
        x,
        observed_statistic,
        color=FOREGROUND_COLOUR,
        linestyle=linestyle,
        linewidth=1.2,
        marker="o",
        markersize=4,
    )
    # The outline keeps the marker visible against the population ODE, whose colour is the accent.
    ax.plot(
        x[is_outside_band],
        observed_statistic[is_outside_band],
        "X",
        color=COLOURS["accent"],
        markersize=10,
        mec=FOREGROUND_COLOUR,
        mew=0.9,
    )
