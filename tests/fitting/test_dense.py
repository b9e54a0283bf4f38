"""Agreement with a slow dense likelihood, on random designs."""

import numpy as np
import pytest
from scipy.optimize import minimize

import pkteach as pk
from pkteach.fitting.dense import compute_dense_loglik
from pkteach.fitting.fitter import make_fitter
from tests import dense


def simulate_random_case(seed):
    """Simulate 4 or more subjects with 2 or more samples, and variance ratios of 1e-6 to 1e6."""
    rng = np.random.default_rng(seed)
    subject_count, max_sample_count = (
        (4, 2) if seed % 3 == 0 else (rng.integers(4, 9), rng.integers(2, 6))
    )
    times = [
        np.sort(rng.uniform(0.1, 12, rng.integers(2, max_sample_count + 1)))
        for _ in range(subject_count)
    ]
    if seed % 4 == 1:
        times = [times[0]] * subject_count
    if seed % 8 == 2:
        times[0] = np.repeat(times[0], 2)
    if seed % 8 == 7:
        times = [subject_times - subject_times[0] for subject_times in times]
    r2 = 10 ** rng.uniform(-6, 2)
    tau2, sigma2 = r2 * 10.0 ** rng.choice([-6, -1, 0, 1, 6], 2)
    truth = pk.Variances(tau2=tau2, sigma2=sigma2, r2=r2)
    return pk.simulate(pk.Design(times), truth, rng=rng), truth


@pytest.mark.parametrize("seed", range(48))
def test_fit_matches_dense_maximum(seed):
    data, truth = simulate_random_case(seed)
    use_reml, r2 = seed % 5 in (1, 3), truth.r2 if seed % 7 in (2, 5) else None
    comparison = pk.compare(data, mean="linear", method="reml" if use_reml else "ml", r2=r2)
    # With r² known and far too small, log L is in the millions, and the oracle's rounding shows.
    tolerances = {"abs": 1e-5, "rel": 1e-9}
    for name, fit in comparison.fits.items():
        assert fit.converged
        assert fit.loglik == pytest.approx(
            dense.maximise_loglik(data, name, use_reml, r2), **tolerances
        )
        dense_covariance = dense.build_covariance(data, **vars(fit.variances))
        assert fit.loglik == pytest.approx(
            dense.compute_loglik(
                dense_covariance, dense.build_linear_basis(data), data.y, use_reml
            ),
            **tolerances,
        )


@pytest.mark.parametrize("seed", range(12))
def test_loglik_at_given_variances_matches_dense_oracle(seed):
    data, truth = simulate_random_case(seed)
    dense_covariance = dense.build_covariance(data, **vars(truth))
    variance_keywords = {"tau2": truth.tau2, "sigma2": truth.sigma2, "r2": truth.r2}
    saturated_basis = np.equal.outer(data.time, np.unique(data.time)) * 1.0
    expected = dense.compute_loglik(
        dense_covariance, saturated_basis[:, :0], data.y - pk.Bolus()(data.time, 100)
    )
    assert pk.log_likelihood(data, **variance_keywords, mean=pk.Bolus()) == pytest.approx(
        expected, abs=1e-6
    )
    if data.design.is_common:
        actual = pk.log_likelihood(data, **variance_keywords, mean="saturated", method="reml")
        assert actual == pytest.approx(
            dense.compute_loglik(dense_covariance, saturated_basis, data.y, reml=True), abs=1e-6
        )


@pytest.mark.parametrize("seed", range(24))
def test_recursion_matches_dense_definition(seed):
    data, truth = simulate_random_case(seed)
    slope2 = truth.r2 * [0, 1e-3, 1, 1e4][seed // 6]
    intercept_slope_covariance = [-1, -0.5, 0, 0.3, 1][seed % 5] * np.sqrt(truth.tau2 * slope2)
    variance_keywords = {**vars(truth), "slope2": slope2, "covariance": intercept_slope_covariance}
    dense_loglik = compute_dense_loglik(data, pk.Variances(**variance_keywords), pk.Bolus())
    residuals = data.y - pk.Bolus()(data.time, 100)
    oracle_loglik = dense.compute_loglik(
        dense.build_covariance(data, **variance_keywords),
        dense.build_linear_basis(data)[:, :0],
        residuals,
    )
    assert dense_loglik == pytest.approx(oracle_loglik, abs=1e-6)
    assert pk.log_likelihood(data, **variance_keywords, mean=pk.Bolus()) == pytest.approx(
        dense_loglik, abs=1e-6
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"slope": 1}, "a component must be one of"),
        ({"slope2": -1}, "cannot be negative"),
        ({"covariance": 0.1}, "correlation beyond"),
        ({"tau2": 1, "slope2": [1, 0.2], "covariance": -0.5}, "correlation beyond"),
        ({"mean": "biexponential"}, "as a curve"),
    ],
)
def test_log_likelihood_rejects_invalid_arguments(arguments, message):
    with pytest.raises(pk.InputError, match=message):
        pk.log_likelihood(simulate_random_case(4)[0], **{"r2": 1, "mean": "linear", **arguments})


