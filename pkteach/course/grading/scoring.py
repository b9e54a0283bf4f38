"""The score of one test cell."""

from dataclasses import dataclass

from pkteach.course.grading.execute import CellOutcome
from pkteach.questions.key import AnswerKey

TRUE_REPRS, FALSE_REPRS = (
    ("True", "np.True_", "array(True)"),
    ("False", "np.False_", "array(False)"),
)


@dataclass(frozen=True)
class CellScore:
    """The result of one test.

    Attributes:
        score: The points earned.
        mistake: A short name for what went wrong, for counting, or "".
        hint: What to tell the student. It never quotes a hidden test.
        attention: Why the instructor must review it, or "".
        entered_student_id: The student ID in the notebook, if the test depends on one.
    """

    score: float
    mistake: str = ""
    hint: str = ""
    attention: str = ""
    entered_student_id: str | None = None


def score_evidence(
    answer_key: AnswerKey, test_id: str, outcome: CellOutcome, max_points: float
) -> CellScore:
    """Score a test that has a key, in the grader's process, isolated from the student's code.

    Args:
        answer_key: The notebook's answer key.
        test_id: The test's ID.
        outcome: The result of its probe in the sandbox.
        max_points: Its full marks.

    Returns:
        All of the points or none, with the key's hint.
    """
    if outcome.evidence is None:
        review_reason = f"test {test_id} could not read the answer"
        return CellScore(0, "no evidence", "The test could not read your answer.", review_reason)
    verdict = answer_key.judge(test_id, outcome.evidence)
    score = max_points if verdict.passed else 0
    return CellScore(score, verdict.mistake, verdict.hint, entered_student_id=verdict.student_id)


def score_assertions(
    test_id: str,
    test_source: str,
    outcome: CellOutcome,
    model_outcome: CellOutcome,
    max_points: float,
) -> CellScore:
    """Score an ordinary nbgrader test, relative to its outcome with the instructor's solutions.

    Args:
        test_id: The test's ID.
        test_source: Its code, with the hidden part.
        outcome: Its result in the student's notebook.
        model_outcome: Its result in the instructor's notebook.
        max_points: Its full marks.

    Returns:
        No points if it raised an error or ended in False, and otherwise all of them, or the
        number that it ended in if it gives partial credit.

    Examples:
        >>> outcomes = CellOutcome(value="1.5"), CellOutcome(value="2.0")
        >>> score_assertions("t", "right / 2", *outcomes, 2).score
        1.5
    """
    shadowed_names = sorted(
        variable_name
        for variable_name, is_user_defined in model_outcome.is_user_defined.items()
        if not is_user_defined and outcome.is_user_defined.get(variable_name)
    )
    if shadowed_names:
        review_reason = f"the notebook redefines {', '.join(shadowed_names)}, which its tests use"
        return CellScore(
            0, "redefined", f"This test needs the usual {shadowed_names[0]}.", review_reason
        )
    review_reason = (
        f"the notebook replaced {', '.join(outcome.replaced_names)}"
        if outcome.replaced_names
        else ""
    )
    if outcome.error:
        # The error's message and traceback can quote a hidden test.
        return CellScore(0, outcome.error, f"The test raised {outcome.error}.", review_reason)
    # nbgrader fails any test that writes to stderr. That is fair only if the test itself does it.
    if "stderr" in test_source and any(
        output.get("name") == "stderr" for output in outcome.outputs
    ):
        return CellScore(
            0, "stderr", "The test reported a fault.", f"test {test_id} wrote to stderr"
        )
    if outcome.value in FALSE_REPRS or (
        model_outcome.value in TRUE_REPRS and outcome.value not in TRUE_REPRS
    ):
        return CellScore(0, "false", "The test did not come out as True.", review_reason)
    student_value, model_value = _parse_number(outcome.value), _parse_number(model_outcome.value)
    if student_value is not None and model_value == max_points and 0 <= student_value <= max_points:
        # nbgrader's partial credit. Only a test that gives the model answer its points means that.
        if student_value < max_points:
            return CellScore(student_value, "partly right", "Partly right.", review_reason)
        return CellScore(max_points, attention=review_reason)
    if student_value == model_value and (student_value is None or student_value >= 0):
        return CellScore(max_points, attention=review_reason)
    invalid_score_reason = f"test {test_id} ended in {outcome.value!s:.40}, which is not a score"
    return CellScore(
        0,
        "odd value",
        f"The test did not end in a score from 0 to {max_points:g}.",
        invalid_score_reason,
    )


def _parse_number(value_repr: str | None) -> float | None:
    """Parse the repr of a last line's value, such as ``2.5`` or ``np.float64(2.5)``."""
    if value_repr and value_repr.startswith("np."):
        value_repr = value_repr.partition("(")[2].removesuffix(")")
    try:
        return float(value_repr or "")
    except ValueError:
        return None
