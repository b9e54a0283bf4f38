"""Generation of the students' version of an assignment, through nbgrader."""

import copy
import itertools
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from nbformat import NotebookNode
from nbgrader import preprocessors
from nbgrader.converters import BaseConverter, GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from traitlets.config import Config

from pkteach.course.directory import GRADEBOOK_FILENAME, Course, create_silent_logger
from pkteach.course.grading.blank import check_blank_notebook
from pkteach.course.grading.grader import Grader
from pkteach.course.handout import SolutionIndex, get_withholding_reason, list_support_files
from pkteach.course.locking import lock_assignment
from pkteach.course.master import Master, load_masters, read_notebook
from pkteach.course.revisions import record_release
from pkteach.course.sandbox.launcher import Sandbox, SandboxUnavailableError
from pkteach.course.stamping import prepare_source, stamp_notebook
from pkteach.errors import InputError
from pkteach.questions.outline import get_grade_id

MARKER_PATTERN = re.compile(r"(?im)^\s*[#=]+\s*begin[\s_]*(solution|hidden|mark).*")
RELEASE_EXTENSION = "pkteach.course.extension.Release"
Resources = dict[str, Any]


def release_assignment(
    course: Course, assignment: str, *, report: Callable[[str], object] = print
) -> list[Master]:
    """Write an assignment to ``release``, and verify its tests.

    The model answers must earn every autograded point, and the blank notebook none.

    Args:
        course: The course.
        assignment: The name of a directory under ``source``.
        report: A callback that receives a message for each file, with the reason if withheld.

    Returns:
        The assignment's notebooks.

    Raises:
        InputError: If the source is invalid. The previous release is then unchanged.
    """
    source_root = course.root / course.directory.source_directory
    assignment_names = sorted({path.parent.name for path in source_root.glob("[!.]*/*.ipynb")})
    if assignment not in assignment_names:
        raise InputError(
            f"there is no assignment {assignment!r}. Choose from: {', '.join(assignment_names)}"
        )
    with lock_assignment(course, assignment):
        for preparation_message in prepare_source(course, assignment):
            report(preparation_message)
        paths_to_release, reasons_by_withheld_path = partition_source_files(course, assignment)
        for path, withholding_reason in reasons_by_withheld_path.items():
            report(f"Not released: {path} {withholding_reason}.")
        with _restore_release_on_failure(course, assignment):
            with _open_trial_course(course) as trial_course:
                _verify_tests(
                    course, _generate_assignment(trial_course, assignment, paths_to_release)
                )
            masters = _generate_assignment(course, assignment, paths_to_release)
        record_release(course, assignment)
    for path in paths_to_release:
        report(f"Released: {path}")
    return masters


def partition_source_files(
    course: Course, assignment: str
) -> tuple[list[PurePath], dict[PurePath, str]]:
    """Partition the files in an assignment's source directory into released and withheld.

    Args:
        course: The course.
        assignment: The name of a directory under ``source``.

    Returns:
        The paths to release, notebooks included, and the reason for each withheld path.

    Raises:
        InputError: If a notebook's solutions cannot be separated from the rest of it.
    """
    source_directory = course.get_step_directory("source", assignment)
    notebooks = {
        path.name: read_notebook(path) for path in sorted(source_directory.glob("[!.]*.ipynb"))
    }
    originals_by_copy = _find_backup_copies(notebooks)
    notebooks = {
        name: notebook for name, notebook in notebooks.items() if name not in originals_by_copy
    }
    # A notebook with none of nbgrader's cells would be released unchanged, like a support file.
    gradable_notebooks = {
        name: notebook
        for name, notebook in notebooks.items()
        if any(map(get_grade_id, notebook.cells))
    } or notebooks
    solution_index = SolutionIndex.from_notebooks(
        {
            name: (notebook, _clear_solutions(source_directory / name, notebook, course.config))
            for name, notebook in gradable_notebooks.items()
        }
    )
    support_paths = list_support_files(source_directory, course.directory.ignore)
    support_paths += [PurePath(name) for name in notebooks if name not in gradable_notebooks]
    reasons_by_withheld_path = {
        path: withholding_reason
        for path in support_paths
        if (withholding_reason := get_withholding_reason(source_directory, path, solution_index))
    }
    reasons_by_withheld_path |= {
        PurePath(name): f"is a copy of {original_name}"
        for name, original_name in originals_by_copy.items()
    }
    return [
        *map(PurePath, gradable_notebooks),
        *(path for path in support_paths if path not in reasons_by_withheld_path),
    ], reasons_by_withheld_path


