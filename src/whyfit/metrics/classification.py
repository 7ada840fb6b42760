"""Classification metrics that are not means over rows: confusion matrix ratios and ranking areas."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.metrics.base import Metric
from whyfit.metrics.predictions import Predictions


@dataclass(frozen=True, kw_only=True)
class TverskyMetric(Metric):
    """TP / (TP + a · FN + b · FP), which covers precision, recall, Jaccard and every F-score.

    It scores `positive_class`, or is the macro average if that is None.
    """

    false_negative_weight: float
    false_positive_weight: float
    true_classes_only: bool = False  # exclude classes that are predicted but absent from the target

    def score_sample(self, sample: Predictions) -> float:
        if sample.y_true.min() == sample.y_true.max():
            return math.nan
        scores, _, class_weights = self._score_classes(sample)
        return float(scores @ class_weights)

    def compute_influence(self, sample: Predictions) -> FloatArray:
        scores, denominators, class_weights = self._score_classes(sample)
        y_true, y_pred, scales = sample.y_true, sample.said.value, class_weights / denominators
        error_influence = (
            -self.false_negative_weight * (scores * scales)[y_true]
            - self.false_positive_weight * (scores * scales)[y_pred]
        )
        return sample.weights * np.where(y_true == y_pred, ((1 - scores) * scales)[y_true], error_influence)

    def compute_error_floor(self, predictions: Predictions) -> float:
        distinct = predictions.select_distinct_rows()
        _, denominators, class_weights = self._score_classes(distinct)
        return float(
            max(self.false_negative_weight, self.false_positive_weight)
            * distinct.weights.mean()
            * (class_weights / denominators).max()
        )

    def _score_classes(self, sample: Predictions) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each class's score, the denominator of that score, and the class's weight in the average."""
        n_classes, y_true, y_pred = len(sample.dataset.classes), sample.y_true, sample.said.value
        true_positives = np.bincount(y_true, sample.weights * (y_true == y_pred), n_classes)
        actual, predicted = (np.bincount(codes, sample.weights, n_classes) for codes in (y_true, y_pred))
        denominators = (
            true_positives
            + self.false_negative_weight * (actual - true_positives)
            + self.false_positive_weight * (predicted - true_positives)
        )
        # A class with a zero denominator scores 0.
        denominators = np.where(denominators > 0, denominators, sample.weights.mean())
        is_included = actual > 0 if self.true_classes_only else actual + predicted > 0
        is_included = (
            is_included if self.positive_class is None else np.arange(n_classes) == self.positive_class
        )
        return true_positives / denominators, denominators.astype(float), is_included / is_included.sum()


# Maps each prediction's dense rank (0 for the highest score), positive mask and weight to the area and its
# derivative with respect to each weight.
AreaFunction = Callable[[IndexArray, BoolArray, FloatArray], tuple[float, FloatArray]]


@dataclass(frozen=True, kw_only=True)
class RankingMetric(Metric):
    """An area under a curve for `positive_class`, or the mean of the one-vs-rest areas if that is None."""

    compute_area: AreaFunction = field(compare=False)

    def score_sample(self, sample: Predictions) -> float:
        areas = [area for area, _ in self._compute_class_areas(sample)]
        return float(np.mean(areas)) if areas else math.nan

    def compute_influence(self, sample: Predictions) -> FloatArray:
        gradients = [gradient for _, gradient in self._compute_class_areas(sample)]
        return sample.weights * (np.mean(gradients, axis=0) if gradients else math.nan)

    def _compute_class_areas(self, sample: Predictions) -> list[tuple[float, FloatArray]]:
        """Return the area and its gradient for each scored class that has both positive and negative rows."""
        dataset = sample.dataset
        ranking_scores, areas = sample.said.get_ranking_scores(len(dataset.classes)), []
        for class_code in dataset.scored_classes if self.positive_class is None else [self.positive_class]:
            is_positive = sample.y_true == class_code
            if is_positive.any() and not is_positive.all():
                ranks = np.unique(-ranking_scores[:, class_code], return_inverse=True)[1]
                areas.append(self.compute_area(ranks, is_positive, sample.weights))
        return areas


def compute_roc_auc(
    ranks: IndexArray, is_positive: BoolArray, weights: FloatArray
) -> tuple[float, FloatArray]:
    """Return the ROC AUC and its gradient with respect to `weights`, from DeLong's placement values.

    A tie counts as half a concordant pair.
    """
    positives, negatives = (
        np.bincount(ranks, weights * class_mask) for class_mask in (is_positive, ~is_positive)
    )
    positive_placements = 1 - (negatives.cumsum() - negatives / 2) / negatives.sum()
    negative_placements = (positives.cumsum() - positives / 2) / positives.sum()
    area = float(positive_placements @ positives / positives.sum())
    positive_gradient, negative_gradient = (
        (positive_placements - area) / positives.sum(),
        (negative_placements - area) / negatives.sum(),
    )
    return area, np.where(is_positive, positive_gradient[ranks], negative_gradient[ranks])


def compute_average_precision(
    ranks: IndexArray, is_positive: BoolArray, weights: FloatArray
) -> tuple[float, FloatArray]:
    """Return the average precision and its gradient with respect to `weights`.

    A prediction affects the precision at its rank and at every lower score.
    """
    positives, predicted_positives = (
        np.bincount(ranks, weights * is_positive),
        np.bincount(ranks, weights).cumsum(),
    )
    precision, recall_step = positives.cumsum() / predicted_positives, positives / positives.sum()
    area = float(precision @ recall_step)

    def sum_over_lower_scores(values: FloatArray) -> FloatArray:
        return np.asarray((values * recall_step / predicted_positives)[::-1].cumsum()[::-1])

    positive_gradient = (precision - area) / positives.sum() + sum_over_lower_scores(1 - precision)
    return area, np.where(is_positive, positive_gradient[ranks], -sum_over_lower_scores(precision)[ranks])
