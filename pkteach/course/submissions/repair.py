"""Restoration of the released notebook's structure in a submission.

The student's answers and added cells are unchanged. The instructor's cells come from the release,
once each and in order, whatever was deleted, copied, moved, edited or tagged. Text that a student
typed into one of them is kept as an added cell.
"""

from dataclasses import dataclass, replace

from nbformat import NotebookNode
from nbgrader.utils import is_locked, is_solution

from pkteach.course.master import Master
from pkteach.course.sandbox.setup_lines import is_setup_only
from pkteach.course.submissions.notebooks import Cell
from pkteach.questions.outline import get_grade_id, is_test

IndexedCell = tuple[int | None, Cell]


@dataclass(frozen=True)
class Slot:
    """A cell of the repaired notebook.

    Attributes:
        cell: The cell that is run or shown.
        place: Its index in the released notebook. An added cell has the index of the cell above.
        released: The corresponding released cell, or None if the student added it.
    """

    cell: Cell
    released_index: int
    released: NotebookNode | None = None

    @property
    def name(self) -> str:
        """The cell's nbgrader ID, or "" if it has none."""
        return get_grade_id(self.released) if self.released else ""

    @property
    def is_untouched(self) -> bool:
        """Whether it is a released cell with its released text."""
        return self.released is not None and not _is_student_edit(self.cell, self.released)

    @property
    def student_text(self) -> str:
        """The lines that the student wrote."""
        return _subtract_lines(self.released.source if self.released else "", self.cell.source)


def repair_submission(master: Master, cells: list[Cell]) -> tuple[list[Slot], list[str]]:
    """Put a submission in the order of the released notebook, with the instructor's cells intact.

    Args:
        master: The assignment's notebook.
        cells: The cells that were submitted.

    Returns:
        The repaired notebook, and a warning for each assumption made. The warnings matter only if
        the notebook then loses points.
    """
    released_cells, repair_warnings = master.released.cells, list[str]()
    indexed_cells = _deduplicate_cells(
        released_cells, _assign_released_indices(master, cells, repair_warnings), repair_warnings
    )
    indexed_cells = _restore_cell_order(released_cells, indexed_cells, repair_warnings)
    slots: list[Slot] = []
    added_cells: list[Cell] = []
    next_index = 0
    for cell_index, cell in [*indexed_cells, (len(released_cells), Cell("", "", "", ""))]:
        if cell_index is None:
            added_cells.append(cell)
            continue
        missing_slots = [
            _restore_missing_cell(
                released_cells[missing_cell_offset], missing_cell_offset, repair_warnings
            )
            for missing_cell_offset in range(next_index, cell_index)
        ]
        # Missing set-up cells precede the student's added cells, and missing tests follow them.
        missing_test_offsets = [
            missing_cell_offset
            for missing_cell_offset, released_cell in enumerate(
                released_cells[next_index:cell_index]
            )
            if is_test(released_cell)
        ]
        insertion_offset = min(missing_test_offsets, default=len(missing_slots))
        slots += (
            missing_slots[:insertion_offset]
            + [Slot(added_cell, next_index + insertion_offset - 1) for added_cell in added_cells]
            + missing_slots[insertion_offset:]
        )
        if cell_index < len(released_cells):
            slots.append(_restore_locked_fields(cell, released_cells[cell_index], cell_index))
        added_cells, next_index = [], cell_index + 1
    return slots, repair_warnings


def _subtract_lines(reference_text: str, text: str) -> str:
    reference_lines = {line.strip() for line in reference_text.splitlines()}
    return "\n".join(line for line in text.splitlines() if line.strip() not in reference_lines)


def _is_student_edit(cell: Cell, released_cell: NotebookNode) -> bool:
    """Return whether ``cell`` is unlocked and differs from ``released_cell``."""
    return cell.source.strip() != released_cell.source.strip() and not is_locked(released_cell)


def _deduplicate_cells(
    released_cells: list[NotebookNode], indexed_cells: list[IndexedCell], repair_warnings: list[str]
) -> list[IndexedCell]:
    """Keep one cell for each released index. Other edited copies become added cells."""
    preferred_cells_by_index: dict[int, Cell] = {}
    for released_index, cell in indexed_cells:
        if released_index is not None:
            duplicate_cells = (cell, preferred_cells_by_index.get(released_index, cell))
            preference_keys = [
                (
                    _is_student_edit(duplicate_cell, released_cells[released_index]),
                    duplicate_cell.id == released_cells[released_index].get("id"),
                )
                for duplicate_cell in duplicate_cells
            ]
            preferred_cells_by_index[released_index] = duplicate_cells[
                preference_keys.index(max(preference_keys))
            ]
    kept_cells: list[IndexedCell] = []
    for released_index, cell in indexed_cells:
        if released_index is None or preferred_cells_by_index[released_index] is cell:
            kept_cells.append((released_index, cell))
        elif (
            _is_student_edit(cell, released_cells[released_index])
            and cell.source != preferred_cells_by_index[released_index].source
        ):
            kept_cells.append((None, cell))
            if is_solution(released_cells[released_index]) and cell.kind == "code":
                repair_warnings.append(
                    f"the answer cell {get_grade_id(released_cells[released_index])} "
                    "has copies that differ"
                )
    return kept_cells


