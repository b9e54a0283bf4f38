"""Plots of a dataset's samples, with or without the fitted curves."""

from math import ceil

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_count
from pkteach.fitting.population.result import PopulationFit
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset
from pkteach.model.design import Design
from pkteach.model.variances import LABELS
from pkteach.palette import COLOURS
from pkteach.plots.canvas import ensure_axes, format_subject_id
from pkteach.plots.style import FOREGROUND_COLOUR

MAX_PLOTTED_SUBJECTS, MAX_CENSORED_MARKERS = 100, 500


def profiles(
    data: Dataset, fit: Fit | None = None, *, ax: Axes | None = None, unit: str = "h"
) -> Axes:
    """Plot each subject's concentrations against time, on a log axis.

    Args:
        data: log concentrations. Of more than 100 subjects, 100 are drawn.
        fit: a fit whose typical curve is added, at the median dose.
        ax: the axes to draw on; by default those of a new figure.
        unit: the unit of time, for the axis.

    Returns:
        The axes. A censored sample is an open triangle at its limit.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> pk.plots.profiles(data, fit).get_legend_handles_labels()[1]
        ['Mixed SDE, biexponential mean']
    """
    ax, design = ensure_axes(ax), data.design
    shown_subject_count = _draw_subject_lines(
        ax, design, np.where(data.censored, np.nan, np.exp(data.y)), COLOURS["r2"]
    )
    if fit is not None:
        t = np.linspace(data.time.min(), data.time.max(), 200)
        t = design.times if fit.mean == "saturated" else t
        median_dose = None if design.dose is None else np.median(design.dose)
        colour = FOREGROUND_COLOUR if fit.candidate == "ode" else COLOURS[fit.candidate]
        legend_label = f"{LABELS[fit.candidate]}, {fit.mean} mean"
        ax.plot(
            t, np.exp(fit.curve(t, median_dose)), color=colour, linewidth=2.5, label=legend_label
        )
        ax.legend()
    if shown_subject_count < design.n_subjects:
        ax.set_title(f"{shown_subject_count} of {design.n_subjects:,} subjects", loc="right")
    censored_times, censored_log_limits = np.unique(
        [data.time[data.censored], data.y[data.censored]], axis=1
    )
    censored_marker_stride = censored_times.size // MAX_CENSORED_MARKERS + 1
    _mark_censored(
        ax, censored_times[::censored_marker_stride], censored_log_limits[::censored_marker_stride]
    )
    ax.set(xlabel=f"Time ({unit})", ylabel="Concentration")
    _configure_concentration_axis(ax, data.y)
    if ax.get_ylim()[0] < np.exp(data.y.min() - 1):  # a poor fit must not compress the data
        ax.set_ylim(*np.exp([data.y.min() - 1, data.y.max() + 0.4]))
    return ax


def draws(data: Dataset, *, unit: str = "h") -> Figure:
    """Plot the three sources of variation in simulated data, and their sum, on one scale.

    Args:
        data: from ``pk.simulate``. Of more than 100 subjects, 100 are drawn.
        unit: the unit of time, for the axis.

    Returns:
        A new figure of four panels, in log concentration minus the mean curve.

    Raises:
        InputError: if the data were not made by ``pk.simulate``.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> len(pk.plots.draws(pk.simulate(pk.Design([1, 2, 4, 8], 6), truth, rng=1)).axes)
        4
    """
    if data.draws is None:
        raise InputError("data.draws is None: only data from pk.simulate have separate terms")
    _, random_effects, process_noise, measurement_errors = data.draws
    term_and_colour_by_title = {
        "Random effect $b$": (random_effects, COLOURS["tau2"]),
        r"Process $\sigma W(t)$": (process_noise, COLOURS["sigma2"]),
        r"Error $\varepsilon$": (measurement_errors, COLOURS["r2"]),
        "Their sum": (random_effects + process_noise + measurement_errors, COLOURS["me_sde"]),
    }
    figure, axes_grid = plt.subplots(
        2, 2, figsize=(6.5, 5), sharex=True, sharey=True, layout="constrained"
    )
    for ax, (title, (term_values, colour)) in zip(
        axes_grid.flat, term_and_colour_by_title.items(), strict=True
    ):
        _draw_subject_lines(ax, data.design, term_values, colour)
        ax.set_title(title)
    figure.supxlabel(f"Time ({unit})", size="medium")
    figure.supylabel("Log concentration minus $m(t)$", size="medium")
    return figure


