"""The same fits scored on two samples: reference rows, distributed as in training, and current rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray, Estimator, FloatArray, IndexArray
from whyfit.checks.measurements.sampling import (
    apply_sampling_weights,
    list_reference_test_rows,
    sample_by_class,
    subsample_stratified,
)
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.data.columns import (
    factorize_column,
    infer_column_kind,
    is_identifier,
    to_epoch_seconds,
    to_float_series,
)
from whyfit.data.cv_design import CVDesign
from whyfit.data.dataset import Dataset
from whyfit.data.splits import make_folds
from whyfit.data.subsets import subsample_train_rows
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.differences import compute_mean_gap, compute_score_gap
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.stats.association import assign_quantile_bins
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import MIN_UNITS_FOR_INTERVAL, ClusterCodes, compute_standard_error
from whyfit.stats.two_sample_tests import compare_distributions, select_holm_rejections

MIN_ROWS_PER_SAMPLE, MAX_ROWS_PER_SAMPLE = 30, 10_000
REFERENCE_END_QUANTILE, CURRENT_START_QUANTILE = 0.4, 0.65  # quantiles of the rows' times
# The gap is a fraction of the reference loss. Two samples of one process differ by more than two models on
# one sample do, so it exceeds MIN_RELATIVE_EFFECT. The levels are high because four checks use this test.
MIN_RELATIVE_GAP, GAP_CONFIDENCE_LEVEL, STRICT_CONFIDENCE_LEVEL = 0.12, 0.993, 0.997
LENIENT_CONFIDENCE_LEVEL = 0.8  # for a check whose cause has independent evidence
MIN_ROWS_PER_LEVEL = 10  # reference rows that are needed to estimate a level's mean loss
MAX_ATTRIBUTED_COLUMNS = 30  # those with the largest composition effect
NUMERIC_BIN_COUNT = 8
LOSS_CLIP_QUANTILE = 0.95
FAMILYWISE_ERROR_RATE = 0.01  # the probability of reporting any column as shifted when none is

CurrentSource = Literal[
    "validation", "later"
]  # the user's validation table, or the rows that are later in time


@dataclass(frozen=True, eq=False)
class ReferenceCurrentPair:
    """Predictions on the reference and the current rows. Per-row arrays list the reference rows first."""

    reference: Predictions
    current: Predictions
    current_source: CurrentSource
    design: CVDesign
    metric: Metric
    surrogate: MeanLossMetric
    current_row_count: int  # before subsampling to MAX_ROWS_PER_SAMPLE
    ignored_columns: tuple[str, ...] = ()  # corrupted columns, whose change is not covariate shift

    @property
    def samples(self) -> tuple[Predictions, Predictions]:
        return self.reference, self.current

    @cached_property
    def rows(self) -> IndexArray:
        return np.concatenate([sample.rows for sample in self.samples])

    @cached_property
    def is_current(self) -> BoolArray:
        return np.arange(len(self.rows)) >= len(self.reference)

    @cached_property
    def sampling_weights(self) -> FloatArray:
        """Each row's weight apart from the user's: 1, or less for an oversampled class or extreme error."""
        weights = np.concatenate([sample.weights for sample in self.samples])
        return weights / self.current.dataset.get_weights(self.rows)

    @cached_property
    def is_uniform(self) -> BoolArray:
        """The mask of a uniform sample among `rows`, for the statistics that take no weights."""
        return np.random.default_rng(0).random(len(self.rows)) < self.sampling_weights

    def compare_column(self, column: pd.Series) -> tuple[float, float]:
        """Return the distance between the reference and the current values of `column`, and its p-value."""
        uniform = column if self.is_uniform.all() else column[self.is_uniform]
        return compare_distributions(uniform, self.is_current[self.is_uniform])

    @cached_property
    def losses(self) -> FloatArray:
        return np.concatenate([sample.get_row_losses(self.surrogate.loss) for sample in self.samples])

    @property
    def reference_loss(self) -> float:
        return self.reference.compute_mean_loss(self.surrogate.loss)

    def compute_loss_gap(self, weights: FloatArray | None = None, level: float = 0.95) -> Estimate:
        """Return the current mean loss minus the reference mean loss, with rows reweighted by `weights`."""
        reference, current = self.samples
        if weights is not None:
            reference = replace(reference, weights=reference.weights * weights[~self.is_current])
            current = replace(current, weights=current.weights * weights[self.is_current])
        return compute_mean_gap(reference, current, self.losses, level)

    @cached_property
    def metric_gap(self) -> Estimate:
        """How much worse the current rows score than the reference rows, in the user's metric."""
        return compute_score_gap(*self.samples, self.metric)

    @property
    def min_effect_size(self) -> float:
        """The smallest `metric_gap` that is reported."""
        return self.metric.convert_fraction_to_gain(MIN_RELATIVE_GAP, self.reference)

    @property
    def is_gap_visible_in_metric(self) -> bool:
        """Whether the user's metric is the loss itself, or is significantly worse on the current rows."""
        return self.metric == self.surrogate or self.metric_gap.low > 0

    @cached_property
    def is_significantly_worse(self) -> bool:
        """Whether the loss gap is significant, exceeds `MIN_RELATIVE_GAP`, and shows in the user's metric."""
        # A few outlying losses widen the interval. Clipping them can only shrink a real gap.
        clipped_losses = np.minimum(self.losses, np.quantile(self.losses, LOSS_CLIP_QUANTILE))
        gap = self.compute_loss_gap(level=GAP_CONFIDENCE_LEVEL)
        return (
            (gap.low > 0 or compute_mean_gap(*self.samples, clipped_losses, STRICT_CONFIDENCE_LEVEL).low > 0)
            and gap.value > MIN_RELATIVE_GAP * self.reference_loss
            and self.is_gap_visible_in_metric
        )

    @property
    def is_gap_ruled_out(self) -> bool:
        """Whether the whole interval of `metric_gap` is below `min_effect_size`."""
        return self.metric_gap.high < self.min_effect_size

    @cached_property
    def is_probably_worse(self) -> bool:
        """Whether the loss gap is at least `MIN_RELATIVE_EFFECT`, and significant at the lenient level."""
        gap = self.compute_loss_gap(level=LENIENT_CONFIDENCE_LEVEL)
        return self.is_significantly_worse or (
            gap.low > 0
            and gap.value >= MIN_RELATIVE_EFFECT * self.reference_loss
            and self.metric_gap.value > 0
        )

    def recompute_predictions(
        self, predict: Callable[[Any], ModelOutput], dataset: Dataset
    ) -> "ReferenceCurrentPair":
        """Return the pair with the output of `predict` on the same rows of another `dataset`."""
        reference, current = (
            replace(sample, dataset=dataset, said=predict(dataset.get_features(sample.rows)))
            for sample in self.samples
        )
        return replace(self, reference=reference, current=current)

    def convert_to_metric(self, component: Estimate) -> Estimate:
        """Return `component` of the loss gap, rescaled to the same fraction of the user's metric's gap."""
        gap = self.compute_loss_gap()
        if gap.low > 0 or gap.high < 0:
            scale = abs(self.metric_gap.value / gap.value)
        else:  # the ratio of two insignificant gaps is noise, so use the metric's local slope
            scale = self.metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, self.reference) / (
                MIN_RELATIVE_EFFECT * self.reference_loss or 1
            )
        return Estimate(component.value * scale, component.low * scale, component.high * scale)

    def compute_composition_effect(self, levels: IndexArray) -> Estimate:
        """Return the loss gap due to the changed frequencies of `levels`, with each level's loss fixed."""
        is_current = self.is_current
        weights = np.concatenate([sample.weights / sample.weights.sum() for sample in self.samples])
        before, after = (np.bincount(levels, weights * mask) for mask in (~is_current, is_current))
        # The mean loss of a level that is rare in the reference is estimated from the current rows too.
        is_rare = np.bincount(levels, ~is_current)[levels] < MIN_ROWS_PER_LEVEL
        loss_weights = np.where(is_rare, 1.0, ~is_current) * weights
        totals = np.maximum(np.bincount(levels, loss_weights), 1e-300)
        means = np.bincount(levels, loss_weights * self.losses) / totals
        # The influence function has one term for the levels' mean losses and one for their frequencies.
        influence = (after - before)[levels] * loss_weights / totals[levels] * (self.losses - means[levels])
        influence += (
            np.where(is_current, 1, -1)
            * weights
            * (means[levels] - np.where(is_current, after @ means, before @ means))
        )
        units = np.concatenate([self.reference.units, self.current.units + self.reference.units.max() + 1])
        error = compute_standard_error(influence, ClusterCodes(self.rows, units, np.zeros_like(units)))
        return error.make_interval(float((after - before) @ means), STRICT_CONFIDENCE_LEVEL)

    @cached_property
    def composition_effects(self) -> dict[str, Estimate]:
        """The largest composition effects of the shifted columns, in descending order."""
        effects = {
            name: self.compute_composition_effect(discretize_column(self.features[name]))
            for name in self.shifted_columns
        }
        return dict(sorted(effects.items(), key=lambda item: -item[1].value)[:MAX_ATTRIBUTED_COLUMNS])

    @cached_property
    def features(self) -> pd.DataFrame:
        """The raw columns on `rows`, without the ignored ones and those that differ by design."""
        if self.current.dataset.table is None:
            return pd.DataFrame(index=range(len(self.rows)))
        table = self.current.dataset.table.iloc[self.rows].reset_index(drop=True)
        if half_precision := [name for name, dtype in table.dtypes.items() if dtype == np.float16]:
            table = table.astype(dict.fromkeys(half_precision, np.float32))  # pandas cannot count float16
        return table.drop(
            columns=[
                name
                for name, column in table.items()
                if name in self.ignored_columns or self._is_time_or_identifier(column)
            ]
        )

    @cached_property
    def shifted_columns(self) -> list[str]:
        """The columns whose distribution differs after Holm's correction, by decreasing distance."""
        tests = {name: self.compare_column(column) for name, column in self.features.items()}
        p_values = {name: p_value for name, (_, p_value) in tests.items()}
        return sorted(
            select_holm_rejections(p_values, FAMILYWISE_ERROR_RATE), key=lambda name: -tests[name][0]
        )

    def _is_time_or_identifier(self, column: pd.Series) -> bool:
        """Return whether `column` is a date, an identifier, a period label, or monotonic in time."""
        if self.current_source == "later" and all(
            column[mask].nunique() == 1 for mask in (self.is_current, ~self.is_current)
        ):
            return True
        if column.dtype.kind not in "iuf":
            return to_epoch_seconds(column) is not None or is_identifier(column)
        time = self.design.time
        return bool(is_identifier(column) and np.ptp(column) < 2 * self.design.n_rows) or (
            time is not None and column.iloc[np.argsort(time[self.rows])].is_monotonic_increasing
        )


