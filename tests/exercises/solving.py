"""Run the bundled notebooks in this process, and grade them as the grader does."""

import contextlib
import io
from functools import cache
from unittest import mock

import matplotlib
import nbformat

from pkteach.paths import get_source_directory
from pkteach.questions.bundled import ASSIGNMENT_NAMES
from pkteach.questions.key import EVIDENCE_MIME_TYPE, AnswerKey
from pkteach.questions.outline import is_answer

__all__ = ["ASSIGNMENT_NAMES"]


def read_source(name):
    return nbformat.read(
        get_source_directory() / f"exercises/source/{name}/{name}.ipynb", as_version=4
    )


def find_cell(notebook, cell_id):
    return next(cell for cell in notebook.cells if cell.id == cell_id)


def is_test(cell):
    return cell.id.startswith("test_")


@cache
def load_answer_key(name):
    return AnswerKey(read_source(name))


def is_check(cell):
    return is_test(cell) or cell.id == "score"


def run_notebook(notebook, student_id="student-01", skip=is_check):
    """Run the notebook's cells, and return its namespace."""
    matplotlib.use("agg")
    namespace = {"__name__": "__main__"}
    with contextlib.redirect_stdout(io.StringIO()), mock.patch("matplotlib.pyplot.show"):
        for cell in notebook.cells:
            if cell.id == "student_id":
                namespace["student_id"] = student_id
            elif cell.cell_type == "code" and not skip(cell):
                exec(cell.source, namespace)
    matplotlib.pyplot.close("all")
    return namespace


@cache
def run_solutions(name):
    return run_notebook(read_source(name))


def run_probe(key, grade_id, namespace):
    with mock.patch("IPython.display.publish_display_data") as publish:
        exec(key.probes[grade_id], namespace)
    return publish.call_args.args[0][EVIDENCE_MIME_TYPE]


def grade_answer(name, variable, namespace):
    key, grade_id = load_answer_key(name), f"test_{variable}"
    return key.judge(grade_id, run_probe(key, grade_id, namespace))


def override_solutions(name, code):
    """Return a copy of the solution's namespace, after executing ``code`` in it."""
    namespace = dict(run_solutions(name))
    exec(code, namespace)
    return namespace


def fill_in_answers(blank, name, **cells):
    """Fill a released notebook with the model answers. ``cells`` overrides sources by cell ID."""
    notebook = nbformat.from_dict(blank)
    model_answers = {
        source_cell.id: source_cell.source
        for source_cell in read_source(name).cells
        if is_answer(source_cell) and source_cell.id != "plot"
    }
    for cell in notebook.cells:
        cell.source = (model_answers | cells).get(cell.id, cell.source)
    return notebook
