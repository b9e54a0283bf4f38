"""Collection of submissions into nbgrader's ``submitted`` directory, keeping the originals."""

import hashlib
import re
import shutil
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from pkteach.course.directory import Course, write_atomically
from pkteach.course.grading import records
from pkteach.course.master import Master, compute_digest, load_masters
from pkteach.course.revisions import Stamp
from pkteach.course.submissions import notebooks
from pkteach.course.submissions.identify import describe_mismatch, has_other_name
from pkteach.course.submissions.lms_names import parse_lms_name
from pkteach.course.submissions.match_students import Sender, StudentIndex
from pkteach.course.submissions.receipts import (
    ANSWERED,
    BLANK,
    NOT_A_NOTEBOOK,
    Receipt,
    is_older,
    reconcile_receipts,
)
from pkteach.course.submissions.side_files import (
    COPY_SUFFIX_PATTERN,
    get_storage_name,
    read_side_uploads,
    store_side_files,
)
from pkteach.course.submissions.uploads import (
    Upload,
    list_nested_files,
    open_uploads,
    unzip_notebooks,
)
from pkteach.errors import InputError
from pkteach.questions.personal import normalise_id

STUDENT_ID_PATTERN = re.compile(r"""(?m)^student_id *= *["']?([^\s"#]*\w)""")
SentFile = tuple[PurePosixPath, Upload]


@dataclass
class CollectionReport:
    """The outcome of collecting a download.

    Attributes:
        new: Students who had submitted nothing before.
        replaced: Students whose earlier work was replaced.
        unchanged: Students whose earlier submission is still current.
        late: Students of this download whose work is late.
        warnings: For each student, why the wrong file may have been taken.
        unmatched: For each file without a sender, the reason.
        unused: For each of a known student's files that is not graded, the reason.
    """

    new: set[str] = field(default_factory=set)
    replaced: set[str] = field(default_factory=set)
    unchanged: set[str] = field(default_factory=set)
    late: set[str] = field(default_factory=set)
    warnings: dict[str, str] = field(default_factory=dict)
    unmatched: dict[str, str] = field(default_factory=dict)
    unused: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class CandidateFile:
    """A file that may be a student's notebook, and the properties read from its content."""

    upload: Upload
    sender: Sender
    content_digest: str
    content_kind: int
    edited_cell_count: int
    declared_id: str
    is_another_notebook: bool

    @property
    def name(self) -> PurePosixPath:
        """The name that the student gave the file."""
        return PurePosixPath(_get_upload_path(self.upload, self.sender).name)

    @property
    def attempt(self) -> int:
        """Canvas's number for the file, or 0."""
        return self.sender.lms_name.attachment if self.sender.lms_name else 0


def _get_upload_path(upload: Upload, sender: Sender) -> PurePosixPath:
    """Return a file's path in its student's zip or in the download, without an LMS's prefix."""
    if upload.nested_name:
        return upload.nested_directory / upload.nested_name
    return (
        upload.path.parent
        / PurePosixPath((sender.lms_name and sender.lms_name.file) or upload.path).name
    )


def collect_submissions(
    course: Course,
    assignment: str,
    source: Path,
    *,
    late: bool | None = None,
    student: str | None = None,
) -> CollectionReport:
    """Collect the submissions in a download.

    Args:
        course: The course.
        assignment: The name of a released assignment.
        source: An LMS's zip, a directory or one notebook.
        late: ``True`` marks new and changed work as late, and ``False`` marks all of it as on time.
            By default, work is late if Canvas says so.
        student: The student to whom the work belongs. It is then graded, whatever else they submit.

    Returns:
        The outcome for each student and each file.

    Raises:
        InputError: If ``source`` cannot be read, does not identify each student, or is the download
            of another assignment.
    """
    with course.open_gradebook() as gradebook:
        masters = load_masters(course, gradebook, assignment)
        enrolled_ids = [db_student.id for db_student in gradebook.students]
        student_index = StudentIndex(
            gradebook.students, _load_instructor_matches(masters[0], enrolled_ids)
        )
    if not enrolled_ids:
        raise InputError("the course has no students. Run `pkteach course roster FILE` first")
    if student and student not in enrolled_ids:
        raise InputError(f"{student!r} is not on the roster")
    if course.root.resolve().is_relative_to(source.resolve()):
        raise InputError(f"{source} holds the course itself. Give the directory of submissions")
    with open_uploads(source) as uploads:
        if not uploads:
            raise InputError(f"{source} holds no files")
        upload_paths = [upload.path for upload in uploads]
        reasons_by_unmatched_path: dict[PurePosixPath, str] = {}
        if student:
            senders_by_path = _select_student_files(student, source, upload_paths, student_index)
        else:
            student_index.validate_download(upload_paths)
            senders_by_path, reasons_by_unmatched_path = student_index.match_paths(upload_paths)
        report = CollectionReport(
            unmatched={str(path): reason for path, reason in reasons_by_unmatched_path.items()}
        )
        candidates_by_submission: dict[tuple[str, int], list[CandidateFile]] = defaultdict(list)
        matched_uploads = [upload for upload in uploads if upload.path in senders_by_path]
        for upload in unzip_notebooks(source, matched_uploads):
            master_index, candidate = _inspect_upload(masters, upload, senders_by_path[upload.path])
            candidates_by_submission[candidate.sender.student, master_index].append(candidate)
        _validate_assignment(assignment, source, candidates_by_submission.values())
        _archive_originals(course.root / "originals" / assignment, source, uploads)
        files_by_student: dict[str, list[SentFile]] = defaultdict(list)
        for upload in matched_uploads:
            sender = senders_by_path[upload.path]
            files_by_student[sender.student] += [
                (_get_upload_path(nested_upload, sender), nested_upload)
                for nested_upload in list_nested_files(upload)
            ]
        for (sender_id, master_index), candidates in candidates_by_submission.items():
            _store_submission(
                masters[master_index],
                candidates,
                files_by_student[sender_id],
                report,
                late=late,
                is_instructor_choice=bool(student),
            )
    return report


