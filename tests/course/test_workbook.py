"""Tests of writing the marking workbook, and of importing its marks."""

import base64
import datetime
import io
import shutil
import subprocess
import tracemalloc

import nbformat
import openpyxl
import pytest
from PIL import Image

from pkteach.course.workbook.read import read_marks
from pkteach.course.workbook.write import write_workbook
from pkteach.errors import InputError
from tests.course.kit import Classroom, make_quiz

pytestmark = pytest.mark.xdist_group("course-cycle")
FORMULA_ANSWER = '=HYPERLINK("https://example.org", "Because.")'
LONG_ANSWER = " ".join(f"word{number}" for number in range(700))


def make_png(size):
    png_buffer = io.BytesIO()
    Image.new("RGB", size, "teal").save(png_buffer, "PNG")
    return png_buffer.getvalue()


@pytest.fixture(scope="module")
def graded_template(new_classroom):
    classroom = new_classroom()
    papers = {
        "007": classroom.make_paper(why=FORMULA_ANSWER),
        "b": classroom.make_paper(why="See\x07 ![](attachment:a.png)"),
        "c": classroom.make_paper(why=LONG_ANSWER),
        "d": classroom.make_paper(),
    }
    images = {"a.png": make_png((2000, 1000)), "b.png": make_png((40, 30))[:50]}
    papers["b"]["why"]["attachments"] = {
        name: {"image/png": base64.b64encode(content).decode()} for name, content in images.items()
    }
    classroom.submit_papers(papers)
    classroom.run_command("grade", "quiz")
    classroom.run_command("workbook", "quiz")
    return classroom


@pytest.fixture
def classroom(graded_template, tmp_path):
    return Classroom(shutil.copytree(graded_template.root, tmp_path / "course"))


def get_rows_by_student(sheet):
    """Return each student's cells, by heading."""
    headings = [cell.value for cell in sheet[3]]
    student_rows = [dict(zip(headings, row, strict=True)) for row in sheet.iter_rows(min_row=4)]
    return {row["Student"].value: row for row in student_rows if row["Student"].value}


def write_marked_copy(
    classroom,
    marks,
    name="copy.xlsx",
    *,
    comments=(),
    edit_sheet=lambda sheet: None,
    source_name="quiz",
):
    workbook = openpyxl.load_workbook(classroom.root / f"marking/{source_name}.xlsx")
    for column, values in (("Mark", marks), ("Comment", dict(comments))):
        for student, value in values.items():
            get_rows_by_student(workbook.worksheets[1])[student][column].value = value
    edit_sheet(workbook.worksheets[1])
    workbook.save(classroom.root / name)
    return classroom.root / name


def import_marks(classroom, path, **options):
    return read_marks(classroom.course, "quiz", path, **options)


def export_scores(classroom):
    return {
        student: row["score"] for student, row in classroom.export_grades().items() if row["score"]
    }


def test_workbook_contains_complete_answers_as_text(classroom):
    _, sheet = openpyxl.load_workbook(classroom.root / "marking/quiz.xlsx").worksheets
    student_rows = get_rows_by_student(sheet)
    assert {student: row["Mark"].value for student, row in student_rows.items()} == {
        "007": None,
        "b": None,
        "c": None,
        "d": 0,
    }
    assert (student_rows["007"]["Answer"].value, student_rows["007"]["Answer"].data_type) == (
        FORMULA_ANSWER,
        "s",
    )
    assert LONG_ANSWER in " ".join(
        cell.value or "" for cell in sheet[student_rows["c"]["Answer"].column_letter]
    )
    assert "Some pictures are left out" in student_rows["b"]["Answer"].value
    (image,) = sheet._images
    assert image.anchor._from.row + 1 == image.anchor.to.row + 1 == student_rows["b"]["Mark"].row


def test_copies_from_several_markers_merge_in_any_order(classroom):
    first_copy = write_marked_copy(
        classroom, {"007": 4, "d": 1}, "first.xlsx", comments={"007": "- Say *why*."}
    )
    second_copy = write_marked_copy(classroom, {"b": "2,5", "c": 0}, "second.xlsx")
    assert (
        classroom.run_command(
            "marks", "quiz", first_copy, second_copy, first_copy, "marking/quiz.xlsx"
        )
        == 0
    )
    assert export_scores(classroom) == {"007": "14", "b": "12.5", "c": "10", "d": "11"}
    with classroom.course.open_gradebook() as gradebook:
        assert gradebook.find_comment("why", "quiz", "quiz", "007").comment == "- Say *why*."


