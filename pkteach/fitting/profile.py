"""The profile likelihood: the maximum with one component fixed at a value."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import cast, override

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.censored import CensoredLikelihood, VarianceFunction
from pkteach.fitting.differences import maximise_by_differences
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.likelihood import Likelihood
from pkteach.fitting.parameters import is_small_design
from pkteach.model.dataset import Datasets
from pkteach.model.variance_components import MAX_LOG_RATIO
from pkteach.model.variances import COMPONENTS, compute_correlation


class Profile(ABC):
    """The deviance of one component of a candidate with a common curve, for each dataset.

    Fixing a component leaves no common scale to solve for, so each other component is searched in
    its own unit. A variance is searched as log(1 + variance / unit). One that has a covariance is
    searched as arsinh of its standard deviation, and the covariance as a correlation, which keeps
    the likelihood smooth where the variance is zero.

    Args:
        fitter: it has the one candidate.
        fits: its fits to ``batch``.
        batch: the datasets.
        component: the one to fix, which the candidate estimates.

    Attributes:
        fits: the fits with no component fixed.
        units: for each component and dataset, a value with a negligible effect.
        is_signed: whether the component is a covariance, and so may be negative.
    """

    precision: float  # the tolerance on the square root of the deviance

    def __init__(self, fitter: Fitter, fits: Fits, batch: Datasets, component: str) -> None:
        (candidate_name,) = fitter.candidates
        estimated_components = fitter.get_estimated_components(candidate_name)
        self.component = component
        self.is_signed = bool(COMPONENTS[self.component].bounding_variances)
        self.fits, self._fitter, self._batch = fits, fitter, batch
        self._nuisance_names = [k for k in estimated_components if k != self.component]
        self._correlated_names = {
            variance_name
            for k in estimated_components
            for variance_name in COMPONENTS[k].bounding_variances
        }
        self._bounds = [self._get_bounds(k) for k in self._nuisance_names]
        self._bounds += [(shape_grid[0], shape_grid[-1]) for shape_grid in fitter.mean.search_grids]
        variances, time = self.fits.variances, fitter.design.time
        negligible_variance = (
            variances["r2"] + variances["sigma2"] * fitter.design.gaps.mean()
        ) / 10
        self.units = {
            k: negligible_variance / np.max(COMPONENTS[k].pattern(time, time, True))
            for k in estimated_components
        }

    @np.errstate(all="ignore")
    def compute_deviance(self, values: Array, dataset_indices: Array) -> Array:
        """Compute 2(log L at the maximum − log L at the maximum with the component fixed).

        Args:
            values: the values at which to fix the component.
            dataset_indices: the index of the dataset for each value.

        Returns:
            The deviance for each value.
        """
        start_points = self._build_starts(dataset_indices)
        values, dataset_indices = (
            np.tile(values, len(start_points)),
            np.tile(dataset_indices, len(start_points)),
        )
        coordinate_bounds = np.reshape(self._bounds, (-1, 2)).T[:, :, None] + np.zeros(values.size)

        def compute_theta(search_points: Array, problem_indices: Array) -> dict[str, Array]:
            return self._compute_variances(
                search_points, values[problem_indices], dataset_indices[problem_indices]
            )

        profile_loglik = np.fmax(
            self._maximise_nuisance(
                compute_theta, np.hstack(start_points), coordinate_bounds, dataset_indices
            ),
            -np.inf,
        )
        deviance = np.maximum(2 * (self.fits.loglik[dataset_indices] - profile_loglik), 0)
        return cast(Array, deviance.reshape(len(start_points), -1).min(axis=0))

    @abstractmethod
    def _maximise_nuisance(
        self, compute_theta: VarianceFunction, start: Array, bounds: Array, dataset_indices: Array
    ) -> Array:
        """Return each problem's log-likelihood, maximised over the other parameters."""

    def _get_bounds(self, component_name: str) -> tuple[float, float]:
        if COMPONENTS[component_name].bounding_variances:
            return -1.0, 1.0
        return (-MAX_LOG_RATIO if self._is_searched_as_sd(component_name) else 0.0), MAX_LOG_RATIO

    def _is_searched_as_sd(self, component_name: str) -> bool:
        """Return whether a variance is searched as its standard deviation."""
        # Under a fixed covariance, the second variance is searched as its excess over the minimum.
        return (
            component_name in self._correlated_names
            and component_name not in COMPONENTS[self.component].bounding_variances[1:]
        )

    def _build_starts(self, dataset_indices: Array) -> list[Array]:
        """Start the nuisance components at their estimates, and above, in case they must grow."""
        start_points = [
            self._build_start(dataset_indices, coordinate_offset)
            for coordinate_offset in (0.1, 2.0)
        ]
        # Another maximum may lie where one of them vanishes.
        if is_small_design(self._fitter.design):
            for nuisance_index in range(len(self._nuisance_names)):
                start_points.append(start_points[1].copy())
                start_points[-1][nuisance_index] = 0
        return start_points

    def _build_start(self, dataset_indices: Array, coordinate_offset: float) -> Array:
        variances, start_coordinates = self.fits.variances, []
        for nuisance_name in self._nuisance_names:
            if COMPONENTS[nuisance_name].bounding_variances:
                start_coordinates.append(
                    np.nan_to_num(compute_correlation(variances, nuisance_name))
                )
            elif self._is_searched_as_sd(nuisance_name):
                start_coordinates.append(
                    np.arcsinh(np.sqrt(variances[nuisance_name] / self.units[nuisance_name]))
                    + coordinate_offset
                )
            else:
                start_coordinates.append(
                    np.log1p(variances[nuisance_name] / self.units[nuisance_name])
                    + coordinate_offset
                )
        return np.vstack([*start_coordinates, self.fits.phi])[:, dataset_indices]

    def _compute_variances(
        self, search_points: Array, fixed_component_values: Array, dataset_indices: Array
    ) -> dict[str, Array]:
        """Compute the components at x[coordinate, point, problem]."""
        variance_components = {
            component_name: component_values[dataset_indices]
            for component_name, component_values in self.fits.variances.items()
        }
        variance_components[self.component], standard_deviations = (
            fixed_component_values,
            {self.component: np.sqrt(np.abs(fixed_component_values))},
        )
        for component_name, coordinate in zip(self._nuisance_names, search_points, strict=False):
            component_unit = self.units[component_name][dataset_indices]
            if COMPONENTS[
                component_name
            ].bounding_variances:  # it follows its variances in a candidate's list
                first_variance_name, second_variance_name = COMPONENTS[
                    component_name
                ].bounding_variances
                variance_components[component_name] = (
                    coordinate
                    * standard_deviations[first_variance_name]
                    * standard_deviations[second_variance_name]
                )
            elif self._is_searched_as_sd(component_name):
                standard_deviations[component_name] = np.sinh(coordinate) * np.sqrt(component_unit)
                variance_components[component_name] = standard_deviations[component_name] ** 2
            else:
                variance_components[component_name] = np.expm1(coordinate) * component_unit
        if self.is_signed:  # the minimum second variance that keeps the correlation within ±1
            first_variance_name, second_variance_name = COMPONENTS[
                self.component
            ].bounding_variances
            variance_components[second_variance_name] = variance_components[
                second_variance_name
            ] + np.where(
                fixed_component_values == 0,
                0.0,
                fixed_component_values**2 / variance_components[first_variance_name],
            )
        return {
            component_name: np.broadcast_to(component_values, search_points.shape[1:])
            for component_name, component_values in variance_components.items()
        }


