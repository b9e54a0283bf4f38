"""Coordinates in which every candidate is a box, and the log-likelihood is close to quadratic.

Multiplying all variances by one number has a closed-form optimum, or is fixed by a known r², so
only their ratios are searched. The first coordinate is the ratio of process noise to measurement
error. Each other source brings its own, and the mean's φ comes last. A coordinate is linear in
its variance while that is too small to matter and logarithmic beyond, so a bound is an exact
zero, and no unit is involved.
"""

from collections.abc import Collection
from typing import cast

import numpy as np

from pkteach.array_types import Array
from pkteach.model.design import Design
from pkteach.model.means import Mean
from pkteach.model.variance_components import MAX_LOG_RATIO, Theta, VariationSource
from pkteach.model.variances import COMPONENTS, MODELS, compute_covariance, select_sources

NOISE_INDEX = 0  # the coordinate with r² = 0 at its lower bound, and σ² = 0 at its upper one
SINGULAR_NOISE_BOUND = 1e-11  # represents r² = 0 where that makes a covariance singular


def is_small_design(design: Design) -> bool:
    """Return whether a design has so few samples that the likelihood may be multimodal."""
    follow_up_sample_count = design.n_observations - design.n_subjects
    return (design.n_subjects < 20 or follow_up_sample_count < 40) and design.n_observations < 1000


