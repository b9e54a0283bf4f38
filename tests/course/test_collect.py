import io
import itertools
import json
import os
import stat
import unicodedata
import zipfile

import nbformat
import pytest

from pkteach.course.enrolment import enrol_students
from pkteach.course.master import Master
from pkteach.course.roster import read_roster
from pkteach.course.submissions import uploads
from pkteach.course.submissions.collect import collect_submissions
from pkteach.course.submissions.notebooks import read_cells
from pkteach.errors import InputError
from pkteach.questions import build_self_study_notebook, bundled

pytestmark = pytest.mark.xdist_group("course-cycle")
ROSTER_CSV = """Student ID,First name,Last name,Email,Canvas ID
s1,Student,Ünïcode,one@example.org,101
s10,Student,Ten,ten@example.org,110
s2,Student,Twin,two@example.org,102
s3,Student,Twin,three@example.org,103
s4,学生,四,four@example.org,
"""


@pytest.fixture
def enrolled_classroom(classroom, tmp_path):
    (tmp_path / "roster.csv").write_text(ROSTER_CSV, "utf-8")
    enrol_students(classroom.course, read_roster(tmp_path / "roster.csv"))
    return classroom


def collect_files(enrolled_classroom, files, **options):
    return collect_submissions(
        enrolled_classroom.course, "quiz", enrolled_classroom.write_zip(files), **options
    )


def test_sender_is_identified_from_file_path(enrolled_classroom):
    expected = {
        "unicodestudent_101_5_quiz (1).ipynb": "s1",
        "twinstudent_LATE_103_6_s2_7_8_final.ipynb": "s3",
        "四学生_999_7_quiz.ipynb": "s4",
        "Student Ünïcode_55_assignsubmission_file_/s2.ipynb": "s1",
        unicodedata.normalize("NFD", "Student Ünïcode_55_assignsubmission_file/a.ipynb.txt"): "s1",
        "Student Ten_56_assignsubmission_file_Untitled.ipynb": "s10",
        "week 1/S10/s1.ipynb": "s10",
        "quiz_s10 (1).ipynb": "s10",
        "two@example.org.ipynb": "s2",
        "Student Twin_57_assignsubmission_file_/quiz.ipynb": "could be from s2 or s3",
        "tenstudent_777_8_quiz.ipynb": "nobody",
        "s1 and s2.ipynb": "could be from s1 or s2",
        "s2_101_3_quiz.ipynb": "could be from s1 or s2",
        "quiz.ipynb": "nobody",
    }
    for number, (name, outcome) in enumerate(expected.items()):
        paper = enrolled_classroom.make_paper(why=f"{number}")
        report = collect_files(enrolled_classroom, {name: paper, "__MACOSX/._quiz.ipynb": b""})
        if outcome.startswith("s"):
            assert not report.unmatched
            assert enrolled_classroom.read_student_file("submitted", outcome).encode() == bytes(
                paper
            ), name
        else:
            assert outcome in report.unmatched[name]
            assert not report.new | report.replaced
    assert len(list(enrolled_classroom.root.glob("originals/quiz/*/submissions.zip"))) == len(
        expected
    )


def write_dated_zip(enrolled_classroom, day, files, *, member_day=None):
    """Write a zip dated ``day`` of January, as an LMS does. Members default to the same date."""
    path = enrolled_classroom.root.parent / f"day-{day}.zip"
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(
                zipfile.ZipInfo(name, (2020, 1, member_day or day, 9, 0, 0)), bytes(content)
            )
    os.utime(path, (1.58e9 + 86400 * day,) * 2)
    return path


def read_submitted(enrolled_classroom, student="s1"):
    return enrolled_classroom.read_student_file("submitted", student).encode()


