"""Tests that releasing, regrading and exporting lose no data and export no stale score."""

import os
import signal
import subprocess
import sys
import time

import nbformat
import pytest

from pkteach.cli import main
from pkteach.course.grading import grade
from tests.course.kit import make_cell, make_quiz, wrap_solution

pytestmark = pytest.mark.xdist_group("course-cycle")


def export_states_and_scores(classroom):
    return {
        student: (row["status"], row["score"]) for student, row in classroom.export_grades().items()
    }


def test_init_rejects_existing_course(classroom, capsys):
    assert main(["course", "init", str(classroom.root)]) == 1
    assert "already holds" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("release", "quizz"), "Choose from"),
        (("grade", "moments"), "has not been released"),
        (("grade", "quiz"), "nothing to grade"),
        (("collect", "quiz", "x.zip"), "no students"),
        (("accept", "quiz", "nobody"), "nothing to accept"),
    ],
)
def test_command_with_missing_prerequisite_reports_it(classroom, capsys, arguments, message):
    assert classroom.run_command(*arguments) == 1
    assert message in capsys.readouterr().err


def test_release_rejects_invalid_source_and_keeps_previous_release(classroom, capsys):
    source_path, released_path = (
        classroom.root / step / "quiz/quiz.ipynb" for step in ("source", "release")
    )
    original_release, notebook = released_path.read_bytes(), make_quiz()
    notebook.cells[2].source = "### BEGIN SOLUTION\nrate = 0.12"
    nbformat.write(notebook, source_path)
    assert classroom.run_command("release", "quiz") == 1
    assert "no end solution statement" in capsys.readouterr().err
    assert released_path.read_bytes() == original_release
    notebook.cells[2].source = wrap_solution("rate = 0.13")
    nbformat.write(notebook, source_path)
    assert classroom.run_command("release", "quiz") == 1
    assert "do not pass its test test_rate" in capsys.readouterr().err
    notebook = make_quiz()
    notebook.cells[5].source = notebook.cells[5].source.replace("TESTS", "TEST")
    nbformat.write(notebook, source_path)
    assert classroom.run_command("release", "quiz") == 1
    assert "does not know the marker" in capsys.readouterr().err
    assert released_path.read_bytes() == original_release


def test_regrade_preserves_manual_marks_and_invalidates_stale_scores(classroom, capsys):
    input_paper = classroom.make_paper(rate="rate = input()")
    classroom.submit_papers(
        {
            "a": classroom.make_paper(why="Since."),
            "b": classroom.make_paper(why="As."),
            "c": input_paper,
        }
    )
    classroom.run_command("grade", "quiz")
    classroom.save_mark("a", "why", 4, "Say <b>why</b>.")
    classroom.save_mark("b", "why", 3)
    classroom.run_command("accept", "quiz", "c")
    expected_summary = {"a": ("graded", "14"), "b": ("graded", "13"), "c": ("graded", "8")}
    assert export_states_and_scores(classroom) == expected_summary
    assert grade.grade_assignment(classroom.course, "quiz") == 0
    assert grade.grade_assignment(classroom.course, "quiz", force=True) == 3
    assert export_states_and_scores(classroom) == expected_summary
    assert "Say &lt;b&gt;why" in classroom.read_student_file("feedback", "a", "quiz.html")

    classroom.submit_papers(
        {
            "a": classroom.make_paper(why="Since.", rate="rate = 0"),
            "b": classroom.make_paper(why="New."),
        }
    )
    assert export_states_and_scores(classroom) == expected_summary | dict.fromkeys(
        "ab", ("not graded", "")
    )
    assert not list(classroom.root.glob("feedback/a/*/*"))
    assert grade.grade_assignment(classroom.course, "quiz") == 2
    assert export_states_and_scores(classroom) == expected_summary | {
        "a": ("graded", "12"),
        "b": ("unmarked", ""),
    }
    with classroom.course.open_gradebook() as gradebook:
        assert gradebook.find_grade("why", "quiz", "quiz", "b").manual_score == 3

    notebook = make_quiz()
    notebook.cells[3].source = "assert rate >= 0"
    nbformat.write(notebook, classroom.root / "source/quiz/quiz.ipynb")
    assert classroom.run_command("grade", "quiz", "--force") == 1
    assert "changed since the release" in capsys.readouterr().err
    classroom.run_command("release", "quiz")
    assert set(export_states_and_scores(classroom).values()) == {("not graded", "")}
    classroom.run_command("grade", "quiz")
    assert export_states_and_scores(classroom)["a"] == ("graded", "14")


