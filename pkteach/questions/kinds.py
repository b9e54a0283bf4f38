"""A question, written once for the page's self-check and the graded notebook alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

import numpy as np

from pkteach.errors import InputError, validate_non_negative

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Mistake:
    """A common wrong value, with its hint.

    Attributes:
        name: A short name, by which the instructor's report counts it.
        value: The wrong value.
        hint: What to tell the learner, without giving the answer away.

    Examples:
        >>> Mistake("no logarithm", 10, "In that time it falls by a factor of e.").value
        10
    """

    name: str
    value: float
    hint: str


@dataclass(frozen=True)
class Numeric:
    """A question answered by a number.

    Attributes:
        prompt: The question, for a page's self-check.
        answer: The right value.
        tolerance: The largest difference from ``answer`` that passes, in the answer's unit.
        mistakes: Wrong values that get a specific hint.
        explanation: What a page says once the answer is right, or shown.

    Examples:
        >>> Numeric("Find the half-life if k = 0.1 per hour.", 6.93, tolerance=0.01).answer
        6.93
    """

    prompt: str
    answer: float
    tolerance: float
    mistakes: tuple[Mistake, ...] = ()
    explanation: str = ""


@dataclass(frozen=True)
class Option:
    """One answer to a multiple-choice question.

    Attributes:
        text: The answer.
        feedback: The message for a learner who selects it.
        correct: Whether it is the right one.

    Examples:
        >>> Option("Process noise", "Does it accumulate?").correct
        False
    """

    text: str
    feedback: str
    correct: bool = False


@dataclass(frozen=True)
class Choice:
    """A multiple-choice question.

    Attributes:
        prompt: The question, for a page's self-check.
        options: The answers, of which exactly one is correct. A notebook letters them from a.

    Examples:
        >>> no = Option("No", "Each sample has its own.", correct=True)
        >>> len(Choice("Is ε shared?", (no, Option("Yes", "That is b."))).options)
        2
    """

    prompt: str
    options: tuple[Option, ...]


@dataclass(frozen=True)
class Slip:
    """A common wrong implementation of a function, with its hint.

    Attributes:
        name: A short name, by which the instructor's report counts it.
        version: The question's ``reference``, with the mistake made.
        hint: What to tell a learner whose function agrees with ``version`` on every call.
    """

    name: str
    version: Callable[..., Any]
    hint: str


@dataclass(frozen=True)
class Function:
    """A function to write.

    Each number that it returns must lie within ``atol + rtol * abs(right value)`` of the right
    value. Axes of length one are ignored, so a number may come wrapped in an array.

    Attributes:
        reference: A function that returns the right numbers.
        examples: The arguments of each call that a learner's check makes and may describe. They
            are passed by name or, if the learner has renamed the parameters, in the order given.
        unseen: The arguments of further calls, which no hint describes.
        slips: Wrong functions that get a specific hint.
        library: If False, a function that calls pkteach, other than ``chi2``, earns nothing.
        rtol: The relative tolerance.
        atol: The absolute tolerance, in the results' unit. By default it follows their size: it
            is 1e-4 of the largest right value of any call, but never above 1e-6, nor above 1% of
            a right value that is not zero.

    Examples:
        >>> Function(lambda k: np.log(2) / k, [{"k": 0.1}], [{"k": 3e8}], rtol=1e-3).rtol
        0.001
    """

    reference: Callable[..., Any]
    examples: Sequence[Arguments]
    unseen: Sequence[Arguments] = ()
    slips: Sequence[Slip] = ()
    library: bool = True
    rtol: float = 2e-4
    atol: float | None = None

    def __post_init__(self) -> None:
        validate_non_negative("rtol", self.rtol)
        validate_non_negative("atol", self.atol or 0)


@dataclass(frozen=True)
class Simulator(Function):
    """A function that takes ``n`` and ``rng`` and returns ``n`` independent Gaussian rows.

    ``reference`` returns the mean and the covariance of a row. A slip's mean may be None, for
    a mistake that leaves the sample mean to chance. The rows get a statistical test, so ``rtol``
    and ``atol`` are not used.
    """


Question = Numeric | Choice | Function


def number(answer: float, *mistakes: Mistake, tolerance: float | None = None) -> Numeric:
    """Create the key for a numeric answer in a notebook.

    Args:
        answer: The right value.
        *mistakes: Wrong values that get a specific hint.
        tolerance: The largest difference that passes. By default two significant figures pass.

    Returns:
        A question with no prompt, since the notebook holds that.

    Examples:
        >>> number(6.93, Mistake("log base 10", 3.01, "Use the natural logarithm.")).tolerance
        0.05
    """
    if tolerance is None:
        tolerance = 0.05 * 10 ** np.floor(np.log10(abs(answer))) if answer else 0.0
    return Numeric("", float(answer), float(tolerance), mistakes)


def letter(correct: str, **hints: str) -> Choice:
    """Create the key for a multiple-choice answer in a notebook.

    Args:
        correct: The right letter.
        **hints: A hint for each other letter.

    Returns:
        A question with no prompt, since the notebook holds that.

    Raises:
        InputError: If the letters do not run from a, once each.

    Examples:
        >>> [option.correct for option in letter("b", a="Check the units.").options]
        [False, True]
    """
    option_letters = sorted([correct, *hints])
    if option_letters != list(ascii_lowercase[: len(option_letters)]):
        raise InputError(f"options must be lettered a, b, c, ... once each, not {option_letters}")
    return Choice(
        "",
        tuple(
            Option(option_letter, hints.get(option_letter, ""), option_letter == correct)
            for option_letter in option_letters
        ),
    )
