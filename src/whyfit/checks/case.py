"""The subject of the checks that examine predictions."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from whyfit.arrays import Estimator
from whyfit.checks.base import CheckResult, Subject
from whyfit.checks.measurements.reference_current import (
    ReferenceCurrentPair,
    fit_reference_current_pair,
    split_pair_by_time,
)
from whyfit.checks.repairs import Repair
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT, NEGLIGIBLE_LOSS_FRACTION
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.data.preparation import Preparation
from whyfit.data.sparse_columns import densify_selected_columns
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.evaluation.sources import PredictionSource, RefitSource, StoredSource
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.predictions import Predictions
from whyfit.results.finding import Omission, Scope
from whyfit.tuning.successive_halving import SuccessiveHalving

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Case(Subject):
    """Held-out predictions, their source, and what the diagnosis has learned about them so far.

    A case is immutable. `study`, `model`, `tuner` and `periods` raise `LookupError` where they do not exist,
    so a check that reads one declares the matching precondition.
    """

    source: PredictionSource
    repairs: tuple[Repair, ...] = ()  # those that were applied to the user's evaluation, in order
    omissions: tuple[Omission, ...] = ()  # what `source` lacks of the user's data
    allowed_columns: frozenset[str] = frozenset()  # the user states that these are known at prediction time
    leaky_columns: tuple[str, ...] = ()  # near copies of the target that remain among the features
    preparation: Preparation | None = None  # what the user ran on the whole table before splitting it
    search_score: tuple[Metric, float] | None = None  # the best score of a search that was passed fitted
    failed_split_count: int = 0  # of the user's splits, on which the model could not be fitted
    precomputed_periods: ReferenceCurrentPair | None = None  # if the reference rows are not in `source`
    optional_tuner: SuccessiveHalving | None = None
    _cache: dict[object, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def held_out(self) -> Predictions:
        """The out-of-fold predictions. Reading them raises `InputError` if every fit fails."""
        return self.source.held_out

    @property
    def baseline(self) -> Predictions:
        """The best constant prediction, on the rows of `held_out`."""
        return self.source.evaluation.baseline_predictions

    @property
    def dataset(self) -> Dataset:
        return self.source.evaluation.problem

    @property
    def design(self) -> CVDesign:
        return self.source.evaluation.design

    @property
    def metric(self) -> Metric:
        """The user's metric, which decides every status."""
        return self.source.evaluation.metric

    @property
    def surrogate(self) -> MeanLossMetric:
        """A smooth metric with a loss for each row: `metric` itself if it is one."""
        return self.source.evaluation.surrogate

    @cached_property
    def table(self) -> pd.DataFrame:
        """The raw feature columns. For a sparse matrix, a dense copy of the most informative ones."""
        return densify_selected_columns(self.dataset) if self.dataset.table is None else self.dataset.table

    @property
    def training_row_count(self) -> int:
        """The number of rows that precede the validation rows, or the current rows of a `diff`."""
        is_diff = self.precomputed_periods and not self.can_refit and not self.design.n_validation
        return int(self.held_out.rows.min()) if is_diff else len(self.design.training_rows)

    @property
    def scope(self) -> Scope:
        return Scope(len(self.dataset), int(np.prod(self.dataset.X.shape[1:])), omissions=self.omissions)

    @property
    def can_refit(self) -> bool:
        return isinstance(self.source, RefitSource)

    @property
    def can_predict(self) -> bool:
        """Whether there is a model, refitted or frozen, that can predict other feature values."""
        return not isinstance(self.source, StoredSource) or self.source.predict is not None

    @property
    def study(self) -> CrossValidator:
        """The cross-validator, which refits any model on the same folds."""
        return _require_value(self.source if isinstance(self.source, RefitSource) else None).evaluation

    @property
    def model(self) -> Estimator:
        return _require_value(self.source if isinstance(self.source, RefitSource) else None).model

    @property
    def tuner(self) -> SuccessiveHalving:
        return _require_value(self.optional_tuner)

    @property
    def periods(self) -> ReferenceCurrentPair:
        return _require_value(self.optional_periods)

    @cached_property
    def optional_periods(self) -> ReferenceCurrentPair | None:
        """Predictions for the reference rows and the current rows, if there are validation rows or times."""
        if self.precomputed_periods:
            return self.precomputed_periods
        if self.can_refit:
            return fit_reference_current_pair(self.study, self.model)
        return split_pair_by_time(self.held_out, self.design, self.metric, self.surrogate)

    def apply_repairs(self, *repairs: Repair) -> Self:
        """Return this case after `repairs`. A refitted model is fitted when `held_out` is first read."""
        source = reduce(lambda source, repair: repair.apply_to_source(source), repairs, self.source)
        periods, dataset = self.precomputed_periods, source.evaluation.problem
        if periods and dataset is not self.dataset and isinstance(source, StoredSource) and source.predict:
            periods = periods.recompute_predictions(source.predict, dataset)
        return replace(
            self,
            source=source,
            repairs=(*self.repairs, *repairs),
            precomputed_periods=None if self.can_refit else periods,
            failed_split_count=0,
        )

    def apply_result(self, result: CheckResult) -> Self:
        if result.leaky_columns:
            return replace(self, leaky_columns=result.leaky_columns)
        return cast(Self, result.repaired or self)

    def check_deadline(self) -> None:
        if self.can_refit:
            self.study.executor.check_deadline()

    def compute_min_effect_size(self, before: Predictions, metric: Metric | None = None) -> float:
        """Return the smallest gain over `before` to report, in the units of `metric` or the user's metric.

        It is infinite if `before` is nearly perfect.
        """
        metric = metric or self.metric
        excess_loss = metric.compute_excess_loss(before)
        baseline_loss = np.nan_to_num(metric.compute_excess_loss(self.baseline))
        negligible_loss = NEGLIGIBLE_LOSS_FRACTION[self.dataset.task] * baseline_loss
        if not excess_loss > negligible_loss:
            return np.inf
        return metric.convert_fraction_to_gain(
            max(MIN_RELATIVE_EFFECT, negligible_loss / excess_loss), before
        )

    def compute_once(self, measure: "Callable[[Case], T]") -> T:
        """Return `measure(self)`, cached so that several checks can share it."""
        if measure not in self._cache:
            self._cache[measure] = measure(self)
        return cast(T, self._cache[measure])


def _require_value(value: T | None) -> T:
    """Return `value`, or raise `LookupError` if it is None."""
    if value is None:
        raise LookupError("the case lacks an attribute that the check did not declare as a precondition")
    return value
