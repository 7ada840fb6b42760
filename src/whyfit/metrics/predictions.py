"""The held-out predictions that metrics score and checks examine."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.metrics.losses import Loss
from whyfit.metrics.model_output import ModelOutput
from whyfit.stats.intervals import ClusterCodes

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Predictions:
    """A model's output with its rows, weights and folds.

    It references no model or executor, so it can come from refits or from a file. There is one entry per row
    and fold, so a row recurs under repeated splits.
    """

    dataset: Dataset
    rows: IndexArray  # indices into `dataset`
    said: ModelOutput
    weights: FloatArray
    units: IndexArray  # entries are dependent within a unit, and independent between units
    folds: IndexArray  # entries of one fold come from one fit
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_folds(
        dataset: Dataset, design: CVDesign, fold_outputs: Sequence[tuple[int, IndexArray, ModelOutput]]
    ) -> "Predictions":
        """Return the predictions for `fold_outputs`, which holds each fold's number, rows and output."""
        fold_numbers, rows_by_fold, outputs = zip(*fold_outputs, strict=True)
        rows = np.concatenate(rows_by_fold)
        return Predictions(
            dataset,
            rows,
            ModelOutput.from_parts(outputs),
            dataset.get_weights(rows),
            design.get_sampling_units(rows),
            np.repeat(fold_numbers, [len(fold_rows) for fold_rows in rows_by_fold]),
        )

    @staticmethod
    def from_rows(dataset: Dataset, rows: IndexArray, output: ModelOutput) -> "Predictions":
        """Return the predictions of a single fit on independent `rows`."""
        return Predictions(dataset, rows, output, dataset.get_weights(rows), rows, np.zeros_like(rows))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: IndexArray | BoolArray) -> "Predictions":
        per_entry_fields = (self.rows, self.said, self.weights, self.units, self.folds)
        return Predictions(self.dataset, *(values[index] for values in per_entry_fields))  # type: ignore[arg-type]

    @cached_property
    def y_true(self) -> Array:
        return self.dataset.y[self.rows]

    @cached_property
    def clusters(self) -> ClusterCodes:
        has_repeats = bool(np.bincount(self.rows, minlength=1).max() > 1)
        return ClusterCodes(self.rows, self.units, self.folds, has_repeats)

    @cached_property
    def fold_indices(self) -> list[IndexArray]:
        """The indices of the entries of each fold."""
        order = np.argsort(self.folds, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.folds[order])) + 1)

    def select_folds(self, folds: Sequence[int] | IndexArray) -> "Predictions":
        """Return the entries that belong to `folds`."""
        return self[np.isin(self.folds, folds)]

    def pool_folds(self) -> "Predictions":
        """Return these predictions as a single fold."""
        return replace(self, folds=np.zeros_like(self.folds))

    def select_distinct_rows(self) -> "Predictions":
        """Return the first entry of each row, without rows of negligible weight, for row-level checks."""
        first_indices = np.unique(self.rows, return_index=True)[1]
        return self[first_indices[self.dataset.has_relevant_weight(self.rows[first_indices])]]

    def with_output(self, output: ModelOutput) -> "Predictions":
        """Return predictions of the same rows with another model's `output`."""
        other = Predictions(self.dataset, self.rows, output, self.weights, self.units, self.folds)
        vars(other).update(y_true=self.y_true, clusters=self.clusters)  # shares the cached properties
        return other

    def with_perfect_output(self) -> "Predictions":
        """Return predictions of the same rows that equal the target."""
        if self.dataset.task == "regression":
            return self.with_output(ModelOutput(self.y_true))
        return self.with_output(
            ModelOutput.from_probabilities(np.eye(len(self.dataset.classes))[self.y_true])
        )

    @cached_property
    def predicted_means(self) -> FloatArray:
        """The output as columns that match the dataset's encoded target: values, or class probabilities."""
        if self.dataset.task == "regression":
            return self.said.value[:, None]
        return self.said.get_probabilities(len(self.dataset.classes))[:, self.dataset.scored_classes]

    @cached_property
    def residuals(self) -> FloatArray:
        return self.dataset.get_target_matrix(self.rows) - self.predicted_means

    def get_row_losses(self, loss: Loss) -> FloatArray:
        """Return the `loss` of each entry, cached."""
        return self.get_or_compute(loss, lambda: loss.compute_row_losses(self.y_true, self.said))

    def compute_mean_loss(self, loss: Loss) -> float:
        """Return the weighted mean of `loss` over all entries, ignoring folds."""
        return float(self.get_row_losses(loss) @ self.weights / self.weights.sum())

    def get_or_compute(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return the value cached under `key`, calling `compute` on first use. Predictions are immutable."""
        value: T | None = self._cache.get(key)
        if value is None:
            value = self._cache[key] = compute()
        return value