def _find_backup_copies(notebooks_by_name: dict[str, NotebookNode]) -> dict[str, str]:
    """Map each backup, such as ``quiz-Copy1.ipynb``, to its original. No student submits one."""
    cells_by_notebook = {
        notebook_name: {
            (get_grade_id(cell), cell.source) for cell in notebook.cells if get_grade_id(cell)
        }
        for notebook_name, notebook in notebooks_by_name.items()
    }
    return {
        notebook_name: original_name
        for notebook_name, original_name in itertools.permutations(notebooks_by_name, 2)
        if PurePath(original_name).stem in PurePath(notebook_name).stem
        and 2 * len(cells_by_notebook[notebook_name] & cells_by_notebook[original_name])
        > len(cells_by_notebook[notebook_name])
    }


class ClearSolutionArtifacts(preprocessors.NbGraderPreprocessor):  # type: ignore[misc]
    """Preprocessor for what nbgrader leaves of a solution: attached images and widget state."""

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        """Remove the widget state and the unreferenced attachments from ``nb``."""
        nb.metadata.pop("widgets", None)
        for cell in nb.cells:
            for attachment_name in list(cell.get("attachments", {})):
                if attachment_name not in unquote(cell.source):
                    del cell.attachments[attachment_name]
        return nb, resources


class FinaliseNotebook(ClearSolutionArtifacts):
    """The last preprocessor of a release, which also stamps the notebook."""

    @property
    def course(self) -> Course:
        """The course of the converter that runs this preprocessor."""
        return Course(self.parent.parent.coursedir, self.config)

    def preprocess(self, nb: NotebookNode, resources: Resources) -> tuple[NotebookNode, Resources]:
        """Stamp ``nb``, and clear its solution artifacts."""
        nbgrader_ids = resources["nbgrader"]
        stamp_notebook(self.course, nbgrader_ids["assignment"], nbgrader_ids["notebook"], nb)
        return super().preprocess(nb, resources)


CLEARING_PREPROCESSORS = [
    preprocessors.ClearSolutions,
    preprocessors.ClearOutput,
    preprocessors.ClearHiddenTests,
    preprocessors.ClearMarkScheme,
    ClearSolutionArtifacts,
]


def _clear_solutions(
    notebook_path: Path, source_notebook: NotebookNode, config: Config
) -> NotebookNode:
    """Return a copy of ``source_notebook`` without solutions, hidden tests or marking schemes.

    A misspelt marker, which nbgrader would ignore, raises ``InputError``.
    """
    cleared_notebook = copy.deepcopy(source_notebook)
    try:
        for preprocessor_class in CLEARING_PREPROCESSORS:
            cleared_notebook, _ = preprocessor_class(
                config=config, log=create_silent_logger()
            ).preprocess(cleared_notebook, {"nbgrader": {}})
    except (RuntimeError, ValueError) as error:
        raise InputError(f"{notebook_path} was not released: {error}") from None
    for cell in cleared_notebook.cells:
        if unknown_marker_match := MARKER_PATTERN.search(cell.source):
            raise InputError(
                f"{notebook_path}: nbgrader does not know the marker {unknown_marker_match[0]!r}. "
                "Write BEGIN SOLUTION, BEGIN HIDDEN TESTS or BEGIN MARK SCHEME"
            )
    return cleared_notebook


