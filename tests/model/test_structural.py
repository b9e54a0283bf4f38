"""The structural models against numerical integration and the complex step."""

import numpy as np
import pytest
from scipy import integrate, special

from pkteach.model.inputs import LAG_SMOOTHING
from pkteach.model.special import compute_log_gamma, compute_log_kummer
from pkteach.model.structural import PARAMETERS, STRUCTURAL_MODELS

TIMES = np.array([0.1, 0.25, 0.5, 1, 2, 2.5, 4, 8, 24])
DURATION = 2.0
MODELS = pytest.mark.parametrize("model", STRUCTURAL_MODELS.values(), ids=STRUCTURAL_MODELS)


def draw_log_parameters(model, count, sd=0.7):
    defaults = np.log([PARAMETERS[name].default for name in model.parameter_names])
    return defaults + sd * np.random.default_rng(1).standard_normal((count, defaults.size))


def smooth_lag(t, lag):
    width = LAG_SMOOTHING * lag
    return t - lag + width * np.log(1 + np.exp((lag - t) / width))


def integrate_compartments(model, phi, times):
    """Solve the differential equations of the central and peripheral amounts."""
    p = {"q": 0, "v2": 1} | dict(zip(model.parameter_names, np.exp(phi), strict=True))

    def compute_input_rate(t):
        if "ka" in p:
            return p["ka"] * np.exp(-p["ka"] * t)
        if "mtt" in p:
            shape = p["transits"] + 1
            rate = shape / p["mtt"]
            return rate**shape * t ** (shape - 1) * np.exp(-rate * t) / special.gamma(shape)
        return (t < DURATION) / DURATION if model.input.needs_duration else 0

    def compute_derivatives(t, amounts):
        flow = p["q"] * (amounts[0] / p["v"] - amounts[1] / p["v2"])
        return [compute_input_rate(t) - p["cl"] * amounts[0] / p["v"] - flow, flow]

    start = [float(model.input.label == "bolus"), 0]
    solution = integrate.solve_ivp(
        compute_derivatives, (0, times[-1]), start, "DOP853", times, rtol=1e-10, atol=1e-16
    )
    return solution.y[0] / p["v"]


@MODELS
def test_curve_matches_integrated_differential_equations(model):
    for phi in draw_log_parameters(model, 3, sd=0.5):
        times = smooth_lag(TIMES, np.exp(phi[-1])) if "lag" in model.parameter_names else TIMES
        actual = np.exp(model.evaluate_log_curve(TIMES, phi, DURATION)[0])
        assert actual == pytest.approx(integrate_compartments(model, phi, times), rel=1e-6)


@pytest.mark.parametrize("name", ["oral_lag", "oral_lag_2cpt"])
def test_smoothed_lag_matches_sharp_lag_from_twice_the_lag(name):
    model = STRUCTURAL_MODELS[name]
    (phi,) = draw_log_parameters(model, 1, sd=0)
    lag = np.exp(phi[-1])
    times = TIMES[2 * lag <= TIMES]
    actual = np.exp(model.evaluate_log_curve(times, phi)[0])
    assert actual == pytest.approx(integrate_compartments(model, phi, times - lag), rel=1e-3)


def compute_complex_log_curve(model, phi):
    """Convolve by tanh-sinh quadrature, which is analytic in φ and has no case for ka = k."""
    p = dict(zip(model.parameter_names, np.exp(phi), strict=True))
    k = p["cl"] / p["v"]
    phases = [(1, k)]
    if "q" in p:
        k21 = p["q"] / p["v2"]
        total = k + p["q"] / p["v"] + k21
        alpha, beta = (total + np.array([1, -1]) * np.sqrt(total**2 - 4 * k * k21)) / 2
        phases = [((alpha - k21) / (alpha - beta), alpha), ((k21 - beta) / (alpha - beta), beta)]

    def compute_impulse_response(t):
        return sum(weight * np.exp(-rate * t) for weight, rate in phases) / p["v"]

    if model.input.label == "bolus":
        return np.log(compute_impulse_response(TIMES))
    t = smooth_lag(TIMES, p["lag"]) if "lag" in p else TIMES
    end = np.minimum(t, DURATION) if model.input.needs_duration else t
    z = np.linspace(-3.2, 3.2, 1281)[:, None]
    u = special.expit(np.pi * np.sinh(z))
    s, weights = end * u, end * u * (1 - u) * np.pi * np.cosh(z) * (z[1] - z[0])
    if "ka" in p:
        density = p["ka"] * np.exp(-p["ka"] * s)
    elif "mtt" in p:
        shape = p["transits"] + 1
        rate = shape / p["mtt"]
        density = np.exp(shape * np.log(rate * s) - rate * s - special.loggamma(shape)) / s
    else:
        density = 1 / DURATION
    return np.log((weights * density * compute_impulse_response(t - s)).sum(axis=0))


