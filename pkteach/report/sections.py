"""The sections of the report. Each function takes a comparison and yields HTML fragments."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import pkteach as pk
from pkteach import plots
from pkteach.comparison.verdict import refit_on_subsample
from pkteach.diagnostics import mean_sensitivity
from pkteach.fitting.population.profile import PopulationProfile
from pkteach.inference import CRITERIA
from pkteach.inference.bootstrap import bootstrap_alternatives
from pkteach.inference.curve_selection import has_absorption_phase
from pkteach.inference.profile_limits import solve_limits
from pkteach.inference.ranking import rank_candidates
from pkteach.model.inputs import BOLUS, LAGGED, TRANSIT
from pkteach.model.means import MEANS
from pkteach.model.structural import list_route_models
from pkteach.model.variances import SYMBOLS, is_nested
from pkteach.report.markup import (
    TIME_UNIT_LABEL,
    render_bullet_list,
    render_paragraph,
    render_plot,
    render_plot_grid,
)
from pkteach.tables import STANDARD_ERROR_NOTE

CRITERION_EXPLANATIONS = {
    "heldout": "a higher held-out score is better",
    "lrt": "a variance is added only if its test is significant at 5%",
}


def _select_fit_families(comparison: pk.Comparison) -> list[list[pk.Fit]]:
    """Return the families of fits whose variances are interpretable, on a large study's subsample.

    If a population model is best, the other candidates' σ² only absorbs differences in clearance.
    If process noise cannot be tested, no fit that estimates σ² is returned.
    """
    pair = comparison.process_noise.tested_pair
    fit_families: list[list[pk.Fit]] = [[pair.ode, pair.sde]] if pair else []
    if comparison.winner and not isinstance(comparison.winner, pk.PopulationFit):
        fits = [
            comparison.fits[candidate_name]
            for candidate_name in comparison.fitter.gaussian_candidates
        ]
        if pair:
            fit_families.append(fits)
        elif "sigma2" not in comparison.winner.estimated:
            fit_families.append([fit for fit in fits if "sigma2" not in fit.estimated])
    return [refit_on_subsample(*family) for family in fit_families]


def _render_scope(result: pk.Comparison, subject: str) -> Iterator[str]:
    """Yield the limits that the verdict sets on σ²'s ``subject``, an interval or a test."""
    test = result.process_noise
    if test.tested_pair is None:
        yield render_paragraph(f"Process noise cannot be tested, so no {subject} is given for σ².")
        return
    if test.excluded:
        yield render_paragraph(
            f"As in the verdict, the population model's figures leave out {test.excluded}."
        )
    if result.winner and not isinstance(result.winner, pk.PopulationFit):
        yield render_paragraph(
            f"Only the population model's {subject} is evidence on process noise: in the other "
            "candidates, σ² also absorbs differences in clearance."
        )


def render_data_summary(comparison: pk.Comparison) -> Iterator[str]:
    """Yield the reader's notes and a plot of the concentrations."""
    yield render_bullet_list(comparison.notes)
    caption = "Each subject's concentrations, on a log axis."
    if comparison.winner:
        caption += " The thick line is the best model's typical curve."
    if comparison.data.censored.any():
        caption += " A triangle marks a limit of quantification that a sample fell below."
    yield render_plot(
        partial(plots.profiles, comparison.data, comparison.winner, unit=TIME_UNIT_LABEL), caption
    )


def render_ranking(comparison: pk.Comparison) -> Iterator[str]:
    """Yield the candidates' scores, their interpretation and the best fit's estimates."""
    bic_counted_noun = "samples" if comparison.criterion == "bic_obs" else "subjects"
    yield render_paragraph(
        "On the scale of log concentration, τ² is the variance of lasting differences between "
        "subjects, σ² the variance that process noise adds per unit of time, and r² the variance "
        "of proportional measurement error. A population model also has an additive error, of "
        "variance a², in squared units of concentration. The ranking is by "
        f"{CRITERIA[comparison.criterion]}: "
        f"{CRITERION_EXPLANATIONS.get(comparison.criterion, 'a lower value is better')}. "
        f"BIC counts {bic_counted_noun}."
    )
    yield comparison.scores()._repr_html_()
    if comparison.process_noise.tested_pair is None:
        yield render_paragraph("No σ² in this table is evidence of process noise: see the verdict.")
    elif exclusion_text := comparison.process_noise.excluded:
        yield render_paragraph(
            f"This table includes {exclusion_text}, which the verdict's test omits."
        )
    yield render_bullet_list(comparison.reading)
    if comparison.winner and not isinstance(comparison.winner, pk.PopulationFit):
        yield comparison.winner.table()._repr_html_()


