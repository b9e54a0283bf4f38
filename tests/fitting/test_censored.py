"""Censored fits against the multivariate normal's own probabilities."""

import numpy as np
import pytest
from scipy import optimize, stats

import pkteach as pk
from pkteach.diagnostics import diagnose, predictive_check
from pkteach.fitting.censoring import compute_log_normal_cdf

DESIGN = pk.Design([0.5, 1, 2, 4, 8, 10, 12], 20)
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
CANDIDATE_NAMES = (*pk.CANDIDATES, "me_slope")


def censor_lowest_samples(data, censored_fraction=0.2):
    log_lloq = np.quantile(data.y, censored_fraction)
    y, is_censored = np.maximum(data.y, log_lloq), data.y < log_lloq
    return pk.Dataset(
        subject=data.subject, time=data.time, y=y, dose=data.dose, censored=is_censored
    )


def compute_exact_loglik(data, variances, curve):
    loglik, raw_residuals = 0.0, data.y - curve(data.time, data.dose)
    for rows in np.split(np.arange(raw_residuals.size), data.design.first_sample_indices[1:]):
        subject_covariance, is_censored = variances.matrix(data.time[rows]), data.censored[rows]
        measured_covariance = subject_covariance[~is_censored][:, ~is_censored]
        loglik += stats.multivariate_normal.logpdf(
            raw_residuals[rows][~is_censored], cov=measured_covariance
        )
        if is_censored.any():
            regression_weights = subject_covariance[is_censored][:, ~is_censored] @ np.linalg.inv(
                measured_covariance
            )
            conditional_covariance = (
                subject_covariance[is_censored][:, is_censored]
                - regression_weights @ subject_covariance[~is_censored][:, is_censored]
            )
            loglik += stats.multivariate_normal(
                regression_weights @ raw_residuals[rows][~is_censored],
                conditional_covariance,
                seed=1,
            ).logcdf(raw_residuals[rows][is_censored])
    return loglik


@pytest.fixture(scope="module")
def data():
    return censor_lowest_samples(pk.simulate(DESIGN, TRUTH, rng=1))


@pytest.fixture(scope="module")
def fits(data):
    return pk.compare(data, mean="linear", candidates=CANDIDATE_NAMES).fits


@pytest.mark.parametrize("name", CANDIDATE_NAMES)
def test_moment_matching_approximates_exact_likelihood(data, fits, name):
    fit = fits[name]
    expected = compute_exact_loglik(data, fit.variances, fit.curve)
    assert fit.converged
    assert fit.loglik == pytest.approx(expected, abs=1e-8 if name == "ode" else 0.15)


def test_likelihood_is_exact_when_only_last_sample_is_censored(data):
    subset = data.select(~data.censored | (data.time == 12))
    expected = compute_exact_loglik(subset, TRUTH, pk.Bolus())
    assert subset.censored.sum() > 5
    assert pk.log_likelihood(subset, **TRUTH.nonzero, mean=pk.Bolus()) == pytest.approx(
        expected, abs=1e-8
    )


@pytest.mark.parametrize("mean", ["linear", "biexponential", "saturated"])
def test_censored_fit_matches_scipy_maximum(data, mean):
    fit = pk.fit(data, "me_sde", mean=mean)

    def compute_negative_loglik(x):
        variances = dict(zip(("tau2", "sigma2", "r2"), np.exp(x), strict=True))
        return -pk.log_likelihood(
            data, **variances, mean=fit.curve if mean == "biexponential" else mean
        )

    scipy_optimum = optimize.minimize(
        compute_negative_loglik, np.log([0.1, 0.02, 0.05]), options={"eps": 1e-4, "gtol": 0.01}
    )
    assert fit.converged
    assert fit.loglik == pytest.approx(-scipy_optimum.fun, abs=1e-3)


def test_larger_candidate_ties_with_nested_one_at_zero_variance():
    data = censor_lowest_samples(pk.simulate(DESIGN, pk.Variances(r2=0.04), rng=4))
    fits = pk.compare(data, mean="linear").fits
    assert any(fit.at_zero for fit in fits.values())
    for name in ("sde", "me_ode"):
        assert fits["ode"].loglik <= fits[name].loglik <= fits["me_sde"].loglik
        assert bool(fits[name].at_zero) == (fits[name].loglik == fits["ode"].loglik)


def test_k_is_unbiased_with_censoring_and_biased_when_samples_are_dropped():
    y = pk.draw(DESIGN, TRUTH, 300, rng=1).y
    log_lloq = np.quantile(y, 0.2)
    fits = pk.fit_many(DESIGN, np.maximum(y, log_lloq), censored=y < log_lloq, candidates="me_sde")[
        "me_sde"
    ]
    assert fits.converged.all()
    assert stats.ttest_1samp(-fits.beta[1], 0.2).pvalue > 0.01
    censored_datasets = [
        censor_lowest_samples(pk.simulate(DESIGN, TRUTH, rng=seed)) for seed in range(30)
    ]
    measured_only_fits = [
        pk.fit(censored_dataset.select(~censored_dataset.censored), "me_sde", mean="linear")
        for censored_dataset in censored_datasets
    ]
    assert np.mean([fit.curve.parameters["k"] for fit in measured_only_fits]) < 0.19


