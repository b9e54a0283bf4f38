"""Moodle's offline grading worksheet, through which grades reach the assignment itself.

A gradebook import only overrides the assignment's grade, and leaves the work "Not graded". Moodle
translates the worksheet's headings and matches them on upload, so the file starts as a download.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from nbgrader.api import Student

from pkteach.course.master import Master
from pkteach.course.names import are_names_compatible, make_id_key, normalise_text, tokenize_name
from pkteach.course.roster import MOODLE_PARTICIPANT_PATTERN
from pkteach.course.submissions.lms_names import MOODLE
from pkteach.course.submissions.receipts import Receipt
from pkteach.data.sheets import Limits
from pkteach.data.table import read_table
from pkteach.errors import InputError

WORKSHEET_LIMITS = Limits(max_bytes=50_000_000, max_rows=100_000, max_columns=100, max_cells=10**7)
GRADE_HEADING, MAXIMUM_HEADING = "grade", "maximumgrade"
MODIFIED_HEADING, CHANGEABLE_HEADING = "lastmodifiedgrade", "gradecanbechanged"
# The order in which columns with English headings are read. Any other column has the rank 2.
RANK_BY_HEADING = {
    "identifier": 0,
    "fullname": 1,
    GRADE_HEADING: 3,
    MAXIMUM_HEADING: 4,
    CHANGEABLE_HEADING: 5,
    MODIFIED_HEADING: 6,
    "feedbackcomments": 7,
}
GRADE_PATTERN = re.compile(r"\d+([.,]\d+)?")  # Moodle writes no thousands separator
DATE_PATTERN = re.compile(r"'?-|.{0,60}\d{4}.{0,60}")  # "-" stands for no date

WorksheetRow = list[str]


@dataclass(frozen=True)
class Worksheet:
    """A downloaded grading worksheet.

    Attributes:
        path: Its file.
        headings: The column headings, in the teacher's language.
        rows: The cells of each row, by Moodle's participant number.
        grade_index: The index of the grade column. The student's identifiers are before it.
        max_grade: The assignment's maximum grade in Moodle.
        upload_indices: The indices of the columns to upload. Feedback comments are not among them,
            because Moodle would replace its own with the file's.
    """

    path: Path
    headings: list[str]
    rows: dict[str, WorksheetRow]
    grade_index: int
    max_grade: float
    upload_indices: list[int]


def read_worksheet(path: Path) -> Worksheet:
    """Read a grading worksheet in any language.

    Args:
        path: The file from *Download grading worksheet*, as CSV or ``.xlsx``.

    Returns:
        The worksheet.

    Raises:
        InputError: If the file is not a worksheet, or its assignment is not graded in points.
    """
    table = read_table(
        path,
        lambda row_cells: len(RANK_BY_HEADING.keys() & map(normalise_text, row_cells)),
        limits=WORKSHEET_LIMITS,
        from_software=False,
    )
    table_columns = list(table.columns)
    if any(normalise_text(column.name) == MAXIMUM_HEADING for column in table_columns):
        table_columns.sort(key=lambda column: RANK_BY_HEADING.get(normalise_text(column.name), 2))
    headings, rows_by_participant = (
        [column.name for column in table_columns],
        dict[str, WorksheetRow](),
    )
    for row_index, line_number in enumerate(table.line_numbers):
        row_cells = [column.cells[row_index].strip() for column in table_columns]
        if not any(row_cells) or row_cells == headings:
            continue
        participant_match = MOODLE_PARTICIPANT_PATTERN.fullmatch(row_cells[0])
        if not participant_match or participant_match[1] in rows_by_participant:
            raise InputError(
                f"{path}, line {line_number}: expected a unique identifier such as 'Participant 2' "
                f"in the first column; got {row_cells[0][:40]!r}. Use Moodle's grading worksheet, "
                "as downloaded"
            )
        rows_by_participant[participant_match[1]] = row_cells
    if not rows_by_participant:
        raise InputError(f"{path} lists no participants. Clear Moodle's filters, and download it")
    keys, cells_by_column = (
        list(map(normalise_text, headings)),
        list(zip(*rows_by_participant.values(), strict=True)),
    )
    grade_column_index, max_grade_column_index = _find_grade_columns(path, keys, cells_by_column)
    # Moodle compares the grade's date with its own, and skips a grade that has changed since.
    modified_column_indices = [
        column_index
        for column_index in range(max_grade_column_index + 1, len(keys))
        if keys[column_index] == MODIFIED_HEADING
        or (
            MODIFIED_HEADING not in keys
            and all(map(DATE_PATTERN.fullmatch, cells_by_column[column_index]))
        )
    ]
    if not modified_column_indices or (MAXIMUM_HEADING in keys and MODIFIED_HEADING not in keys):
        raise InputError(f"{path} lacks the column 'Last modified (grade)'. Download it again")
    return Worksheet(
        path,
        headings,
        rows_by_participant,
        grade_column_index,
        _parse_maximum(cells_by_column[max_grade_column_index]),
        sorted({0, 1, grade_column_index, max_grade_column_index, *modified_column_indices}),
    )


def match_participants(
    worksheet: Worksheet, masters: list[Master], students: Collection[Student]
) -> dict[str, str]:
    """Match students to rows by email address or ID, or else by their submission's file name.

    Args:
        worksheet: The worksheet.
        masters: The notebooks of the assignment.
        students: The whole class.

    Returns:
        The participant number by student ID, for each student who has exactly one row, unshared.

    Raises:
        InputError: If the worksheet is for another assignment or class.
    """
    submitted_numbers = {
        student.id: receipt.lms_name.user
        for student in students
        for master in masters
        if (receipt := Receipt.load(master, student.id))
        and receipt.lms_name
        and receipt.lms_name.lms == MOODLE
        and receipt.lms_name.user
    }
    # Moodle gives a student another participant number in each assignment.
    if submitted_numbers and worksheet.rows.keys().isdisjoint(submitted_numbers.values()):
        raise InputError(
            f"{worksheet.path} is for another assignment or group: it has none of the participant "
            f"numbers in the submissions collected for {masters[0].assignment}"
        )
    participants_by_identifier = defaultdict(set)
    for participant_number, row in worksheet.rows.items():
        for identifier_text in filter(None, row[1 : worksheet.grade_index]):
            participants_by_identifier[make_id_key(identifier_text)].add(participant_number)
    participants_by_student = {}
    for student in students:
        name_tokens = tokenize_name(student.first_name, student.last_name)
        candidate_participants = participants_by_identifier[make_id_key(student.email or "")] or {
            participant_number  # a group's name or a phone number can equal an ID by chance
            for participant_number in participants_by_identifier[make_id_key(student.id)]
            if are_names_compatible(
                name_tokens, tokenize_name(worksheet.rows[participant_number][1])
            )
        }
        if len(candidate_participants) == 1:
            (participants_by_student[student.id],) = candidate_participants
    unmatched_participants = worksheet.rows.keys() - participants_by_student.values()
    participants_by_student = {
        student: participant_number
        for student, participant_number in submitted_numbers.items()
        if participant_number in unmatched_participants
    } | participants_by_student
    if not participants_by_student:
        raise InputError(f"no row of {worksheet.path} has a student's email address or ID")
    students_per_participant = Counter(participants_by_student.values())
    return {
        student: participant_number
        for student, participant_number in participants_by_student.items()
        if students_per_participant[participant_number] == 1
    }


def fill_worksheet(
    worksheet: Worksheet, participant_numbers: dict[str, str], scores_by_student: dict[str, float]
) -> tuple[list[list[str | float]], dict[str, str]]:
    """Build the worksheet to upload, with a row for each score that Moodle will accept.

    Args:
        worksheet: The downloaded worksheet.
        participant_numbers: The result of `match_participants`.
        scores_by_student: The final scores by student ID, out of ``worksheet.max_grade``.

    Returns:
        The rows, headings first, and the reason for each score that is left out, by student ID.
    """
    upload_rows: list[list[str | float]] = [[*worksheet.headings]]
    normalised_headings, omission_reasons = list(map(normalise_text, worksheet.headings)), {}
    for student_id, score in scores_by_student.items():
        if student_id not in participant_numbers:
            omission_reasons[student_id] = "no single row matches this student"
            continue
        row = worksheet.rows[participant_numbers[student_id]]
        if (CHANGEABLE_HEADING, "No") in zip(normalised_headings, row, strict=True):
            omission_reasons[student_id] = "the grade is locked or overridden in Moodle's gradebook"
        elif round(score, 4) > worksheet.max_grade:
            omission_reasons[student_id] = f"{score:g} is above Moodle's maximum grade"
        else:
            upload_rows.append(
                [*row[: worksheet.grade_index], score, *row[worksheet.grade_index + 1 :]]
            )
    return [
        [row[column_index] for column_index in worksheet.upload_indices] for row in upload_rows
    ], omission_reasons


def _find_grade_columns(
    path: Path, normalised_headings: list[str], cells_by_column: list[tuple[str, ...]]
) -> tuple[int, int]:
    """Return the indices of the grade and the maximum grade, by heading or else by content."""
    if MAXIMUM_HEADING in normalised_headings and GRADE_HEADING in normalised_headings:
        candidate_column_pairs = [
            (normalised_headings.index(GRADE_HEADING), normalised_headings.index(MAXIMUM_HEADING))
        ]
    else:
        candidate_column_pairs = [
            (column_index - 1, column_index)
            for column_index in range(3, len(cells_by_column))
            if all(map(GRADE_PATTERN.fullmatch, filter(None, cells_by_column[column_index - 1])))
        ]
    # Identity columns can be numeric too, and they come first.
    for grade_index, max_grade_column_index in reversed(candidate_column_pairs):
        if _parse_maximum(cells_by_column[max_grade_column_index]):
            return grade_index, max_grade_column_index
    raise InputError(
        f"{path} needs the columns 'Grade' and 'Maximum grade', with the same maximum in every "
        "row. Set the assignment's grade type to Point, and download the worksheet again"
    )


def _parse_maximum(max_grade_cells: tuple[str, ...]) -> float:
    """Return the number that every cell holds, or 0 if there is no such number."""
    distinct_max_grades = {
        float(cell.replace(",", ".")) if GRADE_PATTERN.fullmatch(cell) else 0
        for cell in max_grade_cells
    }
    return distinct_max_grades.pop() if len(distinct_max_grades) == 1 else 0
