"""The Kalman filter explorer agrees with conditioning a multivariate normal distribution."""

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.explorers.kalman import TIMES, list_filter_steps
from tests.explorers.frame_helpers import compute_final_frame, find_panel, get_mark_data


@pytest.mark.parametrize(("tau2", "sigma2"), [(0.2, 0.03), (0, 0.1), (0.5, 0), (0, 0)])
def test_steps_match_dense_conditional_distribution(tau2, sigma2):
    samples = np.random.default_rng(1).normal(size=len(TIMES))
    steps = list_filter_steps(samples, pk.Variances(tau2=tau2, sigma2=sigma2, r2=0.05))
    state_covariance = tau2 + sigma2 * np.minimum.outer(TIMES, TIMES)
    observation_covariance = state_covariance + 0.05 * np.eye(len(TIMES))
    for step_number, step in enumerate(steps[1:], start=1):
        current_sample_index, sample_count = (step_number - 1) // 2, step_number // 2
        cross_covariance = state_covariance[current_sample_index, :sample_count]
        regression_weights = np.linalg.solve(
            observation_covariance[:sample_count, :sample_count], cross_covariance
        )
        assert step.mean == pytest.approx(regression_weights @ samples[:sample_count])
        assert step.variance == pytest.approx(
            state_covariance[current_sample_index, current_sample_index]
            - regression_weights @ cross_covariance
        )
    expected_loglik = stats.multivariate_normal(cov=observation_covariance).logpdf(samples)
    assert sum(step.loglik for step in steps) == pytest.approx(expected_loglik)


@pytest.mark.parametrize(("step", "sample_count"), [(1, 0), (2, 1), (3, 1), (12, 6)])
def test_only_processed_samples_are_plotted(step, sample_count):
    panel = find_panel(compute_final_frame("kalman", step=step), "The state")
    assert get_mark_data(panel, "circle")[0]["x"].tolist() == TIMES[:sample_count]


@pytest.mark.parametrize("setting", [{"tau2": 0.5}, {"sigma2": 0.1}, {"r2": 0.3}], ids=str)
def test_each_variance_slider_moves_default_band_by_tenth_of_axis(setting):
    default_limits, changed_limits = (
        get_mark_data(find_panel(frame, "The state"), "area")[0]["y"]
        for frame in (compute_final_frame("kalman"), compute_final_frame("kalman", **setting))
    )
    assert abs(changed_limits - default_limits).max() > 0.3
