"""The likelihood of a subject conditional on the individual parameters φ.

    Y = log C(t; φ) + σW(t) + ε,    Var ε = r² + a²/C²,

holds to first order. The residuals are taken on an asinh scale, on which an additive error is not
skewed: see ``compute_residual_terms``. With a = 0 that is exactly the log scale.

Arrays are [..., sample, point, unit]. A unit is one subject of one dataset, and its points are
different values of φ and of the noise (r², a², σ²).
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.censoring import compute_sample_terms
from pkteach.fitting.forecast import KalmanFilter
from pkteach.fitting.linalg import compute_cross_products
from pkteach.model.design import Design
from pkteach.model.structural import StructuralModel

NOISE_NAMES = ("r2", "a2", "sigma2")
TILE_SIZE = 24_000  # samples × points × units per tile, to fit the processor's cache


class PaddedSamples(NamedTuple):
    """The samples of a set of units. Short schedules are padded with samples not ``present``."""

    time: Array
    gaps: Array
    y: Array
    log_dose: Array
    duration: Array | None
    present: Array | None
    censored: Array | None

    @property
    def measured(self) -> Array:
        """1 for a sample with a value, and 0 for one that is censored or not present."""
        present = np.ones(1) if self.present is None else self.present * 1.0
        return present if self.censored is None else present * ~self.censored


class ResidualTerms(NamedTuple):
    """The measurement errors' terms, from ``compute_residual_terms``."""

    residual: Array
    inverse_square: Array  #: 1/C²
    additive_fraction: Array  #: the additive part of the variance
    log_jacobian: Array  #: of the residual in y, which turns its density into that of y


class ConditionalTerms(NamedTuple):
    """The value of log p(Y | φ), and the derivatives that Laplace's method needs."""

    loglik: Array
    score: Array  #: the gradient in φ
    information: Array  #: the expected curvature in φ
    squares: Array  #: ½ uᵀ(∂V/∂ν)u for each variance ν of the noise, where u = V⁻¹(Y − log C)


