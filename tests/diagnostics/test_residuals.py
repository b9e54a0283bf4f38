"""The recursive residuals and smoother against dense linear algebra."""

from dataclasses import replace

import numpy as np
import pytest

import pkteach as pk
from pkteach.diagnostics import latent_path, residuals
from pkteach.diagnostics.groups import MAX_PAIR_OFFSETS, Bins, SamplePairs
from pkteach.diagnostics.standardise import build_linear_model, standardise_residuals
from pkteach.fitting.forecast import LinearModel

VARIANCES = [
    pk.Variances(r2=0.04),
    pk.Variances(sigma2=0.02, r2=0.04),
    pk.Variances(tau2=400, r2=4e-4),
    pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04),
    pk.Variances(tau2=0.09, slope2=0.004, covariance=-0.01, r2=0.04),
    pk.Variances(tau2=0.09, slope2=0.01, covariance=0.03, r2=0.04),
    pk.Variances(slope2=0.01, r2=0.04),
]


@pytest.fixture(scope="module")
def data():
    """Simulate more subjects than one block, with single samples, ties and samples at t = 0."""
    rng = np.random.default_rng(1)
    times = [rng.integers(0, 25, size) / 2 for size in rng.integers(1, 8, 530)]
    return pk.simulate(pk.Design(times, dose=rng.uniform(50, 200, 530)), VARIANCES[3], rng=2)


@pytest.fixture(scope="module")
def fit(data):
    return pk.fit(data, "me_sde", mean="linear")


def compute_latent_covariance(v, s, t):
    s = s[:, None]
    return v.tau2 + v.sigma2 * np.minimum(s, t) + v.slope2 * s * t + v.covariance * (s + t)


def compute_dense_covariance(v, t):
    return compute_latent_covariance(v, t, t) + v.r2 * np.eye(t.size)


@pytest.mark.parametrize("v", VARIANCES, ids=repr)
def test_residuals_match_cholesky_and_generalised_least_squares(data, fit, v):
    computed_residuals = residuals(data, replace(fit, variances=v))
    raw_residuals = data.y - fit.curve(data.time, data.dose)
    for subject_index in range(0, data.n_subjects, 7):
        subject_mask = data.design.subject == subject_index
        t, subject_covariance = (
            data.time[subject_mask],
            compute_dense_covariance(v, data.time[subject_mask]),
        )
        expected = np.linalg.solve(
            np.linalg.cholesky(subject_covariance), raw_residuals[subject_mask]
        )
        assert computed_residuals.innovations[subject_mask] == pytest.approx(
            expected, rel=1e-6, abs=1e-7
        )
        linear_basis = np.column_stack([np.ones(t.size), t])
        precision_weighted_basis = np.linalg.solve(subject_covariance, linear_basis).T
        standardised_level = (
            precision_weighted_basis[0]
            @ raw_residuals[subject_mask]
            / np.sqrt(precision_weighted_basis[0].sum())
        )
        assert computed_residuals.levels[subject_index] == pytest.approx(
            standardised_level, abs=1e-7
        )
        if np.ptp(t):
            coefficient_covariance = np.linalg.inv(precision_weighted_basis @ linear_basis)
            standardised_trend = (
                coefficient_covariance @ precision_weighted_basis @ raw_residuals[subject_mask]
            )[1] / np.sqrt(coefficient_covariance[1, 1])
            assert computed_residuals.trends[subject_index] == pytest.approx(
                standardised_trend, rel=1e-6, abs=1e-7
            )
        else:
            assert np.isnan(computed_residuals.trends[subject_index])


def test_batch_innovations_match_individual_innovations(data, fit):
    variance_arrays_by_name = {
        variance_name: np.array(
            [getattr(case_variances, variance_name) for case_variances in VARIANCES]
        )
        for variance_name in vars(VARIANCES[0])
    }
    raw_residuals = residuals(data, fit).raw
    batch_innovations = standardise_residuals(
        data.design,
        LinearModel.from_variances(
            variance_arrays_by_name,
            data.time,
            np.tile(raw_residuals[:, None], len(VARIANCES)),
            None,
        ),
    ).innovations
    for case_innovations, case_variances in zip(batch_innovations.T, VARIANCES, strict=True):
        np.testing.assert_allclose(
            case_innovations, residuals(data, replace(fit, variances=case_variances)).innovations
        )


