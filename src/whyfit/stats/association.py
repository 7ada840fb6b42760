"""One-way ANOVA of a numeric variable on a categorical or binned variable."""

from typing import NamedTuple

import numpy as np

from whyfit.arrays import FloatArray, IndexArray

DEFAULT_BIN_COUNT = 16  # resolves a tail of a few percent, yet leaves enough rows in each bin


class ExplainedVariance(NamedTuple):
    fraction: float  # adjusted R² of a one-way ANOVA
    z_score: float


def compute_explained_variance(level_codes: IndexArray, values: FloatArray) -> ExplainedVariance:
    """Return the fraction of the variance of `values` that lies between levels, and its z-score.

    `values` has one column per output.
    """
    level_sizes = np.bincount(level_codes)
    level_count, row_count = np.count_nonzero(level_sizes), len(level_codes)
    centered = values - values.mean(axis=0)
    total_squares = float((centered**2).sum())
    if not total_squares or not 1 < level_count < row_count:
        return ExplainedVariance(0.0, 0.0)
    between_squares = sum(
        float((np.bincount(level_codes, output_column) ** 2 / np.maximum(level_sizes, 1)).sum())
        for output_column in centered.T
    )
    fraction = 1 - (1 - between_squares / total_squares) * (row_count - 1) / (row_count - level_count)
    return ExplainedVariance(
        fraction, fraction / np.sqrt(2 * (level_count - 1) / (row_count * (row_count - level_count)))
    )


def assign_quantile_bins(column: FloatArray, bin_count: int = DEFAULT_BIN_COUNT) -> IndexArray:
    """Return an equal-frequency bin code for each value of `column`.

    Equal values get the same code, and NaN gets the code `bin_count`.
    """
    is_missing = np.isnan(column)
    # Each edge is the last value of a bin. Searching these few is much faster than ranking the column.
    edges = (
        np.sort(column)[(np.arange(1, bin_count) * len(column) - 1) // bin_count] if len(column) else column
    )
    return np.where(is_missing, bin_count, edges.searchsorted(column)).astype(np.intp)
