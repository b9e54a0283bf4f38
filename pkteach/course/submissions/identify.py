"""Identification of the notebook that a submission is a copy of, and of its revision."""

from dataclasses import replace

from nbgrader.utils import is_locked, is_solution

from pkteach.course.master import Master
from pkteach.course.revisions import Stamp
from pkteach.course.submissions.notebooks import Cell


def describe_mismatch(master: Master, cells: list[Cell], stamp: Stamp | None) -> str | None:
    """Return why a submission is not a copy of ``master``, or None if it is one.

    Cell IDs cannot tell an assignment from one that was copied from it. So unless the stamp names
    ``master``, the cells' text is compared with that of the course's other notebooks.
    """
    if not stamp or has_other_name(master, stamp):
        master_count = max(
            _count_shared_cells(cells, revision.cells) for revision in master.revisions
        )
        other_counts = {
            notebook_path: _count_shared_cells(cells, other_notebook_cells)
            for notebook_path, other_notebook_cells in master.other_releases.items()
        }
        if max(other_counts.values(), default=0) > master_count and master.matches_cells(cells):
            closest_notebook_path = max(other_counts, key=other_counts.__getitem__)
            return f"the notebook is a copy of {closest_notebook_path}, not of {master.name}.ipynb"
    if not master.matches_cells(cells):
        return f"the notebook has too few of the cells of {master.name}.ipynb to be it"
    return None


def _count_shared_cells(cells: list[Cell], other_cells: list[Cell]) -> int:
    return len(
        {cell.source.strip() for cell in cells} & {cell.source.strip() for cell in other_cells}
    )


def has_other_name(master: Master, stamp: Stamp) -> bool:
    """Return whether ``stamp`` names another assignment or notebook than ``master``."""
    return (stamp.assignment, stamp.notebook) != (master.assignment, master.name)


def has_released_prompts(master: Master, cells: list[Cell]) -> bool:
    """Return whether ``cells`` have at least half of the released Markdown lines, answers aside."""
    prompt_lines = {
        line.strip()
        for cell in master.released.cells
        if cell.cell_type == "markdown" and not is_solution(cell)
        for line in cell.source.splitlines()
    } - {""}
    submitted_text = "\n".join(cell.source for cell in cells)
    return 2 * sum(line in submitted_text for line in prompt_lines) >= len(prompt_lines)


def upgrade_cells(master: Master, cells: list[Cell], stamp: Stamp | None) -> list[Cell]:
    """Apply the instructor's later edits to a copy of an earlier revision.

    Args:
        master: The notebook that was set.
        cells: The cells that were submitted.
        stamp: The submission's stamp. Without one, its revision is the one that shares most text.

    Returns:
        The cells, in which any difference from the current release is the student's.
    """
    revision = max(
        reversed(master.revisions),
        key=lambda revision: (
            stamp is not None and revision.stamp == stamp,
            _count_shared_cells(cells, revision.cells),
        ),
    )
    if revision is master.revisions[-1]:
        return cells
    revision_cells_by_key = {
        revision_cell_key: cell for cell in revision.cells for revision_cell_key in cell.list_keys()
    }
    upgraded_cells = (
        _upgrade_cell(master, cell, revision_cell)
        if (
            revision_cell := next(
                (
                    revision_cells_by_key[cell_lookup_key]
                    for cell_lookup_key in cell.list_keys()
                    if cell_lookup_key in revision_cells_by_key
                ),
                None,
            )
        )
        else cell
        for cell in cells
    )
    return list(filter(None, upgraded_cells))


def _upgrade_cell(master: Master, cell: Cell, revision_cell: Cell) -> Cell | None:
    """Upgrade a copy of ``revision_cell``. Return None if it is unedited and no longer released."""
    is_unedited = cell.source.split() == revision_cell.source.split()
    released_cell_index = master.find_released_index(revision_cell)
    if released_cell_index is None:
        return None if is_unedited else cell
    current_released_cell = master.released.cells[released_cell_index]
    is_autograded_answer = is_solution(current_released_cell) and master.find_question_id(
        released_cell_index
    ) in (master.test_ids)
    if current_released_cell.source == revision_cell.source or is_autograded_answer:
        return cell
    if is_unedited:
        upgraded_source = current_released_cell.source
    elif is_locked(current_released_cell) and revision_cell.source:
        upgraded_source = cell.source.replace(revision_cell.source, current_released_cell.source, 1)
    else:
        return cell
    # The saved outputs come from the earlier source.
    return replace(cell, source=upgraded_source, outputs=None, was_run=False)
