"""A subject's unobserved path, given all of that subject's samples."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.diagnostics.standardise import build_linear_model, check_converged_fit
from pkteach.errors import InputError, validate_non_negative
from pkteach.fitting.forecast import compute_forecasts
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset


class LatentPath(NamedTuple):
    """The normal distribution of X(t) − m(t): the subject's departure from the mean curve.

    Attributes:
        time: where it is evaluated.
        mean: its mean there, given the samples.
        sd: its standard deviation. The fitted parameters are taken as known.
    """

    time: Array
    mean: Array
    sd: Array


def latent_path(
    data: Dataset, fit: Fit, subject: Any, times: ArrayLike | None = None
) -> LatentPath:
    """Smooth one subject's path.

    With c the covariances of X(t) with the subject's samples, V their covariance matrix and e
    their residuals, the mean is cᵀV⁻¹e, and the variance falls from its prior value by cᵀV⁻¹c.

    Args:
        data: log concentrations.
        fit: one candidate's fit. A population model is linearised around the subject's curve.
        subject: the subject's ID.
        times: where to evaluate the path; by default on a grid up to the last sample.

    Returns:
        A ``LatentPath``, on the scale of log concentration.

    Raises:
        InputError: if there is no such subject, or the fit did not converge.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(sigma2=0.1, r2=0.01)
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 30), truth, rng=1)
        >>> path = latent_path(data, pk.fit(data, "sde", mean="linear"), 1, times=[0, 4, 6])
        >>> path.sd.round(1)
        array([0. , 0.2, 0.2])
    """
    check_converged_fit(data, fit)
    subject_data = data.select(get_subject_mask(data, subject))
    evaluation_times = (
        fit.build_time_grid(subject_data.time[-1])
        if times is None
        else validate_non_negative("times", times).ravel()
    )
    prior_mean, compute_covariance = fit.compute_path_prior(subject_data, evaluation_times)
    forecasts = compute_forecasts(
        subject_data.design,
        build_linear_model(subject_data, fit),
        compute_covariance(evaluation_times[:, None], subject_data.time)[..., None],
    )
    covariance_innovations, loglik_slope, loglik_curvature = (
        forecasts.columns[..., 0],
        forecasts.score[:, 0],
        forecasts.weight[:, 0],
    )
    posterior_variance = (
        compute_covariance(evaluation_times, evaluation_times)
        - covariance_innovations**2 @ loglik_curvature
    )
    return LatentPath(
        evaluation_times,
        prior_mean + covariance_innovations @ loglik_slope,
        np.sqrt(np.maximum(posterior_variance, 0)),
    )


def get_subject_mask(data: Dataset, subject: Any) -> Array:
    """Return the Boolean mask of the rows whose subject ID is ``subject``."""
    # IDs that were read from a file are strings.
    subject_id = str(subject) if data.subject.dtype.kind == "U" else subject
    is_subject_row = np.broadcast_to(data.subject == subject_id, data.y.shape)
    if not is_subject_row.any():
        example_ids = ", ".join(
            map(repr, data.subject[data.design.first_sample_indices[:5]].tolist())
        )
        raise InputError(f"there is no subject {subject!r}; the first IDs are {example_ids}")
    return is_subject_row
