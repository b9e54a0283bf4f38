"""The plotted values match the computed results, for balanced and unbalanced data."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import pkteach as pk
from pkteach import plots
from pkteach.diagnostics import diagnose, latent_path, mean_sensitivity, predictive_check

DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], 60)
TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
DATA = pk.simulate(DESIGN, TRUTH, rng=1)
FITS = pk.compare(DATA, mean="linear").fits


@pytest.fixture
def ax():
    yield Figure().subplots()
    plt.close("all")


@pytest.fixture(scope="module")
def misspecified_diagnosis():
    return diagnose(DATA, FITS["sde"], rng=1)


def count_cross_markers(ax):
    return sum(len(line.get_xdata()) for line in ax.lines if line.get_marker() == "X")


def compute_line_slope(line):
    return np.polyfit(*line.get_data(), 1)[0]


def test_profiles_plot_each_subject_and_fitted_curve(ax):
    *subject_lines, fitted_curve_line = plots.profiles(DATA, FITS["me_sde"], ax=ax).lines
    assert np.concatenate([line.get_ydata() for line in subject_lines]) == pytest.approx(
        np.exp(DATA.y)
    )
    assert np.log(fitted_curve_line.get_ydata()) == pytest.approx(
        FITS["me_sde"].curve(fitted_curve_line.get_xdata(), 100)
    )


def test_profiles_title_reports_subsampling(ax):
    plots.profiles(pk.simulate(pk.Design([1, 2], 2000), TRUTH, rng=1), ax=ax)
    assert len(ax.lines) == 100
    assert ax.get_title("right") == "100 of 2,000 subjects"


def test_censored_markers_span_all_times_in_large_study(ax):
    times = np.random.default_rng(1).uniform(1, 48, (1500, 2))
    data = pk.simulate(pk.Design(np.sort(times).tolist()), pk.rivals.Population(lloq=0.5), rng=1)
    (censored_markers,) = (
        line for line in plots.profiles(data, ax=ax).lines if line.get_marker() == "v"
    )
    assert data.censored.sum() > 1000
    assert censored_markers.get_xdata().size <= 500
    assert censored_markers.get_xdata().max() > 47


@pytest.mark.parametrize("log_range", [0.1, 1, 3, 12])
def test_individuals_axis_has_two_ticks_for_any_range(log_range):
    curve, truth = pk.Bolus(volume=3, k=log_range / 8), pk.rivals.Population(r2=1e-4, cv_v=0.02)
    data = pk.simulate(pk.Design([1, 2, 4, 8], 6), truth, curve=curve, rng=1)
    ax = plots.individuals(pk.fit(data, "pop_ode", mean="linear"), most=1, figure=Figure()).axes[0]
    y_axis_min, y_axis_max = ax.get_ylim()
    assert sum(y_axis_min <= tick <= y_axis_max for tick in ax.get_yticks()) >= 2


def test_draws_panels_sum_to_fourth_panel(ax):
    *component_panel_values, total_panel_values = (
        [line.get_ydata() for line in panel_axes.lines] for panel_axes in plots.draws(DATA).axes
    )
    assert np.sum(component_panel_values, axis=0) == pytest.approx(np.array(total_panel_values))
    assert np.ravel(total_panel_values) == pytest.approx(DATA.y - DATA.draws.mean)
    with pytest.raises(pk.InputError, match=r"pk\.simulate"):
        plots.draws(pk.Dataset(subject=[1, 1], time=[1, 2], y=[0, 1]))


def test_selection_labels_each_cell_with_its_frequency(ax):
    study = pk.selection_study(DESIGN, TRUTH, scenarios=["sde", "ode"], replicates=100, rng=1)
    texts = plots.selection(study, ax=ax).texts
    assert len(texts) == 8
    for text in texts:
        cell = text.get_position()[::-1]
        assert text.get_text().split() == pk.format_share(study.frequencies[cell], 100).split()


def test_line_slopes_equal_check_statistics(misspecified_diagnosis, ax):
    serial_statistic, levels_statistic = (
        misspecified_diagnosis.checks["serial"].observed[0],
        misspecified_diagnosis.checks["levels"].observed[0],
    )
    assert compute_line_slope(
        plots.serial(misspecified_diagnosis, ax=ax).lines[-1]
    ) == pytest.approx(serial_statistic)
    assert compute_line_slope(plots.subjects(misspecified_diagnosis).lines[-1]) == pytest.approx(
        np.sqrt(levels_statistic)
    )


def test_variogram_marks_points_outside_band(misspecified_diagnosis, ax):
    plots.variogram(misspecified_diagnosis, FITS.values(), ax=ax)
    check, lines_by_label = (
        misspecified_diagnosis.checks["variogram"],
        {line.get_label(): line for line in ax.lines},
    )
    assert (
        count_cross_markers(ax)
        == np.sum((check.observed < check.lower) | (check.observed > check.upper))
        > 0
    )
    for name, fit in FITS.items():
        time_lags, y = lines_by_label[pk.LABELS[name]].get_data()
        assert y == pytest.approx(2 * fit.variances.r2 + fit.variances.sigma2 * time_lags)


def test_pile_up_proportions_sum_to_one(ax):
    data = pk.simulate(DESIGN, TRUTH.under("me_ode"), rng=1)
    diagnosis = diagnose(data, pk.fit(data, "me_sde", mean="linear"), rng=1)
    histogram, zero_bar = plots.pile_up(diagnosis, "sigma2", ax=ax).patches
    assert zero_bar.get_height() == np.mean(diagnosis.estimates["sigma2"] == 0) > 0
    assert zero_bar.get_height() + histogram.get_data().values.sum() == pytest.approx(1)


def test_vpc_path_and_sensitivity_match_computed_results(ax):
    outside_count = predictive_check(DATA, FITS["ode"], rng=1).outside.sum()
    assert count_cross_markers(plots.vpc(DATA, FITS["ode"], rng=1, ax=ax)) == outside_count > 0
    plotted_path = plots.path(DATA, FITS["me_sde"], 3).lines[0].get_ydata()
    assert plotted_path == pytest.approx(latent_path(DATA, FITS["me_sde"], 3).mean)
    delta_aic = [
        sensitivity_line.get_xdata()[0]
        for sensitivity_line in plots.sensitivity(mean_sensitivity(DATA, "linear")).lines
    ]
    assert delta_aic == pytest.approx([fit.aic - FITS["me_sde"].aic for fit in FITS.values()])


@pytest.mark.parametrize(("candidate", "mean"), [("me_slope", "saturated"), ("ode", "oral")])
def test_plots_render_unbalanced_data_with_special_ids_and_no_doses(candidate, mean):
    subset = DATA.select(np.random.default_rng(1).random(DATA.y.size) < 0.4)
    data = pk.Dataset(
        subject=[f"$ü_{{{subject_id}$" for subject_id in subset.subject],
        time=subset.time,
        y=subset.y,
    )
    fit = pk.fit(data, candidate, mean=mean)
    diagnosis, figure = diagnose(data, fit, replicates=19, rng=1), Figure(dpi=30)
    panels = iter(figure.subplots(2, 4).flat)
    for plot_function in (plots.innovations, plots.serial, plots.subjects, plots.variogram):
        plot_function(diagnosis, ax=next(panels))
    plots.subjects(diagnosis, "trends", ax=next(panels))
    plots.profiles(data, fit, ax=next(panels))
    plots.vpc(data, fit, rng=1, ax=next(panels))
    plots.path(data, fit, data.subject[0], ax=next(panels))
    figure.draw_without_rendering()
    assert all(np.isfinite(ax.dataLim.get_points()).all() for ax in figure.axes)


def test_individuals_are_sorted_by_numeric_id():
    figure = plots.individuals(pk.fit(pk.data.load("theophylline"), "pop_ode", mean="oral"))
    assert [ax.get_title() for ax in figure.axes] == [
        f"Subject {subject_id}" for subject_id in range(1, 13)
    ]


def test_plots_reject_invalid_diagnosis():
    with pytest.raises(pk.InputError, match="diagnose"):
        plots.serial(FITS["sde"])
    data = pk.simulate(pk.Design([[t] for t in range(1, 20)]), TRUTH, rng=1)
    with pytest.raises(pk.InputError, match="two times"):
        plots.variogram(diagnose(data, pk.fit(data, "ode", mean="linear"), rng=1))
