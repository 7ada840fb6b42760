"""Screens for whether the target, the loss or a feature's slope varies along an order of the rows."""

import numpy as np
import pandas as pd
from scipy.stats import chi2, rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.data.columns import select_numeric_columns
from whyfit.data.dataset import Dataset
from whyfit.data.id_columns import rank_target
from whyfit.data.subsets import sample_rows
from whyfit.stats.association import ExplainedVariance, compute_explained_variance

# The fraction of variance that time bins must explain to justify a refit, and its z-score.
MIN_EXPLAINED_VARIANCE, MIN_Z_SCORE = 0.01, 3.5
COARSE_BIN_COUNT, ROWS_PER_FINE_BIN = 12, 6  # the two resolutions at which time is binned
SLOPE_BIN_COUNT = 6
# The significance level of each slope's test, and of all of them together in a wide table.
SLOPE_SIGNIFICANCE_LEVEL, JOINT_SLOPE_SIGNIFICANCE_LEVEL = 5e-5, 2e-3
# On so many rows `MIN_EXPLAINED_VARIANCE` is significant among 100,000 slopes, so more rows add nothing.
MAX_SLOPE_ROWS = 5_000
COLUMNS_PER_CHUNK = 200  # bounds the memory of the ranks
MIN_BALANCED_CLASS_ROWS = 50  # that a class keeps when it is sampled down to the size of the rarest


def explain_by_time_bins(time_ranks: IndexArray, bin_count: int, values: FloatArray) -> ExplainedVariance:
    """Return the variance of `values` that `bin_count` equal-width bins of `time_ranks` explain."""
    return compute_explained_variance(_assign_bins(time_ranks, bin_count), values)


def has_varying_mean(time_ranks: IndexArray, values: FloatArray) -> bool:
    """Return whether the mean of `values` differs between coarse or between fine bins of `time_ranks`."""
    bin_counts = (COARSE_BIN_COUNT, max(len(time_ranks) // ROWS_PER_FINE_BIN, COARSE_BIN_COUNT))
    tests = (explain_by_time_bins(time_ranks, bin_count, values) for bin_count in bin_counts)
    return any(test.fraction > MIN_EXPLAINED_VARIANCE and test.z_score > MIN_Z_SCORE for test in tests)


def has_time_dependence(case: Case, time_ranks: IndexArray) -> bool:
    """Return whether the target, the held-out loss or a feature's slope varies along `time_ranks`."""
    dataset, held_out = case.dataset, case.held_out.select_distinct_rows()
    rows = np.flatnonzero(dataset.has_relevant_weight(np.arange(len(dataset))))
    # Concept drift may leave the mean target unchanged, and show only in the size of the errors.
    loss_ranks = rankdata(held_out.get_row_losses(case.surrogate.loss))[:, None]
    return has_varying_mean(time_ranks[held_out.rows], loss_ranks) or any(
        has_varying_mean(time_ranks[sample], rank_target(dataset, sample))
        or _has_varying_slope(dataset, sample_rows(sample, MAX_SLOPE_ROWS), time_ranks)
        for sample in (rows, *_balance_classes(dataset, rows))
    )


def _assign_bins(time_ranks: IndexArray, bin_count: int) -> IndexArray:
    """Return the index of the equal-width bin of each of `time_ranks`."""
    return np.asarray(time_ranks * bin_count // (time_ranks.max() + 1))


def _balance_classes(dataset: Dataset, rows: IndexArray) -> list[IndexArray]:
    """Return a sample of `rows` with balanced classes, in a list that is empty if no class is rare.

    Among all rows, a rare class is too small a part of the target's variance for its drift to show.
    """
    if dataset.task == "regression":
        return []
    rows_by_class = [rows[dataset.y[rows] == code] for code in np.unique(dataset.y[rows])]
    max_rows = max(min(map(len, rows_by_class)), MIN_BALANCED_CLASS_ROWS)
    sample = np.concatenate([sample_rows(class_rows, max_rows) for class_rows in rows_by_class])
    return [sample] if len(sample) < len(rows) / 5 else []


def _has_varying_slope(dataset: Dataset, rows: IndexArray, time_ranks: IndexArray) -> bool:
    """Return whether the slope of the target on some numeric column differs between time bins of `rows`."""
    table, target = pd.DataFrame() if dataset.table is None else dataset.table, rank_target(dataset, rows)
    bins = np.unique(_assign_bins(time_ranks[rows], SLOPE_BIN_COUNT), return_inverse=True)[1]
    if not bins.any() or table.empty:
        return False
    level = min(SLOPE_SIGNIFICANCE_LEVEL, JOINT_SLOPE_SIGNIFICANCE_LEVEL / table.shape[1] / target.shape[1])
    # Under the null hypothesis, the row count times the explained fraction has a χ² distribution.
    min_fraction = max(chi2.isf(level, bins.max()), MIN_EXPLAINED_VARIANCE * len(rows) + bins.max()) / len(
        rows
    )
    chunks = (
        select_numeric_columns(table.iloc[:, start : start + COLUMNS_PER_CHUNK].take(rows))
        for start in range(0, table.shape[1], COLUMNS_PER_CHUNK)
    )
    return any(
        (_explain_products(_center_ranks(chunk), target - target.mean(axis=0), bins) > min_fraction).any()
        for chunk in chunks
    )


def _center_ranks(columns: pd.DataFrame) -> FloatArray:
    """Return the percentile ranks of `columns` minus one half, which is also what a missing value gets."""
    return np.asarray(columns.rank(pct=True).fillna(0.5).to_numpy(float) - 0.5)


def _explain_products(features: FloatArray, target: FloatArray, bins: IndexArray) -> FloatArray:
    """Return the variance fraction between `bins` of each product of a feature and a target column."""
    correction = (features.T @ target) ** 2 / len(bins)
    masks = (bins == index for index in range(bins.max() + 1))
    between = sum((features[mask].T @ target[mask]) ** 2 / mask.sum() for mask in masks) - correction
    total = (features**2).T @ target**2 - correction
    return np.asarray(np.divide(between, total, out=np.zeros_like(total), where=total > 1e-9 * correction))
