"""The checks have their nominal size under the true model, and power against others."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom, kurtosis

import pkteach as pk
from pkteach.diagnostics import Check, diagnose, mean_sensitivity, predictive_check
from pkteach.diagnostics.check import compute_joint_pvalue
from pkteach.rivals import CorrelatedErrors, MisspecifiedKinetics, OrnsteinUhlenbeck, RandomSlope

TIMES = [0.5, 1, 2, 4, 8, 12]
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
IRREGULAR_DESIGN = pk.Design(
    [np.random.default_rng(i).uniform(0.2, 12, 1 + i % 6) for i in range(18)],
    dose=np.linspace(50, 200, 18),
)


def fit_and_diagnose(data, candidate, replicates=99, rng=1, **options):
    fit = pk.fit(data, candidate, **{"mean": "linear"} | options)
    return diagnose(data, fit, replicates=replicates, rng=rng, progress=False)


def assert_calibrated(design, truth, dataset_count, curve=pk.Bolus(), **options):  # noqa: B008
    rng, pvalues = np.random.default_rng(1), {}
    for _ in range(dataset_count):
        data = pk.simulate(design, truth, curve=curve, rng=rng)
        diagnosis = fit_and_diagnose(data, truth.label, 39, rng, **options)
        for name, check in {**diagnosis.checks, "all": diagnosis}.items():
            pvalues.setdefault(name, []).append(check.pvalue)
    for name, check_pvalues in pvalues.items():
        # These two are checked only if a variance is estimated as zero, which is no random sample.
        if name in ("levels", "trends") and len(check_pvalues) < dataset_count and truth.tau2:
            assert np.sum(np.array(check_pvalues) <= 0.05) <= binom.ppf(
                0.9999, dataset_count, 0.05
            ), name
            continue
        for significance_level in (0.05, 0.5):
            min_rejection_count, max_rejection_count = binom.interval(
                0.9998, len(check_pvalues), significance_level
            )
            assert (
                min_rejection_count
                <= np.sum(np.array(check_pvalues) <= significance_level)
                <= max_rejection_count
            ), (name, significance_level)


@pytest.mark.parametrize("candidate", pk.CANDIDATES)
def test_p_values_are_uniform_under_the_true_model(candidate):
    design = IRREGULAR_DESIGN if candidate in ("sde", "me_ode") else pk.Design(TIMES, 12)
    assert_calibrated(design, TRUTH.under(candidate), 200)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("truth", "options"),
    [
        (TRUTH, {"method": "reml"}),
        (TRUTH, {"r2": 0.04}),
        (TRUTH, {"mean": "oral", "curve": pk.Oral()}),
        (pk.Variances(tau2=0.09, slope2=0.0025, r2=0.04), {}),
    ],
)
def test_p_values_are_uniform_under_other_fits(truth, options):
    assert_calibrated(pk.Design(TIMES, 24), truth, 600, **options)


@pytest.mark.parametrize(
    ("truth", "candidate", "check", "direction"),
    [
        (TRUTH, "me_ode", "serial", 1),
        (TRUTH, "sde", "levels", 1),
        (TRUTH, "me_ode", "variogram", 1),
        (RandomSlope(), "me_sde", "trends", 1),
        (OrnsteinUhlenbeck(), "me_sde", "trends", -1),
        (CorrelatedErrors(), "me_sde", "serial", 1),
        (MisspecifiedKinetics(), "me_ode", "mean", 1),
    ],
)
def test_targeted_check_rejects_misspecified_model(truth, candidate, check, direction):
    diagnosis = fit_and_diagnose(pk.simulate(pk.Design(TIMES, 600), truth, rng=1), candidate)
    target_check = diagnosis.checks[check]
    assert max(target_check.pvalue, diagnosis.pvalue) <= 0.05
    assert (
        np.sign(target_check.observed[-1] - np.median(target_check.simulated[:, -1])) == direction
    )


def test_statistics_match_definitions_and_kurtosis_detects_outlier():
    data = pk.simulate(pk.Design(TIMES, 30), TRUTH.under("sde"), rng=1)
    diagnosis = fit_and_diagnose(
        replace(data, y=data.y + np.log(10) * (np.arange(180) == 50)), "sde"
    )
    innovations_by_subject = diagnosis.residuals.innovations.reshape(30, 6)
    statistics_by_check = {name: check.observed for name, check in diagnosis.checks.items()}
    assert statistics_by_check["mean"] == pytest.approx(innovations_by_subject.mean(axis=0))
    lag_one_correlation = np.corrcoef(
        innovations_by_subject[:, 1:].ravel(), innovations_by_subject[:, :-1].ravel()
    )[0, 1]
    assert statistics_by_check["serial"] == pytest.approx(lag_one_correlation, abs=0.01)
    assert statistics_by_check["tails"] == pytest.approx(
        kurtosis(innovations_by_subject.ravel(), fisher=False), rel=0.02
    )
    assert diagnosis.checks["tails"].pvalue == 0.01


@pytest.mark.parametrize("replicates", [19, 50, 199])
def test_observed_is_outside_band_iff_pvalue_is_significant(replicates):
    rng, rejection_count = np.random.default_rng(1), 0
    for _ in range(400):
        observed_then_simulated = rng.chisquare([2, 10, 50], (replicates + 1, 3))
        check = Check(observed_then_simulated[0], observed_then_simulated[1:])
        is_outside_band = (
            (observed_then_simulated[0] < check.lower) | (observed_then_simulated[0] > check.upper)
        ).any()
        assert is_outside_band == (check.pvalue <= 0.05)
        rejection_count += is_outside_band
    assert 5 <= rejection_count <= 36


def test_joint_pvalue_detects_single_extreme_check():
    simulated = np.random.default_rng(1).standard_normal((6, 39, 1))
    checks = [
        Check(np.array([observed_statistic]), simulated_statistics)
        for observed_statistic, simulated_statistics in zip([0] * 5 + [9], simulated, strict=True)
    ]
    assert compute_joint_pvalue(checks) == 1 / 40


def test_statistics_fixed_by_fit_are_not_flagged():
    data = pk.simulate(pk.Design([1, 4], 200), TRUTH, rng=1)
    diagnosis = fit_and_diagnose(data, "me_sde", mean="saturated")
    assert "levels" not in diagnosis.checks
    assert "matched by the fit" in repr(diagnosis)
    assert diagnosis.checks["mean"].pvalue == diagnosis.checks["variogram"].pvalue == 1


@pytest.mark.parametrize(
    ("times", "mean", "expected"),
    [
        (TIMES, "linear", []),
        (TIMES, "saturated", ["mean"]),
        ([1, 8], "linear", ["mean", "serial", "trends", "variogram"]),
    ],
)
def test_table_labels_checks_fixed_by_fit_as_matched(times, mean, expected):
    diagnosis = fit_and_diagnose(
        pk.simulate(pk.Design(times, 40), TRUTH, rng=2), "me_sde", mean=mean
    )
    assert [name for name, check in diagnosis.checks.items() if check.matched] == expected
    assert [row[1] for row in diagnosis.table().rows].count("matched") == len(expected)


def test_single_sample_design_omits_repeated_measures_checks():
    data = pk.simulate(pk.Design([[t] for t in np.linspace(1, 12, 40)]), TRUTH, rng=1)
    assert list(fit_and_diagnose(data, "sde").checks) == ["mean", "levels", "tails"]


def test_diagnosis_is_invariant_to_units_and_row_order():
    data = pk.simulate(IRREGULAR_DESIGN, TRUTH, rng=4)
    transformed_data = pk.Dataset(
        subject=data.subject[::-1],
        time=60 * data.time[::-1],
        y=data.y[::-1] + 7,
        dose=data.dose[::-1],
    )
    assert (
        fit_and_diagnose(data, "me_sde").table().rows
        == fit_and_diagnose(transformed_data, "me_sde").table().rows
    )


def test_zero_estimates_occur_only_for_absent_component():
    design = pk.Design(TIMES, 200)
    diagnosis_with_component = fit_and_diagnose(pk.simulate(design, TRUTH, rng=1), "me_sde", 399)
    assert diagnosis_with_component.estimates["sigma2"].all()
    data = pk.simulate(design, TRUTH.under("me_ode"), rng=1)
    fit = replace(pk.fit(data, "me_sde", mean="linear"), variances=TRUTH.under("me_ode"))
    absent = diagnose(data, fit, replicates=399, rng=1)
    assert np.mean(absent.estimates["sigma2"] == 0) == pytest.approx(0.5, abs=0.1)


def test_diagnose_rejects_invalid_arguments():
    data = pk.simulate(pk.Design(TIMES, 12), TRUTH, rng=1)
    comparison = pk.compare(data, mean="linear")
    fit = comparison.fits["me_sde"]
    with pytest.raises(pk.InputError, match="one fit"):
        diagnose(data, comparison)
    with pytest.raises(pk.InputError, match="other data"):
        diagnose(data.select(data.time < 10), fit)
    with pytest.raises(pk.InputError, match="not converged"):
        diagnose(data, replace(fit, converged=False))
    with pytest.raises(pk.InputError, match="replicates must be from 19"):
        diagnose(data, fit, replicates=10)


def test_predictive_bands_are_centred_on_the_normal_percentiles():
    data = pk.simulate(pk.Design(TIMES, 400, dose=np.geomspace(10, 1000, 400)), TRUTH, rng=1)
    fit = pk.fit(data, "me_sde", mean="linear")
    check = predictive_check(data, fit, rng=1)  # enough replicates for two chunks
    sd = np.sqrt(np.diag(fit.variances.matrix(TIMES)))
    expected = fit.curve(TIMES, 100) + np.outer([-1.2816, 0, 1.2816], sd)
    assert (check.lower + check.upper) / 2 == pytest.approx(expected, abs=0.02)
    median_se = np.sqrt(np.pi / 2 / 400) * sd
    assert (check.upper - check.lower)[1] == pytest.approx(2 * 1.96 * median_se, rel=0.15)
    assert check.outside.sum() <= 2
    assert predictive_check(data, pk.fit(data, "sde", mean="linear"), rng=1).outside.sum() >= 4


def test_sensitivity_reveals_process_noise_masked_by_wrong_mean():
    truth = replace(TRUTH, sigma2=0.004)
    data = pk.simulate(pk.Design(TIMES, 100), truth, curve=pk.Biexponential(), rng=1)
    sensitivity = mean_sensitivity(data)
    assert sensitivity.comparisons["linear"].best == "me_ode"
    assert sensitivity.comparisons["biexponential"].best == "me_sde"


def test_sensitivity_reports_reason_for_unfittable_mean():
    data = pk.simulate(pk.Design([0, *TIMES], 10), TRUTH, rng=1)
    sensitivity = mean_sensitivity(data, ["linear", "oral"])
    assert "t = 0" in sensitivity.refused["oral"]
    assert "No oral mean" in repr(sensitivity)
    with pytest.raises(pk.InputError, match="t = 0"):
        mean_sensitivity(data, "oral")


def test_diagnostics_import_only_numpy():
    code = (
        "import sys, pkteach.diagnostics, pkteach.rivals;"
        "assert not {'scipy', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_sensitivity_table_shows_all_variances_of_chosen_candidate():
    truth = pk.Variances(tau2=0.09, slope2=0.01, r2=0.02)
    data = pk.simulate(pk.Design([1, 2, 4, 8], 30), truth, rng=1)
    sensitivity = pk.diagnostics.mean_sensitivity(
        data, ["linear"], candidates=["me_ode", "me_slope"]
    )
    first_row_by_heading = dict(
        zip(sensitivity.table().header, sensitivity.table().rows[0], strict=True)
    )
    assert first_row_by_heading["chosen"] == "Random slope"
    assert float(first_row_by_heading["ω²"]) == pytest.approx(0.01, rel=0.5)
