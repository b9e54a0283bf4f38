"""Integrate each subject's φ ~ N(μ, Ω) out, by Laplace's method around its mode.

With ℓ = log p(Y | φ), its gradient s and its expected curvature I, the mode solves φ = μ + Ωs, and

    log p(Y) ≈ ℓ − ½ sᵀΩs − ½ log|1 + IΩ|.

This is first-order conditional estimation with interaction. Ω is never inverted, so it may be
singular. Matrices are [row, column, unit], where a unit is one subject in one problem.
"""

from typing import NamedTuple, cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import invert, multiply_matrices, multiply_vector, select_batch
from pkteach.fitting.population.subjects import ConditionalTerms, Subjects

DIFFERENCE_STEP = 1e-7
COARSE_TOLERANCE, FINE_TOLERANCE = 0.03, 3e-4  # squared standardised distances from a mode
MAX_STEPS = 40


class SubjectUnits(NamedTuple):
    """Each unit's subject and dataset, and the parameters of its population."""

    subject: Array
    dataset: Array
    mu: Array
    omega: Array
    noise: Array

    def take(self, indices: Array | slice) -> "SubjectUnits":
        """Return the selected units."""
        return SubjectUnits(*(select_batch(a, indices) for a in self))

    def compute_phi(self, alpha: Array) -> Array:
        """Return μ + Ωα. In α, the prior's log density is −½ αᵀΩα and the mode has α = s."""
        return self.mu + multiply_vector(self.omega, alpha)


class LaplaceTerms(NamedTuple):
    """Each unit's log p(Y), with its derivatives in the population's parameters."""

    loglik: Array
    mu_gradient: Array
    omega_gradient: Array
    noise_gradient: Array
    phi: Array  #: the mode
    score: Array
    information: Array
    precision: Array  #: (Ω + I⁻¹)⁻¹, which is the curvature in μ
    cross_curvature: Array  #: the curvature between μ and the noise
    noise_curvature: Array


def invert_posterior_factor(information: Array, omega: Array) -> tuple[Array, Array]:
    """Return (1 + IΩ)⁻¹ and |1 + IΩ|. Ω times the inverse is the posterior covariance."""
    matrix = multiply_matrices(information, omega)
    for k in range(len(omega)):
        matrix[k, k] += 1
    return invert(matrix)


def find_modes(
    subjects: Subjects, units: SubjectUnits, alpha: Array, *, exact: bool
) -> tuple[Array, Array, ConditionalTerms]:
    """Maximise each unit's posterior from α; return α, the log density there and the terms.

    Fisher scoring approaches a mode. With ``exact``, Newton's method converges to it, and the terms
    have further points, one difference step along each φ and each variance of the noise.
    """
    active_indices = np.arange(alpha.shape[1])
    tolerance, rounding_error = (FINE_TOLERANCE, 1e-3) if exact else (COARSE_TOLERANCE, 0.0)
    alpha, step, log_posterior = (
        alpha.copy(),
        np.zeros_like(alpha),
        np.full(active_indices.size, -np.inf),
    )
    for iteration in range(MAX_STEPS):
        active_units, trial_alpha = (
            units.take(active_indices) if iteration else units,
            select_batch(alpha, active_indices) + step,
        )
        eta = multiply_vector(active_units.omega, trial_alpha)
        terms = _evaluate_conditional(subjects, active_units, active_units.mu + eta, exact)
        trial_log_posterior = terms.loglik[0] - (trial_alpha * eta).sum(axis=0) / 2
        is_accepted = trial_log_posterior > log_posterior[active_indices] - rounding_error
        if not iteration:
            best_terms = terms
        else:
            for target, source in zip(best_terms, terms, strict=True):
                target[..., active_indices[is_accepted]] = source[..., is_accepted]
        alpha[:, active_indices[is_accepted]], log_posterior[active_indices[is_accepted]] = (
            trial_alpha[:, is_accepted],
            trial_log_posterior[is_accepted],
        )
        gradient = terms.score[:, 0] - trial_alpha
        inverse = (_compute_newton_inverse if exact else _compute_scoring_inverse)(
            terms, active_units.omega
        )
        new_step = multiply_vector(inverse, gradient)
        phi_step = multiply_vector(active_units.omega, new_step)
        # No parameter changes more than e-fold at once, or a subject could jump to another mode.
        new_step /= np.maximum(np.abs(phi_step).max(axis=0), 1)
        step = np.where(is_accepted, new_step, step / 3)
        is_far_from_mode = np.where(
            is_accepted, (gradient * phi_step).sum(axis=0) > tolerance, iteration > 0
        )
        unfinished_indices = np.flatnonzero(
            is_far_from_mode
            & (is_accepted | (np.abs(multiply_vector(active_units.omega, step)).max(axis=0) > 1e-4))
        )
        if not unfinished_indices.size:
            break
        active_indices, step = (
            active_indices[unfinished_indices],
            select_batch(step, unfinished_indices),
        )
    return alpha, log_posterior, best_terms


