"""The means that can be fitted.

Each is m(t) = offset + basis(t)·β + shape(t; φ). The likelihood solves for β exactly; the
optimiser searches for φ, in coordinates that do not depend on the unit of time.
"""

from collections.abc import Callable
from functools import partial
from itertools import batched
from typing import override

import numpy as np

from pkteach.array_types import Array
from pkteach.errors import InputError, validate_choice
from pkteach.model.design import Design, validate_design
from pkteach.model.dispositions import Phase
from pkteach.model.inputs import compute_log_convolution
from pkteach.model.kinetics import Curve, StructuralCurve, evaluate_curve, validate_curve
from pkteach.model.structural import STRUCTURAL_MODELS, StructuralModel, add_phase

MAX_SATURATED_TIMES = 100


class Mean:
    """A family of mean curves, on one design.

    Attributes:
        name: the value of ``mean=`` that selects it.
        n_linear: the number of coefficients β.
        times: the design's distinct sampling times.
        duration: the median duration of the design's infusions, if it has any.

    Examples:
        >>> line = make_mean("linear", Design([1, 2, 4], 10))
        >>> beta, phi = np.array([[-2.5], [-0.2]]), np.empty((0, 1))
        >>> line.predict(np.array([1.0, 6.0]), None, beta, phi).ravel()
        array([-2.5, -3.5])
        >>> line.compute_named_parameters(beta, phi)["k"]
        array([0.2])
    """

    name: str
    n_linear = 1
    #: For each coordinate of φ: its lower bound, its start values, and its upper bound.
    search_grids: tuple[Array, ...] = ()

    def __init__(self, design: Design) -> None:
        self.times = np.unique(design.times)
        self.duration = None if design.duration is None else np.median(design.duration)

    @property
    def n_parameters(self) -> int:
        """The number of parameters, in β and φ together."""
        return self.n_linear + len(self.search_grids)

    def compute_offset(self, t: Array, dose: Array | None) -> Array:
        """Compute the known term: log(dose), since concentration is proportional to dose."""
        return np.zeros(t.shape) if dose is None else np.broadcast_to(np.log(dose), t.shape)

    def build_basis(self, t: Array) -> Array:
        """Build the basis of β, as [coefficient, time]. The first row, if any, is the intercept."""
        return np.ones((self.n_linear, t.size))

    def compute_nonlinear_term(self, t: Array, phi: Array) -> Array:
        """Compute the nonlinear term at φ[coordinate, ...], whose rows broadcast against ``t``."""
        return np.zeros(np.shape(t))

    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        """Convert β and φ to named pharmacokinetic parameters."""
        return {}

    def predict(
        self, t: Array, dose: Array | None, beta: Array, phi: Array, duration: Array | None = None
    ) -> Array:
        """Compute m as [time, dataset], from β and φ as [parameter, dataset].

        A curve that all subjects share ignores ``duration``, which is given for each time.
        """
        return self.compute_offset(t, dose)[:, None] + self.compute_estimated_part(t, beta, phi)

    def compute_estimated_part(self, t: Array, beta: Array, phi: Array) -> Array:
        """Compute m minus the offset, as [time, dataset]."""
        estimated_part: Array = self.build_basis(t).T @ beta + self.compute_nonlinear_term(
            t[:, None], phi
        )
        return estimated_part


class KnownMean(Mean):
    """A fully specified curve, with no estimated parameters."""

    name = "known"
    n_linear = 0

    def __init__(self, design: Design, curve: Curve) -> None:
        super().__init__(design)
        self.curve = curve

    @override
    def compute_offset(self, t: Array, dose: Array | None) -> Array:
        return evaluate_curve(self.curve, t, dose, self.duration)


class LinearMean(Mean):
    """The intravenous bolus: a straight line."""

    name = "linear"
    n_linear = 2

    @override
    def build_basis(self, t: Array) -> Array:
        return np.stack([np.ones(t.size), t - self.times[0]])

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        with np.errstate(over="ignore"):
            return {"volume": np.exp(beta[1] * self.times[0] - beta[0]), "k": -beta[1]}


