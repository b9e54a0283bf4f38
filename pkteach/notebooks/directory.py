"""A directory of self-study notebooks: the chapters, and the assignments without solutions."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pkteach.notebooks.chapter import build_chapter_notebook
from pkteach.notebooks.images import embed_images
from pkteach.notebooks.labels import collect_label_texts
from pkteach.notebooks.pages import list_runnable_pages, read_page_source
from pkteach.paths import get_source_directory
from pkteach.questions.bundled import ASSIGNMENT_NAMES
from pkteach.questions.selfstudy import build_self_study_notebook

Notebook = dict[str, Any]


def write_notebooks(output_directory: Path) -> tuple[list[Path], list[Path]]:
    """Write the notebooks that do not yet exist in ``output_directory``.

    Returns:
        The paths that were written, and those that already existed and were not changed.

    Examples:
        >>> written, kept = write_notebooks(Path("notebooks"))
        >>> Path("notebooks/assignments/moments.ipynb") in written, kept
        (True, [])
    """
    written_paths, existing_paths = [], []
    for relative_path, notebook in iter_self_study_notebooks(get_source_directory()):
        notebook_path, notebook_json = (
            output_directory / relative_path,
            serialise_notebook(notebook),
        )
        notebook_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with notebook_path.open("x", encoding="utf-8") as file:
                file.write(notebook_json)
            written_paths.append(notebook_path)
        except FileExistsError:
            existing_paths.append(notebook_path)
    return written_paths, existing_paths


def iter_self_study_notebooks(root: Path) -> Iterator[tuple[str, Notebook]]:
    """Yield each notebook of the book in ``root``, with a path like ``chapters/game.ipynb``."""
    label_texts = collect_label_texts(root)
    for page_name in list_runnable_pages(root):
        notebook = build_chapter_notebook(read_page_source(root, page_name), label_texts)
        embed_images(notebook, (root / page_name).parent)
        yield f"{page_name}.ipynb", notebook
    for assignment_name in ASSIGNMENT_NAMES:
        yield f"assignments/{assignment_name}.ipynb", build_self_study_notebook(assignment_name)


def serialise_notebook(notebook: Notebook) -> str:
    """Serialise a notebook as the content of an ``.ipynb`` file."""
    return json.dumps(notebook, indent=1, ensure_ascii=False) + "\n"
