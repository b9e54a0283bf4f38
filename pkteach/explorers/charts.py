"""The Vega-Lite theme, and the charts that several explorers draw."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers.drawing import (
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    make_legend_layer,
    make_mark_layer,
    make_panel,
    make_small_multiples,
    round_up_limit,
)
from pkteach.explorers.explorer import Spec
from pkteach.palette import COLOURS
from pkteach.tables import BOUND_NOTE, STANDARD_ERROR_NOTE

TIME_AXIS = Axis(-0.3, 12.3, "Time (h)", ticks=(0, 4, 8, 12))
HIDDEN_UNIT_AXIS = Axis(0, 1, is_visible=False)

_FONT_STYLE = {
    "labelColor": TEXT_COLOUR,
    "labelFontSize": 12,
    "titleColor": TEXT_COLOUR,
    "titleFontSize": 12,
}
THEME = {
    "aria": False,  # the frame's text describes the chart better than a list of its marks
    "axis": _FONT_STYLE
    | {
        "domainColor": "#888",
        "gridColor": "#888",
        "gridOpacity": 0.2,
        "tickColor": "#888",
        "titleFontWeight": "normal",
    },
    "background": "transparent",
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "legend": _FONT_STYLE | {"orient": "bottom", "title": None, "labelLimit": 300, "offset": 10},
    "line": {"strokeWidth": 2},
    "mark": {"color": COLOURS["sde"]},
    "rule": {"color": TEXT_COLOUR},
    "text": {"color": TEXT_COLOUR, "fontSize": 12},
    "title": {
        "anchor": "start",
        "color": TEXT_COLOUR,
        "fontSize": 13,
        "offset": 6,
        "subtitleColor": TEXT_COLOUR,
    },
    "view": {"stroke": None},
}


def apply_theme(spec: Spec) -> Spec:
    """Return ``spec`` with the book's theme as its configuration."""
    return spec | {"config": THEME}


def make_line_layer(t: Array, y: Array, colour: str, opacity: float = 0.8) -> Spec:
    """Build a layer with a line through each row of y[subject, time]."""
    line_style = {"color": colour, "opacity": opacity, "strokeWidth": 1.2, "strokeJoin": "round"}
    return make_mark_layer("line", line_style, x=t, y=y, detail=np.arange(len(y))[:, None])


def make_point_layer(t: Array, y: Array, colour: str, opacity: float = 0.7, size: int = 14) -> Spec:
    """Build a layer with a point for each measurement."""
    return make_mark_layer("circle", {"color": colour, "opacity": opacity, "size": size}, x=t, y=y)


def make_symmetric_axis(limit: float, *values: Array) -> Axis:
    """Build an axis centred on zero, for deviations from the curve in log concentration.

    It spans ±``limit``. If any of ``values`` is outside, the limit is rounded up to an integer.
    """
    max_magnitude = max((abs(plotted_array).max() for plotted_array in values), default=0)
    if max_magnitude > limit:
        limit = math.ceil(max_magnitude)
    outer_tick_value = max(int(limit * 0.9), 1) if limit > 1 else limit / 2
    return Axis(-limit, limit, ticks=(-outer_tick_value, 0, outer_tick_value))


def make_change_variance_panel(
    title: str,
    time_intervals: Array,
    var_d: Array,
    model_variances: pk.Variances,
    min_y_limit: float,
    plot_size: tuple[int, int],
    subtitle: str,
) -> Spec:
    """Plot Var(D) at each interval, over the line 2r² + σ² × interval of ``model_variances``.

    Args:
        title: The heading.
        time_intervals: The intervals between the two samples, in hours.
        var_d: The variance of the change in log concentration over each.
        model_variances: The variances that give the line.
        min_y_limit: The smallest upper limit of the vertical axis.
        plot_size: The plot's width and height, in pixels.
        subtitle: A line under the heading.

    Returns:
        A panel.
    """
    x_range, doubled_error_variance = (
        np.array([0, 1.03 * time_intervals[-1]]),
        2 * model_variances.r2,
    )
    expected_variance = doubled_error_variance + model_variances.sigma2 * x_range
    layers = [
        make_mark_layer(
            "area",
            {"color": COLOURS["r2"], "opacity": 0.35},
            x=x_range,
            y=doubled_error_variance,
            y2=0,
        ),
        make_mark_layer(
            "area",
            {"color": COLOURS["sigma2"], "opacity": 0.3},
            x=x_range,
            y=expected_variance,
            y2=doubled_error_variance,
        ),
        make_mark_layer("line", {"color": COLOURS["sigma2"]}, x=x_range, y=expected_variance),
        make_point_layer(time_intervals, var_d, TEXT_COLOUR, opacity=1, size=36),
    ]
    x_axis = Axis(0, x_range[1], "Interval between the two samples (h)")
    y_axis = Axis(
        0, round_up_limit(max(1.2 * expected_variance[-1], 1.05 * var_d.max()), min_y_limit)
    )
    return make_panel(title, x_axis, y_axis, layers, plot_size, subtitle)


def make_bar_layer(segment_lengths: Array, colours: ArrayLike, opacity: float = 0.75) -> Spec:
    """Build stacked bars from lengths[row, segment], against which ``colours`` broadcast."""
    segment_ends, row_positions = (
        segment_lengths.cumsum(axis=1),
        np.arange(len(segment_lengths))[:, None],
    )
    rectangle_channels = {
        "x": segment_ends - segment_lengths,
        "x2": segment_ends,
        "y": row_positions + 0.5,
        "y2": row_positions + 0.93,
    }
    return make_mark_layer("rect", {"opacity": opacity}, color=colours, **rectangle_channels)


