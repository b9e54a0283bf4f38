"""Side files: the pictures, documents and edited support files that are sent beside a notebook."""

import re
from pathlib import PurePosixPath

from pkteach.course.directory import write_atomically
from pkteach.course.master import Master
from pkteach.course.revisions import compute_file_digest
from pkteach.course.submissions import notebooks
from pkteach.course.submissions.uploads import Upload

COPY_SUFFIX_PATTERN = re.compile(r"([ _-]?\(\d+\)|-\d+)+$")  # appended by browsers and Canvas
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".bmp", ".tif", ".tiff", ".avif")
DOCUMENT_SUFFIXES = (".heic", ".heif", ".svg", ".pdf", ".doc", ".docx", ".odt")  # not displayed
MAX_NAME_BYTES, MAX_SIDE_FILES = 200, 2_000


def get_storage_name(master: Master, path: PurePosixPath) -> str | None:
    """Return the name under which an uploaded file is stored, or None if it is no side file.

    Args:
        master: The notebook that was set.
        path: The file's path, relative to the student's notebook. It is untrusted.

    Returns:
        The path of the released file that it is a version of, or else a name with no directory.
    """
    for candidate_file_name in (path.name, COPY_SUFFIX_PATTERN.sub("", path.stem) + path.suffix):
        matching_released_names = [
            released_name
            for released_name in master.released_files
            if PurePosixPath(released_name).name.casefold() == candidate_file_name.casefold()
        ]
        if matching_released_names:  # an LMS drops directories, so they only break ties
            return max(
                matching_released_names,
                key=lambda matching_released_name: (
                    path.match(matching_released_name),
                    len(matching_released_name),
                ),
            )
    if path.suffix.lower() not in (*PICTURE_SUFFIXES, *DOCUMENT_SUFFIXES):
        return None
    flat_name = re.sub(r"[^\w .()-]", "_", str(path))
    return flat_name.encode()[-MAX_NAME_BYTES:].decode(errors="ignore").lstrip("._")


def read_side_uploads(uploads: dict[str, Upload]) -> tuple[dict[str, bytes], list[str]]:
    """Read side files. Return their contents, and a warning for any that are left out."""
    total_bytes = sum(upload.size for upload in uploads.values())
    if len(uploads) > MAX_SIDE_FILES or total_bytes > notebooks.MAX_NOTEBOOK_BYTES:
        limit_description = f"{MAX_SIDE_FILES} files or {notebooks.MAX_NOTEBOOK_BYTES // 10**6} MB"
        return {}, [f"the files beside the notebook exceed {limit_description}, and were not used"]
    contents_by_name, warnings = {}, []
    for storage_name, upload in uploads.items():
        try:
            contents_by_name[storage_name] = upload.read()
        except Exception:  # noqa: BLE001  # the compression methods share no exception class
            warnings.append(f"{storage_name!r} is damaged or encrypted, and was not used")
    return contents_by_name, warnings


def read_side_files(master: Master, student: str) -> dict[str, bytes]:
    """Read a student's side files by relative path, without unedited copies of released files."""
    submission_directory = master.get_step_path("submitted", student).parent
    contents_by_path = {
        relative_path: path.read_bytes()
        for path in sorted(submission_directory.rglob("[!.]*"))
        if path.is_file()
        and (
            (relative_path := path.relative_to(submission_directory).as_posix())
            in master.released_files
            or path.suffix.lower() in (*PICTURE_SUFFIXES, *DOCUMENT_SUFFIXES)
        )
    }
    return {
        relative_path: content
        for relative_path, content in contents_by_path.items()
        if compute_file_digest(content) not in master.file_digests.get(relative_path, ())
    }


def store_side_files(
    master: Master, student: str, files: dict[str, bytes], *, remove_others: bool
) -> bool:
    """Write ``files`` beside a student's notebook, and return whether the side files changed.

    If ``remove_others`` is true, earlier side files are deleted, unless the notebook names them.
    """
    notebook_path = master.get_step_path("submitted", student)
    previous_files = read_side_files(master, student)
    for relative_path in previous_files if remove_others else ():
        if relative_path.encode() not in notebook_path.read_bytes():
            (notebook_path.parent / relative_path).unlink()
    for relative_path, content in files.items():
        write_atomically(notebook_path.parent / relative_path, content)
    return read_side_files(master, student) != previous_files