def _verify_tests(course: Course, masters: list[Master], *, use_sandbox: bool = True) -> None:
    try:
        with Sandbox(
            course.list_protected_paths(), config=course.config, enabled=use_sandbox
        ) as sandbox:
            for master in masters:
                check_blank_notebook(Grader(master, sandbox))
    except SandboxUnavailableError:  # the instructor's code needs no confinement
        _verify_tests(course, masters, use_sandbox=False)


@contextmanager
def _open_trial_course(course: Course) -> Iterator[Course]:
    """Yield ``course`` with a temporary copy of its gradebook, in which nbgrader stores tests."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        if (course.root / GRADEBOOK_FILENAME).exists():
            shutil.copy(course.root / GRADEBOOK_FILENAME, directory)
        config = copy.deepcopy(course.config)
        config.CourseDirectory.db_url = f"sqlite:///{Path(directory, GRADEBOOK_FILENAME)}"
        yield Course(CourseDirectory(config=config), config)


@contextmanager
def _restore_release_on_failure(course: Course, assignment: str) -> Iterator[None]:
    """Restore the previous release, and discard the new one, if the ``with`` block raises."""
    release_directory = course.get_step_directory("release", assignment)
    backup_directory = release_directory.with_name(f".{assignment}.previous")
    if release_directory.exists() and not backup_directory.exists():
        release_directory.rename(backup_directory)
    try:
        yield
    except BaseException:
        shutil.rmtree(release_directory, ignore_errors=True)
        if backup_directory.exists():
            backup_directory.rename(release_directory)
        raise
    shutil.rmtree(backup_directory, ignore_errors=True)


class _SelectedFilesConverter(BaseConverter):  # type: ignore[misc]
    """Converter of ``selected_paths`` only.

    nbgrader would take every file, and would interpret a path as a glob pattern.
    """

    selected_paths: list[PurePath]

    def init_notebooks(self) -> None:
        source_directory = self._format_source(self.coursedir.assignment_id, ".")
        notebook_names = [str(path) for path in self.selected_paths if path.suffix == ".ipynb"]
        # nbgrader matches these against a pattern with "./" in it, which a Path would drop.
        self.assignments = {
            source_directory: [
                f"{source_directory}{os.sep}{notebook_name}" for notebook_name in notebook_names
            ]
        }

    def init_assignment(self, assignment_id: str, student_id: str) -> None:
        source_directory = self._format_source(assignment_id, student_id)
        release_directory = self._format_dest(assignment_id, student_id)
        for path in self.selected_paths:
            if path.suffix != ".ipynb":
                Path(release_directory, path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(Path(source_directory, path), Path(release_directory, path))


class _GenerateSelectedFiles(GenerateAssignment, _SelectedFilesConverter):  # type: ignore[misc]
    """``nbgrader generate_assignment``, restricted to ``selected_paths``."""


class _ExceptionRecorder(logging.Handler):
    """Log handler that records the exception being handled.

    nbgrader logs an exception as it handles it, and then raises another that does not name it.
    """

    def __init__(self) -> None:
        super().__init__()
        self.causes: list[BaseException] = []

    def emit(self, record: logging.LogRecord) -> None:
        if active_exception := sys.exception():
            self.causes.append(active_exception)


def _generate_assignment(
    course: Course, assignment: str, selected_paths: list[PurePath]
) -> list[Master]:
    logger, exception_recorder = create_silent_logger(), _ExceptionRecorder()
    logger.setLevel(logging.ERROR)
    logger.addHandler(exception_recorder)
    course.directory.assignment_id = assignment
    converter = _GenerateSelectedFiles(
        course.directory, config=course.config, log=logger, force=True
    )
    converter.selected_paths = selected_paths
    converter.preprocessors = [
        *(
            preprocessor
            for preprocessor in converter.preprocessors
            if preprocessor != RELEASE_EXTENSION
        ),
        FinaliseNotebook,
    ]
    try:
        converter.start()
    except NbGraderException as error:
        first_exception = [*exception_recorder.causes, error][0]
        raise InputError(f"{assignment} was not released: {first_exception}") from first_exception
    with course.open_gradebook() as gradebook:
        return load_masters(course, gradebook, assignment)
