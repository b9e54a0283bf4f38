"""A score test of a population model's curve against a free shape."""

from dataclasses import dataclass
from typing import NamedTuple, override

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.population.laplace import compute_laplace_terms
from pkteach.fitting.population.result import PopulationFits
from pkteach.fitting.population.subjects import Subjects
from pkteach.model.design import Design
from pkteach.model.structural import StructuralModel

MAX_DISTINCT_TIMES, KNOT_COUNT = 12, 9  # with more times, shifts are linear between knots
MIN_SINGULAR_VALUE = 1e-3  # of the Jacobian of log concentration in the log parameters
RIDGE = 1e-6  # so that a shift that the data do not determine stays finite


class LackOfFit(NamedTuple):
    """The score test of a shift in log concentration at each time, the same for all subjects.

    ``saturation_statistic`` has one degree of freedom. It tests the shift that is proportional to
    the area under the curve so far, which is the first-order effect of saturable elimination.
    """

    statistic: float
    df: int
    largest_shift: float
    saturation_statistic: float


@dataclass(frozen=True)
class ShiftedModel(StructuralModel):
    """A model whose last parameters multiply ``shifts``, which are linear between ``knots``."""

    knots: Array
    shifts: Array

    @override
    def evaluate_log_curve(
        self, t: Array, phi: Array, duration: Array | float | None = None
    ) -> tuple[Array, Array]:
        q = len(self.parameter_names)
        curve, jacobian = super().evaluate_log_curve(t, phi[:q], duration)
        basis = np.array([np.interp(t, self.knots, shift) for shift in self.shifts.T])
        shift_jacobian = np.broadcast_to(basis, (len(basis), *curve.shape))
        shifted_curve = curve + (basis * phi[q:, None]).sum(axis=0)
        return shifted_curve, np.concatenate([jacobian, shift_jacobian])


@np.errstate(all="ignore")
def compute_lack_of_fit(fits: PopulationFits) -> LackOfFit:
    """Test the first dataset's fit. The shifts are further parameters that do not vary."""
    subjects, q = fits.search.subjects, len(fits.beta)
    knots, shifts, area_shift = _find_orthogonal_shifts(subjects, fits.beta[:, 0])
    padding, no_padding = (0, shifts.shape[1]), (0, 0)
    fitted_units = fits.search.build_likelihood(None).build_units(
        fits.optimum.x[:, :1], np.arange(1)
    )
    units = fitted_units._replace(
        mu=np.pad(fitted_units.mu, [padding, no_padding]),
        omega=np.pad(fitted_units.omega, [padding, padding, no_padding]),
    )
    alpha = np.pad(fits.optimum.score[..., 0], [padding, no_padding])
    model = ShiftedModel(**vars(subjects.model), knots=knots, shifts=shifts)
    shifted_subjects = Subjects(subjects.design, model, subjects.y, subjects.censored)
    terms = compute_laplace_terms(shifted_subjects, units, alpha)
    score = terms.mu_gradient.sum(axis=-1)
    information = terms.precision.sum(axis=-1) + RIDGE * np.eye(score.size)
    # The curve's own score is not quite zero, and what it could gain alone is no lack of fit. It
    # cannot just be set to zero: where visits are wholly censored, the shifts repeat it.
    step = np.linalg.solve(information, score)
    baseline = score[:q] @ np.linalg.solve(information[:q, :q], score[:q])
    directions = np.vstack([np.eye(q, score.size), np.r_[np.zeros(q), area_shift]])
    directed_score = directions @ score
    directed_step = np.linalg.solve(directions @ information @ directions.T, directed_score)
    return LackOfFit(
        float(score @ step - baseline),
        shifts.shape[1],
        float(np.abs(shifts @ step[q:]).max()),
        float(directed_score @ directed_step - baseline),
    )


def choose_knots(design: Design) -> Array:
    """Return the distinct sampling times or, if there are many, some of their quantiles."""
    knots = np.unique(design.times)
    if knots.size > MAX_DISTINCT_TIMES:
        return np.asarray(np.quantile(knots, np.linspace(0, 1, KNOT_COUNT)))
    return knots


def _find_orthogonal_shifts(subjects: Subjects, mu: Array) -> tuple[Array, Array, Array]:
    """Return knots, and the shifts at them that no change of the curve's parameters can make.

    A rate that has run to zero or infinity changes nothing: a bolus cannot be made to rise. The
    third result is the cumulative area under the curve, as a unit vector in terms of those shifts.
    """
    design, knots = subjects.design, choose_knots(subjects.design)
    duration = None if design.duration is None else np.median(design.duration)
    log_curve, jacobian = subjects.model.evaluate_log_curve(knots, mu, duration)
    singular_vectors, singular_values, _ = np.linalg.svd(jacobian.T)
    shifts = singular_vectors[:, np.count_nonzero(singular_values > MIN_SINGULAR_VALUE) :]
    grid = np.geomspace(knots[-1] / 1000, knots[-1], 200)
    concentration = np.exp(
        subjects.model.evaluate_log_curve(grid, mu, duration)[0] - log_curve.max()
    )
    area_shift = np.interp(knots, grid, np.cumsum(concentration * grid)) @ shifts
    if not 0 < (norm := np.linalg.norm(area_shift)) < np.inf:
        return knots, shifts, np.eye(shifts.shape[1])[0]
    return knots, shifts, area_shift / norm
