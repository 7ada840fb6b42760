"""Fitting a pipeline's transformers once for all jobs that have the same transformers and rows."""

from collections import OrderedDict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from threading import Lock
from time import perf_counter
from typing import Any
from uuid import uuid4

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.pipeline import Pipeline

from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.fitting import clone_for_fit
from whyfit.execution.job import FitJob
from whyfit.execution.warning_capture import capture_warnings

MAX_CACHE_BYTES = 64 * 2**20  # in each process
MAX_CACHE_ENTRIES = 64
# For these, fit_transform equals fit then transform, so predicting the training rows needs no second pass.
_CONSISTENT_TRANSFORMERS = {
    *("ColumnTransformer", "Pipeline", "FeatureUnion", "SimpleImputer", "OneHotEncoder", "OrdinalEncoder"),
    *("StandardScaler", "MinMaxScaler", "RobustScaler", "PolynomialFeatures", "TableEncoder"),
    *("Splines", "Interactions", "Arithmetic", "BlankValues", "Nystroem"),
}


@dataclass(frozen=True, eq=False)
class TransformedInputs:
    """A job's features after zero or more transformers, with the time and warnings that those incurred."""

    X_train: Any
    X_predict: tuple[Any, ...]
    fit_seconds: float = 0.0
    predict_seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    fitted_steps: tuple[Estimator, ...] | None = ()  # None if an earlier job fitted any of them


class TransformerCache:
    """A thread-safe LRU cache of transformer outputs, for one run in one process. It pickles as empty."""

    def __init__(self) -> None:
        self.run_id = uuid4()
        self._lock = Lock()
        self._entries: OrderedDict[str, tuple[TransformedInputs, int]] = OrderedDict()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TransformerCache, ()

    def transform_inputs(
        self, dataset: Dataset, job: FitJob, steps: Sequence[Estimator], keys: Sequence[str], seed: int
    ) -> TransformedInputs:
        """Return the features of `job` after `steps`, as a copy that the caller may modify.

        `keys` identify the output of each step. Only the steps after the last cached output are fitted.
        """
        if not steps:
            X_train, *X_predict = map(dataset.get_features, (job.train_rows, *job.predict_rows))
            return TransformedInputs(X_train, tuple(X_predict))
        with self._lock:
            if keys[-1] in self._entries:
                self._entries.move_to_end(keys[-1])
                return deepcopy(self._entries[keys[-1]][0])
        inputs = self.transform_inputs(dataset, job, steps[:-1], keys[:-1], seed)
        outputs = _apply_transformer(steps[-1], inputs, dataset, job, seed)
        byte_count = sum(map(_estimate_bytes, (outputs.X_train, *outputs.X_predict)))
        if byte_count <= MAX_CACHE_BYTES / 2:
            with self._lock:
                self._entries[keys[-1]] = deepcopy(replace(outputs, fitted_steps=None)), byte_count
                while (
                    len(self._entries) > MAX_CACHE_ENTRIES
                    or sum(size for _, size in self._entries.values()) > MAX_CACHE_BYTES
                ):
                    self._entries.popitem(last=False)
        return outputs


def split_pipeline(model: Estimator) -> tuple[tuple[Estimator, ...], Estimator]:
    """Return the transformers and the final estimator of a plain `Pipeline`, or else `((), model)`."""
    if type(model) is not Pipeline or get_config()["enable_metadata_routing"]:
        return (), model
    *steps, final_estimator = (step for _, step in model.steps)
    return tuple(step for step in steps if step is not None and not isinstance(step, str)), final_estimator


def _apply_transformer(
    template: Estimator, inputs: TransformedInputs, dataset: Dataset, job: FitJob, seed: int
) -> TransformedInputs:
    """Fit a clone of `template` on the training features in `inputs`, and transform all of them."""
    with capture_warnings() as caught_warnings:
        step, y = clone_for_fit(template, seed), dataset.get_labels(job.train_rows)
        can_reuse_train_output = (
            not job.is_timed
            and any(rows is job.train_rows for rows in job.predict_rows)
            and _is_fit_transform_consistent(step)
        )
        start_time = perf_counter()
        if hasattr(step, "fit_transform"):
            X_train = step.fit_transform(inputs.X_train, y)
        else:
            X_train = step.fit(inputs.X_train, y).transform(inputs.X_train)
        fit_end_time = perf_counter()
        X_predict = tuple(
            deepcopy(X_train) if can_reuse_train_output and rows is job.train_rows else step.transform(X)
            for rows, X in zip(job.predict_rows, inputs.X_predict, strict=True)
        )
    return TransformedInputs(
        X_train,
        X_predict,
        fit_seconds=inputs.fit_seconds + fit_end_time - start_time,
        predict_seconds=inputs.predict_seconds + perf_counter() - fit_end_time,
        warnings=(*inputs.warnings, *caught_warnings),
        fitted_steps=None if inputs.fitted_steps is None else (*inputs.fitted_steps, step),
    )


def _is_fit_transform_consistent(step: Estimator) -> bool:
    """Return whether `fit_transform` is known to equal `fit` then `transform` for all of `step`."""
    nested = (value for value in step.get_params().values() if hasattr(value, "fit"))
    return all(type(transformer).__name__ in _CONSISTENT_TRANSFORMERS for transformer in (step, *nested))


def _estimate_bytes(X: Any) -> int:
    """Return the approximate memory size of `X`. An object without a shape counts as too large to cache."""
    return int(12 * X.nnz if sparse.issparse(X) else 8 * np.prod(getattr(X, "shape", MAX_CACHE_BYTES)))
