"""Estimators of the irreducible noise: the variance of a target around its conditional mean."""

import numpy as np
from scipy.spatial import KDTree
from scipy.special import chdtri

from whyfit.arrays import FloatArray, IndexArray
from whyfit.stats.estimate import Estimate

MIN_REPLICATE_DEGREES_OF_FREEDOM = 8
# Residuals of nearby rows share neighbors. benchmarks/intervals.py measures the resulting coverage.
NEIGHBOR_VARIANCE_INFLATION = 1.8
# A larger estimate from twice the neighbors indicates curvature of the mean, not noise.
MAX_WIDE_TO_NARROW_NOISE_RATIO = 1.3


def estimate_noise_from_replicates(
    replicate_codes: IndexArray, y: FloatArray, weights: FloatArray
) -> Estimate | None:
    """Return the pooled variance of `y` among rows with identical inputs, or None if too few exist.

    Such rows share a value of `replicate_codes`. `y` has one column per output.
    """
    group_sizes = np.bincount(replicate_codes)
    is_replicated = group_sizes > 1
    degrees_of_freedom = int((group_sizes[is_replicated] - 1).sum())
    if degrees_of_freedom < MIN_REPLICATE_DEGREES_OF_FREEDOM:
        return None
    means = (
        np.column_stack([np.bincount(replicate_codes, column) for column in y.T])
        / np.maximum(group_sizes, 1)[:, None]
    )
    row_mask = is_replicated[replicate_codes]
    row_group_sizes = group_sizes[replicate_codes[row_mask]]
    squares = (
        ((y - means[replicate_codes])[row_mask] ** 2).sum(axis=1) * row_group_sizes / (row_group_sizes - 1)
    )
    return _estimate_variance(squares, weights[row_mask], len(squares) / degrees_of_freedom)


def estimate_noise_from_neighbors(x: FloatArray, y: FloatArray, weights: FloatArray) -> Estimate | None:
    """Return the noise variance from each row's residual to a plane through its nearest neighbors.

    The result is None if the conditional mean is too curved for a local linear fit.
    """
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    neighbor_count = 2 * x.shape[1] + 2
    neighbors = KDTree(x).query(x, 2 * neighbor_count + 1)[1]
    # Among identical inputs, a row need not be the first of its neighbors.
    self_last_order = np.argsort(neighbors == np.arange(len(x))[:, None], axis=1, kind="stable")
    neighbors = np.take_along_axis(neighbors, self_last_order, axis=1)
    narrow, wide = (
        _estimate_variance(
            _compute_local_linear_squares(x, y, neighbors[:, :k]), weights, NEIGHBOR_VARIANCE_INFLATION
        )
        for k in (neighbor_count, 2 * neighbor_count)
    )
    if narrow is None or wide is None or wide.value > MAX_WIDE_TO_NARROW_NOISE_RATIO * narrow.value:
        return None
    return Estimate(narrow.value, max(narrow.low - max(wide.value - narrow.value, 0), 0), narrow.high)


def _compute_local_linear_squares(x: FloatArray, y: FloatArray, neighbors: IndexArray) -> FloatArray:
    """Return the squared residuals of local linear fits, scaled so that each estimates the noise variance."""
    offsets = x[neighbors] - x[:, None]
    centroids = offsets.mean(axis=1, keepdims=True)
    neighbor_weights = (
        1 / neighbors.shape[1] - (centroids @ np.linalg.pinv(offsets - centroids, rcond=1e-8))[:, 0]
    )
    residuals = y - np.einsum("nk,nkc->nc", neighbor_weights, y[neighbors])
    return np.asarray((residuals**2).sum(axis=1) / (1 + (neighbor_weights**2).sum(axis=1)))


def _estimate_variance(
    squares: FloatArray, weights: FloatArray, variance_inflation: float
) -> Estimate | None:
    """Return the mean of `squares` with a chi-square interval that is widened for heavy tails.

    The result is None if every weighted square is zero.
    """
    if not (weights * squares).any():
        return None
    normalized_weights = weights / weights.sum()
    mean = float(normalized_weights @ squares)
    relative_variance = max(
        float(normalized_weights @ (squares / mean - 1) ** 2), 2 / (1 + len(squares) / 100)
    )
    degrees_of_freedom = 2 / (
        relative_variance * variance_inflation * float(normalized_weights @ normalized_weights)
    )
    return Estimate(
        mean,
        *(mean * degrees_of_freedom / float(chdtri(degrees_of_freedom, tail)) for tail in (0.025, 0.975)),
    )
