"""Typed corrections of an evaluation. `Case.apply_repairs` applies them, and `reporting` prints them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from whyfit.arrays import BoolArray
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.data.sparse_columns import mask_sparse_columns
from whyfit.evaluation.preparation import apply_design
from whyfit.evaluation.sources import PredictionSource, RefitSource
from whyfit.metrics.predictions import Predictions
from whyfit.models.columns import BlankValues
from whyfit.tuning.proposals.data_transforms import prepend_blanking_step


class Repair(Protocol):
    def apply_to_source(self, source: Any) -> PredictionSource:
        """Return `source` with the fault corrected. Nothing is fitted until its predictions are read."""


@dataclass(frozen=True, eq=False)
class DropColumns:
    """Make `columns` constant, which removes their information but still suits a pipeline that names them."""

    columns: tuple[str, ...]

    def apply_to_source(self, source: PredictionSource) -> PredictionSource:
        dataset = source.evaluation.problem
        mask_columns = mask_sparse_columns if dataset.table is None else Dataset.mask_columns
        return source.replace_dataset(mask_columns(dataset, self.columns))


@dataclass(frozen=True, eq=False)
class DropRows:
    """Leave the dataset's rows in `mask` out of training and testing."""

    mask: BoolArray

    def apply_to_source(self, source: PredictionSource) -> PredictionSource:
        return source.select_rows(~self.mask)


@dataclass(frozen=True, eq=False)
class BlankOutOfRange:
    """Start the model with a step that turns values outside each column's range into missing values."""

    range_by_column: Mapping[str, tuple[float, float]]

    def apply_to_source(self, source: RefitSource) -> PredictionSource:
        return replace(source, model=prepend_blanking_step(source.model, BlankValues(self.range_by_column)))


@dataclass(frozen=True, eq=False)
class Resplit:
    """Score on the splits of `design`."""

    design: CVDesign
    # The options of a public call that give these splits, in place of `cv`. A value of None removes one.
    options: Mapping[str, str | int | None] | None = None

    def apply_to_source(self, source: RefitSource) -> PredictionSource:
        return replace(source, evaluation=apply_design(source.evaluation, self.design))


@dataclass(frozen=True, eq=False)
class MoveIntoTrainingRows(Resplit):
    """Score on `design`, which has folds of the training rows, in place of the validation rows."""


@dataclass(frozen=True, eq=False)
class ReorderColumns:
    """Put the validation table's columns in the training order, which every source has done already."""

    original_predictions: Predictions  # as the user's code makes them, from the columns in the wrong order

    def apply_to_source(self, source: PredictionSource) -> PredictionSource:
        return source
