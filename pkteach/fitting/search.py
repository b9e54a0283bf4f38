"""Find each candidate's highest maximum: optimise from several starts, and keep the best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.differences import maximise_by_differences
from pkteach.fitting.parameters import NOISE_INDEX, SINGULAR_NOISE_BOUND
from pkteach.fitting.starts import TIE_TOLERANCE, Starts, find_grid_starts
from pkteach.fitting.surface import Surface
from pkteach.model.variances import is_nested

SIGNIFICANT_GAIN = 1e-5  # a gain in log-likelihood beyond what a converged search can have left


class Optimum(NamedTuple):
    """The best point found for each dataset."""

    x: Array  #: [coordinate, dataset]
    loglik: Array
    converged: Array
    unbounded: Array  #: whether the likelihood rose without limit from some start

    def take(self, dataset_indices: Array | slice) -> "Optimum":
        """Return the optima of the selected datasets."""
        return Optimum(*(optimum_field[..., dataset_indices] for optimum_field in self))


def search_optima(surface: Surface, candidates: Sequence[str]) -> dict[str, Optimum]:
    """Find every candidate's maximum for every dataset.

    Args:
        surface: the log-likelihood of a batch of datasets.
        candidates: their names.

    Returns:
        The optima by name. A candidate never scores below one that is nested in it.
    """
    coordinates = surface.coordinates
    base_point = surface.get_bounds("ode")[0][:, None]
    if coordinates.mean.search_grids:  # a nonlinear mean starts from its least-squares fit
        base_point = _optimise(surface, [_find_shape_starts(surface, "ode", base_point)])["ode"].x
    names = list(candidates)
    # Coordinates that pass through zero, and do not stop at it, get their exact zeros from the ODE.
    if "ode" not in names and any(
        source_coordinate.lower < 0
        for variation_source in coordinates.sources
        for source_coordinate in variation_source.coordinates
    ):
        names.append("ode")
    grid_axes_by_candidate = {
        candidate_name: dict(enumerate(coordinates.build_grid_axes(candidate_name)))
        for candidate_name in names
    }
    optima_by_candidate = _optimise(
        surface,
        [
            find_grid_starts(
                surface, candidate_name, base_point, grid_axes_by_candidate[candidate_name]
            )
            for candidate_name in names
        ],
    )
    is_small_single_dataset = surface.likelihood.n_datasets == 1 and surface.likelihood.df < 1000
    if coordinates.mean.search_grids and (coordinates.is_small or is_small_single_dataset):
        optima_by_candidate = _restart_from_shape_grid(surface, optima_by_candidate)
    for candidate in sorted(
        candidates,
        key=lambda candidate_name: sum(
            is_nested(other_candidate, candidate_name) for other_candidate in names
        ),
    ):
        for nested_candidate in (
            candidate_name for candidate_name in names if is_nested(candidate_name, candidate)
        ):
            optima_by_candidate[candidate] = _restart_from_nested(
                surface,
                candidate,
                optima_by_candidate[candidate],
                optima_by_candidate[nested_candidate],
            )
            optima_by_candidate[candidate] = _select_higher_optimum(
                optima_by_candidate[candidate], optima_by_candidate[nested_candidate]
            )
    return {candidate_name: optima_by_candidate[candidate_name] for candidate_name in candidates}


def _find_shape_starts(surface: Surface, candidate: str, origin: Array) -> Starts:
    """Find starts on a grid of the mean's φ, with the variances fixed at those of ``origin``."""
    shape_grid_axes = (shape_grid[1:-1] for shape_grid in surface.coordinates.mean.search_grids)
    return find_grid_starts(
        surface,
        candidate,
        origin,
        dict(enumerate(shape_grid_axes, start=surface.coordinates.n_variances)),
    )


def _restart_from_shape_grid(
    surface: Surface, optima_by_candidate: dict[str, Optimum]
) -> dict[str, Optimum]:
    """Search φ again: in a small study, another curve may be best under correlated residuals."""
    restarted_optima = _optimise(
        surface,
        [
            _find_shape_starts(surface, restarted_candidate, optimum.x)
            for restarted_candidate, optimum in optima_by_candidate.items()
        ],
    )
    return {
        candidate_name: _select_higher_optimum(
            optima_by_candidate[candidate_name], restarted_optima[candidate_name]
        )
        for candidate_name in optima_by_candidate
    }


def _restart_from_nested(
    surface: Surface, candidate: str, optimum: Optimum, nested_optimum: Optimum
) -> Optimum:
    """Restart from a nested candidate's optimum where it is higher: a maximum was missed."""
    missed_indices = np.flatnonzero(
        nested_optimum.converged & (nested_optimum.loglik > optimum.loglik + SIGNIFICANT_GAIN)
    )
    if not missed_indices.size:
        return optimum
    restarted_optimum = _optimise(
        surface, [Starts(candidate, nested_optimum.x[:, missed_indices], missed_indices)]
    )[candidate]
    merged_optimum = Optimum(*(optimum_field.copy() for optimum_field in optimum))
    for merged_field, optimum_field in zip(
        merged_optimum,
        _select_higher_optimum(optimum.take(missed_indices), restarted_optimum),
        strict=True,
    ):
        merged_field[..., missed_indices] = optimum_field
    return merged_optimum