def individuals(
    fit: PopulationFit, *, most: int = 12, figure: Figure | None = None, unit: str = "h"
) -> Figure:
    """Plot each subject's samples, individual curve and typical curve in a separate panel.

    Args:
        fit: a fit of ``"pop_ode"`` or ``"pop_sde"``. Process noise is not in the curves.
        most: the maximum number of subjects to draw. They are evenly spaced in order of ID.
        figure: an empty figure to draw in; by default a new one.
        unit: the unit of time, for the axis.

    Returns:
        The figure. A censored sample is an open triangle at its limit.

    Raises:
        InputError: if the fit is not of a population model.

    Examples:
        >>> import pkteach as pk
        >>> len(pk.plots.individuals(pk.fit(pk.data.load("indometacin"), "pop_ode")).axes)
        6
    """
    if not isinstance(fit, PopulationFit):
        raise InputError(
            'individual fits need a population model, as in pk.fit(data, "pop_ode"), '
            f"but fit is a {type(fit).__name__}"
        )
    data = fit.data
    panel_count = min(validate_count("most", most, maximum=100), data.n_subjects)
    subject_ids = data.subject[data.design.first_sample_indices].astype(str)
    subject_sort_order = np.lexsort(
        [subject_ids, np.char.str_len(subject_ids)]
    )  # shorter first, so that 2 comes before 10
    shown_subject_indices, row_count = (
        subject_sort_order[np.linspace(0, subject_ids.size - 1, panel_count).round().astype(int)],
        ceil(panel_count / 3),
    )
    figure = plt.figure(layout="constrained") if figure is None else figure
    figure.set_size_inches(6.5, 0.9 + 1.55 * row_count)
    axes_grid = figure.subplots(row_count, 3, sharex=True, sharey=True, squeeze=False).ravel()
    for ax, subject_index in zip(axes_grid, shown_subject_indices, strict=False):
        _draw_subject_panel(ax, fit, subject_index)
    for ax in axes_grid[panel_count:]:
        ax.remove()
    for ax in axes_grid[max(panel_count - 3, 0) : panel_count]:
        ax.tick_params(labelbottom=True)
    _configure_concentration_axis(axes_grid[0], data.y, max_range_for_fine_ticks=4)
    axes_grid[0].minorticks_off()  # with many panels, they take half of the drawing time
    axes_grid[0].set_ylim(np.exp([data.y.min() - 0.4, data.y.max() + 0.4]))
    figure.legend(*axes_grid[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    figure.supxlabel(f"Time ({unit})", size="medium")
    figure.supylabel("Concentration", size="medium")
    return figure


def _draw_subject_panel(ax: Axes, fit: PopulationFit, subject_index: int) -> None:
    data = fit.data
    is_subject_row = data.design.subject == subject_index
    dose = None if data.dose is None else data.dose[is_subject_row][0]
    # The grid is denser at early times, where absorption and distribution add curvature.
    t = data.time.max() * np.linspace(0.01, 1, 150) ** 2
    subject_curve = fit.individual_curve(subject_index)
    ax.plot(
        t, np.exp(subject_curve(t, dose)), color=COLOURS[fit.candidate], label="The subject's curve"
    )
    typical_values = np.exp(fit.curve(t, dose, subject_curve.duration))
    ax.plot(t, typical_values, "--", c=COLOURS["ode"], lw=1.2, label="A typical subject")
    measured_mask, censored_mask = is_subject_row & ~data.censored, is_subject_row & data.censored
    ax.plot(
        data.time[measured_mask],
        np.exp(data.y[measured_mask]),
        "o",
        color=FOREGROUND_COLOUR,
        markersize=3.5,
    )
    _mark_censored(ax, data.time[censored_mask], data.y[censored_mask])
    title = f"Subject {format_subject_id(data.subject[is_subject_row][0])}"
    ax.set_title(title, size="medium", parse_math=False, y=1)  # a fixed y skips auto-positioning


def _draw_subject_lines(ax: Axes, design: Design, sample_values: Array, colour: str) -> int:
    """Draw a line for each of at most ``MAX_PLOTTED_SUBJECTS`` subjects, and return the count."""
    subject_indices = np.unique(
        np.linspace(0, design.n_subjects - 1, MAX_PLOTTED_SUBJECTS).round().astype(int)
    )
    line_opacity = 0.8 if subject_indices.size <= 15 else 0.5
    for first_sample_index, sample_count in zip(
        design.first_sample_indices[subject_indices], design.counts[subject_indices], strict=True
    ):
        sample_slice = slice(first_sample_index, first_sample_index + sample_count)
        ax.plot(
            design.time[sample_slice],
            sample_values[sample_slice],
            "o-",
            color=colour,
            lw=1,
            ms=2.5,
            alpha=line_opacity,
        )
    return subject_indices.size


def _configure_concentration_axis(ax: Axes, y: Array, max_range_for_fine_ticks: float = 6) -> None:
    """Set a log axis for the log concentrations ``y``. A short range gets ticks at 1, 2 and 5."""
    ax.set_yscale("log")
    if np.ptp(y) < max_range_for_fine_ticks:
        ax.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(NullFormatter())


def _mark_censored(ax: Axes, time: Array, log_limits: Array) -> None:
    """Draw censored samples as open triangles that point down from their limits."""
    if time.size:
        ax.plot(
            time,
            np.exp(log_limits),
            "v",
            color=FOREGROUND_COLOUR,
            markerfacecolor="none",
            markersize=6,
        )
