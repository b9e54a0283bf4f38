"""The likelihood ratio when the null is true, against χ²₁ and the 50:50 mixture."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.controls import Pick, Slider
from pkteach.explorers.drawing import (
    DASH_PATTERN,
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    compute_pair_width,
    make_legend_layer,
    make_mark_layer,
    make_panel,
    make_panel_pair,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.inference.criteria import MIXTURE_CRITICAL_VALUE
from pkteach.palette import COLOURS
from pkteach.tables import STANDARD_ERROR_NOTE

REPLICATES_BY_FRAME = (1000, 10_000)
CHI2_CRITICAL = 3.841458820694124  # the 95% quantile of χ²₁
TEST_LABELS = {
    "ode-me_ode": "τ² = 0: ODE against mixed ODE",
    "ode-sde": "σ² = 0: ODE against SDE only",
    "sde-me_sde": "τ² = 0: SDE only against mixed SDE",
    "me_ode-me_sde": "σ² = 0: mixed ODE against mixed SDE",
    "ode-me_sde": "Both = 0: ODE against mixed SDE",
}
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
SIMULATED_COLOUR, CHI2_COLOUR = COLOURS["sde"], COLOURS["accent"]
LEGEND_ENTRIES = {
    "Simulated": ("area", SIMULATED_COLOUR),
    "χ²₁": ("dash", CHI2_COLOUR),
    "50:50 mixture": ("line", TEXT_COLOUR),
}


def draw_frames(
    *, width: int, test: str, subjects: int, samples: int, method: str
) -> Iterator[Frame]:
    """Plot the null distribution and its tail, as a draft and then in full."""
    null, alternative = test.split("-")
    times, truth = list(range(1, samples + 1)), TRUTH.under(null)
    plot_size = compute_pair_width(width), 115 if width < NARROW_WIDTH else 220
    for replicates in REPLICATES_BY_FRAME:
        ratios = pk.likelihood_ratios(
            pk.Design(times, subjects),
            truth,
            null=null,
            alternative=alternative,
            method=method,
            replicates=replicates,
            rng=1,
            progress=False,
        )
        failure_count, ratios = np.isnan(ratios).sum(), ratios[~np.isnan(ratios)]
        histogram_panel = _make_histogram_panel(ratios, plot_size)
        histogram_panel["layer"].append(make_legend_layer(LEGEND_ENTRIES, width))
        chi2_rejection_rate, mixture_rejection_rate = (
            pk.format_share((ratios > critical_value).mean(), ratios.size, percent=True)
            for critical_value in (CHI2_CRITICAL, MIXTURE_CRITICAL_VALUE)
        )
        frame_description = (
            f"A test at 5% rejects the true null in {chi2_rejection_rate} of {ratios.size:,} "
            f"datasets if it trusts χ²₁, and in {mixture_rejection_rate} if it trusts the "
            f"mixture. Each {STANDARD_ERROR_NOTE}"
        )
        if failure_count:
            frame_description += f" Fits failed in {failure_count} more."
        yield Frame(
            make_panel_pair(histogram_panel, _make_tail_panel(ratios, plot_size), width),
            frame_description,
            code=f"design = {settings.format_design_code(times, subjects)}\n"
            f"truth = {settings.format_variances_code(truth)}\n"
            f'pk.likelihood_ratios(design, truth, null="{null}", alternative="{alternative}", '
            f'method="{method}", replicates={replicates}, rng=1)',
            draft=replicates < REPLICATES_BY_FRAME[-1],
        )


def _compute_chi2_tail(likelihood_ratios: Array) -> Array:
    return np.array([pk.chi2_tail(likelihood_ratio, 1) for likelihood_ratio in likelihood_ratios])


def _make_histogram_panel(likelihood_ratios: Array, plot_size: tuple[int, int]) -> Spec:
    """Plot a histogram, with a separate bar for the ratios that are exactly zero."""
    bin_edges, zero_proportion = np.arange(0, 5.1, 0.5), (likelihood_ratios <= 0).mean()
    bar_proportions = np.r_[
        zero_proportion,
        np.histogram(likelihood_ratios[likelihood_ratios > 0], bin_edges)[0]
        / likelihood_ratios.size,
    ]
    chi2_probabilities = -np.diff(_compute_chi2_tail(bin_edges))
    x, x2 = np.r_[-0.9, bin_edges[:-1]], np.r_[-0.4, bin_edges[1:]]
    dashed_style = {"color": CHI2_COLOUR, "strokeWidth": 2, "strokeDash": [4, 2]}
    filled_style = {"color": SIMULATED_COLOUR, "opacity": 0.55}
    layers = [
        make_mark_layer("rect", filled_style, x=x + 0.02, x2=x2 - 0.02, y=bar_proportions, y2=0),
        make_mark_layer("rule", dashed_style, x=x, x2=x2, y=np.r_[0, chi2_probabilities]),
        make_mark_layer("rule", {"strokeWidth": 2}, x=x, x2=x2, y=np.r_[1, chi2_probabilities] / 2),
    ]
    x_axis = Axis(-1, 5, "Likelihood ratio", ticks=range(6))
    y_axis = Axis(0, max(0.7, zero_proportion + 0.03), ticks=(0, 0.25, 0.5, 0.75), format=".0%")
    zero_text = pk.format_share(zero_proportion, likelihood_ratios.size, percent=True)
    subtitle = f"The left bar: {zero_text} are exactly 0"
    return make_panel("Proportion of datasets", x_axis, y_axis, layers, plot_size, subtitle)


def _make_tail_panel(likelihood_ratios: Array, plot_size: tuple[int, int]) -> Spec:
    x, min_probability = np.linspace(0.001, 8, 65), 0.001
    tail_probability = (
        1 - np.searchsorted(np.sort(likelihood_ratios), x, side="right") / likelihood_ratios.size
    )
    band_half_width = 2 * pk.monte_carlo_se(tail_probability, likelihood_ratios.size)
    # A log axis cannot show a proportion of zero, so clip it to just below the lower limit.
    band_lower, tail_probability, band_upper = np.maximum(
        [tail_probability - band_half_width, tail_probability, tail_probability + band_half_width],
        min_probability / 2,
    )
    critical_values = np.array([MIXTURE_CRITICAL_VALUE, CHI2_CRITICAL])
    reference_line_style, label_style = (
        {"opacity": 0.45},
        {"align": "left", "dx": 2, "dy": -8, "fontSize": 11},
    )
    layers = [
        make_mark_layer(
            "rule",
            reference_line_style,
            x=[0, *critical_values],
            x2=[8, *critical_values],
            y=0.05,
            y2=[0.05, min_probability, min_probability],
        ),
        make_mark_layer(
            "text",
            label_style,
            x=critical_values,
            y=min_probability,
            text=np.char.mod("%.2f", critical_values),
        ),
        make_mark_layer(
            "area", {"color": SIMULATED_COLOUR, "opacity": 0.3}, x=x, y=band_lower, y2=band_upper
        ),
        make_mark_layer(
            "line", {"color": CHI2_COLOUR, "strokeDash": DASH_PATTERN}, x=x, y=_compute_chi2_tail(x)
        ),
        make_mark_layer(
            "line", {"color": TEXT_COLOUR, "strokeWidth": 1.5}, x=x, y=_compute_chi2_tail(x) / 2
        ),
        make_mark_layer("line", {"color": SIMULATED_COLOUR}, x=x, y=tail_probability),
    ]
    subtitle = "The band is ± 2 Monte Carlo errors"
    y_axis = Axis(
        min_probability,
        1,
        ticks=(min_probability, 0.01, 0.05, 0.5),
        format="~%",
        is_logarithmic=True,
    )
    return make_panel(
        "Proportion above each value",
        Axis(0, 8, "Likelihood ratio"),
        y_axis,
        layers,
        plot_size,
        subtitle,
    )


EXPLORER = Explorer(
    title="Testing a variance that is truly zero",
    controls=(
        settings.make_subject_count_slider(24, 300),
        Slider("samples", "Hourly samples each", 6, 3, 12, 1),
        Pick("method", "Likelihood", "ml", {"ml": "ML", "reml": "REML"}),
        Pick("test", "Test", "ode-me_ode", TEST_LABELS, is_dropdown=True),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Does χ²₁ come right in a large study?",
            "300 subjects",
            {"subjects": 300},
            "No. About half the ratios are still exactly 0, so its 5% test rejects in about 2.5% "
            "of datasets. It is the mixture that comes right.",
        ),
        Guide(
            "Can a small study trust the mixture?",
            "5 subjects",
            {"subjects": 5},
            "Not with ML: two thirds of the ratios are 0, and the test rejects too seldom. Switch "
            "to REML, and it comes closer.",
        ),
        Guide(
            "Does the mixture serve for two variances at once?",
            "Test both",
            {"subjects": 300, "test": "ode-me_sde"},
            "No. There are two ways to gain, so it rejects too often. The right weights depend on "
            "the design, which is a reason to simulate.",
        ),
    ),
)
