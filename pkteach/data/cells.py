"""A table's cells, as numbers and as labels. Each distinct cell is parsed once."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any
from unicodedata import category, normalize

import numpy as np

from pkteach.array_types import Array
from pkteach.data.conventions import compile_code_pattern

MISSING_PATTERN = compile_code_pattern("Missing")
MAX_CATEGORY_LEVELS = 24
# A number whose thousands separator is unambiguous: a decimal mark follows, or it is repeated.
GROUPED_NUMBER_PATTERN = r"<? ?-?[1-9]\d{0,2}([,.' ])\d{3}(\1\d{3})*((?!\1)[.,]\d+|\1\d{3})"


class Column:
    """A named column, whose ``cells`` are all numbers or all strings."""

    def __init__(self, name: str, cells: Array) -> None:
        self.name = name if name.isprintable() else escape_text(name)
        self.cells = cells

    @cached_property
    def _factorised_cells(self) -> tuple[list[Any], Array]:
        """The distinct cells, and each row's index into them."""
        if self.cells.dtype.kind == "O":
            texts, distinct_cell_indices = _factorise(self.cells.tolist())
            is_printable = all(map(str.isprintable, texts))
            return texts if is_printable else [*map(escape_text, texts)], distinct_cell_indices
        distinct_cells, distinct_cell_indices = np.unique(self.cells, return_inverse=True)
        return distinct_cells.tolist(), distinct_cell_indices

    @cached_property
    def _distinct_numbers(self) -> Array:
        try:
            numbers = np.array(self._factorised_cells[0], dtype=float)
        except ValueError:
            numbers = np.array([_parse_number(cell) for cell in self._factorised_cells[0]])
        return np.where(np.isfinite(numbers), numbers, np.nan)

    @cached_property
    def _distinct_texts(self) -> dict[int, str]:
        """The distinct cells that are neither numbers nor missing, by index."""
        cells, indices = self._factorised_cells[0], np.flatnonzero(np.isnan(self._distinct_numbers))
        texts = {int(i): str(cells[i]).strip() for i in indices}
        return {
            i: text for i, text in texts.items() if text and not MISSING_PATTERN.fullmatch(text)
        }

    @cached_property
    def _factorised_labels(self) -> tuple[list[str], Array]:
        distinct_cells, cell_indices = self._factorised_cells
        labels, label_indices = _factorise([normalise_label(str(cell)) for cell in distinct_cells])
        return labels, label_indices[cell_indices]

    @property
    def labels(self) -> list[str]:
        """The distinct cells as strings, normalised by :func:`normalise_label`."""
        return self._factorised_labels[0]

    @property
    def codes(self) -> Array:
        """Each row's index into ``labels``."""
        return self._factorised_labels[1]

    @cached_property
    def caseless_codes(self) -> Array:
        """Like ``codes``, but labels that differ only in letter case share the first one's code."""
        codes: dict[str, int] = {}
        indices = [codes.setdefault(normalise_case(text), i) for i, text in enumerate(self.labels)]
        return np.asarray(np.array(indices, dtype=int)[self.codes])

    @cached_property
    def has_repeated_cells(self) -> bool:
        """Whether the first 200 cells are mostly duplicates: a cheap test before factorising."""
        leading_cells = [str(cell) for cell in self.cells[:200]]
        return len(set(leading_cells)) <= max(MAX_CATEGORY_LEVELS, len(leading_cells) / 2)

    @property
    def is_categorical(self) -> bool:
        """Whether the column has few enough distinct cells to be a grouping variable."""
        return self.has_repeated_cells and len(self._factorised_cells[0]) <= MAX_CATEGORY_LEVELS

    def parse_numbers(self, parse_text: Callable[[str], float] | None = None) -> Array:
        """Return each row's number, with either decimal mark, or ``parse_text`` of its text.

        Other rows are NaN, as are the codes for a missing value.
        """
        numbers = self._distinct_numbers.copy()
        numbers[np.isin(numbers, (-99, -999, -9999))] = np.nan
        if parse_text is not None:
            numbers[list(self._distinct_texts)] = [*map(parse_text, self._distinct_texts.values())]
        number_per_row: Array = numbers[self._factorised_cells[1]]
        return number_per_row

    def match_text(self, pattern: str | re.Pattern[str] = "(?s).*") -> Array:
        """Return the mask of non-numeric, non-missing cells that fully match ``pattern``."""
        is_match = np.zeros(len(self._distinct_numbers), dtype=bool)
        indices = [i for i, text in self._distinct_texts.items() if re.fullmatch(pattern, text)]
        is_match[indices] = True
        return is_match[self._factorised_cells[1]]

    def match_raw_text(self, pattern: str) -> Array:
        """Return the mask of string cells, numeric or not, that fully match ``pattern``."""
        cells, distinct_cell_indices = self._factorised_cells
        fullmatch = re.compile(pattern).fullmatch
        is_match = [isinstance(cell, str) and bool(fullmatch(cell.strip())) for cell in cells]
        return np.asarray(np.array(is_match, dtype=bool)[distinct_cell_indices])

    @cached_property
    def has_commas(self) -> bool:
        """Whether any cell has a comma."""
        return self.cells.dtype.kind == "O" and "," in "".join(self._factorised_cells[0])

    def match_labels(self, labels: Sequence[str]) -> Array:
        """Return the mask of rows that have one of ``labels``, ignoring letter case."""
        folded_labels = {normalise_case(normalise_label(label)) for label in labels}
        is_match = [normalise_case(label) in folded_labels for label in self.labels]
        row_has_label: Array = np.array(is_match, dtype=bool)[self.codes]
        return row_has_label

    def find_absent_labels(self, labels: Sequence[str]) -> list[str]:
        """Return the ``labels`` that no row has, ignoring letter case."""
        present = {normalise_case(column_label) for column_label in self.labels}
        return [x.strip() for x in labels if normalise_case(normalise_label(x)) not in present]

    @property
    def is_blank(self) -> Array:
        """The mask of rows that have the empty label."""
        return self.codes == (self.labels.index("") if "" in self.labels else -1)

    def count_labels(self, mask: Array) -> dict[str, int]:
        """Count the rows in ``mask`` by label, ignoring letter case."""
        counts = np.bincount(self.caseless_codes[mask])
        return {self.labels[i]: int(counts[i]) for i in np.flatnonzero(counts)}

    def has_distinct_label(self, mask: Array, other_mask: Array) -> bool:
        """Return whether the rows in ``mask`` share one label that none in ``other_mask`` has."""
        labels = self.count_labels(mask).keys()
        return len(labels) == 1 and not labels & self.count_labels(other_mask)


