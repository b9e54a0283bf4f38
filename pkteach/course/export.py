"""Grade files for Canvas, Moodle and spreadsheets.

Both LMSs' gradebook imports take a blank score to mean "erase this grade". So each assignment has
files of its own, which list only the students who have a final score.
"""

import csv
import io
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.api import Gradebook, Student

from pkteach.course.directory import Course, read_json, write_atomically, write_json
from pkteach.course.enrolment import load_canvas_columns
from pkteach.course.feedback.page import write_feedback
from pkteach.course.feedback.zips import write_feedback_zips
from pkteach.course.grading.grade_status import (
    GradeStatus,
    compute_grade_statuses,
    list_released_assignments,
    list_student_ids,
)
from pkteach.course.master import Master, load_masters
from pkteach.course.moodle_worksheet import (
    Worksheet,
    fill_worksheet,
    match_participants,
    read_worksheet,
)
from pkteach.course.roster import CANVAS_COLUMNS
from pkteach.errors import InputError

CsvRow = Sequence[str | float | None]


@dataclass
class AssignmentExport:
    """The result of exporting one assignment.

    Attributes:
        name: The assignment.
        points: The sum of its questions' points.
        out_of: The full marks in the files for the LMS.
        statuses: Each student's grade status.
        upload_paths: The files for the LMS. There are none until some work is graded.
        students_without_zip: Students with a score whose feedback is in no zip.
        worksheet_omissions: Why a score is not in Moodle's worksheet, by student ID.
    """

    name: str
    points: float
    out_of: float
    statuses: list[GradeStatus]
    upload_paths: list[Path] = field(default_factory=list)
    students_without_zip: set[str] = field(default_factory=set)
    worksheet_omissions: dict[str, str] = field(default_factory=dict)


def export_grades(
    course: Course,
    assignments: list[str],
    *,
    out_of: float | None = None,
    upload_students: Collection[str] = (),
    worksheet_path: Path | None = None,
) -> list[AssignmentExport]:
    """Write the grade files in ``export/``, and update the feedback pages.

    Args:
        course: The course.
        assignments: The assignment names. If empty, all released assignments.
        out_of: The full marks of these assignments in the LMS, to which their scores are scaled. It
            is stored, so that a later export cannot mix two scales in one column.
        upload_students: If not empty, the students to whom the LMS files are limited.
        worksheet_path: The grading worksheet of one assignment, from Moodle, of which a copy is
            filled in. Its maximum grade is taken as ``out_of``.

    Returns:
        The export of each assignment.

    Raises:
        InputError: If an assignment is not released, a student is not known, or the worksheet
            does not fit the assignment.
    """
    worksheet = read_worksheet(worksheet_path) if worksheet_path else None
    participant_numbers: dict[str, str] = {}
    out_of_by_assignment = read_json(course.root / "records/out_of.json")
    with course.open_gradebook() as gradebook:
        masters_by_assignment = {
            name: load_masters(course, gradebook, name)
            for name in assignments or list_released_assignments(gradebook)
        }
        students_by_id = _load_class_students(
            gradebook, [masters[0] for masters in masters_by_assignment.values()]
        )
        if unknown_ids := set(upload_students) - students_by_id.keys():
            raise InputError(f"{min(unknown_ids)!r} is not on the roster")
        if worksheet:
            masters, *other_assignments = masters_by_assignment.values()
            if other_assignments:
                raise InputError("a worksheet is for one assignment: give that assignment's name")
            if out_of not in (None, worksheet.max_grade):
                raise InputError(
                    f"--out-of is {out_of:g}, but {worksheet.path} has the maximum grade "
                    f"{worksheet.max_grade:g}"
                )
            participant_numbers = match_participants(worksheet, masters, students_by_id.values())
            out_of = worksheet.max_grade
        if out_of:
            out_of_by_assignment |= dict.fromkeys(masters_by_assignment, out_of)
            write_json(course.root / "records/out_of.json", out_of_by_assignment)
        # Format 1 wrote these two files for all assignments. Uploading one would erase grades.
        for name in ("canvas.csv", "moodle.csv"):
            (course.root / "export" / name).unlink(missing_ok=True)
        assignment_exports = []
        for name, masters in masters_by_assignment.items():
            total_points = sum(sum(master.points.values()) for master in masters)
            statuses = compute_grade_statuses(gradebook, masters, list(students_by_id))
            assignment_exports.append(
                AssignmentExport(
                    name, total_points, out_of_by_assignment.get(name, total_points), statuses
                )
            )
            for grade_status in statuses:
                write_feedback(masters, grade_status)
            _write_uploads(
                masters,
                assignment_exports[-1],
                {
                    student_id: students_by_id[student_id]
                    for student_id in upload_students or students_by_id
                },
                worksheet,
                participant_numbers,
            )
        # Excel needs the byte order mark to read names as UTF-8.
        _write_csv(
            course.root / "export/grades.csv",
            _generate_summary_rows(students_by_id, assignment_exports),
            "utf-8-sig",
        )
    return assignment_exports


