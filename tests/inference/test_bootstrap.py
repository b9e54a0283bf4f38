import json
from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, stats

import pkteach as pk
from pkteach.inference.bootstrap import chi2_tail
from tests import dense

REFERENCE_CASES = json.loads(
    (Path(__file__).parents[1] / "reference" / "null_lrt.json").read_text()
)
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
IRREGULAR_DESIGN = pk.Design(
    [np.random.default_rng(i).uniform(0.2, 12, 3 + i % 4) for i in range(20)]
)


def sample_spectral_null(reference, draws=60_000):
    """Sample the exact null distribution, a function of eigenvalues and N − p independent χ²₁."""
    design = pk.Design(reference["times"], reference["n_subjects"])
    component_covariance = dense.build_covariance(
        design, reference["alternative"] == "me_ode", reference["alternative"] == "sde", 0
    )
    contrasts = linalg.null_space(dense.build_linear_basis(design).T)
    contrast_eigenvalues = np.linalg.eigvalsh(contrasts.T @ component_covariance @ contrasts)
    determinant_eigenvalues = (
        contrast_eigenvalues
        if reference["method"] == "REML"
        else np.linalg.eigvalsh(component_covariance)
    )
    variance_ratio_grid = np.r_[0, np.geomspace(1e-5, 30, 150) / determinant_eigenvalues.max()]
    chi2_draws = np.random.default_rng(1).standard_normal((draws, contrast_eigenvalues.size)) ** 2
    weighted_residual_sums = chi2_draws @ (
        1 / (1 + np.outer(contrast_eigenvalues, variance_ratio_grid))
    )
    likelihood_ratios_on_grid = determinant_eigenvalues.size * np.log(
        weighted_residual_sums[:, :1] / weighted_residual_sums
    ) - np.log1p(np.outer(determinant_eigenvalues, variance_ratio_grid)).sum(axis=0)
    return likelihood_ratios_on_grid.max(axis=1)


def assert_distribution(null, mass_at_zero, quantiles, probs, nsim):
    proportions = [
        (null == 0).mean(),
        *((null <= reference_quantile).mean() for reference_quantile in quantiles),
    ]
    for proportion, expected_probability in zip(proportions, [mass_at_zero, *probs], strict=True):
        assert proportion == pytest.approx(
            expected_probability,
            abs=4
            * np.sqrt(
                expected_probability * (1 - expected_probability) * (1 / null.size + 1 / nsim)
            ),
        )


@pytest.mark.parametrize(
    "reference", REFERENCE_CASES, ids=lambda e: f"{e['alternative']}-{e['method']}"
)
def test_bootstrap_null_distribution_matches_exact_distribution(reference):
    data = pk.simulate(pk.Design(reference["times"], reference["n_subjects"]), TRUTH, rng=1)
    hypothesis_options = {key: reference[key] for key in ("null", "alternative", "method")}
    bootstrap_statistics = pk.bootstrap_lrt(
        data, **hypothesis_options, mean="linear", replicates=100_000, rng=1
    ).null_distribution
    spectral_null_draws = sample_spectral_null(reference)
    quantiles = np.quantile(spectral_null_draws, reference["probs"])
    assert_distribution(
        bootstrap_statistics,
        (spectral_null_draws == 0).mean(),
        quantiles,
        reference["probs"],
        spectral_null_draws.size,
    )
    assert_distribution(
        bootstrap_statistics,
        *(
            reference[reference_field]
            for reference_field in ("mass_at_zero", "quantiles", "probs", "nsim")
        ),
    )


@pytest.mark.parametrize(
    ("null", "alternative", "has_mixture"),
    [
        ("ode", "sde", True),
        ("ode", "me_ode", True),
        ("ode", "me_sde", False),
        ("sde", "me_sde", True),
        ("me_ode", "me_sde", True),
        ("me_ode", "me_slope", True),
        ("ode", "me_slope", False),
    ],
)
@pytest.mark.parametrize("mean", ["linear", "oral"])
def test_bootstrap_supports_nested_pairs_on_irregular_schedule(
    null, alternative, has_mixture, mean
):
    curve = pk.Oral() if mean == "oral" else pk.Bolus()
    data = pk.simulate(IRREGULAR_DESIGN, TRUTH.under(null), curve=curve, rng=2)
    bootstrap_test = pk.bootstrap_lrt(
        data, null=null, alternative=alternative, mean=mean, replicates=39, rng=1
    )
    fits = pk.compare(data, mean=mean, candidates=[null, alternative]).fits
    assert bootstrap_test.statistic == pytest.approx(
        2 * (fits[alternative].loglik - fits[null].loglik)
    )
    assert (
        bootstrap_test.pvalue
        == ((bootstrap_test.null_distribution >= bootstrap_test.statistic).sum() + 1) / 40
    )
    assert 0 < bootstrap_test.null_distribution.mean() < bootstrap_test.df
    assert (bootstrap_test.pvalue_mixture is not None) == has_mixture


@pytest.mark.parametrize(
    ("null", "alternative", "cause"),
    [("sde", "me_ode", "not nested"), ("me_sde", "ode", "smaller"), ("ode", "ode", "not nested")],
)
def test_bootstrap_rejects_non_nested_pairs(null, alternative, cause):
    with pytest.raises(pk.InputError, match=cause):
        pk.bootstrap_lrt(
            pk.simulate(IRREGULAR_DESIGN, TRUTH, rng=1), null=null, alternative=alternative
        )


@pytest.mark.parametrize("df", [1, 2, 3])
def test_chi2_tail_matches_scipy(df):
    assert [chi2_tail(chi2_value, df) for chi2_value in (0, 0.5, 9)] == pytest.approx(
        stats.chi2.sf([0, 0.5, 9], df)
    )
