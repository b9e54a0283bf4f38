"""The book's pages, as ``_toc.yml`` lists them."""

from pathlib import Path
from typing import Any

import yaml


def list_page_names(root: Path) -> list[str]:
    """Return the pages of the book in ``root``, in reading order, as ``chapters/01-sources``."""
    toc = _load_toc(root)
    return [
        toc["root"],
        *(toc_entry["file"] for toc_part in toc["parts"] for toc_entry in toc_part["chapters"]),
    ]


def get_chapter_numbers(root: Path) -> dict[str, int]:
    """Return the chapter number of each numbered page."""
    numbered_parts = (part for part in _load_toc(root)["parts"] if part.get("numbered"))
    numbered_page_names = (
        toc_entry["file"] for part in numbered_parts for toc_entry in part["chapters"]
    )
    return {
        page_name: chapter_number
        for chapter_number, page_name in enumerate(numbered_page_names, start=1)
    }


def list_runnable_pages(root: Path) -> list[str]:
    """Return the pages that a reader may run.

    The front page and the guides are omitted, because they run code only to demonstrate it.
    """
    return [
        page_name
        for page_name in list_page_names(root)[1:]
        if not page_name.endswith("-guide") and "{code-cell}" in read_page_source(root, page_name)
    ]


def read_page_source(root: Path, page_name: str) -> str:
    """Read the MyST source of the page ``page_name``."""
    return (root / f"{page_name}.md").read_text(encoding="utf-8")


def _load_toc(root: Path) -> dict[str, Any]:
    toc: dict[str, Any] = yaml.safe_load((root / "_toc.yml").read_text(encoding="utf-8"))
    return toc