class Subjects:
    """The subjects of a batch of datasets, y[dataset, sample], under one compartmental model.

    Attributes:
        min_concentration: each subject's lowest concentration, as [dataset, subject].
        last_time: each subject's last time, a little later so that it is never zero.
        order: the subjects by decreasing number of samples, which is the order of the units.
    """

    def __init__(
        self, design: Design, model: StructuralModel, y: Array, censored: Array | None
    ) -> None:
        self.design, self.model, self.y, self.censored = design, model, y, censored
        self.log_dose = np.log(np.ones(design.n_subjects) if design.dose is None else design.dose)
        self.min_concentration = np.exp(np.minimum.reduceat(y, design.first_sample_indices, axis=1))
        self.last_time = (
            np.maximum.reduceat(design.time, design.first_sample_indices) + design.time.max() / 100
        )
        self.order = np.argsort(-design.counts, kind="stable")

    def take(self, dataset_indices: Array) -> "Subjects":
        """Return the subjects of the selected datasets."""
        if np.array_equal(dataset_indices, np.arange(len(self.y))):
            return self
        censored = None if self.censored is None else self.censored[dataset_indices]
        return Subjects(self.design, self.model, self.y[dataset_indices], censored)

    def compute_conditional_terms(
        self, subject: Array, dataset: Array, phi: Array, noise: Array
    ) -> ConditionalTerms:
        """Compute the terms of these units, which are ordered by decreasing number of samples."""
        tile_terms = [
            compute_conditional_terms(
                self.model,
                self.gather_samples(subject[tile], dataset[tile]),
                phi[..., tile],
                noise[..., tile],
            )
            for tile in self.iter_tiles(subject, phi.shape[1])
        ]
        if len(tile_terms) == 1:
            return tile_terms[0]
        return ConditionalTerms(
            *(np.concatenate(field_tiles, axis=-1) for field_tiles in zip(*tile_terms, strict=True))
        )

    def iter_tiles(self, subject: Array, point_count: int) -> Iterator[slice]:
        """Yield slices of the units whose arrays fit the processor's cache."""
        start = 0
        while start < subject.size:
            # Long schedules get larger tiles, or each step of the filter would be tiny.
            unit_count = max(TILE_SIZE // (self.design.counts[subject[start]] * point_count), 24)
            yield slice(start, start + unit_count)
            start += unit_count

    def gather_samples(self, subject: Array, dataset: Array) -> PaddedSamples:
        """Gather the samples of these units."""
        design, counts = self.design, self.design.counts[subject]
        visit_indices = np.arange(counts[0])[:, None, None]
        rows = design.first_sample_indices[subject] + np.minimum(visit_indices, counts - 1)
        return PaddedSamples(
            design.time[rows],
            design.gaps[rows],
            self.y[dataset, rows],
            self.log_dose[subject],
            None if design.duration is None else design.duration[subject],
            visit_indices < counts if counts[-1] < counts[0] else None,
            None if self.censored is None else self.censored[dataset, rows],
        )


def compute_conditional_terms(
    model: StructuralModel, samples: PaddedSamples, phi: Array, noise: Array
) -> ConditionalTerms:
    """Compute the terms at φ[parameter, point, unit]. ``noise`` holds r², a² and optionally σ²."""
    curve, jacobian = model.evaluate_log_curve(samples.time, phi, samples.duration)
    proportional_variance = noise[0] + noise[2] * samples.gaps if len(noise) > 2 else noise[0]
    residual_terms = compute_residual_terms(
        samples.y, curve + samples.log_dose, noise[1], proportional_variance
    )
    additive_variance = noise[1] * residual_terms.inverse_square
    variance = noise[0] + additive_variance
    is_steep = samples.censored if model.input.has_delay else None
    if len(noise) > 2:
        loglik, u, d, information, *squares = run_smoother(
            samples, residual_terms.residual, variance, jacobian, noise[2], is_steep
        )
    else:
        terms = compute_sample_terms(residual_terms.residual, variance, samples.censored)
        loglik, u, d = _mask_padding(samples, *terms)
        weights = _limit_weights(u, d, is_steep)
        information, squares = compute_cross_products(jacobian * weights, jacobian), []
    u_squared, measured = u * u, samples.measured
    # The curve moves the residual, the error's variance, and the change of scale.
    curve_gradient = (
        u
        + (u * residual_terms.residual - measured) * residual_terms.additive_fraction
        - (u_squared - d) * additive_variance
    )
    return ConditionalTerms(
        (loglik + measured * residual_terms.log_jacobian).sum(axis=0),
        np.einsum("anpu,npu->apu", jacobian, curve_gradient),
        information,
        np.array(
            [
                u_squared.sum(axis=0),
                _sum_sample_products(u_squared, residual_terms.inverse_square),
                *squares,
            ]
        )
        / 2,
    )


def compute_residual_terms(y: Array, curve: Array, a2: Array, proportional: Array) -> ResidualTerms:
    """Compute the residuals of log concentrations ``y``, on a scale where the error is normal.

    On the log scale an additive error is skewed once C is near a, and that skew would mimic
    process noise. T(C) = asinh(C/b), with b² = a²/``proportional``, is a logarithm well above b
    and a straight line below it. The residual T(Y) − T(C) is divided by the slope of T in log C,
    so that it is y − log C when that is small, or when a = 0.
    """
    curve = np.maximum(curve, y - 40)  # a lower value is effectively zero, and would overflow
    b2, inverse_square = a2 / proportional, np.exp(-2 * curve)
    ratio = b2 * inverse_square
    root_at_curve, root_at_sample = np.sqrt(1 + ratio), np.sqrt(1 + b2 * np.exp(-2 * y))
    residual = root_at_curve * (y - curve + np.log((1 + root_at_sample) / (1 + root_at_curve)))
    return ResidualTerms(
        residual, inverse_square, ratio / (1 + ratio), np.log(root_at_curve / root_at_sample)
    )


def _mask_padding(samples: PaddedSamples, *arrays: Array) -> Sequence[Array]:
    """Return the arrays with zeros at the padding samples."""
    return arrays if samples.present is None else [array * samples.present for array in arrays]


def _limit_weights(score: Array, weight: Array, is_steep: Array | None) -> Array:
    """Limit the curvature of censored samples on a steep curve to about 2π·score².

    Such a sample truncates the posterior of a lag. Its own curvature is then far too high for
    Laplace's method, which would inflate a² to soften the edge. The limit is the curvature of the
    normal density that has the integral of the exponential tail beside that edge.
    """
    if is_steep is None:
        return weight
    limit = 2 * np.pi * score * score
    return np.where(is_steep, weight * limit / np.sqrt(weight**2 + limit**2 + 1e-200), weight)


def run_smoother(
    samples: PaddedSamples,
    residual: Array,
    variance: Array,
    jacobian: Array,
    sigma2: Array,
    is_steep: Array | None = None,
) -> tuple[Array, ...]:
    """Filter forwards and smooth backwards, for u = V⁻¹e and the diagonal of V⁻¹."""
    loglik, u, w, gain = np.empty((4, *residual.shape))
    process_variances, innovations = sigma2 * samples.gaps, np.empty_like(jacobian)
    state, loadings = KalmanFilter([0.0], len(jacobian), residual.shape[1:]), np.ones((1, 1, 1))
    for k in range(len(residual)):
        censored = None if samples.censored is None else samples.censored[k]
        state.add_process_noise(process_variances[k])
        forecasts, (gain[k],) = state.update_state(
            loadings, residual[k], variance[k], censored, jacobian[:, k]
        )
        loglik[k], u[k], w[k] = forecasts.loglik, forecasts.score, forecasts.weight
        innovations[:, k] = forecasts.columns
    # Padding follows a subject's real samples, so it cannot have affected their forecasts.
    loglik, u, w, gain = _mask_padding(samples, loglik, u, w, gain)
    information = compute_cross_products(_limit_weights(u, w, is_steep) * innovations, innovations)
    later_score, later_weight, retention = u.copy(), w.copy(), 1 - gain
    for k in reversed(range(len(residual) - 1)):
        later_score[k] += retention[k] * later_score[k + 1]
        later_weight[k] += retention[k] ** 2 * later_weight[k + 1]
    u[:-1] -= gain[:-1] * later_score[1:]
    d = w.copy()
    d[:-1] += gain[:-1] ** 2 * later_weight[1:]
    return loglik, u, d, information, _sum_sample_products(samples.gaps * later_score, later_score)


def _sum_sample_products(left: Array, right: Array) -> Array:
    return cast(Array, np.einsum("npu,npu->pu", left, right))
