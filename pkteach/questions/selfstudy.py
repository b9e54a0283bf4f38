"""The self-study copy of an assignment: it gives the grader's verdicts, and reveals solutions."""

import re
import sys
from dataclasses import replace
from typing import Any

from pkteach.errors import InputError
from pkteach.questions import bundled
from pkteach.questions.assignment import Assignment, Namespace
from pkteach.questions.judge import judge_answer
from pkteach.questions.key import find_setup_cells
from pkteach.questions.kinds import Function, Numeric, Question
from pkteach.questions.outline import (
    Cell,
    Notebook,
    build_outline,
    get_cell_source,
    get_nbgrader_metadata,
    is_answer,
)
from pkteach.questions.outline import Question as OutlineQuestion
from pkteach.questions.verdict import Evidence, Verdict

SOLUTION_REGION = re.compile(r"(?ms)^( *)### BEGIN SOLUTION\n(.*?)\n *### END SOLUTION$")
HIDDEN_TESTS_REGION = re.compile(r"(?ms)^### BEGIN HIDDEN TESTS$.*?^### END HIDDEN TESTS\n")
SELF_STUDY_NOTICE = (
    "\n\n**This is the self-study copy.** Any ID will do, and there is nothing to hand in. Its "
    "checks give the verdict that a course's grader would. Once you have tried a question, "
    '`work.reveal("1a")` in a new cell shows its worked solution, and no other. If you are '
    "taking a course, use the notebook that your instructor posts: its numbers differ."
)


class SelfStudy(Assignment):
    """The ``work`` of a self-study copy. It takes the arguments of ``Assignment``.

    Examples:
        >>> student_id = "me"
        >>> SelfStudy("moments", course="self-study", student_id=student_id).reveal("1a")
        Try 1a first: give sigma2 an answer, and run that cell.
    """

    _manual_marking_prefix = "Use work.reveal to mark yourself on"

    def reveal(self, question: str) -> None:
        """Show one question's worked solution, or its model answer and rubric.

        A question with a check must have been tried. Python cannot see a written answer or a
        plot, so those are revealed unconditionally.

        Args:
            question: Its label, such as "1a", or its answer's name.

        Raises:
            InputError: If the assignment has no such question.
        """
        namespace = sys._getframe(1).f_globals
        source_notebook, outline_question = self._find_question(question, namespace)
        if (name := outline_question.variable) and not self._is_attempted(name, namespace):
            print(f"Try {outline_question.label} first: give {name} an answer, and run that cell.")
            return
        question_cells = [
            source_notebook["cells"][index] for index in outline_question.cell_indices
        ]
        heading = "**Model answer.**" if outline_question.is_manual else "**Worked solution.**"
        paragraphs = [
            outline_question.prompt,
            heading,
            _format_solution(list(filter(is_answer, question_cells))[-1]),
        ]
        if outline_question.rubric:
            paragraphs.append(f"**Mark yourself on:** {outline_question.rubric}")
        if name and isinstance(answer_key := self._resolve_question(name), Numeric):
            paragraphs.append(f"With your numbers, that gives {answer_key.answer:.5g}.")
        solution_markdown = "\n\n".join(paragraphs)
        if "get_ipython" in namespace:
            from IPython.display import Markdown, display

            display(Markdown(solution_markdown))
        else:
            print(solution_markdown)

    def _find_question(
        self, question: object, namespace: Namespace
    ) -> tuple[Notebook, OutlineQuestion]:
        """Find a question by its label or name. Return its source notebook and its outline."""
        notebook_question_pairs = [
            (source_notebook, outline_question)
            for source_notebook in bundled.iter_editions(self.name)
            for outline_question in build_outline(source_notebook, source_notebook).values()
        ]
        matching_pairs = [
            (source_notebook, outline_question)
            for source_notebook, outline_question in notebook_question_pairs
            if _normalise_label(question)
            in map(
                _normalise_label,
                (outline_question.label, outline_question.variable or outline_question.name),
            )
        ]
        if not matching_pairs:
            available_labels = "; ".join(
                dict.fromkeys(
                    outline_question.label for _, outline_question in notebook_question_pairs
                )
            )
            raise InputError(f"there is no question {question!r}. Choose from: {available_labels}")
        # In an older notebook, the label is that of a retired question.
        return max(
            matching_pairs,
            key=lambda notebook_and_question: notebook_and_question[1].variable in namespace,
        )

    def _is_attempted(self, variable_name: str, namespace: Namespace) -> bool:
        verdicts = (self.verdicts.get(variable_name), self.verdict_on(variable_name, namespace))
        return any(
            verdict and verdict.mistake not in ("no answer", "ID changed") for verdict in verdicts
        )

    def _is_examples_only(self, name: str) -> bool:
        return False

    def _list_hint_details(
        self, name: str, question: Question, evidence: Evidence, verdict: Verdict
    ) -> list[str]:
        """List extra hint lines. Self-study has no hidden inputs, so name the one that failed."""
        if verdict.mistake == "no answer":
            return []
        hint_lines = []
        if isinstance(question, Function):
            question = replace(question, examples=[*question.examples, *question.unseen], unseen=())
            if (hint := judge_answer(question, evidence).hint) != verdict.hint:
                hint_lines.append(hint)
        hint_lines += super()._list_hint_details(name, question, evidence, verdict)
        return [*hint_lines, f'Stuck? Run work.reveal("{name}") in a new cell.']


