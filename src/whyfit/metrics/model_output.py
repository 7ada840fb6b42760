"""A model's output for a set of rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class ModelOutput:
    """Predicted values or class codes, with probabilities or decision values where the model has them."""

    value: Array  # regression values, or class codes
    proba: FloatArray | None = None  # one column per class of the dataset, even if absent from training
    decision: FloatArray | None = None  # for a classifier without probabilities; 1-D if binary
    pseudo_values: FloatArray | None = None  # one column per scorer that needs the fitted model

    @staticmethod
    def from_probabilities(proba: FloatArray) -> "ModelOutput":
        """Return the output that predicts the most probable class of each row of `proba`."""
        return ModelOutput(proba.argmax(axis=1), proba)

    def __getitem__(self, index: IndexArray | BoolArray | slice) -> "ModelOutput":
        arrays: list[Any] = [None if array is None else array[index] for array in vars(self).values()]
        return ModelOutput(*arrays)

    def get_probabilities(self, n_classes: int) -> FloatArray:
        """Return `proba`, or one-hot labels for a classifier without probabilities."""
        return np.eye(n_classes)[self.value] if self.proba is None else self.proba

    def get_ranking_scores(self, n_classes: int) -> FloatArray:
        """Return one column per class, which is higher where the model considers that class more likely."""
        if self.decision is None:
            return self.get_probabilities(n_classes)
        return np.column_stack([-self.decision, self.decision]) if self.decision.ndim == 1 else self.decision

    @staticmethod
    def from_parts(outputs: "Sequence[ModelOutput]") -> "ModelOutput":
        """Return the concatenation of `outputs`. A field that is None in any of them is None."""
        arrays_by_field = zip(*(vars(output).values() for output in outputs), strict=True)
        concatenated: list[Any] = [
            None if any(array is None for array in arrays) else np.concatenate(arrays)
            for arrays in arrays_by_field
        ]
        return ModelOutput(*concatenated)
