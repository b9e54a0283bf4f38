"""Profile-likelihood intervals for a variance component."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_choice,
    validate_finite,
    validate_non_negative,
    validate_probability,
)
from pkteach.fitting.batch import fit_batch, select_estimator, validate_batch
from pkteach.fitting.estimator import ProfileLikelihood
from pkteach.fitting.fitter import Fitter, make_fitter
from pkteach.inference.auto_mean import make_fitter_for_data
from pkteach.inference.profile_limits import solve_limits
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.design import Design
from pkteach.model.kinetics import Curve
from pkteach.model.variances import LABELS, SYMBOLS
from pkteach.tables import Table, Tabular


@dataclass(frozen=True, repr=False)
class Interval(Tabular):
    """A profile-likelihood interval, or arrays of them from ``profile_many``.

    Attributes:
        component: its name, such as ``"sigma2"``.
        fitter: the design, mean and method of the fit.
        level: the confidence level.
        estimate: the maximum-likelihood estimate.
        lower: the lower limit; NaN where the fit failed.
        upper: the upper limit; infinite if the data set none.
    """

    component: str
    fitter: Fitter
    level: float
    estimate: Any
    lower: Any
    upper: Any

    def table(self) -> Table:
        """Tabulate the estimate and its limits, for the first ten datasets."""
        estimate_and_limit_rows = np.column_stack([self.estimate, self.lower, self.upper])[
            :10
        ].tolist()
        return Table(
            f"{100 * self.level:g}% profile-likelihood interval, "
            f"{LABELS[self.fitter.candidates[0]]}: {self.fitter}",
            ["component", "estimate", "lower", "upper"],
            [
                [SYMBOLS[self.component], *estimate_and_limits]
                for estimate_and_limits in estimate_and_limit_rows
            ],
        )


def profile_interval(
    data: Dataset,
    component: str,
    *,
    candidate: str = "me_sde",
    level: float = 0.95,
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
) -> Interval:
    """Compute a profile-likelihood confidence interval for one variance component.

    It holds each value v whose deviance, 2(log L at the maximum − log L at the best fit with the
    component held at v), is within the χ²₁ quantile. Unlike estimate ± 2 SE it never takes a
    variance below zero, and it keeps its width when the estimate is zero. If the true variance is
    at or near zero, it covers more often than its level says.

    Args:
        data: log concentrations.
        component: one that the candidate estimates: ``"tau2"``, ``"sigma2"`` or ``"r2"``, for the
            random slope ``"slope2"`` or ``"covariance"``, or for a population model ``"a2"``.
        candidate: the model, by name.
        level: the confidence level, between 0 and 1.
        mean: the curve that is fitted, as in ``compare``.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.

    Returns:
        An ``Interval``, with ``estimate``, ``lower`` and ``upper`` in the component's unit.

    Raises:
        InputError: if the candidate does not estimate the component, or its fit has no maximum.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8, 12], 50), truth, rng=2)
        >>> interval = pk.profile_interval(data, "sigma2", mean="linear")
        >>> round(interval.lower, 3), round(interval.upper, 3)
        (0.009, 0.024)
    """
    level, fitter = (
        validate_probability("level", level),
        make_fitter_for_data(data, [candidate], mean, method, r2),
    )
    batch_interval = _compute_intervals(fitter, Datasets.from_dataset(data), component, level)
    if np.isnan(batch_interval.lower[0]):
        raise InputError(f"no interval: the fit of {candidate!r} reached no maximum")
    scalar_fields = {
        field_name: getattr(batch_interval, field_name)[0].item()
        for field_name in ("estimate", "lower", "upper")
    }
    return replace(batch_interval, **scalar_fields)


def profile_many(
    design: Design,
    y: ArrayLike,
    component: str,
    *,
    candidate: str = "me_sde",
    level: float = 0.95,
    mean: str | Curve = "linear",
    method: str = "ml",
    r2: float | None = None,
) -> Interval:
    """Compute the ``profile_interval`` of each dataset of a batch, as for a coverage study.

    Args:
        design: the sampling plan that the datasets share.
        y: log concentrations as [dataset, sample], as from ``draw``.
        component: the name of a variance component that the candidate estimates.
        candidate: the model, by name.
        level: the confidence level, between 0 and 1.
        mean: the curve that is fitted, as in ``compare``, but not ``"auto"``.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.

    Returns:
        An ``Interval`` of arrays, with an entry for each dataset: NaN where the fit failed.

    Raises:
        InputError: if ``y`` has another shape, or the candidate does not estimate the component.

    Examples:
        >>> import pkteach as pk
        >>> design = pk.Design([0.5, 1, 2, 4, 8, 12], 50)
        >>> y = pk.draw(design, pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04), 200, rng=1).y
        >>> intervals = pk.profile_many(design, y, "sigma2")
        >>> print(((intervals.lower < 0.02) & (0.02 < intervals.upper)).mean())
        0.92
    """
    level = validate_probability("level", level)
    fitter = make_fitter(design, mean, [candidate], method, r2)
    return _compute_intervals(fitter, Datasets(validate_batch(design, y), None), component, level)


def _compute_intervals(
    fitter: Fitter, dataset_batch: Datasets, component: str, confidence_level: float
) -> Interval:
    profile_likelihood = _make_profile(fitter, dataset_batch, component)
    component_estimates = profile_likelihood.fits.variances[profile_likelihood.component]
    return Interval(
        profile_likelihood.component,
        fitter,
        confidence_level,
        component_estimates,
        *solve_limits(profile_likelihood, confidence_level),
    )


def _make_profile(fitter: Fitter, dataset_batch: Datasets, component: str) -> ProfileLikelihood:
    (name,) = fitter.candidates
    component = validate_choice(
        f"a component that {name!r} estimates", component, fitter.get_estimated_components(name)
    )
    candidate_fits = fit_batch(fitter, dataset_batch)[name]
    return select_estimator(fitter, name, dataset_batch).build_profile(
        candidate_fits, dataset_batch, component
    )


def profile_deviance(
    data: Dataset,
    component: str,
    values: ArrayLike,
    *,
    candidate: str = "me_sde",
    mean: str | Curve = "auto",
    method: str = "ml",
    r2: float | None = None,
) -> Array:
    """Compute the profile deviance with a component fixed at each of ``values``.

    Args:
        data: log concentrations.
        component: the name of a variance component that the candidate estimates.
        values: the values at which to fix it, in the component's unit.
        candidate: the model, by name.
        mean: the curve that is fitted, as in ``compare``.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.

    Returns:
        For each value, twice the decrease in log-likelihood from the maximum, with the other
        parameters refitted. ``profile_interval`` thresholds this curve.

    Raises:
        InputError: if the candidate does not estimate the component, or a variance is negative.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> data = pk.simulate(pk.Design([0.5, 1, 2, 4, 8, 12], 50), truth, rng=2)
        >>> pk.profile_deviance(data, "sigma2", [0, 0.02, 0.04], mean="linear").round(1)
        array([48.2,  1.5, 20.4])
    """
    fitter = make_fitter_for_data(data, [candidate], mean, method, r2)
    profile_likelihood = _make_profile(fitter, Datasets.from_dataset(data), component)
    fixed_values = (validate_finite if profile_likelihood.is_signed else validate_non_negative)(
        "values", values
    ).ravel()
    if not fixed_values.size:
        raise InputError(f"values must have at least one number, but got {values!r}")
    return profile_likelihood.compute_deviance(fixed_values, np.zeros(fixed_values.size, dtype=int))
