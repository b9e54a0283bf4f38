"""Requirements that apply to every explorer."""

import json
import subprocess
import sys
from io import BytesIO

import numpy as np
import pytest
import vl_convert
from PIL import Image

import pkteach as pk
from pkteach import explorers
from pkteach.errors import InputError
from pkteach.explorers.charts import apply_theme
from pkteach.explorers.controls import Number, Pick, Slider
from pkteach.explorers.explorer import Explorer, Frame
from pkteach.explorers.session import Session
from pkteach.paths import get_source_directory
from tests.explorers.frame_helpers import (
    compute_final_frame,
    find_panel,
    get_bar_lengths,
    get_mark_data,
    list_panels,
    run_code,
)

parametrize_explorers = pytest.mark.parametrize("name", explorers.NAMES)


def request_frame(session, settings, step=0, width=640):
    request = {"settings": settings, "width": width, "step": step}
    return json.loads(session.respond(json.dumps(request)))


def test_explorers_require_only_numpy():
    program = """
import sys
for module in "scipy pandas matplotlib ipywidgets anywidget vl_convert tqdm IPython".split():
    sys.modules[module] = None
from pkteach import explorers
from pkteach.explorers.session import Session
for explorer in map(explorers.load, explorers.NAMES):
    for settings in [{}, *(guide.settings for guide in explorer.guides)]:
        *drafts, last = explorer.iter_frames(settings, 640)
        assert all(frame.draft for frame in drafts) and not last.draft
"""
    subprocess.run([sys.executable, "-W", "error", "-c", program], check=True)


@parametrize_explorers
def test_each_preset_gives_distinct_spec(name):
    explorer = explorers.load(name)
    assert name == "game" or 2 <= len(explorer.guides) <= 3
    session = Session(explorer)
    presets = [{}, *(dict(guide.settings) for guide in explorer.guides)]
    frames = [request_frame(session, settings) for settings in presets]
    assert len({json.dumps(frame["spec"]) for frame in frames}) == len(frames)


@parametrize_explorers
def test_each_control_at_its_extremes_gives_chart(name):
    explorer = explorers.load(name)
    session = Session(explorer)
    for control in explorer.controls:
        if isinstance(control, Slider | Number):
            assert control.parse_value(control.default) == control.default
            values = [control.low, control.high]
        else:
            values = control.options if isinstance(control, Pick) else ()
        for value in values:
            reply = request_frame(session, {control.name: value}, width=300)
            assert "error" not in reply, (control.name, value, reply)
            assert reply["values"][control.name] == value
            assert list_panels(reply["spec"])


def render_pixels(name, **settings):
    """Return the final frame as RGBA values, on a canvas of fixed size."""
    spec = apply_theme(compute_final_frame(name, **settings).spec)
    png = vl_convert.vegalite_to_png(json.dumps(spec, default=lambda array: array.tolist()))
    return np.asarray(Image.open(BytesIO(png)).convert("RGBA").crop((0, 0, 640, 800)), int)


