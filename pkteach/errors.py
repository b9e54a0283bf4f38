"""The exception for invalid input, and the shared argument validators."""

from collections.abc import Callable, Collection, Iterable
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pkteach.array_types import Array


class InputError(ValueError):
    """Invalid input. The message names the cause, and the remedy if there is one."""


def is_masked(values: object) -> bool:
    """Return whether ``values`` has masked elements, without the slow import of numpy.ma."""
    return isinstance(values, np.ndarray) and bool(np.any(getattr(values, "mask", False)))


def validate_finite(argument_name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Convert ``values`` to a new float array, and reject NaN and infinity."""
    if is_masked(values):
        raise InputError(f"{argument_name} has masked values: remove them")
    try:
        # numpy would turn a date into a count of nanoseconds, and drop an imaginary part.
        input_array = np.asarray(values)
        if isinstance(next(input_array.flat, 0), np.datetime64 | np.timedelta64):
            raise TypeError(
                "it holds dates or durations; give numbers, such as hours since the dose"
            )
        if input_array.dtype.kind == "c":
            raise TypeError("it holds complex numbers")
        float_array = input_array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument_name} must be numeric: {error}") from None
    non_finite_indices = np.flatnonzero(~np.isfinite(float_array))
    if non_finite_indices.size:
        first_non_finite = float_array.flat[non_finite_indices[0]]
        position_text = f" at position {non_finite_indices[0]}" if float_array.ndim else ""
        value_text = "NaN" if np.isnan(first_non_finite) else first_non_finite
        raise InputError(f"{argument_name} must be finite, but is {value_text}{position_text}")
    return float_array


def validate_non_negative(argument_name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Convert ``values`` to finite floats, and reject negative values."""
    float_array = validate_finite(argument_name, values)
    if (float_array < 0).any():
        raise InputError(f"{argument_name} cannot be negative, but got {float_array.min():g}")
    return float_array


def validate_positive(argument_name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Convert ``values`` to finite floats, and reject zero and negative values."""
    float_array = validate_finite(argument_name, values)
    if (float_array <= 0).any():
        raise InputError(f"{argument_name} must be positive, but got {float_array.min():g}")
    return float_array


def validate_scalar(
    argument_name: str, value: ArrayLike, validator: Callable[..., Array] = validate_finite
) -> float:
    """Validate ``value`` with ``validator``, and convert it to a scalar float."""
    validated_array = validator(argument_name, value)
    if validated_array.ndim:
        raise InputError(f"{argument_name} must be a single number, but got {value!r}")
    return float(validated_array)


def validate_count(
    argument_name: str, value: object, *, minimum: int = 1, maximum: int = 10**9
) -> int:
    """Convert ``value`` to an integer, and reject it outside the inclusive bounds."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise InputError(f"{argument_name} must be a whole number, but got {value!r}")
    if not minimum <= int(value) <= maximum:
        raise InputError(
            f"{argument_name} must be from {minimum} to {maximum:,}, but got {int(value):,}"
        )
    return int(value)


def validate_choice(argument_name: str, value: object, allowed_choices: Collection[str]) -> str:
    """Return the element of ``allowed_choices`` that ``value`` matches, ignoring case."""
    if not isinstance(value, str) or value.lower() not in allowed_choices:
        raise InputError(
            f"{argument_name} must be one of {', '.join(allowed_choices)}, but got {value!r}"
        )
    return value.lower()


def validate_choices(
    argument_name: str, values: object, allowed_choices: Collection[str]
) -> tuple[str, ...]:
    """Match each of ``values`` to an option. A scalar is treated as a list of one element."""
    requested_choices = (
        values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
    return tuple(
        validate_choice(argument_name, requested_choice, allowed_choices)
        for requested_choice in requested_choices
    )


def check_not_class(argument_name: str, value: object) -> None:
    """Reject a class passed instead of an instance, as in ``curve=pk.Oral``."""
    if isinstance(value, type):
        raise InputError(
            f"{argument_name} must be {value.__name__}(...), with the brackets, not the class"
        )


def validate_probability(name: str, value: float, *, upper_bound: float = 1.0) -> float:
    """Convert ``value`` to a float in the open interval (0, ``upper_bound``)."""
    probability = validate_scalar(name, value)
    if not 0 < probability < upper_bound:
        raise InputError(
            f"{name} must be a proportion between 0 and {upper_bound:g}, but got {value!r}"
        )
    return probability
