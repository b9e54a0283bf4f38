"""Derivatives by central differences, so that a new mean or component needs only its likelihood."""

from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.optimise import maximise

#: Maps points, as [coordinate, point, problem], and problem indices to [point, problem].
Objective = Callable[[Array, Array], Array]

MAX_WIDTH = 1e-3
MIN_WIDTH = 1e-17


class FiniteDifferences:
    """The numerical derivatives of an objective, in the form that ``maximise`` requires.

    Each problem keeps a width for each coordinate, and adapts it to the curvature that it meets.

    Args:
        objective: it must be smooth a little way past the bounds.
        movable: [coordinate, problem], true where a derivative is needed. The others are zero.
        n_terms: the number of terms that the objective sums, which sets its rounding error.

    Examples:
        >>> cube = FiniteDifferences(lambda x, _: x[0] ** 3, np.array([[True]]), n_terms=1)
        >>> [round(part.item(), 4) for part in cube(np.array([[2.0]]), np.array([0]))]
        [8.0, 12.0, -12.0]
    """

    def __init__(self, objective: Objective, movable: Array, n_terms: int) -> None:
        self.objective, self.n_terms = objective, n_terms
        self.rounding_error = 1e-13 * n_terms
        self.free_indices = np.flatnonzero(movable.any(axis=1))
        self.movable = movable[self.free_indices]
        self.widths = np.full(self.movable.shape, MAX_WIDTH / 3)
        self.best_values = np.full(movable.shape[1], -np.inf)

    def __call__(self, x: Array, problem_indices: Array) -> tuple[Array, Array, Array]:
        """Return the value, gradient and curvature at x[coordinate, problem]; adapt the widths."""
        widths, best_objective_values = (
            self.widths.take(problem_indices, axis=1),
            self.best_values[problem_indices],
        )
        stencil_offsets = (
            _build_stencil(self.free_indices.size)[:, :, None]
            * (widths * self.movable[:, problem_indices])[:, None]
        )
        stencil_points = np.repeat(x[:, None], stencil_offsets.shape[1], axis=1)
        stencil_points[self.free_indices] += stencil_offsets
        stencil_values = self.objective(stencil_points, problem_indices)
        gradient, curvature, second_differences = self._compute_differences(
            stencil_values, widths, len(x)
        )
        # Aim for second differences far above rounding error, yet small enough for a parabola.
        ratio_to_target = np.fmin(np.abs(second_differences) / (1e-8 * self.n_terms), 1e6)
        is_accurate = (ratio_to_target < 300).all(axis=0) & np.isfinite(curvature).all(axis=(0, 1))
        # A point that the optimiser will reject must not change the widths.
        is_accepted = stencil_values[0] >= best_objective_values - self.rounding_error
        widths = np.where(
            is_accepted, np.minimum(widths / np.sqrt(ratio_to_target + 1e-2), MAX_WIDTH), widths
        )
        self.widths[:, problem_indices] = widths
        self.best_values[problem_indices] = np.where(
            is_accepted & is_accurate, stencil_values[0], best_objective_values
        )
        objective_value = np.where(is_accurate, stencil_values[0], np.nan)
        is_step_too_wide = (ratio_to_target >= 300).any(axis=0) & (widths > MIN_WIDTH).all(axis=0)
        if (retry_problem_positions := np.flatnonzero(is_accepted & is_step_too_wide)).size:
            (
                objective_value[retry_problem_positions],
                gradient[:, retry_problem_positions],
                curvature[:, :, retry_problem_positions],
            ) = self(x[:, retry_problem_positions], problem_indices[retry_problem_positions])
        return objective_value, gradient, curvature

    def _compute_differences(
        self, stencil_values: Array, difference_steps: Array, size: int
    ) -> tuple[Array, Array, Array]:
        """Return the gradient and curvature in all ``size`` coordinates, and second differences."""
        free_indices, n, offset_count = (
            self.free_indices,
            self.free_indices.size,
            len(stencil_values) // 2,
        )
        forward_values, backward_values = (
            stencil_values[1 : offset_count + 1],
            stencil_values[offset_count + 1 :],
        )
        second_differences = 2 * stencil_values[0] - forward_values - backward_values
        gradient, curvature = (
            np.zeros((size, len(forward_values.T))),
            np.zeros((size, size, len(forward_values.T))),
        )
        gradient[free_indices] = (forward_values[:n] - backward_values[:n]) / (2 * difference_steps)
        curvature[free_indices, free_indices] = second_differences[:n] / difference_steps**2
        for pair_offset_index, (first_coordinate, second_coordinate) in enumerate(
            combinations(range(n), 2), start=n
        ):
            mixed_partial = (
                second_differences[pair_offset_index]
                - second_differences[first_coordinate]
                - second_differences[second_coordinate]
            ) / (2 * difference_steps[first_coordinate] * difference_steps[second_coordinate])
            curvature[free_indices[first_coordinate], free_indices[second_coordinate]] = curvature[
                free_indices[second_coordinate], free_indices[first_coordinate]
            ] = mixed_partial
        return gradient, curvature, second_differences[:n]


def maximise_by_differences(
    objective: Objective,
    start_points: Array,
    lower_bounds: Array,
    upper_bounds: Array,
    n_terms: int,
) -> tuple[Array, Array]:
    """Call ``maximise`` with the ``FiniteDifferences`` of ``objective``."""
    derivatives = FiniteDifferences(objective, lower_bounds < upper_bounds, n_terms)
    return maximise(
        derivatives,
        start_points,
        lower_bounds,
        upper_bounds,
        rounding_error=derivatives.rounding_error,
    )


@cache
def _build_stencil(coordinate_count: int) -> Array:
    """Build the offsets: zero; one along each coordinate and each pair; then their negatives."""
    identity = np.eye(coordinate_count)
    forward_offsets = np.vstack(
        [
            identity,
            *(
                identity[first_coordinate] + identity[second_coordinate]
                for first_coordinate, second_coordinate in combinations(range(coordinate_count), 2)
            ),
        ]
    )
    return np.vstack([np.zeros(coordinate_count), forward_offsets, -forward_offsets]).T
