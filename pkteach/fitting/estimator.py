"""The interface that the Gaussian, censored and population likelihoods share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

from pkteach.array_types import Array
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.result import Fit, FittedCurve
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.design import Design
from pkteach.model.means import Mean
from pkteach.model.variances import COMPONENTS, Variances


class ProfileLikelihood(Protocol):
    """The profile deviance of one variance component, for each dataset of a batch.

    Attributes:
        component: the name of the component that is fixed.
        units: for each component and dataset, a value with a negligible effect.
        is_signed: whether the component is a covariance, and so may be negative.
        precision: the tolerance on the square root of the deviance.
    """

    component: str
    units: dict[str, Array]
    is_signed: bool
    precision: float

    @property
    def fits(self) -> Fits:
        """The fits with no component fixed."""

    def compute_deviance(self, values: Array, dataset_indices: Array) -> Array:
        """Compute 2(log L at the maximum − log L at the maximum with the component fixed)."""


class Estimator[FitsT: Fits](ABC):
    """The operations on one likelihood. ``batch.select_estimator`` chooses the subclass.

    Args:
        fitter: the settings of the fit. It may have candidates of another family too.
    """

    def __init__(self, fitter: Fitter) -> None:
        self.fitter = fitter

    @property
    @abstractmethod
    def candidates(self) -> tuple[str, ...]:
        """The fitter's candidates that have this likelihood."""

    @abstractmethod
    def fit(self, batch: Datasets) -> Mapping[str, FitsT]:
        """Maximise the likelihood of each of ``candidates``, for each dataset of ``batch``."""

    @abstractmethod
    def evaluate_loglik(
        self, fits_by_name: Mapping[str, FitsT], design: Design, batch: Datasets
    ) -> dict[str, Array]:
        """Evaluate each of ``candidates`` at its estimates on other subjects, without refitting."""

    @abstractmethod
    def linearise(self, fits: FitsT, batch: Datasets) -> LinearModel:
        """Return the residuals of ``batch`` under its ``fits``, with their normal distribution."""

    @abstractmethod
    def build_profile(self, fits: FitsT, batch: Datasets, component: str) -> ProfileLikelihood:
        """Profile ``component``, given the ``fits`` of the fitter's only candidate to ``batch``."""

    @abstractmethod
    def build_fit(self, data: Dataset, candidate: str, fits: FitsT) -> Fit:
        """Convert a batch of one to a ``Fit``; raise ``InputError`` if the fit is degenerate."""

    def _assemble_fit(
        self, fit_class: type[Fit], mean: Mean, data: Dataset, candidate: str, fits: FitsT
    ) -> Fit:
        fitter = self.fitter.restrict_to_kind(candidate)
        return fit_class(
            candidate=candidate,
            loglik=fits.loglik[0].item(),
            variances=Variances(
                **{
                    component_name: component_estimates[0]
                    for component_name, component_estimates in fits.variances.items()
                    if component_name in COMPONENTS
                }
            ),
            curve=FittedCurve(mean, fits.beta, fits.phi, data.dose is not None, mean.duration),
            n_parameters=fits.n_parameters,
            converged=fits.converged[0].item(),
            unbounded=fits.unbounded[0].item(),
            data=data,
            fitter=replace(fitter, start=None) if fitter.start else fitter,
            batch=fits,
        )
