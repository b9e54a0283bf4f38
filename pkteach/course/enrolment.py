"""Adding, updating and removing students. One person is never enrolled twice."""

import tempfile
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.api import Gradebook, Student

from pkteach.course.directory import Course, read_json, write_json
from pkteach.course.names import are_names_compatible, make_id_key
from pkteach.course.roster import CANVAS_COLUMNS, NameTokensById, Roster, get_name_tokens
from pkteach.errors import InputError

GRADEBOOK_FIELDS = ("first_name", "last_name", "email", "lms_user_id")
# Fields that identify a student, whichever column the IDs come from.
IDENTIFIER_FIELDS = ("email", "lms_user_id", "SIS User ID", "SIS Login ID")

FieldsByStudent = dict[str, dict[str, str]]  # each student's fields, by ID


@dataclass
class EnrolmentReport:
    """The changes made by loading a roster.

    Attributes:
        added: The IDs of new students.
        course_ids_by_roster_id: The ID in the course, by the ID in the file, wherever the two
            differ.
        unlisted_ids: Students of the course who are not in the file. They stay enrolled.
    """

    added: list[str] = field(default_factory=list)
    course_ids_by_roster_id: dict[str, str] = field(default_factory=dict)
    unlisted_ids: list[str] = field(default_factory=list)


def load_enrolled_names(course: Course) -> NameTokensById:
    """Load the name tokens of each enrolled student, by ID, as `read_roster` takes them."""
    with course.open_gradebook() as gradebook:
        return {
            student_id: get_name_tokens(student_fields)
            for student_id, student_fields in _load_students(course, gradebook).items()
        }


def load_canvas_columns(course: Course) -> FieldsByStudent:
    """Load the columns that a Canvas grade file requires and nbgrader's gradebook lacks."""
    return read_json(course.root / "records/canvas.json")


def enrol_students(course: Course, roster: Roster, *, replace_ids: bool = False) -> EnrolmentReport:
    """Add or update students. No student is removed, and an empty cell erases no field.

    A student's directories and personal numbers derive from their ID. Enrolled students therefore
    keep their ID, even if the roster now uses another column or has lost its leading zeros.

    Args:
        course: The course.
        roster: The class list, whole or in part.
        replace_ids: Whether to replace the course's IDs with the roster's. This applies only while
            no submission has been collected.

    Returns:
        The changes made.

    Raises:
        InputError: If a row matches students ambiguously. Nothing is changed.
    """
    with course.open_gradebook() as gradebook:
        fields_by_enrolled_id = _load_students(course, gradebook)
        enrolled_ids_by_roster_id = _match_roster(roster, fields_by_enrolled_id)
        report = EnrolmentReport(
            unlisted_ids=sorted(fields_by_enrolled_id.keys() - enrolled_ids_by_roster_id.values())
        )
        can_replace_ids = not any(
            _list_student_directories(course, student_id) for student_id in fields_by_enrolled_id
        )
        padded_id_width = _infer_padded_id_width(enrolled_ids_by_roster_id, fields_by_enrolled_id)
        used_ids, updated_students = (
            fields_by_enrolled_id.keys() | roster.students.keys(),
            FieldsByStudent(),
        )
        for roster_id, roster_fields in roster.students.items():
            student_id = enrolled_ids_by_roster_id.get(roster_id, roster_id)
            stored_fields = (
                fields_by_enrolled_id.pop(student_id)
                if roster_id in enrolled_ids_by_roster_id
                else {}
            )
            is_id_available = roster_id not in report.unlisted_ids
            if (
                stored_fields
                and can_replace_ids
                and is_id_available
                and _should_adopt_roster_id(roster_id, student_id, replace_ids)
            ):
                student_id = roster_id
            elif (
                not stored_fields
                and roster_id.isdecimal()
                and roster_id.zfill(padded_id_width) not in used_ids
            ):
                student_id = roster_id.zfill(padded_id_width)
            updated_students[student_id] = _merge_fields(stored_fields, roster_fields)
            if roster_id not in enrolled_ids_by_roster_id:
                report.added.append(student_id)
            if student_id != roster_id:
                report.course_ids_by_roster_id[roster_id] = student_id
        _store_students(course, gradebook, fields_by_enrolled_id | updated_students)
    return report


