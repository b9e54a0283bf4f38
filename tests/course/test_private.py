"""Tests that a private assignment gives no free points, no silent zeros and no leaks."""

import io
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell
from PIL import Image

from pkteach.course.grading.answers import read_answers
from pkteach.course.master import load_masters
from pkteach.questions.assignment import WrongAnswerError
from tests.course.kit import make_cell, make_quiz, wrap_hidden_tests, wrap_solution
from tests.course.test_release import make_zip_bytes, write_files

pytestmark = pytest.mark.xdist_group("course-private")
SETUP_SOURCE = """import numpy as np
import pkteach.questions as pq
from units import HOURS
dose = float(np.loadtxt("dose.txt"))
def draw(rng):
    return {"auc": rng.randint(10, 90) * float(np.loadtxt("dose.txt"))}
work = pq.Assignment("moments", course="last-year", student_id=student_id, numbers=draw)
my = work.numbers"""
KEY_SOURCE = 'work.key("cl", lambda my: pq.number(np.loadtxt("factor.txt") * dose / my.auc))'
DATA_FILES = {"dose.txt": "100\n", "units.py": "HOURS = 24\n", "factor.txt": "0.5"}
CORRECT_ANSWER = "cl = 0.5 * dose / my.auc"


def make_keyed_cells():
    return [
        make_cell("student_id", wrap_solution("student_id = 'model'"), solution=True),
        make_cell("setup", SETUP_SOURCE),
        new_markdown_cell("**1a** Find the clearance, if half is absorbed.", id="prompt"),
        make_cell("cl", wrap_solution(CORRECT_ANSWER), solution=True),
        make_cell("test_cl", wrap_hidden_tests(KEY_SOURCE) + '\nwork.check("cl")', points=2),
    ]


def make_assert_cells(variable):
    return [
        new_markdown_cell(f"**1** Find {variable}.", id="prompt"),
        make_cell("answer", wrap_solution(f"{variable} = 4"), solution=True),
        make_cell("test", f"assert {variable} == 4", points=3),
    ]


def make_task_cell(name, source):
    cell = make_cell(name, source, "markdown", points=4)
    cell.metadata.nbgrader.update(task=True, grade=False)
    return cell


def write_source(classroom, name, cells, files=None):
    notebook = nbformat.v4.new_notebook(cells=cells, metadata=make_quiz().metadata)
    files = {f"{name}.ipynb": nbformat.writes(notebook)} | (files or {})
    write_files(classroom.root / "source" / name, files)


def release_cells(classroom, name, cells, files=None):
    write_source(classroom, name, cells, files)
    return classroom.run_command("release", name)


def grade_files(classroom, name, files):
    """Collect and grade ``files``, whose paths start with a student's ID."""
    classroom.enrol({path.partition("/")[0] for path in files})
    assert classroom.run_command("collect", name, classroom.write_zip(files)) == 0
    assert classroom.run_command("grade", name) == 0
    return classroom.export_grades(name)


def load_answers(classroom, name, student):
    with classroom.course.open_gradebook() as gradebook:
        (master,) = load_masters(classroom.course, gradebook, name)
    return read_answers(master, student)


def make_picture(width, image_format="PNG"):
    file = io.BytesIO()
    Image.new("RGB", (width, 5), "red").save(file, image_format)
    return file.getvalue()


def list_picture_widths(answer):
    return [Image.open(io.BytesIO(picture)).width for picture in answer.pictures]


def remove_stamp(paper):
    del paper.notebook["metadata"]["pkteach"]
    return paper


def make_keyed_paper(classroom, student, answer=CORRECT_ANSWER):
    return classroom.make_paper("exam", student_id=f"student_id = {student!r}", cl=answer)


