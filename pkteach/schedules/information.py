"""The expected information for σ² in a population model, which ranks schedules without fitting."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.identifiability import check_population
from pkteach.fitting.population.parameters import MIN_R2
from pkteach.model.design import Design
from pkteach.model.kinetics import DEFAULT_CURVE, Curve, apply_curve_duration
from pkteach.model.means import extract_typical_parameters
from pkteach.model.population import Population
from pkteach.model.structural import STRUCTURAL_MODELS, find_structural_name

LINEARISATION_COUNT = 64  # simulated subjects over which the information is averaged


def rank_by_information(
    designs: list[Design], truth: Population, goal_options: Mapping[str, Any]
) -> list[Design]:
    """Sort the designs that can identify a population model, the most informative for σ² first.

    ``goal_options`` may hold the generating ``curve``, the fitted ``mean`` and a known ``r2``.
    """
    curve, is_r2_known = (
        goal_options.get("curve", DEFAULT_CURVE),
        goal_options.get("r2") is not None,
    )
    true_mean, _ = extract_typical_parameters(curve)
    fitted_mean = find_structural_name(goal_options.get("mean")) or true_mean
    identifiable_designs = []
    for design in designs:
        with suppress(InputError):
            check_population(design, fitted_mean)
            for name in (true_mean, fitted_mean):
                STRUCTURAL_MODELS[name].validate_design(apply_curve_duration(design, curve))
            identifiable_designs.append(design)
    return sorted(
        identifiable_designs,
        key=lambda design: (
            -compute_process_information(design, truth, curve, is_r2_known=is_r2_known)
        ),
    )


def compute_process_information(
    design: Design, truth: Population, curve: Curve, *, is_r2_known: bool = False
) -> float:
    """Compute the Fisher information for σ², with the other variances as nuisance parameters.

    To first order in the random effects, a subject's samples are normal with the covariance matrix
    V = GΩGᵀ + σ² min(s, t) + diag(r² + a²/C²), where G is the Jacobian of log C. The information
    matrix of the variances has the entries ½ tr(V⁻¹ ∂V/∂θᵢ V⁻¹ ∂V/∂θⱼ). It is averaged over a fixed
    sample of subjects, each linearised at its own parameters, because a²/C² and censoring differ
    widely between subjects. A sample whose C is below the limit of quantification adds nothing.

    Args:
        design: a common schedule, dose and duration.
        truth: the population at whose variances the information is evaluated.
        curve: the typical subject's compartmental curve.
        is_r2_known: whether r² is fixed, and so is not a nuisance parameter.

    Returns:
        The reciprocal of the large-sample variance of the estimate of σ².
    """
    design = apply_curve_duration(design, curve)
    assert design.dose is not None
    mean_name, typical_phi = extract_typical_parameters(curve)
    omega, times = truth.compute_omega(mean_name), design.times
    phi = np.random.default_rng(0).multivariate_normal(typical_phi, omega, LINEARISATION_COUNT)
    log_curve, jacobian = STRUCTURAL_MODELS[mean_name].evaluate_log_curve(
        times, phi.T[..., None], None if design.duration is None else design.duration[0]
    )
    # The clip keeps 1/C² finite before a lag has ended, and long after the dose.
    log_concentration = np.maximum(np.log(design.dose[0]) + log_curve, -100)
    is_quantified = log_concentration > (-np.inf if truth.log_limit is None else truth.log_limit)

    # Each derivative of V is [subject, sample, sample], with zeros for censored samples.
    pair_mask = is_quantified[:, :, None] & is_quantified[:, None, :]
    identity = np.eye(times.size)
    by_omega = np.einsum("ans,bnt->abnst", jacobian, jacobian) * pair_mask
    by_sigma2 = np.minimum.outer(times, times) * pair_mask
    by_a2 = np.exp(-2 * log_concentration)[..., None] * identity * pair_mask
    covariance = (
        np.tensordot(omega, by_omega)
        + truth.sigma2 * by_sigma2
        + truth.a2 * by_a2
        + max(truth.r2, MIN_R2) * identity
    )
    derivatives = [by_omega[index, index] for index in range(len(omega))]
    derivatives += [by_omega[0, 1] + by_omega[1, 0], by_a2]
    if not is_r2_known:
        derivatives.append(identity * pair_mask)
    subject_information = _compute_last_parameter_information(covariance, [*derivatives, by_sigma2])
    return design.n_subjects * subject_information / LINEARISATION_COUNT


def _compute_last_parameter_information(covariance: Array, derivatives: list[Array]) -> float:
    """Return the Schur complement of the other parameters in the information matrix.

    It is computed as a residual sum of squares, which exists even if that matrix is singular.
    """
    inverse_root = np.linalg.inv(np.linalg.cholesky(covariance))
    whitened = (inverse_root @ np.array(derivatives) @ inverse_root.mT).reshape(
        len(derivatives), -1
    )
    nuisance, target = whitened[:-1].T, whitened[-1]
    norms = np.linalg.norm(nuisance, axis=0)
    nuisance = nuisance[:, norms > 0] / norms[norms > 0]
    residual = target - nuisance @ np.linalg.lstsq(nuisance, target)[0]
    return float(residual @ residual / 2)
