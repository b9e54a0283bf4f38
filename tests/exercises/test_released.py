"""Notebooks from the first release check and grade as they did. Never regenerate the zip.

For each assignment it holds a course's source, its released notebook, and right and wrong answers
with what that release's grader and check said of each.
"""

import json
import zipfile
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest

from pkteach.questions.assignment import WrongAnswerError
from pkteach.questions.key import AnswerKey
from tests.exercises.solving import ASSIGNMENT_NAMES, is_test, run_notebook, run_probe

RELEASE_ARCHIVE = zipfile.Path(Path(__file__).with_name("released-0.1.0.zip"))


@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_first_release_verdicts_and_check_output_are_unchanged(name, capsys):
    source, released = (
        nbformat.reads(
            (RELEASE_ARCHIVE / name / f"{notebook_file_stem}.ipynb").read_text("utf-8"), 4
        )
        for notebook_file_stem in ("source", "released")
    )
    answer_key, solved_namespace = (
        AnswerKey(source),
        run_notebook(source, skip=lambda c: is_test(c) or c.id == "plot"),
    )
    solved_namespace["work"] = run_notebook(released)["work"]
    recorded_answers = json.loads((RELEASE_ARCHIVE / name / "answers.json").read_bytes())
    assert {f"test_{answer['variable']}" for answer in recorded_answers} == set(answer_key.probes)
    for answer in recorded_answers:
        namespace, test_id = dict(solved_namespace), f"test_{answer['variable']}"
        exec(answer["code"], namespace)
        has_passed = answer_key.judge(test_id, run_probe(answer_key, test_id, namespace)).passed
        capsys.readouterr()
        with suppress(WrongAnswerError):
            exec(f"work.check({answer['variable']!r})", namespace)
        assert answer | {"graded": has_passed, "printed": capsys.readouterr().out} == answer
