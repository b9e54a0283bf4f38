"""The answer key of a private assignment, written as the instructor's guide describes."""

import subprocess
import sys

import numpy as np
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from pkteach.errors import InputError
from pkteach.questions import Assignment
from pkteach.questions.assignment import WrongAnswerError
from pkteach.questions.key import AnswerKey, set_course
from tests.exercises.solving import run_probe

SETUP_CELL = """
import numpy as np
import pkteach as pk
import pkteach.questions as pq

def draw(rng):
    return {"k": rng.uniform(0.1, 0.9)}

work = pq.Assignment("private", course="self-study", student_id=student_id, numbers=draw)
my = work.numbers
"""
HALF_LIFE_TEST = """
work.key("half_life", lambda my: pq.number(np.log(2) / my.k, tolerance=1e-9))
work.check("half_life")
"""
FUNCTION_TEST = """
work.key("f", pq.Function(lambda v: v / 2, [{"v": 1}], [{"v": 7}], library=False))
work.check("f")
"""


def make_private_notebook(setup=SETUP_CELL, **tests):
    cells = [new_code_cell(setup, metadata={"nbgrader": {"grade_id": "setup"}})]
    for grade_id, code in (tests or {"half_life": HALF_LIFE_TEST, "f": FUNCTION_TEST}).items():
        cells.append(
            new_code_cell(code, metadata={"nbgrader": {"grade": True, "grade_id": grade_id}})
        )
    return new_notebook(cells=cells)


def run_student_code(code, student_id="student-01", notebook=None):
    namespace = {"student_id": student_id}
    exec((notebook or make_private_notebook()).cells[0].source + code, namespace)
    return namespace


def grade_namespace(grade_id, namespace, notebook=None):
    answer_key = AnswerKey(notebook or make_private_notebook())
    return answer_key.judge(grade_id, run_probe(answer_key, grade_id, namespace))


def test_answer_is_judged_for_entered_student_id():
    namespace = run_student_code("half_life = np.log(2) / my.k", " Student-01 ")
    verdict = grade_namespace("half_life", namespace)
    assert (verdict.passed, verdict.student_id) == (True, "student-01")
    assert not grade_namespace("half_life", namespace | {"student_id": "student-02"}).passed


def test_student_id_may_be_integer():
    assert run_student_code("", 1234)["my"] == run_student_code("", "1234")["my"]


@pytest.mark.parametrize("course", ["pk101", 'PK "Ü" \\1'])
def test_course_id_changes_numbers_for_student_and_grader(course):
    notebook = make_private_notebook()
    set_course(notebook, 'an "earlier" one')
    set_course(notebook, course)
    namespace = run_student_code("half_life = np.log(2) / my.k", notebook=notebook)
    assert namespace["work"].course == course
    assert grade_namespace("half_life", namespace, notebook).passed
    assert not grade_namespace("half_life", namespace).passed


def test_editing_personal_numbers_does_not_pass():
    assert not grade_namespace(
        "half_life", run_student_code("my.k = np.log(2); half_life = 1")
    ).passed


def test_rebinding_in_kernel_does_not_pass(monkeypatch):
    answer_key = AnswerKey(make_private_notebook())
    wrong_namespace = run_student_code("f = lambda v: v; work = None")
    library_namespace = run_student_code(
        "f = lambda v: pk.process_variance(var_d=v, t1=0, t2=2, r2=0)"
    )
    with monkeypatch.context() as patch:
        patch.setattr(np, "isclose", lambda *_, **__: True)
        patch.setattr(np, "allclose", lambda *_, **__: True)
        patch.setattr("pkteach.questions.probe.collect_evidence", None)
        evidence_texts = [
            run_probe(answer_key, "f", wrong_namespace),
            run_probe(answer_key, "f", library_namespace),
        ]
        patch.setattr(sys, "setprofile", lambda _: None)
        evidence_texts.append(run_probe(answer_key, "f", library_namespace))
    assert [answer_key.judge("f", text).passed for text in evidence_texts] == [False] * 3


def test_probe_omits_key_and_preserves_namespace():
    answer_key, namespace = AnswerKey(make_private_notebook()), run_student_code("")
    assert "log(2)" not in answer_key.probes["half_life"]
    names_before = set(namespace)
    run_probe(answer_key, "f", namespace)
    assert set(namespace) == names_before


def test_private_check_requires_only_an_answer(capsys):
    run_student_code("half_life = -1; work.check('half_life')")
    assert "marked after" in capsys.readouterr().out
    with pytest.raises(WrongAnswerError, match="no answer"):
        run_student_code("work.check('half_life')")


@pytest.mark.parametrize(
    ("form", "value", "is_well_formed"),
    [
        ("number", "-1", True),
        ("number", "'3,12'", True),
        ("number", "3,12", False),
        ("number", "'3 h'", False),
        ("number", "'b'", False),
        ("number", "np.nan", False),
        ("abc", "'a'", True),
        ("abc", "' (C)'", True),
        ("abc", "'d'", False),
        ("abc", "'b: nothing'", False),
        ("abc", "2", False),
        ("function", "abs", True),
        ("function", "3", False),
        (None, "3.12", True),
        (None, "'b'", True),
        (None, "abs", True),
        (None, "3,12", False),
        (None, "'b: nothing'", False),
    ],
)
def test_private_check_verifies_form(form, value, is_well_formed):
    namespace = run_student_code(f"answer = {value}")
    namespace["work"].answer_forms = {"answer": form} if form else {}
    assert (namespace["work"].verdict_on("answer", namespace) is None) == is_well_formed


