"""The population likelihood against published values, quadrature and finite differences."""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.linalg import expm
from scipy.special import logsumexp

import pkteach as pk
from pkteach.fitting.population.laplace import SubjectUnits, compute_laplace_terms, find_modes
from pkteach.fitting.population.result import compute_student_quantile
from pkteach.fitting.population.subjects import compute_residual_terms
from pkteach.model.means import extract_typical_parameters
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.rivals import Population

OMITTED_PARAMETERS = ("a2", "correlation")
CURVES = {"linear": pk.Bolus(), "oral": pk.Oral(), "biexponential": pk.Biexponential()}
DESIGN = pk.Design([0.25, 0.5, 1, 2, 4, 8, 12, 24], 8)


def load_reference_data(case):
    rows = pd.read_csv(Path(__file__).parents[2] / "reference" / case / "data.csv")
    return pk.Dataset(subject=rows.id, time=rows.time, y=rows.y, dose=rows.get("dose"))


def solve_log_concentration(mean, t, phi):
    """Solve the compartments' differential equations for a unit dose."""
    cl, central_volume, *other_parameters = np.exp(phi)
    if mean == "linear":
        return -np.log(central_volume) - cl / central_volume * t
    if mean == "oral":
        (ka,), k = other_parameters, cl / central_volume
        return np.log(ka / (central_volume * (ka - k)) * (np.exp(-k * t) - np.exp(-ka * t)))
    distribution_clearance, peripheral_volume = other_parameters
    transfer_rate_matrix = np.array(
        [
            [
                -(cl + distribution_clearance) / central_volume,
                distribution_clearance / peripheral_volume,
            ],
            [distribution_clearance / central_volume, -distribution_clearance / peripheral_volume],
        ]
    )
    return np.log([expm(transfer_rate_matrix * time)[0, 0] / central_volume for time in t])


def compute_conditional_log_density(fit, t, y, curve, censored):
    """Compute log p(y | curve) with dense matrices, on the scale asinh(C/b)."""
    population = fit.population
    arcsinh_scale = (
        np.sqrt(population.a2 / (population.r2 + population.sigma2 * np.diff(t, prepend=0))) + 1e-9
    )
    predicted_concentrations, measured_concentrations = np.exp(curve), np.exp(y)
    transform_derivative = predicted_concentrations / np.hypot(
        predicted_concentrations, arcsinh_scale
    )
    residual_covariance = population.sigma2 * np.minimum.outer(t, t) + np.diag(
        population.r2 + population.a2 / predicted_concentrations**2
    )
    residual_covariance *= np.outer(transform_derivative, transform_derivative)
    transformed_residuals = np.arcsinh(measured_concentrations / arcsinh_scale) - np.arcsinh(
        predicted_concentrations / arcsinh_scale
    )
    measured_rows, censored_rows = np.flatnonzero(~censored), np.flatnonzero(censored)
    precision_times_residuals = np.linalg.solve(
        residual_covariance[np.ix_(measured_rows, measured_rows)],
        transformed_residuals[measured_rows],
    )
    log_density = (
        -(
            transformed_residuals[measured_rows] @ precision_times_residuals
            + np.linalg.slogdet(
                2 * np.pi * residual_covariance[np.ix_(measured_rows, measured_rows)]
            )[1]
        )
        / 2
    )
    log_density += np.log(
        measured_concentrations / np.hypot(measured_concentrations, arcsinh_scale)
    )[measured_rows].sum()
    if censored_rows.size:
        assert not population.sigma2  # so that they are independent
        log_density += stats.norm.logcdf(
            transformed_residuals[censored_rows]
            / np.sqrt(residual_covariance[censored_rows, censored_rows])
        ).sum()
    return log_density


