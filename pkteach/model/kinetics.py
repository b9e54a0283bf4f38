"""Mean curves. A curve maps time and dose to m(t), the log of the median concentration."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import override

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    check_not_class,
    validate_choice,
    validate_non_negative,
    validate_positive,
    validate_scalar,
)
from pkteach.model.design import Design, validate_design
from pkteach.model.structural import (
    PARAMETERS,
    STRUCTURAL_MODELS,
    StructuralModel,
    get_structural_model,
)

Curve = Callable[..., Array]


class StructuralCurve(ABC):
    """An entry of ``STRUCTURAL_MODELS`` with given parameters."""

    @property
    @abstractmethod
    def model(self) -> StructuralModel:
        """The disposition and the input."""

    @property
    def parameters(self) -> dict[str, float]:
        """The coefficients and rates of its phases, and its input's parameters, by name."""
        return dict(vars(self))

    def __call__(self, t: ArrayLike, dose: ArrayLike, duration: Array | None = None) -> Array:
        """Evaluate m at the times ``t`` after ``dose``. Only an infusion uses ``duration``."""
        phases, input_values = self.model.read_parameters(self.parameters)
        duration = getattr(self, "duration", None) if duration is None else duration
        phases.sort(key=lambda phase: float(phase.rate))
        time = np.asarray(t, dtype=float)
        with np.errstate(divide="ignore"):  # an absorbed or infused dose gives 0 at t = 0
            log_curve, _ = self.model.superpose_phases(time, phases, input_values, duration)
        log_concentrations: Array = np.log(np.asarray(dose)) + log_curve
        return log_concentrations


@dataclass(frozen=True)
class Bolus(StructuralCurve):
    """One compartment after an intravenous bolus: m(t) = log(dose / V) − kt.

    Call it as ``curve(t, dose)`` for m, the log of the median concentration.

    Attributes:
        volume: V, in units of dose over concentration, such as litres.
        k: the elimination rate, per unit of time.

    Raises:
        InputError: if the volume is not positive, or the rate is negative.

    Examples:
        >>> np.exp(Bolus(volume=10, k=0.2)([0, 5], dose=100)).round(2)
        array([10.  ,  3.68])
    """

    volume: float = 10.0
    k: float = 0.2
    model = STRUCTURAL_MODELS["linear"]

    def __post_init__(self) -> None:
        validate_positive("volume", self.volume)
        validate_non_negative("k", self.k)


@dataclass(frozen=True)
class Oral(StructuralCurve):
    """One compartment with first-order absorption.

    C(t) = dose · ka / (V (ka − k)) · (exp(−kt) − exp(−ka t)), which is zero at the dose.
    Call it as ``curve(t, dose)`` for m = log C.

    Attributes:
        volume: V, in units of dose over concentration, divided by the fraction absorbed.
        k: the elimination rate, per unit of time.
        ka: the absorption rate, per unit of time. It may equal k.

    Raises:
        InputError: if the volume or ka is not positive, or k is negative.

    Examples:
        >>> np.exp(Oral(volume=10, k=0.2, ka=1.5)([0.25, 1.5, 12], dose=100)).round(2)
        array([3.05, 7.33, 1.05])
    """

    volume: float = 10.0
    k: float = 0.2
    ka: float = 1.5
    model = STRUCTURAL_MODELS["oral"]

    def __post_init__(self) -> None:
        validate_positive("volume", self.volume)
        validate_non_negative("k", self.k)
        validate_positive("ka", self.ka)


@dataclass(frozen=True)
class Biexponential(StructuralCurve):
    """Two compartments after a bolus: C(t) = dose · (a1 exp(−k1 t) + a2 exp(−k2 t)).

    Call it as ``curve(t, dose)`` for m = log C.

    Attributes:
        a1: the fast phase's concentration at t = 0, per unit of dose.
        k1: its rate, per unit of time.
        a2: the slow phase's concentration at t = 0, per unit of dose.
        k2: its rate, per unit of time.

    Raises:
        InputError: if a1 or a2 is not positive, or a rate is negative.

    Examples:
        >>> np.exp(Biexponential(a1=0.08, k1=1.5, a2=0.02, k2=0.15)([0, 1, 12], dose=100)).round(2)
        array([10.  ,  3.51,  0.33])
    """

    a1: float = 0.08
    k1: float = 1.5
    a2: float = 0.02
    k2: float = 0.15
    model = STRUCTURAL_MODELS["biexponential"]

    def __post_init__(self) -> None:
        validate_positive("a1 and a2", [self.a1, self.a2])
        validate_non_negative("k1 and k2", [self.k1, self.k2])


DEFAULT_CURVE = Bolus()


