"""Residuals that are independent and standard normal when the model is right."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.forecast import LinearModel, compute_forecasts
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset
from pkteach.model.design import Design
from pkteach.model.variances import LABELS


class Residuals(NamedTuple):
    """The residuals of a fit. Under the model, all but ``raw`` are standard normal.

    A population model is first linearised around each subject's curve, so that its
    innovations are conditional weighted residuals (CWRES). A censored sample counts as its mean
    below the limit, so its residuals vary less than a standard normal.

    Attributes:
        raw: y − m(t), for each sample.
        innovations: each sample's error of prediction from the subject's earlier samples,
            divided by its standard deviation.
        levels: each subject's best-fitting constant residual, divided by its standard deviation.
        trends: the same for the slope of the subject's residuals; NaN with one sampling time.
    """

    raw: Array
    innovations: Array
    levels: Array
    trends: Array


def residuals(data: Dataset, fit: Fit) -> Residuals:
    """Compute the standardised residuals of the data under a fit.

    With V = LLᵀ a subject's covariance matrix and e that subject's raw residuals, the
    innovations are L⁻¹e.

    Args:
        data: log concentrations. They need not be those that were fitted.
        fit: one candidate's fit.

    Returns:
        ``Residuals``, in the order of the data's rows and subjects.

    Raises:
        InputError: if the fit did not converge.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 50), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> result = residuals(data, pk.fit(data, "me_ode", mean="linear"))
        >>> print(result.innovations.std().round(2))
        1.0
    """
    return Residuals(
        *(
            batch_residual_field[:, 0]
            for batch_residual_field in standardise_residuals(
                data.design, build_linear_model(data, fit)
            )
        )
    )


def check_converged_fit(data: Dataset, fit: Fit) -> None:
    """Raise ``InputError`` unless ``data`` is a ``Dataset`` and ``fit`` is a converged ``Fit``."""
    if not isinstance(data, Dataset) or not isinstance(fit, Fit):
        raise InputError(
            'data and fit must be a Dataset and one fit, such as pk.compare(data).fits["me_sde"], '
            f"but got {type(data).__name__} and {type(fit).__name__}"
        )
    if not fit.converged:
        flags_text = ", ".join(fit.flags)
        raise InputError(f"no diagnostics: the fit of the {LABELS[fit.candidate]} is {flags_text}")


def compute_raw_residuals(data: Dataset, fit: Fit) -> Array:
    """Compute y − m(t), after checking that the fit converged."""
    check_converged_fit(data, fit)
    return np.asarray(data.y - fit.curve(data.time, data.dose, data.duration))


def build_linear_model(data: Dataset, fit: Fit) -> LinearModel:
    """Build the data's residuals and their distribution under a fit, as a batch of one."""
    check_converged_fit(data, fit)
    return fit.linearise(data)


def standardise_residuals(design: Design, linear_model: LinearModel) -> Residuals:
    """Standardise the residuals of a batch, as [sample or subject, dataset]."""
    time_since_first_sample = design.time - design.time[design.first_sample_indices][design.subject]
    forecasts = compute_forecasts(
        design,
        linear_model,
        np.array([np.ones_like(time_since_first_sample), time_since_first_sample])[:, :, None],
    )
    intercept_innovations, slope_innovations = forecasts.columns

    def sum_by_subject(sample_values: Array) -> Array:
        return np.add.reduceat(sample_values, design.first_sample_indices)

    # Innovations turn each subject's generalised least squares into weighted least squares.
    level_precision = sum_by_subject(
        intercept_innovations * intercept_innovations * forecasts.weight
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        slope_innovations = (
            slope_innovations
            - intercept_innovations
            * (
                sum_by_subject(intercept_innovations * slope_innovations * forecasts.weight)
                / level_precision
            )[design.subject]
        )
        standardised_trends = sum_by_subject(slope_innovations * forecasts.score) / np.sqrt(
            sum_by_subject(slope_innovations * slope_innovations * forecasts.weight)
        )
    standardised_levels = sum_by_subject(intercept_innovations * forecasts.score) / np.sqrt(
        level_precision + 1e-300
    )
    return Residuals(
        forecasts.expected,
        forecasts.score * np.sqrt(forecasts.variance),
        standardised_levels,
        standardised_trends,
    )
