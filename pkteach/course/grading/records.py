"""Store a graded notebook, in an order that leaves no wrong score if the process is killed.

The gradebook holds the scores. Beside it, a record says which submission and which tests they
are for. It is invalidated first and written last. Scores without a valid record are not exported.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from nbgrader.api import (
    Assignment,
    Comment,
    Grade,
    Gradebook,
    SubmittedAssignment,
    SubmittedNotebook,
)
from sqlalchemy.orm import selectinload

from pkteach.course.directory import read_json, write_json
from pkteach.course.grading.graded_notebook import GradedNotebook
from pkteach.course.grading.submission import Submission
from pkteach.course.master import Master


def get_record_path(master: Master, student: str) -> Path:
    """Return the path of the record of a student's graded notebook."""
    return master.course.root / "records" / master.assignment / student / f"{master.name}.json"


def get_receipt_path(master: Master, student: str) -> Path:
    """Return the path of the receipt, in which ``collect`` records how a notebook arrived."""
    return get_record_path(master, student).with_suffix(".receipt.json")


def has_submitted(master: Master, student: str) -> bool:
    """Return whether the student's directory under ``submitted`` contains any file."""
    return any(master.get_step_path("submitted", student).parent.glob("[!.]*"))


def read_current_record(master: Master, student_id: str) -> dict[str, Any] | None:
    """Read the record. Return None unless it matches the current submission and tests."""
    grading_record = read_json(get_record_path(master, student_id))
    if (
        grading_record.get("version") != master.version
        or not master.get_step_path("autograded", student_id).exists()
    ):
        return None
    file_digests = Submission.load(master, student_id).compute_digests()
    # A record from before format 3 has no "files".
    return (
        grading_record
        if all(
            grading_record.get(digest_key, current_digest) == current_digest
            for digest_key, current_digest in file_digests.items()
        )
        else None
    )


def load_submissions(
    gradebook: Gradebook, assignment: str, students: Collection[str]
) -> dict[str, SubmittedAssignment]:
    """Load submissions by student ID, with grades and comments loaded eagerly to save queries."""
    query = gradebook.db.query(SubmittedAssignment).join(Assignment)
    query = query.filter(
        Assignment.name == assignment, SubmittedAssignment.student_id.in_(students)
    )
    eager_load_options = selectinload(SubmittedAssignment.notebooks).options(
        selectinload(SubmittedNotebook.grades).selectinload(Grade.cell),
        selectinload(SubmittedNotebook.comments).selectinload(Comment.cell),
    )
    return {submission.student_id: submission for submission in query.options(eager_load_options)}


def invalidate_record(master: Master, student: str) -> None:
    """Block the export of a student's scores until new ones are stored."""
    if record := read_json(get_record_path(master, student)):
        write_json(get_record_path(master, student), record | {"version": None})
    master.get_step_path("feedback", student, ".html").unlink(missing_ok=True)


def save_graded_notebook(
    gradebook: Gradebook,
    master: Master,
    student_id: str,
    file_digests: dict[str, str],
    graded_notebook: GradedNotebook,
) -> None:
    """Store a graded notebook, its scores and its record.

    Manual marks and comments are kept. A mark has to be given again if its answer has changed,
    or the points that it was out of.

    Args:
        gradebook: The course's open gradebook.
        master: The notebook that was set.
        student_id: The student's ID.
        file_digests: The result of ``Submission.compute_digests`` for the files that were graded.
        graded_notebook: The result of grading it.
    """
    previous_record = read_json(get_record_path(master, student_id))
    receipt = read_json(get_receipt_path(master, student_id))
    review_reasons = graded_notebook.review_reasons + (
        receipt["doubts"] if receipt.get("work") == file_digests["work"] else []
    )
    write_json(master.get_step_path("autograded", student_id), graded_notebook.notebook)
    gradebook.update_or_create_student(student_id)
    submission_directory = str(master.get_step_path("submitted", student_id).parent)
    submission_timestamp = master.course.directory.get_existing_timestamp(submission_directory)
    with gradebook.db.no_autoflush:  # or SQLAlchemy warns about nbgrader's incomplete rows
        gradebook.update_or_create_submission(
            master.assignment, student_id, timestamp=submission_timestamp
        )
    submission = load_submissions(gradebook, master.assignment, [student_id])[student_id]
    db_notebook = next(
        submitted_notebook
        for submitted_notebook in submission.notebooks
        if submitted_notebook.name == master.name
    )
    # The same file has the same answers, even if it draws other random numbers this time.
    is_same_work = all(
        previous_record.get(digest_key, "") == current_digest
        for digest_key, current_digest in file_digests.items()
    )
    answer_digests = graded_notebook.answer_digests | (
        previous_record["answers"] if is_same_work else {}
    )
    _store_scores(
        db_notebook, graded_notebook, _find_outdated_marks(master, previous_record, answer_digests)
    )
    # A flag that the instructor has cleared stays cleared until the file or the reasons change.
    if (
        not is_same_work
        or review_reasons != previous_record.get("attention")
        or graded_notebook.failed
    ):
        is_manually_flagged = db_notebook.flagged and not previous_record.get("attention")
        db_notebook.flagged = bool(review_reasons or is_manually_flagged)
    gradebook.db.commit()
    grading_record = {
        "version": master.version,
        **file_digests,
        "failed": graded_notebook.failed,
        "attention": review_reasons,
        "answers": answer_digests,
        "points": master.points,
        "mistakes": {
            test_id: cell_score.mistake
            for test_id, cell_score in graded_notebook.scores.items()
            if cell_score.mistake
        },
        "hints": {
            test_id: cell_score.hint
            for test_id, cell_score in graded_notebook.scores.items()
            if cell_score.mistake
        },
    }
    write_json(get_record_path(master, student_id), grading_record)


def _find_outdated_marks(
    master: Master, previous_record: dict[str, Any], answer_digests: dict[str, str]
) -> set[str]:
    """Find the questions whose points or answers differ from those in ``previous_record``."""
    old_points, old_digests = (
        previous_record.get("points", master.points),
        previous_record.get("answers", {}),
    )
    return {
        question_id
        for question_id, max_points in master.points.items()
        if (max_points, answer_digests.get(question_id))
        != (old_points.get(question_id), old_digests.get(question_id))
    }


def _store_scores(
    db_notebook: SubmittedNotebook, graded_notebook: GradedNotebook, outdated_question_ids: set[str]
) -> None:
    for grade in db_notebook.grades:
        if grade.name in graded_notebook.scores:
            grade.auto_score = graded_notebook.scores[grade.name].score
        else:
            grade.auto_score = 0 if grade.name in graded_notebook.unanswered else None
        if grade.manual_score is None:
            grade.needs_manual_grade = grade.auto_score is None
        elif grade.name in outdated_question_ids:
            grade.needs_manual_grade = True
    for comment in db_notebook.comments:
        comment.auto_comment = (
            "No response." if comment.name in graded_notebook.unanswered else None
        )
