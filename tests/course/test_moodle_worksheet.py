"""Tests of filling in Moodle's offline grading worksheet."""

import csv
import io
import shutil

import pytest

from tests.course.kit import Classroom

pytestmark = pytest.mark.xdist_group("course-cycle")
HEADINGS = (
    'Identifier,"Full name","Email address",Status,Grade,"Maximum grade","Grade can be changed",'
    '"Last modified (submission)","Last modified (grade)","Feedback comments"\n'
)
DATE = "Friday, 8 January 2027, 3:04 PM"
WORKSHEET = (
    f"\ufeff{HEADINGS}"
    f'"Participant 11","Student One",,Submitted,,30.00,Yes,"{DATE}",-,\n'
    f'"Participant 12","Student Two",two@example.org,Submitted,3.00,30.00,Yes,-,"{DATE}","A\nB"\n'
    '"Participant 13","Student Three",THREE@example.org,"No submission",,30.00,Yes,-,-,\n'
    '"Participant 14","Student Four",four@example.org,Submitted,7.00,30.00,Yes,-,-,\n'
)


@pytest.fixture(scope="module")
def graded_template(new_classroom):
    """Return a course in which 1 and 2 used Moodle, 3 sent a file, and 4 awaits a mark."""
    classroom = new_classroom()
    roster_path = classroom.root.parent / "roster.csv"
    roster_path.write_text(
        "ID number,First name,Last name,Email address\n"
        + "".join(
            f"00{number},Student,{name},{name.lower()}@example.org\n"
            for number, name in enumerate(["One", "Two", "Three", "Four"], 1)
        )
    )
    classroom.run_command("roster", roster_path)
    papers = {
        "Student One_11_assignsubmission_file/quiz.ipynb": classroom.make_paper(),
        "Student Two_12_assignsubmission_file/quiz.ipynb": classroom.make_paper(rate=""),
        "003/quiz.ipynb": classroom.make_paper(rate="", half="", steps=""),
        "Student Four_14_assignsubmission_file/quiz.ipynb": classroom.make_paper(why="Since."),
    }
    classroom.run_command("collect", "quiz", classroom.write_zip(papers))
    classroom.run_command("grade", "quiz")
    return classroom


@pytest.fixture
def classroom(graded_template, tmp_path):
    return Classroom(shutil.copytree(graded_template.root, tmp_path / "course"))


def export_worksheet(classroom, content, *options):
    (classroom.root / "download.csv").write_text(content, "utf-8")
    return classroom.run_command("export", "quiz", "--worksheet", "download.csv", *options)


def read_uploaded_grades(classroom, identifier_heading="Identifier", grade_heading="Grade"):
    rows = classroom.read_export_csv("quiz-moodle-worksheet.csv")
    return {row[identifier_heading][-2:]: row[grade_heading] for row in rows}


def test_worksheet_has_scaled_final_scores_and_no_comments(classroom, capsys):
    assert export_worksheet(classroom, WORKSHEET) == 0
    assert read_uploaded_grades(classroom) == {"11": "20", "12": "16", "13": "0"}
    row = classroom.read_export_csv("quiz-moodle-worksheet.csv")[1]
    assert row["Last modified (grade)"] == DATE
    assert "Feedback comments" not in row
    assert not (classroom.root / "export/quiz-moodle.csv").exists()
    assert export_worksheet(classroom, WORKSHEET, "--student", "002") == 0
    assert read_uploaded_grades(classroom) == {"12": "16"}
    classroom.run_command("export")
    assert "--worksheet FILE" in capsys.readouterr().out
    assert not (classroom.root / "export/quiz-moodle-worksheet.csv").exists()


def test_reordered_columns_are_found_by_heading(classroom):
    csv_buffer = io.StringIO()
    rows = csv.reader(io.StringIO(WORKSHEET.removeprefix("\ufeff")))
    csv.writer(csv_buffer).writerows(row[::-1] for row in rows)
    assert export_worksheet(classroom, csv_buffer.getvalue()) == 0
    assert read_uploaded_grades(classroom) == {"11": "20", "12": "16", "13": "0"}


def test_translated_worksheet_is_read_by_content(classroom):
    worksheet_csv = (
        "ID;Name;ID-Nummer;Status;Bewertung;Bestwertung;Änderbar;Abgabe;Geändert;Kommentar\n"
    )
    worksheet_csv += "".join(
        f"Teilnehmer/in1{number};Student {name};{number};Abgegeben;;100,00;Ja;-;-;\n"
        for number, name in enumerate(["One", "Two", "Three"], 1)
    )
    assert export_worksheet(classroom, worksheet_csv) == 0
    expected_grades = {"11": "66.6667", "12": "53.3333", "13": "0"}
    assert read_uploaded_grades(classroom, "ID", "Bewertung") == expected_grades


def test_scores_that_moodle_would_skip_are_reported(classroom, capsys):
    with classroom.course.open_gradebook() as gradebook:
        gradebook.find_grade("test_rate", "quiz", "quiz", "001").extra_credit = 6
        gradebook.db.commit()
    worksheet_csv = WORKSHEET.replace("3.00,30.00,Yes", "3.00,30.00,No").replace("THREE@", "other@")
    assert export_worksheet(classroom, worksheet_csv) == 0
    output = capsys.readouterr().out
    for reason in ("001: 32 is above", "002: the grade is locked", "003: no single row"):
        assert f"Not in the worksheet: {reason}" in output
    assert not (classroom.root / "export/quiz-moodle-worksheet.csv").exists()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (WORKSHEET.replace("Participant 1", "Participant 2"), [], "for another assignment"),
        (WORKSHEET.replace("Participant 14", "Participant 11"), [], "unique identifier"),
        (WORKSHEET.replace("Maximum grade", "Scale").replace("30.00", "Pass"), [], "to Point"),
        (WORKSHEET.replace("Last modified (grade)", "Notes"), [], "lacks the column"),
        (WORKSHEET, ["--out-of", "100"], "has the maximum grade 30"),
        (HEADINGS, [], "lists no participants"),
        ("ID number,Grade\n001,3\n", [], "got '001'"),
    ],
    ids=["assignment", "duplicate", "scale", "date", "out-of", "empty", "roster"],
)
def test_unusable_worksheet_is_rejected(classroom, capsys, content, options, message):
    assert export_worksheet(classroom, content, *options) == 1
    assert message in capsys.readouterr().err
    assert not (classroom.root / "records/out_of.json").exists()
