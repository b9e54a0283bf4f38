"""For each restart of the population search, a study whose fit is wrong without it."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.rivals import Population

TIMES = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]
STUDIES = {
    "close rates": (24, Population(), pk.Oral(ka=0.3)),
    "flip-flop": (12, Population(), pk.Oral(k=0.5, ka=0.15)),
    "varied": (8, Population(cv_cl=0.7, cv_v=0.4, cv_ka=1.3, r2=0.04), pk.Oral(ka=0.6)),
    "noisy": (12, Population(sigma2=0.01), pk.Oral(ka=0.4)),
}


def simulate_study(name, replicate):
    subject_count, truth, curve = STUDIES[name]
    design = pk.Design(TIMES, subject_count)
    y = pk.draw(design, truth, 60, curve=curve, rng=1).y[replicate]
    return pk.Dataset(subject=design.subject, time=design.time, y=y, dose=100)


def fit_both_candidates(data):
    return pk.compare(data, mean="oral", candidates=pk.POPULATION_CANDIDATES).fits.values()


def is_absorption_faster(fit):
    return fit.curve.parameters["ka"] > fit.curve.parameters["k"]


def test_fit_selects_higher_mode_of_each_subject():
    fit = pk.fit(simulate_study("close rates", 27), "pop_ode", mean="oral")
    assert fit.loglik > 54  # one search alone stops 2.8 lower


def test_evaluation_on_new_subjects_selects_higher_modes():
    data = simulate_study("varied", 45)
    fit = pk.fit(data, "pop_ode", mean="oral")
    evaluated_fits = fit.batch.evaluate_on_subjects(data.design, data.y[None], None)
    assert evaluated_fits.loglik[0] == pytest.approx(fit.loglik, abs=0.02)


@pytest.mark.parametrize(
    ("name", "replicate"), [("close rates", 2), ("varied", 11)], ids=["once", "twice"]
)
def test_stalled_search_restarts_and_converges(name, replicate):
    assert all(fit.converged for fit in fit_both_candidates(simulate_study(name, replicate)))


def test_flipped_branch_is_selected_when_clearly_better():
    assert not is_absorption_faster(pk.fit(simulate_study("flip-flop", 38), "pop_ode", mean="oral"))


def test_branch_without_process_noise_is_preferred():
    ode_fit, sde_fit = fit_both_candidates(simulate_study("flip-flop", 17))
    assert not is_absorption_faster(ode_fit)
    assert 2 * (sde_fit.loglik - ode_fit.loglik) < 2.71


def test_process_noise_does_not_cause_branch_flip():
    assert is_absorption_faster(pk.fit(simulate_study("noisy", 17), "pop_sde", mean="oral"))


def test_mode_change_is_not_attributed_to_process_noise():
    ode, sde = fit_both_candidates(simulate_study("close rates", 22))
    assert 2 * (sde.loglik - ode.loglik) < 2.71  # 9.7 more, if the smaller model is not refitted


def test_restart_without_additive_error_reaches_nested_maximum():
    """Two compartments after an oral dose, fitted as one."""
    design = pk.Design(TIMES, 24)
    rng, t = np.random.default_rng(1), np.array(TIMES)
    standard_random_effects = rng.standard_normal((3, 100, 24, 1))[:, :8]
    cl, v, ka = (
        2 * np.exp(0.3 * standard_random_effects[0]),
        10 * np.exp(0.2 * standard_random_effects[1]),
        1.5 * np.exp(0.5 * standard_random_effects[2]),
    )
    rate_sum, rate_product = (cl + 2) / v + 0.2, 0.2 * cl / v
    fast_phase_rate, slow_phase_rate = (
        (rate_sum + sign * np.sqrt(rate_sum**2 - 4 * rate_product)) / 2 for sign in (1, -1)
    )
    concentrations = sum(
        (rate - 0.2)
        / (rate - other_rate)
        * ka
        / (ka - rate)
        * (np.exp(-rate * t) - np.exp(-ka * t))
        for rate, other_rate in (
            (fast_phase_rate, slow_phase_rate),
            (slow_phase_rate, fast_phase_rate),
        )
    )
    y = (np.log(100 * concentrations / v) + rng.normal(0, 0.1, concentrations.shape)).reshape(8, -1)
    for row in y:
        data = pk.Dataset(subject=design.subject, time=design.time, y=row, dose=100)
        full_fit, restricted_fit = (
            pk.fit(data, "pop_sde", mean="oral", without=omitted_components)
            for omitted_components in ((), "a2")
        )
        assert full_fit.loglik > restricted_fit.loglik - 0.01
