"""The instructor's version of a released notebook, against which submissions are compared."""

import hashlib
import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.api import Gradebook, MissingEntry

from pkteach.course.directory import Course
from pkteach.course.handout import is_referenced_in, is_written_in, list_support_files
from pkteach.course.revisions import (
    Revision,
    Stamp,
    compute_file_digest,
    load_file_digests,
    load_revisions,
    read_released_files,
)
from pkteach.course.submissions.notebooks import Cell, UnreadableNotebookError, read_cells
from pkteach.errors import InputError
from pkteach.questions.outline import Question, build_outline, get_grade_id, is_answer


def compute_digest(*parts: str | bytes) -> str:
    """Return a short hash of the strings or bytes in ``parts``, for change detection."""
    part_hashes = (
        hashlib.sha256(part if isinstance(part, bytes) else part.encode()).digest()
        for part in parts
    )
    return hashlib.sha256(b"".join(part_hashes)).hexdigest()[:20]


@dataclass
class Master:
    """One notebook of an assignment: its source, its release, and its locked cells' full text.

    Attributes:
        course: The course that it belongs to.
        assignment: The assignment's name.
        name: The notebook's name, without ``.ipynb``.
        source: The notebook with its solutions.
        released: The students' version.
        locked_sources: Each locked cell's text as of the release, hidden parts included, by ID.
    """

    course: Course
    assignment: str
    name: str
    source: NotebookNode
    released: NotebookNode
    locked_sources: dict[str, str]

    def get_step_path(self, step: str, student: str = ".", suffix: str = ".ipynb") -> Path:
        """Return this notebook's path for an nbgrader step, such as "submitted"."""
        return (
            self.course.get_step_directory(step, self.assignment, student) / f"{self.name}{suffix}"
        )

    @cached_property
    def questions(self) -> dict[str, Question]:
        """Each question by nbgrader's ID, in the notebook's order."""
        return build_outline(self.released, self.source)

    @cached_property
    def points(self) -> dict[str, float]:
        """Each question's full marks."""
        return {question_id: question.points for question_id, question in self.questions.items()}

    @cached_property
    def test_ids(self) -> list[str]:
        """The IDs of the autograded questions."""
        return [
            question_id
            for question_id, question in self.questions.items()
            if not question.is_manual
        ]

    def find_question_id(self, cell_index: int) -> str:
        """Return the ID of the question that contains a released cell, or "" if none does."""
        return self._question_ids_by_index.get(cell_index, "")

    @cached_property
    def _question_ids_by_index(self) -> dict[int, str]:
        questions = self.questions.values()
        return {i: question.name for question in questions for i in question.cell_indices} | {
            i: question.name for question in questions for i in question.trailing_indices
        }

    @cached_property
    def revisions(self) -> list[Revision]:
        """The releases of this notebook that students may hold. The last is the current one."""
        release_bytes = self.get_step_path("release").read_bytes()
        current_revision = Revision(Stamp.parse(release_bytes), read_cells(release_bytes))
        return [*load_revisions(self.course, self.assignment, self.name), current_revision]

    @cached_property
    def other_releases(self) -> dict[str, list[Cell]]:
        """The cells of the course's other released notebooks, by path under ``release``."""
        release_path, cells_by_notebook_path = self.get_step_path("release"), {}
        for notebook_path in sorted(release_path.parent.parent.glob("[!.]*/[!.]*.ipynb")):
            if notebook_path != release_path:
                with suppress(UnreadableNotebookError, FileNotFoundError):
                    cells_by_notebook_path[f"{notebook_path.parent.name}/{notebook_path.name}"] = (
                        read_cells(notebook_path.read_bytes())
                    )
        return cells_by_notebook_path

    @cached_property
    def released_files(self) -> dict[str, bytes]:
        """The support files that students get, by relative path."""
        return read_released_files(self.course, self.assignment)

    @cached_property
    def file_digests(self) -> dict[str, list[str]]:
        """The digest of every released version of each support file, by relative path."""
        digests_by_file = load_file_digests(self.course, self.assignment)
        for file_name, content in self.released_files.items():
            digests_by_file.setdefault(file_name, []).append(compute_file_digest(content))
        return digests_by_file

    @cached_property
    def test_files(self) -> dict[str, bytes]:
        """The files that the hidden tests need and students did not get, by relative path.

        A file that the answers write is left out: the tests must find the student's own.
        """
        source_directory = self.get_step_path("source").parent
        release_directory = self.get_step_path("release").parent
        test_code = "\n".join(self.locked_sources[test_id] for test_id in self.test_ids)
        answer_code = "\n".join(cell.source for cell in self.source.cells if is_answer(cell))
        return {
            str(support_file_path): (source_directory / support_file_path).read_bytes()
            for support_file_path in list_support_files(
                source_directory, self.course.directory.ignore
            )
            if support_file_path.suffix != ".ipynb"
            and is_referenced_in(test_code, support_file_path)
            and not is_written_in(answer_code, support_file_path)
            and not (release_directory / support_file_path).exists()
        }

    @cached_property
    def version(self) -> str:
        """A digest of all the instructor's inputs that a score depends on."""
        code_sources = [cell.source for cell in self.released.cells if cell.cell_type == "code"]
        return compute_digest(
            json.dumps([self.locked_sources, self.points, code_sources], sort_keys=True),
            *self.released_files.values(),
            *self.test_files.values(),
        )

    def find_released_index(self, cell: Cell) -> int | None:
        """Find the released cell that ``cell`` matches, and return its index or None.

        The match is by nbgrader's ID, then by Jupyter's ID, then by source text.
        """
        return next(
            (
                self._indices_by_key[cell_lookup_key]
                for cell_lookup_key in cell.list_keys()
                if cell_lookup_key in self._indices_by_key
            ),
            None,
        )

    def compute_similarity(self, cells: list[Cell]) -> float:
        """Return the proportion of the released cells that ``cells`` contains."""
        return len({self.find_released_index(cell) for cell in cells} - {None}) / len(
            self.released.cells
        )

    def matches_cells(self, cells: list[Cell]) -> bool:
        """Return whether ``cells`` are a copy of this notebook.

        Assignments share many IDs, such as "setup" and "text_3", but not those of their questions.
        """
        unknown_id_flags = [
            self.find_released_index(cell) is None for cell in cells if cell.grade_id
        ]
        return self.compute_similarity(cells) >= 0.25 and 2 * sum(unknown_id_flags) <= len(
            unknown_id_flags
        )

    @cached_property
    def _indices_by_key(self) -> dict[tuple[str, str], int]:
        keyed_indices = [
            (key, cell_index)
            for cell_index, cell in enumerate(self.released.cells)
            for key in [
                ("grade_id", get_grade_id(cell)),
                ("id", cell.get("id")),
                ("source", cell.source.strip()),
            ]
        ]
        key_counts = Counter(key for key, _ in keyed_indices)
        return {
            key: cell_index for key, cell_index in keyed_indices if key[1] and key_counts[key] == 1
        }


