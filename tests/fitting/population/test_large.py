"""The subsampling and the tolerances that large studies use."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.fitting.population.search import PopulationSearch
from pkteach.inference.choose_mean import choose_mean
from pkteach.inference.curve_selection import fit_population_pair, has_absorption_phase
from pkteach.inference.process_noise import run_process_noise_test
from pkteach.rivals import Population

TIMES = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]


def simulate_irregular_study(subject_count, truth):
    times = np.random.default_rng(subject_count).uniform(0.25, 12, (subject_count, 6))
    return pk.simulate(pk.Design(times), truth, curve=pk.Oral(), rng=7)


@pytest.mark.parametrize("sigma2", [0, 0.01])
def test_pilot_start_reaches_same_maxima(monkeypatch, sigma2):
    data = simulate_irregular_study(200, Population(sigma2=sigma2))
    direct_fits = fit_population_pair(data, "oral", None)
    monkeypatch.setattr("pkteach.fitting.population.fit.PILOT_THRESHOLD_SAMPLES", 1000)
    monkeypatch.setattr("pkteach.fitting.population.fit.PILOT_SAMPLES", 200)
    piloted_fits = fit_population_pair(data, "oral", None)
    assert piloted_fits.ode.loglik != direct_fits.ode.loglik  # confirms that the pilot was used
    for piloted_fit, direct_fit in (
        (piloted_fits.ode, direct_fits.ode),
        (piloted_fits.sde, direct_fits.sde),
    ):
        assert piloted_fit.converged
        assert piloted_fit.loglik == pytest.approx(direct_fit.loglik, abs=0.003)


def test_accumulated_mode_error_does_not_stall_search(monkeypatch):
    find_maximum, optima = PopulationSearch.find_local_maximum, []
    monkeypatch.setattr(
        PopulationSearch,
        "find_local_maximum",
        lambda *args: optima.append(find_maximum(*args)) or optima[-1],
    )
    pk.fit(simulate_irregular_study(2390, Population()), "pop_ode", mean="oral")
    assert [optimum.converged.item() for optimum in optima] == [True]


@pytest.mark.parametrize(("drug", "rises"), [("theophylline", True), ("indometacin", False)])
def test_rising_curve_is_detected_only_for_oral_data(drug, rises):
    assert has_absorption_phase(pk.data.load(drug)) == rises


def test_one_low_early_sample_does_not_exclude_two_compartments():
    design = pk.Design([[0.01, *TIMES]] + [TIMES] * 11)
    y = pk.simulate(design, Population(), curve=pk.Biexponential(), rng=1).y.copy()
    y[0] -= 1  # taken before the bolus had mixed
    data = pk.Dataset(subject=design.subject, time=design.time, y=y, dose=100)
    assert run_process_noise_test(data).mean == "biexponential"


@pytest.mark.parametrize(
    ("curve", "mean"), [(pk.Oral(), "oral"), (pk.Biexponential(), "biexponential")]
)
def test_curve_selection_subsample_includes_early_samples(monkeypatch, curve, mean):
    monkeypatch.setattr("pkteach.inference.process_noise.MAX_SELECTION_SAMPLES", 200)
    monkeypatch.setattr("pkteach.inference.choose_mean.MAX_SELECTION_SAMPLES", 200)
    times = list(np.random.default_rng(1).uniform(8, 24, (200, 3)))
    for subject in np.flatnonzero(~pk.Design(times).sample_subjects(300))[:6]:
        times[subject] = TIMES
    data = pk.simulate(pk.Design(times), Population(), curve=curve, rng=1)
    process_noise_test = run_process_noise_test(data)
    assert process_noise_test.mean == mean
    assert process_noise_test.pvalue > 0.05
    assert choose_mean(data).mean != "linear"


def test_large_study_with_ka_near_k_converges():
    data = pk.simulate(pk.Design(TIMES, 300), Population(), curve=pk.Oral(ka=0.3), rng=15)
    assert pk.fit(data, "pop_ode", mean="oral").converged