def integrate_by_quadrature(fit, nodes=5):
    """Compute the marginal log-likelihood by adaptive Gauss–Hermite quadrature."""
    data, log_typical_values = fit.data, fit.batch.beta[:, 0]
    eigenvalues, eigenvectors = np.linalg.eigh(fit.population.compute_omega(fit.mean))
    omega_root = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, eigenvalues > 1e-9]
    dimension, loglik = omega_root.shape[1], 0.0
    hermite_nodes, hermite_weights = np.polynomial.hermite_e.hermegauss(nodes)
    quadrature_points = np.array(list(product(hermite_nodes, repeat=dimension)))
    log_weights = np.log(np.prod(list(product(hermite_weights, repeat=dimension)), axis=1))
    for subject_sample_indices in np.split(
        np.arange(data.y.size), data.design.first_sample_indices[1:]
    ):
        dose = 1.0 if data.dose is None else data.dose[subject_sample_indices]

        def compute_joint_log_density(z, subject_sample_indices=subject_sample_indices, dose=dose):
            curve = np.log(dose) + solve_log_concentration(
                fit.mean, data.time[subject_sample_indices], log_typical_values + omega_root @ z
            )
            conditional_log_density = compute_conditional_log_density(
                fit,
                data.time[subject_sample_indices],
                data.y[subject_sample_indices],
                curve,
                data.censored[subject_sample_indices],
            )
            return conditional_log_density - (z @ z + dimension * np.log(2 * np.pi)) / 2

        mode = optimize.minimize(
            lambda z, f=compute_joint_log_density: -f(z), np.zeros(dimension)
        ).x
        difference_steps = 1e-3 * np.eye(dimension)
        hessian = [
            [
                compute_joint_log_density(mode + first_step - second_step)
                + compute_joint_log_density(mode - first_step + second_step)
                - compute_joint_log_density(mode + first_step + second_step)
                - compute_joint_log_density(mode - first_step - second_step)
                for first_step in difference_steps
            ]
            for second_step in difference_steps
        ]
        posterior_root = np.linalg.cholesky(np.linalg.inv(np.array(hessian) / 4e-6))
        log_integrands = [
            compute_joint_log_density(mode + posterior_root @ z) + z @ z / 2
            for z in quadrature_points
        ]
        loglik += logsumexp(log_integrands + log_weights) + np.log(posterior_root.diagonal()).sum()
    return loglik


def test_theophylline_fit_matches_nlme_and_quadrature():
    data = load_reference_data("theoph_oral")
    fit, sde_fit = (
        pk.fit(data, candidate_name, mean="oral", without=OMITTED_PARAMETERS)
        for candidate_name in pk.POPULATION_CANDIDATES
    )
    assert fit.loglik == pytest.approx(2.34, abs=0.01)
    assert fit.n_parameters == 7
    assert sde_fit.loglik == fit.loglik
    assert sde_fit.variances.sigma2 == 0
    typical_estimates = [fit.parameters[name].estimate for name in ("cl", "v", "ka")]
    assert typical_estimates == pytest.approx([0.0399, 0.457, 1.30], rel=0.003)
    assert np.sqrt(fit.population.compute_omega("oral").diagonal()) == pytest.approx(
        [0.25, 0.12, 0.68], abs=0.005
    )
    assert fit.variances.r2 == pytest.approx(0.029, abs=5e-4)
    assert integrate_by_quadrature(fit) == pytest.approx(1.91, abs=0.03)


def test_theophylline_loglik_with_full_covariance_matches_reference():
    fit = pk.fit(load_reference_data("theoph_oral"), "pop_ode", mean="oral", without="a2")
    subjects, subject_count = fit.batch.search.subjects, 12

    def compute_loglik(x):
        omega_cholesky_factor = np.zeros((3, 3))
        omega_cholesky_factor[np.tril_indices(3)] = x[4:]
        population_values = (
            x[:3],
            omega_cholesky_factor @ omega_cholesky_factor.T,
            np.array([np.exp(x[3]), 0]),
        )
        unit_values = (
            np.repeat(population_array[..., None], subject_count, axis=-1)
            for population_array in population_values
        )
        subject_units = SubjectUnits(
            np.arange(subject_count), np.zeros(subject_count, dtype=int), *unit_values
        )
        conditional_modes = find_modes(
            subjects, subject_units, np.zeros((3, subject_count)), exact=False
        )[0]
        return compute_laplace_terms(subjects, subject_units, conditional_modes).loglik.sum()

    start_parameters = np.r_[fit.batch.beta[:, 0], np.log(0.029), 0.24, 0.12, 0.01, 0, 0.1, 0.6]
    scipy_optimum = optimize.minimize(
        lambda x: -compute_loglik(x), start_parameters, options={"eps": 1e-5, "gtol": 0.01}
    )
    assert -scipy_optimum.fun == pytest.approx(8.03, abs=0.03)
    assert fit.loglik < -scipy_optimum.fun


@pytest.mark.parametrize(
    ("candidate", "laplace_value", "exact"), [("pop_ode", 77.44, 77.52), ("pop_sde", 84.76, 84.81)]
)
def test_warfarin_loglik_matches_reference(candidate, laplace_value, exact):
    fit = pk.fit(
        load_reference_data("warfarin_terminal_linear"),
        candidate,
        mean="linear",
        without=OMITTED_PARAMETERS,
    )
    assert fit.loglik == pytest.approx(laplace_value, abs=0.01)
    assert integrate_by_quadrature(fit) == pytest.approx(exact, abs=0.02)


