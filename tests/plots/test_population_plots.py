import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import pkteach as pk
from pkteach.plots.canvas import format_subject_id
from pkteach.plots.population import plot_conditional_residuals, plot_misfit, plot_predictions

DESIGN = pk.Design([0.5, 1, 2, 4, 8, 24], 12)


@pytest.fixture(scope="module")
def fit():
    data = pk.simulate(DESIGN, pk.rivals.Population(lloq=0.1), rng=1)
    assert data.censored.any()
    return pk.fit(data, "pop_ode", mean="linear")


def test_typical_predictions_match_bolus_formula_without_censored_samples(fit):
    ax, data = Figure().subplots(), fit.data
    plot_predictions(fit, "typical", ax)
    cl, v = (fit.parameters[name].estimate for name in ("cl", "v"))
    expected = np.array([100 / v * np.exp(-cl / v * data.time), np.exp(data.y)])[:, ~data.censored]
    points = np.array(ax.lines[0].get_data())
    assert points[:, points[1].argsort()] == pytest.approx(expected[:, expected[1].argsort()])


def test_conditional_residuals_are_standardised(fit):
    ax = Figure().subplots()
    plot_conditional_residuals(fit, "time", ax)
    assert ax.lines[0].get_ydata().std() == pytest.approx(1, abs=0.15)


def test_misfit_line_is_geometric_mean_of_points_at_each_time(fit):
    ax = Figure().subplots()
    plot_misfit(fit, ax)
    time, deviations = ax.lines[0].get_data()
    ratios = 1 + deviations / 100
    expected = [np.exp(np.log(ratios[time == t]).mean()) for t in DESIGN.times]
    assert 1 + ax.lines[1].get_ydata() / 100 == pytest.approx(expected)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (7, "7"),
        ("é-1", "é-1"),
        ("漢1", "U+6F221"),
        ("\x1b", "U+001B"),
        ("漢漢漢1", "…U+6F22U+6F221"),
    ],
)
def test_subject_id_renders_without_missing_glyph(subject, expected):
    figure = Figure(figsize=(1, 1))
    title = figure.suptitle(format_subject_id(subject))
    figure.savefig(io.BytesIO(), format="svg")  # a missing glyph warns, which fails the test
    assert title.get_text() == expected