@dataclass(frozen=True)
class Cells:
    """A table: its columns, each row's line number, and the number of skipped comment lines."""

    columns: list[Column]
    line_numbers: Array
    row_noun: str = "line"
    comment_count: int = 0

    def format_cell_location(self, column: Column, mask: Array) -> str:
        """Format the line, content and column of the first cell in ``mask``, for a message."""
        row_index = mask.argmax()
        cell_text = str(column.cells[row_index]).strip()[:60]
        row_description = f"{self.row_noun} {self.line_numbers[row_index]}"
        return f"{row_description} has {cell_text!r} in the column {column.name}"


def remove_thousands_separators(columns: list[Column]) -> dict[Column, Column]:
    """Return a replacement for each string column if the cells establish one separator."""
    texts = {str(cell).strip() for column in columns for cell in column.cells[column.match_text()]}
    separators = {match[1] for x in texts if (match := re.fullmatch(GROUPED_NUMBER_PATTERN, x))}
    if len(separators) != 1:
        return {}
    separator = separators.pop()
    pattern = re.compile(rf"\s*<? ?-?[1-9]\d{{0,2}}([{separator}]\d{{3}})+(?!\d).*")
    remove = np.frompyfunc(lambda x: x.replace(separator, "") if pattern.match(x) else x, 1, 1)
    return {c: Column(c.name, remove(c.cells)) for c in columns if c.cells.dtype.kind == "O"}


def escape_text(text: str) -> str:
    """Collapse white space, drop invisible format characters, and escape control characters."""
    visible_characters = (c for c in " ".join(text.split()) if category(c) != "Cf")
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in visible_characters)


def normalise_label(cell: str) -> str:
    """Strip a cell, map missing codes to ``""``, and spell 1, 1.0 and 1.00E+00 identically."""
    text = cell.strip()
    if not text.isdigit() and re.fullmatch(r"-?\d+[.,]0+|\d[.,]?\d*[eE]\+\d\d", text):
        return f"{_parse_number(text):.15g}"
    return "" if text in (".", "NA", "nan", "None", "<NA>") else text


def normalise_case(text: str) -> str:
    """Case-fold ``text`` and replace µ by u, so that µg equals ug."""
    return normalize("NFKC", text).casefold().replace("μ", "u")


def parse_first_number(text: str) -> float:
    """Return the first number in text such as ``<0.05`` or ``100 mg``, or NaN."""
    match = re.search(r"-?\d*[.,]?\d+([eE][-+]?\d+)?", text)
    return _parse_number(match[0]) if match else np.nan


def _parse_number(cell: str | float) -> float:
    try:
        return float(cell.replace(",", ".") if isinstance(cell, str) else cell)
    except ValueError:
        return np.nan


def _factorise(cells: list[Any]) -> tuple[list[Any], Array]:
    """Return the distinct cells in order of appearance, and each cell's index into them."""
    index_by_cell: dict[Any, int] = defaultdict(count().__next__)
    codes = np.fromiter(map(index_by_cell.__getitem__, cells), dtype=int, count=len(cells))
    return list(index_by_cell), codes
