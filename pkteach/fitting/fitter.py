"""The validated settings of a fit."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from math import log
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_choice,
    validate_choices,
    validate_positive,
    validate_scalar,
)
from pkteach.fitting.balanced import BalancedSurface, is_balanced
from pkteach.fitting.identifiability import check_identifiable, check_population
from pkteach.fitting.likelihood import Likelihood
from pkteach.fitting.parameters import Coordinates
from pkteach.fitting.sufficient import SufficientStatistics, summarise
from pkteach.fitting.surface import Surface
from pkteach.model.design import Design, validate_design
from pkteach.model.kinetics import Curve
from pkteach.model.means import Mean, make_mean
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.model.variances import (
    COMPONENTS,
    DEFAULT_COMPONENTS,
    MODELS,
    list_estimated_components,
    validate_candidates,
)

#: The parameters that ``without`` may remove from a population model.
OPTIONAL_PARAMETERS = ("a2", "correlation")


class PopulationStart(NamedTuple):
    """Initial values of a population fit: μ, the diagonal of Ω, and (r², a², σ²)."""

    mu: Array
    variances: Array
    noise: Array


@dataclass(frozen=True)
class Fitter:
    """The settings of a fit, shared by all candidates so that they are comparable.

    Attributes:
        design: the subjects and their sampling times.
        mean: the family of curves.
        candidates: their names.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.
        population_mean: the curve of the population candidates, if it is not ``mean``.
        without: what the population candidates leave out, from ``OPTIONAL_PARAMETERS``.
        start: where the population candidates start; by default at one curve through all subjects.
        is_approximate: whether they make one coarse local search only, which is enough to screen
            a curve or to compute the residuals of a replicate.

    Raises:
        InputError: if the design cannot identify a candidate, or REML cannot fit the mean.
    """

    design: Design
    mean: Mean
    candidates: tuple[str, ...]
    method: str
    r2: float | None
    population_mean: str | None = None
    without: tuple[str, ...] = ()
    start: PopulationStart | None = None
    is_approximate: bool = False

    def __post_init__(self) -> None:
        if self.population_candidates:
            if self.method == "reml":
                raise InputError(
                    "the population models have no REML: method must be 'ml', not 'reml'"
                )
            check_population(self.design, self.get_mean_name(self.population_candidates[0]))
        if self.method == "reml" and self.mean.search_grids:
            raise InputError(
                f"REML needs a mean that is linear in its parameters, and the {self.mean.name} "
                "mean is not: method must be 'ml', not 'reml'"
            )
        if self.gaussian_candidates and not has_common_curve(self.design, self.mean.name):
            raise InputError(
                f"{self.gaussian_candidates[0]!r} gives all subjects one {self.mean.name} curve, "
                "but their durations differ: use a population model, or the spline mean"
            )
        check_identifiable(self.design, self.mean, self.gaussian_candidates, self.r2 is not None)

    def __str__(self) -> str:
        r2_description = "estimated" if self.r2 is None else f"known to be {self.r2:g}"
        main_mean_name, *other_means = dict.fromkeys(map(self.get_mean_name, chain(*self.families)))
        population_note = f" ({other_means[0]} for the population models)" if other_means else ""
        return f"{main_mean_name} mean{population_note}, {self.method.upper()}, r² {r2_description}"

    @property
    def gaussian_candidates(self) -> tuple[str, ...]:
        """The candidates whose subjects share one curve."""
        return tuple(
            candidate_name
            for candidate_name in self.candidates
            if not MODELS[candidate_name].population
        )

    @property
    def population_candidates(self) -> tuple[str, ...]:
        """The candidates in which each subject has individual curve parameters."""
        return tuple(
            candidate_name
            for candidate_name in self.candidates
            if MODELS[candidate_name].population
        )

    @property
    def families(self) -> tuple[tuple[str, ...], ...]:
        """The non-empty groups of candidates that share a likelihood: Gaussian, population."""
        return tuple(
            family for family in (self.gaussian_candidates, self.population_candidates) if family
        )

    @property
    def has_sufficient_statistics(self) -> bool:
        """Whether ``summarise`` keeps all that the candidates need from uncensored data."""
        return not self.population_candidates

    def restrict_to_kind(self, candidate: str) -> "Fitter":
        """Return a fitter for the candidates of ``candidate``'s kind: population or not."""
        if self.population_mean is None and not (
            self.gaussian_candidates and self.population_candidates
        ):
            return self
        if not MODELS[candidate].population:
            return replace(self, candidates=self.gaussian_candidates, population_mean=None)
        mean = make_mean(self.get_mean_name(candidate), self.design)
        return replace(self, mean=mean, candidates=self.population_candidates, population_mean=None)

    def get_mean_name(self, candidate: str) -> str:
        """Return the name of a candidate's mean."""
        population_mean = self.population_mean if MODELS[candidate].population else None
        return population_mean or self.mean.name

    @property
    def components(self) -> tuple[str, ...]:
        """The keys of every fit's ``variances``: the usual three, and any that a candidate adds."""
        included_component_names = set(DEFAULT_COMPONENTS).union(
            *(MODELS[name].components for name in self.candidates)
        )
        return tuple(name for name in COMPONENTS if name in included_component_names)

    @property
    def reported_components(self) -> tuple[str, ...]:
        """``components``, and the additive error ``"a2"`` if any candidate has one."""
        return (*self.components, "a2") if self.population_candidates else self.components

    def get_estimated_components(self, candidate: str) -> tuple[str, ...]:
        """Return the names of the components that ``candidate`` estimates."""
        component_names = list_estimated_components(candidate, r2_known=self.r2 is not None)
        has_additive_error = MODELS[candidate].population and "a2" not in self.without
        return (*component_names, "a2") if has_additive_error else component_names

    @property
    def penalties(self) -> dict[str, float]:
        """Each information criterion's penalty per parameter."""
        observation_count = self.design.n_observations
        if self.method == "reml":
            observation_count -= self.mean.n_linear
        return {"aic": 2.0, "bic": log(self.design.n_subjects), "bic_obs": log(observation_count)}

    def summarise(self, y: Array) -> SufficientStatistics:
        """Compute the sufficient statistics of y[dataset, sample]."""
        return summarise(self.design, self.mean, y)

    def build_surface(self, statistics: SufficientStatistics) -> Surface:
        """Build the optimiser's objective: the log-likelihood of a batch over the coordinates."""
        coordinates = Coordinates(self.design, self.mean, self.components, self.r2 is not None)
        surface_class = BalancedSurface if is_balanced(statistics, self.components) else Surface
        return surface_class(Likelihood(statistics, self.method == "reml"), coordinates, self.r2)


