"""Zips of feedback pages, which Canvas and Moodle distribute to each student."""

import html
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from pkteach.course.directory import replace_atomically
from pkteach.course.master import Master
from pkteach.course.submissions.lms_names import CANVAS, MOODLE, LmsName
from pkteach.course.submissions.receipts import Receipt

FORMULA_PATTERN = re.compile(r'<math alttext="([^"]*)"([^>]*)>.*?</math>', re.DOTALL)
# Characters that Jupyter would parse as Markdown or as the start of a formula.
MARKDOWN_ESCAPES = {ord(sign): f"&#{ord(sign)};" for sign in "\n\r$`\\@"}
# Jupyter drops a style sheet, and keeps a few styles that are set on a tag.
STYLES_BY_CLASS = {
    "mark full": "padding: 8px; border-left: 4px solid #009e73",
    "mark plain": "padding: 8px; border-left: 4px solid #777777",
    "mark": "padding: 8px; border-left: 4px solid #d55e00",
    "own": "padding: 8px; border-left: 4px solid #0072b2",
    "comment": "white-space: pre-wrap",
    "row": "",
    "tex2jax_ignore": "",
}


def write_feedback_zips(
    masters: list[Master], student_ids: Iterable[str]
) -> tuple[list[Path], set[str]]:
    """Write a zip in ``export`` for each LMS that work came from, and remove any older one.

    Args:
        masters: The notebooks of one assignment.
        student_ids: The IDs of the students whose pages to include. The pages must be up to date.

    Returns:
        The zips' paths, and the students who are in none because they submitted through no LMS.
    """
    pages_by_lms: dict[str, list[tuple[LmsName, Path]]] = defaultdict(list)
    students_without_zip = set()
    for student_id in student_ids:
        receipts = [Receipt.load(master, student_id) for master in masters]
        lms_file_names = [receipt.lms_name if receipt else None for receipt in receipts]
        for master, notebook_lms_file_name in zip(masters, lms_file_names, strict=True):
            # The page for a missing notebook uses the LMS name of one that was submitted.
            lms_file_name = notebook_lms_file_name or next(filter(None, lms_file_names), None)
            if lms_file_name and lms_file_name.user:
                pages_by_lms[lms_file_name.lms].append(
                    (lms_file_name, master.get_step_path("feedback", student_id, ".html"))
                )
            else:
                students_without_zip.add(student_id)
    export_directory, zip_paths = masters[0].course.root / "export", []
    for lms in (CANVAS, MOODLE):
        zip_path = export_directory / f"{masters[0].assignment}-{lms.lower()}-feedback.zip"
        zip_path.unlink(missing_ok=True)
        if pages_by_lms[lms]:
            _write_zip(zip_path, pages_by_lms[lms])
            zip_paths.append(zip_path)
    return zip_paths, students_without_zip


def _write_zip(zip_path: Path, named_page_paths: list[tuple[LmsName, Path]]) -> None:
    with (
        replace_atomically(zip_path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for lms_file_name, page_path in named_page_paths:
            file_suffix, feedback_bytes = _convert_page_for_lms(lms_file_name, page_path)
            archive.writestr(
                lms_file_name.format_feedback_name(page_path.stem, file_suffix), feedback_bytes
            )


def _convert_page_for_lms(lms_file_name: LmsName, page_path: Path) -> tuple[str, bytes]:
    """Return the suffix and content of the feedback file for a page.

    Canvas renames feedback after the student's file, so it must have that file's type.
    """
    submitted_suffix = (
        PurePosixPath(lms_file_name.file).suffix.lower() if lms_file_name.lms == CANVAS else ""
    )
    if submitted_suffix == ".ipynb":
        return submitted_suffix, convert_page_to_notebook(page_path.read_text("utf-8")).encode()
    if submitted_suffix == ".zip":
        zip_buffer = io.BytesIO()
        with zipfile.ZipFile(zip_buffer, "w") as archive:
            archive.writestr(f"feedback-{page_path.name}", page_path.read_bytes())
        return submitted_suffix, zip_buffer.getvalue()
    return ".html", page_path.read_bytes()


def convert_page_to_notebook(page_html: str) -> str:
    """Convert a feedback page to a notebook with one Markdown cell and no code.

    Args:
        page_html: The page's HTML.

    Returns:
        The notebook's JSON. Jupyter drops MathML, so the formulas are in LaTeX again.

    Examples:
        >>> page = '<body><p>Why <math alttext="k^2"><mi>k</mi></math>?</p></body>'
        >>> json.loads(convert_page_to_notebook(page))["cells"][0]["source"]
        '<div><p>Why $k^2$?</p></div>'
    """
    body_html = page_html.partition("<body>")[2].rpartition("</body>")[0]
    body_html = re.sub(r"</?main>", "", body_html).replace("</a><span>", "</a>: <span>")
    body_html = body_html.replace("<pre>", '<pre style="margin: 16px">')
    for css_class, inline_style in STYLES_BY_CLASS.items():
        body_html = re.sub(rf'class="{css_class} ?"', f'style="{inline_style}"', body_html)
    markdown_fragments, last_match_end = [], 0
    for formula_match in FORMULA_PATTERN.finditer(body_html):
        markdown_fragments += [
            body_html[last_match_end : formula_match.start()].translate(MARKDOWN_ESCAPES),
            _format_latex(formula_match),
        ]
        last_match_end = formula_match.end()
    cell_source = "".join(
        [
            "<div>",
            *markdown_fragments,
            body_html[last_match_end:].translate(MARKDOWN_ESCAPES),
            "</div>",
        ]
    )
    cell = {"cell_type": "markdown", "id": "feedback", "metadata": {}, "source": cell_source}
    kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return json.dumps(
        {
            "cells": [cell],
            "metadata": {"kernelspec": kernelspec},
            "nbformat": 4,
            "nbformat_minor": 5,
        }
    )


def _format_latex(formula_match: re.Match[str]) -> str:
    """Return the formula in dollar signs, without characters that could open a tag or end it."""
    latex = " ".join(html.unescape(formula_match[1]).replace("$", "").split())
    delimiter = "$$" if 'display="block"' in formula_match[2] else "$"
    return delimiter + latex.replace("<", r"\lt ").replace(">", r"\gt ") + delimiter