def render_profile_intervals(comparison: pk.Comparison) -> Iterator[str]:
    """Yield a table of profile-likelihood intervals for each family of fits."""
    yield from _render_scope(comparison, "interval")
    for family_fits in _select_fit_families(comparison):
        # Prefer a candidate with process noise, even if not selected, for its upper bound on σ².
        profiled_fit = next(
            (profiled_fit for profiled_fit in family_fits if profiled_fit.candidate == "me_sde"),
            family_fits[-1],
        )
        yield pk.Table(
            f"95% profile-likelihood intervals under the {pk.LABELS[profiled_fit.candidate]}",
            ["variance", "estimate", "from", "to"],
            [
                [SYMBOLS[component_name], *_format_interval(profiled_fit, component_name)]
                for component_name in profiled_fit.estimated
            ],
        )._repr_html_()
    if comparison.process_noise.tested_pair:
        yield render_paragraph(
            "Where an interval starts at zero, its upper end says how much the study could miss. "
            "The test of σ² is one-sided, so its interval starts at zero unless p < 0.025. Over a "
            "time t, process noise builds up to a standard deviation of √(σ²t), in log "
            "concentration."
        )


def _format_interval(fit: pk.Fit, component: str) -> list[str]:
    """Format the estimate of ``component`` and the limits of its 95% interval."""
    if isinstance(fit, pk.PopulationFit):
        # σ² is profiled and rounded as in the verdict, so that the two upper limits are equal.
        profile = PopulationProfile(fit.batch, component, is_approximate=component == "sigma2")
        values = fit.batch.variances[component], *solve_limits(profile, 0.95)
        return [f"{value.item():.2g}" for value in values]
    fitter = fit.fitter
    interval = pk.profile_interval(
        fit.data,
        component,
        candidate=fit.candidate,
        mean=fit.mean,
        method=fitter.method,
        r2=fitter.r2,
    )
    return [f"{value:.3g}" for value in (interval.estimate, interval.lower, interval.upper)]


def render_bootstrap_tests(comparison: pk.Comparison, replicates: int, rng: int) -> Iterator[str]:
    """Yield a table of the bootstrap likelihood-ratio tests of all nested pairs."""
    yield from _render_scope(comparison, "test")
    rows, notes = [], [f"{STANDARD_ERROR_NOTE} The least p-value is 1/{replicates + 1}."]
    for null_fit, alternative_fits in _iter_nested_fits(comparison):
        # A likelihood ratio of zero has a p-value of 1, so it needs no simulation.
        tied_fits = [
            alternative_fit
            for alternative_fit in alternative_fits
            if alternative_fit.converged and alternative_fit.loglik == null_fit.loglik
        ]
        fits_to_bootstrap = [
            alternative_fit
            for alternative_fit in alternative_fits
            if not alternative_fit.converged or alternative_fit.loglik != null_fit.loglik
        ]
        rows += [
            [_format_pair_label(null_fit, alternative_fit), "1", "0.00"]
            for alternative_fit in tied_fits
        ]
        for test in (
            bootstrap_alternatives(null_fit, fits_to_bootstrap, replicates, rng)
            if fits_to_bootstrap
            else ()
        ):
            pair_label = _format_pair_label(null_fit, test.alternative)
            rows.append(
                [pair_label, pk.format_share(test.pvalue, replicates), f"{test.statistic:.2f}"]
            )
            if test.failed:
                notes.append(
                    f"{pair_label}: {test.failed} replicates failed, and count against rejecting."
                )
    if not rows:
        return
    yield render_paragraph(
        "Each test simulates studies from the smaller model, to see how often chance alone gives "
        "the larger one so great a gain. A small p-value rejects the smaller model. It does not "
        "show that the larger one is right. Where the larger one gains nothing, the p-value is 1."
    )
    yield pk.Table(
        f"Parametric bootstrap, {replicates:,} replicates a test",
        ["null and alternative", "p-value", "likelihood ratio"],
        rows,
        notes,
    )._repr_html_()