def make_fitter(
    design: Design,
    mean: str | Curve,
    candidates: Iterable[str],
    method: str,
    r2: float | None,
    *,
    population_mean: str | None = None,
    without: Iterable[str] = (),
) -> Fitter:
    """Validate the arguments, which are those of ``fit_many``, and build a ``Fitter``."""
    design, candidate_names = validate_design(design), validate_candidates(candidates)
    method = validate_method(method)
    omitted_parameters = tuple(
        dict.fromkeys(validate_choices("without", without or (), OPTIONAL_PARAMETERS))
    )
    if omitted_parameters and not any(
        MODELS[candidate_name].population for candidate_name in candidate_names
    ):
        raise InputError(
            f"without={omitted_parameters!r} is for the population models, pop_ode and pop_sde; "
            f"got the candidates {', '.join(candidate_names)}"
        )
    mean_model = make_mean(mean, design)
    return Fitter(
        design,
        mean_model,
        candidate_names,
        method,
        validate_r2(r2),
        population_mean,
        omitted_parameters,
    )


def has_common_curve(design: Design, mean_name: str) -> bool:
    """Return whether all subjects can share the mean: an infusion needs equal durations."""
    model = STRUCTURAL_MODELS.get(mean_name)
    if model is None or not model.input.needs_duration or design.duration is None:
        return True
    return bool(np.ptp(design.duration) <= 1e-3 * design.duration.max())


def supports_mean(candidate: str, mean_name: str) -> bool:
    """Return whether ``candidate`` can use the mean: a population model needs a clearance."""
    return mean_name in STRUCTURAL_MODELS or not MODELS[candidate].population


def validate_method(method: str) -> str:
    """Validate ``method``, in any letter case, and return ``"ml"`` or ``"reml"``."""
    return validate_choice("method", method, ("ml", "reml"))


def validate_r2(r2: float | None) -> float | None:
    """Validate a known r² as one positive number; pass ``None`` through."""
    return None if r2 is None else validate_scalar("a known r2", r2, validate_positive)
