"""One dataset's likelihood over τ² and σ², with the boundaries of the nested candidates."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import make_aic_ranking_panel
from pkteach.explorers.drawing import (
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    compute_plot_width,
    make_mark_layer,
    make_panel,
    make_panel_pair,
    round_up_limit,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.palette import COLOURS

MAX_SUBJECTS = 100
CONTOUR_DEFICITS = (1, 3, 6, 10, 20, 40)  # the contours, in log-likelihood below the peak
NEGATIVE_MARGIN_PIXELS = 28  # the approximate extent of the negative variances that is shown
CROSS_STYLE = {"shape": "cross", "filled": True, "color": TEXT_COLOUR, "size": 90, "opacity": 1}
# Denser near zero, where the surface is steepest.
UNIT_X_GRID, UNIT_Y_GRID = np.linspace(0, 1, 130) ** 1.5, np.linspace(0, 1, 100) ** 2


def draw_frames(*, width: int, subjects: int, seed: int, **variances: float) -> Iterator[Frame]:
    """Plot the log-likelihood's contours and the four fits, beside their AIC ranking."""
    truth = pk.Variances(**variances)
    data = settings.simulate_first_subjects(
        subjects, MAX_SUBJECTS, settings.SAMPLING_TIMES, truth, seed
    )
    comparison = pk.compare(data, mean="linear", r2=truth.r2)
    total_width = compute_plot_width(width, 1) - 18  # for the title of the vertical axis
    surface_width, ranking_width = (
        (total_width, total_width) if width < NARROW_WIDTH else (total_width - 222, 192)
    )
    surface_panel = _make_surface_panel(data, comparison, truth, surface_width)
    yield Frame(
        make_panel_pair(surface_panel, make_aic_ranking_panel(comparison, ranking_width), width),
        _format_description(comparison),
        code=settings.format_simulation_code(
            subjects, MAX_SUBJECTS, settings.SAMPLING_TIMES, truth, seed
        )
        + f'pk.compare(data, mean="linear", r2={truth.r2})',
    )


