"""The assignments that come with pkteach, whose keys let a released notebook check itself.

A question that is replaced moves, under its old name, to a notebook in ``exercises/retired``, so
that copies which were released with it give the same verdicts as before.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pkteach.errors import validate_choice
from pkteach.paths import get_source_directory

ASSIGNMENT_NAMES = ("moments", "simulation", "selection", "boundary", "schedules", "case_study")


def read_source_notebook(name: str) -> dict[str, Any]:
    """Read a bundled assignment, with its solutions and keys.

    Args:
        name: One of ``ASSIGNMENT_NAMES``.

    Returns:
        The notebook's JSON.

    Raises:
        InputError: If there is no such assignment.

    Examples:
        >>> read_source_notebook("moments")["cells"][1]["id"]
        'student_id'
    """
    name = validate_choice("the assignment", name, ASSIGNMENT_NAMES)
    return _read_notebook(f"source/{name}/{name}.ipynb")


def iter_editions(name: str) -> Iterator[dict[str, Any]]:
    """Yield an assignment's source notebook, then the notebook of its retired questions.

    Nothing is yielded for a private assignment, or in the grader's sandbox, which hides the files.
    """
    if name in ASSIGNMENT_NAMES:
        with suppress(OSError):
            yield read_source_notebook(name)
            yield _read_notebook(f"retired/{name}.ipynb")


def _read_notebook(path_in_exercises: str) -> dict[str, Any]:
    notebook: dict[str, Any] = json.loads(
        (get_source_directory() / "exercises" / path_in_exercises).read_bytes()
    )
    return notebook
