"""Builders of Vega-Lite marks, panels and legends. Vega-Lite only renders precomputed values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pkteach.explorers.explorer import Spec

NARROW_WIDTH = 520
"""The width in pixels below which panels are stacked vertically."""

TEXT_COLOUR = "currentColor"
"""The colour of the page's text, in both the light and the dark theme."""

PANEL_GAP = 14  # pixels between panels
AXIS_MARGIN = 34  # pixels for the labels of a vertical axis
DASH_PATTERN = [5, 4]
# Channels whose values are used directly, with no scale.
UNSCALED_CHANNELS: dict[str, Spec] = {
    "color": {"scale": None},
    "opacity": {"scale": None, "type": "quantitative"},
    "size": {"scale": None, "type": "quantitative"},
}
LEGEND_SYMBOLS = {
    "dot": "circle",
    "area": "square",
    "line": "M-1.6,-.25H1.6V.25H-1.6Z",
    "dash": "M-1.6,-.25H-.3V.25H-1.6ZM.3,-.25H1.6V.25H.3Z",
}


class Axis(NamedTuple):
    """An axis with a fixed range, so that a slider moves the data and not the axis limits.

    Attributes:
        low: The value at the left, or at the bottom.
        high: The value at the other end.
        title: The axis title.
        ticks: The tick positions. By default Vega chooses them.
        format: The labels' format, in D3's notation.
        is_logarithmic: Whether the scale is logarithmic.
        is_visible: Whether the axis is drawn.
        has_labels: Whether it has labels. A panel that shares the adjacent axis needs none.
    """

    low: float
    high: float
    title: str | None = None
    ticks: Sequence[float] | None = None
    format: str = ".6~g"
    is_logarithmic: bool = False
    is_visible: bool = True
    has_labels: bool = True

    def expand_to_cover(self, *values: ArrayLike) -> "Axis":
        """Return this axis, widened only if any of ``values`` is outside its range.

        Examples:
            >>> Axis(0, 25).expand_to_cover([3, 20]).high, Axis(0, 25).expand_to_cover([3, 41]).high
            (25, 50)
        """
        all_values = np.concatenate([np.ravel(plotted_array) for plotted_array in values])
        minimum, maximum = float(all_values.min()), float(all_values.max())
        if self.low <= minimum and maximum <= self.high:
            return self
        if self.is_logarithmic:
            return self._replace(
                low=min(self.low, minimum / 1.2), high=max(self.high, maximum * 1.2)
            )
        expanded_lower_limit = self.low if self.low <= minimum else -round_up_limit(-minimum)
        return self._replace(
            low=expanded_lower_limit, high=round_up_limit(maximum, self.high), ticks=None
        )


def round_up_limit(value: float, minimum: float = 0.0) -> float:
    """Round ``max(value, minimum)`` up, in coarse steps so that an axis limit seldom changes.

    Args:
        value: The largest number that the axis must hold.
        minimum: The lower bound on the result. One of the two arguments must be positive.

    Returns:
        1, 2, 3 or 5 times a power of ten.

    Examples:
        >>> round_up_limit(41), round_up_limit(0.4, minimum=1)
        (50, 1)
    """
    value = max(value, minimum)
    power_of_ten: float = 10 ** math.floor(math.log10(value))
    return next(
        multiplier * power_of_ten
        for multiplier in (1, 2, 3, 5, 10)
        if multiplier * power_of_ten >= value * (1 - 1e-9)
    )


def make_mark_layer(mark_type: str, style: Mapping[str, Any], **channels: ArrayLike) -> Spec:
    """Build a layer with one mark type.

    Args:
        mark_type: A Vega-Lite mark, such as ``"line"`` or ``"rect"``.
        style: The properties that all the marks share.
        **channels: Arrays that broadcast to one value per mark. ``detail`` identifies lines.

    Returns:
        A layer for ``make_panel``.

    Examples:
        >>> make_mark_layer("circle", {"size": 20}, x=[1, 2], y=0)["data"]["values"]
        [{'x': array([1, 2]), 'y': array([0, 0])}]
    """
    channel_arrays = np.broadcast_arrays(*map(np.asarray, channels.values()))
    values_by_channel = {
        channel_name: (
            channel_array.round(6) if channel_array.dtype.kind == "f" else channel_array
        ).ravel()
        for channel_name, channel_array in zip(channels, channel_arrays, strict=True)
    }
    return {
        "data": {"values": [values_by_channel]},
        "transform": [{"flatten": list(values_by_channel)}],
        "mark": {"type": mark_type, "clip": mark_type != "text", **style},
        "encoding": {
            channel_name: {"field": channel_name, **UNSCALED_CHANNELS.get(channel_name, {})}
            for channel_name in values_by_channel
        },
    }


