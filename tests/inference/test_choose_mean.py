import numpy as np
import pytest

import pkteach as pk
from pkteach.inference.choose_mean import choose_mean

TIMES = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24])
NO_PROCESS_NOISE = pk.Variances(tau2=0.09, r2=0.02)


def compute_double_peak_curve(t, dose):
    return pk.Oral()(t, dose) + 0.6 * np.exp(-(((t - 7) / 2) ** 2))


def simulate_study(curve, seed, jitter=0.0, subject_count=24):
    rng = np.random.default_rng(seed)
    design = pk.Design(TIMES * np.exp(jitter * rng.normal(size=(subject_count, TIMES.size))))
    return pk.simulate(design, NO_PROCESS_NOISE, curve=curve, rng=rng)


@pytest.mark.parametrize("jitter", [0, 0.1])
@pytest.mark.parametrize(
    ("curve", "name"),
    [(pk.Bolus(), "linear"), (pk.Oral(), "oral"), (pk.Biexponential(), "biexponential")],
)
def test_choose_mean_recovers_generating_curve(curve, name, jitter):
    chosen_mean_names = [choose_mean(simulate_study(curve, seed, jitter)).mean for seed in range(6)]
    assert chosen_mean_names.count(name) >= 5


@pytest.mark.parametrize(("jitter", "name"), [(0, "saturated"), (0.1, "spline")])
def test_free_shape_mean_prevents_false_process_noise(jitter, name):
    datasets = [simulate_study(compute_double_peak_curve, seed, jitter) for seed in range(10)]
    comparisons = [pk.compare(data) for data in datasets]
    assert {comparison.fitter.mean.name for comparison in comparisons} == {name}
    assert "none of the pharmacokinetic curves fits" in comparisons[0].notes[-1]
    assert sum(comparison.best == "me_ode" for comparison in comparisons) >= 7
    assert not any(pk.compare(data, mean="linear").best == "me_ode" for data in datasets)


def test_choose_mean_subsamples_large_irregular_study(monkeypatch):
    monkeypatch.setattr("pkteach.inference.choose_mean.MAX_SELECTION_SAMPLES", 200)
    data = simulate_study(pk.Oral(), 1, jitter=0.1, subject_count=60)
    assert choose_mean(data).mean == "oral"
    assert "does not fit" in pk.compare(data, mean="linear").reading[0]
    time = data.time.copy()
    time[data.design.first_sample_indices[data.design.sample_subjects(200).argmin()]] = (
        0  # a subject outside the subsample
    )
    assert choose_mean(pk.Dataset(subject=data.subject, time=time, y=data.y)).mean == "spline"


def test_auto_mean_is_linear_in_parameters_under_reml():
    assert pk.compare(simulate_study(pk.Oral(), 1), method="reml").fitter.mean.name == "saturated"


def test_choose_mean_falls_back_to_linear_with_two_times():
    choice = choose_mean(pk.simulate(pk.Design([1, 2], 20), NO_PROCESS_NOISE, rng=1))
    assert choice.mean == "linear"
    assert "too few" in choice.note


def test_spline_loglik_is_invariant_to_linear_trend_and_time_unit():
    data = simulate_study(pk.Bolus(), 1, jitter=0.1)
    transformed_data = pk.Dataset(
        subject=data.subject, time=data.time * 60, y=data.y + 3 * data.time
    )
    fits = [pk.fit(dataset, "me_sde", mean="spline") for dataset in (data, transformed_data)]
    assert fits[0].loglik == pytest.approx(fits[1].loglik, abs=1e-6)


def test_spline_approximates_oral_curve_within_two_percent():
    data = simulate_study(pk.Oral(), 1, jitter=0.2, subject_count=60)
    truth = data.draws.mean
    scaled_measurement_errors = 1e-3 * data.draws.error
    low_noise_data = pk.Dataset(
        subject=data.subject, time=data.time, y=truth + scaled_measurement_errors
    )
    assert (
        np.abs(pk.fit(low_noise_data, "ode", mean="spline").curve(data.time) - truth).max() < 0.02
    )
