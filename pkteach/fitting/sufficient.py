"""A batch of datasets on one design, reduced to what the likelihood needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.linalg import compute_triangular_factor
from pkteach.model.design import Design
from pkteach.model.kinetics import Curve, evaluate_curve
from pkteach.model.means import Mean
from pkteach.model.variances import Variances


@dataclass(frozen=True)
class SufficientStatistics:
    """Log concentrations less the mean's known offset, with the datasets along the last axis.

    On a common schedule the subjects' average and their scatter matrix S are sufficient, so n
    subjects shrink to one average profile and a few rows R with RᵀR = S.
    """

    design: Design
    mean: Mean
    y: Array  #: [sample, dataset]; on a common schedule, the average profile
    scatter: Array  #: [row of R, sample, dataset]; no rows on an irregular schedule

    @staticmethod
    def concatenate(statistics_batches: Sequence["SufficientStatistics"]) -> "SufficientStatistics":
        """Concatenate several batches on one design."""
        y, scatter_factor = (
            np.hstack([batch_statistics.y for batch_statistics in statistics_batches]),
            np.dstack([batch_statistics.scatter for batch_statistics in statistics_batches]),
        )
        return replace(statistics_batches[0], y=y, scatter=scatter_factor)

    @property
    def subjects_per_profile(self) -> int:
        """The number of subjects that each profile in ``y`` represents."""
        return self.design.n_observations // len(self.y)

    @property
    def profile_design(self) -> Design:
        """The design of ``y``."""
        if self.subjects_per_profile == 1:
            return self.design
        return Design.from_rows(self.design.times, self.design.counts[:1], None)


def summarise(design: Design, mean: Mean, y: Array) -> SufficientStatistics:
    """Reduce a batch of datasets to their sufficient statistics.

    Args:
        design: the sampling plan that they share.
        mean: its known offset is taken out.
        y: log concentrations, as [dataset, sample].

    Returns:
        The statistics. On an irregular schedule they keep every sample.

    Examples:
        >>> from pkteach.model.means import make_mean
        >>> design = Design([1, 2], n_subjects=3, dose=None)
        >>> y = np.array([[1, 0, 2, 2, 3, 1.0]])
        >>> statistics = summarise(design, make_mean("linear", design), y)
        >>> root = statistics.scatter[:, :, 0]
        >>> statistics.y.ravel(), (root.T @ root).round(6).tolist()
        (array([2., 1.]), [[2.0, 1.0], [1.0, 2.0]])
    """
    z = np.subtract(y.T, mean.compute_offset(design.time, design.row_dose)[:, None], order="C")
    if not design.is_common or design.n_subjects == 1:
        return SufficientStatistics(design, mean, z, np.empty((0, *z.shape)))
    z = z.reshape(design.n_subjects, -1, len(y))
    average_profile = z.mean(axis=0)
    z -= average_profile
    return SufficientStatistics(design, mean, average_profile, compute_triangular_factor(z))


def can_draw_summaries(design: Design, truth: object) -> bool:
    """Return whether subjects are identically normal, as ``draw_summaries`` requires."""
    has_common_dose = design.dose is None or np.ptp(design.dose) == 0
    if not (isinstance(truth, Variances) and design.is_common and has_common_dose):
        return False
    # Cholesky's method needs a covariance matrix that is well clear of singular.
    return bool(truth.r2 > 1e-10 * truth.matrix(design.times[-1:]).item())


def draw_summaries(
    design: Design,
    mean: Mean,
    truth: Variances,
    curve: Curve,
    replicates: int,
    rng: np.random.Generator,
) -> SufficientStatistics:
    """Simulate sufficient statistics, at a cost that does not depend on the number of subjects.

    The average profile is normal and, independently, S is Wishart. Bartlett's decomposition
    draws S from a triangle of normal and χ variables. The distribution is exactly that of
    simulating every subject and calling ``summarise``.

    Args:
        design: one for which ``can_draw_summaries`` holds, with this truth.
        mean: what will be fitted.
        truth: the variances.
        curve: the mean that generates the data.
        replicates: the number of datasets.
        rng: the source of random numbers.

    Returns:
        The statistics of that many datasets.
    """
    t, subject_count = design.times, design.n_subjects
    scatter_row_count = min(subject_count - 1, t.size)
    z = np.zeros((scatter_row_count + 1, t.size, replicates))
    for scatter_row_index in range(scatter_row_count):
        z[scatter_row_index, scatter_row_index] = np.sqrt(
            rng.chisquare(subject_count - 1 - scatter_row_index, replicates)
        )
        rng.standard_normal(out=z[scatter_row_index, scatter_row_index + 1 :])
    z[scatter_row_count] = rng.standard_normal((t.size, replicates)) / np.sqrt(subject_count)
    z = np.einsum("st,jtr->jsr", np.linalg.cholesky(truth.matrix(t)), z)
    dose = None if design.dose is None else np.full(t.size, design.dose[0])
    expected_profile = evaluate_curve(curve, t, dose, mean.duration) - mean.compute_offset(t, dose)
    return SufficientStatistics(
        design, mean, expected_profile[:, None] + z[scatter_row_count], z[:scatter_row_count]
    )
