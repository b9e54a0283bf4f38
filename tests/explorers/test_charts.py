"""The plotted values equal the library's results, and are valid at any setting."""

import json
import re

import numpy as np
import pytest
from scipy import stats

import pkteach as pk
from pkteach import explorers
from pkteach.explorers.controls import Number, Slider
from pkteach.explorers.session import Session
from tests.explorers.frame_helpers import (
    compute_final_frame,
    find_panel,
    get_bar_lengths,
    get_line_values,
    get_mark_data,
    list_panels,
    run_code,
)


def test_profiles_equal_curve_plus_candidate_components():
    frame = compute_final_frame("profiles")
    subject_offsets, process_noise = (
        get_line_values(find_panel(frame, "Offset"))[:, :1],
        get_line_values(find_panel(frame, "Wander")),
    )
    curve = np.log(10) - 0.2 * np.linspace(0, 12, process_noise.shape[1])
    measurement_errors = get_mark_data(find_panel(frame, "Error"), "circle")[0]["y"]
    deviations = [
        0 * process_noise,
        process_noise,
        subject_offsets + 0 * process_noise,
        subject_offsets + process_noise,
    ]
    for panel, deviation in zip(list_panels(frame.spec)[3:], deviations, strict=True):
        assert np.log(get_line_values(panel)) == pytest.approx(curve + deviation, abs=1e-4)
        plotted_log_values = np.log(get_mark_data(panel, "circle")[0]["y"])
        assert plotted_log_values == pytest.approx(
            (curve + deviation)[:, 12::12].ravel() + measurement_errors, abs=1e-4
        )


@pytest.mark.parametrize(
    ("name", "title"), [("profiles", "Wander"), ("changes", "Levels"), ("rivals", "Data from")]
)
def test_adding_subject_preserves_existing_subjects(name, title):
    seven_subject_frame, eight_subject_frame = (
        next(explorers.load(name).iter_frames({"subjects": subject_count}, 640))
        for subject_count in (7, 8)
    )
    assert get_line_values(find_panel(eight_subject_frame, title))[:7] == pytest.approx(
        get_line_values(find_panel(seven_subject_frame, title))
    )


def test_variance_slider_rescales_same_draws():
    low_variance_paths, high_variance_paths = (
        get_line_values(find_panel(compute_final_frame("profiles", sigma2=sigma2), "Wander"))
        for sigma2 in (0.02, 0.08)
    )
    assert high_variance_paths == pytest.approx(2 * low_variance_paths, abs=1e-5)


def test_changes_code_reproduces_plotted_variances():
    frame = compute_final_frame("changes", subjects=17, seed=5)
    assert get_mark_data(find_panel(frame, "Variance"), "circle")[0]["y"] == pytest.approx(
        run_code(frame.code), abs=1e-6
    )


def test_negative_proportion_of_moment_estimates_matches_chi2_probability():
    panel = find_panel(compute_final_frame("moments", sigma2=0.04), "Estimates of σ²")
    expected_probability = stats.chi2.cdf(11 * 0.08 / 0.12, df=11)
    negative_percent_text, _, standard_error_text, *_ = (
        panel["title"]["subtitle"].replace("%", "").split()
    )
    assert float(negative_percent_text) == pytest.approx(
        100 * expected_probability, abs=4 * float(standard_error_text)
    )


