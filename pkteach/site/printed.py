"""Mark up printed output so that on a phone its sentences wrap and its columns scroll."""

import re
from html import escape
from itertools import groupby, pairwise

from docutils import nodes
from sphinx.application import Sphinx

from pkteach.tables import LINE_WIDTH

# Words spaced out to align, a table's rule, a row of an array, or a row of a file.
_ALIGNED_LINE = re.compile(r"\S {2,}\S|^ {4}|^-{4}|^ *\[|^\S+$(?<![.:])")


def format_printed_outputs(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """Replace each block of printed text in a page by HTML."""
    for block in list(doctree.findall(nodes.literal_block)):
        text = block.astext()
        if {"stream", "text_plain"} & set(block["classes"]) and "\x1b" not in text:  # no colours
            opening_tags = f'<div class="{" ".join(block["classes"])}"><div class="highlight"><pre>'
            html = f"{opening_tags}{format_printed_text(text)}</pre></div></div>"
            block.parent.replace(block, nodes.raw("", html, format="html"))


def format_printed_text(text: str) -> str:
    r"""Convert printed text to HTML, with a span around each run of columns or of sentences.

    Args:
        text: What was printed. Its paragraphs may have been wrapped for a terminal.

    Returns:
        The same characters. A line break that only wraps a paragraph is in a ``pk-wrap`` span.

    Examples:
        >>> format_printed_text("No fit failed.")
        '<span class="pk-sentences">No fit failed.\n</span>'
    """
    html_spans = []
    for is_aligned, line_group in groupby(
        text.rstrip().splitlines(), lambda printed_line: bool(_ALIGNED_LINE.search(printed_line))
    ):
        lines = list(line_group)
        if is_aligned:
            html_spans.append(f'<span class="pk-columns">{escape("\n".join(lines))}\n</span>')
        else:
            paragraph_html = "".join(
                escape(line) + _render_line_break(line, next_line)
                for line, next_line in pairwise([*lines, ""])
            )
            # A hanging indent goes with its break.
            paragraph_html = re.sub(r"</span>( +)", r"\1</span>", paragraph_html)
            html_spans.append(f'<span class="pk-sentences">{paragraph_html}</span>')
    return "".join(html_spans)


def _render_line_break(line: str, next_line: str) -> str:
    """Render a line break, as a soft wrap if the next word would not have fitted on ``line``."""
    next_line_words = next_line.split()
    continues_paragraph = bool(next_line_words) and next_line_words[0] != "•"
    is_soft_wrap = continues_paragraph and len(line) <= LINE_WIDTH < len(
        f"{line} {next_line_words[0]}"
    )
    return '<span class="pk-wrap">\n</span>' if is_soft_wrap else "\n"
