"""The population models' behaviour on realistic simulated studies."""

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.diagnostics import diagnose, latent_path, predictive_check, residuals
from pkteach.rivals import Population
from pkteach.schedules import Power, Selection, rate_curve

TIMES = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]
DESIGN = pk.Design(TIMES, 24)
HYPOTHESES = {"null": "pop_ode", "alternative": "pop_sde"}


def simulate_likelihood_ratios(truth, curve, replicates=100):
    return pk.likelihood_ratios(
        DESIGN, truth, curve=curve, **HYPOTHESES, replicates=replicates, rng=1
    )


@pytest.mark.parametrize(
    ("truth", "curve"),
    [
        (Population(), pk.Bolus()),
        (Population(correlation=0.6, a2=0.04, lloq=1e-3), pk.Oral()),
        (Population(lloq=1), pk.Oral()),
        (Population(), pk.Oral(k=0.5, ka=0.15)),
        (Population(), pk.Biexponential()),
    ],
)
def test_likelihood_ratio_test_controls_type_one_error(truth, curve):
    likelihood_ratios = simulate_likelihood_ratios(truth, curve)
    assert np.all(likelihood_ratios >= 0)
    assert np.mean(likelihood_ratios > 2.71) <= 0.1
    assert np.mean(likelihood_ratios == 0) > 0.35


def test_process_noise_is_detected_and_estimated():
    study = pk.selection_study(
        DESIGN, Population(sigma2=0.01), curve=pk.Oral(), replicates=60, rng=1
    )
    assert study.scenarios == pk.POPULATION_CANDIDATES
    assert not study.failed.any()
    assert study.frequencies[0, 4] > 0.85
    assert study.frequencies[1, 5] > 0.9
    assert abs(study.recovery("sigma2").bias[1, 5]) < 0.002


def test_flip_flop_is_recognised():
    data = pk.simulate(DESIGN, Population(), curve=pk.Oral(k=0.5, ka=0.15), rng=1)
    fit = pk.fit(data, "pop_ode", mean="oral")
    assert fit.parameters["ka"].lower < 0.15 < fit.parameters["ka"].upper
    assert "flip-flop" in repr(fit)


def test_fit_is_invariant_to_units_and_subject_order():
    rng = np.random.default_rng(1)
    times = [np.sort(rng.choice(TIMES, size)) for size in rng.integers(1, 10, 30)]
    truth = Population(sigma2=0.02, a2=0.01, lloq=0.3)
    data = pk.simulate(
        pk.Design(times, dose=rng.uniform(50, 200, 30)), truth, curve=pk.Oral(), rng=1
    )
    rescaled_data = pk.Dataset(
        subject=-data.subject,
        time=60 * data.time,
        y=data.y + np.log(1e3),
        dose=data.dose,
        censored=data.censored,
    )
    fit_in_hours, fit_in_minutes = (
        pk.fit(dataset, "pop_sde", mean="oral") for dataset in (data, rescaled_data)
    )
    assert fit_in_minutes.loglik == pytest.approx(fit_in_hours.loglik, abs=2e-3)
    assert 60 * fit_in_minutes.variances.sigma2 == pytest.approx(
        fit_in_hours.variances.sigma2, rel=0.02
    )
    assert fit_in_minutes.individual["ka"][::-1] * 60 == pytest.approx(
        fit_in_hours.individual["ka"], rel=0.01
    )


def test_interval_coverage_and_unbiased_k_under_censoring():
    truth, design, rng = Population(lloq=2), pk.Design(TIMES, 12), np.random.default_rng(1)
    expected = {"cl": 2, "v": 10, "half_life": np.log(2) / 0.2}
    fits = [
        pk.fit(pk.simulate(design, truth, rng=rng), "pop_ode", mean="linear") for _ in range(80)
    ]
    assert 0.2 < np.mean([fit.data.censored for fit in fits]) < 0.3
    for parameter_name, true_value in expected.items():
        is_covered_per_fit = [
            fit.parameters[parameter_name].lower < true_value < fit.parameters[parameter_name].upper
            for fit in fits
        ]
        assert 0.88 < np.mean(is_covered_per_fit) < 1
    assert (
        stats.ttest_1samp(
            np.log([replicate_fit.curve.parameters["k"] for replicate_fit in fits]), np.log(0.2)
        ).pvalue
        > 0.01
    )