def discretize_column(column: pd.Series) -> IndexArray:
    """Return a level code for each row: its category, or its quantile bin if `column` has many numbers."""
    return (
        factorize_column(column)
        if infer_column_kind(column) == "categorical" or column.nunique() <= NUMERIC_BIN_COUNT
        else assign_quantile_bins(to_float_series(column).to_numpy(), NUMERIC_BIN_COUNT)
    )


def split_pair_by_time(
    held_out: Predictions, design: CVDesign, metric: Metric, surrogate: MeanLossMetric
) -> ReferenceCurrentPair | None:
    """Return the early and late rows of `held_out` as a pair, or None without times or enough rows."""
    if design.time is None:
        return None
    time_ranks = design.time_ranks[held_out.rows]
    is_early, is_late = _mask_early_and_late(time_ranks)
    if not is_early.any():  # the first period alone extends beyond REFERENCE_END_QUANTILE
        is_early, is_late = time_ranks == time_ranks.min(), time_ranks > time_ranks.min()
    return make_reference_current_pair(
        held_out[is_early], held_out[is_late], "later", design, metric, surrogate
    )


def make_reference_current_pair(
    reference: Predictions,
    current: Predictions,
    current_source: CurrentSource,
    design: CVDesign,
    metric: Metric,
    surrogate: MeanLossMetric,
) -> ReferenceCurrentPair | None:
    """Return a pair of subsamples of `reference` and `current`, or None if either has too few rows."""
    if min(len(reference), len(current)) < MIN_ROWS_PER_SAMPLE:
        return None
    first, second = (
        subsample_stratified(sample, MAX_ROWS_PER_SAMPLE, metric).select_distinct_rows()
        for sample in (reference, current)
    )
    return ReferenceCurrentPair(first, second, current_source, design, metric, surrogate, len(current))


