"""The marginal likelihood: b and W are integrated out, and β is solved for exactly.

With V a subject's covariance matrix, X the mean's basis and e the residuals at the optimal β,

    −2 log L = N log 2π + Σ log|V| + Σ eᵀV⁻¹e.

REML has N − p in place of N and adds log|Σ XᵀV⁻¹X|, as R does. ``dense.py`` computes the same
from whole matrices; here the recursion of ``kalman.py`` does, for many points and datasets.
"""

from collections.abc import Iterator
from typing import NamedTuple, cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.kalman import Block, iter_blocks
from pkteach.fitting.linalg import back_substitute, compute_cross_products, eliminate, get_diagonal
from pkteach.fitting.sufficient import SufficientStatistics
from pkteach.fitting.tiles import SharedPasses, iter_tiles
from pkteach.model.variance_components import Theta
from pkteach.model.variances import decompose_random_effects


class WeightedSums(NamedTuple):
    """Σ log|V|, XᵀV⁻¹X, XᵀV⁻¹y and yᵀV⁻¹y over a subset of the samples."""

    log_det: Array
    xx: Array
    xy: Array
    yy: Array

    @classmethod
    def from_innovations(cls, f: Array, basis_innovations: Array, y: Array) -> "WeightedSums":
        """Sum innovations with variances ``f``. Rows of scatter in ``y`` add to ``yy`` only."""
        innovation_precisions = 1 / f
        weighted_basis = basis_innovations * innovation_precisions
        return cls(
            np.log(np.abs(f)).sum(axis=0),
            compute_cross_products(weighted_basis, basis_innovations),
            np.einsum("an...,n...->a...", weighted_basis, y[0]),
            np.einsum("an...,an...,n...->...", y, y, innovation_precisions),
        )


class LikelihoodTerms(NamedTuple):
    """The parts of −2 log L, each [point, dataset]."""

    log_det: Array
    squares: Array  #: Σ eᵀV⁻¹e
    triangle: Array  #: the normal equations for β, after elimination
    vector: Array


