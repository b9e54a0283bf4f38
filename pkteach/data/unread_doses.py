"""Checks of the unused columns for doses that the reader did not recognise."""

import re

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Column
from pkteach.data.columns import DOSE_NAME_PATTERN
from pkteach.data.conventions import CHECKED, has_role
from pkteach.data.events import AMOUNT_PATTERN, parse_amount
from pkteach.data.filters import suggest_occasion_filters
from pkteach.data.remedies import RemediableError, Remedy
from pkteach.data.rows import Rows


def check_dose_times(rows: Rows) -> None:
    """Raise if there are no dose rows and a time-since-last-dose column differs from the times."""
    if rows.is_dose.any():
        return
    is_postdose = rows.is_sample & (rows.time > 0)
    for column in rows.find_unused_by_role("last_dose"):
        last_dose_time = rows.time - column.parse_numbers()
        time_tolerance = 0.01 * rows.time[is_postdose].max(initial=0)
        if (is_mismatch := is_postdose & (np.abs(last_dose_time) > time_tolerance)).any():
            if (rows.compute_subject_range(last_dose_time, is_postdose) > time_tolerance).any():
                time_filter = f"{rows.get_column('time').name}<{rows.time[is_mismatch].min():.12g}"
                remedy = Remedy("end the study before a second dose", "filter", [time_filter])
            else:
                remedy = Remedy("measure time from the dose", "time", [column.name])
            error_message = f"the times differ from {column.name}, and no dose row says why"
            raise RemediableError(error_message, remedy)


def check_dose_amounts(rows: Rows, y: Array) -> None:
    """Raise if an unused column appears to hold doses. ``y`` is the log concentration."""
    known_roles = {"subject", "time", *CHECKED} - {"occasion"}
    for column in rows.unused_columns:
        if not has_role(column.name, *known_roles) and _is_likely_dose_column(rows, column, y):
            raise RemediableError(
                f"no dose was found, but the column {column.name} looks like one",
                Remedy("read it as the dose", "dose", [column.name]),
                suggest_occasion_filters(rows),
                Remedy("go on if it is not the dose", "ignore", [column.name]),
            )


def _is_likely_dose_column(rows: Rows, column: Column, y: Array) -> bool:
    """Detect a dose column by its name, its units, or its proportionality to concentrations."""
    has_dose_name = re.fullmatch(DOSE_NAME_PATTERN, column.name)
    if not (has_dose_name or column.has_repeated_cells):
        return False
    candidate_amounts = column.parse_numbers(parse_amount)
    has_amount = (rows.is_in_use | (rows.is_record & ~rows.is_measured)) & (candidate_amounts > 0)
    if not has_amount.any() or rows.mask_varying_subjects(candidate_amounts, has_amount).any():
        return bool(has_dose_name and has_amount.any())
    has_several_amounts = np.ptp(candidate_amounts[has_amount]) > 0
    if has_dose_name:
        # Even equal doses matter if they have rows of their own, which define time 0.
        return bool(has_several_amounts or not (has_amount & rows.is_sample).any())
    if has_several_amounts and column.match_text(AMOUNT_PATTERN).any():
        return True
    is_quantified = rows.is_sample & np.isfinite(y) & rows.expand_to_subjects(has_amount)
    is_first_sample = rows.mask_first_per_subject(is_quantified)
    log_peak = rows.compute_subject_max(y, is_quantified)[is_first_sample]
    log_dose = np.log(rows.compute_subject_max(candidate_amounts, has_amount)[is_first_sample])
    if log_peak.size < 6 or np.ptp(log_dose) < np.log(2):
        return False
    return bool(np.var(log_peak - log_dose) < np.var(log_peak) / 4)
