"""``pkteach check``."""

import io

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from pkteach.cli import main
from pkteach.course.sandbox import launcher
from pkteach.questions import build_self_study_notebook
from tests.exercises.releasing import build_student_version
from tests.exercises.solving import fill_in_answers, find_cell, read_source


@pytest.fixture
def run_check(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))  # for a system without the sandbox

    def check_notebook(notebook, *options):
        path = tmp_path / "my wörk (1).ipynb"
        nbformat.write(notebook, path)
        original_bytes = path.read_bytes()
        exit_code = main(["check", str(path), *options])
        assert path.read_bytes() == original_bytes
        return exit_code, "".join(capsys.readouterr())

    return check_notebook


def test_correct_notebook_gets_full_score(run_check):
    exit_code, output = run_check(fill_in_answers(build_self_study_notebook("moments"), "moments"))
    assert exit_code == 0
    assert output.endswith("Score: 20 of 20 points from the checks.\n")


def test_questions_keep_their_order_when_an_answer_cell_fails(run_check):
    _, output = run_check(
        fill_in_answers(build_self_study_notebook("moments"), "moments", sigma2="sigma2 = 1 1")
    )
    assert output.index("1a (sigma2)") < output.index("1b (")


def test_each_error_fails_only_its_own_question(run_check, tmp_path):
    (tmp_path / "local.txt").write_text("a")
    notebook = fill_in_answers(
        build_student_version(read_source("moments"), "pk101"),
        "moments",
        sigma2="sigma2 = 0.14",
        intercept="intercept = input()",
        spurious="import os; os._exit(0)",
        boundary="boundary = open('local.txt').read()",
        long_change="long_change = later",
        standard_error="later = 1; standard_error = 5",
    )
    notebook.cells.remove(find_cell(notebook, "test_standard_error"))
    exit_code, output = run_check(notebook)
    assert exit_code == 1
    assert "Score: 11 of 20 points" in output
    assert "other inputs" in output
    assert "not yet   1a (sigma2)\n          You have put the whole variance" in output
    assert "not yet   4a (standard_error)" in output
    for expected_error_text in (
        "EOFError",
        "exit or crash",
        "local.txt",
        "name 'later' is not defined",
    ):
        assert expected_error_text in output


def test_broken_setup_cell_fails_every_check(run_check):
    exit_code, output = run_check(
        fill_in_answers(build_self_study_notebook("moments"), "moments", setup="")
    )
    assert exit_code == 1
    assert "Score: 0 of 20" in output


def test_private_assignment_with_assert_tests_and_data_directory(run_check, tmp_path):
    (tmp_path / "k.txt").write_text("2")
    setup_source = "import pkteach.questions as pq\nstudent_id = 1\nk = int(open('k.txt').read())\n"
    cells = [new_code_cell(setup_source + "work = pq.Assignment('exam', course='c', student_id=1)")]
    for points, test_source in enumerate(["work.check('k')", "assert k == 2", "assert k == 3"], 1):
        nbgrader_metadata = {"grade": True, "grade_id": f"q{points}", "points": points}
        cells.append(new_code_cell(test_source, metadata={"nbgrader": nbgrader_metadata}))
    exit_code, output = run_check(new_notebook(cells=cells), "--data", str(tmp_path))
    assert exit_code == 1
    assert "Score: 2 of 5" in output
    assert "answered  Question 1 (k)" in output


def make_file_writing_notebook(path):
    test_metadata = {"nbgrader": {"grade": True, "grade_id": "q", "points": 1}}
    source = f"open({str(path)!r}, 'w').close()"
    return new_notebook(cells=[new_code_cell(source, metadata=test_metadata)])


@pytest.mark.skipif(bool(launcher.get_unsupported_reason()), reason="needs the sandbox")
def test_notebook_cannot_read_or_write_user_files(run_check, tmp_path):
    (tmp_path / "private.txt").write_text("confidential")
    notebook = make_file_writing_notebook(tmp_path / "written.txt")
    notebook.cells += [
        new_code_cell(f"raise ValueError(open({str(tmp_path / 'private.txt')!r}).read())"),
        new_code_cell("raise ValueError(chr(27) + '[2J')"),
    ]
    exit_code, output = run_check(notebook)
    assert exit_code == 1
    assert "Cell 2 raised PermissionError" in output
    assert "Cell 3 raised ValueError: ?[2J" in output
    assert not (tmp_path / "written.txt").exists()


@pytest.mark.parametrize(
    ("reply", "options", "is_run"),
    [("", [], False), ("\n", [], False), ("y\n", [], True), ("", ["--no-sandbox"], True)],
)
def test_unconfined_run_requires_consent(run_check, tmp_path, monkeypatch, reply, options, is_run):
    monkeypatch.setattr(launcher, "get_unsupported_reason", lambda: launcher.NEEDS_LINUX_REASON)
    monkeypatch.setattr("sys.stdin", io.StringIO(reply))
    exit_code, output = run_check(make_file_writing_notebook(tmp_path / "written.txt"), *options)
    assert (tmp_path / "written.txt").exists() == is_run == (exit_code == 0)
    assert ("[y/N]" in output) == (not options)


def test_install_without_sandbox_libraries_asks_first(run_check, tmp_path, monkeypatch):
    monkeypatch.setattr("pkteach.cli.check.find_spec", lambda name: None)
    monkeypatch.setattr("sys.stdin", io.StringIO("n\n"))
    exit_code, output = run_check(make_file_writing_notebook(tmp_path / "written.txt"))
    assert exit_code == 1
    assert "was not run" in output
    assert not (tmp_path / "written.txt").exists()


@pytest.mark.parametrize(
    ("content", "cause"), [("x = 1", "not a Jupyter notebook"), ('{"cells": []}', "has no checks")]
)
def test_non_assignment_file_is_rejected(content, cause, tmp_path, capsys):
    (tmp_path / "a.ipynb").write_text(content)
    assert main(["check", str(tmp_path / "a.ipynb")]) == 1
    assert cause in capsys.readouterr().err
