"""Improve an approximate curvature from how the gradient changes, by the BFGS update."""

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import multiply_vector
from pkteach.fitting.optimise import Derivatives, maximise

MAX_SQUARED_STEP = 0.6  # in standard errors; the curvature is nearly constant within such a step


class SecantOptimiser:
    """A wrapper of ``maximise`` that applies the BFGS update to the curvature after short steps.

    Attributes:
        x: the best point so far, as [coordinate, problem].
        value: the value there.
        rounding_error: the error of a computed value, as in ``maximise``.
    """

    def __init__(self, derivatives: Derivatives, start: Array, rounding_error: float = 0.0) -> None:
        self.derivatives, self.x, self.rounding_error = derivatives, start.copy(), rounding_error
        self.value = np.full(start.shape[1], -np.inf)
        self.gradient, self.curvature = np.zeros(start.shape), np.zeros((len(start), *start.shape))

    def maximise(self, lower: Array, upper: Array, tolerance: float) -> Array:
        """Move ``x`` to a maximum within the bounds, and return whether each has converged."""
        # The optimiser skips a problem whose coordinates are all fixed, so evaluate those here.
        if (fixed_problem_indices := np.flatnonzero((lower == upper).all(axis=0))).size:
            self.x[:, fixed_problem_indices] = lower[:, fixed_problem_indices]
            self.value[fixed_problem_indices] = np.fmax(
                self.derivatives(lower[:, fixed_problem_indices], fixed_problem_indices)[0], -np.inf
            )
        start_points = self.x.copy()
        return maximise(
            self,
            start_points,
            lower,
            upper,
            tolerance=tolerance,
            rounding_error=self.rounding_error,
        )[1]

    def __call__(self, x: Array, problem_indices: Array) -> tuple[Array, Array, Array]:
        """Return the value, gradient and updated curvature at ``x``, and record accepted points."""
        objective_value, gradient, curvature = self.derivatives(x, problem_indices)
        step_from_best, gradient_change = (
            x - self.x[:, problem_indices],
            self.gradient[:, problem_indices] - gradient,
        )
        old_curvature = self.curvature[..., problem_indices]
        predicted_gradient_change = multiply_vector(old_curvature, step_from_best)
        observed_curvature, predicted_curvature = (
            (step_from_best * gradient_change).sum(axis=0),
            (step_from_best * predicted_gradient_change).sum(axis=0),
        )
        updated_curvature = (
            old_curvature
            + gradient_change[:, None] * gradient_change / observed_curvature
            - predicted_gradient_change[:, None] * predicted_gradient_change / predicted_curvature
        )
        # After a long step, or one that met hardly any curvature, the update would mislead.
        is_update_valid = (
            (predicted_curvature > 0)
            & (predicted_curvature < MAX_SQUARED_STEP)
            & (observed_curvature > predicted_curvature / 50)
        )
        curvature = np.where(is_update_valid, updated_curvature, curvature)
        is_accepted = objective_value >= self.value[problem_indices] - self.rounding_error
        is_accepted &= np.isfinite(curvature.sum(axis=(0, 1)))
        for stored_array, trial_array in zip(
            (self.x, self.value, self.gradient, self.curvature),
            (x, objective_value, gradient, curvature),
            strict=True,
        ):
            stored_array[..., problem_indices[is_accepted]] = trial_array[..., is_accepted]
        return objective_value, gradient, curvature
