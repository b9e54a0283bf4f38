"""Small symmetric systems, thousands at once.

The matrix axes come first and the batch last. For a handful of unknowns this is many times
faster than ``numpy.linalg``, which takes a batch one matrix at a time.
"""

from typing import cast

import numpy as np

from pkteach.array_types import Array


def compute_triangular_factor(a: Array) -> Array:
    """Compute R with RᵀR = AᵀA, by QR decomposition of each A[row, column, matrix].

    Forming AᵀA itself would lose half the digits. ``a`` is overwritten, or is returned as it is if
    it has no more rows than columns.
    """
    row_count, column_count, matrix_count = a.shape
    if row_count <= column_count:
        return a
    if matrix_count < 4 * column_count:
        return np.asarray(np.linalg.qr(a.transpose(2, 0, 1), mode="r")).transpose(1, 2, 0)
    triangular_factor = np.zeros((column_count, column_count, matrix_count))
    for pivot_column in range(column_count):  # the modified Gram–Schmidt method
        column_dot_products = np.einsum("nm,nkm->km", a[:, pivot_column], a[:, pivot_column:])
        pivot_column_norm = np.sqrt(
            np.where(column_dot_products[0] == 0, np.inf, column_dot_products[0])
        )
        triangular_factor[pivot_column, pivot_column:] = column_dot_products / pivot_column_norm
        for later_column in range(pivot_column + 1, column_count):
            a[:, later_column] -= a[:, pivot_column] * (
                triangular_factor[pivot_column, later_column] / pivot_column_norm
            )
    return triangular_factor


def eliminate(matrix: Array, right_hand_side: Array, max_step: float | None = None) -> None:
    """Reduce a system to upper triangular form by Gaussian elimination, in place.

    Args:
        matrix: symmetric, as [row, column, ...]. The lower triangle is undefined afterwards.
        right_hand_side: the right-hand side, as [row, ...].
        max_step: if given, each pivot is made positive and large enough that no unknown's term of
            the solution exceeds this. A Newton step then ascends for any curvature.

    Examples:
        >>> matrix, vector = np.array([[2.0, 1.0], [1.0, 3.0]]), np.array([4.0, 7.0])
        >>> eliminate(matrix, vector)
        >>> back_substitute(matrix, vector)
        array([1., 2.])
    """
    unknown_count = len(matrix)
    for pivot_index in range(unknown_count):
        if max_step is not None:
            matrix[pivot_index, pivot_index] = np.maximum(
                np.abs(matrix[pivot_index, pivot_index]),
                np.abs(right_hand_side[pivot_index]) / max_step + 1e-12,
            )
        if pivot_index + 1 < unknown_count:
            row_multipliers = (
                matrix[pivot_index, pivot_index + 1 :] / matrix[pivot_index, pivot_index]
            )
            matrix[pivot_index + 1 :, pivot_index + 1 :] -= (
                row_multipliers[:, None] * matrix[pivot_index, pivot_index + 1 :]
            )
            right_hand_side[pivot_index + 1 :] -= row_multipliers * right_hand_side[pivot_index]


def get_diagonal(matrix: Array) -> Array:
    """Return the diagonal of matrix[row, column, ...], as [row, ...]."""
    return cast(Array, np.einsum("ii...->i...", matrix))


def back_substitute(upper_triangular_matrix: Array, right_hand_side: Array) -> Array:
    """Solve a system that ``eliminate`` has reduced."""
    solution = right_hand_side.copy()
    for pivot_index in reversed(range(len(upper_triangular_matrix))):
        solution[pivot_index] /= upper_triangular_matrix[pivot_index, pivot_index]
        if pivot_index:
            solution[:pivot_index] -= (
                upper_triangular_matrix[:pivot_index, pivot_index] * solution[pivot_index]
            )
    return solution


def select_batch(batched_array: Array, batch_indices: Array | slice) -> Array:
    """Return ``array[..., indices]``, keeping the batch axis last in memory for speed."""
    return (
        batched_array[..., batch_indices]
        if isinstance(batch_indices, slice)
        else batched_array.take(batch_indices, axis=-1)
    )


def multiply_matrices(left: Array, right: Array) -> Array:
    """Return the matrix product of each pair in the batch."""
    return cast(Array, np.einsum("ij...,jk...->ik...", left, right))


def compute_cross_products(left: Array, right: Array) -> Array:
    """Return ``left`` times the transpose of ``right``. Their rows may be long."""
    if len(left) > 3 and left.shape[1] > 100:  # then BLAS is several times as fast
        return cast(Array, np.matmul(left, right, axes=[(0, 1), (1, 0), (0, 1)]))
    return cast(Array, np.einsum("ij...,kj...->ik...", left, right))


def multiply_vector(matrix: Array, vector: Array) -> Array:
    """Return the product of each matrix and vector in the batch."""
    return cast(Array, np.einsum("ij...,j...->i...", matrix, vector))


def invert(matrix: Array) -> tuple[Array, Array]:
    """Return a general matrix's inverse and determinant, by Gauss–Jordan elimination."""
    inverse, determinant = matrix.copy(), np.ones(matrix.shape[2:])
    for pivot_index in range(len(matrix)):
        pivot_column = inverse[:, pivot_index].copy()
        determinant *= pivot_column[pivot_index]
        inverse[:, pivot_index] = 0
        inverse[pivot_index, pivot_index] = 1
        scaled_pivot_row = inverse[pivot_index] / pivot_column[pivot_index]
        inverse -= pivot_column[:, None] * scaled_pivot_row
        inverse[pivot_index] = scaled_pivot_row
    return inverse, determinant