class GaussianProfile(Profile):
    """The profile of the Gaussian likelihood, in which β is solved for."""

    precision = 1e-6

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self._fitter.build_surface(self._fitter.summarise(self._batch.y)).likelihood

    @override
    def _maximise_nuisance(
        self, compute_theta: VarianceFunction, start: Array, bounds: Array, dataset_indices: Array
    ) -> Array:
        likelihood = self._likelihood

        def compute_loglik(search_points: Array, problem_indices: Array) -> Array:
            return likelihood.compute_loglik(
                compute_theta(search_points, problem_indices),
                search_points[len(self._nuisance_names) :],
                dataset_indices[problem_indices],
            )

        search_points, _ = maximise_by_differences(
            compute_loglik, start, bounds[0], bounds[1], likelihood.df
        )
        return cast(
            Array, compute_loglik(search_points[:, None], np.arange(dataset_indices.size))[0]
        )


class CensoredProfile(Profile):
    """The profile of the censored likelihood, in which β is searched too."""

    precision = 1e-4

    @cached_property
    def _likelihood(self) -> CensoredLikelihood:
        return CensoredLikelihood(self._fitter.design, self._fitter.mean, self._batch)

    @override
    def _maximise_nuisance(
        self, compute_theta: VarianceFunction, start: Array, bounds: Array, dataset_indices: Array
    ) -> Array:
        start_coefficients = self.fits.beta[:, dataset_indices]
        return self._likelihood.maximise(
            compute_theta, start, start_coefficients, bounds, dataset_indices
        ).loglik
