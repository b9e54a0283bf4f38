"""Rejection of invalid or ambiguous cells in the rows that are in use."""

import re

import numpy as np

from pkteach.data.columns import ROLE_DESCRIPTIONS
from pkteach.data.filters import build_exclude_filters, build_subject_exclusion_filters
from pkteach.data.remedies import RemediableError, Remedy, format_truncated_list
from pkteach.data.rows import Rows
from pkteach.errors import InputError

LOST_SAMPLE_PATTERN = (
    r"(?i)[^,<]*(lost|miss|broke|clot|ha?emoly|insufficient|not (done|taken))[^,]*"
)
DECIMAL_COMMA_PATTERN = r"<? ?-?(?![1-9]\d{0,2},\d{3}$)\d*,\d+([eE][-+]?\d+)?"


def reject_invalid_cells(rows: Rows) -> None:
    """Raise at the first cell that is invalid for its column."""
    is_in_use = rows.is_in_use
    for role, column, is_unparsable in rows.invalid_cells:
        if not (is_invalid := is_unparsable & is_in_use).any():
            continue
        labels = list(column.count_labels(is_invalid))
        if role == "time" and re.search(r"\d:\d\d|\d[-/]\w+[-/]\d|\d\.\d+\.\d{4}", labels[0]):
            cause = "a clock time or a date. Write it like 08:30 or 2024-03-01T08:30"
        elif re.fullmatch(r"-?[\d.]+,[\d.,]+", labels[0]):
            cause = "and its comma may mark decimals or thousands. Use a decimal point only"
        elif role == "value":
            cause = "which is not a number. Correct it, write BLQ, or empty it if it is missing"
        elif role in ROLE_DESCRIPTIONS:
            cause = "which is not a number. Correct it"
        else:
            cause = "which is not a number or code that this column can have"
        # Any other row may be a dose, a mistyped number or a censored sample.
        is_lost = role == "value" and all(re.fullmatch(LOST_SAMPLE_PATTERN, x) for x in labels)
        exclusion_filters = build_exclude_filters(column, labels) if is_lost else []
        cell_location = rows.table.format_cell_location(column, is_invalid)
        raise RemediableError(
            f"{cell_location}, {cause}", Remedy("leave out such rows", "filter", exclusion_filters)
        )
    _reject_ambiguous_separators(rows)
    _reject_sentinel_values(rows)


def _reject_sentinel_values(rows: Rows) -> None:
    """Raise if 999, 9999 or 99999 is far above all other values: it is a missing-value code."""
    column = rows.get_column("value")
    is_all_nines_value = rows.is_sample & np.isin(rows.value, (999, 9999, 99999))
    highest = rows.value[rows.is_sample & ~is_all_nines_value & (rows.value > 0)].max(initial=0)
    if (is_sentinel := is_all_nines_value & rows.is_measured & (rows.value > 5 * highest)).any():
        exclusion_filters = build_exclude_filters(column, column.count_labels(is_sentinel))
        raise RemediableError(
            f"{rows.table.format_cell_location(column, is_sentinel)}, far above the other values. "
            "If it stands for a missing value, empty the cell",
            Remedy("leave out such rows", "filter", exclusion_filters),
        )


def _reject_ambiguous_separators(rows: Rows) -> None:
    """Raise if a comma or point may be a decimal mark or a thousands separator.

    1,250 is ambiguous, but 1,25 or 0,250 establishes a decimal comma for the whole table.
    """
    number_columns = rows.number_columns
    columns_with_commas = [column for column in number_columns if column.has_commas]
    if any(column.match_raw_text(DECIMAL_COMMA_PATTERN).any() for column in columns_with_commas):
        columns_to_check, ambiguous_number_pattern = number_columns, r"[1-9]\d{0,2}\.\d{3}"
        cause = "but other cells have a decimal comma, so this point may mark thousands"
    else:
        columns_to_check, ambiguous_number_pattern = columns_with_commas, r"<? ?-?\d+,\d+"
        cause = "and its comma may mark decimals or thousands"
    for column in columns_to_check:
        if (is_ambiguous := column.match_raw_text(ambiguous_number_pattern) & rows.is_in_use).any():
            raise InputError(
                f"{rows.table.format_cell_location(column, is_ambiguous)}, {cause}. Use one "
                "decimal mark, and no thousands separator"
            )


def reject_text_subject_ids(rows: Rows) -> None:
    """Raise at a text ID among numbered subjects: it is usually a summary, blank or standard."""
    subject_column = rows.get_column("subject")
    has_text_id = rows.is_sample & subject_column.match_text(r"\D{3,}")
    has_non_text_id = rows.is_sample & ~has_text_id
    if not has_text_id.any() or (has_non_text_id & subject_column.match_text(r"(?!.*\d$).*")).any():
        return
    if len(rows.list_subject_ids(has_non_text_id)) > max(
        2, len(rows.list_subject_ids(has_text_id))
    ):
        filters = build_subject_exclusion_filters(rows, has_text_id)
        raise RemediableError(
            f"{rows.table.format_cell_location(subject_column, has_text_id)}, which may be a "
            "summary: the other subjects have numbers. If it is a subject, give it one too",
            Remedy("leave out such rows", "filter", filters),
        )


def reject_missing_ids_and_times(rows: Rows) -> None:
    """Raise unless every sample and dose has a time and a consistently spelled subject ID."""
    column = rows.get_column("subject")
    min_time = rows.time[np.isfinite(rows.time)].min(initial=0)
    time_filters = [f"{rows.get_column('time').name}>={min_time:.12g}"]
    for role, is_blank in (("subject", column.is_blank), ("time", np.isnan(rows.time))):
        if (line_numbers := rows.table.line_numbers[rows.is_in_use & is_blank]).size:
            raise RemediableError(
                f"{rows.table.row_noun} {format_truncated_list(line_numbers)} has nothing in the "
                f"column {rows.get_column(role).name}. Fill in the {role} of every sample and dose",
                Remedy("leave out such samples", "filter", time_filters if role == "time" else []),
            )
    if (is_case_variant := rows.is_in_use & (column.caseless_codes != column.codes)).any():
        raise InputError(
            f"{rows.table.format_cell_location(column, is_case_variant)}, and an earlier "
            "subject differs from that only in letter case. Spell each subject one way"
        )
