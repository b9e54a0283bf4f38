"""Each fault's diagnostic plots show the pattern that the explorer describes."""

import numpy as np
import pytest

from pkteach.explorers.faults import FAULTS, select_fault
from tests.explorers.frame_helpers import compute_final_frame, find_panel, get_mark_data


def list_study_frames(fault):
    study_numbers = [study for study in range(1, 21) if select_fault(study) == fault]
    assert len(study_numbers) == 4
    return [compute_final_frame("faults", study=study) for study in study_numbers]


def get_line_and_band(frame, title):
    panel = find_panel(frame, title)
    (line,), (band,) = get_mark_data(panel, "line"), get_mark_data(panel, "area")
    return line["y"], *np.sort([band["y"], band["y2"]], axis=0)


def get_innovations(frame):
    return get_mark_data(find_panel(frame, "Mean"), "circle")[0]["y"].reshape(-1, 6)


def test_wrong_curve_gives_wave_in_mean():
    for frame in list_study_frames("curve"):
        mean, lower, upper = get_line_and_band(frame, "Mean")
        assert mean[0] > upper[0]
        assert (mean < lower)[2:4].any()


def test_outlier_gives_one_extreme_innovation():
    for frame in list_study_frames("outlier"):
        assert (abs(get_innovations(frame)) > 4).sum() == 1
        assert "✗" in find_panel(frame, "Kurtosis")["title"]["subtitle"][0]


def test_missing_intercept_gives_scattered_levels_and_low_variogram():
    for frame in list_study_frames("intercept"):
        levels, _, upper = get_line_and_band(frame, "Spread of levels")
        assert levels[-1] > upper[-1]
        variogram, lower, _ = get_line_and_band(frame, "Variogram")
        assert (variogram < lower).mean() >= 0.5


def test_missing_process_noise_gives_rising_variogram():
    for frame in list_study_frames("process"):
        variogram, _, _ = get_line_and_band(frame, "Variogram")
        innovation_sd_by_time = get_innovations(frame).std(axis=0)
        assert variogram[-1] > 2 * variogram[0]
        assert innovation_sd_by_time[-1] > 1.5 * innovation_sd_by_time[0]


@pytest.mark.parametrize("fault", FAULTS)
def test_line_leaves_band_exactly_when_check_is_flagged(fault):
    for frame in list_study_frames(fault):
        for title in ("Mean", "Spread of levels", "Spread of trends", "Serial", "Variogram"):
            line, lower, upper = get_line_and_band(frame, title)
            is_flagged = "✗" in find_panel(frame, title)["title"]["subtitle"][0]
            assert ((line < lower) | (line > upper)).any() == is_flagged


def test_fault_is_named_only_after_guess():
    assert "“Curve”" not in compute_final_frame("faults").text
    assert compute_final_frame("faults", guess="curve").text.startswith("✓ Right")
    assert compute_final_frame("faults", guess="none").text.startswith(
        "✗ Not “None”: the answer is “Curve”."
    )


def test_each_slider_changes_default_mean_plot():
    mean, _, upper = get_line_and_band(compute_final_frame("faults"), "Mean")
    weak_mean, _, _ = get_line_and_band(compute_final_frame("faults", strength=0.1), "Mean")
    _, _, small_study_upper = get_line_and_band(compute_final_frame("faults", subjects=4), "Mean")
    assert weak_mean[0] < mean[0] / 2
    assert (small_study_upper > 2 * upper).all()
