"""Two study designs side by side, compared by how often each selects the generating model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import pkteach as pk
from pkteach.errors import InputError
from pkteach.explorers import settings
from pkteach.explorers.charts import (
    HIDDEN_UNIT_AXIS,
    format_replicates_note,
    make_candidate_legend,
    make_selection_panel,
)
from pkteach.explorers.controls import Number, Pick, Times
from pkteach.explorers.drawing import (
    TEXT_COLOUR,
    Axis,
    compute_pair_width,
    concatenate_vertically,
    make_mark_layer,
    make_panel,
    make_panel_pair,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec

REPLICATES_BY_FRAME = (100, 2000)


def draw_frames(
    *, width: int, tau2: float, sigma2: float, r2: float, criterion: str, **design_values: Any
) -> Iterator[Frame]:
    """Plot each design's schedule and selection frequencies, as a draft and then in full."""
    truth = pk.Variances(tau2=tau2, sigma2=sigma2, r2=r2)
    designs_by_name = {
        design_name: pk.Design(
            design_values[f"times_{design_name}"], design_values[f"subjects_{design_name}"]
        )
        for design_name in "ab"
    }
    max_time = max(design.times[-1] for design in designs_by_name.values())
    for replicates in REPLICATES_BY_FRAME:
        studies = [
            _run_selection_study(design_name, design, truth, criterion, replicates)
            for design_name, design in designs_by_name.items()
        ]
        panels_a, panels_b = (
            _make_design_panels(design_name, study, max_time, width)
            for design_name, study in zip("AB", studies, strict=True)
        )
        yield Frame(
            make_panel_pair(panels_a, panels_b, width),
            f"{_format_verdict(*studies)} {format_replicates_note(*studies)}",
            code=f"truth = {settings.format_variances_code(truth)}\n"
            + "".join(
                f"{design_name} = "
                f"{settings.format_design_code(design.times.tolist(), design.n_subjects)}\n"
                for design_name, design in designs_by_name.items()
            )
            + "for design in a, b:\n    print(pk.selection_study(design, truth, "
            f'criterion="{criterion}", replicates={replicates}, rng=1))',
            draft=replicates < REPLICATES_BY_FRAME[-1],
        )


def _run_selection_study(
    design_name: str, design: pk.Design, truth: pk.Variances, criterion: str, replicates: int
) -> pk.Study:
    try:
        return pk.selection_study(
            design, truth, criterion=criterion, replicates=replicates, rng=1, progress=False
        )
    except InputError as error:
        raise InputError(f"Design {design_name.upper()}: {error}.") from None


def _make_design_panels(design_name: str, study: pk.Study, max_time: float, width: int) -> Spec:
    """Plot the schedule on a time axis, above the selection frequencies."""
    design, plot_width = study.fitter.design, compute_pair_width(width, axis_count=0)
    times = design.times
    duplicate_time_rank = np.arange(times.size) - np.searchsorted(
        times, times
    )  # repeated times are stacked
    sample_marker_style = {"color": TEXT_COLOUR, "size": 50, "opacity": 0.8, "clip": False}
    sample_layer = make_mark_layer(
        "circle",
        sample_marker_style,
        x=times,
        y=0.25 + 0.6 * duplicate_time_rank / duplicate_time_rank.max(initial=2),
    )
    schedule_panel = make_panel(
        f"{design_name}: {design.n_subjects:,} subjects, {times.size} samples each",
        Axis(-0.015 * max_time, 1.015 * max_time, "Time (h)"),
        HIDDEN_UNIT_AXIS,
        [sample_layer, make_candidate_legend(study.candidates, width)],
        (plot_width, 18),
        subtitle=f"{design.n_observations:,} samples in all",
    )
    accuracy_captions = {
        f"Truth: {pk.LABELS[scenario]}": (
            f"{pk.format_share(correct_selection_rate, study.replicates, percent=True)} right"
        )
        for scenario, correct_selection_rate in zip(
            study.scenarios, study.frequencies.diagonal(), strict=True
        )
    }
    return concatenate_vertically(
        schedule_panel, make_selection_panel(study, accuracy_captions, plot_width)
    )


def _format_verdict(study_a: pk.Study, study_b: pk.Study) -> str:
    mixed_sde_accuracy_a, frequency_b = study_a.frequencies[-1, -1], study_b.frequencies[-1, -1]
    is_significant = abs(mixed_sde_accuracy_a - frequency_b) > max(
        2 * np.hypot(study_a.mcse[-1, -1], study_b.mcse[-1, -1]), 0.01
    )
    return (
        f"Each bar shows what gets selected. When both sources are present, A finds them in "
        f"{mixed_sde_accuracy_a:.0%} of studies and B in {frequency_b:.0%}"
        + (
            f", so {'A' if mixed_sde_accuracy_a > frequency_b else 'B'} is ahead."
            if is_significant
            else ": too close to call."
        )
    )


def _make_design_controls(
    design_name: str, default_times_text: str, default_subject_count: int
) -> tuple[Times, Number]:
    group_heading = f"Design {design_name.upper()}"
    return (
        Times(
            f"times_{design_name}", "Sampling times (h)", default_times_text, group=group_heading
        ),
        Number(
            f"subjects_{design_name}",
            "Subjects",
            default_subject_count,
            2,
            10_000,
            group=group_heading,
        ),
    )


EXPLORER = Explorer(
    title="Design a study",
    controls=(
        *_make_design_controls("a", "1, 2, 3, 4, 5, 6", 16),
        *_make_design_controls("b", "0.25, 0.5, 1, 6, 12, 24", 16),
        Number("tau2", settings.LABELS["tau2"], 0.04, 0.0001, 10),
        Number("sigma2", settings.LABELS["sigma2"], 0.01, 0.000001, 10),
        Number("r2", settings.LABELS["r2"], 0.04, 0.0001, 10),
        Pick("criterion", "Criterion", "aic", settings.CRITERIA),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "With 96 samples to spend, is it better to have more subjects?",
            "48 × 2 against 16 × 6",
            {"times_a": "0.25, 24", "subjects_a": 48},
            "Not here. With no close pair to measure the error, an offset is hard to tell from "
            "it, and the 16 subjects find both sources more often. That is no general rule: "
            "lower σ² to 0.002, and the 48 subjects catch up.",
        ),
        Guide(
            "What is lost if the early samples are dropped?",
            "A starts at 8 h",
            {"times_a": "8, 10, 12, 16, 20, 24"},
            "The random effect. By 8 h the process has spread the subjects out, and an offset "
            "looks like more of the same: the mixed SDE passes for the SDE only.",
        ),
        Guide(
            "Can four times the subjects rescue a short study?",
            "64 subjects for 2 h",
            {"times_a": "0.25, 0.5, 0.75, 1, 1.5, 2", "subjects_a": 64},
            "No. Process noise needs time to build up, and B finds both sources more often with a "
            "quarter of the samples.",
        ),
    ),
)
