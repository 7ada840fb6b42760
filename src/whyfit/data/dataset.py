"""The features, target and weights that a model is fitted on."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray, Task
from whyfit.data import containers
from whyfit.data.columns import get_columns_of_kind

# As a fraction of the mean weight. Lighter rows count in the score, but the checks ignore them.
MIN_RELATIVE_WEIGHT = 1e-3


@dataclass(frozen=True)
class DataSummary:
    """The description of the input that a report shows. It contains no rows."""

    rows: int
    features: int
    task: Task
    target: str
    numeric: tuple[str, ...]
    categorical: tuple[str, ...]
    dates: tuple[str, ...]
    classes: tuple[str, ...] = ()
    validation_rows: int = 0
    without_target: int = 0
    source: tuple[str, ...] = ()  # how the files were read; empty when called from Python
    without_weight: int = 0
    positive: str = ""  # the metric's positive class, if it has one


@dataclass(frozen=True)
class TargetFormat:
    """The dtype, shape and container of the user's `y`, which hand-written training code may depend on."""

    float_dtype: str | None = None  # such as "float32"; None unless `y` held floats
    is_column: bool = False
    is_series: bool = False
    name: Any = None

    @staticmethod
    def from_target(y: Any) -> "TargetFormat":
        """Return the format of `y`."""
        array = np.asarray(y)
        float_dtype = array.dtype.name if array.dtype.kind == "f" else None
        return TargetFormat(float_dtype, array.ndim == 2, isinstance(y, pd.Series), getattr(y, "name", None))

    def format_target(self, labels: Array, X: Any) -> Any:
        """Return `labels` in this format. A series gets the index of `X`."""
        values = labels.astype(self.float_dtype) if self.float_dtype else labels
        if self.is_series:
            index = X.index if isinstance(X, pd.DataFrame | pd.Series) else None
            return pd.Series(values, index=index, name=self.name)
        return values[:, None] if self.is_column else values