def make_panel(
    title: str,
    x_axis: Axis,
    y_axis: Axis,
    layers: Sequence[Spec],
    plot_size: tuple[int, int],
    subtitle: str = "",
) -> Spec:
    """Combine layers on one pair of axes.

    Args:
        title: The heading. It, or the subtitle, names the vertical axis.
        x_axis: The horizontal axis.
        y_axis: The vertical axis.
        layers: From ``make_mark_layer`` or ``make_legend_layer``, in drawing order.
        plot_size: The plot's width and height in pixels, without its axes.
        subtitle: A line under the heading.

    Returns:
        A specification, which can be rendered alone or concatenated with others.

    Examples:
        >>> dots = make_mark_layer("circle", {}, x=[1, 2], y=[3, 4])
        >>> make_panel("Levels", Axis(0, 3), Axis(0, 5), [dots], (300, 200))["width"]
        300
    """
    width, height = plot_size
    y_axis_margin = AXIS_MARGIN if y_axis.has_labels else 0
    y_axis_style = {"domain": False, "ticks": False, "labelPadding": 4}
    y_axis_style |= {"minExtent": y_axis_margin, "maxExtent": y_axis_margin}
    return {
        "title": {"text": title, "subtitle": subtitle, "frame": "group"} if title else "",
        "width": width,
        "height": height,
        "encoding": {
            "x": _encode_position(x_axis, tickCount=max(width // 70, 3), grid=False),
            "y": _encode_position(y_axis, tickCount=max(height // 45, 3), **y_axis_style),
        },
        "layer": list(layers),
    }


def _encode_position(axis: Axis, **style: object) -> Spec:
    scale_options = {"type": "log"} if axis.is_logarithmic else {"zero": False}
    scale_spec = {"domain": [axis.low, axis.high], "nice": False, **scale_options}
    axis_spec = {"title": axis.title, "format": axis.format, "labels": axis.has_labels, **style}
    if axis.ticks is not None:
        # Vega drops even explicit tick values unless tickCount is large.
        axis_spec |= {"values": list(axis.ticks), "tickCount": 100, "labelOverlap": False}
    return {
        "type": "quantitative",
        "scale": scale_spec,
        "axis": axis_spec if axis.is_visible else None,
    }


def compute_plot_width(width: int, panel_count: int, axis_count: int = 1) -> int:
    """Compute each plot's width in a row with these numbers of panels and vertical axes."""
    # The constants allow for Vega's padding, and for labels that overhang a plot.
    return (
        width - 14 - axis_count * (AXIS_MARGIN + 1) - (panel_count - 1) * (PANEL_GAP + 5)
    ) // panel_count


def concatenate_horizontally(*panels: Spec) -> Spec:
    """Place ``panels`` side by side."""
    return {"hconcat": list(panels), "spacing": PANEL_GAP}


def concatenate_vertically(*specs: Spec) -> Spec:
    """Stack panels or rows of panels."""
    return {"vconcat": list(specs), "spacing": PANEL_GAP}


def make_small_multiples(
    layers_by_title: Mapping[str, Sequence[Spec]],
    x_axis: Axis,
    y_axis: Axis,
    panel_row_size: tuple[int, int],
    subtitles: Sequence[str] = (),
) -> Spec:
    """Build a row of panels with shared axes. Only the first labels the vertical axis.

    Args:
        layers_by_title: Each panel's layers, keyed by its title.
        x_axis: The horizontal axis.
        y_axis: The vertical axis.
        panel_row_size: The width of the whole row and the height of a plot, in pixels.
        subtitles: A line under each title.

    Returns:
        A specification, which can be rendered alone or concatenated with others.
    """
    plot_size = compute_plot_width(panel_row_size[0], len(layers_by_title)), panel_row_size[1]
    return concatenate_horizontally(
        *(
            make_panel(
                title,
                x_axis,
                y_axis._replace(has_labels=panel_index == 0),
                layers,
                plot_size,
                subtitles[panel_index] if subtitles else "",
            )
            for panel_index, (title, layers) in enumerate(layers_by_title.items())
        )
    )


def separate_legends(spec: Spec) -> Spec:
    """Keep each legend of a concatenated ``spec`` under its panel, not under the whole chart."""
    return spec | {"resolve": {"scale": {"fill": "independent", "shape": "independent"}}}


def make_panel_pair(first_panel: Spec, second_panel: Spec, width: int) -> Spec:
    """Place two panels side by side, or stack them if ``width`` is below ``NARROW_WIDTH``."""
    if width < NARROW_WIDTH:
        return concatenate_vertically(first_panel, second_panel)
    return concatenate_horizontally(first_panel, second_panel) | {"spacing": 2 * PANEL_GAP}


def compute_pair_width(width: int, axis_count: int = 1) -> int:
    """Compute each plot's width in a panel pair, with ``axis_count`` vertical axes per plot."""
    return (
        compute_plot_width(width, 1, axis_count)
        if width < NARROW_WIDTH
        else compute_plot_width(width - PANEL_GAP, 2, 2 * axis_count)
    )


def make_legend_layer(
    symbol_and_colour_by_label: Mapping[str, tuple[str, str]], width: int
) -> Spec:
    """Build a legend, which is placed below the chart.

    Args:
        symbol_and_colour_by_label: For each label, one of ``LEGEND_SYMBOLS`` and a colour.
        width: The available width in pixels. Two columns are used if one row would not fit.

    Returns:
        A layer for ``make_panel``.
    """
    symbols, colours = zip(*symbol_and_colour_by_label.values(), strict=True)
    required_width = sum(7 * len(label) + 30 for label in symbol_and_colour_by_label)
    column_count = len(symbol_and_colour_by_label) if required_width < width - AXIS_MARGIN else 2
    legend_style = {
        "columns": column_count,
        "symbolOpacity": 1,
        "symbolSize": 110,
        "symbolStrokeWidth": 0,
    }
    scale_range_by_channel = {
        "fill": list(colours),
        "shape": [LEGEND_SYMBOLS[symbol] for symbol in symbols],
    }
    legend_encoding = {
        channel: {
            "field": "label",
            "scale": {"domain": list(symbol_and_colour_by_label), "range": scale_range},
            "legend": legend_style,
        }
        for channel, scale_range in scale_range_by_channel.items()
    }
    position_encoding = {"x": {"field": "x"}, "y": {"field": "y"}}
    return {
        "data": {"values": []},
        "mark": "point",
        "encoding": position_encoding | legend_encoding,
    }
