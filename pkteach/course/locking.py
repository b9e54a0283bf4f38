"""An inter-process lock that serialises the release and grading of an assignment."""

from collections.abc import Iterator
from contextlib import contextmanager

from filelock import FileLock, Timeout

from pkteach.course.directory import Course
from pkteach.errors import InputError


@contextmanager
def lock_assignment(course: Course, assignment: str) -> Iterator[None]:
    """Hold an assignment's exclusive lock for the duration of a ``with`` block.

    The operating system releases the lock when its process exits, so a lock file that remains in
    ``records`` blocks nothing.

    Args:
        course: The course.
        assignment: The name of one of its assignments.

    Raises:
        InputError: If another run holds the lock.
    """
    lock_path = course.root / "records" / f".{assignment}.lock"
    lock_path.parent.mkdir(exist_ok=True)
    try:
        acquired_lock = FileLock(lock_path).acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another run is already grading or releasing {assignment}. Wait for it to end"
        ) from None
    with acquired_lock:
        yield
