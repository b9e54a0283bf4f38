"""Times: plain numbers, durations, and times of day with their dates."""

import re
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Column, parse_first_number
from pkteach.data.conventions import normalise_column_name
from pkteach.data.filters import suggest_occasion_filters
from pkteach.data.remedies import RemediableError, Remedy
from pkteach.data.rows import Rows

CLOCK_PATTERN = r"\d+:[0-5]\d(:[0-5]\d(\.\d+)?)?"
TIMESTAMP_PATTERN = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d.*"
DURATION_PART_PATTERN = r"(\d*[.,]?\d+) ?(d|h|m|s)(?:ays?|ours?|rs?|inutes?|ins?|econds?|ecs?)?"
DURATION_PATTERN = rf"(?i)-?(PT?)?({DURATION_PART_PATTERN}[T ]?)+(post[- ]?dose)?"
HOURS_PER_UNIT = {"d": 24, "h": 1, "m": 1 / 60, "s": 1 / 3600}
DATE_ORDERS = {"date": "mdy", "dat1": "dmy", "dat2": "ymd", "dat3": "ydm"}
UNAMBIGUOUS_DATE_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y")


def read_times(rows: Rows) -> None:
    """Parse each row's time. Times of day become hours since the subject's first dose."""
    column = rows.get_column("time")
    rows.time = rows.parse_numbers("time", _parse_hours)
    rows.invalid_cells.append(("time", column, rows.is_dose & np.isinf(rows.time)))
    has_time = rows.is_in_use & np.isfinite(rows.time)
    is_clock_time = has_time & column.match_text(CLOCK_PATTERN)
    is_timestamp = has_time & column.match_text(TIMESTAMP_PATTERN)
    has_unit = has_time & column.match_text(DURATION_PATTERN)
    if has_unit.any() and (has_time & ~column.match_text() & (rows.time != 0)).any():
        cell_location = rows.table.format_cell_location(column, has_unit)
        raise RemediableError(f"{cell_location}, but other times have no unit")
    _reject_ordinal_times(rows, has_time)
    can_be_time_of_day = is_clock_time.any() or rows.has_name("time", "TIME")
    has_dates = is_timestamp.any() or (can_be_time_of_day and _add_dates(rows, has_time))
    if not (has_dates or is_clock_time.any()):
        return
    remedy = Remedy("use other times", "time", [c.name for c in rows.find_unused_by_role("time")])
    if not rows.is_dose.any():
        raise RemediableError(
            f"{rows.table.format_cell_location(column, is_clock_time | is_timestamp)}, a clock "
            "time, and no dose row says when the dose was. Add dose rows, or give the time since "
            "the dose as a number",
            remedy,
        )
    is_decrease = rows.mask_time_decreases(rows.is_sample & rows.is_measured & has_time)
    if not has_dates and is_decrease.any():
        raise RemediableError(
            f"{rows.table.format_cell_location(column, is_decrease)}, which is earlier than the "
            "sample above it. If a day has passed, add a column DATE",
            remedy,
            suggest_occasion_filters(rows),
        )
    dose_time = np.nan_to_num(rows.compute_subject_min(rows.time, rows.is_dose))
    rows.time = (rows.time - dose_time).round(6)  # to milliseconds, so equal times stay equal
    rows.notes.append("Clock times are read as hours since each subject's dose.")


def _parse_hours(text: str) -> float:
    if re.fullmatch("(?i)pre[- ]?dose", text):
        return -np.inf
    if re.fullmatch(CLOCK_PATTERN, text):
        return sum(float(clock_field) / 60**i for i, clock_field in enumerate(text.split(":")))
    if re.fullmatch(DURATION_PATTERN, text):
        parts = re.findall(DURATION_PART_PATTERN, text.lower())
        hours = sum(parse_first_number(number) * HOURS_PER_UNIT[unit] for number, unit in parts)
        return -hours if text.startswith("-") else hours
    if re.fullmatch(TIMESTAMP_PATTERN, text):
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(text)
            return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp() / 3600
    return np.nan


