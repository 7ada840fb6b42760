"""The `Metric` base class, and metrics that are a mean of a row loss. Scores keep their natural sign."""

import math
from dataclasses import dataclass
from statistics import median
from typing import Any, Literal

import numpy as np
from scipy.special import expit, logit

from whyfit.arrays import FloatArray, IndexArray
from whyfit.metrics.losses import Loss
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import ClusterCodes, StandardError, compute_mean_influence, compute_standard_error

# The mean of per-fold RMSE or F1 is biased on small folds (on single rows, RMSE becomes MAE), so folds with
# fewer rows are pooled.
MIN_UNPOOLED_FOLD_ROWS = 5
# A higher limit applies if more than ten folds are needed to cover the rows.
MIN_UNPOOLED_ROWS_WITH_MANY_FOLDS, MANY_FOLDS_THRESHOLD = 30, 10.5
RULE_OF_THREE = 3  # after no error in n rows, the rate is below 3 / n with 95% confidence


@dataclass(frozen=True, eq=False)
class LinearizedScore:
    """A score and its influence values, which is all that a confidence interval needs of a metric."""

    value: float
    influence: FloatArray
    clusters: ClusterCodes
    error_floor: float = 0.0  # the effect of one row, for a discrete metric

    @property
    def standard_error(self) -> StandardError:
        return compute_standard_error(self.influence, self.clusters, error_floor=self.error_floor)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """A scoring rule. A subclass scores one sample, and this class handles folds and intervals."""

    name: str
    label: str
    loss: Loss  # the row loss that it averages, or else the closest smooth one
    response_type: Literal["values", "probabilities", "ranks", "labels"] = "values"
    higher_is_better: bool = False
    is_fraction: bool = False  # the score lies in [0, 1]
    positive_class: int | None = None  # class code, for a per-class metric

    @property
    def sign(self) -> int:
        return 1 if self.higher_is_better else -1

    def score_sample(self, sample: Predictions) -> float:
        """Return the score of `sample`, ignoring folds. NaN if undefined, as AUC is on a single class."""
        raise NotImplementedError

    def compute_influence(self, sample: Predictions) -> FloatArray:
        """Return each prediction's weight times the derivative of `score_sample` with respect to it."""
        raise NotImplementedError

    def compute_error_floor(self, predictions: Predictions) -> float:
        """Return the minimum standard error: the effect of one row on a discrete metric, else 0."""
        return 0.0

    def get_perfect_score(self, predictions: Predictions) -> float:
        """Return the score of perfect predictions."""
        return float(self.higher_is_better)

    def score(self, predictions: Predictions) -> float:
        """Return the mean score over folds, as in scikit-learn, or the pooled score if folds are small."""
        scores = [score for _, score in self._get_fold_scores(predictions)]
        return math.fsum(scores) / len(scores)

    def is_pooled(self, predictions: Predictions) -> bool:
        """Return whether `score` pools several folds into one sample."""
        return len(self._get_fold_scores(predictions)) == 1 < len(predictions.fold_indices)

    def compute_excess_loss(self, predictions: Predictions) -> float:
        """Return the distance from the perfect score as a loss: MSE for RMSE, and 1 − AUC for AUC."""
        return abs(self.get_perfect_score(predictions) - self.score(predictions))

    def convert_fraction_to_gain(self, loss_fraction: float, predictions: Predictions) -> float:
        """Return the gain, in the metric's units, from removing `loss_fraction` of the excess loss."""
        return loss_fraction * self.compute_excess_loss(predictions)

    def linearize_score(self, predictions: Predictions) -> LinearizedScore:
        """Return the score with its influence values, cached on `predictions`."""
        return predictions.get_or_compute(
            (self, "linearized"), lambda: self._compute_linearized_score(predictions)
        )

    def estimate_score(self, predictions: Predictions, level: float = 0.95) -> Estimate:
        """Return the score of `predictions` and its interval, skewed away from the perfect score."""
        linearized = self.linearize_score(predictions)
        value, half_width = linearized.value, linearized.standard_error.make_interval(0.0, level).high
        if self.is_fraction:
            return _make_logit_interval(
                value, half_width, RULE_OF_THREE * (linearized.error_floor or 1 / len(predictions))
            )
        perfect_score = self.get_perfect_score(predictions)
        distance = self.sign * (perfect_score - value)
        if not distance > 0:
            return Estimate(value, value - half_width, value + half_width)
        # The interval is symmetric in the square root of the distance.
        root_half_width = half_width / (2 * math.sqrt(distance))
        bounds = [
            perfect_score - self.sign * max(math.sqrt(distance) + direction * root_half_width, 0) ** 2
            for direction in (-1, 1)
        ]
        return Estimate(value, min(*bounds, value), max(*bounds, value))

    def _compute_linearized_score(self, predictions: Predictions) -> LinearizedScore:
        fold_scores, value = self._get_fold_scores(predictions), self.score(predictions)
        influence = np.zeros(len(predictions))
        for indices, score in fold_scores:
            sample = predictions[indices]
            # Influence sums to zero within a fold, so the fold's deviation from the mean score is distributed
            # over its rows.
            fold_deviation = (score - value) * sample.weights / sample.weights.sum()
            influence[indices] = (self.compute_influence(sample) + fold_deviation) / len(fold_scores)
        return LinearizedScore(value, influence, predictions.clusters, self.compute_error_floor(predictions))

    def _get_fold_scores(self, predictions: Predictions) -> list[tuple[IndexArray, float]]:
        """Return the indices and score of each fold, or a single pair if the folds are pooled."""

        def compute_fold_scores() -> list[tuple[IndexArray, float]]:
            if not self._needs_pooling(predictions):
                fold_scores = [
                    (indices, self.score_sample(predictions[indices])) for indices in predictions.fold_indices
                ]
                defined = [fold for fold in fold_scores if not math.isnan(fold[1])]
                # Scores of different fits share no scale, so a ranking metric omits undefined folds instead
                # of pooling.
                if len(defined) == len(fold_scores) or (defined and self.response_type == "ranks"):
                    return defined
            return [(np.arange(len(predictions)), self.score_sample(predictions))]

        return predictions.get_or_compute((self, "fold_scores"), compute_fold_scores)

    def _needs_pooling(self, predictions: Predictions) -> bool:
        """Return whether the folds are too small to be scored separately."""
        fold_size: float = median(count for count in np.bincount(predictions.folds).tolist() if count)
        return fold_size < MIN_UNPOOLED_FOLD_ROWS or (
            fold_size < MIN_UNPOOLED_ROWS_WITH_MANY_FOLDS
            and len(np.unique(predictions.rows)) > MANY_FOLDS_THRESHOLD * fold_size
        )