def test_simulated_population_has_specified_variability():
    design = pk.Design([0, 1], 20_000)
    y = pk.draw(design, Population(cv_cl=0.4, cv_v=0.25, correlation=0.5, r2=0), 1, rng=1).y[0]
    subject_volumes = 100 / np.exp(y[::2])
    subject_clearances = subject_volumes * (y[::2] - y[1::2])
    assert [np.median(subject_clearances), np.median(subject_volumes)] == pytest.approx(
        [2, 10], rel=0.01
    )
    assert [
        subject_clearances.std() / subject_clearances.mean(),
        subject_volumes.std() / subject_volumes.mean(),
    ] == pytest.approx([0.4, 0.25], rel=0.03)
    assert np.corrcoef(np.log([subject_clearances, subject_volumes]))[0, 1] == pytest.approx(
        0.5, abs=0.02
    )
    data = pk.simulate(design, Population(cv_cl=0, cv_v=0, r2=0, a2=4, lloq=8), rng=1)
    assert data.censored[::2].mean() == pytest.approx(stats.norm.cdf(-1), abs=0.01)
    assert np.all(data.y[data.censored] == np.log(8))
    assert data.y.min() == np.log(8)


@pytest.fixture(scope="module")
def sde_fit():
    data = pk.simulate(DESIGN, Population(sigma2=0.02, lloq=0.1), curve=pk.Oral(), rng=2)
    return pk.fit(data, "pop_sde", mean="oral")


def test_bootstrap_and_profile_match_likelihood_ratio(sde_fit):
    bootstrap_test = pk.bootstrap_lrt(sde_fit.data, **HYPOTHESES, mean="oral", replicates=39, rng=1)
    assert bootstrap_test.pvalue == 1 / 40
    assert bootstrap_test.df == 1
    assert bootstrap_test.null_distribution.max() < 10
    options = {"candidate": "pop_sde", "mean": "oral"}
    interval = pk.profile_interval(sde_fit.data, "sigma2", **options)
    assert interval.lower < 0.02 < interval.upper
    sigma2_values = [0, interval.lower, interval.upper]
    deviance = pk.profile_deviance(sde_fit.data, "sigma2", sigma2_values, **options)
    assert deviance == pytest.approx([bootstrap_test.statistic, 3.84, 3.84], abs=0.03)


def test_diagnostics_accept_true_model_and_reject_misspecified_model(sde_fit):
    data = sde_fit.data
    assert residuals(data, sde_fit).innovations.std() == pytest.approx(1, abs=0.07)
    assert diagnose(data, sde_fit, replicates=59, rng=1).pvalue > 0.05
    assert predictive_check(data, sde_fit, rng=1).outside.mean() < 0.2
    high_noise_data = pk.simulate(
        pk.Design(TIMES, 60), Population(sigma2=0.05), curve=pk.Oral(), rng=2
    )
    assert (
        diagnose(
            high_noise_data, pk.fit(high_noise_data, "pop_ode", mean="oral"), replicates=59, rng=1
        ).pvalue
        <= 0.05
    )


def test_latent_path_errors_are_standardised(sde_fit):
    data, standardised_errors = sde_fit.data, []
    for subject in range(1, 25):
        is_subject_sample = data.subject == subject
        path = latent_path(data, sde_fit, subject, data.time[is_subject_sample])
        true_path = (data.draws.mean + data.draws.effect + data.draws.process)[is_subject_sample]
        standardised_errors.append(
            (true_path - sde_fit.curve(data.time[is_subject_sample], 100) - path.mean) / path.sd
        )
    assert np.mean(standardised_errors) == pytest.approx(0, abs=0.2)
    assert np.std(standardised_errors) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("criterion", ["heldout", "lrt", "bic"])
def test_every_criterion_selects_pop_sde_among_six_candidates(sde_fit, criterion):
    result = pk.compare(sde_fit.data, mean="oral", population=True, criterion=criterion)
    assert result.best == "pop_sde"
    assert len(result.fits) == 6


def test_power_analysis_derives_null_from_true_model():
    options = {"over": "sigma2", "values": [0, 0.02], "replicates": 40, "rng": 1}
    population_rates = rate_curve(DESIGN, Population(), goal=Power(), **options).rates
    misspecified_rates = rate_curve(
        DESIGN, Population(), goal=Power("me_ode", "me_sde"), **options
    ).rates
    assert population_rates[0] < 0.15
    assert population_rates[1] > 0.9
    assert misspecified_rates[0] > 0.9
    assert Selection().rate(DESIGN, Population(), replicates=40, rng=1).value > 0.8


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: pk.fit(d, "pop_ode", mean="saturated"), "needs a curve with a clearance"),
        (lambda d: pk.fit(d, "pop_ode", mean="linear", method="reml"), "no REML"),
        (lambda d: pk.fit(d.select(d.time < 1), "pop_ode"), "3 distinct sampling times"),
        (lambda d: pk.fit(d, "me_ode", mean="linear", without="a2"), "for the population models"),
        (lambda d: pk.simulate(DESIGN, Population(), curve=np.cos), "compartmental curve"),
        (lambda d: Population(cv_cl=30), "0.3 for 30%"),
    ],
)
def test_invalid_population_arguments_raise_specific_errors(sde_fit, call, message):
    with pytest.raises(pk.InputError, match=message):
        call(sde_fit.data)