def _optimise(surface: Surface, batches: list[Starts]) -> dict[str, Optimum]:
    """Optimise from all the starts, and keep each candidate's best for each dataset."""
    start_counts = [starts.dataset.size for starts in batches]
    bounds_per_candidate = [surface.get_bounds(starts.candidate) for starts in batches]
    # One batch is quicker than several, unless it is large and makes some candidates waste points
    # on coordinates that they fix.
    free_coordinate_masks = {
        tuple(lower_bounds < upper_bounds)
        for lower_bounds, upper_bounds in bounds_per_candidate
        if (lower_bounds < upper_bounds).any()
    }
    if len(free_coordinate_masks) > 1 and sum(start_counts) * surface.likelihood.n_rows > 3000:
        return {
            k: optimum for starts in batches for k, optimum in _optimise(surface, [starts]).items()
        }
    start_dataset_indices = np.concatenate([starts.dataset for starts in batches])
    lower_bounds, upper_bounds = np.repeat(
        np.stack(bounds_per_candidate, axis=-1), start_counts, axis=-1
    )
    end_coordinates, converged = maximise_by_differences(
        lambda search_points, problem_indices: surface(
            search_points, start_dataset_indices[problem_indices]
        ),
        np.concatenate([starts.x for starts in batches], axis=1),
        lower_bounds,
        upper_bounds,
        surface.likelihood.df,
    )
    end_coordinates, loglik = surface.complete_solution(end_coordinates, start_dataset_indices)
    unbounded = _is_unbounded(surface, end_coordinates, start_dataset_indices, loglik)
    endpoints = Optimum(
        end_coordinates, loglik, converged & ~unbounded & np.isfinite(loglik), unbounded
    )
    return {
        starts.candidate: _select_best_per_dataset(
            endpoints.take(slice(slice_end - start_count, slice_end)), starts.dataset
        )
        for starts, start_count, slice_end in zip(
            batches, start_counts, np.cumsum(start_counts), strict=True
        )
    }


def _is_unbounded(
    surface: Surface, end_coordinates: Array, start_dataset_indices: Array, loglik: Array
) -> Array:
    """Return whether a search ended where the likelihood diverges as a variance vanishes."""
    unbounded = surface.coordinates.is_infinite(end_coordinates)
    zero_r2_search_indices = np.flatnonzero(
        surface.coordinates.is_singular & (end_coordinates[NOISE_INDEX] < 2 * SINGULAR_NOISE_BOUND)
    )
    if zero_r2_search_indices.size:
        larger_r2_point = end_coordinates[:, None, zero_r2_search_indices]
        larger_r2_point[NOISE_INDEX] *= 10
        # Each sample whose variance vanishes gains ½ log 10 for a tenfold fall in r².
        unbounded[zero_r2_search_indices] |= (
            loglik[zero_r2_search_indices]
            - surface(larger_r2_point, start_dataset_indices[zero_r2_search_indices])[0]
            > 0.5
        )
    return unbounded


def _select_best_per_dataset(endpoints: Optimum, start_dataset_indices: Array) -> Optimum:
    """Select each dataset's highest endpoint, excluding unbounded ones if there is another."""
    first_endpoint_indices = np.flatnonzero(np.diff(start_dataset_indices, prepend=-1))
    if first_endpoint_indices.size == start_dataset_indices.size:
        return endpoints
    ranking_loglik = np.fmax(endpoints.loglik, -np.inf) + SIGNIFICANT_GAIN * endpoints.converged
    best_endpoint_indices = np.lexsort(
        (-ranking_loglik, endpoints.unbounded, start_dataset_indices)
    )[first_endpoint_indices]
    return endpoints.take(best_endpoint_indices)._replace(
        unbounded=np.logical_or.reduceat(endpoints.unbounded, first_endpoint_indices)
    )


def _select_higher_optimum(current_optimum: Optimum, new: Optimum) -> Optimum:
    """Select the higher maximum. ``new`` wins a near tie, so nested candidates tie exactly."""
    prefers_challenger = new.converged & ~(
        current_optimum.loglik
        > new.loglik + np.where(current_optimum.converged, TIE_TOLERANCE, SIGNIFICANT_GAIN)
    )
    selected_coordinates, loglik, converged = (
        np.where(prefers_challenger, challenger_field, current_field)
        for current_field, challenger_field in zip(current_optimum[:3], new[:3], strict=True)
    )
    return Optimum(
        selected_coordinates, loglik, converged, current_optimum.unbounded | new.unbounded
    )
