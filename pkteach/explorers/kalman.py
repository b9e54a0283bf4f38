"""The Kalman filter on one subject, one predict or update step at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import TIME_AXIS, make_point_layer, make_symmetric_axis
from pkteach.explorers.controls import Slider
from pkteach.explorers.drawing import (
    TEXT_COLOUR,
    Axis,
    compute_plot_width,
    concatenate_vertically,
    make_legend_layer,
    make_mark_layer,
    make_panel,
    separate_legends,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.fitting.forecast import KalmanFilter
from pkteach.palette import COLOURS

TIMES = [2, 4, 5, 6, 11, 12]
TRUTH = pk.Variances(tau2=0.09, sigma2=0.03, r2=0.04)
FINAL_STEP = 2 * len(TIMES)
NORMAL_QUANTILE = 1.96  # of a 95% interval
PREDICT_COLOUR, UPDATE_COLOUR = COLOURS["sigma2"], COLOURS["me_sde"]
LEGEND_ENTRIES = {
    "Estimate, û": ("line", UPDATE_COLOUR),
    "Sample, z": ("dot", TEXT_COLOUR),
}


class FilterStep(NamedTuple):
    """The state's distribution after a step. Only an update sets the last three fields."""

    time: float
    mean: float
    variance: float
    sample: float | None = None
    gain: float = 0.0
    loglik: float = 0.0


def list_filter_steps(sample_residuals: Array, variances: pk.Variances) -> list[FilterStep]:
    """Filter one subject's residuals, and record the state after every step.

    Args:
        sample_residuals: The log concentration minus the mean curve, at each of ``TIMES``.
        variances: The variances that the filter assumes.

    Returns:
        The state at the dose, followed by a predict step and an update step for each sample.

    Examples:
        >>> steps = list_filter_steps(np.ones(6), pk.Variances(tau2=0.1, r2=0.1))
        >>> len(steps), round(steps[2].gain, 2)
        (13, 0.5)
    """
    kalman_filter, error_variance = (
        KalmanFilter([variances.tau2], 0, (1,)),
        np.array([variances.r2]),
    )

    def record_step(time: float) -> FilterStep:
        return FilterStep(time, kalman_filter.mean.item(), kalman_filter.covariance.item())

    filter_steps = [record_step(0)]
    for time, sample_residual in zip(TIMES, sample_residuals.tolist(), strict=True):
        kalman_filter.add_process_noise(
            np.array([variances.sigma2 * (time - filter_steps[-1].time)])
        )
        filter_steps.append(record_step(time))
        forecast, kalman_gain = kalman_filter.update_state(
            np.ones((1, 1)), np.array([sample_residual]), error_variance, None, np.empty((0, 1))
        )
        filter_steps.append(
            record_step(time)._replace(
                sample=sample_residual, gain=kalman_gain.item(), loglik=forecast.loglik.item()
            )
        )
    return filter_steps


def draw_frames(*, width: int, step: int, seed: int, **variances: float) -> Iterator[Frame]:
    """Plot the filter's estimate up to ``step``, above the intervals before and after that step."""
    assumed_variances = pk.Variances(**variances)
    data = pk.simulate(pk.Design(TIMES, 1), TRUTH, rng=seed)
    sample_residuals = (data.y - pk.Bolus()(data.time, data.dose)).round(2)
    all_steps = list_filter_steps(sample_residuals, assumed_variances)
    # The axis covers every step, so that it stays fixed while the reader advances the filter.
    state_axis = make_symmetric_axis(
        1.5,
        _compute_interval(
            *np.array([(filter_step.mean, filter_step.variance) for filter_step in all_steps]).T
        ),
        _compute_interval(sample_residuals, assumed_variances.r2),
    )
    shown_steps, plot_width = all_steps[: step + 1], compute_plot_width(width, 1)
    yield Frame(
        separate_legends(
            concatenate_vertically(
                _make_history_panel(shown_steps, state_axis, plot_width),
                _make_step_panel(shown_steps, assumed_variances.r2, state_axis, plot_width),
            )
        ),
        _describe_last_step(shown_steps, assumed_variances),
        code=_format_filter_code(sample_residuals, assumed_variances, step),
    )


def _compute_interval(mean: Array | float, variance: Array | float) -> Array:
    """Compute the lower and upper limits of a normal 95% interval, along a new first axis."""
    half_width = NORMAL_QUANTILE * np.sqrt(variance)
    return np.array([mean - half_width, mean + half_width])


def _make_history_panel(filter_steps: Sequence[FilterStep], y_axis: Axis, width: int) -> Spec:
    time_mean_variance_rows = np.array(
        [(filter_step.time, filter_step.mean, filter_step.variance) for filter_step in filter_steps]
    )
    # Time and variance are both linear in a predict step, so interpolating them is exact.
    time, state_mean, state_variance = (
        np.linspace(time_mean_variance_rows[:-1], time_mean_variance_rows[1:], 12, axis=1)
        .reshape(-1, 3)
        .T
    )
    band_lower, band_upper = _compute_interval(state_mean, state_variance)
    update_steps = filter_steps[2::2]
    current_lower, current_upper = _compute_interval(
        filter_steps[-1].mean, filter_steps[-1].variance
    )
    layers = [
        make_mark_layer(
            "area", {"color": UPDATE_COLOUR, "opacity": 0.2}, x=time, y=band_lower, y2=band_upper
        ),
        make_mark_layer("line", {"color": UPDATE_COLOUR}, x=time, y=state_mean),
        make_mark_layer(
            "rule",
            {"color": _get_step_colour(filter_steps[-1]), "strokeWidth": 4},
            x=filter_steps[-1].time,
            y=current_lower,
            y2=current_upper,
        ),
        make_point_layer(
            np.array([update_step.time for update_step in update_steps]),
            np.array([update_step.sample for update_step in update_steps]),
            TEXT_COLOUR,
            opacity=1,
            size=50,
        ),
        make_legend_layer(LEGEND_ENTRIES, width),
    ]
    subtitle = "Log concentration minus m(t), with a 95% band"
    return make_panel("The state so far", TIME_AXIS, y_axis, layers, (width, 200), subtitle)


