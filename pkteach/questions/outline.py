"""Split a released notebook into its labelled questions."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

# Parsed JSON, not NotebookNode: a learner's install has neither nbformat nor nbgrader.
Notebook = Mapping[str, Any]
Cell = Mapping[str, Any]

QUESTION_NUMBER = r"(?:(?:question|exercise|problem|part|task|q)\.? ?)?\(?(?:\d|[a-z]\))"
# "**1c** (1 point)", "## Question 2", "# Question 2" or "1c) Find", at the start of a line.
QUESTION_LABEL = re.compile(
    rf"(?im)^(?:\*\*({QUESTION_NUMBER}[^*\n]*)\*\*|##+ +(.+)"
    rf"|# +({QUESTION_NUMBER}.*)|(\d+[a-z])[.):] )"
)
ANSWER_HEADING = re.compile(r"(?i)#+ +(your|answer|solution|response|working)\b")
POINTS_SUFFIX = re.compile(r"(?i)\s*[(\[][\d.]+ (?:points?|pts?|marks?)[)\]]")
FENCED_CODE = re.compile(r"(?ms)^```.*?^```")
CHECK_CALL = re.compile(r"""(?m)^work\.check\(\s*(?:["'](\w+)["'])?""")
RUBRIC_MARKER = re.compile(r"[*_]*Marked by your instructor[*_:]*")


@dataclass(frozen=True)
class Question:
    """A cell that carries points, with the cells that lead up to it.

    Attributes:
        name: nbgrader's ID of the cell, such as ``test_spurious``.
        variable: The answer that its ``work.check`` names, such as ``spurious``, or "".
        label: What the notebook calls the question, such as ``1c``. No two are the same.
        points: Its full marks.
        is_manual: Whether a person marks it.
        prompt: The Markdown that asks it, without the rubric.
        rubric: What follows "Marked by your instructor:" in that Markdown, if anything.
        model_answer: The cell as the instructor wrote it. Never to be shown to students.
        cell_indices: The indices of its cells in the released notebook. The last has the points.
        trailing_indices: The indices of the cells below that one which are for working on it.
    """

    name: str
    variable: str
    label: str
    points: float
    is_manual: bool
    prompt: str
    rubric: str
    model_answer: str
    cell_indices: range
    trailing_indices: range


def get_nbgrader_metadata(cell: Cell) -> Mapping[str, Any]:
    """Return a cell's nbgrader metadata: its ID, its kind and its points."""
    return (cell.get("metadata") or {}).get("nbgrader") or {}


def get_cell_source(cell: Cell) -> str:
    """Return a cell's source, which a notebook may store as a string or a list of lines."""
    return "".join(cell["source"])


def get_grade_id(cell: Cell) -> str:
    """Return a cell's nbgrader ID, or "" for an ordinary cell."""
    cell_id: str = get_nbgrader_metadata(cell).get("grade_id", "")
    return cell_id


def is_answer(cell: Cell) -> bool:
    """Return whether a cell is a solution cell, which the student fills in."""
    return bool(get_nbgrader_metadata(cell).get("solution"))


def is_test(cell: Cell) -> bool:
    """Return whether a cell is autograded."""
    is_graded = bool(get_nbgrader_metadata(cell).get("grade"))
    return is_graded and not is_answer(cell) and cell["cell_type"] == "code"


def build_outline(released_notebook: Notebook, source_notebook: Notebook) -> dict[str, Question]:
    """Divide a notebook into its questions.

    A question takes the last label or heading above it. If there is none, it is numbered.

    Args:
        released_notebook: The students' version of the notebook.
        source_notebook: The instructor's version, which has the model answers.

    Returns:
        The questions by nbgrader's ID, in the notebook's order.

    Examples:
        >>> from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
        >>> graded = {"nbgrader": {"grade_id": "test_k", "grade": True, "points": 2}}
        >>> cells = [new_markdown_cell("**1c** Find k."), new_code_cell("k > 0", metadata=graded)]
        >>> notebook = new_notebook(cells=cells)
        >>> build_outline(notebook, notebook)["test_k"].label
        '1c'
    """
    model_answers = {get_grade_id(cell): get_cell_source(cell) for cell in source_notebook["cells"]}
    questions: list[Question] = []
    question_start_index, label = 0, ""
    for graded_cell_index, cell in enumerate(released_notebook["cells"]):
        nbgrader_metadata = get_nbgrader_metadata(cell)
        if not _has_points(cell):
            continue
        question_cells = released_notebook["cells"][question_start_index : graded_cell_index + 1]
        question_markdown = "\n\n".join(
            get_cell_source(question_cell)
            for question_cell in question_cells
            if question_cell["cell_type"] == "markdown" and not is_answer(question_cell)
        )
        if label_matches := list(
            QUESTION_LABEL.finditer(
                FENCED_CODE.sub(
                    lambda fenced_code_match: " " * len(fenced_code_match[0]), question_markdown
                )
            )
        ):
            label = POINTS_SUFFIX.sub("", "".join(label_matches[-1].groups(""))).strip(" .:*#")
            question_markdown = question_markdown[label_matches[-1].start() :]
        prompt, *rubric_parts = RUBRIC_MARKER.split(question_markdown, maxsplit=1)
        check_call_match = CHECK_CALL.search(get_cell_source(cell)) if is_test(cell) else None
        questions.append(
            Question(
                name=get_grade_id(cell),
                variable=(check_call_match[1] or "") if check_call_match else "",
                label=label or f"Question {len(questions) + 1}",
                points=float(nbgrader_metadata.get("points", 0)),
                is_manual=not is_test(cell),
                prompt=prompt.strip(),
                rubric="".join(rubric_parts).strip(),
                model_answer=model_answers.get(get_grade_id(cell), ""),
                cell_indices=range(question_start_index, graded_cell_index + 1),
                trailing_indices=range(
                    graded_cell_index + 1,
                    _find_question_end(released_notebook["cells"], graded_cell_index),
                ),
            )
        )
        question_start_index = graded_cell_index + 1
    return {question.name: question for question in _deduplicate_labels(questions)}


def is_task(cell: Cell) -> bool:
    """Return whether a cell is a task cell, which is answered in other cells."""
    return bool(get_nbgrader_metadata(cell).get("task"))


def _has_points(cell: Cell) -> bool:
    return is_task(cell) or bool(get_nbgrader_metadata(cell).get("grade"))


def _find_question_end(cells: Sequence[Cell], graded_index: int) -> int:
    """Return the index at which the question after ``cells[graded_index]`` starts.

    A task extends to the next label or, without one, to the next question's own prompt or answer
    cell. Another question takes only the ordinary code cells directly below it.
    """
    following_cell_indices = range(graded_index + 1, len(cells))
    if not is_task(cells[graded_index]):
        return next(
            (
                cell_index
                for cell_index in following_cell_indices
                if cells[cell_index]["cell_type"] != "code" or get_grade_id(cells[cell_index])
            ),
            len(cells),
        )
    next_graded_index = next(
        (cell_index for cell_index in following_cell_indices if _has_points(cells[cell_index])),
        None,
    )
    if next_graded_index is None:
        return len(cells)
    prompt_indices = [
        cell_index
        for cell_index in range(graded_index + 1, next_graded_index)
        if cells[cell_index]["cell_type"] == "markdown" and not is_answer(cells[cell_index])
    ]
    for prompt_cell_index in prompt_indices:
        label_match = QUESTION_LABEL.search(
            FENCED_CODE.sub("", get_cell_source(cells[prompt_cell_index]))
        )
        if label_match and not ANSWER_HEADING.match(label_match[0]):
            return prompt_cell_index
    if is_task(cells[next_graded_index]):
        return next_graded_index
    has_answer_above = is_test(cells[next_graded_index]) and is_answer(cells[next_graded_index - 1])
    return prompt_indices[-1] if prompt_indices else next_graded_index - has_answer_above


def _deduplicate_labels(questions: list[Question]) -> list[Question]:
    """Append an occurrence number to each label that several questions share."""
    label_counts = Counter(question.label for question in questions)
    occurrence_counts = Counter[str]()
    unique_questions = []
    for question in questions:
        label = question.label
        occurrence_counts[label] += 1
        occurrence_suffix = f" ({occurrence_counts[label]})" if label_counts[label] > 1 else ""
        unique_questions.append(replace(question, label=label + occurrence_suffix))
    return unique_questions
