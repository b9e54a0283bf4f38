"""Choose the structural model under which process noise is tested.

The search starts at the simplest model that the route allows. While the curve's shape is in doubt
or σ² is significant, it moves to the best neighbouring model that the data support.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from pkteach.errors import InputError
from pkteach.fitting.fitter import PopulationStart, make_fitter
from pkteach.fitting.population.lack_of_fit import LackOfFit, compute_lack_of_fit
from pkteach.fitting.population.parameters import STARTING_VARIANCE
from pkteach.fitting.population.result import PopulationFit
from pkteach.fitting.result import Fit
from pkteach.fitting.single_dataset import fit_candidates
from pkteach.inference.chi_square import chi2_tail, compute_mixture_tail
from pkteach.model.dataset import Dataset
from pkteach.model.inputs import BOLUS
from pkteach.model.structural import StructuralModel, list_route_models
from pkteach.model.variances import POPULATION_CANDIDATES
from pkteach.progress import Progress

SIGNIFICANCE_LEVEL = 0.05
#: Below this p-value for its shape, a curve is rejected and not merely in doubt.
MISFIT_LEVEL = 0.002
MIN_MISFIT_SHIFT = 0.02  # in log concentration; a large study can detect negligible misfit
MIN_ABSORPTION_RISE = 0.3  # in log concentration
MIN_UNABSORBED_FRACTION = 1e-3  # of the dose, for a sample to show absorption
#: How far from a nested model's estimates a larger model starts, when its usual start fails.
NESTED_START_FRACTION = 0.05


@dataclass(frozen=True)
class PopulationPair:
    """The two population models on one curve."""

    ode: PopulationFit
    sde: PopulationFit

    @property
    def statistic(self) -> float:
        """The likelihood ratio for σ² = 0."""
        return 2 * (self.sde.loglik - self.ode.loglik)

    @property
    def pvalue(self) -> float:
        """The p-value for σ² = 0."""
        return compute_mixture_tail(self.statistic)

    @property
    def is_significant(self) -> bool:
        """Whether σ² is significant."""
        return self.pvalue < SIGNIFICANCE_LEVEL

    @property
    def converged(self) -> bool:
        """Whether both fits reached a maximum."""
        return self.ode.converged and self.sde.converged

    def get_min_criterion(self, criterion: str) -> float:
        """Return the lower of the two models' ``"aic"`` or ``"bic_obs"``."""
        return float(min(getattr(self.ode, criterion), getattr(self.sde, criterion)))

    @cached_property
    def lack_of_fit(self) -> LackOfFit:
        """The score tests of the curve's shape."""
        return compute_lack_of_fit(self.sde.batch)

    @cached_property
    def misfit_pvalue(self) -> float:
        """The Bonferroni p-value of the two tests of shape; 1 if the misfit is negligible."""
        test = self.lack_of_fit
        if not test.largest_shift > MIN_MISFIT_SHIFT:
            return 1.0
        pvalues = chi2_tail(test.statistic, test.df), chi2_tail(test.saturation_statistic, 1)
        return min(2 * min(pvalues), 1.0)


def fit_population_pair(
    data: Dataset, mean: str, r2: float | None, start: PopulationStart | None = None
) -> PopulationPair:
    """Fit both population models on the curve that ``mean`` names."""
    fitter = replace(make_fitter(data.design, mean, POPULATION_CANDIDATES, "ml", r2), start=start)
    return PopulationPair(*cast(list[PopulationFit], fit_candidates(data, fitter).values()))


def select_curve(data: Dataset, r2: float | None) -> PopulationPair | None:
    """Return the fits on the simplest curve that fits, unless a larger one needs no process noise.

    If no curve fits, they are those on the closest. ``None`` means that none could be fitted.
    """
    models = list_route_models(data.design)
    if has_absorption_phase(data):  # a bolus is slow to fit to rising curves, and cannot win
        models.sort(key=lambda model: model.input is BOLUS and data.route != "iv")
    with Progress(label="Choosing the curve") as progress:
        pair = next(_iter_converged_pairs(data, models, r2), None)
        while pair and min(pair.misfit_pvalue, pair.pvalue) < SIGNIFICANCE_LEVEL:
            neighbours = [model for model in models if _is_neighbour(model, pair.ode.model)]
            models = [model for model in models if model not in (*neighbours, pair.ode.model)]
            screening_fits = []
            for model in neighbours:
                with suppress(InputError):  # too few times or samples, or a sample at t = 0
                    screening_fits.append(_fit_approximately(model, pair.ode))
                progress.advance()
            if (larger_pair := _find_replacement(pair, screening_fits)) is None:
                break
            pair = larger_pair
    return pair


