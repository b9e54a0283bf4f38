"""Check that evidence of process noise does not rest on outliers, one subject or the dose."""

from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.population.influence import (
    compute_subject_logliks,
    estimate_dose_effect,
    score_outliers,
)
from pkteach.fitting.population.lack_of_fit import choose_knots
from pkteach.fitting.population.result import PopulationFit
from pkteach.inference.criteria import MIXTURE_CRITICAL_VALUE
from pkteach.inference.curve_selection import PopulationPair, fit_population_pair
from pkteach.inference.screening import format_items
from pkteach.model.dataset import Dataset

#: Deletion residuals, in robust SDs. A claim must hold without the samples beyond the first, and
#: those beyond the second are named even if nothing depends on them.
OUTLIER_THRESHOLD, GROSS_OUTLIER_THRESHOLD = 3.0, 5.0
#: If the other subjects' terms of the likelihood ratio add up to more, it needs no refit.
MIN_SAFE_STATISTIC = 20.0
MIN_DOSE_EFFECT = 0.1  # in log CL over the range of doses; a large study can detect less
MAX_MISFIT_TIMES = 3


class Exclusion(NamedTuple):
    """The fits without some samples, and those samples in words."""

    pair: PopulationPair
    description: str


def exclude_outliers(pair: PopulationPair) -> Exclusion | None:
    """Refit without the samples that ``pop_sde`` itself cannot explain, if there are any."""
    scores = score_outliers(pair.sde.batch, OUTLIER_THRESHOLD)
    if not scores.any():
        return None
    return Exclusion(_refit_rows(pair, scores == 0), _describe_samples(pair.sde.data, scores))


def describe_gross_outliers(pair: PopulationPair) -> str | None:
    """Return a sentence that names the gross outliers, if there are any."""
    scores = score_outliers(pair.sde.batch, GROSS_OUTLIER_THRESHOLD)
    return f"Check {_describe_samples(pair.sde.data, scores)}." if scores.any() else None


def exclude_decisive_subject(pair: PopulationPair) -> Exclusion | None:
    """Refit without the subject who favours σ² most; return that fit if the claim rests on them.

    It does if σ² is then not significant, and the likelihood ratio falls by more than its critical
    value. Any marginal result falls short without its best subject, so that alone is not enough.
    """
    data = pair.sde.data
    terms = 2 * (compute_subject_logliks(pair.sde.batch) - compute_subject_logliks(pair.ode.batch))
    if pair.statistic - terms.max() > MIN_SAFE_STATISTIC:
        return None
    rows = data.design.subject == terms.argmax()
    reduced_pair = _refit_rows(pair, ~rows)
    loss = pair.statistic - reduced_pair.statistic
    if reduced_pair.is_significant or loss <= MIXTURE_CRITICAL_VALUE:
        return None
    return Exclusion(reduced_pair, f"subject {data.subject[rows][0]}")


def _refit_rows(pair: PopulationPair, rows: Array) -> PopulationPair:
    fit = pair.ode
    return fit_population_pair(fit.data.select(rows), fit.mean, fit.fitter.r2, fit.start)


def _describe_samples(data: Dataset, scores: Array) -> str:
    rows = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    samples = format_items(
        (f"subject {data.subject[i]} at t = {data.time[i]:g}" for i in rows), "; "
    )
    return f"{rows.size:,} outlier{'s' if rows.size > 1 else ''} ({samples})"


def find_dose_exponent(fit: PopulationFit) -> float | None:
    """Return b in CL ∝ doseᵇ, if it differs from 0 at the 1% level and is not negligible."""
    effect = estimate_dose_effect(fit.batch)
    if effect is None:
        return None
    min_exponent = max(effect.margin, MIN_DOSE_EFFECT / np.ptp(np.log(fit.data.dose)))
    return effect.exponent if abs(effect.exponent) > min_exponent else None


def describe_dose_effect(data: Dataset, exponent: float) -> str:
    """Return a sentence on how clearance changes over the range of doses."""
    lowest, highest = data.dose.min(), data.dose.max()
    direction, cause = (
        ("falls", "as when elimination saturates")
        if exponent < 0
        else ("rises", "as when absorption saturates, or larger subjects get larger doses")
    )
    return (
        f"CL {direction} with dose (p < 0.01), {cause}: at {highest:g} it is about "
        f"{(highest / lowest) ** exponent:.2g} times that at {lowest:g}. The model has one typical "
        "CL, so it does not predict other doses."
    )


def describe_misfit(fit: PopulationFit) -> str:
    """Describe the times at which the measured samples lie farthest from their subjects' curves."""
    data, knots = fit.data, choose_knots(fit.data.design)
    residuals = (data.y - fit.individual_predictions)[~data.censored]
    bins = np.searchsorted((knots[1:] + knots[:-1]) / 2, data.time[~data.censored])
    counts, sums, squares = (np.bincount(bins, residuals**power, knots.size) for power in range(3))
    # The pooled variance is added, so that a time with one sample does not lead.
    z = np.abs(sums) / np.sqrt(squares + 2 * np.mean(residuals**2))
    ranked_bins = np.argsort(-z)[: np.clip(np.count_nonzero(z > 2), 1, MAX_MISFIT_TIMES)]
    return ", ".join(
        f"{abs(np.expm1(sums[i] / counts[i])):.0%} {'above' if sums[i] > 0 else 'below'} "
        f"{'them' if rank else 'the fitted curves'} at t = {knots[i]:.3g}"
        for rank, i in enumerate(np.sort(ranked_bins))
    )
