"""The result of fitting one candidate to a batch of datasets."""

from dataclasses import dataclass

from pkteach.array_types import Array


@dataclass(frozen=True)
class Fits:
    """One candidate's fits to many datasets. The last axis of every array is the dataset.

    Attributes:
        loglik: the maximised log-likelihood; the restricted one under REML.
        variances: the estimates by name. Those that the candidate lacks are zero.
        beta: the mean's linear coefficients, as [coefficient, dataset].
        phi: the coordinates of its other parameters, as [coordinate, dataset].
        converged: whether a maximum was reached.
        unbounded: whether the likelihood also rises without limit as the variances vanish.
        n_parameters: the mean's parameters and the estimated variances.
    """

    loglik: Array
    variances: dict[str, Array]
    beta: Array
    phi: Array
    converged: Array
    unbounded: Array
    n_parameters: int
