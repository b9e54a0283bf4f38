"""Conversion of a user's table to a dataset, with every row and column accounted for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pkteach.array_types import Array
from pkteach.data import (
    administration,
    censoring,
    doses,
    events,
    exclusions,
    mixtures,
    subjects,
    times,
    unread_doses,
    validation,
    values,
)
from pkteach.data.cells import Cells
from pkteach.data.columns import REQUIRED_ROLES, match_requested_name, match_role_names
from pkteach.data.filters import apply_filters
from pkteach.data.remedies import Options, read_or_suggest_remedies
from pkteach.data.rows import Rows
from pkteach.data.scale import check_scale
from pkteach.errors import InputError, validate_choice, validate_positive, validate_scalar
from pkteach.model.dataset import Dataset

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FileData(Dataset):
    """A dataset that records how it was read from a table.

    Attributes:
        columns: the column that played each role.
        unused_columns: the table's other columns, less those that a filter tested.
        set_aside: the number of rows that are not samples, by cause.
        limit_source: where the limits of the censored samples came from: ``"file"``,
            ``"option"``, or ``"lowest value"`` if any is the lowest quantified value.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    unused_columns: tuple[str, ...] = ()
    set_aside: Mapping[str, int] = field(default_factory=dict)
    limit_source: str | None = None

    @property
    def below_quantification(self) -> int:
        """The number of censored samples."""
        return int(self.censored.sum())

    @property
    def limits(self) -> list[float]:
        """The distinct limits of the censored samples, as concentrations in the table's unit."""
        return values.convert_to_concentrations(np.unique(self.y[self.censored]))

    def to_record(self) -> dict[str, Any]:
        """Return the fields and properties above as a JSON-serialisable dictionary."""
        field_names = ("columns", "unused_columns", "set_aside", "below_quantification")
        return {name: getattr(self, name) for name in (*field_names, "limits", "limit_source")}


