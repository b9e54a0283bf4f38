"""Tests that reloading a roster neither duplicates nor merges students."""

import json

import pytest

pytestmark = pytest.mark.xdist_group("course-cycle")
CANVAS_ROSTER = (
    "Student,ID,SIS User ID,SIS Login ID,Section\n"
    '"One, Student",12,0011,one,A\n"Two, Student",13,0012,two,A\n'
)
NEW_STUDENT_ROW = '"Three, Student",14,0013,three,A\n'


@pytest.fixture
def load_roster(classroom, tmp_path):
    def load_roster(content, *options):
        (tmp_path / "list.csv").write_text(content, "utf-8")
        exit_code = classroom.run_command("roster", tmp_path / "list.csv", *options)
        with classroom.course.open_gradebook() as gradebook:
            return exit_code, {student.id: student.last_name for student in gradebook.students}

    return load_roster


def test_translated_canvas_test_student_is_not_enrolled(load_roster):
    content = CANVAS_ROSTER + f'"Teststudent",99,,{"3f" * 20},A\n'
    assert load_roster(content, "--id-column", "SIS Login ID") == (0, {"one": "One", "two": "Two"})


def test_students_with_hashed_logins_are_enrolled(load_roster):
    last_names_by_login = {"1a" * 20: "One", "2b" * 20: "Two"}
    roster_lines = [
        f'"{last_name}, Student",{login[0]},,{login},A'
        for login, last_name in last_names_by_login.items()
    ]
    assert load_roster("\n".join([CANVAS_ROSTER.splitlines()[0], *roster_lines])) == (
        0,
        last_names_by_login,
    )


def submit_paper(classroom, student):
    assert (
        classroom.run_command(
            "collect",
            "quiz",
            classroom.write_zip({f"{student}.ipynb": classroom.make_paper(why="As.")}),
        )
        == 0
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CANVAS_ROSTER, ["--id-column", "SIS Login ID"]),
        (CANVAS_ROSTER, ["--id-column", "ID"]),  # One's number equals Two's ID without its zeros
        (CANVAS_ROSTER.replace("001", "1"), []),
        ("Student ID\n11\n12\n", []),
        ("Username,Name,Ours\nu1,Student One,0011\nu2,Student Two,0012\n", []),
        ("Username,Ours\nu1,0011\nu2,0012\n", ["--id-column", "Username"]),
        ('Student,ID,SIS Login ID,Section\n"One, Student",12,one,A\n"Two, Student",13,two,A', []),
    ],
)
def test_ids_are_preserved_after_collection(classroom, load_roster, content, options):
    load_roster(CANVAS_ROSTER)
    submit_paper(classroom, "0011")
    assert load_roster(content, *options) == (0, {"0011": "One", "0012": "Two"})
    canvas_fields = json.loads((classroom.root / "records/canvas.json").read_text())
    assert canvas_fields["0011"]["SIS User ID"] == "0011"


def test_id_column_can_change_before_collection_and_persists(load_roster):
    load_roster(CANVAS_ROSTER)
    assert load_roster(CANVAS_ROSTER, "--id-column", "SIS Login ID") == (
        0,
        {"one": "One", "two": "Two"},
    )
    assert load_roster(CANVAS_ROSTER + NEW_STUDENT_ROW)[1].keys() == {"one", "two", "three"}


def test_leading_zeros_are_restored(load_roster):
    load_roster(CANVAS_ROSTER.replace("001", "1"))
    assert load_roster(CANVAS_ROSTER)[1].keys() == {"0011", "0012"}
    assert load_roster((CANVAS_ROSTER + NEW_STUDENT_ROW).replace("001", "1"))[1].keys() == {
        "0011",
        "0012",
        "0013",
    }


def test_new_id_is_not_padded_to_an_existing_id(load_roster):
    load_roster(CANVAS_ROSTER)
    _, students = load_roster("Student ID,Name\n11,Student One\n12,Student Three\n")
    assert students == {"0011": "One", "0012": "Two", "12": "Three"}


def test_ids_differing_in_leading_zeros_can_be_distinct_students(load_roster):
    load_roster("Student ID,Name\n011,Student One\n")
    assert load_roster("Student ID,Name\n11,Student Two\n") == (0, {"011": "One", "11": "Two"})
    assert load_roster("Student ID,Name\n011,Student One\n11,Student Two\n")[0] == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Username,Name\nu1,Student One\n", "has the name of 0011"),
        ("Student ID,Name,Canvas ID\n0011,Student Three,14\n", "another person"),
        ("Student ID,Name,Canvas ID\n0011,Student One,13\n", "matches several"),
    ],
)
def test_ambiguous_row_is_rejected_without_changes(load_roster, capsys, content, message):
    load_roster(CANVAS_ROSTER)
    assert load_roster(content) == (1, {"0011": "One", "0012": "Two"})
    assert message in capsys.readouterr().err


def test_student_with_duplicate_name_can_enrol(load_roster):
    load_roster(CANVAS_ROSTER)
    assert (
        len(load_roster(CANVAS_ROSTER.splitlines()[0] + '\n"One, Student",99,0099,uno,A')[1]) == 3
    )


def test_skipped_rows_and_unlisted_students_are_reported(load_roster, capsys):
    load_roster(CANVAS_ROSTER)
    load_roster("Student ID,Name\n0011,Student One\n,The Teacher\n")
    output = capsys.readouterr().out
    assert "line 3 (The Teacher)" in output
    assert "still enrolled: 0012" in output


def test_remove_archives_submissions_and_marks(classroom, load_roster, capsys):
    student = "o'one+pk@example.org"
    load_roster(f"Email\n{student}\ntwo@example.org\nthree@example.org")
    submit_paper(classroom, student)
    classroom.run_command("grade", "quiz")
    classroom.save_mark(student, "why", 4, "Good.")
    assert classroom.export_grades()[student]["score"] == "14"
    assert classroom.run_command("remove", "two@example.org", student) == 1
    assert "--force" in capsys.readouterr().err
    assert classroom.run_command("remove", "nobody") == 1
    assert classroom.run_command("remove", "two@example.org", student, "--force") == 0
    assert list(classroom.export_grades()) == ["three@example.org"]
    (archive,) = (classroom.root / "removed").iterdir()
    assert (archive / "submitted" / student / "quiz/quiz.ipynb").exists()
    marks = json.loads((archive / "marks.json").read_text())["quiz/quiz"]
    assert (marks["scores"]["why"], marks["comments"]) == (4, {"why": "Good."})
