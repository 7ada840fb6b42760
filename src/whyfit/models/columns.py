"""Transformers that repair or combine raw columns, selected by name. An array's are x0, x1 and so on."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin

from whyfit.arrays import FloatArray
from whyfit.data.containers import make_indexable, replace_columns, to_pandas_frame
from whyfit.data.sparse_columns import zero_sparse_columns


class BlankValues(TransformerMixin, BaseEstimator):
    """Replace each value outside its column's range with the training median of the values inside it.

    The table keeps its container type, column names and column order.

    Parameters
    ----------
    ranges
        The minimum and maximum valid value, by column. None makes the column constant, which removes its
        information but keeps it available to a model that selects it by name. A sparse matrix takes
        only None.

    Examples
    --------
    >>> BlankValues({"age": (0, 120)}).fit_transform(pd.DataFrame({"age": [20, -999, 40]}))["age"].tolist()
    [20.0, 30.0, 40.0]
    """

    def __init__(self, ranges: Mapping[str, tuple[float, float] | None]) -> None:
        self.ranges = ranges

    def fit(self, X: Any, y: Any = None) -> Self:
        if sparse.issparse(X) and not any(self.ranges.values()):
            self.fills_ = dict.fromkeys(self.ranges, 0)
            return self
        table = to_dense_frame(X, self)
        self.fills_ = {
            name: table[name].mode(dropna=False).iloc[0]
            if bounds is None
            else table[name][table[name].between(*bounds)].median()
            for name, bounds in self.ranges.items()
        }
        return self

    def transform(self, X: Any) -> Any:
        if sparse.issparse(X) and not any(self.ranges.values()):
            return zero_sparse_columns(X.tocsr(), list(self.ranges))
        table, replacements = to_dense_frame(X, self), {}
        for name, bounds in self.ranges.items():
            column = table[name] if bounds is None else table[name].astype(float)
            is_valid = (
                np.zeros(len(table), dtype=bool)
                if bounds is None
                else column.between(*bounds) | column.isna()
            )
            replacements[list(table.columns).index(name)] = column.where(is_valid, self.fills_[name])
        return replace_columns(make_indexable(X), replacements)


class Arithmetic(TransformerMixin, BaseEstimator):
    """Compute the sum, difference and ratio of each pair of columns, scaled and with no missing values.

    Parameters
    ----------
    columns
        The column names. An array's are x0, x1 and so on.

    Examples
    --------
    >>> Arithmetic(["x0", "x1"]).fit_transform(np.array([[1.0, 2], [3, 5], [4, 4]])).shape
    (3, 3)
    """

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = columns

    def fit(self, X: Any, y: Any = None) -> Self:
        values = pd.DataFrame(self._compute_pairwise_features(X))
        # A ratio is unbounded where its divisor is near zero, so the tails are clipped.
        self.low_, self.middle_, self.high_ = values.quantile([0.005, 0.5, 0.995]).fillna(0).to_numpy()
        self.scale_ = np.where(self.high_ > self.low_, (self.high_ - self.low_) / 5, 1.0)
        return self

    def transform(self, X: Any) -> FloatArray:
        clipped = np.clip(self._compute_pairwise_features(X), self.low_, self.high_)
        return np.asarray(np.nan_to_num((clipped - self.middle_) / self.scale_))

    def _compute_pairwise_features(self, X: Any) -> FloatArray:
        """Return a + b, a - b and a / b for each pair of columns, with NaN for non-finite results."""
        columns = to_dense_frame(X, self)[list(self.columns)].to_numpy(float, na_value=np.nan).T
        with np.errstate(all="ignore"):
            values = np.column_stack(
                [feature for a, b in combinations(columns, 2) for feature in (a + b, a - b, a / b)]
            )
        return np.where(np.isfinite(values), values, np.nan)


def to_dense_frame(X: Any, transformer: object) -> pd.DataFrame:
    """Return `X` as a pandas frame. For a sparse matrix or a tensor, raise a `TypeError`."""
    if (table := to_pandas_frame(make_indexable(X))) is None:
        raise TypeError(f"{type(transformer).__name__} takes a dense table, not a sparse matrix or a tensor.")
    return table
