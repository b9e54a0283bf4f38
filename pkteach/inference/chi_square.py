"""The reference distributions of likelihood ratios, with numpy alone."""

import numpy as np

from pkteach import chi2
from pkteach.errors import InputError, validate_count


def chi2_tail(x: float, df: int) -> float:
    """Compute P(χ² ≥ x), the p-value of a likelihood ratio far from any boundary.

    Args:
        x: the statistic.
        df: the degrees of freedom. If it is 0, χ² is identically zero.

    Returns:
        A probability.

    Raises:
        InputError: if ``x`` is not a number, or ``df`` is not an integer from 0 to 1,000.

    Examples:
        >>> round(chi2_tail(3.84, 1), 3), round(chi2_tail(3.84, 2), 3)
        (0.05, 0.147)
    """
    df = validate_count("df", df, minimum=0, maximum=1000)
    if np.ndim(x) or np.asarray(x).dtype.kind not in "iuf":
        raise InputError(f"x must be a single number, but got {x!r}")
    return float(chi2.sf(x, df) if df else x <= 0)


def compute_mixture_tail(likelihood_ratio: float, df: int = 1) -> float:
    """Compute the tail of the 50:50 mixture of χ² on ``df`` − 1 and ``df``, for one variance."""
    return (chi2_tail(likelihood_ratio, df - 1) + chi2_tail(likelihood_ratio, df)) / 2