@pytest.mark.parametrize(
    ("mean", "candidate", "truth"),
    [
        ("linear", "pop_sde", Population(sigma2=0.01, a2=1e-4, correlation=0.5, lloq=1e-9)),
        ("oral", "pop_ode", Population(a2=0.01, lloq=0.6)),
        ("biexponential", "pop_ode", Population(cv_q=0, cv_v2=0)),
    ],
)
def test_laplace_is_close_to_quadrature(mean, candidate, truth):
    design = pk.Design(DESIGN.times[:-1] if truth.sigma2 else DESIGN.times, 5)
    fit = pk.fit(pk.simulate(design, truth, curve=CURVES[mean], rng=3), candidate, mean=mean)
    assert fit.data.censored.any() == (mean == "oral")
    assert bool(fit.variances.sigma2) == bool(truth.sigma2)
    assert fit.loglik == pytest.approx(
        integrate_by_quadrature(fit, nodes=3), abs=0.03 * design.n_subjects
    )


@pytest.mark.parametrize("mean", CURVES)
def test_log_curves_and_jacobians_match_ode_solutions(mean):
    t, curve = DESIGN.times, CURVES[mean]
    name, log_typical_values = extract_typical_parameters(curve)
    assert name == mean
    assert solve_log_concentration(mean, t, log_typical_values) == pytest.approx(curve(t, 1.0))
    for log_pk_parameters in log_typical_values + np.random.default_rng(1).normal(
        0, 1.2, (20, log_typical_values.size)
    ):
        log_curve, jacobian = STRUCTURAL_MODELS[mean].evaluate_log_curve(
            t[:, None, None], log_pk_parameters[:, None, None]
        )
        assert log_curve.ravel() == pytest.approx(
            solve_log_concentration(mean, t, log_pk_parameters), abs=1e-7
        )
        for step, row in zip(1e-5 * np.eye(log_pk_parameters.size), jacobian, strict=True):
            central_difference = solve_log_concentration(
                mean, t, log_pk_parameters + step
            ) - solve_log_concentration(mean, t, log_pk_parameters - step)
            assert row.ravel() == pytest.approx(central_difference / 2e-5, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("mean", CURVES)
@pytest.mark.parametrize("lloq", [1e-9, 0.5])
def test_gradient_matches_central_differences(mean, lloq):
    times = [DESIGN.times[k % 3 :] for k in range(8)]
    truth = Population(sigma2=0.005, a2=1e-3, lloq=lloq)
    data = pk.simulate(pk.Design(times), truth, curve=CURVES[mean], rng=1)
    fits = pk.fit(data, "pop_sde", mean=mean).batch
    likelihood, dataset_indices = fits.search.build_likelihood(fits.optimum.modes), np.arange(1)
    search_coordinates = fits.optimum.x + 0.05
    gradient = [likelihood(search_coordinates, dataset_indices) for _ in range(2)][1][1][:, 0]

    def compute_loglik(point):
        return [fits.search.build_likelihood(likelihood.modes)(point, dataset_indices)[0][0]]

    difference_steps = 1e-4 * np.eye(len(search_coordinates))[:, :, None]
    numerical_gradient = np.ravel(
        [
            np.subtract(
                compute_loglik(search_coordinates + difference_step),
                compute_loglik(search_coordinates - difference_step),
            )
            / 2e-4
            for difference_step in difference_steps
        ]
    )
    assert gradient == pytest.approx(numerical_gradient, rel=0.01, abs=0.01)


def test_purely_additive_error_is_normal_on_natural_scale():
    predicted_concentrations, measured_concentrations = (
        np.array([0.01, 1, 30]),
        np.array([0.2, 0.8, 30.1]),
    )
    terms = compute_residual_terms(
        np.log(measured_concentrations),
        np.log(predicted_concentrations),
        np.array(0.04),
        np.array(1e-12),
    )
    log_density = (
        stats.norm.logpdf(terms.residual, 0, 0.2 / predicted_concentrations) + terms.log_jacobian
    )
    assert log_density == pytest.approx(
        stats.norm.logpdf(measured_concentrations, predicted_concentrations, 0.2)
        + np.log(measured_concentrations),
        abs=1e-5,
    )


@pytest.mark.parametrize("df", [2, 5, 23, 100_000])
def test_student_quantile_matches_scipy(df):
    assert compute_student_quantile(0.975, df) == pytest.approx(stats.t.ppf(0.975, df), rel=1e-4)
