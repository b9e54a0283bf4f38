"""The grading status of each student's submission. Only fully graded work has a score."""

import glob
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from nbgrader.api import Grade, Gradebook, SubmittedAssignment, SubmittedNotebook
from nbgrader.preprocessors import AssignLatePenalties

from pkteach.course.directory import create_silent_logger, read_json
from pkteach.course.grading.records import (
    get_receipt_path,
    has_submitted,
    load_submissions,
    read_current_record,
)
from pkteach.course.master import Master
from pkteach.errors import InputError

GRADED, UNMARKED, ATTENTION = "graded", "unmarked", "needs attention"
FAILED, UNGRADED, ABSENT = "failed", "not graded", "absent"
STATES = (GRADED, UNMARKED, ATTENTION, FAILED, UNGRADED, ABSENT)


@dataclass
class GradeStatus:
    """The state of one student's work on one assignment.

    Attributes:
        student: The student's ID.
        state: One of ``STATES``.
        late: Whether the work came after the deadline.
        reasons: Why the instructor must review the work, if at all.
        autograded: The points from the tests, once the work has run.
        penalty: The points taken off for lateness.
        score: The final score, which only work that is "graded" has.
        records: The record of each notebook. It and the fields below are empty until grading.
        grades: nbgrader's rows, by notebook and then by question.
        scores: The points that count, in the same order; None where a mark is awaited.
        comments: The marker's comments, by notebook and then by cell.
    """

    student: str
    state: str
    late: bool = False
    review_reasons: list[str] = field(default_factory=list)
    autograded_points: float | None = None
    penalty: float = 0
    score: float | None = None
    records: dict[str, dict[str, Any]] = field(default_factory=dict)
    grades: dict[str, dict[str, Grade]] = field(default_factory=dict)
    scores: dict[str, dict[str, float | None]] = field(default_factory=dict)
    comments: dict[str, dict[str, str | None]] = field(default_factory=dict)


def list_student_ids(gradebook: Gradebook, master: Master) -> list[str]:
    """List the sorted IDs of the roster, and of anyone else who submitted this assignment."""
    course = master.course
    submission_glob = course.get_step_directory(
        "submitted", glob.escape(master.assignment), "*"
    ).relative_to(course.root)
    submitter_ids = {
        submission_directory.parent.name
        for submission_directory in course.root.glob(str(submission_glob))
    }
    return sorted({student.id for student in gradebook.students} | submitter_ids)


def compute_grade_statuses(
    gradebook: Gradebook, masters: list[Master], student_ids: Collection[str] | None = None
) -> list[GradeStatus]:
    """Compute each student's state and, if grading is complete, their score.

    Args:
        gradebook: The course's open gradebook.
        masters: The notebooks of one assignment.
        student_ids: Their IDs. By default, those of ``list_student_ids``.

    Returns:
        A status for each. It has a score only if the scores are for the work and the tests as they
        now are, nothing is flagged, and every question has a mark within its range.
    """
    student_ids = list_student_ids(gradebook, masters[0]) if student_ids is None else student_ids
    submissions_by_student = load_submissions(gradebook, masters[0].assignment, student_ids)
    return [
        _compute_status(masters, student_id, submissions_by_student.get(student_id))
        for student_id in student_ids
    ]


def compute_grade_status(gradebook: Gradebook, masters: list[Master], student: str) -> GradeStatus:
    """Compute the status of one student, as ``compute_grade_statuses`` does."""
    return compute_grade_statuses(gradebook, masters, [student])[0]