def _load_instructor_matches(master: Master, student_ids: list[str]) -> dict[str, str]:
    """Map each LMS user number that the instructor has assigned to its student's ID."""
    receipts_by_student = {
        student_id: Receipt.load(master, student_id) for student_id in student_ids
    }
    return {
        receipt.lms_name.user: student_id
        for student_id, receipt in receipts_by_student.items()
        if receipt and receipt.is_instructor_choice and receipt.lms_name
    }


def _select_student_files(
    student: str, download_path: Path, paths: list[PurePosixPath], student_index: StudentIndex
) -> dict[PurePosixPath, Sender]:
    """Return the senders of all of one person's download, or of ``student``'s part of a class's."""
    senders_by_path, _ = student_index.match_paths(paths)
    lms_user_ids = {lms_name.user for lms_name in map(parse_lms_name, paths) if lms_name}
    if len(lms_user_ids) > 1 or len({sender.student for sender in senders_by_path.values()}) > 1:
        if student_senders := {
            path: sender for path, sender in senders_by_path.items() if sender.student == student
        }:
            return student_senders
        raise InputError(
            f"{download_path} holds the work of several people, and none of it is clearly from "
            f"{student}. "
            "Unpack it, and give their file"
        )
    # The LMS's name may be on the file itself, or on the directory that it was unpacked into.
    source_lms_name = parse_lms_name(download_path.resolve())
    return {
        path: student_index.make_sender(student, parse_lms_name(path) or source_lms_name)
        for path in paths
    }


def _validate_assignment(
    assignment: str, source: Path, candidate_groups: Iterable[list[CandidateFile]]
) -> None:
    """Reject another assignment's download, which would replace the class's work as if newer."""
    mismatch_flags = [
        all(candidate_file.is_another_notebook for candidate_file in candidate_files)
        for candidate_files in candidate_groups
    ]
    if sum(mismatch_flags) > max(1, len(mismatch_flags) / 2):
        raise InputError(
            f"most of the notebooks in {source} are not {assignment}. Is it the download of "
            "another assignment? Nothing was collected"
        )


