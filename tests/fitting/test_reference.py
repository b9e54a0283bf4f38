"""Agreement with optima that R's nlme, lme4 and others confirm."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pkteach as pk

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "reference"
EXPECTED = {
    p.parent.name: json.loads(p.read_text()) for p in REFERENCE_DIRECTORY.glob("*/expected.json")
}
CASES = [(case, m) for case in sorted(EXPECTED) for m in ("ml", "reml") if EXPECTED[case][m]]


def load_reference_data(case):
    frame = pd.read_csv(REFERENCE_DIRECTORY / case / "data.csv")
    return pk.Dataset(subject=frame.id, time=frame.time, y=frame.y, dose=frame.get("dose"))


@pytest.mark.parametrize(("case", "method"), CASES)
def test_every_candidate_matches_reference_optimum(case, method):
    comparison = pk.compare(load_reference_data(case), mean=EXPECTED[case]["mean"], method=method)
    assert list(comparison.fits) == ["ode", "sde", "me_ode", "me_sde"]
    for name, fit in comparison.fits.items():
        expected = EXPECTED[case][method][name]
        assert fit.converged
        assert fit.unbounded == expected["unbounded"]
        assert set(fit.at_zero) == set(expected["at_zero"])
        assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
        expected_criteria = [
            expected[criterion_name] for criterion_name in ("aic", "bic_nsubjects", "bic_nobs")
        ]
        assert [fit.aic, fit.bic, fit.bic_obs] == pytest.approx(expected_criteria, abs=1e-5)
        for component in ("tau2", "sigma2", "r2"):
            assert getattr(fit.variances, component) == pytest.approx(
                expected[component], rel=1e-3, abs=0
            )


@pytest.mark.parametrize(
    ("case", "convert"),
    [
        ("irregular", lambda p: [-np.log(p["volume_per_dose"]), -p["k"]]),
        ("theoph_oral", lambda p: np.log([p["k"], p["ka"], p["k"] * p["volume"]])),
        ("indometh_biexponential", lambda p: np.log([p["a1"], p["k1"], p["a2"], p["k2"]])),
    ],
)
def test_mean_parameters_match_reference(case, convert):
    fit = pk.fit(load_reference_data(case), "me_sde", mean=EXPECTED[case]["mean"])
    expected = EXPECTED[case]["ml"]["me_sde"]["beta"]
    assert convert(fit.curve.parameters) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    ("case", "lme4"),
    [
        ("theoph_saturated", -18.3458),
        ("indometh_saturated", 12.4637),
        ("warfarin_terminal_linear", 72.0248),
    ],
)
def test_random_slope_loglik_matches_lme4(case, lme4):
    fit = pk.fit(load_reference_data(case), "me_slope", mean=EXPECTED[case]["mean"])
    assert fit.converged
    assert fit.loglik == pytest.approx(lme4, abs=1e-4)