def make_bar_panel(
    title: str,
    x_axis: Axis,
    layers: Sequence[Spec],
    captions: Mapping[str, str],
    bar_row_size: tuple[int, int],
    subtitle: str,
) -> Spec:
    """Build a panel of bar rows, each with a grey full-length background and two captions.

    ``captions`` maps each row's left caption to its right one. Row k spans y = k to k + 1,
    downwards, and the height in ``bar_row_size`` is that of one row. For the other parameters, see
    ``make_panel``.
    """
    row_count, bold_style = len(captions), {"align": "right", "fontWeight": "bold"}
    caption_y_positions = np.arange(row_count) + 0.27
    layers = [
        make_bar_layer(np.full((row_count, 1), x_axis.high), "#888", opacity=0.1),
        *layers,
        make_mark_layer("text", {"align": "left"}, x=0, y=caption_y_positions, text=list(captions)),
        make_mark_layer(
            "text", bold_style, x=x_axis.high, y=caption_y_positions, text=list(captions.values())
        ),
    ]
    return make_panel(
        title,
        x_axis,
        Axis(row_count, 0, is_visible=False),
        layers,
        (bar_row_size[0], bar_row_size[1] * row_count),
        subtitle,
    )


def make_aic_ranking_panel(comparison: pk.Comparison, width: int) -> Spec:
    """Plot each candidate's AIC minus the lowest AIC."""
    aic = np.array([fit.aic for fit in comparison.fits.values()])
    delta_aic = aic - aic.min()
    caption_by_candidate_label = {
        pk.LABELS[candidate_name]: "✓ selected"
        if candidate_name == comparison.best
        else f"+{candidate_delta_aic:,.1f}"
        for candidate_name, candidate_delta_aic in zip(comparison.fits, delta_aic, strict=True)
    }
    # A difference above 20 is decisive, and a longer axis would hide the small differences.
    bar_layer = make_bar_layer(
        delta_aic.clip(0.15, 20)[:, None],
        [[COLOURS[candidate_name]] for candidate_name in comparison.fits],
    )
    subtitle = "Shorter is better; bars stop at 20"
    x_axis = Axis(0, 20, "AIC above the least", ticks=(0, 2, 10, 20))
    return make_bar_panel(
        "What AIC makes of it",
        x_axis,
        [bar_layer],
        caption_by_candidate_label,
        (width, 36),
        subtitle,
    )


def make_selection_panel(
    study: pk.Study,
    right_caption_by_left: Mapping[str, str],
    width: int,
    title: str = "",
    subtitle: str = "",
) -> Spec:
    """Plot a bar for each scenario, divided by the candidates' selection frequencies."""
    frequencies = study.frequencies
    segment_midpoints, label_y_positions = (
        frequencies.cumsum(axis=1) - frequencies / 2,
        np.arange(len(frequencies))[:, None] + 0.73,
    )
    segment_labels = [
        [f"{frequency:.0%}" if frequency * width > 30 else "" for frequency in scenario_frequencies]
        for scenario_frequencies in frequencies
    ]
    layers = [
        make_bar_layer(
            frequencies,
            [COLOURS[candidate_name] for candidate_name in study.candidates],
            opacity=0.55,
        ),
        make_mark_layer(
            "text",
            {"baseline": "middle"},
            x=segment_midpoints,
            y=label_y_positions,
            text=segment_labels,
        ),
    ]
    return make_bar_panel(
        title, HIDDEN_UNIT_AXIS, layers, right_caption_by_left, (width, 46), subtitle
    )


def make_candidate_legend(candidates: Sequence[str], width: int) -> Spec:
    """Build the legend for ``make_selection_panel``."""
    return make_legend_layer(
        {
            pk.LABELS[candidate_name]: ("area", COLOURS[candidate_name])
            for candidate_name in candidates
        },
        width,
    )


def make_variance_source_panels(
    t: Array, simulated_terms: Sequence[Array], sample_slice: slice, y_axis: Axis, width: int
) -> Spec:
    """Plot the three sources of variation side by side.

    Args:
        t: The times, in hours.
        simulated_terms: The random effect, the process noise and the error, each [subject, time].
        sample_slice: The slice of ``t`` that has measurements, and so errors to plot.
        y_axis: The vertical axis that the three share.
        width: The available width, in pixels.

    Returns:
        A row of three panels.
    """
    random_effects, process_noise, measurement_errors = simulated_terms
    layers_by_title = {
        "Offset, b": [
            make_line_layer(np.array([0, t[-1]]), random_effects[:, :2], COLOURS["tau2"])
        ],
        "Wander, σW(t)": [make_line_layer(t, process_noise, COLOURS["sigma2"])],
        "Error, ε": [
            make_point_layer(
                t[sample_slice], measurement_errors[:, sample_slice], COLOURS["r2"], size=18
            )
        ],
    }
    panel_row_size = width, 90 if width < NARROW_WIDTH else 115
    return make_small_multiples(
        layers_by_title, TIME_AXIS._replace(title=None), y_axis, panel_row_size
    )


def format_replicates_note(*studies: pk.Study) -> str:
    """Describe the replicate count, the notation for errors and bounds, and any failed fits."""
    undecided_count = sum(study.undecided.sum() for study in studies)
    sentences = [
        f"Each row has {studies[0].replicates:,} datasets; {STANDARD_ERROR_NOTE}",
        BOUND_NOTE,
    ]
    if undecided_count:
        sentences.append(f"A fit failed in {undecided_count:,} datasets, which no candidate wins.")
    return " ".join(sentences)
