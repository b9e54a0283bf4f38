"""The sampling distribution of the moment estimates, with its negative part."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.controls import Pick, Slider
from pkteach.explorers.drawing import (
    DASH_PATTERN,
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    compute_pair_width,
    make_legend_layer,
    make_mark_layer,
    make_panel,
    make_panel_pair,
    round_up_limit,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.model.variances import COMPONENTS
from pkteach.palette import COLOURS
from pkteach.tables import STANDARD_ERROR_NOTE

REPLICATES_BY_FRAME = (1000, 8000)
# The axis is fixed for all typical settings, so that a larger spread appears wider.
AXIS_LOW, AXIS_HIGH, BIN_WIDTH = -1.0, 1.5, 0.025
ERROR_TREATMENT_LABELS = {"known": "Known", "estimated": "Estimated", "ignored": "Forgotten"}
NEGATIVE_COLOUR = COLOURS["accent"]
LEGEND_ENTRIES = {
    "Negative": ("area", NEGATIVE_COLOUR),
    "Truth": ("line", TEXT_COLOUR),
    "Mean": ("dash", TEXT_COLOUR),
}


def draw_frames(
    *, width: int, subjects: int, interval: float, error: str, **variances: float
) -> Iterator[Frame]:
    """Plot histograms of the estimates of σ² and τ², as a draft and then in full."""
    truth, times = pk.Variances(**variances), [1, 1 + interval]
    assumed_r2 = {"known": truth.r2, "estimated": None, "ignored": 0}[error]
    plot_size = compute_pair_width(width, 0), 110 if width < NARROW_WIDTH else 200
    axis_width_multiplier = 0.0
    for replicates in REPLICATES_BY_FRAME:
        y = pk.draw(pk.Design(times, subjects), truth, replicates, rng=1).y
        centred_values = y.reshape(replicates, subjects, 2).T
        centred_values = centred_values - centred_values.mean(axis=1, keepdims=True)
        moment_estimates = _compute_moment_estimates(
            np.einsum("inr,jnr->ijr", centred_values, centred_values) / (subjects - 1),
            times,
            assumed_r2,
        )
        # Keep the draft's scale, so that the axes do not change between frames.
        axis_width_multiplier = axis_width_multiplier or _compute_axis_scale(moment_estimates)
        sigma2_panel, tau2_panel = (
            _make_histogram_panel(
                component,
                getattr(moment_estimates, component),
                getattr(truth, component),
                axis_width_multiplier,
                plot_size,
            )
            for component in ("sigma2", "tau2")
        )
        sigma2_panel["layer"].append(make_legend_layer(LEGEND_ENTRIES, width))
        yield Frame(
            make_panel_pair(sigma2_panel, tau2_panel, width),
            f"Over {replicates:,} studies that sample at 1 and {times[1]:g} h, the estimates "
            f"average {_format_mean(moment_estimates.sigma2)} for σ² (truly {truth.sigma2:g}) and "
            f"{_format_mean(moment_estimates.tau2)} for τ² (truly {truth.tau2:g}). "
            f"Each {STANDARD_ERROR_NOTE}",
            draft=replicates < REPLICATES_BY_FRAME[-1],
        )


def _compute_moment_estimates(s: Array, times: list[float], r2: float | None) -> pk.MomentEstimates:
    """Estimate the variances from the two samples' covariance matrices s[time, time, ...]."""
    var_d, cov_dz1 = s[0, 0] + s[1, 1] - 2 * s[0, 1], s[0, 1] - s[0, 0]
    t1, t2 = times
    return pk.moment_estimates(var_d=var_d, var_z1=s[0, 0], cov_dz1=cov_dz1, t1=t1, t2=t2, r2=r2)


def _compute_axis_scale(estimates: pk.MomentEstimates) -> float:
    """Compute the factor by which the axes must widen to contain 99% of the estimates."""
    lower_quantiles, upper_quantiles = np.quantile(
        [estimates.sigma2, estimates.tau2], [0.005, 0.995], axis=1
    )
    return round_up_limit(
        max(lower_quantiles.min() / AXIS_LOW, upper_quantiles.max() / AXIS_HIGH), minimum=1
    )


