"""The likelihood of the candidates with a common curve, when some samples are censored.

No coefficient or scale can then be solved for, so all are searched, by forward differences.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.forecast import Forecasts, LinearModel, filter_block
from pkteach.fitting.kalman import iter_blocks
from pkteach.fitting.secant import SecantOptimiser
from pkteach.model.dataset import Datasets
from pkteach.model.design import Design
from pkteach.model.means import Mean
from pkteach.model.variance_components import Theta

DIFFERENCE_STEP = 1e-7
TOLERANCE = 1e-6
TILE_SIZE = 200_000  # samples × points × datasets per tile

#: Maps x[coordinate, point, problem] and the problem indices to the variance components.
VarianceFunction = Callable[[Array, Array], Theta]


class CensoredOptimum(NamedTuple):
    """The optimum of each problem, which is the last axis of every array."""

    x: Array  #: the variances' coordinates, and then the mean's φ
    beta: Array
    loglik: Array
    converged: Array

    def select_where(
        self, condition: Array, fallback_optimum: "CensoredOptimum"
    ) -> "CensoredOptimum":
        """Return this optimum where ``condition`` is true, and ``fallback_optimum`` elsewhere."""
        return CensoredOptimum(
            *(
                np.where(condition, current_field, other_field)
                for current_field, other_field in zip(self, fallback_optimum, strict=True)
            )
        )


class CensoredLikelihood:
    """The likelihood of y[dataset, sample], which holds the limit where ``censored`` is true."""

    def __init__(self, design: Design, mean: Mean, batch: Datasets) -> None:
        y, censored = batch
        assert censored is not None
        self.mean, self.blocks = mean, list(iter_blocks(design))
        self.y, self.censored = (
            (y - mean.compute_offset(design.time, design.row_dose)).T,
            censored.T,
        )
        self.bases = [mean.build_basis(subject_block.time) for subject_block in self.blocks]
        # β is searched in units that each move the curve by about 1, whatever the unit of time.
        self.beta_scales = np.sqrt(np.mean(mean.build_basis(design.times) ** 2, axis=1))[:, None]

    def _iter_forecasts(
        self,
        variance_components: Theta,
        mean_coefficients: Array,
        shape_coordinates: Array,
        dataset_indices: Array,
    ) -> Iterator[tuple[Forecasts, Array]]:
        """Yield each visit's forecasts [sample, point, problem] and censoring mask."""
        for subject_block, mean_basis in zip(self.blocks, self.bases, strict=True):
            y, censored = (
                sample_array[subject_block.rows[:, None, None], dataset_indices]
                for sample_array in (self.y, self.censored)
            )
            nonlinear_mean = self.mean.compute_nonlinear_term(
                subject_block.time[:, None, None], shape_coordinates
            )
            residual = y - np.tensordot(mean_basis, mean_coefficients, axes=(0, 0)) - nonlinear_mean
            linear_model = LinearModel.from_variances(
                variance_components, subject_block.time, residual, censored
            )
            for visit_sample_indices, forecasts in filter_block(
                subject_block, linear_model, np.arange(subject_block.rows.size)
            ):
                yield forecasts, censored[visit_sample_indices, 0]

    def _compute_derivatives(
        self,
        variance_components: Theta,
        mean_coefficients: Array,
        shape_coordinates: Array,
        dataset_indices: Array,
    ) -> tuple[Array, Array, Array]:
        """Return the first point's value, and derivatives towards the others, as [problem, ...].

        Samples' contributions given the past are uncorrelated, so the products of their gradients
        add up to the information. A sample that is almost surely censored has a curvature far
        above that product, and is weighted to match it.
        """
        total_loglik, gradient, curvature = np.zeros(()), np.zeros(()), np.zeros(())
        for forecasts, censored in self._iter_forecasts(
            variance_components, mean_coefficients, shape_coordinates, dataset_indices
        ):
            sample_loglik_gradients = (
                forecasts.loglik[:, 1:] - forecasts.loglik[:, :1]
            ).T / DIFFERENCE_STEP
            curvature_ratio = np.fmin(forecasts.weight[:, 0] / forecasts.score[:, 0] ** 2, 1e8)
            weighted_scores = (
                sample_loglik_gradients
                * np.where(censored, np.maximum(curvature_ratio, 1), 1).T[:, None]
            )
            total_loglik, gradient = (
                total_loglik + forecasts.loglik[:, 0].sum(axis=0),
                gradient + sample_loglik_gradients.sum(axis=2),
            )
            curvature = curvature + weighted_scores @ sample_loglik_gradients.swapaxes(1, 2)
        return total_loglik, gradient, curvature

    def maximise(
        self,
        compute_variances: VarianceFunction,
        x: Array,
        beta: Array,
        bounds: Array,
        dataset_indices: Array,
    ) -> CensoredOptimum:
        """Maximise from each start. ``bounds`` holds the lower and the upper bounds of ``x``."""
        start_points, beta_limit = (
            np.vstack([x.clip(*bounds), beta * self.beta_scales]),
            np.full(beta.shape, np.inf),
        )
        lower_bounds, upper_bounds = (
            np.vstack([bounds[0], -beta_limit]),
            np.vstack([bounds[1], beta_limit]),
        )
        free_unit_vectors = np.eye(len(start_points))[:, (lower_bounds < upper_bounds).any(axis=1)]
        difference_offsets = np.hstack(
            [np.zeros((len(start_points), 1)), free_unit_vectors * DIFFERENCE_STEP]
        )[:, :, None]
        problems_per_tile = max(
            TILE_SIZE // (self.blocks[0].rows.size * difference_offsets.shape[1]), 1
        )

        def compute_derivatives(
            points: Array, problem_indices: Array
        ) -> tuple[Array, Array, Array]:
            tile_results = []
            for tile_indices in np.array_split(
                np.arange(problem_indices.size), -(-problem_indices.size // problems_per_tile)
            ):
                stencil_points = points[:, None, tile_indices] + difference_offsets
                variance_coordinates, shape_coordinates, scaled_beta = np.split(
                    stencil_points, [len(x) - len(self.mean.search_grids), len(x)]
                )
                variance_components, coefficients = (
                    compute_variances(variance_coordinates, problem_indices[tile_indices]),
                    scaled_beta / self.beta_scales[:, None],
                )
                tile_results.append(
                    self._compute_derivatives(
                        variance_components,
                        coefficients,
                        shape_coordinates,
                        dataset_indices[problem_indices[tile_indices]],
                    )
                )
            total_loglik, gradient, curvature = map(np.concatenate, zip(*tile_results, strict=True))
            return (
                total_loglik,
                free_unit_vectors @ gradient.T,
                (free_unit_vectors @ curvature @ free_unit_vectors.T).T,
            )

        optimiser = SecantOptimiser(compute_derivatives, start_points)
        converged = optimiser.maximise(lower_bounds, upper_bounds, TOLERANCE)
        return CensoredOptimum(
            optimiser.x[: len(x)],
            optimiser.x[len(x) :] / self.beta_scales,
            optimiser.value,
            converged,
        )
