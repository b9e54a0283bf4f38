"""A student's stored submission, and its conversion to the cells that are run and shown."""

from dataclasses import dataclass, field
from typing import Self

from pkteach.course.grading.pictures import insert_pictures
from pkteach.course.master import Master, compute_digest
from pkteach.course.revisions import Stamp
from pkteach.course.submissions.identify import upgrade_cells
from pkteach.course.submissions.notebooks import read_cells
from pkteach.course.submissions.repair import Slot, repair_submission
from pkteach.course.submissions.side_files import read_side_files


@dataclass(frozen=True)
class Submission:
    """The files of one student for one notebook.

    Attributes:
        content: The notebook file, or None if it was not handed in.
        side_files: The result of ``read_side_files``.
    """

    content: bytes | None
    side_files: dict[str, bytes] = field(default_factory=dict)

    @classmethod
    def load(cls, master: Master, student: str) -> Self:
        """Read a student's files from ``submitted``."""
        return cls(read_submission(master, student), read_side_files(master, student))

    def compute_digests(self) -> dict[str, str]:
        """Hash the files, under the keys that a record stores them by."""
        file_names_and_contents = [
            name_or_content
            for file_name, file_bytes in self.side_files.items()
            for name_or_content in (file_name, file_bytes)
        ]
        return {
            "work": compute_digest(self.content or b""),
            "files": compute_digest(*file_names_and_contents) if file_names_and_contents else "",
        }


def read_submission(master: Master, student_id: str) -> bytes | None:
    """Read the student's notebook, or None. A directory's only notebook may have any name."""
    notebook_path = master.get_step_path("submitted", student_id)
    other_paths = [] if notebook_path.exists() else list(notebook_path.parent.glob("*.ipynb"))
    if (
        len(other_paths) == 1
        and len(list(master.get_step_path("release").parent.glob("*.ipynb"))) == 1
    ):
        notebook_path = other_paths[0]
    return notebook_path.read_bytes() if notebook_path.exists() else None


def read_slots(master: Master, student_id: str) -> list[Slot]:
    """Read a student's notebook as it is graded: upgraded, repaired, and with its pictures.

    Raises:
        UnreadableNotebookError: If the file is missing or is not a notebook.
    """
    submission = Submission.load(master, student_id)
    notebook_bytes = submission.content or b""
    upgraded_cells = upgrade_cells(master, read_cells(notebook_bytes), Stamp.parse(notebook_bytes))
    return insert_pictures(
        master, repair_submission(master, upgraded_cells)[0], submission.side_files
    )
