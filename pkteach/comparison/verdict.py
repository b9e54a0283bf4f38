"""The summary sentences at the top of a comparison."""

from dataclasses import replace

from pkteach.comparison.interpretation import MIN_DECISIVE_AIC_GAP, list_close_competitors
from pkteach.diagnostics import Diagnosis, diagnose
from pkteach.diagnostics.check import SIGNIFICANCE_LEVEL
from pkteach.diagnostics.diagnosis import CHECK_LABELS
from pkteach.errors import InputError
from pkteach.fitting.population.result import PopulationFit
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidates
from pkteach.inference import CRITERIA
from pkteach.inference.process_noise import ProcessNoiseTest
from pkteach.inference.ranking import Ranking
from pkteach.model.means import MEANS, make_mean
from pkteach.model.variances import LABELS
from pkteach.tables import format_pvalue

# The checks refit hundreds of simulated studies, so a large study is subsampled to this size.
MAX_DIAGNOSTIC_SAMPLES = 1000
CANDIDATE_DESCRIPTIONS = {
    "sde": "The SDE without random effects",
    "pop_ode": "A population model without process noise",
    "pop_sde": "A population model with process noise",
}


def select_overall_winner(ranking: Ranking, process_noise_test: ProcessNoiseTest) -> Fit | None:
    """Select the ranking's choice, unless the test fitted an unranked model of lower AIC."""
    if ranking.best is None:
        return None
    chosen_fit, ranked_fits = ranking.fits[ranking.best], ranking.fits.values()
    if process_noise_test.pvalue is None:
        return chosen_fit
    tested_data = process_noise_test.fits["pop_ode"].data
    if ranking.fitter.method == "reml" or tested_data is not ranking.data:
        # Only ML's likelihoods of the same samples compare with the population models'.
        fitter = replace(ranking.fitter, design=tested_data.design, method="ml")
        ranked_fits = fit_candidates(tested_data, fitter).values()
    unranked_fits = [
        fit
        for fit in process_noise_test.fits.values()
        if not any(fit is ranked_fit for ranked_fit in ranked_fits)
    ]
    lowest_aic_fit = min([*ranked_fits, *unranked_fits], key=lambda fit: fit.aic)
    return lowest_aic_fit if any(lowest_aic_fit is fit for fit in unranked_fits) else chosen_fit


def refit_on_subsample(*fits: Fit) -> list[Fit]:
    """Refit one model family's fits on a subsample of a large study; else return them as is."""
    data, fitter = fits[0].data, fits[0].fitter
    subsample = data.sample_subjects(MAX_DIAGNOSTIC_SAMPLES)
    if subsample is data:
        return list(fits)
    # A saturated or spline mean depends on the sampling times, and the subsample may lack some.
    subsample_mean_model = (
        make_mean(fitter.mean.name, subsample.design) if fitter.mean.name in MEANS else fitter.mean
    )
    candidate_names = tuple(fit.candidate for fit in fits)
    fitter = replace(
        fitter, design=subsample.design, mean=subsample_mean_model, candidates=candidate_names
    )
    return list(fit_candidates(subsample, fitter).values())


def _choose_replicate_count(fit: Fit) -> int:
    """Return fewer replicates where each refit is costly. Each count allows an exact 5% test."""
    parameter_count = len(fit.batch.beta) if isinstance(fit, PopulationFit) else 0
    if parameter_count > 4:
        return 59
    is_large = fit.data.n_observations > MAX_DIAGNOSTIC_SAMPLES / 2
    return 99 if parameter_count > 3 or (parameter_count and is_large) else 199


def diagnose_winner(winning_fit: Fit | None) -> Diagnosis | str:
    """Diagnose the winner, or return the reason why it cannot be diagnosed."""
    if winning_fit is None:
        return "a fit failed, so no candidate was chosen"
    try:
        (subsample_fit,) = refit_on_subsample(winning_fit)
        return diagnose(
            subsample_fit.data,
            subsample_fit,
            replicates=_choose_replicate_count(subsample_fit),
            rng=1,
        )
    except InputError as error:
        return str(error).removeprefix("no diagnostics: ")


def build_verdict(
    ranking: Ranking,
    process_noise_test: ProcessNoiseTest,
    winning_fit: Fit | None,
    diagnosis: Diagnosis | str,
) -> tuple[str, ...]:
    """Build a sentence or two on each of: process noise, the best model, and its checks."""
    if winning_fit is None:
        return (
            process_noise_test.sentence,
            "No model is chosen, because a fit failed.",
            *process_noise_test.notes,
        )
    has_unsupported_noise = winning_fit.variances.sigma2 and not process_noise_test.is_claimed
    disclaimer = " Its σ² is not evidence of process noise." if has_unsupported_noise else ""
    return (
        process_noise_test.sentence,
        _describe_winner(ranking, winning_fit) + disclaimer,
        _describe_diagnosis(winning_fit, diagnosis),
        *process_noise_test.notes,
    )


def _describe_winner(ranking: Ranking, winner: Fit) -> str:
    winner_label = LABELS[winner.candidate]
    winner_description = CANDIDATE_DESCRIPTIONS.get(winner.candidate)
    name = f"{winner_description} ({winner_label})" if winner_description else f"The {winner_label}"
    chosen_fit = ranking.fits[str(ranking.best)]
    if winner is not chosen_fit and ranking.fitter.method == "reml":
        return f"{name} describes the data best, by AIC under ML. REML ranks only the others."
    if winner.data is not chosen_fit.data:
        return f"{name} describes the data best, by AIC on the samples that the test uses."
    if winner is not chosen_fit:
        return (
            f"{name} describes the data best. With the {winner.mean} mean its AIC is "
            f"{winner.aic:.1f}, against {chosen_fit.aic:.1f} for the best in the ranking below."
        )
    sentence = f"{name} describes the data best, by {CRITERIA[ranking.criterion]}."
    if ranking.criterion == "aic" and (
        competitors := list_close_competitors(ranking.fits, winner.candidate)
    ):
        sentence += (
            f" Its lead over {' and '.join(competitors)} is under {MIN_DECISIVE_AIC_GAP:g}, "
            "which settles nothing."
        )
    return sentence


def _describe_diagnosis(winning_fit: Fit, diagnosis: Diagnosis | str) -> str:
    if isinstance(diagnosis, str):
        return f"It could not be checked: {diagnosis}."
    pvalue_text = format_pvalue(diagnosis.pvalue)
    if diagnosis.data is not winning_fit.data:
        pvalue_text += f", on {diagnosis.data.n_subjects:,} subjects drawn at random"
    if diagnosis.pvalue > SIGNIFICANCE_LEVEL and not diagnosis.is_informative:
        return (
            f"It passes its diagnostics ({pvalue_text}), but this study is too small to fail them "
            "reliably, so that says little."
        )
    if diagnosis.pvalue > SIGNIFICANCE_LEVEL:
        return f"It passes its diagnostics ({pvalue_text}). That does not prove its mechanism."
    failed_labels = [
        CHECK_LABELS[check_name].lower()
        for check_name, check in diagnosis.checks.items()
        if check.pvalue <= SIGNIFICANCE_LEVEL
    ]
    return (
        f"It fails its diagnostics ({pvalue_text}; {', '.join(failed_labels)}), so it is at best "
        "the least wrong candidate. Treat its intervals and p-values with caution."
    )
