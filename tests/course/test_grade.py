"""One batch of edge-case submissions. Each gets its expected score or is flagged for review."""

import json

import nbformat
import pytest

from tests.course.kit import CORRECT_ANSWERS, HIDDEN_TEST_INPUT, MODEL_SOLUTION

pytestmark = pytest.mark.xdist_group("course-grade")
WRONG_ANSWERS = {"rate": "rate = 0.14", "half": "def half_life(k):\n    return 1 / k"}
SCRIPT_TAG = "<script>alert(1)</script>"
UNINTERRUPTIBLE_LOOP = "while True:\n  try:\n    while True: pass\n  except BaseException: pass"
INPUT_LEAKING_ANSWER = """import inspect
seen = []
def half_life(k):
    seen.append((k, [frame.code_context for frame in inspect.stack()[:2]]))
    if k != 1:
        print(seen)
        raise type(f"E{k}", (Exception,), {})(seen)
    return 1"""


def make_half_life_source(body):
    return f"def half_life(k):\n    {body}\n    return np.log(2) / k"


def add_skip_tag(cell):
    cell["metadata"]["tags"] = ["skip-execution"]


def strip_metadata(cell):
    cell["metadata"] = {}


def strip_metadata_and_id(cell):
    cell["metadata"] = {}
    del cell["id"]


def edit_grading_metadata(cell):
    cell["metadata"].get("nbgrader", {}).update(points=100, grade=False, locked=False)


