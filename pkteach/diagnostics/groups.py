"""Samples grouped by time, and pairs of samples grouped by the interval between them."""

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.forecast import LinearModel
from pkteach.model.design import Design

MAX_TIME_BINS = 12
MAX_INTERVAL_BINS = 8
MAX_PAIR_OFFSETS = 12  # later samples paired with each sample; keeps the cost linear


class Bins:
    """A bin for each distinct value or, if there are too many, bins of about equal size.

    Attributes:
        sizes: the number of values in each bin.
        centres: the mean of the values in each bin.
    """

    def __init__(self, values: Array, max_bins: int) -> None:
        # Rounded, so that 0.3 − 0.2 and 0.2 − 0.1 share a bin.
        normalised_values = np.round(values / (values.max(initial=0) or 1), 9)
        self._order = np.argsort(normalised_values, kind="stable")
        normalised_values = normalised_values[self._order]
        bin_lower_edges = np.unique(normalised_values)
        if bin_lower_edges.size > max_bins:
            bin_lower_edges = np.unique(
                normalised_values[np.arange(max_bins) * normalised_values.size // max_bins]
            )
        self._starts = np.searchsorted(normalised_values, bin_lower_edges)
        self.sizes = np.diff(self._starts, append=normalised_values.size)
        self.centres = self.compute_means(values)

    @property
    def member_indices(self) -> list[Array]:
        """The indices of the values in each bin."""
        return np.split(self._order, self._starts[1:])

    def compute_means(self, values: Array) -> Array:
        """Average ``values`` within each bin, along the first axis."""
        bin_sums = np.add.reduceat(values[self._order], self._starts)
        return np.asarray((bin_sums.T / self.sizes).T)


class SamplePairs:
    """Within-subject pairs of samples: all of them, unless schedules are long."""

    def __init__(self, design: Design) -> None:
        sample_lags = np.arange(1, design.counts.max())
        if sample_lags.size > MAX_PAIR_OFFSETS:
            sample_lags = np.unique(
                np.geomspace(1, sample_lags.size, MAX_PAIR_OFFSETS).round().astype(int)
            )
        index_in_subject = (
            np.arange(design.n_observations) - design.first_sample_indices[design.subject]
        )
        lag_indices, self._later = np.nonzero(index_in_subject >= sample_lags[:, None])
        self._earlier = self._later - sample_lags[lag_indices]
        pair_time_intervals = design.time[self._later] - design.time[self._earlier]
        self.bins = Bins(pair_time_intervals, MAX_INTERVAL_BINS)
        self._intervals = pair_time_intervals[:, None]

    def observed(self, raw: Array) -> Array:
        """Compute the mean squared change in each bin, from residuals [sample, ...]."""
        return self.bins.compute_means((raw[self._later] - raw[self._earlier]) ** 2)

    def predict_variogram(self, linear_model: LinearModel) -> Array:
        """Compute the variance of a change, 2r² + σ²h over an interval h, as [bin, dataset]."""
        earlier_sample_indices, later_sample_indices = self._earlier, self._later
        change_variance = (
            linear_model.error[earlier_sample_indices]
            + linear_model.error[later_sample_indices]
            + linear_model.sigma2 * self._intervals
        )
        for effect_variance, effect_loading in linear_model.effects:
            change_variance += (
                effect_variance
                * (effect_loading[later_sample_indices] - effect_loading[earlier_sample_indices])
                ** 2
            )
        return self.bins.compute_means(change_variance)
