"""What a release writes into a notebook: its course and name, its answers' forms, and its stamp."""

import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path

import nbformat
from nbformat import NotebookNode
from nbgrader.utils import compute_checksum

from pkteach.course.directory import Course, write_atomically
from pkteach.course.master import compute_digest, read_notebook
from pkteach.course.revisions import STAMP_KEY, Stamp, load_revisions, record_release
from pkteach.questions.bundled import ASSIGNMENT_NAMES
from pkteach.questions.key import AnswerKey, find_setup_cells, parse_identity, set_course


def prepare_source(course: Course, assignment: str) -> list[str]:
    """Record the current release, and write the course's ID and ``assignment`` into the source.

    Personal numbers derive from both, so values that this course has already released are kept.

    Args:
        course: The course.
        assignment: The name of a directory under ``source``.

    Returns:
        A message for each notebook that was changed.
    """
    with course.open_gradebook() as gradebook:
        if any(
            db_assignment.name == assignment and db_assignment.notebooks
            for db_assignment in gradebook.assignments
        ):
            record_release(course, assignment)
    course_id, update_messages = course.directory.course_id, []
    for notebook_path in sorted(
        course.get_step_directory("source", assignment).glob("[!.]*.ipynb")
    ):
        notebook = read_notebook(notebook_path)
        original_identity = _parse_notebook_identity(notebook)
        if original_identity not in _list_released_identities(
            course, assignment, notebook_path.stem
        ):
            set_course(notebook, course_id, assignment)
        if _parse_notebook_identity(notebook) != original_identity:
            write_atomically(notebook_path, nbformat.writes(notebook).encode())
            update_messages.append(
                f"Updated {notebook_path.name}: its numbers now come from the course {course_id} "
                f"and the name {assignment}."
            )
    return update_messages


def _parse_notebook_identity(notebook: NotebookNode) -> dict[str, str]:
    return parse_identity("".join(cell.source for cell in find_setup_cells(notebook)))


def _list_released_identities(
    course: Course, assignment: str, notebook_name: str
) -> list[dict[str, str]]:
    return [
        parse_identity(cell.source)
        for revision in load_revisions(course, assignment, notebook_name)[-1:]
        if not revision.stamp or revision.stamp.course == course.directory.course_id
        for cell in revision.cells
        if cell.grade_id == "setup"
    ]


def stamp_notebook(course: Course, assignment: str, name: str, released: NotebookNode) -> None:
    """Add the answers' forms and the stamp to ``released``, the students' notebook ``name``."""
    # A bundled assignment's checks have the keys themselves.
    if assignment not in ASSIGNMENT_NAMES and (setup_cells := find_setup_cells(released)):
        source_directory = course.get_step_directory("source", assignment)
        with tempfile.TemporaryDirectory() as directory:  # the set-up cell may write files
            shutil.copytree(source_directory, directory, dirs_exist_ok=True)
            answer_key = AnswerKey(
                read_notebook(source_directory / f"{name}.ipynb"), Path(directory)
            )
        # An assignment statement also runs in a student's older install of pkteach.
        answer_forms_statement = f"\nwork.answer_forms = {answer_key.answer_forms!r}"
        # nbgrader's commands can load the configuration, and so run a preprocessor, twice.
        if answer_key.answer_forms and not setup_cells[0].source.endswith(answer_forms_statement):
            setup_cells[0].source += answer_forms_statement
            setup_cells[0].metadata.nbgrader.checksum = compute_checksum(setup_cells[0])
    revision_digest = compute_digest(*(cell.source for cell in released.cells))
    stamp = Stamp(course.directory.course_id, assignment, name, revision_digest)
    released.metadata[STAMP_KEY] = asdict(stamp)
