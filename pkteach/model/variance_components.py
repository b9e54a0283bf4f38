"""The interface of a source of variation. The model's sources are defined in ``variances.py``."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, override

import numpy as np

from pkteach.array_types import Array
from pkteach.model.design import Design

#: Variance components by name: numbers, or arrays that broadcast against each other.
Theta = Mapping[str, Any]

MAX_LOG_RATIO = float(np.log(1e16))  # a larger ratio is effectively infinite in double precision


class Component(NamedTuple):
    """A parameter of the covariance.

    Attributes:
        symbol: its name in tables.
        pattern: ``pattern(s, t, is_same_sample)`` is its coefficient in the covariance of one
            subject's samples at times s and t.
        between: for a covariance, the two variances that bound it. Empty for a variance.
    """

    symbol: str
    pattern: Callable[[Array, Array, Any], Array]
    bounding_variances: tuple[str, ...] = ()


class RandomEffect(NamedTuple):
    """A term a · shape(t), where each subject has an independent a ~ N(0, variance)."""

    variance: Array
    shape: Callable[[Array], Array]


class Coordinate(NamedTuple):
    """One coordinate of the optimiser's search space.

    Attributes:
        lower: its lower bound. At zero, which must lie within the bounds, it adds no variation.
        upper: its upper bound.
        starts: a function of ``(log_range, log_step)`` that returns start values, for variances
            of up to exp(log_range) units that differ by factors of about exp(log_step).
    """

    lower: float
    upper: float
    make_start_values: Callable[[float, float], Array]


class SimulationState(NamedTuple):
    """The state of a simulation, including the values drawn so far, keyed by source name."""

    design: Design
    replicates: int
    rng: np.random.Generator
    draws_by_source: dict[str, Array]

    def draw_normal_per_sample(self) -> Array:
        """Draw independent standard normal values, as [replicate, sample]."""
        return self.rng.standard_normal((self.replicates, self.design.n_observations))

    def draw_normal_per_subject(self) -> Array:
        """Draw one standard normal value per subject, repeated to give [replicate, sample]."""
        normal_draw_per_subject = self.rng.standard_normal(
            (self.replicates, self.design.n_subjects)
        )
        return normal_draw_per_subject[:, self.design.subject]


class VariationSource:
    """A source of variation, with its parameters, covariance, simulation and bounds.

    Attributes:
        components: its parameters, by their names in ``Variances``.
        draws_field: the field of ``Draws`` that it adds to.
        coordinates: the optimiser's coordinates for its components.
        includes: other sources' components that these coordinates also parametrise.
    """

    components: Mapping[str, Component]
    draws_field = "effect"
    coordinates: tuple[Coordinate, ...] = ()
    absorbed_components: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The name of its variance, which is its first component."""
        return next(iter(self.components))

    def draw(self, theta: Theta, state: SimulationState) -> Array:
        """Draw this source's values, as [replicate, sample]."""
        raise NotImplementedError

    def parametrise(self, time: Array) -> Callable[[Array], dict[str, Array]]:
        """Return the map from coordinates to components, for the sampling times ``time``.

        The unit of variance is about the smallest that is detectable in a subject's samples.
        """
        return lambda search_coordinates: {}

    def list_random_effects(self, theta: Theta) -> list[RandomEffect]:
        """List the independent random effects, if any, whose covariances sum to this source's."""
        return []


class RandomCoefficient(VariationSource):
    """A term a · shape(t), where each subject's a is normal and independent of all else.

    Args:
        name: the name of the variance of a.
        symbol: that name in tables.
        shape: a function from an array of times to an array of floats.

    Examples:
        >>> curvature = RandomCoefficient("bend2", "ψ²", np.square)
        >>> curvature.components["bend2"].pattern(np.array([1, 2]), np.array([3, 3]), False)
        array([ 9, 36])
    """

    # Linear in the variance while that is negligible, and logarithmic above.
    coordinates = (
        Coordinate(0, MAX_LOG_RATIO, lambda log_range, log_step: np.arange(0, log_range, log_step)),
    )

    def __init__(self, name: str, symbol: str, shape: Callable[[Array], Array]) -> None:
        self.components = {
            name: Component(
                symbol, lambda first_time, t, is_same_sample: shape(first_time) * shape(t)
            )
        }
        self.shape = shape

    @override
    def draw(self, theta: Theta, state: SimulationState) -> Array:
        random_effect_terms: Array = (
            np.sqrt(theta[self.name])
            * state.draw_normal_per_subject()
            * self.shape(state.design.time)
        )
        return random_effect_terms

    @override
    def parametrise(self, time: Array) -> Callable[[Array], dict[str, Array]]:
        shape_mean_square = np.mean(self.shape(time) ** 2)
        return lambda search_coordinates: {
            self.name: np.expm1(search_coordinates[0]) / shape_mean_square
        }

    @override
    def list_random_effects(self, theta: Theta) -> list[RandomEffect]:
        return [RandomEffect(theta[self.name], self.shape)]


def evaluate_intercept_shape(t: Array) -> Array:
    """Return the shape of a random intercept, which is 1 at every time."""
    return np.ones(np.shape(t))
