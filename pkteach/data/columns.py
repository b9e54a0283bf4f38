"""Assignment of roles to columns, from the user's options or from conventional names."""

import re
from collections.abc import Sequence

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Column
from pkteach.data.conventions import (
    ACTUAL_TIME_NAMES,
    CONVENTIONS,
    OBEYED,
    has_role,
    normalise_column_name,
    rank_column_name,
    split_column_name,
)
from pkteach.data.remedies import Options, RemediableError, Remedy, format_truncated_list
from pkteach.errors import InputError

REQUIRED_ROLES = ("subject", "time", "value")
ROLE_DESCRIPTIONS = {
    "subject": "subjects",
    "time": "times",
    "value": "concentrations",
    "dose": "doses",
}
DOSE_NAME_PATTERN = r"(?i)(?!time).*(dos|amt|amount|(?<![a-z])mg(?![a-z]|/[dm]?l)).*|a[1a]"
# Every column with one of these roles is read. Other roles use only the preferred column.
FLAG_ROLES = ("mdv", "excluded", "below", "above")
# Names with a conventional prefix. "Dose mg" is a dose, but "Dose group" need not be.
PREFIXED_NAME_PATTERNS = {
    "subject": r"(subject|patient|animal) .*",
    "time": r"time .*",
    "value": r"(conc|concentration) .*",
    "dose": r"(dose|amt|amount)( ([mnuμ]?(g|mol)|mcg|iu|per|kg|m2))+",
    "rate": r"rate( [a-z]+)? (h|hr|min)",
    "duration": r"(dur|duration|tinf) (h|hr|hours|min|minutes)",
}
# A column such as Day or C has a role of its own, but may substitute for a missing column.
SUBSTITUTE_ROLES = {"time": "day", "value": "flag"}
COVARIATE_NAMES = (
    "Sex Gender Race Age* WT WGT* BW *Weight* HT Height* BMI BSA Site Cent* Arm Cohort *Dose*"
)


def match_requested_name(names: Sequence[str], requested_name: str) -> list[str]:
    """Return the ``names`` equal to ``requested_name``, in any case or else once normalised."""
    key = normalise_column_name(requested_name)
    folded_matches = [
        name for name in names if name.casefold() == requested_name.strip().casefold()
    ]
    return folded_matches or [name for name in names if name and normalise_column_name(name) == key]


def match_role_names(column_names: Sequence[str], role: str) -> list[str]:
    """Return the ``column_names`` that are conventional for ``role``, in order of preference."""
    if role in ("time", "duration"):
        column_names = [name for name in column_names if not has_role(name, "unit")]
    prefixed_names = [
        name
        for name in column_names
        if re.fullmatch(PREFIXED_NAME_PATTERNS.get(role, "(?!)"), " ".join(split_column_name(name)))
        and not has_role(name, "unit", "flag")
    ]
    preferred_names = _sort_by_preference(column_names, OBEYED[role].names) or prefixed_names
    return preferred_names or _sort_by_preference(column_names, OBEYED[role].fallbacks)[:1]


def _sort_by_preference(column_names: Sequence[str], name_patterns: str) -> list[str]:
    ranked_names = [(rank_column_name(name, name_patterns), name) for name in column_names]
    return [name for _, name in sorted(pair for pair in ranked_names if pair[0] is not None)]


def find_columns(
    columns: list[Column], options: Options
) -> tuple[dict[str, list[Column]], list[Column]]:
    """Return the columns by role, and the columns that have no role and are not ignored."""
    requested_names = {role: name for role in ROLE_DESCRIPTIONS if (name := getattr(options, role))}
    names = [column.name for column in columns]
    reserved_names = [n for x in requested_names.values() for n in match_requested_name(names, x)]
    reserved_names += [get_column_by_name(columns, n, f"ignore {n!r}").name for n in options.ignore]
    columns_by_role: dict[str, list[Column]] = {}
    for role in OBEYED:
        unassigned_columns = [column for column in columns if column.name not in reserved_names]
        if requested_name := requested_names.get(role):
            candidate_names = match_requested_name(names, requested_name)
        else:
            candidate_names = match_role_names([c.name for c in unassigned_columns], role)
        if duplicate_names := [name for name in candidate_names if names.count(name) > 1]:
            raise InputError(f"two columns are called {duplicate_names[0]}. Rename one of them")
        if candidates := [columns[names.index(name)] for name in candidate_names]:
            if role == "time" and not requested_name:
                candidates = _drop_clock_times(candidates)
            columns_by_role[role] = candidates if role in FLAG_ROLES else candidates[:1]
            reserved_names += [column.name for column in columns_by_role[role]]
            if role in ROLE_DESCRIPTIONS:
                _reject_ambiguous_role(role, candidates, columns_by_role["subject"][0])
        elif role in REQUIRED_ROLES or requested_name:
            target = repr(requested_name) if requested_name else f"of {ROLE_DESCRIPTIONS[role]}"
            remedies = suggest_columns_for_role(role, unassigned_columns, columns_by_role)
            advice = "Give one row for each sample, under a header such as ID, TIME, CONC"
            if role == "subject" and not remedies:
                advice = f"No column identifies the subjects. {advice}"
            error_message = f"found no column {target} among: {format_truncated_list(names, 30)}"
            raise RemediableError(f"{error_message}. {advice}", *remedies)
    return columns_by_role, [column for column in columns if column.name not in reserved_names]


