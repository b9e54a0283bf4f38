import numpy as np
import pytest

import pkteach as pk
from tests import dense

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
TIMES = [0.5, 1, 2, 4, 8, 12]


@pytest.mark.parametrize("times", [[TIMES] * 7, [TIMES[i % 3 :] for i in range(7)]])
@pytest.mark.parametrize("mean", ["linear", "oral"])
def test_held_out_score_matches_dense_log_density(times, mean):
    data = pk.simulate(pk.Design(times), TRUTH, curve=pk.Oral(), rng=1)
    candidate_names = [*pk.CANDIDATES, "me_slope"]
    comparison = pk.compare(
        data, mean=mean, candidates=candidate_names, criterion="heldout", folds=3
    )
    expected = dict.fromkeys(candidate_names, 0.0)
    for fold in range(3):
        is_held_out = data.design.subject % 3 == fold
        held_out_data = data.select(is_held_out)
        for name, fit in pk.compare(
            data.select(~is_held_out), mean=mean, candidates=candidate_names
        ).fits.items():
            dense_covariance, held_out_residuals = (
                dense.build_covariance(held_out_data, **vars(fit.variances)),
                held_out_data.y - fit.curve(held_out_data.time, 100),
            )
            expected[name] += dense.compute_loglik(
                dense_covariance, np.empty((held_out_residuals.size, 0)), held_out_residuals
            )
    assert comparison.held_out == pytest.approx(expected, abs=1e-3)
    assert comparison.best == max(expected, key=expected.get)


@pytest.mark.parametrize("criterion", ["aic", "bic", "bic_obs"])
def test_best_candidate_minimises_information_criterion(criterion):
    weak_truth = pk.Variances(tau2=0.01, sigma2=0.002, r2=0.04)
    for seed in range(10):
        data = pk.simulate(pk.Design(TIMES, 12), weak_truth, rng=seed)
        comparison = pk.compare(data, mean="linear", criterion=criterion)
        assert comparison.best == min(
            comparison.fits, key=lambda k: getattr(comparison.fits[k], criterion)
        )


def test_table_flags_boundary_estimates_and_escapes_notes():
    data = pk.simulate(pk.Design(TIMES, 50), pk.Variances(r2=0.04), rng=3)
    annotated_data = pk.Dataset(subject=data.subject, time=data.time, y=data.y, notes=("<script>",))
    comparison = pk.compare(annotated_data, mean="linear")
    assert comparison.fits["me_sde"].at_zero
    assert "² = 0" in repr(comparison)
    assert "&lt;script&gt;" in comparison._repr_html_()


def test_procedures_resolve_auto_mean_like_compare():
    data = pk.data.load("theophylline")
    oral_fit = pk.fit(data, "me_sde", mean="oral")
    bootstrap_test = pk.bootstrap_lrt(
        data, null="me_ode", alternative="me_sde", replicates=1, rng=1
    )
    fits = [
        pk.compare(data, population=False).fits["me_sde"],
        pk.fit(data, "me_sde"),
        bootstrap_test.alternative,
    ]
    assert [fit.loglik for fit in fits] == pytest.approx([oral_fit.loglik] * 3)
    assert pk.profile_interval(data, "sigma2").estimate == pytest.approx(oral_fit.variances.sigma2)
