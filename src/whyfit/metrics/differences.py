"""Score differences with confidence intervals: paired on the same rows, or between two sets of rows."""

from dataclasses import replace

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.losses import PRECOMPUTED_LOSS
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import GAIN_VARIANCE_INFLATION, compute_standard_error

MAX_VARIANCE_GROWTH = 3.0  # above this ratio of losses, the two samples clearly share no common scale
WINSORIZING_QUANTILES = (0.99, 0.96, 0.9, 0.5, 0.15)  # of the per-row gains
# Winsorizing is tried if the top 1% of the rows hold this fraction of the gains' sum of squares.
MIN_TAIL_FRACTION_FOR_WINSORIZING = 0.2


def compute_paired_gain(
    before: Predictions, after: Predictions, metric: Metric, level: float = 0.95
) -> Estimate:
    """Return how much better `after` scores than `before` on the same rows, in the units of `metric`.

    Positive is better. The value is the difference of the two reported scores. The interval comes from the
    paired influence values, summed over independent units.
    """
    if not np.array_equal(before.rows, after.rows):
        raise ValueError("`before` and `after` must hold the same rows in the same order")
    gain = compute_symmetric_paired_gain(before, after, metric, level)
    if isinstance(metric, MeanLossMetric) and metric.loss.is_smooth and gain.low <= 0 < gain.value:
        return replace(gain, low=max(gain.low, _compute_winsorized_lower_bound(before, after, metric, level)))
    return gain


def compute_score_gap(
    reference: Predictions, current: Predictions, metric: Metric, level: float = 0.95
) -> Estimate:
    """Return how much worse `current` scores than `reference`, on different rows. Positive is worse."""
    reference_error, current_error = (
        metric.linearize_score(predictions).standard_error for predictions in (reference, current)
    )
    # Under the null hypothesis the current rows vary as the reference rows do, which bounds their error from
    # below. That guards against a small sample with low variance by chance, and against undeclared groups.
    # The standard deviation of a loss is proportional to its mean, and the common mean lies between the two.
    variance_growth = np.clip(
        metric.compute_excess_loss(current) / (metric.compute_excess_loss(reference) or np.inf),
        1,
        MAX_VARIANCE_GROWTH,
    )
    null_error = reference_error.value * np.sqrt(variance_growth * len(reference) / len(current))
    current_error = (
        current_error if current_error.value >= null_error else replace(current_error, value=null_error)
    )
    return (reference_error + current_error).make_interval(
        metric.sign * (metric.score(reference) - metric.score(current)), level
    )


def compute_mean_gap(
    reference: Predictions, current: Predictions, values: FloatArray, level: float = 0.95
) -> Estimate:
    """Return how much higher the mean of `values` is on the current rows than on the reference rows.

    `values` has the reference rows first.
    """
    return compute_score_gap(
        reference.with_output(ModelOutput(values[: len(reference)])),
        current.with_output(ModelOutput(values[len(reference) :])),
        MeanLossMetric(name="mean", label="mean", loss=PRECOMPUTED_LOSS),
        level,
    )


def compute_relative_loss_reduction(before: Predictions, after: Predictions, metric: Metric) -> float:
    """Return the fraction of the excess loss of `before` that `after` removes."""
    excess_loss = metric.compute_excess_loss(before)
    return 1 - metric.compute_excess_loss(after) / excess_loss if excess_loss else 0.0


def compute_symmetric_paired_gain(
    before: Predictions, after: Predictions, metric: Metric, level: float = 0.95
) -> Estimate:
    """Return the gain of `after` over `before` with a symmetric t interval.

    Unlike in `compute_paired_gain`, a few extreme rows can pull the lower bound far down.
    """
    before_score, after_score = metric.linearize_score(before), metric.linearize_score(after)
    error = compute_standard_error(
        after_score.influence - before_score.influence,
        after_score.clusters,
        GAIN_VARIANCE_INFLATION,
        min(before_score.error_floor, after_score.error_floor),
    )
    return error.make_interval(metric.sign * (after_score.value - before_score.value) + 0.0, level)


def _compute_winsorized_lower_bound(
    before: Predictions, after: Predictions, metric: MeanLossMetric, level: float
) -> float:
    """Return a lower bound of the gain from winsorized row gains, or -inf if they have no heavy tail.

    A model with huge errors on two rows has a huge standard error, although it is clearly worse. Capping the
    largest gains can only lower their mean, so the bound also holds for the uncapped gain.
    """
    after_losses = after.get_row_losses(metric.loss)
    gains = before.get_row_losses(metric.loss) - after_losses
    squares, caps = np.maximum(gains, 0) ** 2, np.quantile(gains, WINSORIZING_QUANTILES)
    if squares[gains >= caps[0]].sum() < MIN_TAIL_FRACTION_FOR_WINSORIZING * (gains @ gains):
        return -np.inf
    # The losses are passed as outputs, so that the folds and the metric's transform are handled as usual.
    loss_metric = replace(metric, loss=PRECOMPUTED_LOSS)
    winsorized = (np.minimum(gains, cap) for cap in caps)
    baselines = (
        before.with_output(ModelOutput(after_losses + row_gains))
        for row_gains in winsorized
        if row_gains @ before.weights > 0
    )
    improved = after.with_output(ModelOutput(after_losses))
    return max(
        (compute_symmetric_paired_gain(baseline, improved, loss_metric, level).low for baseline in baselines),
        default=-np.inf,
    )