def _drop_clock_times(candidate_time_columns: list[Column]) -> list[Column]:
    """Drop the actual times that are empty or clock times, if the table has other times."""
    return [
        column
        for column in candidate_time_columns
        if rank_column_name(column.name, ACTUAL_TIME_NAMES) is None
        or not (column.is_blank | column.match_text(r".*\d:\d\d.*")).all()
    ] or candidate_time_columns


def suggest_columns_for_role(
    role: str, columns: list[Column], roles: dict[str, list[Column]]
) -> list[Remedy]:
    """Return remedies that assign ``role`` to each of up to four columns whose cells suit it."""
    other_roles = CONVENTIONS.keys() - {role, SUBSTITUTE_ROLES.get(role)}
    candidates = [c for c in columns if not has_role(c.name, *other_roles)]
    if role == "dose":
        candidates = [c for c in candidates if re.fullmatch(DOSE_NAME_PATTERN, c.name)]
    else:
        candidates = [c for c in candidates if rank_column_name(c.name, COVARIATE_NAMES) is None]
    if role == "subject":
        times = [c for c in columns if match_role_names([c.name], "time")]
        times = times or [c for c in candidates if len(c.labels) < c.codes.size]
        candidates = [c for c in candidates if 1 < len(c.labels) <= c.codes.size / 2]
        candidates = [c for c in candidates if any(_is_increasing(time, c, 0) for time in times)]
    elif role == "time":
        candidates = [c for c in candidates if _is_increasing(c, roles["subject"][0], 0.1)]
    elif role == "value":
        candidates = [c for c in candidates if _is_measurement(c, roles["subject"][0])]
    remedy_purpose = f"read the {ROLE_DESCRIPTIONS[role]} from"
    return [Remedy(f"{remedy_purpose} {c.name}", role, [c.name]) for c in candidates[:4]]


def _is_increasing(column: Column, subject_column: Column, tolerance: float) -> bool:
    """Return whether ``column`` increases within subjects, but for a share ``tolerance``."""
    steps = _compute_subject_differences(column.parse_numbers(), subject_column)
    return bool(steps.size and np.mean(steps > 0) > 0.75 and np.mean(steps < 0) <= tolerance)


def _compute_subject_differences(column_values: Array, subject_column: Column) -> Array:
    """Return the differences between each subject's consecutive non-NaN numbers."""
    order = np.argsort(subject_column.codes, kind="stable")
    order = order[~np.isnan(column_values[order])]
    return np.diff(column_values[order])[np.diff(subject_column.codes[order]) == 0]


def _is_measurement(column: Column, subject_column: Column) -> bool:
    """Return whether a column varies often within subjects, and is not a row counter."""
    differences = _compute_subject_differences(column.parse_numbers(), subject_column)
    return bool(np.count_nonzero(differences) > differences.size / 3 and (differences != 1).any())


def get_column_by_name(columns: list[Column], name: str, purpose: str) -> Column:
    """Return the one column that matches ``name``, or raise an error that states ``purpose``."""
    column_names = [column.name for column in columns]
    if len(matching_names := match_requested_name(column_names, name)) != 1:
        formatted_column_names = format_truncated_list(column_names, 30)
        raise InputError(f"to {purpose}, name one of the columns: {formatted_column_names}")
    return columns[column_names.index(matching_names[0])]


def _reject_ambiguous_role(role: str, candidate_columns: list[Column], subject: Column) -> None:
    """Raise if several columns suit ``role`` equally.

    TIME is preferred to TAD, and AMT to DOSE, but DV and CONC have equal priority.
    """
    preferred_column, *others = candidate_columns
    if role == "subject":
        conflicting = [c for c in others if not _is_same_partition(preferred_column.codes, c.codes)]
    elif role == "value":
        numbers = preferred_column.parse_numbers()
        conflicting = [c for c in others if not np.array_equal(numbers, c.parse_numbers(), True)]
        # CP may be a Child-Pugh score, and Obs the row's number.
        if conflicting and _is_measurement(preferred_column, subject):
            conflicting = [column for column in conflicting if _is_measurement(column, subject)]
    else:
        rank = rank_column_name(preferred_column.name, OBEYED[role].names)
        conflicting = [c for c in others if rank_column_name(c.name, OBEYED[role].names) == rank]
    if conflicting:
        ambiguous_column_names = [column.name for column in (preferred_column, *conflicting)]
        raise RemediableError(
            f"the columns {format_truncated_list(ambiguous_column_names)} could each hold the "
            f"{ROLE_DESCRIPTIONS[role]}",
            *(Remedy(f"choose {name}", role, [name]) for name in ambiguous_column_names[:3]),
        )


def _is_same_partition(codes: Array, other_codes: Array) -> bool:
    distinct_pairs = np.unique(codes * codes.size + other_codes)
    return distinct_pairs.size == np.unique(codes).size == np.unique(other_codes).size
