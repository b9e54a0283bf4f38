"""Judge the evidence of an answer against its question.

Nothing here touches a learner's objects, so the same code decides in a learner's kernel and,
for grading, outside it. No hint quotes the evidence: hints go on feedback pages, and
a learner's code has had the chance to put unseen inputs in anything that it returns or raises.
"""

import math
from dataclasses import dataclass, replace
from string import ascii_lowercase
from typing import Any

from pkteach.number_parsing import parse_interpretations
from pkteach.questions.judge_function import judge_function
from pkteach.questions.kinds import Choice, Function, Mistake, Numeric, Question
from pkteach.questions.verdict import PASSED, Evidence, Verdict, make_failed_verdict, parse_numbers

NO_ANSWER_HINT = (
    "There is no answer yet. Fill in the answer cell, and see that it runs with no error."
)
NOT_A_NUMBER, NOT_A_LETTER = "not a number", "not a letter"
PERCENTAGE_HINT = "That looks like a percentage. Give a plain number: 0.5, not 50."
UNRECOGNISED_HINT = (
    "That is not right, and is not one of the usual slips. "
    "Check your working and any earlier answer that it builds on, and round only at the end."
)


def judge_answer(question: Question, evidence: Evidence) -> Verdict:
    """Decide whether an answer is right and, if it is not, identify the likely mistake.

    Args:
        question: The key.
        evidence: The data that a probe collected from the answer.

    Examples:
        >>> from pkteach.questions import number
        >>> judge_answer(number(0.12), Evidence("s1", [12.0], [])).mistake
        'percentage'
    """
    if evidence.is_blank:
        return_reminder = (
            " A function must return its result." if isinstance(question, Function) else ""
        )
        verdict = make_failed_verdict("no answer", NO_ANSWER_HINT + return_reminder)
    elif isinstance(question, Numeric):
        verdict = _judge_number(question, evidence.results[0])
    elif isinstance(question, Choice):
        verdict = _judge_choice(question, evidence.results[0])
    else:
        verdict = judge_function(question, evidence)
    return replace(verdict, student_id=evidence.student_id)


@dataclass(frozen=True)
class Band:
    """The closed interval from ``low`` to ``high``, and the verdict on values in it."""

    low: float
    high: float
    verdict: Verdict


def build_bands(question: Numeric) -> list[Band]:
    """Express the rule for a numeric answer as intervals, which a page can apply without Python.

    Args:
        question: The key.

    Returns:
        Bands in order of priority: the first that contains a value decides. The last is unbounded.

    Examples:
        >>> from pkteach.questions import number
        >>> question = number(7, Mistake("halved", 3.5, "Why?"))
        >>> [band.verdict.mistake for band in build_bands(question)]
        ['', 'halved', 'unrecognised']
    """
    correct_value = question.answer
    # The relative margin keeps a value that was rounded from exactly half way inside the tolerance.
    tolerance = question.tolerance + 1e-9 * abs(correct_value)
    bands = [Band(correct_value - tolerance, correct_value + tolerance, PASSED)]
    bands += _build_mistake_bands(question, tolerance)
    if 0 < correct_value < 1:
        percentage_lower_bound, percentage_upper_bound = (
            100 * (correct_value - tolerance),
            100 * (correct_value + tolerance),
        )
        bands.append(
            Band(
                percentage_lower_bound,
                percentage_upper_bound,
                make_failed_verdict("percentage", PERCENTAGE_HINT),
            )
        )
    return [
        *bands,
        Band(-math.inf, math.inf, make_failed_verdict("unrecognised", UNRECOGNISED_HINT)),
    ]


def _build_mistake_bands(question: Numeric, tolerance: float) -> list[Band]:
    """Build a band around each mistake, excluding values nearer to another or to the answer."""
    mistakes = [mistake for mistake in question.mistakes if math.isfinite(mistake.value)]
    known_values = [question.answer, *(mistake.value for mistake in mistakes)]
    bands = []
    for mistake in mistakes:
        value, band_half_width = mistake.value, max(tolerance, 0.02 * abs(mistake.value))
        midpoints = [(value + known_value) / 2 for known_value in known_values]
        band_lower_bound = max(
            [value - band_half_width, *(midpoint for midpoint in midpoints if midpoint < value)]
        )
        band_upper_bound = min(
            [value + band_half_width, *(midpoint for midpoint in midpoints if midpoint > value)]
        )
        similar_mistakes = [
            other_mistake
            for other_mistake in mistakes
            if _are_indistinguishable(other_mistake.value, value, exact=not question.tolerance)
        ]
        bands.append(Band(band_lower_bound, band_upper_bound, _merge_mistakes(similar_mistakes)))
    return bands


def _are_indistinguishable(first_value: float, second_value: float, *, exact: bool) -> bool:
    """Return whether two values agree to three significant figures or, if ``exact``, are equal."""
    if exact or first_value == second_value:
        return first_value == second_value
    third_digit_unit: float = 10 ** (
        math.floor(math.log10(max(abs(first_value), abs(second_value)))) - 2
    )
    return abs(first_value - second_value) <= third_digit_unit


def _merge_mistakes(mistakes: list[Mistake]) -> Verdict:
    mistake_names = dict.fromkeys(mistake.name for mistake in mistakes)
    hints = list(dict.fromkeys(mistake.hint for mistake in mistakes))
    if len(hints) == 1:
        return make_failed_verdict(" or ".join(mistake_names), hints[0])
    numbered_hints = " ".join(
        f"({hint_number}) {hint}" for hint_number, hint in enumerate(hints, 1)
    )
    return make_failed_verdict(
        " or ".join(mistake_names),
        f"More than one slip gives that value. Which fits? {numbered_hints}",
    )


def _judge_number(question: Numeric, submitted_answer: Any) -> Verdict:
    if isinstance(submitted_answer, str):
        answer_interpretations = parse_interpretations(submitted_answer)
    else:
        answer_array = parse_numbers(submitted_answer)
        answer_interpretations = (
            [answer_array.item()]
            if answer_array.size == 1 and math.isfinite(answer_array.item())
            else []
        )
    if not answer_interpretations:
        hint = "Give one plain number, such as 1234.5: no comma, unit or % sign."
        return make_failed_verdict(NOT_A_NUMBER, hint)
    return next(
        band.verdict
        for band in build_bands(question)
        for answer_value in answer_interpretations
        if band.low <= answer_value <= band.high
    )


def _judge_choice(question: Choice, submitted_answer: Any) -> Verdict:
    options_by_letter = dict(zip(ascii_lowercase, question.options, strict=False))
    chosen_letter = str(submitted_answer).strip(" ().").lower()
    if chosen_letter not in options_by_letter:
        return make_failed_verdict(
            NOT_A_LETTER, f"Give one of the letters {', '.join(options_by_letter)}, in quotes."
        )
    option = options_by_letter[chosen_letter]
    return (
        PASSED
        if option.correct
        else make_failed_verdict(f"option {chosen_letter}", option.feedback)
    )
