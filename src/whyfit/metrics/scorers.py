"""scikit-learn scorers as metrics: replayed on stored predictions, or called on the fitted model."""

import math
import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.metaestimators import available_if

from whyfit.arrays import Array, Estimator, FloatArray, IndexArray
from whyfit.data.cv_design import TIME_BLOCK_COUNT
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError, describe_exception
from whyfit.metrics.base import LinearizedScore, Metric
from whyfit.metrics.predictions import Predictions
from whyfit.stats.intervals import ClusterCodes, compute_mean_influence

JACKKNIFE_BLOCK_COUNT = TIME_BLOCK_COUNT  # so that time blocks are left out one at a time
MODEL_JACKKNIFE_BLOCK_COUNT = 10  # fewer, since each block costs a prediction pass


class FittedModelRequiredError(Exception):
    """The scorer requested predictions for inputs other than the stored ones."""


class ReplayEstimator(BaseEstimator):
    """An estimator that returns stored predictions, so that scoring needs no fit. It records the calls."""

    def __init__(self, sample: Predictions) -> None:
        self.sample = sample
        self.X, self.classes_ = sample.dataset.get_features(sample.rows), sample.dataset.classes
        self.called_methods: set[str] = set()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "classifier" if len(self.classes_) else "regressor"
        return tags

    def apply_scorer(self, scorer: Any, weighted: bool) -> float:
        """Return the value of `scorer` on the stored predictions, with sample weights if `weighted`."""
        score_params = {"sample_weight": self.sample.weights} if weighted else {}
        with warnings.catch_warnings(action="ignore"):
            return float(
                scorer(self, self.X, self.sample.dataset.get_labels(self.sample.rows), **score_params)
            )

    def predict(self, X: Any) -> Any:
        output = self.sample.said
        return self._replay_response(
            "predict", X, self.classes_[output.value] if len(self.classes_) else output.value
        )

    @available_if(
        lambda self: (
            (len(self.classes_) and self.sample.said.decision is None) or self.sample.said.proba is not None
        )
    )  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self._replay_response(
            "predict_proba", X, self.sample.said.get_probabilities(len(self.classes_))
        )

    @available_if(lambda self: self.sample.said.decision is not None)  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self._replay_response("decision_function", X, self.sample.said.decision)

    def _replay_response(self, method: str, X: Any, stored: Array | None) -> Any:
        if X is not self.X:
            raise FittedModelRequiredError
        self.called_methods.add(method)
        return np.array(stored)  # a copy, since the scorer may mutate it


@dataclass(frozen=True, kw_only=True)
class ScorerMetric(Metric):
    """A scorer that needs only the predictions. Its intervals come from a block jackknife over units."""

    scorer: Any
    is_negated: bool = False  # `scorer` returns a negated loss
    # For a scorer that sums over rows: the fold size that the sum is scaled to.
    sum_row_count: float | None = None

    def score_sample(self, sample: Predictions) -> float:
        dataset = sample.dataset
        lacks_class = dataset.task == "classification" and len(np.unique(sample.y_true)) < len(
            dataset.classes
        )
        if lacks_class and len(dataset.classes) == 2:
            return math.nan
        try:
            score = ReplayEstimator(sample).apply_scorer(self.scorer, dataset.weights is not None)
        except Exception as error:
            if lacks_class:
                return math.nan
            raise InputError(
                f"The metric {self.label!r} can't score this model ({describe_exception(error)})."
            ) from error
        score *= self.sum_row_count / len(sample) if self.sum_row_count else 1
        return -score if self.is_negated else score

    def get_perfect_score(self, predictions: Predictions) -> float:
        return predictions.get_or_compute(
            (self, "perfect_score"), lambda: self.score(predictions.with_perfect_output())
        )

    def _needs_pooling(self, predictions: Predictions) -> bool:
        return bool(self.sum_row_count) or super()._needs_pooling(predictions)

    def _compute_linearized_score(self, predictions: Predictions) -> LinearizedScore:
        units = np.unique(predictions.units, return_inverse=True)[1]
        sampling_units = units if units.max() >= 2 else np.unique(predictions.rows, return_inverse=True)[1]
        blocks = (
            np.random.default_rng(0).permutation(sampling_units.max() + 1)[sampling_units]
            % JACKKNIFE_BLOCK_COUNT
        )
        block_count = int(blocks.max()) + 1
        jackknife_scores = np.array(
            [self.score_sample(predictions[blocks != block]) for block in range(block_count)]
        )
        finite_scores = jackknife_scores[np.isfinite(jackknife_scores)]
        block_influence = (
            np.nan_to_num((finite_scores.mean() if len(finite_scores) else 0) - jackknife_scores)
            * (block_count - 1)
            / block_count
        )
        influence = block_influence[blocks] / np.bincount(blocks)[blocks]
        # The blocks span folds, so the deviation of each fold is added. It cancels within each block.
        value, fold_scores = self.score(predictions), self._get_fold_scores(predictions)
        if block_count == JACKKNIFE_BLOCK_COUNT < units.max():
            for indices, score in fold_scores:
                influence[indices] += ((score - value) / len(fold_scores) - influence[indices].sum()) / len(
                    indices
                )
        error_floor = 0.0
        if self.response_type == "labels":
            error_floor = abs(self.get_perfect_score(predictions) - value) / max(
                int((predictions.y_true != predictions.said.value).sum()), 1
            )
        return LinearizedScore(value, influence, ClusterCodes(blocks, blocks, predictions.folds), error_floor)


