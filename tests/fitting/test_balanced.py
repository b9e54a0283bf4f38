"""The closed form on a common schedule, against the general recursion and search."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.fitting import balanced
from pkteach.fitting.fitter import make_fitter
from pkteach.fitting.linalg import compute_triangular_factor

DESIGNS = {
    "usual": pk.Design([0.5, 1, 2, 4, 8, 12], 50),
    "two times": pk.Design([1, 2], 4),
    "from the dose": pk.Design([0, 1, 2, 6], 5),
    "tied": pk.Design([1, 1, 3, 8, 8, 9], 12, dose=np.arange(1, 13)),
    "two subjects": pk.Design([0.01, 1, 2, 4, 80, 500], 2),
}
TRUTHS = [
    pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04),
    pk.Variances(r2=0.04),
    pk.Variances(tau2=4e6, r2=0.04),
    pk.Variances(sigma2=1, r2=1e-7),
]
OPTIONS = {
    "ml": {},
    "reml": {"method": "reml"},
    "r2 known": {"r2": 0.04},
    "curve known": {"mean": pk.Bolus()},
    "curve known, reml": {"mean": pk.Bolus(), "method": "reml"},
    "saturated": {"mean": "saturated", "method": "reml", "r2": 0.04},
}


def fit_with_both_solvers(monkeypatch, design, y, **options):
    balanced_fits = pk.fit_many(design, y, **options)
    monkeypatch.setattr(balanced, "MAX_SAMPLING_TIMES", 0)
    return zip(balanced_fits.values(), pk.fit_many(design, y, **options).values(), strict=True)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("design", DESIGNS.values(), ids=DESIGNS)
def test_closed_form_matches_general_search(design, options, monkeypatch):
    y = np.vstack(
        [pk.draw(design, truth, 10, rng=truth_index).y for truth_index, truth in enumerate(TRUTHS)]
    )
    for balanced_fits, general_fits in fit_with_both_solvers(monkeypatch, design, y, **options):
        assert balanced_fits.converged.all()
        assert general_fits.converged.all()
        assert balanced_fits.loglik == pytest.approx(general_fits.loglik, abs=1e-6, rel=1e-9)
        assert balanced_fits.variances["tau2"] == pytest.approx(
            general_fits.variances["tau2"], rel=0.02, abs=0
        )


def test_closed_form_matches_general_search_with_nonlinear_mean(monkeypatch):
    y = pk.draw(DESIGNS["usual"], TRUTHS[0], 10, curve=pk.Oral(), rng=1).y
    for balanced_fits, general_fits in fit_with_both_solvers(
        monkeypatch, DESIGNS["usual"], y, mean="oral"
    ):
        assert balanced_fits.loglik == pytest.approx(general_fits.loglik, abs=1e-6)
        assert balanced_fits.phi == pytest.approx(general_fits.phi, abs=1e-4)


def test_balanced_surface_requires_default_candidates_and_common_schedule():
    def uses_balanced_surface(design, candidates=pk.CANDIDATES):
        fitter = make_fitter(design, "linear", candidates, "ml", None)
        surface = fitter.build_surface(fitter.summarise(pk.draw(design, TRUTHS[0], 1, rng=1).y))
        return isinstance(surface, balanced.BalancedSurface)

    assert uses_balanced_surface(DESIGNS["usual"])
    assert not uses_balanced_surface(DESIGNS["usual"], ["me_slope"])
    assert not uses_balanced_surface(pk.Design([[1, 2, 3], [1, 2, 4]]))
    assert not uses_balanced_surface(pk.Design(np.arange(1, 60), 3))


def test_tau2_is_sample_variance_minus_known_r2_with_one_sample_per_subject():
    data = pk.simulate(pk.Design([2], 30), TRUTHS[0], rng=1)
    fit = pk.fit(data, "me_ode", mean="saturated", method="reml", r2=0.04)
    assert fit.variances.tau2 == pytest.approx(data.y.var(ddof=1) - 0.04)


@pytest.mark.parametrize("irregular", [False, True])
def test_mixed_ode_is_unbounded_without_within_subject_noise(irregular):
    design = pk.Design([[1, 2, 4, 8 + i * irregular] for i in range(6)])
    fits = pk.fit_many(design, pk.draw(design, pk.Variances(tau2=0.09), 3, rng=1).y)
    assert fits["me_ode"].unbounded.all()
    assert not fits["me_ode"].converged.any()
    assert fits["ode"].converged.all()


@pytest.mark.parametrize("shape", [(9, 4, 30), (9, 4, 2), (3, 4, 30)])
def test_triangular_factor_preserves_small_differences_between_large_columns(shape):
    rng = np.random.default_rng(0)
    near_collinear_matrices = rng.standard_normal(shape) + 1e8 * rng.standard_normal(
        (shape[0], 1, shape[2])
    )
    near_collinear_matrices[:, 2] = 0
    triangular_factors = compute_triangular_factor(near_collinear_matrices.copy())
    assert len(triangular_factors) == min(shape[:2])
    for column_weights in [1, -1, 0, 0], [0, 1, 5, -1], [1, 1, 1, 1]:
        expected, actual = (
            ((column_weights @ matrix_or_factor) ** 2).sum(axis=0)
            for matrix_or_factor in (near_collinear_matrices, triangular_factors)
        )
        assert actual == pytest.approx(expected, rel=1e-6)
