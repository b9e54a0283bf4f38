"""Inputs: how a unit dose enters the central compartment.

An input with rate f(s) turns one phase exp(−kt) of a disposition into the response
R(t) = ∫₀ᵗ f(s) exp(−k(t − s)) ds. Each function here returns log R with its derivatives.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.model.special import compute_log_gamma, compute_log_kummer

#: The width over which absorption starts, as a fraction of the lag.
LAG_SMOOTHING = 0.05
#: More transit compartments than this change the curve no further, which bounds its cost.
MAX_TRANSIT_COUNT = 200.0


class Response(NamedTuple):
    """log R, its derivative in k, and its derivatives in the logs of the input's parameters."""

    log_value: Array
    by_rate: Array
    by_parameters: tuple[Array, ...] = ()


class Input(NamedTuple):
    """One way for a dose to enter.

    Attributes:
        label: its description in a sentence.
        parameter_names: the names of its estimated parameters.
        convolve: maps t, k and the parameters' values to a ``Response``.
        route: the route that it describes, ``"iv"`` or ``"oral"``.
        needs_duration: whether ``convolve`` takes the known duration as its last argument.
        make_grid: maps the first and last sampling times to a search grid for each parameter: its
            lower bound, its starting values, and its upper bound.
        has_delay: whether the concentration stays near zero for a while, and then rises steeply.
        nested: the input that it reduces to at a limit of its last parameter.
        extend_nested: maps a fraction, k and the values of ``nested`` to values of this input,
            whose response tends to the nested one as the fraction vanishes.
    """

    label: str
    parameter_names: tuple[str, ...]
    convolve: Callable[..., Response]
    route: str
    needs_duration: bool = False
    make_grid: Callable[[float, float], list[Array]] = lambda first, last: []
    has_delay: bool = False
    nested: "Input | None" = None
    extend_nested: Callable[..., list[Array]] = lambda fraction, k: []


def compute_log_convolution(t: Array, slow_rate: Array | float, gap: Array | float) -> Array:
    """Return log((exp(−slow_rate·t) − exp(−(slow_rate + gap)·t)) / gap)."""
    gap = np.where(gap == 0, 1e-100, gap)  # equal rates: the limit is t·exp(−slow_rate·t)
    with np.errstate(divide="ignore"):  # at the dose
        return np.asarray(np.log(-np.expm1(-gap * t) / gap) - slow_rate * t)


def _compute_mean_fraction(x: Array) -> Array:
    """Return 1/x − 1/(eˣ − 1), the mean of u on [0, 1] under the weight exp(−xu), for x ≥ 0."""
    safe_x = np.maximum(x, 0.01)
    fraction = 1 + 1 / safe_x + 1 / np.expm1(-safe_x)
    if (is_small := x < 0.01).any():
        return np.asarray(np.where(is_small, 0.5 - x / 12 + x * x * x / 720, fraction))
    return np.asarray(fraction)


def convolve_bolus(t: Array, k: Array) -> Response:
    """Return the response exp(−kt) to an instantaneous dose."""
    return Response(-k * t, -t)


def convolve_infusion(t: Array, k: Array, duration: Array) -> Response:
    """Return the response to the rate 1/duration. A duration of 0 is a bolus."""
    duration = np.maximum(duration, 1e-100)
    infused_time = np.minimum(np.where(duration > 1e-100, t, duration), duration)
    elapsed_time = t - infused_time
    log_value = compute_log_convolution(infused_time, 0.0, k) - np.log(duration) - k * elapsed_time
    return Response(
        log_value, -elapsed_time - infused_time * _compute_mean_fraction(k * infused_time)
    )


def convolve_first_order(t: Array, k: Array, ka: Array) -> Response:
    """Return the response ka·(exp(−kt) − exp(−ka·t)) / (ka − k), whose limit holds at ka = k."""
    gap = np.abs(ka - k)
    log_value = compute_log_convolution(t, np.minimum(k, ka), gap) + np.log(ka)
    # The derivatives of the convolution in its two rates add up to −t.
    time_at_fast_rate = t * _compute_mean_fraction(gap * t)
    by_rate = np.where(k < ka, time_at_fast_rate - t, -time_at_fast_rate)
    return Response(log_value, by_rate, (1 - ka * (t + by_rate),))


