"""The three sources of variation separately, and the four candidates' resulting profiles."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import (
    TIME_AXIS,
    make_line_layer,
    make_point_layer,
    make_symmetric_axis,
    make_variance_source_panels,
)
from pkteach.explorers.controls import Pick
from pkteach.explorers.drawing import (
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    concatenate_vertically,
    make_small_multiples,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.palette import COLOURS

TIMES = np.linspace(0, 12, 73)
SAMPLE_SLICE = slice(12, None, 12)  # every two hours
MAX_SUBJECTS = 24
AXIS_BY_SCALE = {
    "log": Axis(0.12, 40, ticks=(0.3, 1, 3, 10, 30), is_logarithmic=True),
    "linear": Axis(0, 25, ticks=(0, 10, 20)),
}
FORMULAS = {
    "ode": "curve + ε",
    "sde": "curve + σW + ε",
    "me_ode": "curve + b + ε",
    "me_sde": "curve + b + σW + ε",
}


def draw_frames(
    *, width: int, subjects: int, scale: str, seed: int, **variances: float
) -> Iterator[Frame]:
    """Plot the three simulated components, above the four candidates' profiles."""
    truth = pk.Variances(**variances)
    # One seed for all four: the same subjects, with sources switched on and off.
    draws_by_candidate = {
        candidate_name: _simulate_components(subjects, truth.under(candidate_name), seed)
        for candidate_name in pk.CANDIDATES
    }
    concentration_axis = AXIS_BY_SCALE[scale].expand_to_cover(
        *(
            concentrations
            for candidate_draws in draws_by_candidate.values()
            for concentrations in _compute_concentrations(candidate_draws)
        )
    )
    column_count, height = (2, 125) if width < NARROW_WIDTH else (4, 200)
    panel_rows = []
    for first_candidate_index in range(0, 4, column_count):
        row_candidates = pk.CANDIDATES[first_candidate_index : first_candidate_index + column_count]
        layers_by_title = {
            pk.LABELS[candidate_name]: _make_profile_layers(
                draws_by_candidate[candidate_name], COLOURS[candidate_name]
            )
            for candidate_name in row_candidates
        }
        subtitles = [FORMULAS[candidate_name] for candidate_name in row_candidates]
        panel_rows.append(
            make_small_multiples(
                layers_by_title, TIME_AXIS, concentration_axis, (width, height), subtitles
            )
        )
    mixed_sde_draws = draws_by_candidate["me_sde"]
    deviation_axis = make_symmetric_axis(
        2, mixed_sde_draws.effect, mixed_sde_draws.process, mixed_sde_draws.error[:, SAMPLE_SLICE]
    )
    source_panels = make_variance_source_panels(
        TIMES, mixed_sde_draws[1:], SAMPLE_SLICE, deviation_axis, width
    )
    yield Frame(concatenate_vertically(source_panels, *panel_rows), _format_description(truth))


def _simulate_components(subject_count: int, truth: pk.Variances, seed: int) -> pk.Draws:
    """Simulate each component as [subject, time]. Adding subjects leaves the first unchanged."""
    draws = pk.draw(pk.Design(TIMES, MAX_SUBJECTS), truth, 1, rng=seed)
    return pk.Draws(
        *(simulated_term.reshape(MAX_SUBJECTS, -1)[:subject_count] for simulated_term in draws)
    )


def _compute_concentrations(draws: pk.Draws) -> tuple[Array, Array]:
    """Return the true concentrations at every time, and the measured ones at sampling times."""
    return np.exp(draws.y - draws.error), np.exp(draws.y[:, SAMPLE_SLICE])


def _make_profile_layers(draws: pk.Draws, colour: str) -> list[Spec]:
    true_concentrations, measured_concentrations = _compute_concentrations(draws)
    return [
        make_line_layer(TIMES, true_concentrations, colour),
        make_point_layer(TIMES[SAMPLE_SLICE], measured_concentrations, TEXT_COLOUR, 0.6, 11),
    ]


def _format_description(truth: pk.Variances) -> str:
    variance_at_2h, variance_at_12h = truth.matrix([2, 12]).diagonal()
    legend_text = "Lines are true concentrations (mg/L) and dots are measurements. "
    if not variance_at_12h:
        return legend_text + "With nothing to vary, every subject lies on the one curve."
    return legend_text + (
        f"In the mixed SDE, a log measurement has variance {variance_at_2h:.2f} at 2 h and "
        f"{variance_at_12h:.2f} at 12 h. By then {truth.tau2 / variance_at_12h:.0%} of it is "
        f"offset, {12 * truth.sigma2 / variance_at_12h:.0%} wander and "
        f"{truth.r2 / variance_at_12h:.0%} error."
    )


EXPLORER = Explorer(
    title="Three sources of variation",
    controls=(
        *settings.make_variance_sliders(0.2, 0.04, 0.03, min_r2=0.0),
        settings.make_subject_count_slider(10, MAX_SUBJECTS),
        Pick("scale", "Concentration axis", "log", {"log": "Log", "linear": "Linear"}),
        settings.make_seed_counter(8),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Which source makes the curves fan out as time passes?",
            "Process noise alone",
            {"tau2": 0, "sigma2": 0.08, "r2": 0},
            "Process noise. Everyone starts on the same curve, and the variance grows as σ²t.",
        ),
        Guide(
            "Which source keeps the subjects in the same order?",
            "Offsets alone",
            {"tau2": 0.4, "sigma2": 0, "r2": 0},
            "The random effect. It multiplies a whole curve by one number, so no two curves cross.",
        ),
        Guide(
            "Could you tell the four apart from the dots alone?",
            "A noisy assay",
            {"tau2": 0.02, "sigma2": 0.002, "r2": 0.3},
            "Hardly. The true curves still differ, but error is most of the variance in every "
            "panel, and the dots are all that a study sees.",
        ),
    ),
)
