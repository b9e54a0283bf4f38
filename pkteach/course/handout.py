"""Selection of the support files that may be released with an assignment's notebooks.

A file is released only if the students' notebook names it, and it holds no solution or hidden test.
"""

import bz2
import gzip
import html
import io
import lzma
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePath
from typing import Self
from urllib.parse import unquote

from nbformat import NotebookNode

from pkteach.questions.outline import is_test

MARKER_PATTERN = re.compile(rb"begin(solution|hiddentest|markscheme)")  # in compacted text
# A path with f-string fields or glob wildcards, such as data/{student_id}.csv or visit_*.csv.
PATH_TEMPLATE = re.compile(r"(?:\{[^{}\n]*\}|[\w./*-])+")
WILDCARD = re.compile(r"\{[^{}\n]*\}|\*+")
PATH_START = r"(?:(?<![\w./\\-])(?:\./)?|(?<=\}/))"
SAVE_FUNCTION_PATTERN = r"save\w*|dump|to_(csv|excel|json|parquet|pickle|feather|hdf)"
DECOMPRESSORS_BY_MAGIC = {
    b"\x1f\x8b": gzip.decompress,
    b"BZh": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
}
MAX_ARCHIVE_DEPTH = 4
# Bytes that change when text is indented, quoted, rendered from Markdown or saved as UTF-16.
IGNORED_BYTES = b" \t\r\n\0\"'`\\*_$#"
# In compacted bytes. A shorter phrase can match by chance; one long phrase is proof by itself.
MIN_PHRASE_LENGTH, CONCLUSIVE_PHRASE_LENGTH = 6, 40


@dataclass(frozen=True)
class SolutionIndex:
    """The text that is in an assignment's source notebooks and not in its released notebooks.

    Attributes:
        phrases_by_cell: For each cell, its unreleased phrases, compacted.
        released_text: All the text that students receive.
        solution_text: The text of the solutions and marking schemes.
        hidden_test_text: The text of the hidden tests.
    """

    phrases_by_cell: list[set[bytes]]
    released_text: str
    solution_text: str
    hidden_test_text: str

    @classmethod
    def from_notebooks(
        cls, notebook_pairs_by_name: dict[str, tuple[NotebookNode, NotebookNode]]
    ) -> Self:
        """Build the index from each notebook's (source, released) pair, keyed by file name."""
        released_text = "\n".join(
            cell.source
            for _, notebook in notebook_pairs_by_name.values()
            for cell in notebook.cells
        )
        compact_released_text, phrases_by_cell = _strip_formatting(released_text.encode()), []
        solution_lines, hidden_test_lines = list[str](), list[str]()
        for source_notebook, released_notebook in notebook_pairs_by_name.values():
            for source_cell, released_cell in zip(
                source_notebook.cells, released_notebook.cells, strict=True
            ):
                unreleased_lines = set(source_cell.source.splitlines()) - set(
                    released_cell.source.splitlines()
                )
                (hidden_test_lines if is_test(source_cell) else solution_lines).extend(
                    unreleased_lines
                )
                is_code = source_cell.cell_type == "code"
                phrases_by_cell.append(
                    {
                        phrase
                        for line in unreleased_lines
                        for phrase in _extract_phrases(line, is_code)
                        if phrase not in compact_released_text
                    }
                )
        return cls(
            phrases_by_cell,
            released_text,
            "\n".join(solution_lines),
            "\n".join(hidden_test_lines),
        )

    def matches_content(self, content: bytes) -> bool:
        """Return whether ``content`` has a marker, a long phrase, or half of a cell's phrases."""
        unformatted_texts = [_strip_formatting(content)]
        if b"</" in content:  # HTML and Word's XML break lines up with tags
            text = re.sub(r"<[^<>]*>", "", content.decode(errors="ignore"))
            unformatted_texts.append(_strip_formatting(html.unescape(text).encode()))
        for cell_solution_phrases in self.phrases_by_cell:
            matched_phrase_lengths = [
                len(phrase)
                for phrase in cell_solution_phrases
                if any(phrase in text for text in unformatted_texts)
            ]
            if matched_phrase_lengths and (
                max(matched_phrase_lengths) >= CONCLUSIVE_PHRASE_LENGTH
                or 2 * sum(matched_phrase_lengths) >= sum(map(len, cell_solution_phrases))
            ):
                return True
        return any(map(MARKER_PATTERN.search, unformatted_texts))


def _strip_formatting(text: bytes) -> bytes:
    return text.translate(None, IGNORED_BYTES).lower()


def _extract_phrases(unreleased_line: str, is_code: bool) -> list[bytes]:
    """Return the compacted phrases that identify an unreleased line: its code, or its sentences."""
    if is_code and re.match(r"\s*(#|import |from \S+ import )", unreleased_line):
        return []
    code_or_sentences = (
        [unreleased_line.partition("  #")[0]]
        if is_code
        else re.split(r"(?<=[.!?]) ", unreleased_line)
    )
    phrases = [
        _strip_formatting(code_or_sentence.encode()) for code_or_sentence in code_or_sentences
    ]
    # A row of bare numbers can legitimately occur in a data file.
    return [
        phrase
        for phrase in phrases
        if len(phrase) >= MIN_PHRASE_LENGTH and re.search(rb"[a-z\x80-\xff]", phrase)
    ]


def list_support_files(directory: Path, ignore_patterns: list[str]) -> list[PurePath]:
    """List the relative paths of an assignment's files, except ignored files and its notebooks."""
    relative_paths = sorted(
        path.relative_to(directory) for path in directory.rglob("*") if path.is_file()
    )
    return [
        path
        for path in relative_paths
        if not any(
            fnmatch(path_component, pattern)
            for path_component in path.parts
            for pattern in ignore_patterns
        )
        and (path.parent.name or path.suffix != ".ipynb")
    ]


