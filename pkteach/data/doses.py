"""Each subject's single dose, from dose rows or from a column that repeats it."""

import re

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import normalise_case
from pkteach.data.events import AMOUNT_PATTERN, Events, join_infusions
from pkteach.data.filters import build_subject_exclusion_filters, suggest_occasion_filters
from pkteach.data.remedies import RemediableError, Remedy, format_truncated_list
from pkteach.data.rows import Rows
from pkteach.errors import InputError

FIRST_DOSE_REMEDY = Remedy("keep the samples that follow a single dose", "first_dose", [True])


def resolve_single_doses(rows: Rows, events: Events) -> tuple[Array, Array]:
    """Return each row's subject's dose and each row's duration. Keep one dose row per subject."""
    dose_amount, infusion_duration = join_infusions(rows, events)
    is_earliest = rows.is_dose & (rows.time == rows.compute_subject_min(rows.time, rows.is_dose))
    is_first_dose = rows.mask_first_per_subject(is_earliest)
    is_steady_state = events.is_steady_state
    if is_first_dose.any():
        is_steady_state = rows.expand_to_subjects(is_earliest & is_steady_state)
    is_after_end, single_dose_end_times = _find_single_dose_end(rows, events, is_first_dose)
    if rows.options.first_dose:
        rows.exclude_samples("later_doses", is_steady_state | is_after_end)
    _reject_steady_state(rows, is_steady_state & rows.is_sample)
    _reject_repeated_doses(rows, is_after_end & rows.is_sample, single_dose_end_times, events)
    rows.is_dose = is_first_dose & rows.expand_to_subjects(rows.is_sample)
    # The amount on a later row of an infusion is only a part of the dose.
    has_infusion_dose = rows.expand_to_subjects(rows.is_dose & (infusion_duration > 0))
    has_amount = (rows.is_dose | (rows.is_sample & ~has_infusion_dose)) & (dose_amount > 0)
    if has_amount.any():
        _reject_inconsistent_amounts(rows, dose_amount, has_amount)
    return rows.compute_subject_max(dose_amount, has_amount), infusion_duration


def _reject_inconsistent_amounts(rows: Rows, amount: Array, has_amount: Array) -> None:
    column = rows.get_column("dose" if "dose" in rows.columns_by_role else "value")
    if (is_varying := rows.mask_varying_subjects(amount, has_amount)).any():
        raise RemediableError(
            f"the dose changes within subject {rows.format_subject_ids(is_varying)}, and the "
            "model is for a single dose",
            suggest_occasion_filters(rows),
        )
    texts = column.count_labels(has_amount & column.match_text(AMOUNT_PATTERN))
    units = sorted({normalise_case(re.sub(AMOUNT_PATTERN, r"\2", text, count=1)) for text in texts})
    if len(units) > 1:
        raise InputError(f"{column.name} has the units {format_truncated_list(units)}. Use one")


def _find_single_dose_end(rows: Rows, events: Events, is_first_dose: Array) -> tuple[Array, Array]:
    """Return the mask of rows after a second dose or a reset, and the time of that event."""
    is_start_candidate = is_first_dose if is_first_dose.any() else rows.is_sample
    is_later = rows.time > rows.compute_subject_min(rows.time, is_start_candidate)
    is_second_dose = rows.is_dose & ~is_first_dose
    is_event = is_second_dose | events.is_reset
    is_after_end = np.zeros(is_event.size, dtype=bool)
    if is_event.any():
        # Row order gives the sequence only where sorted times restart at an event, and go on.
        is_decrease = rows.mask_time_decreases(rows.is_in_use | is_event)
        is_restart = is_decrease & ~is_later & ~rows.expand_to_subjects(is_decrease & ~is_event)
        is_restart &= rows.row_index < rows.compute_subject_max(rows.row_index, rows.is_sample)
        is_after_end = rows.row_index >= rows.compute_subject_min(rows.row_index, is_restart)
    is_ending_event = (is_second_dose | (events.is_reset & is_later)) & ~is_after_end
    end_times = rows.compute_subject_min(rows.time, is_ending_event)
    is_at_end_time = rows.time == end_times
    end_row_index = rows.compute_subject_min(rows.row_index, is_ending_event & is_at_end_time)
    is_after_end |= is_at_end_time & (rows.row_index > end_row_index)
    next_dose_times = rows.compute_subject_min(rows.time + events.time_to_next_dose, is_first_dose)
    end_times = np.fmin(end_times, next_dose_times)
    return is_after_end | (rows.time > end_times), end_times


def _reject_steady_state(rows: Rows, mask: Array) -> None:
    if mask.any():
        names = ", ".join(column.name for column in rows.list_columns("steady", "addl", "evid"))
        raise RemediableError(
            f"subject {rows.format_subject_ids(mask)} is at steady state (see {names}), and the "
            "model is for a single dose",
            Remedy("leave them out", "filter", build_subject_exclusion_filters(rows, mask)),
            FIRST_DOSE_REMEDY,
        )


def _reject_repeated_doses(rows: Rows, mask: Array, end_times: Array, events: Events) -> None:
    if not mask.any():
        return
    end_time = np.nan_to_num(end_times[mask], nan=np.inf).min()
    time_filters = [f"{rows.get_column('time').name}{sign}{end_time:.12g}" for sign in ("<=", "<")]
    has_reset = (events.is_reset & rows.expand_to_subjects(mask)).any()
    problem = "samples after a reset" if has_reset else "repeated doses"
    raise RemediableError(
        f"subject {rows.format_subject_ids(mask)} has {problem}, and the model is for a single "
        "dose",
        suggest_occasion_filters(rows),
        Remedy("end the study before that", "filter", time_filters if end_time < np.inf else []),
        FIRST_DOSE_REMEDY,
    )


def shift_times_to_dose(rows: Rows, amount: Array) -> Array:
    """Shift times to start at each subject's dose, and return each row's dose.

    Subjects without a dose get ``assume_dose`` if it is set, and are otherwise excluded.
    """
    assumed_dose, has_dose_rows = rows.options.assume_dose, rows.is_dose.any()
    dose_time = np.where(has_dose_rows, rows.compute_subject_min(rows.time, rows.is_dose), 0)
    known_amounts = amount[rows.is_sample & (amount > 0)]
    has_no_amount = np.isnan(amount) & (known_amounts.size > 0)
    has_no_dose = rows.is_sample & (np.isnan(dose_time) | has_no_amount)
    ids = rows.format_subject_ids(has_no_dose)
    if assumed_dose is not None:
        dose_time, amount = np.nan_to_num(dose_time), np.nan_to_num(amount, nan=assumed_dose)
        if has_no_dose.any():
            rows.notes.append(f"Assumed a dose of {assumed_dose:g} at time 0 for subject {ids}.")
    elif not known_amounts.size:
        time_clause = "" if has_dose_rows else ", and given at time 0"
        rows.notes.append(f"No dose is recorded: all are taken to be equal{time_clause}.")
    if assumed_dose is None and has_no_dose.any():
        rows.notes.append(
            f"Subject {ids} has no dose row or amount, and is left out. Add the dose to the table, "
            "or give its amount, at time 0, with --assume-dose (in Python, assume_dose=)."
        )
        rows.exclude_samples("no_dose", has_no_dose)
    if (max_dose_time := np.abs(dose_time[rows.is_sample]).max(initial=0)) > 0:
        # Subtraction leaves rounding errors that would make equal times differ.
        rows.time = (rows.time - dose_time).round(12 - int(np.log10(max_dose_time)))
        rows.notes.append("Time is measured from each subject's dose.")
    return amount
