"""Grading throughput against stock ``nbgrader autograde``, on the same submissions of `moments`.

Run ``python -m benchmarks.grading``. With ``--class-size 300`` it times our grader alone on a
class of that size, and reports its memory.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import psutil

from pkteach.course.directory import CONFIG_FILENAME, Course, create_course
from pkteach.course.enrolment import enrol_students
from pkteach.course.master import read_notebook
from pkteach.course.release import release_assignment
from pkteach.course.roster import Roster
from pkteach.course.submissions.collect import collect_submissions
from pkteach.questions.outline import get_grade_id

PKTEACH_GRADE_COMMAND = [sys.executable, "-m", "pkteach", "course", "grade", "moments"]
NBGRADER_AUTOGRADE_COMMAND = [sys.executable, "-m", "nbgrader", "autograde", "moments"]
# Student n makes mistake i if bit i of n is set, so that no two have the same scores.
WRONG_ANSWERS = {
    "sigma2": "sigma2 = 0.14",
    "intercept": 'intercept = "a"',
    "my_tau2": "my_tau2 = my.var_z1 - my.r2",
    "summarise": "def summarise(y):\n    return np.var(y[:, 1] - y[:, 0]), np.var(y[:, 0])",
    "standard_error": "standard_error = ...",
    "long_change": "long_change = my.var_d",
}


def make_course_with_submissions(root: Path, class_size: int) -> Course:
    """Create a course in which ``class_size`` students have submitted `moments`."""
    course = create_course(root / "course", "benchmark")
    (master,) = release_assignment(course, "moments")
    student_ids = [f"student-{student_index:03}" for student_index in range(class_size)]
    enrol_students(course, Roster({student_id: {} for student_id in student_ids}, "ID"))
    (root / "inbox").mkdir()
    solution_sources_by_id = {
        get_grade_id(cell): cell.source
        for cell in master.source.cells
        if get_grade_id(cell) not in master.locked_sources
    }
    for student_index, student_id in enumerate(student_ids):
        wrong_answers = {
            grade_id: wrong_answer_code
            for wrong_answer_bit, (grade_id, wrong_answer_code) in enumerate(WRONG_ANSWERS.items())
            if student_index >> wrong_answer_bit & 1
        }
        answer_sources_by_id = (
            solution_sources_by_id | wrong_answers | {"student_id": f"student_id = {student_id!r}"}
        )
        submission = nbformat.from_dict(master.released)
        for cell in filter(get_grade_id, submission.cells):
            cell.source = answer_sources_by_id.get(get_grade_id(cell), cell.source)
        (root / "inbox" / f"{student_id}.ipynb").write_text(json.dumps(submission))
    collect_submissions(course, "moments", root / "inbox")
    return course


def copy_course_with_stock_config(course: Course) -> Course:
    """Copy ``course`` without pkteach's settings, so that nbgrader runs with its defaults."""
    root = shutil.copytree(course.root, course.root.with_name("stock"))
    (root / CONFIG_FILENAME).write_text(
        f"c.CourseDirectory.course_id = {course.directory.course_id!r}\n"
    )
    return Course.open(root)


def run_timed_command(
    command: list[str], course: Course, *, measure_memory: bool = False
) -> tuple[float, int]:
    """Run ``command``, and return the elapsed seconds and the peak memory in bytes.

    The peak is 0 unless ``measure_memory`` is set. It covers all descendant processes, with
    shared pages counted once.
    """
    with tempfile.TemporaryFile("w+") as log_file:
        start_time, peak_bytes = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=course.root, stdout=log_file, stderr=log_file)
        while measure_memory and process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(
                    peak_bytes,
                    sum(tree_process.memory_full_info().pss for tree_process in process_tree),
                )
            time.sleep(0.2)
        if exit_code := process.wait():
            log_file.seek(0)
            raise subprocess.SubprocessError(
                f"{command} exited with code {exit_code}:\n{log_file.read()}"
            )
        return time.perf_counter() - start_time, peak_bytes


def read_scores_and_plots(course: Course) -> dict[str, tuple[dict[str, float | None], list[str]]]:
    """Read each student's score for each question, and their plots as PNG."""
    results_by_student = {}
    with course.open_gradebook() as gradebook:
        for submitted_notebook in gradebook.notebook_submissions("moments", "moments"):
            student_id = submitted_notebook.student.id
            notebook = read_notebook(
                course.get_step_directory("autograded", "moments", student_id) / "moments.ipynb"
            )
            output_bundles = [
                output.get("data", {})
                for cell in notebook.cells
                for output in cell.get("outputs", [])
            ]
            base64_pngs = [
                mime_bundle["image/png"].strip()
                for mime_bundle in output_bundles
                if "image/png" in mime_bundle
            ]
            results_by_student[student_id] = (
                {grade.name: grade.auto_score for grade in submitted_notebook.grades},
                base64_pngs,
            )
    return results_by_student


def main(class_size: int = 40) -> None:
    """Time both graders on ``class_size`` submissions, and check that their results agree."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        course = make_course_with_submissions(Path(temporary_directory), class_size)
        stock_course = copy_course_with_stock_config(course)
        (pkteach_seconds, _), (nbgrader_seconds, _) = (
            run_timed_command(PKTEACH_GRADE_COMMAND, course),
            run_timed_command(NBGRADER_AUTOGRADE_COMMAND, stock_course),
        )
        pkteach_results = read_scores_and_plots(course)
        if (
            pkteach_results != read_scores_and_plots(stock_course)
            or sum(bool(plots) for _, plots in pkteach_results.values()) != class_size
        ):
            raise SystemExit("grading: scores or plots differ from stock nbgrader's")
    print(
        f"Grading {class_size} submissions of moments on {os.cpu_count()} cores: "
        f"{pkteach_seconds:.1f} s in the sandbox, {nbgrader_seconds:.1f} s for stock nbgrader "
        f"autograde: {nbgrader_seconds / pkteach_seconds:.1f} times the throughput, with the same "
        "scores and plots."
    )


def time_large_class(class_size: int) -> None:
    """Print the time and peak memory that pkteach needs to grade ``class_size`` submissions."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        course = make_course_with_submissions(Path(temporary_directory), class_size)
        seconds, peak_bytes = run_timed_command(PKTEACH_GRADE_COMMAND, course, measure_memory=True)
        graded_count = len(read_scores_and_plots(course))
    print(
        f"Graded {graded_count} submissions of moments in {seconds:.0f} s, in "
        f"{peak_bytes / 1e6:.0f} MB."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--class-size", type=int, metavar="N", help="time our grader alone")
    if class_size := parser.parse_args().class_size:
        time_large_class(class_size)
    else:
        main()
