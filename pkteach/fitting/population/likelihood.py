"""The population's log-likelihood and derivatives, in the form that the optimiser requires."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import multiply_matrices, multiply_vector, select_batch
from pkteach.fitting.population.laplace import (
    LaplaceTerms,
    SubjectUnits,
    compute_laplace_terms,
    find_modes,
    invert_posterior_factor,
)
from pkteach.fitting.population.parameters import SD_UNIT, PopulationCoordinates
from pkteach.fitting.population.subjects import Subjects

UNITS_PER_TILE = 2048  # to fit the processor's cache


def estimate_loglik_error(subjects: Subjects) -> float:
    """Estimate the error of a computed log-likelihood, which is due to inexact modes."""
    return 5e-6 * subjects.order.size


class Modes(NamedTuple):
    """Each subject's log p(Y | φ) as a quadratic around its mode: [..., subject, dataset]."""

    phi: Array
    score: Array
    information: Array

    def take(self, dataset_indices: Array) -> "Modes":
        """Return the modes of the selected datasets."""
        return Modes(*(select_batch(a, dataset_indices) for a in self))

    def flatten(self) -> "Modes":
        """Reshape the arrays to [..., unit]."""
        return Modes(*(a.reshape(*a.shape[:-2], -1) for a in self))

    def split_by_dataset(self, dataset_count: int) -> "Modes":
        """Reshape the arrays from [..., unit] to [..., subject, dataset]."""
        return Modes(*(a.reshape(*a.shape[:-1], -1, dataset_count) for a in self))

    def compute_precision(self, omega: Array) -> Array:
        """Return (Ω + I⁻¹)⁻¹, each subject's information about μ; Ω is [..., dataset]."""
        inverse, _ = invert_posterior_factor(self.information, omega[:, :, None])
        return multiply_matrices(inverse, self.information)

    def predict_mode(self, units: SubjectUnits) -> tuple[Array, Array]:
        """Return α at the quadratic's mode in another population, and the log posterior there."""
        inverse, _ = invert_posterior_factor(self.information, units.omega)
        alpha = multiply_vector(
            inverse, self.score + multiply_vector(self.information, self.phi - units.mu)
        )
        eta = multiply_vector(units.omega, alpha)
        phi_step = units.mu + eta - self.phi
        return alpha, (phi_step * (self.score + alpha) - alpha * eta).sum(axis=0) / 2