def get_withholding_reason(
    source_directory: Path, path: PurePath, solution_index: SolutionIndex
) -> str | None:
    """Return the reason why a file must not be released.

    Args:
        source_directory: The assignment's directory under ``source``.
        path: The file, relative to ``source_directory``.
        solution_index: The index of the assignment's notebooks.

    Returns:
        A predicate that completes "The file ...", or None if the file may be released.
    """
    if any(path_component.startswith(".") for path_component in path.parts):
        return "is a hidden file"
    is_named_in_release = _is_file_referenced(solution_index.released_text, path)
    if not is_named_in_release and _is_file_referenced(solution_index.hidden_test_text, path):
        return "is named only by the hidden tests"
    if not is_referenced_in(solution_index.released_text, path):
        return "is not named in the students' notebook"
    if path.suffix == ".ipynb" and path.parent.name:
        return "is a notebook in a subdirectory"
    if is_written_in(solution_index.solution_text, path):
        return "is written by the solutions"
    unpacked_contents = _iter_unpacked_contents((source_directory / path).read_bytes())
    if any(map(solution_index.matches_content, unpacked_contents)):
        return "holds a solution or a hidden test"
    return None


def is_referenced_in(text: str, path: PurePath) -> bool:
    """Return whether ``text`` names ``path``, its directory or a template of it, or imports it.

    Examples:
        >>> is_referenced_in("from helpers import load", PurePath("helpers.py"))
        True
        >>> is_referenced_in("Read my_notes.pdf.", PurePath("notes.pdf"))
        False
        >>> is_referenced_in("Read notes.pdf.", PurePath("private/notes.pdf"))
        False
        >>> is_referenced_in('load(f"data/{student_id}.csv")', PurePath("data/s1.csv"))
        True
    """
    return (
        _is_file_referenced(text, path)
        or _is_directory_referenced(text, path)
        or any(pattern.fullmatch(path.as_posix()) for pattern in _compile_path_templates(text))
    )


def is_written_in(code: str, path: PurePath) -> bool:
    """Return whether ``code`` saves a file named as ``path``, which would then hold its results.

    Examples:
        >>> is_written_in("table.to_csv('fit.csv')", PurePath("fit.csv"))
        True
        >>> is_written_in("pd.read_csv('fit.csv').to_numpy()", PurePath("fit.csv"))
        False
    """
    file_name_pattern = rf"(?<![\w.-]){re.escape(path.name)}[\"']"
    write_call_patterns = [
        rf"\b({SAVE_FUNCTION_PATTERN})\([^()\n]*{file_name_pattern}",
        rf"{file_name_pattern}(, *(mode=)?[\"'][wx]|\)\.write_)",
    ]
    return any(re.search(pattern, code) for pattern in write_call_patterns)


def _is_file_referenced(text: str, path: PurePath) -> bool:
    escaped_module_name = re.escape(path.parts[0].removesuffix(".py"))
    import_pattern = (
        rf"(?m)(^|;)\s*(from {escaped_module_name}(\.\w+)* import "
        rf"|import ([\w. ]+, *)*{escaped_module_name}(\.\w+)*( as \w+)? *($|[,;#]))"
    )
    if path.suffix == ".py" and re.search(import_pattern, text):
        return True
    # As in Path("data") / "a.csv". A name with no suffix could be a word, so it needs quotes too.
    if all(
        re.search(rf"[\"'`]{re.escape(path_component)}/?[\"'`]", text)
        for path_component in path.parts
    ):
        return True
    path_pattern = rf"{PATH_START}{re.escape(path.as_posix())}(?![\w-]|\.\w)"
    is_unambiguous = bool(path.suffix or path.parent.name)
    return is_unambiguous and any(
        re.search(path_pattern, text_variant) for text_variant in (text, unquote(text))
    )


def _is_directory_referenced(text: str, path: PurePath) -> bool:
    """Return whether ``text`` names the whole directory of ``path``, as in "data/"."""
    pattern = rf"{PATH_START}{re.escape(path.parent.as_posix())}/(?![\w{{*-]|\.\w)"
    return bool(path.parent.name and re.search(pattern, text))


def _compile_path_templates(text: str) -> Iterator[re.Pattern[str]]:
    """Yield a pattern for each template with a fixed prefix. "{name}.csv" would match any CSV."""
    for template in PATH_TEMPLATE.findall(text):
        prefix, *other_parts = WILDCARD.split(template.removeprefix("./").rstrip("."))
        # Without a directory or a suffix, it is more likely a product or Markdown emphasis.
        if prefix and other_parts and ("/" in prefix or re.search(r"\.\w+$", other_parts[-1])):
            yield re.compile("[^/]*".join(map(re.escape, [prefix, *other_parts])))


def _iter_unpacked_contents(content: bytes, archive_depth: int = 0) -> Iterator[bytes]:
    """Yield a file's content or, recursively, that of an archive's members.

    Archives are zips, including Word and Excel files, and gzip, bzip2 and xz streams.
    """
    member_contents: list[bytes] = []
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                member_contents = [archive.read(member_name) for member_name in archive.namelist()]
        for magic_bytes, decompress in DECOMPRESSORS_BY_MAGIC.items():
            if content.startswith(magic_bytes):
                member_contents = [decompress(content)]
    except Exception:  # noqa: BLE001  # damaged or encrypted; the formats share no exception class
        member_contents = []
    if not member_contents or archive_depth == MAX_ARCHIVE_DEPTH:
        yield content
        return
    for member_content in member_contents:
        yield from _iter_unpacked_contents(member_content, archive_depth + 1)
