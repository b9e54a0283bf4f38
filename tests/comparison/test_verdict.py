import numpy as np
import pytest

import pkteach as pk
from pkteach.diagnostics.diagnosis import CHECK_LABELS
from pkteach.rivals import Population

DESIGN = pk.Design([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24], 24)


def simulate_measured_data(truth, curve, seed=1, shift=np.zeros_like):
    """Simulate a dataset without its ``draws``, so that it is treated as measured data."""
    data = pk.simulate(DESIGN, truth, curve=curve, rng=seed)
    return pk.Dataset(subject=data.subject, time=data.time, y=data.y + shift(data.time), dose=100)


@pytest.mark.parametrize(
    ("curve", "mean"),
    [(pk.Bolus(), "linear"), (pk.Oral(), "oral"), (pk.Biexponential(), "biexponential")],
)
def test_default_ranks_six_candidates_and_recovers_curve(curve, mean):
    comparison = pk.compare(simulate_measured_data(Population(), curve))
    assert tuple(comparison.fits) == pk.CANDIDATES + pk.POPULATION_CANDIDATES
    assert (comparison.best, comparison.process_noise.mean) == ("pop_ode", mean)
    assert comparison.process_noise.pvalue > 0.05


def test_verdict_reports_true_process_noise():
    comparison = pk.compare(simulate_measured_data(Population(sigma2=0.01), pk.Oral(), seed=2))
    assert comparison.best == "pop_sde"
    assert comparison.process_noise.pvalue < 0.001
    assert "leaves something out" in comparison.verdict[0]
    assert "with process noise" in comparison.verdict[1]


def test_verdict_is_independent_of_ranked_candidates_and_survives_select():
    data = simulate_measured_data(Population(), pk.Bolus())
    data = data.select(data.time > 0.3)
    default_result, gaussian_result = pk.compare(data), pk.compare(data, mean="linear")
    assert tuple(gaussian_result.fits) == pk.CANDIDATES
    assert gaussian_result.best == "me_sde"
    assert gaussian_result.verdict[::2] == default_result.verdict[::2]
    assert "without process noise" in gaussian_result.verdict[1]
    assert repr(gaussian_result).startswith("Verdict")
    assert "clear evidence" not in repr(gaussian_result).lower()
    assert "Verdict" in gaussian_result._repr_html_()
    warfarin = pk.data.load("warfarin")
    assert warfarin.select(warfarin.time > 20).notes[:-1] == warfarin.notes


def test_repr_omits_verdict_for_simulated_data_with_explicit_mean():
    comparison = pk.compare(pk.simulate(DESIGN, Population(), rng=1), mean="linear")
    assert repr(comparison) == repr(comparison.scores())


@pytest.mark.parametrize(
    "shift",
    [lambda t: 0.5 * np.exp(-((t - 7) ** 2) / 4), lambda t: -1.0 * (t < 0.3)],
    ids=["second peak", "lag"],
)
def test_process_noise_is_untestable_when_no_curve_fits(shift):
    comparison = pk.compare(simulate_measured_data(Population(), pk.Oral(), shift=shift))
    assert comparison.process_noise.pvalue is None
    assert len(comparison.fits) == 6
    assert comparison.process_noise.sentence.startswith(
        "Process noise cannot be tested: no PK curve"
    )


def test_population_models_are_omitted_with_reason_for_two_times():
    data = pk.simulate(pk.Design([1, 2], 20), pk.Variances(tau2=0.09, r2=0.04), rng=1)
    comparison = pk.compare(data)
    assert tuple(comparison.fits) == pk.CANDIDATES
    assert comparison.process_noise.pvalue is None
    assert "needs at least 3 distinct sampling times" in comparison.verdict[0]


SMALL_DESIGN = pk.Design(DESIGN.times, 12)
WEAKLY_BIEXPONENTIAL = pk.Biexponential(a1=0.02, k1=1, a2=0.08, k2=0.2)


@pytest.mark.parametrize(
    ("curve", "seed", "mean"),
    [
        pytest.param(
            WEAKLY_BIEXPONENTIAL, 30, "biexponential", id="marginal misfit, and BIC is lower"
        ),
        pytest.param(
            WEAKLY_BIEXPONENTIAL, 24, "linear", id="marginal misfit, but only AIC is lower"
        ),
        pytest.param(WEAKLY_BIEXPONENTIAL, 20, "biexponential", id="it explains the process noise"),
        pytest.param(pk.Bolus(), 16, "linear", id="it explains it, but AIC is higher"),
    ],
)
def test_second_compartment_selection_rule(curve, seed, mean):
    data = pk.simulate(SMALL_DESIGN, Population(), curve=curve, rng=seed)
    assert pk.fit(data, "pop_ode").mean == mean


def test_significant_misfit_selects_larger_curve_by_aic():
    data = simulate_measured_data(
        Population(), WEAKLY_BIEXPONENTIAL, seed=7, shift=lambda t: 0.25 * (t == 4)
    )
    assert "v2" in pk.fit(data, "pop_ode").parameters


