"""Hashed feature crosses, for models that cannot learn interactions between categorical columns."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction import FeatureHasher

from whyfit.arrays import Array, IndexArray
from whyfit.data.containers import make_indexable
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.models.columns import to_dense_frame


class HashedCrosses(TransformerMixin, BaseEstimator):
    """Hash the values of each pair of columns into one feature.

    Every value is treated as a category, including a missing value. The transformer is stateless, so the
    batches of a stream can be transformed independently.

    Parameters
    ----------
    columns
        The column names, by default all. An array's are x0, x1 and so on.
    n_features
        The number of buckets to hash into.
    singles
        Whether each single column's value is also hashed.
    sparse_output
        Whether the result is a sparse matrix.

    Examples
    --------
    >>> rows = pd.DataFrame({"city": ["Oslo", "Rome"], "day": ["Mon", "Mon"]})
    >>> crossed = HashedCrosses(n_features=64).fit_transform(rows)
    >>> crossed.shape, crossed.nnz
    ((2, 64), 2)
    """

    def __init__(
        self,
        columns: Sequence[str] | None = None,
        n_features: int = 2**18,
        singles: bool = False,
        sparse_output: bool = True,
    ) -> None:
        self.columns = columns
        self.n_features = n_features
        self.singles = singles
        self.sparse_output = sparse_output

    def fit(self, X: Any, y: Any = None) -> Self:
        X = make_indexable(X)
        self.columns_ = self._select_columns(to_dense_frame(X, self))
        self.n_features_in_ = X.shape[1] if len(X.shape) > 1 else 1
        return self

    def transform(self, X: Any) -> Any:
        table = to_dense_frame(X, self)
        names = self._select_columns(table, getattr(self, "columns_", None))
        factorized = {name: _factorize_column(table[name]) for name in names}
        crosses = [*(combinations(names, 1) if self.singles else ()), *combinations(names, 2)]
        hasher = FeatureHasher(self.n_features, input_type="string", alternate_sign=False)
        buckets = np.empty((len(table), len(crosses)), dtype=np.int32)
        for cross_index, cross in enumerate(crosses if len(table) else ()):
            codes, levels = zip(*(factorized[name] for name in cross), strict=True)
            # Each distinct combination is hashed once, regardless of how many rows have it.
            shape = tuple(map(len, levels))
            row_codes, distinct_codes = pd.factorize(np.ravel_multi_index(codes, shape))
            values = map(np.take, levels, np.unravel_index(distinct_codes, shape))
            hashed = hasher.transform([repr((cross, value))] for value in zip(*values, strict=True))
            buckets[:, cross_index] = hashed.indices[row_codes]
        indptr = np.arange(len(table) + 1) * len(crosses)
        counts = sparse.csr_matrix(
            (np.ones(buckets.size), buckets.ravel(), indptr), (len(table), self.n_features)
        )
        counts.sum_duplicates()
        return counts if self.sparse_output else counts.toarray()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _select_columns(self, table: pd.DataFrame, fitted_names: list[str] | None = None) -> list[str]:
        """Return the validated names of the columns to cross, sorted so that their order changes no hash."""
        if isinstance(self.columns, str):
            raise InputError(f"columns must be a list of names, such as [{self.columns!r}, ...].")
        names = fitted_names or sorted(set(map(str, table.columns if self.columns is None else self.columns)))
        for name in names:
            if name not in table.columns:
                raise make_unknown_name_error("column", name, table.columns)
        if len(names) < (1 if self.singles else 2):
            raise InputError(
                f"A cross needs two columns, but there are {len(names)}; add one, or singles=True."
            )
        return names


def _factorize_column(column: pd.Series) -> tuple[IndexArray, Array]:
    """Return each row's level index, and the levels of `column` as strings."""
    codes, levels = pd.factorize(column, use_na_sentinel=False)
    return codes, np.array([_format_level(level) for level in levels], dtype=object)


def _format_level(level: Any) -> str | None:
    """Return the string that is hashed for the category `level`, or None for a missing value."""
    if pd.isna(level):
        return None
    # One missing value turns a batch's integers into floats, and 3.0 must remain the category 3.
    return str(int(level) if isinstance(level, float | np.floating) and level.is_integer() else level)
