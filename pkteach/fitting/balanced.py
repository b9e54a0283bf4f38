"""A faster form of the likelihood for designs in which all subjects share one schedule.

A subject's samples are equivalent to the changes between them, and a level.

- The changes do not involve b. Their covariance is r²T + σ²G, where G holds the gaps and T is
  tridiagonal. One matrix M, which depends on the schedule alone, diagonalises both. So the
  contrasts z = M · changes are independent, with variances f = r² + σ²λ.
- The level is the first sample, less its prediction from the contrasts. Its variance is τ² + ν,
  where ν does not involve τ².

That is a one-way analysis of variance. The best τ² + ν is the levels' mean square, or ν if that
is larger, so τ² needs no search: the mixed SDE has one coordinate left, and the mixed ODE none.
"""

from typing import cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.likelihood import Likelihood
from pkteach.fitting.linalg import eliminate, get_diagonal
from pkteach.fitting.parameters import NOISE_INDEX, Coordinates
from pkteach.fitting.sufficient import SufficientStatistics
from pkteach.fitting.surface import Surface
from pkteach.fitting.tiles import iter_tiles
from pkteach.model.variance_components import MAX_LOG_RATIO, Theta
from pkteach.model.variances import DEFAULT_COMPONENTS, MODELS

MAX_SAMPLING_TIMES = 50  # beyond this, diagonalising costs more than it saves
TAU2_INDEX = NOISE_INDEX + 1  # the coordinate of τ²
SOLVE_FOR_TAU2 = -1.0  # sentinel value of that coordinate: use the closed-form optimum of τ²


def is_balanced(statistics: SufficientStatistics, component_names: tuple[str, ...]) -> bool:
    """Return whether ``BalancedSurface`` supports these statistics and components."""
    return (
        component_names == DEFAULT_COMPONENTS
        and statistics.subjects_per_profile > 1
        and 1 < len(statistics.y) <= MAX_SAMPLING_TIMES
    )


