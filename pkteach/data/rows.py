"""The reader's state: each row's parsed values, and the masks of rows still in use."""

import re
from collections.abc import Callable
from copy import copy, replace

import numpy as np

from pkteach.array_types import Array
from pkteach.data.cells import Cells, Column, remove_thousands_separators
from pkteach.data.columns import find_columns
from pkteach.data.conventions import compile_code_pattern, has_role, rank_column_name
from pkteach.data.remedies import Options, format_truncated_list

EXCLUSION_CAUSES = {
    "comments": "with a comment or units",
    "summaries": "with a total or other summary",
    "excluded": "marked for exclusion",
    "derived": "derived from other rows",
    "dose_rows": "dose rows",
    "other_events": "other events",
    "filtered": "outside the filter",
    "above_quantification": "above quantification",
    "missing": "missing",
    "copies": "copied exactly from another row",
    "later_doses": "after a second dose or a reset, or at steady state",
    "no_dose": "from a subject with no dose",
    "before_dose": "at or before the dose",
}
FLAG_CODES = (
    (compile_code_pattern("Yes"), 1),
    (compile_code_pattern("No"), 0),
    (compile_code_pattern("Below quantification"), 1),
    (compile_code_pattern("Above quantification"), -1),
    (re.compile("(?i)left"), 1),
    (re.compile("(?i)right"), -1),
)


