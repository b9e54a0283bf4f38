"""Plots of a ``Diagnosis``. Shaded bands show the ranges expected under the fitted model."""

from collections.abc import Iterable
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes

from pkteach.diagnostics.diagnosis import Diagnosis, list_matched_checks
from pkteach.diagnostics.standardise import build_linear_model
from pkteach.errors import InputError, validate_choice
from pkteach.fitting.result import Fit
from pkteach.model.variances import LABELS, SYMBOLS
from pkteach.palette import COLOURS
from pkteach.plots.canvas import draw_band, draw_observed_statistic, draw_scatter, ensure_axes
from pkteach.plots.style import FOREGROUND_COLOUR


def innovations(diagnosis: Diagnosis, *, ax: Axes | None = None, unit: str = "h") -> Axes:
    """Plot the standardised innovations against time, with their mean and its 95% band.

    Args:
        diagnosis: from ``pk.diagnostics.diagnose``. Of over 1,500 samples, 1,500 are drawn.
        ax: the axes to draw on; by default those of a new figure.
        unit: the unit of time, for the axis.

    Returns:
        The axes, titled with the candidate and the check's p-value. A cross marks a mean
        outside the band.

    Raises:
        InputError: if it is given anything but a ``Diagnosis``.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> diagnosis = pk.diagnostics.diagnose(data, fit, replicates=19, rng=1)
        >>> pk.plots.innovations(diagnosis, unit="min").get_xlabel()
        'Time (min)'
    """
    ax, colour = _prepare_check_axes(diagnosis, "mean", ax)
    mean_check, time_bin_centres = diagnosis.checks["mean"], diagnosis.times.centres
    draw_scatter(ax, diagnosis.data.time, diagnosis.residuals.innovations, colour)
    draw_band(ax, time_bin_centres, mean_check.lower, mean_check.upper, colour)
    draw_observed_statistic(
        ax, time_bin_centres, mean_check.observed, mean_check.lower, mean_check.upper
    )
    ax.set(xlabel=f"Time ({unit})", ylabel="Innovation (SD)")
    return ax


def serial(diagnosis: Diagnosis, *, ax: Axes | None = None) -> Axes:
    """Plot each innovation against the subject's previous one.

    The line's slope is their correlation, which the model expects to lie in the wedge.

    Args:
        diagnosis: from ``pk.diagnostics.diagnose``.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes, titled with the candidate and the check's p-value.

    Raises:
        InputError: if no subject was sampled twice.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> diagnosis = pk.diagnostics.diagnose(data, fit, replicates=19, rng=1)
        >>> len(pk.plots.serial(diagnosis).lines[0].get_xdata())  # 6 subjects × 10 pairs
        60
    """
    ax, colour = _prepare_check_axes(diagnosis, "serial", ax)
    serial_check, standardised_innovations = (
        diagnosis.checks["serial"],
        diagnosis.residuals.innovations,
    )
    is_same_subject = np.diff(diagnosis.data.design.subject) == 0
    draw_scatter(
        ax,
        standardised_innovations[:-1][is_same_subject],
        standardised_innovations[1:][is_same_subject],
        colour,
    )
    wedge_x_vertices = np.array([-1, 0, 1]) * max(np.abs(standardised_innovations).max(), 3)
    draw_band(
        ax,
        wedge_x_vertices,
        wedge_x_vertices * serial_check.lower,
        wedge_x_vertices * serial_check.upper,
        colour,
    )
    ax.plot(wedge_x_vertices, wedge_x_vertices * serial_check.observed, color=FOREGROUND_COLOUR)
    ax.set(xlabel="Previous innovation (SD)", ylabel="Innovation (SD)")
    return ax


def subjects(diagnosis: Diagnosis, part: str = "levels", *, ax: Axes | None = None) -> Axes:
    """Plot the subjects' standardised levels or trends against normal quantiles.

    The line's slope is their root mean square, which the model expects to lie in the wedge.
    There is no wedge if the fit matches that spread by construction.

    Args:
        diagnosis: from ``pk.diagnostics.diagnose``.
        part: ``"levels"`` or ``"trends"``.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes, titled with the candidate and the check's p-value.

    Raises:
        InputError: for any other ``part``, or for trends if no subject was sampled at two times.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> diagnosis = pk.diagnostics.diagnose(data, fit, replicates=19, rng=1)
        >>> pk.plots.subjects(diagnosis, "levels").get_title()
        'Mixed SDE, matched'
    """
    part = validate_choice("part", part, ("levels", "trends"))
    ax, colour = _prepare_check_axes(diagnosis, part, ax)
    subject_residuals = getattr(diagnosis.residuals, part)
    subject_residuals = np.sort(subject_residuals[np.isfinite(subject_residuals)])
    normal_quantiles = np.vectorize(NormalDist().inv_cdf)(
        (np.arange(subject_residuals.size) + 0.5) / subject_residuals.size
    )
    draw_scatter(ax, normal_quantiles, subject_residuals, colour)
    wedge_x_vertices = np.array([-1, 0, 1]) * max(normal_quantiles[-1], 2)
    if spread_check := diagnosis.checks.get(part):
        draw_band(
            ax,
            wedge_x_vertices,
            wedge_x_vertices * np.sqrt(spread_check.lower.clip(0)),
            wedge_x_vertices * np.sqrt(spread_check.upper),
            colour,
        )
    ax.plot(
        wedge_x_vertices,
        wedge_x_vertices * np.sqrt(np.mean(subject_residuals**2)),
        color=FOREGROUND_COLOUR,
        linewidth=1.5,
    )
    ax.set(xlabel="Normal quantile", ylabel=f"Subject's {part[:-1]} (SD)")
    return ax


