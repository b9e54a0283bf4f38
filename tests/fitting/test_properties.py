"""Invariants of every fit, and the inputs that are rejected."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pkteach as pk

TRUTH = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
IRREGULAR = pk.Design([np.random.default_rng(i).uniform(0.2, 12, 2 + i % 5) for i in range(15)])
COMMON = pk.Design([0.5, 1, 2, 4, 8, 12], 15)


def compute_logliks(data, **options):
    return np.array([fit.loglik for fit in pk.compare(data, **options).fits.values()])


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(
    seed=st.integers(0, 1000),
    design=st.sampled_from([COMMON, IRREGULAR]),
    mean=st.sampled_from(["linear", "oral"]),
    time_unit=st.sampled_from([1e-4, 1 / 24, 60, 3600]),
    shift=st.floats(-30, 30),
)
def test_loglik_is_invariant_to_units_row_order_and_subject_ids(
    seed, design, mean, time_unit, shift
):
    data = pk.simulate(design, TRUTH, curve=pk.Oral(), rng=seed)
    row_permutation = np.random.default_rng(seed).permutation(data.y.size)
    relabelled_subject_ids = np.array([f"s{-i}" for i in data.subject], dtype=object)
    transformed_data = pk.Dataset(
        subject=relabelled_subject_ids[row_permutation],
        time=data.time[row_permutation] * time_unit,
        y=data.y[row_permutation] + shift,
    )
    assert compute_logliks(transformed_data, mean=mean) == pytest.approx(
        compute_logliks(data, mean=mean), abs=1e-6
    )


@pytest.mark.parametrize("design", [COMMON, IRREGULAR, pk.Design([1, 2], 4)])
def test_larger_candidate_dominates_nested_one_and_ties_on_boundary(design):
    fits = pk.fit_many(design, pk.draw(design, pk.Variances(r2=0.04), 500, rng=1).y)
    for nested_name, larger_name, component in [
        ("ode", "sde", "sigma2"),
        ("ode", "me_ode", "tau2"),
        ("sde", "me_sde", "tau2"),
        ("me_ode", "me_sde", "sigma2"),
    ]:
        loglik_gain, is_zero = (
            fits[larger_name].loglik - fits[nested_name].loglik,
            fits[larger_name].variances[component] == 0,
        )
        assert fits[larger_name].converged.all()
        assert 0.3 < is_zero.mean() < 0.95
        assert (loglik_gain[is_zero] == 0).all()
        assert (loglik_gain >= 0).all()


@pytest.mark.parametrize("design", [COMMON, IRREGULAR])
@pytest.mark.parametrize("mean", ["linear", "oral"])
def test_batch_fit_matches_individual_fits(design, mean):
    y = pk.draw(design, TRUTH, 30, curve=pk.Oral(), rng=2).y
    batch_logliks = np.array([fits.loglik for fits in pk.fit_many(design, y, mean=mean).values()])
    for dataset_index in (0, 17, 29):
        data = pk.Dataset(subject=design.subject, time=design.time, y=y[dataset_index])
        assert compute_logliks(data, mean=mean) == pytest.approx(
            batch_logliks[:, dataset_index], abs=1e-6
        )


def test_unequal_doses_do_not_inflate_tau2():
    design = pk.Design([1, 2, 4, 8], 40, dose=np.repeat([10, 1000], 20))
    data = pk.simulate(design, pk.Variances(r2=0.04), rng=1)
    assert pk.fit(data, "me_ode").variances.tau2 < 0.01


def test_unbounded_likelihood_selects_no_candidate():
    data = pk.simulate(COMMON, TRUTH, rng=1)
    duplicated_data = pk.Dataset(
        subject=np.tile(data.subject, 2), time=np.tile(data.time, 2), y=np.tile(data.y, 2)
    )
    comparison = pk.compare(duplicated_data, mean="linear")
    assert comparison.best is None
    assert comparison.fits["sde"].unbounded
    assert not comparison.fits["sde"].converged
    assert "repeat exactly" in " ".join(repr(comparison).split())


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        ([[1], [2], [3], [4], [5], [6]], {}, "one sample per subject"),
        ([[1, 1]] * 5, {"mean": pk.Bolus()}, "more distinct sampling times"),
        ([[2]] * 5, {}, "needs as many distinct sampling times"),
        ([[1, 2, 3, 4, 5, 6]], {}, "at least two subjects"),
        ([[1, 2]] * 2, {}, "too few"),
        ([[1, 2]] * 9, {"candidates": ["me_slope"]}, "cannot identify 'me_slope'"),
        ([[0, 1, 2]] * 5, {"mean": "oral"}, "t = 0"),
        ([[1, 2, 3]] * 5, {"mean": "oral", "method": "reml"}, "REML needs"),
        ([[1, 2], [3, 4], [5, 6]], {"mean": "saturated"}, "nominal times"),
        ([[1, 2]] * 5, {"r2": -1}, "must be positive"),
        ([[1, 2]] * 5, {"mean": "cubic"}, "mean must be one of"),
        ([[1, 2]] * 5, {"candidates": ["ode", "ode"]}, "each once"),
    ],
)
def test_invalid_fit_arguments_raise_specific_errors(times, options, message):
    data = pk.simulate(pk.Design(times), TRUTH, rng=1)
    with pytest.raises(pk.InputError, match=message):
        pk.compare(data, **{"mean": "linear", **options})


@pytest.mark.parametrize("design", [COMMON, IRREGULAR])
def test_noise_free_data_are_rejected(design):
    with pytest.raises(pk.InputError, match="exactly on the mean"):
        pk.compare(pk.simulate(design, pk.Variances(), rng=1), mean="linear")


def test_oral_fit_recovers_equal_absorption_and_elimination_rates():
    curve = pk.Oral(volume=10, k=0.2, ka=0.2)
    data = pk.simulate(COMMON, pk.Variances(r2=1e-6), curve=curve, rng=1)
    fitted_curve_parameters = pk.fit(data, "ode", mean="oral").curve.parameters
    assert [fitted_curve_parameters["k"], fitted_curve_parameters["ka"]] == pytest.approx(
        [0.2, 0.2], abs=0.01
    )
