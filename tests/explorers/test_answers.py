"""Each preset's chart agrees with the answer to its guiding question."""

import numpy as np
import pytest

import pkteach as pk
from pkteach import explorers
from tests.explorers.frame_helpers import (
    compute_final_frame,
    compute_preset_frame,
    find_panel,
    get_bar_lengths,
    get_line_values,
    get_mark_data,
    list_panels,
)

ODE, SDE, ME_ODE, ME_SDE = range(4)


def test_process_noise_spread_grows_from_zero():
    y = np.log(
        get_line_values(
            find_panel(compute_preset_frame("profiles", "Process noise alone"), "Mixed SDE")
        )
    )
    sd_by_time = y.std(axis=0)
    assert sd_by_time[0] == pytest.approx(0, abs=1e-6)
    assert sd_by_time[-1] > 2 * sd_by_time[6]


def test_random_effect_preserves_subject_order():
    y = get_line_values(find_panel(compute_preset_frame("profiles", "Offsets alone"), "Mixed SDE"))
    assert y[:, 0].max() > 3 * y[:, 0].min()
    assert (y.argsort(axis=0) == y[:, :1].argsort(axis=0)).all()


def test_large_measurement_error_dominates_candidate_differences():
    frame = compute_preset_frame("profiles", "A noisy assay")
    log_values_by_panel = [
        np.log(get_mark_data(panel, "circle")[0]["y"]) for panel in list_panels(frame.spec)[3:]
    ]
    measurement_errors = get_mark_data(find_panel(frame, "Error"), "circle")[0]["y"]
    for y in log_values_by_panel[1:]:
        assert 0 < (y - log_values_by_panel[0]).var() < measurement_errors.var() / 4


def test_tau2_affects_levels_but_not_changes():
    default_frame, preset_frame = (
        compute_final_frame("changes"),
        compute_preset_frame("changes", "Five times τ²"),
    )
    assert get_line_values(find_panel(preset_frame, "Changes")) == pytest.approx(
        get_line_values(find_panel(default_frame, "Changes")), abs=2e-6
    )
    assert (
        get_line_values(find_panel(preset_frame, "Levels"))[:, 0].var()
        > 2 * get_line_values(find_panel(default_frame, "Levels"))[:, 0].var()
    )


def test_change_variance_is_twice_r2_without_process_noise():
    panel = find_panel(compute_preset_frame("changes", "σ² = 0"), "Variance")
    assert get_mark_data(panel, "line")[0]["y"] == pytest.approx([0.2, 0.2])
    assert get_mark_data(panel, "circle")[0]["y"].mean() == pytest.approx(
        0.2, abs=0.049
    )  # nearer than to r²


def test_six_subjects_give_relative_standard_error_of_63_percent():
    panel = find_panel(compute_preset_frame("changes", "Six subjects"), "Variance")
    (bars,), (dots,) = get_mark_data(panel, "rule"), get_mark_data(panel, "circle")
    assert bars["y2"] / dots["y"] == pytest.approx(1.63, abs=0.005)


def summarise_histogram(frame, symbol):
    """Return the histogram's negative proportion and standard deviation, and the plotted mean."""
    panel = find_panel(frame, f"Estimates of {symbol}")
    bars, bar_heights = get_mark_data(panel, "rect")[-1], get_mark_data(panel, "rect")[-1]["y"]
    histogram_sd = np.sqrt(np.cov(bars["x"], aweights=bar_heights))
    return (
        bar_heights[bars["x"] < 0].sum() / bar_heights.sum(),
        histogram_sd,
        get_mark_data(panel, "rule")[1]["x"][0],
    )


def test_estimates_of_zero_variance_are_often_positive():
    negative_proportion, estimate_sd, mean = summarise_histogram(
        compute_preset_frame("moments", "σ² = 0"), "σ²"
    )
    assert 0.5 < negative_proportion < 0.6
    assert abs(mean) < estimate_sd / 20


