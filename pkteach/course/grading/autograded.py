"""The notebook that is stored under ``autograded``, which Formgrader shows to the marker."""

from typing import Any

import nbformat
from nbformat import NotebookNode

from pkteach.course.directory import read_json
from pkteach.course.feedback.sanitise import sanitise_markdown, sanitise_output, wrap_for_formgrader
from pkteach.course.grading.outputs import Output
from pkteach.course.master import Master
from pkteach.course.submissions.notebooks import join_text_lines
from pkteach.course.submissions.repair import Slot

STUDENT_VISIBLE_KEY = "pkteach_for_student"  # in a cell's metadata: its outputs hold no hidden test


def build_autograded_notebook(
    master: Master,
    slots: list[Slot],
    outputs_by_slot: list[list[Output]],
    student_visible_indices: set[int],
) -> NotebookNode:
    """Assemble a graded submission, sanitising everything that the student wrote.

    Args:
        master: The notebook that was set.
        slots: The repaired submission.
        outputs_by_slot: What to show under each of its cells.
        student_visible_indices: The indices of the cells whose outputs the student may see too.

    Returns:
        The notebook. It shows hidden tests and marking schemes, so it is not for students.
    """
    cells = []
    for slot_index, slot in enumerate(slots):
        cell_metadata = (
            {"nbgrader": slot.released.metadata.nbgrader} if slot.released and slot.name else {}
        )
        if slot_index in student_visible_indices:
            cell_metadata[STUDENT_VISIBLE_KEY] = True
        cell = (
            _build_code_cell(master, slot, outputs_by_slot[slot_index])
            if slot.cell.kind == "code"
            else _build_markdown_cell(master, slot)
        )
        cells.append(cell | {"id": f"cell-{slot_index + 1}", "metadata": cell_metadata})
    notebook: NotebookNode = nbformat.from_dict(
        {"cells": cells, "metadata": master.released.metadata, "nbformat": 4, "nbformat_minor": 5}
    )
    return notebook


def _build_code_cell(master: Master, slot: Slot, outputs: list[Output]) -> dict[str, Any]:
    # A key is long, and a marker needs only the verdict below it.
    contains_answer_key = "work.key(" in master.locked_sources.get(slot.name, "")
    return {
        "cell_type": "code",
        "source": slot.cell.source
        if contains_answer_key
        else master.locked_sources.get(slot.name, slot.cell.source),
        "outputs": list(map(sanitise_output, outputs)),
        "execution_count": None,
    }


def _build_markdown_cell(master: Master, slot: Slot) -> dict[str, Any]:
    if slot.released and slot.is_untouched:
        source = master.locked_sources.get(slot.name, slot.released.source)
        attachments = slot.released.get("attachments", {})
        return {"cell_type": "markdown", "source": source, "attachments": attachments}
    sanitised_html = sanitise_markdown(slot.cell.source, slot.cell.attachments)
    return {"cell_type": "markdown", "source": wrap_for_formgrader(sanitised_html)}


def read_graded_outputs(
    master: Master, student_id: str, *, for_student: bool
) -> dict[str, list[Output]]:
    """Read back what the marker sees under a student's code cells.

    Args:
        master: The notebook that was set.
        student_id: The ID of a student whose work has been graded.
        for_student: Whether to leave out the cells that could have seen a hidden test.

    Returns:
        The outputs of each cell, by its code.
    """
    return {
        join_text_lines(cell["source"]): cell["outputs"]
        for cell in read_json(master.get_step_path("autograded", student_id))["cells"]
        if cell["cell_type"] == "code"
        and (cell["metadata"].get(STUDENT_VISIBLE_KEY) or not for_student)
    }
