"""Simulate a population in which clearance and volume vary between subjects."""

from dataclasses import dataclass, fields, replace

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import (
    InputError,
    validate_choice,
    validate_finite,
    validate_non_negative,
    validate_positive,
    validate_scalar,
)
from pkteach.model.dataset import Draws
from pkteach.model.design import Design
from pkteach.model.kinetics import Curve
from pkteach.model.means import extract_typical_parameters
from pkteach.model.simulation import draw
from pkteach.model.structural import STRUCTURAL_MODELS
from pkteach.model.variances import POPULATION_CANDIDATES, Variances

MAX_CV = 8.0  # a larger value is assumed to be a percentage passed by mistake


@dataclass(frozen=True, kw_only=True, repr=False)
class Population:
    """Subjects whose parameters are log-normal around those of the study's ``curve``.

    A subject with parameters θ gives the concentration C(t; θ) · exp(σW(t) + ε) + a·z, where ε has
    variance r² and z is standard normal. A coefficient of variation is √(exp(ω²) − 1), where ω² is
    the variance of the parameter's logarithm. Parameters that the curve lacks are ignored.

    Attributes:
        cv_cl: the coefficient of variation of clearance; 0.3 is 30%.
        cv_v: that of the central volume.
        cv_ka: that of the absorption rate, for ``pk.Oral``.
        cv_q: that of the clearance between compartments, for ``pk.Biexponential``.
        cv_v2: that of the peripheral volume, for ``pk.Biexponential``.
        cv_lag: that of the lag, for a ``pk.Compartmental`` that has one.
        cv_mtt: that of the mean transit time.
        cv_transits: that of the number of transit compartments.
        correlation: of log clearance with log volume.
        r2: r², the variance of the proportional error; 0.01 is an error of 10%.
        a2: a², the variance of the additive error, in squared units of concentration.
        sigma2: σ², the variance that process noise adds to log concentration per unit of time.
        lloq: the limit of quantification, as a concentration. Lower values are censored. By
            default it is a, since a value within the additive error is indistinguishable from 0.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.rivals.Population(cv_cl=0.4, lloq=0.2)
        >>> design = pk.Design(times=[0.5, 1, 2, 4, 8, 24], n_subjects=12)
        >>> data = pk.simulate(design, truth, curve=pk.Oral(), rng=1)
        >>> truth.label, bool(data.censored.any())
        ('pop_ode', True)
    """

    cv_cl: float = 0.3
    cv_v: float = 0.2
    cv_ka: float = 0.5
    cv_q: float = 0.3
    cv_v2: float = 0.2
    cv_lag: float = 0.3
    cv_mtt: float = 0.3
    cv_transits: float = 0.3
    correlation: float = 0.0
    r2: float = 0.01
    a2: float = 0.0
    sigma2: float = 0.0
    lloq: float | None = None

    def __post_init__(self) -> None:
        validator_by_field = {"correlation": validate_finite, "lloq": validate_positive}
        for field_name, field_value in vars(self).items():
            if field_name == "lloq" and field_value is None:
                continue
            number = validate_scalar(
                field_name, field_value, validator_by_field.get(field_name, validate_non_negative)
            )
            if field_name.startswith("cv_") and number > MAX_CV:
                raise InputError(
                    f"{field_name} must be a ratio, such as 0.3 for 30%, but got {number:g}"
                )
            object.__setattr__(self, field_name, number)
        if abs(self.correlation) > 1:
            raise InputError(f"correlation must be from -1 to 1, but got {self.correlation:g}")

    def __repr__(self) -> str:
        always_shown_fields = ("cv_cl", "cv_v", "r2", "sigma2")
        field_entries = (
            (field.name, getattr(self, field.name), field.default) for field in fields(self)
        )
        formatted_fields = (
            f"{field_name}={field_value:.3g}"
            for field_name, field_value, field_default in field_entries
            if field_name in always_shown_fields or field_value != field_default
        )
        return f"Population({', '.join(formatted_fields)})"

    @property
    def label(self) -> str:
        """The candidate that contains this population: ``"pop_ode"`` or ``"pop_sde"``."""
        return "pop_sde" if self.sigma2 else "pop_ode"

    @property
    def log_limit(self) -> float | None:
        """The logarithm of the limit of quantification, if there is one."""
        quantification_limit = self.lloq or np.sqrt(self.a2)
        return float(np.log(quantification_limit)) if quantification_limit else None

    def under(self, candidate: str) -> "Population":
        """Return this population for ``"pop_sde"``, or a copy with σ² = 0 for ``"pop_ode"``."""
        candidate_name = validate_choice(
            "a scenario of a population", candidate, POPULATION_CANDIDATES
        )
        return self if candidate_name == "pop_sde" else replace(self, sigma2=0.0)

    def compute_omega(self, mean_name: str) -> Array:
        """Compute Ω, the covariance matrix of the log parameters of the family ``mean_name``."""
        omega_cholesky_factor = self._compute_omega_root(mean_name)
        omega: Array = omega_cholesky_factor @ omega_cholesky_factor.T
        return omega

    def _compute_omega_root(self, mean_name: str) -> Array:
        parameter_cvs = np.array(
            [
                getattr(self, f"cv_{parameter_name}")
                for parameter_name in STRUCTURAL_MODELS[mean_name].parameter_names
            ]
        )
        correlation_cholesky = np.eye(parameter_cvs.size)
        correlation_cholesky[1, :2] = self.correlation, np.sqrt(1 - self.correlation**2)
        omega_root: Array = np.sqrt(np.log1p(parameter_cvs**2))[:, None] * correlation_cholesky
        return omega_root

    def draw(
        self, design: Design, curve: Curve, replicates: int, rng: np.random.Generator
    ) -> Draws:
        """Simulate the terms of many datasets. Their sum is clipped below at the limit."""
        family_name, typical_log_parameters = extract_typical_parameters(curve)
        within_subject_variances = Variances(sigma2=self.sigma2, r2=self.r2)
        draws = draw(design, within_subject_variances, replicates, curve=curve, rng=rng)
        standard_normal_draws = rng.standard_normal(
            (typical_log_parameters.size, replicates, design.n_subjects)
        )
        subject_log_parameters = typical_log_parameters[:, None, None] + np.einsum(
            "ab,brn->arn", self._compute_omega_root(family_name), standard_normal_draws
        )
        model = STRUCTURAL_MODELS[family_name]
        subject_curves, typical_curve = (
            model.superpose_phases(
                design.time, *model.split_parameters(log_parameters), design.row_duration
            )[0]
            for log_parameters in (
                subject_log_parameters[..., design.subject],
                typical_log_parameters[:, None, None],
            )
        )
        draws = draws._replace(effect=subject_curves - typical_curve)
        if self.log_limit is None:
            return draws
        concentrations = np.exp(draws.y) + np.sqrt(self.a2) * rng.standard_normal(
            subject_curves.shape
        )
        y = np.log(np.maximum(concentrations, np.exp(self.log_limit)))
        return draws._replace(error=draws.error + (y - draws.y))
