"""Choosing the cheapest exact way to get a model's predictions at each step of its training."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.utils import get_tags

from whyfit.analysis.parameter_sweep import read_derived_params
from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_fitted_final_estimator, get_model_name, iter_layers
from whyfit.estimators.fitting import (
    get_fitted_adapter,
    is_standard_pipeline,
    predict_output,
    transform_to_final_step,
)
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.job import FitJob
from whyfit.metrics.model_output import ModelOutput

MAX_POINT_COUNT = 100
MAX_REFITTED_POINT_COUNT = 12  # evenly spaced, they cost as much as six full fits
MIN_DEFAULT_EPOCHS, MAX_DEFAULT_EPOCHS = 20, 200
OutputsByStep = dict[int, tuple[ModelOutput, ...]]  # one output for each set in `FitJob.predict_rows`


@dataclass(frozen=True)
class StepPlan:
    """One model and an inspector that returns its predictions at each step, or else a model for each step."""

    unit: str
    models: Mapping[int, Estimator]  # by their number of steps
    inspector: Callable[[Estimator, Dataset, FitJob], OutputsByStep] | None = None  # runs in the worker


def plan_steps(validator: CrossValidator, model: Estimator, step_count: int | None) -> StepPlan:
    """Return a plan for the predictions of `model` over `step_count` steps, by default its own number.

    It uses staged predictions, an epoch callback, `partial_fit` or refits: the first that the model supports.
    """
    model = clone(model).set_params(**read_derived_params(validator, model))
    layers = list(iter_layers(model))
    for prefix, layer in layers:
        adapter = get_adapter(layer)
        if param_name := adapter.rounds_param or adapter.epochs_param:
            planned = step_count or adapter.get_effective_params().get(param_name) or 0
            model.set_params(**{prefix + param_name: step_count} if step_count else {})
            if adapter.rounds_param:
                return StepPlan("members", {planned: model}, partial(_predict_stages, planned))
            return StepPlan("epochs", {planned: model}, _EpochObserver(planned))
        if not is_standard_pipeline(layer):
            break
    *wrappers, (prefix, estimator) = layers
    only_transforms = all(
        is_standard_pipeline(outer) or hasattr(outer, "inverse_func") for _, outer in wrappers
    )
    if hasattr(estimator, "partial_fit") and only_transforms and not get_adapter(estimator).epochs_param:
        epoch_count = step_count or min(
            max(getattr(estimator, "max_iter", 0), MIN_DEFAULT_EPOCHS), MAX_DEFAULT_EPOCHS
        )
        if getattr(estimator, "early_stopping", False):
            estimator.set_params(early_stopping=False)
        wrapper = _PartialFitWrapper(estimator)
        model = model.set_params(**{prefix.removesuffix("__"): wrapper}) if prefix else wrapper
        return StepPlan("epochs", {epoch_count: model}, partial(_predict_after_partial_fits, epoch_count))
    return _plan_refits(model, prefix, estimator, step_count)


def _plan_refits(model: Estimator, prefix: str, estimator: Estimator, step_count: int | None) -> StepPlan:
    """Return a plan that refits `model` at several step counts of its final `estimator`, at `prefix`."""
    adapter = get_adapter(estimator)
    declared = adapter.family.hyperparameters if adapter.family else ()
    counter = next((param for param in declared if param.role in ("rounds", "members")), None)
    if counter is None or (param_name := adapter.find_param_name(counter)) is None:
        raise InputError(
            f"{get_model_name(model)} has no steps to follow here: it needs staged predictions, partial_fit, "
            'or from_function with an "epochs" role.'
        )
    last_step = step_count or int(adapter.get_effective_params().get(param_name) or counter.default)
    models = {
        step: clone(model).set_params(**{prefix + param_name: step})
        for step in _select_steps(last_step, last_step, MAX_REFITTED_POINT_COUNT)
    }
    return StepPlan("epochs" if counter.unit == "current" else "members", models)


def _select_steps(last_step: int, planned_steps: int, point_count: int = MAX_POINT_COUNT) -> list[int]:
    """Return up to about `point_count` evenly spaced steps from 1 to `last_step`.

    The spacing follows from `planned_steps`, so that folds which stop at different steps have the same grid.
    """
    stride = math.ceil((planned_steps or last_step) / point_count)
    return sorted({1, *range(stride, last_step, stride), last_step})


def _transform_predict_rows(model: Estimator, dataset: Dataset, job: FitJob) -> tuple[Estimator, list[Any]]:
    """Return the final step of the fitted `model`, and the features that it receives for each set of rows."""
    pairs = [transform_to_final_step(model, dataset.get_features(rows)) for rows in job.predict_rows]
    return pairs[0][0], [X for _, X in pairs]


def _predict_stages(planned_steps: int, model: Estimator, dataset: Dataset, job: FitJob) -> OutputsByStep:
    """Return the predictions of the fitted ensemble `model` from its first n members, for several n."""
    estimator, feature_sets = _transform_predict_rows(model, dataset, job)
    adapter = get_fitted_adapter(estimator)
    steps = _select_steps(adapter.count_fitted_rounds(), planned_steps)
    stages = (adapter.predict_at_rounds(X, dataset, steps) for X in feature_sets)
    return dict(zip(steps, zip(*stages, strict=True), strict=True))


def _predict_after_partial_fits(
    epoch_count: int, model: Estimator, dataset: Dataset, job: FitJob
) -> OutputsByStep:
    """Continue training `model` from one epoch to `epoch_count`, and return its predictions on the way."""
    estimator, feature_sets = _transform_predict_rows(model, dataset, job)
    wrapper = estimator
    while not isinstance(wrapper, _PartialFitWrapper):
        wrapper = wrapper[-1] if is_standard_pipeline(wrapper) else wrapper.regressor_
    steps, outputs_by_step = _select_steps(epoch_count, epoch_count), {}
    for epoch in range(1, epoch_count + 1):
        if epoch > 1:
            wrapper.run_epoch_()
        if epoch in steps:
            outputs_by_step[epoch] = tuple(predict_output(estimator, X, dataset) for X in feature_sets)
    return outputs_by_step


@dataclass(frozen=True)
class _EpochObserver:
    """Records predictions during a network's own fit, so that its schedules and callbacks run unchanged."""

    epoch_count: int

    def attach_to_model(self, model: Estimator, dataset: Dataset, job: FitJob) -> None:
        """Register a callback on `model` that stores its predictions at selected epochs."""
        adapter = get_adapter(get_fitted_final_estimator(model))
        steps, model.outputs_by_step_ = _select_steps(self.epoch_count, self.epoch_count), {}

        def record_predictions() -> None:
            if (epoch := adapter.count_fitted_rounds()) in steps:
                with suppress(ValueError):  # a run that diverges to NaN still has a curve until then
                    model.outputs_by_step_[epoch] = tuple(
                        predict_output(model, dataset.get_features(rows), dataset)
                        for rows in job.predict_rows
                    )

        adapter.add_epoch_callback(record_predictions)

    def __call__(self, model: Estimator, dataset: Dataset, job: FitJob) -> OutputsByStep:
        return dict(model.outputs_by_step_)


class _PartialFitWrapper(BaseEstimator):
    """`fit` runs one epoch of the estimator's `partial_fit`, and each call of `run_epoch_` runs another."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a clone of the estimator for one epoch."""
        fit_params = {"classes": np.unique(y)} if is_classifier(self.estimator) else {}
        fit_params |= {} if sample_weight is None else {"sample_weight": sample_weight}
        self.estimator_ = clone(self.estimator)
        if isinstance(seed := getattr(self.estimator_, "random_state", None), int):
            # With an integer seed, every epoch would have the same shuffle.
            self.estimator_.set_params(random_state=np.random.RandomState(seed))
        self.run_epoch_ = partial(self.estimator_.partial_fit, X, y, **fit_params)
        self.run_epoch_()
        return self

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict", "predict_proba", "decision_function", "classes_"):
            raise AttributeError(name)
        return getattr(vars(self).get("estimator_", self.estimator), name)

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)
