"""Predicting with linear regressors whose coefficients follow from a training set's first two moments."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, islice

import numpy as np

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.execution.fast_paths.base import FastPathBatch, IndexedPredictions, to_finite_matrix
from whyfit.execution.fast_paths.gram_matrices import BLOCK_ROWS, GramMatrix, compute_gram_matrices
from whyfit.execution.job import FitJob
from whyfit.metrics.model_output import ModelOutput

# A variance below this fraction of the sums that it was computed from has lost too many digits.
CANCELLATION_TOLERANCE = 1e-5
MAX_FEATURE_COUNT = 2_500


@dataclass(frozen=True, eq=False)
class TrainingMoments:
    """The moments of one training set. The target is the last column."""

    total_weight: float
    mean: FloatArray
    is_varying: BoolArray  # `scatter` and `scale` omit the constant columns
    scatter: FloatArray  # the centered Gram matrix, after the scaler if there is one
    scale: FloatArray

    @cached_property
    def scatter_root(self) -> FloatArray:
        """A square matrix whose Gram matrix is `scatter`."""
        norms = np.sqrt(np.diag(self.scatter))
        # A tiny ridge allows linearly dependent columns.
        factor = np.linalg.cholesky(self.scatter / np.outer(norms, norms) + 1e-9 * np.eye(len(norms)))
        return np.asfortranarray(factor.T * norms)


CoefficientSolver = Callable[[FitJob, TrainingMoments], FloatArray | None]


def solve_linear_batch(solve_coefficients: CoefficientSolver, batch: FastPathBatch) -> IndexedPredictions:
    """Yield the index and predictions of each job in `batch` for which `solve_coefficients` succeeds."""
    X, dataset = to_finite_matrix(batch.dataset.X), batch.dataset
    if X is None or X.dtype != np.float64 or dataset.task != "regression" or X.shape[1] > MAX_FEATURE_COUNT:
        return
    # A column of ones, the features and the target, roughly centered to limit cancellation.
    augmented = np.empty((len(X), X.shape[1] + 2))
    center = np.append(X[:: 1 + len(X) // 2_000].mean(axis=0), dataset.y.mean())
    for start in range(0, len(X), BLOCK_ROWS):
        block, rows = augmented[start : start + BLOCK_ROWS], slice(start, start + BLOCK_ROWS)
        block[:, 0], block[:, -1] = 1, dataset.y[rows] - center[-1]
        np.subtract(X[rows], center[:-1], out=block[:, 1:-1])
    solutions = _solve_weight_vectors(batch, augmented, center, solve_coefficients)
    while chunk := dict(islice(solutions, max(min(4_000_000 // len(X), 256), 1))):
        # One product over all rows is faster than selecting each job's rows, unless those are few.
        predicts_many = 16 * sum(map(len, batch.jobs[next(iter(chunk))].predict_rows)) > len(X)
        y_pred = np.array(list(chunk.values())) @ augmented.T if predicts_many else None
        for offset, (index, weights) in enumerate(chunk.items()):
            outputs = (
                ModelOutput(augmented[rows] @ weights if y_pred is None else y_pred[offset].take(rows))
                for rows in batch.jobs[index].predict_rows
            )
            yield index, tuple(outputs)


def _solve_weight_vectors(
    batch: FastPathBatch, augmented: FloatArray, center: FloatArray, solve_coefficients: CoefficientSolver
) -> Iterator[tuple[int, FloatArray]]:
    """Yield each solvable job's index, and the vector that maps a row of `augmented` to its prediction."""
    runs = [list(run) for _, run in groupby(batch.jobs.items(), lambda item: id(item[1].train_rows))]
    train_sets, weights = [run[0][1].train_rows for run in runs], batch.dataset.weights
    grams = compute_gram_matrices(augmented, weights, train_sets)
    # A scaler ignores the weights.
    needs_unweighted = batch.is_scaled and weights is not None
    unweighted_grams = compute_gram_matrices(augmented, None, train_sets) if needs_unweighted else None
    for run, train_rows, gram in zip(runs, train_sets, grams, strict=True):
        scaler_gram = (next(unweighted_grams) if unweighted_grams else gram)[0] if batch.is_scaled else None
        moments = _compute_moments(augmented, train_rows, gram, scaler_gram, center)
        for index, job in run:
            if moments is not None and (coefficients := solve_coefficients(job, moments)) is not None:
                vector = np.zeros(augmented.shape[1])
                vector[1:][moments.is_varying] = np.append(coefficients, 0) / moments.scale
                vector[0] = center[-1] + moments.mean[-1] - vector[1:] @ moments.mean
                yield index, vector


def _compute_moments(
    augmented: FloatArray,
    train_rows: IndexArray,
    gram: GramMatrix,
    scaler_gram: FloatArray | None,
    center: FloatArray,
) -> TrainingMoments | None:
    """Return the moments of `train_rows` from their `gram` matrix, or None if rounding makes them unreliable.

    `scaler_gram` is the unweighted Gram matrix, from which a leading scaler takes its scale.
    """
    sums, magnitudes = gram
    if not sums[0, 0] > CANCELLATION_TOLERANCE * magnitudes[0] or not np.isfinite(magnitudes).all():
        return None
    mean = sums[0, 1:] / sums[0, 0]
    scatter = sums[1:, 1:] - sums[0, 1:, None] * mean
    # Far from zero, scikit-learn's own rounding error decides which columns count as constant.
    rounding_error = sums[0, 0] * (1e-14 * len(train_rows) * center) ** 2
    is_varying = scatter.diagonal() > CANCELLATION_TOLERANCE * magnitudes[1:] + rounding_error
    if not is_varying.all():
        if (
            not is_varying[-1]
            or not is_varying[:-1].any()
            or np.ptp(augmented[np.ix_(train_rows, 1 + np.flatnonzero(~is_varying))], axis=0).any()
        ):
            return None
        scatter = scatter[np.ix_(is_varying, is_varying)]
    scale = np.ones(len(scatter))
    if scaler_gram is not None:
        row_count = scaler_gram[0, 0]
        variances = scaler_gram.diagonal()[1:] / row_count - (scaler_gram[0, 1:] / row_count) ** 2
        scale[:-1] = np.sqrt(variances[is_varying][:-1])
        scatter = scatter / (scale[:, None] * scale)
    return TrainingMoments(float(sums[0, 0]), mean, is_varying, scatter, scale)
