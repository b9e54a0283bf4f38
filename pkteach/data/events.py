"""Rows that record an event: doses, infusions, resets and steady state."""

import re
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Column, parse_first_number
from pkteach.data.columns import DOSE_NAME_PATTERN
from pkteach.data.remedies import RemediableError, Remedy
from pkteach.data.rows import Rows
from pkteach.errors import InputError

# One amount with its unit, in any text. "1,500 mg" and "1 500 mg" are ambiguous.
DOSE_UNIT_PATTERN = r"(?:[mnuµμ]?(?:g|mol)|mcg|iu)(?:/kg|/m2)?"
AMOUNT_PATTERN = (
    rf"(?i)(?!(?:.*?\d ?{DOSE_UNIT_PATTERN}\b){{2}})(?:(?:.* )?(?!\d+ )\S+ )?"
    rf"(?![1-9]\d{{0,2}},\d{{3}})((?:\d*[.,])?\d+) ?({DOSE_UNIT_PATTERN})(?: .*)?"
)
EVID_BY_NAME = {"obs": 0, "observation": 0, "dose": 1, "other": 2, "reset": 3}
# rxode2's EVID 10101 is 1|01|01: the input type, the compartment and the dose type.
RATE_INPUTS = (1, 2)
AMOUNT_CHANGE_INPUTS = (4, 5)
INFUSION_END_INPUTS = (6, 7)
MODELLED_INPUTS = (8, 9)
SINGLE_DOSE_TYPES = (1, 50)
STEADY_STATE_TYPES = (8, 9, 10, 11, 19, 20, 21, 40)
INPUT_CHANGE_TYPES = (2, 30)  # a rate is adjusted, or a compartment is switched off
SWITCH_ON_TYPE = 60
DOSING_TEXT_PATTERN = (
    r"(?i)(?!.*(pre|post|after|before)).*\b(dos(e|ed|ing)|bolus|infus|inject|admin).*"
)


class Events(NamedTuple):
    """The dosing information of each row."""

    amount: Array  #: NaN if the row gives none
    duration: Array  #: of an infusion: negative if it is not stated, and NaN for a bolus
    time_to_next_dose: Array  #: the time from this dose to the next that it implies, or NaN
    is_steady_state: Array  #: whether the row is at steady state
    is_reset: Array  #: whether the row resets the compartments, or sets an amount in one
    is_rate: Array  #: whether the amount is a rate that starts or stops, as under EVID 10101


