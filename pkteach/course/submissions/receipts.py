"""Receipts, which record how each notebook arrived and which submission is graded.

The latest submission is graded, a choice by the instructor overrides that, and an uncertain case is
flagged.
"""

from dataclasses import asdict, dataclass, field, replace
from pathlib import PurePosixPath
from typing import Self

from pkteach.course.directory import read_json, write_json
from pkteach.course.grading.records import get_receipt_path
from pkteach.course.master import Master
from pkteach.course.submissions.lms_names import LmsName, parse_lms_name

NOT_A_NOTEBOOK, BLANK, ANSWERED = range(3)
# The JSON key of each Receipt field whose name differs from it. Stored keys never change.
JSON_KEYS_BY_FIELD = {
    "content_digest": "work",
    "content_kind": "worth",
    "is_instructor_choice": "chosen",
    "warnings": "doubts",
    "seen_files": "seen",
    "modified_time": "dated",
    "download_time": "downloaded",
    "submission_digest": "hand_in",
}
FIELDS_BY_JSON_KEY = {key: name for name, key in JSON_KEYS_BY_FIELD.items()}


@dataclass(frozen=True)
class Receipt:
    """One student's submissions of one notebook. Stored receipts may lack any field with a default.

    Attributes:
        file: The path, in its download, of the file that is graded.
        content_digest: The digest of that file.
        content_kind: ``NOT_A_NOTEBOOK``, ``BLANK`` or ``ANSWERED``.
        late: Whether the work is late.
        is_instructor_choice: Whether the instructor chose the file.
        warnings: The reasons why it may not be the file that should be graded.
        seen_files: ``attempt:content_digest`` for every file collected so far.
        attempt: Canvas's number for the latest submission, or 0.
        modified_time: The date of the latest submission, as in `Upload`, or 0 if it is not known.
        download_time: The date of the download that held it, or 0.
        submission_digest: A digest of all the files of the latest submission.
        lms_name: The LMS's name for the latest submission, by which feedback is routed.
    """

    file: str
    content_digest: str
    content_kind: int = ANSWERED
    late: bool = False
    is_instructor_choice: bool = False
    warnings: list[str] = field(default_factory=list)
    seen_files: list[str] = field(default_factory=list)
    attempt: int = 0
    modified_time: float = 0
    download_time: float = 0
    submission_digest: str = ""
    lms_name: LmsName | None = None

    @classmethod
    def load(cls, master: Master, student: str) -> Self | None:
        """Load the stored receipt, or return ``None`` if nothing was collected from ``student``."""
        receipt_fields = read_json(get_receipt_path(master, student))
        if not receipt_fields:
            return None
        if "lms_name" not in receipt_fields:  # format 1
            receipt_fields["lms_name"] = parse_lms_name(PurePosixPath(receipt_fields["file"]))
        elif receipt_fields["lms_name"]:
            receipt_fields["lms_name"] = LmsName(**receipt_fields["lms_name"])
        return cls(
            **{FIELDS_BY_JSON_KEY.get(key, key): value for key, value in receipt_fields.items()}
        )

    def save(self, master: Master, student: str) -> None:
        """Store the receipt in ``records``."""
        receipt_fields = {
            JSON_KEYS_BY_FIELD.get(name, name): value for name, value in asdict(self).items()
        }
        write_json(get_receipt_path(master, student), receipt_fields)


def reconcile_receipts(incoming_receipt: Receipt, stored_receipt: Receipt) -> tuple[Receipt, str]:
    """Decide between a submission that is being collected and the one that was collected before.

    Args:
        incoming_receipt: The receipt for the submission, as if it were the student's first.
        stored_receipt: The receipt from the previous collection.

    Returns:
        The receipt to store and, if the new file differs and is not to be graded, the reason.

    Examples:
        >>> first = Receipt("a.ipynb", "A", modified_time=1, download_time=1)
        >>> second = Receipt("b.ipynb", "B", modified_time=2, download_time=2)
        >>> third = Receipt("a.ipynb", "A", modified_time=3, download_time=3)
        >>> [reconcile_receipts(incoming, second)[0].content_digest for incoming in (first, third)]
        ['B', 'A']
    """
    if incoming_receipt.is_instructor_choice:
        merged_receipt, unused_reason = (
            _apply_instructor_choice(incoming_receipt, stored_receipt),
            "",
        )
    elif is_older(incoming_receipt, stored_receipt):
        merged_receipt = _keep_stored_submission(incoming_receipt, stored_receipt)
        unused_reason = "a later submission has been collected"
    else:
        merged_receipt, unused_reason = _apply_latest_submission(incoming_receipt, stored_receipt)
    merged_receipt = replace(
        merged_receipt,
        seen_files=list(dict.fromkeys(stored_receipt.seen_files + incoming_receipt.seen_files)),
        lms_name=merged_receipt.lms_name or stored_receipt.lms_name or incoming_receipt.lms_name,
    )
    return (
        merged_receipt,
        "" if merged_receipt.content_digest == incoming_receipt.content_digest else unused_reason,
    )


