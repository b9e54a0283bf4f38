from dataclasses import replace

import pytest

import pkteach as pk

DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], 60)


def get_reading_text(data, **options):
    return " ".join(pk.compare(data, **options).reading)


def interpret_loglik_gains(sde, me_ode, me_sde):
    """Interpret a comparison whose log-likelihoods exceed the ODE's by these amounts."""
    comparison = pk.compare(pk.simulate(DESIGN, pk.Variances(r2=0.04), rng=1), mean="linear")
    loglik_by_candidate = {"ode": 0, "sde": sde, "me_ode": me_ode, "me_sde": me_sde}
    fits = {
        name: replace(fit, loglik=loglik_by_candidate[name])
        for name, fit in comparison.fits.items()
    }
    lowest_aic_candidate = min(fits, key=lambda name: fits[name].aic)
    return " ".join(replace(comparison, fits=fits, best=lowest_aic_candidate).reading)


@pytest.mark.parametrize(
    ("gains", "expected_text", "absent_text"),
    [
        ((10, 10, 30), "Mixed SDE has the lowest AIC, 38.0 below", "cannot decide"),
        ((5, 20, 20), "(σ²): no evidence", "cannot decide"),
        ((5, 20, 21.5), "cannot decide between Mixed SDE and Mixed ODE", "(σ²): clear"),
        ((5, 20, 21.5), "BIC prefers Mixed ODE", "(σ²): no evidence"),
        ((5, 20, 21.353), "(σ²): some evidence (p = 0.05)", "(τ²): some"),
        ((10, 10.2, 10.5), "either source alone explains it", "no evidence"),
        ((0, 0, 0), "ODE has the lowest AIC: no added", "clear evidence"),
    ],
)
def test_reading_reflects_loglik_gains(gains, expected_text, absent_text):
    reading = interpret_loglik_gains(*gains)
    assert expected_text in reading
    assert absent_text not in reading


def test_reading_distinguishes_random_slope_from_process_noise():
    slope_data = pk.simulate(DESIGN, pk.Variances(tau2=0.09, r2=0.04, slope2=0.0025), rng=1)
    process_noise_data = pk.simulate(DESIGN, pk.Variances(tau2=0.09, r2=0.01, sigma2=0.05), rng=1)
    assert "do not single out process noise" in get_reading_text(slope_data, mean="linear")
    assert "A random slope explains the drift less well" in get_reading_text(
        process_noise_data, mean="linear"
    )


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_reading_warns_of_misfit_of_explicit_mean(method):
    assert get_reading_text(pk.data.load("indometacin"), mean="linear", method=method).startswith(
        "Do not rely"
    )
    elimination_data = pk.data.load("warfarin", filter="time>=24")
    assert "Do not rely" not in get_reading_text(elimination_data, mean="linear", method=method)


def test_repr_includes_reading_for_measured_data():
    elimination_data = pk.data.load("warfarin", filter="time>=24")
    output = " ".join(repr(pk.compare(elimination_data, mean="linear")).split())
    assert "r² is estimated at zero" in output
    assert "32 dose rows" in output


@pytest.mark.parametrize(
    ("criterion", "expected_text"),
    [("bic", "has the lowest BIC"), ("heldout", "is chosen by the held-out log score")],
)
def test_reading_follows_criterion(criterion, expected_text):
    data = pk.simulate(DESIGN, pk.Variances(tau2=0.09, r2=0.04), rng=1)
    result = pk.compare(data, mean="linear", criterion=criterion)
    assert result.reading[0].startswith(f"{pk.LABELS[result.best]} {expected_text}")
