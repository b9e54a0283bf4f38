"""The results of a population model: for a batch, and for one dataset in pharmacokinetic terms."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, cast, override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import validate_count
from pkteach.fitting.fits import Fits
from pkteach.fitting.fitter import Fitter, PopulationStart
from pkteach.fitting.forecast import LinearModel
from pkteach.fitting.population.parameters import MIN_R2
from pkteach.fitting.population.search import PopulationOptimum, PopulationSearch
from pkteach.fitting.population.subjects import NOISE_NAMES, compute_residual_terms
from pkteach.fitting.result import Fit, FittedCurve, PathPrior
from pkteach.model.dataset import Dataset, Datasets
from pkteach.model.design import Design
from pkteach.model.inputs import BOLUS
from pkteach.model.population import MAX_CV, Population
from pkteach.model.structural import PARAMETERS, STRUCTURAL_MODELS, StructuralModel
from pkteach.model.variances import LABELS
from pkteach.tables import Table

MAX_LOG_STANDARD_ERROR = 2.0  # above this, a parameter is reported as not determined
#: Where ka is within this factor of the rate that it can swap with, the two are not identified.
MAX_AMBIGUOUS_RATE_RATIO = 3.0
MIN_STARTING_VARIANCE = 0.01  # of a log parameter, since the gradient vanishes at a variance of 0


@dataclass(frozen=True)
class PopulationFits(Fits):
    """A population model's fits. ``beta`` is μ, the logs of the typical subject's parameters.

    Attributes:
        omega: Ω, as [row, column, dataset].
        search: the model and the data.
        optimum: the coordinates, and each subject's mode.
    """

    omega: Array
    search: PopulationSearch
    optimum: PopulationOptimum

    @np.errstate(all="ignore")
    def evaluate_on_subjects(
        self, design: Design, y: Array, censored: Array | None
    ) -> "PopulationFits":
        """Evaluate the fitted parameters on other subjects: their log-likelihood and modes."""
        search = self.search.replace_data(design, y, censored)
        optimum = search.evaluate(self.optimum.x)
        return replace(self, loglik=optimum.loglik, search=search, optimum=optimum)

    def evaluate_individual_curves(self) -> tuple[Array, Array]:
        """Return each sample's log prediction at its subject's mode, and its Jacobian in φ."""
        subjects, design = self.search.subjects, self.search.subjects.design
        durations = None if design.duration is None else design.duration[design.subject, None]
        curve, jacobian = subjects.model.evaluate_log_curve(
            design.time[:, None], self.individual[:, design.subject], durations
        )
        return curve + subjects.log_dose[design.subject, None], jacobian

    def linearise(self) -> LinearModel:
        """Linearise the model, replacing each subject's curve by its tangent at the mode."""
        subjects, v, design = self.search.subjects, self.variances, self.search.subjects.design
        phi = self.individual[:, design.subject]
        curve, jacobian = self.evaluate_individual_curves()
        r2 = np.maximum(v["r2"], MIN_R2)
        residual_terms = compute_residual_terms(
            subjects.y.T, curve, v["a2"], r2 + v["sigma2"] * design.gaps[:, None]
        )
        eigenvalues, eigenvectors = np.linalg.eigh(np.nan_to_num(self.omega.T))
        return LinearModel(
            residual_terms.residual + (jacobian * (phi - self.beta[:, None])).sum(axis=0),
            None if subjects.censored is None else subjects.censored.T,
            v["tau2"],
            v["sigma2"],
            r2 + v["a2"] * residual_terms.inverse_square,
            list(
                zip(
                    eigenvalues.T,
                    np.einsum("and,dak->knd", jacobian, eigenvectors),
                    strict=True,
                )
            ),
        )

    @property
    def individual(self) -> Array:
        """Each subject's most probable log parameters, as [parameter, subject, dataset]."""
        return self.optimum.phi[:, np.argsort(self.search.subjects.order)]

    @property
    def mean_covariance(self) -> Array:
        """The inverse of the information about μ, as [dataset, row, column]."""
        precision = self.optimum.modes.compute_precision(self.omega).sum(axis=2)
        # With this ridge, a parameter that the data do not determine gets a huge variance.
        return cast(Array, np.linalg.inv(precision.T + 1e-8 * np.eye(len(precision))))


