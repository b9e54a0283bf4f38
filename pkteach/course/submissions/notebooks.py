"""Parsing of a student's file, which is untrusted and may not be a notebook."""

import json
from dataclasses import dataclass
from typing import Any

MAX_NOTEBOOK_BYTES, MAX_CELLS, MAX_SOURCE_LENGTH = 100_000_000, 1_000, 2_000_000


class UnreadableNotebookError(Exception):
    """A file cannot be graded at all. The message gives the reason."""


@dataclass(frozen=True)
class Cell:
    """The fields that are read from a submitted cell. Its tags and other metadata are ignored.

    Attributes:
        kind: "code", "markdown" or "raw".
        source: Its text.
        id: Jupyter's ID of the cell, or "".
        grade_id: nbgrader's ID of the cell, or "".
        outputs: The saved outputs, unvalidated.
        attachments: The attached images, unvalidated.
        was_run: Whether the student ran it, so that its outputs are what they saw.
    """

    kind: str
    source: str
    id: str
    grade_id: str
    outputs: Any = None
    attachments: Any = None
    was_run: bool = False

    def list_keys(self) -> list[tuple[str, str]]:
        """List the non-empty fields that can identify the cell, the most reliable first."""
        cell_lookup_keys = [
            ("grade_id", self.grade_id),
            ("id", self.id),
            ("source", self.source.strip()),
        ]
        return [field_and_value for field_and_value in cell_lookup_keys if field_and_value[1]]


def read_cells(content: bytes) -> list[Cell]:
    """Read the cells of a notebook, whichever program saved it and whatever kernel it names.

    Args:
        content: The whole file.

    Returns:
        Its cells, in order.

    Raises:
        UnreadableNotebookError: If ``content`` is not a notebook, or exceeds a size limit.

    Examples:
        >>> read_cells(b'{"cells": [{"cell_type": "code", "source": ["k = ", "1"]}]}')[0].source
        'k = 1'
    """
    if len(content) > MAX_NOTEBOOK_BYTES:
        raise UnreadableNotebookError(f"the file is over {MAX_NOTEBOOK_BYTES // 10**6} MB")
    try:
        cells = [_parse_cell(cell) for cell in json.loads(content)["cells"]]
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise UnreadableNotebookError("the file is not a Jupyter notebook, or is damaged") from None
    if len(cells) > MAX_CELLS or sum(len(cell.source) for cell in cells) > MAX_SOURCE_LENGTH:
        raise UnreadableNotebookError(
            f"it has over {MAX_CELLS:,} cells, or {MAX_SOURCE_LENGTH:,} characters of source"
        )
    return cells


def _parse_cell(cell: dict[str, Any]) -> Cell:
    nbgrader_metadata = (cell.get("metadata") or {}).get("nbgrader") or {}
    return Cell(
        kind=cell["cell_type"],
        source=join_text_lines(cell["source"]),
        id=str(cell.get("id", "")),
        grade_id=str(nbgrader_metadata.get("grade_id", "")),
        outputs=cell.get("outputs"),
        attachments=cell.get("attachments"),
        was_run=bool(cell.get("execution_count") or cell.get("outputs")),
    )


def join_text_lines(lines: str | list[str]) -> str:
    """Join a string or a list of lines, replacing surrogates, which UTF-8 cannot encode."""
    text = lines if isinstance(lines, str) else "".join(lines)
    return text.encode(errors="replace").decode()