def read_events(rows: Rows) -> Events:
    """Mark the dose rows, exclude event-only rows from the samples, and return the events."""
    evid, amount = _read_evids_and_amounts(rows)
    dose_types = (*SINGLE_DOSE_TYPES, *STEADY_STATE_TYPES)
    known_dose_types = (*dose_types, *INPUT_CHANGE_TYPES, SWITCH_ON_TYPE)
    is_packed_evid = (evid > 100) & np.isin(evid % 100, known_dose_types)
    input_type, dose_type = np.where(is_packed_evid, [evid // 10_000 % 10, evid % 100], -1)
    is_reset = np.isin(evid, (3, 5, 6)) | np.isin(input_type, AMOUNT_CHANGE_INPUTS)
    is_reset |= np.isin(dose_type, INPUT_CHANGE_TYPES)
    is_packed_dose = np.isin(dose_type, dose_types) & ~np.isin(input_type, INFUSION_END_INPUTS)
    is_explicit_dose = np.isin(evid, (1, 4, 7)) | (is_packed_dose & ~is_reset)
    is_reset |= rows.parse_flags("reset") != 0
    # NONMEM users often give a sample below quantification EVID 2, to leave it out of the fit.
    is_other_event = is_packed_evid | np.isin(evid, (3, 5, 6, 9)) | (is_reset & ~rows.is_measured)
    is_other_event = ~is_explicit_dose & (is_other_event | (evid == 2) & (rows.censoring_code <= 0))
    for column in rows.list_columns("evid"):
        is_unknown = ~(is_explicit_dose | is_other_event | np.isnan(evid) | np.isin(evid, (0, 2)))
        rows.invalid_cells.append(("evid", column, is_unknown))
    dosing_interval, additional_dose_count = rows.parse_flags("interval"), rows.parse_flags("addl")
    events = Events(
        amount=amount,
        duration=np.where(np.isin(input_type, MODELLED_INPUTS), -1, _read_durations(rows, amount)),
        time_to_next_dose=np.where(additional_dose_count > 0, dosing_interval, np.nan),
        is_steady_state=_read_steady_state_flags(rows, dosing_interval)
        | (additional_dose_count < 0)
        | np.isin(dose_type, STEADY_STATE_TYPES),
        is_reset=is_reset & rows.is_sample,
        is_rate=np.isin(input_type, RATE_INPUTS),
    )
    # Without EVID, one row may give a dose and a sample, as Monolix allows.
    is_observation = rows.is_sample & rows.is_measured & ~is_explicit_dose & ~is_other_event
    has_value = is_observation & (np.nan_to_num(rows.value) != 0)
    is_reference = has_value if has_value.any() else is_observation  # all may be censored
    marks_dose = (np.abs(amount) > 0) & (not _is_dose_a_covariate(rows, amount > 0, is_reference))
    is_implied_dose = marks_dose & np.isnan(evid)
    is_placebo = (amount == 0) & ~events.is_steady_state & (amount > 0).any()
    rows.is_dose = rows.is_sample & (is_explicit_dose | is_implied_dose) & ~is_placebo
    rows.exclude_samples("dose_rows", is_explicit_dose | (is_implied_dose & ~has_value))
    if rows.has_name("dose", "AMT Amount"):
        is_ignored_dose = rows.is_sample & marks_dose & np.isin(evid, (0, 2))
        _reject_unread_dosing(rows, rows.get_column("dose"), is_ignored_dose)
    rows.exclude_samples("other_events", is_other_event)
    return events


def _read_evids_and_amounts(rows: Rows) -> tuple[Array, Array]:
    amount = rows.parse_numbers("dose", parse_amount)
    evid = rows.parse_numbers("evid", lambda text: EVID_BY_NAME.get(text.lower(), np.nan))
    if "evid" not in rows.columns_by_role:
        # ADPC has no EVID: a dose is an endpoint of its own, with the amount as its value.
        for column in rows.find_unused_by_role("endpoint"):
            evid[column.match_text("(?i)dos(e|ing)")] = 1
        amount = np.where((evid == 1) & np.isnan(amount), rows.value, amount)
        for column in rows.find_unused_by_name("Event* *Type Record* Activity"):
            evid[column.match_text("(?i)dos(e|ing)") & ~(rows.value > 0)] = 1
    return evid, amount


def check_rows_without_value(rows: Rows) -> None:
    """Raise if a row that would count as a missing sample describes dosing, as no sample does."""
    has_no_value = rows.is_sample & ~rows.is_dose & ~rows.is_measured
    if not has_no_value.any():
        return
    dosing_columns = rows.list_columns("rate", "duration", "addl", "steady", "interval")
    for column in (*dosing_columns, *rows.unused_columns):
        if column in dosing_columns or re.fullmatch(DOSE_NAME_PATTERN, column.name):
            is_dosing = np.nan_to_num(column.parse_numbers(parse_amount)) != 0
        elif re.search(r"(?i)[a-z]{2}", " ".join(map(str, column.cells[has_no_value]))):
            is_dosing = column.match_text(DOSING_TEXT_PATTERN) | column.match_text(AMOUNT_PATTERN)
        else:
            continue
        if not (is_dosing & rows.is_sample & rows.is_measured).any():
            _reject_unread_dosing(rows, column, is_dosing & has_no_value)


def _reject_unread_dosing(rows: Rows, column: Column, mask: Array) -> None:
    if mask.any():
        can_be_dose = "dose" not in rows.columns_by_role and column in rows.unused_columns
        raise RemediableError(
            f"{rows.table.format_cell_location(column, mask)}, which describes dosing, but that "
            "is not a dose row. Give a dose its amount in AMT, with EVID 1; or empty the cell",
            Remedy("read it as the dose", "dose", [column.name] if can_be_dose else []),
        )


def _read_durations(rows: Rows, amount: Array) -> Array:
    rate, duration = rows.parse_numbers("rate"), rows.parse_numbers("duration")
    from_rate = np.where((rate < 0) | (duration < 0), -1, amount / np.where(rate > 0, rate, np.nan))
    from_rate[(rate > 0) & ~(amount > 0)] = -1
    return np.where(duration > 0, duration, from_rate)


def _read_steady_state_flags(rows: Rows, dosing_interval: Array) -> Array:
    """Return the mask of rows whose SS marks steady state.

    Some tables fill SS with a placeholder such as 99, which is ignored if the interval is 0.
    """
    steady_state_flag = rows.parse_flags("steady")
    has_no_interval = (dosing_interval == 0) & ("interval" in rows.columns_by_role)
    return np.isin(steady_state_flag, (1, 2, 3)) | ((steady_state_flag != 0) & ~has_no_interval)


def parse_amount(text: str) -> float:
    """Return the amount in text such as ``100 mg`` or ``Placebo``, or NaN."""
    if match := re.fullmatch(AMOUNT_PATTERN, text):
        return parse_first_number(match[1])
    return 0 if text.lower() == "placebo" else np.nan


def _is_dose_a_covariate(rows: Rows, has_amount: Array, has_value: Array) -> bool:
    """Return whether the dose column describes subjects rather than marking dose events.

    AMT does if every sample repeats it. Another column does if most samples repeat it, and either
    kind may instead give it on one sample of each subject.
    """
    if not (has_amount & has_value).any():
        return False
    fraction_with_amount = has_amount[has_value & rows.expand_to_subjects(has_amount)].mean()
    is_single = not rows.mask_varying_subjects(rows.get_column("time").codes, has_amount).any()
    if rows.has_name("dose", "AMT Amount A1 Aa"):
        return bool(has_amount[has_value].all()) or (is_single and "evid" in rows.columns_by_role)
    return bool(fraction_with_amount > 0.75) or is_single


def join_infusions(rows: Rows, events: Events) -> tuple[Array, Array]:
    """Merge each multi-row infusion into one dose. Return the amounts and the durations."""
    amount, duration = _merge_rate_pairs(rows, events)
    if (is_negative := rows.is_dose & (amount < 0) & ~events.is_steady_state).any():
        cell_location = rows.table.format_cell_location(rows.get_column("dose"), is_negative)
        raise InputError(f"{cell_location}, a negative dose")
    earlier, later_rows = rows.find_consecutive_pairs(rows.is_dose & (duration > 0), rows.time)
    # The tolerances allow for amounts that were rounded.
    is_joined = np.isclose(rows.time[later_rows] - rows.time[earlier], duration[earlier], rtol=0.05)
    infusion_rate = amount / np.where(duration > 0, duration, np.nan)
    is_joined &= np.isclose(infusion_rate[later_rows], infusion_rate[earlier], rtol=0.05)
    for earlier_index, later_index in np.c_[earlier, later_rows][is_joined][::-1]:
        amount[earlier_index] += amount[later_index]
        duration[earlier_index] += duration[later_index]
    rows.is_dose = rows.is_dose & ~rows.build_mask(later_rows[is_joined])
    return amount, duration


def _merge_rate_pairs(rows: Rows, events: Events) -> tuple[Array, Array]:
    """Return amounts and durations after merging each rate's start and stop rows into one dose."""
    amount, duration = events.amount.copy(), events.duration.copy()
    is_rate_row = rows.is_dose & events.is_rate & ~events.is_steady_state
    start_row_indices, stops = rows.find_consecutive_pairs(is_rate_row, rows.time, amount)
    is_paired = (amount[start_row_indices] > 0) & (amount[stops] == -amount[start_row_indices])
    start_row_indices, stops = start_row_indices[is_paired], stops[is_paired]
    if (is_unpaired := is_rate_row & ~rows.build_mask(np.r_[start_row_indices, stops])).any():
        raise InputError(
            f"{rows.table.format_cell_location(rows.get_column('evid'), is_unpaired)}, an "
            "infusion whose amount is its rate. It needs a row that starts it, and one with "
            "minus that rate to stop it"
        )
    duration[start_row_indices] = rows.time[stops] - rows.time[start_row_indices]
    amount[start_row_indices] *= duration[start_row_indices]
    rows.is_dose = rows.is_dose & ~rows.build_mask(stops)
    return amount, duration
