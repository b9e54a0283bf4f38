"""The status report: an assignment's outstanding work, and each question's pass rate."""

from collections import Counter
from collections.abc import Iterator

from pkteach.course.directory import Course
from pkteach.course.grading.grade_status import (
    STATES,
    GradeStatus,
    compute_grade_statuses,
    list_released_assignments,
)
from pkteach.course.master import Master, load_masters
from pkteach.questions.outline import Question


def generate_status_report(
    course: Course, assignment_names: list[str], *, include_questions: bool = True
) -> Iterator[str]:
    """Generate the report on outstanding work.

    Args:
        course: The course.
        assignment_names: The assignment names. If empty, all released assignments.
        include_questions: Whether to add each question's pass rate and commonest mistake.

    Yields:
        The report's lines. For each assignment, the first gives the result of
        `format_state_counts`.
    """
    with course.open_gradebook() as gradebook:
        for assignment_name in assignment_names or list_released_assignments(gradebook):
            masters = load_masters(course, gradebook, assignment_name)
            statuses = compute_grade_statuses(gradebook, masters)
            yield f"{assignment_name}: {format_state_counts(statuses)}"
            for status in statuses:
                if status.review_reasons:
                    yield f"  {status.student}, {status.state}: {'; '.join(status.review_reasons)}"
            for master in masters if include_questions else []:
                yield from _format_question_table(master, statuses)


def format_state_counts(statuses: list[GradeStatus]) -> str:
    """Format the number of students in each state, and the number who were late.

    Examples:
        >>> statuses = [GradeStatus("s1", "graded", late=True), GradeStatus("s2", "absent")]
        >>> format_state_counts(statuses)
        '1 graded, 1 absent (1 late)'
    """
    state_counts = Counter(status.state for status in statuses)
    late_count = sum(status.late for status in statuses)
    state_count_texts = [
        f"{state_counts[state]} {state}" for state in STATES if state_counts[state]
    ] or ["no students"]
    return ", ".join(state_count_texts) + (f" ({late_count} late)" if late_count else "")


def _format_question_table(master: Master, statuses: list[GradeStatus]) -> Iterator[str]:
    executed_statuses = [
        status
        for status in statuses
        if status.records and not status.records[master.name]["failed"]
    ]
    if not executed_statuses:
        return
    rows = [(f"{master.name}.ipynb", "full marks", "commonest mistake")]
    rows += [
        _format_question_row(master, question, executed_statuses)
        for question in master.questions.values()
    ]
    label_width = max(len(label) for label, _, _ in rows)
    yield ""
    for label, pass_rate_text, mistake_summary in rows:
        yield f"  {label:{label_width}}  {pass_rate_text:>13}  {mistake_summary}".rstrip()
    yield ""


def _format_question_row(
    master: Master, question: Question, statuses: list[GradeStatus]
) -> tuple[str, str, str]:
    status_score_pairs = [
        (status, status.scores[master.name][question.name]) for status in statuses
    ]
    marked_scores = [(status, score) for status, score in status_score_pairs if score is not None]
    failing_records = [
        status.records[master.name] for status, score in marked_scores if score < question.points
    ]
    pass_count = len(marked_scores) - len(failing_records)
    pass_rate_text = (
        f"{pass_count}/{len(marked_scores)} {pass_count / len(marked_scores):4.0%}"
        if marked_scores
        else "-"
    )
    mistake_counts = Counter(
        filter(None, (record["mistakes"].get(question.name) for record in failing_records))
    )
    summary_parts = [
        f"{mistake} ({mistake_count})" for mistake, mistake_count in mistake_counts.most_common(1)
    ]
    if unmarked_count := len(status_score_pairs) - len(marked_scores):
        summary_parts.append(f"[{unmarked_count} to mark]")
    return question.label, pass_rate_text, " ".join(summary_parts)
