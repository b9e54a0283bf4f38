"""Rejection of tables that mix endpoints, units, occasions or routes."""

import re
from collections.abc import Sequence

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import MAX_CATEGORY_LEVELS, Column, normalise_case
from pkteach.data.conventions import compile_code_pattern, has_role, normalise_column_name
from pkteach.data.filters import (
    build_exclude_filters,
    build_include_filters,
    build_subject_exclusion_filters,
    suggest_occasion_filters,
)
from pkteach.data.remedies import RemediableError, Remedy, format_truncated_list
from pkteach.data.rows import Rows

# Cells that show an unknown column's role. nM is a unit, but NM is a normal metaboliser.
CELL_PATTERNS_BY_ROLE = {
    "endpoint": r"(?i)parent|metabolite|pk",
    "specimen": r"(?i)plasma|serum|(whole )?blood|urine|saliva|csf|fa?eces",
    "unit": r"(?i:[mnpuµμ]?(g|mol) ?/ ?[dm]?l)|[mnpuµμ]M",
    "flag": r"(?i)(.*\W)?(excluded?|reject(ed)?|invalid|outlier|do not use)(\W.*)?",
}
UNIT_SYNONYMS = {"pg/ml": "ng/l", "ng/ml": "ug/l", "ug/ml": "mg/l", "mcg/ml": "mg/l", "hr": "h"}
SYNONYM_PATTERNS = compile_code_pattern("Intravenous route"), re.compile(r"(?i)oral\S*|p\.?o\.?")
DRUG_LABEL_PATTERN = r"(?i).*(plasma|serum|parent|conc|(?<![a-z])(cp|pk)(?![a-z])).*"


def reject_mixed_samples(rows: Rows) -> None:
    """Raise if a column's name or cells show several endpoints, specimens, units or flags."""
    is_measured_sample = rows.is_sample & rows.is_measured
    is_quantified = is_measured_sample & (rows.censoring_code == 0)
    # The values are in the standard unit, whatever the laboratory's was.
    is_converted = rows.find_unused_by_role("unit")[1:] and not rows.has_name("value", "PCORRES")
    skipped_columns = rows.find_unused_by_name("PCORRESU") if is_converted else []
    for role in CELL_PATTERNS_BY_ROLE:
        rows_to_check = is_quantified if role in ("unit", "flag") else is_measured_sample
        for column in (c for c in rows.unused_columns if c not in skipped_columns):
            _reject_mixed_column(rows, column, role, rows_to_check)


def _reject_mixed_column(rows: Rows, column: Column, role: str, mask: Array) -> None:
    """Raise if ``column`` has ``role``, by its name or cells, and varies within ``mask``."""
    pattern = CELL_PATTERNS_BY_ROLE[role]
    if has_role(column.name, role) and (role != "flag" or column.is_categorical):
        counts = column.count_labels(mask & ~column.is_blank if role == "unit" else mask)
        filters = []
    elif column.is_categorical and (is_typical := mask & column.match_text(pattern)).any():
        counts = column.count_labels(mask if role == "flag" else mask & ~column.is_blank)
        filters = build_exclude_filters(column, column.count_labels(is_typical & (role == "flag")))
    else:
        return
    if len({UNIT_SYNONYMS.get(normalise_case(text), normalise_case(text)) for text in counts}) < 2:
        return
    if role == "flag":
        is_usual = column.match_labels([max(counts, key=lambda label: counts[label])])
        is_lowest = rows.value < rows.value[mask & is_usual].min()
        if re.search("(?i)bql|blq|lo[qd]", column.name) or is_lowest[mask & ~is_usual].all():
            raise RemediableError(
                f"{column.name} may mark samples below quantification: it is "
                f"{_format_label_counts(counts)}. If so, call it BLQ, with 1 for those samples. "
                "If it marks rows to leave out, call it EXCLUDE"
            )
    raise _build_mixture_error(column, counts, role, filters)


def _build_mixture_error(
    column: Column, counts_by_label: dict[str, int], role: str, filters: Sequence[str] = ()
) -> RemediableError:
    """Build the error for mixed samples, whose remedies offer the likeliest label first."""
    if role in ("unit", "flag"):
        ranked_labels = sorted(counts_by_label, key=lambda label: -counts_by_label[label])
    else:
        ranked_labels = sorted(counts_by_label, key=_make_natural_sort_key)
        ranked_labels.sort(key=lambda label: not re.fullmatch(DRUG_LABEL_PATTERN, label))
    if role in ("flag", "unknown"):
        cause = f"{column.name} may mark another endpoint, an occasion, or rows to leave out: it is"
    else:
        cause = f"the values are of {len(counts_by_label)} {role}s: {column.name} is"
    hint = ". Convert them to one unit, if they measure the same thing" if role == "unit" else ""
    is_certain_mixture = role in ("unit", "specimen") or has_role(column.name, "endpoint")
    filters = [*filters, *build_include_filters(column, ranked_labels[:4])]
    return RemediableError(
        f"{cause} {_format_label_counts(counts_by_label)}{hint}",
        Remedy(f"keep one {column.name}", "filter", filters),
        Remedy(f"keep every {column.name}", "ignore", [] if is_certain_mixture else [column.name]),
    )


def _format_label_counts(counts: dict[str, int]) -> str:
    return format_truncated_list(f"{x or 'empty'} ({n:,} samples)" for x, n in counts.items())


def _make_natural_sort_key(text: str) -> tuple[bool, str]:
    """Return a key that sorts Day 2 before Day 10, and the empty label last."""
    return not text, re.sub(r"\d+", lambda digit_match: digit_match[0].zfill(12), text.casefold())


