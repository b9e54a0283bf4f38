"""The answer key of a source notebook, for judging answers outside the kernel that gave them."""

import ast
import inspect
import json
import pickle
from pathlib import Path
from typing import Any

from pkteach.errors import InputError
from pkteach.questions import probe
from pkteach.questions.forms import describe_form
from pkteach.questions.judge import judge_answer
from pkteach.questions.judge_function import build_call_arguments, is_library_forbidden
from pkteach.questions.kinds import Choice, Function, Numeric, Question
from pkteach.questions.outline import CHECK_CALL, Notebook, get_cell_source, get_nbgrader_metadata
from pkteach.questions.verdict import Evidence, Verdict
from pkteach.questions.working_directory import use_working_directory

EVIDENCE_MIME_TYPE = "application/vnd.pkteach.evidence"


class AnswerKey:
    """The keys of a notebook's ``work.check`` cells.

    Args:
        source: The instructor's notebook. Its set-up and test cells are run here.
        data_directory: The directory in which they read files and import modules.

    Attributes:
        probes: For each such cell's id, code to run instead of it, which publishes the evidence.
        answer_forms: The result of ``describe_form`` for each answer, by its name.
        call_arguments: The arguments with which the probes call the students' functions.

    Raises:
        InputError: If a key is faulty. The message names the cell.

    Examples:
        >>> from pkteach.questions.bundled import read_source_notebook
        >>> AnswerKey(read_source_notebook("moments")).judge("test_sigma2", "").mistake
        'no answer'
    """

    def __init__(self, source: Notebook, data_directory: Path | None = None) -> None:
        self._data_directory = data_directory
        with use_working_directory(data_directory):
            self._assignment, self._answer_names = load_keys(source)
            questions = {cell: self._resolve_question(cell, "") for cell in self._answer_names}
            self.probes = {cell: self._build_probe(cell, questions[cell]) for cell in questions}
        self.answer_forms = {
            name: describe_form(questions[cell]) for cell, name in self._answer_names.items()
        }
        self.call_arguments = [
            single_call_arguments
            for question in questions.values()
            for single_call_arguments in build_call_arguments(question)
        ]

    def judge(self, grade_id: str, evidence_json: str) -> Verdict:
        """Judge the JSON ``evidence_json`` that the probe of cell ``grade_id`` published."""
        evidence = Evidence.from_json(evidence_json)
        with use_working_directory(self._data_directory):
            return judge_answer(self._resolve_question(grade_id, evidence.student_id), evidence)

    def _resolve_question(self, grade_id: str, student_id: str) -> Question:
        question_or_factory = self._assignment.keys[self._answer_names[grade_id]]
        if isinstance(question_or_factory, Numeric | Choice | Function):
            return question_or_factory
        try:
            question = question_or_factory(self._assignment.draw_numbers(student_id))
        except Exception as error:
            raise InputError(f'the key in cell "{grade_id}" raised {error!r}') from error
        if not isinstance(question, Numeric | Choice):
            raise InputError(
                f'the key in cell "{grade_id}" depends on personal numbers, so it must return '
                f"number(...) or letter(...); got {type(question).__name__}. "
                "Give a Function to work.key directly"
            )
        return question

    def _build_probe(self, grade_id: str, question: Question) -> str:
        """Build self-contained probe code, which a student's rebinding in pkteach cannot affect."""
        name = self._answer_names[grade_id]
        pickled_call_arguments, monitor_library = (
            pickle.dumps(build_call_arguments(question)),
            is_library_forbidden(question),
        )
        code = (
            f"{inspect.getsource(probe)}\n"
            "import pickle\nfrom IPython.display import publish_display_data\n"
            f"calls = pickle.loads({pickled_call_arguments!r})\n"
            f"evidence = collect_evidence(namespace, {name!r}, calls, {monitor_library})\n"
            f"publish_display_data({{{EVIDENCE_MIME_TYPE!r}: evidence}})"
        )
        return f"__import__('builtins').exec({code!r}, {{'namespace': (lambda: 0).__globals__}})"