def _compute_noise_steps(subjects: Subjects, units: SubjectUnits) -> Array:
    """Return difference steps in r², a² and σ², tiny relative to each sample's variance."""
    min_concentration, last_time = (
        subjects.min_concentration[units.dataset, units.subject],
        subjects.last_time[units.subject],
    )
    base_variance = units.noise[0] + 1e-3
    scales = np.array(
        [base_variance, base_variance * min_concentration**2, base_variance / last_time]
    )
    return cast(Array, DIFFERENCE_STEP * (scales[: len(units.noise)] + units.noise))


def _evaluate_conditional(
    subjects: Subjects, units: SubjectUnits, phi: Array, exact: bool
) -> ConditionalTerms:
    if not exact:
        return subjects.compute_conditional_terms(
            units.subject, units.dataset, phi[:, None], units.noise[:, None]
        )
    q, parameter_count = len(phi), len(phi) + len(units.noise)
    directions = np.eye(parameter_count, parameter_count + 1, k=1)[:, :, None]
    noise = units.noise[:, None] + directions[q:] * _compute_noise_steps(subjects, units)[:, None]
    phi = phi[:, None] + directions[:q] * DIFFERENCE_STEP
    return subjects.compute_conditional_terms(units.subject, units.dataset, phi, noise)


def _compute_scoring_inverse(terms: ConditionalTerms, omega: Array) -> Array:
    return invert_posterior_factor(terms.information[:, :, 0], omega)[0]


def _compute_newton_inverse(terms: ConditionalTerms, omega: Array) -> Array:
    """Return (1 + HΩ)⁻¹ with the observed curvature H, or I where the posterior is too flat."""
    q = len(omega)
    observed_curvature = (terms.score[:, :1] - terms.score[:, 1 : q + 1]) / DIFFERENCE_STEP
    curvatures = np.stack([observed_curvature, terms.information[:, :, 0]], axis=2)
    inverse, det = invert_posterior_factor(curvatures, omega[:, :, None])
    return np.where(det[0] > det[1] / 30, inverse[:, :, 0], inverse[:, :, 1])


def compute_laplace_terms(subjects: Subjects, units: SubjectUnits, alpha: Array) -> LaplaceTerms:
    """Compute the approximation and its derivatives, from an α near each unit's mode."""
    alpha, log_posterior, terms = find_modes(subjects, units, alpha, exact=True)
    q, omega = len(alpha), units.omega
    widths = np.vstack(
        [np.full(alpha.shape, DIFFERENCE_STEP), _compute_noise_steps(subjects, units)]
    )
    term_derivatives = ConditionalTerms(*((a[..., 1:, :] - a[..., :1, :]) / widths for a in terms))
    newton_inverse = _compute_newton_inverse(terms, omega)
    # One more Newton step, too short to need the curves again.
    gradient = terms.score[:, 0] - alpha
    step = multiply_vector(newton_inverse, gradient)
    step /= np.maximum((gradient * multiply_vector(omega, step)).sum(axis=0) / FINE_TOLERANCE, 1)
    phi_step, score = multiply_vector(omega, step), alpha + step
    information = terms.information[:, :, 0]
    information = information + np.einsum(
        "abku,ku->abu", term_derivatives.information[:, :, :q], phi_step
    )
    inverse, det = invert_posterior_factor(information, omega)
    covariance, precision = (
        multiply_matrices(omega, inverse),
        multiply_matrices(inverse, information),
    )
    # The mode moves with the parameters, and the determinant with it. That is the indirect term.
    direct_gradient = (
        term_derivatives.loglik
        - np.einsum("abu,abku->ku", covariance, term_derivatives.information) / 2
    )
    indirect_gradient = multiply_vector(newton_inverse, direct_gradient[:q] - terms.score[:, 0])
    score_by_noise = term_derivatives.score[:, q:]
    noise_weights = phi_step + multiply_vector(omega, indirect_gradient)
    return LaplaceTerms(
        loglik=log_posterior + ((gradient * phi_step).sum(axis=0) - np.log(det)) / 2,
        mu_gradient=score + indirect_gradient,
        omega_gradient=(
            score[:, None] * (score + indirect_gradient)
            + indirect_gradient[:, None] * score
            - precision
        )
        / 2,
        noise_gradient=direct_gradient[q:] + np.einsum("aku,au->ku", score_by_noise, noise_weights),
        phi=units.compute_phi(score),
        score=score,
        information=information,
        precision=precision,
        cross_curvature=-multiply_matrices(inverse, score_by_noise),
        noise_curvature=-term_derivatives.squares[:, q:]
        - np.einsum("aju,aku->jku", score_by_noise, multiply_matrices(covariance, score_by_noise)),
    )
