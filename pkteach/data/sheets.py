"""Streaming of a workbook's cells under size limits, for studies, rosters and marking workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

import openpyxl

from pkteach.errors import InputError

MAX_COMPRESSION_RATIO, MIN_ZIP_BOMB_BYTES = 100, 20_000_000
# openpyxl streams rows, but holds each row, the styles and the shared strings in memory.
MAX_RESIDENT_TAGS = 2_000_000
ROW_END_PATTERN = re.compile(rb"</(\w+:)?row>")


class Limits(NamedTuple):
    """The maximum size of a table. ``max_bytes`` applies to a workbook's unpacked XML."""

    max_bytes: int
    max_rows: int
    max_columns: int
    max_cells: int


def check_limit(count: int, limit: int, noun: str) -> None:
    """Raise if ``count``, a number of ``noun``, exceeds ``limit``."""
    if count > limit:
        raise InputError(f"the table has {count:,} {noun} or more, and the limit is {limit:,}")


@contextmanager
def open_sheets(path: Path, limits: Limits) -> Iterator[list[Any]]:
    """Yield the read-only worksheets. Parsing errors inside the block become ``InputError``."""
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # of unknown styles
        try:
            _check_archive(ZipFile(file), limits)
            workbook = openpyxl.load_workbook(file, True, data_only=True, keep_links=False)
            with closing(workbook):
                yield workbook.worksheets
        except InputError:
            raise
        except Exception as error:  # openpyxl's exceptions share no base class
            raise InputError(f"{path} is not an .xlsx workbook, or is damaged") from error


def _check_archive(archive: ZipFile, limits: Limits) -> None:
    """Check the declared sizes, and then count the XML tags in constant memory."""
    parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    byte_count = sum(part.file_size for part in parts)
    max_inflated_bytes = MAX_COMPRESSION_RATIO * sum(part.compress_size for part in parts)
    max_bytes = min(limits.max_bytes, max(MIN_ZIP_BOMB_BYTES, max_inflated_bytes))
    check_limit(byte_count, max_bytes, "bytes of unpacked XML")
    for part in (part for part in parts if "/pivotCache/" not in part.filename):
        with archive.open(part) as member_stream:
            tag_count = 0
            while chunk := member_stream.read(2**20):
                tag_count = 0 if ROW_END_PATTERN.search(chunk) else tag_count + chunk.count(b"<")
                check_limit(tag_count, MAX_RESIDENT_TAGS, "XML tags of strings, styles or one row")


def iter_rows(sheet: Any, limits: Limits) -> Iterator[tuple[int, dict[int, Any]]]:
    """Yield each non-empty row's number, and its non-empty openpyxl cells by column index."""
    sheet.reset_dimensions()  # the stored dimensions may be wrong, and would pad every row
    cell_count = character_count = 0
    for row_number, row in enumerate(sheet.iter_rows(), 1):
        if not row and row_number <= 2**20:  # the format's last row
            continue
        cells = {index: cell for index, cell in enumerate(row) if cell.value not in (None, "")}
        if cells and (max(cells) >= limits.max_columns or row_number > limits.max_rows):
            raise InputError(
                f"cell {cells[max(cells)].coordinate} of the sheet {sheet.title!r} is not empty, "
                f"and the limit is {limits.max_rows:,} rows and {limits.max_columns:,} columns"
            )
        cell_count += len(row)
        # Many cells can refer to one long shared string.
        character_count += sum(len(c.value) for c in cells.values() if isinstance(c.value, str))
        check_limit(row_number, 2**20, "rows")
        check_limit(cell_count, limits.max_cells, "cells")
        check_limit(character_count, limits.max_bytes, "characters")
        if cells:
            yield row_number, cells