def fit_reference_current_pair(validator: CrossValidator, model: Estimator) -> ReferenceCurrentPair | None:
    """Cross-validate `model` on the training or early rows, and also predict the validation or late rows.

    The result is None if there are no two samples of enough rows, or if a fit fails.
    """
    dataset, design = validator.problem, validator.design
    reference_design = replace(design, time=None)
    if design.n_validation:
        reference_rows, current_rows = validator.splits[0].train, design.validation_rows
    elif design.time is not None:
        early_rows, current_rows = map(np.flatnonzero, _mask_early_and_late(design.time_ranks))
        reference_rows = subsample_train_rows(
            dataset, reference_design, early_rows, len(validator.splits[0].train), validator.seed
        )
        if design.groups is None and len(reference_rows):
            # Blocked folds keep autocorrelation from making the reference score optimistic.
            blocks = np.zeros(design.n_rows, dtype=np.intp)
            blocks[reference_rows] = design.get_sampling_units(reference_rows)
            if len(np.unique(blocks[reference_rows])) >= MIN_UNITS_FOR_INTERVAL:
                reference_design = replace(reference_design, groups=blocks)
    else:
        return None
    if (
        min(len(reference_rows), len(current_rows)) < MIN_ROWS_PER_SAMPLE
        or len(np.unique(reference_design.get_sampling_units(reference_rows))) < 2
    ):
        return None
    max_splits = 1 if len(reference_rows) > MAX_ROWS_PER_SAMPLE else None
    splits = make_folds(dataset, reference_design, reference_rows, None, validator.seed)[:max_splits]
    test_rows = list_reference_test_rows(validator, reference_rows, splits)
    samples = [
        sample_by_class(validator, rows, MAX_ROWS_PER_SAMPLE)
        for rows in (np.concatenate(test_rows), current_rows)
    ]
    jobs = {
        fold: validator.make_job(
            model,
            split.train,
            test_rows[fold][np.isin(test_rows[fold], samples[0].indices)],
            samples[1].indices[fold :: len(splits)],
        )
        for fold, split in enumerate(splits)
    }
    (cv_result,) = validator.run_fold_jobs([jobs], "Looking for shift")
    if cv_result.errors:
        return None
    reference, current = (
        apply_sampling_weights(
            cv_result.gather_predictions(index).select_distinct_rows().pool_folds(), sample
        )
        for index, sample in enumerate(samples)
    )
    return ReferenceCurrentPair(
        reference,
        current,
        "validation" if design.n_validation else "later",
        design,
        validator.metric,
        validator.surrogate,
        len(current_rows),
    )


def _mask_early_and_late(time_ranks: IndexArray) -> tuple[BoolArray, BoolArray]:
    """Return the masks of the rows before `REFERENCE_END_QUANTILE` and from `CURRENT_START_QUANTILE` on."""
    return (
        time_ranks < np.quantile(time_ranks, REFERENCE_END_QUANTILE),
        time_ranks >= np.quantile(time_ranks, CURRENT_START_QUANTILE),
    )
