"""The stamp in a released notebook, and the history of an assignment's releases.

A student may hold any earlier revision. The history tells the instructor's edits from theirs.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from pkteach.course.directory import Course, read_json, write_json
from pkteach.course.submissions.notebooks import Cell, UnreadableNotebookError, read_cells

STAMP_KEY = "pkteach"  # in a notebook's metadata


@dataclass(frozen=True)
class Stamp:
    """The identity of a released notebook. The field names are stored keys.

    Attributes:
        course: The course's ID.
        assignment: The assignment's name.
        notebook: The notebook's name, without ``.ipynb``.
        revision: A digest of the released cells' text.
    """

    course: str
    assignment: str
    notebook: str
    revision: str

    @classmethod
    def parse(cls, content: bytes) -> Self | None:
        """Parse the stamp in a notebook file, or return None if it is missing or malformed."""
        with suppress(ValueError, TypeError, KeyError, RecursionError):
            stamp_fields = json.loads(content)["metadata"][STAMP_KEY]
            return cls(*(str(stamp_fields[field_name])[:200] for field_name in cls.__match_args__))
        return None


@dataclass(frozen=True)
class Revision:
    """One release of a notebook. ``stamp`` is None if it was released before format 3."""

    stamp: Stamp | None
    cells: list[Cell]


def compute_file_digest(content: bytes) -> str:
    """Hash a support file, ignoring its line endings, which editors and Git convert."""
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def read_released_files(course: Course, assignment: str) -> dict[str, bytes]:
    """Read the released files other than notebooks, by relative POSIX path, in sorted order."""
    directory = course.get_step_directory("release", assignment)
    return {
        path.relative_to(directory).as_posix(): path.read_bytes()
        for path in sorted(directory.rglob("[!.]*"))
        if path.is_file() and path.suffix != ".ipynb"
    }


def record_release(course: Course, assignment: str) -> None:
    """Add the content of the assignment's ``release`` directory to its history."""
    release_history = _read_history(course, assignment)
    for notebook_path in course.get_step_directory("release", assignment).glob("[!.]*.ipynb"):
        with suppress(UnreadableNotebookError):  # a damaged release is about to be replaced
            stamp = Stamp.parse(content := notebook_path.read_bytes())
            cell_records = [
                [cell.kind, cell.source, cell.id, cell.grade_id] for cell in read_cells(content)
            ]
            revision_record = {"stamp": stamp and asdict(stamp), "cells": cell_records}
            if revision_record not in (
                revision_records := release_history["notebooks"].setdefault(notebook_path.stem, [])
            ):
                revision_records.append(revision_record)
    for file_name, content in read_released_files(course, assignment).items():
        file_version_digests = {
            *release_history["files"].get(file_name, []),
            compute_file_digest(content),
        }
        release_history["files"][file_name] = sorted(file_version_digests)
    write_json(_get_history_path(course, assignment), release_history)


def load_revisions(course: Course, assignment: str, notebook_name: str) -> list[Revision]:
    """Load the recorded revisions of a notebook, oldest first."""
    return [
        Revision(
            revision_record["stamp"] and Stamp(**revision_record["stamp"]),
            [Cell(*cell_fields) for cell_fields in revision_record["cells"]],
        )
        for revision_record in _read_history(course, assignment)["notebooks"].get(notebook_name, [])
    ]


def load_file_digests(course: Course, assignment: str) -> dict[str, list[str]]:
    """Load the digest of each recorded version of each released file, by relative path."""
    return dict(_read_history(course, assignment)["files"])


def _read_history(course: Course, assignment: str) -> dict[str, Any]:
    return read_json(_get_history_path(course, assignment)) or {"notebooks": {}, "files": {}}


def _get_history_path(course: Course, assignment: str) -> Path:
    return course.root / "records" / f"{assignment}.releases.json"
