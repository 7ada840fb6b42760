"""A transformer that replaces particular values of raw columns."""

from collections.abc import Mapping
from typing import Any, Self

from sklearn.base import BaseEstimator, TransformerMixin

from whyfit.data.containers import make_indexable, replace_columns
from whyfit.models.columns import to_dense_frame


class ReplaceConstants(TransformerMixin, BaseEstimator):
    """Replace the listed values of numeric columns, such as the values that were imputed for each class.

    The table keeps its container type, column names and column order.

    Parameters
    ----------
    replacements
        For each column's name, the new value by the old value. An array's columns are x0, x1 and so on.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"dose": [1.5, 2.0, 4.5]})
    >>> ReplaceConstants({"dose": {1.5: 3.0, 4.5: 3.0}}).fit_transform(table)["dose"].tolist()
    [3.0, 2.0, 3.0]
    """

    def __init__(self, replacements: Mapping[str, Mapping[float, float]]) -> None:
        self.replacements = replacements

    def fit(self, X: Any, y: Any = None) -> Self:
        self.n_features_in_ = to_dense_frame(X, self).shape[1]
        return self

    def transform(self, X: Any) -> Any:
        table = to_dense_frame(X, self)
        columns = {
            list(table.columns).index(name): table[name].astype(float).replace(dict(new_by_old))
            for name, new_by_old in self.replacements.items()
        }
        return replace_columns(make_indexable(X), columns)
