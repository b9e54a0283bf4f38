"""The ``pkteach course`` command: from creating a course to exporting its grades."""

import argparse
import math
import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pkteach.cli.extras import require_extra
from pkteach.cli.terminal import print_sanitised
from pkteach.errors import InputError

if TYPE_CHECKING:
    from pkteach.course.directory import Course
    from pkteach.course.roster import Roster

Arguments = argparse.Namespace


def add_to(commands: Any) -> None:
    """Register ``course`` and its steps as a subcommand of ``pkteach``."""
    course_help = "run a course: release, collect, grade and export assignments"
    parser: argparse.ArgumentParser = commands.add_parser(
        "course", help=course_help, description=course_help
    )
    step_subparsers = parser.add_subparsers(title="steps", metavar="STEP", required=True)

    def add_step(
        name: str,
        help_text: str,
        handler: Callable[[Arguments], None],
        *,
        takes_assignment: bool = False,
    ) -> Callable[..., argparse.Action]:
        def run_with_checks(args: Arguments) -> None:
            require_extra("course")
            from pkteach.course.storage_errors import translate_storage_errors

            with translate_storage_errors():
                handler(args)

        parser = step_subparsers.add_parser(name, help=help_text, description=help_text)
        parser.set_defaults(run=run_with_checks)
        if takes_assignment:
            parser.add_argument("name", metavar="NAME", help="the assignment")
        return parser.add_argument

    id_column_help = "the heading of the roster's column of student IDs"
    add_argument = add_step("init", "make a course folder with the bundled assignments", _run_init)
    add_argument("course_directory", type=Path, metavar="DIR")
    add_argument("--roster", type=Path, metavar="FILE", help="the class list")
    add_argument("--id-column", metavar="HEADING", help=id_column_help)
    add_argument("--course-id", metavar="ID", help="sets students' numbers (default: a new one)")

    add_argument = add_step("roster", "add or update students from a class list", _run_roster)
    add_argument("roster", type=Path, metavar="FILE")
    add_argument("--id-column", metavar="HEADING", help=id_column_help)

    add_argument = add_step("remove", "take students off the roster", _run_remove)
    add_argument("students", nargs="+", metavar="ID")
    add_argument("--force", action="store_true", help="even if they have handed in work")

    add_step(
        "release",
        "write the students' version of an assignment",
        _run_release,
        takes_assignment=True,
    )

    add_argument = add_step(
        "collect",
        "take in submissions from Canvas, Moodle or a folder",
        _run_collect,
        takes_assignment=True,
    )
    add_argument("source", type=Path, metavar="ZIP", help="a zip, a folder or one notebook")
    add_argument(
        "--late",
        action=argparse.BooleanOptionalAction,
        help="mark all that is new in it as late, or all of it as on time",
    )
    add_argument(
        "--student", metavar="ID", help="grade this as their work, whatever else they hand in"
    )

    add_argument = add_step(
        "grade", "grade new and changed submissions in a sandbox", _run_grade, takes_assignment=True
    )
    add_argument("--force", action="store_true", help="grade unchanged work again too")
    add_argument(
        "--student", action="append", default=[], metavar="ID", help="(re)grade this student"
    )
    add_argument("--jobs", type=_parse_positive_int, metavar="N", help="notebooks to run at once")
    add_argument(
        "--timeout", type=_parse_positive_int, metavar="SECONDS", help="the time for one cell"
    )
    add_argument(
        "--no-sandbox", action="store_true", help="run submitted code with all your rights"
    )

    add_argument = add_step(
        "workbook",
        "write a workbook for marking the written answers, question by question",
        _run_workbook,
        takes_assignment=True,
    )
    add_argument("--unmarked", action="store_true", help="leave out the answers that have a mark")

    add_argument = add_step(
        "marks", "read marks and comments back from workbooks", _run_marks, takes_assignment=True
    )
    add_argument("workbooks", nargs="+", type=Path, metavar="XLSX")
    add_argument(
        "--overwrite", action="store_true", help="settle conflicts in favour of these workbooks"
    )

    add_argument = add_step(
        "accept",
        "let work that needs attention stand with the marks it has",
        _run_accept,
        takes_assignment=True,
    )
    add_argument("students", nargs="+", metavar="ID")

    names_options = {"nargs": "*", "metavar": "NAME", "help": "default: all that are released"}
    add_argument = add_step(
        "status", "show what is left to do, and each question's pass rate", _run_status
    )
    add_argument("names", **names_options)

    add_argument = add_step(
        "export", "write grade files and feedback for Canvas and Moodle", _run_export
    )
    add_argument("names", **names_options)
    add_argument(
        "--out-of",
        type=_parse_positive_float,
        metavar="POINTS",
        help="full marks in the LMS (remembered)",
    )
    add_argument(
        "--student", action="append", default=[], metavar="ID", help="upload for them alone"
    )
    add_argument(
        "--worksheet",
        type=Path,
        metavar="FILE",
        help="Moodle's grading worksheet for this assignment, to fill in",
    )


