"""Parsing of a table saved by a spreadsheet, R or a text editor into string cells."""

import csv
import io
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4 import UnicodeDammit

from pkteach.array_types import Array
from pkteach.data.cells import Cells, Column, escape_text
from pkteach.data.sheets import Limits, check_limit, iter_rows, open_sheets
from pkteach.errors import InputError

LIMITS = Limits(max_bytes=500_000_000, max_rows=5_000_000, max_columns=1_000, max_cells=10**8)
MAX_HEADER_SEARCH_LINES = 100

HeaderScorer = Callable[[list[str]], int]


def read_cells(
    source: str | Path | pd.DataFrame, score_header: HeaderScorer, sheet: str | None
) -> Cells:
    """Return the cells of a DataFrame, or of a file parsed by :func:`read_table`."""
    if isinstance(source, str | Path):
        return read_table(source, score_header, LIMITS, sheet)
    if not isinstance(source, pd.DataFrame):
        raise InputError(f"expected a file's path or a DataFrame, not {type(source).__name__}")
    check_shape(len(source), len(source.columns), LIMITS)
    index_names = [name for name in source.index.names if name and name not in source.columns]
    frame = source.reset_index(index_names) if index_names else source
    columns = [(str(name).strip(), _convert_series(cells)) for name, cells in frame.items()]
    return Cells(_build_columns(columns), np.arange(len(frame)) + 1, "row")


def _convert_series(column_series: pd.Series) -> Array:
    if isinstance(column_series.dtype, np.dtype) and column_series.dtype.kind in "biuf":
        return np.asarray(column_series)
    return np.where(column_series.isna(), "", column_series.astype(str).to_numpy(dtype=object))


def _build_columns(named_cell_arrays: list[tuple[str, Array]]) -> list[Column]:
    """Build columns, naming those without a heading by number and dropping them if empty."""
    return [
        Column(heading or f"column {column_number}", cells)
        for column_number, (heading, cells) in enumerate(named_cell_arrays, 1)
        if heading or (cells != "").any()
    ]


def check_shape(row_count: int, column_count: int, limits: Limits) -> None:
    """Raise if a table of this shape exceeds ``limits``."""
    check_limit(row_count, limits.max_rows, "rows")
    check_limit(column_count, limits.max_columns, "columns")
    check_limit(row_count * column_count, limits.max_cells, "cells")


def read_table(
    path: str | Path,
    score_header: HeaderScorer,
    limits: Limits,
    sheet: str | None = None,
    *,
    from_software: bool = True,
) -> Cells:
    """Return the non-empty rows below the header, as strings.

    ``score_header`` counts the known column names in a line; the best-scoring line is the header.
    ``from_software`` allows what NONMEM and R write, and what would misread a list of people:
    columns aligned by spaces, row names with no heading, and comments that start with # or @.
    """
    # Path.expanduser would raise on a name such as Excel's ~$study.xlsx.
    path = Path(os.path.expanduser(path))  # noqa: PTH111
    if not path.exists() or path.is_dir():
        raise InputError(f"there is no file {path}")
    if not path.stat().st_size and path.is_file():
        raise InputError(f"{path} is empty")
    check_limit(path.stat().st_size, limits.max_bytes, "bytes")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        with open_sheets(path, limits) as sheets:
            worksheet, header_row_number = _find_sheet_header(sheets, score_header, limits, sheet)
            return _read_sheet(worksheet, header_row_number, limits, from_software)
    file_text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    file_text = io.StringIO(file_text, newline=None).read()
    if not file_text.strip():
        raise InputError(f"{path} is empty")
    if "\0" in file_text:
        raise InputError(f"{path} is not text. Save it as CSV or as .xlsx")
    lines = file_text[:1_000_000].split("\n")[:MAX_HEADER_SEARCH_LINES]
    headers = {
        separator: _find_header([_split_line(line, separator) for line in lines], score_header)
        for separator in ("\t;,| " if from_software else "\t;,|")
    }
    # Between equal scores, any other separator beats spaces, which titles and names contain.
    separator = max(
        headers, key=lambda s: (headers[s][0], s != " " and headers[s][1] > 0, headers[s][1])
    )
    header_index = headers[separator][2]
    column_names = _split_line(lines[header_index], separator)
    check_shape(file_text.count("\n") - 1, len(column_names), limits)
    body = "\n" + "".join(file_text.split("\n", header_index + 1)[header_index + 1 :])
    body, comment_count = _remove_comments(body, separator) if from_software else (body, 0)
    frame = _parse_body(body, separator, len(column_names), header_index, from_software)
    columns = _build_columns(list(zip(column_names, frame.to_numpy().T, strict=True)))
    return Cells(columns, frame.index.to_numpy(), comment_count=comment_count)


def _find_header(rows: list[list[str]], score_header: HeaderScorer) -> tuple[int, int, int]:
    """Return the header's score, the number of rows of its width, and its index in ``rows``."""
    # A title can mention columns too, but it is seldom as wide as the rows below it.
    width_counts = Counter(len(cells) for cells in rows if len(cells) > 1)
    candidates = [(score_header(r), width_counts[len(r)], i) for i, r in enumerate(rows) if any(r)]
    return max(candidates, key=lambda candidate: candidate[:2], default=(0, 0, 0))