def _format_mean(estimates: Array) -> str:
    return pk.format_mean(estimates, places=3).replace("-", "\N{MINUS SIGN}")


def _make_histogram_panel(
    component: str,
    estimates: Array,
    true_value: float,
    axis_width_multiplier: float,
    plot_size: tuple[int, int],
) -> Spec:
    # Zero is a bin edge, so that every bar is wholly negative or wholly positive.
    bin_width = axis_width_multiplier * BIN_WIDTH
    bin_edges = bin_width * np.arange(round(AXIS_LOW / BIN_WIDTH), round(AXIS_HIGH / BIN_WIDTH) + 1)
    bin_counts = np.histogram(estimates, bin_edges)[0]
    bar_colours = np.where(bin_edges[:-1] < 0, NEGATIVE_COLOUR, COLOURS[component])
    bar_coordinates = {
        "x": bin_edges[:-1],
        "x2": bin_edges[1:] - bin_width / 10,
        "y": bin_counts / bin_counts.max(),
    }
    layers = [
        make_mark_layer(
            "rect", {"color": NEGATIVE_COLOUR, "opacity": 0.09}, x=bin_edges[0], x2=0, y=0, y2=1.15
        ),
        make_mark_layer(
            "rect",
            {},
            color=bar_colours,
            opacity=np.where(bin_edges[:-1] < 0, 1, 0.7),
            y2=0,
            **bar_coordinates,
        ),
        make_mark_layer("rule", {"strokeWidth": 1.5}, x=true_value, y=0, y2=1.05),
        make_mark_layer(
            "rule", {"strokeWidth": 2, "strokeDash": DASH_PATTERN}, x=estimates.mean(), y=0, y2=1.15
        ),
    ]
    negative_percentage = pk.format_share((estimates < 0).mean(), estimates.size, percent=True)
    symbol = COMPONENTS[component].symbol
    x_axis_title = (
        f"Estimate of {symbol} (per h)" if component == "sigma2" else f"Estimate of {symbol}"
    )
    if axis_width_multiplier > 1:
        x_axis_title += f"; axis {axis_width_multiplier:g} times as wide"
    return make_panel(
        f"Estimates of {symbol}",
        Axis(bin_edges[0], bin_edges[-1], x_axis_title),
        Axis(0, 1.15, is_visible=False),
        layers,
        plot_size,
        subtitle=f"{negative_percentage} are negative",
    )


EXPLORER = Explorer(
    title="How far do estimates stray?",
    controls=(
        Slider("tau2", settings.LABELS["tau2"], 0.28, 0.0, 1.0, 0.02),
        Slider("sigma2", settings.LABELS["sigma2"], 0.36, 0.0, 1.0, 0.02),
        Slider("r2", settings.LABELS["r2"], 0.04, 0.01, 0.3, 0.01),
        settings.make_subject_count_slider(12, 100),
        Slider("interval", "Hours between samples", 1.0, 0.25, 8.0, 0.25),
        Pick("error", "In the estimates, r² is", "known", ERROR_TREATMENT_LABELS, is_dropdown=True),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Is a positive estimate of σ² a sign of process noise?",
            "σ² = 0",
            {"sigma2": 0},
            "No. With no process noise at all, over 40% of the estimates are positive. The "
            "negative ones are what keeps their mean at zero.",
        ),
        Guide(
            "What happens when the two samples are close together?",
            "15 minutes apart",
            {"interval": 0.25},
            "Both estimates stay unbiased, but scatter more. The change is now nearly half "
            "measurement error, and dividing by a short interval magnifies it.",
        ),
        Guide(
            "Do more subjects make up for forgetting the measurement error?",
            "100 subjects, r² forgotten",
            {"subjects": 100, "r2": 0.2, "error": "ignored"},
            "No. The estimates close in on the wrong values: σ² is too high by 2r² divided by the "
            "interval, and here τ² pays for it.",
        ),
    ),
)
