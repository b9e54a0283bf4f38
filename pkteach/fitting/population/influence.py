"""What single samples, single subjects and the dose contribute to one population fit."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.linalg import invert
from pkteach.fitting.population.result import PopulationFits, compute_student_quantile
from pkteach.fitting.population.subjects import Subjects, run_smoother

MAX_OUTLIERS_PER_SUBJECT = 4
NORMAL_MEDIAN_DEVIATION = 0.6745
MIN_DOSE_RATIO = 1.5  # between the largest and the smallest dose, for a test of dose dependence


class DoseEffect(NamedTuple):
    """The exponent b in CL ∝ doseᵇ, and the half-width of its 99% interval."""

    exponent: float
    margin: float


@np.errstate(all="ignore")
def score_outliers(fits: PopulationFits, threshold: float) -> Array:
    """Return each sample's absolute deletion residual in robust SDs; 0 unless over ``threshold``.

    An outlier inflates its neighbours' residuals, so each round removes only a subject's largest.
    """
    subjects, model = fits.search.subjects, fits.linearise()
    design, scores = subjects.design, np.zeros(subjects.design.n_observations)
    is_measured = scores == 0 if subjects.censored is None else ~subjects.censored[0]
    for _ in range(MAX_OUTLIERS_PER_SUBJECT):
        is_used = is_measured & (scores == 0)
        z = np.abs(np.nan_to_num(compute_deletion_residuals(subjects, model, is_used)))
        z /= np.median(z[is_used]) / NORMAL_MEDIAN_DEVIATION
        subject_maxima = np.maximum.reduceat(z, design.first_sample_indices)
        is_outlier = (z > threshold) & (z == subject_maxima[design.subject])
        if not is_outlier.any():
            break
        scores[is_outlier] = z[is_outlier]
    return scores


def compute_deletion_residuals(subjects: Subjects, model: LinearModel, is_used: Array) -> Array:
    """Standardise each used sample's error of prediction from its subject's other used samples.

    That is (V⁻¹e)ⱼ / √(V⁻¹)ⱼⱼ. Woodbury's identity adds the random effects to the smoother's V.
    """
    design, residuals = subjects.design, np.zeros(is_used.size)
    loadings = [np.sqrt(variance.clip(0)) * loading for variance, loading in model.effects]
    all_columns = np.hstack([model.residual, *loadings])
    for tile in subjects.iter_tiles(subjects.order, all_columns.shape[1]):
        indices = subjects.order[tile]
        samples, counts = subjects.gather_samples(indices, 0 * indices), design.counts[indices]
        visits = np.arange(counts[0])[:, None]
        rows = design.first_sample_indices[indices] + np.minimum(visits, counts - 1)
        is_present, columns = (visits < counts) & is_used[rows], all_columns[rows].swapaxes(1, 2)
        # A huge error variance removes a sample, and keeps the process noise of its interval.
        variance = np.where(is_present, model.error[rows, 0], 1e30)[:, None] + 0 * columns
        _, weighted, diagonal, *_ = run_smoother(
            samples._replace(present=None, censored=None),
            columns,
            variance,
            np.empty((0, *columns.shape)),
            model.sigma2,
        )
        products = np.einsum("nau,nbu->abu", weighted[:, 1:], columns)
        covariance, _ = invert(products[:, 1:] + np.eye(len(products))[..., None])
        gains = np.einsum("nau,abu->nbu", weighted[:, 1:], covariance)
        numerator = weighted[:, 0] - (gains * products[:, 0]).sum(axis=1)
        precision = diagonal[:, 0] - (gains * weighted[:, 1:]).sum(axis=1)
        residuals[rows[is_present]] = numerator[is_present] / np.sqrt(precision[is_present])
    return residuals


@np.errstate(all="ignore")
def compute_subject_logliks(fits: PopulationFits) -> Array:
    """Return each subject's log-likelihood at the estimates, in the order of the data."""
    likelihood = fits.search.build_likelihood(fits.optimum.modes)
    terms = likelihood.compute_subject_terms(fits.optimum.x, np.arange(1))
    return np.asarray(terms.loglik[np.argsort(fits.search.subjects.order), 0])


def estimate_dose_effect(fits: PopulationFits) -> DoseEffect | None:
    """Regress log CL on log dose by one scoring step; ``None`` if the doses barely differ.

    Log V gets a slope too, since a bioavailability that depends on the dose changes both.
    """
    subjects, q = fits.search.subjects, len(fits.beta)
    log_dose, n = subjects.log_dose[subjects.order], subjects.order.size
    if np.ptp(log_dose) < np.log(MIN_DOSE_RATIO):
        return None
    regressors = np.eye(q)[:, [*range(q), 0, 1], None] * np.ones(n)
    regressors[:, q:] *= log_dose - log_dose.mean()
    precision = fits.optimum.modes.compute_precision(fits.omega)[..., 0]
    score = np.einsum("ajn,an->j", regressors, fits.optimum.score[..., 0])
    information = np.einsum("ajn,abn,bkn->jk", regressors, precision, regressors)
    covariance = np.linalg.inv(information + 1e-8 * np.eye(q + 2))
    exponent = covariance[q] @ score
    # Ω includes the variance that the dose explains. Without it, this is a regression's t test.
    residual_fraction = max(n - exponent**2 / covariance[q, q], 0.02 * n) / (n - 2)
    standard_error = np.sqrt(covariance[q, q] * residual_fraction)
    return DoseEffect(float(exponent), compute_student_quantile(0.995, n - 2) * standard_error)