class SaturatedMean(Mean):
    """A free value at each sampling time."""

    name = "saturated"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.n_linear = self.times.size
        if self.n_linear > min(MAX_SATURATED_TIMES, design.n_observations - 1):
            limit = (
                f"at most {MAX_SATURATED_TIMES}"
                if self.n_linear > MAX_SATURATED_TIMES
                else "each has only one sample"
            )
            raise InputError(
                f"a saturated mean has a parameter for each distinct time, and {self.n_linear:,} "
                f"times are too many ({limit}). Use nominal times, or another mean"
            )

    @override
    def build_basis(self, t: Array) -> Array:
        if not np.isin(t, self.times).all():
            raise InputError("a saturated mean has values at the sampled times only")
        return np.vstack([np.ones(t.size), t == self.times[1:, None]])

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        mean_at_each_time = self.build_basis(self.times).T @ beta
        return {
            f"m({t:.10g})": mean_at_time
            for t, mean_at_time in zip(self.times, mean_at_each_time, strict=True)
        }


class SplineMean(Mean):
    """A smooth curve of free shape, for samples whose times differ between subjects.

    It is a straight line in time plus a natural cubic spline in log time, where curves of
    absorption and distribution have low curvature. It has about one knot per visit.
    """

    name = "spline"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        if self.times.size < 4:
            raise InputError(
                "the spline mean needs at least 4 distinct sampling times, "
                f"but got {self.times.size}"
            )
        self.time_shift = self.times[1] if self.times[0] == 0 else 0.0
        visit_count = min(np.median(design.counts), design.n_observations / 4)
        target_knot_count = max(visit_count, design.n_observations ** (1 / 3))
        knot_count = min(round(np.clip(target_knot_count, 4, 16)), self.times.size - 1)
        self.knots = np.quantile(
            np.log(self.times + self.time_shift), np.linspace(0, 1, knot_count)
        )
        self.n_linear = knot_count + 1
        # Truncated cubes are nearly collinear, so they are transformed to an orthogonal basis.
        time_quantile_grid = np.quantile(self.times, np.linspace(0, 1, 200))
        self.orthogonalising_matrix = np.linalg.inv(
            np.linalg.qr(self._build_raw_basis(time_quantile_grid).T, mode="r")
        ).T

    def _build_raw_basis(self, t: Array) -> Array:
        log_time, knots = np.log(t + self.time_shift), self.knots[:, None]
        truncated_cubes = np.maximum(log_time - knots, 0) ** 3
        divided_differences = (truncated_cubes[:-1] - truncated_cubes[-1]) / (
            knots[-1] - knots[:-1]
        )
        return np.vstack(
            [
                t - self.times[0],
                log_time - knots[0],
                divided_differences[:-1] - divided_differences[-1],
            ]
        )

    @override
    def build_basis(self, t: Array) -> Array:
        if (t + self.time_shift <= 0).any():
            raise InputError("this spline mean is in log time, so it has no value at t = 0")
        return np.vstack([np.ones(t.size), self.orthogonalising_matrix @ self._build_raw_basis(t)])


class TwoRateMean(Mean):
    """A curve with a slow rate and a faster one; φ is log(1 + rate × the last time)."""

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        first_positive_time = self.times[self.times > 0].min(initial=np.inf)
        # A phase faster than this decays to zero before the first sample, to rounding error.
        max_gap_coordinate = np.log1p(40 * self.times[-1] / first_positive_time)
        slow_starts = np.linspace(0.1, 3.1, 9)
        gap_starts = np.linspace(0.4, max_gap_coordinate - 1.5, 8)
        self.search_grids = (np.r_[0, slow_starts, 6], np.r_[0, gap_starts, max_gap_coordinate])

    def compute_rates(self, shape_coordinates: Array) -> Array:
        """Compute the slow rate, and the fast rate minus the slow rate."""
        slow_rate_and_gap: Array = np.expm1(shape_coordinates[:2]) / self.times[-1]
        return slow_rate_and_gap