@pytest.fixture(scope="module")
def keyed_classroom(new_classroom):
    classroom = new_classroom()
    assert release_cells(classroom, "exam", make_keyed_cells(), DATA_FILES) == 0
    answers = {
        "right": CORRECT_ANSWER,
        "raises": "cl = undefined_name",
        "reads-key": "cl = np.loadtxt('factor.txt') * dose / my.auc",
        "same-files": CORRECT_ANSWER,
        "own-module": f"{CORRECT_ANSWER} * HOURS / 24",
    }
    files = {
        f"{student}/exam.ipynb": make_keyed_paper(classroom, student, answer)
        for student, answer in answers.items()
    }
    files |= {"same-files/dose.txt": b"100\r\n", "own-module/units-1.py": b"HOURS = 1"}
    classroom.rows = grade_files(classroom, "exam", files)
    return classroom


def test_keys_and_setup_cell_read_data_files(keyed_classroom):
    assert keyed_classroom.rows["right"]["score"] == "2"


def test_key_file_is_neither_released_nor_in_sandbox(keyed_classroom):
    assert not (keyed_classroom.root / "release/exam/factor.txt").exists()
    assert keyed_classroom.rows["reads-key"]["autograded"] == "0"


def test_edited_released_file_is_used_and_flagged(keyed_classroom):
    row = keyed_classroom.rows["own-module"]
    assert (row["status"], row["autograded"]) == ("needs attention", "0")
    assert "own version of units.py" in row["note"]
    assert keyed_classroom.rows["same-files"]["score"] == "2"


def test_feedback_names_error_of_answer_cell(keyed_classroom):
    page = keyed_classroom.read_student_file("feedback", "raises", "exam.html")
    assert "raised NameError" in page
    assert "no answer yet" not in page


def test_copied_assignment_takes_course_id_and_own_name(keyed_classroom):
    paper = keyed_classroom.make_paper("exam")
    assert 'Assignment("exam", course="pk101"' in "".join(paper["setup"]["source"])
    stamp = paper.notebook["metadata"]["pkteach"]
    assert (stamp["course"], stamp["assignment"]) == ("pk101", "exam")


def test_released_check_reports_wrong_form(keyed_classroom, monkeypatch, capsys):
    monkeypatch.chdir(keyed_classroom.root / "release/exam")
    setup_source = "".join(keyed_classroom.make_paper("exam")["setup"]["source"])
    setup_source = setup_source.replace("from units import HOURS", "student_id = 's1'")
    exec(f"{setup_source}\ncl = 3.12\nwork.check('cl')", {})
    assert "has an answer" in capsys.readouterr().out
    with pytest.raises(WrongAnswerError, match="no comma, unit or % sign"):
        exec(f"{setup_source}\ncl = 3,12\nwork.check('cl')", {})


def test_formgrader_release_equals_command_release(keyed_classroom, classroom):
    write_source(classroom, "exam", make_keyed_cells(), DATA_FILES)
    command = [sys.executable, "-m", "nbgrader", "generate_assignment", "exam"]
    subprocess.run(command, cwd=classroom.root, check=True)
    assert classroom.make_paper("exam").notebook == keyed_classroom.make_paper("exam").notebook


def test_release_keeps_numbers_that_students_already_have(classroom, monkeypatch):
    with monkeypatch.context() as patch:  # as before format 3
        patch.setattr("pkteach.course.release.prepare_source", lambda *_: [])
        patch.setattr("pkteach.course.release.stamp_notebook", lambda *_: None)
        patch.setattr("pkteach.course.release.record_release", lambda *_: None)
        assert release_cells(classroom, "exam", make_keyed_cells(), DATA_FILES) == 0
    paper = make_keyed_paper(classroom, "s1", "cl = 0")
    assert classroom.run_command("release", "exam") == 0
    assert '"moments", course="last-year"' in "".join(
        classroom.make_paper("exam")["setup"]["source"]
    )
    assert grade_files(classroom, "exam", {"s1/exam.ipynb": paper})["s1"]["status"] == "graded"


def test_release_lists_files_and_withholds_unnamed_ones(classroom, capsys):
    unnamed_files = ["worked.py", "rubric.md", "expected.csv", "old/grades.csv", "old/v1.ipynb"]
    files = dict.fromkeys([*unnamed_files, "levels.csv"], "1,2")
    cells = [new_markdown_cell("Use levels.csv."), *make_assert_cells("k")]
    assert release_cells(classroom, "hw", cells, files) == 0
    assert {path.name for path in (classroom.root / "release/hw").iterdir()} == {
        "hw.ipynb",
        "levels.csv",
    }
    report = capsys.readouterr().out
    assert "Released: levels.csv" in report
    assert all(f"Not released: {name} is not named" in report for name in unnamed_files)


