"""Public functions validate and normalise their arguments."""

import numpy as np
import pandas as pd
import pytest

import pkteach as pk
from pkteach.diagnostics import diagnose, mean_sensitivity
from pkteach.schedules import rate_curve

DESIGN, TRUTH = pk.Design([0.5, 1, 2, 4, 8, 12], 12), pk.Variances(tau2=0.09, r2=0.04)
DATA = pk.simulate(DESIGN, TRUTH, curve=pk.Oral(), rng=1)
NESTED_PAIR = {"null": "ode", "alternative": "me_ode"}
DATASET_CALLS = {
    "compare": lambda data, **options: (
        pk.compare(data, candidates=pk.CANDIDATES, **options).fits["ode"].loglik
    ),
    "fit": lambda data, **options: pk.fit(data, "ode", **options).loglik,
    "bootstrap": lambda data, **options: (
        pk.bootstrap_lrt(data, **NESTED_PAIR, replicates=1, **options).statistic
    ),
    "interval": lambda data, **options: pk.profile_interval(data, "tau2", **options).upper,
    "deviance": lambda data, **options: pk.profile_deviance(data, "tau2", [0], **options)[0],
}


@pytest.mark.parametrize("column", ["subject", "time", "y", "dose"])
def test_masked_rows_are_dropped_and_counted(column):
    row_mask = np.arange(DATA.y.size) % 7 == 0
    columns = {name: getattr(DATA, name) for name in ("subject", "time", "y", "dose")}
    columns[column] = np.ma.array(np.where(row_mask, -999, columns[column]), mask=row_mask)
    data = pk.Dataset(**columns)
    assert np.array_equal(data.y, DATA.y[~row_mask])
    assert data.notes == ("Set aside: 11 masked.",)


def test_fit_many_rejects_masked_values():
    with pytest.raises(pk.InputError, match="masked"):
        pk.fit_many(DESIGN, np.ma.masked_less([DATA.y], 1))


DATES = pd.date_range("2020-01-01", periods=3, freq="h")


@pytest.mark.parametrize(
    "times",
    [
        DATES,
        DATES.tz_localize("UTC"),
        DATES.to_numpy(),
        DATES - DATES[0],
        list(DATES),
        [*DATES.to_numpy()],
    ],
)
def test_dates_and_durations_are_rejected_as_times(times):
    with pytest.raises(pk.InputError, match="time must be numeric"):
        pk.Dataset(subject=[1, 1, 1], time=times, y=[3, 2, 1])
    with pytest.raises(pk.InputError, match="times must be numeric"):
        pk.Design(times, 3)


@pytest.mark.parametrize("call", DATASET_CALLS.values(), ids=DATASET_CALLS)
def test_option_names_are_case_insensitive(call):
    assert call(DATA, mean="AUTO", method="ML") == call(DATA, mean="Oral") == call(DATA)


def test_study_mean_is_case_insensitive():
    options = {"curve": pk.Oral(), "replicates": 5, "rng": 1}
    assert pk.selection_study(DESIGN, TRUTH, mean="Auto", **options).fitter.mean.name == "oral"
    upper_case_ratios, lower_case_ratios = (
        pk.likelihood_ratios(DESIGN, TRUTH, **NESTED_PAIR, mean=mean, **options)
        for mean in ("AUTO", "oral")
    )
    assert np.array_equal(upper_case_ratios, lower_case_ratios)


@pytest.mark.parametrize(
    "call",
    [
        *DATASET_CALLS.values(),
        mean_sensitivity,
        lambda d, r2=1: pk.log_likelihood(d, r2=1, mean="linear"),
    ],
)
@pytest.mark.parametrize("data", [{"y": [1, 2]}, pd.DataFrame({"y": [1, 2]}), None])
def test_non_dataset_argument_is_rejected(call, data):
    with pytest.raises(pk.InputError, match=r"must be a pk\.Dataset"):
        call(data)


@pytest.mark.parametrize("call", [*DATASET_CALLS.values(), mean_sensitivity])
@pytest.mark.parametrize("r2", [[0.04], [0.04, 0.05], "low", -1])
def test_known_r2_must_be_a_positive_scalar(call, r2):
    with pytest.raises(pk.InputError, match="a known r2"):
        call(DATA, r2=r2)


def test_diagnose_rejects_fit_of_other_data_with_same_design():
    fit = pk.fit(pk.simulate(DESIGN, TRUTH, rng=2), "me_ode", mean="linear")
    with pytest.raises(pk.InputError, match="of other data"):
        diagnose(DATA, fit)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pk.simulate(DESIGN, TRUTH, curve=pk.Oral), r"Oral\(...\), with the brackets"),
        (lambda: pk.simulate(DESIGN, pk.rivals.Population), "with the brackets"),
        (lambda: pk.fit(DATA, "ode", mean=pk.Bolus), "with the brackets"),
        (lambda: pk.selection_study(DESIGN, scenarios=pk.rivals.RandomSlope), "with the brackets"),
        (lambda: pk.selection_study(DESIGN, TRUTH, curve="oral"), "a curve must be a function"),
        (lambda: pk.selection_study(DESIGN, TRUTH, mean=3), "mean must be one of"),
        (lambda: pk.selection_study(DESIGN, TRUTH, candidates=4), "a candidate must be one of"),
        (lambda: pk.selection_study(DESIGN, TRUTH, executor=4), "executor must be"),
        (lambda: pk.selection_study([1, 2], TRUTH, curve=np.cos), "must be a pk.Design"),
        (lambda: pk.fit_many([1, 2], [[1, 2]]), "must be a pk.Design"),
        (lambda: rate_curve([1, 2], TRUTH, over="n_subjects", values=[4]), "must be a pk.Design"),
        (lambda: rate_curve(DESIGN, TRUTH, over="r2", values=[1], executor=2), "executor must be"),
        (lambda: pk.fit(DATA, "pop_ode", mean="oral", without=3), "without must be one of"),
        (lambda: pk.fit(DATA, "pop_ode", mean="oral").individual_curve(12), "position must be"),
        (lambda: pk.profile_deviance(DATA, "r2", [], mean="oral"), "at least one number"),
        (lambda: pk.chi2_tail([1, 2], 1), "a single number"),
    ],
)
def test_invalid_argument_type_is_named_in_error(call, message):
    with pytest.raises(pk.InputError, match=message):
        call()
