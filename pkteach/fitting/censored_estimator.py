"""The estimator of the candidates with a common curve, when some samples are censored.

Each starts from its fit to imputed data, in which a censored sample lies a little below its limit.
The coordinates are the log of the variances' common factor, and then those of ``parameters.py``.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.censored import CensoredLikelihood, CensoredOptimum
from pkteach.fitting.censoring import impute_censored
from pkteach.fitting.fits import Fits
from pkteach.fitting.forecast import LinearModel, compute_forecasts
from pkteach.fitting.gaussian_estimator import GaussianEstimator, compute_estimates
from pkteach.fitting.parameters import NOISE_INDEX, SINGULAR_NOISE_BOUND, Coordinates
from pkteach.fitting.profile import CensoredProfile, Profile
from pkteach.fitting.search import Optimum, search_optima
from pkteach.fitting.surface import Surface
from pkteach.model.dataset import Datasets
from pkteach.model.design import Design
from pkteach.model.variances import is_nested

TIE_TOLERANCE = 1e-4  # log-likelihoods that differ by less are tied
MAX_LOG_SCALE_CHANGE = 30.0  # of the log of the common factor, from its initial value


class CensoredEstimator(GaussianEstimator):
    """The Gaussian model, in which a censored sample contributes its probability (Beal's M3)."""

    @override
    def fit(self, batch: Datasets) -> dict[str, Fits]:
        fitter = self.fitter
        if fitter.method == "reml":
            raise InputError(
                "REML is not defined when samples are below quantification: "
                "method must be 'ml', not 'reml'"
            )
        imputed_surface = fitter.build_surface(fitter.summarise(impute_censored(*batch)))
        likelihood = CensoredLikelihood(fitter.design, fitter.mean, batch)
        imputed_optima = search_optima(imputed_surface, self.candidates)
        imputed_fits = compute_estimates(fitter, imputed_surface, imputed_optima)
        return {
            candidate_name: _update_estimates(
                imputed_fits[candidate_name],
                censored_optimum,
                imputed_surface.coordinates,
                fitter.r2,
            )
            for candidate_name, censored_optimum in _search_censored(
                likelihood, imputed_surface, imputed_optima, imputed_fits
            ).items()
        }

    @override
    def evaluate_loglik(
        self, fits_by_name: Mapping[str, Fits], design: Design, batch: Datasets
    ) -> dict[str, Array]:
        loglik_by_candidate = {}
        for candidate_name in self.candidates:
            linear_model = LinearModel.from_fits(
                design, self.fitter.mean, fits_by_name[candidate_name], batch
            )
            loglik_by_candidate[candidate_name] = compute_forecasts(
                design, linear_model
            ).loglik.sum(axis=0)
        return loglik_by_candidate

    @override
    def build_profile(self, fits: Fits, batch: Datasets, component: str) -> Profile:
        return CensoredProfile(self.fitter, fits, batch, component)

    @override
    def maximise_over_mean(self, batch: Datasets, theta: dict[str, Array]) -> Array:
        point_count = len(theta["r2"])
        start_coefficients = np.repeat(
            self.fit(batch)[self.candidates[0]].beta, point_count, axis=1
        )

        def get_variances(x: Array, problem_indices: Array) -> dict[str, Array]:
            return {
                component_name: np.broadcast_to(component_values[problem_indices, 0], x.shape[1:])
                for component_name, component_values in theta.items()
            }

        likelihood = CensoredLikelihood(self.fitter.design, self.fitter.mean, batch)
        x, bounds = np.empty((0, point_count)), np.empty((2, 0, point_count))  # β alone is searched
        dataset_indices = np.zeros(point_count, dtype=int)
        return likelihood.maximise(
            get_variances, x, start_coefficients, bounds, dataset_indices
        ).loglik


def _search_censored(
    likelihood: CensoredLikelihood,
    surface: Surface,
    imputed_optima: dict[str, Optimum],
    imputed_fits: dict[str, Fits],
) -> dict[str, CensoredOptimum]:
    """Maximise each candidate from its imputed fit. None scores below one nested in it."""
    censored_optima = {
        name: _maximise_candidate(likelihood, surface, name, imputed_optima[name], candidate_fits)
        for name, candidate_fits in imputed_fits.items()
    }
    # A candidate that gains nothing takes the smaller one's fit, so that its variance is exactly 0.
    for name in sorted(
        censored_optima,
        key=lambda candidate: sum(
            is_nested(other_candidate, candidate) for other_candidate in censored_optima
        ),
    ):
        for nested_optimum in [
            censored_optima[other_candidate]
            for other_candidate in censored_optima
            if is_nested(other_candidate, name)
        ]:
            is_tied = nested_optimum.converged & ~(
                censored_optima[name].loglik > nested_optimum.loglik + TIE_TOLERANCE
            )
            censored_optima[name] = nested_optimum.select_where(is_tied, censored_optima[name])
    return censored_optima


def _update_estimates(
    imputed_fits: Fits, optimum: CensoredOptimum, coordinates: Coordinates, r2: float | None
) -> Fits:
    """Return ``imputed_fits`` with the estimates at ``optimum``."""
    variance_components = _compute_variances(coordinates, r2, optimum.x)
    variance_components["r2"] = np.where(
        optimum.x[1 + NOISE_INDEX] > SINGULAR_NOISE_BOUND, variance_components["r2"], 0.0
    )
    return replace(
        imputed_fits,
        loglik=optimum.loglik,
        variances={
            component_name: variance_components[component_name]
            for component_name in imputed_fits.variances
        },
        beta=optimum.beta,
        phi=optimum.x[1 + coordinates.n_variances :],
        converged=optimum.converged & (imputed_fits.converged | ~imputed_fits.unbounded),
    )


def _maximise_candidate(
    likelihood: CensoredLikelihood,
    surface: Surface,
    candidate_name: str,
    imputed_optimum: Optimum,
    imputed_fits: Fits,
) -> CensoredOptimum:
    coordinates, r2 = surface.coordinates, surface.r2
    variance_ratios, imputed_variances = (
        coordinates.compute_variances(imputed_optimum.x),
        imputed_fits.variances,
    )
    log_factor = np.log(
        (imputed_variances["r2"] + imputed_variances["sigma2"])
        / (variance_ratios["r2"] + variance_ratios["sigma2"])
    )[None]
    max_change = 0.0 if r2 else MAX_LOG_SCALE_CHANGE  # a known r² fixes the factor
    ratio_bounds = np.array(coordinates.get_bounds(candidate_name))[:, :, None] + np.zeros_like(
        log_factor
    )
    coordinate_bounds = np.concatenate(
        [[log_factor - max_change, log_factor + max_change], ratio_bounds], axis=1
    )
    start_points, dataset_indices = (
        np.vstack([log_factor, imputed_optimum.x]),
        np.arange(log_factor.size),
    )
    return likelihood.maximise(
        lambda search_points, _: _compute_variances(coordinates, r2, search_points),
        start_points,
        imputed_fits.beta,
        coordinate_bounds,
        dataset_indices,
    )


def _compute_variances(
    coordinates: Coordinates, r2: float | None, search_points: Array
) -> dict[str, Array]:
    variance_ratios = coordinates.compute_variances(search_points[1:])
    variance_scale = r2 / variance_ratios["r2"] if r2 else np.exp(search_points[0])
    return {
        component_name: variance_ratio * variance_scale
        for component_name, variance_ratio in variance_ratios.items()
    }
