"""The line below a chapter's title that gives its reading time and marks the core path."""

import math
from pathlib import Path

from docutils import nodes
from jupytext.myst import myst_to_notebook
from sphinx.application import Sphinx

from pkteach.notebooks.chapter import is_cell_visible
from pkteach.notebooks.pages import read_page_source

#: The assumed reading speed for text with equations and code. The front page quotes it.
WORDS_PER_MINUTE = 100
_ROUNDING_MINUTES = 5


def setup(app: Sphinx) -> None:
    """Declare ``pkteach_core_path``, a list of page labels, and connect the handler."""
    app.add_config_value("pkteach_core_path", [], "html")
    # After the run button is inserted, so that this line comes first.
    app.connect("doctree-resolved", _insert_reading_time, priority=550)


def estimate_reading_minutes(source: str) -> int:
    """Estimate the time to read a page's prose and visible code, up to its exercises.

    Args:
        source: The page's MyST source.

    Returns:
        The word count over ``WORDS_PER_MINUTE``, rounded up to a multiple of 5 minutes.

    Examples:
        >>> estimate_reading_minutes("word " * 1200)
        15
    """
    cells = myst_to_notebook(source.partition("\n## Exercises\n")[0]).cells
    word_count = sum(len(cell.source.split()) for cell in cells if is_cell_visible(cell))
    return _ROUNDING_MINUTES * math.ceil(word_count / WORDS_PER_MINUTE / _ROUNDING_MINUTES)


def _insert_reading_time(app: Sphinx, doctree: nodes.document, page: str) -> None:
    if page not in app.config.pkteach_runnable:
        return
    minutes = estimate_reading_minutes(read_page_source(Path(app.srcdir), page))
    reading_time_text = f"Reading time: about {minutes} minutes."
    chapter_section = next(doctree.findall(nodes.section))
    if set(chapter_section["names"]) & set(app.config.pkteach_core_path):
        reading_time_text += " On the core path."
    chapter_section.insert(1, nodes.paragraph("", "", nodes.emphasis(text=reading_time_text)))
