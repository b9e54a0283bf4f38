"""Special functions for transit absorption, with numpy alone."""

import numpy as np
from numpy.polynomial.laguerre import laggauss

from pkteach.array_types import Array

STIRLING_SHIFT = 10  # Stirling's series is accurate to 1e-12 from this argument upwards
MIN_SERIES_ARGUMENT = -6.0  # below it, the terms of Kummer's series cancel too many digits
LAGUERRE_NODES, LAGUERRE_WEIGHTS = (values[:, None] for values in laggauss(32))


def compute_log_gamma(a: Array) -> tuple[Array, Array]:
    """Return log Γ(a) and its derivative ψ(a), for a > 0."""
    factors = np.add.outer(np.arange(STIRLING_SHIFT), a)
    z = a + STIRLING_SHIFT
    log_z, s = np.log(z), z**-2
    series = (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s / 1680))) / z
    log_gamma = (z - 0.5) * log_z - z + np.log(2 * np.pi) / 2 + series
    digamma = log_z - 0.5 / z - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s / 240)))
    return log_gamma - np.log(factors.prod(axis=0)), digamma - (1 / factors).sum(axis=0)


def compute_log_kummer(a: Array, x: Array) -> tuple[Array, Array, Array]:
    """Return log M and its derivatives in ``a`` and ``x``, for a ≥ 1.

    M = M(1, a + 1, x) = Σ xʲ / ((a + 1) ⋯ (a + j)) is Kummer's function. For x > 0 it equals
    Γ(a + 1) eˣ x⁻ᵃ P(a, x), where P is the regularised incomplete gamma function.
    """
    log_gamma, digamma = compute_log_gamma(a + 1)
    is_saturated = x > a + 5.5 * np.sqrt(a) + 14  # P(a, x) is within 1e-8 of 1
    positive_x = np.maximum(x, 1)
    log_x = np.log(positive_x)
    results = log_gamma + x - a * log_x, digamma - log_x, 1 - a / positive_x
    is_negative = x < MIN_SERIES_ARGUMENT
    a, x = np.broadcast_arrays(a, x)
    is_moderate = (x >= MIN_SERIES_ARGUMENT) & ~is_saturated
    for mask, evaluate in ((is_moderate, _sum_series), (is_negative, _integrate_laguerre)):
        if mask.any():
            for result, values in zip(results, evaluate(a[mask], x[mask]), strict=True):
                result[mask] = values
    return results


def _sum_series(a: Array, x: Array) -> tuple[Array, Array, Array]:
    """Sum the series by Horner's rule."""
    magnitude = np.abs(x)
    term_count = int(np.max(np.maximum(magnitude - a, 0) + 6 * np.sqrt(magnitude))) + 12
    tail, tail_by_a = np.ones_like(x), np.zeros_like(x)
    for j in range(term_count, 1, -1):
        reciprocal = 1 / (a + j)
        tail *= reciprocal
        tail_by_a -= tail
        tail_by_a *= x * reciprocal
        tail *= x
        tail += 1
    tail /= a + 1
    total = 1 + x * tail
    return np.log(total), x * (tail_by_a - tail) / ((a + 1) * total), 1 - a * tail / total


def _integrate_laguerre(a: Array, x: Array) -> tuple[Array, Array, Array]:
    """Integrate M = a ∫ exp(−aw + x(1 − e⁻ʷ)) dw over w > 0, for x < 0."""
    w = LAGUERRE_NODES / (a - x)
    rise = -np.expm1(-w)
    terms = LAGUERRE_WEIGHTS * np.exp(x * (rise - w))
    total = terms.sum(axis=0)
    by_a, by_x = 1 / a - (terms * w).sum(axis=0) / total, (terms * rise).sum(axis=0) / total
    return np.log(total * a / (a - x)), by_a, by_x
