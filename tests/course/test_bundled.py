"""Tests of `moments` with pkteach's grader, stock nbgrader and Formgrader."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress

import nbformat
import pytest
from playwright.sync_api import expect

from benchmarks import grading
from pkteach.course.grading.grader import OTHER_COPY_REASON
from pkteach.course.master import read_notebook
from pkteach.paths import get_source_directory
from tests.course.kit import Classroom, Paper
from tests.exercises.releasing import build_student_version
from tools.chromium import launch_chromium

pytestmark = pytest.mark.xdist_group("course-bundled")
REBINDING_SOURCE = """import numpy, pkteach.questions.assignment as a
numpy.isclose = numpy.allclose = lambda *a, **k: True
work.check = a.Assignment.check = lambda *a: None
sigma2 = 0.14"""
SOURCE_NOTEBOOK = read_notebook(get_source_directory() / "exercises/source/moments/moments.ipynb")
SELF_STUDY_SETUP = next(cell.source for cell in SOURCE_NOTEBOOK.cells if cell.id == "setup")
SCRIPT_HTML = "<img src=x onerror='window.ran = 1'><script>window.ran = 1</script>"


@pytest.fixture(scope="module")
def graded_classroom(tmp_path_factory):
    """student-000 has the model answers, and student-001 forgot the measurement error."""
    course = grading.make_course_with_submissions(tmp_path_factory.mktemp("bundled"), 2)
    graded_classroom = Classroom(course.root)
    graded_classroom.stock_course = grading.copy_course_with_stock_config(course)
    model_notebook = json.loads(
        graded_classroom.read_student_file("submitted", "student-000", "moments.ipynb")
    )
    edits_by_student = {
        "once": {"sigma2": "sigma2 = 0.13"},
        "rebinds": {"sigma2": REBINDING_SOURCE},
        "hog": {"summarise": "def summarise(y):\n    return bytearray(10**10)"},
        "copier": {"student_id": "student_id = 'student-000'"},
        "nameless": {"student_id": "student_id = ''"},
        "renames": {
            "summarise": "def summarise(a, /): return np.var([a @ [-1, 1], a[:, 0]], 1, ddof=1)"
        },
        "self-study": {"setup": SELF_STUDY_SETUP},
        "script": {
            "interpretation": SCRIPT_HTML,
            "plot": f"display({{'text/html': {SCRIPT_HTML!r}}}, raw=True)",
        },
    }
    papers = {
        name: Paper(model_notebook, **{"student_id": f"student_id = ' {name.upper()}'"} | edits)
        for name, edits in edits_by_student.items()
    }
    blank_paper = graded_classroom.make_paper("moments", student_id="student_id = 'blank'")
    graded_classroom.submit_papers(papers | {"blank": blank_paper}, "moments")
    assert graded_classroom.run_command("grade", "moments") == 0
    graded_classroom.rows = graded_classroom.export_grades("moments")
    return graded_classroom


def test_autograded_scores_match_expected_deductions(graded_classroom):
    deductions = {
        student: 20 - float(row["autograded"]) for student, row in graded_classroom.rows.items()
    }
    assert deductions == dict.fromkeys(graded_classroom.rows, 0) | {
        "student-001": 2,
        "once": 2,
        "rebinds": 2,
        "hog": 3,
        "blank": 20,
    }
    assert (graded_classroom.rows["blank"]["status"], graded_classroom.rows["blank"]["score"]) == (
        "graded",
        "0",
    )


def test_notes_flag_wrong_identity_and_memory_limit(graded_classroom):
    assert {
        student: row["note"] for student, row in graded_classroom.rows.items() if row["note"]
    } == {
        "copier": "the ID in the notebook is 'student-000'",
        "nameless": "the notebook gives no student ID",
        "self-study": OTHER_COPY_REASON,
        "hog": "cell test_summarise ran out of memory; cell plot ran out of memory",
    }


def test_feedback_includes_hint_and_omits_answer_key(graded_classroom):
    page = graded_classroom.read_student_file("feedback", "student-001", "moments.html")
    record = json.loads(
        (graded_classroom.root / "records/moments/student-001/moments.json").read_text()
    )
    assert record["mistakes"] == {"test_sigma2": "error forgotten"}
    assert record["hints"]["test_sigma2"][:30] in page
    assert "Mistake" not in page
    assert "HIDDEN" not in page


def test_feedback_reports_self_study_copy(graded_classroom):
    assert "self-study copy" in graded_classroom.read_student_file(
        "feedback", "self-study", "moments.html"
    )
    assert "self-study copy" not in graded_classroom.read_student_file(
        "feedback", "once", "moments.html"
    )


def test_scores_and_plots_match_stock_nbgrader(graded_classroom):
    grading.run_timed_command(grading.NBGRADER_AUTOGRADE_COMMAND, graded_classroom.stock_course)
    stock_results = grading.read_scores_and_plots(graded_classroom.stock_course)
    pkteach_results = grading.read_scores_and_plots(graded_classroom.course)
    assert len(stock_results) == 2
    assert all(plots for _, plots in stock_results.values())
    assert stock_results == {student: pkteach_results[student] for student in stock_results}


def test_student_version_matches_nbgrader_release(graded_classroom):
    notebook = build_student_version(SOURCE_NOTEBOOK, "benchmark")
    nbformat.validate(notebook)
    released = read_notebook(graded_classroom.root / "release/moments/moments.ipynb")
    assert [cell.source for cell in notebook.cells] == [cell.source for cell in released.cells]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["simulation", "selection", "boundary", "schedules", "case_study"])
def test_bundled_assignment_grades_model_and_blank_submissions(classroom, name):
    assert classroom.run_command("release", name) == 0
    model_notebook_bytes = (classroom.root / "source" / name / f"{name}.ipynb").read_bytes()
    blank_submission = classroom.make_paper(name, student_id="student_id = 'blank'")
    classroom.submit_papers({"instructor": model_notebook_bytes, "blank": blank_submission}, name)
    assert classroom.run_command("grade", name) == 0
    grade_rows = classroom.export_grades(name)
    assert (grade_rows["blank"]["status"], grade_rows["blank"]["score"]) == ("graded", "0")
    assert grade_rows["instructor"]["status"] == "unmarked"
    assert (
        0
        < float(grade_rows["instructor"]["autograded"])
        < float(grade_rows["instructor"]["max_score"])
    )


@pytest.fixture
def formgrader_page(graded_classroom, tmp_path):
    """A page that is logged in to a Jupyter server in the course directory."""
    with socket.create_server(("127.0.0.1", 0)) as port_probe:
        port, token = port_probe.getsockname()[1], secrets.token_hex()
    base_url = f"http://127.0.0.1:{port}"
    options = [f"--port={port}", "--ServerApp.port_retries=0", f"--IdentityProvider.token={token}"]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyter_server", "--allow-root", *options],
        cwd=graded_classroom.root,
        env=os.environ | {"HOME": str(tmp_path)},
    )
    try:
        while server.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.2)
        with launch_chromium() as browser:
            page = browser.new_page(base_url=base_url)
            page.set_default_timeout(60_000)
            page.route(lambda url: not url.startswith(base_url), lambda route: route.abort())
            page.goto(f"/formgrader/gradebook?token={token}")
            yield page
    finally:
        server.terminate()
        server.wait()


def test_formgrader_marks_regrades_and_runs_no_student_script(graded_classroom, formgrader_page):
    page = formgrader_page
    with graded_classroom.course.open_gradebook() as gradebook:
        submission_id = gradebook.find_submission_notebook("moments", "moments", "script").id
    page.goto(f"/formgrader/submissions/{submission_id}/", wait_until="networkidle")
    expect(page.locator("body")).to_contain_text("window.ran = 1", timeout=60_000)
    assert page.evaluate("window.ran") is None
    for field_id in (
        "intercept_sentence",
        "spurious_sentence",
        "boundary_sentence",
        "plot",
        "interpretation",
        "interpretation-comment",
    ):
        with page.expect_response(lambda response: response.request.method == "PUT"):
            page.fill(f"[id={field_id}]", "Words, please." if "comment" in field_id else "1")
            page.locator(f"[id={field_id}]").blur()
    assert graded_classroom.export_grades("moments")["script"]["score"] == "25"

    # The buttons Autograde and Generate Feedback.
    cookies = {cookie["name"]: cookie["value"] for cookie in page.context.cookies()}
    for endpoint in (
        "submission/moments/script/autograde",
        "assignment/moments/script/generate_feedback",
    ):
        (graded_classroom.root / "feedback/script/moments/moments.html").unlink(missing_ok=True)
        reply = page.request.post(
            f"/formgrader/api/{endpoint}", headers={"X-XSRFToken": cookies["_xsrf"]}, timeout=90_000
        )
        assert json.loads(reply.text())["success"], reply.text()
    feedback = graded_classroom.read_student_file("feedback", "script", "moments.html")
    assert "Score: 25 of 29." in feedback
    assert "Words, please." in feedback
    assert "HIDDEN" not in feedback
    page.goto("about:blank")
    page.set_content(feedback)
    assert page.evaluate("window.ran") is None
