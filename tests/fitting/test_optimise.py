"""The optimiser, with exact, approximate and numerical derivatives."""

import numpy as np
import pytest
from scipy import optimize

from pkteach.fitting.differences import FiniteDifferences, maximise_by_differences
from pkteach.fitting.optimise import maximise


def differentiate_rosenbrock(x, problem_indices):
    hessians = np.stack([optimize.rosen_hess(point) for point in x.T], axis=-1)
    return -optimize.rosen(x), -optimize.rosen_der(x), hessians


def make_bounded_problem(start, low, high):
    return start, np.full(start.shape, float(low)), np.full(start.shape, float(high))


def test_exact_and_numerical_derivatives_maximise_rosenbrock():
    problem = make_bounded_problem(np.random.default_rng(0).uniform(-2, 2, (2, 20)), -5, 5)
    numerical_result = maximise_by_differences(
        lambda maximisers, _: -optimize.rosen(maximisers), *problem, n_terms=1
    )
    for maximisers, converged in maximise(differentiate_rosenbrock, *problem), numerical_result:
        assert converged.all()
        assert maximisers == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("curvature_factor", [0.3, 1, 3])
def test_bounded_maximum_matches_least_squares_with_inexact_curvature(curvature_factor):
    rng = np.random.default_rng(1)
    regressor_matrix, response_matrix = rng.standard_normal((30, 12)), rng.standard_normal((30, 25))
    start, lower, upper = make_bounded_problem(np.full((12, 25), 0.1), 0, 0.3)

    def compute_derivatives(coefficients, problem_indices):
        assert ((coefficients >= 0) & (coefficients <= 0.3)).all()
        residuals = response_matrix[:, problem_indices] - regressor_matrix @ coefficients
        return (
            -(residuals**2).sum(axis=0) / 2,
            regressor_matrix.T @ residuals,
            np.dstack(
                [curvature_factor * regressor_matrix.T @ regressor_matrix] * problem_indices.size
            ),
        )

    coefficients, converged = maximise(compute_derivatives, start, lower, upper, tolerance=1e-10)
    expected = np.array(
        [
            optimize.lsq_linear(regressor_matrix, response, (0, 0.3), "bvls").x
            for response in response_matrix.T
        ]
    ).T
    assert converged.all()
    assert coefficients == pytest.approx(expected, abs=1e-4)
    assert ((coefficients == 0) == (expected < 1e-12)).all()


def differentiate_log_minus_linear(x, problem_indices):
    return np.log(x[0]) - 10 * x[0], 1 / x - 10, 1 / x[None] ** 2


def test_nan_trial_backtracks_and_nan_start_does_not_converge():
    final_points, converged = maximise(
        differentiate_log_minus_linear, *make_bounded_problem(np.array([[0.9, -1.0]]), -5, 5)
    )
    assert final_points[0] == pytest.approx([0.1, -1], abs=1e-6)
    assert converged.tolist() == [True, False]


def test_inconsistent_gradient_does_not_converge():
    def compute_wrong_gradient(final_points, problem_indices):
        return (
            -(final_points[0] ** 2),
            np.ones_like(final_points),
            np.ones((1, *final_points.shape)),
        )

    final_points, converged = maximise(
        compute_wrong_gradient, *make_bounded_problem(np.zeros((1, 1)), -5, 5)
    )
    assert final_points.item() == 0
    assert not converged.item()


def test_looser_tolerance_takes_fewer_iterations():
    def count_iterations(tolerance):
        calls = []
        problem = make_bounded_problem(np.array([[0.001]]), 0, 5)
        maximise(
            lambda x, k: calls.append(k) or differentiate_log_minus_linear(x, k),
            *problem,
            tolerance=tolerance,
        )
        return len(calls)

    assert count_iterations(1e-2) < count_iterations(1e-12) < 20


def test_equal_bounds_fix_a_coordinate():
    start = np.array([[0.5, 2.0], [0.0, 3.0]])
    half_width = np.array([[0, 0], [9, 0]])
    lower, upper = start - half_width, start + half_width
    maximisers, converged = maximise(differentiate_rosenbrock, start, lower, upper)
    assert maximisers == pytest.approx(np.array([[0.5, 2], [0.25, 3]]))
    assert converged.all()


@pytest.mark.parametrize("scale", [1, 1e6])
def test_difference_widths_adapt_to_scale(scale):
    x = np.array([[0.3], [7.0], [-0.4]]) / scale
    is_free_coordinate = np.array([[True], [False], [True]])
    finite_differences = FiniteDifferences(
        lambda x, _: -optimize.rosen(scale * x[::2]), is_free_coordinate, 100
    )
    objective_value, gradient, curvature = finite_differences(x, np.arange(1))
    expected = differentiate_rosenbrock(scale * x[::2], None)
    assert objective_value == expected[0]
    assert gradient[::2] == pytest.approx(scale * expected[1], rel=1e-5)
    assert curvature[::2, ::2] == pytest.approx(scale**2 * expected[2], rel=1e-4)
    assert not gradient[1].any()
