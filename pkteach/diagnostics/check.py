"""Monte Carlo tests of a statistic against its values in datasets simulated from the fit."""

from collections.abc import Iterable

import numpy as np

from pkteach.array_types import Array

SIGNIFICANCE_LEVEL = 0.05
# Fitting can fix a statistic: with a saturated mean, the residuals at each time average zero.
# Only the optimiser's rounding error remains, which must not be ranked. Statistics are unitless.
RESOLUTION = 1e-4


class Check:
    """A two-sided Monte Carlo test of one number, or of a curve by its most extreme point.

    Attributes:
        observed: the statistic of the data, with a value for each point of a curve.
        simulated: the same for each simulated dataset, as [replicate, point].
        pvalue: (k + 1)/(B + 1), where k of the B replicates are as extreme as the data.
        lower: with ``upper``, a band that holds 95% of the simulated statistics, at all their
            points at once. The data leave it exactly when the p-value is at most 0.05.
        distances: the extremeness of the data, then of each replicate. One unit is the distance
            from the median to the 10th or 90th percentile.
        matched: whether fitting fixes the statistic, so that the check could not have failed.
    """

    def __init__(self, observed: Array, simulated: Array) -> None:
        self.observed, self.simulated = observed, simulated
        # The data are treated as one more replicate, so their rank is uniform under the model.
        stacked_statistics = np.vstack([observed, simulated])
        lower_decile, median, upper_decile = np.quantile(
            stacked_statistics, [0.1, 0.5, 0.9], axis=0
        )
        lower_scale, upper_scale = np.maximum(
            [median - lower_decile, upper_decile - median], RESOLUTION
        )
        scaled_deviations = (
            (median - RESOLUTION - stacked_statistics) / lower_scale,
            (stacked_statistics - median - RESOLUTION) / upper_scale,
        )
        self.distances = np.max(scaled_deviations, axis=(0, 2), initial=0)
        # A fit on a boundary may miss the fixed value, so not every replicate need share it.
        self.matched = bool(self.distances[0] == 0 and np.mean(self.distances == 0) > 1 / 3)
        self.pvalue = _rank_descending(self.distances)[0].item() / len(stacked_statistics)
        critical_distance = np.sort(self.distances[1:])[
            -int(SIGNIFICANCE_LEVEL * len(stacked_statistics))
        ]
        self.lower = median - RESOLUTION - critical_distance * lower_scale
        self.upper = median + RESOLUTION + critical_distance * upper_scale


def compute_joint_pvalue(checks: Iterable[Check]) -> float:
    """Rank the data's smallest p-value among the smallest p-values of the replicates."""
    distances_per_check = np.array([check.distances for check in checks])
    best_rank = np.min(
        [_rank_descending(check_distances) for check_distances in distances_per_check], axis=0
    )
    # Each check has its own most extreme replicate, so ranks tie. Distance breaks the ties.
    max_distances = distances_per_check.max(axis=0)
    return float(
        _rank_descending(max_distances / (1 + max_distances) - best_rank)[0] / max_distances.size
    )


def _rank_descending(values: Array) -> Array:
    """Count, for each value, the values that are at least as large."""
    return values.size - np.searchsorted(np.sort(values), values)
