"""Generating mechanisms outside the candidate set, and the candidate selected under each."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import (
    TIME_AXIS,
    format_replicates_note,
    make_candidate_legend,
    make_change_variance_panel,
    make_line_layer,
    make_selection_panel,
    make_symmetric_axis,
)
from pkteach.explorers.controls import Pick, Slider
from pkteach.explorers.drawing import (
    AXIS_MARGIN,
    NARROW_WIDTH,
    TEXT_COLOUR,
    compute_pair_width,
    concatenate_vertically,
    make_panel_pair,
    make_small_multiples,
    separate_legends,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.model.kinetics import DEFAULT_CURVE
from pkteach.palette import COLOURS
from pkteach.rivals import RIVALS, Rival

REPLICATES_BY_FRAME = (100, 1000)
MECHANISMS = dict(zip(("slope", "covariate", "kinetics", "errors", "ou"), RIVALS, strict=True))
MEAN_LABELS = {"linear": "A straight line", "saturated": "Free at each time"}
CANDIDATE_SET_LABELS = {"four": "The usual four", "five": "Add a random slope"}
MAX_SUBJECTS = 100
MAX_PLOTTED_SUBJECTS = 24
VARIANCE_SAMPLE_SIZE = 5000  # subjects simulated to estimate the variances of the changes


def draw_frames(
    *, width: int, rival: str, strength: float, subjects: int, mean: str, line_up: str, seed: int
) -> Iterator[Frame]:
    """Plot a dataset and one simulated from its best fit, above the results of a study."""
    default_mechanism = MECHANISMS[rival]
    parameter = next(
        iter(default_mechanism.parameter_bounds)
    )  # a rival's first parameter is its strength
    value = round(strength * getattr(default_mechanism, parameter), 6)
    mechanism = replace(default_mechanism, **{parameter: value})
    candidates = (*pk.CANDIDATES, "me_slope") if line_up == "five" else pk.CANDIDATES
    design = pk.Design(settings.SAMPLING_TIMES, subjects)
    dataset_panels = _make_dataset_panels(mechanism, subjects, mean, candidates, seed, width)
    y = pk.draw(pk.Design(settings.SAMPLING_TIMES, 1), mechanism, VARIANCE_SAMPLE_SIZE, rng=1).y
    change_variances = (y[:, 1:] - y[:, :1]).var(axis=0, ddof=1)
    for replicates in REPLICATES_BY_FRAME:
        study = pk.selection_study(
            design,
            scenarios=[default_mechanism.base, mechanism],
            candidates=candidates,
            mean=mean,
            replicates=replicates,
            rng=1,
            progress=False,
        )
        sde_frequencies = study.frequencies[
            :, [candidates.index("sde"), candidates.index("me_sde")]
        ].sum(1)
        study_panels = separate_legends(
            make_panel_pair(
                _make_variance_panel(change_variances, study, width),
                _make_frequency_panel(study, sde_frequencies, width),
                width,
            )
        )
        yield Frame(
            separate_legends(concatenate_vertically(dataset_panels, study_panels)),
            f"{default_mechanism.label}, with {parameter} = {value:g}: AIC reports Brownian "
            f"process noise in {sde_frequencies[1]:.0%} of studies, against "
            f"{sde_frequencies[0]:.0%} without it. " + format_replicates_note(study),
            code=f"design = {settings.format_design_code(settings.SAMPLING_TIMES, subjects)}\n"
            f"rival = pk.rivals.{type(default_mechanism).__name__}({parameter}={value})\n"
            f"pk.selection_study(design, scenarios=[rival.base, rival], candidates={candidates}, "
            f'mean="{mean}", replicates={replicates}, rng=1)'.replace("'", '"'),
            draft=replicates < REPLICATES_BY_FRAME[-1],
        )


def _make_frequency_panel(study: pk.Study, sde_frequencies: Array, width: int) -> Spec:
    """Plot the selections without and with the rival, and how often they are an SDE."""
    panel_width = (
        compute_pair_width(width)
        if width < NARROW_WIDTH
        else compute_pair_width(width) + AXIS_MARGIN
    )
    rate_without_rival, rate_with_rival = (
        pk.format_share(sde_frequency, study.replicates, percent=True)
        for sde_frequency in sde_frequencies.clip(0, 1)
    )
    rate_text_by_scenario = {
        "Mixed ODE alone": f"SDE in {rate_without_rival}",
        "With the rival": f"SDE in {rate_with_rival}",
    }
    frequency_panel = make_selection_panel(
        study, rate_text_by_scenario, panel_width, "What AIC selects", "Over many studies"
    )
    frequency_panel["layer"].append(make_candidate_legend(study.candidates, panel_width))
    return frequency_panel


def _make_variance_panel(change_variances: Array, study: pk.Study, width: int) -> Spec:
    """Plot the rival's variance of changes, against that of the average mixed SDE fit."""
    mixed_sde_index, t = study.candidates.index("me_sde"), np.array(settings.SAMPLING_TIMES)
    average_estimates = pk.Variances(
        **{
            component: study.recovery(component).mean[1, mixed_sde_index]
            for component in ("sigma2", "r2")
        }
    )
    plot_size, subtitle = (
        (compute_pair_width(width), 110),
        "Dots: the rival. Line: the average mixed SDE",
    )
    title = "Variance of the change since 0.5 h"
    return make_change_variance_panel(
        title, t[1:] - t[0], change_variances, average_estimates, 0.5, plot_size, subtitle
    )


