"""Plots of a fit's predictions, and of the fits' sensitivity to the mean."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pkteach.diagnostics import Sensitivity, latent_path, predictive_check
from pkteach.diagnostics.paths import get_subject_mask
from pkteach.diagnostics.standardise import compute_raw_residuals
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset
from pkteach.model.simulation import Seed
from pkteach.model.variances import LABELS
from pkteach.palette import COLOURS
from pkteach.plots.canvas import draw_band, draw_observed_statistic, ensure_axes, format_subject_id
from pkteach.plots.style import FOREGROUND_COLOUR

MARKERS = dict(zip(LABELS, cycle("os^DvPX")))


def vpc(
    data: Dataset,
    fit: Fit,
    *,
    replicates: int = 500,
    rng: Seed = None,
    ax: Axes | None = None,
    unit: str = "h",
) -> Axes:
    """Draw the visual predictive check: the data's 10th, 50th and 90th percentiles over time.

    Each has a band that contains it in 95% of the datasets simulated from the fit. The numbers are
    those of ``pk.diagnostics.predictive_check``.

    Args:
        data: log concentrations.
        fit: one candidate's fit to them.
        replicates: the number of simulated datasets, from 40 to 100,000.
        rng: a seed or a numpy Generator.
        ax: the axes to draw on; by default those of a new figure.
        unit: the unit of time, for the axis.

    Returns:
        The axes, titled with the number of percentiles outside their bands. Each has a cross.

    Raises:
        InputError: if the fit did not converge.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> pk.plots.vpc(data, fit, rng=1).get_ylabel()
        'Log concentration'
    """
    check, ax = predictive_check(data, fit, replicates=replicates, rng=rng), ensure_axes(ax)
    percentile_series = zip(
        check.observed, check.lower, check.upper, ("--", "-", "--"), strict=True
    )
    for observed_percentile, band_lower, band_upper, linestyle in percentile_series:
        draw_band(ax, check.time, band_lower, band_upper, COLOURS[fit.candidate])
        draw_observed_statistic(
            ax, check.time, observed_percentile, band_lower, band_upper, linestyle=linestyle
        )
    ax.set(xlabel=f"Time ({unit})", ylabel="Log concentration")
    ax.set_title(f"{LABELS[fit.candidate]}, {check.outside.sum()} of {check.outside.size} out")
    return ax


def path(data: Dataset, fit: Fit, subject: Any, *, ax: Axes | None = None, unit: str = "h") -> Axes:
    """Plot one subject's residuals, and the smoothed latent path with its pointwise 95% band.

    Args:
        data: log concentrations.
        fit: one candidate's fit to them.
        subject: the subject's ID, as in ``data.subject``.
        ax: the axes to draw on; by default those of a new figure.
        unit: the unit of time, for the axis.

    Returns:
        The axes. The numbers are those of ``pk.diagnostics.latent_path``.

    Raises:
        InputError: if there is no such subject, or the fit did not converge.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> fit = pk.fit(data, "me_sde", mean="biexponential")
        >>> pk.plots.path(data, fit, "3").get_title()
        'Mixed SDE, subject 3'
    """
    time, path_mean, path_sd = latent_path(data, fit, subject)
    ax, is_subject_row, colour = (
        ensure_axes(ax),
        get_subject_mask(data, subject),
        COLOURS[fit.candidate],
    )
    draw_band(ax, time, path_mean - 1.96 * path_sd, path_mean + 1.96 * path_sd, colour)
    ax.plot(time, path_mean, color=colour)
    ax.plot(
        data.time[is_subject_row],
        compute_raw_residuals(data, fit)[is_subject_row],
        "o",
        color=FOREGROUND_COLOUR,
        markersize=5,
    )
    ax.set(xlabel=f"Time ({unit})", ylabel="Log concentration $-\\ m(t)$")
    ax.set_title(f"{LABELS[fit.candidate]}, subject {format_subject_id(subject)}", parse_math=False)
    return ax


def sensitivity(result: Sensitivity, *, ax: Axes | None = None) -> Axes:
    """Plot each candidate's AIC under each mean, minus the lowest AIC.

    The axis is linear up to 10, and logarithmic beyond. Failed fits are omitted.

    Args:
        result: from ``pk.diagnostics.mean_sensitivity``.
        ax: the axes to draw on; by default those of a new figure.

    Returns:
        The axes, with a row for each mean.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.data.load("indometacin")
        >>> result = pk.diagnostics.mean_sensitivity(data, ["linear", "biexponential"])
        >>> [label.get_text() for label in pk.plots.sensitivity(result).get_yticklabels()]
        ['linear', 'biexponential']
    """
    ax, rankings = ensure_axes(ax), list(result.comparisons.values())
    candidates = list(dict.fromkeys(name for comparison in rankings for name in comparison.fits))
    aic_by_mean = [
        {name: fit.aic for name, fit in comparison.fits.items() if fit.converged}
        for comparison in rankings
    ]
    aic_matrix = np.array(
        [[comparison.get(name, np.nan) for name in candidates] for comparison in aic_by_mean]
    )
    mean_row_positions, marker_y_offsets = (
        np.arange(len(aic_matrix)),
        0.13 * (np.arange(len(candidates)) - (len(candidates) - 1) / 2),
    )
    for name, delta_aic, marker_y_offset in zip(
        candidates, (aic_matrix - np.nanmin(aic_matrix)).T, marker_y_offsets, strict=True
    ):
        ax.plot(
            delta_aic,
            mean_row_positions + marker_y_offset,
            MARKERS[name],
            color=COLOURS[name],
            label=LABELS[name],
            ms=8,
        )
    ax.set_xscale("symlog", linthresh=10)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_yticks(mean_row_positions, list(result.comparisons))
    ax.set(
        xlabel="AIC above the best",
        ylabel="Mean",
        xlim=(-1, None),
        ylim=(mean_row_positions[-1] + 0.5, -0.5),
    )
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
    return ax
