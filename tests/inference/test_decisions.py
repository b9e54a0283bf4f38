"""Selection criteria and tests, each checked against its definition."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach.fitting.gaussian_estimator import GaussianEstimator
from pkteach.inference.choose_mean import is_significantly_better

TIMES = [0.5, 1, 2, 4, 8, 12]
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)


def choose_by_forward_tests(loglik):
    def is_rejected(small, large):
        return stats.chi2.sf(2 * (loglik[large] - loglik[small]), 1) / 2 < 0.05

    better = max(["sde", "me_ode"], key=loglik.get)
    if not is_rejected("ode", better):
        return "ode"
    return "me_sde" if is_rejected(better, "me_sde") else better


@pytest.mark.parametrize("candidates", [pk.CANDIDATES, pk.CANDIDATES[::-1]])
def test_lrt_criterion_matches_forward_selection(candidates):
    weak_truth, chosen_candidates = pk.Variances(tau2=0.02, sigma2=0.003, r2=0.04), set()
    for seed in range(40):
        data = pk.simulate(
            pk.Design(TIMES, 16), weak_truth.under(pk.CANDIDATES[seed % 4]), rng=seed
        )
        comparison = pk.compare(data, mean="linear", criterion="lrt", candidates=candidates)
        assert comparison.best == choose_by_forward_tests(
            {candidate_name: fit.loglik for candidate_name, fit in comparison.fits.items()}
        )
        chosen_candidates.add(comparison.best)
    assert chosen_candidates == set(pk.CANDIDATES)


@pytest.mark.parametrize(
    ("criterion", "min_frequency"), [("lrt", 0.88), ("aic", 0.8), ("bic", 0.9), ("heldout", 0.5)]
)
def test_criterion_recovers_generating_model_in_large_study(criterion, min_frequency):
    study = pk.selection_study(
        pk.Design(TIMES, 50), TRUTH, criterion=criterion, replicates=300, rng=1
    )
    assert (study.frequencies.diagonal() > min_frequency).all()


def test_failed_replicates_count_as_exceedances(monkeypatch):
    data = pk.simulate(pk.Design(TIMES, 30), TRUTH, rng=1)
    fit = GaussianEstimator.fit_statistics

    def fit_with_every_tenth_failing(self, statistics):
        fits = fit(self, statistics)
        converged = np.arange(fits["sde"].converged.size) % 10 < 9
        return fits | {"sde": replace(fits["sde"], converged=converged)}

    def run_bootstrap():
        return pk.bootstrap_lrt(
            data, null="ode", alternative="sde", mean="linear", replicates=99, rng=1
        )

    assert run_bootstrap().pvalue == 1 / 100
    monkeypatch.setattr(GaussianEstimator, "fit_statistics", fit_with_every_tenth_failing)
    bootstrap_test = run_bootstrap()
    assert (
        bootstrap_test.failed,
        bootstrap_test.null_distribution.size,
        bootstrap_test.replicates,
    ) == (9, 90, 99)
    assert bootstrap_test.pvalue == 10 / 100
    assert "9 replicates failed" in repr(bootstrap_test)


def test_mean_test_has_one_percent_size_in_small_study():
    design = pk.Design(np.arange(1, 11), 4)
    data, y = pk.simulate(design, TRUTH, rng=1), pk.draw(design, TRUTH, 4000, rng=2).y

    def fit_replicates(mean):
        template_fit = pk.fit(data, "me_sde", mean=mean)
        batch_fits = pk.fit_many(design, y, candidates=["me_sde"], mean=mean)["me_sde"]
        return [replace(template_fit, loglik=loglik) for loglik in batch_fits.loglik]

    is_rejected_per_replicate = [
        is_significantly_better(*saturated_and_linear_fits, data)
        for saturated_and_linear_fits in zip(
            fit_replicates("saturated"), fit_replicates("linear"), strict=True
        )
    ]
    assert 0.005 < np.mean(is_rejected_per_replicate) < 0.022
