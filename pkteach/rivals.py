"""Mechanisms outside the four candidates, to pass to ``simulate`` or as a study's scenarios.

``Population`` gives each subject a clearance and a volume. Each of the others adds one departure
to data drawn with the variances ``base``. The defaults are in hours.
"""

from dataclasses import dataclass
from typing import ClassVar, override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_scalar
from pkteach.fitting.kalman import iter_blocks
from pkteach.model.dataset import Draws
from pkteach.model.design import Design
from pkteach.model.kinetics import Curve
from pkteach.model.population import Population as Population
from pkteach.model.simulation import draw
from pkteach.model.variances import Variances

MIXED_ODE = Variances(tau2=0.09, r2=0.04)

#: The inclusive lower and upper bound of each parameter, by name.
ParameterBounds = dict[str, tuple[float, float]]


@dataclass(frozen=True, kw_only=True)
class Rival:
    """A departure from the model.

    Attributes:
        base: the variances of the base model. By default a mixed ODE, with no process noise.
    """

    base: Variances = MIXED_ODE

    label: ClassVar[str]
    parameter_bounds: ClassVar[ParameterBounds]

    def __post_init__(self) -> None:
        if not isinstance(self.base, Variances):
            raise InputError(f"base must be pk.Variances, but got {self.base!r}")
        for parameter_name, (low, high) in self.parameter_bounds.items():
            value = validate_scalar(parameter_name, getattr(self, parameter_name))
            if not low <= value <= high:
                raise InputError(
                    f"{parameter_name} must be a number from {low:g} to {high:g}, but got {value}"
                )
            object.__setattr__(self, parameter_name, value)

    def draw(
        self, design: Design, curve: Curve, replicates: int, rng: np.random.Generator
    ) -> Draws:
        """Simulate the terms of ``replicates`` datasets, each as [replicate, sample]."""
        return self.apply_departure(
            draw(design, self.base, replicates, curve=curve, rng=rng), design, rng
        )

    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        """Return the base model's ``draws`` with this mechanism's departure applied."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class RandomSlope(Rival):
    """Subjects differ in their elimination rate: each gains a line a·t, with a ~ N(0, sd²).

    Attributes:
        sd: the standard deviation of the elimination rate between subjects.

    Examples:
        Over 10 h, subjects drift apart by 10 × sd:

        >>> import pkteach as pk
        >>> rival = RandomSlope(sd=0.1)
        >>> draws = pk.draw(pk.Design([0, 10], 1), rival, 50_000, rng=1)
        >>> print(np.diff(draws.effect).std().round(1))
        1.0
    """

    sd: float = 0.05

    label = "Random slope"
    parameter_bounds: ClassVar[ParameterBounds] = {"sd": (0, np.inf)}

    @override
    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        slopes = rng.normal(0, self.sd, (len(draws.error), design.n_subjects))
        return draws._replace(effect=draws.effect + slopes[:, design.subject] * design.time)


@dataclass(frozen=True, kw_only=True)
class TimeVaryingCovariate(Rival):
    """Some subjects start a second drug, at a random time, and it changes their elimination rate.

    Their log concentration gains −change · max(t − onset, 0), which is kept in ``draws.process``.

    Attributes:
        change: what is added to the elimination rate from the onset.
        share: the probability that a subject is affected.
        window: onsets are uniform between the dose and this time.

    Examples:
        By the end of the window, the affected proportion equals ``share``:

        >>> import pkteach as pk
        >>> rival = TimeVaryingCovariate(share=0.3)
        >>> draws = pk.draw(pk.Design([10], 1), rival, 50_000, rng=1)
        >>> print((draws.process < 0).mean().round(1))
        0.3
    """

    change: float = 0.12
    share: float = 0.5
    window: float = 8.0

    label = "Time-varying covariate"
    parameter_bounds: ClassVar[ParameterBounds] = {
        "change": (-np.inf, np.inf),
        "share": (0, 1),
        "window": (0, np.inf),
    }

    @override
    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        replicate_subject_shape = len(draws.error), design.n_subjects
        is_affected = rng.random(replicate_subject_shape) < self.share
        onset_times = np.where(
            is_affected, rng.uniform(0, self.window, replicate_subject_shape), np.inf
        )
        time_since_onset = np.maximum(design.time - onset_times[:, design.subject], 0)
        return draws._replace(process=draws.process - self.change * time_since_onset)


@dataclass(frozen=True, kw_only=True)
class MisspecifiedKinetics(Rival):
    """A distribution phase multiplies the concentration by 1 + excess · exp(−rate · t).

    That turns a one-compartment bolus into a two-compartment one, which a line cannot fit.

    Attributes:
        excess: the size of the fast phase at the dose, relative to the slow one.
        rate: how much faster it decays.

    Examples:
        The concentration starts at three times the bolus's 10:

        >>> import pkteach as pk
        >>> rival = MisspecifiedKinetics(excess=2)
        >>> draws = pk.draw(pk.Design([0], 1), rival, 50_000, rng=1)
        >>> print(np.exp(draws.mean[0, 0]).round())
        30.0
    """

    excess: float = 2.0
    rate: float = 0.7

    label = "Misspecified kinetics"
    parameter_bounds: ClassVar[ParameterBounds] = {"excess": (0, np.inf), "rate": (0, np.inf)}

    @override
    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        log_distribution_factor = np.log1p(self.excess * np.exp(-self.rate * design.time))
        return draws._replace(mean=draws.mean + log_distribution_factor)


@dataclass(frozen=True, kw_only=True)
class CorrelatedErrors(Rival):
    """Measurement errors that are AR(1) in the sample index, regardless of the time between them.

    The errors keep the variance r². Those k samples apart have correlation ``correlation ** k``.

    Attributes:
        correlation: of successive errors, from −1 to 1.

    Examples:
        The correlation does not decay with time:

        >>> import pkteach as pk
        >>> rival = CorrelatedErrors(correlation=0.6)
        >>> draws = pk.draw(pk.Design([1, 100], 1), rival, 50_000, rng=1)
        >>> print(np.corrcoef(draws.error.T)[0, 1].round(1))
        0.6
    """

    correlation: float = 0.6

    label = "Correlated errors"
    parameter_bounds: ClassVar[ParameterBounds] = {"correlation": (-1, 1)}

    @override
    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        coefficients = np.full(design.n_observations, self.correlation)
        coefficients[design.first_sample_indices] = 0
        innovations = np.sqrt(1 - coefficients**2) * draws.error
        return draws._replace(error=_apply_autoregression(design, coefficients, innovations))


@dataclass(frozen=True, kw_only=True)
class OrnsteinUhlenbeck(Rival):
    """Mean-reverting process noise: dU = −rate · U dt + σ dW, with U(0) = 0.

    It is simulated exactly. Its variance levels off at σ²/(2 · rate); at rate 0 it is Brownian.

    Attributes:
        sigma2: σ², the variance gained per unit of time over a short interval.
        rate: the rate of mean reversion. A disturbance halves in log(2)/rate.

    Examples:
        The variance levels off at σ²/(2 · rate):

        >>> import pkteach as pk
        >>> rival = OrnsteinUhlenbeck(sigma2=0.1, rate=0.5)
        >>> draws = pk.draw(pk.Design([100], 1), rival, 50_000, rng=1)
        >>> print(draws.process.var().round(2))
        0.1
    """

    sigma2: float = 0.08
    rate: float = 0.3

    label = "Ornstein–Uhlenbeck"
    parameter_bounds: ClassVar[ParameterBounds] = {"sigma2": (0, np.inf), "rate": (0, np.inf)}

    @override
    def apply_departure(self, draws: Draws, design: Design, rng: np.random.Generator) -> Draws:
        variance_decay_rate = 2 * self.rate
        effective_gaps = (
            -np.expm1(-variance_decay_rate * design.gaps) / variance_decay_rate
            if variance_decay_rate
            else design.gaps
        )
        innovations = np.sqrt(self.sigma2 * effective_gaps) * rng.standard_normal(draws.error.shape)
        mean_reverting_paths = _apply_autoregression(
            design, np.exp(-self.rate * design.gaps), innovations
        )
        return draws._replace(process=draws.process + mean_reverting_paths)


def _apply_autoregression(design: Design, coefficients: Array, innovations: Array) -> Array:
    """Compute xₖ = coefficientₖ · xₖ₋₁ + innovationₖ per subject, as [replicate, sample]."""
    autoregressive_series = innovations.copy()
    for subject_block in iter_blocks(design):
        for _, visit_slice in subject_block.steps:
            visit_sample_indices = subject_block.rows[visit_slice]
            autoregressive_series[:, visit_sample_indices] += (
                coefficients[visit_sample_indices]
                * autoregressive_series[:, visit_sample_indices - 1]
            )
    return autoregressive_series


#: One of each, at its defaults: ``selection_study(design, scenarios=RIVALS)``.
RIVALS = (
    RandomSlope(),
    TimeVaryingCovariate(),
    MisspecifiedKinetics(),
    CorrelatedErrors(),
    OrnsteinUhlenbeck(),
)