def _parse_positive_float(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above 0")


def _parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer above 0")
    return int(text)


def _open_current_course() -> "Course":
    from pkteach.course.directory import Course

    return Course.open(Path.cwd())


def _format_truncated_list(items: Collection[str], max_count: int = 10) -> str:
    overflow_suffix = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return ", ".join(sorted(items)[:max_count]) + overflow_suffix


def _run_init(args: Arguments) -> None:
    from pkteach.course.directory import create_course
    from pkteach.course.roster import read_roster

    roster = args.roster and read_roster(args.roster, args.id_column)
    course = create_course(args.course_directory, args.course_id)
    print_sanitised(f"Made the course {course.directory.course_id} in {course.root}.")
    if roster:
        _enrol_and_report(course, roster)
    print_sanitised(
        f"Assignments: {', '.join(sorted(path.name for path in course.root.glob('source/*')))}."
    )
    print_sanitised(
        f"Next, in that directory: pkteach course {'release NAME' if roster else 'roster FILE'}"
    )


def _run_roster(args: Arguments) -> None:
    from pkteach.course.enrolment import load_enrolled_names
    from pkteach.course.roster import read_roster

    course = _open_current_course()
    roster = read_roster(args.roster, args.id_column, load_enrolled_names(course))
    _enrol_and_report(course, roster, replace_ids=bool(args.id_column))


def _enrol_and_report(course: "Course", roster: "Roster", *, replace_ids: bool = False) -> None:
    from pkteach.course.enrolment import enrol_students
    from pkteach.course.roster import get_name_tokens

    report = enrol_students(course, roster, replace_ids=replace_ids)
    print_sanitised(f"Students enrolled: {len(roster.students)} ({len(report.added)} new).")
    if report.course_ids_by_roster_id:
        roster_id, enrolled_id = next(iter(report.course_ids_by_roster_id.items()))
        print_sanitised(
            f"For {len(report.course_ids_by_roster_id)} of them the file has another ID "
            "than the course, such as "
            f"{roster_id} for {enrolled_id}. The course's IDs stand, and are the ones to type."
        )
    else:
        example_id = next(iter(roster.students))
        print_sanitised(
            f'Tell them to type their "{roster.id_column}", such as {example_id}, in each notebook.'
        )
    if roster.rows_without_id:
        print_sanitised(
            f'Left out, with no "{roster.id_column}": {", ".join(roster.rows_without_id)}.'
        )
    if not any(map(get_name_tokens, roster.students.values())) and report.added:
        print_sanitised("The file gives no names, so Moodle's downloads will fit nobody.")
    if report.unlisted_ids:
        print_sanitised(
            f"Not in this file, and still enrolled: {_format_truncated_list(report.unlisted_ids)}."
        )
        print_sanitised("To remove students: pkteach course remove ID")


def _run_remove(args: Arguments) -> None:
    from pkteach.course.enrolment import remove_students

    archive_directories = remove_students(_open_current_course(), args.students, force=args.force)
    print_sanitised(f"Removed {_format_truncated_list(args.students)}.")
    for archive_directory in archive_directories:
        print_sanitised(f"Work and marks are kept in {os.path.relpath(archive_directory)}.")


def _run_release(args: Arguments) -> None:
    from pkteach.course.release import release_assignment

    for master in release_assignment(_open_current_course(), args.name, report=print_sanitised):
        total_points = sum(master.points.values())
        autograded_points = sum(master.points[test_id] for test_id in master.test_ids)
        print_sanitised(
            f"{os.path.relpath(master.get_step_path('release'))}: {total_points:g} points, "
            f"{autograded_points:g} autograded."
        )


def _run_collect(args: Arguments) -> None:
    from pkteach.course.submissions.collect import collect_submissions

    report = collect_submissions(
        _open_current_course(), args.name, args.source, late=args.late, student=args.student
    )
    print_sanitised(
        f"{args.name}: {len(report.new)} new, {len(report.replaced)} resubmitted, "
        f"{len(report.unchanged)} already collected ({len(report.late)} late)."
    )
    reasons_by_title = {
        "Not used": report.unused,
        "Not matched": report.unmatched,
        "Needs attention": report.warnings,
    }
    for category_title, reasons_by_file in reasons_by_title.items():
        for file_name, reason in reasons_by_file.items():
            print_sanitised(f"  {category_title}: {file_name}: {reason}")
    if report.unmatched and not report.new | report.replaced | report.unchanged:
        print_sanitised(
            "Nothing fits. Has the roster got the names? Group and anonymous downloads have none."
        )
    if any(reasons_by_title.values()):
        print_sanitised(
            f"To choose a file yourself: pkteach course collect {args.name} FILE --student ID"
        )


def _run_grade(args: Arguments) -> None:
    from pkteach.course.grading.grade import grade_assignment
    from pkteach.course.status import generate_status_report

    course = _open_current_course()
    sandbox_settings: dict[str, Any] = {"enabled": False} if args.no_sandbox else {}
    if args.timeout:
        sandbox_settings |= {"cell_seconds": args.timeout, "notebook_seconds": 10 * args.timeout}
    if not grade_assignment(
        course,
        args.name,
        force=args.force,
        student_ids=args.student,
        jobs=args.jobs,
        **sandbox_settings,
    ):
        print_sanitised("Nothing has changed since the last run. --force grades everything again.")
    for status_line in generate_status_report(course, [args.name], include_questions=False):
        print_sanitised(status_line)


def _run_workbook(args: Arguments) -> None:
    from pkteach.course.workbook.write import write_workbook

    workbook_path, unmarked_count = write_workbook(
        _open_current_course(), args.name, unmarked_only=args.unmarked
    )
    print_sanitised(
        f"Wrote {os.path.relpath(workbook_path)}, with {unmarked_count} answers to mark."
    )
    print_sanitised(
        f"When it is saved: pkteach course marks {args.name} {os.path.relpath(workbook_path)}"
    )


def _run_marks(args: Arguments) -> None:
    from pkteach.course.status import generate_status_report
    from pkteach.course.workbook.read import read_marks

    course, rejected_count = _open_current_course(), 0
    for path in args.workbooks:
        report = read_marks(course, args.name, path, overwrite=args.overwrite)
        print_sanitised(
            f"{path}: stored {report.mark_count} marks and {report.comment_count} comments."
        )
        for category_title, row_messages in {
            "Changed": report.replaced_marks,
            "Refused": report.rejected_rows,
        }.items():
            for row_message in row_messages:
                print_sanitised(f"  {category_title}: {row_message}")
        rejected_count += len(report.rejected_rows)
    print_sanitised(next(generate_status_report(course, [args.name])))
    if rejected_count:
        raise InputError(f"{rejected_count} of the rows were rejected. All the others are stored")


def _run_accept(args: Arguments) -> None:
    from pkteach.course.grading.grade_status import accept_flagged_submission, compute_grade_status
    from pkteach.course.master import load_masters

    course = _open_current_course()
    with course.open_gradebook() as gradebook:
        masters = load_masters(course, gradebook, args.name)
        for student_id in args.students:
            accept_flagged_submission(gradebook, masters, student_id)
            student_status = compute_grade_status(gradebook, masters, student_id)
            score_suffix = (
                "" if student_status.score is None else f", score {student_status.score:g}"
            )
            print_sanitised(f"{student_id}: {student_status.state}{score_suffix}")


def _run_status(args: Arguments) -> None:
    from pkteach.course.status import generate_status_report

    for status_line in generate_status_report(_open_current_course(), args.names):
        print_sanitised(status_line)


def _run_export(args: Arguments) -> None:
    from pkteach.course.export import export_grades
    from pkteach.course.status import format_state_counts

    for assignment_export in export_grades(
        _open_current_course(),
        args.names,
        out_of=args.out_of,
        upload_students=args.student,
        worksheet_path=args.worksheet,
    ):
        print_sanitised(
            f"{assignment_export.name}: {format_state_counts(assignment_export.statuses)}"
        )
        if not assignment_export.upload_paths:
            print_sanitised('  Nothing to upload: only "graded" work has a score.')
            continue
        scale_suffix = (
            ""
            if assignment_export.out_of == assignment_export.points
            else f", scaled from {assignment_export.points:g}"
        )
        print_sanitised(
            f"  Scores are out of {assignment_export.out_of:g}{scale_suffix}. "
            "If your LMS's are not, use --out-of."
        )
        for upload_path in assignment_export.upload_paths:
            print_sanitised(f"  {os.path.relpath(upload_path)}")
        for student_id, omission_reason in assignment_export.worksheet_omissions.items():
            print_sanitised(f"  Not in the worksheet: {student_id}: {omission_reason}.")
        has_moodle_work = any(
            upload_path.name.endswith("-moodle-feedback.zip")
            for upload_path in assignment_export.upload_paths
        )
        if has_moodle_work and not args.worksheet:
            print_sanitised(
                '  A gradebook import leaves Moodle\'s assignment "Not graded". To grade it, '
                f"download its grading worksheet: pkteach course export {assignment_export.name} "
                "--worksheet FILE"
            )
        if assignment_export.students_without_zip:
            print_sanitised(
                "  Not from an LMS, so send the page in feedback/: "
                f"{_format_truncated_list(assignment_export.students_without_zip)}."
            )
    print_sanitised(
        'Only "graded" work is in the files to upload. export/grades.csv lists everyone.'
    )
