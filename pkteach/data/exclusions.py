"""Exclusion of rows that are not samples: comments, summaries, duplicates and others."""

import re

import numpy as np

from pkteach.array_types import Array
from pkteach.data.columns import REQUIRED_ROLES
from pkteach.data.conventions import compile_code_pattern
from pkteach.data.rows import Rows

IMPUTED_PATTERN = "(?i)(?!.*copy).*loq.*"
SUMMARY_PATTERN = compile_code_pattern("Summary row")
SUMMARY_OR_NAME_PATTERN = compile_code_pattern("Summary row, unless it could be a name")


def exclude_marked_rows(rows: Rows) -> None:
    """Exclude the rows that the table marks as neither samples nor doses."""
    rows.exclude_samples("comments", _mask_comment_rows(rows))
    rows.exclude_samples("summaries", _mask_summary_rows(rows) | _mask_total_row(rows))
    rows.is_record = rows.is_sample
    for column in rows.list_columns("excluded"):
        is_marked = (np.nan_to_num(column.parse_numbers()) != 0) | column.match_text()
        rows.exclude_samples("excluded", is_marked & ~column.match_text(compile_code_pattern("No")))
    for column in rows.list_columns("derived"):
        rows.exclude_samples("derived", column.match_text() & ~column.match_text(IMPUTED_PATTERN))


def _mask_comment_rows(rows: Rows) -> Array:
    """Return the mask of a units row, repeated headers and NONMEM's C comment rows."""
    subject_column, first_column = rows.get_column("subject"), rows.table.columns[0]
    is_comment = rows.get_column("time").match_text(re.escape(rows.get_column("time").name))
    first_cells = [str(cell) for role in REQUIRED_ROLES for cell in rows.get_column(role).cells[:1]]
    is_comment[:1] |= not re.search(r"\d", "".join(first_cells))
    if first_column is subject_column:
        # Among subjects, C7 is a comment only if all the others are plain numbers.
        has_comment_prefix = first_column.match_text("[C;].*")
        is_data_row = ~has_comment_prefix & ~is_comment & ~first_column.match_text(SUMMARY_PATTERN)
        if is_data_row.any() and not first_column.match_text()[is_data_row].any():
            is_comment |= has_comment_prefix
    elif first_column in rows.find_unused_by_name("C"):
        if (has_comment_prefix := first_column.match_text("[C;].*")).any():
            rows.assign_role("comment", first_column)
        is_comment |= has_comment_prefix
    return is_comment


def _mask_summary_rows(rows: Rows) -> Array:
    """Return the mask of rows whose subject or time is a word such as Mean."""
    subject_column, first_column = rows.get_column("subject"), rows.table.columns[0]
    is_summary = subject_column.match_text(SUMMARY_PATTERN)
    for pattern in (SUMMARY_PATTERN, SUMMARY_OR_NAME_PATTERN):
        is_summary |= rows.get_column("time").match_text(pattern)
        is_summary |= first_column.match_text(pattern) & subject_column.is_blank
    # SD and Max may be subjects where the other IDs are initials or names too.
    is_summary_or_name = subject_column.match_text(SUMMARY_OR_NAME_PATTERN)
    has_names = (subject_column.match_text(r"\D*") & ~is_summary_or_name & rows.is_sample).any()
    return is_summary if has_names and not is_summary.any() else is_summary | is_summary_or_name


def _mask_total_row(rows: Rows) -> Array:
    """Return a mask of the last row if its time and value are the columns' sums or means."""
    subject_codes = rows.get_column("subject").codes
    numbers = np.array([rows.get_column(role).parse_numbers() for role in ("time", "value")])
    sums, last_row = np.nan_to_num(numbers[:, :-1]).sum(axis=1), numbers[:, -1:].ravel()
    counts = np.isfinite(numbers[:, :-1]).sum(axis=1)
    if counts.min() < 8 or subject_codes[-1] in subject_codes[:-1]:
        return np.zeros(subject_codes.size, dtype=bool)
    is_total = any(np.allclose(last_row, total, rtol=0.002) for total in (sums, sums / counts))
    return (rows.row_index == subject_codes.size - 1) & is_total


def exclude_unmeasured_rows(rows: Rows) -> None:
    """Exclude the rows that give neither a concentration nor an upper bound for one."""
    rows.exclude_samples("above_quantification", rows.censoring_code < 0)
    rows.exclude_samples("missing", ~rows.is_measured)


def exclude_duplicate_rows(rows: Rows) -> None:
    """Exclude exact duplicates: unlike rows pasted twice, replicate assays seldom agree exactly."""
    comparable_value = np.where(rows.censoring_code > 0, -np.inf, rows.value)
    earlier, later = rows.find_consecutive_pairs(rows.is_sample, rows.time)
    if not (rows.time[earlier] == rows.time[later]).any():
        return
    earlier, later = rows.find_consecutive_pairs(rows.is_sample, rows.time, comparable_value)
    is_same_time = rows.time[earlier] == rows.time[later]
    is_duplicate_pair = is_same_time & (comparable_value[earlier] == comparable_value[later])
    if is_duplicate_pair.sum() > is_same_time.sum() / 2:
        is_duplicate_row = rows.build_mask(later[is_duplicate_pair])
        rows.exclude_samples("copies", is_duplicate_row)
        has_copies = rows.expand_to_subjects(is_duplicate_row & (rows.censoring_code == 0))
        earlier, later = rows.find_consecutive_pairs(rows.is_dose & has_copies, rows.time)
        is_copied_dose = rows.build_mask(later[rows.time[earlier] == rows.time[later]])
        rows.is_dose = rows.is_dose & ~is_copied_dose


def exclude_predose_samples(rows: Rows, y: Array, route: str | None, duration: Array) -> None:
    """Exclude the samples that precede the dose.

    A sample at time 0 is the peak after a bolus, but precedes an oral dose or an infusion. ``y``
    is the log concentration, and -inf below quantification.
    """
    is_zero = rows.is_sample & (rows.time == 0)
    if route is None and is_zero.any():
        peak = rows.compute_subject_max(y, rows.is_sample & (rows.time > 0) & np.isfinite(y))
        log_rise = (peak - rows.compute_subject_max(y, is_zero))[is_zero & np.isfinite(peak)]
        route = "oral" if log_rise.size and np.median(log_rise) > np.log(3) else "iv"
    is_predose = is_zero & (np.isinf(y) | (duration > 0) | (route == "oral"))
    rows.exclude_samples("before_dose", is_predose | (rows.time < 0))