class OralMean(TwoRateMean):
    """One compartment with absorption. Swapped rates give the same shape, so ka is the faster."""

    name = "oral"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        STRUCTURAL_MODELS[self.name].validate_design(design)

    @override
    def compute_nonlinear_term(self, t: Array, phi: Array) -> Array:
        return compute_log_convolution(t, *self.compute_rates(phi))

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        elimination_rate, rate_gap = self.compute_rates(phi)
        return {
            "volume": (elimination_rate + rate_gap) * np.exp(-beta[0]),
            "k": elimination_rate,
            "ka": elimination_rate + rate_gap,
        }


class BiexponentialMean(TwoRateMean):
    """Two compartments; the third coordinate is the log ratio of the phases at the first time."""

    name = "biexponential"

    def __init__(self, design: Design) -> None:
        super().__init__(design)
        self.search_grids += (np.array([-25, -4.5, -3, -1.5, 0, 1, 2, 3, 4.5, 7, 25.0]),)

    @override
    def compute_nonlinear_term(self, t: Array, phi: Array) -> Array:
        slow_rate, rate_gap = self.compute_rates(phi)
        log_ratio = phi[2] + rate_gap * self.times[0]
        return add_phase(-slow_rate * t, log_ratio - rate_gap * t)

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        k2, rate_gap = self.compute_rates(phi)
        a1 = np.exp(beta[0] + phi[2] + rate_gap * self.times[0])
        return {"a1": a1, "k1": k2 + rate_gap, "a2": np.exp(beta[0]), "k2": k2}


class StructuralMean(Mean):
    """Any structural model, shared by all subjects.

    The intercept is the log coefficient of the slowest phase. φ holds logarithms, each relative to
    its lower bound: of that phase's rate; of each faster phase's excess rate and relative
    coefficient; and of the input's parameters.
    """

    def __init__(self, design: Design, model: StructuralModel) -> None:
        super().__init__(design)
        model.validate_design(design)
        self.name, self.model = model.name, model
        if not self.times[-1]:
            raise InputError(f"the {self.name} mean needs samples after t = 0")
        first, last = np.quantile(design.time[design.time > 0], [0.03, 1])
        grids = [np.array([0.02, 1, 2.5, 6, 15, 400]) / last]
        for _ in range(len(model.disposition.phase_names) - 1):
            grids.append(np.r_[0.5 / last, np.geomspace(8 / last, 1 / first, 3), 5 / first])
            grids.append(np.array([0.01, 1, 8, 1e4]))
        grids += model.input.make_grid(first, last)
        self._lower_bounds = [time_quantile_grid[0] for time_quantile_grid in grids]
        self.search_grids = tuple(
            np.log(time_quantile_grid / time_quantile_grid[0]) for time_quantile_grid in grids
        )

    def _split_coordinates(self, phi: Array) -> tuple[list[Phase], list[Array]]:
        values = [bound * np.exp(row) for bound, row in zip(self._lower_bounds, phi, strict=True)]
        input_index = len(self.model.disposition.parameter_names) - 1
        phases = [Phase(np.zeros(()), values[0])]
        for excess_rate, ratio in batched(values[1:input_index], 2, strict=True):
            phases.append(Phase(np.log(ratio), phases[-1].rate + excess_rate))
        return phases, values[input_index:]

    @override
    def compute_nonlinear_term(self, t: Array, phi: Array) -> Array:
        return self.model.superpose_phases(t, *self._split_coordinates(phi), self.duration)[0]

    def compute_log_parameters(self, beta: Array, phi: Array) -> Array:
        """Convert β and φ to the model's own. Of two flip-flop solutions, ka is the faster."""
        phases, input_values = self._split_coordinates(phi)
        phases = [Phase(beta[0] + phase.log_coefficient, phase.rate) for phase in phases]
        return self.model.order_rates(self.model.join_parameters(phases, input_values))

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        return self.model.get_named_values(self.compute_log_parameters(beta, phi))