def _make_dataset_panels(
    rival: Rival,
    subject_count: int,
    mean_name: str,
    candidates: tuple[str, ...],
    seed: int,
    width: int,
) -> Spec:
    """Plot a dataset from the rival, beside one simulated from its fit with the lowest AIC."""
    rival_data = settings.simulate_first_subjects(
        subject_count, MAX_SUBJECTS, settings.SAMPLING_TIMES, rival, seed
    )
    best_fit = min(
        pk.compare(rival_data, mean=mean_name, candidates=candidates).fits.values(),
        key=lambda candidate_fit: candidate_fit.aic,
    )
    t = np.array(settings.SAMPLING_TIMES)
    fitted_model_data = pk.simulate(
        pk.Design(t, MAX_SUBJECTS), best_fit.variances, curve=best_fit.curve, rng=0
    )
    rival_deviations, fitted_deviations = (
        dataset.y.reshape(-1, t.size)[: min(subject_count, MAX_PLOTTED_SUBJECTS)]
        - DEFAULT_CURVE(t, 100)
        for dataset in (rival_data, fitted_model_data)
    )
    layers_by_title = {
        "Data from the rival": [make_line_layer(t, rival_deviations, TEXT_COLOUR, 0.5)],
        "AIC's imitation": [make_line_layer(t, fitted_deviations, COLOURS[best_fit.candidate])],
    }
    y_axis, panel_row_size = (
        make_symmetric_axis(1.7, rival_deviations, fitted_deviations),
        (width, min(width // 3, 160)),
    )
    subtitles = ["About the usual curve", pk.LABELS[best_fit.candidate]]
    return make_small_multiples(layers_by_title, TIME_AXIS, y_axis, panel_row_size, subtitles)


EXPLORER = Explorer(
    title="What passes for process noise?",
    controls=(
        Pick(
            "rival",
            "Rival mechanism",
            "slope",
            {key: mechanism.label for key, mechanism in MECHANISMS.items()},
            is_dropdown=True,
        ),
        Slider("strength", "Strength of the rival", 1.0, 0.0, 1.5, 0.05),
        settings.make_subject_count_slider(24, MAX_SUBJECTS),
        Pick("mean", "Fitted mean", "linear", MEAN_LABELS, is_dropdown=True),
        Pick("line_up", "Candidates", "four", CANDIDATE_SET_LABELS, is_dropdown=True),
        settings.make_seed_counter(1),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Does a large study see through the impostor?",
            "100 subjects, a weak slope",
            {"subjects": 100, "strength": 0.3},
            "No. More subjects make AIC surer of the wrong answer, since only the SDEs have curves "
            "that fan out. Drag the subjects back to see.",
        ),
        Guide(
            "What if the true mechanism is allowed to compete?",
            "Add a random slope",
            {"line_up": "five"},
            "It takes most of the wins. A comparison can only choose among those you enter.",
        ),
        Guide(
            "Does every wrong model look like process noise?",
            "Misspecified kinetics",
            {"rival": "kinetics"},
            "Not always. With these six samples, a bend that all subjects share is taken for "
            "measurement error, and only the pictures show that the imitation is poor. Sampled "
            "every hour, the same bend would pass for process noise.",
        ),
    ),
)