def reject_multiple_occasions(rows: Rows) -> None:
    """Raise if a subject's samples come from several occasions."""
    for column in rows.find_unused_by_role("occasion", "study"):
        if rows.mask_varying_subjects(column.caseless_codes, rows.is_sample).any():
            counts = column.count_labels(rows.is_sample)
            cause = f"the values are of {len(counts)} occasions within a subject: {column.name} is"
            cause += f" {_format_label_counts(counts)}"
            raise RemediableError(cause, suggest_occasion_filters(rows))


def reject_unknown_mixtures(rows: Rows) -> None:
    """Raise if any other column separates several curves within a subject."""
    earlier, later = rows.find_consecutive_pairs(rows.is_sample & np.isfinite(rows.time), rows.time)
    is_tie = rows.time[earlier] == rows.time[later]

    def is_tie_explained(column: Column) -> bool:
        if is_tie.sum() <= rows.is_sample.sum() / 10:
            return False
        label_codes = column.caseless_codes
        return bool(np.mean(label_codes[earlier[is_tie]] != label_codes[later[is_tie]]) > 0.5)

    for column in rows.unused_columns:
        if has_role(column.name, "date", "day"):
            _reject_time_restarts(rows, column, earlier, later)
        elif has_role(column.name, "time"):
            if is_tie_explained(column):
                error_message = f"samples that share a subject and a time differ in {column.name}"
                remedy = Remedy("use those times", "time", [column.name])
                raise RemediableError(error_message, suggest_occasion_filters(rows), remedy)
        elif column.is_categorical and not has_role(column.name, "replicate"):
            is_row_counter = len(column.labels) > 12 or len(column.labels) == rows.row_index.size
            is_alternating = _has_alternating_levels(rows, column.caseless_codes, earlier, later)
            if is_alternating or (is_tie_explained(column) and not is_row_counter):
                raise _build_mixture_error(column, column.count_labels(rows.is_sample), "unknown")
    if tie_count := is_tie.sum():
        rows.notes.append(f"{tie_count:,} samples repeat a subject and time: kept, as replicates.")


def _has_alternating_levels(rows: Rows, codes: Array, earlier: Array, later: Array) -> bool:
    """Return whether values repeatedly jump twofold on entering a level, and back on leaving."""
    mask = (codes[earlier] != codes[later]) & (rows.value[earlier] > 0) & (rows.value[later] > 0)
    earlier, later = earlier[mask], later[mask]
    log2_ratios = np.log2(rows.value[later] / rows.value[earlier])
    for level in np.unique(codes[later]):
        entries, exits = log2_ratios[codes[later] == level], log2_ratios[codes[earlier] == level]
        subject_count = np.unique(rows.subject_index[later[codes[later] == level]]).size
        if min(entries.size, exits.size) >= 4 and entries.size + exits.size >= 3 * subject_count:
            quartiles = np.array([np.quantile(jumps, [0.25, 0.75]) for jumps in (entries, -exits)])
            if (quartiles > 1).all() or (quartiles < -1).all():
                return True
    return False


def _reject_time_restarts(rows: Rows, column: Column, earlier: Array, later: Array) -> None:
    """Raise if, in time order, any subject's samples return to an earlier day."""
    codes, day_numbers = column.caseless_codes, column.parse_numbers()
    # Named days have no known order, but each day's samples must be contiguous in time.
    first, second = rows.find_consecutive_pairs(rows.build_mask(np.r_[earlier, later]), codes)
    is_interleaved = (codes[earlier] != codes[later]).sum() > (codes[first] != codes[second]).sum()
    is_time_increasing = (rows.time[earlier] >= 0) & (rows.time[earlier] < rows.time[later])
    has_earlier_day = (is_time_increasing & (day_numbers[later] < day_numbers[earlier])).any()
    if is_interleaved or (has_earlier_day and has_role(column.name, "day")):
        raise RemediableError(
            f"the times start again with each {column.name}, so they are clock times or follow "
            "repeated doses. Give the time since a single dose",
            Remedy("keep the first profile", "filter", _build_first_profile_filters(rows, column)),
        )


def _build_first_profile_filters(rows: Rows, day_column: Column) -> list[str]:
    """Return filters that keep the first days with increasing times, or only the first day."""
    days = sorted(filter(None, day_column.count_labels(rows.is_sample)), key=_make_natural_sort_key)
    kept_days: list[str] = []
    latest_time = -np.inf
    for day_label in days[:MAX_CATEGORY_LEVELS]:
        times = rows.time[rows.is_sample & day_column.match_labels([day_label])]
        if times.min() < latest_time or (kept_days and times.max() == latest_time):
            break
        kept_days.append(day_label)
        latest_time = times.max()
    return build_include_filters(day_column, [",".join(kept_days), *days[:1]])


def reject_mixed_doses(rows: Rows) -> None:
    """Raise if the doses differ in route or unit."""
    for role in ("route", "unit") if rows.is_dose.any() else ("route",):
        for column in rows.find_unused_by_role(role):
            counts = column.count_labels(rows.describes_dose & ~column.is_blank)
            if len(counts) < 2 or any(all(map(p.fullmatch, counts)) for p in SYNONYM_PATTERNS):
                continue
            suggested_filters = []
            for label in sorted(counts, key=lambda label: -counts[label])[:4]:
                # Samples are in a compartment of their own, whichever the dose went to.
                if normalise_column_name(column.name) != "cmt":
                    suggested_filters += build_include_filters(column, [label])
                has_other_label = rows.describes_dose & ~column.match_labels([label, ""])
                suggested_filters += build_subject_exclusion_filters(rows, has_other_label)
            error_message = f"the doses have different {role}s: {column.name} is"
            remedy = Remedy(f"keep the subjects of one {role}", "filter", suggested_filters)
            raise RemediableError(f"{error_message} {format_truncated_list(counts)}", remedy)
