"""Data without process noise that resemble it, and what a fit cannot determine."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import linalg

import pkteach as pk
from pkteach.diagnostics import diagnose
from pkteach.fitting.population.influence import compute_deletion_residuals
from pkteach.inference.process_noise import run_process_noise_test
from pkteach.inference.screening import screen_dataset
from pkteach.rivals import Population

TIMES = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]
DESIGN = pk.Design(TIMES, 24)


def simulate(curve=None, design=DESIGN, seed=2, **truth):
    return pk.simulate(design, Population(**truth), curve=curve or pk.Bolus(), rng=seed)


def compute_unscreened_pvalue(data, mean="linear"):
    fits = pk.fit_many(data.design, data.y[None], candidates=pk.POPULATION_CANDIDATES, mean=mean)
    return pk.chi2_tail(2 * (fits["pop_sde"].loglik - fits["pop_ode"].loglik).item(), 1) / 2


@pytest.mark.parametrize("mean", ["oral_lag", "transit", "oral_2cpt", "infusion_2cpt"])
def test_selection_finds_true_curve(mean):
    curve = pk.Compartmental(mean, duration=2 if "infusion" in mean else None)
    test = run_process_noise_test(simulate(curve, pk.Design(TIMES, 12), lloq=0.02))
    assert test.mean == mean
    assert test.pvalue >= 0.05


def test_all_candidates_share_the_curve_without_a_second_statement():
    result = pk.compare(simulate(pk.Oral()))
    assert {fit.mean for fit in result.fits.values()} == {"oral"}
    assert not result.notes


def test_intravenous_route_excludes_absorption():
    data = replace(simulate(pk.Oral(), pk.Design(TIMES, 8)), route="iv")
    test = run_process_noise_test(data)
    assert test.mean in ("linear", "biexponential")
    assert "below the fitted curves at t = 0.25" in test.reason
    assert "give its duration" in test.reason
    with pytest.raises(pk.InputError, match="route is 'iv'"):
        pk.fit(data, "pop_ode", mean="oral")


def test_oral_route_gives_apparent_parameters_without_absorption():
    text = " ".join(repr(pk.fit(replace(simulate(), route="oral"), "pop_ode")).split())
    assert "CL/F" in text
    assert "Absorption was not seen" in text


def test_claim_that_rests_on_outliers_is_withdrawn():
    data = simulate()
    is_outlier = np.isin(data.subject, [3, 7]) & (data.time == 12)
    data = replace(
        data, y=data.y + np.log(4) * (is_outlier | (data.subject == 9) & (data.time == 24))
    )
    test = run_process_noise_test(data)
    assert compute_unscreened_pvalue(data) < 0.05 <= test.pvalue
    assert all(f"subject {subject} at t = 12" in test.sentence for subject in (3, 7))


def test_claim_that_rests_on_one_subject_is_withdrawn():
    data = simulate()
    data = replace(data, y=data.y + (data.subject == 5) * 0.9 * np.sin(np.pi * data.time / 24))
    test = run_process_noise_test(data)
    assert compute_unscreened_pvalue(data) < 0.05 <= test.pvalue
    assert "subject 5" in test.excluded


def test_deletion_residuals_match_dense_matrix():
    fits = pk.fit(simulate(sigma2=0.02), "pop_sde", mean="linear").batch
    model, is_used = fits.linearise(), np.arange(DESIGN.n_observations) != 4
    rows = np.flatnonzero(is_used[:9])
    times = np.array(TIMES)[rows]
    covariance = model.sigma2 * np.minimum.outer(times, times) + np.diag(model.error[rows, 0])
    covariance += sum(variance * z[rows] * z[rows].T for variance, z in model.effects)
    precision = linalg.inv(covariance)
    expected = precision @ model.residual[rows, 0] / np.sqrt(precision.diagonal())
    actual = compute_deletion_residuals(fits.search.subjects, model, is_used)
    assert actual[rows] == pytest.approx(expected)


def test_duplicate_assays_are_averaged():
    data = simulate(design=pk.Design(TIMES, 12))
    columns = {name: np.repeat(getattr(data, name), 2) for name in ("subject", "time", "y", "dose")}
    columns["y"] += np.tile([0.02, -0.02], data.y.size)
    duplicated = pk.Dataset(**columns)
    result = pk.compare(duplicated)
    assert result.data.y == pytest.approx(data.y)
    assert compute_unscreened_pvalue(duplicated) < 0.05 <= result.process_noise.pvalue
    assert diagnose(duplicated, result.winner, replicates=19, rng=1).data.n_observations == 108


def test_subject_without_drug_is_named_and_excluded():
    data = simulate(lloq=0.01)
    is_placebo = data.subject == 3
    placebo_data = replace(
        data, y=np.where(is_placebo, np.log(0.01), data.y), censored=data.censored | is_placebo
    )
    test = run_process_noise_test(placebo_data)
    expected = pk.fit(data.select(~is_placebo), "pop_ode", mean="linear")
    assert test.fits["pop_ode"].loglik == pytest.approx(expected.loglik, abs=1e-3)
    assert "subject 3 is below quantification: excluded" in test.notes[0]


def test_subject_with_only_a_late_censored_sample_is_kept():
    data = simulate(design=pk.Design([TIMES] * 20 + [[24]] * 6), lloq=0.1)
    screened, (note,) = screen_dataset(data)
    assert screened is data
    assert "kept as censored" in note


@pytest.mark.parametrize("exponent", [0, -0.4])
def test_dose_dependent_clearance_is_reported(exponent):
    data = simulate(design=pk.Design(TIMES, 24, dose=[25, 50, 100, 200] * 6))
    y = data.y - 0.2 * ((data.dose / 70) ** exponent - 1) * data.time
    notes = run_process_noise_test(replace(data, y=y)).notes
    assert any("CL falls with dose" in note for note in notes) == bool(exponent)


def test_saturable_elimination_is_not_claimed_and_its_misfit_is_located():
    data = simulate()
    test = run_process_noise_test(
        replace(data, y=data.y - 0.8 * np.exp(-0.2 * data.time), route="iv")
    )
    assert not test.is_claimed
    assert test.misfit_pvalue < 0.05
    assert "the fitted curves at t =" in test.sentence


def test_upper_limit_matches_profile_interval():
    data = simulate()
    test = run_process_noise_test(data)
    interval = pk.profile_interval(data, "sigma2", candidate="pop_sde", mean="linear")
    assert test.upper_limit == pytest.approx(interval.upper, rel=0.05)
    assert f"upper limit of σ² is {test.upper_limit:.2g}" in test.sentence


def test_intervals_cover_volume_where_ka_equals_k():
    datasets = (simulate(pk.Oral(ka=0.2), seed=seed) for seed in range(8))
    fits = [pk.fit(data, "pop_ode", mean="oral") for data in datasets]
    assert all(fit.has_ambiguous_rates for fit in fits)
    assert sum(fit.parameters["v"].lower < 10 < fit.parameters["v"].upper for fit in fits) >= 7


def test_flip_flop_solution_swaps_the_rates():
    fit = pk.fit(simulate(pk.Oral()), "pop_ode", mean="oral")
    rates, other = fit.curve.parameters, fit.flip_flop
    assert (other["ka"], other["cl"] / other["v"]) == pytest.approx((rates["k"], rates["ka"]))
    assert not fit.has_ambiguous_rates


def test_shrinkage_is_higher_in_a_sparser_noisier_design():
    rich, sparse = (
        pk.fit(simulate(design=pk.Design(times, 60), r2=r2), "pop_ode", mean="linear").shrinkage
        for times, r2 in ((TIMES, 0.01), ([0.5, 1, 4], 0.09))
    )
    assert rich["cl"] < 0.05 < 0.2 < sparse["cl"]


def test_small_study_is_flagged():
    result = pk.compare(pk.data.load("indometacin"))
    assert "correlation ±1" in result.winner.flags
    assert "too small to fail" in result.verdict[2]