def test_short_interval_increases_estimate_spread_without_bias():
    for symbol, true_value in ("σ²", 0.36), ("τ²", 0.28):
        _, estimate_sd, mean = summarise_histogram(
            compute_preset_frame("moments", "15 minutes apart"), symbol
        )
        assert estimate_sd > 1.15 * summarise_histogram(compute_final_frame("moments"), symbol)[1]
        assert mean == pytest.approx(true_value, abs=0.02)


def test_ignoring_measurement_error_biases_estimates():
    frame = compute_preset_frame("moments", "100 subjects, r² forgotten")
    assert summarise_histogram(frame, "σ²")[2] == pytest.approx(0.36 + 2 * 0.2, abs=0.01)
    assert summarise_histogram(frame, "τ²")[2] == pytest.approx(0.28 - 0.2, abs=0.01)


def get_variance_estimates(frame):
    """Return the plotted estimates as [candidate, (τ², σ²)]."""
    (dots,) = get_mark_data(find_panel(frame, "Log-likelihood"), "circle")
    return np.c_[dots["x"], dots["y"]][::-1]


def test_estimate_of_zero_variance_is_often_on_boundary():
    assert get_variance_estimates(compute_preset_frame("surface", "τ² = 0"))[ME_SDE, 0] == 0
    assert "on the boundary" in compute_preset_frame("surface", "τ² = 0").text
    is_on_boundary = [
        get_variance_estimates(compute_preset_frame("surface", "τ² = 0", seed=seed))[ME_SDE, 0] == 0
        for seed in range(40)
    ]
    assert 0.45 < np.mean(is_on_boundary) < 0.85


def test_sde_only_fit_overestimates_sigma2():
    assert get_variance_estimates(compute_preset_frame("surface", "Large τ²"))[SDE, 1] > 3 * 0.02


def test_more_subjects_narrow_likelihood_contours():
    def get_contour_tau2_values(frame):
        (region,) = get_mark_data(find_panel(frame, "Log-likelihood"), "area")
        return region["x"][region["detail"] == 3]

    frame = compute_preset_frame("surface", "100 subjects")
    assert get_contour_tau2_values(frame).min() > 0
    assert (
        np.ptp(get_contour_tau2_values(frame))
        < np.ptp(get_contour_tau2_values(compute_final_frame("surface"))) / 2
    )
    delta_aic_labels = get_mark_data(find_panel(frame, "What AIC"), "text")[1]["text"]
    assert all(float(label.replace(",", "")) > 20 for label in delta_aic_labels[:ME_SDE])


def parse_selection_matrix(frame):
    frequency_labels = np.char.lstrip(get_mark_data(frame.spec, "text")[0]["text"], "<> ")
    return frequency_labels.astype(float).reshape(4, 4)


def test_aic_overfits_in_large_study():
    frequencies = parse_selection_matrix(compute_preset_frame("selection", "200 subjects"))
    assert frequencies[ME_SDE, ME_SDE] > 0.99
    assert frequencies[[SDE, ME_ODE], ODE].max() <= 0.003
    assert frequencies[[SDE, ME_ODE], ME_SDE] == pytest.approx(0.07, abs=0.025)


def test_bic_selects_true_model_in_large_study():
    assert (
        parse_selection_matrix(compute_preset_frame("selection", "200 subjects, BIC"))
        .diagonal()
        .min()
        > 0.95
    )


def test_short_study_selects_mixed_ode_for_mixed_sde_data():
    assert (
        parse_selection_matrix(compute_preset_frame("selection", "Samples 15 minutes apart"))[
            ME_SDE, ME_ODE
        ]
        > 0.5
    )


def get_null_proportions(frame):
    """Return the proportions of ratios at zero, and above the mixture's and χ²₁'s 5% points."""
    tail_probability_line = get_mark_data(find_panel(frame, "Proportion above"), "line")[-1]
    zero_proportion = get_mark_data(find_panel(frame, "Proportion of"), "rect")[0]["y"][0]
    return zero_proportion, *np.interp(
        [2.706, 3.841], tail_probability_line["x"], tail_probability_line["y"]
    )