def _make_surface_panel(
    data: pk.Dataset, comparison: pk.Comparison, truth: pk.Variances, width: int
) -> Spec:
    marked_variances = [*(fit.variances for fit in comparison.fits.values()), truth]
    max_tau2 = round_up_limit(
        1.1 * max(marked_point.tau2 for marked_point in marked_variances), minimum=0.3
    )
    max_sigma2 = round_up_limit(
        1.1 * max(marked_point.sigma2 for marked_point in marked_variances), minimum=0.1
    )
    tau2_grid, sigma2_grid, height = (
        max_tau2 * UNIT_X_GRID,
        max_sigma2 * UNIT_Y_GRID,
        min(width * 2 // 3, 280),
    )
    loglik_grid = pk.log_likelihood(
        data, tau2=tau2_grid[:, None], sigma2=sigma2_grid, r2=truth.r2, mean="linear"
    )
    x_axis = Axis(-max_tau2 * NEGATIVE_MARGIN_PIXELS / width, max_tau2, settings.LABELS["tau2"])
    y_axis = Axis(
        -max_sigma2 * NEGATIVE_MARGIN_PIXELS / height, max_sigma2, settings.LABELS["sigma2"]
    )
    layers = [
        _make_contour_layer(tau2_grid, sigma2_grid, comparison.fits["me_sde"].loglik - loglik_grid),
        *_make_boundary_layers(x_axis, y_axis),
        _make_estimate_layer(comparison),
        make_mark_layer("point", CROSS_STYLE, x=truth.tau2, y=truth.sigma2),
    ]
    title = "Log-likelihood (dots: fits; cross: truth)"
    subtitle = f"Contours: {', '.join(map(str, CONTOUR_DEFICITS))} below the peak"
    return make_panel(title, x_axis, y_axis, layers, (width, height), subtitle)


def _make_boundary_layers(x_axis: Axis, y_axis: Axis) -> list[Spec]:
    """Shade the negative variances, and colour each boundary as the candidate restricted to it."""
    shading_style, label_style = (
        {"color": "#888", "opacity": 0.18},
        {"align": "right", "fontSize": 11, "dx": -4},
    )
    boundary_colours = [COLOURS["sde"], COLOURS["me_ode"]]
    return [
        make_mark_layer(
            "rect",
            shading_style,
            x=[x_axis.low, 0],
            x2=[0, x_axis.high],
            y=y_axis.low,
            y2=[y_axis.high, 0],
        ),
        make_mark_layer(
            "rule",
            {"strokeWidth": 2.5},
            x=0,
            y=0,
            x2=[0, x_axis.high],
            y2=[y_axis.high, 0],
            color=boundary_colours,
        ),
        make_mark_layer(
            "text", label_style, x=x_axis.high, y=0.68 * y_axis.low, text="No variance is negative"
        ),
    ]


def _make_estimate_layer(comparison: pk.Comparison) -> Spec:
    """Plot the fits. Larger candidates are drawn first and larger, so coincident fits all show."""
    fits = list(comparison.fits.values())[::-1]
    tau2, sigma2 = np.array([(fit.variances.tau2, fit.variances.sigma2) for fit in fits]).T
    colours = [COLOURS[fit.candidate] for fit in fits]
    marker_style = {"opacity": 1, "stroke": TEXT_COLOUR, "strokeWidth": 1}
    return make_mark_layer(
        "circle", marker_style, x=tau2, y=sigma2, color=colours, size=[330, 140, 140, 70]
    )


def _make_contour_layer(tau2_grid: Array, sigma2_grid: Array, loglik_deficit: Array) -> Spec:
    contour_regions = [
        _find_positive_region(tau2_grid, sigma2_grid, contour_deficit - loglik_deficit)
        for contour_deficit in CONTOUR_DEFICITS
    ]
    region_tau2, lower_boundary_sigma2, region_max_sigma2 = np.concatenate(contour_regions, axis=1)
    deficit_per_vertex = np.repeat(
        CONTOUR_DEFICITS, [contour_region.shape[1] for contour_region in contour_regions]
    )
    colour = COLOURS["me_sde"]
    contour_style = {
        "fill": colour,
        "fillOpacity": 0.11,
        "stroke": colour,
        "strokeWidth": 0.6,
        "opacity": 1,
    }
    return make_mark_layer(
        "area",
        contour_style,
        x=region_tau2,
        y=lower_boundary_sigma2,
        y2=region_max_sigma2,
        detail=deficit_per_vertex,
    )


def _find_positive_region(x_grid: Array, y_grid: Array, grid_values: Array) -> Array:
    """Return the rows x, lowest y and highest y of the region where values[x, y] is positive."""
    has_positive_value = (grid_values > 0).any(axis=1)
    grid_values = grid_values[has_positive_value]
    return np.array(
        [
            x_grid[has_positive_value],
            _interpolate_zero_crossing(y_grid, grid_values),
            _interpolate_zero_crossing(y_grid[::-1], grid_values[:, ::-1]),
        ]
    )


def _interpolate_zero_crossing(y_grid: Array, grid_values: Array) -> Array:
    """Interpolate the y at which each row of ``grid_values`` first becomes positive."""
    row_indices, inside_index = np.arange(len(grid_values)), (grid_values > 0).argmax(axis=1)
    preceding_index = np.maximum(inside_index - 1, 0)
    first_positive_value, preceding_value = (
        grid_values[row_indices, inside_index],
        np.minimum(grid_values[row_indices, preceding_index], 0),
    )
    zero_crossing_y: Array = y_grid[inside_index] + (
        y_grid[preceding_index] - y_grid[inside_index]
    ) * first_positive_value / (first_positive_value - preceding_value)
    return zero_crossing_y


def _format_description(comparison: pk.Comparison) -> str:
    peak_variances, sde_variances = (
        comparison.fits["me_sde"].variances,
        comparison.fits["sde"].variances,
    )
    location_text = f"at τ² = {peak_variances.tau2:.2g}, σ² = {peak_variances.sigma2:.2g}"
    if peak_variances.label != "me_sde":
        return (
            f"The peak is on the boundary, {location_text}. So the mixed SDE fits no better than "
            f"“{pk.LABELS[peak_variances.label]}”, and pays for more parameters. The fits take r² "
            "as known."
        )
    return (
        f"The peak is inside, {location_text}. Held to the edge τ² = 0, the SDE-only fit moves σ² "
        f"to {sde_variances.sigma2:.2g}. The fits take r² as known."
    )


EXPLORER = Explorer(
    title="Where does the likelihood peak?",
    controls=(
        *settings.make_variance_sliders(0.1, 0.02, 0.04, min_r2=0.01),
        settings.make_subject_count_slider(16, MAX_SUBJECTS),
        settings.make_seed_counter(13),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Where is the peak when a variance is truly zero?",
            "τ² = 0",
            {"tau2": 0},
            "In half the samples or more, as in this one, exactly on the edge: the surface is "
            "still rising where the variances run out. Press “New sample” to see both cases.",
        ),
        Guide(
            "What does the SDE-only fit do with subjects that differ?",
            "Large τ²",
            {"tau2": 0.4, "subjects": 50},
            "It calls their differences process noise. Its best σ² is several times the true one: "
            "a constrained fit is not the peak with one coordinate set to zero.",
        ),
        Guide(
            "What do more subjects buy?",
            "100 subjects",
            {"subjects": 100},
            "A sharper peak, clear of both edges. Every simpler candidate falls far behind.",
        ),
    ),
)