def test_inference_and_diagnostics_use_censored_likelihood(data, fits):
    likelihood_ratio = 2 * (fits["me_sde"].loglik - fits["me_ode"].loglik)
    bootstrap_test = pk.bootstrap_lrt(
        data, null="me_ode", alternative="me_sde", mean="linear", replicates=39, rng=1
    )
    assert bootstrap_test.statistic == pytest.approx(likelihood_ratio, abs=1e-4)
    assert not bootstrap_test.failed
    interval = pk.profile_interval(data, "sigma2", mean="linear")
    deviance = pk.profile_deviance(data, "sigma2", [0, interval.upper], mean="linear")
    assert deviance == pytest.approx([likelihood_ratio, 3.841], abs=2e-3)
    assert diagnose(data, fits["me_sde"], replicates=59, rng=1).pvalue > 0.05
    held_out_score = pk.compare(
        data, mean="linear", candidates="ode", criterion="heldout", folds=2
    ).held_out
    halves = [data.select(data.design.subject % 2 == fold_index) for fold_index in (0, 1)]
    training_fits = [pk.fit(half, "ode", mean="linear") for half in halves[::-1]]
    expected = sum(
        compute_exact_loglik(held_out_half, fit.variances, fit.curve)
        for held_out_half, fit in zip(halves, training_fits, strict=True)
    )
    assert held_out_score["ode"] == pytest.approx(expected, abs=1e-6)


def test_reml_rejects_censored_data(data):
    with pytest.raises(pk.InputError, match="REML is not defined"):
        pk.compare(data, mean="linear", method="reml")


def test_log_normal_cdf_matches_scipy_in_far_tail():
    z_scores = np.array([-500, -36, -35, -5, 0, 3, 40.0])
    assert compute_log_normal_cdf(z_scores) == pytest.approx(
        stats.norm.logcdf(z_scores), rel=1e-10, abs=1e-15
    )


@pytest.mark.parametrize("visit", [0.5, 12])
def test_fully_censored_visit_leaves_saturated_loglik_unchanged(visit):
    uncensored_data = pk.simulate(DESIGN, TRUTH, rng=1)
    is_censored = uncensored_data.time == visit
    columns = {
        "subject": uncensored_data.subject,
        "time": uncensored_data.time,
        "censored": is_censored,
    }
    data = pk.Dataset(**columns, y=np.where(is_censored, -3, uncensored_data.y))
    fits, measured_only_fits = (
        pk.compare(compared_dataset, mean="saturated").fits
        for compared_dataset in (data, data.select(~is_censored))
    )
    for name, fit in fits.items():
        assert fit.converged
        assert fit.loglik == pytest.approx(measured_only_fits[name].loglik, abs=1e-3)


def test_warfarin_with_censored_first_visit_selects_population_model_without_claim():
    result = pk.compare(pk.data.load("warfarin"))
    assert result.best in pk.POPULATION_CANDIDATES
    assert result.mean == "transit"
    assert result.process_noise.pvalue > 0.05


def test_loglik_is_exact_with_no_free_parameters(data):
    curve = pk.Bolus()
    fit = pk.fit(data, "ode", mean=curve, r2=0.2)
    assert fit.converged
    assert fit.loglik == pytest.approx(compute_exact_loglik(data, fit.variances, curve))
    max_loglik = pk.fit(data, "ode", mean=curve).loglik
    interval = pk.profile_interval(data, "r2", candidate="ode", mean=curve)
    for r2_interval_limit in (interval.lower, interval.upper):
        loglik_drop = max_loglik - compute_exact_loglik(
            data, pk.Variances(r2=r2_interval_limit), curve
        )
        assert 2 * loglik_drop == pytest.approx(3.841, abs=2e-3)


def test_simulated_censoring_limit_is_per_subject():
    uncensored_data = pk.simulate(DESIGN, TRUTH, rng=1)
    is_censored = uncensored_data.subject == 3
    columns = {
        "subject": uncensored_data.subject,
        "time": uncensored_data.time,
        "censored": is_censored,
    }
    data = pk.Dataset(**columns, y=np.where(is_censored, 5, uncensored_data.y))
    assert np.array_equal(data.log_limits, np.where(is_censored, 5, data.y.min()))
    fit = pk.fit(data, "me_sde", mean="linear")
    assert predictive_check(data, fit, rng=1).outside.mean() < 0.2


def test_fully_censored_replicates_are_undecided():
    study = pk.selection_study(DESIGN, pk.rivals.Population(lloq=1000), replicates=3, rng=1)
    assert study.undecided.tolist() == [3, 3]


def test_r2_on_boundary_is_exactly_zero():
    # With samples at t = 0, r² = 0 is singular, so the search stops a little short of it.
    design = pk.Design([0, 1, 2, 4, 8, 12], 20)
    y = pk.draw(design, pk.Variances(tau2=0.09, sigma2=0.05), 10, rng=1).y
    fits = pk.fit_many(design, np.maximum(y, 0), censored=y < 0, candidates="me_sde")["me_sde"]
    r2 = fits.variances["r2"]
    assert (r2 == 0).any()
    assert (r2 > 1e-6).any()
    assert np.all((r2 == 0) | (r2 > 1e-6))
