"""The likelihood terms of one sample, measured or below the limit of quantification.

A sample is predicted to be normal, with variance F. Measured, it contributes its density; below
the limit, the probability of that (Beal's M3). Either way, let g and −w be the first and second
derivatives of the contribution in the prediction. A latent level with mean m and variance P then
has mean m + Pg and variance P − P²w. That is Kalman's update for a measured sample. After a
censored one these two moments are exact, and the filter goes on as if the level were normal.
"""

from math import erfc, log, pi, sqrt
from typing import cast

import numpy as np

from pkteach.array_types import Array

LOG_2PI = log(2 * pi)


def compute_sample_terms(
    residual: Array, forecast_variance: Array, censored: Array | None
) -> tuple[Array, Array, Array]:
    """Return the log contribution, g and w. A censored sample's ``residual`` is its limit's."""
    loglik_curvature = 1 / forecast_variance
    loglik_slope = residual * loglik_curvature
    loglik = -0.5 * (np.log(forecast_variance) + residual * loglik_slope + LOG_2PI)
    if censored is not None and censored.any():
        is_censored = np.broadcast_to(censored, loglik_slope.shape)
        loglik_curvature = np.broadcast_to(loglik_curvature, loglik_slope.shape).copy()
        inverse_sd = np.sqrt(loglik_curvature[is_censored])
        standardised_limit = np.broadcast_to(residual, loglik_slope.shape)[is_censored] * inverse_sd
        loglik[is_censored] = log_probability = compute_log_normal_cdf(standardised_limit)
        inverse_mills_ratio = np.exp(
            -0.5 * (standardised_limit * standardised_limit + LOG_2PI) - log_probability
        )
        loglik_slope[is_censored] = -inverse_mills_ratio * inverse_sd
        loglik_curvature[is_censored] *= np.clip(
            inverse_mills_ratio * (standardised_limit + inverse_mills_ratio), 0, 1
        )
    return loglik, loglik_slope, loglik_curvature


def compute_log_normal_cdf(z: Array) -> Array:
    """Return log Φ(z) for a one-dimensional array."""
    log_cdf = np.log(np.fromiter(map(erfc, (np.maximum(z, -35) / -sqrt(2)).tolist()), float) / 2)
    if (in_tail := z < -35).any():  # Φ is about to underflow: Laplace's series for the tail
        inverse_z_squared = z[in_tail] ** -2
        log_cdf[in_tail] = (
            np.log1p(inverse_z_squared * (inverse_z_squared * (3 - 15 * inverse_z_squared) - 1))
            - (1 / inverse_z_squared - np.log(inverse_z_squared) + LOG_2PI) / 2
        )
    return cast(Array, log_cdf)


def impute_censored(y: Array, censored: Array | None) -> Array:
    """Return ``y`` with each censored sample at 0.6 of its limit, to initialise a fit."""
    return y if censored is None else y - 0.5 * censored
