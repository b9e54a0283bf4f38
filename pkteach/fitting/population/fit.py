"""The estimator of ``pop_ode`` and ``pop_sde``."""

from collections.abc import Mapping
from typing import cast, override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError
from pkteach.fitting.censoring import impute_censored
from pkteach.fitting.estimator import Estimator
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.population.parameters import A2_INDEX, MIN_R2, PopulationCoordinates
from pkteach.fitting.population.profile import PopulationProfile
from pkteach.fitting.population.result import PopulationFit, PopulationFits
from pkteach.fitting.population.search import (
    APPROXIMATE_TOLERANCE,
    PopulationOptimum,
    PopulationSearch,
)
from pkteach.fitting.population.starts import fit_pooled_curve
from pkteach.fitting.population.subjects import Subjects
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.design import Design
from pkteach.model.means import PopulationMean
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.model.variances import DEFAULT_COMPONENTS

STARTING_R2 = 0.02
PILOT_THRESHOLD_SAMPLES = 20_000  # a larger study starts from a pilot fit to a subsample
PILOT_SAMPLES = 5000  # the samples in that pilot


class PopulationEstimator(Estimator[PopulationFits]):
    """Laplace's approximation to a population model's likelihood, with or without censoring."""

    @property
    @override
    def candidates(self) -> tuple[str, ...]:
        return self.fitter.population_candidates

    @override
    def fit(self, batch: Datasets) -> dict[str, PopulationFits]:
        ode_search, start = self._prepare_search(batch)
        searches = {"pop_ode": ode_search, "pop_sde": ode_search.release_parameter("sigma2")}
        if self.fitter.is_approximate:
            optima = {name: _find_coarse_optimum(searches[name], start) for name in self.candidates}
        else:
            optima = _find_optima(ode_search, start, "pop_sde" in self.candidates)
        return {name: _build_fits(searches[name], optima[name]) for name in self.candidates}

    def _prepare_search(self, batch: Datasets) -> tuple[PopulationSearch, Array]:
        """Return the search with σ² fixed at 0, and its initial coordinates."""
        fitter, ones = self.fitter, np.ones(len(batch.y))
        model = STRUCTURAL_MODELS[fitter.get_mean_name(self.candidates[0])]
        coordinates = PopulationCoordinates.from_data(
            len(model.parameter_names), fitter.design.time, batch.y
        )
        fixed = dict.fromkeys((*fitter.without, "sigma2"), 0 * ones)
        if fitter.r2:
            fixed["r2"] = fitter.r2 * ones
        if fitter.start:
            mu, variances, noise = (np.outer(values, ones) for values in fitter.start)
            start = coordinates.build_start(mu, noise, variances)
        else:
            mu = fit_pooled_curve(fitter.design, model.name, impute_censored(*batch))
            noise = np.array([STARTING_R2 * ones, coordinates.units[A2_INDEX], 0 * ones])
            start = coordinates.build_start(mu, noise)
        return PopulationSearch(Subjects(fitter.design, model, *batch), coordinates, fixed), start

    @override
    def evaluate_loglik(
        self, fits_by_name: Mapping[str, PopulationFits], design: Design, batch: Datasets
    ) -> dict[str, Array]:
        return {
            name: fits_by_name[name].evaluate_on_subjects(design, *batch).loglik
            for name in self.candidates
        }

    @override
    def linearise(self, fits: PopulationFits, batch: Datasets) -> LinearModel:
        return fits.linearise()

    @override
    def build_profile(
        self, fits: PopulationFits, batch: Datasets, component: str
    ) -> PopulationProfile:
        return PopulationProfile(fits, component)

    @override
    def build_fit(self, data: Dataset, candidate: str, fits: PopulationFits) -> Fit:
        mean = PopulationMean(data.design, self.fitter.get_mean_name(candidate))
        if not np.isfinite(fits.loglik[0]):
            raise InputError(f"the {mean.name} curve cannot be fitted to these subjects")
        return self._assemble_fit(PopulationFit, mean, data, candidate, fits)


def _find_coarse_optimum(search: PopulationSearch, start: Array) -> PopulationOptimum:
    """Make one coarse local search. A stall at a corner of the likelihood counts as converged."""
    optimum = search.find_local_maximum(start, None, APPROXIMATE_TOLERANCE)
    return optimum._replace(converged=np.isfinite(optimum.loglik))


def _find_optima(
    ode_search: PopulationSearch, start: Array, has_process_noise: bool
) -> dict[str, PopulationOptimum]:
    """Find the optima. A large study starts from a pilot fit, which saves most of the steps."""
    subjects, design, pilot_step = ode_search.subjects, ode_search.subjects.design, None
    if (
        design.n_observations > PILOT_THRESHOLD_SAMPLES
        and not (subject_mask := design.sample_subjects(PILOT_SAMPLES)).all()
    ):
        pilot_batch = Datasets(subjects.y, subjects.censored).select_samples(
            subject_mask[design.subject]
        )
        pilot_optima = _find_optima(
            ode_search.replace_data(design.select_subjects(subject_mask), *pilot_batch),
            start,
            has_process_noise,
        )
        start = pilot_optima["pop_ode"].x
        pilot_step = pilot_optima["pop_sde"].x - start if has_process_noise else None
    optima = {"pop_ode": ode_search.select_flip_flop_branch(ode_search.find_maximum(start))}
    if has_process_noise:
        optima["pop_ode"], optima["pop_sde"] = ode_search.fit_process_noise(
            optima["pop_ode"], pilot_step
        )
    return optima


def _build_fits(search: PopulationSearch, optimum: PopulationOptimum) -> PopulationFits:
    mu, omega, noise = search.parameters.compute_estimates(optimum.x)
    variances = dict.fromkeys(DEFAULT_COMPONENTS, np.zeros_like(optimum.loglik)) | noise
    unbounded = _has_exact_repeats(search, noise)
    return PopulationFits(
        loglik=optimum.loglik,
        variances=variances | {k: v for k, v in search.fixed.items() if k in noise},
        beta=mu,
        phi=mu[:0],
        converged=optimum.converged & np.isfinite(optimum.loglik) & ~unbounded,
        unbounded=unbounded,
        n_parameters=len(optimum.x) - len(search.fixed),
        omega=omega,
        search=search,
        optimum=optimum,
    )


def _has_exact_repeats(search: PopulationSearch, noise: dict[str, Array]) -> Array:
    """Return whether the error vanishes between tied samples, so that no maximum exists."""
    design = search.subjects.design
    has_tied_samples = ((np.diff(design.time) == 0) & (np.diff(design.subject) == 0)).any()
    max_error_variance = (
        noise["r2"] + noise["a2"] / search.subjects.min_concentration.min(axis=1) ** 2
    )
    return cast(
        Array, (has_tied_samples and "r2" not in search.fixed) & (max_error_variance < MIN_R2)
    )
