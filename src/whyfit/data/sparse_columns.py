"""Named access to the columns of a sparse matrix, for checks that examine one column at a time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.data.dataset import Dataset

COLUMNS_PER_CRITERION = 40


def densify_selected_columns(dataset: Dataset) -> pd.DataFrame:
    """Return, as a dense frame, the sparse columns most correlated with the target and the densest ones.

    A leaky feature is among the former, and any sizable subgroup is among the latter.
    """
    X, target = dataset.X, dataset.get_target_matrix(np.arange(len(dataset)))
    target = rankdata(target, axis=0) if dataset.task == "regression" else target
    # Each class is standardized, or a rare one would never have the largest covariance.
    target = (target - target.mean(axis=0)) / np.maximum(target.std(axis=0), 1e-300)
    # Whether an amount is present can determine the target, although its skewed values barely correlate.
    is_nonzero = (X != 0).astype(np.float32)
    correlations = np.fmax(_compute_correlations(X, target), _compute_correlations(is_nonzero, target))
    columns = np.union1d(
        np.argsort(-np.nan_to_num(correlations))[:COLUMNS_PER_CRITERION],
        np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:COLUMNS_PER_CRITERION],
    )
    return densify_columns(X.astype(np.float32, copy=False), columns)


def densify_columns(X: Any, columns: IndexArray) -> pd.DataFrame:
    """Return the `columns` of the sparse `X` as a dense frame, each named after its index."""
    return pd.DataFrame(X[:, columns].toarray(), columns=[f"x{index}" for index in columns])


def _compute_correlations(X: Any, target: FloatArray) -> FloatArray:
    """Return each sparse column's largest absolute correlation with a column of the standardized `target`."""
    X = X.astype(float, copy=False)
    means, mean_squares = (np.asarray(matrix.mean(axis=0)).ravel() for matrix in (X, X.multiply(X)))
    variances = mean_squares - means**2
    stds = np.sqrt(np.where(variances > 1e-12 * mean_squares, variances, np.inf))
    return np.asarray(np.abs(X.T @ target).max(axis=1) / stds / len(target))


def mask_sparse_columns(dataset: Dataset, names: Sequence[str]) -> Dataset:
    """Return `dataset` with zeros in the columns `names`, as `densify_columns` names them."""
    return replace(dataset, X=zero_sparse_columns(dataset.X, names))


def zero_sparse_columns(X: Any, names: Sequence[str]) -> Any:
    """Return a copy of the sparse matrix `X` with zeros in the columns `names`: x0, x1 and so on."""
    mask = np.ones(X.shape[1], dtype=X.dtype)
    mask[[int(name.removeprefix("x")) for name in names]] = 0
    return type(X)(X @ sparse.diags_array(mask, dtype=mask.dtype))
