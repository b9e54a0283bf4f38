"""The course directory, which extends nbgrader's layout, and atomic file writes."""

import json
import logging
import os
import re
import shutil
import sysconfig
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import nbformat
from nbgrader.api import Gradebook
from nbgrader.coursedir import CourseDirectory
from sqlalchemy import make_url
from traitlets.config import Config
from traitlets.config.loader import PyFileConfigLoader

from pkteach.errors import InputError
from pkteach.paths import get_source_directory
from pkteach.questions.key import set_course

CONFIG_FILENAME, GRADEBOOK_FILENAME = "nbgrader_config.py", "gradebook.db"
UNSUPPORTED_PATH_MESSAGE = (
    "nbgrader cannot keep its gradebook under a path with ? or a code such as %20 in it"
)


class Course:
    """The paths, settings and gradebook of one course.

    Attributes:
        directory: nbgrader's description of the course's directories.
        config: The settings in ``nbgrader_config.py``.
        root: The course directory.
    """

    def __init__(self, directory: CourseDirectory, config: Config) -> None:
        self.directory, self.config = directory, config
        self.root = Path(directory.root)

    @classmethod
    def open(cls, root: Path) -> Self:
        """Open the course whose directory is ``root``.

        Raises:
            InputError: If ``root`` has no ``nbgrader_config.py``, or that file fails to load.
        """
        if not (root / CONFIG_FILENAME).is_file():
            raise InputError(
                f"{root.resolve()} is not a course directory: it has no {CONFIG_FILENAME}. "
                "Change to the directory that `pkteach course init` created"
            )
        try:
            config = PyFileConfigLoader(CONFIG_FILENAME, str(root)).load_config()
        except Exception as error:
            raise InputError(f"{CONFIG_FILENAME} could not be loaded: {error}") from error
        config.CourseDirectory.setdefault("root", str(root.resolve()))
        return cls(CourseDirectory(config=config), config)

    def open_gradebook(self) -> Gradebook:
        """Open nbgrader's database. Use it in a ``with`` statement, which closes it.

        Raises:
            InputError: If the course's path would put the database outside the course directory.
        """
        if "db_url" not in self.config.CourseDirectory:
            _validate_gradebook_path(self.root)
        # nbgrader looks for alembic on PATH, which lacks it unless the environment is activated.
        scripts_directory = sysconfig.get_path("scripts")
        if scripts_directory not in os.get_exec_path():
            os.environ["PATH"] = os.pathsep.join([scripts_directory, *os.get_exec_path()])
        return Gradebook(self.directory.db_url, self.directory.course_id)

    def get_step_directory(
        self, nbgrader_step: str, assignment_name: str, student_id: str = "."
    ) -> Path:
        """Return an assignment's directory for an nbgrader step, such as "submitted"."""
        step_directory = getattr(self.directory, f"{nbgrader_step}_directory")
        return Path(self.directory.format_path(step_directory, student_id, assignment_name))

    def list_protected_paths(self) -> list[Path]:
        """List the paths that submitted code must not read, even under Python's library paths."""
        course_paths = [path for path in self.root.iterdir() if not _contains_site_packages(path)]
        return [*course_paths, get_source_directory() / "exercises"]


def _resolve_gradebook_path(course_root: Path) -> Path:
    """Return the database path that nbgrader opens for the course at ``course_root``.

    nbgrader puts the path into a URL unescaped, where ``?`` ends it and ``%20`` is a space.
    """
    return Path(make_url(f"sqlite:///{course_root / GRADEBOOK_FILENAME}").database or "")


def _validate_gradebook_path(root: Path) -> None:
    """Reject a ``root`` that Formgrader would misparse.

    A gradebook at the misparsed path is first copied into ``root``, so that the directory can be
    moved with its grades.
    """
    expected_path, resolved_path = root / GRADEBOOK_FILENAME, _resolve_gradebook_path(root)
    if resolved_path == expected_path:
        return
    if (
        resolved_path.is_file() and not expected_path.exists()
    ):  # format 1 stored it at the misparsed path
        write_atomically(expected_path, resolved_path.read_bytes())
    recovery_advice = f". Its grades are in {expected_path}" if expected_path.exists() else ""
    if resolved_path.is_file() and resolved_path.read_bytes() != expected_path.read_bytes():
        recovery_advice += (
            f". If you have marked at this path, first replace that file with {resolved_path}"
        )
    raise InputError(f"{UNSUPPORTED_PATH_MESSAGE}. Rename or move {root}{recovery_advice}")


def _contains_site_packages(directory: Path) -> bool:
    return Path(sysconfig.get_path("purelib")).is_relative_to(directory)


def create_course(root: Path, course_id: str | None = None) -> Course:
    """Create a course directory with the bundled assignments, overwriting nothing.

    Args:
        root: The directory, which need not exist.
        course_id: The ID that seeds students' personal numbers. By default a new one is generated.

    Returns:
        The course, with an empty gradebook.

    Raises:
        InputError: If ``root`` already contains a course or is a path that nbgrader misparses, or
            ``course_id`` has characters other than letters, digits, ``-`` and ``_``.
    """
    course_id = course_id or f"{_make_slug(root.resolve().name)}-{uuid.uuid4().hex[:6]}"
    if course_id != _make_slug(course_id):
        raise InputError(f"the course ID {course_id!r} may contain only letters, digits, - and _")
    if _resolve_gradebook_path(root.resolve()) != root.resolve() / GRADEBOOK_FILENAME:
        raise InputError(
            f"{UNSUPPORTED_PATH_MESSAGE}. Choose another directory than {root.resolve()}"
        )
    for reserved_name in (CONFIG_FILENAME, "source", GRADEBOOK_FILENAME):
        if (root / reserved_name).exists():
            raise InputError(f"{root} already holds {reserved_name}. Choose another directory")
    exercises_directory = get_source_directory() / "exercises"
    shutil.copytree(
        exercises_directory / "source", root / "source", ignore=shutil.ignore_patterns(".*")
    )
    for notebook_path in root.glob("source/*/*.ipynb"):
        notebook = nbformat.read(notebook_path, 4)
        set_course(notebook, course_id)
        nbformat.write(notebook, notebook_path)
    config_text = (
        (exercises_directory / CONFIG_FILENAME)
        .read_text("utf-8")
        .replace('"self-study"', f'"{course_id}"')
    )
    write_atomically(root / CONFIG_FILENAME, config_text.encode())
    course = Course.open(root)
    course.open_gradebook().close()
    return course


def _make_slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-") or "course"


def create_silent_logger() -> logging.Logger:
    """Create a silent logger for nbgrader's classes, whose errors pkteach reports itself."""
    return logging.Logger("nbgrader", logging.CRITICAL)


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path to write, and then rename it to ``path``.

    A killed process leaves the old file or the new one, never a partial file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.part")
    yield temporary_path
    temporary_path.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    """Write ``content`` to ``path`` atomically."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, value: Any) -> None:
    """Write ``value`` to ``path`` as JSON, atomically."""
    write_atomically(path, json.dumps(value).encode())


def read_json(path: Path) -> dict[str, Any]:
    """Read a JSON record, or return an empty dict if ``path`` does not exist."""
    return json.loads(path.read_bytes()) if path.exists() else {}
