"""Sentences that interpret a comparison: what it shows and what it cannot decide."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from pkteach.errors import InputError
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidate
from pkteach.inference import CRITERIA
from pkteach.inference.chi_square import compute_mixture_tail
from pkteach.inference.choose_mean import (
    MAX_SELECTION_SAMPLES,
    PARAMETRIC_MEANS,
    fit_free_shape_mean,
    is_significantly_better,
    subsample_for_mean_choice,
)
from pkteach.inference.ranking import Ranking
from pkteach.model.variances import CANDIDATES, LABELS, is_nested
from pkteach.tables import format_pvalue

MIN_DECISIVE_AIC_GAP = 2.0  # an AIC gap below one parameter's penalty is inconclusive
MIN_RELIABLE_SUBJECTS = 10
# Each source of variation, and the candidate that lacks only that source.
NULL_BY_SOURCE = {
    "Lasting differences between subjects (τ²)": "sde",
    "Drift within subjects (σ²)": "me_ode",
}


def interpret_ranking(
    ranking: Ranking, mean_was_chosen: bool, has_verdict: bool
) -> tuple[str, ...]:
    """Build the sentences, the most important first; may fit a free mean and a random slope.

    Where there is a verdict, it alone reports on process noise: the test among the four candidates
    mistakes differences in clearance for it.
    """
    if ranking.best is None:
        return ("The data cannot decide, because a fit failed. Try another mean, or a known r².",)
    mean_reporters = () if mean_was_chosen else (_report_mean_misfit,)
    source_reporters = () if has_verdict else (_report_variance_sources, _report_random_slope)
    sentence_generators = (*mean_reporters, _report_ranking, *source_reporters, _report_caveats)
    return tuple(
        sentence
        for sentence_generator in sentence_generators
        for sentence in sentence_generator(ranking)
    )


def _report_mean_misfit(ranking: Ranking) -> Iterator[str]:
    mean_name = ranking.fitter.mean.name
    # The average of subjects' curves is not in their family, so a population model is not tested.
    if mean_name not in PARAMETRIC_MEANS or ranking.best not in ranking.fitter.gaussian_candidates:
        return
    subsample = subsample_for_mean_choice(ranking.data)
    if (reference_fit := fit_free_shape_mean(subsample)) is None:
        return
    can_reuse_fit = (
        subsample is ranking.data and ranking.fitter.method == "ml" and ranking.fitter.r2 is None
    )
    existing_fit = ranking.fits.get("me_sde") if can_reuse_fit else None
    if is_significantly_better(
        reference_fit, existing_fit or fit_candidate(subsample, "me_sde", mean=mean_name), subsample
    ):
        yield (
            f"Do not rely on this ranking: the {mean_name} mean does not fit, and its misfit can "
            f"pass for process noise. A {reference_fit.fitter.mean.name} mean fits clearly better."
        )


def _compute_gaps(fits: Mapping[str, Fit], leader: str, criterion: str) -> dict[str, float]:
    # A candidate that adds one variance to the leader is always within its penalty: that is no tie.
    competitors = (name for name in fits if name != leader and not is_nested(leader, name))
    leading_score = getattr(fits[leader], criterion)
    return {name: getattr(fits[name], criterion) - leading_score for name in competitors}


def list_close_competitors(
    fits: Mapping[str, Fit], best_candidate_name: str, criterion: str = "aic"
) -> list[str]:
    """List the labels of candidates whose ``criterion`` is not decisively above the leader's."""
    gaps = _compute_gaps(fits, best_candidate_name, criterion)
    return [
        LABELS[competitor_name]
        for competitor_name, aic_gap in gaps.items()
        if aic_gap < MIN_DECISIVE_AIC_GAP
    ]


def _report_ranking(ranking: Ranking) -> Iterator[str]:
    fits, lowest_aic_candidate = ranking.fits, str(ranking.best)
    if len(fits) == 1:
        return
    best_by_criterion = {
        preferred_candidate: _find_best_candidate(fits, preferred_candidate)
        for preferred_candidate in ("aic", "bic", "bic_obs")
    }
    if ranking.criterion in best_by_criterion:
        yield _describe_lead(fits, lowest_aic_candidate, ranking.criterion)
    else:
        yield f"{LABELS[lowest_aic_candidate]} is chosen by {CRITERIA[ranking.criterion]}."
    if best_by_criterion["bic_obs"] == best_by_criterion["bic"]:
        del best_by_criterion["bic_obs"]
    disagreements = [
        f"{CRITERIA[criterion]} prefers {LABELS[preferred_candidate]}"
        for criterion, preferred_candidate in best_by_criterion.items()
        if preferred_candidate != lowest_aic_candidate and criterion != ranking.criterion
    ]
    if disagreements:
        yield f"The criteria disagree: {'; '.join(disagreements)}."


