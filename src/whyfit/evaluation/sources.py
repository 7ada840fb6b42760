"""The sources of held-out predictions: refits of a model, a frozen model, or a stored table."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, Self

import numpy as np

from whyfit.arrays import BoolArray, Estimator
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError
from whyfit.estimators.fitting import predict_output
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.job import FitJob
from whyfit.metrics.base import MeanLossMetric, Metric
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.metrics.resolution import get_surrogate_metric, resolve_metric
from whyfit.metrics.scorers import FittedModelMetric

FeatureTransform = Callable[[Any], Any]


class Evaluation(Protocol):
    """The data, the splits and the metrics that predictions are scored with."""

    @property
    def problem(self) -> Dataset: ...
    @property
    def design(self) -> CVDesign: ...
    @property
    def metric(self) -> Metric: ...
    @property
    def surrogate(self) -> MeanLossMetric: ...
    @property
    def baseline_predictions(self) -> Predictions: ...


class PredictionSource(Protocol):
    """Held-out predictions, and the ways to obtain them again for other data."""

    @property
    def evaluation(self) -> Evaluation: ...
    @property
    def held_out(self) -> Predictions: ...

    def select_rows(self, mask: BoolArray) -> Self:
        """Return this source with only the dataset's rows in `mask`, for training and for testing."""

    def replace_dataset(self, dataset: Dataset) -> Self:
        """Return this source for `dataset`, which has the same rows with other feature values."""

    def predict_transformed(self, split: Split, transform: FeatureTransform) -> ModelOutput | None:
        """Return the output for the test rows of `split` after `transform`, or None if predicting fails."""


@dataclass(frozen=True, eq=False)
class RefitSource:
    """Out-of-fold predictions from clones of `model`, which are fitted on first use."""

    evaluation: CrossValidator
    model: Estimator

    @cached_property
    def held_out(self) -> Predictions:
        return self.evaluation.evaluate(self.model).held_out

    def select_rows(self, mask: BoolArray) -> Self:
        splits = [
            Split(split.train[mask[split.train]], split.test[mask[split.test]])
            for split in self.evaluation.splits
            if mask[split.train].any() and mask[split.test].any()
        ]
        excluded_rows = tuple(np.flatnonzero(~mask).tolist())
        return replace(self, evaluation=self.evaluation.with_splits(splits, excluded_rows=excluded_rows))

    def replace_dataset(self, dataset: Dataset) -> Self:
        return replace(self, evaluation=replace(self.evaluation, problem=dataset))

    def predict_transformed(self, split: Split, transform: FeatureTransform) -> ModelOutput | None:
        validator, inspector = self.evaluation, partial(_predict_after_fit, transform)
        job = validator.make_job(self.model, split.train, split.test, inspector=inspector)
        (result,) = validator.executor.run_jobs(validator.problem, [job], "Altering columns", use_cache=False)
        output: ModelOutput | None = result.inspection
        return output


def _predict_after_fit(
    transform: FeatureTransform, model: Estimator, dataset: Dataset, job: FitJob
) -> ModelOutput:
    """Return the output of the fitted `model` for the transformed test rows of `job`."""
    return predict_output(model, transform(dataset.get_features(job.predict_rows[0])), dataset)


@dataclass(frozen=True, eq=False)
class StoredSource:
    """Predictions that were made already, with a model that can make them again if `predict` is given."""

    held_out: Predictions
    baseline_predictions: Predictions
    design: CVDesign
    metric: Metric
    surrogate: MeanLossMetric
    predict: Callable[[Any], ModelOutput] | None = None  # of a frozen model

    @classmethod
    def from_output(cls, dataset: Dataset, design: CVDesign, output: ModelOutput, scoring: Any) -> Self:
        """Return the source of `output`, which has one prediction for each row of `dataset`."""
        rows, has_proba = np.arange(len(dataset)), output.proba is not None
        default_scoring = None if output.decision is None else "roc_auc"
        metric = resolve_metric(scoring or default_scoring, dataset, has_proba, len(rows))
        _validate_metric(metric, output)
        surrogate = get_surrogate_metric(metric, has_proba)
        held_out = Predictions.from_folds(dataset, design, [(0, rows, output)])
        constant = surrogate.loss.fit_constant(dataset.y, held_out.weights, len(dataset.classes))
        return cls(held_out, held_out.with_output(constant[np.zeros_like(rows)]), design, metric, surrogate)

    @property
    def evaluation(self) -> Self:
        return self

    @property
    def problem(self) -> Dataset:
        return self.held_out.dataset

    def select_rows(self, mask: BoolArray) -> Self:
        is_selected = mask[self.held_out.rows]
        baseline = self.baseline_predictions[is_selected]
        return replace(self, held_out=self.held_out[is_selected], baseline_predictions=baseline)

    def replace_dataset(self, dataset: Dataset) -> Self:
        if self.predict is None:
            raise TypeError("stored predictions cannot be made again for other feature values")
        output = self.predict(dataset.get_features(self.held_out.rows))
        return replace(
            self,
            held_out=replace(self.held_out, dataset=dataset, said=output),
            baseline_predictions=replace(self.baseline_predictions, dataset=dataset),
        )

    def predict_transformed(self, split: Split, transform: FeatureTransform) -> ModelOutput | None:
        try:
            return self.predict(transform(self.problem.get_features(split.test))) if self.predict else None
        except Exception:  # the user's model may raise anything
            return None


def _validate_metric(metric: Metric, output: ModelOutput) -> None:
    """Raise `InputError` if `metric` cannot be computed from `output` alone."""
    if isinstance(metric, FittedModelMetric):
        raise InputError(f"The metric {metric.label!r} needs the model itself, and not only its predictions.")
    if metric.response_type == "ranks" and output.proba is None and output.decision is None:
        raise InputError(f"The {metric.label} needs scores or probabilities, but the predictions are labels.")
    scores = output.decision
    if metric.response_type == "labels" and scores is not None and not scores.min() < 0 < scores.max():
        raise InputError(
            f"The {metric.label} needs decisions, but these scores have no threshold; "
            "give labels, or probabilities from 0 to 1."
        )