@parametrize_explorers
def test_each_slider_visibly_changes_opening_chart(name):
    """A move of a fifth of the track, in one direction or the other, changes 1,500 pixels."""
    opening_pixels = render_pixels(name)
    for slider in (
        control for control in explorers.load(name).controls if isinstance(control, Slider)
    ):
        stops = slider.list_stops()
        assert (stops[0], stops[-1]) == (slider.low, slider.high)
        default_stop_index, stop_offset = stops.index(slider.default), max(len(stops) // 5, 1)
        slider_values = (
            stops[min(default_stop_index + stop_offset, len(stops) - 1)],
            stops[max(default_stop_index - stop_offset, 0)],
        )
        pixel_differences = (
            abs(render_pixels(name, **{slider.name: value}) - opening_pixels)
            for value in slider_values
        )
        assert any(
            (pixel_difference.max(axis=2) > 32).sum() > 1500
            for pixel_difference in pixel_differences
        ), slider.name


@pytest.mark.parametrize("times", ["1, 2", "1, 1.0000001"])
def test_error_names_candidate_by_label(times):
    reply = request_frame(Session(explorers.load("designer")), {"times_a": times, "subjects_a": 2})
    assert "cannot identify the Mixed SDE model:" in reply["error"]


def extract_change_variances(frame):
    (points,) = get_mark_data(find_panel(frame, "Variance"), "circle")
    return points["y"], run_code(frame.code)


def extract_variance_estimates(frame):
    (points,) = get_mark_data(find_panel(frame, "Log-likelihood"), "circle")
    fits = list(run_code(frame.code).fits.values())[::-1]
    estimates = [(fit.variances.tau2, fit.variances.sigma2) for fit in fits]
    return np.c_[points["x"], points["y"]], np.array(estimates)


def extract_selection_labels(frame):
    frequencies, standard_error_labels = (
        layer["text"] for layer in get_mark_data(frame.spec, "text")[:2]
    )
    plotted_labels = [
        f"{frequency_label} {standard_error_label}".strip()
        for frequency_label, standard_error_label in zip(
            frequencies, standard_error_labels, strict=True
        )
    ]
    study = run_code(frame.code)
    return plotted_labels, [
        pk.format_share(frequency_label, study.replicates)
        for frequency_label in study.frequencies.flat
    ]


def extract_null_histogram(frame):
    (bars,) = get_mark_data(find_panel(frame, "Proportion of"), "rect")
    likelihood_ratios = run_code(frame.code)
    bin_counts, _ = np.histogram(likelihood_ratios[likelihood_ratios > 0], bins=10, range=(0, 5))
    return bars["y"], np.r_[(likelihood_ratios <= 0).sum(), bin_counts] / likelihood_ratios.size


def extract_design_frequencies(frame):
    studies = []
    run_code(frame.code, print=studies.append)
    plotted = [get_bar_lengths(panel) for panel in list_panels(frame.spec)[1::2]]
    return np.array(plotted), np.array([study.frequencies for study in studies])


def extract_rival_frequencies(frame):
    return get_bar_lengths(find_panel(frame, "What AIC")), run_code(frame.code).frequencies


def extract_population_detection_rate(frame):
    bars = get_mark_data(find_panel(frame, "Claims"), "rect")[-1]
    return bars["x2"][-1], run_code(frame.code)


def extract_filtered_state(frame):
    (intervals,) = get_mark_data(find_panel(frame, "Step"), "rule")
    mean, variance = run_code(frame.code)
    half_width = 1.96 * np.sqrt(variance)
    return [intervals["x"][-1], intervals["x2"][-1]], [mean - half_width, mean + half_width]


# Each function returns the plotted values, and the same values as computed by the frame's code.
VALUE_EXTRACTORS = {
    "changes": extract_change_variances,
    "surface": extract_variance_estimates,
    "selection": extract_selection_labels,
    "null": extract_null_histogram,
    "designer": extract_design_frequencies,
    "rivals": extract_rival_frequencies,
    "population": extract_population_detection_rate,
    "kalman": extract_filtered_state,
}


@parametrize_explorers
def test_displayed_code_reproduces_plotted_values(name):
    frame = compute_final_frame(name)
    assert bool(frame.code) == (name in VALUE_EXTRACTORS)
    if frame.code:
        plotted, computed = VALUE_EXTRACTORS[name](frame)
        assert plotted == pytest.approx(computed, abs=2e-6)  # charts round to six decimals


def test_api_page_lists_every_explorer():
    page = (get_source_directory() / "chapters" / "api.md").read_text(encoding="utf-8")
    assert [name for name in explorers.NAMES if f'`"{name}"`' not in page] == []


def make_recording_explorer(calls):
    def draw_frames(*, width, n):
        calls.append(n)
        if n == 9:
            raise InputError("Not nine.")
        yield Frame({"n": np.array([n])}, f"draft {n}", draft=True)
        yield Frame({"n": np.array([n])}, f"final {n}")

    return Explorer("Count", (Slider("n", "Count", 1, 0, 9, 1),), draw_frames)


def test_session_resumes_after_draft_and_restarts_for_new_settings():
    calls = []
    session = Session(make_recording_explorer(calls))
    replies = [
        request_frame(session, {"n": setting_value}, step)
        for setting_value, step in [(1, 0), (1, 1), (2, 0), (3, 1)]
    ]
    assert [reply["text"] for reply in replies] == ["draft 1", "final 1", "draft 2", "final 3"]
    assert calls == [1, 2, 3]


def test_session_reports_input_error_and_recovers():
    session = Session(make_recording_explorer([]))
    assert request_frame(session, {"n": 9}) == {"error": "Not nine."}
    assert request_frame(session, {"m": 1}) == {
        "error": "There is no setting “m”. The settings are n."
    }
    assert request_frame(session, {"n": "4"})["spec"]["n"] == [4]


def test_unknown_explorer_error_lists_valid_names():
    with pytest.raises(InputError, match=r'name must be one of .*selection.*; got "sliders"'):
        explorers.show("sliders")