def _normalise_label(label: object) -> str:
    return re.sub(r"\W", "", str(label)).casefold()


def _format_solution(cell: Cell) -> str:
    """Format an answer cell as Markdown, without the placeholder that the learner replaces."""
    if cell["cell_type"] == "markdown":
        return get_cell_source(cell)
    solution_code = re.sub(r'(?m)^\w+ = (\.\.\.|"").*\n', "", get_cell_source(cell))
    return f"```python\n{SOLUTION_REGION.sub(lambda region: region[2], solution_code)}\n```"


def build_self_study_notebook(name: str) -> dict[str, Any]:
    """Build a bundled assignment without its solutions and keys, for a learner with no course.

    Args:
        name: One of ``bundled.NAMES``.

    Returns:
        The notebook's JSON, with each cell's source as one string.

    Raises:
        InputError: If there is no such assignment.

    Examples:
        >>> cells = {cell["id"]: cell for cell in build_self_study_notebook("moments")["cells"]}
        >>> print(cells["sigma2"]["source"])
        sigma2 = ...
        # YOUR ANSWER HERE
    """
    notebook = bundled.read_source_notebook(name)
    cells = notebook["cells"]
    for cell in cells:
        _clear_cell(cell)
    cells[0]["source"] += SELF_STUDY_NOTICE
    for cell in find_setup_cells(notebook):
        cell["source"] = cell["source"].replace("pq.Assignment(", "pq.SelfStudy(")
    for outline_question in reversed(build_outline(notebook, notebook).values()):
        if outline_question.is_manual:
            cells.insert(outline_question.cell_indices.stop, _make_reveal_cell(outline_question))
    return notebook


def _clear_cell(cell: dict[str, Any]) -> None:
    """Clear a cell as nbgrader's release does. The site is built without nbgrader."""
    text = get_cell_source(cell)
    if cell["cell_type"] == "code":
        text = HIDDEN_TESTS_REGION.sub("", SOLUTION_REGION.sub(r"\1# YOUR ANSWER HERE", text))
    elif is_answer(cell):
        text = "YOUR ANSWER HERE"
    else:
        text = text.replace("*Marked by your instructor:*", "*Mark yourself on:*")
    cell["source"] = text
    if get_nbgrader_metadata(cell):
        cell["metadata"] |= {"deletable": False, "editable": is_answer(cell)}


def _make_reveal_cell(outline_question: OutlineQuestion) -> dict[str, Any]:
    """Create a cell whose ``reveal`` call is commented out, so that Run All reveals nothing."""
    instruction = (
        "When you have answered, delete the # below and run this cell for the model answer."
    )
    return {
        "cell_type": "code",
        "id": f"reveal_{outline_question.name}",
        "metadata": {},
        "execution_count": None,
        "outputs": [],
        "source": f'# {instruction}\n# work.reveal("{outline_question.label}")',
    }
