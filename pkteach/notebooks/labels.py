"""The text that replaces a cross-reference or a citation in a notebook."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path

from pybtex.database import parse_file
from pybtex.richtext import Text

from pkteach.notebooks.myst import Directive, Equation, Target, iter_blocks
from pkteach.notebooks.pages import get_chapter_numbers, list_page_names, read_page_source


def collect_label_texts(root: Path) -> dict[str, str]:
    """Return the replacement text of each label and citation key of the book in ``root``."""
    label_texts: dict[str, str] = {}
    number_by_page = get_chapter_numbers(root)
    for page_name in list_page_names(root):
        chapter_number_prefix = (
            f"{number_by_page[page_name]}." if page_name in number_by_page else ""
        )
        equation_numbers = (
            f"{chapter_number_prefix}{equation_number}" for equation_number in count(1)
        )
        label_texts.update(_iter_label_texts(read_page_source(root, page_name), equation_numbers))
    for bibliography_path in root.glob("chapters/*.bib"):
        label_texts.update(_iter_citation_texts(bibliography_path))
    return label_texts


def _iter_label_texts(text: str, equation_numbers: Iterator[str]) -> Iterator[tuple[str, str]]:
    for block in iter_blocks(text):
        match block:
            case Equation(label):
                yield label, next(equation_numbers)
            case Target(label, heading):
                yield label, f"“{heading}”" if heading else "the book"
            case Directive(name, title, label, body) if name != "code-cell":
                directive_kind = name.removeprefix("prf:").removesuffix("-start")
                if label:
                    yield (
                        label,
                        f"the {directive_kind} “{title}”" if title else f"the {directive_kind}",
                    )
                yield from _iter_label_texts(body, equation_numbers)


def _iter_citation_texts(bibliography_path: Path) -> Iterator[tuple[str, str]]:
    """Yield each citation key, with its first author's surname and its year."""
    for citation_key, bibtex_entry in parse_file(
        bibliography_path, encoding="utf-8"
    ).entries.items():
        first_author, *coauthors = (
            bibtex_entry.persons.get("author") or bibtex_entry.persons["editor"]
        )
        surname = Text.from_latex(" ".join(first_author.prelast_names + first_author.last_names))
        author_text = f"{surname} et al." if coauthors else surname
        yield citation_key, f"{author_text} {bibtex_entry.fields.get('year', '')}".strip()