@dataclass(frozen=True, eq=False)
class Dataset:
    """Features, targets and weights, addressed by row index. A `CVDesign` holds the splits.

    The executor's cache is keyed by a dataset's identity, so new splits of one dataset reuse its fits.
    """

    X: Any  # in the user's container
    y: Array  # floats in regression, and indices into `classes` in classification
    classes: Array = field(default_factory=lambda: np.empty(0))  # empty in regression
    weights: FloatArray | None = None  # all positive
    original_indices: IndexArray | None = None  # each row's index in the user's input, if rows were dropped
    positive_class: int | None = None  # for metrics such as F1; None averages over the classes
    n_missing_target: int = 0
    n_zero_weight: int = 0
    target_name: str = "y"
    fit_params: Mapping[str, Any] = field(default_factory=dict)  # passed unchanged to every fit
    per_row_fit_params: Mapping[str, Any] = field(default_factory=dict)  # one entry for each training row
    target_format: TargetFormat = TargetFormat()
    is_pairwise: bool = False  # X holds kernel values or distances, with a column for each training row

    def __len__(self) -> int:
        return len(self.y)

    @property
    def task(self) -> Task:
        return "classification" if len(self.classes) else "regression"

    def get_original_indices(self, rows: IndexArray) -> IndexArray:
        """Return the indices that `rows` have in the user's input."""
        return rows if self.original_indices is None else self.original_indices[rows]

    def get_features(self, rows: IndexArray) -> Any:
        """Return a copy of the `rows` of `X`, in the user's container."""
        return containers.take_rows(self.X, rows)

    def restrict_pairwise_columns(self, train_rows: IndexArray) -> "Dataset":
        """Return the dataset with a pairwise `X` reduced to the columns of `train_rows`, or else itself."""
        if not self.is_pairwise:
            return self
        return replace(self, X=containers.take_columns(self.X, train_rows), is_pairwise=False)

    def get_labels(self, rows: IndexArray) -> Array:
        """Return the targets of `rows` as the user's model expects them, with the original class labels."""
        return self.y[rows] if self.task == "regression" else self.classes[self.y[rows]]

    def get_target_matrix(self, rows: IndexArray) -> FloatArray:
        """Return the targets of `rows` as columns whose squared errors sum to the MSE or the Brier score."""
        if self.task == "regression":
            return self.y[rows, None].astype(float)
        return np.asarray(self.y[rows, None] == self.scored_classes, dtype=float)

    @property
    def scored_classes(self) -> IndexArray:
        """The classes that have a column in the target matrix: the positive one of two, or else all."""
        return (
            np.array([1 if self.positive_class is None else self.positive_class])
            if len(self.classes) == 2
            else np.arange(len(self.classes))
        )

    def get_weights(self, rows: IndexArray) -> FloatArray:
        """Return the sample weights of `rows`, which are ones if the dataset has none."""
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def get_fit_params(self, rows: IndexArray) -> dict[str, Any]:
        """Return the user's keyword arguments for `fit`, with the per-row ones restricted to `rows`."""
        return {
            **self.fit_params,
            **{name: containers.take_rows(values, rows) for name, values in self.per_row_fit_params.items()},
        }

    def has_relevant_weight(self, rows: IndexArray) -> BoolArray:
        """Return a mask of the `rows` whose weight is at least `MIN_RELATIVE_WEIGHT` of their mean weight."""
        weights = self.get_weights(rows)
        return np.asarray(weights >= MIN_RELATIVE_WEIGHT * weights.mean())

    @cached_property
    def table(self) -> pd.DataFrame | None:
        """The raw columns, before any pipeline. None for sparse or pairwise input."""
        return None if self.is_pairwise else containers.to_pandas_frame(self.X)

    def select_rows(self, rows: IndexArray) -> "Dataset":
        """Return a dataset of only `rows`, which must be sorted."""
        X = self.get_features(rows)
        return replace(
            self,
            X=containers.take_columns(X, rows[rows < X.shape[1]]) if self.is_pairwise else X,
            y=self.y[rows],
            weights=None if self.weights is None else self.weights[rows],
            original_indices=self.get_original_indices(rows),
            per_row_fit_params={
                name: containers.take_rows(values, rows[rows < len(values)])
                for name, values in self.per_row_fit_params.items()
            },
        )

    def replace_columns(self, columns: Mapping[str, pd.Series]) -> "Dataset":
        """Return a dataset with new values for `columns`, which are keyed by their names in `table`."""
        names = [] if self.table is None else list(self.table.columns)
        columns_by_index = {names.index(name): column for name, column in columns.items()}
        return replace(self, X=containers.replace_columns(self.X, columns_by_index))

    def mask_columns(self, names: Iterable[str]) -> "Dataset":
        """Return a dataset in which each column in `names` is constant, at its first non-missing value.

        That removes the column's information, and a pipeline that refers to the column still works.
        """
        table = pd.DataFrame(self.table)
        first_valid_rows = {name: int(table[name].notna().argmax()) for name in names}
        return self.replace_columns(
            {
                name: table[name].iloc[np.full(len(self), row)].reset_index(drop=True)
                for name, row in first_valid_rows.items()
            }
        )

    def build_summary(self, n_validation: int = 0, positive_label: str = "") -> DataSummary:
        """Return the `DataSummary` of this dataset, whose last `n_validation` rows are validation rows."""
        table = pd.DataFrame() if self.table is None else self.table
        return DataSummary(
            rows=len(self) - n_validation,
            features=int(np.prod(self.X.shape[1:])),
            task=self.task,
            target=self.target_name,
            numeric=get_columns_of_kind(table, "numeric"),
            categorical=get_columns_of_kind(table, "categorical"),
            dates=get_columns_of_kind(table, "date"),
            classes=tuple(map(str, self.classes)),
            validation_rows=n_validation,
            without_target=self.n_missing_target,
            without_weight=self.n_zero_weight,
            positive=positive_label,
        )