def test_fully_censored_times_do_not_cause_misfit():
    for seed in range(6):
        data = pk.simulate(DESIGN, Population(lloq=7), rng=seed)
        assert data.censored[data.time > 8].all()
        assert pk.compare(data, candidates="pop_ode").process_noise.misfit_pvalue > 0.01


def test_increasing_concentrations_are_not_reported_as_process_noise():
    data = pk.simulate(SMALL_DESIGN, pk.Variances(r2=0.01), curve=lambda t: 1 + t / 10, rng=1)
    comparison = pk.compare(data)
    assert comparison.best == "ode"
    assert "no PK curve fits" in comparison.process_noise.reason


def test_duplicate_rows_are_not_reported_as_process_noise():
    data = pk.simulate(SMALL_DESIGN, Population(), rng=1)
    duplicated_data = pk.Dataset(
        **{
            field_name: np.repeat(getattr(data, field_name), 2)
            for field_name in ("subject", "time", "y")
        }
    )
    assert pk.fit(duplicated_data, "pop_sde", mean="linear").flags[-2:] == (
        "unbounded",
        "not converged",
    )
    assert pk.compare(duplicated_data).process_noise.pvalue == pk.compare(data).process_noise.pvalue
    assert pk.fit(duplicated_data, "pop_sde", mean="linear", r2=0.01).converged


def test_reading_omits_ranking_for_single_candidate():
    data = pk.simulate(SMALL_DESIGN, Population(), rng=1)
    assert not any("lowest AIC" in line for line in pk.compare(data, candidates="sde").reading)


@pytest.mark.parametrize(
    ("sigma2", "bump", "seed", "is_testable"),
    [(0, 0.1, 3, True), (0.01, 0.13, 3, False)],
    ids=["none", "claimed"],
)
def test_moderate_misfit_withholds_only_significant_result(sigma2, bump, seed, is_testable):
    data = simulate_measured_data(
        Population(sigma2=sigma2), pk.Bolus(), seed, lambda t: bump * (t == 4)
    )
    process_noise_test = pk.compare(data, candidates="pop_ode").process_noise
    assert 1e-5 < process_noise_test.misfit_pvalue < 0.05
    assert (process_noise_test.pvalue is not None) == is_testable
    assert ("shape is imperfect" in process_noise_test.sentence) == is_testable


def test_verdict_lists_failed_checks():
    comparison = pk.compare(pk.data.load("theophylline"))
    for check_name, check in comparison.diagnosis.checks.items():
        assert (CHECK_LABELS[check_name].lower() in comparison.verdict[2]) == (check.pvalue <= 0.05)
    assert comparison.verdict[2].startswith("It fails")


def test_sigma2_disclaimer_appears_only_without_significant_test():
    disclaimer = "Its σ² is not evidence"
    ode_data, sde_data = (
        simulate_measured_data(Population(sigma2=true_sigma2), pk.Bolus(), seed=2)
        for true_sigma2 in (0, 0.02)
    )
    two_times = ode_data.select((ode_data.time == 1) | (ode_data.time == 24))  # too few to test it
    assert disclaimer in pk.compare(two_times).verdict[1]
    assert disclaimer not in pk.compare(ode_data).verdict[1] + pk.compare(sde_data).verdict[1]


def test_large_study_is_subsampled_for_checks_but_not_for_test(monkeypatch):
    data = simulate_measured_data(Population(sigma2=0.01), pk.Bolus(), seed=2)
    ode_loglik, sde_loglik = (
        pk.fit(data, name, mean="linear").loglik for name in pk.POPULATION_CANDIDATES
    )
    monkeypatch.setattr("pkteach.inference.process_noise.MAX_SELECTION_SAMPLES", 100)
    monkeypatch.setattr("pkteach.comparison.verdict.MAX_DIAGNOSTIC_SAMPLES", 100)
    comparison = pk.compare(data)
    assert comparison.process_noise.statistic == pytest.approx(2 * (sde_loglik - ode_loglik))
    assert "on 11 subjects drawn at random" in comparison.verdict[2]


def test_misspecified_population_model_does_not_override_ranking():
    data = simulate_measured_data(Population(), pk.Bolus(), shift=lambda t: 0.2 * (t == 4))
    comparison = pk.compare(data, mean="linear")
    assert comparison.process_noise.fits["pop_ode"].aic < comparison.fits[comparison.best].aic
    assert comparison.process_noise.pvalue is None
    assert comparison.winner is comparison.fits[comparison.best]


def test_winner_can_be_population_model_under_reml():
    comparison = pk.compare(pk.data.load("theophylline"), method="reml")
    assert tuple(comparison.fits) == pk.CANDIDATES
    assert comparison.winner.candidate == "pop_ode"
    assert "without process noise (Population ODE) describes the data best" in comparison.verdict[1]


def test_parameter_table_warns_when_curve_is_rejected():
    results = [
        pk.compare(
            simulate_measured_data(Population(), pk.Bolus(), shift=shift),
            mean="linear",
            population=True,
        )
        for shift in (lambda t: 0.2 * (t == 4), np.zeros_like)
    ]
    assert ["Do not rely" in repr(result.parameter_table()) for result in results] == [True, False]
