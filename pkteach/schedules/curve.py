"""The rate at which a goal is met, as a function of one parameter of the study."""

from concurrent.futures import Executor
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_choice, validate_finite, validate_non_negative
from pkteach.inference.replicates import resolve_seed
from pkteach.model.design import Design, validate_design
from pkteach.model.population import Population
from pkteach.model.simulation import Seed
from pkteach.model.variances import SYMBOLS
from pkteach.schedules.goals import SELECTION_BY_AIC, Goal, Rate, Truth
from pkteach.schedules.plan import PlanningResult, RateEstimator, Setting
from pkteach.tables import Table

DESIGN_AXES = {"n_subjects": "Subjects", "spacing": "Spacing"}
#: The parameters that can be varied, with their labels for a table or on an axis.
AXIS_LABELS = DESIGN_AXES | {field.name: field.name for field in fields(Population)} | SYMBOLS


@dataclass(frozen=True, repr=False)
class RateCurve(PlanningResult):
    """The result of ``rate_curve``.

    Attributes:
        over: the name of the varied parameter.
        values: the values of that parameter.
        points: the ``Rate`` at each value.
    """

    over: str
    values: Array
    points: list[Rate]

    @property
    def rates(self) -> Array:
        """The rate at each value."""
        return np.array([estimated_rate.value for estimated_rate in self.points])

    @property
    def mcse(self) -> Array:
        """Their Monte Carlo standard errors."""
        return np.array([estimated_rate.mcse for estimated_rate in self.points])

    @property
    def band(self) -> Array:
        """The lower and the upper ends of their 95% intervals, which are pointwise."""
        return np.array([estimated_rate.band for estimated_rate in self.points]).T

    def table(self) -> Table:
        """Tabulate the rate and its band at each value."""
        rows = [
            [
                f"{parameter_value:g}",
                estimated_rate,
                "{:.3f} to {:.3f}".format(*estimated_rate.band),
            ]
            for parameter_value, estimated_rate in zip(self.values, self.points, strict=True)
        ]
        replicates_note = (
            f"{self.points[0].replicates:,} replicates a row. Otherwise: {self.design};"
        )
        header = [AXIS_LABELS[self.over], "rate", "95% band"]
        return Table(
            self.goal, header, rows, [f"{replicates_note} {self._build_note(self.points)}"]
        )


def rate_curve(
    design: Design,
    truth: Truth,
    *,
    over: str,
    values: ArrayLike,
    goal: Goal = SELECTION_BY_AIC,
    replicates: int = 2000,
    rng: Seed = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> RateCurve:
    """Estimate how often a goal is met as one parameter varies, with the others fixed.

    Args:
        design: the subjects and their sampling times.
        truth: the ``Variances`` or the ``pk.rivals.Population`` that generates the data.
        over: ``"n_subjects"``; a parameter of the truth, such as ``"sigma2"`` or ``"cv_cl"``; or
            ``"spacing"``, which keeps the first time and the number of samples, and spaces them
            evenly.
        values: the values of that parameter. All share one seed, which smooths the curve.
        goal: a ``Selection`` or a ``Power``. By default, correct selection by AIC.
        replicates: datasets for each value.
        rng: a seed or a numpy Generator.
        executor: any ``concurrent.futures`` executor, to run in parallel.
        progress: whether a long run shows a progress bar.

    Returns:
        A ``RateCurve``, with the arrays ``values``, ``rates`` and ``mcse``.

    Raises:
        InputError: if the subjects or the spacing are to vary, but subjects differ in schedule or
            dose; or if a value gives a design on which the candidates cannot be fitted.

    Examples:
        >>> import pkteach as pk
        >>> truth = pk.Variances(tau2=0.09, sigma2=0.02, r2=0.04)
        >>> design = pk.Design([1, 2, 4, 8], 20)
        >>> rate_curve(design, truth, over="n_subjects", values=[10, 40], rng=1).rates.round(2)
        array([0.36, 0.98])
    """
    over, grid = validate_choice("over", over, AXIS_LABELS), validate_finite("values", values)
    if grid.ndim != 1 or not grid.size:
        raise InputError(
            f"values must be a flat list with at least one number, but got shape {grid.shape}"
        )
    design, rate_estimator = validate_design(design), RateEstimator(goal, truth, executor, progress)
    design_truth_pairs = [
        _replace_parameter(design, truth, over, parameter_value)
        for parameter_value in grid.tolist()
    ]
    seed = resolve_seed(rng)
    rates = rate_estimator.estimate_rates(design_truth_pairs, replicates, seed)
    return RateCurve(goal.label, design, truth, seed, over, grid, rates)


def _replace_parameter(
    design: Design, truth: Truth, parameter_name: str, parameter_value: Any
) -> Setting:
    if parameter_name in vars(truth):
        return design, replace(truth, **{parameter_name: parameter_value})
    if parameter_name not in DESIGN_AXES:
        raise InputError(f"{parameter_name} cannot be varied: it is no part of this truth, {truth}")
    dosing = design.dose, design.duration
    if not design.is_common or any(values is not None and np.ptp(values) for values in dosing):
        raise InputError(
            f"to vary {parameter_name}, all subjects must share one schedule and one dose"
        )
    times, (dose, duration) = design.times, (None if v is None else v[0] for v in dosing)
    if parameter_name == "spacing":
        times = times[0] + validate_non_negative("spacing", parameter_value) * np.arange(times.size)
    subject_count = design.n_subjects if parameter_name == "spacing" else parameter_value
    return Design(times, subject_count, dose, duration=duration, route=design.route), truth