def test_workbook_marks_exclude_extra_credit(classroom):
    classroom.save_mark("b", "why", 5)
    with classroom.course.open_gradebook() as gradebook:
        gradebook.find_grade("why", "quiz", "quiz", "b").extra_credit = 1
        gradebook.db.commit()
    path, _ = write_workbook(classroom.course, "quiz")
    assert not import_marks(classroom, path).rejected_rows
    assert (
        import_marks(classroom, write_marked_copy(classroom, {"b": 4}, source_name=path.stem))
        .replaced_marks[0]
        .endswith("5 is now 4")
    )
    assert export_scores(classroom)["b"] == "15"


def test_replacing_mark_from_other_source_requires_overwrite(classroom):
    import_marks(classroom, write_marked_copy(classroom, {"b": 2}))
    assert (
        "2 is now 3"
        in import_marks(classroom, write_marked_copy(classroom, {"b": 3})).replaced_marks[0]
    )
    other_copy = write_marked_copy(classroom, {"b": 1, "c": 1}, "other.xlsx")
    assert "another mark, 3," in import_marks(classroom, other_copy).rejected_rows[0]
    classroom.save_mark("c", "why", 5)  # in Formgrader
    import_marks(classroom, other_copy)
    assert export_scores(classroom) == {"b": "13", "c": "15", "d": "10"}
    import_marks(classroom, other_copy, overwrite=True)
    assert export_scores(classroom) == {"b": "11", "c": "15", "d": "10"}


def test_overwrite_settles_conflict_and_keeps_later_appeal(classroom):
    first_copy = write_marked_copy(classroom, {"b": 1}, "first.xlsx")
    second_copy = write_marked_copy(classroom, {"b": 2, "c": 3}, comments={"c": "Vague."})
    assert classroom.run_command("marks", "quiz", first_copy, second_copy) == 1
    classroom.save_mark("c", "why", 5, "Appeal upheld.")
    assert classroom.run_command("marks", "quiz", "--overwrite", second_copy, first_copy) == 0
    assert export_scores(classroom) == {"b": "12", "c": "15", "d": "10"}
    renamed_copy = shutil.copy(second_copy, classroom.root / "renamed.xlsx")
    (rejected_row,) = import_marks(classroom, renamed_copy, overwrite=True).rejected_rows
    assert "(c): another mark, 5, and another comment have been given since" in rejected_row
    assert export_scores(classroom)["c"] == "15"
    assert "Appeal upheld." in classroom.read_student_file("feedback", "c", "quiz.html")


def test_overwrite_keeps_mark_given_after_the_conflict_was_reported(classroom):
    classroom.save_mark("b", "why", 1)
    path = write_marked_copy(classroom, {"b": 2})
    assert "another mark, 1," in import_marks(classroom, path).rejected_rows[0]
    classroom.save_mark("b", "why", 5)
    assert "another mark, 5," in import_marks(classroom, path, overwrite=True).rejected_rows[0]
    assert export_scores(classroom)["b"] == "15"
    assert import_marks(classroom, path, overwrite=True).replaced_marks[0].endswith("5 is now 2")


def test_overwrite_applies_at_first_import(classroom):
    classroom.save_mark("b", "why", 1, "Kept.")
    report = import_marks(classroom, write_marked_copy(classroom, {"b": 2}), overwrite=True)
    assert (report.mark_count, report.comment_count, report.rejected_rows) == (1, 0, [])


@pytest.mark.parametrize(
    "mark", [5.5, -1, "two", "3/5", "nan", True, datetime.date(2030, 1, 2), "#REF!"]
)
def test_invalid_mark_is_rejected_and_valid_marks_are_stored(classroom, capsys, mark):
    assert (
        classroom.run_command("marks", "quiz", write_marked_copy(classroom, {"b": mark, "c": 5}))
        == 1
    )
    assert "row 5 (b): " in capsys.readouterr().out
    assert export_scores(classroom) == {"c": "15", "d": "10"}


def test_mark_for_changed_answer_is_rejected(classroom):
    path = write_marked_copy(classroom, {"007": 1, "c": 2}, comments={"007": "On the old answer."})
    classroom.submit_papers(
        {
            "007": classroom.make_paper(why="New."),
            "c": classroom.make_paper(why=LONG_ANSWER, rate="rate = 1"),
        }
    )
    assert ["now not graded" in line for line in import_marks(classroom, path).rejected_rows] == [
        True,
        True,
    ]
    classroom.run_command("grade", "quiz")
    report = import_marks(classroom, path, overwrite=True)
    assert (report.mark_count, report.comment_count) == (1, 0)
    assert "(007): the answer has changed" in report.rejected_rows[0]
    assert export_scores(classroom) == {"c": "10", "d": "10"}
    new_path, unmarked_count = write_workbook(classroom.course, "quiz", unmarked_only=True)
    assert (new_path.name, unmarked_count) == ("quiz-2.xlsx", 2)
    assert list(get_rows_by_student(openpyxl.load_workbook(new_path).worksheets[1])) == ["007", "b"]