def _remove_comments(body_text: str, separator: str) -> tuple[str, int]:
    """Empty and count the comment lines. #101 is an ID if no unmarked row starts with a number."""
    has_unmarked_ids = re.search(rf'\n *(?!"?[#@]| )[^\n{separator}]*\d', body_text)
    exceptions = "N/A" if has_unmarked_ids else rf'N/A| ?[\w.-]*\d[\w.-]*"?\s*[{separator}\t]'
    return re.subn(rf'\n *"?[#@](?!{exceptions})[^\n]*', "\n", body_text)


def _find_sheet_header(
    sheets: list[Any], score_header: HeaderScorer, limits: Limits, title: str | None
) -> tuple[Any, int]:
    """Return the sheet called ``title``, or else the best-scoring one, and its header's row."""
    scored_sheet_headers = []
    for sheet in (sheet for sheet in sheets if title in (None, sheet.title)):
        rows = sheet.iter_rows(1, MAX_HEADER_SEARCH_LINES, 1, limits.max_columns, True)
        row_texts = [[str(v)[:200].strip() for v in row if v is not None] for row in rows]
        score, _, header_row_index = _find_header(row_texts, score_header)
        scored_sheet_headers.append((score, sheet, header_row_index + 1))
    if not scored_sheet_headers:
        raise InputError(f"there is no sheet {title!r}, only {[sheet.title for sheet in sheets]}")
    best_score, best_sheet, header_number = max(scored_sheet_headers, key=lambda header: header[0])
    titles = [sheet.title for score, sheet, _ in scored_sheet_headers if score == best_score > 0]
    if len(titles) > 1:
        title_list = escape_text(", ".join(titles))
        raise InputError(f"the sheets {title_list} all hold such a table. Name the sheet")
    return best_sheet, header_number


def _read_sheet(sheet: Any, header_row_number: int, limits: Limits, has_comments: bool) -> Cells:
    """Read the rows from ``header_row_number`` on. Empty rows and columns take no memory."""
    texts_by_column: dict[int, list[str]] = defaultdict(list)
    row_numbers: list[int] = []
    for row_number, cells in iter_rows(sheet, limits):
        if row_number >= header_row_number:
            for column_index, cell in cells.items():
                texts = texts_by_column[column_index]
                texts += [""] * (len(row_numbers) - len(texts)) + [str(cell.value).strip()]
            row_numbers.append(row_number)
            check_shape(len(row_numbers) - 1, len(texts_by_column), limits)
    if not row_numbers:
        raise InputError(f"the sheet {sheet.title!r} is empty")
    table = np.full((len(texts_by_column), len(row_numbers)), "", dtype=object)
    for column_cells, (_, texts) in zip(table, sorted(texts_by_column.items()), strict=True):
        column_cells[: len(texts)] = texts
    is_record = np.arange(len(row_numbers)) > 0
    if has_comments:
        first_column_text = "".join(f"\n{' '.join(text[:60].split())}\t" for text in table[0, 1:])
        uncommented_first_cells = _remove_comments(first_column_text, "\t")[0].split("\n")
        is_record, table[0, 0] = np.array(uncommented_first_cells) != "", table[0, 0].lstrip("#@")
    columns = _build_columns([(column_cells[0], column_cells[is_record]) for column_cells in table])
    return Cells(columns, np.array(row_numbers)[is_record], "row", int((~is_record).sum()) - 1)


def _split_line(line: str, separator: str) -> list[str]:
    line = line[: csv.field_size_limit()].lstrip("#@")
    if separator == " ":
        line = line.replace("\t", " ").strip()
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _parse_body(
    body_text: str, separator: str, column_count: int, header_index: int, allow_row_names: bool
) -> pd.DataFrame:
    """Parse ``body_text``, whose first line is an empty placeholder for the header."""
    try:
        cell_frame = pd.read_csv(
            io.BytesIO(body_text.encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(column_count + 1),
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        if line_match := re.search(r"in line (\d+)", str(error)):
            raise _build_ragged_row_error(header_index + int(line_match[1]), "more") from error
        raise InputError("a quotation mark is opened and never closed") from error
    cell_frame.index += header_index + 1
    is_filled = cell_frame.to_numpy() != ""
    cell_frame, is_filled = cell_frame[is_filled.any(axis=1)], is_filled[is_filled.any(axis=1)]
    if is_filled[:, column_count].any():
        # R's write.table starts each row with its name, and gives that column no heading.
        if allow_row_names and is_filled[:, column_count].all() and cell_frame[0].is_unique:
            return cell_frame.drop(columns=0)
        raise _build_ragged_row_error(cell_frame.index[is_filled[:, column_count]][0], "more")
    if separator == " " and not is_filled[:, column_count - 1].all():
        raise _build_ragged_row_error(cell_frame.index[~is_filled[:, column_count - 1]][0], "fewer")
    return cell_frame.drop(columns=column_count)


def _build_ragged_row_error(line_number: int, comparison: str) -> InputError:
    return InputError(
        f"line {line_number} has {comparison} cells than the header has names. Give every row one "
        "cell for each column, and put quotes around a cell that contains the separator"
    )