class Likelihood:
    """The likelihood of each dataset of a batch, as a function of the variances and of φ.

    Args:
        statistics: the data.
        reml: whether it is the restricted likelihood.

    Attributes:
        df: N, or N − p under REML.
        n_rows: the samples that an evaluation passes over; one subject's, on a common schedule.
        blocks: the subjects, a block at a time.
        x: for each block, the changes in the mean's basis beyond the intercept, as
            [coefficient, sample, 1, 1].
        y: for each block, the changes in the data and then in each row of scatter, as
            [column, sample, dataset].

    Examples:
        >>> import pkteach as pk
        >>> from pkteach.fitting.fitter import make_fitter
        >>> data = pk.simulate(pk.Design([1, 2, 4], 10), pk.Variances(r2=0.04), rng=1)
        >>> fitter = make_fitter(data.design, "linear", ["ode"], "ml", None)
        >>> theta = {"tau2": np.zeros((2, 1)), "sigma2": np.zeros((2, 1)), "r2": np.c_[[0.04, 0.4]]}
        >>> Likelihood(fitter.summarise(data.y[None])).compute_loglik(theta).round(1)
        array([[ 13.2],
               [-14.6]])
    """

    def __init__(self, statistics: SufficientStatistics, reml: bool = False) -> None:
        self.mean, self.subjects_per_profile, self.reml = (
            statistics.mean,
            statistics.subjects_per_profile,
            reml,
        )
        self.n_rows, self.n_datasets = statistics.y.shape
        self.df = statistics.design.n_observations - (self.mean.n_linear if reml else 0)
        profile_design = statistics.profile_design
        self.blocks = list(iter_blocks(profile_design))
        self._earliest_time = profile_design.time.min()
        self.x = [
            subject_block.compute_changes(self.mean.build_basis(subject_block.time)[1:].T).T[
                ..., None, None
            ]
            for subject_block in self.blocks
        ]
        self._centre_data(profile_design.time, statistics.y, statistics.scatter)

    def _centre_data(self, time: Array, y: Array, scatter_factor: Array) -> None:
        """Subtract a preliminary fit from the data, to avoid cancellation in sums of squares."""
        self._beta = np.zeros((self.mean.n_linear, self.n_datasets))
        if self.mean.n_linear > 1:
            self._load_changes(y, scatter_factor[:0])
            preliminary_variances = {
                "tau2": np.array([[1e6]]),
                "sigma2": np.zeros((1, 1)),
                "r2": np.ones((1, 1)),
            }
            self._beta = self.solve_coefficients(self.compute_terms(preliminary_variances))[:, 0]
            y = y - np.einsum("pn,pd->nd", self.mean.build_basis(time), self._beta)
        if self.mean.n_linear:
            # A lone sample at t = 0 can have almost no variance, so make its residual zero.
            self._beta[0] += y[time.argmin()]
            y = y - y[time.argmin()]
        self._load_changes(y, scatter_factor)

    def _load_changes(self, y: Array, scatter_factor: Array) -> None:
        # Each profile counts once per subject, so the scatter is divided by that count.
        data_and_scatter = np.concatenate(
            [y[None], scatter_factor / np.sqrt(self.subjects_per_profile)]
        ).swapaxes(0, 1)
        self.y = [
            np.ascontiguousarray(
                subject_block.compute_changes(data_and_scatter[subject_block.rows]).swapaxes(0, 1)
            )
            for subject_block in self.blocks
        ]

    def compute_terms(
        self, theta: Theta, phi: Array | None = None, dataset_indices: Array | None = None
    ) -> LikelihoodTerms:
        """Compute the terms of −2 log L.

        Args:
            theta: the components, each [point, dataset], or [point, 1] if the datasets share it.
            phi: a nonlinear mean's coordinates, as [coordinate, point, dataset] or likewise.
            dataset_indices: the indices of the datasets to evaluate. By default, all.

        Returns:
            The terms, with β at its optimum for each point and dataset.
        """
        dataset_indices = np.arange(self.n_datasets) if dataset_indices is None else dataset_indices
        shape, coefficient_count = theta["r2"].shape, self.mean.n_linear
        log_det, normal_matrix = (
            np.zeros(shape),
            np.zeros((coefficient_count, coefficient_count, *shape)),
        )
        normal_right_hand_side, data_sum_of_squares = (
            np.zeros((coefficient_count, shape[0], dataset_indices.size)),
            np.zeros((shape[0], dataset_indices.size)),
        )
        for point_indices, dataset_slice, tile_sums in self._iter_tile_sums(
            theta, phi, dataset_indices
        ):
            if shape[1] > 1 or dataset_slice.start == 0:  # datasets that share a point share these
                log_det[point_indices, dataset_slice] += tile_sums.log_det
                normal_matrix[..., point_indices, dataset_slice] += tile_sums.xx
            normal_right_hand_side[:, point_indices, dataset_slice] += tile_sums.xy
            data_sum_of_squares[point_indices, dataset_slice] += tile_sums.yy
        eliminate(normal_matrix, normal_right_hand_side)
        log_det *= self.subjects_per_profile
        if self.reml:
            log_det += np.log(np.abs(self.subjects_per_profile * get_diagonal(normal_matrix))).sum(
                axis=0
            )
        return LikelihoodTerms(
            log_det,
            self.subjects_per_profile
            * (
                data_sum_of_squares
                - (
                    normal_right_hand_side * normal_right_hand_side / get_diagonal(normal_matrix)
                ).sum(axis=0)
            ),
            normal_matrix,
            normal_right_hand_side,
        )

    def _iter_tile_sums(
        self, variance_components: Theta, shape_coordinates: Array | None, dataset_indices: Array
    ) -> Iterator[tuple[Array, slice, WeightedSums]]:
        """Yield each tile's points and datasets, with their sums over one block of subjects."""
        shape_coordinates = (
            np.empty((0, *variance_components["r2"].shape))
            if shape_coordinates is None
            else shape_coordinates
        )
        intercept_variance, time_varying_effects = decompose_random_effects(variance_components)
        # τ² has no part in the recursion, but a further effect that is tied to b may depend on it.
        shared_passes = SharedPasses(
            [
                *(
                    variance_components[component_name]
                    for component_name in variance_components
                    if component_name != "tau2" or time_varying_effects
                ),
                *shape_coordinates,
            ]
        )
        for subject_block, basis_changes, data_changes in zip(
            self.blocks, self.x, self.y, strict=True
        ):
            for pass_slice, dataset_slice in iter_tiles(
                subject_block,
                len(basis_changes) + len(data_changes),
                shared_passes.first_points.size,
                dataset_indices.size,
            ):
                theta_slice = dataset_slice if intercept_variance.shape[1] > 1 else slice(None)
                first_point_per_pass, (point_indices, pass_indices) = (
                    shared_passes.first_points[pass_slice],
                    shared_passes.get_point_indices(pass_slice),
                )
                tile_data_changes = data_changes.take(dataset_indices[dataset_slice], axis=2)[
                    :, :, None
                ]
                if len(shape_coordinates):
                    tile_data_changes = self._subtract_nonlinear_mean(
                        subject_block,
                        tile_data_changes,
                        shape_coordinates[:, first_point_per_pass, theta_slice],
                    )
                filter_output = subject_block.run_filter(
                    {
                        component_name: component_values[first_point_per_pass, theta_slice]
                        for component_name, component_values in variance_components.items()
                    },
                    basis_changes,
                    tile_data_changes,
                )
                yield (
                    point_indices,
                    dataset_slice,
                    self._compute_sums(
                        subject_block,
                        *filter_output,
                        pass_indices,
                        intercept_variance[point_indices, theta_slice],
                    ),
                )

    def _compute_sums(
        self,
        subject_block: Block,
        innovation_variances: Array,
        innovations: list[Array],
        pass_indices: Array,
        intercept: Array,
    ) -> WeightedSums:
        """Compute the sums at each point, given the index of its pass and its τ², ``intercept``."""
        (basis_innovations, data_innovations), first_visit_slice, later_visits_slice = (
            innovations,
            slice(subject_block.width),
            slice(subject_block.width, None),
        )
        later_sums = WeightedSums.from_innovations(
            innovation_variances[later_visits_slice],
            basis_innovations[:, later_visits_slice],
            data_innovations[:, later_visits_slice],
        )
        # The mean's intercept has no changes, so it too shows in the first samples alone.
        first_visit_basis = np.ones(
            (
                self.mean.n_linear,
                subject_block.width,
                pass_indices.size,
                basis_innovations.shape[-1],
            )
        )
        first_visit_basis[1:] = basis_innovations[:, first_visit_slice, pass_indices]
        log_det, normal_matrix, normal_right_hand_side, data_sum_of_squares = (
            WeightedSums.from_innovations(
                innovation_variances[first_visit_slice, pass_indices] + intercept,
                first_visit_basis,
                data_innovations[:, first_visit_slice, pass_indices],
            )
        )
        normal_matrix[1:, 1:] += later_sums.xx[:, :, pass_indices]
        normal_right_hand_side[1:] += later_sums.xy[:, pass_indices]
        return WeightedSums(
            log_det + later_sums.log_det[pass_indices],
            normal_matrix,
            normal_right_hand_side,
            data_sum_of_squares + later_sums.yy[pass_indices],
        )

    def _subtract_nonlinear_mean(
        self, subject_block: Block, data_changes: Array, shape_coordinates: Array
    ) -> Array:
        """Subtract the changes in a nonlinear mean's curve at each point from ``data_changes``."""
        nonlinear_mean = self.mean.compute_nonlinear_term(
            subject_block.time[:, None, None], shape_coordinates
        ) - self._evaluate_initial_shape(shape_coordinates)
        data_changes = np.repeat(data_changes, shape_coordinates.shape[1], axis=2)
        data_changes[0] -= subject_block.compute_changes(nonlinear_mean)
        return data_changes

    def _evaluate_initial_shape(self, shape_coordinates: Array) -> Array:
        return self.mean.compute_nonlinear_term(np.asarray(self._earliest_time), shape_coordinates)

    def combine_terms(
        self, log_det: Array, weighted_sum_of_squares: Array, scale: Array | float = 1.0
    ) -> Array:
        """Combine the terms into the log-likelihood, with all variances multiplied by ``scale``."""
        return cast(
            Array,
            -0.5
            * (self.df * np.log(2 * np.pi * scale) + log_det + weighted_sum_of_squares / scale),
        )

    def compute_loglik(
        self, theta: Theta, phi: Array | None = None, dataset_indices: Array | None = None
    ) -> Array:
        """Compute the log-likelihood as [point, dataset], from the result of ``compute_terms``."""
        likelihood_terms = self.compute_terms(theta, phi, dataset_indices)
        return self.combine_terms(likelihood_terms.log_det, likelihood_terms.squares)

    def solve_coefficients(
        self, likelihood_terms: LikelihoodTerms, shape_coordinates: Array | None = None
    ) -> Array:
        """Solve for β as [coefficient, point, dataset], from the terms of all the datasets."""
        mean_coefficients = self._beta[:, None] + back_substitute(
            likelihood_terms.triangle, likelihood_terms.vector
        )
        return (
            mean_coefficients - self._evaluate_initial_shape(shape_coordinates)
            if shape_coordinates is not None and len(shape_coordinates)
            else mean_coefficients
        )