def remove_students(course: Course, removed_ids: list[str], *, force: bool = False) -> list[Path]:
    """Remove students from the roster, and move their submissions and marks to ``removed/``.

    Args:
        course: The course.
        removed_ids: Their IDs.
        force: Whether students who have submitted work may be removed.

    Returns:
        The archive directory of each student who had submissions.

    Raises:
        InputError: If an ID is unknown, or has submissions and ``force`` is false. No student is
            removed.
    """
    directories_by_student = {
        student: _list_student_directories(course, student) for student in removed_ids
    }
    with course.open_gradebook() as gradebook:
        enrolled_students = _load_students(course, gradebook)
        for student, student_directories in directories_by_student.items():
            if student not in enrolled_students:
                raise InputError(f"{student!r} is not on the roster")
            if student_directories and not force:
                raise InputError(
                    f"{student} has handed in work. To remove them, and move their work and marks "
                    "to removed/, add --force"
                )
        archive_directories = [
            _archive_student(course, gradebook, student_id, student_directories)
            for student_id, student_directories in directories_by_student.items()
            if student_directories
        ]
        for student in directories_by_student:
            gradebook.remove_student(student)
        _store_students(
            course,
            gradebook,
            {
                student_id: student_fields
                for student_id, student_fields in enrolled_students.items()
                if student_id not in directories_by_student
            },
        )
    return archive_directories


def _load_students(course: Course, gradebook: Gradebook) -> FieldsByStudent:
    canvas_fields_by_student = load_canvas_columns(course)
    return {
        student.id: {
            field_name: field_value
            for field_name in GRADEBOOK_FIELDS
            if (field_value := getattr(student, field_name))
        }
        | canvas_fields_by_student.get(student.id, {})
        | {"id": student.id}
        for student in gradebook.students
    }


def _store_students(
    course: Course, gradebook: Gradebook, fields_by_student: FieldsByStudent
) -> None:
    """Replace the class with ``fields_by_student`` in one transaction.

    Any student who is thereby deleted must have no submissions.
    """
    db_students_by_id = {student.id: student for student in gradebook.students}
    for student in db_students_by_id.keys() - fields_by_student.keys():
        gradebook.db.delete(db_students_by_id[student])
    for student, student_fields in fields_by_student.items():
        db_student = db_students_by_id.get(student) or Student(id=student)
        for field_name in GRADEBOOK_FIELDS:
            setattr(db_student, field_name, student_fields.get(field_name))
        gradebook.db.add(db_student)
    gradebook.db.commit()
    canvas_fields_by_student = {
        student: {
            field_name: student_fields[field_name]
            for field_name in CANVAS_COLUMNS
            if field_name in student_fields
        }
        for student, student_fields in fields_by_student.items()
    }
    write_json(course.root / "records/canvas.json", canvas_fields_by_student)


def _match_roster(roster: Roster, fields_by_enrolled_id: FieldsByStudent) -> dict[str, str]:
    """Map each roster ID whose student is enrolled to that student's ID in the course."""
    enrolled_ids_by_identifier = _index_by_identifier(fields_by_enrolled_id)
    roster_index = _index_by_identifier(roster.students)
    enrolled_ids_by_roster_id: dict[str, str] = {}
    for roster_id, roster_fields in roster.students.items():
        # A value that several rows share, such as a placeholder email address, identifies nobody.
        unique_identifiers = [
            identifier
            for identifier in _get_identifiers(roster_fields)
            if len(roster_index[identifier]) == 1
        ]
        matching_ids = set().union(
            *(enrolled_ids_by_identifier[identifier] for identifier in unique_identifiers)
        )
        ids_matched_by_id = _find_students_by_id(
            roster_id, roster_fields, roster, fields_by_enrolled_id, enrolled_ids_by_identifier
        )
        matching_ids = matching_ids & ids_matched_by_id or matching_ids | ids_matched_by_id
        if len(matching_ids) > 1:
            raise InputError(
                f"the roster's row for {roster_id} matches several students of the course: "
                f"{' and '.join(sorted(matching_ids))}. Correct the row, or remove one of them"
            )
        if matching_ids:
            enrolled_ids_by_roster_id[roster_id] = matching_ids.pop()
    _validate_matches(roster, fields_by_enrolled_id, enrolled_ids_by_roster_id)
    return enrolled_ids_by_roster_id