class Estimate(NamedTuple):
    """A parameter of the typical subject, in the data's own units.

    Attributes:
        estimate: its value, which is the median over subjects.
        lower: the lower end of its 95% interval; 0 if the data do not determine it.
        upper: the upper end; infinite if they do not.
        cv: its coefficient of variation between subjects; 0.3 is 30%.
    """

    estimate: float
    lower: float
    upper: float
    cv: float


@dataclass(frozen=True, repr=False)
class PopulationFit(Fit):
    """A ``Fit`` of ``"pop_ode"`` or ``"pop_sde"``. Its ``curve`` is the typical subject's.

    Examples:
        >>> import pkteach as pk
        >>> fit = pk.fit(pk.data.load("theophylline"), "pop_ode")
        >>> clearance = fit.parameters["cl"]
        >>> print(f"{clearance.estimate:.3f} L/h/kg, CV {clearance.cv:.0%}")
        0.039 L/h/kg, CV 27%
    """

    batch: PopulationFits

    @property
    def model(self) -> StructuralModel:
        """The disposition and the input.

        :meta private:
        """
        return STRUCTURAL_MODELS[self.mean]

    @cached_property
    def parameters(self) -> dict[str, Estimate]:
        """The curve's parameters, named as in ``pk.Compartmental``, and ``"half_life"``.

        Each has an ``estimate``, the ends ``lower`` and ``upper`` of its 95% interval, and its
        ``cv`` between subjects. The intervals are Wald's on the log scale, with Student's t on
        one degree of freedom fewer than there are subjects. If ``has_ambiguous_rates``, they
        span the ``flip_flop`` solution too. The half-life is that of elimination, or of the slow
        phase. After an oral dose CL and V are CL/F and V/F; if the data have no doses, they are
        per unit of dose.
        """
        mu, n = self.batch.beta[:, 0], self.data.n_subjects
        log_values = self._append_half_life(mu[:, None] + 1e-6 * np.eye(mu.size, mu.size + 1, k=1))
        estimates, gradients = log_values[:, 0], (log_values[:, 1:] - log_values[:, :1]) / 1e-6
        # ML's variances are low by (n − 1)/n, as in a one-sample t interval.
        standard_errors, between_subject_sds = (
            np.sqrt(np.einsum("ka,ab,kb->k", gradients, matrix, gradients).clip(0))
            for matrix in (self.batch.mean_covariance[0] * n / (n - 1), self.batch.omega[..., 0])
        )
        margin = np.where(
            standard_errors < MAX_LOG_STANDARD_ERROR,
            compute_student_quantile(0.975, n - 1) * standard_errors,
            np.inf,
        )
        solutions = [estimates]
        if self.flip_flop and self.has_ambiguous_rates:
            solutions.append(np.log([*self.flip_flop.values()]))
        limits = np.min(solutions, axis=0) - margin, np.max(solutions, axis=0) + margin
        rows = np.vstack([np.exp([estimates, *limits]), np.sqrt(np.expm1(between_subject_sds**2))])
        names = (*self.model.parameter_names, "half_life")
        return {name: Estimate(*row) for name, row in zip(names, rows.T.tolist(), strict=True)}

    def _append_half_life(self, phi: Array) -> Array:
        return np.vstack([phi, np.log(np.log(2) / self.model.compute_terminal_rate(phi))])

    @cached_property
    def flip_flop(self) -> dict[str, float] | None:
        """The other ``parameters`` that give the same typical curve, if there are any.

        In them ka changes places with the elimination rate, or with the rate of distribution.
        """
        swapped = self.model.swap_rates(self.batch.beta)
        if not np.isfinite(swapped).all():
            return None
        values = np.exp(self._append_half_life(swapped)[:, 0]).tolist()
        return dict(zip((*self.model.parameter_names, "half_life"), values, strict=True))

    @property
    def has_ambiguous_rates(self) -> bool:
        """Whether ka is within a factor of 3 of its ``flip_flop`` value, and so not identified."""
        if not self.flip_flop:
            return False
        ratio = self.flip_flop["ka"] / self.curve.parameters["ka"]
        return max(ratio, 1 / ratio) < MAX_AMBIGUOUS_RATE_RATIO

    @property
    def shrinkage(self) -> dict[str, float]:
        """For each parameter that varies, 1 − RMS(η)/ω, where η are the subjects' log deviations.

        Near 0 each subject's own samples determine their parameter. Near 1 they say little, and
        the ``individual`` estimates stay near the typical value.
        """
        mean_squares = np.mean((self.batch.individual[..., 0] - self.batch.beta) ** 2, axis=1)
        variances = self.batch.omega[..., 0].diagonal()
        return {
            name: float(max(1 - np.sqrt(mean_square / variance), 0))
            for name, mean_square, variance in zip(
                self.model.parameter_names, mean_squares, variances, strict=True
            )
            if variance
        }

    @property
    def individual_predictions(self) -> Array:
        """The log concentration on the subject's own curve, for each sample of ``data``."""
        return self.batch.evaluate_individual_curves()[0][:, 0]

    @property
    def start(self) -> PopulationStart:
        """The estimates, as the initial values of another fit.

        :meta private:
        """
        variances = np.maximum(self.batch.omega[..., 0].diagonal(), MIN_STARTING_VARIANCE)
        noise = np.concatenate([self.batch.variances[name] for name in NOISE_NAMES])
        return PopulationStart(self.batch.beta[:, 0], variances, noise)

    @property
    @override
    def flags(self) -> tuple[str, ...]:
        """Short labels for boundary estimates, an unbounded likelihood and non-convergence."""
        is_singular = abs(self.population.correlation) > 0.999
        return (*(["correlation ±1"] if is_singular else []), *super().flags)

    @cached_property
    def population(self) -> Population:
        """The fitted variability and errors, to simulate from with ``curve=fit.curve``."""
        omega, variances = self.batch.omega[..., 0], self.batch.variances
        cvs = {
            f"cv_{name}": min(self.parameters[name].cv, MAX_CV)
            for name in self.model.parameter_names
        }
        sd_product, a2 = np.sqrt(omega[0, 0] * omega[1, 1]), variances["a2"].item()
        # With no stated limit, the data show only that it is below their lowest value.
        min_concentration = np.exp(self.data.y.min())
        limit = (
            min_concentration if self.data.censored.any() else min(min_concentration, np.sqrt(a2))
        )
        return Population(
            **cvs,
            correlation=np.clip(omega[0, 1] / sd_product, -1, 1) if sd_product else 0.0,
            r2=self.variances.r2,
            a2=a2,
            sigma2=self.variances.sigma2,
            lloq=limit or None,
        )

    @property
    def truth(self) -> Population:
        """The same as ``population``."""
        return self.population

    @property
    def individual(self) -> dict[str, Array]:
        """Each subject's empirical Bayes estimates, by parameter, in the order of the data."""
        return dict(
            zip(self.model.parameter_names, np.exp(self.batch.individual[..., 0]), strict=True)
        )

    def individual_curve(self, position: int) -> FittedCurve:
        """Return the curve of the subject at index ``position`` in the data, counted from 0."""
        last_index = self.data.n_subjects - 1
        phi = self.batch.individual[
            :, validate_count("position", position, minimum=-last_index - 1, maximum=last_index)
        ]
        durations = self.data.design.duration
        return replace(
            self.curve, beta=phi, duration=None if durations is None else durations[position]
        )

    @override
    def make_replicate_fitter(self) -> Fitter:
        return replace(super().make_replicate_fitter(), start=self.start, is_approximate=True)

    @override
    def linearise(self, data: Dataset) -> LinearModel:
        if data is self.data:
            return self.batch.linearise()
        return self.batch.evaluate_on_subjects(
            data.design, *Datasets.from_dataset(data)
        ).linearise()

    @override
    def build_time_grid(self, end_time: float) -> Array:
        grid = super().build_time_grid(end_time)
        return grid if self.model.input is BOLUS else grid[1:]  # the others are zero at t = 0

    @override
    def compute_path_prior(self, subject_data: Dataset, times: Array) -> PathPrior:
        component_covariance = super().compute_path_prior(subject_data, times).covariance
        fits = self.batch.evaluate_on_subjects(
            subject_data.design, *Datasets.from_dataset(subject_data)
        )
        phi, mu = fits.individual, fits.beta[:, :, None]
        log_curve = partial(
            self.model.evaluate_log_curve, duration=self._get_duration(subject_data)
        )

        def compute_jacobian(t: Array) -> Array:
            return log_curve(t.reshape(-1, 1, 1), phi)[1].reshape(len(phi), *t.shape)

        def compute_covariance(s: Array, t: Array) -> Array:
            parameter_covariance = np.einsum(
                "a...,ab,b...->...", compute_jacobian(s), fits.omega[..., 0], compute_jacobian(t)
            )
            return np.asarray(component_covariance(s, t) + parameter_covariance)

        individual_curve, typical_curve = (
            log_curve(times[:, None, None], parameters)[0].ravel() for parameters in (phi, mu)
        )
        linear_term = (phi - mu).ravel() @ compute_jacobian(times)
        return PathPrior(individual_curve - typical_curve - linear_term, compute_covariance)

    def _get_duration(self, subject_data: Dataset) -> Array | float | None:
        durations = subject_data.design.duration
        return self.curve.duration if durations is None else durations

    @override
    def is_component_replaced(self, component: str) -> bool:
        return component in ("tau2", "slope2")  # by the variances of volume and of clearance

    def table(self) -> Table:
        """Return a table of the typical parameters, their intervals and their variability."""
        rows = [
            [
                self._format_symbol(name),
                f"{parameter.estimate:.3g}",
                f"{parameter.lower:.3g} to {parameter.upper:.3g}"
                if parameter.lower
                else "not determined",
                f"{parameter.cv:.0%}",
            ]
            for name, parameter in self.parameters.items()
        ]
        label = self.model.describe(self.data.route)
        title = f"{LABELS[self.candidate]} ({label}), in the data's units"
        header = ["parameter", "typical", "95% interval", "CV between subjects"]
        note = " ".join(self._describe_variability() + self._describe_identifiability())
        return Table(title, header, rows, [note, self._format_scores()])

    def _format_symbol(self, name: str) -> str:
        if name == "half_life":
            return "half-life"
        if not PARAMETERS[name].is_apparent:
            return PARAMETERS[name].symbol
        is_oral = "oral" in (self.data.route, self.model.input.route)
        suffix = ("/F" if is_oral else "") + ("" if self.curve.needs_dose else " per dose")
        return PARAMETERS[name].symbol + suffix

    def _describe_variability(self) -> list[str]:
        population = self.population
        sentences = [
            f"Error: {np.sqrt(population.r2):.1%} proportional, "
            f"{np.sqrt(population.a2):.3g} additive."
        ]
        if "correlation ±1" in self.flags:
            sentences.append(
                f"The correlation of CL with V is at its bound of {population.correlation:+.0f}: "
                "the data do not determine it."
            )
        elif min(population.cv_cl, population.cv_v) > 0.02:
            sentences.append(f"Correlation of CL with V: {population.correlation:.2f}.")
        if "sigma2" in self.estimated:
            sentences.append(f"Process noise: σ² = {population.sigma2:.3g}.")
        return sentences

    def _describe_identifiability(self) -> list[str]:
        sentences = self._describe_flip_flop(self.flip_flop) if self.flip_flop else []
        if self.data.route == "oral" and self.model.input is BOLUS:
            sentences.append("Absorption was not seen, so ka is not known.")
        if self.parameters["half_life"].estimate > self.data.time.max():
            sentences.append("The half-life is longer than the study, so it is an extrapolation.")
        return sentences

    def _describe_flip_flop(self, alternative: dict[str, float]) -> list[str]:
        process = "elimination" if self.model.has_linear_flip_flop else "distribution"
        values = ", ".join(
            f"{self._format_symbol(name)} {value:.3g}"
            for name, value in alternative.items()
            if not np.isclose(value, self.parameters[name].estimate, rtol=1e-6, atol=0)
        )
        if self.parameters["ka"].estimate >= alternative["ka"]:
            order = (
                f"Absorption is assumed to be faster than {process}. If it is slower (flip-flop)"
            )
        else:
            order = f"Absorption slower than {process} (flip-flop) fits better. If it is faster"
        sentences = [f"{order}, the same typical curve has {values}."] if values else []
        if self.has_ambiguous_rates:
            sentences.append(
                f"The rates of absorption and {process} are close, so V and ka are not "
                "identified: the intervals span both solutions."
            )
        return sentences


def compute_student_quantile(probability: float, df: int) -> float:
    """Compute an upper t quantile as √df · tan θ, where θ has density ∝ cos^(df − 1)."""
    angle = np.linspace(0, min(np.pi / 2, 12 / np.sqrt(df)), 4001)
    density = np.cos((angle[1:] + angle[:-1]) / 2) ** (df - 1)
    cumulative_probability = np.r_[0, np.cumsum(density)] / density.sum()
    return float(
        np.sqrt(df) * np.tan(np.interp(2 * probability - 1, cumulative_probability, angle))
    )