@pytest.mark.parametrize("settings", [{}, {"tau2": 0, "sigma2": 0}, {"subjects": 100, "r2": 0.01}])
def test_surface_code_reproduces_fits_and_contours(settings):
    frame = compute_final_frame("surface", **settings)
    comparison, panel = run_code(frame.code), find_panel(frame, "Log-likelihood")
    (dots,), (contour_area,) = get_mark_data(panel, "circle"), get_mark_data(panel, "area")
    fits = list(comparison.fits.values())[::-1]
    assert dots["x"] == pytest.approx([fit.variances.tau2 for fit in fits], abs=1e-6)
    assert dots["y"] == pytest.approx([fit.variances.sigma2 for fit in fits], abs=1e-6)
    assert set(contour_area["detail"]) == {1, 3, 6, 10, 20, 40}
    max_sigma2 = panel["encoding"]["y"]["scale"]["domain"][1]
    for contour_sigma2_values in contour_area["y"], contour_area["y2"]:
        loglik = pk.log_likelihood(
            comparison.data,
            mean="linear",
            tau2=contour_area["x"],
            sigma2=contour_sigma2_values,
            r2=comparison.fitter.r2,
        )
        loglik_deficit, is_clipped = (
            fits[0].loglik - loglik,
            np.isin(contour_sigma2_values, (0, round(max_sigma2, 6))),
        )
        assert loglik_deficit[~is_clipped] == pytest.approx(
            contour_area["detail"][~is_clipped], rel=0.1
        )
        assert (loglik_deficit[is_clipped] < contour_area["detail"][is_clipped] + 0.01).all()


def test_selection_code_reproduces_matrix():
    frame = compute_final_frame("selection", subjects=200, criterion="bic")
    study = run_code(frame.code)
    frequency_labels, errors = (layer["text"] for layer in get_mark_data(frame.spec, "text")[:2])
    cell_labels = [
        f"{value} {error}".strip() for value, error in zip(frequency_labels, errors, strict=True)
    ]
    assert cell_labels == [
        pk.format_share(proportion, 1000) for proportion in study.frequencies.ravel()
    ]
    assert "< 0.003" in cell_labels


def test_null_code_reproduces_tail_and_references_match_scipy():
    frame = compute_final_frame("null", test="sde-me_sde", method="reml")
    likelihood_ratios = run_code(frame.code)
    chi2, mixture_tail_line, simulated_tail_line = get_mark_data(
        find_panel(frame, "Proportion above"), "line"
    )
    assert simulated_tail_line["y"] == pytest.approx(
        (likelihood_ratios[:, None] > simulated_tail_line["x"]).mean(axis=0), abs=6e-4
    )
    assert chi2["y"] == pytest.approx(stats.chi2.sf(chi2["x"], 1), abs=1e-5)
    assert mixture_tail_line["y"] == pytest.approx(chi2["y"] / 2, abs=1e-6)
    assert f"{100 * (likelihood_ratios > stats.chi2.isf(0.05, 1)).mean():.1f} ±" in frame.text


def test_designer_code_reproduces_both_studies():
    typed_settings = {
        "times_a": "12; 0; 0,123456789; 3; 3",
        "subjects_b": 1500,
        "tau2": 0.0123456789,
    }
    frame, studies = compute_final_frame("designer", criterion="lrt", **typed_settings), []
    run_code(frame.code, print=studies.append)
    assert list(studies[0].fitter.design.times) == [0, 0.123456789, 3, 3, 12]
    assert studies[1].fitter.design.n_subjects == 1500
    for panel, study in zip(list_panels(frame.spec)[1::2], studies, strict=True):
        assert get_bar_lengths(panel) == pytest.approx(study.frequencies, abs=1e-9)


def test_rivals_code_reproduces_frequencies():
    frame = compute_final_frame("rivals", rival="ou", strength=0.35, mean="saturated")
    assert get_bar_lengths(find_panel(frame, "What AIC")) == pytest.approx(
        run_code(frame.code).frequencies, abs=1e-9
    )


def test_random_slope_change_variance_is_quadratic_in_interval():
    (dots,) = get_mark_data(find_panel(compute_final_frame("rivals"), "Variance"), "circle")
    assert dots["y"] == pytest.approx(0.08 + (0.05 * dots["x"]) ** 2, rel=0.08)


def test_population_code_reproduces_draft_and_final_detection_rates():
    frames = list(explorers.load("population").iter_frames({"sigma2": 0.002, "cv_ka": 30}, 640))
    for frame in frames[0], frames[-1]:
        assert get_mark_data(find_panel(frame, "Claims"), "rect")[-1]["x2"][-1] == pytest.approx(
            run_code(frame.code), abs=1e-6
        )


