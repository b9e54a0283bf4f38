"""Datasets with several maxima. Each needs one of the searches that follow the first."""

from itertools import product

import numpy as np
import pytest
from scipy.optimize import minimize

import pkteach as pk
from tests import dense


def build_dataset(*subjects):
    """Build a dataset from each subject's times and log concentrations."""
    time, y = np.hstack([np.reshape(subject_rows, (2, -1)) for subject_rows in subjects])
    subject_ids = np.repeat(
        np.arange(len(subjects)), [np.size(subject_rows) // 2 for subject_rows in subjects]
    )
    return pk.Dataset(subject=subject_ids, time=time, y=y)


def maximise_dense_oral_loglik(data, has_process_noise):
    """Maximise the dense likelihood from starts with fast and with slow absorption."""

    def compute_cost(p):
        k, ka_minus_k, tau, sigma = np.exp(np.clip(p, -12, 6))
        log_curve_shape = np.log(-np.expm1(-ka_minus_k * data.time)) - k * data.time
        dense_covariance = dense.build_covariance(data, tau**2, sigma**2 * has_process_noise, 1)
        return -dense.compute_loglik(
            dense_covariance, np.ones((data.y.size, 1)), data.y - log_curve_shape, profile=True
        )

    starts = product([-1.5], [-1.5, 0.5, 2.5], [1.5], [-1, 1] if has_process_noise else [0])
    return -min(minimize(compute_cost, start).fun for start in starts)


def test_ridge_starts_separate_maxima_that_the_grid_merges():
    data = build_dataset(
        [[1.88, 2.57, 6.2, 9.96], [1.98, 2.26, 1.36, 0.27]],
        [[8.3, 10.12], [0.51, -0.45]],
        [[5.16, 11.49], [1.76, 0.26]],
        [[4.12, 6.95], [0.31, -0.19]],
        [[1.83, 9.06, 9.94, 11.21], [1.63, -0.54, -0.61, -0.86]],
        [[1.76, 2.79, 10.25, 10.89], [1.78, 1.41, 0.57, 0.38]],
    )
    fit = pk.fit(data, "me_sde", mean="linear")
    assert fit.loglik == pytest.approx(dense.maximise_loglik(data, "me_sde"), abs=1e-5)


def test_shape_restart_finds_best_curve_under_correlated_residuals():
    data = build_dataset(
        [[0.5, 1.75, 8.5, 10.0, 10.75], [0.02, 0.54, -0.95, -1.19, -1.06]],
        [[3.0, 3.25, 5.0, 7.75, 9.5], [2.01, 1.96, 1.85, 1.18, 0.79]],
        [[4.0, 5.5, 6.0, 9.25, 9.5, 11.25], [2.84, 2.25, 2.49, 2.01, 1.81, 1.04]],
        [[2.5, 4.5, 4.75, 10.75], [1.67, 1.07, 1.16, 0.03]],
    )
    fit = pk.fit(data, "me_ode", mean="oral")
    assert fit.loglik == pytest.approx(
        maximise_dense_oral_loglik(data, has_process_noise=False), abs=1e-4
    )


def test_search_restarts_from_higher_nested_optimum():
    data = build_dataset(
        [[0.3, 0.59, 3.31, 9.78, 10.96], [1.41, 2.18, 1.72, 0.01, 0.03]],
        [[0.13, 6.57, 8.78, 9.81, 11.23], [2.04, 3.34, 2.95, 2.74, 1.95]],
        [[0.5, 2.19, 8.78, 10.3, 10.37], [1.02, 1.66, 1.4, 0.88, 0.77]],
        [[0.44, 1.58, 3.67, 5.13], [1.1, 1.58, 1.96, 1.51]],
        [[4.67, 7.42, 7.8, 8.08, 11.97], [-2.21, -1.43, -1.92, -1.47, -2.78]],
        [[1.71, 4.73, 7.84, 8.26, 8.29, 8.69], [1.89, 0.75, 0.58, 0.15, -0.04, -0.22]],
    )
    # In a batch, which does not start from all along the ridges.
    fits = pk.fit_many(data.design, [data.y, data.y], mean="oral")["me_sde"]
    assert fits.loglik == pytest.approx(
        maximise_dense_oral_loglik(data, has_process_noise=True), abs=1e-4
    )
