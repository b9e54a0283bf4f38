"""The files in a zip or a directory of submissions. No member is extracted under its own name."""

import io
import stat
import time
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from pkteach.course.submissions import notebooks
from pkteach.errors import InputError

MAX_FILES, MAX_TOTAL_BYTES, MAX_FILE_BYTES = 20_000, 2_000_000_000, 250_000_000
MAX_ZIPPED_NOTEBOOKS = 20
ENCRYPTED_FLAG = 0x1
IGNORED_NAMES = ("__MACOSX", ".ipynb_checkpoints", ".DS_Store", "Thumbs.db", "desktop.ini")
ZIP_READ_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


@dataclass(frozen=True)
class Upload:
    """One file of a download.

    Attributes:
        path: Its path in the zip or the directory.
        size: Its size in bytes.
        modified_time: Its modification time in the zip or the directory, in seconds since 1970.
        download_time: The modification time of the zip, or of the file if there is no zip.
        open: A function that opens it for reading.
        nested_name: If ``path`` is a student's own zip, the name of this file in it.
        nested_directory: The directory of this file in that zip. It is untrusted.
    """

    path: PurePosixPath
    size: int
    modified_time: float
    download_time: float
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    nested_name: str = ""
    nested_directory: PurePosixPath = field(default_factory=PurePosixPath)

    def __str__(self) -> str:
        return str(self.path / self.nested_name)

    def read(self) -> bytes:
        """Read the content, up to one byte beyond the size limit for a notebook."""
        with self.open() as file:
            return file.read(min(self.size, notebooks.MAX_NOTEBOOK_BYTES) + 1)


@contextmanager
def open_uploads(source: Path) -> Iterator[list[Upload]]:
    """Open a download.

    Args:
        source: A zip, a directory or one notebook.

    Yields:
        Its files, without those that operating systems and Jupyter add.

    Raises:
        InputError: If ``source`` is damaged, too large or encrypted, or a member's name is not
            UTF-8 or points outside it.
    """
    if source.is_dir() or (".ipynb" in map(str.lower, source.suffixes) and not _is_zip(source)):
        yield _validate_and_filter_uploads(source, list(_iter_filesystem_uploads(source)))
        return
    try:
        with _open_archive(source) as archive:
            download_time = source.stat().st_mtime
            member_infos = [
                member_info for member_info in archive.infolist() if not member_info.is_dir()
            ]
            yield _validate_and_filter_uploads(
                source,
                [
                    _make_member_upload(archive, member_info, download_time)
                    for member_info in member_infos
                ],
            )
    except ZIP_READ_ERRORS as error:
        raise InputError(f"{source} is not a readable zip ({error}). Download it again") from None


def unzip_notebooks(download_path: Path, uploads: list[Upload]) -> list[Upload]:
    """Replace each student's zip with the notebooks that it contains.

    A zip that is damaged, encrypted or too large is left unchanged, so it fails for that student
    alone.

    Args:
        download_path: The download, to name in an error.
        uploads: Its files.

    Raises:
        InputError: If the download is too large with these notebooks unpacked.
    """
    expanded_uploads: list[Upload] = []
    for upload in uploads:
        expanded_uploads += _list_nested_notebooks(upload) or [upload]
        if _is_zip(upload.path):
            _validate_totals(download_path, expanded_uploads)
    return expanded_uploads


def _open_archive(zip_path: Path) -> zipfile.ZipFile:
    try:
        # macOS writes UTF-8 names without setting the zip format's UTF-8 flag.
        return zipfile.ZipFile(zip_path, metadata_encoding="utf-8")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{zip_path} has a file name that is not UTF-8: {error.object!r}. "
            "Unpack it, and collect the directory"
        ) from None


def _is_zip(path: Path | PurePosixPath) -> bool:
    return path.suffix.lower() == ".zip"


def _iter_filesystem_uploads(download_path: Path) -> Iterator[Upload]:
    base_directory = download_path if download_path.is_dir() else download_path.parent
    for path in sorted(download_path.rglob("*")) if download_path.is_dir() else [download_path]:
        if path.is_symlink():
            raise InputError(
                f"{path} is a link, which could point outside the directory. Remove it"
            )
        relative_path, file_stat = (
            PurePosixPath(path.relative_to(base_directory).as_posix()),
            path.stat(),
        )
        if path.is_file():
            yield Upload(
                relative_path,
                file_stat.st_size,
                file_stat.st_mtime,
                file_stat.st_mtime,
                partial(io.FileIO, path),
            )


