"""Printed output keeps every character, and only its paragraphs are free to wrap."""

from bs4 import BeautifulSoup

import pkteach as pk
from pkteach.site.printed import format_printed_text
from pkteach.tables import wrap_paragraph


def test_table_is_marked_as_columns_between_sentences(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    notes = ["A long note on <b>. " * 9, "• A point. " + "It goes on. " * 9, "Short.", "Apart too."]
    text = repr(pk.Table("The title", ["model", "AIC"], [["Mixed ODE", 1.5], ["ODE", 22.5]], notes))
    parsed_html = BeautifulSoup(f"<pre>{format_printed_text(text)}</pre>", "html.parser")
    assert parsed_html.get_text() == text + "\n"
    (columns_span,) = parsed_html.select(".pk-columns")
    assert columns_span.get_text().splitlines() == text.splitlines()[1:5]
    for line_break in parsed_html.select(".pk-wrap"):
        line_break.replace_with(" ")
    assert parsed_html.select(".pk-sentences")[1].get_text().splitlines() == [
        note.strip() for note in notes
    ]


def test_hanging_indent_is_removed_with_soft_wrap(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    bullet_text = "• " + "It goes on. " * 12 + "Done."
    parsed_html = BeautifulSoup(
        f"<pre>{format_printed_text(wrap_paragraph(bullet_text, '  '))}</pre>", "html.parser"
    )
    for line_break in parsed_html.select(".pk-wrap"):
        line_break.replace_with(" ")
    assert parsed_html.get_text().strip() == bullet_text
