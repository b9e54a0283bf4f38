"""The variance of a change against its interval: a line of slope σ² that starts from 2r²."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import (
    TIME_AXIS,
    make_change_variance_panel,
    make_line_layer,
    make_symmetric_axis,
)
from pkteach.explorers.drawing import (
    TEXT_COLOUR,
    compute_plot_width,
    concatenate_vertically,
    make_legend_layer,
    make_mark_layer,
    make_small_multiples,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.model.kinetics import DEFAULT_CURVE
from pkteach.palette import COLOURS

TIMES = [1, 1.25, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11]
MAX_SUBJECTS = 200
MAX_PLOTTED_SUBJECTS = 25  # more lines than this are indistinguishable
LEGEND_ENTRIES = {
    "Error": ("area", COLOURS["r2"]),
    "Process": ("area", COLOURS["sigma2"]),
    "This sample": ("dot", TEXT_COLOUR),
}


def draw_frames(*, width: int, subjects: int, seed: int, **variances: float) -> Iterator[Frame]:
    """Plot one sample's levels and changes, above the variances of the changes."""
    truth, t = pk.Variances(**variances), np.array(TIMES)
    simulated_dataset = settings.simulate_first_subjects(subjects, MAX_SUBJECTS, TIMES, truth, seed)
    z = (simulated_dataset.y - DEFAULT_CURVE(simulated_dataset.time, 100)).reshape(subjects, -1)
    changes_since_first_sample = z - z[:, :1]
    var_d = changes_since_first_sample[:, 1:].var(axis=0, ddof=1)
    layers_by_title = {
        "Levels, Z": [make_line_layer(t, z[:MAX_PLOTTED_SUBJECTS], COLOURS["me_sde"])],
        "Changes since 1 h, D": [
            make_line_layer(t, changes_since_first_sample[:MAX_PLOTTED_SUBJECTS], COLOURS["sigma2"])
        ],
    }
    y_axis = make_symmetric_axis(
        3.5, z[:MAX_PLOTTED_SUBJECTS], changes_since_first_sample[:MAX_PLOTTED_SUBJECTS]
    )
    line_panels = make_small_multiples(layers_by_title, TIME_AXIS, y_axis, (width, 160))
    frame_description = (
        f"A change over 10 h has variance {truth.sigma2:g} × 10 + 2 × {truth.r2:g} = "
        f"{10 * truth.sigma2 + 2 * truth.r2:.2f}, whatever τ² is. These {subjects} subjects give "
        f"{var_d[-1]:.2f}."
    )
    if subjects > MAX_PLOTTED_SUBJECTS:
        frame_description += f" The lines are the first {MAX_PLOTTED_SUBJECTS} subjects."
    yield Frame(
        concatenate_vertically(
            line_panels, _make_variance_panel(t[1:] - t[0], var_d, truth, subjects, width)
        ),
        frame_description,
        code=settings.format_simulation_code(subjects, MAX_SUBJECTS, TIMES, truth, seed)
        + f"y = data.y.reshape({subjects}, -1)\n(y[:, 1:] - y[:, :1]).var(axis=0, ddof=1)",
    )


def _make_variance_panel(
    time_intervals: Array, var_d: Array, truth: pk.Variances, subject_count: int, width: int
) -> Spec:
    plot_size, subtitle = (
        (compute_plot_width(width, 1), 190),
        "Line: 2r² + σ² × interval. Bars: ± 1 SE",
    )
    variance_panel = make_change_variance_panel(
        "Variance of the change, Var(D)", time_intervals, var_d, truth, 1, plot_size, subtitle
    )
    standard_error = var_d * np.sqrt(2 / (subject_count - 1))
    error_bars = make_mark_layer(
        "rule",
        {"opacity": 0.6},
        x=time_intervals,
        y=var_d - standard_error,
        y2=var_d + standard_error,
    )
    variance_panel["layer"] += [error_bars, make_legend_layer(LEGEND_ENTRIES, width)]
    return variance_panel


EXPLORER = Explorer(
    title="What do changes reveal?",
    controls=(
        *settings.make_variance_sliders(0.1, 0.04, 0.04, min_r2=0.0),
        settings.make_subject_count_slider(40, MAX_SUBJECTS),
        settings.make_seed_counter(2),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Do the changes grow when subjects differ more?",
            "Five times τ²",
            {"tau2": 0.5},
            "No. The levels spread out, but not one change moves: a subject's offset cancels.",
        ),
        Guide(
            "What is left without process noise?",
            "σ² = 0",
            {"sigma2": 0, "r2": 0.1},
            "A flat line at 2r², not at r²: a change holds the errors of two measurements.",
        ),
        Guide(
            "Can six subjects show you the slope?",
            "Six subjects",
            {"subjects": 6},
            "Poorly. Each variance has a standard error of 63% of its size, and neighbouring dots "
            "stray together, since they share their subjects. Press “New sample” a few times.",
        ),
    ),
)
