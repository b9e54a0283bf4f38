"""Divide the points and datasets of a batch among passes of the recursion."""

from collections.abc import Iterator
from math import ceil

import numpy as np

from pkteach.array_types import Array
from pkteach.fitting.kalman import Block

TILE_SIZE = 160_000  # columns × samples × points × datasets per tile, to fit the processor's cache
MAX_POINTS_PER_PASS = 32  # bounds a tile's memory


def iter_tiles(
    block: Block, column_count: int, point_count: int, dataset_count: int
) -> Iterator[tuple[slice, slice]]:
    """Yield slices of the points and of the datasets, in tiles that fit the processor's cache."""
    pair_size = column_count * block.rows.size
    # On a long schedule a tile may be 50 times as large, so that each step has 2048 numbers.
    evaluations_per_tile = max(
        TILE_SIZE // pair_size, min(2048 // block.width, 50 * TILE_SIZE // pair_size), 1
    )
    # Divide the datasets evenly among the tiles.
    datasets_per_tile = ceil(dataset_count / ceil(dataset_count / evaluations_per_tile))
    points_per_tile = max(evaluations_per_tile // datasets_per_tile, 1)
    for first_point_index in range(0, point_count, points_per_tile):
        for first_dataset_index in range(0, dataset_count, datasets_per_tile):
            yield (
                slice(first_point_index, first_point_index + points_per_tile),
                slice(first_dataset_index, first_dataset_index + datasets_per_tile),
            )


class SharedPasses:
    """The distinct passes of the recursion that a set of points needs.

    Neighbouring points share one if they agree in all the ``parameters``, each [point, dataset].

    Attributes:
        first_points: the first point of each pass.
    """

    def __init__(self, parameters: list[Array]) -> None:
        group_indices = np.arange(len(parameters[0]), dtype=float)[:, None] // MAX_POINTS_PER_PASS
        rows = np.ascontiguousarray(np.concatenate([group_indices, *parameters], axis=1))
        point_byte_keys = rows.view(f"V{rows[0].nbytes}").ravel()  # each point's values as one item
        self._sorted_points = point_byte_keys.argsort(kind="stable")
        point_byte_keys = point_byte_keys[self._sorted_points]
        is_first = np.concatenate([[True], point_byte_keys[1:] != point_byte_keys[:-1]])
        self.first_points, self._pass_indices = self._sorted_points[is_first], is_first.cumsum() - 1

    def get_point_indices(self, passes: slice) -> tuple[Array, Array]:
        """Return the indices of the points that use ``passes``, and each one's pass among them."""
        point_slice = slice(*self._pass_indices.searchsorted([passes.start, passes.stop]))
        return self._sorted_points[point_slice], self._pass_indices[point_slice] - passes.start
