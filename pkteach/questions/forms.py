"""The form of an answer, which a private check can verify without knowing the key."""

from string import ascii_lowercase

from pkteach.questions.judge import NOT_A_LETTER, NOT_A_NUMBER, judge_answer
from pkteach.questions.judge_function import NOT_A_FUNCTION_VERDICT
from pkteach.questions.kinds import Choice, Numeric, Question, letter, number
from pkteach.questions.verdict import Evidence, Verdict, make_failed_verdict

UNKNOWN_FORM_VERDICT = make_failed_verdict(
    "wrong form",
    'Give one plain number, such as 1234.5, or one letter in quotes, such as "a", or keep the '
    "def line, as the question asks. Add no comma, unit or other text.",
)


def describe_form(question: Question) -> str:
    """Return "number", "function", or the letters of a choice. Released notebooks store this.

    Examples:
        >>> describe_form(number(3.1)), describe_form(letter("b", a="No.", c="No."))
        ('number', 'abc')
    """
    if isinstance(question, Choice):
        return ascii_lowercase[: len(question.options)]
    return "number" if isinstance(question, Numeric) else "function"


def check_form(answer_form: str | None, evidence: Evidence, *, is_callable: bool) -> Verdict | None:
    """Return a failed verdict if the grader could not read an answer, and otherwise None.

    Args:
        answer_form: The result of ``describe_form``. None accepts any form that a key can have.
        evidence: The answer's value.
        is_callable: Whether the answer is a function.

    Examples:
        >>> check_form("number", Evidence("s1", [[3, 12]], []), is_callable=False).mistake
        'not a number'
    """
    if answer_form is None:
        is_readable = any(
            check_form(candidate_form, evidence, is_callable=is_callable) is None
            for candidate_form in ("number", "function", ascii_lowercase)
        )
        return None if is_readable else UNKNOWN_FORM_VERDICT
    if answer_form == "function":
        return None if is_callable else NOT_A_FUNCTION_VERDICT
    placeholder_key = (
        number(0) if answer_form == "number" else letter("a", **dict.fromkeys(answer_form[1:], ""))
    )
    verdict = judge_answer(placeholder_key, evidence)
    return verdict if verdict.mistake in (NOT_A_NUMBER, NOT_A_LETTER) else None