def _archive_originals(
    originals_directory: Path, download_path: Path, uploads: list[Upload]
) -> None:
    """Copy ``download_path`` into a directory named by the digest of its content."""
    paths_and_digests = []
    for upload in uploads:
        with upload.open() as file:
            file_hash = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        paths_and_digests += [repr(upload.path), file_hash.hexdigest()]
    archive_path = (
        originals_directory / compute_digest(*paths_and_digests)[:8] / download_path.resolve().name
    )
    if archive_path != download_path.resolve():
        for relative_path in (
            [upload.path for upload in uploads] if download_path.is_dir() else [""]
        ):
            (archive_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(download_path / relative_path, archive_path / relative_path)


def _inspect_upload(
    masters: list[Master], upload: Upload, sender: Sender
) -> tuple[int, CandidateFile]:
    """Return the index of the master that an upload's cells match, and its candidate.

    A stamp overrides the cells, and the file name only breaks ties.
    """
    upload_bytes = upload.read()
    master_index = 0
    content_kind = NOT_A_NOTEBOOK
    edited_cell_count = 0
    declared_student_id = ""
    cells = []
    with suppress(notebooks.UnreadableNotebookError):
        cells = notebooks.read_cells(upload_bytes)
        stamp = Stamp.parse(upload_bytes)
        name_matches = [master.name in PurePosixPath(str(upload)).stem for master in masters]
        master_index = max(
            range(len(masters)),
            key=lambda candidate_master_index: (
                stamp is not None and not has_other_name(masters[candidate_master_index], stamp),
                masters[candidate_master_index].compute_similarity(cells),
                name_matches[candidate_master_index],
            ),
        )
        released_sources = {cell.source for cell in masters[master_index].released.cells}
        if not describe_mismatch(masters[master_index], cells, stamp):
            edited_cell_count = sum(cell.source not in released_sources for cell in cells)
            content_kind = ANSWERED if edited_cell_count else BLANK
            declared_student_id = "".join(
                STUDENT_ID_PATTERN.findall("\n".join(cell.source for cell in cells))[-1:]
            )
    is_another_notebook = bool(cells) and content_kind == NOT_A_NOTEBOOK
    return master_index, CandidateFile(
        upload,
        sender,
        compute_digest(upload_bytes),
        content_kind,
        edited_cell_count,
        declared_student_id,
        is_another_notebook,
    )


def _store_submission(
    master: Master,
    candidates: list[CandidateFile],
    sent_files: list[SentFile],
    report: CollectionReport,
    *,
    late: bool | None,
    is_instructor_choice: bool,
) -> None:
    """Store the top-ranked candidate as the submission, unless the stored one takes priority."""
    *rejected_candidates, selected_candidate = sorted(
        candidates, key=lambda candidate: _rank_candidate(master, candidate)
    )
    student_id, submitted_notebook_path = (
        selected_candidate.sender.student,
        master.get_step_path("submitted", selected_candidate.sender.student),
    )
    side_uploads = _select_side_uploads(master, selected_candidate, sent_files)
    for rejected_candidate in (
        candidate_file
        for candidate_file in rejected_candidates
        if candidate_file.upload not in side_uploads.values()
    ):
        _report_unused(
            master, rejected_candidate, f"{selected_candidate.name} was taken instead", report
        )
    receipt = incoming_receipt = _build_receipt(
        selected_candidate,
        rejected_candidates,
        late=late,
        is_instructor_choice=is_instructor_choice,
    )
    side_files, side_file_warnings = read_side_uploads(side_uploads)
    receipt = replace(receipt, warnings=receipt.warnings + side_file_warnings)
    stored_receipt = None
    stored_file_digest = (
        compute_digest(submitted_notebook_path.read_bytes())
        if submitted_notebook_path.exists()
        else ""
    )
    if stored_file_digest:
        stored_receipt = Receipt.load(master, student_id) or Receipt(
            submitted_notebook_path.name, stored_file_digest
        )
        receipt, unused_reason = reconcile_receipts(receipt, stored_receipt)
        if unused_reason:
            _report_unused(master, selected_candidate, unused_reason, report)
    if late is False:
        receipt = replace(receipt, late=False)
    if receipt.warnings != (stored_receipt.warnings if stored_receipt else []):
        records.invalidate_record(master, student_id)  # only grading sets or clears the flag
        if receipt.warnings:
            report.warnings[student_id] = "; ".join(receipt.warnings)
    # A file that the instructor has edited stays until a new submission or choice replaces it.
    is_unchanged = stored_receipt is not None and receipt.content_digest == (
        stored_file_digest if is_instructor_choice else stored_receipt.content_digest
    )
    if not is_unchanged:
        _replace_notebook(master, selected_candidate, stored_receipt, stored_file_digest)
    is_current = receipt.content_digest == selected_candidate.content_digest and (
        is_instructor_choice or not (stored_receipt and is_older(incoming_receipt, stored_receipt))
    )
    remove_others = bool(stored_receipt) and not (is_unchanged or is_instructor_choice)
    if is_current and store_side_files(master, student_id, side_files, remove_others=remove_others):
        records.invalidate_record(master, student_id)
        is_unchanged = False
    changed_students = report.replaced if stored_receipt else report.new
    (report.unchanged if is_unchanged else changed_students).add(student_id)
    receipt.save(master, student_id)
    if receipt.late:
        report.late.add(student_id)


def _replace_notebook(
    master: Master, selected: CandidateFile, stored_receipt: Receipt | None, stored_file_digest: str
) -> None:
    """Write ``selected`` to ``submitted``. Archive the current file if no download contains it."""
    submitted_notebook_path = master.get_step_path("submitted", selected.sender.student)
    if stored_receipt and not (
        stored_receipt.seen_files and stored_file_digest == stored_receipt.content_digest
    ):
        _archive_unused(master, selected.sender.student, submitted_notebook_path.read_bytes())
    write_atomically(submitted_notebook_path, selected.upload.read())


def _select_side_uploads(
    master: Master, selected_candidate: CandidateFile, sent_files: list[SentFile]
) -> dict[str, Upload]:
    """Select the side files of the notebook ``selected_candidate``, by their storage names."""
    if selected_candidate.content_kind == NOT_A_NOTEBOOK:
        return {}
    notebook_directory, uploads_by_storage_name = (
        _get_upload_path(selected_candidate.upload, selected_candidate.sender).parent,
        {},
    )
    # Of two files with one storage name, that with the shorter path is kept.
    for path, upload in sorted(sent_files, key=lambda sent_file: -len(str(sent_file[0]))):
        is_in_notebook_directory = path.is_relative_to(notebook_directory)
        relative_path = (
            path.relative_to(notebook_directory)
            if is_in_notebook_directory
            else PurePosixPath(path.name)
        )
        if storage_name := get_storage_name(master, relative_path):
            uploads_by_storage_name[storage_name] = upload
    return uploads_by_storage_name


def _rank_candidate(master: Master, candidate: CandidateFile) -> tuple[object, ...]:
    """Return a sort key. Of files submitted together, the one with the released name wins."""
    return (
        candidate.content_kind,
        candidate.name.suffix.lower() == ".ipynb",
        COPY_SUFFIX_PATTERN.sub("", candidate.name.stem).casefold() == master.name.casefold(),
        candidate.edited_cell_count,
        candidate.attempt,
        candidate.upload.modified_time,
    )


def _report_unused(
    master: Master, candidate: CandidateFile, unused_reason: str, report: CollectionReport
) -> None:
    """Report a file that is not graded and, if it has answers, keep a copy to choose later."""
    if candidate.content_kind == ANSWERED:
        archived_path = _archive_unused(master, candidate.sender.student, candidate.upload.read())
        unused_reason += f". It is kept as {archived_path}"
    report.unused[str(candidate.upload)] = unused_reason


def _archive_unused(master: Master, student_id: str, notebook_bytes: bytes) -> Path:
    relative_archive_path = Path(
        "originals",
        master.assignment,
        "not-used",
        student_id,
        f"{compute_digest(notebook_bytes)[:8]}.ipynb",
    )
    write_atomically(master.course.root / relative_archive_path, notebook_bytes)
    return relative_archive_path


def _build_receipt(
    selected_candidate: CandidateFile,
    rejected_candidates: list[CandidateFile],
    *,
    late: bool | None,
    is_instructor_choice: bool,
) -> Receipt:
    """Build the receipt for a submission, as if it were the student's first."""
    all_candidates, lms_name = (
        [selected_candidate, *rejected_candidates],
        selected_candidate.sender.lms_name,
    )
    receipt_warnings = []
    if any(
        alternative.content_kind == ANSWERED
        and alternative.content_digest != selected_candidate.content_digest
        for alternative in rejected_candidates
    ):
        receipt_warnings.append(
            f"several notebooks were handed in, and {str(selected_candidate.name)!r} was graded"
        )
    if selected_candidate.content_kind == NOT_A_NOTEBOOK:
        receipt_warnings.append(f"{str(selected_candidate.name)!r} cannot be opened as a notebook")
    sender_name = lms_name.name if lms_name else str(selected_candidate.upload)
    if selected_candidate.sender.has_name_mismatch:
        receipt_warnings.append(
            f"Canvas names the sender {sender_name!r}, which is not this name. Is it a group's?"
        )
    elif not selected_candidate.sender.is_exact_match and normalise_id(
        selected_candidate.declared_id
    ) != normalise_id(selected_candidate.sender.student):
        receipt_warnings.append(
            f"it came as {sender_name!r}, which is not quite this student's name"
        )
    return Receipt(
        file=str(selected_candidate.upload),
        content_digest=selected_candidate.content_digest,
        content_kind=selected_candidate.content_kind,
        late=bool(lms_name and lms_name.late) if late is None else late,
        is_instructor_choice=is_instructor_choice,
        warnings=receipt_warnings,
        seen_files=[
            f"{candidate_file.attempt}:{candidate_file.content_digest}"
            for candidate_file in all_candidates
        ],
        attempt=max(candidate_file.attempt for candidate_file in all_candidates),
        # The date on a file that the instructor chose is that of unpacking or saving it.
        modified_time=0
        if is_instructor_choice
        else max(candidate_file.upload.modified_time for candidate_file in all_candidates),
        download_time=max(candidate_file.upload.download_time for candidate_file in all_candidates),
        submission_digest=compute_digest(
            *sorted(candidate_file.content_digest for candidate_file in all_candidates)
        ),
        lms_name=lms_name,
    )
