"""Conversion of a table with a row for each subject and a column for each time to long form."""

import re
from dataclasses import replace

import numpy as np

from pkteach.data.cells import Cells, Column
from pkteach.data.columns import match_role_names
from pkteach.data.remedies import Options
from pkteach.data.table import LIMITS, check_shape
from pkteach.data.times import DURATION_PATTERN

# A prefix such as "Conc_" or R's "X", a time, and a unit of concentration in brackets.
HEADING_PATTERN = re.compile(
    r"(?i)((?:conc|cp?|dv|t|time|x)[ _.=]?)?(-?\d.*?|pre.?dose)( ?\(.*/.*)?"
)


def melt_time_columns(table: Cells, options: Options) -> Cells:
    """Return ``table`` in long form if its headings are times, and otherwise unchanged."""
    column_names = [column.name for column in table.columns]
    if options.time or options.value or match_role_names(column_names, "time"):
        return table
    headings = {
        column: match
        for column in table.columns
        if column.name not in options.ignore
        and (match := HEADING_PATTERN.fullmatch(column.name))
        and re.fullmatch(rf"{DURATION_PATTERN}|-?[\d.,]+|pre.?dose", match[2])
    }
    times = np.array([match[2] for match in headings.values()], dtype=object)
    affixes = {(match[1], match[3]) for match in headings.values() if match[2][-1:] != "e"}
    # Consecutive integers with no unit may number the visits or the subjects.
    is_ordinal = (np.diff(Column("", times).parse_numbers()) == 1).all()
    if times.size < 2 or len(affixes) > 1 or is_ordinal:
        return table
    other_columns = [column for column in table.columns if column not in headings]
    row_count, time_range_text = len(table.line_numbers), f"{times[0]} to {times[-1]}"
    check_shape(row_count * times.size, len(other_columns) + 2, LIMITS)
    concentration_cells = np.column_stack([column.cells for column in headings]).ravel()
    columns = [
        *(Column(column.name, column.cells.repeat(times.size)) for column in other_columns),
        Column("time (the headings)", np.tile(times, row_count)),
        Column(f"concentration ({time_range_text})", concentration_cells),
    ]
    return replace(table, columns=columns, line_numbers=table.line_numbers.repeat(times.size))