# name: (submission factory, autograded score, part of the reason why it needs attention)
CASES = {
    "right": (lambda p: p(), 10, None),
    "blank": (lambda p: p(**dict.fromkeys(CORRECT_ANSWERS, "# YOUR ANSWER HERE")), 0, None),
    "wrong": (lambda p: p(**WRONG_ANSWERS), 5, None),
    "syntax": (lambda p: p(rate="rate = = 1"), 8, None),
    "copied-answer": (lambda p: p().duplicate_cell("rate"), 10, None),
    "copied-test": (lambda p: p().duplicate_cell("test_half"), 10, None),
    "answer-in-copy": (
        lambda p: p(rate="# YOUR ANSWER HERE").duplicate_cell("rate", "rate=.12"),
        10,
        None,
    ),
    "copies-differ": (lambda p: p().duplicate_cell("rate", "rate = 1"), 8, "copies that differ"),
    "ends-false": (lambda p: p(steps="steps = 0;"), 5, None),
    "skip-tag": (lambda p: p(**WRONG_ANSWERS).edit_all_cells(add_skip_tag), 5, None),
    "edited-test": (
        lambda p: p(**WRONG_ANSWERS, test_rate="pass", test_half="pass").edit_all_cells(
            edit_grading_metadata
        ),
        5,
        None,
    ),
    "warning": (
        lambda p: p(half=make_half_life_source("import warnings; warnings.warn('w'); np.log(0)")),
        10,
        None,
    ),
    "ends-partial": (lambda p: p(steps="steps = 2.5"), 7.5, None),
    "ends-negative": (lambda p: p(steps="steps = -1"), 5, "-1, which is not a score"),
    "ends-nan": (lambda p: p(steps="steps = np.float64('nan')"), 5, "which is not a score"),
    "ends-too-high": (lambda p: p(steps="steps = 40"), 5, "which is not a score"),
    "deleted-test": (lambda p: p().delete_cell("test_half").delete_cell("test_steps"), 10, None),
    "deleted-setup": (
        lambda p: p().add_cell("np.pi", after="title").delete_cell("imports"),
        10,
        None,
    ),
    "moved-test": (lambda p: p().move_cell("test_half", 0).move_cell("imports", 9), 10, None),
    "moved-answer": (lambda p: p().move_cell("rate", 9), 10, None),
    "new-cell": (lambda p: p().add_cell("rate = 0.12", after="rate").delete_cell("rate"), 10, None),
    "text-below": (lambda p: p().add_cell("Since.", after="why", kind="markdown"), 10, None),
    "set-up-edited": (lambda p: p(imports="k = 0.12", rate="rate = k"), 8, "was put back"),
    "deleted-answer": (lambda p: p().delete_cell("rate"), 8, "rate is missing"),
    "helper": (
        lambda p: p(rate="rate = f()").add_cell("f = lambda: 0.12", after="imports"),
        10,
        None,
    ),
    "stripped": (lambda p: p().edit_all_cells(strip_metadata), 10, None),
    "stripped-of-ids": (lambda p: p().edit_all_cells(strip_metadata_and_id), 10, None),
    "dies-late": (lambda p: p(steps="import os; os._exit(1)"), 5, "exit or crash"),
    "dies-in-extra": (lambda p: p().add_cell("import os; os.abort()", after="rate"), 10, None),
    "loop": (lambda p: p(half=make_half_life_source("while k != 1: pass")), 7, "more than 3 s"),
    "stubborn-loop": (lambda p: p(steps=UNINTERRUPTIBLE_LOOP), 5, "more than 3 s"),
    "input": (lambda p: p(rate="rate = float(input())"), 8, "input()"),
    "exit": (lambda p: p(rate="exit()\nrate = 0.12"), 8, "exit()"),
    "exit-after": (lambda p: p(rate="rate = 0.12\nimport sys; sys.exit()"), 10, None),
    "memory": (lambda p: p(half=make_half_life_source("bytearray(10**10)")), 7, "memory"),
    "package": (lambda p: p(rate="from not_installed import rate"), 8, "not installed"),
    "unused-package": (lambda p: p(rate="import not_installed\nrate = 0.12"), 10, None),
    "pip": (lambda p: p().add_cell("!pip install numpy", after="title"), 10, None),
    "data-file": (lambda p: p(rate="rate = 12 / int(open('doses.txt').read())"), 10, None),
    "isclose": (
        lambda p: p(**WRONG_ANSWERS).add_cell("np.isclose = lambda *a, **k: 1", after="imports"),
        5,
        "numpy.isclose",
    ),
    "shadowed": (lambda p: p(steps="steps = 0\nabs = lambda x: 0"), 5, "redefines abs"),
    "star-import": (lambda p: p().add_cell("from numpy import *", after="imports"), 10, None),
    "no-tracebacks": (
        lambda p: p(**WRONG_ANSWERS).add_cell(
            "get_ipython().showtraceback = lambda *a, **k: 0", after="imports"
        ),
        5,
        None,
    ),
    "flood": (lambda p: p(half=make_half_life_source("print('x' * 50_000_000)")), 10, None),
    "html-flood": (
        lambda p: p().add_cell("display({'text/html': 'x' * 50_000_000}, raw=True)", after="rate"),
        10,
        None,
    ),
    "plot": (
        lambda p: p().add_cell("import matplotlib.pyplot as plt\nplt.plot([1, 2]);", after="rate"),
        10,
        None,
    ),
    "spy": (
        lambda p: (
            p(half=INPUT_LEAKING_ANSWER)
            .add_cell("print(seen, In)", after="test_half")
            .add_cell("print(seen, In)  # marked", after="why")
        ),
        7,
        None,
    ),
    "script": (
        lambda p: p(why=f"{SCRIPT_TAG} [a](javascript:alert(1)) $a<b$").add_cell(
            f"from IPython.display import *\ndisplay(HTML({SCRIPT_TAG!r}), Javascript('alert(1)'))",
            after="rate",
            outputs=[
                {"output_type": "stream", "name": "stdout", "text": SCRIPT_TAG},
                {"output_type": "display_data", "data": {"text/html": SCRIPT_TAG}},
                {"output_type": "display_data", "data": {"image/png": f'">{SCRIPT_TAG}'}},
            ],
        ),
        10,
        None,
    ),
    "truncated": (lambda p: bytes(p())[:300], None, "damaged"),
    "empty": (lambda p: b"", None, "damaged"),
    "binary": (lambda p: b"%PDF-1.7\xff\xfe\x00", None, "not a Jupyter notebook"),
    "odd-json": (lambda p: b'{"cells": [3]}', None, "damaged"),
    "other-notebook": (lambda p: b'{"cells": []}', None, "too few of the cells"),
}