def test_mixture_is_calibrated_and_chi2_conservative_in_large_study():
    zero_proportion, mixture_rate, chi2_rate = get_null_proportions(
        compute_preset_frame("null", "300 subjects")
    )
    assert zero_proportion == pytest.approx(0.5, abs=0.035)
    assert (mixture_rate, chi2_rate) == pytest.approx((0.05, 0.025), abs=0.008)


def test_reml_improves_calibration_in_small_study():
    zero_proportion, mixture_rate, _ = get_null_proportions(
        compute_preset_frame("null", "5 subjects")
    )
    assert zero_proportion == pytest.approx(2 / 3, abs=0.04)
    assert mixture_rate < 0.03
    assert (
        mixture_rate + 0.005
        < get_null_proportions(compute_preset_frame("null", "5 subjects", method="reml"))[1]
        < 0.05
    )


def test_mixture_is_anticonservative_for_two_variances():
    assert get_null_proportions(compute_preset_frame("null", "Test both"))[1] > 0.06


def compute_mixed_sde_selections(label):
    """Return the selection frequencies of designs A and B when the truth is the mixed SDE."""
    frame = compute_preset_frame("designer", label)
    assert "B is ahead" in frame.text
    return [get_bar_lengths(panel)[ME_SDE] for panel in list_panels(frame.spec)[1::2]]


def test_two_sample_design_misses_random_effect():
    frequencies_a, frequencies_b = compute_mixed_sde_selections("48 × 2 against 16 × 6")
    assert frequencies_a[SDE] > 0.2
    assert frequencies_b[ME_SDE] > frequencies_a[ME_SDE] + 0.15


def test_two_sample_design_is_not_worse_at_small_sigma2():
    assert (
        "B is ahead"
        not in compute_preset_frame("designer", "48 × 2 against 16 × 6", sigma2=0.002).text
    )


def test_late_sampling_misses_random_effect():
    assert compute_mixed_sde_selections("A starts at 8 h")[0][SDE] > 0.5


def test_short_study_with_many_subjects_misses_process_noise():
    frequencies_a, frequencies_b = compute_mixed_sde_selections("64 subjects for 2 h")
    assert frequencies_a[ME_ODE] > 0.3
    assert frequencies_b[ME_SDE] > frequencies_a[ME_SDE] + 0.2


def get_rival_frequencies(frame):
    return get_bar_lengths(find_panel(frame, "What AIC"))[1]


def test_more_subjects_increase_false_sde_selection():
    large_study_frequency = get_rival_frequencies(
        compute_preset_frame("rivals", "100 subjects, a weak slope")
    )[ME_SDE]
    small_study_frequency = get_rival_frequencies(
        compute_preset_frame("rivals", "100 subjects, a weak slope", subjects=24)
    )[ME_SDE]
    assert large_study_frequency > 0.8
    assert large_study_frequency > small_study_frequency + 0.25


def test_random_slope_is_selected_when_it_is_a_candidate():
    assert get_rival_frequencies(compute_preset_frame("rivals", "Add a random slope"))[-1] > 0.7


def test_misspecified_kinetics_inflates_measurement_error():
    frame = compute_preset_frame("rivals", "Misspecified kinetics")
    assert get_rival_frequencies(frame)[ME_ODE] > 0.9
    panel = find_panel(frame, "Variance")
    assert (
        get_mark_data(panel, "line")[0]["y"][0] > 1.5 * get_mark_data(panel, "circle")[0]["y"].max()
    )


def get_detection_rates(frame):
    """Return the rates for the mixed ODE null, AIC with a random slope, and the population null."""
    return get_mark_data(find_panel(frame, "Claims"), "rect")[-1]["x2"]


