"""Concentrations: their scale, and which of them lie outside the assay's range."""

from collections.abc import Iterable

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import parse_first_number
from pkteach.data.columns import suggest_columns_for_role
from pkteach.data.conventions import compile_code_pattern
from pkteach.data.exclusions import IMPUTED_PATTERN
from pkteach.data.remedies import RemediableError
from pkteach.data.rows import Rows

BELOW_LIMIT_PATTERN = compile_code_pattern("Below quantification")
ABOVE_LIMIT_PATTERN = compile_code_pattern("Above quantification")
BLQ_REMARK_PATTERN = r"(?i)< ?l?loq|<? ?b(lq|ql|l?loq)\b.*|<"


def read_values(rows: Rows) -> None:
    """Parse each row's value, and whether the table marks it as outside the assay's range."""
    value_column = rows.get_column("value")
    for other in [c for c in rows.unused_columns if c.is_categorical]:
        if other.match_text(BLQ_REMARK_PATTERN).any() and np.isnan(other.parse_numbers()).all():
            rows.assign_role("result", other)
    censoring_flag = rows.parse_flags("censored") + rows.parse_flags("below")
    is_below, is_above = censoring_flag > 0, (censoring_flag < 0) | (rows.parse_flags("above") != 0)
    for text_column in (value_column, *rows.list_columns("result")):
        is_below |= text_column.match_text(BELOW_LIMIT_PATTERN)
        is_above |= text_column.match_text(ABOVE_LIMIT_PATTERN)
    for derived_column in rows.list_columns("derived"):
        is_below |= derived_column.match_text(IMPUTED_PATTERN)
    has_mdv_flag = rows.parse_flags("mdv") != 0
    is_invalid = value_column.match_text() & ~(is_below | is_above | has_mdv_flag)
    rows.invalid_cells.append(("value", value_column, is_invalid))
    rows.value = value_column.parse_numbers()
    rows.censoring_code = np.select([is_below, is_above], [1, -1], 0)
    rows.is_measured = (~np.isnan(rows.value) & ~has_mdv_flag) | is_below | is_above | is_invalid


def compute_log_concentrations(rows: Rows) -> Array:
    """Return each row's log concentration, which is -inf below quantification."""
    quantified_values = rows.value[rows.is_sample & (rows.censoring_code == 0)]
    if quantified_values.size > 2 and (np.diff(quantified_values) == 1).all():
        remedies = suggest_columns_for_role("value", rows.unused_columns, rows.columns_by_role)
        value_column_name = rows.get_column("value").name
        raise RemediableError(f"the column {value_column_name} only numbers the rows", *remedies)
    y = convert_to_logs(rows, rows.value)
    # The tolerance keeps a value that equals its limit but for the rounding of a log.
    is_below_lloq = (rows.censoring_code > 0) | (y < get_declared_log_limits(rows) - 1e-10)
    return np.where(is_below_lloq, -np.inf, y)


def convert_to_logs(rows: Rows, values: Array) -> Array:
    """Convert ``values``, which are on the scale of the value column, to natural logs."""
    with np.errstate(divide="ignore"):
        return values if rows.options.log else np.log(np.maximum(values, 0))


def convert_to_concentrations(y: Iterable[float]) -> list[float]:
    """Exponentiate ``y`` and round to 12 digits, so that 0.05 prints as in the table."""
    return [float(f"{np.exp(log_value):.12g}") for log_value in y]


def get_declared_log_limits(rows: Rows) -> Array:
    """Return each row's log limit, from the option ``lloq`` or the limit column, or NaN."""
    if rows.options.lloq is not None:
        return np.full(rows.row_index.size, np.log(rows.options.lloq))
    if "limit" not in rows.columns_by_role:
        return np.full(rows.row_index.size, np.nan)
    limit_column_values = rows.get_column("limit").parse_numbers(parse_first_number)
    if rows.options.log and (limit_column_values < 0).any():
        return limit_column_values
    log_limits: Array = np.log(np.where(limit_column_values > 0, limit_column_values, np.nan))
    return log_limits