def _get_identifiers(student_fields: dict[str, str]) -> set[tuple[str, str]]:
    return {
        (field_name, make_id_key(student_fields[field_name]))
        for field_name in IDENTIFIER_FIELDS
        if student_fields.get(field_name)
    }


def _index_by_identifier(fields_by_student: FieldsByStudent) -> dict[tuple[str, str], set[str]]:
    student_ids_by_identifier = defaultdict(set)
    for student_id, student_fields in fields_by_student.items():
        for identifier in {("id", make_id_key(student_id)), *_get_identifiers(student_fields)}:
            student_ids_by_identifier[identifier].add(student_id)
    return student_ids_by_identifier


def _find_students_by_id(
    roster_id: str,
    roster_fields: dict[str, str],
    roster: Roster,
    fields_by_enrolled_id: FieldsByStudent,
    enrolled_ids_by_identifier: dict[tuple[str, str], set[str]],
) -> set[str]:
    """Find the enrolled students whose ID appears in the roster row of ``roster_id``."""
    if roster_id in roster.enrolled_ids:
        return {roster.enrolled_ids[roster_id]}
    same_key_ids = enrolled_ids_by_identifier["id", make_id_key(roster_id)]
    exact_ids = {
        enrolled_id
        for enrolled_id in same_key_ids
        if enrolled_id.casefold() == roster_id.casefold()
    }
    return exact_ids or {
        enrolled_id
        for enrolled_id in same_key_ids - roster.students.keys()
        if are_names_compatible(
            get_name_tokens(roster_fields), get_name_tokens(fields_by_enrolled_id[enrolled_id])
        )
    }


def _validate_matches(
    roster: Roster,
    fields_by_enrolled_id: FieldsByStudent,
    enrolled_ids_by_roster_id: dict[str, str],
) -> None:
    """Reject matches that would merge two people or enrol one person under a second ID."""
    roster_ids_by_student: dict[str, str] = {}
    for roster_id, enrolled_id in enrolled_ids_by_roster_id.items():
        if roster_ids_by_student.setdefault(enrolled_id, roster_id) != roster_id:
            raise InputError(
                f"the rows for {roster_ids_by_student[enrolled_id]} and {roster_id} "
                f"both match {enrolled_id}"
            )
        stored_fields, roster_fields = (
            fields_by_enrolled_id[enrolled_id],
            roster.students[roster_id],
        )
        is_same_person = _get_identifiers(stored_fields) & _get_identifiers(
            roster_fields
        ) or are_names_compatible(get_name_tokens(stored_fields), get_name_tokens(roster_fields))
        if _has_conflicting_identifiers(stored_fields, roster_fields) and not is_same_person:
            raise InputError(
                f"the ID {roster_id} belongs to another person in the course. Choose the right "
                f"column with --id-column, or run `pkteach course remove {enrolled_id}` first"
            )
    unlisted_ids_by_name = {
        get_name_tokens(student_fields): student_id
        for student_id, student_fields in fields_by_enrolled_id.items()
        if student_id not in roster_ids_by_student
    }
    for roster_id, student_fields in roster.students.items():
        namesake = (
            unlisted_ids_by_name.get(get_name_tokens(student_fields))
            if get_name_tokens(student_fields)
            else None
        )
        if (
            namesake
            and roster_id not in enrolled_ids_by_roster_id
            and not _has_conflicting_identifiers(fields_by_enrolled_id[namesake], student_fields)
        ):
            raise InputError(
                f"{roster_id} in the roster has the name of {namesake} in the course. If they are "
                "one person, give the roster a column with the IDs that the course uses. If they "
                "are two, list both"
            )


