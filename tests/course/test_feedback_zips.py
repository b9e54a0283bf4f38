"""Tests that each LMS's importer would route feedback to the correct student."""

import io
import zipfile

import nbformat
import pytest

from pkteach.course.feedback.zips import convert_page_to_notebook

pytestmark = pytest.mark.xdist_group("course-cycle")


def parse_canvas_recipient(name):
    """Parse as Canvas does: take the first two numbers between underscores, and skip links."""
    parts = name.split("_")
    assert not parts[-1].startswith("link")
    assert "/" not in name
    return tuple(int(part) for part in parts if part.isdecimal())[:2]


def parse_moodle_recipient(name):
    """Parse as Moodle does: the participant number second, then a known plugin, then the file."""
    _, participant, *plugin, file = name.split("_", 4)
    assert plugin == ["assignsubmission", "file"]
    assert file.endswith(".html")
    return int(participant)


def read_feedback_zip(classroom, lms, parse_recipient):
    with zipfile.ZipFile(classroom.root / f"export/quiz-{lms}-feedback.zip") as archive:
        return {parse_recipient(name): archive.read(name) for name in archive.namelist()}


def test_feedback_is_addressed_to_latest_submission(classroom, tmp_path, capsys):
    names = ["One", "Two", "Three", "Four", "Five", "Six"]
    rows = [f"s{number},Student,{name},10{number}" for number, name in enumerate(names, 1)]
    (tmp_path / "r.csv").write_text("\n".join(["Student ID,First name,Last name,Canvas ID", *rows]))
    classroom.run_command("roster", tmp_path / "r.csv")
    paper, nested_zip = classroom.make_paper(why="Since."), io.BytesIO()
    with zipfile.ZipFile(nested_zip, "w") as archive:
        archive.writestr("quiz.ipynb", bytes(paper))
    files = {
        "onestudent_101_5_quiz.ipynb": paper,
        "twostudent_LATE_102_6_my_link.zip": nested_zip.getvalue(),
        "Student Three_53_assignsubmission_file_/a_b.ipynb": paper,
        "Student Four_54_assignsubmission_file_quiz.ipynb": paper,
        "s5.ipynb": paper,
        "sixstudent_106_7_quiz.ipynb": paper,  # who is left unmarked
    }
    classroom.run_command("collect", "quiz", classroom.write_zip(files))
    classroom.run_command("grade", "quiz")
    for number in range(1, 6):
        classroom.save_mark(f"s{number}", "why", number, f"Comment {number}.")
    # The same work again: Canvas now knows only the new file.
    classroom.run_command(
        "collect", "quiz", classroom.write_zip({"onestudent_101_9_quiz-1.ipynb": paper})
    )
    classroom.export_grades()
    assert "send the page in feedback/: s5." in capsys.readouterr().out

    canvas_files = read_feedback_zip(classroom, "canvas", parse_canvas_recipient)
    assert canvas_files.keys() == {(101, 9), (102, 6)}
    notebook = nbformat.reads(canvas_files[101, 9].decode(), 4)
    nbformat.validate(notebook)
    assert [cell.cell_type for cell in notebook.cells] == ["markdown"]
    assert "Score: 11 of 15" in notebook.cells[0].source
    assert "Comment 1." in notebook.cells[0].source
    with zipfile.ZipFile(io.BytesIO(canvas_files[102, 6])) as archive:
        assert b"Comment 2." in archive.read("feedback-quiz.html")
    assert read_feedback_zip(classroom, "moodle", parse_moodle_recipient) == {
        50 + number: (classroom.root / f"feedback/s{number}/quiz/quiz.html").read_bytes()
        for number in (3, 4)
    }

    classroom.run_command("export", "--student", "s2")
    assert read_feedback_zip(classroom, "canvas", parse_canvas_recipient).keys() == {(102, 6)}
    assert not (classroom.root / "export/quiz-moodle-feedback.zip").exists()


def test_feedback_notebook_escapes_student_text():
    formula = '<math alttext="a$ &lt;img src=x&gt;\n\nb" display="block"><mi>a</mi></math>'
    notebook = nbformat.reads(
        convert_page_to_notebook(f"<body><p>$1\n\n# x</p>{formula}</body>"), 4
    )
    assert notebook.cells[0].source == (
        r"<div><p>&#36;1&#10;&#10;# x</p>$$a \lt img src=x\gt  b$$</div>"
    )