@dataclass(frozen=True, init=False, repr=False)
class Compartmental(StructuralCurve):
    """Any structural model, in terms of clearances and volumes.

    Call it as ``curve(t, dose)`` for m = log C.

    ================== ============ =================== ===================================
    One compartment    Input        Its parameters      Two compartments, with ``q``, ``v2``
    ================== ============ =================== ===================================
    ``"linear"``       bolus                            ``"biexponential"``
    ``"infusion"``     zero-order   known ``duration``  ``"infusion_2cpt"``
    ``"oral"``         first-order  ``ka``              ``"oral_2cpt"``
    ``"oral_lag"``     after a lag  ``ka``, ``lag``     ``"oral_lag_2cpt"``
    ``"transit"``      gamma        ``mtt``,            ``"transit_2cpt"``
                       density      ``transits``
    ================== ============ =================== ===================================

    The lag is smoothed over 5% of its length. The gamma density has the mean transit time ``mtt``
    and the shape ``transits`` + 1, where ``transits`` need not be a whole number.

    Args:
        mean: the model's name, which ``mean=`` takes too.
        duration: how long an infusion lasts. A design's own ``duration`` takes precedence.
        **parameters: any of the model's. The defaults are ``cl=2``, ``v=10``, ``q=6``, ``v2=20``,
            ``ka=1.5``, ``lag=0.25``, ``mtt=1`` and ``transits=3``.

    Raises:
        InputError: if the model lacks a given parameter, or a value is not positive.

    Examples:
        >>> curve = Compartmental("infusion", cl=2, v=10, duration=2)
        >>> np.exp(curve([1, 2, 12], dose=100)).round(2)
        array([4.53, 8.24, 1.12])
    """

    mean: str
    values: tuple[float, ...]
    duration: float | None

    def __init__(self, mean: str, *, duration: float | None = None, **parameters: float) -> None:
        model = get_structural_model(mean)
        for name in parameters:
            validate_choice(f"a parameter of {model.name!r}", name, model.parameter_names)
        if duration is not None:
            if not model.input.needs_duration:
                raise InputError(f"duration is for an infusion, but mean is {model.name!r}")
            duration = validate_scalar("duration", duration, validate_positive)
        parameters = {name.lower(): value for name, value in parameters.items()}
        values = tuple(
            validate_scalar(name, parameters.get(name, PARAMETERS[name].default), validate_positive)
            for name in model.parameter_names
        )
        vars(self).update(mean=model.name, values=values, duration=duration)

    @property
    @override
    def model(self) -> StructuralModel:
        return STRUCTURAL_MODELS[self.mean]

    @property
    @override
    def parameters(self) -> dict[str, float]:
        named_values = self.model.get_named_values(np.log(self.values))
        return {name: float(value) for name, value in named_values.items()}

    def __repr__(self) -> str:
        pairs = [*zip(self.model.parameter_names, self.values, strict=True)]
        pairs += [("duration", self.duration)] if self.duration else []
        return f"Compartmental({self.mean!r}, {', '.join(f'{k}={v:g}' for k, v in pairs)})"


def validate_curve(curve: object) -> Curve:
    """Return ``curve``, or raise ``InputError`` if it is a class or is not callable."""
    check_not_class("a curve", curve)
    if not callable(curve):
        raise InputError(f"a curve must be a function such as pk.Bolus(), but got {curve!r}")
    return curve


def evaluate_curve(
    curve: Curve, t: Array, dose: Array | None, duration: Array | float | None = None
) -> Array:
    """Evaluate m(t) as ``curve(t, dose)``, or as ``curve(t)`` if it takes no dose.

    Args:
        curve: any function of an array of times, and optionally of doses.
        t: times since the dose.
        dose: the dose for each time, or ``None`` if it is not known.
        duration: the infusion's duration for each time, for a curve that takes ``duration``.

    Returns:
        Log concentrations, in the shape of ``t``.

    Raises:
        InputError: if the curve needs a dose and has none, or a value is not finite.

    Examples:
        >>> evaluate_curve(lambda t: 2 - 0.5 * t, np.array([1.0, 2.0]), None)
        array([1.5, 1. ])
    """
    signature_parameters = signature(validate_curve(curve)).parameters
    required_parameters = [
        signature_parameter
        for signature_parameter in signature_parameters.values()
        if signature_parameter.default is signature_parameter.empty
        and signature_parameter.kind != signature_parameter.VAR_KEYWORD
    ]
    if duration is not None and "duration" in signature_parameters:
        curve = partial(curve, duration=duration)
    if len(required_parameters) < 2 and ("dose" not in signature_parameters or dose is None):
        curve_output = curve(t)
    elif dose is None:
        raise InputError("this curve depends on the dose, but none is given: add dose=")
    else:
        curve_output = curve(t, dose=dose) if "dose" in signature_parameters else curve(t, dose)
    log_concentrations = np.broadcast_to(np.asarray(curve_output, dtype=float), t.shape)
    if not np.isfinite(log_concentrations).all():
        first_non_finite_time = t[~np.isfinite(log_concentrations)][0]
        raise InputError(
            f"the curve has no finite log concentration at t = {first_non_finite_time:g}. "
            "After an oral dose or an infusion the concentration at t = 0 is zero: "
            "leave that time out"
        )
    return log_concentrations


def apply_curve_duration(design: Design, curve: Curve) -> Design:
    """Return ``design``, with the duration of an infusion ``curve`` if it has none of its own."""
    duration = getattr(curve, "duration", None)
    if validate_design(design).duration is not None or duration is None:
        return design
    return Design.from_rows(design.time, design.counts, design.dose, duration, design.route)
