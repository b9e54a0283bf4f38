"""Find where a profile deviance crosses its critical value."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.estimator import ProfileLikelihood

# Successive distances from the estimate, on the arsinh scale, at which to try to bracket a limit.
# A limit beyond the last is reported as infinite.
BRACKET_DISTANCES = (2, 6, 14, 40)


@np.errstate(all="ignore")
def solve_limits(profile: ProfileLikelihood, level: float) -> tuple[Array, Array]:
    """Solve for the limits, where the nearly linear root deviance equals the normal quantile."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    estimate, is_converged = profile.fits.variances[profile.component], profile.fits.converged
    # The lower limits and then the upper ones are solved together, as u = arsinh(value / unit).
    dataset_indices = np.tile(np.arange(estimate.size), 2)
    unit = profile.units[profile.component][dataset_indices]

    def compute_excess_deviance(u: Array, limit_indices: Array) -> Array:
        deviance = profile.compute_deviance(
            np.sinh(u) * unit[limit_indices], dataset_indices[limit_indices]
        )
        return np.sqrt(deviance).clip(max=10 * z) - z

    inside = np.arcsinh(estimate[dataset_indices] / unit)
    direction = np.repeat([-1.0, 1.0], estimate.size)
    lower_bound = -np.inf if profile.is_signed else 0.0
    outside, f_outside = inside.copy(), np.full(inside.size, -z)
    for distance in BRACKET_DISTANCES:
        at_zero = (direction < 0) & (outside == lower_bound)
        if (
            indices := np.flatnonzero((f_outside <= 0) & ~at_zero & is_converged[dataset_indices])
        ).size:
            outside[indices] = np.maximum(
                inside[indices] + direction[indices] * distance, lower_bound
            )
            f_outside[indices] = compute_excess_deviance(outside[indices], indices)
    u, indices = np.maximum(direction * np.inf, lower_bound), np.flatnonzero(f_outside > 0)
    bracket = inside[indices], -z, outside[indices], f_outside[indices]
    u[indices] = _find_roots(
        lambda c, i: compute_excess_deviance(c, indices[i]), *bracket, profile.precision
    )
    lower, upper = np.where(is_converged, (np.sinh(u) * unit).reshape(2, -1), np.nan)
    return lower, upper


def _find_roots(
    f: Callable[[Array, Array], Array], a: Array, fa: Any, b: Array, fb: Array, precision: float
) -> Array:
    """Find a root of each problem's f in the bracket [a, b], by the Illinois method.

    That is the secant method, but with the value halved at a retained endpoint.
    """
    roots, active_indices = np.empty(a.size), np.arange(a.size)
    for _ in range(60):
        if not active_indices.size:
            break
        roots[active_indices] = c = b - fb * (b - a) / (fb - fa)
        fc = f(c, active_indices)
        a, fa = np.where(fc * fb < 0, b, a), np.where(fc * fb < 0, fb, fa / 2)
        active_indices, a, fa, b, fb = (
            v[np.abs(fc) > precision] for v in (active_indices, a, fa, c, fc)
        )
    return roots
