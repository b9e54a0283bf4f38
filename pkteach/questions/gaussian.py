"""A goodness-of-fit test of simulated rows, independent of the order of the random draws."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from pkteach import chi2

FALSE_REJECTION_RATE = 1e-6


def matches_gaussian(
    draws: np.ndarray, mean: ArrayLike | None, expected_covariance: ArrayLike
) -> bool:
    """Test whether ``draws`` are independent Gaussian draws with this mean and covariance.

    The variances of the columns and of their differences determine the covariance. Each sample
    variance is a scaled chi-square and each sample mean is normal, so the limits are exact, and
    by Bonferroni's inequality correct rows fail with probability at most ``FALSE_REJECTION_RATE``.

    Args:
        draws: One draw in each row.
        mean: The mean of a row, or None to test the covariance alone.
        expected_covariance: The covariance matrix of a row.

    Examples:
        >>> rows = np.random.default_rng(1).normal(size=(2000, 2))
        >>> matches_gaussian(rows, 0, np.eye(2)), matches_gaussian(rows, 0, 2 * np.eye(2))
        (True, False)
    """
    if not np.isfinite(draws).all():
        return False
    draw_count, column_count = draws.shape
    identity = np.eye(column_count)
    first_columns, second_columns = np.triu_indices(column_count, 1)
    contrast_matrix = np.vstack([identity, identity[second_columns] - identity[first_columns]])
    contrast_values = draws @ contrast_matrix.T
    contrast_variances = np.einsum(
        "ij,jk,ik->i", contrast_matrix, np.asarray(expected_covariance), contrast_matrix
    ).clip(0)
    expected_mean = contrast_matrix @ np.broadcast_to(0.0 if mean is None else mean, column_count)
    # A variance of exactly zero, as of W(0), would otherwise allow no rounding error.
    rounding_tolerance = (
        1e-5 * np.sqrt(contrast_variances.max()) + 1e-9 * np.abs(expected_mean).max()
    )

    tail_probability = FALSE_REJECTION_RATE / (4 * len(contrast_matrix))
    min_sd, max_sd = np.sqrt(
        np.outer(
            chi2.isf([1 - tail_probability, tail_probability], draw_count - 1), contrast_variances
        )
        / (draw_count - 1)
    )
    sample_sd = contrast_values.std(axis=0, ddof=1)
    if not np.all(
        (min_sd - rounding_tolerance <= sample_sd) & (sample_sd <= max_sd + rounding_tolerance)
    ):
        return False
    if mean is None:
        return True
    max_mean_deviation = -NormalDist().inv_cdf(tail_probability) * np.sqrt(
        contrast_variances / draw_count
    )
    return bool(
        np.all(
            np.abs(contrast_values.mean(axis=0) - expected_mean)
            <= max_mean_deviation + rounding_tolerance
        )
    )
