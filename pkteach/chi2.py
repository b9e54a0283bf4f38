"""The chi-square distribution without scipy, under the names that ``scipy.stats.chi2`` uses.

This is a statistical table, not a solution, so a learner's functions may call it, as ``pq.chi2``.
"""

import math
from functools import lru_cache, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import InputError


def sf(x: ArrayLike, df: ArrayLike) -> Any:
    """Compute the survival function, P(χ² > x).

    Args:
        x: A value, or an array of them.
        df: The degrees of freedom: positive integers.

    Returns:
        A probability, or an array of them.

    Raises:
        InputError: If ``df`` is not a positive integer.

    Examples:
        >>> print(f"{sf(3.84, 1):.3f}")
        0.050
    """
    return _vectorise(_compute_upper_tail)(x, df)[()]


def cdf(x: ArrayLike, df: ArrayLike) -> Any:
    """Compute the distribution function, P(χ² ≤ x). Arguments and result are as for ``sf``.

    Examples:
        >>> print(f"{cdf(2, 2):.3f}")
        0.632
    """
    return 1 - sf(x, df)


def isf(q: ArrayLike, df: ArrayLike) -> Any:
    """Invert ``sf``: compute the value that χ² exceeds with probability ``q``.

    Args:
        q: A probability, or an array of them.
        df: The degrees of freedom: positive integers.

    Returns:
        A value, or an array of them; NaN where ``q`` is not a probability.

    Raises:
        InputError: If ``df`` is not a positive integer.

    Examples:
        >>> print(f"{isf(0.05, 1):.2f}")
        3.84
    """
    return _vectorise(_compute_upper_quantile)(q, df)[()]


def ppf(p: ArrayLike, df: ArrayLike) -> Any:
    """Invert ``cdf``. Arguments and result are as for ``isf``.

    Examples:
        >>> print(f"{ppf(0.95, 1):.2f}")
        3.84
    """
    return isf(1 - np.asarray(p), df)


_vectorise = partial(np.vectorize, otypes=[float])


def _compute_upper_tail(chi2_value: float, df: float) -> float:
    """Compute P(χ² > x) as a finite sum, by sf(x, df + 2) = sf(x, df) + 2 pdf(x, df + 2)."""
    if not (1 <= df <= 10**6 and df == int(df)):
        raise InputError(f"df must be a whole number from 1 to 1,000,000, but got {df}")
    if chi2_value <= 0 or chi2_value == math.inf:
        return float(chi2_value <= 0)
    powers, log_factorials = _compute_series_terms(int(df))
    series_sum = np.exp(powers * math.log(chi2_value / 2) - chi2_value / 2 - log_factorials).sum()
    return min(series_sum + (math.erfc(math.sqrt(chi2_value / 2)) if df % 2 else 0), 1.0)


@lru_cache(maxsize=8)
def _compute_series_terms(df: int) -> tuple[Array, Array]:
    series_exponents = np.arange(df % 2 / 2, df / 2)
    return series_exponents, np.array([math.lgamma(exponent + 1) for exponent in series_exponents])


def _compute_upper_quantile(tail_probability: float, df: float) -> float:
    """Solve P(χ² > x) = q by bisection on √x, which lies within a few units of √df."""
    if not 0 < tail_probability < 1:
        return {0.0: math.inf, 1.0: 0.0}.get(tail_probability, math.nan)
    root_lower_bound, root_upper_bound = (
        0.0,
        math.sqrt(abs(df)) + abs(NormalDist().inv_cdf(tail_probability)) + 2,
    )
    for _ in range(45):
        root_midpoint = (root_lower_bound + root_upper_bound) / 2
        root_lower_bound, root_upper_bound = (
            (root_midpoint, root_upper_bound)
            if _compute_upper_tail(root_midpoint**2, df) > tail_probability
            else (root_lower_bound, root_midpoint)
        )
    return root_midpoint**2
