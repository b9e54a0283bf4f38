"""IDs reused for several subjects: in NONMEM, each contiguous block of rows is a subject."""

import numpy as np

from pkteach.array_types import Array
from pkteach.data.conventions import has_role
from pkteach.data.remedies import RemediableError, Remedy
from pkteach.data.rows import Rows


def separate_reused_ids(rows: Rows, amount: Array) -> None:
    """Create a new subject for each complete profile in which an earlier ID restarts its times."""
    indices = rows.row_index[rows.is_record & ~rows.get_column("subject").is_blank]
    is_start = rows.build_mask(indices[np.diff(rows.subject_index[indices], prepend=-1) != 0])
    if rows.options.reused_ids is False or is_start.sum() == len(rows.list_subject_ids(is_start)):
        return
    blocks = rows.replace_subjects(np.cumsum(is_start), [""] * (is_start.sum() + 1))
    first_time = blocks.compute_subject_min(rows.time, rows.is_in_use)
    last_time = blocks.compute_subject_max(rows.time, rows.is_sample)
    dose_time = blocks.compute_subject_min(rows.time, rows.is_dose)
    block_is_profile = (first_time < last_time) & (np.isfinite(dose_time) | ~rows.is_dose.any())
    if not rows.options.reused_ids:
        block_is_profile &= _mask_complete_profiles(rows, blocks, block_is_profile)
    earlier, later = rows.find_consecutive_pairs(is_start & block_is_profile)
    is_time_restart = first_time[later] < last_time[earlier]
    if rows.is_dose.any() and not rows.options.reused_ids:
        is_time_restart &= dose_time[later] == dose_time[earlier]  # or else it is a repeated dose
    earlier, later = earlier[is_time_restart], later[is_time_restart]
    is_reused = rows.is_record & blocks.expand_to_subjects(rows.build_mask(later))
    dose = blocks.compute_subject_max(amount, rows.is_in_use)
    has_separate_dose = bool(rows.is_dose.any() or (np.abs(dose[later] - dose[earlier]) > 0).any())
    if not later.size or not (
        rows.options.reused_ids or _are_new_subjects(rows, is_reused, has_separate_dose)
    ):
        return
    ids = rows.format_subject_ids(is_reused)
    rows.notes.append(f"ID {ids} comes back in a new block of rows, which is a new subject.")
    names, occurrence_counts = list(rows.subject_names), np.ones(len(rows.subject_names), dtype=int)
    for reused_subject_index in rows.subject_index[later]:
        occurrence_counts[reused_subject_index] += 1
        names.append(f"{names[reused_subject_index]} ({occurrence_counts[reused_subject_index]})")
    subject_by_block = np.zeros(len(blocks.subject_names), dtype=int)
    subject_by_block[blocks.subject_index[later]] = range(len(rows.subject_names), len(names))
    new_subject_index = subject_by_block[blocks.subject_index]
    rows.subject_index = np.where(is_reused, new_subject_index, rows.subject_index)
    rows.subject_names = names


def _mask_complete_profiles(rows: Rows, blocks: Rows, is_profile: Array) -> Array:
    """Return the mask of blocks that late results or shuffled rows would not produce.

    They are sorted by time and hold most of their ID's rows. Without dose rows, they also have
    three samples or more, and either their ID has unusually many or most IDs return in that way.
    """
    is_unsorted = blocks.expand_to_subjects(blocks.mask_time_decreases(rows.is_sample))
    block_size, id_size = (groups.count_subject_rows(rows.is_in_use) for groups in (blocks, rows))
    is_complete = is_profile & ~is_unsorted
    if not rows.is_dose.any():
        is_large = id_size >= 1.5 * np.median(id_size[rows.mask_first_per_subject(rows.is_sample)])
        sizes = block_size[rows.is_sample]
        is_usual = np.mean(sizes < id_size[rows.is_sample]) > 0.5 and np.mean(sizes >= 3) > 0.95
        is_complete &= (block_size >= 3) & (is_large | is_usual)
    return is_complete & (rows.count_subject_rows(is_complete & rows.is_in_use) > 0.85 * id_size)


def _are_new_subjects(rows: Rows, is_reused: Array, has_separate_dose: bool) -> bool:
    """Return whether reused IDs are new subjects, or raise if that is ambiguous.

    They are if they have their own doses in NONMEM's layout, and no column explains the blocks.
    """
    is_original = rows.is_sample & rows.expand_to_subjects(is_reused) & ~is_reused
    for column in rows.unused_columns:
        if has_role(column.name, "occasion", "replicate"):
            if rows.mask_varying_subjects(column.caseless_codes, rows.is_sample).any():
                return False
        elif column.is_categorical and not has_role(column.name, "study"):
            is_explained = column.has_distinct_label(is_original, is_reused & rows.is_sample)
            if is_explained and len(rows.list_subject_ids(is_reused)) > 1:
                return False
    if has_separate_dose and rows.has_name("subject", "ID") and rows.has_name("value", "DV"):
        return True
    raise RemediableError(
        f"subject {rows.format_subject_ids(is_reused)} comes back in a new block of rows, and "
        "starts its times again",
        Remedy("read each block as a new subject", "reused_ids", [True]),
        Remedy("keep each ID as one subject", "reused_ids", [] if has_separate_dose else [False]),
    )