class PopulationMean(Mean):
    """A population model's curve. Its coefficients are the log parameters, none of them linear."""

    def __init__(self, design: Design, name: str) -> None:
        super().__init__(design)
        self.name, self.model = name, STRUCTURAL_MODELS[name]

    @override
    def predict(
        self, t: Array, dose: Array | None, beta: Array, phi: Array, duration: Array | None = None
    ) -> Array:
        durations = self.duration if duration is None else duration[:, None]
        with np.errstate(divide="ignore", invalid="ignore"):  # an oral curve at the dose
            log_curve, _ = self.model.evaluate_log_curve(t[:, None], beta, durations)
        return self.compute_offset(t, dose)[:, None] + log_curve

    @override
    def compute_named_parameters(self, beta: Array, phi: Array) -> dict[str, Array]:
        return self.model.get_named_values(beta)


#: Three structural models have a class of their own, whose coordinates admit a rate of zero.
MEANS: dict[str, Callable[[Design], Mean]] = {
    name: partial(StructuralMean, model=model) for name, model in STRUCTURAL_MODELS.items()
} | {
    mean.name: mean for mean in (LinearMean, OralMean, BiexponentialMean, SaturatedMean, SplineMean)
}


def is_auto_mean(mean: object) -> bool:
    """Return whether ``mean`` is ``"auto"``. Raise ``InputError`` for an unknown name."""
    return isinstance(mean, str) and validate_choice("mean", mean, ("auto", *MEANS)) == "auto"


def get_curve_family(curve: Curve) -> str | None:
    """Return the name of the mean that contains a built-in or fitted curve, or else ``None``."""
    curve = validate_curve(curve)
    if isinstance(curve, StructuralCurve):
        return curve.model.name
    fitted_mean = getattr(curve, "mean", None)
    is_structural = isinstance(fitted_mean, Mean) and fitted_mean.name in STRUCTURAL_MODELS
    return fitted_mean.name if fitted_mean and is_structural else None


def extract_typical_parameters(curve: Curve) -> tuple[str, Array]:
    """Return the model's name and the log parameters φ of a built-in or fitted ``curve``."""
    if (family := get_curve_family(curve)) is None:
        raise InputError(
            "clearance and volume can vary only on a compartmental curve: curve must be pk.Bolus, "
            f"pk.Oral, pk.Biexponential or pk.Compartmental, not {type(curve).__name__}"
        )
    model, values = STRUCTURAL_MODELS[family], dict(getattr(curve, "parameters", {}))
    values.setdefault("volume", values.get("volume_per_dose"))
    with np.errstate(all="ignore"):
        phi = model.join_parameters(*model.read_parameters(values))
    if not np.isfinite(phi).all():
        raise InputError("curve has no clearance: its rates must be positive and distinct")
    return family, phi


def resolve_auto_mean(mean: str | Curve, curve: Curve, design: Design) -> str | Curve:
    """Resolve ``"auto"`` to a mean that can fit ``curve``; return any other ``mean`` unchanged."""
    return (
        (get_curve_family(curve) or choose_flexible_mean(validate_design(design)))
        if is_auto_mean(mean)
        else mean
    )


def choose_flexible_mean(design: Design) -> str:
    """Return ``"saturated"`` if the subjects share their sampling times, or else ``"spline"``."""
    has_shared_times = np.unique(design.times).size <= max(5, min(30, design.n_observations / 3))
    return "saturated" if has_shared_times else "spline"


def make_mean(mean: str | Curve, design: Design) -> Mean:
    """Create a mean from a name or a known curve; raise ``InputError`` if it is not estimable."""
    return (
        KnownMean(design, mean)
        if callable(mean)
        else MEANS[validate_choice("mean", mean, MEANS)](design)
    )
