"""Transformers that append nonlinear features to the existing ones."""

from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_selection import r_regression
from sklearn.preprocessing import SplineTransformer

from whyfit.arrays import FloatArray, IndexArray


class Splines(TransformerMixin, BaseEstimator):
    """Append cubic splines of the columns with more than four values, so each effect can be nonlinear.

    Parameters
    ----------
    n_knots
        The number of knots per column, at quantiles of its distinct values.
    max_columns
        With more columns than this, those most correlated with the target are used.

    Examples
    --------
    >>> x = np.arange(20.0)
    >>> Splines(n_knots=4).fit_transform(x[:, None], x**2).shape
    (20, 6)
    """

    def __init__(self, n_knots: int = 6, max_columns: int = 30) -> None:
        self.n_knots = n_knots
        self.max_columns = max_columns

    def fit(self, X: Any, y: Any) -> Self:
        X = _to_dense_array(X)
        candidate_columns = np.flatnonzero([len(np.unique(column)) > 4 for column in X[:5000].T])
        self.columns_ = _select_correlated_columns(X, y, candidate_columns, self.max_columns)
        # Knots at quantiles of the distinct values follow a skewed column, and never coincide.
        quantiles = np.linspace(0, 1, self.n_knots)
        knots = np.array([np.quantile(np.unique(X[:, column]), quantiles) for column in self.columns_]).T
        splines = SplineTransformer(knots=knots, include_bias=False)
        self.splines_ = splines.fit(X[:, self.columns_]) if len(self.columns_) else None
        return self

    def transform(self, X: Any) -> FloatArray:
        X = _to_dense_array(X)
        return X if self.splines_ is None else np.hstack([X, self.splines_.transform(X[:, self.columns_])])


class Interactions(TransformerMixin, BaseEstimator):
    """Append the products of pairs of standardized columns, squares included.

    Parameters
    ----------
    max_columns
        With more columns than this, those most correlated with the target are used.

    Examples
    --------
    >>> Interactions().fit_transform(np.array([[0.0, 1], [2, 5]]), [0, 1]).round(6).tolist()
    [[0.0, 1.0, 1.0, 1.0, 1.0], [2.0, 5.0, 1.0, 1.0, 1.0]]
    """

    def __init__(self, max_columns: int = 20) -> None:
        self.max_columns = max_columns

    def fit(self, X: Any, y: Any) -> Self:
        X = _to_dense_array(X)
        self.columns_ = _select_correlated_columns(
            X, y, np.flatnonzero(np.ptp(X, axis=0) > 0), self.max_columns
        )
        self.mean_, self.scale_ = X[:, self.columns_].mean(axis=0), X[:, self.columns_].std(axis=0)
        return self

    def transform(self, X: Any) -> FloatArray:
        X = _to_dense_array(X)
        # The product of two outliers would dominate the fit.
        standardized = np.clip((X[:, self.columns_] - self.mean_) / self.scale_, -4, 4)
        left, right = np.triu_indices(standardized.shape[1])
        return np.hstack([X, standardized[:, left] * standardized[:, right]])


def flatten(X: Any) -> FloatArray:
    """Return `X` with each multidimensional sample, such as an image, reshaped to one row."""
    return np.reshape(X, (len(X), -1))


def _to_dense_array(X: Any) -> FloatArray:
    return np.asarray(X.toarray() if sparse.issparse(X) else X, dtype=float)


def _select_correlated_columns(X: FloatArray, y: Any, columns: IndexArray, max_columns: int) -> IndexArray:
    """Return up to `max_columns` of `columns`: those most correlated with the rank of `y`, in order."""
    if len(columns) <= max_columns:
        return columns
    ranks = np.unique(y, return_inverse=True)[1].astype(float)
    return np.sort(columns[np.argsort(-np.abs(r_regression(X[:, columns], ranks)))[:max_columns]])
