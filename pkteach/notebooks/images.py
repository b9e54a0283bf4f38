"""Embedding of a chapter's image files in its notebook, so that a download is self-contained.

Images become data URLs, because JupyterLab does not render an SVG cell attachment.
"""

import re
from base64 import b64encode
from html import escape, unescape
from mimetypes import guess_file_type
from pathlib import Path

from nbformat import NotebookNode

_IMAGE_PATH_PATTERN = re.compile(r'(?<=^<img class="pk-figure" src=")[^"]+', re.MULTILINE)


def format_image_tag(path: str, alt_text: str) -> str:
    """Format the HTML for the image at ``path``, which ``embed_images`` later replaces."""
    return f'<img class="pk-figure" src="{escape(path)}" alt="{escape(alt_text)}">'


def embed_images(notebook: NotebookNode, chapter_directory: Path) -> None:
    """Replace, in place, the path in each tag from ``format_image_tag`` with a data URL.

    Args:
        notebook: a result of ``build_chapter_notebook``.
        chapter_directory: the directory that the paths are relative to.

    Raises:
        FileNotFoundError: if an image does not exist.
    """
    for cell in notebook.cells:
        cell.source = _IMAGE_PATH_PATTERN.sub(
            lambda match: _read_data_url(chapter_directory / unescape(match[0])), cell.source
        )


def _read_data_url(path: Path) -> str:
    media_type, _ = guess_file_type(path)
    return f"data:{media_type};base64,{b64encode(path.read_bytes()).decode()}"
