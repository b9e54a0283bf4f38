"""The general Kalman filter: any random effects, unequal error variances, censored samples.

``kalman.py`` is the fast special case. Here the state is the subject's level, which takes
Brownian steps, and a coefficient for each further random effect. The censored likelihood, the
population likelihood and the diagnostics all use this filter.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.censoring import compute_sample_terms
from pkteach.fitting.fits import Fits
from pkteach.fitting.kalman import Block, iter_blocks
from pkteach.fitting.linalg import multiply_vector
from pkteach.model.dataset import Datasets
from pkteach.model.design import Design
from pkteach.model.means import Mean
from pkteach.model.variance_components import Theta
from pkteach.model.variances import decompose_random_effects


class LinearModel(NamedTuple):
    """Residuals that are b + Σ aⱼzⱼ + σW(t) + ε, with independent normal terms.

    Arrays with a value for each sample are [sample, ...], where the rest is the batch.
    """

    residual: Array  #: of a censored sample, that of its limit
    censored: Array | None
    tau2: Array
    sigma2: Array
    error: Array  #: the variance of each sample's ε
    effects: Sequence[tuple[Array, Array]]  #: the variance of each a, and its z at each sample

    @classmethod
    def from_variances(
        cls, variance_components: Theta, time: Array, residual: Array, censored: Array | None
    ) -> "LinearModel":
        """Build the model with the variance components ``variance_components``."""
        intercept_variance, time_varying_effects = decompose_random_effects(variance_components)
        t = time.reshape(-1, *[1] * (residual.ndim - 1))
        return cls(
            residual,
            censored,
            intercept_variance,
            variance_components["sigma2"],
            np.broadcast_to(variance_components["r2"], residual.shape),
            [
                (random_effect.variance, random_effect.shape(t))
                for random_effect in time_varying_effects
            ],
        )

    @classmethod
    def from_fits(
        cls, design: Design, mean: Mean, fits: Fits, dataset_batch: Datasets
    ) -> "LinearModel":
        """Build the model of each dataset under its fit of a candidate with a common curve."""
        raw_residuals = dataset_batch.y.T - mean.predict(
            design.time, design.row_dose, fits.beta, fits.phi
        )
        return cls.from_variances(
            fits.variances, design.time, raw_residuals, dataset_batch.censored_by_sample
        )


class Forecasts(NamedTuple):
    """Each sample against its forecast from the subject's earlier ones, as [..., sample, batch]."""

    loglik: Array  #: with ``score`` and ``weight``, as from ``compute_sample_terms``
    score: Array
    weight: Array
    variance: Array
    expected: Array  #: the residual itself or, if censored, its mean below the limit
    columns: Array  #: the innovations of the further columns


def compute_forecasts(
    design: Design, linear_model: LinearModel, extra_columns: Array | None = None
) -> Forecasts:
    """Filter every subject. ``extra_columns`` [column, sample, ...] go through the same filter."""
    residual_shape = linear_model.residual.shape
    extra_columns = np.empty((0, *residual_shape)) if extra_columns is None else extra_columns
    forecasts = Forecasts._make(
        [*np.empty((5, *residual_shape)), np.empty((len(extra_columns), *residual_shape))]
    )
    for subject_block in iter_blocks(design):
        for visit_sample_indices, visit_forecasts in filter_block(
            subject_block, linear_model, subject_block.rows, extra_columns
        ):
            for forecast_field, visit_field in zip(forecasts[:5], visit_forecasts, strict=False):
                forecast_field[visit_sample_indices] = visit_field
            forecasts.columns[:, visit_sample_indices] = visit_forecasts.columns
    return forecasts