def test_mark_is_rejected_after_max_points_change(classroom):
    notebook = make_quiz()
    notebook.cells[-1].metadata.nbgrader.points = 10
    nbformat.write(notebook, classroom.root / "source/quiz/quiz.ipynb")
    classroom.run_command("release", "quiz")
    classroom.run_command("grade", "quiz")
    assert (
        "now out of 10"
        in import_marks(classroom, write_marked_copy(classroom, {"b": 5})).rejected_rows[0]
    )


def test_rearranged_sheet_imports_and_misaligned_rows_are_rejected(classroom):
    def shift_and_rename_sheet(sheet):
        sheet.title = "Mine"
        get_rows_by_student(sheet)["007"]["Student"].value = 7
        sheet.insert_cols(1)
        sheet.insert_rows(1)
        sheet.parent.create_sheet("Notes")["A1"] = "Mark"

    def swap_student_cells(sheet):
        row_b, row_c = get_rows_by_student(sheet)["b"], get_rows_by_student(sheet)["c"]
        row_b["Student"].value, row_c["Student"].value = "c", "b"
        sheet.cell(row_c["Mark"].row + 1, row_c["Mark"].column, 3)

    assert (
        import_marks(
            classroom, write_marked_copy(classroom, {"007": 1}, edit_sheet=shift_and_rename_sheet)
        ).mark_count
        == 1
    )
    report = import_marks(
        classroom, write_marked_copy(classroom, {"b": 2}, edit_sheet=swap_student_cells)
    )
    assert (report.mark_count, len(report.rejected_rows)) == (0, 2)
    with pytest.raises(InputError, match="lost one of its headings"):
        import_marks(
            classroom,
            write_marked_copy(classroom, {"b": 2}, edit_sheet=lambda sheet: sheet.delete_rows(3)),
        )


def test_stray_value_in_last_cell_is_rejected_in_bounded_memory(classroom):
    path = write_marked_copy(
        classroom, {"b": 2}, edit_sheet=lambda sheet: sheet.cell(2**20, 2**14, "stray")
    )
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="cell XFD1048576 of the sheet"):
            import_marks(classroom, path)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 20_000_000


def test_formatting_in_last_cell_is_ignored(classroom):
    def format_last_cell(sheet):
        sheet.cell(2**20, 2**14).number_format = "0%"

    path = write_marked_copy(classroom, {"b": 2}, edit_sheet=format_last_cell)
    assert import_marks(classroom, path).mark_count == 1


def test_percentage_mark_is_rejected(classroom):
    def format_as_percentage(sheet):
        get_rows_by_student(sheet)["b"]["Mark"].number_format = "0%"

    path = write_marked_copy(classroom, {"b": 0.8}, edit_sheet=format_as_percentage)
    report = import_marks(classroom, path)
    assert report.mark_count == 0
    assert "80%" in report.rejected_rows[0]


def test_foreign_or_invalid_workbook_is_rejected(classroom):
    with pytest.raises(InputError, match="is for quiz in the course pk101"):
        read_marks(classroom.course, "moments", classroom.root / "marking/quiz.xlsx")
    openpyxl.Workbook().save(classroom.root / "empty.xlsx")
    with pytest.raises(InputError, match="not a workbook from"):
        import_marks(classroom, classroom.root / "empty.xlsx")
    with pytest.raises(InputError, match=r"is not an \.xlsx workbook"):
        import_marks(classroom, classroom.root / "nbgrader_config.py")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_workbook_round_trips_through_libreoffice(classroom, tmp_path):
    path = write_marked_copy(classroom, {"007": 4, "b": "=1+1.5"}, comments={"007": "One.\nTwo."})
    profile_argument = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [
        "soffice",
        profile_argument,
        "--headless",
        "--convert-to",
        "xlsx",
        "--outdir",
        tmp_path,
        path,
    ]
    subprocess.run(command, check=True, timeout=120)
    assert get_rows_by_student(openpyxl.load_workbook(tmp_path / path.name).worksheets[1])["007"][
        "Answer"
    ].value == (FORMULA_ANSWER)
    report = import_marks(classroom, tmp_path / path.name)
    assert (report.mark_count, report.comment_count, report.rejected_rows) == (2, 1, [])
    assert export_scores(classroom) == {"007": "14", "b": "12.5", "d": "10"}
