"""The six diagnostic plots of an ODE fit, from which the reader names the model's fault."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import batched
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

import pkteach as pk
from pkteach.array_types import Array
from pkteach.diagnostics import Diagnosis, diagnose
from pkteach.diagnostics.check import SIGNIFICANCE_LEVEL
from pkteach.diagnostics.diagnosis import CHECK_LABELS
from pkteach.explorers import settings
from pkteach.explorers.charts import TIME_AXIS, make_point_layer, make_symmetric_axis
from pkteach.explorers.controls import Counter, Guess, Slider
from pkteach.explorers.drawing import (
    NARROW_WIDTH,
    TEXT_COLOUR,
    Axis,
    compute_plot_width,
    concatenate_horizontally,
    concatenate_vertically,
    make_mark_layer,
    make_panel,
)
from pkteach.explorers.explorer import Explorer, Frame, Guide, Spec
from pkteach.palette import COLOURS

MAX_SUBJECTS = 60
SEED = 104  # gives study 1 a wrong curve, and each guide's study the fault in its answer
BASE_VARIANCES = pk.Variances(r2=0.04)
QUANTILE_AXIS = Axis(-3.3, 3.3, "Normal quantile", ticks=(-2, 0, 2))


class Fault(NamedTuple):
    """A button's label, and the description of what the plots typically show."""

    label: str
    signature: str


FAULTS = {
    "curve": Fault(
        "Curve",
        "The drug has two compartments. A wrong curve moves all subjects together, so look for a "
        "wave in the mean innovation.",
    ),
    "outlier": Fault(
        "Outlier",
        "One sample is too high. Look for a single extreme innovation, which raises the kurtosis.",
    ),
    "intercept": Fault(
        "Intercept",
        "The model lacks a random intercept. Look for scattered levels, and a flat variogram below "
        "its band: the intercept inflates the estimate of r², but cancels from every change.",
    ),
    "process": Fault(
        "Process noise",
        "The model lacks process noise. Look for a variogram that rises, and innovations that "
        "spread with time. Serial correlation alone could also be a missing intercept.",
    ),
    "none": Fault(
        "None",
        "The fitted model is the true one, so any failed check is a false alarm.",
    ),
}


class CheckPlot(NamedTuple):
    """The axes and layers of one check's panel. ``y_label`` names the vertical axis."""

    y_label: str
    x: Axis
    y: Axis
    layers: list[Spec]


def select_fault(study_number: int) -> str:
    """Select the fault of a study. Studies 1 to 5, 6 to 10 and so on have each fault once.

    Args:
        study_number: The study's number, which is not negative.

    Returns:
        A key of ``FAULTS``.

    Examples:
        >>> {select_fault(study) for study in range(1, 6)} == set(FAULTS)
        True
    """
    fault_cycle_index, position_in_cycle = divmod(study_number + len(FAULTS) - 1, len(FAULTS))
    return str(
        np.random.default_rng([SEED, fault_cycle_index]).permutation(list(FAULTS))[
            position_in_cycle
        ]
    )


def _simulate_study(study_number: int, fault_strength: float, subject_count: int) -> pk.Dataset:
    fault = select_fault(study_number)
    truth_by_fault: dict[str, pk.Variances | pk.rivals.Rival] = {
        "curve": pk.rivals.MisspecifiedKinetics(base=BASE_VARIANCES, excess=1.5 * fault_strength),
        "intercept": replace(BASE_VARIANCES, tau2=0.06 * fault_strength),
        "process": replace(BASE_VARIANCES, sigma2=0.02 * fault_strength),
    }
    truth = truth_by_fault.get(fault, BASE_VARIANCES)
    data = settings.simulate_first_subjects(
        subject_count, MAX_SUBJECTS, settings.SAMPLING_TIMES, truth, study_number
    )
    if fault == "outlier":
        is_outlier = np.arange(data.y.size) == study_number % len(settings.SAMPLING_TIMES)
        return replace(data, y=data.y + np.log(4) * fault_strength * is_outlier)
    return data