def has_absorption_phase(data: Dataset) -> bool:
    """Return whether most subjects clearly rise from their first sample, which a bolus cannot.

    A few low early samples do not count: they may have been taken before a bolus had mixed.
    """
    design = data.design
    for offset in range(1, min(int(np.median(design.counts)), 6)):
        first_rows = design.first_sample_indices[design.counts > offset]
        rises = data.y[first_rows + offset] - data.y[first_rows]
        if np.median(rises) > max(MIN_ABSORPTION_RISE, 3 * rises.std() / np.sqrt(rises.size)):
            return True
    return False


def _iter_converged_pairs(
    data: Dataset, models: Sequence[StructuralModel], r2: float | None
) -> Iterator[PopulationPair]:
    for model in models:
        try:
            pair = fit_population_pair(data, model.name, r2)
        except InputError:  # too few times or samples, or an oral curve and a sample at t = 0
            continue
        if pair.converged:
            yield pair
        elif pair.sde.unbounded:  # the same holds for every curve
            return


def _is_neighbour(model: StructuralModel, current: StructuralModel) -> bool:
    """Return whether ``model`` extends ``current`` by one step, or is its alternative input."""
    is_sibling = model.disposition is current.disposition and model.input is not current.input
    shares_parent = model.input.nested is not None and model.input.nested is current.input.nested
    return current in model.nested_models or (is_sibling and shares_parent)


def _fit_approximately(model: StructuralModel, current: PopulationFit) -> PopulationFit:
    """Fit ``pop_ode`` coarsely; again from ``current``, if nested, where that fits no worse."""
    data = current.data
    fitter = make_fitter(data.design, model.name, ["pop_ode"], "ml", current.fitter.r2)
    fitter = replace(fitter, is_approximate=True)
    fits: list[Fit] = []
    with suppress(InputError):
        fits += fit_candidates(data, fitter).values()
    if fits and (fits[0].loglik > current.loglik - 1 or current.model not in model.nested_models):
        return cast(PopulationFit, fits[0])
    if current.model not in model.nested_models:
        raise InputError(f"the {model.name} curve cannot be fitted to these subjects")
    mu = model.extend_nested(current.model, current.start.mu, NESTED_START_FRACTION)
    start = PopulationStart(mu, np.full_like(mu, STARTING_VARIANCE), current.start.noise)
    fits += fit_candidates(data, replace(fitter, start=start)).values()
    return cast(PopulationFit, max(fits, key=lambda fit: fit.loglik))


def _find_replacement(
    pair: PopulationPair, screening_fits: list[PopulationFit]
) -> PopulationPair | None:
    """Return the full fits of the best screened curve that should replace ``pair``, if any."""
    has_significant_misfit = pair.misfit_pvalue < SIGNIFICANCE_LEVEL
    for fit in sorted(screening_fits, key=lambda fit: fit.aic):
        if fit.aic > pair.ode.aic:
            break
        # Two compartments with slow absorption can mimic the concave curve of saturation.
        adds_compartment = fit.model.disposition is not pair.ode.model.disposition
        if adds_compartment and has_significant_misfit and not _has_distribution_phase(fit):
            continue
        if pair.ode.model.input is BOLUS and _is_absorption_seen_once(fit):
            continue
        with suppress(InputError):
            larger_pair = fit_population_pair(fit.data, fit.mean, fit.fitter.r2, fit.start)
            if larger_pair.converged and _should_replace_curve(larger_pair, pair):
                return larger_pair
    return None


def _has_distribution_phase(fit: PopulationFit) -> bool:
    """Return whether the typical log curve falls faster at some time than at the last sample."""
    times = np.geomspace(0.002, 1, 100) * fit.data.time.max()
    slopes = np.diff(fit.curve(times, dose=1.0)) / np.diff(times)
    return bool(slopes.min() < slopes[-1] - 0.02 * abs(slopes[-1]))


def _is_absorption_seen_once(fit: PopulationFit) -> bool:
    """Return whether ka is so fast that one subject at most shows it, as an outlier would."""
    design = fit.data.design
    second_earliest_time = np.sort(design.time[design.first_sample_indices])[1]
    unabsorbed_fraction = np.exp(-fit.curve.parameters.get("ka", 0) * second_earliest_time)
    return bool(unabsorbed_fraction < MIN_UNABSORBED_FRACTION and design.route is None)


def _should_replace_curve(larger: PopulationPair, simpler: PopulationPair) -> bool:
    """Return whether the test should use the larger curve instead of the simpler one.

    A larger curve can absorb real process noise, so it needs a lower BIC. A lower AIC is enough if
    the simpler curve is rejected, or if σ² is significant only under the simpler curve.
    """
    explains_noise = simpler.is_significant and not larger.is_significant
    criterion = "aic" if explains_noise or simpler.misfit_pvalue < MISFIT_LEVEL else "bic_obs"
    return larger.get_min_criterion(criterion) < simpler.get_min_criterion(criterion)