def read_data(
    source: "str | Path | pd.DataFrame",
    *,
    subject: str | None = None,
    time: str | None = None,
    value: str | None = None,
    dose: str | None = None,
    log: bool | None = None,
    lloq: float | None = None,
    filter: str | Sequence[str] = (),
    ignore: str | Sequence[str] = (),
    first_dose: bool = False,
    reused_ids: bool | None = None,
    route: str | None = None,
    duration: float | None = None,
    assume_dose: float | None = None,
    sheet: str | None = None,
) -> FileData:
    """Read a single-dose study that has a row for each sample, or a column for each time.

    The conventions of NONMEM, nlmixr2, Monolix, Phoenix, Pmetrics and CDISC are obeyed or refused
    by name: :ref:`ch-file-formats` lists them.

    Args:
        source: a CSV, TSV, space-aligned or .xlsx file, or a DataFrame, of at most
            5,000,000 rows and 500 MB.
        subject: the column of subjects, if it has none of the usual names.
        time: the column of times, in any one unit. They are measured from the dose row, if any.
        value: the column of concentrations, in any one unit.
        dose: the column of doses, in any one unit.
        log: whether the values are natural logs of concentrations. By default they are taken as
            concentrations, but refused if they look like logs.
        lloq: the lower limit of quantification, as a concentration in the table's unit. Values
            under it are censored. It replaces a column of limits.
        filter: conditions that samples must all meet, such as ``"dvid=1"``, ``"id!=3,7"``
            or ``"time>=24"``.
        ignore: columns that mean nothing here, whatever their names or cells suggest.
        first_dose: set aside the samples that follow a subject's second dose or a reset, and
            those at steady state. By default they are refused.
        reused_ids: whether an ID that comes back in a new block of rows, and starts its times
            again, is a new subject. By default that needs a complete profile with its own dose.
        route: ``"oral"`` (any extravascular route) or ``"iv"``, if the table does not say. It
            constrains the curve. Samples at the time of the dose are kept only after a bolus.
        duration: the duration of every subject's infusion, in the unit of the times. It replaces
            the table's rates and durations.
        assume_dose: the dose, at time 0, of each subject for whom the table has none.
        sheet: the sheet of a workbook, if several hold a study.

    Returns:
        The samples, with those below quantification marked as ``censored``. Its ``notes`` count
        the rows that were set aside, by cause, and name the columns that were not used.

    Raises:
        InputError: if the table is ambiguous, or outside the model. Any filter or option that the
            message spells out has been tried on this table, and gives a dataset.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.read_data(pk.data.path("warfarin"), filter=["dvid=cp", "time>=24"])
        >>> data.n_observations, data.set_aside["dose_rows"], data.unused_columns
        (188, 32, ('wt', 'age', 'sex'))
    """
    # Only a user's table needs pandas: the bundled studies load without it.
    from pkteach.data.table import read_cells
    from pkteach.data.wide import melt_time_columns

    for name, flag in {"log": log, "first_dose": first_dose, "reused_ids": reused_ids}.items():
        if flag not in (True, False, None):  # "no" would count as true
            raise InputError(f"{name} must be True or False; got {flag!r}")
    # A DataFrame's columns may be numbered.
    names = {"subject": subject, "time": time, "value": value, "dose": dose}
    keywords: dict[str, Any] = {role: str(name) for role, name in names.items() if name is not None}
    for name, number in {"lloq": lloq, "duration": duration, "assume_dose": assume_dose}.items():
        if number is not None:
            keywords[name] = validate_scalar(name, number, validate_positive)
    options = Options(
        log=log,
        filter=convert_to_string_tuple("filter", filter),
        ignore=convert_to_string_tuple("ignore", ignore),
        first_dose=first_dose,
        reused_ids=reused_ids,
        route=None if route is None else validate_choice("the route", route, ("oral", "iv")),
        **keywords,
    )

    def count_required_columns(cells: list[str]) -> int:
        named = [match_requested_name(cells, keywords[r]) for r in REQUIRED_ROLES if r in keywords]
        usual = [match_role_names(cells, role) for role in REQUIRED_ROLES if role not in keywords]
        return sum(map(bool, named + usual))

    table = read_cells(source, count_required_columns, sheet)
    return read_study(melt_time_columns(table, options), options)


def convert_to_string_tuple(name: str, strings: str | Sequence[str]) -> tuple[str, ...]:
    """Convert an option that takes one string or a sequence of strings to a tuple."""
    strings = [strings] if isinstance(strings, str) else strings
    if not isinstance(strings, Sequence) or not all(isinstance(text, str) for text in strings):
        raise InputError(f"{name} must be a string or a sequence of strings; got {strings!r}")
    return tuple(strings)


def read_study(table: Cells, options: Options) -> FileData:
    """Convert ``table`` to a dataset. An error suggests the options that resolve it."""
    return read_or_suggest_remedies(lambda x: _run_reading_steps(table, x, x != options), options)


def _run_reading_steps(table: Cells, options: Options, is_remedy_trial: bool) -> FileData:
    rows = Rows(table, options)
    exclusions.exclude_marked_rows(rows)
    values.read_values(rows)
    dose_events = events.read_events(rows)
    # How to read the times depends on the rows that are kept, so filters on time come last.
    apply_filters(rows, on_time=False)
    times.read_times(rows)
    apply_filters(rows, on_time=True)
    mixtures.reject_mixed_samples(rows)
    validation.reject_invalid_cells(rows)
    events.check_rows_without_value(rows)
    exclusions.exclude_unmeasured_rows(rows)
    validation.reject_missing_ids_and_times(rows)
    exclusions.exclude_duplicate_rows(rows)
    subjects.separate_reused_ids(rows, dose_events.amount)
    dose_amount, infusion_duration = doses.resolve_single_doses(rows, dose_events)
    mixtures.reject_multiple_occasions(rows)
    mixtures.reject_unknown_mixtures(rows)
    mixtures.reject_mixed_doses(rows)
    unread_doses.check_dose_times(rows)
    dose_amount = doses.shift_times_to_dose(rows, dose_amount)
    route = administration.read_route(rows)
    infusion_duration = administration.resolve_durations(rows, infusion_duration, route)
    y = values.compute_log_concentrations(rows)
    check_scale(rows, dose_amount)
    exclusions.exclude_predose_samples(rows, y, route, infusion_duration)
    _reject_insufficient_data(rows, y)
    validation.reject_text_subject_ids(rows)
    _check_multiple_times_per_subject(rows, is_remedy_trial)
    censoring.check_censoring_marks(rows, y)
    if np.isnan(dose_amount[rows.is_sample]).all():
        unread_doses.check_dose_amounts(rows, y)
    return _build_dataset(rows, y, dose_amount, infusion_duration, route)


