"""``moments`` through nbgrader's own commands, with none of our settings or extensions."""

import os
import subprocess
import sysconfig

import nbformat
import pytest
from nbgrader.api import Gradebook

from tests.exercises.solving import find_cell, is_test, read_source

pytestmark = pytest.mark.xdist_group("stock_nbgrader")
SIGMA2_BY_STUDENT = {"right": 0.12, "forgot": 0.14, "once": 0.13}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    root = tmp_path_factory.mktemp("stock")

    def save_notebook(notebook, directory):
        (root / directory / "moments").mkdir(parents=True)
        nbformat.write(notebook, root / directory / "moments/moments.ipynb")

    def run_nbgrader(command):
        # nbgrader looks for alembic, and its kernel for python, on PATH.
        env = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
        arguments = ["nbgrader", command, "moments"]
        process = subprocess.run(
            arguments, cwd=root, env=env, capture_output=True, text=True, check=False
        )
        assert process.returncode == 0, process.stderr

    master = read_source("moments")
    save_notebook(master, "source")
    run_nbgrader("generate_assignment")
    notebook = nbformat.read(root / "release/moments/moments.ipynb", as_version=4)
    save_notebook(notebook, "submitted/blank")
    for cell in notebook.cells:
        if cell.metadata.get("nbgrader", {}).get("solution"):
            cell.source = find_cell(master, cell.id).source
    for student, value in SIGMA2_BY_STUDENT.items():
        find_cell(notebook, "student_id").source = f"student_id = {student!r}"
        find_cell(notebook, "sigma2").source = f"sigma2 = {value}"
        save_notebook(notebook, f"submitted/{student}")
    run_nbgrader("autograde")
    return root


def find_failed_tests(course, student):
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        grades = gradebook.find_submission_notebook("moments", "moments", student).grades
        return {
            grade.name
            for grade in grades
            if grade.auto_score is not None and grade.score < grade.max_score
        }


def test_solution_passes_every_test(course):
    assert find_failed_tests(course, "right") == set()


def test_blank_notebook_scores_zero(course):
    with Gradebook(f"sqlite:///{course}/gradebook.db") as gradebook:
        assert gradebook.find_submission("moments", "blank").score == 0
    assert find_failed_tests(course, "blank") >= {
        cell.id for cell in read_source("moments").cells if is_test(cell)
    }


@pytest.mark.parametrize(("student", "hint"), [("forgot", "What else"), ("once", "How many")])
def test_mistake_fails_one_test_and_shows_only_hint(course, student, hint):
    assert find_failed_tests(course, student) == {"test_sigma2"}
    graded_notebook = nbformat.read(
        course / f"autograded/{student}/moments/moments.ipynb", as_version=4
    )
    [error_output] = find_cell(graded_notebook, "test_sigma2").outputs
    [line] = error_output.traceback
    assert hint in line
    assert "work." not in line