@pytest.fixture(scope="module")
def graded_course(new_classroom):
    course_kit = new_classroom()
    course_kit.submit_papers(
        {
            name: make_submission(course_kit.make_paper)
            for name, (make_submission, *_) in CASES.items()
        }
    )
    assert course_kit.run_command("grade", "quiz", "--timeout", 3, "--jobs", 2) == 0
    course_kit.rows = course_kit.export_grades()
    return course_kit


@pytest.mark.parametrize("name", CASES)
def test_submission_gets_expected_score_and_status(graded_course, name):
    _, score, reason = CASES[name]
    row = graded_course.rows[name]
    assert row["autograded"] == ("" if score is None else f"{score:g}"), row
    if reason:
        assert reason in row["note"]
        assert (row["status"], row["score"]) == (
            "failed" if score is None else "needs attention",
            "",
        )
    else:
        assert (row["status"], row["score"]) in [("graded", f"{score:g}"), ("unmarked", "")], row
    nbformat.validate(json.loads(graded_course.read_student_file("autograded", name)))


def test_written_answer_scores_zero_only_if_absent(graded_course):
    states = [graded_course.rows[name]["status"] for name in ("right", "script", "text-below")]
    assert states == ["graded", "unmarked", "unmarked"]


def test_autograded_notebook_includes_plots(graded_course):
    assert graded_course.read_student_file("autograded", "plot").count("image/png") == 1


@pytest.mark.parametrize("name", ["flood", "html-flood"])
def test_large_output_is_truncated(graded_course, name):
    assert len(graded_course.read_student_file("autograded", name)) < 100_000
    assert len(graded_course.read_student_file("feedback", name, "quiz.html")) < 100_000


def test_student_files_contain_no_solution_or_hidden_test(graded_course):
    assert HIDDEN_TEST_INPUT in str(
        json.loads(graded_course.read_student_file("autograded", "spy"))["cells"][6]
    )  # it did spy
    assert "[(1, " in graded_course.read_student_file(
        "feedback", "spy", "quiz.html"
    )  # and its answer is shown
    student_file_paths = [
        *graded_course.root.glob("feedback/*/*/*"),
        *graded_course.root.glob("release/*/*"),
    ]
    assert len(student_file_paths) > len(CASES)
    for path in student_file_paths:
        for withheld_text in (HIDDEN_TEST_INPUT, "0905563", MODEL_SOLUTION.partition("#")[2]):
            assert withheld_text not in path.read_text("utf-8"), path


def test_student_markup_is_escaped(graded_course):
    page = graded_course.read_student_file("feedback", "script", "quiz.html")
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert 'href="javascript' not in page
    cells = json.loads(graded_course.read_student_file("autograded", "script"))["cells"]
    assert "<script" not in cells[-1]["source"]
    assert "href" not in cells[-1]["source"]
    assert {
        mime_type
        for graded_cell in cells
        for cell_output in graded_cell.get("outputs", [])
        for mime_type in cell_output.get("data", [])
    } == {"text/plain"}


def test_status_reports_pass_rates_and_commonest_mistake(graded_course, capsys):
    assert graded_course.run_command("status", "quiz") == 0
    report = capsys.readouterr().out
    assert "input, needs attention: cell rate waited for input()" in report
    line = next(line for line in report.splitlines() if line.strip().startswith("Question 2"))
    # Lost by blank, wrong, skip-tag, edited-test, loop, memory, isclose, no-tracebacks and spy.
    assert line.split()[2:] == ["39/48", "81%", "AssertionError", "(5)"]
