"""Build the book, or a few of its pages, with warnings as errors."""

import io
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml
from jupyter_book.config import get_final_config
from sphinx.application import Sphinx
from sphinx.errors import ExtensionError
from sphinx.util.console import nocolor
from sphinx.util.docutils import docutils_namespace, patch_docutils

from pkteach.errors import InputError
from pkteach.notebooks.pages import list_page_names
from pkteach.paths import get_source_directory

#: Holds the chapters' cached outputs, and marks a directory as an earlier build.
CACHE_DIRECTORY_NAME = ".doctrees"
_LINK_WARNING = re.compile(
    r"\[(ref\.\w+|myst\.xref_missing)\]|label '.*' not found|undefined label"
)


def build_site(
    site_directory: Path,
    selected_pages: Sequence[str] = (),
    book_root: Path | None = None,
    site_url: str = "",
) -> None:
    """Write the book as a static site.

    Only the chapters' outputs are reused. Every page is written into a scratch directory, and
    replaces the earlier build on success, so nothing is stale and a failure changes nothing.

    Args:
        site_directory: The output directory: a new one, or that of an earlier build.
        selected_pages: The pages to build, such as ``03-moments``. By default, all.
        book_root: The directory of the book's sources. By default, the installed package's.
        site_url: Where the site will be published, for the line that installs pkteach from it.

    Raises:
        InputError: If a cell fails, Sphinx warns, or ``site_directory`` holds other files.
    """
    book_root, site_directory = book_root or get_source_directory(), site_directory.resolve()
    cache_directory = site_directory / CACHE_DIRECTORY_NAME
    if site_directory.exists() and any(site_directory.iterdir()) and not cache_directory.is_dir():
        raise InputError(
            f"output directory {site_directory} is not empty and holds no earlier build"
        )
    toc_yaml = (
        _make_partial_toc(selected_pages, book_root)
        if selected_pages
        else (book_root / "_toc.yml").read_text(encoding="utf-8")
    )
    cache_directory.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=cache_directory) as scratch_directory:
        Path(scratch_directory, "toc.yml").write_text(toc_yaml, encoding="utf-8")
        _raise_on_warnings(
            _run_sphinx(book_root, Path(scratch_directory), site_url),
            is_partial=bool(selected_pages),
        )
        _replace_published_files(Path(scratch_directory, "html"), site_directory)


def _replace_published_files(new_build: Path, site: Path) -> None:
    """Move each entry of ``new_build`` into ``site``. Other entries, such as CNAME, are kept."""
    (new_build / "_images").mkdir(exist_ok=True)  # Sphinx omits it if no page has a figure
    for built_path in new_build.iterdir():
        if (site / built_path.name).is_dir():
            shutil.rmtree(site / built_path.name)
        built_path.replace(site / built_path.name)


def _raise_on_warnings(warning_log: str, is_partial: bool) -> None:
    """Raise ``InputError``, except for a partial build's links to omitted pages."""
    fatal_warning_lines = []
    for line in filter(str.strip, warning_log.splitlines()):
        if is_partial and _LINK_WARNING.search(line):
            print(line.replace("WARNING", "not in this build"))
        else:
            fatal_warning_lines.append(line)
    if fatal_warning_lines:
        raise InputError(
            "the book has warnings, which count as errors:\n" + "\n".join(fatal_warning_lines)
        )


def _make_partial_toc(selected_pages: Sequence[str], root: Path) -> str:
    # Every chapter cites something, which needs the bibliography's page.
    page_names = list(
        dict.fromkeys(
            f"chapters/{Path(page_name).stem}" for page_name in (*selected_pages, "references")
        )
    )
    for page_name in page_names:
        if not (root / f"{page_name}.md").is_file():
            available_pages_text = ", ".join(Path(page).name for page in list_page_names(root))
            raise InputError(
                f'there is no page "{Path(page_name).name}". The pages are: {available_pages_text}'
            )
    root_page, *other_pages = page_names
    toc_entries_field = (
        {"entries": [{"file": page_name} for page_name in other_pages]} if other_pages else {}
    )
    return str(yaml.safe_dump({"root": root_page, **toc_entries_field}))


def _run_sphinx(book_root: Path, scratch_directory: Path, site_url: str) -> str:
    """Build into ``scratch/html`` as ``jupyter-book build`` does, and return the warnings."""
    config_overrides = {
        "external_toc_path": (scratch_directory / "toc.yml").as_posix(),
        "nb_execution_cache_path": str(scratch_directory.parent),
        "pkteach_url": site_url,
        "latex_individualpages": False,
    }
    config, _ = get_final_config(user_yaml=book_root / "_config.yml", cli_config=config_overrides)
    warning_stream = io.StringIO()
    nocolor()
    try:
        with patch_docutils(None), docutils_namespace():
            html_directory, doctree_directory = (
                scratch_directory / "html",
                scratch_directory / "doctrees",
            )
            Sphinx(
                book_root,
                None,
                html_directory,
                doctree_directory,
                "html",
                config,
                None,
                warning_stream,
            ).build()
    except ExtensionError as error:
        if isinstance(error.orig_exc, InputError):
            raise error.orig_exc from None
        raise
    return warning_stream.getvalue()