def draw_frames(
    *, width: int, strength: float, subjects: int, guess: str | None, study: int
) -> Iterator[Frame]:
    """Plot every check of one study's ODE fit and, after a guess, name the fault."""
    data = _simulate_study(study, strength, subjects)
    diagnosis = diagnose(data, pk.fit(data, "ode", mean="linear"), rng=1, progress=False)
    plots_by_check = {
        "mean": _make_mean_plot(diagnosis),
        "tails": _make_quantile_plot("Innovations", diagnosis.residuals.innovations, 4),
        "levels": _make_spread_plot(diagnosis, "levels"),
        "trends": _make_spread_plot(diagnosis, "trends"),
        "serial": _make_serial_plot(diagnosis),
        "variogram": _make_variogram_plot(diagnosis),
    }
    column_count, height = (2, 95) if width < NARROW_WIDTH else (3, 125)
    plot_size = compute_plot_width(width, column_count, column_count), height
    panels = [
        _make_check_panel(diagnosis, check_name, check_plot, plot_size)
        for check_name, check_plot in plots_by_check.items()
    ]
    panel_rows = (
        concatenate_horizontally(*row_panels)
        for row_panels in batched(panels, column_count, strict=True)
    )
    yield Frame(concatenate_vertically(*panel_rows), _describe_study(diagnosis, study, guess))


def _make_check_panel(
    diagnosis: Diagnosis, check_name: str, check_plot: CheckPlot, plot_size: tuple[int, int]
) -> Spec:
    pvalue = diagnosis.checks[check_name].pvalue
    is_check_failed = pvalue <= SIGNIFICANCE_LEVEL
    panel = make_panel(
        CHECK_LABELS[check_name], check_plot.x, check_plot.y, check_plot.layers, plot_size
    )
    panel["title"] |= {
        "subtitle": [f"{'✗ ' if is_check_failed else ''}p = {pvalue:.3f}", check_plot.y_label],
        "color": COLOURS["accent"] if is_check_failed else TEXT_COLOUR,
    }
    return panel


def _make_band_layer(x: Array, band_lower: Array, band_upper: Array) -> Spec:
    band_style = {"color": COLOURS["extra"], "opacity": 0.4}
    return make_mark_layer("area", band_style, x=x, y=band_lower, y2=band_upper)


def _make_statistic_layer(x: Array, y: Array) -> Spec:
    return make_mark_layer("line", {"color": TEXT_COLOUR, "strokeWidth": 1.5}, x=x, y=y)


def _make_wedge_layers(
    x_axis: Axis, observed_slope: Array, lower: Array, upper: Array
) -> list[Spec]:
    """Build a line through the origin, over the wedge of slopes from ``lower`` to ``upper``."""
    wedge_x_vertices = np.array([x_axis.low, 0, x_axis.high])
    return [
        _make_band_layer(wedge_x_vertices, wedge_x_vertices * lower, wedge_x_vertices * upper),
        _make_statistic_layer(wedge_x_vertices, wedge_x_vertices * observed_slope),
    ]


def _make_mean_plot(diagnosis: Diagnosis) -> CheckPlot:
    check, innovations = diagnosis.checks["mean"], diagnosis.residuals.innovations
    layers = [
        make_point_layer(diagnosis.data.time, innovations, COLOURS["ode"], opacity=0.5),
        _make_band_layer(diagnosis.times.centres, check.lower, check.upper),
        _make_statistic_layer(diagnosis.times.centres, check.observed),
    ]
    return CheckPlot("Innovations", TIME_AXIS, make_symmetric_axis(4, innovations), layers)


def _make_quantile_plot(y_label: str, values: Array, y_limit: float) -> CheckPlot:
    normal_quantiles = np.vectorize(NormalDist().inv_cdf)(
        (np.arange(values.size) + 0.5) / values.size
    )
    layers = [make_point_layer(normal_quantiles, np.sort(values), COLOURS["ode"], opacity=0.9)]
    return CheckPlot(y_label, QUANTILE_AXIS, make_symmetric_axis(y_limit, values), layers)


