"""Tests that no solution is released, and that a failed release or run reports its cause."""

import gzip
import io
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import PurePath

import jupytext
import nbformat
import pytest
from nbconvert import HTMLExporter
from sqlalchemy import event
from sqlalchemy.engine import Engine

from pkteach.cli import main
from pkteach.course.handout import is_referenced_in
from pkteach.course.locking import lock_assignment
from pkteach.course.release import partition_source_files
from tests.course.kit import (
    HIDDEN_TEST_INPUT,
    MODEL_SOLUTION,
    Classroom,
    make_quiz,
    wrap_hidden_tests,
    wrap_solution,
)

pytestmark = pytest.mark.xdist_group("course-release")
SOLUTION_CODE = f"def half_life(k):\n  return {MODEL_SOLUTION.partition('#')[0].replace(' ', '')}\n"


def make_zip_bytes(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def make_ungraded_notebook(code):
    return nbformat.writes(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]))


def write_files(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def list_released_files(classroom):
    directory = classroom.root / "release/quiz"
    return {str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file()}


def edit_source(classroom, edit_notebook):
    notebook = make_quiz()
    edit_notebook(notebook)
    notebook.cells[0].source += "\n\nThe dose is in doses.txt."
    nbformat.write(notebook, classroom.root / "source/quiz/quiz.ipynb")


def test_release_withholds_files_with_solutions(classroom, capsys):
    withheld_files = {
        "quiz.py": jupytext.writes(make_quiz(), "py:percent"),
        "old/v1.md": jupytext.writes(make_quiz(), "md:myst"),
        "backup.json": nbformat.writes(make_quiz()),
        "export.html": HTMLExporter(template_name="basic").from_notebook_node(make_quiz())[0],
        "named.py": SOLUTION_CODE,
        "windows.txt": SOLUTION_CODE.encode("utf-16"),
        "checks.dat": f"assert np.isclose(half_life({HIDDEN_TEST_INPUT}), 0.0905563, atol=1e-6)",
        "data.zip": make_zip_bytes(
            {"a.csv": "1,2", "b.zip": make_zip_bytes({"c.txt": SOLUTION_CODE})}
        ),
        "a.txt.gz": gzip.compress(SOLUTION_CODE.encode()),
        "notes.docx": make_zip_bytes({"word/document.xml": "<r>rate </r><r>= 0.12</r>"}),
        "Untitled.ipynb": make_ungraded_notebook(SOLUTION_CODE),
        "print.pdf": b"%PDF-1.7",
        "screenshot.png": b"\x89PNG\0",
        "quiz_old.md": "The half-life is 0.693 over k.",
        "answers.txt": "0.12",
        ".git/objects/ab": b"x\0",
    }
    released_files = {
        "helpers.py": "import numpy as np\n\ndef rate_of(half):\n    return np.log(2) / half\n",
        "README.md": "Read steps 4 and 5.",
        "quiz.csv": "rate\n0.12\n",
        "data/a.npy": b"\x93NUMPY\0",
        "more.csv.gz": gzip.compress(b"1,2"),
        "handout.pdf": b"%PDF-1.7",
        "figures/one.png": b"\x89PNG\0",
        "primer.ipynb": make_ungraded_notebook("print(1)"),
    }
    write_files(classroom.root / "source/quiz", withheld_files | released_files)
    named_files = [*list(withheld_files)[:11], *released_files]
    text = f"Read {', '.join(named_files)}.".replace("figures/one.png", "`figures/`")
    edit_source(classroom, lambda notebook: notebook.cells[0].update(source=text))
    assert classroom.run_command("release", "quiz") == 0
    assert list_released_files(classroom) == {"quiz.ipynb", "doses.txt", *released_files}
    report = capsys.readouterr().out
    assert all(f"Not released: {name} " in report for name in withheld_files)
    withheld = partition_source_files(classroom.course, "quiz")[1]
    assert all("holds a solution" in withheld[PurePath(name)] for name in list(withheld_files)[:11])


@pytest.mark.parametrize(
    ("text", "path", "expected"),
    [
        ("Open my%20notes.pdf.", "my notes.pdf", True),
        ("load('./a.csv')", "a.csv", True),
        ('Path("data") / "a.csv"', "data/a.csv", True),
        ('f"{directory}/a.csv"', "a.csv", True),
        ('f"visit_{number}.csv"', "visit_2.csv", True),
        ('glob("data/*.csv")', "data/a.csv", True),
        ("Read **data/a.csv**.", "data/a.csv", True),
        ("import os, helpers as h", "helpers.py", True),
        ("from tools.plots import draw", "tools/plots.py", True),
        ('glob("data/*.csv")', "data/rubric.md", False),
        ('f"{name}.csv"', "expected.csv", False),
        ("load('data/raw/a.csv')", "data/expected.csv", False),
        ("load('data/a.csv')", "a.csv", False),
        ("load('a.csv.gz')", "a.csv", False),
        ("See `data/`.", "private/data/a.csv", False),
        ("from worked examples, we see", "worked.py", False),
        ("Follow the rubric closely.", "rubric", False),
        ("Compare the solutions/answers.", "solutions/a.md", False),
        ("Read **data/a.csv** and **data/**.", "other/a.csv", False),
    ],
)
def test_file_reference_requires_its_path(text, path, expected):
    assert is_referenced_in(text, PurePath(path)) == expected


def test_reference_to_directory_or_same_name_releases_no_hidden_file(classroom):
    def edit_notebook(notebook):
        notebook.cells[0].source = "Start with doses.txt, and see `data/`."
        notebook.cells[3].source = wrap_hidden_tests(
            "open('data/cases.json'), open('mine/doses.txt')\nassert rate"
        )

    withheld_files = [
        "data/cases.json",
        "mine/doses.txt",
        "solutions/doses.txt",
        "data/private/notes.pdf",
    ]
    released_files = ["data/levels.csv", "data/map.pdf"]
    write_files(
        classroom.root / "source/quiz", dict.fromkeys([*withheld_files, *released_files], b"%PDF")
    )
    edit_source(classroom, edit_notebook)
    assert classroom.run_command("release", "quiz") == 0
    assert list_released_files(classroom) == {"quiz.ipynb", "doses.txt", *released_files}


def test_solution_output_file_is_excluded_from_release_and_grading(classroom):
    def edit_notebook(notebook):
        notebook.cells[0].source = "Save your rate as fit.csv."
        notebook.cells[2].source = wrap_solution("rate = 0.12\nnp.savetxt('fit.csv', [rate])")
        notebook.cells[3].source = wrap_hidden_tests("assert np.loadtxt('fit.csv') == 0.12")

    write_files(classroom.root / "source/quiz", {"fit.csv": "0.12"})
    edit_source(classroom, edit_notebook)
    assert classroom.run_command("release", "quiz") == 0
    assert "fit.csv" not in list_released_files(classroom)
    classroom.submit_papers(
        {
            "a": classroom.make_paper(rate="np.savetxt('fit.csv', [0.12])"),
            "b": classroom.make_paper(),
        }
    )
    classroom.run_command("grade", "quiz")
    assert [row["autograded"] for row in classroom.export_grades().values()] == ["10", "8"]


def test_backup_and_ungraded_notebooks_require_no_submission(classroom):
    files = {
        "quiz-Copy1.ipynb": nbformat.writes(make_quiz()),
        "primer.ipynb": make_ungraded_notebook("1"),
    }
    write_files(classroom.root / "source/quiz", files)
    edit_source(classroom, lambda notebook: notebook.cells[0].update(source="See primer.ipynb."))
    assert classroom.run_command("release", "quiz") == 0
    assert list_released_files(classroom) == {"quiz.ipynb", "doses.txt", "primer.ipynb"}
    classroom.submit_papers({"a": classroom.make_paper(), "b": b"damaged"})
    assert (
        classroom.run_command("grade", "quiz"),
        classroom.run_command("accept", "quiz", "b"),
    ) == (0, 0)
    assert [row["score"] for row in classroom.export_grades().values()] == ["10", "0"]


def test_release_clears_solution_attachments_and_widget_state(classroom):
    def attach_image(notebook):
        notebook.cells[-1].source = "![](attachment:a.png)"
        notebook.cells[-1].attachments = {"a.png": {"image/png": "U0VDUkVU"}}
        notebook.metadata.widgets = {"state": "U0VDUkVU"}

    edit_source(classroom, attach_image)
    assert classroom.run_command("release", "quiz") == 0
    assert "U0VDUkVU" not in (classroom.root / "release/quiz/quiz.ipynb").read_text()


def test_hidden_test_file_is_withheld_but_available_to_grading(classroom):
    test_source = wrap_hidden_tests("assert rate == float(open('expected.txt').read())")
    write_files(classroom.root / "source/quiz", {"expected.txt": "0.12"})
    edit_source(classroom, lambda notebook: notebook.cells[3].update(source=test_source))
    assert classroom.run_command("release", "quiz") == 0
    assert "expected.txt" not in list_released_files(classroom)
    classroom.submit_papers({"a": classroom.make_paper()})
    assert classroom.run_command("grade", "quiz") == 0
    assert classroom.export_grades()["a"]["score"] == "10"
    write_files(classroom.root / "source/quiz", {"expected.txt": "0.120"})
    assert classroom.export_grades()["a"]["status"] == "not graded"


def test_nbgrader_generate_assignment_withholds_solution_files(classroom):
    write_files(classroom.root / "source/quiz", {"quiz.py": SOLUTION_CODE})
    command = [sys.executable, "-m", "nbgrader", "generate_assignment", "quiz", "--force"]
    subprocess.run(command, cwd=classroom.root, check=True)
    assert list_released_files(classroom) == {"quiz.ipynb", "doses.txt"}


def test_course_path_may_contain_glob_characters(classroom, tmp_path):
    moved_classroom = Classroom(shutil.move(classroom.root, tmp_path / "PK [2027] (a+b) {c} #1*"))
    write_files(
        moved_classroom.root / "source/quiz", {".ipynb_checkpoints/quiz-checkpoint.ipynb": "{}"}
    )
    assert moved_classroom.run_command("release", "quiz") == 0
    assert list_released_files(moved_classroom) == {"quiz.ipynb", "doses.txt"}
    moved_classroom.submit_papers({"a": moved_classroom.make_paper()})
    assert moved_classroom.run_command("grade", "quiz") == 0
    assert moved_classroom.export_grades()["a"]["score"] == "10"
    assert {path.name for path in tmp_path.iterdir()} == {
        moved_classroom.root.name,
        "roster.csv",
        "submissions.zip",
    }


@pytest.mark.parametrize(
    ("name", "misparsed_path"), [("why?", "why"), ("a%20b", "a b/gradebook.db")]
)
def test_misparsed_course_path_is_rejected_and_gradebook_recovered(
    classroom, tmp_path, capsys, name, misparsed_path
):
    assert main(["course", "init", str(tmp_path / name)]) != 0
    assert not list(tmp_path.iterdir())
    classroom.submit_papers({"a": classroom.make_paper()})
    classroom.run_command("grade", "quiz")
    moved_classroom = Classroom(shutil.move(classroom.root, tmp_path / name))
    (tmp_path / misparsed_path).parent.mkdir(exist_ok=True)
    (moved_classroom.root / "gradebook.db").rename(
        tmp_path / misparsed_path
    )  # as format 1 stored such a course
    assert moved_classroom.run_command("status") != 0
    assert "Rename or move" in capsys.readouterr().err
    assert (
        Classroom(moved_classroom.root.rename(tmp_path / "plain")).export_grades()["a"]["score"]
        == "10"
    )


def test_mark_is_not_exported_after_max_points_change(classroom):
    classroom.submit_papers({student: classroom.make_paper(why="Since.") for student in "ab"})
    classroom.run_command("grade", "quiz")
    classroom.save_mark("a", "why", 5)
    classroom.save_mark("b", "why", 2)
    edit_source(classroom, lambda notebook: notebook.cells[-1].metadata.nbgrader.update(points=3))
    assert (classroom.run_command("release", "quiz"), classroom.run_command("grade", "quiz")) == (
        0,
        0,
    )
    assert {(row["status"], row["score"]) for row in classroom.export_grades().values()} == {
        ("unmarked", "")
    }
    classroom.save_mark("a", "why", 5)
    classroom.save_mark("b", "why", 2)
    assert classroom.run_command("accept", "quiz", "a") == 1
    row_a, row_b = classroom.export_grades().values()
    assert (row_a["score"], row_b["score"], row_b["max_score"]) == ("", "12", "13")
    assert "is 5, not from 0 to 3" in row_a["note"]


@pytest.mark.parametrize("step", ["grade", "release"])
def test_assignment_lock_rejects_concurrent_run(classroom, capsys, step):
    classroom.submit_papers({"a": classroom.make_paper()})
    with lock_assignment(classroom.course, "quiz"):
        assert classroom.run_command(step, "quiz") == 1
    assert "another run is already" in capsys.readouterr().err
    assert classroom.run_command(step, "quiz") == 0


def test_stored_sqlite_lock_file_does_not_block(classroom):
    lock_path = classroom.root / "records/.quiz.lock"
    lock_path.unlink(missing_ok=True)
    with closing(sqlite3.connect(lock_path)) as connection:
        connection.execute("PRAGMA user_version = 1")
    with lock_assignment(classroom.course, "quiz"):
        assert classroom.run_command("release", "quiz") == 1
    assert classroom.run_command("release", "quiz") == 0


def test_lock_is_released_when_its_process_is_killed(classroom):
    script = f"""if True:
        from pathlib import Path
        from pkteach.course.directory import Course
        from {lock_assignment.__module__} import {lock_assignment.__name__} as lock
        with lock(Course.open(Path()), "quiz"):
            input("locked\\n")"""
    with subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=classroom.root,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as lock_holder:
        assert lock_holder.stdout.readline().strip() == b"locked"
        assert classroom.run_command("release", "quiz") == 1
        lock_holder.kill()
    assert classroom.run_command("release", "quiz") == 0


def test_full_disk_is_reported_without_data_loss(classroom, capsys):
    classroom.submit_papers({f"s{number}": classroom.make_paper() for number in range(8)})
    temporary_path = classroom.root / "autograded/s0/quiz/.quiz.ipynb.part"
    temporary_path.parent.mkdir(parents=True)
    temporary_path.symlink_to("/dev/full")
    assert classroom.run_command("grade", "quiz") == 1
    assert "the disk is full" in capsys.readouterr().err
    temporary_path.unlink(missing_ok=True)

    def limit_page_count(connection, _):
        connection.execute("PRAGMA max_page_count = 1")

    event.listen(Engine, "connect", limit_page_count)
    try:
        assert classroom.run_command("grade", "quiz") == 1
    finally:
        event.remove(Engine, "connect", limit_page_count)
    assert "the disk is full" in capsys.readouterr().err
    assert classroom.run_command("grade", "quiz") == 0
    assert {row["score"] for row in classroom.export_grades().values()} == {"10"}


@pytest.mark.parametrize("call", ["landlock_create_ruleset", "landlock_restrict_self"])
def test_forbidden_landlock_fails_grade_but_not_release(classroom, call):
    """The command runs under a seccomp filter, as it would in such a container."""
    classroom.submit_papers({"a": classroom.make_paper()})
    script = f"""if True:
        import errno, seccompy
        calls = seccompy.Filter(default=seccompy.Action.ALLOW)
        calls.errno({call!r}, errno.EPERM)
        calls.load()
        from pkteach.cli import main
        print(main(["course", "release", "quiz"]), main(["course", "grade", "quiz"]))"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=classroom.root,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.stdout.split()[-2:] == ["0", "1"], result.stderr
    assert "is forbidden here" in result.stderr
    assert classroom.export_grades()["a"]["status"] == "not graded"
