"""Reduce a dataset to the samples that a population model can describe."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.model.dataset import Dataset, Draws

MAX_LISTED_ITEMS = 5
NEIGHBOUR_COUNT = 40  # samples nearest in time, from which a typical concentration is taken
MIN_LIMIT_DISTANCE = 3.0  # robust SDs between a typical concentration and an implausible limit


class ScreenedData(NamedTuple):
    """A dataset, which is the original object if nothing changed, and a sentence on each change."""

    data: Dataset
    notes: tuple[str, ...]


def screen_dataset(data: Dataset) -> ScreenedData:
    """Average duplicate assays, and exclude zeros at the dose and subjects with no drug."""
    notes, screened = [], data
    for screen in (_exclude_samples_at_dose, _average_duplicates, _exclude_unquantified_subjects):
        screened, note = screen(screened)
        notes += [note] if note else []
    if screened is not data:
        summary = (
            f"After the changes that the verdict lists, {screened.n_observations:,} samples of "
            f"{screened.n_subjects:,} subjects are fitted."
        )
        screened = replace(screened, notes=(*data.notes, summary))
    return ScreenedData(screened, tuple(notes))


def format_items(items: Iterable[object], separator: str = ", ") -> str:
    """Join the first ``MAX_LISTED_ITEMS`` items, and count the rest."""
    texts = [str(item) for item in items]
    remainder = f" and {len(texts) - MAX_LISTED_ITEMS:,} more" if texts[MAX_LISTED_ITEMS:] else ""
    return separator.join(texts[:MAX_LISTED_ITEMS]) + remainder


def _exclude_samples_at_dose(data: Dataset) -> tuple[Dataset, str | None]:
    is_infused = np.asarray(0 if data.duration is None else data.duration) > 0
    is_excluded = (data.time == 0) & (is_infused | (data.route == "oral"))
    if not is_excluded.any() or is_excluded.all():
        return data, None
    note = f"Samples at t = 0 ({is_excluded.sum():,}) are excluded: no drug has entered by then."
    return data.select(~is_excluded), note


def _average_duplicates(data: Dataset) -> tuple[Dataset, str | None]:
    """Replace the assays of one subject at one time by their geometric mean.

    They share the error of their sample. As independent samples, that would mimic process noise.
    """
    is_first = np.r_[True, (np.diff(data.time) != 0) | (np.diff(data.design.subject) != 0)]
    if is_first.all():
        return data, None
    first_rows = np.flatnonzero(is_first)
    assay_counts = np.diff(first_rows, append=is_first.size)

    def average_assays(values: Array) -> Array:
        return np.asarray(np.add.reduceat(values, first_rows) / assay_counts)

    averaged = replace(
        data.select(is_first),
        y=average_assays(data.y),
        censored=np.logical_and.reduceat(data.censored, first_rows),
        draws=data.draws and Draws(*map(average_assays, data.draws)),
    )
    return averaged, (
        f"Assays of one subject at one time share their sample's error, so they are averaged "
        f"({np.count_nonzero(assay_counts > 1):,} of {first_rows.size:,} samples)."
    )


def _exclude_unquantified_subjects(data: Dataset) -> tuple[Dataset, str | None]:
    """Exclude the subjects with no measured sample, if the others make that implausible.

    Such a subject probably had a placebo or missed the dose. One who was sampled only where low
    values are common is kept, since excluding them would bias the tail.
    """
    design = data.design
    is_unquantified = np.logical_and.reduceat(data.censored, design.first_sample_indices)
    if not is_unquantified.any() or is_unquantified.all():
        return data, None
    rows = is_unquantified[design.subject]
    y = data.y if data.dose is None else data.y - np.log(data.dose)
    is_implausible = np.zeros(rows.size, dtype=bool)
    is_implausible[rows] = y[rows] < _estimate_lower_bounds(
        data.time[~rows], y[~rows], data.time[rows]
    )
    is_excluded = np.logical_or.reduceat(is_implausible, design.first_sample_indices)
    ids, sentences = data.subject[design.first_sample_indices], []
    for mask, outcome in (
        (is_excluded, "excluded, since the other subjects are well above the limit"),
        (is_unquantified & ~is_excluded, "kept as censored, since other subjects are near it too"),
    ):
        if mask.any():
            subjects = f"subject{'s' if mask.sum() > 1 else ''} {format_items(ids[mask])}"
            sentences.append(f"Every sample of {subjects} is below quantification: {outcome}.")
    kept_data = data.select(~is_excluded[design.subject]) if is_excluded.any() else data
    return kept_data, " ".join(sentences)


def _estimate_lower_bounds(time: Array, y: Array, query_times: Array) -> Array:
    """Return the median of ``y`` near each query time, less ``MIN_LIMIT_DISTANCE`` robust SDs."""
    order = np.argsort(time, kind="stable")
    count = int(np.clip(time.size // 10, 1, NEIGHBOUR_COUNT))
    centres = (
        sum(np.searchsorted(time[order], query_times, side) for side in ("left", "right")) // 2
    )
    starts = np.clip(centres - count // 2, 0, time.size - count)
    neighbours = y[order][starts[:, None] + np.arange(count)]
    # The upper half gives the SD, since the lower one may be censored. It is at least 0.15.
    median, upper = np.quantile(neighbours, [0.5, 0.84], axis=1)
    return np.asarray(median - MIN_LIMIT_DISTANCE * np.maximum(upper - median, 0.15))
