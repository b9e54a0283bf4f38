"""How the dose was given: its route, and the duration of an infusion."""

import re

import numpy as np

from pkteach.array_types import Array
from pkteach.data.conventions import compile_code_pattern
from pkteach.data.rows import Rows
from pkteach.errors import InputError

ROUTE_CODES = {"oral": "Extravascular route", "iv": "Intravenous route"}
TIME_UNIT_PATTERN = r"(?i)[ _(\[/](d|h|m|s)(?:ays?|ours?|rs?|inutes?|ins?|ec\w*|(?<=[dhs]))[)\]]?$"


def read_route(rows: Rows) -> str | None:
    """Return the route that the table or the option states. Raise if they disagree."""
    route = rows.options.route
    for column in rows.find_unused_by_role("route"):
        for stated_route, category in ROUTE_CODES.items():
            states_route = rows.describes_dose & column.match_text(compile_code_pattern(category))
            if states_route.any():
                if route not in (None, stated_route):
                    cell_location = rows.table.format_cell_location(column, states_route)
                    raise InputError(f"{cell_location}, but the route is given as {route}")
                route = stated_route
                rows.assign_role("route", column)
                break
    return route


def resolve_durations(rows: Rows, duration: Array, route: str | None) -> Array:
    """Return the duration of each row's subject's infusion, or 0.

    ``duration`` is each row's own: negative if it is not stated, and NaN for a bolus.
    """
    if rows.options.duration is not None:
        duration = np.full(duration.size, rows.options.duration)
    elif (duration[rows.is_in_use] > 0).any():
        _check_time_units(rows)
    is_on_dose_row = rows.expand_to_subjects(rows.is_dose & ~np.isnan(duration))
    is_stated = np.where(is_on_dose_row, rows.is_dose, rows.is_sample) & ~np.isnan(duration)
    if (is_varying := rows.mask_varying_subjects(duration, is_stated & (duration > 0))).any():
        ids = rows.format_subject_ids(is_varying)
        raise InputError(f"the infusion's rate or duration changes within subject {ids}")
    duration = rows.compute_subject_max(duration, is_stated)
    is_unknown = rows.is_sample & (duration < 0)
    for column in rows.list_columns("route"):
        is_unknown |= rows.describes_dose & np.isnan(duration) & column.match_text("(?i).*inf.*")
    if is_unknown.any():
        note = (
            f"The infusion's duration is unknown for subject {rows.format_subject_ids(is_unknown)}"
            ". Give it in a column DUR, or with --duration (in Python, duration=)."
        )
        if route == "iv" or (duration[rows.is_sample] > 0).any():
            raise InputError(note)
        rows.notes.append(note)  # RATE -1 and -2 also model zero-order absorption
    elif (lengths := duration[rows.is_sample & (duration > 0)]).size:
        span = " to ".join(dict.fromkeys(f"{x:.3g}" for x in (lengths.min(), lengths.max())))
        rows.notes.append(f"Infusions last {span}, and time is measured from their start.")
    return np.where(duration > 0, duration, 0)


def _check_time_units(rows: Rows) -> None:
    """Raise if the heading of the rate or duration has another time unit than the times."""
    time_name = rows.get_column("time").name
    time_unit_match = re.search(TIME_UNIT_PATTERN, f" {time_name}")
    for column in rows.columns_by_role.get("duration") or rows.list_columns("rate"):
        unit = re.search(TIME_UNIT_PATTERN, column.name)
        if unit and unit[1].lower() != (time_unit_match[1].lower() if time_unit_match else "h"):
            raise InputError(f"give {column.name} and {time_name} one time unit, in both headings")
