"""The report's sections on the population model. Each function yields HTML fragments."""

from collections.abc import Iterator
from functools import partial

import pkteach as pk
from pkteach import plots
from pkteach.inference.curve_selection import SIGNIFICANCE_LEVEL
from pkteach.inference.robustness import describe_misfit
from pkteach.model.structural import PARAMETERS
from pkteach.plots.population import plot_conditional_residuals, plot_misfit, plot_predictions
from pkteach.report.markup import (
    TIME_UNIT_LABEL,
    render_figure,
    render_paragraph,
    render_plot,
    render_plot_grid,
)

MAX_SUBJECT_PANELS = 18


def render_misfit(result: pk.Comparison) -> Iterator[str]:
    """Yield where the closest curve misses the samples; nothing if its shape is not in doubt."""
    test = result.process_noise
    if test.misfit_pvalue is None or test.misfit_pvalue >= SIGNIFICANCE_LEVEL:
        return
    fit = test.tested_pair.ode if test.tested_pair else test.fits["pop_ode"]
    yield render_paragraph(
        f"Under the Population ODE, the samples average {describe_misfit(fit)}. Errors that "
        "subjects share indicate a wrong curve, since process noise averages zero."
    )
    yield render_plot(
        partial(plot_misfit, fit, unit=TIME_UNIT_LABEL),
        "Each sample's deviation from its subject's curve. The line joins the means, which should "
        "be near zero at every time.",
    )


def render_population_parameters(result: pk.Comparison) -> Iterator[str]:
    """Yield the population parameter table and a plot of the individual fits."""
    fit, table = result.population_fit, result.parameter_table()
    if fit is None or table is None:
        raise pk.InputError("no population model describes these data: see the verdict")
    yield table._repr_html_()
    yield render_paragraph(
        "An interval says how well the typical value is known. A coefficient of variation (CV) "
        "says how much subjects differ."
    )
    subject_count = fit.data.n_subjects
    subset_note = (
        f", for {MAX_SUBJECT_PANELS} of the {subject_count:,} subjects"
        if subject_count > MAX_SUBJECT_PANELS
        else ""
    )
    yield render_figure(
        partial(plots.individuals, fit, most=MAX_SUBJECT_PANELS, unit=TIME_UNIT_LABEL),
        f"Individual fits{subset_note}. "
        "Each subject's own curve should pass close to their samples.",
    )


def render_goodness_of_fit(result: pk.Comparison) -> Iterator[str]:
    """Yield observed against predicted, conditional weighted residuals and shrinkage.

    If the verdict accepts no population model they are the closest one's; if none was fitted,
    nothing is yielded.
    """
    fit = result.population_fit or result.process_noise.fits.get("pop_ode")
    if fit is None:
        return
    yield render_paragraph(
        f"These plots are of the {pk.LABELS[fit.candidate]}. A conditional weighted residual "
        "(CWRES) is a sample's residual under the model linearised at its subject's parameters, "
        "decorrelated from that subject's earlier samples and scaled to a standard deviation of 1."
        + (" Samples below quantification are not drawn." if fit.data.censored.any() else "")
    )
    yield render_plot_grid(
        {
            "Observed against typical predictions. The points should scatter evenly about the "
            "line of identity.": partial(plot_predictions, fit, "typical"),
            "Observed against individual predictions. The points should lie close to the line of "
            "identity.": partial(plot_predictions, fit, "individual"),
            "Conditional weighted residuals against time. About 95% should lie between the dashed "
            "lines.": partial(plot_conditional_residuals, fit, "time", unit=TIME_UNIT_LABEL),
            "Conditional weighted residuals against typical predictions. They should have no "
            "trend, and an even spread.": partial(plot_conditional_residuals, fit, "prediction"),
        }
    )
    shrinkage = fit.shrinkage
    yield pk.Table(
        "Shrinkage of the subjects' estimates",
        ["parameter", "shrinkage"],
        [
            [PARAMETERS[name].symbol, f"{shrinkage[name]:.0%}" if name in shrinkage else "no CV"]
            for name in fit.model.parameter_names
        ],
        [
            "At 0% a subject's own samples determine their parameter; at 100% it is the typical "
            "value. Above about 30%, do not rely on that parameter's individual estimates, or on "
            "plots of them."
        ],
    )._repr_html_()