def test_population_false_alarm_rate_opens_unsaturated_and_rises_over_several_steps():
    slider = explorers.load("population").controls[0]
    opening_rate = get_detection_rates(compute_final_frame("population"))[0]
    next_frame = compute_final_frame("population", cv_cl=slider.default + slider.step)
    assert 0.25 < opening_rate < get_detection_rates(next_frame)[0] - 0.1 < 0.8


def test_small_clearance_variability_causes_false_positives():
    mixed_rate, _, population_rate = get_detection_rates(
        compute_preset_frame("population", "Only CL varies, by 5%")
    )
    assert mixed_rate > 0.95
    assert population_rate < 0.08
    faster_curve = pk.Oral(k=1.05 * pk.Oral().k)
    assert np.exp(faster_curve(24, 100) - pk.Oral()(24, 100)) == pytest.approx(0.8, abs=0.02)
    assert (
        get_detection_rates(
            compute_preset_frame("population", "Only CL varies, by 5%", cv_cl=0)
        ).max()
        < 0.08
    )


def test_absorption_variability_causes_false_positives_without_growing_spread():
    frame = compute_preset_frame("population", "Only ka varies")
    mixed_rate, _, population_rate = get_detection_rates(frame)
    assert mixed_rate > 0.55
    assert population_rate < 0.02
    sd_by_time = get_line_values(find_panel(frame, "Own")).std(axis=0)
    assert sd_by_time[-1] < sd_by_time[0] / 2


def test_random_slope_has_more_false_positives_and_less_power_than_population_test():
    rates_without_noise, rates_with_noise = map(
        get_detection_rates,
        [
            compute_preset_frame("population", "Realistic variability, with noise", sigma2=0),
            compute_preset_frame("population", "Realistic variability, with noise"),
        ],
    )
    assert rates_without_noise[0] == rates_with_noise[0] == 1
    assert rates_without_noise[1] > rates_without_noise[2] + 0.05
    assert rates_without_noise[2] < 0.08
    assert rates_with_noise[1] < rates_with_noise[2] - 0.2


def compute_plotted_gains(label):
    """Compute each update's gain, as the proportion of the innovation that the estimate moves."""
    frames = (compute_preset_frame("kalman", label, step=step) for step in range(2, 13, 2))
    predicted_state, observed_value, updated_state = np.transpose(
        [get_mark_data(find_panel(frame, "Step"), "circle")[0]["x"] for frame in frames]
    )
    return (updated_state - predicted_state) / (observed_value - predicted_state)


def test_precise_assay_gives_gains_near_one():
    assert (compute_plotted_gains("Small r², large σ²") > 0.9).all()


def test_filter_without_process_noise_gives_shrunken_average():
    assert (np.diff(compute_plotted_gains("σ² = 0")) < 0).all()
    panel = find_panel(compute_preset_frame("kalman", "σ² = 0"), "The state")
    (band,), (line,), (samples,) = (
        get_mark_data(panel, mark_type) for mark_type in ("area", "line", "circle")
    )
    assert np.diff(band["y2"] - band["y"]).max() < 1e-5
    assert line["y"][-1] == pytest.approx(samples["y"].sum() / (6 + 0.04 / 0.09), abs=1e-5)


def test_long_interval_raises_next_gain():
    kalman_gains = compute_plotted_gains("Five hours without a sample")
    assert kalman_gains[4] > kalman_gains[3] + 0.2


@pytest.mark.parametrize(
    ("label", "fault", "expected_checks"),
    [
        ("Study 8", "outlier", "spread of trends, variogram, kurtosis"),
        ("Six subjects, a small fault", "process", "none"),
        ("Study 19", "none", "variogram"),
    ],
)
def test_preset_study_has_described_fault_and_failed_checks(label, fault, expected_checks):
    text = compute_preset_frame("faults", label, guess=fault).text
    assert text.startswith("✓ Right")
    assert f"Failed checks: {expected_checks}." in text


def test_more_subjects_detect_small_fault():
    frame = compute_preset_frame("faults", "Six subjects, a small fault", subjects=60)
    assert "All together, p = 0.005" in frame.text
