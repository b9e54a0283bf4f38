"""Application and construction of filters such as ``dvid=1`` and ``time>=24``."""

import operator
import re
from collections.abc import Collection, Iterable

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Column, parse_first_number
from pkteach.data.columns import get_column_by_name
from pkteach.data.conventions import has_role
from pkteach.data.remedies import Remedy, format_truncated_list
from pkteach.data.rows import Rows
from pkteach.errors import InputError

ORDER_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
CONDITION_PATTERN = re.compile(r"(.+?)(!=|<=|>=|==?|<|>)(.+)")
# With either decimal mark, but not as in 1,000, which could be one or a thousand.
NUMBER_PATTERN = re.compile(r"[-+]?(?![1-9]\d{0,2},\d{3}$)\d*[.,]?\d+\.?([eE][-+]?\d+)?")
ONE_CONDITION_HINT = "Give each condition as a filter of its own"
MAX_FILTER_LABELS = 200


def apply_filters(rows: Rows, *, on_time: bool) -> None:
    """Apply the user's filters on the time column if ``on_time``, else those on other columns."""
    for condition in rows.options.filter:
        if (condition_match := CONDITION_PATTERN.fullmatch(condition)) is None:
            raise InputError(
                f"cannot read the filter {condition!r}. Write a column, one of = != < <= > >=, "
                "and a value"
            )
        column_name, comparator, operand = (part.strip() for part in condition_match.groups())
        column = get_column_by_name(rows.table.columns, column_name, f"filter by {condition!r}")
        if (column is rows.get_column("time")) == on_time:
            _apply_filter(rows, condition, column, comparator, operand)
            rows.filtered_columns.append(column)


def _apply_filter(
    rows: Rows, condition: str, column: Column, comparator: str, operand: str
) -> None:
    """Exclude the samples that fail ``condition``. If it selects among doses, keep only those."""
    is_time_column = column is rows.get_column("time")
    if comparator in ORDER_OPERATORS:
        if not NUMBER_PATTERN.fullmatch(operand):
            raise InputError(
                f"the filter {condition!r} must end in one number, with no unit or thousands "
                f"separator. {ONE_CONDITION_HINT}"
            )
        column_values = rows.time if is_time_column else column.parse_numbers()
        is_match = ORDER_OPERATORS[comparator](column_values, parse_first_number(operand))
    else:
        is_match = _match_listed_labels(rows, condition, column, operand) != (comparator == "!=")
    if not is_match.any():
        available_labels = format_truncated_list(filter(None, column.labels)) or "nothing"
        raise InputError(f"no row meets {condition!r}: {column.name} holds {available_labels}")
    if is_time_column and comparator in ORDER_OPERATORS:
        is_match |= column.match_text() & np.isnan(rows.time)  # to reject a mistyped time later
    rows.exclude_samples("filtered", ~is_match)
    # A filter on samples (dvid=1, time>=24) leaves the dose; one on occasions picks a dose.
    if not (is_time_column or has_role(column.name, "time", "evid", "steady", "addl", "interval")):
        rows.is_dose = rows.is_dose & (is_match | ~rows.expand_to_subjects(rows.is_dose & is_match))


def _match_listed_labels(rows: Rows, condition: str, column: Column, operand: str) -> Array:
    """Return the mask of rows whose label is ``operand`` or one of its comma-separated items."""
    labels = operand.split(",")
    absent_labels = list(filter(None, column.find_absent_labels(labels)))
    if absent_labels and column.find_absent_labels([operand]):
        if any(CONDITION_PATTERN.fullmatch(label) for label in absent_labels):
            raise InputError(f"cannot read the filter {condition!r}. {ONE_CONDITION_HINT}")
        label_list = format_truncated_list(absent_labels)
        rows.notes.append(f"The filter {condition!r} names {label_list}, which no row has.")
    return column.match_labels([operand, *labels])


def build_include_filters(column: Column, labels: Iterable[str]) -> list[str]:
    """Return one filter per label that keeps it. The empty label's filter excludes all others."""
    nonempty = ",".join(filter(None, column.labels))
    return [f"{column.name}={label}" if label else f"{column.name}!={nonempty}" for label in labels]


def build_exclude_filters(column: Column, labels: Collection[str]) -> list[str]:
    """Return a list of the filter that excludes ``labels``, empty if there are none or too many."""
    return [f"{column.name}!={','.join(labels)}"] if 0 < len(labels) <= MAX_FILTER_LABELS else []


def build_subject_exclusion_filters(rows: Rows, mask: Array) -> list[str]:
    """Return a list of the filter that excludes the subjects with a row in ``mask``."""
    return build_exclude_filters(rows.get_column("subject"), rows.list_subject_ids(mask))


def suggest_occasion_filters(rows: Rows) -> Remedy:
    """Return a remedy that filters on a column which, by name or cells, may number occasions."""
    filters: list[str] = []
    fallback_filters: list[str] = []
    is_first_row = rows.mask_first_per_subject(rows.is_in_use)
    for column in rows.unused_columns:
        has_occasion_name = has_role(column.name, "occasion", "study")
        can_be_occasion = not has_role(column.name, "time", "date", "endpoint", "unit")
        if has_occasion_name or (can_be_occasion and column.is_categorical):
            labels, codes = list(column.count_labels(is_first_row)), column.caseless_codes
            is_later = rows.is_in_use & (codes != rows.compute_subject_max(codes, is_first_row))
            first_occasion_filters = build_include_filters(column, labels[:1])
            # An occasion's number starts alike for everyone, and changes with the dose.
            if len(labels) == 1 and (is_later & (has_occasion_name | rows.describes_dose)).any():
                filters.insert(0 if has_occasion_name else len(filters), *first_occasion_filters)
            elif has_occasion_name and is_later.any():
                fallback_filters += first_occasion_filters
    return Remedy("keep one occasion", "filter", filters + fallback_filters)
