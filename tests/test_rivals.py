"""Each rival's simulated mean and covariance match those that its definition implies."""

import pickle

import numpy as np
import pytest

import pkteach as pk
from pkteach.rivals import (
    RIVALS,
    CorrelatedErrors,
    MisspecifiedKinetics,
    OrnsteinUhlenbeck,
    RandomSlope,
    TimeVaryingCovariate,
)

BASE = pk.Variances(tau2=0.02, sigma2=0.003, r2=0.04)
DESIGN = pk.Design([[0, 1, 1, 5], [3], [0.5, 2, 4, 9, 12]], dose=[100, 50, 80])
T, S = DESIGN.time, DESIGN.time[:, None]
INDEX_LAGS = np.abs(np.arange(T.size) - np.arange(T.size)[:, None])
ONSETS = (np.arange(4000) + 0.5) * 6 / 4000
EXPOSURE = np.maximum(S - ONSETS, 0)
COVARIATE_MEAN_SHIFT = -0.1 * 0.3 * EXPOSURE.mean(axis=1)

# A rival, and what it adds to the mean and to the covariance.
CASES = [
    (RandomSlope(sd=0.04, base=BASE), 0, 0.04**2 * S * T),
    (
        TimeVaryingCovariate(change=0.1, share=0.3, window=6, base=BASE),
        COVARIATE_MEAN_SHIFT,
        0.1**2 * 0.3 * EXPOSURE @ EXPOSURE.T / ONSETS.size
        - np.outer(COVARIATE_MEAN_SHIFT, COVARIATE_MEAN_SHIFT),
    ),
    (
        MisspecifiedKinetics(excess=3, rate=1, base=BASE),
        pk.Biexponential(a1=0.3, k1=1.2, a2=0.1, k2=0.2)(T, 1) - pk.Bolus()(T, 1),
        0,
    ),
    (
        CorrelatedErrors(correlation=-0.7, base=BASE),
        0,
        0.04 * (-0.7) ** INDEX_LAGS * (INDEX_LAGS > 0),
    ),
    (
        OrnsteinUhlenbeck(sigma2=0.1, rate=0.4, base=BASE),
        0,
        0.1 / 0.8 * (np.exp(-0.4 * np.abs(S - T)) - np.exp(-0.4 * (S + T))),
    ),
    (OrnsteinUhlenbeck(sigma2=0.1, rate=0, base=BASE), 0, 0.1 * np.minimum(S, T)),
]


@pytest.mark.parametrize(
    ("rival", "mean_shift", "added_covariance"), CASES, ids=[c[0].label for c in CASES]
)
def test_simulated_moments_match_theory(rival, mean_shift, added_covariance):
    replicate_count = 100_000
    y = pk.draw(DESIGN, rival, replicate_count, rng=1).y
    expected_covariance = (BASE.matrix(T) + added_covariance) * (
        DESIGN.subject == DESIGN.subject[:, None]
    )
    expected_sds = np.sqrt(np.diag(expected_covariance))
    assert (
        np.abs(y.mean(axis=0) - pk.Bolus()(T, DESIGN.row_dose) - mean_shift)
        < 4 * expected_sds / replicate_count**0.5
    ).all()
    assert (
        np.abs(np.cov(y.T) - expected_covariance)
        < 6 * np.outer(expected_sds, expected_sds) / replicate_count**0.5
    ).all()


@pytest.mark.parametrize("rival", RIVALS, ids=lambda rival: rival.label)
def test_zero_strength_reproduces_base_model(rival):
    zero_strength_rival = type(rival)(**{next(iter(rival.parameter_bounds)): 0}, base=BASE)
    assert pk.simulate(DESIGN, zero_strength_rival, rng=3).y == pytest.approx(
        pk.simulate(DESIGN, BASE, rng=3).y
    )


def test_rivals_are_picklable_study_scenarios():
    unpickled_rivals = pickle.loads(pickle.dumps(RIVALS))
    design = pk.Design([0.5, 1, 2, 4, 8, 12], 24)
    study = pk.selection_study(
        design, scenarios=unpickled_rivals, mean="linear", replicates=200, rng=1
    )
    assert unpickled_rivals == RIVALS
    assert study.scenarios == tuple(rival.label for rival in RIVALS)
    selected_candidates = [
        study.candidates[modal_candidate_index]
        for modal_candidate_index in study.frequencies.argmax(axis=1)
    ]
    assert selected_candidates == ["me_sde", "me_sde", "me_ode", "me_sde", "me_sde"]


@pytest.mark.parametrize(
    ("rival", "name", "value"),
    [
        (RandomSlope, "sd", -1),
        (RandomSlope, "sd", [0.1, 0.2]),
        (RandomSlope, "base", 0.04),
        (TimeVaryingCovariate, "share", 50),
        (CorrelatedErrors, "correlation", 1.2),
        (OrnsteinUhlenbeck, "rate", float("nan")),
        (MisspecifiedKinetics, "excess", "large"),
    ],
)
def test_invalid_parameter_is_named_in_error(rival, name, value):
    with pytest.raises(pk.InputError, match=name):
        rival(**{name: value})