@pytest.mark.parametrize(
    ("answer_cell", "expected_cause"),
    [
        (new_code_cell("k = 4"), "may not be marked"),
        (new_code_cell("from model import k"), "model.py may hold the solution"),
        (make_cell("answer", "k = 4\n" + wrap_solution("pass"), solution=True), "outside BEGIN"),
    ],
)
def test_release_rejects_points_for_blank_notebook(classroom, capsys, answer_cell, expected_cause):
    cells = [answer_cell, make_cell("test_k", "assert k == 4", points=5)]
    assert release_cells(classroom, "hw", cells, {"model.py": "k = 4"}) == 1
    message = capsys.readouterr().err
    assert "test test_k gives 5 of 5" in message
    assert expected_cause in message
    assert not (classroom.root / "release/hw").exists()
    assert classroom.run_command("status") == 0  # the gradebook has no partial assignment


def test_notebook_of_other_assignment_gets_no_score(classroom):
    for assignment_name, variable in ("hw1", "clearance"), ("hw2", "volume"):
        assert release_cells(classroom, assignment_name, make_assert_cells(variable)) == 0
    old_paper = classroom.make_paper("hw1", answer="clearance = 4")
    other_course_paper = classroom.make_paper("hw2", answer="volume = 4")
    other_course_paper.notebook["metadata"]["pkteach"]["course"] = "last-year"
    papers = {
        "stamped": bytes(old_paper),
        "unstamped": remove_stamp(old_paper),
        "unknown": remove_stamp(classroom.make_paper("hw2", prompt="**1** Find the dose.")),
        "other-course": other_course_paper,
        "right": remove_stamp(classroom.make_paper("hw2", answer="volume = 4")),
    }
    grade_rows = grade_files(
        classroom,
        "hw2",
        {f"{student_id}/work.ipynb": paper for student_id, paper in papers.items()},
    )
    assert {student: row["status"] for student, row in grade_rows.items()} == {
        "stamped": "failed",
        "unstamped": "failed",
        "unknown": "needs attention",
        "other-course": "needs attention",
        "right": "graded",
    }
    assert "copy of hw1/hw1.ipynb" in grade_rows["stamped"]["note"]


def test_instructor_edits_raise_no_flag(classroom):
    def make_cells(version):
        return [
            make_cell("constants", f"unit = {version}\nprint(unit)"),
            new_markdown_cell(f"Wording {version}, with a.csv.", id=f"wording-{version}"),
            *make_assert_cells("k"),
            make_cell("why", "Because.", "markdown", points=1, solution=True),
        ]

    assert release_cells(classroom, "hw", make_cells(1), {"a.csv": "1"}) == 0
    submitted_files = {
        "stamped/hw.ipynb": classroom.make_paper("hw", answer="k = 5"),
        "stamped/a.csv": b"1",
        "unstamped/hw.ipynb": remove_stamp(classroom.make_paper("hw", answer="k = 5")),
        "edited/hw.ipynb": classroom.make_paper("hw", answer="k = 5", constants="unit = 7"),
    }
    assert release_cells(classroom, "hw", make_cells(2), {"a.csv": "2"}) == 0
    grade_rows = grade_files(classroom, "hw", submitted_files)
    assert {student: row["status"] for student, row in grade_rows.items()} == {
        "stamped": "graded",
        "unstamped": "graded",
        "edited": "needs attention",
    }


