"""The check that a released notebook earns nothing until a student answers it."""

from pathlib import PurePath

from pkteach.course.grading.grader import Grader
from pkteach.course.handout import is_referenced_in
from pkteach.course.master import Master
from pkteach.errors import InputError
from pkteach.questions.outline import get_grade_id, is_answer


def check_blank_notebook(grader: Grader) -> None:
    """Run the students' notebook unanswered.

    Raises:
        InputError: If it earns points. The message names each test and the likely cause.
    """
    master = grader.master
    scoring_test_messages = [
        f"  test {name} gives {score:g} of {master.points[name]:g}: {_diagnose_test(master, name)}"
        for name, score in grader.score_blank_notebook().items()
        if score > 0
    ]
    if scoring_test_messages:
        error_heading = (
            f"{master.assignment} was not released: a blank {master.name}.ipynb earns points."
        )
        raise InputError("\n".join([error_heading, *scoring_test_messages]))


def _diagnose_test(master: Master, test_id: str) -> str:
    question_cells = [
        master.released.cells[cell_index] for cell_index in master.questions[test_id].cell_indices
    ]
    question_code = "\n".join(cell.source for cell in question_cells if cell.cell_type == "code")
    question_code += f"\n{master.locked_sources[test_id]}"
    has_answer_cell = any(
        is_answer(cell) and get_grade_id(cell) != "student_id" for cell in question_cells
    )
    possible_causes = [
        f"the module {support_file_path} may hold the solution"
        for support_file_path in (*master.released_files, *master.test_files)
        if support_file_path.endswith(".py")
        and is_referenced_in(question_code, PurePath(support_file_path))
    ]
    if has_answer_cell:
        possible_causes.append("the answer may lie outside BEGIN SOLUTION and END SOLUTION")
    else:
        possible_causes.append(
            'the cell that holds its answer may not be marked "Autograded answer"'
        )
    possible_causes.append(
        "the test may pass without an answer. If that is intended, give it 0 points"
    )
    return ", or ".join(possible_causes)
