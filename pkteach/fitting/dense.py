"""The likelihood by its definition. The other modules compute the same value faster."""

import numpy as np

from pkteach.model.dataset import Dataset
from pkteach.model.kinetics import Curve, evaluate_curve
from pkteach.model.variances import Variances


def compute_dense_loglik(data: Dataset, variances: Variances, curve: Curve) -> float:
    """Compute the marginal log-likelihood from each subject's full covariance matrix.

    Subjects are independent. One with n samples, residuals e = y − m(t) and covariance matrix V
    adds the log of a normal density, −½ (n log 2π + log|V| + eᵀV⁻¹e).

    Args:
        data: log concentrations, none of them censored.
        variances: the components that make V, which must not be singular.
        curve: the mean m, as ``curve(t, dose)`` or ``curve(t)``.

    Returns:
        log L, which is also ``pk.log_likelihood`` for these variances and this curve.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> data = pk.simulate(pk.Design([1, 2, 4], 10), truth, rng=1)
        >>> round(compute_dense_loglik(data, truth, pk.Bolus()), 4)
        -3.0777
        >>> print(pk.log_likelihood(data, **truth.nonzero, mean=pk.Bolus()).round(4))
        -3.0777
    """
    residuals = data.y - evaluate_curve(curve, data.time, data.dose, data.duration)
    loglik = 0.0
    for subject_id in np.unique(data.subject):
        is_subject_row = data.subject == subject_id
        subject_residuals, subject_covariance = (
            residuals[is_subject_row],
            variances.matrix(data.time[is_subject_row]),
        )
        _, log_det = np.linalg.slogdet(subject_covariance)
        loglik -= (
            subject_residuals.size * np.log(2 * np.pi)
            + log_det
            + subject_residuals @ np.linalg.solve(subject_covariance, subject_residuals)
        ) / 2
    return float(loglik)