class BalancedSurface(Surface):
    """The surface of the usual three components, on a common schedule.

    It has the values of ``Surface``, and also accepts ``SOLVE_FOR_TAU2`` as the coordinate of τ².
    A mixed candidate's bounds fix the coordinate at that sentinel, and ``complete_solution``
    replaces it with the solution.
    """

    def __init__(self, likelihood: Likelihood, coordinates: Coordinates, r2: float | None) -> None:
        super().__init__(likelihood, coordinates, r2)
        (self._block,), (basis_changes,), (data_changes,) = (
            likelihood.blocks,
            likelihood.x,
            likelihood.y,
        )
        self._eigenvalues, self._contrast_matrix = _diagonalise(self._block.gaps.ravel()[1:])
        self._basis_contrasts = (basis_changes[:, 1:, 0, 0] @ self._contrast_matrix.T)[
            ..., None, None
        ]
        data_contrasts = self._contrast_matrix @ data_changes[:, 1:]
        self._average, self._scatter = data_contrasts[0], (data_contrasts[1:] ** 2).sum(axis=0)
        # An intercept in the mean fits the average level exactly, and REML discounts that one.
        intercept_count = min(likelihood.mean.n_linear, 1)
        self._first_samples, self._contrasts = (
            data_changes[intercept_count:, 0].copy(),
            data_contrasts[intercept_count:],
        )
        self._n_levels = likelihood.subjects_per_profile - (
            intercept_count if likelihood.reml else 0
        )

    def __call__(self, x: Array, dataset_indices: Array) -> Array:
        """Return the log-likelihood as [point, dataset]."""
        return cast(Array, self._evaluate(x, dataset_indices)[0])

    def get_bounds(self, candidate: str) -> tuple[Array, Array]:
        """Return the candidate's bounds, with an estimated τ² fixed at ``SOLVE_FOR_TAU2``."""
        lower, upper = super().get_bounds(candidate)
        if "tau2" in MODELS[candidate].components:
            lower[TAU2_INDEX] = upper[TAU2_INDEX] = SOLVE_FOR_TAU2
        return lower, upper

    def complete_solution(self, x: Array, dataset_indices: Array) -> tuple[Array, Array]:
        """Write the optimal τ² into ``x``, and return ``x`` with its log-likelihood."""
        (loglik,), (tau2,) = self._evaluate(x[:, None], dataset_indices)
        x[TAU2_INDEX] = np.log1p(
            tau2
            / self.coordinates.compute_variance_unit(self.coordinates.compute_noise_variances(x))
        )
        return x, loglik

    def _evaluate(self, search_points: Array, dataset_indices: Array) -> Array:
        """Return the log-likelihood, and τ² on the scale of the coordinates' variances."""
        loglik_and_tau2 = np.empty((2, search_points.shape[1], dataset_indices.size))
        for point_slice, dataset_slice in iter_tiles(
            self._block, len(self._basis_contrasts) + 2, *loglik_and_tau2.shape[1:]
        ):
            tile_points = (
                search_points[:, point_slice, dataset_slice]
                if search_points.shape[2] > 1
                else search_points[:, point_slice]
            )
            loglik_and_tau2[:, point_slice, dataset_slice] = self._evaluate_tile(
                tile_points, dataset_indices[dataset_slice]
            )
        return loglik_and_tau2

    def _evaluate_tile(self, search_points: Array, dataset_indices: Array) -> tuple[Array, Array]:
        likelihood, noise_variances = (
            self.likelihood,
            self.coordinates.compute_noise_variances(search_points),
        )
        contrast_precisions = 1 / (
            noise_variances["r2"] + noise_variances["sigma2"] * self._eigenvalues[:, None, None]
        )
        log_det, within_squares = self._compute_within_terms(
            contrast_precisions, search_points[self.coordinates.n_variances :], dataset_indices
        )
        level_noise_variance, between_squares = self._compute_between_terms(
            noise_variances, contrast_precisions, dataset_indices
        )
        variance_scale = self.compute_scale(
            noise_variances, within_squares, likelihood.df - self._n_levels
        )
        variance_unit = self.coordinates.compute_variance_unit(noise_variances)
        unconstrained_tau2 = (
            between_squares / (self._n_levels * variance_scale) - level_noise_variance
        )
        optimal_tau2 = np.fmin(
            np.fmax(unconstrained_tau2, 0), np.exp(MAX_LOG_RATIO) * variance_unit
        )
        tau2 = np.where(
            search_points[TAU2_INDEX] == SOLVE_FOR_TAU2,
            optimal_tau2,
            np.expm1(search_points[TAU2_INDEX]) * variance_unit,
        )
        log_det = log_det + self._n_levels * np.log(tau2 + level_noise_variance)
        total_sum_of_squares = within_squares + between_squares / (tau2 + level_noise_variance)
        return likelihood.combine_terms(
            log_det,
            total_sum_of_squares,
            self.compute_scale(noise_variances, total_sum_of_squares, likelihood.df),
        ), tau2

    def _compute_within_terms(
        self, contrast_precisions: Array, shape_coordinates: Array, dataset_indices: Array
    ) -> tuple[Array, Array]:
        """Return the contrasts' terms of Σ log|V| and of Σ eᵀV⁻¹e, at the optimal β."""
        subject_count, average_contrasts = (
            self.likelihood.subjects_per_profile,
            self._average.take(dataset_indices, axis=1)[:, None],
        )
        if len(shape_coordinates):
            nonlinear_mean = self.likelihood.mean.compute_nonlinear_term(
                self._block.time[:, None, None], shape_coordinates
            )
            average_contrasts = average_contrasts - np.tensordot(
                self._contrast_matrix, np.diff(nonlinear_mean, axis=0), 1
            )
        contrast_mean_squares = (
            average_contrasts**2 + self._scatter.take(dataset_indices, axis=1)[:, None]
        )
        weighted_basis = self._basis_contrasts * contrast_precisions
        normal_matrix = np.einsum("aj...,bj...->ab...", weighted_basis, self._basis_contrasts)
        normal_right_hand_side = np.einsum("aj...,j...->a...", weighted_basis, average_contrasts)
        eliminate(normal_matrix, normal_right_hand_side)
        explained_squares = (
            normal_right_hand_side * normal_right_hand_side / get_diagonal(normal_matrix)
        ).sum(axis=0)
        # |T| equals the number of sampling times.
        log_det = subject_count * (
            np.log(self._block.time.size) - np.log(contrast_precisions).sum(axis=0)
        )
        if self.likelihood.reml:
            log_det += np.log(np.abs(get_diagonal(normal_matrix))).sum(axis=0)
            log_det += self.likelihood.mean.n_linear * np.log(subject_count)
        return log_det, subject_count * np.maximum(
            np.einsum("j...,j...->...", contrast_precisions, contrast_mean_squares)
            - explained_squares,
            0,
        )

    def _compute_between_terms(
        self, noise_variances: Theta, contrast_precisions: Array, dataset_indices: Array
    ) -> tuple[Array, Array]:
        """Return ν and the levels' sum of squares."""
        # The first sample shares its error with the first change, and nothing with the others.
        error_loadings, r2 = self._contrast_matrix[:, :1, None], noise_variances["r2"]
        contrast_gains = error_loadings * contrast_precisions * r2
        level_noise_variance = noise_variances["sigma2"] * self._block.time[0] + r2 * (
            1 - (error_loadings * contrast_gains).sum(axis=0)
        )
        level_residuals = np.einsum(
            "jp...,rj...->rp...", contrast_gains, self._contrasts.take(dataset_indices, axis=2)
        )
        level_residuals += self._first_samples.take(dataset_indices, axis=1)[:, None]
        return level_noise_variance, self.likelihood.subjects_per_profile * np.einsum(
            "r...,r...->...", level_residuals, level_residuals
        )


def _diagonalise(sampling_intervals: Array) -> tuple[Array, Array]:
    """Return λ and M such that MTMᵀ = I and MGMᵀ = diag(λ)."""
    difference_matrix = np.diff(np.eye(sampling_intervals.size + 1), axis=0)
    whitening_matrix = np.linalg.inv(np.linalg.cholesky(difference_matrix @ difference_matrix.T))
    eigenvalues, eigenvectors = np.linalg.eigh(
        (whitening_matrix * sampling_intervals) @ whitening_matrix.T
    )
    eigenvalues[: np.count_nonzero(sampling_intervals == 0)] = 0  # exactly, since σ²/r² may be huge
    return eigenvalues, eigenvectors.T @ whitening_matrix
