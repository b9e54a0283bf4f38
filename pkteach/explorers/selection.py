"""The selection matrix: how often each candidate is selected, for data from each candidate."""

from collections.abc import Iterator

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.explorers import settings
from pkteach.explorers.charts import format_replicates_note
from pkteach.explorers.controls import Pick, Slider
from pkteach.explorers.drawing import NARROW_WIDTH, TEXT_COLOUR, Axis, make_mark_layer, make_panel
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.inference import CRITERIA
from pkteach.palette import COLOURS

REPLICATES_BY_FRAME = (100, 1000)
# Fewer, since each held-out replicate is simulated subject by subject and fitted six times.
HELD_OUT_REPLICATES = (25, 150, 600)
CELL_CENTRES = np.arange(4) + 0.5


def draw_frames(
    *, width: int, subjects: int, samples: int, spacing: float, criterion: str, **variances: float
) -> Iterator[Frame]:
    """Plot the matrix of selection frequencies, as a draft and then in full."""
    times = [spacing * sample_number for sample_number in range(1, samples + 1)]
    design, truth = pk.Design(times, subjects), pk.Variances(**variances)
    replicates_by_frame = HELD_OUT_REPLICATES if criterion == "heldout" else REPLICATES_BY_FRAME
    for replicates in replicates_by_frame:
        study = pk.selection_study(
            design, truth, criterion=criterion, replicates=replicates, rng=1, progress=False
        )
        formatted_accuracies = ", ".join(
            f"{frequency:.0%}" for frequency in study.frequencies.diagonal()
        )
        yield Frame(
            _make_matrix_panel(study, width),
            f"By {CRITERIA[criterion]}, the generating model (outlined) is selected in "
            f"{formatted_accuracies} of the datasets, row by row. {format_replicates_note(study)}",
            code=f"design = {settings.format_design_code(times, subjects)}\n"
            f"truth = {settings.format_variances_code(truth)}\n"
            f'pk.selection_study(design, truth, criterion="{criterion}", '
            f"replicates={replicates}, rng=1)",
            draft=replicates < replicates_by_frame[-1],
        )


def _make_matrix_panel(study: pk.Study, width: int) -> Spec:
    frequencies, is_narrow = study.frequencies, width < NARROW_WIDTH
    column_centres, row_centres = CELL_CENTRES, CELL_CENTRES[:, None]
    colours = [COLOURS[candidate_name] for candidate_name in pk.CANDIDATES]
    cell_style = {"cornerRadius": 5, "clip": False}
    outline_style = cell_style | {"filled": False, "stroke": TEXT_COLOUR, "strokeWidth": 1.5}
    value_style = {"dy": -7, "fontSize": 15 if is_narrow else 18, "fontWeight": "bold"}
    cell_texts = [pk.format_share(frequency, study.replicates) for frequency in frequencies.ravel()]
    text_parts = np.char.partition(np.reshape(cell_texts, frequencies.shape), " ±")
    frequency_texts, standard_error_texts = (
        text_parts[..., 0],
        np.char.strip(text_parts[..., 1] + text_parts[..., 2]),
    )
    layers = [
        make_mark_layer(
            "rect",
            cell_style,
            **_compute_cell_bounds(column_centres, row_centres),
            color=colours,
            opacity=0.06 + 0.5 * frequencies,
        ),
        make_mark_layer(
            "rect", outline_style, **_compute_cell_bounds(column_centres, column_centres)
        ),
        make_mark_layer("text", value_style, x=column_centres, y=row_centres, text=frequency_texts),
        make_mark_layer(
            "text",
            {"dy": 12, "fontSize": 11},
            x=column_centres,
            y=row_centres,
            text=standard_error_texts,
        ),
        *_make_heading_layers(is_narrow),
    ]
    x_axis, y_axis = (
        Axis(-0.8, 4, is_visible=False),
        Axis(4, -0.9 if is_narrow else -0.65, is_visible=False),
    )
    return make_panel("", x_axis, y_axis, layers, (width - 14, 290))


def _make_heading_layers(is_narrow: bool) -> list[Spec]:
    """Build the row and column labels. In the narrow layout, each word is on a separate line."""
    candidate_labels = [pk.LABELS[candidate_name] for candidate_name in pk.CANDIDATES]
    label_style = {"fontSize": 13} | (
        {"lineBreak": " ", "lineHeight": 14, "dy": -7} if is_narrow else {}
    )
    bold_style, right_alignment = label_style | {"fontWeight": "bold"}, {"align": "right"}
    heading_y = -0.26 if is_narrow else -0.16
    return [
        make_mark_layer("text", label_style, x=CELL_CENTRES, y=heading_y, text=candidate_labels),
        make_mark_layer(
            "text", label_style | right_alignment, x=-0.08, y=CELL_CENTRES, text=candidate_labels
        ),
        make_mark_layer("text", bold_style, x=2, y=heading_y - 0.37, text="Selected"),
        make_mark_layer(
            "text", bold_style | right_alignment, x=-0.08, y=heading_y, text="True model"
        ),
    ]


def _compute_cell_bounds(column_centres: Array, row_centres: Array) -> dict[str, Array]:
    return {
        "x": column_centres - 0.475,
        "x2": column_centres + 0.475,
        "y": row_centres - 0.465,
        "y2": row_centres + 0.465,
    }


EXPLORER = Explorer(
    title="Which model gets selected?",
    controls=(
        Slider("tau2", settings.LABELS["tau2"], 0.09, 0.01, 0.5, 0.01),
        Slider("sigma2", settings.LABELS["sigma2"], 0.02, 0.002, 0.1, 0.002),
        Slider("r2", settings.LABELS["r2"], 0.04, 0.01, 0.3, 0.01),
        Slider("subjects", "Subjects", 12, 5, 200, 1),
        Slider("samples", "Samples per subject", 6, 2, 12, 1),
        Slider("spacing", "Hours between samples", 1.0, 0.25, 4.0, 0.25),
        Pick("criterion", "Criterion", "aic", settings.CRITERIA | {"heldout": "Held out"}),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Does a large study always find the right model?",
            "200 subjects",
            {"subjects": 200},
            "Not by AIC. It no longer misses a source, but it still adds a needless one to about "
            "7% of the SDE-only and mixed ODE datasets, and more subjects will not cure that.",
        ),
        Guide(
            "Is BIC any different?",
            "200 subjects, BIC",
            {"subjects": 200, "criterion": "bic"},
            "Yes. Its penalty grows with the study, so every outlined cell is now above 0.95.",
        ),
        Guide(
            "What hides process noise?",
            "Samples 15 minutes apart",
            {"spacing": 0.25},
            "A short study. The process has little time to wander, so most datasets from the "
            "mixed SDE pass for the mixed ODE.",
        ),
    ),
)
