import numpy as np
import pytest

import pkteach as pk


@pytest.mark.parametrize(("var_d", "expected"), [(0.44, (0.36, 0.28)), (0.08, (0, 0.64))])
def test_estimates_match_worked_examples(var_d, expected):
    estimates = pk.moment_estimates(var_d=var_d, var_z1=0.68, t1=1, t2=2, r2=0.04)
    assert (estimates.sigma2, estimates.tau2) == pytest.approx(expected)
    assert pk.process_variance(var_d=0.28, t1=1, t2=3, r2=0.02) == pytest.approx(0.12)


def test_negative_estimate_is_returned_with_a_note():
    estimates = pk.moment_estimates(var_d=0.05, var_z1=0.68, t1=0, t2=3, r2=0.04)
    assert estimates.sigma2 == pytest.approx(-0.01)
    assert estimates.negative == ("sigma2",)
    assert "σ² is negative" in repr(estimates)


@pytest.mark.parametrize("r2", [0.3, None])
def test_estimates_are_unbiased_and_standard_errors_match_simulation(r2):
    truth, subject_count = pk.Variances(tau2=0.28, sigma2=0.12, r2=0.3), 12
    y = pk.draw(pk.Design([1.5, 4], subject_count), truth, 100_000, rng=1).y.reshape(
        -1, subject_count, 2
    )
    centred_first_samples, centred_changes = (
        uncentred_values - uncentred_values.mean(axis=1, keepdims=True)
        for uncentred_values in (y[..., 0], y[..., 1] - y[..., 0])
    )
    var_d, var_z1, change_first_covariance = (
        (first_factor * second_factor).sum(axis=1) / (subject_count - 1)
        for first_factor, second_factor in [
            (centred_changes, centred_changes),
            (centred_first_samples, centred_first_samples),
            (centred_changes, centred_first_samples),
        ]
    )
    simulated_estimates = pk.moment_estimates(
        var_d=var_d, var_z1=var_z1, cov_dz1=change_first_covariance, t1=1.5, t2=4, r2=r2
    )
    exact_estimates = pk.moment_estimates(
        var_d=0.9, var_z1=0.76, cov_dz1=-0.3, t1=1.5, t2=4, r2=r2, n=subject_count
    )
    for name in ("sigma2", "tau2") if r2 else ("sigma2", "tau2", "r2"):
        assert getattr(simulated_estimates, name).mean() == pytest.approx(
            getattr(truth, name), abs=0.005
        )
        assert getattr(simulated_estimates, name).std() == pytest.approx(
            getattr(exact_estimates, f"{name}_se"), rel=0.015
        )


def test_dataset_and_summaries_give_equal_estimates():
    data = pk.simulate(pk.Design([[1, 2, 5]] * 9 + [[1]]), pk.Variances(tau2=0.1, r2=0.04), rng=1)
    y = data.y[:-1].reshape(9, 3)
    summaries = {"var_d": np.var(y[:, 2] - y[:, 0], ddof=1), "var_z1": np.var(y[:, 0], ddof=1)}
    expected = pk.moment_estimates(**summaries, t1=1, t2=5, r2=0.04, n=9)
    assert vars(pk.moment_estimates(data, r2=0.04)) == pytest.approx(vars(expected))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"t2": 1}, "later than t1"),
        ({"var_d": -1}, "var_d cannot be negative"),
        ({"r2": None}, "give r2"),
    ],
)
def test_invalid_summaries_are_rejected(overrides, message):
    with pytest.raises(pk.InputError, match=message):
        pk.moment_estimates(**{"var_d": 1, "var_z1": 1, "t1": 1, "t2": 2, "r2": 0.1, **overrides})


def test_censored_samples_are_rejected():
    data = pk.simulate(pk.Design([1, 2, 24], 20), pk.rivals.Population(lloq=0.1), rng=1)
    with pytest.raises(pk.InputError, match="at t = 24 are below quantification"):
        pk.moment_estimates(data)
    assert pk.moment_estimates(data, t2=2) == pk.moment_estimates(data.select(data.time < 24))