@pytest.mark.parametrize("seed", range(12))
def test_random_slope_fit_matches_dense_maximum(seed):
    rng = np.random.default_rng(seed)
    times = [rng.uniform(0, 12, 4) for _ in range(8)]
    truth = pk.Variances(tau2=10.0 ** (seed % 4 - 2), slope2=0.002 * (seed % 3), r2=0.02)
    data = pk.simulate(pk.Design(times if seed % 2 else times[:1] * 8), truth, rng=rng)

    def compute_cost(p):
        dense_covariance = dense.build_covariance(
            data, p[0] ** 2, 0, 1, p[1] ** 2 + p[2] ** 2, p[0] * p[1]
        )
        return -dense.compute_loglik(
            dense_covariance, dense.build_linear_basis(data), data.y, profile=True
        )

    expected_loglik = -min(
        minimize(compute_cost, [3, initial_slope, 0.1]).fun for initial_slope in (-0.2, 0.2)
    )
    fit = pk.fit(data, "me_slope", mean="linear")
    assert fit.loglik == pytest.approx(expected_loglik, abs=1e-5)
    dense_covariance = dense.build_covariance(data, **vars(fit.variances))
    assert fit.loglik == pytest.approx(
        dense.compute_loglik(dense_covariance, dense.build_linear_basis(data), data.y), abs=1e-6
    )


@pytest.mark.parametrize("r2", [1e-2, 1e-8])
@pytest.mark.parametrize(
    ("mean", "curve"), [("oral", pk.Oral()), ("biexponential", pk.Biexponential())]
)
def test_nonlinear_fit_matches_dense_loglik_and_exceeds_true_curve(mean, curve, r2):
    design = pk.Design([0.25, 0.5, 1, 2, 4, 8, 12], 8, dose=np.arange(1, 9) * 25)
    data = pk.simulate(design, pk.Variances(tau2=2 * r2, sigma2=r2 / 4, r2=r2), curve=curve, rng=1)
    fit = pk.fit(data, "me_sde", mean=mean)
    residuals = data.y - type(curve)(**fit.curve.parameters)(data.time, data.dose)
    dense_covariance = dense.build_covariance(data, **vars(fit.variances))
    assert fit.converged
    assert fit.loglik == pytest.approx(
        dense.compute_loglik(dense_covariance, dense.build_linear_basis(data)[:, :0], residuals),
        abs=1e-5,
    )
    assert 0 < fit.loglik - pk.fit(data, "me_sde", mean=curve).loglik < 8


def test_loglik_sums_across_blocks_of_unequal_schedules():
    rng = np.random.default_rng(0)
    design = pk.Design([rng.uniform(0, 9, rng.integers(1, 12)) for _ in range(1300)])
    truth = pk.Variances(tau2=0.1, sigma2=0.02, r2=0.04)
    data = pk.simulate(design, truth, rng=1)
    subjects = zip(
        *(
            np.split(sample_array, design.first_sample_indices[1:])
            for sample_array in (data.time, data.y - data.draws.mean)
        ),
        strict=True,
    )
    expected = sum(
        dense.compute_loglik(truth.matrix(t), np.empty((t.size, 0)), subject_residuals)
        for t, subject_residuals in subjects
    )
    actual = pk.log_likelihood(data, tau2=0.1, sigma2=[0.02] * 30, r2=0.04, mean=pk.Bolus())
    assert actual == pytest.approx([expected] * 30, abs=1e-7)


@pytest.mark.parametrize("tile_size", [40, 160_000], ids=["many tiles", "one tile"])
@pytest.mark.parametrize("slope2", [0.0, 0.002])
def test_points_sharing_a_pass_match_dense_loglik(monkeypatch, tile_size, slope2):
    monkeypatch.setattr("pkteach.fitting.tiles.TILE_SIZE", tile_size)
    design = pk.Design([[1.0], [0.5, 3], [0, 2, 2, 9], [1, 4, 6]])
    data = pk.simulate(design, pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04), rng=1)
    rng = np.random.default_rng(1)
    tau2, sigma2 = rng.uniform(0, 1, 80), rng.choice([0, 0.01, 0.3], 80)
    fixed_variance_keywords = {"r2": 0.04, "slope2": slope2}
    actual = pk.log_likelihood(
        data, tau2=tau2, sigma2=sigma2, mean=pk.Bolus(), **fixed_variance_keywords
    )
    expected = [
        compute_dense_loglik(
            data,
            pk.Variances(tau2=point_tau2, sigma2=point_sigma2, **fixed_variance_keywords),
            pk.Bolus(),
        )
        for point_tau2, point_sigma2 in zip(tau2, sigma2, strict=True)
    ]
    assert actual == pytest.approx(expected, abs=1e-10)


def test_batch_loglik_is_independent_of_tile_size(monkeypatch):
    design = pk.Design([[1.0, 3], [0.5, 3, 8], [1, 2, 5, 9], [1, 4, 6]] * 3)
    y = pk.draw(design, pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04), 6, rng=1).y
    fitter = make_fitter(design, "linear", pk.CANDIDATES, "reml", None)
    surface, dataset_indices = fitter.build_surface(fitter.summarise(y)), np.arange(6)
    shared_points, per_dataset_points = (
        np.random.default_rng(1).uniform(0, 2, (2, 5, n)) for n in (1, 6)
    )
    expected = [
        surface(evaluation_points, dataset_indices)
        for evaluation_points in (shared_points, per_dataset_points)
    ]
    monkeypatch.setattr("pkteach.fitting.tiles.TILE_SIZE", 4)
    assert np.allclose(
        [
            surface(evaluation_points, dataset_indices)
            for evaluation_points in (shared_points, per_dataset_points)
        ],
        expected,
        rtol=1e-12,
    )