class Rows:
    """The reader's state. Each array has an entry for every row of the table.

    Every excluded row is counted once, under the first cause that applies.

    Attributes:
        columns_by_role: the columns that are read, by role.
        unused_columns: the other columns, except those in the option ``ignore``.
        filtered_columns: the columns that a filter has tested.
        subject_index: the row's index into ``subject_names``.
        time: the time, initially as recorded and finally since the dose.
        value: the concentration as the table gives it, or NaN.
        censoring_code: 1 below quantification, -1 above it, and otherwise 0.
        is_measured: whether the row has a value, or is censored.
        is_record: whether the row belongs to a subject, unlike comments and summaries.
        is_sample: whether the row is still in use as a sample.
        is_dose: whether the row is still in use as a dose.
        invalid_cells: (role, column, mask) of unparsable cells. Only rows in use are rejected.
    """

    def __init__(self, table: Cells, options: Options) -> None:
        self.table, self.options = table, options
        self.columns_by_role, self.unused_columns = find_columns(table.columns, options)
        if replacements := remove_thousands_separators(self.number_columns):
            self.table = replace(table, columns=[replacements.get(c, c) for c in table.columns])
            self.columns_by_role, self.unused_columns = find_columns(self.table.columns, options)
        self.subject_index = self.get_column("subject").codes
        self.subject_names = self.get_column("subject").labels
        self.row_index = np.arange(len(table.line_numbers))
        self.time, self.value = np.full((2, self.row_index.size), np.nan)
        self.censoring_code = np.zeros(self.row_index.size)
        self.is_measured, self.is_dose = np.zeros((2, self.row_index.size), dtype=bool)
        self.is_record, self.is_sample = np.ones((2, self.row_index.size), dtype=bool)
        self.invalid_cells: list[tuple[str, Column, Array]] = []
        self.exclusion_counts = dict.fromkeys(EXCLUSION_CAUSES, 0)
        self.exclusion_counts["comments"] = table.comment_count
        self.filtered_columns: list[Column] = []
        self.notes: list[str] = []

    @property
    def is_in_use(self) -> Array:
        """The mask of rows that are samples or doses."""
        return self.is_sample | self.is_dose

    @property
    def describes_dose(self) -> Array:
        """The mask of the dose rows, or of the samples if there are none."""
        return self.is_dose if self.is_dose.any() else self.is_sample

    @property
    def number_columns(self) -> list[Column]:
        """The columns of quantities, which share one decimal mark."""
        return self.list_columns("time", "value", "dose", "limit", "rate", "duration")

    def list_columns(self, *roles: str) -> list[Column]:
        """Return the columns that have any of ``roles``."""
        return [column for role in roles for column in self.columns_by_role.get(role, [])]

    def replace_subjects(self, group_index: Array, names: list[str]) -> "Rows":
        """Return a shallow copy in which the groups in ``group_index`` are the subjects."""
        groups = copy(self)
        groups.subject_index, groups.subject_names = group_index, names
        return groups

    def has_name(self, role: str, name_patterns: str) -> bool:
        """Return whether the column of ``role`` matches one of ``name_patterns``."""
        columns = self.columns_by_role.get(role)
        return bool(columns and rank_column_name(columns[0].name, name_patterns) is not None)

    def get_column(self, role: str) -> Column:
        """Return the preferred column of ``role``, which the table must have."""
        return self.columns_by_role[role][0]

    def find_unused_by_role(self, *roles: str) -> list[Column]:
        """Return the unused columns whose name is conventional for any of ``roles``."""
        return [column for column in self.unused_columns if has_role(column.name, *roles)]

    def find_unused_by_name(self, patterns: str) -> list[Column]:
        """Return the unused columns that match one of the space-separated ``patterns``."""
        return [c for c in self.unused_columns if rank_column_name(c.name, patterns) is not None]

    def assign_role(self, role: str, column: Column) -> None:
        """Assign ``role`` to an unused column."""
        self.columns_by_role.setdefault(role, []).append(column)
        self.unused_columns.remove(column)

    def parse_numbers(self, role: str, parse_text: Callable[[str], float] | None = None) -> Array:
        """Return each row's number for ``role``, or NaN, and record the unparsable cells.

        ``parse_text`` converts non-numeric cells. Several columns are combined by their maximum.
        """
        numbers = np.full(self.row_index.size, np.nan)
        for column in self.columns_by_role.get(role, []):
            column_numbers = column.parse_numbers(parse_text)
            is_invalid = column.match_text() & np.isnan(column_numbers)
            self.invalid_cells.append((role, column, is_invalid))
            numbers = np.fmax(numbers, column_numbers)
        return numbers

    def parse_flags(self, role: str) -> Array:
        """Return each row's flag for ``role``: 1 for yes, and 0 for no or an empty cell."""
        return np.nan_to_num(self.parse_numbers(role, _parse_flag))

    def exclude_samples(self, cause: str, mask: Array) -> None:
        """Exclude the samples in ``mask``, and count them under ``cause``."""
        self.exclusion_counts[cause] += int((self.is_sample & mask).sum())
        self.is_sample = self.is_sample & ~mask

    def format_exclusion_counts(self) -> str:
        """Format the number of excluded rows for each cause."""
        counts = [f"{n:,} {EXCLUSION_CAUSES[x]}" for x, n in self.exclusion_counts.items() if n]
        return f"Set aside: {', '.join(counts) or 'nothing'}."

    def compute_subject_min(self, values: Array, mask: Array) -> Array:
        """Return, for each row, its subject's minimum of ``values[mask]``, or NaN if empty."""
        minima_by_subject = np.full(len(self.subject_names), np.nan)
        np.fmin.at(minima_by_subject, self.subject_index[mask], values[mask].astype(float))
        row_minima: Array = minima_by_subject[self.subject_index]
        return row_minima

    def compute_subject_max(self, values: Array, mask: Array) -> Array:
        """Return, for each row, its subject's maximum of ``values[mask]``, or NaN if empty."""
        return -self.compute_subject_min(-1.0 * values, mask)

    def compute_subject_range(self, values: Array, mask: Array) -> Array:
        """Return the within-subject range of ``values[mask]`` for rows in ``mask``, else 0."""
        ranges = self.compute_subject_max(values, mask) - self.compute_subject_min(values, mask)
        return np.where(mask, ranges, 0)

    def mask_first_per_subject(self, mask: Array) -> Array:
        """Return the mask of each subject's first row in ``mask``."""
        return self.row_index == self.compute_subject_min(self.row_index, mask)

    def count_subject_rows(self, mask: Array) -> Array:
        """Return, for each row, the number of its subject's rows in ``mask``."""
        row_counts = np.bincount(self.subject_index[mask], minlength=len(self.subject_names))
        return np.asarray(row_counts[self.subject_index])

    def expand_to_subjects(self, mask: Array) -> Array:
        """Return the mask of all rows whose subject has a row in ``mask``."""
        return self.count_subject_rows(mask) > 0

    def mask_varying_subjects(self, values: Array, mask: Array) -> Array:
        """Return the rows in ``mask`` whose subject has several ``values`` within ``mask``."""
        return self.compute_subject_range(values, mask) > 0

    def find_consecutive_pairs(self, mask: Array, *sort_keys: Array) -> tuple[Array, Array]:
        """Return the earlier and later indices of each subject's consecutive rows in ``mask``.

        Rows are sorted by ``sort_keys``, and then by their order in the table.
        """
        order = self.row_index[mask]
        order = order[np.lexsort([key[order] for key in (*sort_keys[::-1], self.subject_index)])]
        is_same_subject = self.subject_index[order[:-1]] == self.subject_index[order[1:]]
        return order[:-1][is_same_subject], order[1:][is_same_subject]

    def mask_time_decreases(self, mask: Array) -> Array:
        """Return the rows in ``mask`` that are earlier than their subject's previous such row."""
        earlier_row_indices, later = self.find_consecutive_pairs(mask)
        return self.build_mask(later[self.time[later] < self.time[earlier_row_indices]])

    def build_mask(self, row_indices: Array) -> Array:
        """Return a mask that is true at ``row_indices``."""
        mask = np.zeros(self.row_index.size, dtype=bool)
        mask[row_indices] = True
        return mask

    def list_subject_ids(self, mask: Array) -> list[str]:
        """Return the IDs of the subjects that have a row in ``mask``."""
        return [self.subject_names[i] for i in np.unique(self.subject_index[mask])]

    def format_subject_ids(self, mask: Array) -> str:
        """Format a truncated list of the subjects that have a row in ``mask``."""
        return format_truncated_list(self.list_subject_ids(mask))


def _parse_flag(text: str) -> float:
    return next((number for pattern, number in FLAG_CODES if pattern.fullmatch(text)), np.nan)
