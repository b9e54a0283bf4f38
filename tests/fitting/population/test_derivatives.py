"""The search's derivatives. An incorrect one may only slow the search, which no fit reveals."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.fitting.population.flip_flop import build_flip_matrix, flip_modes, predict_flip_gain
from pkteach.fitting.population.laplace import find_modes
from pkteach.fitting.population.likelihood import PopulationLikelihood
from pkteach.fitting.population.subjects import PaddedSamples, compute_conditional_terms
from pkteach.fitting.secant import SecantOptimiser
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.rivals import Population

TIMES = np.array([0.25, 0.5, 1, 2, 4, 6, 8, 12, 24])


def test_conditional_score_and_information_match_differences_and_dense_matrix():
    model, t = STRUCTURAL_MODELS["oral"], TIMES[:, None, None]
    log_pk_parameters, noise_variances = (
        np.log([2, 10, 1.5])[:, None, None],
        np.array([0.01, 0.04, 0.05])[:, None, None],
    )
    curve, jacobian = model.evaluate_log_curve(t, log_pk_parameters)
    y = curve + np.log(100) + np.random.default_rng(1).normal(0, 0.3, t.shape)
    samples = PaddedSamples(t, np.diff(t, axis=0, prepend=0), y, np.log([100.0]), None, None, None)
    terms = compute_conditional_terms(model, samples, log_pk_parameters, noise_variances)
    difference_steps = 1e-5 * np.eye(3)[:, :, None]
    forward_loglik, backward_loglik = (
        compute_conditional_terms(
            model, samples, log_pk_parameters + signed_steps, noise_variances
        ).loglik
        for signed_steps in (difference_steps, -difference_steps)
    )
    assert terms.score.ravel() == pytest.approx(
        (forward_loglik - backward_loglik).ravel() / 2e-5, rel=1e-6
    )
    concentrations, log_curve_jacobian = 100 * np.exp(curve.ravel()), jacobian[..., 0, 0]
    dense_covariance = 0.05 * np.minimum.outer(TIMES, TIMES) + np.diag(
        0.01 + 0.04 / concentrations**2
    )
    assert terms.information[..., 0, 0] == pytest.approx(
        log_curve_jacobian @ np.linalg.solve(dense_covariance, log_curve_jacobian.T)
    )


def test_bfgs_update_satisfies_secant_equation():
    true_curvature, step = np.array([[3.0, 1], [1, 2]]), np.array([[0.1], [0.3]])

    def compute_inexact_derivatives(x, _):
        return (
            -(x * (true_curvature @ x)).sum(axis=0) / 2,
            -true_curvature @ x,
            np.diag([2.0, 1])[..., None],
        )

    optimiser, problem_indices = SecantOptimiser(compute_inexact_derivatives, -step), np.arange(1)
    with np.errstate(all="ignore"):
        optimiser(-step, problem_indices)
    assert optimiser(0 * step, problem_indices)[2][..., 0] @ step == pytest.approx(
        true_curvature @ step
    )


@pytest.mark.parametrize(
    ("truth", "max_evaluations"),
    [(Population(), 8.5), (Population(cv_cl=0, cv_v=0), 44)],
    ids=["usual", "zero"],
)
def test_fit_needs_few_likelihood_evaluations(monkeypatch, truth, max_evaluations):
    batch_sizes, evaluate = [], PopulationLikelihood.__call__

    def count_evaluations(self, x, dataset_indices):
        batch_sizes.append(dataset_indices.size)
        return evaluate(self, x, dataset_indices)

    monkeypatch.setattr(PopulationLikelihood, "__call__", count_evaluations)
    design = pk.Design(TIMES, 24)
    y = pk.draw(design, truth, 40, curve=pk.Oral(), rng=1).y
    pk.fit_many(design, y, candidates="pop_sde", mean="oral")
    assert sum(batch_sizes) / 40 < max_evaluations


@pytest.fixture(scope="module")
def oral_fits():
    data = pk.simulate(pk.Design(TIMES, 24), Population(), curve=pk.Oral(), rng=1)
    return pk.fit(data, "pop_ode", mean="oral").batch


def test_predicted_mode_matches_mode_under_perturbed_parameters(oral_fits):
    modes, dataset_indices = oral_fits.optimum.modes.flatten(), np.arange(1)
    subject_units = oral_fits.search.build_likelihood(None).build_units(
        oral_fits.optimum.x + 0.1, dataset_indices
    )
    predicted_modes, predicted_gain = modes.predict_mode(subject_units)
    current_terms = oral_fits.search.subjects.compute_conditional_terms(
        *subject_units[:2], modes.phi[:, None], subject_units.noise[:, None]
    )
    mode_alpha, log_posterior, _ = find_modes(
        oral_fits.search.subjects, subject_units, predicted_modes, exact=True
    )
    assert subject_units.compute_phi(predicted_modes) == pytest.approx(
        subject_units.compute_phi(mode_alpha), abs=0.01
    )
    assert current_terms.loglik[0] + predicted_gain == pytest.approx(log_posterior, abs=0.05)


def test_predicted_flip_gain_matches_refit(oral_fits):
    search, optimum = oral_fits.search, oral_fits.optimum
    log_typical_values, random_effect_covariance, noise_variances = (
        search.parameters.compute_values(optimum.x)
    )
    flipped_optimum = search.find_local_maximum(
        search.parameters.build_start(build_flip_matrix(3) @ log_typical_values, noise_variances),
        flip_modes(optimum.modes),
    )
    refit_loglik_gain = flipped_optimum.loglik - optimum.loglik
    assert refit_loglik_gain < -3
    assert predict_flip_gain(
        optimum.modes, log_typical_values, random_effect_covariance
    ) == pytest.approx(refit_loglik_gain, rel=0.1)
