"""Folds that respect groups and time, for estimators that cross-validate within their training rows."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn import model_selection
from sklearn.model_selection import BaseCrossValidator, check_cv

from whyfit.arrays import Estimator, IndexArray
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.data.splits import make_folds
from whyfit.errors import InputError
from whyfit.estimators.base import get_base_class_names
from whyfit.estimators.composition import get_nested_estimators

_ROW_WISE_SPLITTERS = (
    *(model_selection.KFold, model_selection.RepeatedKFold),
    *(model_selection.StratifiedKFold, model_selection.RepeatedStratifiedKFold),
)
# These train on out-of-fold predictions for every row, which expanding windows cannot give.
_PARTITION_USERS = ("CalibratedClassifierCV", "StackingClassifier", "StackingRegressor")
_LEAVE_ONE_OUT_USERS = ("RidgeCV", "RidgeClassifierCV")  # `cv=None` is a closed form for these


def restrict_design(design: CVDesign, rows: IndexArray) -> CVDesign:
    """Return the groups, the times and the gap of `rows`, which may repeat, as a design without splits."""
    groups = None if design.groups is None else design.groups[rows]
    time = None if design.time is None else design.time[rows]
    return CVDesign(len(rows), groups, time, gap_periods=design.gap_periods, gap_seconds=design.gap_seconds)


def ignores_design(estimator: Estimator, design: CVDesign) -> bool:
    """Return whether `estimator` is scikit-learn's, and validates on inner folds that disregard `design`."""
    if "cv" not in vars(estimator) or not type(estimator).fit.__module__.startswith("sklearn."):
        return False
    cv, name = estimator.cv, type(estimator).__name__
    if name == "TargetEncoder" or (cv is None and name in _LEAVE_ONE_OUT_USERS):
        return False
    if type(cv) is model_selection.TimeSeriesSplit:
        return bool(design.gap_periods or design.gap_seconds) and not cv.gap
    return cv is None or isinstance(cv, Integral) or type(cv) in _ROW_WISE_SPLITTERS


def get_design_splitters(model: Estimator) -> dict[str, "DesignSplitter"]:
    """Return each `DesignSplitter` in `model`, by the `set_params` prefix of the estimator that has it."""
    return {
        prefix: estimator.cv
        for prefix, estimator in get_nested_estimators(model).items()
        if isinstance(vars(estimator).get("cv"), DesignSplitter)
    }


def has_nested_splitters(model: Estimator) -> bool:
    """Return whether a `DesignSplitter` in `model` receives only the training folds of another."""
    prefixes = get_design_splitters(model)
    return any(inner != outer and inner.startswith(outer) for inner in prefixes for outer in prefixes)


class DesignSplitter(BaseCrossValidator):
    """Replaces the `cv` of `estimator` by as many folds that respect the groups, time and gap of `design`.

    The original `cv` is used where the rows cannot be identified, or have too few groups or periods.
    """

    __metadata_request__split: ClassVar = {"row_ids": True}

    def __init__(self, estimator: Estimator, design: CVDesign, is_classification: bool, seed: int) -> None:
        self.original_cv, self.design = estimator.cv, design
        self.is_classification, self.seed = is_classification, seed
        self.needs_partition = any(name in _PARTITION_USERS for name in get_base_class_names(estimator))
        self.row_ids = np.arange(design.n_rows)  # the rows of `design` that `estimator` is fitted on

    def __repr__(self) -> str:
        return f"DesignSplitter({self.original_cv!r})"

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, row_ids: Any = None) -> int:
        if y is None:
            return int(check_cv(self.original_cv).get_n_splits())
        return len(list(self.split(X, y, row_ids=row_ids)))

    def split(
        self, X: Any, y: Any = None, groups: Any = None, row_ids: Any = None
    ) -> Iterator[tuple[IndexArray, IndexArray]]:
        row_ids = self.row_ids if row_ids is None else row_ids
        if len(row_ids) == len(y) and (folds := self._make_folds(restrict_design(self.design, row_ids), y)):
            yield from ((fold.train, fold.test) for fold in folds)
        else:
            yield from check_cv(self.original_cv, y, classifier=self.is_classification).split(X, y)

    def _make_folds(self, design: CVDesign, y: Any) -> list[Split]:
        """Return the folds of all rows of `design` whose training rows have every class, if there are any."""
        y = np.ravel(y)
        classes, codes = np.unique(y, return_inverse=True) if self.is_classification else (np.empty(0), y)
        fold_count = self.get_n_splits()
        if design.groups is not None:
            fold_count = min(fold_count, len(np.unique(design.groups)))
        if self.needs_partition and design.groups is None:
            folds = tuple(_iter_time_blocks(design, fold_count))
        else:
            design = CVDesign(design.n_rows, design.groups) if self.needs_partition else design
            try:
                folds = make_folds(
                    Dataset(None, codes, classes), design, np.arange(len(y)), fold_count, self.seed
                )
            except InputError:
                return []
        usable = [fold for fold in folds if len(np.unique(codes[fold.train])) >= max(len(classes), 1)]
        return [] if self.needs_partition and len(usable) < len(folds) else usable


def _iter_time_blocks(design: CVDesign, block_count: int) -> Iterator[Split]:
    """Yield consecutive blocks of periods, each with the rows beyond the gap on either side to train on."""
    ranks, time = design.time_ranks, np.asarray(design.time)
    blocks = np.searchsorted(np.sort(ranks), ranks) * block_count // len(ranks)
    for block in np.unique(blocks):
        test = np.flatnonzero(blocks == block)
        is_train = np.ones(len(ranks), dtype=bool)
        for values, gap in ((ranks, design.gap_periods), (time, design.gap_seconds)):
            is_train &= (values < values[test].min() - gap) | (values > values[test].max() + gap)
        yield Split(np.flatnonzero(is_train), test)