def _reject_insufficient_data(rows: Rows, y: Array) -> None:
    name = rows.get_column("value").name
    if not rows.is_sample.any():
        raise InputError(f"there is no usable value in {name}. {rows.format_exclusion_counts()}")
    if np.isinf(y[rows.is_sample]).all():
        raise InputError(f"every value in {name} is below quantification")
    if len(rows.list_subject_ids(rows.is_sample)) < 2:
        raise InputError("there is only one subject, and variation between subjects needs several")


def _check_multiple_times_per_subject(rows: Rows, is_remedy_trial: bool) -> None:
    """Add a note if each subject has a single sample time, or raise if ``is_remedy_trial``.

    Such data can be fitted with a known r², but more often the subject column is wrong.
    """
    if rows.mask_varying_subjects(rows.time, rows.is_sample).any():
        return
    problem = "one sample time per subject"
    if is_remedy_trial:
        raise InputError(f"that leaves {problem}, which can be fitted only with a known r²")
    rows.notes.append(
        f"There is {problem}. Check that {rows.get_column('subject').name} names the subjects."
    )


def _build_dataset(
    rows: Rows, y: Array, dose_amount: Array, duration: Array, route: str | None
) -> FileData:
    is_sample = rows.is_sample
    log_limits, limit_source = censoring.resolve_log_limits(rows, y)
    is_censored, y = np.isinf(y), np.where(np.isinf(y), log_limits, y)
    order = np.flatnonzero(is_sample)[np.argsort(y[is_sample])]  # replicates ignore the row order
    dose = None if np.isnan(dose_amount[is_sample]).any() else dose_amount[order]
    if dose is not None and np.ptp(dose) > 0:
        rows.notes.append("Doses differ: concentration is taken to be proportional to dose.")
    roles = rows.columns_by_role
    columns = {role: " and ".join(column.name for column in roles[role]) for role in roles}
    used_columns = [*rows.filtered_columns, *rows.list_columns(*roles)]
    unused_names = tuple(column.name for column in rows.table.columns if column not in used_columns)
    if unused_names:
        rows.notes.insert(0, f"Columns not used: {', '.join(unused_names)}.")
    role_summary = ", ".join(f"{role} = {column_name}" for role, column_name in columns.items())
    scale_description = "natural logs" if rows.options.log else "concentrations"
    row_count = is_sample.sum() + sum(rows.exclusion_counts.values())
    reading_summary = f"Read {row_count:,} rows of {scale_description} ({role_summary})."
    return FileData(
        subject=np.array(rows.subject_names)[rows.subject_index[order]],
        time=rows.time[order],
        y=y[order],
        censored=is_censored[order],
        dose=dose,
        duration=duration[order] if duration[order].any() else None,
        route=route,
        notes=(reading_summary, rows.format_exclusion_counts(), *rows.notes),
        columns=columns,
        unused_columns=unused_names,
        set_aside=rows.exclusion_counts,
        limit_source=limit_source,
    )