@pytest.mark.parametrize("v", VARIANCES, ids=repr)
def test_latent_path_matches_conditional_normal(data, fit, v):
    prediction_times = np.array([0, 0.3, 2, 6.5, 20])
    for subject in (1, 2, 3, 200):
        subject_mask = data.subject == subject
        t, subject_residuals = (
            data.time[subject_mask],
            (data.y - fit.curve(data.time, data.dose))[subject_mask],
        )
        latent_sample_covariance = compute_latent_covariance(v, prediction_times, t)
        regression_weights = latent_sample_covariance @ np.linalg.inv(
            compute_dense_covariance(v, t)
        )
        path = latent_path(data, replace(fit, variances=v), subject, prediction_times)
        assert path.mean == pytest.approx(regression_weights @ subject_residuals, abs=1e-7)
        expected = np.diag(
            compute_latent_covariance(v, prediction_times, prediction_times)
            - regression_weights @ latent_sample_covariance.T
        )
        assert path.sd**2 == pytest.approx(expected, abs=1e-6)


def test_latent_path_interpolates_samples_without_measurement_error():
    data = pk.simulate(pk.Design([1, 2, 5], 10), VARIANCES[3], rng=1)
    fit = replace(pk.fit(data, "sde", mean="linear"), variances=pk.Variances(sigma2=0.1))
    path = latent_path(data, fit, 1, [1, 2, 5, 3.5])
    assert path.mean[:3] == pytest.approx(residuals(data, fit).raw[:3])
    assert path.sd == pytest.approx([0, 0, 0, np.sqrt(0.1 * 3 / 4)], abs=1e-7)  # a Brownian bridge


def test_unknown_subject_error_lists_example_ids(data, fit):
    with pytest.raises(pk.InputError, match="no subject '1'; the first IDs are 1, 2"):
        latent_path(data, fit, "1")


def test_variogram_matches_a_loop_over_pairs(data, fit):
    true_variances, raw_residuals, pair_statistics = VARIANCES[4], residuals(data, fit).raw, []
    for subject_sample_indices in np.split(
        np.arange(raw_residuals.size), data.design.first_sample_indices[1:]
    ):
        t, subject_covariance = (
            data.time[subject_sample_indices],
            compute_dense_covariance(true_variances, data.time[subject_sample_indices]),
        )
        for earlier_sample_index, later_sample_index in zip(
            *np.triu_indices(subject_sample_indices.size, 1), strict=True
        ):
            pair_statistics.append(
                (
                    t[later_sample_index] - t[earlier_sample_index],
                    (
                        raw_residuals[subject_sample_indices[later_sample_index]]
                        - raw_residuals[subject_sample_indices[earlier_sample_index]]
                    )
                    ** 2,
                    subject_covariance[earlier_sample_index, earlier_sample_index]
                    + subject_covariance[later_sample_index, later_sample_index]
                    - 2 * subject_covariance[earlier_sample_index, later_sample_index],
                )
            )
    pairs = SamplePairs(data.design)
    pair_statistics_by_bin = np.split(
        np.array(sorted(pair_statistics)), np.cumsum(pairs.bins.sizes)[:-1]
    )
    interval, observed, predicted = np.array(
        [bin_pair_statistics.mean(axis=0) for bin_pair_statistics in pair_statistics_by_bin]
    ).T
    assert pairs.bins.centres == pytest.approx(interval)
    assert pairs.observed(raw_residuals) == pytest.approx(observed)
    assert pairs.predict_variogram(
        build_linear_model(data, replace(fit, variances=true_variances))
    )[:, 0] == pytest.approx(predicted)


def test_long_schedule_pairs_are_bounded_and_span_all_lags():
    pairs = SamplePairs(pk.Design(np.arange(5000), 2))
    assert pairs.bins.sizes.sum() <= MAX_PAIR_OFFSETS * 10_000
    assert pairs.bins.centres[0] < 2
    assert pairs.bins.centres[-1] > 1000


def test_values_that_differ_by_rounding_share_a_bin():
    assert Bins(np.array([0.3 - 0.2, 0.2 - 0.1, 0.2]), 8).sizes.tolist() == [2, 1]


def test_integer_subject_matches_string_id():
    data = pk.data.load("indometacin")
    fit = pk.fit(data, "me_sde", mean="linear")
    by_number, by_text = (
        pk.diagnostics.latent_path(data, fit, subject_id).mean for subject_id in (2, "2")
    )
    assert by_number.tolist() == by_text.tolist()
