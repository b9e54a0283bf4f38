"""The model Y = m(t) + b + σW(t) + ε: its sources of variation, and the candidates.

A new source changes only this file: an entry in ``SOURCES``, a field of ``Variances`` for each of
its components, and a candidate in ``MODELS`` that estimates them.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any, NamedTuple, override

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_choice,
    validate_choices,
    validate_finite,
    validate_non_negative,
    validate_scalar,
)
from pkteach.model.variance_components import (
    MAX_LOG_RATIO,
    Component,
    Coordinate,
    RandomCoefficient,
    RandomEffect,
    SimulationState,
    Theta,
    VariationSource,
    evaluate_intercept_shape,
)


class ProcessNoise(VariationSource):
    """σW(t), where W is a Brownian motion that starts at the dose."""

    components = MappingProxyType(
        {"sigma2": Component("σ²", lambda s, t, is_same_sample: np.minimum(s, t))}
    )
    draws_field = "process"

    @override
    def draw(self, theta: Theta, state: SimulationState) -> Array:
        # W is exact at the samples: independent N(0, gap) increments, summed within each subject.
        design = state.design
        cumulative_sum = np.cumsum(np.sqrt(design.gaps) * state.draw_normal_per_sample(), axis=1)
        sum_before_each_subject = np.where(
            design.first_sample_indices > 0, cumulative_sum[:, design.first_sample_indices - 1], 0.0
        )
        brownian_paths: Array = np.sqrt(theta["sigma2"]) * (
            cumulative_sum - sum_before_each_subject[:, design.subject]
        )
        return brownian_paths


class MeasurementError(VariationSource):
    """ε, which is independent from sample to sample."""

    components = MappingProxyType(
        {"r2": Component("r²", lambda s, t, is_same_sample: is_same_sample * 1.0)}
    )
    draws_field = "error"

    @override
    def draw(self, theta: Theta, state: SimulationState) -> Array:
        measurement_errors: Array = np.sqrt(theta["r2"]) * state.draw_normal_per_sample()
        return measurement_errors


def _make_sd_starts(log_range: float, log_step: float) -> Array:
    """Return start values for a standard deviation. They exclude zero, which is a saddle point."""
    return np.arange(0.3, log_range / 2 + 1, 0.9)


def _make_signed_sd_starts(log_range: float, log_step: float) -> Array:
    sd_starts = _make_sd_starts(log_range, log_step)
    return np.r_[-sd_starts[::-1], sd_starts]


class RandomSlope(VariationSource):
    """a · t, where each subject's slope a is normal, and correlated with the intercept b."""

    components = MappingProxyType(
        {
            "slope2": Component("ω²", lambda s, t, is_same_sample: s * t),
            "covariance": Component(
                "cov", lambda s, t, is_same_sample: s + t, bounding_variances=("tau2", "slope2")
            ),
        }
    )
    # In standardised time s, a subject's line is z₁(level + tilt · s) + z₂ s, with independent z.
    # The coordinates give the level, the tilt and the variance of z₂. This Cholesky form spans
    # exactly the positive semidefinite covariance matrices of intercept and slope.
    coordinates = (
        Coordinate(-MAX_LOG_RATIO / 2, MAX_LOG_RATIO / 2, _make_sd_starts),
        Coordinate(-MAX_LOG_RATIO / 2, MAX_LOG_RATIO / 2, _make_signed_sd_starts),
        Coordinate(0, MAX_LOG_RATIO, lambda log_range, log_step: np.arange(0, log_range, 2.0)),
    )
    absorbed_components = ("tau2",)

    @override
    def draw(self, theta: Theta, state: SimulationState) -> Array:
        slope_on_intercept = theta["covariance"] / theta["tau2"] if theta["covariance"] else 0.0
        residual_sd = np.sqrt(max(theta["slope2"] - slope_on_intercept * theta["covariance"], 0.0))
        slope_terms: Array = (
            slope_on_intercept * state.draws_by_source["tau2"]
            + residual_sd * state.draw_normal_per_subject()
        ) * state.design.time
        return slope_terms

    @override
    def parametrise(self, time: Array) -> Callable[[Array], dict[str, Array]]:
        time_mean, time_sd = time.mean(), time.std()

        def compute_components(search_coordinates: Array) -> dict[str, Array]:
            slope_loading, residual_variance = (
                np.sinh(search_coordinates[1]) / time_sd,
                np.expm1(search_coordinates[2]) / time_sd**2,
            )
            intercept_loading = np.sinh(search_coordinates[0]) - slope_loading * time_mean
            return {
                "tau2": intercept_loading**2 + residual_variance * time_mean**2,
                "slope2": slope_loading**2 + residual_variance,
                "covariance": intercept_loading * slope_loading - residual_variance * time_mean,
            }

        return compute_components

    @override
    def list_random_effects(self, theta: Theta) -> list[RandomEffect]:
        # Centre the slope at the pivot, the time at which level and slope are uncorrelated.
        # That term explains part of τ², which the second effect subtracts from the intercept's.
        slope2, intercept_slope_covariance = theta["slope2"], theta["covariance"]
        uncorrelated_time = -intercept_slope_covariance / np.where(slope2 == 0, np.inf, slope2)
        return [
            RandomEffect(slope2, lambda t: t - uncorrelated_time),
            RandomEffect(uncorrelated_time * intercept_slope_covariance, evaluate_intercept_shape),
        ]


