import numpy as np
import pytest
from scipy import optimize, stats

import pkteach as pk
from pkteach.inference.intervals import profile_deviance, profile_many
from tests import dense

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], 50)


@pytest.mark.parametrize("component", ["tau2", "sigma2", "r2"])
@pytest.mark.parametrize("method", ["ml", "reml"])
def test_interval_limits_match_dense_profile(component, method):
    design = pk.Design(
        [np.random.default_rng(subject_index).uniform(0, 12, 5) for subject_index in range(24)]
    )
    data = pk.simulate(design, pk.Variances(tau2=0.9, sigma2=0.1, r2=0.04), rng=1)
    interval = pk.profile_interval(data, component, level=0.9, method=method)
    free_components = [name for name in ("tau2", "sigma2", "r2") if name != component]

    def compute_deviance(roots, value):
        v = dense.build_covariance(
            data, **{component: value}, **dict(zip(free_components, roots**2, strict=True))
        )
        return -2 * dense.compute_loglik(
            v, dense.build_linear_basis(data), data.y, method == "reml"
        )

    twice_max_loglik = 2 * pk.fit(data, "me_sde", method=method).loglik
    interval_limits = [interval.lower, interval.upper]
    deviances = [
        twice_max_loglik + optimize.minimize(compute_deviance, [0.3, 0.3], args=(v,)).fun
        for v in interval_limits
    ]
    assert 0 < interval.lower < interval.estimate < interval.upper
    assert deviances == pytest.approx([stats.chi2.ppf(0.9, 1)] * 2, abs=1e-4)
    assert profile_deviance(data, component, interval_limits, method=method) == pytest.approx(
        deviances, abs=1e-4
    )


@pytest.mark.parametrize("component", ["tau2", "slope2", "covariance", "r2"])
@pytest.mark.parametrize(("slope2", "covariance"), [(0.004, -0.01), (0.0, 0.0)])
def test_random_slope_intervals_match_dense_profile(component, slope2, covariance):
    design = pk.Design(
        [np.random.default_rng(subject_index).uniform(0, 12, 4) for subject_index in range(12)]
    )
    truth = pk.Variances(tau2=0.3, slope2=slope2, covariance=covariance, r2=0.04)
    data = pk.simulate(design, truth, rng=2)
    fit = pk.fit(data, "me_slope", mean="linear")
    interval = pk.profile_interval(data, component, candidate="me_slope", mean="linear")

    def compute_deviance(p, value):
        """Use a Cholesky parametrisation whose first factor is the fixed variance."""
        a, b, c = p
        variances = {
            "tau2": (value, a * a + b * b, a * np.sqrt(abs(value)), c * c),
            "slope2": (a * a + b * b, value, a * np.sqrt(abs(value)), c * c),
            "covariance": (a * a, (value / a) ** 2 + b * b, value, c * c),
            "r2": (a * a, b * b + c * c, a * b, value),
        }[component]
        variances_by_name = dict(
            zip(("tau2", "slope2", "covariance", "r2"), variances, strict=True)
        )
        dense_covariance = dense.build_covariance(data, sigma2=0, **variances_by_name)
        return 2 * (
            fit.loglik
            - dense.compute_loglik(dense_covariance, dense.build_linear_basis(data), data.y)
        )

    assert interval.estimate == getattr(fit.variances, component)
    assert interval.lower <= interval.estimate < interval.upper
    for interval_limit in interval.lower, interval.upper:
        deviance = min(
            optimize.minimize(compute_deviance, [a, 0.1, 0.2], (interval_limit,)).fun
            for a in (-0.3, 0.3)
        )
        if interval_limit == 0:
            assert deviance < stats.chi2.ppf(0.95, 1)
        else:
            assert deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_profile_tracks_global_maximum_of_bimodal_likelihood():
    design = pk.Design([0.5, 1, 2, 4, 6], 3)
    y = [1.99, 2.0, 1.69, 1.24, 1.12, 2.06, 2.23, 1.9, 1.59, 1.04, 2.08, 2.08, 1.9, 1.36, 1.19]
    data = pk.Dataset(subject=design.subject, time=design.time, y=y, dose=100)
    profiled_variance_values, max_loglik = (
        np.linspace(0.004, 0.006, 9),
        pk.fit(data, "me_sde", mean="linear").loglik,
    )
    tau2, sigma2 = np.ix_(*[np.r_[0, np.geomspace(1e-5, 0.1, 150)]] * 2)
    grid_maxima = [
        pk.log_likelihood(data, tau2=tau2, sigma2=sigma2, r2=r2, mean="linear").max()
        for r2 in profiled_variance_values
    ]
    assert profile_deviance(data, "r2", profiled_variance_values, mean="linear") == pytest.approx(
        2 * (max_loglik - np.array(grid_maxima)), abs=0.01
    )


def test_interval_has_positive_width_at_zero_estimate():
    data = pk.simulate(DESIGN, pk.Variances(r2=0.04), rng=3)
    for component in pk.fit(data, "me_sde").at_zero or ["none is at zero"]:
        interval = pk.profile_interval(data, component)
        assert interval.lower == interval.estimate == 0 < interval.upper


@pytest.mark.parametrize(
    ("scenario", "min_coverage", "max_coverage"),
    [("me_sde", 0.925, 0.965), ("me_ode", 0.96, 0.995)],
)
def test_coverage_is_nominal_in_interior_and_conservative_at_zero(
    scenario, min_coverage, max_coverage
):
    truth = TRUTH.under(scenario)
    intervals = profile_many(DESIGN, pk.draw(DESIGN, truth, 2000, rng=1).y, "sigma2")
    assert (
        min_coverage
        < np.mean((intervals.lower <= truth.sigma2) & (truth.sigma2 <= intervals.upper))
        < max_coverage
    )


def test_interval_rejects_component_that_is_not_estimated():
    with pytest.raises(pk.InputError, match="a component that 'sde' estimates"):
        pk.profile_interval(pk.simulate(DESIGN, TRUTH, rng=1), "tau2", candidate="sde")
