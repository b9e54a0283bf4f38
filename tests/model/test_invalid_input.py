"""The model and its procedures reject invalid input with a message that names the cause."""

import numpy as np
import pytest

import pkteach as pk
from pkteach import schedules

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
DESIGN = pk.Design([1, 2, 4, 8], 6)
DATA = pk.simulate(DESIGN, TRUTH, rng=1)
DESIGN_WITHOUT_DOSE = pk.Design([1, 2], 3, dose=None)
THREE_TIME_DATA = pk.simulate(pk.Design([1, 2, 4], 6), TRUTH, rng=1)
DUPLICATE_TIME_DATA = pk.simulate(pk.Design([1, 1, 4], 6), TRUTH, rng=1)
ERROR_FREE_DATA = pk.simulate(DUPLICATE_TIME_DATA.design, pk.Variances(sigma2=0.02), rng=1)
TWO_SUBJECT_DATA = pk.simulate(pk.Design([1, 2, 4, 8], 2), TRUTH, rng=1)
ONE_SUBJECT_DATA = pk.simulate(pk.Design([1, 2, 4, 8], 1), TRUTH, rng=1)
STAGGERED_DATA = pk.simulate(pk.Design([[1, 2], [2, 3]]), TRUTH, rng=1)


def fit_curve(mean):
    return pk.fit(DATA, "ode", mean=mean).curve


def compare_held_out(data, **options):
    return pk.compare(data, mean="linear", criterion="heldout", **options)


INVALID_CALLS_BY_MESSAGE = {
    "n_subjects is 3, but times has 2": lambda: pk.Design([[1], [2]], 3),
    "a flat list": lambda: pk.Design([[1, 2], []]),
    "tau2 must be a single number": lambda: pk.Variances(tau2=[1, 2]),
    "must be flat lists": lambda: pk.Dataset(subject=[[1, 2]], time=[[1, 2]], y=[[1, 2]]),
    "from -1 to 1": lambda: pk.rivals.CorrelatedErrors(correlation=-1.5),
    "all of var_d, var_z1, t1 and t2": lambda: pk.moment_estimates(var_d=1, var_z1=1, t1=1),
    "tau2 cannot be varied": lambda: schedules.rate_curve(
        DESIGN, pk.rivals.Population(), over="tau2", values=[5]
    ),
    "every slot must lie": lambda: schedules.best_schedule(
        TRUTH, budget=40, window=(1, 9), slots=[0.5, 2, 8]
    ),
    "truth must be": lambda: pk.simulate(DESIGN, 0.04),
    "a curve must be a function": lambda: pk.simulate(DESIGN, TRUTH, curve="oral"),
    "depends on the dose": lambda: pk.simulate(DESIGN_WITHOUT_DOSE, TRUTH),
    "not both": lambda: pk.moment_estimates(DATA, var_d=1),
    "all of var_d": lambda: pk.moment_estimates(var_d=1, t1=1, t2=2),
    "several samples at t = 1": lambda: pk.moment_estimates(DUPLICATE_TIME_DATA),
    "fewer than two subjects": lambda: pk.moment_estimates(STAGGERED_DATA, t1=1, t2=2),
    "a row of 24 samples": lambda: pk.fit_many(DESIGN, DATA.y),
    "24 samples for each": lambda: pk.profile_many(DESIGN, np.ones((2, 5)), "r2"),
    "more than 10,000 samples": lambda: pk.fit_many(
        pk.Design(np.arange(10_001), 1), np.ones((1, 10_001))
    ),
    "at least 4 distinct": lambda: pk.fit(THREE_TIME_DATA, "ode", mean="spline"),
    "at the sampled times only": lambda: fit_curve("saturated")(3, 100),
    "no value at t = 0": lambda: fit_curve("spline")(0, 100),
    "fitted with doses": lambda: fit_curve("linear")(3),
    "needs at least two of them": lambda: compare_held_out(ONE_SUBJECT_DATA, candidates=["ode"]),
    "with fold 1 of 2 held out": lambda: compare_held_out(TWO_SUBJECT_DATA),
    "level must be a proportion": lambda: pk.profile_interval(DATA, "r2", level=95, mean="linear"),
    "reached no maximum": lambda: pk.profile_interval(ERROR_FREE_DATA, "r2", mean="linear"),
    "values cannot be negative": lambda: pk.profile_deviance(DATA, "r2", [-1], mean="linear"),
    "no test: the fit of 'sde'": lambda: pk.bootstrap_lrt(
        ERROR_FREE_DATA, null="ode", alternative="sde", mean="linear"
    ),
    "steps through exactly": lambda: pk.compare(
        DATA, mean="linear", criterion="lrt", candidates=["ode", "sde"]
    ),
    "scenarios is empty": lambda: pk.selection_study(DESIGN, TRUTH, scenarios=[]),
    "needs truth": lambda: pk.selection_study(DESIGN),
    "both zero": lambda: pk.selection_study(DESIGN, pk.Variances(sigma2=0.02)),
    "flat list with at least one": lambda: schedules.rate_curve(
        DESIGN, TRUTH, over="r2", values=[]
    ),
}


@pytest.mark.parametrize("message", INVALID_CALLS_BY_MESSAGE)
def test_invalid_input_raises_input_error_with_cause(message):
    with pytest.raises(pk.InputError, match=message):
        INVALID_CALLS_BY_MESSAGE[message]()
