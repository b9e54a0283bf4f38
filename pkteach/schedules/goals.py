"""The goals of a study (correct selection, or rejecting a null), and their rates."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import sqrt
from statistics import NormalDist
from typing import Any

import numpy as np

from pkteach.errors import InputError, validate_choice, validate_probability
from pkteach.inference import CRITERIA
from pkteach.inference.bootstrap import likelihood_ratios
from pkteach.inference.study import get_default_candidates, selection_study
from pkteach.model.design import Design
from pkteach.model.population import Population
from pkteach.model.variances import LABELS, MODELS, Variances, is_nested, validate_candidates
from pkteach.tables import format_share, monte_carlo_se

Truth = Variances | Population

Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, repr=False)
class Rate:
    """The proportion of replicates that met a goal.

    Attributes:
        value: the proportion, from 0 to 1.
        replicates: the number of simulated datasets.
        failed: the number of those in which a fit failed. They count as not meeting the goal.

    Examples:
        >>> rate = Rate(0.8, replicates=1000)
        >>> rate
        0.800 ± 0.013
        >>> [round(end, 3) for end in rate.band]
        [0.774, 0.824]
    """

    value: float
    replicates: int
    failed: int = 0

    @property
    def mcse(self) -> float:
        """The Monte Carlo standard error."""
        return float(monte_carlo_se(self.value, self.replicates))

    @property
    def band(self) -> tuple[float, float]:
        """Wilson's 95% interval, which has positive width even at rates of 0 and 1."""
        wilson_adjustment = Z95**2 / self.replicates
        half_width = sqrt((Z95 * self.mcse) ** 2 + wilson_adjustment**2 / 4)
        lower_limit, upper_limit = (
            (self.value + wilson_adjustment / 2 + signed_half_width) / (1 + wilson_adjustment)
            for signed_half_width in (-half_width, half_width)
        )
        return max(lower_limit, 0.0), min(upper_limit, 1.0)

    def __repr__(self) -> str:
        return format_share(self.value, self.replicates)


class Selection:
    """The goal of choosing the candidate that generated the data.

    Args:
        criterion: the selection criterion, as in ``compare``.
        candidates: the names to choose from. The truth must be among them. By default the four,
            or all six if the truth is a population.
        **options: for ``selection_study``: ``curve``, ``mean``, ``method``, ``r2``, ``folds``.

    Raises:
        InputError: if the criterion or a candidate is unknown.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> Selection("bic").rate(pk.Design([1, 2, 4, 8], 20), truth, replicates=1000, rng=1)
        0.618 ± 0.015
    """

    def __init__(
        self, criterion: str = "aic", *, candidates: Iterable[str] | None = None, **options: Any
    ) -> None:
        self.criterion = validate_choice("criterion", criterion, CRITERIA)
        self.candidates = None if candidates is None else validate_candidates(candidates)
        self.options = options
        self.label = f"Correct selection by {CRITERIA[self.criterion]}"

    def rate(self, design: Design, truth: Truth, **run_options: Any) -> Rate:
        """Estimate how often the goal is met by data simulated from ``truth`` on ``design``.

        ``run_options`` may hold ``replicates``, ``rng``, ``executor`` and ``progress``.
        """
        candidates = self._get_candidates(truth)
        if truth.label not in candidates:
            raise InputError(f"no choice is correct: the truth, {truth.label!r}, is no candidate")
        selection_options: dict[str, Any] = {"criterion": self.criterion, "candidates": candidates}
        study = selection_study(
            design, scenarios=[truth], **selection_options, **self.options, **run_options
        )
        correct_count = int(study.counts[0, candidates.index(truth.label)])
        return Rate(correct_count / study.replicates, study.replicates, int(study.undecided[0]))

    def _get_candidates(self, truth: Truth) -> tuple[str, ...]:
        return self.candidates or get_default_candidates(truth)


class Power:
    """The goal of rejecting ``null`` by a likelihood-ratio test against the 50:50 mixture.

    Args:
        null: the smaller candidate. By default process noise is tested: ``"me_ode"`` in
            ``"me_sde"``, or ``"pop_ode"`` in ``"pop_sde"`` if the truth is a population.
        alternative: one that adds a single variance. Where the truth lacks that variance, the
            rate is the test's size.
        level: the test's nominal size, below 0.5.
        **options: for ``likelihood_ratios``: ``curve``, ``mean``, ``method``, ``r2``.

    Raises:
        InputError: if the alternative does not add exactly one variance to the null.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> Power().rate(pk.Design([1, 2, 4, 8], 20), truth, replicates=1000, rng=1)
        0.763 ± 0.013
    """

    def __init__(
        self,
        null: str | None = None,
        alternative: str | None = None,
        level: float = 0.05,
        **options: Any,
    ) -> None:
        self.pair = _validate_pair(null, alternative) if null or alternative else None
        self.critical_value = (
            NormalDist().inv_cdf(validate_probability("level", level, upper_bound=0.5)) ** 2
        )
        self.options = options
        hypothesis_label = (
            " in ".join(LABELS[candidate_name] for candidate_name in self.pair)
            if self.pair
            else "process noise"
        )
        self.label = f"Power of the {100 * level:g}% test of {hypothesis_label}"

    def rate(self, design: Design, truth: Truth, **run_options: Any) -> Rate:
        """Estimate how often the goal is met by data simulated from ``truth`` on ``design``.

        ``run_options`` may hold ``replicates``, ``rng``, ``executor`` and ``progress``.
        """
        null, alternative = self._get_candidates(truth)
        hypothesis_arguments: dict[str, Any] = {"null": null, "alternative": alternative}
        simulated_ratios = likelihood_ratios(
            design, truth, **hypothesis_arguments, **self.options, **run_options
        )
        rejection_rate = float(np.mean(simulated_ratios > self.critical_value))
        return Rate(rejection_rate, simulated_ratios.size, int(np.isnan(simulated_ratios).sum()))

    def _get_candidates(self, truth: Truth) -> tuple[str, str]:
        return self.pair or _get_process_noise_pair(isinstance(truth, Population))


def _get_process_noise_pair(is_population: bool) -> tuple[str, str]:
    return ("pop_ode", "pop_sde") if is_population else ("me_ode", "me_sde")


def _validate_pair(null: str | None, alternative: str | None) -> tuple[str, str]:
    """Validate the pair, taking an omitted name from the test of process noise."""
    default_pair = _get_process_noise_pair(
        MODELS[validate_choice("a candidate", null or alternative, MODELS)].population
    )
    null = validate_choice("null", null or default_pair[0], MODELS)
    alternative = validate_choice("alternative", alternative or default_pair[1], MODELS)
    added_components = set(MODELS[alternative].components) - set(MODELS[null].components)
    if not is_nested(null, alternative) or len(added_components) != 1:
        raise InputError(
            f"the 50:50 mixture needs an alternative that adds one variance to the null, but "
            f"got null={null!r}, alternative={alternative!r}: use likelihood_ratios for other pairs"
        )
    return null, alternative


Goal = Selection | Power
SELECTION_BY_AIC = Selection()


def has_population_sde_candidate(goal: Goal, truth: Truth) -> bool:
    """Return whether ``"pop_sde"`` is among the candidates that ``goal`` fits under ``truth``."""
    return "pop_sde" in goal._get_candidates(truth)