class Coordinates:
    """The map from a point to variances, on one design.

    Args:
        design: the subjects and their sampling times.
        mean: what is fitted; it has the coordinates φ.
        components: those that any of the candidates estimates.
        r2_known: whether r² is given.

    Attributes:
        n_variances: the number of coordinates before φ.
        is_singular: whether r² = 0 makes a covariance matrix singular, as tied samples do.
        is_small: the result of ``is_small_design``.
        is_multimodal: whether the likelihood is likely to have several maxima.
    """

    def __init__(
        self, design: Design, mean: Mean, components: Collection[str], r2_known: bool
    ) -> None:
        self.mean, self.r2_known = mean, r2_known
        time, sampling_intervals = design.time, design.gaps
        self.sources = [source for source in select_sources(components) if source.coordinates]
        self._source_transforms = [source.parametrise(time) for source in self.sources]
        self.n_variances = 1 + sum(len(source.coordinates) for source in self.sources)
        # The eigenvalues of a subject's Brownian covariance lie between these two.
        self._max_eigenvalue = np.add.reduceat(time, design.first_sample_indices).max() or 1.0
        min_eigenvalue = max(
            sampling_intervals[sampling_intervals > 0].min(initial=self._max_eigenvalue) / 4,
            1e-9 * self._max_eigenvalue,
        )
        self._log_eigenvalue_range = np.log(self._max_eigenvalue / min_eigenvalue)
        self._noise_upper_bound = (
            self._log_eigenvalue_range + MAX_LOG_RATIO if r2_known else self._log_eigenvalue_range
        )
        self._max_sample_count, self._last_time = design.counts.max(), time.max()
        # Random effects are searched on the scale of the earliest sample's variance, which must
        # not vanish.
        earliest_after_dose = time[time > 0].min(initial=self._max_eigenvalue)
        self._first_time = time.min() if r2_known else earliest_after_dose
        self.is_singular = not r2_known and bool((sampling_intervals < min_eigenvalue).any())
        self.is_small = is_small_design(design)
        # A few close samples can favour a different r² from the other samples.
        self.is_multimodal = self.is_small or self.is_singular or not design.is_common

    def compute_variances(self, search_points: Array) -> dict[str, Array]:
        """Compute the components at x[coordinate, ...], up to a common factor."""
        variance_ratios = self.compute_noise_variances(search_points)
        variance_unit, first_coordinate_index = (
            self.compute_variance_unit(variance_ratios),
            NOISE_INDEX + 1,
        )
        for variation_source, coordinate_transform in zip(
            self.sources, self._source_transforms, strict=True
        ):
            for component_name, value_in_variance_units in coordinate_transform(
                search_points[
                    first_coordinate_index : first_coordinate_index
                    + len(variation_source.coordinates)
                ]
            ).items():
                variance_ratios[component_name] = (
                    variance_ratios.get(component_name, 0.0)
                    + variance_unit * value_in_variance_units
                )
            first_coordinate_index += len(variation_source.coordinates)
        return variance_ratios

    def compute_noise_variances(self, search_points: Array) -> dict[str, Array]:
        """Compute σ² and r² at ``search_points``, up to the common factor."""
        # Adding 0.0 turns −0.0 into 0.0.
        sigma2 = (
            np.expm1(search_points[NOISE_INDEX] - self._noise_upper_bound) / -self._max_eigenvalue
            + 0.0
        )
        return {
            "sigma2": sigma2,
            "r2": np.expm1(search_points[NOISE_INDEX]) / np.expm1(self._noise_upper_bound),
        }

    def compute_variance_unit(self, noise_variances: Theta) -> Array:
        """Estimate the smallest between-subject variance that is detectable above this noise."""
        return cast(
            Array,
            noise_variances["r2"] / self._max_sample_count
            + noise_variances["sigma2"] * self._first_time,
        )

    def get_bounds(self, candidate: str) -> tuple[Array, Array]:
        """Return each coordinate's lower and upper bound; equal, if the candidate fixes it."""
        if "sigma2" not in MODELS[candidate].components:
            noise_lower_bound = self._noise_upper_bound
        elif self.r2_known:
            noise_lower_bound = 1.0
        else:
            noise_lower_bound = SINGULAR_NOISE_BOUND if self.is_singular else 0.0
        bound_pairs = [(noise_lower_bound, self._noise_upper_bound)]
        for variation_source in self.sources:
            is_searched = self._is_searched(variation_source, candidate)
            bound_pairs += [
                (source_coordinate.lower, source_coordinate.upper) if is_searched else (0, 0)
                for source_coordinate in variation_source.coordinates
            ]
        lower_bounds, upper_bounds = np.array(
            bound_pairs + [(shape_grid[0], shape_grid[-1]) for shape_grid in self.mean.search_grids]
        ).T
        return lower_bounds, upper_bounds

    def build_grid_axes(self, candidate: str) -> list[Array]:
        """Build the grid values of each coordinate before φ; one value, if it is fixed."""
        log_grid_range, log_grid_step = (12, 0.7) if self.is_small else (5, 1.6)
        grid_axes = [np.array([self._noise_upper_bound])]
        if "sigma2" in MODELS[candidate].components:
            grid_axes = [self._build_noise_axis(log_grid_range, log_grid_step)]
            if not self._first_time:  # the unit is then that of r² alone, which σ² may dwarf
                log_grid_range = 24
        # The unit shrinks as samples are added.
        log_grid_range += max(np.log(self._max_sample_count / 10), 0)
        for variation_source in self.sources:
            is_searched = self._is_searched(variation_source, candidate)
            grid_axes += [
                source_coordinate.make_start_values(log_grid_range, log_grid_step)
                if is_searched
                else np.zeros(1)
                for source_coordinate in variation_source.coordinates
            ]
        return grid_axes

    def _is_searched(self, source: VariationSource, candidate: str) -> bool:
        estimated_names = MODELS[candidate].components
        is_included_elsewhere = any(
            source.name in other_source.absorbed_components
            for other_source in self.sources
            if other_source.name in estimated_names
        )
        return source.name in estimated_names and not is_included_elsewhere

    def _build_noise_axis(self, log_grid_range: float, log_grid_step: float) -> Array:
        if self.r2_known:
            return (
                self._noise_upper_bound
                - np.arange(0, self._log_eigenvalue_range + log_grid_range, log_grid_step)[::-1]
            )
        noise_grid = np.linspace(
            0,
            self._noise_upper_bound,
            max(int(np.ceil(self._noise_upper_bound / log_grid_step)), 3) + 1,
        )
        if self.is_singular:  # tied samples, or those at t = 0, can show an r² of any size
            near_zero_values = np.geomspace(
                SINGULAR_NOISE_BOUND, noise_grid[1], int(12 / log_grid_step), endpoint=False
            )
            return np.r_[near_zero_values, noise_grid[1:]]
        return noise_grid

    def is_infinite(self, search_points: Array) -> Array:
        """Return whether a random effect exceeds the within-subject variance by over 10¹⁴."""
        effect_variances = {
            component_name: variance_ratio
            for component_name, variance_ratio in self.compute_variances(search_points).items()
            if not COMPONENTS[component_name].bounding_variances
        }
        within_variance = (
            effect_variances.pop("r2") + effect_variances.pop("sigma2") * self._max_eigenvalue
        )
        return cast(
            Array,
            compute_covariance(effect_variances, self._last_time, self._last_time)
            > 1e14 * within_variance,
        )
