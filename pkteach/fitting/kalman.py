"""The recursion that makes the likelihood cost one pass over a subject's samples.

The innovation v of a sample is its value minus the best prediction from the samples before it in
the recursion. Innovations are independent, so their variances F give the density. Take the changes
d between successive samples, with d₁ the first value. Only neighbouring changes are correlated,
through the error that they share, so the recursion may run either way. From the last sample back,

    vₖ = dₖ + (r²/Fₖ₊₁) vₖ₊₁,      Fₖ = σ²(tₖ − tₖ₋₁) + 2r² − r⁴/Fₖ₊₁,
    v₁ = d₁ + (r²/F₂) v₂,          F₁ = τ² + σ²t₁ + r² − r⁴/F₂.

That way τ² enters at the very end, so one pass serves for any number of values of it. Nothing is
divided by a component, so any may be huge, or zero so long as σ² or r² is not. A further random
effect is estimated from the later samples too, and taken out of the innovations.
"""

from collections.abc import Iterator

import numpy as np

from pkteach.array_types import Array
from pkteach.model.design import Design
from pkteach.model.variance_components import RandomEffect, Theta
from pkteach.model.variances import decompose_random_effects

SUBJECTS_PER_BLOCK = 512  # small enough that the work stays in the processor's cache


class Block:
    """A group of subjects' samples, ordered by visit: all first samples, then all second ones.

    Subjects with more samples come first, so each step of the recursion is one slice. Working
    arrays are [..., sample, point, dataset], where a point is one choice of the variances.

    Attributes:
        width: the number of subjects.
        rows: the index of each sample in the design.
        time: the time of each sample.
        steps: for each visit but the first, the slices of the visit before it and of itself.
    """

    def __init__(self, design: Design, subjects: Array) -> None:
        samples_per_subject, first_rows = (
            design.counts[subjects],
            design.first_sample_indices[subjects],
        )
        visit_widths = np.searchsorted(
            -samples_per_subject, -np.arange(samples_per_subject[0])
        ).tolist()
        visit_ends = np.cumsum(visit_widths).tolist()
        self.width = subjects.size
        self.rows = np.concatenate(
            [
                first_rows[:visit_subject_count] + visit_index
                for visit_index, visit_subject_count in enumerate(visit_widths)
            ]
        )
        self.time = design.time[self.rows]
        self.gaps = design.gaps[self.rows, None, None]
        self.steps = [
            (
                slice(
                    visit_ends[visit_index] - visit_widths[visit_index],
                    visit_ends[visit_index] - visit_widths[visit_index] + visit_subject_count,
                ),
                slice(visit_ends[visit_index], visit_ends[visit_index + 1]),
            )
            for visit_index, visit_subject_count in enumerate(visit_widths[1:])
        ]

    def compute_changes(self, sample_values: Array) -> Array:
        """Return the changes d of ``sample_values``, whose first axis is this block's samples."""
        changes = sample_values.copy(order="K")
        for previous_visit_slice, current_visit_slice in self.steps:
            changes[current_visit_slice] -= sample_values[previous_visit_slice]
        return changes

    def run_filter(self, theta: Theta, *changes: Array) -> tuple[Array, list[Array]]:
        """Run the recursion, leaving out the random intercept, whose variance adds to F₁.

        Args:
            theta: the components, each [point, dataset], or [point, 1] if the datasets share it.
            changes: arrays [column, sample, point, dataset]; the last two axes may have length 1.

        Returns:
            The variances F as [sample, point, dataset], and the innovations of each array.
        """
        innovation_variances, step_gains = self._compute_variances(theta["sigma2"], theta["r2"])
        time_varying_effects = decompose_random_effects(theta)[1]
        effect_changes = [
            self.compute_changes(effect.shape(self.time[:, None, None]))[None]
            for effect in time_varying_effects
        ]
        innovations = [
            self._compute_innovations(column_changes, step_gains, innovation_variances.shape[1:])
            for column_changes in (*changes, *effect_changes)
        ]
        for effect in reversed(time_varying_effects):
            self._add_effect(effect, innovations.pop(), innovation_variances, innovations)
        return innovation_variances, innovations

    def _compute_variances(self, sigma2: Array, r2: Array) -> tuple[Array, list[Array]]:
        """Return the variances F, and the gain r²/F with which each step propagates v."""
        innovation_variances = np.multiply(
            self.gaps, sigma2, out=np.empty((self.rows.size, *r2.shape))
        )
        innovation_variances[: self.width] += r2
        innovation_variances[self.width :] += 2 * r2
        step_gains = []
        for previous_visit_slice, current_visit_slice in reversed(self.steps):
            step_gains.append(r2 / innovation_variances[current_visit_slice])
            innovation_variances[previous_visit_slice] -= r2 * step_gains[-1]
        return innovation_variances, step_gains

    def _compute_innovations(
        self, changes: Array, step_gains: list[Array], point_dataset_shape: tuple[int, ...]
    ) -> Array:
        innovations = np.empty(
            (
                len(changes),
                self.rows.size,
                point_dataset_shape[0],
                max(point_dataset_shape[1], changes.shape[-1]),
            )
        )
        innovations[...] = changes
        for (previous_visit_slice, current_visit_slice), step_gain in zip(
            reversed(self.steps), step_gains, strict=True
        ):
            innovations[:, previous_visit_slice] += step_gain * innovations[:, current_visit_slice]
        return innovations

    def _add_effect(
        self,
        effect: RandomEffect,
        effect_innovations: Array,
        innovation_variances: Array,
        innovations: list[Array],
    ) -> None:
        """Add a random multiple of the column with innovations ``effect_innovations``, in place."""
        regression_weights = effect_innovations / innovation_variances
        # The multiple's variance and mean, given the subject's later samples, are those of a
        # regression on z with a normal prior.
        posterior_effect_variance = effect.variance / (
            1 + effect.variance * self._sum_later_samples(regression_weights * effect_innovations)
        )
        effect_sample_covariance = effect_innovations * posterior_effect_variance
        for column_innovations in innovations:
            column_innovations[...] -= effect_sample_covariance * self._sum_later_samples(
                regression_weights * column_innovations
            )
        innovation_variances += (effect_sample_covariance * effect_innovations)[0]

    def _sum_later_samples(self, values: Array) -> Array:
        """Return, for each sample, the sum of ``values`` over the subject's later samples."""
        later_sample_sums = np.zeros_like(values)
        for previous_visit_slice, current_visit_slice in reversed(self.steps):
            np.add(
                later_sample_sums[:, current_visit_slice],
                values[:, current_visit_slice],
                out=later_sample_sums[:, previous_visit_slice],
            )
        return later_sample_sums


def iter_blocks(design: Design) -> Iterator[Block]:
    """Yield the design's subjects in blocks, by decreasing number of samples."""
    subjects_by_sample_count = np.argsort(-design.counts, kind="stable")
    for block_subject_indices in np.array_split(
        subjects_by_sample_count, -(-subjects_by_sample_count.size // SUBJECTS_PER_BLOCK)
    ):
        yield Block(design, block_subject_indices)
