"""The contract of ``Estimator``, which each of the three likelihoods must meet."""

import numpy as np
import pytest

import pkteach as pk
from pkteach.fitting.batch import fit_batch, select_estimator
from pkteach.fitting.censored_estimator import CensoredEstimator
from pkteach.fitting.fitter import make_fitter
from pkteach.fitting.gaussian_estimator import GaussianEstimator
from pkteach.fitting.population.fit import PopulationEstimator
from pkteach.model.dataset import Datasets

DESIGN = pk.Design([0.5, 1, 2, 4, 8, 12], 12)


@pytest.mark.parametrize(
    ("candidate", "lloq", "estimator_class", "fit_class"),
    [
        ("me_sde", None, GaussianEstimator, pk.Fit),
        ("me_sde", 1.5, CensoredEstimator, pk.Fit),
        ("pop_sde", None, PopulationEstimator, pk.PopulationFit),
        ("pop_sde", 1.5, PopulationEstimator, pk.PopulationFit),
    ],
)
def test_estimator_operations_agree_at_the_maximum(candidate, lloq, estimator_class, fit_class):
    data = pk.simulate(DESIGN, pk.rivals.Population(sigma2=0.02, lloq=lloq), rng=1)
    fitter, single_dataset_batch = (
        make_fitter(DESIGN, "linear", [candidate], "ml", None),
        Datasets.from_dataset(data),
    )
    estimator = select_estimator(fitter, candidate, single_dataset_batch)
    assert type(estimator) is estimator_class

    fits_by_name = fit_batch(fitter, single_dataset_batch)
    fits = fits_by_name[candidate]
    loglik = estimator.evaluate_loglik(fits_by_name, DESIGN, single_dataset_batch)[candidate]
    assert loglik == pytest.approx(fits.loglik, abs=1e-3)

    profile = estimator.build_profile(fits, single_dataset_batch, "sigma2")
    sigma2_values = fits.variances["sigma2"] * np.array([1, 5])
    deviance_at_estimate, deviance_above = profile.compute_deviance(
        sigma2_values, np.zeros(2, dtype=int)
    )
    assert deviance_at_estimate == pytest.approx(0, abs=0.01)
    assert deviance_above > 1

    fit = estimator.build_fit(data, candidate, fits)
    assert type(fit) is fit_class
    batch_model, single_model = estimator.linearise(fits, single_dataset_batch), fit.linearise(data)
    assert batch_model.residual == pytest.approx(single_model.residual)
    assert batch_model.error == pytest.approx(single_model.error)