def _has_conflicting_identifiers(
    first_fields: dict[str, str], second_fields: dict[str, str]
) -> bool:
    first_identifiers = dict(_get_identifiers(first_fields))
    second_identifiers = dict(_get_identifiers(second_fields))
    return any(
        first_identifiers[field_name] != second_identifiers[field_name]
        for field_name in first_identifiers.keys() & second_identifiers.keys()
    )


def _has_lost_leading_zeros(new_id: str, old_id: str) -> bool:
    return len(new_id) < len(old_id) and make_id_key(new_id) == make_id_key(old_id)


def _should_adopt_roster_id(roster_id: str, enrolled_id: str, replace_ids: bool) -> bool:
    return _has_lost_leading_zeros(enrolled_id, roster_id) or (
        replace_ids and not _has_lost_leading_zeros(roster_id, enrolled_id)
    )


def _infer_padded_id_width(
    enrolled_ids_by_roster_id: dict[str, str], fields_by_enrolled_id: FieldsByStudent
) -> int:
    """Return the enrolled IDs' common width if the roster has lost leading zeros, otherwise 0."""
    numeric_id_lengths = {
        len(enrolled_id) for enrolled_id in fields_by_enrolled_id if enrolled_id.isdecimal()
    }
    has_lost_zeros = any(
        _has_lost_leading_zeros(roster_id, enrolled_id)
        for roster_id, enrolled_id in enrolled_ids_by_roster_id.items()
    )
    return numeric_id_lengths.pop() if has_lost_zeros and len(numeric_id_lengths) == 1 else 0


def _merge_fields(stored_fields: dict[str, str], roster_fields: dict[str, str]) -> dict[str, str]:
    return stored_fields | {
        field_name: roster_value
        for field_name, roster_value in roster_fields.items()
        if roster_value
        and not _has_lost_leading_zeros(roster_value, stored_fields.get(field_name, ""))
    }


def _list_student_directories(course: Course, student_id: str) -> list[Path]:
    """List a student's existing directories, which are none if nothing was submitted."""
    assignments = [
        release_directory.name
        for release_directory in course.get_step_directory("release", "").glob("[!.]*")
    ]
    directories = [
        course.root / "records" / assignment_name / student_id for assignment_name in assignments
    ]
    for nbgrader_step in ("submitted", "autograded", "feedback"):
        directories += [
            course.get_step_directory(nbgrader_step, assignment_name, student_id)
            for assignment_name in assignments
        ]
    return [directory for directory in directories if directory.is_dir()]


def _archive_student(
    course: Course, gradebook: Gradebook, student_id: str, directories: list[Path]
) -> Path:
    (course.root / "removed").mkdir(exist_ok=True)
    archive_directory = Path(tempfile.mkdtemp(prefix=f"{student_id}-", dir=course.root / "removed"))
    marks_by_notebook = {
        f"{submission.name}/{notebook.name}": {
            "scores": {grade.name: grade.score for grade in notebook.grades},
            "comments": {
                comment.name: comment.manual_comment
                for comment in notebook.comments
                if comment.manual_comment
            },
        }
        for submission in gradebook.student_submissions(student_id)
        for notebook in submission.notebooks
    }
    write_json(archive_directory / "marks.json", marks_by_notebook)
    for directory in directories:
        archived_path = archive_directory / directory.relative_to(course.root)
        archived_path.parent.mkdir(parents=True, exist_ok=True)
        directory.rename(archived_path)
        if directory.parent.name == student_id and not any(directory.parent.iterdir()):
            directory.parent.rmdir()
    return archive_directory
