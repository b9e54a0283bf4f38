"""Starting points for the optimiser: the local maxima of a coarse grid."""

from collections.abc import Mapping
from math import prod
from typing import NamedTuple, cast

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.parameters import NOISE_INDEX
from pkteach.fitting.surface import Surface

TIE_TOLERANCE = 1e-7  # log-likelihoods that differ by less than this are those of one maximum
MAX_LOGLIK_DEFICIT = 25  # a grid point this far below the best one is not used as a start


class Starts(NamedTuple):
    """Points to start from for one candidate."""

    candidate: str
    x: Array  #: [coordinate, start]
    dataset: Array  #: the dataset of each start, in order; every dataset has one at least


def find_grid_starts(
    surface: Surface, candidate: str, base_point: Array, grid_by_coordinate: Mapping[int, Array]
) -> Starts:
    """Evaluate a grid, and keep its most promising points for each dataset.

    Args:
        surface: the log-likelihood.
        candidate: its name. A coordinate that it fixes is left out of the grid.
        base_point: the other coordinates, as [coordinate, dataset] or [coordinate, 1].
        grid_by_coordinate: the grid's values of each coordinate, by its index.

    Returns:
        The starts.
    """
    dataset_indices = np.arange(surface.likelihood.n_datasets)
    lower_bounds, upper_bounds = surface.get_bounds(candidate)
    base_point = base_point.clip(lower_bounds[:, None], upper_bounds[:, None])
    grid_by_coordinate = {
        coordinate_index: axis
        for coordinate_index, axis in grid_by_coordinate.items()
        if lower_bounds[coordinate_index] < upper_bounds[coordinate_index]
    }
    if not grid_by_coordinate:
        return Starts(
            candidate,
            np.broadcast_to(base_point, (len(base_point), dataset_indices.size)),
            dataset_indices,
        )
    grid_shape = tuple(axis.size for axis in grid_by_coordinate.values())
    grid_points = np.repeat(base_point[:, None], prod(grid_shape), axis=1)
    for (coordinate_index, axis), axis_indices in zip(
        grid_by_coordinate.items(), np.indices(grid_shape), strict=True
    ):
        grid_points[coordinate_index] = axis[axis_indices.reshape(-1, 1)]
    grid_logliks = np.fmax(surface(grid_points, dataset_indices), -np.inf).reshape(*grid_shape, -1)
    start_point_indices, start_dataset_indices = _find_local_maxima(
        grid_logliks, max_count=16 if dataset_indices.size == 1 else 4
    )
    if dataset_indices.size == 1 and surface.coordinates.is_multimodal:
        ridge_axes = [
            grid_dimension
            for grid_dimension, coordinate_index in enumerate(grid_by_coordinate)
            if coordinate_index == NOISE_INDEX or surface.coordinates.is_small
        ]
        start_point_indices = np.unique(
            np.concatenate(
                [
                    start_point_indices,
                    *(_find_ridge_points(grid_logliks, axis) for axis in ridge_axes),
                ]
            )
        )
        start_dataset_indices = np.zeros_like(start_point_indices)
    return Starts(
        candidate,
        grid_points[:, start_point_indices, start_dataset_indices % grid_points.shape[2]],
        start_dataset_indices,
    )


def _find_local_maxima(grid_logliks: Array, max_count: int) -> tuple[Array, Array]:
    """Find the ``max_count`` highest local maxima of the grid for each dataset (the last axis)."""
    neighbourhood_maxima = grid_logliks.copy()
    for grid_dimension in range(grid_logliks.ndim - 1):
        maxima_along_axis = neighbourhood_maxima.swapaxes(0, grid_dimension)
        pair_maxima = np.maximum(maxima_along_axis[1:], maxima_along_axis[:-1])
        maxima_along_axis[:-1] = pair_maxima
        np.maximum(maxima_along_axis[1:], pair_maxima, out=maxima_along_axis[1:])
    grid_logliks = grid_logliks.reshape(-1, grid_logliks.shape[-1])
    maximum_point_indices, dataset = np.nonzero(
        grid_logliks == neighbourhood_maxima.reshape(grid_logliks.shape)
    )
    loglik_sort_order = np.lexsort((-grid_logliks[maximum_point_indices, dataset], dataset))
    maximum_point_indices, dataset = (
        maximum_point_indices[loglik_sort_order],
        dataset[loglik_sort_order],
    )
    # A plateau is one maximum, however many grid points it covers.
    is_distinct = np.r_[
        True,
        (np.diff(dataset) > 0)
        | (np.diff(grid_logliks[maximum_point_indices, dataset]) < -TIE_TOLERANCE),
    ]
    maximum_point_indices, dataset = maximum_point_indices[is_distinct], dataset[is_distinct]
    is_kept = np.r_[np.ones(max_count, dtype=bool), dataset[max_count:] > dataset[:-max_count]][
        : maximum_point_indices.size
    ]
    return maximum_point_indices[is_kept], dataset[is_kept]


def _find_ridge_points(grid_logliks: Array, grid_dimension: int) -> Array:
    """Find one dataset's best grid point at each plausible value along ``grid_dimension``.

    Occasionally two maxima on a ridge appear as one on the grid. That is too rare to affect a
    study's frequencies, but a single fit is cheap enough to start from every point of the ridge.
    """
    point_indices = (
        np.arange(grid_logliks.size).reshape(grid_logliks.shape).swapaxes(0, grid_dimension)
    )
    points_per_axis_value = point_indices.reshape(len(point_indices), -1)
    best_point_indices = points_per_axis_value[
        np.arange(len(points_per_axis_value)),
        grid_logliks.flat[points_per_axis_value].argmax(axis=1),
    ]
    return cast(
        Array,
        best_point_indices[
            grid_logliks.flat[best_point_indices] > grid_logliks.max() - MAX_LOGLIK_DEFICIT
        ],
    )