@dataclass(frozen=True, eq=False)
class FittedModelScorer:
    """Applies a scorer to the fitted model, giving each row a pseudo-value whose mean is the score."""

    scorer: Any

    def __call__(self, model: Estimator, dataset: Dataset, rows: IndexArray) -> FloatArray:
        def score_rows(subset: IndexArray) -> float:
            score_params = {} if dataset.weights is None else {"sample_weight": dataset.weights[subset]}
            return float(
                self.scorer(model, dataset.get_features(subset), dataset.get_labels(subset), **score_params)
            )

        full_score, blocks = (
            score_rows(rows),
            np.unique(rows % MODEL_JACKKNIFE_BLOCK_COUNT, return_inverse=True)[1],
        )
        block_count = int(blocks.max()) + 1
        try:
            jackknife_scores = np.array([score_rows(rows[blocks != block]) for block in range(block_count)])
        except Exception:  # too few rows remain; the variance between folds still gives an interval
            return np.full(len(rows), full_score)
        deviations = np.nan_to_num((1 - block_count) * (jackknife_scores - full_score))[blocks]
        return np.asarray(full_score + deviations - np.average(deviations, weights=dataset.get_weights(rows)))


@dataclass(frozen=True, kw_only=True)
class FittedModelMetric(Metric):
    """A scorer that predicts other rows or inspects the model. It keeps scikit-learn's sign."""

    model_scorer: FittedModelScorer = field(compare=False)
    pseudo_value_column: int = 0  # index into `ModelOutput.pseudo_values`

    def score_sample(self, sample: Predictions) -> float:
        pseudo_values = sample.said.pseudo_values
        return (
            math.nan
            if pseudo_values is None
            else float(np.average(pseudo_values[:, self.pseudo_value_column], weights=sample.weights))
        )

    def compute_influence(self, sample: Predictions) -> FloatArray:
        pseudo_values = sample.said.pseudo_values
        return (
            np.full(len(sample), math.nan)
            if pseudo_values is None
            else compute_mean_influence(pseudo_values[:, self.pseudo_value_column], sample.weights)
        )

    def get_perfect_score(self, predictions: Predictions) -> float:
        """Return a heuristic, as no perfect model exists: 0 for a negated loss, else at least 1."""
        score = self.score(predictions)
        return 0.0 if score < 0 else 1.0 if score <= 1 else 2 * score

    def _needs_pooling(self, predictions: Predictions) -> bool:
        return False

    def _compute_linearized_score(self, predictions: Predictions) -> LinearizedScore:
        blocks = predictions.rows % MODEL_JACKKNIFE_BLOCK_COUNT
        return replace(
            super()._compute_linearized_score(predictions),
            clusters=ClusterCodes(blocks, blocks, predictions.folds),
        )


def respects_weights(metric: Metric, dataset: Dataset) -> bool:
    """Return whether `metric` applies row weights. A scorer receives them only if `dataset` has weights."""
    return dataset.weights is not None or not isinstance(metric, ScorerMetric)
