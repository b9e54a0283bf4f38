"""Each structural model as a curve to simulate from and as a mean to fit."""

import pickle

import numpy as np
import pytest

import pkteach as pk
from pkteach.model.structural import PARAMETERS, STRUCTURAL_MODELS
from pkteach.rivals import Population
from pkteach.schedules import Power, rate_curve

TIMES = [0.3, 0.5, 1, 1.5, 2, 3, 4, 8, 12, 24]
NEW_MEANS = [name for name in STRUCTURAL_MODELS if name not in ("linear", "oral", "biexponential")]


def make_curve(mean):
    return pk.Compartmental(mean, duration=1.5 if "infusion" in mean else None)


@pytest.mark.parametrize("mean", NEW_MEANS)
def test_common_mean_recovers_curve(mean):
    curve = make_curve(mean)
    data = pk.simulate(pk.Design(TIMES, 40), pk.Variances(tau2=1e-3, r2=1e-4), curve=curve, rng=1)
    fit = pk.fit(data, "me_ode", mean=mean)
    assert fit.curve.parameters == pytest.approx(curve.parameters, rel=0.1)
    assert fit.curve(TIMES, 100) == pytest.approx(curve(TIMES, 100), abs=0.02)


@pytest.mark.parametrize("mean", NEW_MEANS)
def test_population_fit_recovers_typical_parameters(mean):
    truth = Population(cv_lag=0.1, r2=0.002)
    data = pk.simulate(pk.Design(TIMES, 16), truth, curve=make_curve(mean), rng=1)
    fit = pk.fit(data, "pop_ode", mean=mean)
    for name in STRUCTURAL_MODELS[mean].parameter_names:
        assert fit.parameters[name].lower / 1.1 < PARAMETERS[name].default
        assert fit.parameters[name].upper * 1.1 > PARAMETERS[name].default


def test_each_subject_has_their_own_infusion_duration():
    design = pk.Design(TIMES, 12, duration=[0, 1, 4] * 4)
    data = pk.simulate(design, Population(r2=0.002), curve=pk.Compartmental("infusion"), rng=1)
    result = pk.compare(data, population=True)
    fit = result.fits["pop_ode"]
    assert (fit.mean, result.mean) == ("infusion", "saturated")
    assert fit.variances.r2 == pytest.approx(0.002, rel=0.4)
    assert fit.individual_curve(2)(TIMES, 100) == pytest.approx(fit.individual_predictions[20:30])
    with pytest.raises(pk.InputError, match="durations differ"):
        pk.fit(data, "me_ode", mean="infusion")


def test_planning_takes_duration_from_curve():
    goal = Power(curve=make_curve("infusion"))
    options = {"over": "sigma2", "values": [0, 0.05], "replicates": 20, "rng": 1}
    null_rate, power = rate_curve(pk.Design(TIMES, 12), Population(), goal=goal, **options).rates
    assert null_rate <= 0.2
    assert power >= 0.9


def test_curve_is_zero_at_dose_and_can_be_pickled():
    curve = pickle.loads(pickle.dumps(pk.Compartmental("oral_2cpt", ka=2)))
    assert curve == pk.Compartmental("oral_2cpt", ka=2)
    assert curve(0, 100) == -np.inf


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.Compartmental("oral", lag=1), "a parameter of 'oral'"),
        (lambda: pk.Compartmental("oral", duration=1), "for an infusion"),
        (lambda: pk.Compartmental("transit", mtt=0), "mtt"),
        (lambda: pk.Compartmental("infusion")(1, 100), "add duration="),
        (lambda: pk.selection_study(pk.Design(TIMES, 300_000), Population()), "at most 2,000,000"),
    ],
)
def test_invalid_input_is_rejected(call, message):
    with pytest.raises(pk.InputError, match=message):
        call()


def test_fitted_curve_and_fitter_can_be_sent_to_a_worker_process():
    data = pk.simulate(pk.Design(TIMES, 6), Population(), curve=make_curve("transit"), rng=1)
    fit = pk.fit(data, "pop_ode", mean="transit")
    curve, fitter = pickle.loads(pickle.dumps((fit.curve, fit.fitter)))
    assert curve(TIMES, 100) == pytest.approx(fit.curve(TIMES, 100))
    assert fitter.mean.model is STRUCTURAL_MODELS["transit"]
