"""Each source's covariance patterns, coordinates and independent effects are consistent."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.fitting.identifiability import check_identifiable
from pkteach.model.means import make_mean
from pkteach.model.variance_components import RandomCoefficient
from pkteach.model.variances import COMPONENTS, MODELS, SOURCES, Candidate

TIME = np.array([0.5, 1, 2, 4, 8, 12])
RANDOM_EFFECT_SOURCES = [s for s in SOURCES if s.coordinates] + [
    RandomCoefficient("bend2", "ψ²", np.square)
]


@pytest.mark.parametrize("source", RANDOM_EFFECT_SOURCES, ids=lambda source: source.name)
def test_effects_sum_to_patterns_and_covariance_is_positive_semidefinite(source):
    rng, s, t = np.random.default_rng(0), TIME[:, None], TIME
    for _ in range(20):
        coordinate_values = [
            rng.uniform(max(c.lower, -2), min(c.upper, 2)) for c in source.coordinates
        ]
        variances_by_name = source.parametrise(TIME)(np.array(coordinate_values))
        source_covariance = sum(
            variances_by_name[component_name] * c.pattern(s, t, False)
            for component_name, c in source.components.items()
        )
        assert sum(
            random_effect.variance * random_effect.shape(s) * random_effect.shape(t)
            for random_effect in source.list_random_effects(variances_by_name)
        ) == (pytest.approx(source_covariance, abs=1e-9))
        total_covariance = source_covariance + (
            variances_by_name["tau2"] if source.absorbed_components else 0
        )
        assert np.linalg.eigvalsh(total_covariance).min() > -1e-9


def test_third_slope_coordinate_pivots_at_mean_time():
    (slope_source,) = (source for source in SOURCES if source.name == "slope2")
    variances = pk.Variances(**slope_source.parametrise(TIME)(np.array([0, 0, np.log(2)])))
    standardised_times = (TIME - TIME.mean()) / TIME.std()
    assert variances.matrix(TIME) == pytest.approx(np.outer(standardised_times, standardised_times))


def test_identifiability_is_checked_at_design_times(monkeypatch):
    late_shift = RandomCoefficient("late2", "λ²", lambda t: 1.0 * (t > 6))
    monkeypatch.setitem(COMPONENTS, "late2", late_shift.components["late2"])
    monkeypatch.setitem(MODELS, "late", Candidate("Late shift", ("tau2", "late2")))

    def check_times(times):
        design = pk.Design(times, 10)
        check_identifiable(design, make_mean("linear", design), ("late",), r2_known=False)

    check_times([1, 4, 8])
    with pytest.raises(pk.InputError, match="τ², λ² and r² cannot be told apart"):
        check_times([1, 2, 4])