def assert_matches_complex_step(model, phi):
    log_curve, jacobian = model.evaluate_log_curve(TIMES, phi, DURATION)
    expected = np.array(
        [compute_complex_log_curve(model, phi + 1e-9j * step) for step in np.eye(phi.size)]
    )
    assert log_curve == pytest.approx(expected[0].real, abs=1e-7)
    assert jacobian == pytest.approx(expected.imag / 1e-9, rel=1e-5, abs=1e-6)


@MODELS
def test_jacobian_matches_complex_step(model):
    for phi in draw_log_parameters(model, 12):
        assert_matches_complex_step(model, phi)


@pytest.mark.parametrize("name", ["oral", "oral_lag", "oral_2cpt", "oral_lag_2cpt"])
@pytest.mark.parametrize("offset", [0, 1e-12, -1e-7, 1e-3])
def test_jacobian_is_exact_where_ka_equals_a_disposition_rate(name, offset):
    model = STRUCTURAL_MODELS[name]
    (phi,) = draw_log_parameters(model, 1, sd=0)
    for phase in model.split_parameters(phi)[0]:
        phi[model.parameter_names.index("ka")] = np.log(phase.rate) + offset
        assert_matches_complex_step(model, phi)


@MODELS
def test_join_parameters_inverts_split_parameters(model):
    phi = draw_log_parameters(model, 20).T
    assert model.join_parameters(*model.split_parameters(phi)) == pytest.approx(phi)


@pytest.mark.parametrize("name", ["oral", "oral_lag", "oral_2cpt", "oral_lag_2cpt"])
def test_swap_rates_preserves_curve_and_clearance(name):
    model = STRUCTURAL_MODELS[name]
    phi = draw_log_parameters(model, 20).T
    swapped = model.swap_rates(phi)
    exists = np.isfinite(swapped).all(axis=0)
    phi, swapped = phi[:, exists], swapped[:, exists]
    assert exists.sum() > 10
    assert (np.abs(swapped[1] - phi[1]) > 1e-3).all()
    assert swapped[0] == pytest.approx(phi[0])
    expected, actual = (model.evaluate_log_curve(TIMES[:, None], x)[0] for x in (phi, swapped))
    assert actual == pytest.approx(expected)


def test_infusion_of_zero_duration_is_a_bolus():
    phi, times = np.log([2, 10]), np.r_[0, TIMES]
    infusion = STRUCTURAL_MODELS["infusion"].evaluate_log_curve(times, phi, 0.0)
    bolus = STRUCTURAL_MODELS["linear"].evaluate_log_curve(times, phi)
    assert np.vstack(infusion) == pytest.approx(np.vstack(bolus))


@pytest.mark.parametrize("a", [1, 1.3, 4, 25, 201])
def test_special_functions_match_scipy(a):
    x = np.r_[-np.geomspace(1e-3, 300, 60), 0, np.geomspace(1e-3, 500, 120)]
    log_kummer = compute_log_kummer(np.array(float(a)), x)[0]
    assert log_kummer == pytest.approx(np.log(special.hyp1f1(1, a + 1, x)), abs=1e-7)
    expected = special.gammaln(a), special.digamma(a)
    assert compute_log_gamma(np.array(float(a))) == pytest.approx(expected, abs=1e-10)
