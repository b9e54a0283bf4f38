"""The table of structural models. Each is a disposition and an input.

A model takes φ, the logarithms of its parameters as [parameter, ...], and gives log(C/dose) with
its derivatives in φ. Simulation, the common mean and the population fit all read this table.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_choice
from pkteach.model.design import Design
from pkteach.model.dispositions import ONE_COMPARTMENT, TWO_COMPARTMENTS, Disposition, Phase
from pkteach.model.inputs import (
    BOLUS,
    FIRST_ORDER,
    INFUSION,
    LAGGED,
    TRANSIT,
    Input,
    Response,
)


class Parameter(NamedTuple):
    """A structural parameter.

    Attributes:
        symbol: its name in tables.
        default: its value in a simulation that gives none, in hours and litres.
        is_apparent: whether an oral dose shows it only divided by the bioavailability F.
    """

    symbol: str
    default: float
    is_apparent: bool = False


PARAMETERS = {
    "cl": Parameter("CL", 2.0, is_apparent=True),
    "v": Parameter("V", 10.0, is_apparent=True),
    "q": Parameter("Q", 6.0, is_apparent=True),
    "v2": Parameter("V2", 20.0, is_apparent=True),
    "ka": Parameter("ka", 1.5),
    "lag": Parameter("lag", 0.25),
    "mtt": Parameter("mean transit time", 1.0),
    "transits": Parameter("transit compartments", 3.0),
}


def add_phase(log_sum: Array, log_ratio: Array) -> Array:
    """Return the log of a sum of phases, after adding one that is exp(``log_ratio``) times it."""
    return np.asarray(np.log(1 + np.exp(log_ratio)) + log_sum)


@dataclass(frozen=True)
class StructuralModel:
    """A disposition and an input, under the ``name`` that ``mean=`` takes."""

    name: str
    disposition: Disposition
    input: Input

    def __reduce__(self) -> tuple[Callable[[str], "StructuralModel"], tuple[str]]:
        """Pickle by name, so that a worker process gets its own table's entry."""
        return get_structural_model, (self.name,)

    @property
    def label(self) -> str:
        """Its description in a sentence."""
        return f"{self.disposition.label}, {self.input.label}"

    def describe(self, route: str | None) -> str:
        """Return ``label``, but do not call a dose by the oral ``route`` a bolus."""
        if route == "oral" and self.input is BOLUS:
            return f"{self.disposition.label}, oral, absorption not seen"
        return self.label

    @property
    def parameter_names(self) -> tuple[str, ...]:
        """The names of the entries of φ."""
        return self.disposition.parameter_names + self.input.parameter_names

    @property
    def has_linear_flip_flop(self) -> bool:
        """Whether φ starts with log CL, log V and log ka, so that ``swap_rates`` is linear."""
        return self.parameter_names[2:3] == ("ka",)

    @property
    def nested_models(self) -> list["StructuralModel"]:
        """The models that it reduces to with one compartment or one input parameter fewer."""
        reductions = (self.disposition.nested, self.input), (self.disposition, self.input.nested)
        return [
            model
            for model in STRUCTURAL_MODELS.values()
            if (model.disposition, model.input) in reductions
        ]

    def split_parameters(self, phi: Array) -> tuple[list[Phase], Array]:
        """Return the disposition's phases, and the values of the input's parameters."""
        count = len(self.disposition.parameter_names)
        return self.disposition.compute_phases(phi[:count]), np.exp(phi[count:])

    def join_parameters(self, phases: Sequence[Phase], input_values: Sequence[Array]) -> Array:
        """Return φ. This is the inverse of ``split_parameters``."""
        return np.array([*self.disposition.compute_log_parameters(phases), *np.log(input_values)])

    def get_named_values(self, phi: Array) -> dict[str, Array]:
        """Convert φ to a curve's ``parameters``: the phases, and the input's values."""
        phases, input_values = self.split_parameters(phi)
        named_inputs = zip(self.input.parameter_names, input_values, strict=True)
        return self.disposition.get_named_values(phases) | dict(named_inputs)

    def read_parameters(self, values: Mapping[str, Any]) -> tuple[list[Phase], list[Array]]:
        """Convert a curve's ``parameters`` to the phases and the input's values."""
        input_values = [values[name] for name in self.input.parameter_names]
        return self.disposition.build_phases(values), input_values

    def superpose_phases(
        self,
        t: Array,
        phases: Sequence[Phase],
        input_values: Sequence[Array] | Array,
        duration: Array | float | None = None,
    ) -> tuple[Array, list[Response]]:
        """Return log(C/dose), and each phase's response to the input."""
        if self.input.needs_duration and duration is None:
            raise InputError(f"the {self.name} curve needs the infusion's duration: add duration=")
        arguments = [*input_values, duration] if self.input.needs_duration else input_values
        responses = [self.input.convolve(t, phase.rate, *arguments) for phase in phases]
        log_curve = phases[0].log_coefficient + responses[0].log_value
        for phase, response in zip(phases[1:], responses[1:], strict=True):
            # At the dose both terms may be −inf, and their difference must not be NaN.
            log_ratio = phase.log_coefficient + response.log_value - np.maximum(log_curve, -1e300)
            log_curve = add_phase(log_curve, log_ratio)
        return log_curve, responses

    def evaluate_log_curve(
        self, t: Array, phi: Array, duration: Array | float | None = None
    ) -> tuple[Array, Array]:
        """Return log(C/dose) and its Jacobian [parameter, ...]. The rows of φ broadcast with t."""
        phases, input_values = self.split_parameters(phi)
        log_curve, responses = self.superpose_phases(t, phases, input_values, duration)
        jacobian = np.zeros((len(phi), *log_curve.shape))
        for phase, response in zip(phases, responses, strict=True):
            gradients = zip(phase.log_coefficient_gradient, phase.rate_gradient, strict=True)
            rows = [direct + by_rate * response.by_rate for direct, by_rate in gradients]
            rows += response.by_parameters
            if len(phases) > 1:
                weight = np.exp(phase.log_coefficient + response.log_value - log_curve)
                rows = [weight * row for row in rows]
            for index, row in enumerate(rows):
                jacobian[index] += row
        return log_curve, jacobian

    def compute_terminal_rate(self, phi: Array) -> Array:
        """Return the disposition's slowest rate, which gives the half-life."""
        return self.split_parameters(phi)[0][0].rate

    @np.errstate(invalid="ignore", divide="ignore")
    def swap_rates(self, phi: Array) -> Array:
        """Return the flip-flop solution: the same curve, with ka and the fastest phase exchanged.

        It is NaN where no such parameters exist, and for a model without ka.
        """
        if "ka" not in self.parameter_names:
            return np.full_like(phi, np.nan)
        (*slow_phases, fast), (ka, *other_values) = self.split_parameters(phi)
        # Each slower exponential keeps its coefficient in the curve, and CL is unchanged.
        phases = [
            Phase(
                slow.log_coefficient
                + np.log(ka / fast.rate * (fast.rate - slow.rate) / (ka - slow.rate)),
                slow.rate,
            )
            for slow in slow_phases
        ]
        fast_area = np.exp(-phi[0]) - sum(np.exp(p.log_coefficient) / p.rate for p in phases)
        phases.append(Phase(np.log(fast_area * ka), ka))
        return self.join_parameters(phases, [fast.rate, *other_values])

    def order_rates(self, phi: Array) -> Array:
        """Return φ or its flip-flop solution, whichever has the larger ka."""
        if "ka" not in self.parameter_names:
            return phi
        swapped, index = self.swap_rates(phi), self.parameter_names.index("ka")
        return np.where((swapped[index] > phi[index]) & np.isfinite(swapped.sum(0)), swapped, phi)

    def extend_nested(self, nested: "StructuralModel", phi: Array, fraction: float) -> Array:
        """Return log parameters whose curve tends with ``fraction`` to that of ``nested`` at φ."""
        values, input_values = np.split(np.exp(phi), [len(nested.disposition.parameter_names)])
        if nested.input is self.input:  # a peripheral compartment with a small volume
            return np.asarray(np.log([*values, *(fraction * values[:2]), *input_values]))
        k = values[0] / values[1]
        return np.asarray(np.log([*values, *self.input.extend_nested(fraction, k, *input_values)]))

    def validate_design(self, design: Design) -> None:
        """Raise ``InputError`` if the design's route, durations or times rule this curve out."""
        if self.input.needs_duration and design.duration is None:
            raise InputError(f"the {self.name} mean needs the infusion's duration: add duration=")
        if self.input.route == "oral" and design.route == "iv":
            raise InputError(
                f"the {self.name} mean has an absorption phase, but route is 'iv': "
                "choose another mean"
            )
        at_dose = design.time == 0
        if self.input.needs_duration and design.duration is not None:
            at_dose &= design.duration[design.subject] > 0
        if self.input is not BOLUS and at_dose.any():
            raise InputError(
                f"the {self.name} mean is zero at the dose, which has no logarithm: "
                "leave out the samples at t = 0"
            )


