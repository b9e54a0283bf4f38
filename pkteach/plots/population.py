"""Goodness-of-fit plots of a population model, for the report. They omit censored samples."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from pkteach.array_types import Array
from pkteach.diagnostics import residuals
from pkteach.fitting.population.lack_of_fit import choose_knots
from pkteach.fitting.population.result import PopulationFit
from pkteach.palette import COLOURS
from pkteach.plots.canvas import draw_scatter
from pkteach.plots.style import FOREGROUND_COLOUR

#: Predictions further than this below the lowest sample, in log concentration, are drawn at it.
MAX_LOG_MARGIN = 3.0


def plot_predictions(fit: PopulationFit, level: Literal["typical", "individual"], ax: Axes) -> None:
    """Plot the observed concentrations against the predictions at ``level``, on log axes."""
    observed = np.exp(fit.data.y[~fit.data.censored])
    predicted = _compute_predictions(fit, level)
    draw_scatter(ax, predicted, observed, COLOURS[fit.candidate])
    limits = min(observed.min(), predicted.min()), max(observed.max(), predicted.max())
    ax.plot(limits, limits, color=FOREGROUND_COLOUR, linewidth=1.2)
    ax.set(xscale="log", yscale="log", xlabel=f"{level.capitalize()} prediction", ylabel="Observed")


def plot_conditional_residuals(
    fit: PopulationFit, against: Literal["time", "prediction"], ax: Axes, unit: str = "h"
) -> None:
    """Plot the conditional weighted residuals ``against`` time or the typical prediction."""
    is_measured = ~fit.data.censored
    if against == "time":
        x = fit.data.time[is_measured]
        ax.set_xlabel(f"Time ({unit})")
    else:
        x = _compute_predictions(fit, "typical")
        ax.set(xscale="log", xlabel="Typical prediction")
    draw_scatter(ax, x, residuals(fit.data, fit).innovations[is_measured], COLOURS[fit.candidate])
    for y, linestyle in (-2, "--"), (0, "-"), (2, "--"):
        ax.axhline(y, color=FOREGROUND_COLOUR, linestyle=linestyle, linewidth=1)
    ax.set_ylabel("CWRES (SD)")


def plot_misfit(fit: PopulationFit, ax: Axes, unit: str = "h") -> None:
    """Plot each sample's percentage deviation from its subject's curve, and the mean by time."""
    data, knots = fit.data, choose_knots(fit.data.design)
    time = data.time[~data.censored]
    log_ratios = (data.y - fit.individual_predictions)[~data.censored]
    knot_indices = np.digitize(time, (knots[1:] + knots[:-1]) / 2)
    used_indices = np.unique(knot_indices)
    means = np.array([log_ratios[knot_indices == index].mean() for index in used_indices])
    draw_scatter(ax, time, 100 * np.expm1(log_ratios), COLOURS[fit.candidate])
    ax.plot(knots[used_indices], 100 * np.expm1(means), "o-", color=FOREGROUND_COLOUR, markersize=5)
    ax.axhline(0, color=FOREGROUND_COLOUR, linewidth=1)
    ax.set(xlabel=f"Time ({unit})", ylabel="Deviation from the curve (%)")


def _compute_predictions(fit: PopulationFit, level: Literal["typical", "individual"]) -> Array:
    """Compute the predicted concentration of each measured sample."""
    data = fit.data
    log_predictions = (
        fit.curve(data.time, data.dose, data.duration)
        if level == "typical"
        else fit.individual_predictions
    )
    # Before a lag the prediction is almost zero, which would compress a log axis.
    min_prediction = data.y.min() - MAX_LOG_MARGIN
    return np.asarray(np.exp(np.maximum(log_predictions[~data.censored], min_prediction)))
