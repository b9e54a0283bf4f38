"""Simulation by subject: a random effect, then a process path, then measurement errors."""

from typing import Protocol

import numpy as np

from pkteach.errors import InputError, check_not_class, validate_count
from pkteach.model.dataset import Dataset, Datasets, Draws
from pkteach.model.design import MAX_OBSERVATIONS, Design
from pkteach.model.kinetics import DEFAULT_CURVE, Curve, apply_curve_duration, evaluate_curve
from pkteach.model.variance_components import SimulationState
from pkteach.model.variances import Variances, select_sources

Seed = int | np.random.Generator | None


class Mechanism(Protocol):
    """A data-generating mechanism outside the candidates, such as those in ``rivals``."""

    @property
    def label(self) -> str:
        """Its name in a study's table."""

    def draw(
        self, design: Design, curve: Curve, replicates: int, rng: np.random.Generator
    ) -> Draws:
        """Simulate terms that broadcast to [replicate, sample]."""


Scenario = Variances | Mechanism


def make_generator(rng: Seed) -> np.random.Generator:
    """Create a generator from ``rng``, or raise ``InputError`` if it is not a valid seed."""
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise InputError(f"rng must be a whole number from 0 or a Generator, not {rng!r}") from None


def simulate(
    design: Design, truth: Scenario, *, curve: Curve = DEFAULT_CURVE, rng: Seed = None
) -> Dataset:
    """Simulate one dataset from Y = m(t) + b + σW(t) + ε.

    Args:
        design: the subjects' sampling times and doses.
        truth: the variances, or a rival mechanism.
        curve: m, as ``curve(t, dose)`` or ``curve(t)``, on the log scale.
        rng: a seed or a numpy Generator.

    Returns:
        A ``Dataset`` with subjects numbered from 1. Its ``draws`` has the four separate terms.

    Raises:
        InputError: if the curve has no finite value at a sampling time.

    Examples:
        >>> import pkteach as pk
        >>> data = pk.simulate(pk.Design([1, 2, 4], 10), pk.Variances(tau2=0.09, r2=0.04), rng=1)
        >>> data.y[:3].round(2)
        array([1.96, 1.87, 1.59])
        >>> data.draws.effect[:3].round(2)
        array([0.1, 0.1, 0.1])
    """
    design = apply_curve_duration(design, curve)
    draws = Draws(*(term[0] for term in draw(design, truth, 1, curve=curve, rng=rng)))
    y, censored = Datasets.from_true_values(draws.y, get_log_limit(truth))
    return Dataset(
        subject=design.subject + 1,
        time=design.time,
        y=y,
        dose=design.row_dose,
        duration=design.row_duration,
        route=design.route,
        censored=censored,
        draws=draws,
    )


def get_log_limit(truth: Scenario) -> float | None:
    """Return the log of a mechanism's limit of quantification, or ``None`` if it has none."""
    return getattr(truth, "log_limit", None)


def draw(
    design: Design,
    truth: Scenario,
    replicates: int,
    *,
    curve: Curve = DEFAULT_CURVE,
    rng: Seed = None,
) -> Draws:
    """Simulate many datasets at once, as arrays.

    Args:
        design: the subjects' sampling times and doses.
        truth: the variances, or a rival mechanism.
        replicates: the number of datasets. Together they may hold 100 million samples.
        curve: m, as ``curve(t, dose)`` or ``curve(t)``, on the log scale.
        rng: a seed or a numpy Generator.

    Returns:
        ``Draws``, in which each term, and their sum ``y``, is [replicate, sample]. The samples
        are in the order of ``design.time``.

    Raises:
        InputError: if there are too many replicates, or the curve has no finite value at a
            sampling time.

    Examples:
        >>> import pkteach as pk
        >>> y = pk.draw(pk.Design([1, 2, 4], 10), pk.Variances(sigma2=0.5), 20_000, rng=1).y
        >>> y.shape
        (20000, 30)
        >>> y[:, :3].var(axis=0).round(1)
        array([0.5, 1. , 2. ])
    """
    design = apply_curve_duration(design, curve)
    check_not_class("truth", truth)
    replicates = validate_count(
        "replicates", replicates, maximum=5 * MAX_OBSERVATIONS // design.n_observations
    )
    replicate_sample_shape, rng = (replicates, design.n_observations), make_generator(rng)
    if isinstance(truth, Variances):
        draws = _draw_sources(SimulationState(design, replicates, rng, {}), truth, curve)
    elif hasattr(truth, "draw"):
        draws = truth.draw(design, curve, replicates, rng)
    else:
        raise InputError(f"truth must be pk.Variances or a rival mechanism, but got {truth!r}")
    return Draws(*(np.broadcast_to(draw_term, replicate_sample_shape) for draw_term in draws))


def _draw_sources(simulation_state: SimulationState, truth: Variances, curve: Curve) -> Draws:
    terms_by_draws_field = {
        "mean": evaluate_curve(
            curve,
            simulation_state.design.time,
            simulation_state.design.row_dose,
            simulation_state.design.row_duration,
        )
    }
    for variation_source in select_sources(truth.nonzero):
        simulation_state.draws_by_source[variation_source.name] = source_draws = (
            variation_source.draw(vars(truth), simulation_state)
        )
        terms_by_draws_field[variation_source.draws_field] = (
            terms_by_draws_field[variation_source.draws_field] + source_draws
            if variation_source.draws_field in terms_by_draws_field
            else source_draws
        )
    return Draws(**terms_by_draws_field)