def _reject_ordinal_times(rows: Rows, has_time: Array) -> None:
    """Raise if PCTPTNUM holds ordinals: SDTM requires only that it sorts the time points."""
    column_name = rows.get_column("time").name
    if not rows.has_name("time", "PCTPTNUM") or rows.options.time is not None:
        return
    label_columns = rows.find_unused_by_name("PCTPT")
    label_hours = np.full(has_time.size, np.nan)
    for column in label_columns[:1]:
        label_hours = column.parse_numbers(_parse_hours)
    if (is_known := has_time & np.isfinite(label_hours)).any():
        is_ordinal = not np.allclose(label_hours[is_known], rows.time[is_known], atol=0.02)
    else:
        is_ordinal = bool((np.diff(np.unique(rows.time[has_time])) == 1).all())
    if is_ordinal:
        raise RemediableError(
            f"the column {column_name} seems to number the time points, not to give their times",
            Remedy("read the times from their names", "time", [c.name for c in label_columns]),
            Remedy("take the numbers as times", "time", [column_name]),
        )


def _add_dates(rows: Rows, has_time: Array) -> bool:
    """Add 24 hours per day if the times are times of day, and return whether they are."""
    date_columns = rows.find_unused_by_role("date")
    if rows.time[rows.is_dose].any():
        date_columns += rows.find_unused_by_name("Day Study_day")
    date_columns = [c for c in date_columns if rows.mask_varying_subjects(c.codes, has_time).any()]
    if not date_columns or rows.time[has_time].max() >= 24:
        return False
    column, time_name = date_columns[0], rows.get_column("time").name
    ignore_remedy = Remedy(f"read {time_name} as the time since the dose", "ignore", [column.name])
    day_numbers = _parse_date_column(rows, column, has_time, ignore_remedy)
    # The times may already advance with the dates, in days or in hours.
    if rows.compute_subject_range(day_numbers - rows.time, has_time).max() < 1:
        return False
    is_in_hours = rows.compute_subject_range(day_numbers - rows.time / 24, has_time).max() < 1
    if not rows.is_dose.any() or (is_in_hours and not rows.time[rows.is_dose].any()):
        raise RemediableError(
            f"with a column {column.name}, {time_name} may be the time of day. If it is, "
            "give each subject a dose row at the dose's time of day",
            suggest_occasion_filters(rows),
            ignore_remedy,
        )
    rows.time = rows.time + 24 * day_numbers
    rows.assign_role("date", column)
    return True


def _parse_date_column(rows: Rows, column: Column, has_time: Array, ignore_remedy: Remedy) -> Array:
    """Return each row's date as a day number."""

    def parse_dates(field_order: str) -> Array:
        day_numbers = np.array([_parse_day_number(text, field_order) for text in column.labels])
        return np.asarray(day_numbers[column.codes])

    name = normalise_column_name(column.name)
    days = parse_dates(DATE_ORDERS.get(name, "ymd"))
    # Outside NONMEM, much of the world puts the day first.
    if name == "date" and not np.isnan((dmy_days := parse_dates("dmy"))[has_time]).any():
        if np.isnan(days[has_time]).any():
            return dmy_days
        dmy_span, total_days = (
            rows.compute_subject_range(x, has_time).sum() for x in (dmy_days, days)
        )
        if dmy_span < total_days:
            raise RemediableError(
                f"{rows.table.format_cell_location(column, has_time & (days != dmy_days))}, "
                "which may have the day or the month first. Write dates as 2024-03-01, or call "
                "the column DAT1 if the day is first"
            )
    if (is_invalid := has_time & np.isnan(days)).any():
        cell_location = rows.table.format_cell_location(column, is_invalid)
        raise RemediableError(f"{cell_location}, which is not a date", ignore_remedy)
    return days


def _parse_day_number(text: str, field_order: str) -> float:
    if re.fullmatch(r"-?\d{1,6}", text):
        return float(text)
    text = re.sub(r"\W+", "-", re.sub(r"[T ]00:00(:00)?$", "", text))
    short_format = "-".join(f"%{field_letter}" for field_letter in field_order)
    for date_format in (short_format.replace("y", "Y"), short_format, *UNAMBIGUOUS_DATE_FORMATS):
        with suppress(ValueError):
            return datetime.strptime(text, date_format).toordinal()
    return np.nan
