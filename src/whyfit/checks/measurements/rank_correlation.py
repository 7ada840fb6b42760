"""Whether predictions order the rows as their targets do, whatever their scale and calibration."""

import numpy as np
from scipy.stats import rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.metrics.base import MIN_UNPOOLED_FOLD_ROWS
from whyfit.metrics.predictions import Predictions
from whyfit.stats.intervals import MIN_UNITS_WITHOUT_ROW_FLOOR


def compute_rank_correlation_z(held_out: Predictions) -> float:
    """Return the cluster-robust z-score of the within-fold rank correlation of predictions and target."""
    dataset, weights, folds = held_out.dataset, held_out.weights, held_out.folds
    if dataset.task == "regression":
        y_true, y_score = rankdata(held_out.y_true)[:, None], held_out.said.value[:, None]
    else:
        y_true = dataset.get_target_matrix(held_out.rows)
        y_score = held_out.said.get_ranking_scores(len(dataset.classes))[:, dataset.scored_classes]
    # Each fold's model has its own intercept, which is negatively correlated with that fold's targets.
    strata = folds if np.bincount(folds).max() >= MIN_UNPOOLED_FOLD_ROWS else np.zeros_like(folds)
    units, clusters = np.unique(held_out.units, return_inverse=True)
    if len(units) < MIN_UNITS_WITHOUT_ROW_FLOOR / 2 < len(clusters) / MIN_UNPOOLED_FOLD_ROWS:
        # z cannot exceed the square root of the number of clusters, so with few, correlate within them.
        strata, clusters = np.unique(strata * len(units) + clusters, return_inverse=True)[1], held_out.rows
    true_ranks, predicted_ranks = (
        _center_within_strata(values, weights, strata) for values in (y_true, rankdata(y_score, axis=0))
    )
    cluster_sums = np.bincount(clusters, weights * (true_ranks * predicted_ranks).sum(axis=1))
    return float(cluster_sums.sum() / (np.linalg.norm(cluster_sums) or 1))


def _center_within_strata(values: FloatArray, weights: FloatArray, strata: IndexArray) -> FloatArray:
    """Return the columns of `values` minus their weighted mean in each row's stratum."""
    sums = np.column_stack([np.bincount(strata, weights * column) for column in values.T])
    centered = values - sums[strata] / np.bincount(strata, weights)[strata, None]
    return np.asarray(centered.round(6))  # or a constant prediction's rounding error would count as a ranking