def _load_class_students(gradebook: Gradebook, masters: list[Master]) -> dict[str, Student]:
    student_ids = {student for master in masters for student in list_student_ids(gradebook, master)}
    enrolled_students = {student.id: student for student in gradebook.students}
    return {
        student: enrolled_students.get(student) or Student(id=student)
        for student in sorted(student_ids)
    }


def _write_uploads(
    masters: list[Master],
    assignment_export: AssignmentExport,
    students_by_id: dict[str, Student],
    worksheet: Worksheet | None,
    participant_numbers: dict[str, str],
) -> None:
    course = masters[0].course
    score_scale_factor = (
        assignment_export.out_of / assignment_export.points if assignment_export.points else 1
    )
    scores = {
        students_by_id[status.student]: status.score * score_scale_factor
        for status in assignment_export.statuses
        if status.score is not None and status.student in students_by_id
    }
    rows_by_upload_format: dict[str, Iterable[CsvRow]] = {}
    if scores:
        rows_by_upload_format["canvas"] = _generate_canvas_rows(
            assignment_export, scores, load_canvas_columns(course)
        )
    if worksheet:
        worksheet_rows, assignment_export.worksheet_omissions = fill_worksheet(
            worksheet, participant_numbers, {student.id: score for student, score in scores.items()}
        )
        if worksheet_rows[1:]:
            rows_by_upload_format["moodle-worksheet"] = worksheet_rows
    elif scores:  # never beside the worksheet: a gradebook import would override its grades
        rows_by_upload_format["moodle"] = _generate_moodle_rows(assignment_export, scores)
    for upload_format in ("canvas", "moodle", "moodle-worksheet"):
        csv_path = course.root / "export" / f"{assignment_export.name}-{upload_format}.csv"
        csv_path.unlink(missing_ok=True)
        if upload_format in rows_by_upload_format:
            _write_csv(csv_path, rows_by_upload_format[upload_format], "utf-8")
            assignment_export.upload_paths.append(csv_path)
    zip_paths, assignment_export.students_without_zip = write_feedback_zips(
        masters, [student.id for student in scores]
    )
    assignment_export.upload_paths += zip_paths


def _generate_summary_rows(
    students_by_id: dict[str, Student], assignment_exports: list[AssignmentExport]
) -> Iterator[CsvRow]:
    yield [
        *("assignment", "student_id", "last_name", "first_name", "email", "status", "score"),
        *("max_score", "autograded", "late", "late_penalty", "note"),
    ]
    for assignment_export in assignment_exports:
        for status in assignment_export.statuses:
            student = students_by_id[status.student]
            yield [
                *(
                    assignment_export.name,
                    student.id,
                    student.last_name,
                    student.first_name,
                    student.email,
                ),
                *(status.state, status.score, assignment_export.points, status.autograded_points),
                *(
                    "late" if status.late else "",
                    status.penalty or None,
                    "; ".join(status.review_reasons),
                ),
            ]


def _generate_canvas_rows(
    assignment_export: AssignmentExport,
    scores_by_student: dict[Student, float],
    canvas_fields_by_student: dict[str, dict[str, str]],
) -> Iterator[CsvRow]:
    yield ["Student", "ID", *CANVAS_COLUMNS, assignment_export.name]
    yield ["Points Possible", "", "", "", "", assignment_export.out_of]
    for student, score in scores_by_student.items():
        student_name = ", ".join(filter(None, (student.last_name, student.first_name)))
        canvas_fields = canvas_fields_by_student.get(student.id) or {"SIS User ID": student.id}
        yield [student_name, student.lms_user_id, *map(canvas_fields.get, CANVAS_COLUMNS), score]


def _generate_moodle_rows(
    assignment_export: AssignmentExport, scores_by_student: dict[Student, float]
) -> Iterator[CsvRow]:
    attributes_by_heading = {
        "First name": "first_name",
        "Last name": "last_name",
        "ID number": "id",
    }
    # Moodle rejects the whole file if the column to match by has a blank.
    if all(student.email for student in scores_by_student):
        attributes_by_heading["Email address"] = "email"
    yield [
        *attributes_by_heading,
        f"{assignment_export.name} (out of {assignment_export.out_of:g})",
    ]
    for student, score in scores_by_student.items():
        yield [
            *(
                getattr(student, attribute_name)
                for attribute_name in attributes_by_heading.values()
            ),
            score,
        ]


def _write_csv(path: Path, rows: Iterable[CsvRow], encoding: str) -> None:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(map(_format_csv_value, row) for row in rows)
    write_atomically(path, buffer.getvalue().encode(encoding, "replace"))


def _format_csv_value(value: str | float | None) -> str:
    """Format a value, escaping text that a spreadsheet would evaluate as a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value
    return "" if value is None else f"{round(value, 4):g}"