def test_work_reaches_marker_under_its_own_task(classroom):
    cells = [
        make_task_cell("first", "**1** Compute the slope."),
        new_markdown_cell("### Your answer", id="heading"),
        new_code_cell("# your code", id="provided"),
        make_cell("locked", "slope = None"),
        make_task_cell("second", "**2** Compute the area."),
        make_cell("untested", wrap_solution("area = 1"), solution=True),
        new_markdown_cell("**3** Why?", id="prompt"),
        make_cell("why", "Because.", "markdown", points=1, solution=True),
    ]
    assert release_cells(classroom, "hw", cells) == 0
    papers = {
        "provided": classroom.make_paper("hw", provided="print(6 * 7)"),
        "added": classroom.make_paper("hw").add_cell("Steep.", after="provided", kind="markdown"),
        "untested": classroom.make_paper("hw", untested="area = 2"),
        "labelled": classroom.make_paper("hw").add_cell("# 2: area\narea = 2", after="provided"),
        "saves": classroom.make_paper("hw", provided="np.save('slope', 1)"),
        "locked": classroom.make_paper("hw", locked="slope = 3"),
        "blank": classroom.make_paper("hw"),
    }
    grade_rows = grade_files(
        classroom, "hw", {f"{student_id}/hw.ipynb": paper for student_id, paper in papers.items()}
    )
    answers = {student: load_answers(classroom, "hw", student) for student in papers}
    assert {
        student: [
            question_id
            for question_id, answer in answers[student].items()
            if answer.text or answer.code
        ]
        for student in papers
    } == {
        "provided": ["first"],
        "added": ["first"],
        "untested": ["second"],
        "labelled": ["first", "second"],
        "saves": ["first"],
        "locked": ["first"],
        "blank": [],
    }
    assert answers["provided"]["first"].text == "42"
    assert {student for student in papers if grade_rows[student]["status"] != "unmarked"} == {
        "blank"
    }


def test_answer_defined_at_end_of_notebook_is_flagged(classroom):
    paper = classroom.make_paper(rate="# YOUR ANSWER HERE").add_cell("rate = 0.12", after="why")
    assert "may hold it" in grade_files(classroom, "quiz", {"s1/quiz.ipynb": paper})["s1"]["note"]


def test_picture_beside_notebook_is_shown(classroom):
    linked_paper = bytes(classroom.make_paper(why="![](figures/my%20work.png)"))
    zip_members = {
        "hw/quiz.ipynb": linked_paper,
        "hw/figures/my work.png": make_picture(10),
        "../../outside.png": b"damaged",
    }
    submitted_files = {
        "zipped/hw.zip": make_zip_bytes(zip_members),
        "renamed/quiz.ipynb": linked_paper,
        "renamed/my work-1.png": make_picture(20),
        "html/quiz.ipynb": classroom.make_paper(why='<img src="a.webp" width="300">'),
        "html/a.webp": make_picture(30, "WEBP"),
        "unlinked/quiz.ipynb": classroom.make_paper(),
        "unlinked/IMG_1.JPG": make_picture(3200, "JPEG"),
        "scan/quiz.ipynb": classroom.make_paper(),
        "scan/scan.pdf": b"%PDF",
    }
    grade_rows = grade_files(classroom, "quiz", submitted_files)
    assert {row["status"] for row in grade_rows.values()} == {"unmarked"}
    answers = {student: load_answers(classroom, "quiz", student)["why"] for student in grade_rows}
    assert {student: list_picture_widths(answer) for student, answer in answers.items()} == {
        "zipped": [10],
        "renamed": [20],
        "html": [30],
        "unlinked": [1600],
        "scan": [],
    }
    assert "scan.pdf" in answers["scan"].text
    assert [path.parent.name for path in classroom.root.parent.rglob("outside.png")] == ["quiz"]
    for step, name in ("feedback", "quiz.html"), ("autograded", "quiz.ipynb"):
        assert "data:image/png" in classroom.read_student_file(step, "zipped", name)


def test_changed_picture_invalidates_mark(classroom):
    files = {"s1/quiz.ipynb": classroom.make_paper(why="![](a.png)"), "s1/a.png": make_picture(10)}
    grade_files(classroom, "quiz", files)
    classroom.save_mark("s1", "why", 5)
    assert grade_files(classroom, "quiz", files)["s1"]["score"] == "15"
    files["s1/a.png"] = make_picture(20)
    assert grade_files(classroom, "quiz", files)["s1"]["status"] == "unmarked"