def _make_logit_interval(value: float, half_width: float, boundary_width: float) -> Estimate:
    """Return an interval that is symmetric on the logit scale, or `boundary_width` wide at 0 and 1."""
    if not 0 < value < 1:
        return Estimate(value, max(value - boundary_width, 0.0), min(value + boundary_width, 1.0))
    logit_half_width = half_width / (value * (1 - value))
    return Estimate(
        value, float(expit(logit(value) - logit_half_width)), float(expit(logit(value) + logit_half_width))
    )


@dataclass(frozen=True, kw_only=True)
class MeanLossMetric(Metric):
    """A `transform` of the weighted mean of `loss`: the mean, its root, 1 − mean, or 1 − mean / variance."""

    transform: Literal["mean", "root", "complement", "explained"] = "mean"

    def score_sample(self, sample: Predictions) -> float:
        mean_loss = sample.compute_mean_loss(self.loss)
        if self.transform == "explained":
            return 1 - mean_loss / (
                float(np.average(_compute_squared_deviations(sample), weights=sample.weights)) or math.nan
            )
        return float(self._apply_transform(mean_loss))

    def compute_influence(self, sample: Predictions) -> FloatArray:
        mean_loss = sample.compute_mean_loss(self.loss)
        mean_influence = compute_mean_influence(sample.get_row_losses(self.loss), sample.weights)
        if self.transform != "explained":
            return np.asarray(self._differentiate_transform(mean_loss) * mean_influence)
        deviations = _compute_squared_deviations(sample)
        variance = float(np.average(deviations, weights=sample.weights)) or math.nan
        return (
            mean_loss / variance * compute_mean_influence(deviations, sample.weights) - mean_influence
        ) / variance

    def _apply_transform(self, mean_losses: Any) -> Any:
        if self.transform == "root":
            return np.sqrt(np.maximum(mean_losses, 0))
        return 1 - mean_losses if self.transform == "complement" else mean_losses

    def _differentiate_transform(self, mean_losses: Any) -> Any:
        """Return the derivative of `_apply_transform` at `mean_losses`."""
        if self.transform == "root":
            return 1 / np.where(mean_losses > 0, 2 * self._apply_transform(mean_losses), 1)
        return np.full_like(mean_losses, -1.0 if self.transform == "complement" else 1.0)

    def _compute_linearized_score(self, predictions: Predictions) -> LinearizedScore:
        """Linearize all folds in one vectorized pass, since this dominates a curve with shared fits."""
        if self.transform == "explained" or self._needs_pooling(predictions):
            return super()._compute_linearized_score(predictions)
        losses, weights, folds = predictions.get_row_losses(self.loss), predictions.weights, predictions.folds
        fold_weights = np.bincount(folds, weights)
        is_nonempty = fold_weights > 0
        fold_weights[~is_nonempty] = 1
        mean_losses = np.bincount(folds, weights * losses) / fold_weights
        scores, slopes = self._apply_transform(mean_losses), self._differentiate_transform(mean_losses)
        fold_count = int(is_nonempty.sum())
        value = math.fsum(scores[is_nonempty]) / fold_count
        if not math.isfinite(value):
            return super()._compute_linearized_score(predictions)
        deviations = slopes[folds] * (losses - mean_losses[folds]) + (scores - value)[folds]
        influence = deviations * weights / (fold_weights * fold_count)[folds]
        return LinearizedScore(value, influence, predictions.clusters, self.compute_error_floor(predictions))

    def compute_error_floor(self, predictions: Predictions) -> float:
        return 0.0 if self.loss.is_smooth else 1 / len(np.unique(predictions.rows))

    def compute_excess_loss(self, predictions: Predictions) -> float:
        return super().compute_excess_loss(predictions) ** (2 if self.transform == "root" else 1)

    def convert_fraction_to_gain(self, loss_fraction: float, predictions: Predictions) -> float:
        if self.transform == "root":
            return self.score(predictions) * (1 - math.sqrt(max(1 - loss_fraction, 0)))
        return super().convert_fraction_to_gain(loss_fraction, predictions)

    def _needs_pooling(self, predictions: Predictions) -> bool:
        return self.transform in ("root", "explained") and super()._needs_pooling(predictions)


def _compute_squared_deviations(sample: Predictions) -> FloatArray:
    return np.asarray((sample.y_true - np.average(sample.y_true, weights=sample.weights)) ** 2)
