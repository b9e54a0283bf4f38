"""Translation of disk and SQLite errors into messages that an instructor can act on."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from pkteach.errors import InputError

DISK_FULL_MESSAGE = (
    "the disk is full. Nothing that was saved has been lost. Free some space in the course "
    "directory and in the directory for temporary files, and run the command again"
)
MESSAGES_BY_SQLITE_TEXT = {
    "disk is full": DISK_FULL_MESSAGE,
    "disk I/O error": "the gradebook could not be written. Is the disk full?",
    "unable to open": "the gradebook could not be opened. Is the disk full, or read-only?",
    "readonly": "the gradebook is read-only",
    "is locked": "another program is writing to the gradebook. Try again when it has finished",
}


@contextmanager
def translate_storage_errors() -> Iterator[None]:
    """Re-raise a full disk or an unwritable gradebook as an ``InputError``."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:  # SQLAlchemy and nbgrader each wrap the original exception
            if message := _describe_storage_error(cause):
                raise InputError(message) from error
            cause = cause.__cause__ or cause.__context__
        raise


def _describe_storage_error(error: BaseException) -> str | None:
    if isinstance(error, sqlite3.OperationalError):
        return next(
            (
                message
                for sqlite_error_text, message in MESSAGES_BY_SQLITE_TEXT.items()
                if sqlite_error_text in str(error)
            ),
            None,
        )
    # Match on the text: shutil.copytree keeps only the text of each error, not its errno.
    is_disk_full = any(
        f"[Errno {errno_code}]" in str(error) for errno_code in (errno.ENOSPC, errno.EDQUOT)
    )
    return DISK_FULL_MESSAGE if isinstance(error, OSError) and is_disk_full else None