@pytest.mark.slow
def test_killed_regrade_exports_no_stale_score_and_resumes(classroom, tmp_path):
    slow_source = "import time; time.sleep(0.2); rate = 0.12"
    classroom.submit_papers(
        {
            f"student-{number}": classroom.make_paper(rate=slow_source, why="Since.")
            for number in range(6)
        }
    )
    classroom.run_command("grade", "quiz", "--jobs", 6)
    classroom.save_mark("student-5", "why", 5)
    last_feedback_path = classroom.root / "feedback/student-5/quiz/quiz.html"
    command = [sys.executable, "-m", "pkteach", "course", "grade", "quiz", "--force", "--jobs", "1"]
    with subprocess.Popen(
        command, cwd=classroom.root, env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as process:
        while process.poll() is None and (
            last_feedback_path.exists() or not list(classroom.root.glob("feedback/*/*/*"))
        ):
            time.sleep(0.01)
        process.send_signal(signal.SIGKILL)
    assert export_states_and_scores(classroom)["student-5"] == ("not graded", "")
    assert 0 < grade.grade_assignment(classroom.course, "quiz", jobs=6) < 6
    assert {row["autograded"] for row in classroom.export_grades().values()} == {"10"}
    assert export_states_and_scores(classroom)["student-5"] == ("graded", "15")
    assert not list(tmp_path.glob("pkteach-*"))  # the sandbox removed its temporary directories


def test_export_writes_canvas_moodle_and_summary_csv(classroom, tmp_path):
    roster = tmp_path / "canvas.csv"
    roster.write_text(
        "Student,ID,SIS User ID,SIS Login ID,Section\n"
        + "".join(
            f'"Student, {number}",{number},00{number},s{number},A\n' for number in range(1, 6)
        )
        + '"=1+1, Ünïcode",6,006,s6,@B\n',
        "utf-8",
    )
    classroom.run_command("roster", roster)
    papers = {
        "student1_1_11_quiz.ipynb": classroom.make_paper(rate="", half="", steps=""),
        "student2_2_12_quiz.ipynb": classroom.make_paper(why="Since."),
        "student3_3_13_quiz.pdf": b"%PDF",
        "student4_4_14_quiz.ipynb": classroom.make_paper(rate="exit()"),
        "unicode_LATE_6_16_quiz (1).ipynb": classroom.make_paper(),
    }
    classroom.run_command("collect", "quiz", classroom.write_zip(papers))
    classroom.run_command("grade", "quiz")
    rows = list(classroom.export_grades().values())
    expected_states = ["graded", "unmarked", "failed", "needs attention", "absent", "graded"]
    assert [row["status"] for row in rows] == expected_states
    expected_scores = ["0", "", "", "", "", "10"]
    assert [row["score"] for row in rows] == expected_scores
    # A blank would erase the grade in either LMS, so those without a score have no row.
    points_row, *canvas_rows = classroom.read_export_csv("quiz-canvas.csv")
    assert (points_row["Student"], points_row["quiz"]) == ("Points Possible", "15")
    assert [list(row.values()) for row in canvas_rows] == [
        ["Student, 1", "1", "001", "s1", "A", "0"],
        ["'=1+1, Ünïcode", "6", "006", "s6", "'@B", "10"],
    ]
    moodle_rows = classroom.read_export_csv("quiz-moodle.csv")
    assert {row["ID number"]: row["quiz (out of 15)"] for row in moodle_rows} == {
        "001": "0",
        "006": "10",
    }
    assert "Email address" not in moodle_rows[0]
    assert (rows[-1]["last_name"], rows[-1]["late"], rows[0]["late"]) == ("'=1+1", "late", "")
    classroom.run_command("accept", "quiz", "003", "004")
    assert [row["score"] for row in classroom.export_grades().values()][2:4] == ["0", "8"]


def test_export_writes_files_per_assignment_with_stored_scale(classroom, capsys):
    (classroom.root / "source/other").mkdir()
    nbformat.write(make_quiz(), classroom.root / "source/other/other.ipynb")
    classroom.run_command("release", "other")
    classroom.submit_papers({"a": classroom.make_paper(), "b": classroom.make_paper(rate="")})
    classroom.run_command("grade", "quiz")
    (classroom.root / "export").mkdir()
    (classroom.root / "export/canvas.csv").write_text("From an earlier release, with blanks.")
    assert classroom.run_command("export", "quiz", "--out-of", "100") == 0
    assert classroom.run_command("export") == 0
    assert capsys.readouterr().out.count("out of 100, scaled from 15") == 2
    exported_file_names = {path.name for path in classroom.root.glob("export/*")}
    assert exported_file_names == {"grades.csv", "quiz-canvas.csv", "quiz-moodle.csv"}
    assert [row["quiz"] for row in classroom.read_export_csv("quiz-canvas.csv")] == [
        "100",
        "66.6667",
        "53.3333",
    ]
    classroom.run_command("export", "--student", "b")
    assert [row["quiz (out of 100)"] for row in classroom.read_export_csv("quiz-moodle.csv")] == [
        "53.3333"
    ]
    classroom.submit_papers(
        {"a": classroom.make_paper(why="New."), "b": classroom.make_paper(why="New.")}
    )
    classroom.run_command("export")
    assert [path.name for path in classroom.root.glob("export/*")] == ["grades.csv"]


def test_score_sums_notebooks_and_applies_late_penalty(classroom):
    cells = [
        make_cell("x", wrap_solution("x = 1"), solution=True),
        make_cell("test_x", "assert x == 1", points=7),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), classroom.root / "source/quiz/more.ipynb")
    classroom.run_command("release", "quiz")
    classroom.enrol(["both", "one", "tardy"])
    second_notebook = (classroom.root / "source/quiz/more.ipynb").read_bytes()
    files = {f"{student}/a.ipynb": classroom.make_paper() for student in ("both", "one", "tardy")}
    classroom.run_command(
        "collect",
        "quiz",
        classroom.write_zip(
            files | {"both/b.ipynb": second_notebook, "tardy/b.ipynb": second_notebook}
        ),
    )
    (classroom.root / "submitted/tardy/quiz/timestamp.txt").write_text("2030-01-02 00:00:00 UTC")
    with classroom.course.open_gradebook() as gradebook:
        gradebook.update_or_create_assignment("quiz", duedate="2030-01-01 00:00:00 UTC")
    with (classroom.root / "nbgrader_config.py").open("a") as config:
        config.write('c.LateSubmissionPlugin.penalty_method = "zero"\n')
    classroom.run_command("grade", "quiz")
    assert export_states_and_scores(classroom) == {
        "both": ("graded", "17"),
        "one": ("failed", ""),
        "tardy": ("graded", "0"),
    }