def _restore_cell_order(
    released_cells: list[NotebookNode], indexed_cells: list[IndexedCell], repair_warnings: list[str]
) -> list[IndexedCell]:
    """Sort the answer cells, and drop other out-of-order cells, which are restored later."""
    answer_cell_groups: list[tuple[int, list[IndexedCell]]] = []
    current_cell_group: list[IndexedCell] = []
    for released_index, cell in indexed_cells:
        current_cell_group.append((released_index, cell))
        if released_index is not None and _is_student_edit(cell, released_cells[released_index]):
            answer_cell_groups.append((released_index, current_cell_group))
            current_cell_group = []
    answer_cell_groups.append((len(released_cells), current_cell_group))
    sorted_groups = sorted(answer_cell_groups, key=lambda index_and_cells: index_and_cells[0])
    if sorted_groups != answer_cell_groups:
        repair_warnings.append("answer cells had been moved, and were run in the released order")
    kept_cells, last_index = [], -1
    for answer_released_index, group_cells in sorted_groups:
        for released_index, cell in group_cells:
            if released_index is None or last_index < released_index <= answer_released_index:
                kept_cells.append((released_index, cell))
                last_index = last_index if released_index is None else released_index
    return kept_cells


def _assign_released_indices(
    master: Master, cells: list[Cell], repair_warnings: list[str]
) -> list[IndexedCell]:
    """Pair each cell with its released index.

    Lines typed into a locked cell become an adjacent added cell.
    """
    indexed_cells: list[IndexedCell] = []
    for cell in cells:
        released_index = master.find_released_index(cell)
        released_cell = None if released_index is None else master.released.cells[released_index]
        if (
            released_cell is None
            or not is_locked(released_cell)
            or _is_intact(master, cell, released_cell)
        ):
            indexed_cells.append((released_index, cell))
            continue
        added_lines_cell = replace(
            cell, source=_subtract_lines(released_cell.source, cell.source), grade_id=""
        )
        added_cells: list[IndexedCell] = (
            [(None, added_lines_cell)] if added_lines_cell.source.strip() else []
        )
        # The saved outputs come from different source than the cell that will be run.
        restored_indexed_cell = (released_index, replace(cell, outputs=None, was_run=False))
        if is_test(released_cell):
            has_only_additions = not _subtract_lines(cell.source, released_cell.source).strip()
            indexed_cells += [
                *added_cells,
                (released_index, cell) if has_only_additions else restored_indexed_cell,
            ]
        elif released_cell.cell_type != "code":
            indexed_cells += [restored_indexed_cell, *added_cells]
        elif f"\n{released_cell.source}\n" in f"\n{cell.source}\n":  # contiguous: keep the order
            source_above, _, source_below = f"\n{cell.source}\n".partition(
                f"\n{released_cell.source}\n"
            )
            split_indexed_cells: list[IndexedCell] = [
                (None, replace(added_lines_cell, source=source_above)),
                restored_indexed_cell,
            ]
            split_indexed_cells.append((None, replace(added_lines_cell, source=source_below)))
            indexed_cells += [
                split_indexed_cell
                for split_indexed_cell in split_indexed_cells
                if split_indexed_cell[1].source.strip()
            ]
        elif _subtract_lines(cell.source, released_cell.source).strip():
            repair_warnings.append(
                f"cell {get_grade_id(released_cell)} was not as released, and was put back"
            )
            indexed_cells.append(restored_indexed_cell)
            question = master.questions.get(master.find_question_id(released_index or 0))
            if question and question.is_manual and get_grade_id(released_cell) != "setup":
                # The marker reads the lines, which cannot run without the rest of their cell.
                fenced_added_code = f"```python\n{added_lines_cell.source}\n```"
                indexed_cells.append((None, Cell("markdown", fenced_added_code, "", "")))
        else:
            if not is_setup_only(added_lines_cell.source):
                repair_warnings.append(
                    f"lines added to cell {get_grade_id(released_cell)} were run after it"
                )
            indexed_cells += [restored_indexed_cell, *added_cells]
    return indexed_cells


def _is_intact(master: Master, cell: Cell, released_cell: NotebookNode) -> bool:
    """Return whether a locked cell equals its released text or the instructor's source text."""
    accepted_sources = (
        released_cell.source,
        master.locked_sources.get(get_grade_id(released_cell), released_cell.source),
    )
    return any(
        cell.source.split() == accepted_source.split() for accepted_source in accepted_sources
    )


def _restore_locked_fields(cell: Cell, released_cell: NotebookNode, released_index: int) -> Slot:
    """Return a slot with the released source if locked, and the released type if nbgrader's."""
    if is_locked(released_cell):
        cell = replace(cell, source=released_cell.source)
    if get_grade_id(released_cell):
        cell = replace(cell, kind=released_cell.cell_type)
    return Slot(cell, released_index, released_cell)


def _restore_missing_cell(
    released_cell: NotebookNode, released_index: int, repair_warnings: list[str]
) -> Slot:
    # Omit an answer's stub: it could overwrite an answer given in an added cell.
    is_answer_cell = is_solution(released_cell)
    if is_answer_cell and released_cell.cell_type == "code":
        repair_warnings.append(f"the answer cell {get_grade_id(released_cell)} is missing")
    return Slot(
        Cell(released_cell.cell_type, "" if is_answer_cell else released_cell.source, "", ""),
        released_index,
        released_cell,
    )