#: In the order in which they are drawn. Changing it would change every seeded simulation.
SOURCES = (
    RandomCoefficient("tau2", "τ²", evaluate_intercept_shape),
    RandomSlope(),
    ProcessNoise(),
    MeasurementError(),
)


class Candidate(NamedTuple):
    """A model: its display label, and the components that it estimates besides r².

    A ``population`` model also lets the curve's parameters vary between subjects, and has an
    additive error. ``fitting/population`` has its likelihood.
    """

    label: str
    components: tuple[str, ...]
    population: bool = False


MODELS = {
    "ode": Candidate("ODE", ()),
    "sde": Candidate("SDE only", ("sigma2",)),
    "me_ode": Candidate("Mixed ODE", ("tau2",)),
    "me_sde": Candidate("Mixed SDE", ("tau2", "sigma2")),
    "me_slope": Candidate("Random slope", ("tau2", "slope2", "covariance")),
    "pop_ode": Candidate("Population ODE", (), population=True),
    "pop_sde": Candidate("Population SDE", ("sigma2",), population=True),
}
POPULATION_CANDIDATES = ("pop_ode", "pop_sde")
CANDIDATES = ("ode", "sde", "me_ode", "me_sde")
LABELS = {name: model.label for name, model in MODELS.items()}

#: The components that are drawn, fitted and shown even where they are zero.
DEFAULT_COMPONENTS = ("tau2", "sigma2", "r2")


@dataclass(frozen=True, kw_only=True)
class Variances:
    """The variance components, on the scale of log concentration.

    Attributes:
        tau2: τ², the variance of the random intercept b between subjects.
        sigma2: σ², the variance that the process σW(t) gains per unit of time from the dose.
        r2: r², the variance of the measurement error ε.
        slope2: ω², the variance of a random slope, per unit of time squared. Zero in the four
            usual candidates.
        covariance: the covariance of the random slope with the random intercept, per unit of time.

    Raises:
        InputError: if a variance is negative, or a correlation lies beyond ±1.

    Examples:
        >>> Variances(tau2=0.09, r2=0.04)
        Variances(tau2=0.09, sigma2=0, r2=0.04)
    """

    tau2: float = 0.0
    sigma2: float = 0.0
    r2: float = 0.0
    slope2: float = 0.0
    covariance: float = 0.0

    def __post_init__(self) -> None:
        for name, component_value in vars(self).items():
            object.__setattr__(self, name, validate_scalar(name, component_value))
        validate_components(vars(self))

    def __repr__(self) -> str:
        shown_components = {
            name: value for name, value in vars(self).items() if value or name in DEFAULT_COMPONENTS
        }
        arguments_text = ", ".join(
            f"{name}={value:.4g}" for name, value in shown_components.items()
        )
        return f"Variances({arguments_text})"

    @property
    def nonzero(self) -> dict[str, float]:
        """The components that are not zero, by name."""
        return {
            name: component_value for name, component_value in vars(self).items() if component_value
        }

    @property
    def label(self) -> str:
        """The name of the smallest candidate that contains these variances.

        Examples:
            >>> Variances(sigma2=0.02, r2=0.04).label
            'sde'
        """
        nonzero_names = set(self.nonzero) - {"r2"}
        containing_candidates = (
            name for name, model in MODELS.items() if nonzero_names <= set(model.components)
        )
        return next(containing_candidates, "+".join(sorted(nonzero_names)))

    def under(self, candidate: str) -> "Variances":
        """Return a copy in which each component that ``candidate`` lacks is zero.

        Args:
            candidate: its name, such as ``"sde"``.

        Returns:
            New ``Variances``. r² is always kept.

        Examples:
            >>> Variances(tau2=0.09, sigma2=0.02, r2=0.04).under("sde")
            Variances(tau2=0, sigma2=0.02, r2=0.04)
        """
        model = MODELS[validate_choice("candidate", candidate, MODELS)]
        if model.population:
            raise InputError(
                f"{candidate!r} is generated by pk.rivals.Population, not by Variances"
            )
        kept_names = (*model.components, "r2")
        return replace(self, **{name: 0.0 for name in COMPONENTS if name not in kept_names})

    def matrix(self, times: ArrayLike) -> Array:
        """Compute one subject's covariance matrix: τ² + σ² min(s, t) + r² I, and any further terms.

        Args:
            times: the subject's sampling times, since the dose.

        Returns:
            A square array, with a row and a column for each time.

        Examples:
            >>> Variances(tau2=0.09, sigma2=0.02, r2=0.04).matrix([1, 2])
            array([[0.15, 0.11],
                   [0.11, 0.17]])
        """
        t = validate_non_negative("times", times).ravel()
        return compute_covariance(
            self.nonzero, t[:, None], t, is_same_sample=np.eye(t.size, dtype=bool)
        )