def make_zip_bytes(files):
    zip_buffer = io.BytesIO()
    with zipfile.ZipFile(zip_buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for member_name, member_content in files.items():
            archive.writestr(member_name, bytes(member_content))
    return zip_buffer.getvalue()


@pytest.mark.parametrize(
    "name",
    ["Student Ünïcode_5_assignsubmission_file/quiz.ipynb", "student_101_{}_quiz.ipynb", "s1.ipynb"],
)
@pytest.mark.parametrize("order", [(1, 2, 3), (1, 3, 2), (3, 2, 1), (1, 2, 3, 2, 1), (1, 2, 1)])
def test_latest_submission_is_stored_in_any_collection_order(enrolled_classroom, name, order):
    submissions_by_day = {
        1: enrolled_classroom.make_paper(why="A"),
        2: enrolled_classroom.make_paper(why="B"),
        3: enrolled_classroom.make_paper(why="A"),
    }
    zip_paths_by_day = {
        day: write_dated_zip(enrolled_classroom, day, {name.format(day): submissions_by_day[day]})
        for day in submissions_by_day
    }
    for day in order:
        assert not collect_submissions(
            enrolled_classroom.course, "quiz", zip_paths_by_day[day]
        ).warnings
    assert read_submitted(enrolled_classroom) == bytes(submissions_by_day[max(order)])


@pytest.mark.parametrize(
    ("names", "member_day"),
    [(["s1.ipynb"] * 3, 1), ([f"student_101_{number}_quiz.ipynb" for number in (1, 2, 1)], 3)],
    ids=["a new zip with an old date inside", "a new zip with an old number"],
)
def test_ambiguous_order_is_flagged_until_instructor_chooses(enrolled_classroom, names, member_day):
    first_paper = enrolled_classroom.make_paper()
    second_paper = enrolled_classroom.make_paper(rate="rate = 1")
    collect_submissions(
        enrolled_classroom.course,
        "quiz",
        write_dated_zip(enrolled_classroom, 1, {names[0]: first_paper}),
    )
    collect_submissions(
        enrolled_classroom.course,
        "quiz",
        write_dated_zip(enrolled_classroom, 2, {names[1]: second_paper}),
    )
    enrolled_classroom.run_command("grade", "quiz")
    collect_submissions(
        enrolled_classroom.course,
        "quiz",
        third_zip := write_dated_zip(
            enrolled_classroom, 3, {names[2]: first_paper}, member_day=member_day
        ),
    )
    assert enrolled_classroom.export_grades()["s1"]["score"] == ""
    enrolled_classroom.run_command("grade", "quiz")
    assert "unclear whether" in enrolled_classroom.export_grades()["s1"]["note"]
    assert collect_submissions(
        enrolled_classroom.course, "quiz", third_zip, student="s1"
    ).replaced == {"s1"}
    enrolled_classroom.run_command("grade", "quiz")
    assert enrolled_classroom.export_grades()["s1"]["score"] == "10"


def test_instructor_choice_overrides_later_submissions(enrolled_classroom):
    first_paper, second_paper, third_paper = (
        enrolled_classroom.make_paper(why=text) for text in "ABC"
    )
    classmate_files = {"student_102_1_quiz.ipynb": enrolled_classroom.make_paper(why="Another's.")}
    old_zip = write_dated_zip(
        enrolled_classroom, 1, classmate_files | {"student_101_2_quiz.ipynb": first_paper}
    )
    new_zip = write_dated_zip(
        enrolled_classroom, 2, classmate_files | {"student_LATE_101_3_quiz.ipynb": second_paper}
    )
    collect_submissions(enrolled_classroom.course, "quiz", new_zip)
    report = collect_submissions(enrolled_classroom.course, "quiz", old_zip, student="s1")
    assert (report.replaced, report.late, read_submitted(enrolled_classroom)) == (
        {"s1"},
        set(),
        bytes(first_paper),
    )
    assert not collect_submissions(enrolled_classroom.course, "quiz", new_zip).warnings
    report = collect_submissions(
        enrolled_classroom.course,
        "quiz",
        write_dated_zip(enrolled_classroom, 3, {"student_LATE_101_4_quiz.ipynb": third_paper}),
    )
    assert "you chose another file" in report.warnings["s1"]
    assert read_submitted(enrolled_classroom) == bytes(first_paper)
    with pytest.raises(InputError, match="several people"):
        collect_submissions(enrolled_classroom.course, "quiz", new_zip, student="s3")


def test_later_non_notebook_is_flagged_and_keeps_submission(enrolled_classroom):
    collect_files(enrolled_classroom, {"student_101_5_quiz.ipynb": enrolled_classroom.make_paper()})
    assert (
        "not a notebook"
        in collect_files(enrolled_classroom, {"student_101_11_notes.pdf": b"%PDF"}).warnings["s1"]
    )
    assert read_submitted(enrolled_classroom) == bytes(enrolled_classroom.make_paper())
    assert not collect_files(
        enrolled_classroom, {"student_101_12_quiz.ipynb": enrolled_classroom.make_paper()}
    ).warnings
    enrolled_classroom.run_command("grade", "quiz")
    assert enrolled_classroom.export_grades()["s1"]["score"] == "10"


@pytest.mark.parametrize("final_name", ["quiz.ipynb", "quiz-1.ipynb", "Quiz (2).ipynb"])
def test_extra_draft_is_flagged_and_can_be_chosen(enrolled_classroom, final_name):
    paper = enrolled_classroom.make_paper()
    draft = enrolled_classroom.make_paper(rate="rate = 1", why="Draft.")
    report = collect_files(
        enrolled_classroom,
        {f"student_101_5_{final_name}": paper, "student_101_6_quiz_old_draft.ipynb": draft},
    )
    assert read_submitted(enrolled_classroom) == bytes(paper)
    assert "several notebooks" in report.warnings["s1"]
    archived_path = report.unused["student_101_6_quiz_old_draft.ipynb"].split("kept as ")[1]
    assert enrolled_classroom.run_command("collect", "quiz", archived_path, "--student", "s1") == 0
    assert read_submitted(enrolled_classroom) == bytes(draft)


def test_late_flag_follows_latest_canvas_download(enrolled_classroom):
    late_zip = write_dated_zip(
        enrolled_classroom, 1, {"student_LATE_101_5_quiz.ipynb": enrolled_classroom.make_paper()}
    )
    extended_deadline_zip = write_dated_zip(
        enrolled_classroom, 2, {"student_101_5_quiz.ipynb": enrolled_classroom.make_paper()}
    )
    resubmitted_zip = write_dated_zip(
        enrolled_classroom, 3, {"student_LATE_101_6_quiz.ipynb": enrolled_classroom.make_paper()}
    )
    late_students = [
        collect_submissions(enrolled_classroom.course, "quiz", zip_path).late
        for zip_path in (late_zip, extended_deadline_zip, late_zip, resubmitted_zip)
    ]
    assert late_students == [{"s1"}, set(), set(), set()]


def test_no_late_option_clears_late_flag(enrolled_classroom):
    assert collect_files(
        enrolled_classroom, {"s1.ipynb": enrolled_classroom.make_paper()}, late=True
    ).late == {"s1"}
    assert collect_files(
        enrolled_classroom, {"s1.ipynb": enrolled_classroom.make_paper(why="New.")}
    ).late == {"s1"}
    assert (
        enrolled_classroom.run_command(
            "collect", "quiz", enrolled_classroom.root.parent / "submissions.zip", "--no-late"
        )
        == 0
    )
    assert enrolled_classroom.export_grades()["s1"]["late"] == ""


def test_nested_zip_is_unpacked_and_invalid_zip_fails_one_student(enrolled_classroom):
    paper = enrolled_classroom.make_paper()
    ignored_files = {
        ".ipynb_checkpoints/quiz-checkpoint.ipynb": enrolled_classroom.make_paper(why="Old."),
        "a.csv": b"1",
    }
    files = {
        "student_101_5_work.zip": make_zip_bytes({"../s2/quiz.ipynb": paper} | ignored_files),
        "Student Ten_5_assignsubmission_file/work.ZIP": make_zip_bytes({"quiz.ipynb": paper}),
        "student_102_6_work.zip": make_zip_bytes({"quiz.ipynb": paper})[:99],
        "student_103_7_work.zip": make_zip_bytes(
            {f"{number}.ipynb": paper for number in range(21)}
        ),
    }
    reason = "'work.zip' cannot be opened as a notebook"
    assert collect_files(enrolled_classroom, files).warnings == dict.fromkeys(("s2", "s3"), reason)
    assert (
        read_submitted(enrolled_classroom, "s1")
        == read_submitted(enrolled_classroom, "s10")
        == bytes(paper)
    )


def test_middle_names_match_without_merging_students(enrolled_classroom):
    paper = enrolled_classroom.make_paper().add_cell("student_id = 'S10'  # Mine.", after="title")
    report = collect_files(
        enrolled_classroom, {"Student Middle Ten_5_assignsubmission_file/quiz.ipynb": paper}
    )
    assert (report.new, report.warnings) == ({"s10"}, {})
    names = ["Student Ünïcode_6", "Student Other Ünïcode_7", "学生 四_8", "学生 四_9"]
    report = collect_files(
        enrolled_classroom,
        {
            f"{number}_assignsubmission_file_a.ipynb": enrolled_classroom.make_paper(why=number)
            for number in names
        },
    )
    assert (report.new, len(report.unmatched)) == ({"s1"}, 3)
    assert read_submitted(enrolled_classroom) == bytes(enrolled_classroom.make_paper(why=names[0]))


@pytest.mark.parametrize(
    ("name", "expected_warning"),
    [
        ("Student Other Ten_5_assignsubmission_file/quiz.ipynb", "not quite this student's name"),
        ("Student Other Ten/quiz.ipynb", "not quite this student's name"),
        ("kittens_110_5_quiz.ipynb", "Is it a group's?"),
    ],
)
def test_inexact_sender_match_is_flagged(enrolled_classroom, name, expected_warning):
    collect_files(
        enrolled_classroom,
        {name: enrolled_classroom.make_paper().add_cell('student_id = "s99"', after="title")},
    )
    enrolled_classroom.run_command("grade", "quiz")
    row = enrolled_classroom.export_grades()["s10"]
    assert (row["score"], expected_warning in row["note"]) == ("", True)


def test_replacement_by_different_lms_user_is_flagged(enrolled_classroom):
    for day in (1, 2):
        files = {
            f"Student Ten_{day}_assignsubmission_file/a.ipynb": enrolled_classroom.make_paper(
                why=f"{day}"
            )
        }
        report = collect_submissions(
            enrolled_classroom.course, "quiz", write_dated_zip(enrolled_classroom, day, files)
        )
    assert "another person's" in report.warnings["s10"]


def test_instructor_match_persists_across_downloads(enrolled_classroom, tmp_path):
    upload_path = "Student Twin_57_assignsubmission_file/quiz.ipynb"
    (tmp_path / upload_path).parent.mkdir()
    (tmp_path / upload_path).write_bytes(bytes(enrolled_classroom.make_paper()))
    collect_submissions(enrolled_classroom.course, "quiz", tmp_path / upload_path, student="s3")
    report = collect_files(enrolled_classroom, {upload_path: enrolled_classroom.make_paper()})
    assert (report.unchanged, report.unmatched, report.warnings) == ({"s3"}, {}, {})


@pytest.mark.parametrize(
    "name", ["student_101_5_quiz.ipynb", "Group A_5_assignsubmission_file_quiz.ipynb"]
)
def test_reassigned_file_does_not_route_feedback_to_its_lms_user(enrolled_classroom, name):
    collect_files(enrolled_classroom, {name: enrolled_classroom.make_paper()}, student="s2")
    enrolled_classroom.run_command("grade", "quiz")
    assert enrolled_classroom.export_grades()["s2"]["score"] == "10"
    assert not list(enrolled_classroom.root.glob("export/*.zip"))
    assert collect_files(
        enrolled_classroom, {"student_101_6_quiz.ipynb": enrolled_classroom.make_paper()}
    ).new == {"s1"}


@pytest.mark.parametrize(
    ("names", "kind"),
    [
        (["anon_aB3dE_5_quiz.ipynb", "LATE_anon_12345_6_quiz.ipynb"], "anonymous"),
        (["Participant_5_assignsubmission_file/quiz.ipynb"], "anonymous"),
        (
            [f"Teilnehmerin_{number}_assignsubmission_file/quiz.ipynb" for number in (5, 6)],
            "anonymous",
        ),
        (["projectgroup1_101_5_quiz.ipynb"], "group"),
        (["alpha_101_5_a.ipynb", "beta_102_6_a.ipynb", "gamma_103_7_a.ipynb"], "group"),
        (["tigers_101_5_a.ipynb", "kittens_110_6_a.ipynb"], "group"),
        (["Group A_5_assignsubmission_file/quiz.ipynb"], "group"),
        (["Group A-Student Ten_5_assignsubmission_file_/quiz.ipynb"], "group"),
        (["Default group_assignsubmission_file/quiz.ipynb"], "group"),
    ],
)
def test_anonymous_and_group_downloads_are_rejected(enrolled_classroom, names, kind):
    with pytest.raises(InputError, match=f"{kind} download"):
        collect_files(enrolled_classroom, dict.fromkeys(names, enrolled_classroom.make_paper()))
    assert not (enrolled_classroom.root / "submitted").exists()


def test_bundled_assignment_resembles_only_itself():
    notebooks = {
        name: nbformat.from_dict(build_self_study_notebook(name))
        for name in bundled.ASSIGNMENT_NAMES
    }
    for (name, master_notebook), (submitted_name, submitted_notebook) in itertools.product(
        notebooks.items(), repeat=2
    ):
        master = Master(None, name, name, master_notebook, master_notebook, {})
        assert master.matches_cells(read_cells(json.dumps(submitted_notebook).encode())) == (
            name == submitted_name
        )


def test_download_of_other_assignment_is_rejected(enrolled_classroom):
    collect_files(
        enrolled_classroom,
        {"s1.ipynb": enrolled_classroom.make_paper(), "s2.ipynb": enrolled_classroom.make_paper()},
    )
    moments_content = json.dumps(build_self_study_notebook("moments")).encode()
    with pytest.raises(InputError, match="another assignment"):
        collect_files(
            enrolled_classroom, {"s1.ipynb": moments_content, "s2.ipynb": moments_content}
        )
    assert enrolled_classroom.read_student_file("submitted", "s1").encode() == bytes(
        enrolled_classroom.make_paper()
    )
    assert collect_files(
        enrolled_classroom,
        {"s3.ipynb": moments_content, "s4.ipynb": enrolled_classroom.make_paper()},
    ).new == {"s3", "s4"}


def test_late_option_applies_only_to_new_submissions(enrolled_classroom):
    files = {"s1.ipynb": enrolled_classroom.make_paper()}
    collect_files(enrolled_classroom, files)
    assert collect_files(
        enrolled_classroom, files | {"s2.ipynb": enrolled_classroom.make_paper()}, late=True
    ).late == {"s2"}


def test_multiple_answered_notebooks_are_flagged(enrolled_classroom):
    blank_notebook_bytes = (enrolled_classroom.root / "release/quiz/quiz.ipynb").read_bytes()
    files = {
        "s1/a.ipynb": enrolled_classroom.make_paper(),
        "s1/b.ipynb": blank_notebook_bytes,
        "s1/c.png": b"\x89PNG",
    }
    collect_files(
        enrolled_classroom,
        files
        | {
            "s2/a.ipynb": enrolled_classroom.make_paper(),
            "s2/b.ipynb": enrolled_classroom.make_paper(rate="rate = 1"),
        },
    )
    enrolled_classroom.run_command("grade", "quiz")
    rows = enrolled_classroom.export_grades()
    assert (rows["s1"]["status"], rows["s1"]["autograded"]) == ("unmarked", "10")  # for c.png
    assert "several notebooks" in rows["s2"]["note"]


def test_collect_accepts_directory_and_single_file(enrolled_classroom, tmp_path):
    (tmp_path / "in").mkdir()
    for name in ("s1.ipynb", "mine.ipynb"):
        (tmp_path / "in" / name).write_bytes(bytes(enrolled_classroom.make_paper()))
    assert list(
        collect_submissions(enrolled_classroom.course, "quiz", tmp_path / "in").unmatched
    ) == ["mine.ipynb"]
    assert len(list(enrolled_classroom.root.glob("originals/quiz/*/in/*.ipynb"))) == 2
    assert collect_submissions(
        enrolled_classroom.course, "quiz", tmp_path / "in/mine.ipynb", student="s2"
    ).new == {"s2"}


def make_unflagged_zip(name, encoding, content):
    """Return a zip with one member, whose name is in `encoding` and lacks the UTF-8 flag."""
    encoded_name = name.encode(encoding)
    placeholder = "x" * len(encoded_name)
    return make_zip_bytes({placeholder: content}).replace(placeholder.encode(), encoded_name)


def test_unflagged_utf8_member_name_matches_student(enrolled_classroom, tmp_path):
    path = tmp_path / "macos.zip"
    path.write_bytes(
        make_unflagged_zip("Student Ünïcode/quiz.ipynb", "utf-8", enrolled_classroom.make_paper())
    )
    assert collect_submissions(enrolled_classroom.course, "quiz", path).new == {"s1"}


def test_non_utf8_member_name_is_rejected_with_remedy(enrolled_classroom, tmp_path):
    path = tmp_path / "windows.zip"
    path.write_bytes(
        make_unflagged_zip("Student Ünïcode/quiz.ipynb", "cp437", enrolled_classroom.make_paper())
    )
    with pytest.raises(InputError, match=r"not UTF-8: .*quiz\.ipynb.*Unpack it"):
        collect_submissions(enrolled_classroom.course, "quiz", path)
    assert not (enrolled_classroom.root / "submitted").exists()


@pytest.mark.parametrize("encoding", ["utf-8", "cp437"])
def test_nested_zip_is_collected_in_any_name_encoding(enrolled_classroom, encoding):
    collect_files(
        enrolled_classroom,
        {"s1.zip": make_unflagged_zip("Übung.ipynb", encoding, enrolled_classroom.make_paper())},
    )
    assert read_submitted(enrolled_classroom) == bytes(enrolled_classroom.make_paper())


def make_symlink_member():
    info = zipfile.ZipInfo("s2.ipynb")
    info.external_attr = (stat.S_IFLNK | 0o777) << 16
    return info


@pytest.mark.parametrize(
    "name", ["../s2.ipynb", "/s2.ipynb", "a\\..\\..\\s2.ipynb", "C:/s2", make_symlink_member()]
)
def test_zip_with_path_traversal_is_rejected(enrolled_classroom, name):
    with pytest.raises(InputError, match="points outside"):
        collect_files(enrolled_classroom, {"s1.ipynb": enrolled_classroom.make_paper(), name: b"x"})
    assert not (enrolled_classroom.root / "submitted").exists()


def test_oversized_or_truncated_zip_is_rejected(enrolled_classroom, monkeypatch):
    path = enrolled_classroom.write_zip({"s1.ipynb": bytes(2_000)})
    for limit_constant_name, message in [
        ("MAX_FILE_BYTES", "Take that file out"),
        ("MAX_TOTAL_BYTES", "holds more"),
    ]:
        monkeypatch.setattr(uploads, limit_constant_name, 1_000)
        with pytest.raises(InputError, match=message):
            collect_submissions(enrolled_classroom.course, "quiz", path)
    path.write_bytes(path.read_bytes()[:50])
    with pytest.raises(InputError, match="not a readable zip"):
        collect_submissions(enrolled_classroom.course, "quiz", path)
