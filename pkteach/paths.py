"""Locate the source files of the book and the assignments."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parent


def get_source_directory() -> Path:
    """Return the parent of ``chapters/`` and ``exercises/``, in a wheel or in the checkout."""
    bundled_directory = PACKAGE_DIRECTORY / "_sources"
    return bundled_directory if bundled_directory.is_dir() else PACKAGE_DIRECTORY.parent