_SOURCE_COMPONENTS = {
    name: component for source in SOURCES for name, component in source.components.items()
}
COMPONENTS = {field.name: _SOURCE_COMPONENTS[field.name] for field in fields(Variances)}
COVARIANCES = tuple(name for name, component in COMPONENTS.items() if component.bounding_variances)
#: The symbols of every component, and of the additive error that only the population models have.
SYMBOLS = {name: component.symbol for name, component in COMPONENTS.items()} | {"a2": "a²"}


def compute_covariance(theta: Theta, s: Array, t: Array, *, is_same_sample: Any = False) -> Array:
    """Compute the covariance of one subject's samples: the sum of component × pattern.

    Args:
        theta: the components by name. Omitted components are zero.
        s: the time of the first sample of each pair.
        t: the time of the second. ``s``, ``t`` and the components broadcast against each other.
        is_same_sample: true where both are the same sample, and so share their measurement error.

    Returns:
        An array of the broadcast shape.

    Examples:
        >>> theta = {"tau2": 0.09, "sigma2": 0.02, "r2": 0.04}
        >>> compute_covariance(theta, np.array([1, 3]), np.array(2))
        array([0.11, 0.13])
    """
    covariance_terms = (
        component_value * COMPONENTS[name].pattern(s, t, is_same_sample)
        for name, component_value in theta.items()
    )
    return sum(covariance_terms, start=np.zeros(np.broadcast(s, t).shape))


def validate_components(variance_components: Theta) -> dict[str, Array]:
    """Convert the components to float arrays; raise ``InputError`` for an invalid covariance."""
    validated_components = {}
    for raw_component_name, component_value in variance_components.items():
        name = validate_choice("a component", raw_component_name, COMPONENTS)
        validated_components[name] = (
            validate_finite(name, component_value)
            if COMPONENTS[name].bounding_variances
            else validate_non_negative(name, component_value)
        )
    for name in validated_components:
        if (
            COMPONENTS[name].bounding_variances
            and (compute_correlation(validated_components, name) ** 2 > 1 + 1e-9).any()
        ):
            first_variance_name, second_variance_name = COMPONENTS[name].bounding_variances
            raise InputError(
                f"{name} implies a correlation beyond ±1 "
                f"with {first_variance_name} and {second_variance_name}"
            )
    return validated_components


@np.errstate(divide="ignore", invalid="ignore")
def compute_correlation(variance_components: Theta, name: str) -> Array:
    """Compute the correlation that the covariance ``name`` implies; NaN if it is 0/0."""
    first_sd, second_sd = (
        np.sqrt(variance_components.get(variance_name, 0.0))
        for variance_name in COMPONENTS[name].bounding_variances
    )
    return np.asarray(variance_components[name] / (first_sd * second_sd))


def select_sources(components: Collection[str]) -> list[VariationSource]:
    """Return the default sources and those that define any of ``components``, in drawing order."""
    required_names = {*DEFAULT_COMPONENTS, *components}
    return [source for source in SOURCES if not required_names.isdisjoint(source.components)]


def decompose_random_effects(variance_components: Theta) -> tuple[Array, list[RandomEffect]]:
    """Split between-subject variation into an intercept variance and other independent effects."""
    effects = [
        effect
        for source in select_sources(variance_components)
        for effect in source.list_random_effects(variance_components)
    ]
    intercept_variance = sum(
        effect.variance for effect in effects if effect.shape is evaluate_intercept_shape
    )
    time_varying_effects = [
        effect
        for effect in effects
        if effect.shape is not evaluate_intercept_shape and effect.variance.any()
    ]
    return np.asarray(intercept_variance), time_varying_effects


def list_estimated_components(candidate: str, *, r2_known: bool) -> tuple[str, ...]:
    """List the components that ``candidate`` estimates, including r² unless it is known."""
    components = MODELS[candidate].components
    return components if r2_known else (*components, "r2")


def is_nested(null_candidate: str, alternative_candidate: str) -> bool:
    """Return whether the null candidate is the alternative with some components fixed at zero."""
    null_model, alternative_model = MODELS[null_candidate], MODELS[alternative_candidate]
    has_same_likelihood = null_model.population == alternative_model.population
    return has_same_likelihood and set(null_model.components) < set(alternative_model.components)


def validate_candidates(candidates: Iterable[str]) -> tuple[str, ...]:
    """Return the names in the given order; raise ``InputError`` if one is unknown or repeated."""
    candidate_names = validate_choices("a candidate", candidates, MODELS)
    if not candidate_names or len(set(candidate_names)) < len(candidate_names):
        raise InputError(
            f"candidates must name one model or more, each once, but got {candidate_names}"
        )
    return candidate_names
