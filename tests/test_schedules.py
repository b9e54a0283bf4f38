"""Planning, against the one-way analysis of variance, whose rates have a closed form."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import optimize, stats

import pkteach as pk
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.schedules import Power, Rate, Selection, best_schedule, rate_curve, smallest_n
from pkteach.schedules.information import compute_process_information

TIMES = [0.5, 1, 2, 4]
DESIGN = pk.Design(TIMES, 12)
INTERCEPT_TRUTH = pk.Variances(tau2=0.01, r2=0.04)
MIXED_SDE_TRUTH = pk.Variances(tau2=0.04, sigma2=0.005, r2=0.04)
KNOWN_MEAN = pk.Bolus(volume=10, k=0.2)
INTERCEPT_SELECTION = Selection(candidates=["ode", "me_ode"], mean=KNOWN_MEAN)


def compute_exact_rate(n, k=4, threshold=2.0, truth=INTERCEPT_TRUTH):
    """Compute P(likelihood ratio > threshold) for a random intercept about a known mean."""

    def compute_likelihood_ratio(f):
        return n * k * np.log((f + k - 1) / k) - n * np.log(f)

    critical_f_statistic = optimize.brentq(
        lambda f: compute_likelihood_ratio(f) - threshold, 1, 1e3
    )
    return stats.f.sf(critical_f_statistic / (1 + k * truth.tau2 / truth.r2), n, n * (k - 1))


def test_selection_rate_matches_anova_rate():
    subject_counts = [5, 20, 60]
    curve = rate_curve(
        DESIGN,
        INTERCEPT_TRUTH,
        over="n_subjects",
        values=subject_counts,
        goal=INTERCEPT_SELECTION,
        rng=1,
    )
    assert (
        abs(curve.rates - [compute_exact_rate(subject_count) for subject_count in subject_counts])
        < 4 * curve.mcse
    ).all()
    assert "No fit failed" in " ".join(str(curve).split())


@pytest.mark.parametrize("level", [0.05, 0.2])
def test_power_matches_anova_rate(level):
    tau2_values, goal = [0, 0.005, 0.03], Power("ode", "me_ode", level, mean=KNOWN_MEAN)
    curve = rate_curve(DESIGN, INTERCEPT_TRUTH, over="tau2", values=tau2_values, goal=goal, rng=2)
    critical_likelihood_ratio = stats.chi2.isf(2 * level, 1)
    expected = [
        compute_exact_rate(12, 4, critical_likelihood_ratio, pk.Variances(tau2=tau2_value, r2=0.04))
        for tau2_value in tau2_values
    ]
    assert (abs(curve.rates - expected) < 4 * curve.mcse).all()


def test_spacing_preserves_first_time_and_sample_count():
    curve = rate_curve(DESIGN, MIXED_SDE_TRUTH, over="spacing", values=[3], replicates=500, rng=3)
    respaced_design = pk.Design([0.5, 3.5, 6.5, 9.5], 12)
    study = pk.selection_study(respaced_design, scenarios=[MIXED_SDE_TRUTH], replicates=500, rng=3)
    assert curve.rates[0] == study.frequencies[0, 3]


@pytest.mark.parametrize("successes", [0, 7, 40])
def test_rate_band_matches_wilson_interval(successes):
    interval = stats.binomtest(successes, 40).proportion_ci(method="wilson")
    assert Rate(successes / 40, 40).band == pytest.approx(tuple(interval), abs=1e-12)


def test_smallest_n_range_contains_exact_sample_size():
    sample_size_result = smallest_n(
        TIMES, INTERCEPT_TRUTH, target=0.8, goal=INTERCEPT_SELECTION, rng=4
    )
    exact_n = next(
        subject_count for subject_count in range(3, 200) if compute_exact_rate(subject_count) >= 0.8
    )
    min_subject_count, max_subject_count = sample_size_result.n_range
    assert min_subject_count <= sample_size_result.n <= max_subject_count <= min_subject_count + 6
    assert max_subject_count > sample_size_result.n
    assert min_subject_count - 1 <= exact_n <= max_subject_count + 1
    assert (
        abs(sample_size_result.rate.value - compute_exact_rate(sample_size_result.n))
        < 4 * sample_size_result.rate.mcse
    )


def test_best_schedule_finds_optimal_samples_per_subject():
    # A random intercept ignores the times, so only the split of the budget matters.
    truth = pk.Variances(tau2=0.02, r2=0.04)
    best_schedule_result = best_schedule(
        truth, budget=40, window=(1, 9), slots=4, fewest=2, goal=INTERCEPT_SELECTION, rng=5
    )
    rates = {
        samples_per_subject: compute_exact_rate(
            40 // samples_per_subject, samples_per_subject, truth=truth
        )
        for samples_per_subject in (2, 3, 4)
    }
    assert best_schedule_result.design.times.size == max(rates, key=rates.get)
    assert (best_schedule_result.tried, best_schedule_result.design.n_observations) == (11, 40)
    assert (
        abs(best_schedule_result.rate.value - max(rates.values()))
        < 4 * best_schedule_result.rate.mcse
    )


def test_best_schedule_rate_is_unbiased():

    options = {
        "budget": 9,
        "window": (1, 9),
        "slots": 5,
        "goal": INTERCEPT_SELECTION,
        "replicates": 64,
    }
    schedule_results = [
        best_schedule(INTERCEPT_TRUTH, **options, rng=10 * seed) for seed in range(12)
    ]
    mean_rate = np.mean([schedule_result.rate.value for schedule_result in schedule_results])
    assert abs(mean_rate - compute_exact_rate(3, 3)) < 4 * pk.monte_carlo_se(mean_rate, 12 * 64)
    assert any(
        schedule_result.rate != schedule_result.ranking[0][1]
        for schedule_result in schedule_results
    )


def test_best_schedule_skips_unidentifiable_designs():
    options = {"budget": 60, "window": (1, 9), "replicates": 64, "rng": 6}
    best_schedule_result = best_schedule(MIXED_SDE_TRUTH, slots=[1, 1, 9], fewest=1, **options)
    assert {tuple(design.times) for design, _ in best_schedule_result.ranking} == {
        (1, 9),
        (1, 1, 9),
    }
    with pytest.raises(pk.InputError, match="distinct sampling times"):
        best_schedule(MIXED_SDE_TRUTH, slots=3, goal=Selection(mean="biexponential"), **options)


def test_process_pool_matches_serial_rate_curve():
    options = {"over": "sigma2", "values": [0.01, 0.02], "replicates": 300, "rng": 7}
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        parallel_curve = rate_curve(DESIGN, MIXED_SDE_TRUTH, executor=pool, **options)
    assert parallel_curve.points == rate_curve(DESIGN, MIXED_SDE_TRUTH, **options).points


@pytest.mark.parametrize(("over", "value"), [("a2", 0.5), ("cv_cl", 0.6), ("correlation", -0.5)])
def test_rate_curve_varies_population_parameters(over, value):
    design, run_options = pk.Design([1, 2, 4, 8], 12), {"replicates": 20, "rng": 1}
    truth = pk.rivals.Population(sigma2=0.02)
    curve = rate_curve(design, truth, over=over, values=[value], goal=Power(), **run_options)
    modified_truth = pk.rivals.Population(sigma2=0.02, **{over: value})
    assert curve.points == [Power().rate(design, modified_truth, **run_options)]
    with pytest.raises(pk.InputError, match="no part of this truth"):
        rate_curve(design, MIXED_SDE_TRUTH, over=over, values=[value])


def test_process_pool_rejects_lambda():
    goal = Selection(curve=lambda t: -t, mean="linear")
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        with pytest.raises(pk.InputError, match="cannot be sent a lambda"):
            rate_curve(DESIGN, MIXED_SDE_TRUTH, over="r2", values=[0.1], goal=goal, executor=pool)
        with pytest.raises(pk.InputError, match="cannot be sent a lambda"):
            pk.selection_study(DESIGN, MIXED_SDE_TRUTH, mean=lambda t: -t, executor=pool)


def test_rate_plot_sorts_values():
    curve = rate_curve(
        DESIGN, MIXED_SDE_TRUTH, over="n_subjects", values=[200, 5], replicates=200, rng=8
    )
    ax = pk.plots.rates({"AIC": curve}, ax=Figure().subplots())
    assert ax.lines[0].get_xydata().tolist() == [[5, curve.rates[1]], [200, curve.rates[0]]]
    assert ax.get_xscale() == "log"


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: smallest_n(TIMES, INTERCEPT_TRUTH, target=0.99, replicates=200, rng=1), "use BIC"),
        (lambda: smallest_n(TIMES, MIXED_SDE_TRUTH, target=80), "between 0 and 1"),
        (lambda: smallest_n(TIMES, MIXED_SDE_TRUTH, goal=INTERCEPT_SELECTION), "no candidate"),
        (lambda: smallest_n(TIMES, MIXED_SDE_TRUTH, goal="aic"), "goal must be"),
        (lambda: Power("ode", "me_sde"), "adds one variance"),
        (lambda: Power("sde", "me_ode"), "adds one variance"),
        (lambda: rate_curve(DESIGN, MIXED_SDE_TRUTH, over="dose", values=[1]), "n_subjects"),
        (
            lambda: rate_curve(DESIGN, MIXED_SDE_TRUTH, over="n_subjects", values=[2.5]),
            "whole number",
        ),
        (
            lambda: rate_curve(pk.Design([[1], [2]]), MIXED_SDE_TRUTH, over="spacing", values=[1]),
            "share one",
        ),
        (lambda: best_schedule(MIXED_SDE_TRUTH, budget=8, window=(0, 12)), "budget of 9"),
        (lambda: best_schedule(MIXED_SDE_TRUTH, budget=90, window=(12, 1)), "earlier and a later"),
        (
            lambda: best_schedule(MIXED_SDE_TRUTH, budget=90, window=(1, 2), slots=[1, 2, 3]),
            "in the window",
        ),
        (
            lambda: best_schedule(MIXED_SDE_TRUTH, budget=90, window=(1, 2), slots=40),
            "from 2 to 12",
        ),
    ],
)
def test_invalid_input_error_names_cause(call, cause):
    with pytest.raises(pk.InputError, match=cause):
        call()


def test_smallest_n_skips_unidentifiable_sample_sizes():
    truth, options = pk.rivals.Population(sigma2=0.3), {"goal": Power(), "replicates": 20, "rng": 1}
    assert 4 <= smallest_n([1, 2, 4], truth, target=0.5, **options).n < 40
    with pytest.raises(pk.InputError, match="3 distinct sampling times"):
        smallest_n([1, 2], truth, **options)


@pytest.mark.parametrize("is_r2_known", [False, True])
def test_information_matches_inverse_of_dense_fisher_matrix(is_r2_known):
    # With no variation between subjects, every linearisation is at the typical subject.
    truth = pk.rivals.Population(cv_cl=0, cv_v=0, sigma2=0.01, r2=0.02, a2=0.01)
    t = np.array([0.5, 1, 3, 6, 9, 12])
    by_cl, by_v = -0.2 * t, 0.2 * t - 1
    patterns = [
        np.minimum.outer(t, t),
        np.diag((10 * np.exp(-0.2 * t)) ** -2),
        np.outer(by_cl, by_cl),
        np.outer(by_v, by_v),
        np.outer(by_cl, by_v) + np.outer(by_v, by_cl),
        *([] if is_r2_known else [np.eye(6)]),
    ]
    precision = np.linalg.inv(0.01 * patterns[0] + 0.01 * patterns[1] + 0.02 * np.eye(6))
    fisher = [[15 * np.trace(precision @ a @ precision @ b) for a in patterns] for b in patterns]
    information = compute_process_information(
        pk.Design(t, 30), truth, KNOWN_MEAN, is_r2_known=is_r2_known
    )
    assert information == pytest.approx(1 / np.linalg.inv(fisher)[0, 0])


def test_sample_below_quantification_adds_no_information():
    truth = pk.rivals.Population(sigma2=0.01, lloq=0.1)
    with_late_sample, without_late_sample = (
        compute_process_information(pk.Design(times, 20), truth, KNOWN_MEAN)
        for times in ([*TIMES, 200], TIMES)
    )
    assert with_late_sample == pytest.approx(without_late_sample)


@pytest.mark.slow
@pytest.mark.parametrize("mean", STRUCTURAL_MODELS)
def test_best_schedule_supports_structural_model(mean, monkeypatch):
    monkeypatch.setattr("pkteach.schedules.search.FINALIST_COUNT", 1)
    model = STRUCTURAL_MODELS[mean]
    curve = pk.Compartmental(mean, duration=1 if model.input.needs_duration else None)
    best = best_schedule(
        pk.rivals.Population(sigma2=0.05),
        budget=96,
        window=(0, 24),
        slots=[0, 0.3, 0.6, 1, 2, 4, 8, 16, 24],
        fewest=8,
        goal=Power(curve=curve),
        replicates=16,
        rng=1,
    )
    assert best.tried == (10 if mean in ("linear", "biexponential") else 1)  # C(0) = 0 otherwise
    assert best.rate.value > 0.5


def test_population_search_simulates_only_informative_schedules():
    options = {"budget": 72, "window": (0.5, 12), "replicates": 16, "rng": 1}
    truth = pk.rivals.Population(sigma2=0.02)
    best = best_schedule(truth, **options)
    assert (best.tried, len(best.ranking)) == (99, 4)
    for design, _ in best.ranking:  # a subject's intercept and slope absorb two clusters of times
        assert ((design.times > 3) & (design.times < 9)).any()
    with pytest.raises(pk.InputError, match="3 distinct sampling times"):
        best_schedule(truth, slots=[0.5, 0.5, 12, 12], goal=Power(), **options)