def _make_spread_plot(diagnosis: Diagnosis, check_name: str) -> CheckPlot:
    check = diagnosis.checks[check_name]
    quantile_plot = _make_quantile_plot(
        f"Subjects’ {check_name}", getattr(diagnosis.residuals, check_name), 5
    )
    # The statistic is a mean square, and the slope of a quantile plot is its square root.
    observed_and_band_slopes = np.sqrt([check.observed, check.lower.clip(0), check.upper])
    quantile_plot.layers.extend(_make_wedge_layers(quantile_plot.x, *observed_and_band_slopes))
    return quantile_plot


def _make_serial_plot(diagnosis: Diagnosis) -> CheckPlot:
    check = diagnosis.checks["serial"]
    innovations = diagnosis.residuals.innovations.reshape(diagnosis.data.n_subjects, -1)
    innovation_axis = make_symmetric_axis(4, innovations)
    layers = [
        make_point_layer(innovations[:, :-1], innovations[:, 1:], COLOURS["ode"], opacity=0.5),
        *_make_wedge_layers(innovation_axis, check.observed, check.lower, check.upper),
    ]
    return CheckPlot(
        "Innovations", innovation_axis._replace(title="The previous one"), innovation_axis, layers
    )


def _make_variogram_plot(diagnosis: Diagnosis) -> CheckPlot:
    check, interval_bin_centres = diagnosis.checks["variogram"], diagnosis.pairs.bins.centres
    layers = [
        _make_band_layer(interval_bin_centres, check.lower.clip(0), check.upper),
        _make_statistic_layer(interval_bin_centres, check.observed),
    ]
    y_axis = Axis(0, 2.8, ticks=(0, 1, 2)).expand_to_cover(check.observed, check.upper)
    return CheckPlot("Data / model", TIME_AXIS._replace(title="Interval (h)"), y_axis, layers)


def _describe_study(diagnosis: Diagnosis, study_number: int, guessed_fault: str | None) -> str:
    failed_check_labels = [
        CHECK_LABELS[check_name].lower()
        for check_name, check in diagnosis.checks.items()
        if check.pvalue <= SIGNIFICANCE_LEVEL
    ]
    summary = (
        f"Failed checks: {', '.join(failed_check_labels) or 'none'}. All together, "
        f"p = {diagnosis.pvalue:.3f}."
    )
    if guessed_fault is None:
        return (
            f"Study {study_number} was fitted with the ODE and a straight line. Each line should "
            f"lie in its 95% band. {summary} What is the fault?"
        )
    fault = select_fault(study_number)
    outcome = "✓ Right" if guessed_fault == fault else f"✗ Not “{FAULTS[guessed_fault].label}”"
    return f"{outcome}: the answer is “{FAULTS[fault].label}”. {FAULTS[fault].signature} {summary}"


EXPLORER = Explorer(
    title="Name the fault",
    controls=(
        Slider("strength", "Size of the fault", 1.0, 0.1, 2.0, 0.05),
        settings.make_subject_count_slider(30, MAX_SUBJECTS),
        Guess("guess", "What is at fault?", {key: fault.label for key, fault in FAULTS.items()}),
        Counter("study", "Next study", after="guess"),
    ),
    draw_frames=draw_frames,
    guides=(
        Guide(
            "Can one sample fail several checks?",
            "Study 8",
            {"study": 8},
            "Yes. Study 8's one outlier fails the kurtosis, the variogram and the trends. Check "
            "the mean and look for outliers before you interpret the other plots.",
        ),
        Guide(
            "Does a pass show that the model is right?",
            "Six subjects, a small fault",
            {"study": 10, "subjects": 6, "strength": 0.3},
            "No. Study 10 has process noise, yet six subjects pass every check. Add more until the "
            "checks detect it.",
        ),
        Guide(
            "Can the right model fail?",
            "Study 19",
            {"study": 19},
            "Yes. Study 19 has no fault, yet its variogram fails. The joint test gives such a "
            "false alarm in about one study in twenty.",
        ),
    ),
)