def convolve_lagged(t: Array, k: Array, ka: Array, lag: Array) -> Response:
    """Return the first-order response at the time w·log(1 + exp((t − lag)/w)).

    That time tends to max(t − lag, 0) as w = ``LAG_SMOOTHING``·lag vanishes. A sharp lag would give
    the likelihood a kink at each sampling time, where Laplace's approximation fails.
    """
    width = LAG_SMOOTHING * lag
    z = (t - lag) / width
    decay = np.exp(-np.minimum(np.abs(z), 40))
    shifted_time = width * (np.maximum(z, 0) + np.log1p(decay))
    slope = np.where(z > 0, 1, decay) / (1 + decay)
    log_value, by_rate, (by_ka,) = convolve_first_order(shifted_time, k, ka)
    # R depends on time only through kt and ka·t, and the shifted time is homogeneous in t and lag.
    by_lag = (k * by_rate + by_ka) * (1 - t * slope / shifted_time)
    return Response(log_value, by_rate, (by_ka, by_lag))


def convolve_transit(t: Array, k: Array, mtt: Array, transits: Array) -> Response:
    """Return the response to a gamma density with mean ``mtt`` and shape a = ``transits`` + 1.

    With r = a/mtt, R = (rt)ᵃ exp(−rt) M(1, a + 1, (r − k)t) / Γ(a + 1).
    """
    shape = 1 + np.minimum(transits, MAX_TRANSIT_COUNT)
    scaled_time = shape / mtt * t
    log_time, (log_gamma, digamma) = np.log(scaled_time), compute_log_gamma(shape + 1)
    log_kummer, kummer_by_shape, kummer_by_x = compute_log_kummer(shape, scaled_time - k * t)
    by_log_r = shape - scaled_time * (1 - kummer_by_x)
    by_shape = log_time - digamma + kummer_by_shape + by_log_r / shape
    return Response(
        shape * log_time - scaled_time - log_gamma + log_kummer,
        -t * kummer_by_x,
        (-by_log_r, by_shape * np.where(transits < MAX_TRANSIT_COUNT, transits, 0)),
    )


def _make_ka_grid(first: float, last: float) -> list[Array]:
    return [np.r_[0.05 / last, np.geomspace(4 / last, 1.5 / first, 4), 10 / first]]


def _make_lag_grid(first: float, last: float) -> list[Array]:
    return [*_make_ka_grid(first, last), np.r_[0.02 * first, np.array([0.4, 1, 2.5]) * first, last]]


def _make_transit_grid(first: float, last: float) -> list[Array]:
    mtt_grid = np.r_[first / 10, np.geomspace(first, last / 3, 5), 20 * last]
    return [mtt_grid, np.array([0.02, 1, 5, MAX_TRANSIT_COUNT / 2])]


BOLUS = Input("bolus", (), convolve_bolus, "iv")
INFUSION = Input("infusion", (), convolve_infusion, "iv", needs_duration=True)
FIRST_ORDER = Input(
    "oral",
    ("ka",),
    convolve_first_order,
    "oral",
    make_grid=_make_ka_grid,
    nested=BOLUS,
    extend_nested=lambda fraction, k: [20 * k / fraction],
)
LAGGED = Input(
    "oral with a lag",
    ("ka", "lag"),
    convolve_lagged,
    "oral",
    make_grid=_make_lag_grid,
    has_delay=True,
    nested=FIRST_ORDER,
    extend_nested=lambda fraction, k, ka: [ka, fraction / ka],
)
TRANSIT = Input(
    "transit absorption",
    ("mtt", "transits"),
    convolve_transit,
    "oral",
    make_grid=_make_transit_grid,
    has_delay=True,
    nested=FIRST_ORDER,
    extend_nested=lambda fraction, k, ka: [1 / ka, np.full_like(ka, 3 * fraction)],
)