class PopulationLikelihood:
    """The sum over subjects for each dataset.

    Attributes:
        modes: those of the best point so far, from which the next ones are searched for.
        is_cold_start: whether there are none yet, so that a coarse search must come first.
    """

    def __init__(
        self,
        subjects: Subjects,
        parameters: PopulationCoordinates,
        has_process_noise: bool,
        modes: Modes | None,
    ) -> None:
        self.subjects, self.parameters, self.has_process_noise = (
            subjects,
            parameters,
            has_process_noise,
        )
        q, shape = parameters.q, (subjects.order.size, len(subjects.y))
        self.best_loglik, self.is_cold_start = np.full(shape[1], -np.inf), modes is None
        # A flat quadratic puts every subject at the population's typical values.
        modes = modes or Modes(
            np.zeros((q, *shape)), np.zeros((q, *shape)), np.zeros((q, q, *shape))
        )
        self.modes = Modes(*(a.copy() for a in modes))

    def build_units(self, x: Array, dataset_indices: Array) -> SubjectUnits:
        """Build a unit for each subject of these datasets, at x[coordinate, dataset]."""
        mu, omega, noise = self.parameters.take(dataset_indices).compute_values(x)
        order = self.subjects.order
        unit_columns = np.tile(np.arange(dataset_indices.size), order.size)
        noise = noise if self.has_process_noise else noise[:2]
        unit_fields = (select_batch(a, unit_columns) for a in (dataset_indices, mu, omega, noise))
        return SubjectUnits(np.repeat(order, dataset_indices.size), *unit_fields)

    def compute_subject_terms(self, x: Array, dataset_indices: Array) -> LaplaceTerms:
        """Compute each subject's terms at x[coordinate, dataset], as [..., subject, dataset]."""
        units = self.build_units(x, dataset_indices)
        alpha, _ = self.modes.take(dataset_indices).flatten().predict_mode(units)
        tile_terms = []
        for start in range(0, alpha.shape[1], UNITS_PER_TILE):
            tile = slice(start, start + UNITS_PER_TILE)
            tile_units, tile_alpha = units.take(tile), alpha[:, tile]
            if self.is_cold_start:
                tile_alpha = find_modes(self.subjects, tile_units, tile_alpha, exact=False)[0]
            tile_terms.append(compute_laplace_terms(self.subjects, tile_units, tile_alpha))
        self.is_cold_start = False
        fields = (np.concatenate(a, axis=-1) for a in zip(*tile_terms, strict=True))
        return LaplaceTerms(*(a.reshape(*a.shape[:-1], -1, dataset_indices.size) for a in fields))

    def __call__(self, x: Array, dataset_indices: Array) -> tuple[Array, Array, Array]:
        """Return the value, gradient and approximate curvature at x[coordinate, dataset]."""
        terms = self.compute_subject_terms(x, dataset_indices)
        value = terms.loglik.sum(axis=0)
        is_accepted = value >= self.best_loglik[dataset_indices] - estimate_loglik_error(
            self.subjects
        )
        self.best_loglik[dataset_indices[is_accepted]] = value[is_accepted]
        for stored, latest in zip(
            self.modes, (terms.phi, terms.score, terms.information), strict=True
        ):
            stored[..., dataset_indices[is_accepted]] = latest[..., is_accepted]
        return value, *self._compute_derivatives(terms, x, dataset_indices)

    def _compute_derivatives(
        self, terms: LaplaceTerms, x: Array, dataset_indices: Array
    ) -> tuple[Array, Array]:
        """Apply the chain rule. The variances' curvature is the average information."""
        omega_jacobian, noise_jacobian = self.parameters.take(dataset_indices).compute_jacobians(x)
        q, noise_count = self.parameters.q, len(terms.noise_gradient)
        mu_slice, omega_slice, noise_slice = (
            slice(q),
            slice(q, 2 * q + 1),
            slice(2 * q + 1, 2 * q + 1 + noise_count),
        )
        noise_jacobian, omega_gradient = (
            noise_jacobian[:noise_count],
            terms.omega_gradient.sum(axis=-2),
        )
        gradient, curvature = np.zeros(x.shape), np.zeros((len(x), *x.shape))
        gradient[mu_slice] = terms.mu_gradient.sum(axis=-2)
        gradient[omega_slice] = np.einsum("jabd,abd->jd", omega_jacobian, omega_gradient)
        gradient[noise_slice] = terms.noise_gradient.sum(axis=-2) * noise_jacobian
        shifts = np.einsum("jabd,bnd->ajnd", omega_jacobian, terms.score)
        curvature[mu_slice, mu_slice] = terms.precision.sum(axis=-2)
        weighted_shifts = multiply_matrices(terms.precision, shifts)
        curvature[omega_slice, omega_slice] = (
            np.einsum("ajnd,aknd->jkd", shifts, weighted_shifts) / 2
        )
        curvature[omega_slice, noise_slice] = (
            np.einsum("ajnd,aknd->jkd", shifts, terms.cross_curvature) * noise_jacobian / 2
        )
        curvature[noise_slice, omega_slice] = curvature[omega_slice, noise_slice].swapaxes(0, 1)
        noise_curvature = (
            terms.noise_curvature.sum(axis=-2) * noise_jacobian * noise_jacobian[:, None]
        )
        curvature[noise_slice, noise_slice] = (noise_curvature + noise_curvature.swapaxes(0, 1)) / 4
        # Ω is quadratic in c, so c = 0 is a maximum if the gradient favours a negative variance.
        for k in range(2):
            curvature[q + k, q + k] += 2 * SD_UNIT**2 * np.maximum(-omega_gradient[k, k], 0)
        return gradient, curvature