STRUCTURAL_MODELS = {
    model.name: model
    for model in (
        StructuralModel("linear", ONE_COMPARTMENT, BOLUS),
        StructuralModel("infusion", ONE_COMPARTMENT, INFUSION),
        StructuralModel("oral", ONE_COMPARTMENT, FIRST_ORDER),
        StructuralModel("oral_lag", ONE_COMPARTMENT, LAGGED),
        StructuralModel("transit", ONE_COMPARTMENT, TRANSIT),
        StructuralModel("biexponential", TWO_COMPARTMENTS, BOLUS),
        StructuralModel("infusion_2cpt", TWO_COMPARTMENTS, INFUSION),
        StructuralModel("oral_2cpt", TWO_COMPARTMENTS, FIRST_ORDER),
        StructuralModel("oral_lag_2cpt", TWO_COMPARTMENTS, LAGGED),
        StructuralModel("transit_2cpt", TWO_COMPARTMENTS, TRANSIT),
    )
}


def get_structural_model(name: str) -> StructuralModel:
    """Return the table's entry, or raise ``InputError`` for an unknown name."""
    return STRUCTURAL_MODELS[validate_choice("mean", name, STRUCTURAL_MODELS)]


def find_structural_name(mean: object) -> str | None:
    """Return ``mean`` in lower case if it names a structural model, and otherwise ``None``."""
    return mean.lower() if isinstance(mean, str) and mean.lower() in STRUCTURAL_MODELS else None


def list_route_models(design: Design) -> list[StructuralModel]:
    """List the models that the design's route and durations allow, the simplest first.

    A bolus serves the oral route too, for absorption that is complete before the first sample.
    """
    is_infused = design.duration is not None
    return [
        model
        for model in STRUCTURAL_MODELS.values()
        if model.input.needs_duration == is_infused
        and (design.route != "iv" or model.input.route == "iv")
    ]
