"""Samples below quantification: validation of the table's censoring marks, and their limits."""

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import parse_first_number
from pkteach.data.conventions import has_role, normalise_column_name
from pkteach.data.filters import build_exclude_filters
from pkteach.data.remedies import RemediableError, Remedy, format_truncated_list
from pkteach.data.rows import Rows
from pkteach.data.values import (
    BELOW_LIMIT_PATTERN,
    convert_to_concentrations,
    convert_to_logs,
    get_declared_log_limits,
)


def check_censoring_marks(rows: Rows, y: Array) -> None:
    """Raise if the wrong samples may be censored.

    ``y`` is the log concentration, and -inf for a censored sample.
    """
    is_below_lloq, is_quantified = rows.is_sample & np.isinf(y), rows.is_sample & np.isfinite(y)
    has_no_limit = np.isnan(get_declared_log_limits(rows))
    if is_below_lloq.any():
        _check_censoring_flags(rows, is_quantified)
        _check_interior_zeros(rows, y, is_below_lloq & has_no_limit, is_quantified)
    elif has_no_limit.all():
        _check_imputed_values(rows, y)


def _check_censoring_flags(rows: Rows, is_quantified: Array) -> None:
    """Raise if a flag marks ordinary values, as a survival analysis's Censored column does."""
    is_flagged = rows.is_sample & (rows.censoring_code > 0) & ~np.isnan(rows.value)
    flagged_values = np.unique(rows.value[is_flagged])
    columns = rows.list_columns("censored", "below")
    is_varied = flagged_values.size > max(2, is_flagged.sum() / 2)
    if columns and is_varied and flagged_values[-1] > np.median(rows.value[is_quantified]):
        raise RemediableError(
            f"{columns[0].name} marks values as high as {flagged_values[-1]:g} as below "
            "quantification",
            *(Remedy(f"do without {column.name}", "ignore", [column.name]) for column in columns),
        )


def _check_interior_zeros(rows: Rows, y: Array, is_below: Array, is_quantified: Array) -> None:
    """Raise if 0, -1 or ND lies between quantified samples, where it may mean "not done"."""
    column = rows.get_column("value")
    is_ambiguous_zero = is_below & ((rows.censoring_code == 0) | column.match_text(r"(?i)n\.?d\.?"))
    if not is_ambiguous_zero.any():
        return

    def mask_ambiguous_between(boundary_sample_mask: Array) -> Array:
        first_time = rows.compute_subject_min(rows.time, boundary_sample_mask)
        last_time = rows.compute_subject_max(rows.time, boundary_sample_mask)
        return np.asarray(is_ambiguous_zero & (first_time < rows.time) & (rows.time < last_time))

    # Noise explains a few such values near the limit, but none in the upper part of a curve.
    min_log_value = y[is_quantified].min()
    log_peak = rows.compute_subject_max(y, is_quantified)
    is_high = y > np.maximum(log_peak - np.log(10), min_log_value + np.log(5))
    is_interior = mask_ambiguous_between(is_quantified)
    if is_interior.sum() <= max(2, rows.is_sample.sum() / 5):
        is_interior = mask_ambiguous_between(is_quantified & is_high) & ~(rows.value % 1 > 0)
    if is_interior.any():
        labels = list(column.count_labels(is_interior))
        # The filter must not also remove censored samples at the ends of a curve.
        is_at_end = is_below & ~mask_ambiguous_between(is_quantified) & column.match_labels(labels)
        exclusion_filters = [] if is_at_end.any() else build_exclude_filters(column, labels)
        suggested_lloqs = convert_to_concentrations([min_log_value])
        raise RemediableError(
            f"{rows.table.format_cell_location(column, is_interior)}, between quantified samples "
            f"({is_interior.sum():,} in all). If that stands for a dose or a missing value, empty "
            "the cell",
            Remedy("leave out every such value", "filter", exclusion_filters),
            Remedy("take them as below quantification", "lloq", suggested_lloqs),
        )


