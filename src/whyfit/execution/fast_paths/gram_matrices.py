"""The weighted Gram matrices of many subsets of one matrix's rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from whyfit.arrays import FloatArray, IndexArray

BLOCK_ROWS = 1_000  # processed at once, so that they stay in the CPU cache
# Computing every row's outer product once is faster only for many resamples of few columns.
MIN_RESAMPLES_FOR_OUTER_PRODUCTS, MAX_COLUMNS_FOR_OUTER_PRODUCTS = 16, 70
# A Gram matrix, and for each column the total magnitude of the terms that were added or subtracted.
GramMatrix = tuple[FloatArray, FloatArray]


def compute_gram_matrices(
    X: FloatArray, weights: FloatArray | None, row_sets: Sequence[IndexArray]
) -> Iterator[GramMatrix]:
    """Return an iterator over the weighted Gram matrix of `X[rows]`, for each `rows` in `row_sets`."""
    if (
        len(row_sets) >= MIN_RESAMPLES_FOR_OUTER_PRODUCTS
        and X.shape[1] <= MAX_COLUMNS_FOR_OUTER_PRODUCTS
        and np.bincount(row_sets[0]).max() > 1
    ):
        return _compute_from_outer_products(X, weights, row_sets)
    return _compute_incrementally(X, weights, row_sets)


def _compute_incrementally(
    X: FloatArray, weights: FloatArray | None, row_sets: Sequence[IndexArray]
) -> Iterator[GramMatrix]:
    """Yield each Gram matrix as an update of the previous set's, of the full matrix's, or of zero.

    A nested set is the previous one plus a few rows, and a fold's training set is all rows minus a few.
    """

    def update_gram(sums: FloatArray, magnitudes: FloatArray, count_changes: IndexArray) -> GramMatrix:
        for sign in (1, -1):
            changed_rows = np.flatnonzero(count_changes > 0 if sign > 0 else count_changes < 0)
            for start in range(0, len(changed_rows), BLOCK_ROWS):
                rows = changed_rows[start : start + BLOCK_ROWS]
                block, repeats = X.take(rows, axis=0), sign * count_changes[rows]
                if weights is not None or repeats.max() > 1:
                    block *= np.sqrt(repeats if weights is None else repeats * weights[rows])[:, None]
                products = block.T @ block
                sums, magnitudes = sums + sign * products, magnitudes + products.diagonal()
        return sums, magnitudes

    row_count, column_count = X.shape
    zero_gram = gram = np.zeros((column_count, column_count)), np.zeros(column_count)
    full_gram, previous_counts = None, np.zeros(row_count, dtype=np.intp)
    for rows in row_sets:
        counts = np.bincount(rows, minlength=row_count)
        update_cost, direct_cost = np.count_nonzero(counts != previous_counts), np.count_nonzero(counts)
        if 2 * np.count_nonzero(counts != 1) < min(update_cost * (2 if full_gram else 1), direct_cost):
            full_gram = full_gram or update_gram(*zero_gram, np.ones(row_count, dtype=np.intp))
            gram = update_gram(*full_gram, counts - 1)
        elif update_cost < direct_cost:
            gram = update_gram(*gram, counts - previous_counts)
        else:
            gram = update_gram(*zero_gram, counts)
        previous_counts = counts
        yield gram


def _compute_from_outer_products(
    X: FloatArray, weights: FloatArray | None, row_sets: Sequence[IndexArray]
) -> Iterator[GramMatrix]:
    """Return all Gram matrices as one product of the sets' row counts with the rows' outer products.

    Bootstrap samples differ too much for incremental updates, but a row's outer product is the same in all.
    """
    column_count, block_size = X.shape[1], BLOCK_ROWS // 4
    left, right = np.triu_indices(column_count)
    counts = np.array([np.bincount(rows, minlength=len(X)) for rows in row_sets], dtype=np.int32)
    used_rows, diagonal_offsets = np.flatnonzero(counts.any(axis=0)), np.flatnonzero(left == right)
    triangles, buffer = np.zeros((len(row_sets), len(left))), np.empty((len(left), block_size))
    for rows in np.split(used_rows, range(block_size, len(used_rows), block_size)):
        block, products = np.ascontiguousarray(X[rows].T), buffer[:, : len(rows)]
        for column, offset in enumerate(diagonal_offsets):
            np.multiply(block[column], block[column:], out=products[offset : offset + column_count - column])
        triangles += (counts[:, rows] * (1.0 if weights is None else weights[rows])) @ products.T
    grams = np.empty((len(row_sets), column_count, column_count))
    grams[:, left, right] = grams[:, right, left] = triangles
    return ((gram, gram.diagonal()) for gram in grams)
