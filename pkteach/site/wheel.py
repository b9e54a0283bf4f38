"""Pack the installed package as a wheel, which the site serves to pip and to JupyterLite.

It is packed from the installed files, because an installed pkteach has no project to build.
"""

from collections.abc import Iterator
from importlib.metadata import distribution
from pathlib import Path

from wheel.wheelfile import WheelFile

from pkteach import __version__
from pkteach.paths import PACKAGE_DIRECTORY, get_source_directory
from pkteach.site.files import iter_files

WHEEL_FILENAME = f"pkteach-{__version__}-py3-none-any.whl"
# What pyproject.toml puts in pkteach/_sources/. tests/test_wheel.py compares the two wheels.
_SOURCE_PATHS = (
    "_config.yml",
    "_toc.yml",
    "chapters",
    "exercises/nbgrader_config.py",
    "exercises/retired",
    "exercises/source",
)


def write_wheel(output_directory: Path) -> Path:
    """Write the wheel into ``output_directory``, and return its path."""
    with WheelFile(output_directory / WHEEL_FILENAME, "w") as wheel:
        for archive_member_name, path in _iter_package_files():
            wheel.writestr(archive_member_name, path.read_bytes())
        for archive_member_name in ("METADATA", "WHEEL", "entry_points.txt"):
            metadata_text = distribution("pkteach").read_text(archive_member_name)
            wheel.writestr(f"{wheel.dist_info_path}/{archive_member_name}", str(metadata_text))
    return output_directory / WHEEL_FILENAME


def _iter_package_files() -> Iterator[tuple[str, Path]]:
    """Yield each file's name in the wheel, and its path."""
    source_root = get_source_directory()
    for path in iter_files(PACKAGE_DIRECTORY, excluded_names=("_sources",)):
        yield f"pkteach/{path.relative_to(PACKAGE_DIRECTORY).as_posix()}", path
    for source_relative_path in _SOURCE_PATHS:
        for path in iter_files(source_root / source_relative_path):
            # Only the book's own kinds of file: an author's data must not be published.
            if path.suffix in (".bib", ".ipynb", ".json", ".md", ".png", ".py", ".svg", ".yml"):
                yield f"pkteach/_sources/{path.relative_to(source_root).as_posix()}", path