def load_keys(source_notebook: Notebook) -> tuple[Any, dict[str, str]]:
    """Run the set-up and test cells of a source notebook, which is trusted, with no answers.

    Returns its ``assignment``, holding every key, and the variable that each test cell checks.
    """
    test_sources = {
        get_nbgrader_metadata(cell)["grade_id"]: get_cell_source(cell)
        for cell in source_notebook["cells"]
        if get_nbgrader_metadata(cell).get("grade") and CHECK_CALL.search(get_cell_source(cell))
    }
    if not test_sources:
        return None, {}
    namespace: dict[str, Any] = {"student_id": ""}
    _execute_source_cell(
        "setup", "".join(map(get_cell_source, find_setup_cells(source_notebook))), namespace
    )
    if "work" not in namespace:
        raise InputError('a locked cell with the id "setup" must define work = Assignment(...)')
    assignment, variable_names_by_grade_id = namespace["work"], {}
    for grade_id, test_source in test_sources.items():
        checked_names: list[str] = []
        assignment.check = checked_names.append
        _execute_source_cell(grade_id, test_source, namespace)
        if len(checked_names) != 1 or checked_names[0] not in assignment.keys:
            raise InputError(
                f'cell "{grade_id}" must call work.key(NAME, ...) and then work.check(NAME) once'
            )
        variable_names_by_grade_id[grade_id] = checked_names[0]
    return assignment, variable_names_by_grade_id


def set_course(source: Notebook, course: str, name: str = "") -> None:
    """Write the course's ID and the assignment's name into a set-up cell's ``Assignment`` call.

    Personal numbers derive from both. An empty value leaves its argument unchanged.
    """
    identity_arguments = {"course": course, "name": name}
    for cell in find_setup_cells(source):
        for parameter_name in filter(identity_arguments.get, identity_arguments):
            code = get_cell_source(cell)
            if argument_node := _find_identity_arguments(code).get(parameter_name):
                encoded_lines = code.encode().splitlines(keepends=True)  # ast's columns count bytes
                start = (
                    sum(map(len, encoded_lines[: argument_node.lineno - 1]))
                    + argument_node.col_offset
                )
                end_byte_offset = start + len(
                    (ast.get_source_segment(code, argument_node) or "").encode()
                )
                replacement_literal = json.dumps(
                    identity_arguments[parameter_name], ensure_ascii=False
                )
                cell["source"] = (
                    code.encode()[:start].decode()
                    + replacement_literal
                    + code.encode()[end_byte_offset:].decode()
                )


def parse_identity(setup_code: str) -> dict[str, str]:
    """Return the code of the ``name`` and ``course`` arguments of the ``Assignment`` call, if any.

    Examples:
        >>> parse_identity('work = pq.Assignment("quiz", course="pk101", student_id=student_id)')
        {'name': "'quiz'", 'course': "'pk101'"}
    """
    return {
        name: ast.unparse(argument_node)
        for name, argument_node in _find_identity_arguments(setup_code).items()
    }


def _find_identity_arguments(setup_code: str) -> dict[str, ast.expr]:
    try:
        tree = ast.parse(setup_code)
    except SyntaxError:  # load_keys reports it, if the notebook has keys
        return {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Assignment":
            positional_nodes_by_name = dict(zip(["name"], node.args, strict=False))
            return positional_nodes_by_name | {
                keyword_node.arg: keyword_node.value
                for keyword_node in node.keywords
                if keyword_node.arg in ("name", "course")
            }
    return {}


def _execute_source_cell(grade_id: str, code: str, namespace: dict[str, Any]) -> None:
    try:
        exec(code, namespace)
    except Exception as error:
        raise InputError(
            f'cell "{grade_id}" raised {error!r}. It must be plain Python that needs only '
            "the set-up cell, and no answers"
        ) from error


def find_setup_cells(source: Notebook) -> list[Any]:
    """Return the cell that defines ``work``, in a list that is empty if there is none."""
    return [
        cell for cell in source["cells"] if get_nbgrader_metadata(cell).get("grade_id") == "setup"
    ]