def _get_step_colour(step: FilterStep) -> str:
    return PREDICT_COLOUR if step.sample is None and step.time > 0 else UPDATE_COLOUR


def _make_step_panel(
    filter_steps: Sequence[FilterStep], r2: float, x_axis: Axis, width: int
) -> Spec:
    previous_step, current_step = filter_steps[-2:]
    interval_rows = [
        (0.6, "Before", previous_step.mean, previous_step.variance, _get_step_colour(previous_step))
    ]
    if current_step.sample is not None:
        interval_rows.append((1.6, "Sample", current_step.sample, r2, TEXT_COLOUR))
    interval_rows.append(
        (2.6, "After", current_step.mean, current_step.variance, _get_step_colour(current_step))
    )
    y, labels, means, variances, colours = map(np.array, zip(*interval_rows, strict=True))
    interval_lower, interval_upper = _compute_interval(means, variances)
    layers = [
        make_mark_layer(
            "rule", {"strokeWidth": 4}, x=interval_lower, x2=interval_upper, y=y, color=colours
        ),
        make_mark_layer("circle", {"size": 110, "opacity": 1}, x=means, y=y, color=colours),
        make_mark_layer("text", {"dy": -13}, x=means, y=y, text=labels),
    ]
    step_name = "predict" if current_step.sample is None else "update"
    return make_panel(
        f"Step {len(filter_steps) - 1}: {step_name}",
        x_axis._replace(title="State, with its 95% interval"),
        Axis(3, 0, is_visible=False),
        layers,
        (width, 105),
    )


def _describe_last_step(filter_steps: Sequence[FilterStep], variances: pk.Variances) -> str:
    previous, current = filter_steps[-2:]
    if current.sample is None:
        step_description = (
            f"Predict to {current.time} h. The estimate stays at {current.mean:.2f}. Its variance "
            f"P goes from {previous.variance:.3f} to {previous.variance:.3f} + "
            f"{variances.sigma2:g} × {current.time - previous.time} = {current.variance:.3f}."
        )
    else:
        step_description = (
            f"Update at {current.time} h. The sample is {current.sample:.2f} and the prediction "
            f"{previous.mean:.2f}, so the innovation is v = {current.sample - previous.mean:.2f}. "
            f"The gain is K = {previous.variance:.3f} / ({previous.variance:.3f} + "
            f"{variances.r2:g}) = {current.gain:.2f}. The estimate moves by Kv to "
            f"{current.mean:.2f}, and P becomes {current.variance:.3f}. The log-likelihood so far "
            f"is {sum(step.loglik for step in filter_steps):.2f}."
        )
    return step_description.replace(" -", " −")


def _format_filter_code(
    sample_residuals: Array, assumed_variances: pk.Variances, step_index: int
) -> str:
    return (
        f"times, z = {TIMES}, {sample_residuals.tolist()}\n"
        f"sigma2, r2 = {assumed_variances.sigma2}, {assumed_variances.r2}\n"
        f"u, P = 0, {assumed_variances.tau2}\n"
        "states = [(u, P)]\n"
        "for h, sample in zip(np.diff(times, prepend=0), z):\n"
        "    P = P + sigma2 * h  # predict\n"
        "    states.append((u, P))\n"
        "    K = P / (P + r2)\n"
        "    u, P = u + K * (sample - u), (1 - K) * P  # update\n"
        "    states.append((u, P))\n"
        f"states[{step_index}]"
    )


EXPLORER = Explorer(
    title="The Kalman filter, one step at a time",
    controls=(
        Slider("step", "Step", 4, 1, FINAL_STEP, 1),
        *settings.make_variance_sliders(TRUTH.tau2, TRUTH.sigma2, TRUTH.r2, min_r2=0.01),
        settings.make_seed_counter(11),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "What if the filter assumes a precise assay?",
            "Small r², large σ²",
            {"step": FINAL_STEP, "r2": 0.01, "sigma2": 0.1},
            "Every gain is above 0.9, so the estimate moves almost to each sample. The samples "
            "are the same: the sliders change only what the filter assumes.",
        ),
        Guide(
            "What if it assumes no process noise?",
            "σ² = 0",
            {"step": FINAL_STEP, "sigma2": 0},
            "The band never widens, and each gain is smaller than the last. The estimate is the "
            "average of the samples so far, shrunk towards zero.",
        ),
        Guide(
            "What does a long interval do?",
            "Five hours without a sample",
            {"step": 10},
            "P grows by 5σ², so the prediction is less certain, and the next sample has a larger "
            "gain than the one before. Compare step 8.",
        ),
    ),
)