def _describe_lead(fits: Mapping[str, Fit], leader: str, criterion: str) -> str:
    gaps, score_name = _compute_gaps(fits, leader, criterion), CRITERIA[criterion]
    if competitors := list_close_competitors(fits, leader, criterion):
        return (
            f"The data cannot decide between {LABELS[leader]} and {' or '.join(competitors)}: "
            f"{score_name} differs by less than {MIN_DECISIVE_AIC_GAP:g}."
        )
    if not gaps:
        return f"{LABELS[leader]} has the lowest {score_name}: no added variance gains enough."
    runner_up = min(gaps, key=gaps.__getitem__)
    qualifier = ", the best that does not contain it" if len(gaps) < len(fits) - 1 else ""
    return (
        f"{LABELS[leader]} has the lowest {score_name}, {gaps[runner_up]:.1f} below "
        f"{LABELS[runner_up]}{qualifier}."
    )


def _find_best_candidate(fits: Mapping[str, Fit], criterion: str) -> str:
    return min(fits, key=lambda candidate_name: getattr(fits[candidate_name], criterion))


def _report_variance_sources(ranking: Ranking) -> Iterator[str]:
    fits = ranking.fits
    # These tests mislead if some other source fits better. A slope is reported separately.
    if not set(CANDIDATES) <= set(fits) or _find_best_candidate(fits, "aic") not in (
        *CANDIDATES,
        "me_slope",
    ):
        return
    likelihood_ratio_by_source = {
        source: 2 * (fits["me_sde"].loglik - fits[null_candidate].loglik)
        for source, null_candidate in NULL_BY_SOURCE.items()
    }
    if (
        max(likelihood_ratio_by_source.values()) <= MIN_DECISIVE_AIC_GAP
        and fits["ode"].aic > fits[_find_best_candidate(fits, "aic")].aic + MIN_DECISIVE_AIC_GAP
    ):
        yield "There is variation beyond measurement error, but either source alone explains it."
        return
    for source, likelihood_ratio in likelihood_ratio_by_source.items():
        pvalue = compute_mixture_tail(likelihood_ratio)
        pvalue_text = format_pvalue(pvalue)
        if pvalue < 0.01:
            yield f"{source}: clear evidence ({pvalue_text})."
        elif likelihood_ratio > MIN_DECISIVE_AIC_GAP:
            yield f"{source}: some evidence ({pvalue_text}), not enough to settle it."
        else:
            yield f"{source}: no evidence. That may mean none, or too little for this study to see."


def _report_random_slope(ranking: Ranking) -> Iterator[str]:
    """Report whether a random slope (varying elimination rates) explains the drift as well."""
    fitter, data = ranking.fitter, ranking.data
    process_noise_fits = {
        name: fit for name, fit in ranking.fits.items() if "sigma2" in fit.estimated
    }
    non_slope_fits = {name: fit for name, fit in ranking.fits.items() if name != "me_slope"}
    if (
        not process_noise_fits
        or _find_best_candidate(non_slope_fits, "aic") not in process_noise_fits
    ):
        return
    slope_fit = ranking.fits.get("me_slope")
    if (
        not slope_fit
        and fitter.mean.name != "known"
        and (data.design.is_common or len(data.y) <= MAX_SELECTION_SAMPLES)
    ):
        with suppress(InputError):
            slope_fit = fit_candidate(
                data, "me_slope", mean=fitter.mean.name, method=fitter.method, r2=fitter.r2
            )
    if not slope_fit or not slope_fit.converged:
        yield "Elimination rates that differ between subjects also look like process noise."
        return
    best_aic = process_noise_fits[_find_best_candidate(process_noise_fits, "aic")].aic
    aic_text = f"(AIC {slope_fit.aic:.1f} for the slope, {best_aic:.1f} for process noise)"
    if slope_fit.aic < best_aic + MIN_DECISIVE_AIC_GAP:
        comparison_text = (
            "better" if slope_fit.aic < best_aic - MIN_DECISIVE_AIC_GAP else "about as well"
        )
        yield (
            f"But a random slope, with no process noise, fits {comparison_text} {aic_text}. "
            "The data do not single out process noise: subjects may simply eliminate the drug at "
            "different rates."
        )
    else:
        yield (
            f"A random slope explains the drift less well {aic_text}. Other mechanisms, such as "
            "correlated errors or uneven absorption, can still imitate process noise."
        )


def _report_caveats(ranking: Ranking) -> Iterator[str]:
    lowest_aic_fit = ranking.fits[_find_best_candidate(ranking.fits, "aic")]
    if "r2" in lowest_aic_fit.at_zero and not lowest_aic_fit.estimates.get("a2"):
        yield (
            "The measurement error r² is estimated at zero, which no assay achieves: the other "
            "variances may have taken it up. Fix r² at plausible values, from the assay's "
            "variance upwards, and see whether the ranking holds."
        )
    if ranking.data.n_subjects < MIN_RELIABLE_SUBJECTS:
        yield (
            f"With {ranking.data.n_subjects} subjects the variances are poorly known, and the "
            "p-values are rough. A bootstrap test is more reliable."
        )
