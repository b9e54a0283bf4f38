"""Dispositions: the concentration after a unit bolus, as a sum of exponential phases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pkteach.array_types import Array


class Phase(NamedTuple):
    """The term exp(log_coefficient − rate·t), with its derivatives in each log parameter."""

    log_coefficient: Array
    rate: Array
    log_coefficient_gradient: Sequence[Array | float] | Array = ()
    rate_gradient: Sequence[Array | float] | Array = ()


class Disposition(NamedTuple):
    """A linear system of compartments.

    Attributes:
        label: its description in a sentence.
        parameter_names: the first two are clearance and the central volume.
        compute_phases: maps the log parameters to the phases, the slowest first.
        compute_log_parameters: the inverse of ``compute_phases``.
        phase_names: the names of each phase's coefficient and rate in a curve's ``parameters``.
            A coefficient that is named ``"volume"`` is given as its reciprocal.
        nested: the disposition that it reduces to as its last compartment vanishes.
    """

    label: str
    parameter_names: tuple[str, ...]
    compute_phases: Callable[[Array], list[Phase]]
    compute_log_parameters: Callable[[Sequence[Phase]], Array]
    phase_names: tuple[tuple[str, str], ...]
    nested: "Disposition | None" = None

    def get_named_values(self, phases: Sequence[Phase]) -> dict[str, Array]:
        """Return the phases' coefficients and rates by name, the fastest first."""
        values = {}
        for (name, rate_name), phase in zip(self.phase_names[::-1], phases[::-1], strict=True):
            values[name] = np.exp(phase.log_coefficient * (-1 if name == "volume" else 1))
            values[rate_name] = phase.rate
        return values

    def build_phases(self, values: Mapping[str, Any]) -> list[Phase]:
        """Return the phases of the named values. This is the inverse of ``get_named_values``."""
        return [
            Phase(np.log(values[name]) * (-1 if name == "volume" else 1), values[rate_name])
            for name, rate_name in self.phase_names
        ]


def _compute_one_phase(phi: Array) -> list[Phase]:
    """Return exp(−kt)/V, with k = CL/V."""
    k = np.exp(phi[0] - phi[1])
    return [Phase(-phi[1], k, (0.0, -1.0), (k, -k))]


def _invert_one_phase(phases: Sequence[Phase]) -> Array:
    (phase,) = phases
    return np.array([np.log(phase.rate) - phase.log_coefficient, -phase.log_coefficient])


def _compute_two_phases(phi: Array) -> list[Phase]:
    """Return B·exp(−βt) and A·exp(−αt), each in a form that does not cancel."""
    k10, k12, k21 = np.exp([phi[0] - phi[1], phi[2] - phi[1], phi[2] - phi[3]])
    # The gradients of log k10, log k12, log k21 and log V in log CL, log V, log Q and log V2.
    gradients = np.array([[1.0, -1, 0, 0], [0, -1, 1, 0], [0, 0, 1, -1], [0, 1, 0, 0]])
    d10, d12, d21, d_volume = gradients.reshape(4, 4, *[1] * np.ndim(k10))
    excess, d_excess = k10 + k12 - k21, k10 * d10 + k12 * d12 - k21 * d21
    gap = np.sqrt(excess**2 + 4 * k12 * k21)
    d_gap = (excess * d_excess + 2 * k12 * k21 * (d12 + d21)) / gap
    alpha, d_alpha = (excess + gap) / 2 + k21, (d_excess + d_gap) / 2 + k21 * d21
    beta = k10 * k21 / alpha
    # A·V and B·V add up to 1, and their product is k12·k21/gap².
    log_larger = np.log((gap + np.abs(excess)) / (2 * gap))
    d_larger = (d_gap + np.sign(excess + 1e-300) * d_excess) / (gap + np.abs(excess)) - d_gap / gap
    log_smaller = np.log(k12 * k21 / gap**2) - log_larger
    d_smaller = d12 + d21 - 2 * d_gap / gap - d_larger
    return [
        Phase(
            np.where(is_larger, log_larger, log_smaller) - phi[1],
            rate,
            np.where(is_larger, d_larger, d_smaller) - d_volume,
            rate_gradient,
        )
        for is_larger, rate, rate_gradient in (
            (excess < 0, beta, beta * (d10 + d21 - d_alpha / alpha)),
            (excess >= 0, alpha, d_alpha),
        )
    ]


def _invert_two_phases(phases: Sequence[Phase]) -> Array:
    (b, beta), (a, alpha) = (
        np.broadcast_arrays(np.exp(phase.log_coefficient), phase.rate) for phase in phases
    )
    volume = 1 / (a + b)
    k21 = (a * beta + b * alpha) * volume
    k12 = a * b * (volume * (alpha - beta)) ** 2 / k21
    return np.asarray(
        np.log([alpha * beta / k21 * volume, volume, k12 * volume, k12 / k21 * volume])
    )


ONE_COMPARTMENT = Disposition(
    "one compartment", ("cl", "v"), _compute_one_phase, _invert_one_phase, (("volume", "k"),)
)
TWO_COMPARTMENTS = Disposition(
    "two compartments",
    ("cl", "v", "q", "v2"),
    _compute_two_phases,
    _invert_two_phases,
    (("a2", "k2"), ("a1", "k1")),
    nested=ONE_COMPARTMENT,
)
