"""How often each analysis reports process noise, when kinetic parameters vary by subject."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import (
    make_bar_layer,
    make_bar_panel,
    make_line_layer,
    make_symmetric_axis,
)
from pkteach.explorers.controls import Slider
from pkteach.explorers.drawing import (
    AXIS_MARGIN,
    DASH_PATTERN,
    Axis,
    compute_plot_width,
    concatenate_vertically,
    make_mark_layer,
    make_small_multiples,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.inference.criteria import MIXTURE_CRITICAL_VALUE
from pkteach.model.population import Population
from pkteach.palette import COLOURS
from pkteach.tables import BOUND_NOTE, STANDARD_ERROR_NOTE

REPLICATES_BY_FRAME = (12, 60, 200)  # each frame adds datasets to those of the previous frame
TIMES = [0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]
SUBJECT_COUNT = 24
# The false-alarm rate saturates at a CV of about 5% in CL or V, so the steps below that are fine.
COARSE_CV_STOPS = (5, 10, 15, 20, 30, 40, 50, 60)
COARSE_SIGMA2_STOPS = (0.001, 0.002, 0.003, 0.005, 0.01, 0.02)
CANDIDATES = (*pk.CANDIDATES, "me_slope", *pk.POPULATION_CANDIDATES)
COLOUR_BY_ANALYSIS = {
    "Mixed ODE as null": COLOURS["me_ode"],
    "AIC, with a random slope": COLOURS["me_slope"],
    "Population ODE as null": COLOURS["pop_ode"],
}


def draw_frames(
    *, width: int, cv_cl: float, cv_v: float, cv_ka: float, sigma2: float
) -> Iterator[Frame]:
    """Yield the frames for these coefficients of variation, in per cent, and σ² per hour."""
    population_arguments = {
        "cv_cl": cv_cl / 100,
        "cv_v": cv_v / 100,
        "cv_ka": cv_ka / 100,
        "sigma2": sigma2,
    }
    truth, design = Population(**population_arguments), pk.Design(TIMES, SUBJECT_COUNT)
    y = pk.draw(design, truth, REPLICATES_BY_FRAME[-1], curve=pk.Oral(), rng=1).y
    deviation_panels, analysis_results = _make_deviation_panels(truth, width), []
    for first_dataset_index, end in pairwise((0, *REPLICATES_BY_FRAME)):
        analysis_results.append(_analyse_datasets(design, y[first_dataset_index:end]))
        *detections_per_analysis, mixed_sigma2, population_sigma2, has_failed = np.hstack(
            analysis_results
        )
        detection_rates = np.array(detections_per_analysis).mean(axis=1)
        formatted_rates = [pk.format_share(rate, end, percent=True) for rate in detection_rates]
        sentences = [
            f"With σ² = {sigma2:g}, a 5% test claims process noise in {formatted_rates[0]} of "
            f"{end} studies if its null is the mixed ODE, and in {formatted_rates[2]} if it is "
            "the population ODE.",
            f"Offered a random slope as well as the four, AIC claims it in {formatted_rates[1]}.",
            f"The median estimate of σ² is {np.median(mixed_sigma2):.5f} in the mixed SDE, and "
            f"{np.median(population_sigma2):.5f} in the population SDE.",
            STANDARD_ERROR_NOTE,
            BOUND_NOTE,
        ]
        if has_failed.any():
            sentences.append(f"A fit failed in {has_failed.sum():.0f}, which count as no claim.")
        yield Frame(
            concatenate_vertically(
                deviation_panels,
                _make_detection_panel(detection_rates, formatted_rates, sigma2, width),
            ),
            " ".join(sentences),
            code=_format_code(population_arguments, end),
            draft=end < REPLICATES_BY_FRAME[-1],
        )


def _analyse_datasets(design: pk.Design, y: Array) -> Array:
    """Fit each dataset, and return a column for each.

    The rows are each analysis's detection of process noise, two estimates of σ², and whether any
    fit failed.
    """
    fits_by_candidate = pk.fit_many(design, y, candidates=CANDIDATES, mean="oral")
    have_all_fits_converged = np.all(
        [candidate_fits.converged for candidate_fits in fits_by_candidate.values()], axis=0
    )
    aic_by_candidate = {
        candidate_name: 2 * (candidate_fits.n_parameters - candidate_fits.loglik)
        for candidate_name, candidate_fits in fits_by_candidate.items()
    }
    best_aic_with_noise = np.min([aic_by_candidate["sde"], aic_by_candidate["me_sde"]], axis=0)
    best_aic_without_noise = np.min(
        [aic_by_candidate["ode"], aic_by_candidate["me_ode"], aic_by_candidate["me_slope"]], axis=0
    )
    detections_per_analysis = [
        2 * (fits_by_candidate["me_sde"].loglik - fits_by_candidate["me_ode"].loglik)
        > MIXTURE_CRITICAL_VALUE,
        best_aic_with_noise < best_aic_without_noise,
        2 * (fits_by_candidate["pop_sde"].loglik - fits_by_candidate["pop_ode"].loglik)
        > MIXTURE_CRITICAL_VALUE,
    ]
    sigma2_estimates = [
        fits_by_candidate[candidate_name].variances["sigma2"]
        for candidate_name in ("me_sde", "pop_sde")
    ]
    return np.vstack(
        [
            np.array(detections_per_analysis) & have_all_fits_converged,
            *sigma2_estimates,
            ~have_all_fits_converged,
        ]
    )


def _make_deviation_panels(truth: Population, width: int) -> Spec:
    """Plot deviations from the typical curve, due to individual parameters and process noise."""
    t = np.arange(0.25, 24.1, 0.25)
    draws = pk.draw(pk.Design(t, 1), truth, SUBJECT_COUNT // 2, curve=pk.Oral(), rng=1)
    x_axis = Axis(-0.5, 24.5, "Time (h)", ticks=(0, 12, 24))
    layers_by_title = {
        "Own CL, V and ka": [make_line_layer(t, draws.effect, COLOURS["pop_ode"])],
        "Process noise": [make_line_layer(t, draws.process, COLOURS["sde"])],
    }
    y_axis, panel_row_size = (
        make_symmetric_axis(0.3, draws.effect, draws.process),
        (width, min(width // 3, 160)),
    )
    return make_small_multiples(
        layers_by_title, x_axis, y_axis, panel_row_size, ["Change in log C"] * 2
    )


def _make_detection_panel(
    detection_rates: Array, formatted_rates: list[str], sigma2: float, width: int
) -> Spec:
    bar_indices = np.arange(detection_rates.size)
    layers = [
        make_bar_layer(
            detection_rates[:, None], [[colour] for colour in COLOUR_BY_ANALYSIS.values()]
        ),
        make_mark_layer(
            "rule",
            {"strokeDash": DASH_PATTERN},
            x=0.05,
            y=bar_indices + 0.46,
            y2=bar_indices + 0.97,
        ),
    ]
    subtitle = f"There is {'some' if sigma2 else 'none'}. The dashes mark 5%"
    x_axis = Axis(0, 1, "Proportion of studies", ticks=(0, 0.5, 1), format=".0%")
    rate_text_by_analysis, bar_row_size = (
        dict(zip(COLOUR_BY_ANALYSIS, formatted_rates, strict=True)),
        (compute_plot_width(width, 1) + AXIS_MARGIN, 46),
    )
    return make_bar_panel(
        "Claims of process noise", x_axis, layers, rate_text_by_analysis, bar_row_size, subtitle
    )


def _format_code(population_arguments: dict[str, float], replicates: int) -> str:
    arguments_text = ", ".join(
        f"{parameter_name}={parameter_value}"
        for parameter_name, parameter_value in population_arguments.items()
    )
    return (
        f"design = {settings.format_design_code(TIMES, SUBJECT_COUNT)}\n"
        f"truth = pk.rivals.Population({arguments_text})\n"
        f"y = pk.draw(design, truth, {REPLICATES_BY_FRAME[-1]}, curve=pk.Oral(), rng=1)"
        f".y[:{replicates}]\n"
        'fits = pk.fit_many(design, y, candidates=["pop_ode", "pop_sde"], mean="oral")\n'
        'np.mean(2 * (fits["pop_sde"].loglik - fits["pop_ode"].loglik) > '
        f"{MIXTURE_CRITICAL_VALUE:.4f})"
    )


EXPLORER = Explorer(
    title="Which analysis finds process noise?",
    controls=(
        Slider("cv_cl", "Variability in CL (CV, %)", 2, 0, 60, 0.5, COARSE_CV_STOPS),
        Slider("cv_v", "Variability in V (CV, %)", 1, 0, 60, 0.5, COARSE_CV_STOPS),
        Slider("cv_ka", "Variability in ka (CV, %)", 10, 0, 100, 5.0),
        Slider("sigma2", settings.LABELS["sigma2"], 0.0, 0.0, 0.02, 0.0001, COARSE_SIGMA2_STOPS),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "How little variability does it take to fool the four candidates?",
            "Only CL varies, by 5%",
            {"cv_cl": 5, "cv_v": 0, "cv_ka": 0},
            "Very little. By 24 h, a clearance 5% above the typical one has lowered the "
            "concentration by a fifth, which this assay sees easily. Set it to 0, and the false "
            "alarms stop.",
        ),
        Guide(
            "Can differences in absorption alone do it?",
            "Only ka varies",
            {"cv_cl": 0, "cv_v": 0, "cv_ka": 50},
            "Yes, in more than half of the studies, although these curves draw together and do not "
            "fan out. The mixed SDE need not be right to beat the mixed ODE. The population test "
            "falls well short of 5% here, where two of its other variances are zero too.",
        ),
        Guide(
            "Is a random slope as good as a population model?",
            "Realistic variability, with noise",
            {"cv_cl": 30, "cv_v": 20, "cv_ka": 50, "sigma2": 0.003},
            "Not here. It finds the real noise less often. Set σ² to 0, and it also gives more "
            "false alarms. The top bar is full either way, so it tells you nothing.",
        ),
    ),
)
