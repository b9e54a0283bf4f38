"""List and hash the files of a source tree."""

import hashlib
from collections.abc import Iterator
from pathlib import Path


def iter_files(root: Path, excluded_names: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield ``root`` if it is a file, or else the files below it, sorted.

    Hidden files, bytecode and the children of ``root`` in ``excluded_names`` are skipped.
    """
    if root.is_file():
        yield root
    elif root.is_dir():
        for child in sorted(root.iterdir()):
            if not child.name.startswith(".") and child.name not in (
                "__pycache__",
                *excluded_names,
            ):
                yield from iter_files(child)


def hash_files(root: Path, salt: str = "", excluded_names: tuple[str, ...] = ()) -> str:
    """Hash ``salt`` with the paths and contents of ``iter_files(root, excluded_names)``."""
    sha256_hasher = hashlib.sha256(salt.encode())
    for path in iter_files(root, excluded_names):
        sha256_hasher.update(path.relative_to(root).as_posix().encode() + path.read_bytes())
    return sha256_hasher.hexdigest()[:16]
