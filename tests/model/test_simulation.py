import numpy as np
import pytest
from scipy.integrate import solve_ivp

import pkteach as pk
from tests import dense

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)


@pytest.mark.parametrize(
    "truth", [TRUTH, pk.Variances(tau2=0.1, slope2=0.01, covariance=-0.02, r2=0.01)]
)
def test_draws_match_model_covariance(truth):
    design = pk.Design([[0, 1, 1, 5], [2], [8, 3]])
    y = pk.draw(design, truth, 200_000, rng=1).y
    expected = dense.build_covariance(design, **vars(truth))
    covariance_standard_errors = np.sqrt(
        (np.outer(expected.diagonal(), expected.diagonal()) + expected**2) / len(y)
    )
    assert (np.abs(np.cov(y.T) - expected) < 4.5 * covariance_standard_errors).all()
    assert y.mean(axis=0) == pytest.approx(np.log(10) - 0.2 * design.time, abs=0.008)
    assert truth.matrix([0, 1, 1, 5]) == pytest.approx(expected[:4, :4])


def test_simulated_terms_sum_to_y_and_are_reproducible():
    design = pk.Design([0, 1, 2], 12)
    data = pk.simulate(design, TRUTH, rng=1)
    assert data.y == pytest.approx(sum(data.draws))
    assert (np.ptp(data.draws.effect.reshape(12, 3), axis=1) == 0).all()
    assert (data.draws.process[data.time == 0] == 0).all()
    assert (pk.simulate(design, TRUTH, rng=np.random.default_rng(1)).y == data.y).all()
    assert (pk.simulate(design, TRUTH, rng=2).y != data.y).all()


@pytest.mark.parametrize("ka", [1.5, 0.2, 0.05])
def test_oral_curve_matches_ode_solution(ka):
    t = np.array([0.5, 2, 9])
    amounts = solve_ivp(
        lambda _, a: [-ka * a[0], ka * a[0] - 0.2 * a[1]],
        [0, 9],
        [50, 0],
        t_eval=t,
        rtol=1e-10,
        atol=1e-12,
    )
    assert np.exp(pk.Oral(volume=7, k=0.2, ka=ka)(t, 50)) == pytest.approx(amounts.y[1] / 7)


@pytest.mark.parametrize("curve", [lambda t: np.log(100) - t, lambda t, d: np.log(d) - t])
def test_simulate_accepts_any_callable_curve(curve):
    data = pk.simulate(pk.Design([1, 2], 1), pk.Variances(), curve=curve)
    assert data.y == pytest.approx(np.log(100) - np.array([1, 2]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.Variances(tau2=-0.1), "tau2 cannot be negative"),
        (lambda: pk.Variances(r2=np.nan), "r2 must be finite, but is NaN"),
        (lambda: pk.Variances(tau2=1, slope2=1, covariance=2), "correlation"),
        (lambda: pk.Design([-1, 2], 5), "times cannot be negative"),
        (lambda: pk.Design([], 5), "at least one sampling time"),
        (lambda: pk.Design([1, 2], 2.5), "whole number"),
        (lambda: pk.Design([1, 2], 10**9), "n_subjects must be from 1 to"),
        (lambda: pk.Design([1, 2], 3, dose=[1, 2]), "2 doses for 3 subjects"),
        (lambda: pk.Dataset(subject=[1, 1], time=[1, 2], y=[1]), "y has 1"),
        (lambda: pk.Dataset(subject=[1, 1], time=[1, 2], y=[1, np.nan]), "NaN at position 1"),
        (lambda: pk.Dataset(subject=["a", None], time=[1, 2], y=[1, 2]), "subject is missing"),
        (lambda: pk.Dataset(subject=[1, 1], time=[1, 2], y=[1, 2], dose=[1, 2]), "several doses"),
        (lambda: pk.simulate(pk.Design([0, 1], 2), TRUTH, curve=pk.Oral()), "at t = 0"),
        (lambda: pk.simulate(pk.Design([0, 1], 2), TRUTH, rng=-1), "rng must be"),
    ],
)
def test_invalid_input_raises_input_error_with_cause(call, message):
    with pytest.raises(pk.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (TRUTH, [2.342266125, 1.226393536, 2.44636533]),
        (pk.Variances(r2=0.04), [2.191860007, 1.395194446, 2.018808714]),
        (
            pk.Variances(tau2=0.09, slope2=0.01, covariance=-0.02, r2=0.04),
            [2.324074351, 1.685536347, 1.904084739],
        ),
    ],
)
def test_seeded_data_match_released_values(truth, expected):
    assert pk.simulate(pk.Design([[1, 4], [2]]), truth, rng=1).y == pytest.approx(expected)


def test_select_treats_zeros_and_ones_as_boolean_mask():
    data = pk.Dataset(subject=[1, 1, 2], time=[1, 2, 1], y=[3.0, 2.0, 1.0])
    assert data.select([0, 1, 1]).y.tolist() == data.select([0, 1.0, 1]).y.tolist() == [2, 1]


def test_time_only_curve_may_accept_variadic_keywords():
    data = pk.simulate(pk.Design([1, 2], 1), pk.Variances(), curve=lambda t, **options: -t)
    assert data.y.tolist() == [-1, -2]
