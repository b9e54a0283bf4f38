"""One candidate fitted to one dataset."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_non_negative
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter
from pkteach.fitting.forecast import LinearModel
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.means import Mean
from pkteach.model.simulation import Scenario
from pkteach.model.variances import (
    COMPONENTS,
    LABELS,
    Variances,
    compute_correlation,
    compute_covariance,
)
from pkteach.tables import Table, Tabular


@dataclass(frozen=True)
class FittedCurve:
    """The estimated m(t): a curve like any other, to plot or to simulate from."""

    mean: Mean
    beta: Array
    phi: Array
    needs_dose: bool
    duration: float | None = None  #: of an infusion: the subject's, or the median subject's

    def __call__(
        self, t: ArrayLike, dose: ArrayLike | None = None, duration: ArrayLike | None = None
    ) -> Array:
        """Evaluate the log concentration at the times ``t`` after ``dose``.

        An infusion lasts for ``duration``, or by default for the curve's own.
        """
        if self.needs_dose and dose is None:
            raise InputError(
                "this curve was fitted with doses, so dose is required: call curve(t, dose)"
            )
        time = validate_non_negative("t", t)
        doses = np.broadcast_to(np.asarray(dose), time.shape).ravel() if self.needs_dose else None
        duration = self.duration if duration is None else duration
        durations = None if duration is None else np.broadcast_to(duration, time.shape).ravel()
        log_curve = self.mean.predict(time.ravel(), doses, self.beta, self.phi, durations)
        return log_curve.reshape(time.shape)

    @property
    def parameters(self) -> dict[str, float]:
        """Its parameters by name. Without doses, a volume is known only per unit of dose."""
        named_estimates = self.mean.compute_named_parameters(self.beta, self.phi).items()
        renamed_keys = {} if self.needs_dose else {"volume": "volume_per_dose"}
        return {
            renamed_keys.get(parameter_name, parameter_name): parameter_estimate.item()
            for parameter_name, parameter_estimate in named_estimates
        }


class PathPrior(NamedTuple):
    """The normal distribution of a subject's departure from the mean curve, before any sample."""

    mean: Array | float
    covariance: Callable[[Array, Array], Array]  #: of the departures at two broadcast times


@dataclass(frozen=True, repr=False)
class Fit(Tabular):
    """A candidate at its maximum marginal likelihood.

    Attributes:
        candidate: its name, such as ``"me_sde"``.
        loglik: the maximised log-likelihood; the restricted one under REML.
        variances: the estimates; one on the boundary is exactly zero.
        curve: the fitted mean, as ``curve(t, dose)``; see also ``curve.parameters``.
        n_parameters: the mean's parameters and the estimated variances.
        converged: whether a maximum was reached.
        unbounded: whether the likelihood also rises without limit as the variances vanish.
            The estimates are then those of the highest proper maximum, if there is one.
        data: what was fitted.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4, 8], 50), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> fit = pk.fit(data, "me_ode", mean="linear")
        >>> fit.mean, fit.n_parameters, round(fit.curve.parameters["k"], 2)
        ('linear', 4, 0.19)
    """

    candidate: str
    loglik: float
    variances: Variances
    curve: FittedCurve
    n_parameters: int
    converged: bool
    unbounded: bool
    data: Dataset
    fitter: Fitter
    batch: Fits

    @property
    def mean(self) -> str:
        """The name of the mean, such as ``"oral"``."""
        return self.curve.mean.name

    @property
    def truth(self) -> Scenario:
        """The fitted model, as ``simulate`` and ``selection_study`` take it with ``curve``."""
        return self.variances

    def _compute_criterion(self, criterion: str) -> float:
        return -2 * self.loglik + self.fitter.penalties[criterion] * self.n_parameters

    @property
    def aic(self) -> float:
        """−2 log L + 2 × parameters."""
        return self._compute_criterion("aic")

    @property
    def bic(self) -> float:
        """−2 log L + log(subjects) × parameters."""
        return self._compute_criterion("bic")

    @property
    def bic_obs(self) -> float:
        """−2 log L + log(observations) × parameters. REML counts N − p of them, as R does."""
        return self._compute_criterion("bic_obs")

    @property
    def estimated(self) -> tuple[str, ...]:
        """The names of the components that were estimated."""
        return self.fitter.get_estimated_components(self.candidate)

    @property
    def estimates(self) -> dict[str, float]:
        """Those components, by name."""
        return {
            component_name: self.batch.variances[component_name].item()
            for component_name in self.estimated
        }

    @property
    def at_zero(self) -> tuple[str, ...]:
        """The estimated variances that lie on the boundary."""
        covariance_names = [
            component_name
            for component_name, component in COMPONENTS.items()
            if component.bounding_variances
        ]
        return tuple(
            estimated_name
            for estimated_name, variance_estimate in self.estimates.items()
            if not variance_estimate and estimated_name not in covariance_names
        )

    @property
    def flags(self) -> tuple[str, ...]:
        """Short labels for boundary estimates, an unbounded likelihood and non-convergence."""
        flags = [
            f"{COMPONENTS[variance_name].symbol} = 0"
            for variance_name in self.at_zero
            if variance_name in COMPONENTS
        ]
        nonzero_components = self.variances.nonzero
        if any(
            compute_correlation(nonzero_components, component_name) ** 2 > 1 - 1e-9
            for component_name in nonzero_components
            if COMPONENTS[component_name].bounding_variances
        ):
            flags.append("correlation ±1")
        if self.unbounded:
            flags.append("unbounded")
        if not self.converged:
            flags.append("not converged")
        return tuple(flags)

    def linearise(self, data: Dataset) -> LinearModel:
        """Return the residuals of ``data`` and their normal distribution, as a batch of one.

        :meta private:
        """
        residuals = data.y - self.curve(data.time, data.dose)
        variance_components = {
            component_name: np.array([component_estimate])
            for component_name, component_estimate in vars(self.variances).items()
        }
        censored = Datasets.from_dataset(data).censored_by_sample
        return LinearModel.from_variances(
            variance_components, data.time, residuals[:, None], censored
        )

    def make_replicate_fitter(self) -> Fitter:
        """Return the fitter for datasets that are simulated from this fit, to calibrate residuals.

        :meta private:
        """
        return replace(self.fitter, candidates=(self.candidate,))

    def build_time_grid(self, end_time: float) -> Array:
        """Return evenly spaced times up to ``end_time``, at which a subject's path is defined.

        :meta private:
        """
        return np.linspace(0, end_time, 241)

    def compute_path_prior(self, subject_data: Dataset, times: Array) -> PathPrior:
        """Return the prior at ``times`` of one subject's path, under the model of ``linearise``.

        :meta private:
        """
        return PathPrior(0.0, partial(compute_covariance, self.variances.nonzero))

    def is_component_replaced(self, component: str) -> bool:
        """Return whether subject-specific curve parameters take the role of ``component``.

        :meta private:
        """
        return False

    def table(self) -> Table:
        """Return a table of the estimates."""
        variance_rows = [
            (COMPONENTS[component_name].symbol, component_estimate)
            for component_name, component_estimate in self.estimates.items()
        ]
        return Table(
            f"{LABELS[self.candidate]}: {self.fitter}",
            ["parameter", "estimate"],
            [*self.curve.parameters.items(), *variance_rows],
            [self._format_scores()],
        )

    def _format_scores(self) -> str:
        status = ", ".join(("converged", *self.flags) if self.converged else self.flags)
        return f"log L = {self.loglik:.2f}, AIC = {self.aic:.2f}, BIC = {self.bic:.2f}; {status}."
