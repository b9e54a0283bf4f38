"""The names that Canvas and Moodle give to submitted files, and expect on feedback files."""

import re
from dataclasses import dataclass
from pathlib import PurePath

CANVAS, MOODLE = "Canvas", "Moodle"
CANVAS_PATTERN = re.compile(
    r"(?P<name>.*?)(?P<late>_(?i:late))?_(?P<user>\d+)_(?P<number>\d+)_(.+)"
)
CANVAS_ANONYMOUS_PATTERN = re.compile(
    r"(?P<late>LATE_)?anon_(?P<user>[A-Za-z0-9]+)_(?P<number>\d+)_(.+)"
)
# Moodle gives no number to the group of those who are in no group.
MOODLE_PATTERN = re.compile(r"(?P<name>.+?)(?:_(?P<user>\d+))?_assignsubmission_[a-z]+_?(.*)")


@dataclass(frozen=True)
class LmsName:
    """The fields that an LMS encodes in the name of a submitted file.

    Attributes:
        lms: ``CANVAS`` or ``MOODLE``.
        name: The sender's name, or their group's. It is empty if Canvas hides it.
        user: Canvas's user number, or Moodle's participant number in this assignment.
        file: The name that the student gave the file.
        attachment: Canvas's attachment number, which increases with each upload, or else 0.
        late: Whether Canvas counted the work as late when the download was made.
    """

    lms: str
    name: str
    user: str
    file: str
    attachment: int = 0
    late: bool = False

    def format_feedback_name(self, notebook_name: str, suffix: str) -> str:
        """Format the file name by which the LMS routes a file in an uploaded zip to this sender.

        Args:
            notebook_name: The name of the notebook that the feedback is on.
            suffix: The file extension, with its dot.

        Examples:
            >>> lms_name = parse_lms_name(PurePath("one_LATE_7_90_mine.ipynb"))
            >>> lms_name.format_feedback_name("quiz", ".ipynb")
            'one_7_90_feedback-quiz.ipynb'
        """
        # Both systems find their numbers by splitting the name at its underscores.
        sender_name, feedback_file_name = (
            self.name.replace("_", ""),
            f"feedback-{notebook_name.replace('_', '-')}{suffix}",
        )
        if self.lms == MOODLE:
            return f"{sender_name}_{self.user}_assignsubmission_file_{feedback_file_name}"
        if sender_name.isdecimal():
            sender_name = f"student{sender_name}"
        return f"{sender_name or 'anon'}_{self.user}_{self.attachment}_{feedback_file_name}"


def parse_lms_name(path: PurePath) -> LmsName | None:
    """Parse the name of a file in an LMS's download.

    Args:
        path: The file's path in the download.

    Returns:
        The parsed fields, or ``None`` if the name has neither LMS's format.

    Examples:
        >>> match = parse_lms_name(PurePath("Student One_55_assignsubmission_file/quiz.ipynb"))
        >>> match.lms, match.name, match.user, match.file
        ('Moodle', 'Student One', '55', 'quiz.ipynb')
    """
    for path_component in path.parts:  # the outermost name is the LMS's; the student chose the rest
        if match := MOODLE_PATTERN.fullmatch(path_component):
            original_file_name = match[3] if path_component == path.name else path.name
            return LmsName(MOODLE, match["name"], match["user"] or "", original_file_name)
    if match := CANVAS_ANONYMOUS_PATTERN.fullmatch(path.name) or CANVAS_PATTERN.fullmatch(
        path.name
    ):
        sender_name, original_file_name = match.groupdict().get("name", ""), match.groups()[-1]
        return LmsName(
            CANVAS,
            sender_name,
            match["user"],
            original_file_name,
            int(match["number"]),
            bool(match["late"]),
        )
    return None
