"""The test oracle: a slow dense likelihood and optimiser that share no code with the package."""

from itertools import product

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize

ESTIMATED_INDICES = {"ode": [], "sde": [1], "me_ode": [0], "me_sde": [0, 1]}


def build_covariance(data, tau2, sigma2, r2, slope2=0.0, covariance=0.0, **other_components):
    assert not any(other_components.values()), f"add the patterns of {list(other_components)} here"
    row_times, t = data.time[:, None], data.time[None, :]
    within_subject = (
        tau2
        + sigma2 * np.minimum(row_times, t)
        + slope2 * row_times * t
        + covariance * (row_times + t)
    )
    return (data.subject[:, None] == data.subject) * within_subject + r2 * np.eye(t.size)


def build_linear_basis(data):
    return np.column_stack([np.ones(data.time.size), data.time])


def compute_loglik(v, x, y, reml=False, profile=False):
    """Return log L at the optimal β; with ``profile``, also at the optimal multiple of ``v``."""
    try:
        cholesky_factor = np.linalg.cholesky(v)
    except np.linalg.LinAlgError:
        return -np.inf
    whitened_basis_and_y = solve_triangular(
        cholesky_factor, np.column_stack([x, y]), lower=True, check_finite=False
    )
    qr_diagonal = np.abs(np.diag(np.linalg.qr(whitened_basis_and_y, mode="r")))
    degrees_of_freedom, residual_sum_of_squares = y.size - reml * x.shape[1], qr_diagonal[-1] ** 2
    variance_scale = residual_sum_of_squares / degrees_of_freedom if profile else 1.0
    log_det = 2 * np.log(np.diag(cholesky_factor)).sum() + reml * 2 * np.log(qr_diagonal[:-1]).sum()
    return -0.5 * (
        degrees_of_freedom * np.log(2 * np.pi * variance_scale)
        + log_det
        + residual_sum_of_squares / variance_scale
    )


def maximise_loglik(data, candidate, reml=False, r2=None):
    """Maximise over every face of the boundary, each searched from a grid of log ratios."""
    mean_basis, y = build_linear_basis(data), data.y - np.log(100.0)
    component_covariances = np.array(
        [
            build_covariance(data, *unit_variances)
            for unit_variances in np.diag([1, 1 / data.time.max(), 1])
        ]
    )
    best_loglik = -np.inf
    for face_mask in product([False, True], repeat=len(ESTIMATED_INDICES[candidate]) + 1):
        included_component_indices = [
            component_index
            for component_index, is_included in zip(
                [*ESTIMATED_INDICES[candidate], 2], face_mask, strict=True
            )
            if is_included
        ]
        if 2 in included_component_indices or (1 in included_component_indices and r2 is None):
            best_loglik = max(
                best_loglik,
                _maximise_on_face(
                    component_covariances[included_component_indices] * (r2 or 1),
                    mean_basis,
                    y,
                    reml,
                    r2 is None,
                ),
            )
    return best_loglik


def _maximise_on_face(patterns, x, y, reml, profile):
    def compute_cost(log_ratios):
        relative_covariance = patterns[-1] + np.tensordot(
            np.exp(np.clip(log_ratios, -40, 21)), patterns[:-1], 1
        )
        return min(-compute_loglik(relative_covariance, x, y, reml, profile), 1e300)

    log_ratio_grid = np.array(list(product(np.arange(-6, 19, 1.5), repeat=len(patterns) - 1)))
    if len(patterns) == 1:
        return -compute_cost(log_ratio_grid[0])
    best_grid_points = log_ratio_grid[
        np.argsort([compute_cost(point) for point in log_ratio_grid])[:3]
    ]
    options = {"xatol": 1e-4, "fatol": 1e-8}
    return -min(
        minimize(compute_cost, start_point, method="Nelder-Mead", options=options).fun
        for start_point in best_grid_points
    )