def _check_imputed_values(rows: Rows, y: Array) -> None:
    """Raise if many samples share the minimum, which may be an imputed limit or half of it."""
    is_minimum = rows.is_sample & (y == y[rows.is_sample].min())
    if is_minimum.sum() < 3:
        return
    levels, counts = (array[:5] for array in np.unique(y[rows.is_sample], return_counts=True))
    if levels.size < 5 or counts[1] >= counts[0]:
        return
    # Rounding makes ties too, but at multiples of the lowest value, and no column marks them.
    ratios = np.exp(levels - levels[0])
    is_isolated = ratios[1] > 1.99 and not np.allclose(ratios, ratios.round())
    columns = [c for c in rows.unused_columns if not has_role(c.name, "day", "date")]
    masks = is_minimum, rows.is_sample & ~is_minimum
    if is_isolated or any(c.is_categorical and c.has_distinct_label(*masks) for c in columns):
        lowest, next_lowest_concentration = convert_to_concentrations(levels[:2])
        raise RemediableError(
            f"{is_minimum.sum():,} samples share the lowest value, {lowest:g}, which may have "
            "been put in for values below quantification",
            Remedy("censor them, if you know no better limit", "lloq", [next_lowest_concentration]),
            Remedy("take them as measured", "lloq", [lowest]),
        )


def resolve_log_limits(rows: Rows, y: Array) -> tuple[Array, str | None]:
    """Return the log limit of each sample below quantification, and the source of the limits."""
    is_below, is_quantified = rows.is_sample & np.isinf(y), rows.is_sample & np.isfinite(y)
    if not is_below.any():
        return y, None
    min_log_value, declared_limits = y[is_quantified].min(), get_declared_log_limits(rows)
    inline_limits = _parse_inline_limits(rows, is_below, min_log_value, np.isnan(declared_limits))
    log_limits = np.fmax(declared_limits, inline_limits)
    is_unknown = is_below & np.isnan(log_limits)
    distinct_limits = np.unique(log_limits[is_below & ~is_unknown])
    limit_source = "file" if rows.options.lloq is None else "option"
    if is_unknown.any():
        log_limits[is_unknown] = distinct_limits[0] if distinct_limits.size == 1 else min_log_value
        limit_source = limit_source if distinct_limits.size == 1 else "lowest value"
    source_description = {
        "file": "as the table says",
        "option": "as you gave it",
        "lowest value": "the lowest quantified value where the table states none. If you know "
        "the assay's limit, give it with --lloq (in Python, lloq=)",
    }[limit_source]
    limit_texts = [f"{limit:.6g}" for limit in np.exp(np.unique(log_limits[is_below]))]
    formatted_limits = format_truncated_list(limit_texts, 4)
    rows.notes.append(
        f"{is_below.sum():,} of the {rows.is_sample.sum():,} samples are below quantification, and "
        f"are fitted as censored. The limit is {formatted_limits}, {source_description}."
    )
    return log_limits, limit_source


def _parse_inline_limits(
    rows: Rows, is_below: Array, min_log_value: float, has_no_declared_limit: Array
) -> Array:
    """Return the log limits that censored rows state inline, as <0.05 or as their value."""
    limits = np.full(rows.row_index.size, np.nan)
    value_column = rows.get_column("value")
    for column in (*rows.list_columns("result"), value_column):
        # PCORRES may be in another unit than the values.
        if column is value_column or normalise_column_name(column.name) != "pcorres":
            may_use_inline_limit = has_no_declared_limit | (column is value_column)
            states_limit = column.match_text(BELOW_LIMIT_PATTERN) & may_use_inline_limit
            limits = np.where(states_limit, column.parse_numbers(parse_first_number), limits)
    if "censored" in rows.columns_by_role:
        limits = np.where(np.isnan(limits) & (rows.parse_flags("censored") > 0), rows.value, limits)
    limits = convert_to_logs(rows, limits)
    # Beside any other flag, a value may be the limit, half of it, or an unreliable reading.
    is_flagged = is_below & (rows.censoring_code > 0) & np.isnan(limits) & has_no_declared_limit
    levels = np.unique(convert_to_logs(rows, rows.value[is_flagged]))
    if levels.size == 1 and min_log_value - np.log(2) < levels[0] <= min_log_value:
        limits[is_flagged] = levels[0]
    return np.where(np.isfinite(limits), limits, np.nan)
