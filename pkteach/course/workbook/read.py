"""Read the marks in a workbook back into the gradebook."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pkteach.course.directory import Course, read_json, write_json
from pkteach.course.grading.grade_status import GradeStatus, compute_grade_statuses
from pkteach.course.master import Master, compute_digest, load_masters
from pkteach.course.names import make_id_key, normalise_text
from pkteach.course.workbook.rows import (
    COMMENT_HEADING,
    KEY_HEADING,
    MARK_HEADING,
    STUDENT_HEADING,
    RowKey,
    hash_comment,
    normalise_cell_text,
)
from pkteach.data.sheets import Limits, iter_rows, open_sheets
from pkteach.errors import InputError
from pkteach.number_parsing import parse_number

WORKBOOK_LIMITS = Limits(max_bytes=200_000_000, max_rows=100_000, max_columns=100, max_cells=10**7)


@dataclass
class MarkImportReport:
    """The outcome of importing a workbook.

    Attributes:
        mark_count: How many marks were stored.
        comment_count: How many comments were stored.
        replaced_marks: A line for each stored mark that replaced another.
        rejected_rows: A line for each row that was not stored, with the reason.
    """

    mark_count: int = 0
    comment_count: int = 0
    replaced_marks: list[str] = field(default_factory=list)
    rejected_rows: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class WorkbookRow:
    """A row of a workbook, as it was saved."""

    location: str
    key: RowKey | None
    student: str
    mark: Any
    comment: str


class RejectedRowError(Exception):
    """A row cannot be stored. The message gives the reason."""


def read_marks(
    course: Course, assignment: str, path: Path, *, overwrite: bool = False
) -> MarkImportReport:
    """Store the marks and comments that have been entered in a workbook.

    Only the values changed in this workbook are stored, so copies from several markers can be read
    in any order. An invalid row is rejected, and the others are stored.

    Args:
        course: The course.
        assignment: The assignment's name.
        path: A workbook from `write_workbook`, or a copy of one, saved as ``.xlsx``.
        overwrite: Whether a row that conflicts with a mark or comment given elsewhere replaces it.
            A value that was given after the row was last read is never replaced.

    Returns:
        The counts of stored values, and the rejected rows.

    Raises:
        InputError: If the file is not a marking workbook for this assignment of this course.
    """
    rows = _read_rows(path)
    expected_course_assignment = (course.directory.course_id, assignment)
    if foreign_origins := {(row.key.course, row.key.assignment) for row in rows if row.key} - {
        expected_course_assignment
    }:
        raise InputError(
            f"{path} is for {min(foreign_origins)[1]} in the course {min(foreign_origins)[0]}"
        )
    import_history = read_json(course.root / "records/workbooks.json")
    last_seen_values = read_json(course.root / "records/workbook_rows.json")
    workbook_key = os.path.relpath(path.resolve(), course.root)
    with course.open_gradebook() as gradebook:
        masters = load_masters(course, gradebook, assignment)
        statuses = compute_grade_statuses(
            gradebook, masters, {row.key.student for row in rows if row.key}
        )
        importer = _MarkImporter(
            masters, statuses, import_history.get(workbook_key, {}), last_seen_values, overwrite
        )
        with gradebook.db.no_autoflush:
            for row in rows:
                try:
                    importer.import_row(row)
                except (RejectedRowError, InputError) as error:
                    importer.report.rejected_rows.append(f"{row.location}: {error}")
        gradebook.db.commit()
    write_json(
        course.root / "records/workbooks.json",
        import_history | {workbook_key: importer.imported_values},
    )
    write_json(course.root / "records/workbook_rows.json", importer.last_seen_values)
    return importer.report


class _MarkImporter:
    """Importer of rows into the gradebook.

    ``previous_values`` holds this workbook's marks and comment digests at its last import.
    ``last_seen_values`` holds the gradebook's, as they were after a row was last stored or rejected
    as a conflict. Its keys are digests of the row's content, so it also covers a renamed file.
    """

    def __init__(
        self,
        masters: list[Master],
        statuses: list[GradeStatus],
        previous_values: dict[str, Any],
        last_seen_values: dict[str, Any],
        overwrite: bool,
    ) -> None:
        self.last_seen_values = dict(last_seen_values)
        self.report, self.imported_values = MarkImportReport(), dict(previous_values)
        self._masters, self._statuses = masters, {status.student: status for status in statuses}
        self._previous_values, self._overwrite = previous_values, overwrite

    def import_row(self, row: WorkbookRow) -> None:
        row_key = _validate_row_key(row)
        entered_mark, comment_digest = (
            _parse_mark(row.mark, row_key.points),
            hash_comment(row.comment),
        )
        row_id = compute_digest(str(row_key))
        previous_mark, previous_comment_digest = self._previous_values.get(
            row_id, (row_key.mark, row_key.comment_digest)
        )
        is_mark_edited = entered_mark not in (None, previous_mark)
        is_comment_edited = comment_digest != previous_comment_digest
        if not is_mark_edited and not is_comment_edited:
            return
        status, current_row_key = self._get_current_state(row_key)
        is_new_mark = is_mark_edited and entered_mark != current_row_key.mark
        is_new_comment = is_comment_edited and comment_digest != current_row_key.comment_digest
        # Reverting to the initial value is indistinguishable from another marker's unedited copy.
        conflict_descriptions = []
        if is_new_mark and (current_row_key.mark != previous_mark or entered_mark == row_key.mark):
            mark_text = "" if current_row_key.mark is None else f", {current_row_key.mark:g},"
            conflict_descriptions.append(f"another mark{mark_text}")
        if is_new_comment and (
            current_row_key.comment_digest != previous_comment_digest
            or comment_digest == row_key.comment_digest
        ):
            conflict_descriptions.append("another comment")
        row_content_digest = compute_digest(row_id, str(entered_mark), comment_digest)
        if conflict_descriptions:
            self._authorise_overwrite(row_content_digest, current_row_key, conflict_descriptions)
        grade = status.grades[row_key.notebook][row_key.question]
        if is_new_mark:
            grade.manual_score, grade.needs_manual_grade = entered_mark, False
            status.scores[row_key.notebook][row_key.question] = entered_mark
            self.report.mark_count += 1
            if current_row_key.mark is not None:
                self.report.replaced_marks.append(
                    f"{row.location}: {current_row_key.mark:g} is now {entered_mark:g}"
                )
        if is_new_comment:
            gradebook_comment = next(
                comment_entry
                for comment_entry in grade.notebook.comments
                if comment_entry.cell.name == row_key.question
            )
            gradebook_comment.manual_comment = row.comment or None
            status.comments[row_key.notebook][row_key.question] = row.comment
            self.report.comment_count += 1
        self.imported_values[row_id] = [
            previous_mark if entered_mark is None else entered_mark,
            comment_digest,
        ]
        self.last_seen_values[row_content_digest] = [
            entered_mark if is_new_mark else current_row_key.mark,
            comment_digest if is_new_comment else current_row_key.comment_digest,
        ]

    def _get_current_state(self, row_key: RowKey) -> tuple[GradeStatus, RowKey]:
        """Return the student's status and the row's current key, or reject an outdated row."""
        status = self._statuses[row_key.student]
        master = next((master for master in self._masters if master.name == row_key.notebook), None)
        if master is None or row_key.question not in master.points:
            raise RejectedRowError("this question is no longer in the assignment")
        if not status.records:
            raise RejectedRowError(f"the work is now {status.state}")
        current_key = RowKey.from_status(master, row_key.question, status)
        if current_key.answer_digest != row_key.answer_digest:
            raise RejectedRowError("the answer has changed since this workbook was written")
        if current_key.points != row_key.points:
            raise RejectedRowError(
                f"the question is now out of {current_key.points:g}, not {row_key.points:g}"
            )
        return status, current_key

    def _authorise_overwrite(
        self, content_id: str, current_key: RowKey, conflict_descriptions: list[str]
    ) -> None:
        """Reject a conflicting row, unless ``overwrite`` is set and no later value was given."""
        current_values = [current_key.mark, current_key.comment_digest]
        is_superseded = self.last_seen_values.get(content_id, current_values) != current_values
        if self._overwrite and not is_superseded:
            return
        self.last_seen_values[content_id] = current_values
        verb, pronoun = ("have", "them") if len(conflict_descriptions) > 1 else ("has", "it")
        raise RejectedRowError(
            f"{' and '.join(conflict_descriptions)} {verb} been given"
            f"{' since this row was last read' if is_superseded else ''}. To replace {pronoun}, "
            f"{'repeat this command' if self._overwrite else 'add --overwrite'}"
        )


def _validate_row_key(row: WorkbookRow) -> RowKey:
    if row.key is None:
        raise RejectedRowError(
            "this is not the first row of an answer, or its hidden key has been changed"
        )
    if make_id_key(row.student) != make_id_key(row.key.student):
        raise RejectedRowError(
            f"its hidden key is for {row.key.student}: were only some columns sorted?"
        )
    return row.key


def _parse_mark(mark_cell_value: Any, max_points: float) -> float | None:
    if not normalise_cell_text(mark_cell_value):
        return None
    if isinstance(mark_cell_value, str):
        if "/" in mark_cell_value:  # 3/5 may be three points or three fifths of one
            raise RejectedRowError(
                f"the mark is {mark_cell_value}. Give the points alone, such as 2.5"
            )
        mark_cell_value = parse_number(mark_cell_value)
    if isinstance(mark_cell_value, bool) or not isinstance(mark_cell_value, int | float):
        raise RejectedRowError(
            f"the mark is {mark_cell_value}, not a number. A spreadsheet takes 1/2 for a date"
        )
    if not 0 <= mark_cell_value <= max_points:
        raise RejectedRowError(f"the mark is {mark_cell_value:g}, not from 0 to {max_points:g}")
    return float(mark_cell_value)


def _read_rows(path: Path) -> list[WorkbookRow]:
    """Read the rows that have a mark or a comment."""
    with open_sheets(path, WORKBOOK_LIMITS) as sheets:
        rows = [row for sheet in sheets for row in _iter_sheet_rows(sheet)]
    if not any(row.key for row in rows):
        raise InputError(f"{path} is not a workbook from `pkteach course workbook`")
    return [row for row in rows if normalise_cell_text(row.mark) or row.comment]


def _iter_sheet_rows(sheet: Any) -> Iterator[WorkbookRow]:
    """Yield a sheet's rows, locating columns by heading so markers may add rows and columns."""
    required_headings = [
        normalise_text(heading)
        for heading in (KEY_HEADING, STUDENT_HEADING, MARK_HEADING, COMMENT_HEADING)
    ]
    column_indices = list[int]()
    for row_number, cells_by_column in iter_rows(sheet, WORKBOOK_LIMITS):
        values_by_column = {column: cell.value for column, cell in cells_by_column.items()}
        if column_indices:
            row_key_text, student_cell_value, mark, comment = map(
                values_by_column.get, column_indices
            )
            if (
                isinstance(mark, int | float)
                and "%" in cells_by_column[column_indices[2]].number_format
            ):
                mark = f"{mark:.0%}"
            yield WorkbookRow(
                f"sheet {sheet.title}, row {row_number} "
                f"({normalise_cell_text(student_cell_value) or 'no student'})",
                RowKey.parse(row_key_text),
                normalise_cell_text(student_cell_value),
                mark,
                normalise_cell_text(comment),
            )
            continue
        column_indices_by_heading = {
            normalise_text(normalise_cell_text(value)): column
            for column, value in reversed(values_by_column.items())  # the leftmost duplicate wins
        }
        if set(required_headings) <= set(column_indices_by_heading):
            column_indices = [column_indices_by_heading[heading] for heading in required_headings]
        elif set(required_headings[1:]) <= set(column_indices_by_heading) or any(
            map(RowKey.parse, values_by_column.values())
        ):
            raise InputError(
                f"the sheet {sheet.title} has lost one of its headings: "
                f"{STUDENT_HEADING}, {MARK_HEADING}, {COMMENT_HEADING} "
                f"or, in a hidden column, {KEY_HEADING}"
            )
