"""Moment estimates from two samples of each subject.

With Z = Y − m(t) and D = Z₂ − Z₁,

    Var(D) = σ²(t₂ − t₁) + 2r²,   Var(Z₁) = τ² + σ²t₁ + r²,   Cov(D, Z₁) = −r².
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_count,
    validate_finite,
    validate_non_negative,
    validate_scalar,
)
from pkteach.model.dataset import Dataset, validate_dataset
from pkteach.model.variances import COMPONENTS
from pkteach.tables import Table, Tabular


@dataclass(frozen=True, repr=False)
class MomentEstimates(Tabular):
    """Unbiased estimates, which may be negative. Arrays if the summaries were arrays.

    Attributes:
        sigma2: the estimate of σ², per unit of time.
        tau2: the estimate of τ².
        r2: the estimate of r², or the value that was given.
        sigma2_se: its standard error for normal data; ``None`` unless the number of subjects is
            known.
        tau2_se: the same for τ².
        r2_se: the same for r²; also ``None`` if r² was given.

    Examples:
        >>> estimates = moment_estimates(var_d=0.44, var_z1=0.68, t1=1, t2=2, r2=0.04)
        >>> round(estimates.sigma2, 2), round(estimates.tau2, 2)
        (0.36, 0.28)
    """

    sigma2: Any
    tau2: Any
    r2: Any
    sigma2_se: Any = None
    tau2_se: Any = None
    r2_se: Any = None

    @property
    def negative(self) -> tuple[str, ...]:
        """The components with an estimate below zero."""
        return tuple(
            component_name
            for component_name in ("sigma2", "tau2", "r2")
            if np.any(getattr(self, component_name) < 0)
        )

    def table(self) -> Table:
        """Tabulate the estimates and their standard errors, with a note on each negative one."""
        rows = []
        for name in ("sigma2", "tau2", "r2"):
            standard_error = getattr(self, f"{name}_se")
            rows.append(
                [
                    COMPONENTS[name].symbol,
                    getattr(self, name),
                    "–" if standard_error is None else standard_error,
                ]
            )
        negative_estimate_notes = [
            f"The estimate of {COMPONENTS[name].symbol} is negative, which no variance can be. "
            "Chance does this often when the true value is small; a wrong r² or a wrong model "
            "can too. It is not set to zero, which would bias it; pk.compare fits within bounds."
            for name in self.negative
        ]
        return Table(
            "Moment estimates",
            ["component", "estimate", "standard error"],
            rows,
            negative_estimate_notes,
        )


def process_variance(*, var_d: ArrayLike, t1: float, t2: float, r2: ArrayLike) -> Any:
    """Estimate process noise from the variance of changes: σ² = (Var(D) − 2r²) / (t₂ − t₁).

    Args:
        var_d: the variance, over subjects, of the change D in log concentration from t₁ to t₂.
        t1: the first time, since the dose.
        t2: the second time, in the same unit.
        r2: the variance of measurement error.

    Returns:
        σ² per unit of time, which may be negative. An array if ``var_d`` or ``r2`` is one.

    Raises:
        InputError: if a variance or a time is negative, or t₂ is not later than t₁.

    Examples:
        >>> round(process_variance(var_d=0.28, t1=1, t2=3, r2=0.02), 6)
        0.12
    """
    return moment_estimates(var_d=var_d, var_z1=0.0, t1=t1, t2=t2, r2=r2).sigma2


def moment_estimates(
    data: Dataset | None = None,
    *,
    var_d: ArrayLike | None = None,
    var_z1: ArrayLike | None = None,
    cov_dz1: ArrayLike | None = None,
    t1: float | None = None,
    t2: float | None = None,
    r2: ArrayLike | None = None,
    n: int | None = None,
) -> MomentEstimates:
    """Solve the moment equations for σ² and τ², from a dataset or from its summaries.

    With D the change from t₁ to t₂ and Z₁ the first residual, σ² = (Var(D) − 2r²) / (t₂ − t₁) and
    τ² = Var(Z₁) − σ²t₁ − r².

    Args:
        data: a dataset; the subjects sampled at both ``t1`` and ``t2`` are used.
        var_d: instead of ``data``, the sample variance of the changes D.
        var_z1: instead of ``data``, the sample variance at the first time.
        cov_dz1: their sample covariance, needed only if ``r2`` is not given.
        t1: the first time; for a dataset, by default its earliest.
        t2: the second time; for a dataset, by default its latest.
        r2: the known measurement-error variance. If omitted, it is estimated by −Cov(D, Z₁).
        n: the number of subjects in the summaries, for standard errors.

    Returns:
        ``MomentEstimates``, with ``sigma2`` per unit of time, ``tau2`` and ``r2``.

    Raises:
        InputError: if both a dataset and summaries are given, or neither; if t₂ is not later than
            t₁; if fewer than two subjects are sampled at both times; or if a sample at either is
            censored.

    Examples:
        >>> estimates = moment_estimates(var_d=0.44, var_z1=0.68, t1=1, t2=2, r2=0.04)
        >>> round(estimates.sigma2, 6), round(estimates.tau2, 6)
        (0.36, 0.28)
    """
    if data is not None:
        if any(given_moment is not None for given_moment in (var_d, var_z1, cov_dz1, n)):
            raise InputError("give either a dataset or its summaries, not both")
        data = validate_dataset(data)
        t1, t2 = data.time.min() if t1 is None else t1, data.time.max() if t2 is None else t2
        first_time_values, second_time_values = _extract_paired_values(data, t1, t2)
        (var_d, cov_dz1), (_, var_z1) = np.cov(
            second_time_values - first_time_values, first_time_values
        )
        n = first_time_values.size
    if var_d is None or var_z1 is None or t1 is None or t2 is None:
        raise InputError("give a dataset, or all of var_d, var_z1, t1 and t2")
    if validate_scalar("t1", t1, validate_non_negative) >= validate_scalar(
        "t2", t2, validate_non_negative
    ):
        raise InputError(f"t2 must be later than t1, but got t1 = {t1:g} and t2 = {t2:g}")
    if r2 is not None:
        change_level_covariance = -validate_non_negative("r2", r2)
    elif cov_dz1 is not None:
        change_level_covariance = validate_finite("cov_dz1", cov_dz1)
    else:
        raise InputError("give r2, or cov_dz1 to estimate it from")
    sample_moments = [
        validate_non_negative("var_d", var_d),
        validate_non_negative("var_z1", var_z1),
        change_level_covariance,
    ]
    return _solve_moment_equations(
        np.stack(np.broadcast_arrays(*sample_moments), -1), t1, t2, n, r2 is not None
    )


def _solve_moment_equations(
    sample_moments: Array, t1: float, t2: float, subject_count: int | None, is_r2_known: bool
) -> MomentEstimates:
    # Each estimate is a weighted sum of Var(D), Var(Z₁) and Cov(D, Z₁).
    r2_weights = np.array([0.0, 0.0, -1.0])
    sigma2_weights = (np.array([1.0, 0.0, 0.0]) - 2 * r2_weights) / (t2 - t1)
    tau2_weights = np.array([0.0, 1.0, 0.0]) - t1 * sigma2_weights - r2_weights
    variance_estimates = [
        _unwrap_scalar((sample_moments * moment_weights).sum(-1))
        for moment_weights in (sigma2_weights, tau2_weights, r2_weights)
    ]
    if subject_count is None:
        return MomentEstimates(*variance_estimates)
    is_moment_estimated = np.array([1, 1, not is_r2_known])
    weights_per_estimate = (
        (sigma2_weights, tau2_weights)
        if is_r2_known
        else (sigma2_weights, tau2_weights, r2_weights)
    )
    df = validate_count("n", subject_count, minimum=2) - 1
    return MomentEstimates(
        *variance_estimates,
        *(
            _compute_standard_error(sample_moments, moment_weights * is_moment_estimated, df)
            for moment_weights in weights_per_estimate
        ),
    )


def _compute_standard_error(sample_moments: Array, moment_weights: Array, df: int) -> Any:
    """Compute the standard error of a weighted sum of the summaries.

    For the sample covariance matrix S of normal data, Var(tr AS) = 2 tr(AΣAΣ) / df.
    """
    weight_matrix = np.array(
        [[moment_weights[0], moment_weights[2] / 2], [moment_weights[2] / 2, moment_weights[1]]]
    )
    weighted_covariance = weight_matrix @ sample_moments[..., [[0, 2], [2, 1]]]
    squared_product_trace = np.einsum("...ij,...ji->...", weighted_covariance, weighted_covariance)
    # Summaries far smaller than a given r² describe no distribution, and get NaN.
    return _unwrap_scalar(
        np.sqrt(np.where(squared_product_trace >= 0, 2 * squared_product_trace / df, np.nan))
    )


def _unwrap_scalar(values: Array) -> Any:
    return values if values.ndim else float(values)


def _extract_paired_values(data: Dataset, t1: float, t2: float) -> tuple[Array, Array]:
    """Return each subject's dose-normalised values at t₁ and t₂.

    A mean curve common to all subjects does not affect the variances, so it is not subtracted.
    """
    dose_normalised_values = data.y if data.dose is None else data.y - np.log(data.dose)
    values_by_time = np.full((2, data.n_subjects), np.nan)
    for subject_values_at_time, t in zip(values_by_time, (t1, t2), strict=True):
        row_mask = np.isclose(data.time, t, rtol=1e-9, atol=0)
        if np.unique(data.subject[row_mask]).size < row_mask.sum():
            raise InputError(f"a subject has several samples at t = {t:g}; keep one of them")
        if censored_count := data.censored[row_mask].sum():
            raise InputError(
                f"{censored_count:,} of the samples at t = {t:g} are below quantification, "
                "so the variance there is not known: choose other times as t1 and t2, "
                "or use pk.compare"
            )
        subject_values_at_time[data.design.subject[row_mask]] = dose_normalised_values[row_mask]
    first_values, second_values = values_by_time[:, ~np.isnan(values_by_time).any(axis=0)]
    if first_values.size < 2:
        raise InputError(f"fewer than two subjects are sampled at both t = {t1:g} and t = {t2:g}")
    return first_values, second_values
