"""Result tables agree with the results' attributes."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.diagnostics import diagnose

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
TIMES = [0.5, 1, 2, 4, 8, 12]
DATA = pk.simulate(pk.Design(TIMES, 60), TRUTH, rng=2)


def test_table_marks_only_chosen_candidate():
    comparison = pk.compare(DATA, mean="linear")
    assert [row[0] for row in comparison.table().rows if "✓" in row[0]] == ["Mixed SDE ✓"]


def test_table_marks_only_failed_checks():
    diagnosis = diagnose(DATA, pk.fit(DATA, "me_ode", mean="linear"), replicates=99, rng=1)
    is_failed_per_row = [
        pvalue <= 0.05
        for pvalue in (*(check.pvalue for check in diagnosis.checks.values()), diagnosis.pvalue)
    ]
    assert ["✗" in row[1] for row in diagnosis.table().rows] == is_failed_per_row
    assert any(is_failed_per_row)
    assert not all(is_failed_per_row)


@pytest.mark.parametrize(("alternative", "has_mixture"), [("sde", True), ("me_sde", False)])
def test_table_shows_mixture_pvalue_only_when_applicable(alternative, has_mixture):
    data = pk.simulate(pk.Design(TIMES, 20), pk.Variances(sigma2=0.01, r2=0.04), rng=1)
    bootstrap_test = pk.bootstrap_lrt(
        data, null="ode", alternative=alternative, mean="linear", replicates=19, rng=1
    )
    mixture_pvalue_cell = dict(bootstrap_test.table().rows)["50:50 mixture"]
    assert mixture_pvalue_cell == (
        f"{bootstrap_test.pvalue_chi2 / 2:.3g}" if has_mixture else "does not apply"
    )


def test_interval_table_shows_level_and_limits():
    interval = pk.profile_interval(DATA, "tau2", level=0.9, mean="linear")
    assert interval.table().title.startswith("90% ")
    assert interval.table().rows == [["τ²", interval.estimate, interval.lower, interval.upper]]


def test_fit_table_shows_estimates():
    fit = pk.fit(DATA, "sde", mean="linear")
    cells_by_row_label = dict(fit.table().rows)
    assert (cells_by_row_label["σ²"], cells_by_row_label["k"]) == (
        fit.variances.sigma2,
        fit.curve.parameters["k"],
    )
    assert "τ²" not in cells_by_row_label


def test_correlation_is_flagged_only_at_its_bound():
    is_flagged_per_fit = []
    for seed in range(12):
        truth = pk.Variances(tau2=0.09, slope2=0.002 * (seed % 2), r2=0.04)
        fit = pk.fit(pk.simulate(DATA.design, truth, rng=seed), "me_slope", mean="linear")
        fitted_variances = fit.variances
        is_flagged_per_fit.append("correlation ±1" in fit.flags)
        assert is_flagged_per_fit[-1] == np.isclose(
            fitted_variances.covariance**2 / (fitted_variances.tau2 * fitted_variances.slope2), 1
        )
    assert any(is_flagged_per_fit)
    assert not all(is_flagged_per_fit)


def test_small_sample_caveat_depends_on_subject_count():
    def has_small_sample_caveat(n):
        data = pk.simulate(pk.Design(TIMES, n), TRUTH, rng=1)
        return "variances are poorly known" in " ".join(pk.compare(data, mean="linear").reading)

    assert has_small_sample_caveat(5)
    assert not has_small_sample_caveat(60)


def test_recovery_mcse_matches_replicate_variation():
    truth = TRUTH.under("me_ode")
    study = pk.selection_study(DATA.design, scenarios=[truth], replicates=12_000, rng=1)
    recovery = study.recovery("sigma2")
    assert recovery.estimates.shape == (1, 4, 10_000)
    estimates_by_group = recovery.estimates[0, 3].reshape(200, 50)
    standard_error_factor = np.sqrt(50 / 12_000)
    rmse_by_group, zero_fraction_by_group = (
        np.sqrt((estimates_by_group**2).mean(axis=1)),
        (estimates_by_group == 0).mean(axis=1),
    )
    assert recovery.rmse_mcse[0, 3] == pytest.approx(
        rmse_by_group.std() * standard_error_factor, rel=0.2
    )
    assert recovery.on_boundary_mcse[0, 3] == pytest.approx(
        zero_fraction_by_group.std() * standard_error_factor, rel=0.2
    )
    assert [row[1] for row in study.recovery_table().rows] == [0.09, 0, 0.04]
