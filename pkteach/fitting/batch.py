"""Fit candidates to a batch of datasets that share a design, each with its estimator."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_finite
from pkteach.fitting.censored_estimator import CensoredEstimator
from pkteach.fitting.estimator import Estimator
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter, make_fitter
from pkteach.fitting.gaussian_estimator import GaussianEstimator
from pkteach.fitting.population.fit import PopulationEstimator
from pkteach.model.dataset import Datasets
from pkteach.model.design import Design
from pkteach.model.kinetics import Curve
from pkteach.model.variances import CANDIDATES, MODELS


def select_estimator(fitter: Fitter, candidate: str, dataset_batch: Datasets) -> Estimator[Any]:
    """Select the estimator for the likelihood of ``dataset_batch`` under ``candidate``."""
    if MODELS[candidate].population:
        return PopulationEstimator(fitter)
    return select_common_curve_estimator(fitter, dataset_batch)


def select_common_curve_estimator(fitter: Fitter, dataset_batch: Datasets) -> GaussianEstimator:
    """Select the estimator for the candidates whose subjects share one curve."""
    return (
        GaussianEstimator(fitter) if dataset_batch.censored is None else CensoredEstimator(fitter)
    )


def list_estimators(fitter: Fitter, dataset_batch: Datasets) -> list[Estimator[Any]]:
    """List one estimator for each family of the fitter's candidates."""
    return [
        select_estimator(fitter, candidate_family[0], dataset_batch)
        for candidate_family in fitter.families
    ]


@np.errstate(all="ignore")  # trial points may be singular
def fit_batch(fitter: Fitter, dataset_batch: Datasets) -> dict[str, Fits]:
    """Fit each of the fitter's candidates to each dataset of ``dataset_batch``."""
    if dataset_batch.censored is not None and not dataset_batch.censored.any():
        dataset_batch = dataset_batch._replace(censored=None)
    fits_by_candidate: dict[str, Fits] = {}
    for estimator in list_estimators(fitter, dataset_batch):
        fits_by_candidate.update(estimator.fit(dataset_batch))
    if dataset_batch.censored is not None:
        # If all samples are censored, any sufficiently low curve fits perfectly.
        for candidate_fits in fits_by_candidate.values():
            candidate_fits.converged[dataset_batch.censored.all(axis=1)] = False
    return {
        candidate_name: fits_by_candidate[candidate_name] for candidate_name in fitter.candidates
    }


def validate_batch(design: Design, y: ArrayLike, name: str = "y") -> Array:
    """Convert y[dataset, sample] to an array; raise ``InputError`` unless it fits ``design``."""
    y = validate_finite(name, y)
    if y.ndim != 2 or y.shape[1] != design.n_observations or not len(y):
        raise InputError(
            f"{name} must have a row of {design.n_observations} samples for each dataset; "
            f"got shape {y.shape}"
        )
    return y


def fit_many(
    design: Design,
    y: ArrayLike,
    *,
    censored: ArrayLike | None = None,
    candidates: Iterable[str] = CANDIDATES,
    mean: str | Curve = "linear",
    method: str = "ml",
    r2: float | None = None,
    without: Iterable[str] = (),
) -> dict[str, Fits]:
    """Fit the candidates to many datasets at once, far faster than one at a time.

    Args:
        design: the sampling plan that the datasets share.
        y: log concentrations as [dataset, sample], in the order of ``design.time``, as from
            ``draw``.
        censored: true where a sample is below quantification, and ``y`` holds the limit's log.
        candidates: their names, as in ``compare``.
        mean: as in ``compare``, but not ``"auto"``.
        method: ``"ml"`` or ``"reml"``.
        r2: the measurement-error variance, if it is known.
        without: for the population models, parameters to hold at zero, as in ``fit``.

    Returns:
        For each candidate's name, a result with the arrays ``loglik``, ``converged`` and
        ``variances[name]``, which have an entry for each dataset.

    Raises:
        InputError: if ``y`` has another shape, or the design cannot identify a candidate.

    Examples:
        With no process noise, about half the estimates of σ² are exactly zero:

        >>> import pkteach as pk
        >>> design = pk.Design([1, 2, 4, 8], 50)
        >>> y = pk.draw(design, pk.Variances(tau2=0.09, r2=0.04), 1000, rng=1).y
        >>> sigma2 = pk.fit_many(design, y)["me_sde"].variances["sigma2"]
        >>> print((sigma2 == 0).mean())
        0.549
    """
    fitter = make_fitter(design, mean, candidates, method, r2, without=without)
    y = validate_batch(design, y)
    censored_mask = None if censored is None else validate_batch(design, censored, "censored") != 0
    if censored_mask is not None and censored_mask.shape != y.shape:
        raise InputError(f"censored must have the shape of y, {y.shape}; got {censored_mask.shape}")
    return fit_batch(fitter, Datasets(y, censored_mask))
