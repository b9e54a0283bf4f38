"""A population fit in the terms of pharmacokinetics."""

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.rivals import Population

DESIGN = pk.Design([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24], 12)


@pytest.fixture(scope="module")
def low_error_fit():
    """A fit with so small an error that each subject's line is almost exactly determined."""
    data = pk.simulate(DESIGN, Population(correlation=0.5, r2=1e-5), rng=1)
    return pk.fit(data, "pop_ode", mean="linear")


def test_intervals_equal_t_intervals_with_negligible_error(low_error_fit):
    slope, intercept = np.polyfit(DESIGN.times, low_error_fit.data.y.reshape(12, -1).T, 1)
    subject_volumes = 100 / np.exp(intercept)
    for name, subject_values in {
        "cl": -slope * subject_volumes,
        "v": subject_volumes,
        "half_life": -np.log(2) / slope,
    }.items():
        estimate, log_values = low_error_fit.parameters[name], np.log(subject_values)
        t_interval_limits = np.exp(stats.ttest_1samp(log_values, 0).confidence_interval())
        assert [estimate.lower, estimate.upper] == pytest.approx(t_interval_limits, rel=1e-3)
        assert estimate.cv == pytest.approx(np.sqrt(np.expm1(log_values.var())), rel=0.01)
    correlation = np.corrcoef(np.log([-slope * subject_volumes, subject_volumes]))[0, 1]
    assert f"CL with V: {correlation:.2f}." in low_error_fit.table().notes[0]
    assert [row[0] for row in low_error_fit.table().rows] == ["CL", "V", "half-life"]


def test_individual_curve_matches_subject_samples(low_error_fit):
    for subject_index, y in enumerate(low_error_fit.data.y.reshape(12, -1)):
        assert low_error_fit.individual_curve(subject_index)(DESIGN.times, 100) == pytest.approx(
            y, abs=0.02
        )


def test_half_life_beyond_last_sample_is_flagged_as_extrapolation(low_error_fit):
    truncated_fit = pk.fit(
        low_error_fit.data.select(low_error_fit.data.time <= 2), "pop_sde", mean="linear"
    )
    assert "extrapolation" in truncated_fit.table().notes[0]
    assert "σ² =" in truncated_fit.table().notes[0]
    assert "extrapolation" not in low_error_fit.table().notes[0]


def test_error_states_minimum_sample_count():
    data = pk.simulate(pk.Design([1, 2, 4], 4), Population(), rng=1)
    assert pk.fit(data, "pop_ode", mean="linear").converged
    with pytest.raises(pk.InputError, match="at least 12 samples"):
        pk.fit(data.select(np.arange(12) > 0), "pop_ode", mean="linear")


@pytest.mark.parametrize("curve", [pk.Bolus(), pk.Oral(), pk.Biexponential()])
def test_typical_curve_recovers_true_parameters(curve):
    homogeneous_population = Population(cv_cl=0, cv_v=0, cv_ka=0, cv_q=0, cv_v2=0, r2=1e-4)
    fit = pk.fit(pk.simulate(DESIGN, homogeneous_population, curve=curve, rng=1), "pop_ode")
    assert fit.curve.parameters == pytest.approx(vars(curve), rel=0.02)


def test_tied_samples_with_only_additive_error_converge():
    design, truth = pk.Design([1, 1, 4, 4, 8, 8], 12, dose=0.1), Population(r2=0, a2=1e-8)
    fit = pk.fit(pk.simulate(design, truth, rng=1), "pop_ode", mean="linear")
    assert fit.variances.r2 == 0
    assert fit.converged
