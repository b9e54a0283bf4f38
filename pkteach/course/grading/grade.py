"""Grade an assignment: several sandboxes at once, and one writer for the gradebook."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from nbgrader.api import Gradebook
from tqdm import tqdm

from pkteach.course.directory import Course
from pkteach.course.feedback.page import write_feedback
from pkteach.course.grading import records
from pkteach.course.grading.grade_status import (
    UNGRADED,
    compute_grade_status,
    compute_grade_statuses,
    list_student_ids,
)
from pkteach.course.grading.graded_notebook import GradedNotebook
from pkteach.course.grading.grader import Grader
from pkteach.course.grading.submission import Submission
from pkteach.course.locking import lock_assignment
from pkteach.course.master import Master, load_masters
from pkteach.course.sandbox.launcher import Sandbox, SandboxUnavailableError
from pkteach.errors import InputError

GradingJob = tuple[str, Grader]
GradingResult = tuple[dict[str, str], GradedNotebook]


def grade_assignment(
    course: Course,
    assignment: str,
    *,
    force: bool = False,
    student_ids: Collection[str] = (),
    jobs: int | None = None,
    **limits: Any,
) -> int:
    """Grade an assignment's new and changed submissions, and write their feedback pages.

    It can be interrupted at any time. The next run grades the remaining submissions.

    Args:
        course: The course.
        assignment: The name of a released assignment.
        force: Whether to grade unchanged work again too.
        student_ids: If given, the only students to grade, whether or not their work is new.
        jobs: How many notebooks to run at once. The default is one on each core, up to 8.
        **limits: Settings of the ``Sandbox``, which override the course's.

    Returns:
        How many students' work was graded.

    Raises:
        InputError: If there is nothing to grade, another run is grading it, or there is no sandbox.
    """
    with course.open_gradebook() as gradebook:
        masters = load_masters(course, gradebook, assignment)
    with lock_assignment(course, assignment), course.open_gradebook() as gradebook:
        ids_to_grade = _select_students_to_grade(gradebook, masters, force, student_ids)
        if not ids_to_grade:
            return 0
        with Sandbox(course.list_protected_paths(), config=course.config, **limits) as sandbox:
            graders = [Grader(master, sandbox) for master in masters]
            grading_jobs = deque(
                (student_id, grader) for student_id in ids_to_grade for grader in graders
            )
            for student_id, grader in grading_jobs:
                records.invalidate_record(grader.master, student_id)
            completed_jobs = _grade_concurrently(grading_jobs, jobs or min(os.cpu_count() or 1, 8))
            for (student_id, grader), (file_digests, graded_notebook) in tqdm(
                completed_jobs,
                desc=assignment,
                total=len(grading_jobs),
                unit="notebook",
                mininterval=0.5,
            ):
                records.save_graded_notebook(
                    gradebook, grader.master, student_id, file_digests, graded_notebook
                )
                write_feedback(masters, compute_grade_status(gradebook, masters, student_id))
    return len(ids_to_grade)


def _select_students_to_grade(
    gradebook: Gradebook, masters: list[Master], force: bool, requested_ids: Collection[str]
) -> list[str]:
    assignment, roster_and_submitter_ids = (
        masters[0].assignment,
        list_student_ids(gradebook, masters[0]),
    )
    submitter_ids = [
        student_id
        for student_id in roster_and_submitter_ids
        if records.has_submitted(masters[0], student_id)
    ]
    if missing_students := set(requested_ids) - set(submitter_ids):
        raise InputError(f"there is no submission of {assignment} from {min(missing_students)}")
    if not submitter_ids:
        raise InputError(f"nothing to grade. Run `pkteach course collect {assignment} ZIP`")
    if requested_ids or force:
        return sorted(set(requested_ids or submitter_ids))
    return [
        status.student
        for status in compute_grade_statuses(gradebook, masters, submitter_ids)
        if status.state == UNGRADED
    ]


def _grade_concurrently(
    pending_jobs: deque[GradingJob], worker_count: int
) -> Iterator[tuple[GradingJob, GradingResult]]:
    """Yield results as they complete. At most ``2 * jobs`` are pending, which bounds memory."""
    pool = ThreadPoolExecutor(worker_count)
    jobs_by_future: dict[Future[GradingResult], GradingJob] = {}
    try:
        while pending_jobs or jobs_by_future:
            while pending_jobs and len(jobs_by_future) < 2 * worker_count:
                job = pending_jobs.popleft()
                jobs_by_future[pool.submit(grade_submission, *job)] = job
            for future in wait(jobs_by_future, return_when=FIRST_COMPLETED).done:
                yield jobs_by_future.pop(future), future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)  # closing the sandbox ends running jobs


def grade_submission(student_id: str, grader: Grader) -> GradingResult:
    """Grade one student's notebook. An invalid file is marked as failed, and stops no other.

    Args:
        student_id: The student's ID.
        grader: The grader of one of the assignment's notebooks.

    Returns:
        The digests of the files, and the graded notebook.
    """
    submission = Submission.load(grader.master, student_id)
    try:
        graded_notebook = grader.grade(submission, student_id)
    except (OSError, SandboxUnavailableError):
        raise  # a system error: the submission stays ungraded, and the next run retries it
    except Exception as error:  # noqa: BLE001 (one submission must not stop the batch)
        graded_notebook = grader.make_failure(f"the grader failed on this notebook: {error!r:.200}")
    return submission.compute_digests(), graded_notebook
