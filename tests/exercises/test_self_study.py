"""The self-study copy compared with a course's copy, and the score cell of both."""

import nbformat
import pytest

from pkteach import InputError
from pkteach.paths import get_source_directory
from pkteach.questions import build_self_study_notebook
from pkteach.questions.assignment import WrongAnswerError
from pkteach.questions.outline import build_outline
from tests.exercises.releasing import build_student_version
from tests.exercises.solving import (
    ASSIGNMENT_NAMES,
    fill_in_answers,
    find_cell,
    read_source,
    run_notebook,
    run_solutions,
)

# Right on the examples, none of which has a first sample at the dose.
EXAMPLES_ONLY_SOLUTION = find_cell(read_source("moments"), "solve_moments").source.replace(
    "* t1", "* (t1 or 1)"
)


def make_self_study_copy(name="moments"):
    return nbformat.from_dict(build_self_study_notebook(name))


def make_course_copy(course="pk101"):
    return build_student_version(read_source("moments"), course)


def capture_stdout(code, namespace, capsys):
    capsys.readouterr()
    exec(code, namespace)
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_self_study_clears_same_regions_as_nbgrader(name):
    self_study_copy = make_self_study_copy(name)
    nbformat.validate(self_study_copy)
    for cell in build_student_version(read_source(name), "self-study").cells[1:]:
        expected = cell.source.replace("pq.Assignment(", "pq.SelfStudy(")
        assert find_cell(self_study_copy, cell.id).source == expected.replace(
            "Marked by your instructor", "Mark yourself on"
        )


def test_only_self_study_checks_unseen_inputs(capsys):
    answer_and_check_code = EXAMPLES_ONLY_SOLUTION + "\nwork.check('solve_moments')"
    assert (
        capture_stdout(answer_and_check_code, run_notebook(make_course_copy()), capsys)
        == "solve_moments is right on the examples.\n"
    )
    with pytest.raises(WrongAnswerError, match=r"(?s)other inputs.*t1=0, t2=7\.25.*work\.reveal"):
        exec(answer_and_check_code, run_notebook(make_self_study_copy()))


def test_reveal_requires_attempt_and_shows_one_solution(capsys):
    namespace = run_notebook(make_self_study_copy())
    assert capture_stdout("work.reveal('2a')", namespace, capsys).startswith("Try 2a first")
    output = capture_stdout("my_sigma2 = 1; work.reveal(' 2A')", namespace, capsys)
    assert "(my.var_d - 2 * my.r2) / (my.t2 - my.t1)" in output
    assert "my_tau2" not in output
    assert output == capture_stdout("work.reveal('my_sigma2')", namespace, capsys)
    assert capture_stdout("work.reveal('2b')", namespace, capsys).startswith("Try 2b first")
    with pytest.raises(InputError, match="Choose from: 1a; 1b; 1b, in words"):
        exec("work.reveal('9z')", namespace)


@pytest.mark.parametrize("name", ASSIGNMENT_NAMES)
def test_reveal_shows_explanation_or_rubric_for_every_question(name, capsys):
    namespace = run_solutions(name) | {"work": run_notebook(make_self_study_copy(name))["work"]}
    for question in build_outline(read_source(name), read_source(name)).values():
        output = capture_stdout(f"work.reveal({question.label!r})", namespace, capsys)
        assert question.prompt in output
        assert "SOLUTION" not in output
        assert "work.key" not in output
        if question.is_manual:
            assert question.rubric
            assert question.rubric in output
            assert question.model_answer.splitlines()[-1].replace("### END SOLUTION", "") in output
        else:
            assert "# " in output.partition("Worked solution")[2]


@pytest.mark.parametrize("course", ["pk101", "self-study"])
@pytest.mark.parametrize("question", ["1a", "sigma2", "4c"])
def test_course_copy_reveals_no_solution(course, question, capsys):
    output = capture_stdout(
        f"sigma2 = 1; work.reveal({question!r})", run_notebook(make_course_copy(course)), capsys
    )
    assert output == "This copy of the assignment does not show solutions.\n"


@pytest.mark.parametrize("make_copy", [make_self_study_copy, make_course_copy])
def test_score_cell_prints_score_and_unfinished_questions(make_copy, capsys):
    notebook = fill_in_answers(make_copy(), "moments", sigma2="sigma2 = 0.14", summarise="")
    lines = capture_stdout(notebook.cells[-1].source, run_notebook(notebook), capsys).splitlines()
    assert lines[:4] == [
        "Score so far: 15 of 20 points from the checks.",
        "Unfinished:",
        "  1a (sigma2): not right yet",
        "  3a (summarise): no answer",
    ]
    assert "9 more points" in lines[-1]


def test_wrong_answer_in_notebook_warns_without_raising(capsys):
    exec(
        "sigma2 = 0.13; work.check('sigma2')",
        run_notebook(make_course_copy()) | {"get_ipython": None},
    )
    assert capsys.readouterr().err.startswith("Not yet. You have allowed for one")


def test_retired_question_is_checked_and_revealed(capsys):
    retired = nbformat.read(get_source_directory() / "exercises/retired/selection.ipynb", 4)
    namespace = {"student_id": "me"}
    exec(find_cell(retired, "setup").source.replace("pq.Assignment(", "pq.SelfStudy("), namespace)
    exec(find_cell(retired, "replicates").source.replace("ceil", "floor"), namespace)
    exec("work.check('replicates'); work.reveal('2c')", namespace)
    output = capsys.readouterr().out
    assert "replicates is right" in output
    assert "\nreplicates = np.ceil" in output