def _iter_nested_fits(comparison: pk.Comparison) -> Iterator[tuple[pk.Fit, list[pk.Fit]]]:
    """Yield each selected fit as a null model, with the fits in which it is nested."""
    for subsample_fits in _select_fit_families(comparison):
        for null_fit in subsample_fits:
            yield (
                null_fit,
                [
                    alternative_fit
                    for alternative_fit in subsample_fits
                    if is_nested(null_fit.candidate, alternative_fit.candidate)
                ],
            )


def _format_pair_label(null_fit: pk.Fit, alternative_fit: pk.Fit) -> str:
    return f"{pk.LABELS[null_fit.candidate]} against {pk.LABELS[alternative_fit.candidate]}"


def render_diagnostics(comparison: pk.Comparison, rng: int) -> Iterator[str]:
    """Yield the best fit's diagnostic table and plots."""
    diagnosis = comparison.diagnosis
    if isinstance(diagnosis, str):
        raise pk.InputError(diagnosis)
    diagnosed_fit = diagnosis.fit
    # A population model's variogram uses its linearisation, which no other candidate predicts.
    comparable_fits = (
        []
        if diagnosed_fit.fitter.population_candidates
        else [
            comparison.fits[candidate_name]
            for candidate_name in comparison.fitter.gaussian_candidates
        ]
    )
    other_fits = [
        other_fit
        for other_fit in comparable_fits
        if other_fit.converged and other_fit.candidate != diagnosed_fit.candidate
    ]
    yield diagnosis.table()._repr_html_()
    yield render_paragraph(
        "Shaded bands are what the model expects. A cross marks a point outside one."
    )
    plot_function_by_caption = {
        "Standardised innovations: each sample less its forecast from the subject's earlier ones. "
        "They should have no trend, and an even spread.": partial(
            plots.innovations, diagnosis, unit=TIME_UNIT_LABEL
        ),
        "Each innovation against the one before. A slope means that the model misses something "
        "that lasts.": partial(plots.serial, diagnosis),
        "The variogram. It shows how much a subject's residual changes between two samples. The "
        "points should follow the solid line.": partial(
            plots.variogram, diagnosis, other_fits, unit=TIME_UNIT_LABEL
        ),
        "The visual predictive check. The lines are the data's 10th, 50th and 90th "
        "percentiles.": partial(
            plots.vpc, diagnosis.data, diagnosed_fit, rng=rng, unit=TIME_UNIT_LABEL
        ),
    }
    yield render_plot_grid(plot_function_by_caption)


def render_mean_sensitivity(comparison: pk.Comparison, subsample: pk.Dataset) -> Iterator[str]:
    """Yield a table of the comparison on ``subsample``, repeated under other means."""
    yield render_paragraph(
        "A mean that misses the curve leaves a trend, which looks like process noise. Trust a "
        "choice that is the same under all the means whose AIC is near the lowest. A saturated or "
        "spline mean has no population model, so an SDE chosen there is no evidence of process "
        "noise. This table uses AIC under ML, whatever ranked the candidates above."
    )
    means = _list_sensitivity_means(comparison)
    rankings = {}
    is_reusable = subsample is comparison.data and comparison.fitter.method == "ml"
    if is_reusable and all(fit.mean == comparison.mean for fit in comparison.fits.values()):
        # A refit from other initial values could disagree with the ranking's table.
        rankings[comparison.mean] = rank_candidates(
            comparison.data, comparison.fitter, comparison.fits
        )
    sensitivity = mean_sensitivity(
        subsample,
        [mean for mean in means if mean not in rankings],
        candidates=comparison.fits,
        r2=comparison.fitter.r2,
    )
    yield replace(sensitivity, comparisons=rankings | sensitivity.comparisons).table()._repr_html_()


def _list_sensitivity_means(result: pk.Comparison) -> list[str]:
    """List the means in use, the basic curves that the route allows, and the free shapes."""
    data = result.data
    # A bolus is slow to fit to rising curves, and cannot describe them.
    skips_bolus = data.route != "iv" and has_absorption_phase(data)
    basic_means = [
        model.name
        for model in list_route_models(data.design)
        if model.input not in (LAGGED, TRANSIT)
        and len(model.parameter_names) <= 4
        and not (skips_bolus and model.input is BOLUS)
    ]
    means = [result.process_noise.mean, result.mean, *basic_means, "saturated", "spline"]
    return list(dict.fromkeys(mean for mean in means if mean and mean in MEANS))