class KalmanFilter:
    """The mean and covariance of many subjects' states, updated one visit at a time.

    Args:
        prior_variances: the variance of the level at t = 0, and then of each coefficient.
        column_count: the number of further columns that pass through the filter.
        shape: the batch axes, which end every array.
    """

    def __init__(
        self, prior_variances: Sequence[Array | float], column_count: int, shape: tuple[int, ...]
    ) -> None:
        state_size = len(prior_variances)
        self.mean = np.zeros((state_size, 1 + column_count, *shape))
        self.covariance = np.zeros((state_size, state_size, *shape))
        for state_index, prior_variance in enumerate(prior_variances):
            self.covariance[state_index, state_index] = prior_variance

    def truncate_batch(self, subject_count: int) -> None:
        """Keep the first ``subject_count`` entries of the first batch axis."""
        self.mean = self.mean[:, :, :subject_count]
        self.covariance = self.covariance[:, :, :subject_count]

    def add_process_noise(self, increment_variance: Array) -> None:
        """Advance the level by a Brownian increment of this variance."""
        self.covariance[0, 0] += increment_variance

    def update_state(
        self,
        loadings: Array,
        residual: Array,
        error_variance: Array,
        censored: Array | None,
        extra_columns: Array,
    ) -> tuple[Forecasts, Array]:
        """Condition the state on one sample of each subject.

        Args:
            loadings: the sample's coefficient z on each state, as [state, ...]; 1 on the level.
            residual: the sample less the mean curve; if it is censored, its limit less the curve.
            error_variance: the variance of the sample's ε.
            censored: true where the sample is below quantification.
            extra_columns: the further columns' values at the sample, as [column, ...].

        Returns:
            The sample's forecast terms, and the Kalman gain as [state, ...].
        """
        cross_covariance = multiply_vector(self.covariance, loadings)
        predicted_columns = np.einsum("s...,sc...->c...", loadings, self.mean)
        forecast_variance = np.einsum("s...,s...->...", loadings, cross_covariance) + error_variance
        loglik, loglik_slope, loglik_curvature = compute_sample_terms(
            residual - predicted_columns[0], forecast_variance, censored
        )
        extra_column_innovations, kalman_gain = (
            extra_columns - predicted_columns[1:],
            cross_covariance * loglik_curvature,
        )
        self.mean[:, 0] += cross_covariance * loglik_slope
        self.mean[:, 1:] += kalman_gain[:, None] * extra_column_innovations
        self.covariance -= cross_covariance[:, None] * kalman_gain
        expected_residual = predicted_columns[0] + forecast_variance * loglik_slope
        return Forecasts(
            loglik,
            loglik_slope,
            loglik_curvature,
            forecast_variance,
            expected_residual,
            extra_column_innovations,
        ), kalman_gain


def filter_block(
    subject_block: Block, model: LinearModel, positions: Array, extra_columns: Array | None = None
) -> Iterator[tuple[Array, Forecasts]]:
    """Yield each visit's rows and forecasts. ``positions`` index the samples in ``model``."""
    batch_shape = model.residual.shape[1:]
    extra_columns = np.empty((0, *model.residual.shape)) if extra_columns is None else extra_columns
    prior_variances = [model.tau2, *(effect_variance for effect_variance, _ in model.effects)]
    kalman_filter = KalmanFilter(
        prior_variances, len(extra_columns), (subject_block.width, *batch_shape)
    )
    for visit_slice in [
        slice(subject_block.width),
        *(current_visit_slice for _, current_visit_slice in subject_block.steps),
    ]:
        visit_sample_indices = positions[visit_slice]
        kalman_filter.truncate_batch(visit_sample_indices.size)
        sampling_intervals = subject_block.gaps[visit_slice].reshape(-1, *[1] * len(batch_shape))
        kalman_filter.add_process_noise(sampling_intervals * model.sigma2)
        state_loadings = np.ones((len(prior_variances), visit_sample_indices.size, *batch_shape))
        for state_index, (_, effect_loading) in enumerate(model.effects, start=1):
            state_loadings[state_index] = effect_loading[visit_sample_indices]
        censored = None if model.censored is None else model.censored[visit_sample_indices]
        forecasts, _ = kalman_filter.update_state(
            state_loadings,
            model.residual[visit_sample_indices],
            model.error[visit_sample_indices],
            censored,
            extra_columns[:, visit_sample_indices],
        )
        yield visit_sample_indices, forecasts
