"""The visual predictive check: percentiles of the data against those of simulated data."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.diagnostics.groups import MAX_TIME_BINS, Bins
from pkteach.diagnostics.standardise import compute_raw_residuals
from pkteach.errors import validate_count
from pkteach.fitting.result import Fit
from pkteach.inference.replicates import MAX_CHUNK_ELEMENTS
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.simulation import Seed, draw, make_generator

PERCENTILES = (10, 50, 90)


class PredictiveCheck(NamedTuple):
    """The 10th, 50th and 90th percentiles of log concentration, as [percentile, bin of time].

    Attributes:
        time: the mean time in each bin.
        observed: the data's percentiles.
        lower: with ``upper``, the central 95% of each one's simulated values.
    """

    time: Array
    observed: Array
    lower: Array
    upper: Array

    @property
    def outside(self) -> Array:
        """Which of the data's percentiles lie outside their simulated range."""
        return (self.observed < self.lower) | (self.observed > self.upper)


def predictive_check(
    data: Dataset, fit: Fit, *, replicates: int = 500, rng: Seed = None
) -> PredictiveCheck:
    """Compare the data's percentiles over time with those of datasets simulated from a fit.

    Each sample is first shifted by the difference between its bin's mean prediction and its own,
    so that differences of dose and time within a bin do not add variation. A censored
    sample counts as its limit, in the data and in the simulations alike.

    Args:
        data: log concentrations.
        fit: one candidate's fit.
        replicates: the number of simulated datasets, from 40 to 100,000.
        rng: a seed or a numpy Generator.

    Returns:
        A ``PredictiveCheck``, on the scale of log concentration.

    Raises:
        InputError: if the fit did not converge.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 30), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> predictive_check(data, pk.fit(data, "me_ode", mean="linear"), rng=1).observed.shape
        (3, 4)
    """
    raw_residuals, time_bins, rng = (
        compute_raw_residuals(data, fit),
        Bins(data.time, MAX_TIME_BINS),
        make_generator(rng),
    )
    replicates = validate_count("replicates", replicates, minimum=40, maximum=100_000)
    mean_prediction_per_bin = time_bins.compute_means(data.y - raw_residuals)

    def compute_percentiles(residuals: Array) -> Array:
        bin_percentiles = [
            np.percentile(residuals[..., bin_sample_indices], PERCENTILES, axis=-1)
            for bin_sample_indices in time_bins.member_indices
        ]
        return np.stack(bin_percentiles, axis=-1) + mean_prediction_per_bin

    chunk_size, simulated_percentiles = max(MAX_CHUNK_ELEMENTS // raw_residuals.size, 1), []
    for first_replicate_index in range(0, replicates, chunk_size):
        chunk_replicate_count = min(chunk_size, replicates - first_replicate_index)
        draws = draw(data.design, fit.truth, chunk_replicate_count, curve=fit.curve, rng=rng)
        simulated_percentiles.append(
            compute_percentiles(Datasets.from_true_values(draws.y, data.log_limits).y - draws.mean)
        )
    band_lower, band_upper = np.percentile(
        np.concatenate(simulated_percentiles, axis=1), [2.5, 97.5], axis=1
    )
    return PredictiveCheck(
        time_bins.centres, compute_percentiles(raw_residuals), band_lower, band_upper
    )