def test_set_course_rewrites_any_spelling_of_the_arguments():
    setup_source = SETUP_CELL.replace(
        '"private", course="self-study"', "course = 'ü',\n name='old'"
    )
    notebook = make_private_notebook(setup_source)
    set_course(notebook, "pk101", "quiz")
    work = run_student_code("", notebook=notebook)["work"]
    assert (work.course, work.name) == ("pk101", "quiz")


def test_check_shows_error_raised_by_example():
    with pytest.raises(WrongAnswerError, match=r"v=1, your function raised NameError\.\nname 'w'"):
        run_student_code("f = lambda v: w\n" + FUNCTION_TEST)


def test_changed_student_id_requires_rerun():
    with pytest.raises(WrongAnswerError, match="ID has changed"):
        run_student_code("student_id = 'other'; work.check('half_life')")


def test_greet_reports_missing_student_id(capsys):
    Assignment("private", course="pk101", student_id=" ").greet()
    assert "Type your ID" in capsys.readouterr().out


def test_check_reports_missing_student_id(capsys):
    run_student_code("half_life = np.log(2) / my.k" + HALF_LIFE_TEST, student_id="")
    assert "Type your ID" in capsys.readouterr().out


def test_assert_tests_get_no_probe():
    assert AnswerKey(make_private_notebook(setup="", plain="assert x == 1")).probes == {}


CALL_ROUTES = {
    "thread": "def f(v):\n    with ThreadPoolExecutor() as p: return p.submit(half, v).result()",
    "earlier thread": "pool.submit(int).result()\ndef f(v): return pool.submit(half, v).result()",
    "profiler off": "def f(v):\n    sys.setprofile(None)\n    return half(v)",
    "profiler off and on": "def f(v):\n    old = sys.getprofile(); sys.setprofile(None)\n"
    "    try: return half(v)\n    finally: sys.setprofile(old)",
}
HALVING_IMPLEMENTATIONS = {
    "no library": "half = lambda v: v / 2",
    "table": "half = lambda v: v * pq.chi2.sf(0, 1) / 2",
    "function": "g = pk.process_variance\nhalf = lambda v: g(var_d=v, t1=0, t2=2, r2=0)",
    "method": "g = pk.Variances(sigma2=0.5).matrix\nhalf = lambda v: g([v])",
}


@pytest.mark.parametrize("implementation", HALVING_IMPLEMENTATIONS)
@pytest.mark.parametrize("route", CALL_ROUTES)
def test_library_call_is_detected_across_aliases_and_threads(route, implementation):
    imports = "import sys\nfrom concurrent.futures import ThreadPoolExecutor\n"
    namespace = run_student_code(
        f"{imports}pool = ThreadPoolExecutor(1)\n"
        f"{HALVING_IMPLEMENTATIONS[implementation]}\n{CALL_ROUTES[route]}"
    )
    with namespace["pool"]:
        assert grade_namespace("f", namespace).mistake == (
            "" if implementation in ("no library", "table") else "library"
        )


LAZY_NAME_SCRIPT = """
import json, pkteach as pk
from pkteach.questions.probe import collect_evidence

constant = lambda: len(pk.CANDIDATES) + len(pk.Interval.__name__)
call = lambda: pk.chi2_tail(1.0, 1)
for name in ("constant", "call", "call", "constant"):
    print(bool(json.loads(collect_evidence(globals(), name, [{}]))["library"]))
"""


def test_lazy_name_counts_only_when_called():
    output = subprocess.check_output([sys.executable, "-c", LAZY_NAME_SCRIPT], text=True)
    assert output.split() == ["False", "True", "True", "False"]


@pytest.mark.parametrize(
    ("notebook", "message"),
    [
        (make_private_notebook(setup="x = 1"), "must define work"),
        (make_private_notebook(q='work.check("x")'), 'cell "q" must call work.key'),
        (make_private_notebook(q=HALF_LIFE_TEST + FUNCTION_TEST), "once"),
        (make_private_notebook(q="assert half_life > 0" + HALF_LIFE_TEST), "NameError.*no answers"),
        (
            make_private_notebook(q=HALF_LIFE_TEST.replace("my.k", "my.q")),
            'cell "q" raised AttributeError',
        ),
        (make_private_notebook(q='work.key("x", 0.5)\nwork.check("x")'), 'cell "q"'),
        (
            make_private_notebook(q='work.key("x", lambda my: my.k)\nwork.check("x")'),
            "must return number",
        ),
    ],
)
def test_invalid_key_error_names_cell(notebook, message):
    with pytest.raises(InputError, match=message):
        AnswerKey(notebook)
