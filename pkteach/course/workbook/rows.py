"""The row format that the writer and the reader of a marking workbook share."""

import json
import re
from dataclasses import dataclass
from typing import Self

from pkteach.course.grading.grade_status import GradeStatus
from pkteach.course.master import Master, compute_digest

STUDENT_HEADING, MARK_HEADING, COMMENT_HEADING, KEY_HEADING = "Student", "Mark", "Comment", "Key"
MAX_CELL_CHARACTERS = 32_767
INVALID_XML_PATTERN = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class RowKey:
    """The identity and initial values of a row, in a hidden column so that sheets can be renamed.

    Attributes:
        course: The course's ID.
        assignment: The assignment's name.
        notebook: The notebook's name.
        question: nbgrader's ID of the question.
        student: The student's ID.
        answer_digest: The digest of the answer.
        points: What the mark is out of.
        mark: The mark that the row was written with, if any.
        comment_digest: The digest of the comment that the row was written with.

    Examples:
        >>> key = RowKey("pk101", "quiz", "quiz", "why", "s1", "5f3a", 3, None, hash_comment(""))
        >>> RowKey.parse(str(key)) == key
        True
    """

    course: str
    assignment: str
    notebook: str
    question: str
    student: str
    answer_digest: str
    points: float
    mark: float | None
    comment_digest: str

    def __str__(self) -> str:
        return json.dumps([*vars(self).values()])

    @classmethod
    def parse(cls, text: object) -> Self | None:
        """Parse the key in a cell, or return ``None`` if the cell contains anything else."""
        try:
            row_key = cls(*json.loads(str(text)))
        except (ValueError, TypeError):
            return None
        return (
            row_key
            if all(isinstance(field_value, str) for field_value in [*vars(row_key).values()][:6])
            else None
        )

    @classmethod
    def from_status(cls, master: Master, question: str, status: GradeStatus) -> Self:
        """Build the key for a graded answer's current state. The mark excludes extra credit."""
        grade, mark = status.grades[master.name][question], status.scores[master.name][question]
        if mark is not None and grade.extra_credit:
            mark = grade.auto_score if grade.manual_score is None else grade.manual_score
        return cls(
            master.course.directory.course_id,
            master.assignment,
            master.name,
            question,
            status.student,
            status.records[master.name]["answers"].get(question, ""),
            master.points[question],
            mark,
            hash_comment(status.comments[master.name].get(question)),
        )


def normalise_cell_text(value: object) -> str:
    r"""Return ``value`` as the text that a spreadsheet cell preserves.

    Examples:
        >>> normalise_cell_text(" one\r\ntwo\x00 "), normalise_cell_text(None)
        ('one\ntwo', '')
    """
    text = "" if value is None else str(value).replace("_x000D_", "")  # Excel's carriage return
    return INVALID_XML_PATTERN.sub("", text).strip()[:MAX_CELL_CHARACTERS]


def hash_comment(comment: object) -> str:
    """Hash a comment, ignoring whitespace, which spreadsheet programs may change."""
    return compute_digest(*normalise_cell_text(comment).split())