def _compute_status(
    masters: list[Master], student_id: str, submission: SubmittedAssignment | None
) -> GradeStatus:
    if not has_submitted(masters[0], student_id):
        return GradeStatus(student_id, ABSENT)
    is_late = any(read_json(get_receipt_path(master, student_id)).get("late") for master in masters)
    records_by_notebook = {
        notebook_master.name: grading_record
        for notebook_master in masters
        if (grading_record := read_current_record(notebook_master, student_id))
    }
    if submission is None or len(records_by_notebook) < len(masters):
        return GradeStatus(student_id, UNGRADED, is_late)
    status = GradeStatus(
        student_id,
        GRADED,
        is_late or submission.total_seconds_late > 0,
        records=records_by_notebook,
    )
    notebooks_by_name = {
        submitted_notebook.name: submitted_notebook
        for submitted_notebook in submission.notebooks
        if submitted_notebook.name in records_by_notebook
    }
    for master in masters:
        _add_notebook_grades(status, master, notebooks_by_name[master.name])
    grades = [grade for notebook in notebooks_by_name.values() for grade in notebook.grades]
    has_failed = any(grading_record["failed"] for grading_record in records_by_notebook.values())
    if not has_failed:
        status.autograded_points = sum(grade.auto_score or 0 for grade in grades)
    if any(notebook.flagged for notebook in notebooks_by_name.values()):
        status.state = FAILED if has_failed else ATTENTION
    elif any(None in scores_by_question.values() for scores_by_question in status.scores.values()):
        status.state = UNMARKED
    else:
        total_score = sum(grade.score for grade in grades)
        status.penalty = _compute_late_penalty(masters[0], submission, total_score)
        status.score = total_score - status.penalty
    return status


def _add_notebook_grades(status: GradeStatus, master: Master, notebook: SubmittedNotebook) -> None:
    if notebook.flagged:
        status.review_reasons += status.records[master.name]["attention"] or [
            "flagged in Formgrader"
        ]
    status.comments[master.name] = {
        cell_comment.cell.name: cell_comment.comment for cell_comment in notebook.comments
    }
    status.grades[master.name] = grades_by_question = {
        grade.cell.name: grade for grade in notebook.grades
    }
    status.scores[master.name] = scores_by_question = dict.fromkeys(master.questions)
    for question_id, question in master.questions.items():
        mark = grades_by_question[question_id].manual_score
        if mark is not None and not 0 <= mark <= question.points:
            status.review_reasons.append(
                f"the mark for {question.label} is {mark:g}, not from 0 to {question.points:g}"
            )
        elif not grades_by_question[question_id].needs_manual_grade:
            scores_by_question[question_id] = grades_by_question[question_id].score


def _compute_late_penalty(
    master: Master, submission: SubmittedAssignment, total_score: float
) -> float:
    """Apply nbgrader's late plugin to ``total_score``, which includes the manual marks.

    nbgrader itself calls the plugin before any manual marking.
    """
    if not submission.total_seconds_late:
        return 0
    config = master.course.config
    late_penalty_plugin = AssignLatePenalties(config=config).plugin_class(
        config=config, log=create_silent_logger()
    )
    penalty = late_penalty_plugin.late_submission_penalty(
        submission.student_id, total_score, submission.total_seconds_late
    )
    return min(max(penalty or 0, 0), total_score)


def accept_flagged_submission(gradebook: Gradebook, masters: list[Master], student_id: str) -> None:
    """Clear the flag on a submission. Ungradable questions that have no mark get 0.

    Args:
        gradebook: The course's open gradebook.
        masters: The notebooks of one assignment.
        student_id: The student's ID.

    Raises:
        InputError: If the work is not flagged.
    """
    status = compute_grade_status(gradebook, masters, student_id)
    if status.state not in (ATTENTION, FAILED):
        raise InputError(f"{student_id} has nothing to accept: the work is {status.state}")
    for notebook in gradebook.find_submission(masters[0].assignment, student_id).notebooks:
        notebook.flagged = False
    for notebook_name, grading_record in status.records.items():
        for grade in status.grades[notebook_name].values():
            if grading_record["failed"] and grade.manual_score is None:
                grade.auto_score, grade.needs_manual_grade = 0, False
    gradebook.db.commit()


def list_released_assignments(gradebook: Gradebook) -> list[str]:
    """List the names of the released assignments. Raise ``InputError`` if there are none."""
    assignment_names = [
        assignment.name for assignment in gradebook.assignments if assignment.notebooks
    ]
    if not assignment_names:
        raise InputError("nothing has been released. Run `pkteach course release NAME`")
    return assignment_names