def load_masters(course: Course, gradebook: Gradebook, assignment: str) -> list[Master]:
    """Load each notebook of a released assignment.

    Args:
        course: The course.
        gradebook: Its open gradebook.
        assignment: The assignment's name.

    Returns:
        A master for each notebook that is to be submitted. A notebook without questions is reading
        material only.

    Raises:
        InputError: If the assignment has not been released, or a notebook is damaged.
    """
    try:
        db_notebooks = gradebook.find_assignment(assignment).notebooks
    except MissingEntry:
        db_notebooks = []
    if not db_notebooks or not course.get_step_directory("release", assignment).is_dir():
        raise InputError(
            f"{assignment!r} has not been released. Run `pkteach course release {assignment}`"
        )
    return [
        Master(
            course,
            assignment,
            notebook.name,
            read_notebook(
                course.get_step_directory("source", assignment) / f"{notebook.name}.ipynb"
            ),
            read_notebook(
                course.get_step_directory("release", assignment) / f"{notebook.name}.ipynb"
            ),
            {cell.name: cell.source for cell in notebook.source_cells if cell.locked},
        )
        for notebook in [
            db_notebook
            for db_notebook in db_notebooks
            if db_notebook.grade_cells or db_notebook.task_cells
        ]
        or db_notebooks
    ]


def read_notebook(path: Path) -> NotebookNode:
    """Read one of the instructor's notebooks, raising ``InputError`` if it is invalid."""
    try:
        notebook: NotebookNode = nbformat.read(path, 4)
    except (ValueError, nbformat.ValidationError) as error:
        raise InputError(f"{path} is not a valid notebook: {error}") from None
    return notebook