def _make_member_upload(
    archive: zipfile.ZipFile, info: zipfile.ZipInfo, download_time: float
) -> Upload:
    member_name = _get_member_name(info)
    member_path = PurePosixPath(member_name)
    if (
        PureWindowsPath(member_name).anchor
        or ".." in member_path.parts
        or stat.S_ISLNK(info.external_attr >> 16)
    ):
        raise InputError(
            f"{archive.filename} is refused: {member_name!r} points outside its directory"
        )
    if info.flag_bits & ENCRYPTED_FLAG:
        raise InputError(f"{archive.filename} has a password. Unpack it, and collect the directory")
    modified_time = time.mktime((*info.date_time, 0, 0, -1))  # as unpacking would date the file
    return Upload(
        member_path, info.file_size, modified_time, download_time, partial(archive.open, info)
    )


def _get_member_name(info: zipfile.ZipInfo) -> str:
    return info.filename.replace("\\", "/")


def _list_nested_notebooks(upload: Upload) -> list[Upload]:
    if not _is_zip(upload.path):
        return []
    try:
        nested_notebooks = [
            member
            for member in _list_members(upload)
            if member.nested_name.lower().endswith(".ipynb")
        ]
        if (
            len(nested_notebooks) > MAX_ZIPPED_NOTEBOOKS
            or sum(notebook.size for notebook in nested_notebooks) > notebooks.MAX_NOTEBOOK_BYTES
        ):
            return []
        for notebook in nested_notebooks:
            notebook.read()
    except Exception:  # noqa: BLE001  # the compression methods share no exception class
        return []
    return nested_notebooks


def list_nested_files(upload: Upload) -> list[Upload]:
    """List the files in a student's zip, or return ``upload`` alone if it is no readable zip."""
    try:
        return _list_members(upload) if _is_zip(upload.path) else [upload]
    except (*ZIP_READ_ERRORS, OSError, ValueError):
        return [upload]


def _list_members(upload: Upload) -> list[Upload]:
    # These names identify no student, so use the default encoding, which decodes any bytes.
    with upload.open() as file, zipfile.ZipFile(file) as archive:
        paths_by_member_info = {
            member_info: PurePosixPath(_get_member_name(member_info))
            for member_info in archive.infolist()
        }
    return [
        replace(
            upload,
            size=member_info.file_size,
            open=partial(_open_nested_member, upload, member_info),
            nested_name=path.name,
            nested_directory=path.parent,
        )
        for member_info, path in paths_by_member_info.items()
        if not member_info.is_dir() and not _is_ignored_path(path)
    ]


@contextmanager
def _open_nested_member(upload: Upload, info: zipfile.ZipInfo) -> Iterator[IO[bytes]]:
    with (
        upload.open() as file,
        zipfile.ZipFile(file) as archive,
        archive.open(info) as member_stream,
    ):
        yield member_stream


def _validate_and_filter_uploads(source: Path, uploads: list[Upload]) -> list[Upload]:
    _validate_totals(source, uploads)
    for upload in uploads:
        if upload.size > MAX_FILE_BYTES:
            raise InputError(
                f"{source} is refused: {upload.path.name!r} is over {MAX_FILE_BYTES // 10**6} MB. "
                "Take that file out"
            )
    return [upload for upload in uploads if not _is_ignored_path(upload.path)]


def _validate_totals(download_path: Path, uploads: list[Upload]) -> None:
    if len(uploads) > MAX_FILES or sum(upload.size for upload in uploads) > MAX_TOTAL_BYTES:
        raise InputError(
            f"{download_path} is refused: it holds more than {MAX_FILES:,} files "
            f"or {MAX_TOTAL_BYTES // 10**9} GB"
        )


def _is_ignored_path(path: PurePosixPath) -> bool:
    return path.name.startswith("._") or any(part in IGNORED_NAMES for part in path.parts)
