"""Observed or simulated log concentrations: one dataset in long form, or many as arrays."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    is_masked,
    validate_finite,
    validate_non_negative,
    validate_positive,
)
from pkteach.model.design import Design
from pkteach.tables import Table, Tabular


class Draws(NamedTuple):
    """The additive terms of simulated data, with the samples along the last axis of each.

    Examples:
        >>> import pkteach as pk
        >>> draws = pk.draw(pk.Design([1, 2], 3), pk.Variances(r2=0.04), 5, rng=1)
        >>> draws.y.shape, bool(draws.process.any())
        ((5, 6), False)
    """

    mean: Array  #: m(t)
    effect: Array  #: the subject's random effect b
    process: Array  #: σW(t)
    error: Array  #: ε

    @property
    def y(self) -> Array:
        """The observed log concentrations, which are the sum of the terms."""
        log_concentrations: Array = self.mean + self.effect + self.process + self.error
        return log_concentrations


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset(Tabular):
    """One row for each sample, given in any order and sorted by subject and then by time.

    Attributes:
        subject: the subject's ID, a number or text.
        time: the time since the dose.
        y: the natural logarithm of the concentration.
        dose: the subject's dose, on each row or once for all. Optional.
        duration: how long the subject's infusion lasts, on each row or once for all. 0 is a bolus.
            Optional.
        route: ``"oral"`` for any extravascular dose, or ``"iv"``. Optional.
        censored: true where the sample was below quantification. There ``y`` is the logarithm
            of the limit. By default no sample is.
        notes: what was read and excluded; shown with every comparison.
        draws: the separate terms of ``y``, if the data were simulated.
        design: the sampling plan of these rows.

    A row that is masked in any column, as in ``numpy.ma``, is dropped and counted in the notes.

    Raises:
        InputError: if a column is not numeric (dates included), has a missing value, or differs
            in length, or if a subject has several doses or durations.

    Examples:
        >>> data = Dataset(subject=["b", "a", "a"], time=[1, 2, 1], y=[2.1, 1.7, 1.9])
        >>> data.n_subjects, data.y
        (2, array([1.9, 1.7, 2.1]))
    """

    subject: Any
    time: Any
    y: Any
    dose: Any = None
    duration: Any = None
    route: str | None = None
    censored: Any = None
    notes: tuple[str, ...] = ()
    draws: Draws | None = None
    design: Design = field(init=False)

    def __post_init__(self) -> None:
        self._drop_masked_rows()
        columns_by_name = self._validate_columns()
        _, subject_indices, sample_counts = np.unique(
            columns_by_name["subject"], return_inverse=True, return_counts=True
        )
        sort_order = np.lexsort((columns_by_name["time"], subject_indices))
        for column_name, column in columns_by_name.items():
            sorted_column = column[sort_order]
            sorted_column.flags.writeable = False
            object.__setattr__(self, column_name, sorted_column)
        if self.draws is not None:
            object.__setattr__(
                self, "draws", Draws(*(draw_term[sort_order] for draw_term in self.draws))
            )
        doses, durations = (
            self._extract_subject_values(column_name, sample_counts)
            for column_name in ("dose", "duration")
        )
        design = Design.from_rows(self.time, sample_counts, doses, durations, self.route)
        object.__setattr__(self, "design", design)
        object.__setattr__(self, "route", design.route)

    def _drop_masked_rows(self) -> None:
        column_names = ("subject", "time", "y", "dose", "duration", "censored")
        columns_by_name = {
            name: getattr(self, name) for name in column_names if np.ndim(getattr(self, name))
        }
        column_masks = [
            np.ma.getmaskarray(column) for column in columns_by_name.values() if is_masked(column)
        ]
        if not column_masks or len({np.shape(column) for column in columns_by_name.values()}) > 1:
            return
        is_row_masked = np.any(column_masks, axis=0)
        for name, column in columns_by_name.items():
            object.__setattr__(self, name, np.asarray(column)[~is_row_masked])
        exclusion_note = f"Set aside: {is_row_masked.sum():,} masked."
        object.__setattr__(self, "notes", (*self.notes, exclusion_note))

    def _validate_columns(self) -> dict[str, Array]:
        columns_by_name = {
            "subject": _validate_subject_ids(self.subject),
            "time": validate_non_negative("time", self.time),
            "y": validate_finite("y", self.y),
        }
        for name, validate_column in (
            ("dose", validate_positive),
            ("duration", validate_non_negative),
        ):
            if getattr(self, name) is not None:
                column_values = validate_column(name, getattr(self, name))
                columns_by_name[name] = (
                    column_values
                    if column_values.ndim
                    else np.full(columns_by_name["y"].shape, column_values)
                )
        if self.censored is not None:
            columns_by_name["censored"] = validate_finite("censored", self.censored)
        if any(column.ndim != 1 or column.size == 0 for column in columns_by_name.values()):
            shapes_text = ", ".join(str(column.shape) for column in columns_by_name.values())
            raise InputError(
                f"{', '.join(columns_by_name)} must be flat lists, with one entry per sample, "
                f"but got shapes {shapes_text}"
            )
        if len({column.size for column in columns_by_name.values()}) > 1:
            lengths_text = ", ".join(
                f"{name} has {column.size}" for name, column in columns_by_name.items()
            )
            raise InputError(f"the columns must have the same length, but {lengths_text}")
        columns_by_name["censored"] = (
            columns_by_name.get("censored", np.zeros(columns_by_name["y"].size)) != 0
        )
        return columns_by_name

    def _extract_subject_values(self, column_name: str, sample_counts: Array) -> Array | None:
        if (column := getattr(self, column_name)) is None:
            return None
        value_per_subject: Array = column[np.cumsum(sample_counts) - sample_counts]
        inconsistent_subjects = self.subject[column != np.repeat(value_per_subject, sample_counts)]
        if inconsistent_subjects.size:
            raise InputError(
                f"subject {inconsistent_subjects[0]} has several {column_name}s; "
                "the model is for one dose"
            )
        return value_per_subject

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return self.design.n_subjects

    @property
    def n_observations(self) -> int:
        """The number of samples."""
        return self.design.n_observations

    @property
    def log_limits(self) -> Array | None:
        """The log of each sample's limit of quantification, if any sample is censored.

        A measured sample does not record its limit. It is given the lowest value in the data,
        which is the lowest limit unless an assay with a lower one censored nothing.
        """
        if not self.censored.any():
            return None
        log_limit_per_sample: Array = np.where(self.censored, self.y, self.y.min())
        return log_limit_per_sample

    def select(self, rows: ArrayLike) -> "Dataset":
        """Select a subset of the rows.

        Args:
            rows: true for each row to keep.

        Returns:
            A new ``Dataset``, which keeps the notes.

        Raises:
            InputError: if ``rows`` does not match the data's length, or selects no row.

        Examples:
            >>> data = Dataset(subject=[1, 1, 1], time=[1, 24, 48], y=[2.1, 1.2, 0.4])
            >>> data.select(data.time >= 24).y
            array([1.2, 0.4])
        """
        selector = np.ma.filled(rows, False) if is_masked(rows) else np.asarray(rows)
        if selector.shape == self.y.shape and np.isin(selector, (0, 1)).all():
            selector = selector.astype(bool)  # numpy would take a column of 0s and 1s for indices
        try:
            row_indices = np.arange(self.y.size)[selector]
        except IndexError:
            raise InputError(
                f"rows must be true or false for each of {self.y.size:,} rows"
            ) from None
        if not row_indices.size:
            raise InputError("no row is selected")
        selection_note = (
            f"Then {row_indices.size:,} of those {self.y.size:,} samples were selected."
        )
        return Dataset(
            subject=self.subject[row_indices],
            time=self.time[row_indices],
            y=self.y[row_indices],
            dose=None if self.dose is None else self.dose[row_indices],
            duration=None if self.duration is None else self.duration[row_indices],
            route=self.route,
            censored=self.censored[row_indices],
            notes=(*self.notes, selection_note) if self.notes else (),
            draws=self.draws and Draws(*(draw_term[row_indices] for draw_term in self.draws)),
        )

    def sample_subjects(self, target_sample_count: int) -> "Dataset":
        """Select a fixed random subset of subjects, or return ``self`` if all are kept."""
        subject_mask = self.design.sample_subjects(target_sample_count)
        return self if subject_mask.all() else self.select(subject_mask[self.design.subject])

    def table(self) -> Table:
        """Return the first six rows as a table."""
        response_cells = [
            f"< {y:.4g}" if is_censored else y
            for y, is_censored in zip(self.y[:6], self.censored[:6], strict=True)
        ]
        rows = list(zip(map(str, self.subject[:6]), self.time[:6], response_cells, strict=True))
        truncation_notes = [f"The first 6 of {self.y.size:,} rows."] if self.y.size > 6 else []
        return Table(
            repr(self.design), ["subject", "time", "y"], rows, [*truncation_notes, *self.notes]
        )


class Datasets(NamedTuple):
    """Many datasets on one design, as [dataset, sample]. ``y`` is the limit where ``censored``."""

    y: Array
    censored: Array | None

    @classmethod
    def from_dataset(cls, data: Dataset) -> "Datasets":
        """Create a batch that contains only ``data``."""
        return cls(data.y[None], data.censored[None] if data.censored.any() else None)

    @classmethod
    def from_true_values(cls, y: Array, log_limits: Array | float | None) -> "Datasets":
        """Create a batch from true values ``y``, censored at or below ``log_limits``, if any."""
        censored = None if log_limits is None else y <= log_limits + 1e-9
        if censored is None or not censored.any():
            return cls(y, None)
        return cls(np.where(censored, np.asarray(log_limits), y), censored)

    @property
    def censored_by_sample(self) -> Array | None:
        """``censored`` as [sample, dataset]."""
        return None if self.censored is None else self.censored.T

    def select_samples(self, is_sample_kept: Array) -> "Datasets":
        """Select the same samples from each dataset."""
        return Datasets(
            self.y.T[is_sample_kept].T,
            None if self.censored is None else self.censored[:, is_sample_kept],
        )


def validate_dataset(data: object) -> Dataset:
    """Return ``data``, or raise ``InputError`` if it is not a ``Dataset``."""
    if not isinstance(data, Dataset):
        raise InputError(
            f"data must be a pk.Dataset, not {type(data).__name__}; pk.read_data makes one from a "
            "file or a DataFrame"
        )
    return data


def _validate_subject_ids(raw_subject_ids: Any) -> Array:
    subject_ids = np.asarray(raw_subject_ids)
    if subject_ids.dtype.kind == "f":
        return validate_finite("subject", subject_ids)
    if subject_ids.dtype.kind != "O":
        return subject_ids
    text_ids = subject_ids.astype(str)
    missing_id_row_indices = np.flatnonzero(np.isin(text_ids, ["None", "nan", "<NA>"]))
    if missing_id_row_indices.size:
        raise InputError(f"subject is missing at position {missing_id_row_indices[0]}")
    return text_ids
