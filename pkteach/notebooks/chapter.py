"""Conversion of a MyST chapter to a notebook in the plain Markdown that JupyterLab renders."""

import re
from collections.abc import Iterator

from jupytext.myst import myst_to_notebook
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from pkteach.notebooks.images import format_image_tag
from pkteach.notebooks.myst import Directive, Equation, Role, iter_blocks, iter_roles

_METADATA = {
    "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
    "language_info": {"name": "python"},
}
# A collapsed cell folds only in JupyterLab, and Run All would show its output.
_SOLUTION_START, _SOLUTION_END = "<details><summary><b>Solution</b></summary>", "</details>"
_HIDING_TAGS = {"hide-cell", "hide-input", "remove-cell", "remove-input"}
_TITLED_DIRECTIVES = (
    "admonition",
    "card",
    "dropdown",
    "grid-item-card",
    "list-table",
    "tab-item",
    "table",
)
_UNTITLED_DIRECTIVES = ("div", "exercise-end", "glossary", "grid", "grid-item", "tab-set")
_SENTENCE_END_PATTERN = re.compile(r"(\A\s*|\n\n|[.?!]\**\s+)\Z")
_AFTER_STYLE_CALL_PATTERN = re.compile(
    r"(?m)(?:(?<=^use_style\(\))|(?<=^pk\.plots\.use_style\(\)))\n+"
)


def build_chapter_notebook(chapter_source: str, label_texts: dict[str, str]) -> NotebookNode:
    """Convert a chapter to a notebook, without outputs or the cells tagged ``remove-cell``.

    Args:
        chapter_source: the chapter's MyST source.
        label_texts: the replacement text of each label, from ``collect_label_texts``.

    Returns:
        A notebook in which each solution is folded, below an empty cell for the reader's attempt.

    Examples:
        >>> notebook = build_chapter_notebook("See {ref}`ch-two`.", {"ch-two": "“Two”"})
        >>> notebook.cells[0].source
        'See “Two”.'
    """
    cells: list[NotebookNode] = []
    is_in_solution = False
    for markdown_or_code_cell in _iter_fragments(chapter_source, label_texts):
        if markdown_or_code_cell == _SOLUTION_START:
            cells.append(new_code_cell("# Your turn."))
        is_in_solution = markdown_or_code_cell == _SOLUTION_START or (
            is_in_solution and markdown_or_code_cell != _SOLUTION_END
        )
        if isinstance(markdown_or_code_cell, str):
            _append_markdown(cells, markdown_or_code_cell)
        elif is_in_solution:
            _append_markdown(cells, f"```python\n{markdown_or_code_cell.source}\n```")
        else:
            cells.extend(_split_after_style_call(markdown_or_code_cell))
    for cell_index, cell in enumerate(cells):
        cell.id = f"cell-{cell_index}"
    notebook: NotebookNode = new_notebook(cells=cells, metadata=_METADATA)
    return notebook


def is_cell_visible(cell: NotebookNode) -> bool:
    """Return whether the page shows the source of ``cell`` without a click."""
    return _HIDING_TAGS.isdisjoint(cell.metadata.get("tags", ()))


def _append_markdown(cells: list[NotebookNode], markdown: str) -> None:
    if not (markdown := markdown.strip("\n")):
        return
    if cells and cells[-1].cell_type == "markdown" and not cells[-1].source.endswith(_SOLUTION_END):
        cells[-1].source += f"\n\n{markdown}"
    else:
        cells.append(new_markdown_cell(markdown))


def _split_after_style_call(cell: NotebookNode) -> Iterator[NotebookNode]:
    """Yield a code cell as two if it continues after ``use_style()``.

    In the browser that call fails if matplotlib cannot be downloaded, and the remaining set-up
    should still run.
    """
    for source in _AFTER_STYLE_CALL_PATTERN.split(cell.source):
        yield new_code_cell(source, metadata=cell.metadata)


def _iter_fragments(text: str, label_texts: dict[str, str]) -> Iterator[str | NotebookNode]:
    """Yield a chapter's plain Markdown strings and code cells, in order."""
    for cell in myst_to_notebook(text).cells:
        tags = set(cell.metadata.get("tags", ()))
        if cell.cell_type == "markdown":
            yield from _convert_prose(cell.source, label_texts)
        elif "remove-cell" not in tags:
            metadata = {} if is_cell_visible(cell) else {"jupyter": {"source_hidden": True}}
            yield new_code_cell(cell.source.strip("\n"), metadata=metadata)
            if caption := cell.metadata.get("mystnb", {}).get("figure", {}).get("caption"):
                yield from _convert_prose(f"**Figure.** {caption}", label_texts)


def _convert_prose(text: str, label_texts: dict[str, str]) -> Iterator[str]:
    for block in iter_blocks(text):
        match block:
            case str():
                yield _replace_roles(block, label_texts)
            case Equation(label, latex):
                yield f"$$\n{latex}\n\\tag{{{label_texts[label]}}}\n$$"
            case Directive("solution-start"):
                yield _SOLUTION_START
            case Directive("solution-end"):
                yield _SOLUTION_END
            case Directive("solution"):
                yield from (
                    _SOLUTION_START,
                    *_convert_prose(block.body, label_texts),
                    _SOLUTION_END,
                )
            case Directive("figure"):
                yield format_image_tag(block.argument, block.alt_text)
                yield from _convert_prose(f"**Figure.** {block.body.strip()}", label_texts)
            case Directive():
                yield from _convert_prose(
                    f"{_format_directive_title(block)}\n\n{block.body}", label_texts
                )


def _format_directive_title(directive: Directive) -> str:
    if directive.name in _UNTITLED_DIRECTIVES:
        return ""
    if directive.name in _TITLED_DIRECTIVES:
        return f"**{directive.argument}**" if directive.argument else ""
    kind = directive.name.removeprefix("prf:").removesuffix("-start").capitalize()
    return f"**{kind} ({directive.argument}).**" if directive.argument else f"**{kind}.**"


def _replace_roles(text: str, label_texts: dict[str, str]) -> str:
    for role in reversed(list(iter_roles(text))):  # in reverse, so that earlier offsets stay valid
        preceding_text, replacement = text[: role.start], _render_role(role, label_texts)
        if replacement.startswith("the ") and _SENTENCE_END_PATTERN.search(preceding_text):
            replacement = f"T{replacement[1:]}"
        text = preceding_text + replacement + text[role.end :]
    return text


def _render_role(role: Role, label_texts: dict[str, str]) -> str:
    explicit_text = role.content.rpartition("<")[0]
    if explicit_text and role.content.endswith(">"):
        return explicit_text.rstrip().replace(" %s", "")
    if role.name == "numref":
        return label_texts.get(role.content, "the figure")
    replacement = "; ".join(
        label_texts.get(reference_label.strip(), reference_label)
        for reference_label in role.content.split(",")
    )
    return f"({replacement})" if role.name in ("eq", "cite", "cite:p") else replacement