def variogram(
    diagnosis: Diagnosis, others: Iterable[Fit] = (), *, ax: Axes | None = None, unit: str = "h"
) -> Axes:
    """Plot the mean squared change against the interval, with the fit's prediction and 95% band.

    The change is that in a subject's residual, in log concentration, between two samples.

    Args:
        diagnosis: from ``pk.diagnostics.diagnose``.
        others: more fits to the same data, whose predictions are drawn as dashed lines.
        ax: the axes to draw on; by default those of a new figure.
        unit: the unit of time, for the axis.

    Returns:
        The axes, titled with the candidate and the check's p-value.

    Raises:
        InputError: if no subject was sampled twice.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> diagnosis = pk.diagnostics.diagnose(data, fit, replicates=19, rng=1)
        >>> ax = pk.plots.variogram(diagnosis, [pk.fit(data, "me_ode", mean="biexponential")])
        >>> ax.get_legend_handles_labels()[1]
        ['Mixed SDE', 'Mixed ODE']
    """
    ax, colour = _prepare_check_axes(diagnosis, "variogram", ax)
    variogram_check, sample_pairs, diagnosed_fit = (
        diagnosis.checks["variogram"],
        diagnosis.pairs,
        diagnosis.fit,
    )
    interval_bin_centres, predicted_variogram = (
        sample_pairs.bins.centres,
        sample_pairs.predict_variogram(build_linear_model(diagnosis.data, diagnosed_fit))[:, 0],
    )
    band_lower, band_upper = (
        predicted_variogram * variogram_check.lower.clip(0),
        predicted_variogram * variogram_check.upper,
    )
    draw_band(ax, interval_bin_centres, band_lower, band_upper, colour)
    plotted_fits = [diagnosed_fit, *(fit for fit in others if fit is not diagnosed_fit)]
    for fit_index, fit in enumerate(plotted_fits):
        candidate_name, linestyle = fit.candidate, (0, (1.5 * fit_index, 1.5)) if fit_index else "-"
        fit_variogram = sample_pairs.predict_variogram(build_linear_model(diagnosis.data, fit))
        ax.plot(
            interval_bin_centres,
            fit_variogram,
            c=COLOURS[candidate_name],
            ls=linestyle,
            label=LABELS[candidate_name],
        )
    draw_observed_statistic(
        ax,
        interval_bin_centres,
        predicted_variogram * variogram_check.observed,
        band_lower,
        band_upper,
        linestyle="",
    )
    ax.axhline(0, linewidth=0).sticky_edges.y.append(0)  # start at zero, keeping autoscaling
    if len(plotted_fits) > 1:
        ax.set_ylim(top=ax.get_ylim()[1] * (1 + 0.08 * len(plotted_fits)))  # room for the legend
        ax.legend(loc="upper left", ncols=2)
    ax.set(xlabel=f"Interval ({unit})", ylabel="Mean squared change")
    return ax


def pile_up(diagnosis: Diagnosis, component: str, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of one variance's estimates in datasets simulated from the fit.

    Exact zeros have a bar of their own, left of zero. A dashed line marks the data's estimate.

    Args:
        diagnosis: from ``pk.diagnostics.diagnose``.
        component: a variance that the fit estimated, such as ``"tau2"`` or ``"sigma2"``.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes, titled with the proportion of exact zeros.

    Raises:
        InputError: if the fit did not estimate that variance.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> diagnosis = pk.diagnostics.diagnose(data, fit, replicates=19, rng=1)
        >>> pk.plots.pile_up(diagnosis, "tau2").get_xlabel()
        'Estimate of τ²'
    """
    variance_names = [name for name in diagnosis.estimates if name.endswith("2")]  # not covariances
    component = validate_choice("component", component, variance_names)
    ax, simulated_estimates = ensure_axes(ax), diagnosis.estimates[component]
    observed_estimate, zero_proportion = (
        diagnosis.fit.estimates[component],
        np.mean(simulated_estimates == 0),
    )
    bin_edges = np.linspace(0, max(simulated_estimates.max(), observed_estimate) or 1, 17)
    bin_proportions = (
        np.histogram(simulated_estimates[simulated_estimates > 0], bin_edges)[0]
        / simulated_estimates.size
    )
    ax.stairs(
        bin_proportions, bin_edges, fill=True, color=COLOURS[diagnosis.fit.candidate], alpha=0.6
    )
    ax.bar(0, zero_proportion, width=-bin_edges[1], align="edge", color=COLOURS["accent"])
    ax.axvline(observed_estimate, color=FOREGROUND_COLOUR, linestyle="--", linewidth=1.5)
    ax.set(xlabel=f"Estimate of {SYMBOLS[component]}", ylabel="Share of refits")
    ax.set_title(f"{zero_proportion:.0%} exactly zero")
    ax.locator_params(axis="x", nbins=4)
    return ax


def _prepare_check_axes(diagnosis: Diagnosis, check_name: str, ax: Axes | None) -> tuple[Axes, str]:
    """Return axes titled with the candidate and the check's p-value, and the candidate's colour."""
    if not isinstance(diagnosis, Diagnosis):
        raise InputError(
            "diagnosis must be the result of pk.diagnostics.diagnose(data, fit), "
            f"not {type(diagnosis).__name__}"
        )
    if check_name not in (*diagnosis.checks, *list_matched_checks(diagnosis.fit)):
        raise InputError(
            f"the {check_name} plot needs subjects who were sampled at two times or more"
        )
    ax, candidate = ensure_axes(ax), diagnosis.fit.candidate
    check = diagnosis.checks.get(check_name)
    status_text = "matched" if check is None or check.matched else f"p = {check.pvalue:.3f}"
    ax.set_title(f"{LABELS[candidate]}, {status_text}")
    return ax, COLOURS[candidate]
