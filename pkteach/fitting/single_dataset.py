"""The likelihood and the fit of one dataset, which is a batch of one."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.errors import InputError
from pkteach.fitting.batch import fit_batch, select_common_curve_estimator, select_estimator
from pkteach.fitting.fitter import Fitter, make_fitter
from pkteach.fitting.result import Fit
from pkteach.model.dataset import Dataset, Datasets, validate_dataset
from pkteach.model.kinetics import Curve
from pkteach.model.variances import COMPONENTS, validate_components


def fit_candidate(
    data: Dataset, candidate: str, mean: str | Curve, method: str = "ml", r2: float | None = None
) -> Fit:
    """Fit one candidate under a given mean, which must not be ``"auto"``."""
    (candidate_fit,) = fit_candidates(
        data, make_fitter(data.design, mean, [candidate], method, r2)
    ).values()
    return candidate_fit


def fit_candidates(data: Dataset, fitter: Fitter) -> dict[str, Fit]:
    """Fit each of the fitter's candidates to ``data``."""
    if data.censored.all():
        raise InputError(
            f"every sample is below quantification ({data.y.size} in data): there is nothing to fit"
        )
    single_dataset_batch = Datasets.from_dataset(data)
    return {
        candidate_name: select_estimator(fitter, candidate_name, single_dataset_batch).build_fit(
            data, candidate_name, candidate_fits
        )
        for candidate_name, candidate_fits in fit_batch(fitter, single_dataset_batch).items()
    }


@np.errstate(all="ignore")
def log_likelihood(
    data: Dataset,
    *,
    tau2: ArrayLike = 0.0,
    sigma2: ArrayLike = 0.0,
    r2: ArrayLike,
    mean: str | Curve,
    method: str = "ml",
    **others: ArrayLike,
) -> Any:
    """Compute the marginal log-likelihood at given variances, maximised over the mean.

    With V a subject's covariance matrix and e that subject's residuals,
    log L = −½ (N log 2π + Σ log|V| + Σ eᵀV⁻¹e). Arrays of variances broadcast against each other,
    so one call gives a whole surface.

    Args:
        data: log concentrations.
        tau2: τ², the variance between subjects.
        sigma2: σ², the variance of process noise per unit of time.
        r2: r², the variance of measurement error.
        mean: ``"linear"``, ``"saturated"`` or ``"spline"``, whose coefficients are solved for; or
            a curve, taken as known. For a nonlinear mean, pass the ``curve`` of a fit.
        method: ``"ml"``, or ``"reml"`` for the restricted likelihood.
        **others: any further fields of ``Variances``, such as the random slope's ``slope2`` and
            ``covariance``.

    Returns:
        A number, or an array of the broadcast shape. It is −inf where V is singular, and where
        σ² = r² = 0 and any subject has a second sample.

    Raises:
        InputError: if a variance is negative, a correlation lies beyond ±1, or the mean is
            nonlinear.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 50), truth, rng=1)
        >>> sigma2 = [0, 0.02, 0.2]
        >>> pk.log_likelihood(data, tau2=0.09, sigma2=sigma2, r2=0.04, mean="linear").round(1)
        array([ -64.9,  -58.2, -130.1])
    """
    fitter = make_fitter(validate_dataset(data).design, mean, ["ode"], method, 1.0)
    if fitter.mean.search_grids:
        raise InputError(
            f"mean={mean!r} is nonlinear: pass it as a curve, such as the `curve` of a fit"
        )
    validated_components = validate_components({"tau2": tau2, "sigma2": sigma2, "r2": r2, **others})
    broadcast_shape = np.broadcast(*validated_components.values()).shape
    flattened_components = {
        component_name: np.broadcast_to(
            validated_components.get(component_name, 0.0), broadcast_shape
        ).reshape(-1, 1)
        for component_name in COMPONENTS
    }
    single_dataset_batch = Datasets.from_dataset(data)
    loglik = select_common_curve_estimator(fitter, single_dataset_batch).maximise_over_mean(
        single_dataset_batch, flattened_components
    )
    return loglik.reshape(broadcast_shape)[()]
