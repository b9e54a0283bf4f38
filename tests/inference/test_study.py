import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach import progress
from pkteach.fitting.fitter import make_fitter
from pkteach.inference.replicates import group_into_batches, split_into_chunks

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], 50)


def test_monte_carlo_se_matches_binomial_formula():
    assert pk.monte_carlo_se(0.16, replicates=1000) == pytest.approx(0.0116, abs=5e-5)
    with pytest.raises(pk.InputError, match="from 0 to 1"):
        pk.monte_carlo_se(16, replicates=1000)


@pytest.mark.parametrize(("criterion", "limit"), [("aic", stats.chi2.sf(2, 1) / 2), ("lrt", 0.05)])
def test_false_selection_rate_matches_boundary_asymptotics(criterion, limit):
    design = pk.Design(DESIGN.times, 5000)
    study = pk.selection_study(
        design, TRUTH, scenarios=["sde"], criterion=criterion, replicates=20_000, rng=1
    )
    assert study.frequencies[0, 3] == pytest.approx(limit, abs=4 * study.mcse[0, 3])
    assert study.frequencies.sum() == pytest.approx(1)


@pytest.mark.parametrize("n", [4, 20])
def test_drawn_statistics_match_subject_level_simulation(n):
    design = pk.Design(DESIGN.times, n)
    study = pk.selection_study(
        design, scenarios=[TRUTH], curve=pk.Oral(), mean="linear", replicates=5000, rng=1
    )
    by_subject = pk.fit_many(design, pk.draw(design, TRUTH, 5000, curve=pk.Oral(), rng=2).y)
    for name, values in by_subject["me_sde"].variances.items():
        assert stats.ks_2samp(study.recovery(name).estimates[0, 3], values).pvalue > 0.001


def test_recovery_summaries_match_stored_estimates():
    study = pk.selection_study(DESIGN, TRUTH, replicates=5000, rng=1)
    recovery = study.recovery("tau2")
    estimation_errors = recovery.estimates - np.array([0, 0, 0.09, 0.09])[:, None, None]
    assert recovery.bias == pytest.approx(estimation_errors.mean(axis=2))
    assert recovery.rmse == pytest.approx(np.sqrt((estimation_errors**2).mean(axis=2)))
    assert recovery.bias_mcse == pytest.approx(stats.sem(estimation_errors, axis=2), abs=1e-8)
    assert recovery.on_boundary == pytest.approx((recovery.estimates == 0).mean(axis=2))
    # ML divides by N where N − 2 would be unbiased.
    r2 = study.recovery("r2")
    assert r2.bias[0, 0] == pytest.approx(-0.04 * 2 / 300, abs=4 * r2.bias_mcse[0, 0])
    assert "τ² under SDE only" in repr(study.recovery_table())


def test_scenario_labels_name_generating_model_and_seed_reproduces_study():
    study = pk.selection_study(DESIGN, pk.Variances(sigma2=0.02, r2=0.04), replicates=10)
    assert study.scenarios == ("ode", "sde", "ode", "sde")
    repeated_study = pk.selection_study(
        DESIGN, pk.Variances(sigma2=0.02, r2=0.04), replicates=10, rng=study.seed
    )
    assert (repeated_study.recovery("r2").estimates == study.recovery("r2").estimates).all()


@dataclass
class AlternatingErrorFreeScenario:
    label: str = "every other replicate has no measurement error"

    def draw(self, design, curve, replicates, rng):
        draws = pk.draw(design, TRUTH, replicates, curve=curve, rng=rng)
        return draws._replace(error=draws.error * (np.arange(replicates) % 2)[:, None])


def test_replicates_with_failed_fits_are_undecided():
    tied_design = pk.Design([1, 1, 4, 8], 20)
    study = pk.selection_study(
        tied_design, scenarios=[AlternatingErrorFreeScenario()], replicates=40, rng=1
    )
    assert study.failed.tolist() == [[0, 20, 0, 20]]
    assert study.undecided.tolist() == [20]
    assert study.frequencies.sum() == pytest.approx(0.5)
    assert "20 of SDE only" in " ".join(repr(study).split())


