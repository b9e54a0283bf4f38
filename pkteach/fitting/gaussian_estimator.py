"""The estimator of the candidates with a common curve, when no sample is censored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.estimator import Estimator
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.likelihood import Likelihood
from pkteach.fitting.parameters import NOISE_INDEX, SINGULAR_NOISE_BOUND
from pkteach.fitting.profile import GaussianProfile, Profile
from pkteach.fitting.result import Fit
from pkteach.fitting.search import Optimum, search_optima
from pkteach.fitting.sufficient import SufficientStatistics, summarise
from pkteach.fitting.surface import Surface
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.design import Design
from pkteach.model.means import KnownMean
from pkteach.model.variances import COMPONENTS

ROUNDING_VARIANCE = 1e-24  # a variance of log concentration that rounding alone can give


class GaussianEstimator(Estimator[Fits]):
    """The exact multivariate normal likelihood, which ``dense.py`` defines."""

    @property
    @override
    def candidates(self) -> tuple[str, ...]:
        return self.fitter.gaussian_candidates

    @override
    def fit(self, batch: Datasets) -> dict[str, Fits]:
        return self.fit_statistics(self.fitter.summarise(batch.y))

    # Trial points may be singular. Their NaNs fail every comparison, so they are rejected.
    @np.errstate(all="ignore")
    def fit_statistics(self, statistics: SufficientStatistics) -> dict[str, Fits]:
        """Fit from sufficient statistics, which a study can draw without simulating subjects."""
        surface = self.fitter.build_surface(statistics)
        return compute_estimates(self.fitter, surface, search_optima(surface, self.candidates))

    @override
    def evaluate_loglik(
        self, fits_by_name: Mapping[str, Fits], design: Design, batch: Datasets
    ) -> dict[str, Array]:
        statistics = summarise(design, self.fitter.mean, batch.y)
        return {
            candidate_name: _evaluate_fits(statistics, fits_by_name[candidate_name])
            for candidate_name in self.candidates
        }

    @override
    def linearise(self, fits: Fits, batch: Datasets) -> LinearModel:
        return LinearModel.from_fits(self.fitter.design, self.fitter.mean, fits, batch)

    @override
    def build_profile(self, fits: Fits, batch: Datasets, component: str) -> Profile:
        return GaussianProfile(self.fitter, fits, batch, component)

    @override
    def build_fit(self, data: Dataset, candidate: str, fits: Fits) -> Fit:
        has_no_variation = all(
            component_estimates[0] < ROUNDING_VARIANCE
            for component_estimates in fits.variances.values()
        )
        if not np.isfinite(fits.loglik[0]) or has_no_variation:
            raise InputError("the data lie exactly on the mean curve: there is no variation to fit")
        return self._assemble_fit(Fit, self.fitter.mean, data, candidate, fits)

    def maximise_over_mean(self, batch: Datasets, theta: dict[str, Array]) -> Array:
        """Maximise one dataset's log-likelihood over β at each point of theta[name][point, 0]."""
        likelihood = Likelihood(self.fitter.summarise(batch.y), self.fitter.method == "reml")
        return np.asarray(np.fmax(likelihood.compute_loglik(theta), -np.inf))


def _evaluate_fits(statistics: SufficientStatistics, fits: Fits) -> Array:
    fitted_mean = statistics.mean.compute_estimated_part(
        statistics.profile_design.time, fits.beta, fits.phi
    )
    zero_mean = KnownMean(statistics.design, np.zeros_like)
    residual_statistics = replace(statistics, mean=zero_mean, y=statistics.y - fitted_mean)
    variance_components = {
        component_name: component_estimates[None]
        for component_name, component_estimates in fits.variances.items()
    }
    return np.asarray(Likelihood(residual_statistics).compute_loglik(variance_components)[0])


def compute_estimates(
    fitter: Fitter, surface: Surface, optima: Mapping[str, Optimum]
) -> dict[str, Fits]:
    """Convert each candidate's optimum to its variances and mean, in one pass."""
    optimum_coordinates = np.stack([optimum.x for optimum in optima.values()], axis=1)
    likelihood_terms, variance_scale = surface.compute_terms(
        optimum_coordinates, np.arange(optimum_coordinates.shape[2])
    )
    variance_ratios = surface.coordinates.compute_variances(optimum_coordinates)
    variance_components = {
        name: variance_ratios[name] * variance_scale
        for name in COMPONENTS
        if name in variance_ratios
    }
    if surface.r2:
        variance_components["r2"] = np.full_like(variance_scale, surface.r2)
    else:
        variance_components["r2"] = np.where(
            optimum_coordinates[NOISE_INDEX] > SINGULAR_NOISE_BOUND, variance_components["r2"], 0.0
        )
    shape_coordinates = optimum_coordinates[surface.coordinates.n_variances :]
    mean_coefficients = surface.likelihood.solve_coefficients(likelihood_terms, shape_coordinates)
    return {
        name: Fits(
            loglik=optimum.loglik,
            variances={
                component_name: component_estimates[candidate_index]
                for component_name, component_estimates in variance_components.items()
            },
            beta=mean_coefficients[:, candidate_index],
            phi=shape_coordinates[:, candidate_index],
            converged=optimum.converged,
            unbounded=optimum.unbounded,
            n_parameters=fitter.mean.n_parameters + len(fitter.get_estimated_components(name)),
        )
        for candidate_index, (name, optimum) in enumerate(optima.items())
    }