def is_older(incoming_receipt: Receipt, stored_receipt: Receipt) -> bool:
    """Return whether ``incoming_receipt`` predates ``stored_receipt``.

    Canvas's attachment numbers decide, or else the timestamps, which an LMS sets when it zips the
    files. The content is the last resort, since a student may revert to an earlier version.
    """
    if (
        incoming_receipt.attempt
        and stored_receipt.attempt
        and incoming_receipt.attempt != stored_receipt.attempt
    ):
        return incoming_receipt.attempt < stored_receipt.attempt
    incoming_times = (incoming_receipt.modified_time, incoming_receipt.download_time)
    stored_times = (stored_receipt.modified_time, stored_receipt.download_time)
    if stored_receipt.modified_time and incoming_times != stored_times:
        return incoming_times < stored_times
    return (
        not incoming_receipt.attempt
        and incoming_receipt.content_digest != stored_receipt.content_digest
        and _is_already_collected(incoming_receipt, stored_receipt)
    )


def _is_already_collected(incoming_receipt: Receipt, stored_receipt: Receipt) -> bool:
    return set(incoming_receipt.seen_files) <= set(stored_receipt.seen_files)


def _apply_instructor_choice(incoming_receipt: Receipt, stored_receipt: Receipt) -> Receipt:
    """Select the instructor's file, keeping the record of the LMS's latest submission."""
    if incoming_receipt.attempt > stored_receipt.attempt:
        return incoming_receipt
    return replace(
        _copy_submission_fields(incoming_receipt, stored_receipt),
        late=incoming_receipt.late or (stored_receipt.late and not incoming_receipt.attempt),
        lms_name=stored_receipt.lms_name if stored_receipt.attempt else incoming_receipt.lms_name,
    )


def _keep_stored_submission(incoming_receipt: Receipt, stored: Receipt) -> Receipt:
    """Return ``stored``, with a warning if there is evidence that ``incoming_receipt`` is later."""
    if incoming_receipt.attempt and stored.attempt:
        may_be_later = 0 < stored.modified_time < incoming_receipt.modified_time
    else:  # some systems date a file by when its content was first uploaded
        may_be_later = incoming_receipt.download_time >= stored.download_time
    if (
        may_be_later
        and incoming_receipt.content_digest != stored.content_digest
        and not stored.is_instructor_choice
    ):
        return _add_warning(
            stored,
            f"it is unclear whether {_get_file_name(incoming_receipt)!r} was handed in later",
        )
    return stored


def _apply_latest_submission(incoming: Receipt, stored_receipt: Receipt) -> tuple[Receipt, str]:
    retained_receipt = replace(
        _copy_submission_fields(stored_receipt, incoming),
        late=_is_still_late(incoming, stored_receipt),
    )
    if incoming.content_digest == stored_receipt.content_digest:
        if (
            not stored_receipt.is_instructor_choice
            and incoming.submission_digest != stored_receipt.submission_digest
        ):
            retained_receipt = replace(retained_receipt, warnings=incoming.warnings)
        return retained_receipt, ""
    if stored_receipt.is_instructor_choice:
        unused_reason = "you chose another file"
    elif (
        incoming.content_kind == NOT_A_NOTEBOOK != stored_receipt.content_kind
        and not incoming.file.lower().endswith(".ipynb")
    ):
        unused_reason = "it is not a notebook"
    else:
        if incoming.content_kind < stored_receipt.content_kind == ANSWERED:
            incoming = _add_warning(
                incoming, "it has no answers, but replaces a notebook that had some"
            )
        incoming_lms_name, stored_lms_name = incoming.lms_name, stored_receipt.lms_name
        if (
            incoming_lms_name
            and stored_lms_name
            and incoming_lms_name.lms == stored_lms_name.lms
            and incoming_lms_name.user != stored_lms_name.user
        ):
            incoming = _add_warning(
                incoming, f"it replaces work that {incoming_lms_name.lms} says is another person's"
            )
        # A submission after a late one is late too, unless Canvas reports otherwise.
        return replace(
            incoming, late=incoming.late or (stored_receipt.late and not incoming.attempt)
        ), ""
    if not _is_already_collected(incoming, stored_receipt):
        retained_receipt = _add_warning(
            retained_receipt,
            f"{_get_file_name(incoming)!r} came later, and was not graded: {unused_reason}",
        )
    return retained_receipt, unused_reason


def _is_still_late(incoming_receipt: Receipt, stored_receipt: Receipt) -> bool:
    """Return whether retained work is late. Canvas changes its flag when a deadline moves."""
    incoming_lms_name, stored_lms_name = incoming_receipt.lms_name, stored_receipt.lms_name
    # The same work, submitted again after the deadline, does not become late.
    if (
        incoming_lms_name
        and stored_lms_name
        and incoming_lms_name.late != stored_lms_name.late
        and (stored_lms_name.late or incoming_receipt.attempt == stored_receipt.attempt)
    ):
        return incoming_lms_name.late
    return stored_receipt.late


def _copy_submission_fields(base_receipt: Receipt, latest_receipt: Receipt) -> Receipt:
    return replace(
        base_receipt,
        attempt=latest_receipt.attempt or base_receipt.attempt,
        modified_time=latest_receipt.modified_time,
        download_time=latest_receipt.download_time,
        submission_digest=latest_receipt.submission_digest,
        lms_name=latest_receipt.lms_name,
    )


def _add_warning(receipt: Receipt, warning: str) -> Receipt:
    return replace(receipt, warnings=list(dict.fromkeys([*receipt.warnings, warning])))


def _get_file_name(receipt: Receipt) -> str:
    return PurePosixPath(receipt.file).name