def run_study_and_bootstrap(executor):
    design = pk.Design([[1, 2, 6], [0.5, 4]] * 150)
    study = pk.selection_study(
        design, TRUTH, scenarios=["sde"], replicates=1400, rng=1, executor=executor
    )
    data = pk.simulate(DESIGN, TRUTH, rng=1)
    bootstrap_test = pk.bootstrap_lrt(
        data, null="sde", alternative="me_sde", replicates=9000, rng=1, executor=executor
    )
    return (
        study.counts.tolist(),
        study.recovery("r2").bias.tolist(),
        bootstrap_test.null_distribution.tolist(),
    )


def test_study_recovers_population_additive_error():
    truths = [pk.rivals.Population(a2=0.04), TRUTH]
    design = pk.Design([0.5, 1, 2, 4, 8, 12], 30)
    options = {"candidates": ["me_ode", "pop_ode"], "replicates": 20, "rng": 1}
    study = pk.selection_study(design, scenarios=truths, **options)
    recovery = study.recovery("a2")
    assert recovery.mean[0] == pytest.approx([0, 0.04], abs=0.015)
    assert recovery.mean - recovery.bias == pytest.approx(np.array([[0.04, 0.04], [0, 0]]))
    assert "a² under Population ODE" in repr(study.recovery_table("pop_ode"))


def test_process_pool_matches_serial_results():
    with ProcessPoolExecutor(2, mp_context=multiprocessing.get_context("spawn")) as pool:
        assert run_study_and_bootstrap(pool) == run_study_and_bootstrap(None)


@pytest.mark.slow
def test_dask_cluster_matches_serial_results():
    from distributed import Client, LocalCluster

    cluster_options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "threads_per_worker": 1,
    }
    with LocalCluster(n_workers=2, **cluster_options) as cluster, Client(cluster) as client:
        assert run_study_and_bootstrap(client.get_executor()) == run_study_and_bootstrap(None)


def test_progress_bar_is_shown_and_yields_every_item(monkeypatch, capsys):
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", -1)
    monkeypatch.delenv("TQDM_DISABLE", raising=False)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert list(progress.iter_with_progress(iter(range(5)), 5)) == [0, 1, 2, 3, 4]
    assert "1/5" in capsys.readouterr().err


@pytest.mark.parametrize("curve", [pk.Biexponential(), lambda t: -np.sqrt(t)])
def test_auto_mean_prevents_false_process_noise_in_study(curve):
    design = pk.Design(np.arange(1, 13) / 2, 30)
    options = {"scenarios": [TRUTH.under("me_ode")], "curve": curve, "replicates": 100, "rng": 1}
    assert pk.selection_study(design, **options).frequencies[0, 2] > 0.85


@pytest.mark.parametrize("criterion", ["aic", "heldout"])
def test_batching_scenarios_does_not_change_results(monkeypatch, criterion):
    rivals = pk.rivals
    censored_truths = [rivals.Population(lloq=limit) for limit in (1.0, 3.0)]
    scenarios = dict(
        zip("abcde", [TRUTH, TRUTH.under("ode"), rivals.RIVALS[0], *censored_truths], strict=True)
    )

    def run_study():
        options = {"candidates": pk.CANDIDATES, "criterion": criterion, "replicates": 5, "rng": 1}
        return pk.selection_study(pk.Design(DESIGN.times, 12), scenarios=scenarios, **options)

    batched_study = run_study()
    monkeypatch.setattr("pkteach.inference.replicates._can_join_batch", lambda chunk, batch: False)
    unbatched_study = run_study()
    assert (batched_study.counts == unbatched_study.counts).all()
    assert batched_study.recovery("r2").estimates == pytest.approx(
        unbatched_study.recovery("r2").estimates
    )


def test_batches_respect_chunk_capacity():
    fitter = make_fitter(DESIGN, "linear", pk.CANDIDATES, "ml", None)
    chunks = split_into_chunks(fitter, TRUTH, pk.Bolus(), 1500, seed=1) * 4
    assert [len(chunk_batch) for chunk_batch in group_into_batches(chunks)] == [2, 2]
