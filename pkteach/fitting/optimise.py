"""The optimiser: Newton's method within bounds, on many problems at once.

It asks a function for the derivatives, so they may be exact, approximate, or the finite
differences of ``differences.py``.
"""

from collections.abc import Callable
from typing import cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import back_substitute, eliminate, get_diagonal

#: Maps x[coordinate, problem] and the problem indices to the value [problem], the gradient
#: [coordinate, problem] and the curvature [coordinate, coordinate, problem], which is minus the
#: Hessian or an approximation to it. A NaN in any of them marks a point that cannot be used.
Derivatives = Callable[[Array, Array], tuple[Array, Array, Array]]

TOLERANCE = 2e-7
MAX_ITERATIONS = 300
MAX_STEP = 2.0


@np.errstate(all="ignore")
def maximise(
    derivatives: Derivatives,
    start: Array,
    lower: Array,
    upper: Array,
    *,
    tolerance: float = TOLERANCE,
    rounding_error: float = 0.0,
) -> tuple[Array, Array]:
    """Find a local maximum from each start.

    A trial point is accepted if its value is no lower than the last accepted one. Otherwise a
    quarter of the step is tried. The last step, if it is very short, is taken without a trial.

    Args:
        derivatives: called once an iteration, for the problems that are still active. Every point
            lies within the bounds.
        start: [coordinate, problem], in coordinates for which a step of 2 is a long one.
        lower: the lower bounds, in the same shape.
        upper: the upper bounds. Equal bounds fix a coordinate.
        tolerance: a problem is finished when the predicted gain of Newton's step is below this.
        rounding_error: the error of a computed value. A trial may fall short by so much.

    Returns:
        The points reached, and whether each has converged: whether the predicted gain is
        below 25 times the tolerance, which allows for a last gain that rounding hides.

    Examples:
        The maximum of −(x − 3)², with an upper bound of 10 and then of 2:

        >>> def differentiate_parabola(x, problem_indices):
        ...     return -((x[0] - 3) ** 2), -2 * (x - 3), np.full((1, *x.shape), 2.0)
        >>> zeros = np.zeros((1, 2))
        >>> maximise(differentiate_parabola, zeros, lower=zeros, upper=np.array([[10.0, 2.0]]))
        (array([[3., 2.]]), array([ True,  True]))
    """
    solution, is_coordinate_free = np.clip(start, lower, upper), lower < upper
    free_indices = np.flatnonzero(is_coordinate_free.any(axis=1))
    active_indices: Array = np.flatnonzero(is_coordinate_free.any(axis=0))
    x, lower, upper = (
        problem_array[free_indices][:, active_indices] for problem_array in (solution, lower, upper)
    )
    converged, newton_step = np.ones(start.shape[1], dtype=bool), np.zeros_like(x)
    step_fraction, value, gain = np.full((3, active_indices.size), [[1.0], [-np.inf], [np.inf]])
    for _ in range(MAX_ITERATIONS):
        if not active_indices.size:
            break
        trial_points = solution.take(active_indices, axis=1)
        trial_points[free_indices] = trial_coordinates = np.clip(
            x + step_fraction * newton_step, lower, upper
        )
        new_value, gradient, curvature = derivatives(trial_points, active_indices)
        gradient, curvature = gradient[free_indices], curvature[free_indices[:, None], free_indices]
        trial_newton_step, new_gain = _compute_newton_step(
            gradient, curvature, trial_coordinates, lower, upper
        )
        is_accepted = (new_value >= value - rounding_error) & np.isfinite(new_value + new_gain)
        x, newton_step = (
            np.where(is_accepted, trial_coordinates, x),
            np.where(is_accepted, trial_newton_step, newton_step),
        )
        value, gain = np.where(is_accepted, new_value, value), np.where(is_accepted, new_gain, gain)
        step_fraction = np.where(is_accepted, 1.0, step_fraction / 4)
        is_within_tolerance = gain < tolerance
        is_stalled = (
            (step_fraction * gain < 1e-4 * tolerance) | (step_fraction < 1e-12) | np.isinf(value)
        )
        is_finished = is_within_tolerance | is_stalled
        if is_finished.any():
            final_step = newton_step * (
                is_within_tolerance & _is_short_step(newton_step, curvature)
            )
            solution[free_indices[:, None], active_indices] = np.clip(x + final_step, lower, upper)
            converged[active_indices] = gain < 25 * tolerance
            unfinished_positions = np.flatnonzero(~is_finished)
            active_indices, x, lower, upper, newton_step, step_fraction, value, gain = (
                problem_array.take(unfinished_positions, axis=-1)
                for problem_array in (
                    active_indices,
                    x,
                    lower,
                    upper,
                    newton_step,
                    step_fraction,
                    value,
                    gain,
                )
            )
    solution[free_indices[:, None], active_indices], converged[active_indices] = (
        x,
        gain < 25 * tolerance,
    )
    return solution, converged


def _is_short_step(newton_step: Array, curvature: Array) -> Array:
    """Return whether a step stays where the quadratic holds, and so doubles the correct digits.

    A long step with no predicted gain crosses a plateau or follows a narrow ridge.
    """
    return cast(
        Array, (newton_step**2 * np.maximum(np.abs(get_diagonal(curvature)), 1) < 1e-3).all(axis=0)
    )


def _compute_newton_step(
    gradient: Array,
    curvature: Array,
    current_points: Array,
    lower_bounds: Array,
    upper_bounds: Array,
) -> tuple[Array, Array]:
    """Return the step, truncated at the first bound, and its predicted gain without bounds."""
    at_lower, at_upper = current_points <= lower_bounds, current_points >= upper_bounds
    is_coordinate_fixed = (at_lower & (gradient <= 0)) | (at_upper & (gradient >= 0))
    newton_step = _solve_newton_system(gradient, curvature, ~is_coordinate_fixed)
    predicted_gain = (gradient * newton_step).sum(axis=0) / 2
    while (points_outward := (at_lower & (newton_step < 0)) | (at_upper & (newton_step > 0))).any():
        is_coordinate_fixed |= points_outward
        newton_step = _solve_newton_system(gradient, curvature, ~is_coordinate_fixed)
    fraction_to_bound = np.where(
        newton_step > 0, upper_bounds - current_points, current_points - lower_bounds
    ) / np.abs(newton_step)
    # Slightly past the bound, so that clipping lands exactly on it.
    return newton_step * np.fmin.reduce(
        fraction_to_bound * (1 + 1e-9), axis=0, initial=1.0
    ), predicted_gain


def _solve_newton_system(gradient: Array, curvature: Array, is_free: Array) -> Array:
    free_curvature, free_gradient = curvature * (is_free[:, None] & is_free), gradient * is_free
    eliminate(free_curvature, free_gradient, MAX_STEP)
    return back_substitute(free_curvature, free_gradient)