def request_first_frame(name, settings):
    request = {"settings": settings, "width": 280, "step": 0}
    return json.loads(Session(explorers.load(name)).respond(json.dumps(request)))


def test_identical_designs_report_no_significant_difference():
    assert "too close" in request_first_frame("designer", {"times_b": "1 2 3 4 5 6"})["text"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", sorted(set(explorers.NAMES) - {"game"}))
def test_combined_extreme_settings_give_chart_without_nan(name):
    numeric_controls = [
        control for control in explorers.load(name).controls if isinstance(control, Slider | Number)
    ]
    random_corners = np.random.default_rng(1).integers(2, size=(2, len(numeric_controls)))
    for is_high_per_control in (
        [0] * len(numeric_controls),
        [1] * len(numeric_controls),
        *random_corners,
    ):
        settings = {
            control.name: (control.low, control.high)[is_high]
            for control, is_high in zip(numeric_controls, is_high_per_control, strict=True)
        }
        reply = request_first_frame(name, settings)
        assert "spec" in reply, (settings, reply)
        assert not re.search(r"\bnan\b", json.dumps(reply)), (settings, reply)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"times_b": "4, 4, 4"}, "Design B: .*distinct"),
        ({"times_a": "0, 0"}, "Design A: .*distinct"),
        ({"times_a": "1, 2", "subjects_a": 2}, "Design A: .*too few"),
        ({"times_a": "-1, 2"}, "Design A: .*from 0"),
        ({"times_b": " ".join(map(str, range(500)))}, "Design B: .*2 to 24"),
        ({"subjects_a": "1e9"}, "Design A: Subjects"),
        ({"r2": 0}, "Measurement error"),
    ],
)
def test_invalid_design_error_names_design_or_control(settings, message):
    with pytest.raises(pk.InputError, match=message):
        next(explorers.load("designer").iter_frames(settings, 640))


def list_clipped_panels(frame):
    """List the titles of the panels in which a subject's line or point is outside the y axis."""
    clipped_titles = []
    for panel in list_panels(frame.spec):
        y_axis_min, y_axis_max = sorted(panel["encoding"]["y"]["scale"]["domain"])
        subject_layers = [
            line for line in get_mark_data(panel, "line") if "detail" in line
        ] + get_mark_data(panel, "circle")
        if any(
            ((layer_data["y"] < y_axis_min) | (layer_data["y"] > y_axis_max)).any()
            for layer_data in subject_layers
        ):
            clipped_titles.append(panel["title"]["text"])
    return clipped_titles


@pytest.mark.parametrize("name", ["profiles", "changes", "rivals"])
def test_axis_limits_contain_all_subjects(name):
    explorer = explorers.load(name)
    max_settings = {
        control.name: control.high for control in explorer.controls if isinstance(control, Slider)
    }
    if name == "profiles":
        max_settings["scale"] = "linear"
    for settings in [{}, max_settings, *(guide.settings for guide in explorer.guides)]:
        for seed_setting in ({}, {"seed": 20}, {"seed": 21}):
            assert (
                list_clipped_panels(next(explorer.iter_frames({**settings, **seed_setting}, 640)))
                == []
            )


@pytest.mark.parametrize("name", ["profiles", "changes", "moments"])
def test_presets_preserve_axis_limits(name):
    def get_axis_domains(frame):
        # The axis for Var(D) has to grow, to contain the noisy estimates from six subjects.
        fixed_panels = [
            panel for panel in list_panels(frame.spec) if "Var(D)" not in panel["title"]["text"]
        ]
        return [
            [panel["encoding"][channel]["scale"]["domain"] for channel in "xy"]
            for panel in fixed_panels
        ]

    for guide in explorers.load(name).guides:
        assert get_axis_domains(compute_final_frame(name, **guide.settings)) == get_axis_domains(
            compute_final_frame(name)
        ), guide.preset


def test_widened_histogram_axis_is_labelled():
    panel = find_panel(
        compute_final_frame("moments", sigma2=1, r2=0.3, interval=0.25), "Estimates of σ²"
    )
    assert "times as wide" in panel["encoding"]["x"]["axis"]["title"]
