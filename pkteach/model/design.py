"""Study designs: each subject's sampling times and dose."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_choice,
    validate_count,
    validate_non_negative,
    validate_positive,
)

MAX_OBSERVATIONS = 20_000_000
ROUTES = ("oral", "iv")


class Design:
    """A study's sampling plan.

    Args:
        times: times since the dose, in any unit: one shared list, or one for each subject.
        n_subjects: how many subjects share the one list.
        dose: one dose, or one for each subject. ``None`` if it is not known.
        duration: how long an infusion lasts, in the unit of ``times``: one value, or one for each
            subject, where 0 is a bolus. ``None`` if no dose is infused.
        route: ``"oral"`` for any extravascular dose, ``"iv"``, or ``None`` if it is not known.

    Attributes:
        time: the time of each sample, by subject and then by time.
        subject: the subject of each sample, counted from 0.
        counts: the number of samples of each subject.
        n_subjects: the number of subjects.
        n_observations: the number of samples, at most 20 million.
        dose: the dose of each subject, or ``None``.
        duration: the duration of each subject's infusion, or ``None``.
        route: ``"oral"``, ``"iv"`` or ``None``.

    Raises:
        InputError: if a time or duration is negative, a dose is not positive, or the lengths
            disagree.

    Examples:
        >>> Design([0.5, 1, 2, 4], n_subjects=12)
        12 subjects at t = 0.5, 1, 2, 4
        >>> design = Design([[1, 4], [2, 3, 8]], dose=[100, 200])
        >>> design.time, design.subject
        (array([1., 4., 2., 3., 8.]), array([0, 0, 1, 1, 1]))
    """

    def __init__(
        self,
        times: Sequence[Any] | Array,
        n_subjects: int | None = None,
        dose: ArrayLike | None = 100.0,
        *,
        duration: ArrayLike | None = None,
        route: str | None = None,
    ) -> None:
        if not np.iterable(times) or len(times) == 0:
            raise InputError(
                f"times must be a list with at least one sampling time, but got {times!r}"
            )
        if np.iterable(next(iter(times))):
            if n_subjects not in (None, len(times)):
                raise InputError(f"n_subjects is {n_subjects}, but times has {len(times)} lists")
            schedules = [_validate_schedule(subject_times) for subject_times in times]
            self._set_arrays(
                np.concatenate(schedules), np.array([schedule.size for schedule in schedules]), dose
            )
        else:
            common_schedule = _validate_schedule(times)
            subject_count = validate_count(
                "n_subjects", n_subjects, maximum=MAX_OBSERVATIONS // common_schedule.size
            )
            self._set_arrays(
                np.tile(common_schedule, subject_count),
                np.full(subject_count, common_schedule.size),
                dose,
            )
        self._set_administration(duration, route)

    @classmethod
    def from_rows(
        cls,
        sample_times: Array,
        samples_per_subject: Array,
        dose: ArrayLike | None,
        duration: ArrayLike | None = None,
        route: str | None = None,
    ) -> Self:
        """Create a design from validated samples that are sorted by subject and time."""
        design = cls.__new__(cls)
        design._set_arrays(sample_times, samples_per_subject, dose)
        design._set_administration(duration, route)
        return design

    def _set_arrays(
        self, sample_times: Array, samples_per_subject: Array, dose: ArrayLike | None
    ) -> None:
        self.n_subjects = samples_per_subject.size
        self.n_observations = validate_count(
            "the number of samples", sample_times.size, maximum=MAX_OBSERVATIONS
        )
        self.time, self.counts = sample_times, samples_per_subject
        self.dose: Array | None = None
        if dose is not None:
            doses = validate_positive("dose", dose)
            if doses.shape not in ((), samples_per_subject.shape):
                raise InputError(
                    f"there are {doses.size} doses for {samples_per_subject.size} subjects"
                )
            self.dose = np.broadcast_to(doses, samples_per_subject.shape)

    def _set_administration(self, duration: ArrayLike | None, route: str | None) -> None:
        self.route = None if route is None else validate_choice("route", route, ROUTES)
        durations = validate_non_negative("duration", 0 if duration is None else duration)
        if durations.shape not in ((), self.counts.shape):
            raise InputError(f"there are {durations.size} durations for {self.n_subjects} subjects")
        self.duration = np.broadcast_to(durations, self.counts.shape) if durations.any() else None

    @cached_property
    def subject(self) -> Array:
        """The subject of each sample, counted from 0."""
        return np.repeat(np.arange(self.n_subjects), self.counts)

    @cached_property
    def first_sample_indices(self) -> Array:
        """The index of each subject's first sample."""
        first_indices: Array = np.cumsum(self.counts) - self.counts
        return first_indices

    @cached_property
    def gaps(self) -> Array:
        """The time from the subject's previous sample, or from the dose, to each sample."""
        gaps = np.diff(self.time, prepend=0.0)
        gaps[self.first_sample_indices] = self.time[self.first_sample_indices]
        return gaps

    @cached_property
    def is_common(self) -> bool:
        """Whether every subject is sampled at the same times."""
        samples_per_subject = self.counts[0]
        return bool(
            (self.counts == samples_per_subject).all()
            and (
                self.time.reshape(-1, samples_per_subject) == self.time[:samples_per_subject]
            ).all()
        )

    @property
    def times(self) -> Array:
        """The schedule that all subjects share, or else the distinct sampling times."""
        return self.time[: self.counts[0]] if self.is_common else np.unique(self.time)

    @property
    def row_dose(self) -> Array | None:
        """The subject's dose for each sample."""
        return None if self.dose is None else self.dose[self.subject]

    @property
    def row_duration(self) -> Array | None:
        """The duration of the subject's infusion, for each sample."""
        return None if self.duration is None else self.duration[self.subject]

    def sample_subjects(self, target_sample_count: int) -> Array:
        """Return the mask of a fixed random subset of subjects, with about the target sample count.

        The subset has at least 10 subjects, or all of a smaller study. Often only a few are
        sampled early, and only they show absorption or a fast phase. The subset therefore includes
        five subjects, if the study has them, in each e-fold range of time and at t = 0.
        """
        selected_count = max(10, self.n_subjects * target_sample_count // self.n_observations)
        if selected_count >= self.n_subjects:
            return np.ones(self.n_subjects, dtype=bool)
        random_subject_ranks = np.random.default_rng(1).permutation(self.n_subjects)
        is_selected = np.arange(self.n_subjects) < selected_count  # both masks are indexed by rank
        if not self.is_common:
            time_bin_edges = np.r_[0, self.time.max() * np.exp(np.arange(-10, 0))]
            is_sampled_in_bin = np.zeros((time_bin_edges.size + 1, self.n_subjects), dtype=bool)
            is_sampled_in_bin[
                np.searchsorted(time_bin_edges, self.time), random_subject_ranks[self.subject]
            ] = True
            for has_sample_in_bin in is_sampled_in_bin:
                is_selected[np.flatnonzero(has_sample_in_bin)[:5]] = True
        return is_selected[random_subject_ranks]

    def select_subjects(self, is_subject_kept: Array) -> "Design":
        """Return the design of a subset of the subjects.

        Args:
            is_subject_kept: true for each subject to keep.

        Returns:
            The design of the selected subjects, with their doses.

        Examples:
            >>> Design([[1, 4], [2, 3, 8]]).select_subjects(np.array([False, True])).time
            array([2., 3., 8.])
        """
        kept_doses = None if self.dose is None else self.dose[is_subject_kept]
        kept_durations = None if self.duration is None else self.duration[is_subject_kept]
        kept_sample_times, kept_sample_counts = (
            self.time[is_subject_kept[self.subject]],
            self.counts[is_subject_kept],
        )
        return Design.from_rows(
            kept_sample_times, kept_sample_counts, kept_doses, kept_durations, self.route
        )

    def __repr__(self) -> str:
        if self.is_common:
            return f"{self.n_subjects:,} subjects at t = {', '.join(f'{t:g}' for t in self.times)}"
        return f"{self.n_subjects:,} subjects on their own schedules ({self.time.size:,} samples)"


def validate_design(design: object) -> Design:
    """Return ``design``, or raise ``InputError`` if it is not a ``Design``."""
    if not isinstance(design, Design):
        raise InputError(f"design must be a pk.Design, not {type(design).__name__}")
    return design


def _validate_schedule(times: ArrayLike) -> Array:
    schedule = validate_non_negative("times", times)
    if schedule.ndim != 1 or schedule.size == 0:
        raise InputError(
            "times needs a flat list with at least one sampling time for each subject, "
            f"but got shape {schedule.shape}"
        )
    return np.sort(schedule)
