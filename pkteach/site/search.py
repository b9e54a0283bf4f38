"""The text that the search page ranks and quotes: each section of each page, as text.

Sphinx's own search knows only whether a page holds a word, so it cannot tell the chapter on a
subject from one that mentions it. Pagefind tolerates no misspelling, and indexes a formula's LaTeX.
"""

import json
import re
from pathlib import Path
from typing import Any

from docutils import nodes
from IPython.core.latex_symbols import latex_symbols
from sphinx import addnodes
from sphinx.application import Sphinx
from sphinx.search import IndexBuilder

_PASSAGE_NODES = (
    nodes.paragraph,
    nodes.term,
    nodes.caption,
    nodes.literal_block,
    nodes.title,
    nodes.math_block,
)
_SYMBOLS = latex_symbols | {r"\le": "≤", r"\ge": "≥", r"\times": "×", r"\approx": "≈", r"\,": " "}


def setup(app: Sphinx) -> None:
    """Replace Sphinx's search page and index."""
    app.connect("config-inited", _register_search_page)
    app.connect("builder-inited", _drop_sphinx_index)
    app.connect("doctree-resolved", _record_page)
    app.connect("build-finished", _write_sections)


def _register_search_page(app: Sphinx, config: Any) -> None:
    config.templates_path = [*config.templates_path, str(Path(__file__).with_name("templates"))]
    config.html_additional_pages = {**config.html_additional_pages, "search": "results.html"}


def _drop_sphinx_index(app: Sphinx) -> None:
    """Build no index, but still write the stemmer and the stop words to language_data.js."""
    builder: Any = app.builder
    builder.search = False
    app.config.html_context |= IndexBuilder(app.env, "en", {}, "").context_for_searchtool()


def _get_record_path(app: Sphinx, page: str) -> Path:
    """Return the path of a page's sections, which an incremental ``jupyter-book build`` reuses."""
    return Path(app.doctreedir, "search", f"{page}.json")


def _record_page(app: Sphinx, doctree: nodes.document, page: str) -> None:
    record_path = _get_record_path(app, page)
    record_path.parent.mkdir(parents=True, exist_ok=True)
    record_path.write_text(json.dumps(_extract_sections(doctree)), encoding="utf-8")


def _write_sections(app: Sphinx, error: Exception | None) -> None:
    if error:
        return
    section_records = []
    for page_name in sorted(app.env.found_docs):
        section_number_parts = app.env.toc_secnumbers.get(page_name, {}).get("")
        title = app.env.titles[page_name].astext()
        page_fields = {
            "page": page_name,
            "chapter": f"{section_number_parts[0]}. {title}" if section_number_parts else title,
        }
        section_records += [
            page_fields | section
            for section in json.loads(_get_record_path(app, page_name).read_bytes())
        ]
    sections_json = json.dumps(section_records, ensure_ascii=False)
    Path(app.outdir, "_static", "sections.json").write_text(sections_json, encoding="utf-8")


def _extract_sections(doctree: nodes.document) -> list[dict[str, str]]:
    """Extract the anchor, title, defined terms and text of each section, glossary or API entry."""
    records_by_anchor: dict[str, dict[str, str]] = {}
    empty_fields = {"definitions": "", "text": ""}
    for passage_node in doctree.findall(lambda node: isinstance(node, _PASSAGE_NODES)):
        heading_node = _find_heading(passage_node)
        if heading_node is None or heading_node is passage_node:
            continue
        anchor = (heading_node["ids"] or heading_node.parent["ids"])[0]
        title = heading_node.get("fullname") or _extract_text(heading_node)
        section_record = records_by_anchor.setdefault(
            anchor, {"anchor": anchor, "title": title} | empty_fields
        )
        section_record["definitions"] += "".join(
            f"{term} " for term in _list_defined_terms(passage_node)
        )
        if not isinstance(passage_node, nodes.math_block):
            section_record["text"] += " ".join(_extract_text(passage_node).split()) + " "
    return list(records_by_anchor.values())


def _list_defined_terms(passage: nodes.Node) -> list[str]:
    """List the terms that ``passage`` italicises, or names on the left of an equation."""
    if isinstance(passage, nodes.math_block):
        return re.findall(r"\\text\{([^{}]+)\}\s*&?=", passage.astext())
    return [_extract_text(node) for node in passage.findall(nodes.emphasis)]


def _find_heading(node: nodes.Node) -> Any:
    """Find the nearest heading with an anchor, or ``None`` in a cell's code or output."""
    is_code = isinstance(node, nodes.literal_block)
    while node := node.parent:
        if is_code and "cell" in node["classes"]:
            return None
        if isinstance(node, nodes.section) and isinstance(node[0], nodes.title):
            return node[0]
        if isinstance(node, addnodes.desc | nodes.definition_list_item) and node[0]["ids"]:
            return node[0]
    return None


def _extract_text(node: nodes.Node) -> str:
    if isinstance(node, nodes.math):
        return _convert_math(node.astext())
    if isinstance(node, nodes.Text):
        return str(node.astext())
    return "".join(
        _extract_text(child) for child in node.children if not isinstance(child, nodes.raw)
    )


def _convert_math(latex: str) -> str:
    """Convert a simple formula to Unicode, such as σ², and any other to an ellipsis."""
    text = re.sub(r"\\(?:[a-zA-Z]+|,)", lambda match: _SYMBOLS.get(match[0], match[0]), latex)
    text = re.sub(r"_(\d)", lambda match: "₀₁₂₃₄₅₆₇₈₉"[int(match[1])], text.replace("^2", "²"))
    return "…" if re.search(r"[\\{]|[\u0300-\u036f]", text) else text
