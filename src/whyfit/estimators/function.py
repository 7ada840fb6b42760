"""Wraps a user's training function as a scikit-learn estimator."""

from collections.abc import Callable, Mapping
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags
from sklearn.utils.metaestimators import available_if

from whyfit.arrays import Array, Estimator, FloatArray, Task
from whyfit.errors import InputError, make_unknown_name_error
from whyfit.estimators.base import EstimatorAdapter, accepts_argument
from whyfit.estimators.hyperparameters import (
    EstimatorFamily,
    Hyperparameter,
    define_epochs,
    define_layer_width,
    define_learning_rate,
)

ROLES = ("step", "epochs", "penalty", "capacity")
PROBABILITY_SUM_TOLERANCE = 1e-3  # half-precision probabilities can miss a sum of 1 by this much


def from_function(
    train: Callable[..., Callable[[Any], Any]],
    task: Task,
    roles: Mapping[str, str] | None = None,
    **settings: Any,
) -> Estimator:
    """Return an estimator that runs your own training code, such as a PyTorch loop or `lightgbm.train`.

    Parameters
    ----------
    train
        `train(X, y, **settings)` fits from scratch, and returns a function from inputs to predictions.
        For classification those are probabilities: one column per class in sorted order or, for two
        classes, only the second column. It receives weights if it has a `sample_weight` parameter.
    task
        "regression" or "classification".
    roles
        Maps a hyperparameter to "step", "epochs", "penalty" or "capacity", where a larger value means
        more of that. Only these hyperparameters are tuned.
    **settings
        Hyperparameters that are passed to `train`.

    Returns
    -------
    estimator
        An unfitted scikit-learn estimator whose parameters include `settings`.

    Examples
    --------
    >>> def train(X, y, penalty):
    ...     weights = np.linalg.solve(X.T @ X + penalty * np.eye(X.shape[1]), X.T @ y)
    ...     return lambda X: X @ weights
    >>> model = from_function(train, "regression", {"penalty": "penalty"}, penalty=1.0)
    >>> model.fit(np.eye(2), np.array([2.0, 4.0])).predict(np.eye(2)).tolist()
    [1.0, 2.0]
    """
    if not callable(train):
        raise InputError(f"train must be a function of X and y, but is a {type(train).__name__}.")
    if task not in ("regression", "classification"):
        raise make_unknown_name_error("task", task, ["regression", "classification"])
    if not isinstance(roles, Mapping | None):
        raise InputError('roles must map hyperparameters to roles, as in {"lr": "step"}.')
    parameters = signature(train).parameters
    for name in settings:
        if not accepts_argument(train, name):
            raise make_unknown_name_error("parameter of the training function named", name, parameters)
    for name, role in (roles or {}).items():
        if role not in ROLES:
            raise make_unknown_name_error("role", role, ROLES)
        value = settings.setdefault(name, parameters[name].default if name in parameters else None)
        if not isinstance(value, Real) or isinstance(value, bool):
            raise InputError(f"{name!r} has a role, so give it a number to start from, as in {name}=1.")
    return FunctionModel(train, task, dict(roles or {}), **settings)


class FunctionModel(BaseEstimator):
    """The estimator that `from_function` returns. `fit` calls `train` with `settings` as keywords."""

    def __init__(self, train: Callable[..., Any], task: Task, roles: Mapping[str, str], **settings: Any):
        self.train, self.task, self.roles, self.settings = train, task, roles, settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {"train": self.train, "task": self.task, "roles": self.roles, **self.settings}

    def set_params(self, **params: Any) -> Self:
        self.settings = {**self.settings, **params}
        return self

    def fit(self, X: Any, y: Any, **fit_params: Any) -> Self:
        predictor = self.train(X, y, **self.settings, **fit_params)
        if not callable(predictor):
            raise TypeError(f"train must return a function that predicts, not a {type(predictor).__name__}")
        self.predictor_ = predictor
        if self.task == "classification":
            self.classes_ = np.unique(y)
        return self

    def predict(self, X: Any) -> Array:
        if self.task == "classification":
            return np.asarray(self.classes_[self.predict_proba(X).argmax(axis=1)])
        return self._call_predictor(X).ravel()

    @available_if(lambda self: self.task == "classification")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> FloatArray:
        output = self._call_predictor(X)
        proba = np.hstack([1 - output, output]) if output.shape[1] == 1 else output
        is_invalid = (proba < 0).any() or (np.abs(proba.sum(axis=1) - 1) > PROBABILITY_SUM_TOLERANCE).any()
        if is_invalid or proba.shape[1] != len(self.classes_):
            raise ValueError(
                f"the function that train returns must give probabilities of the {len(self.classes_)} "
                "classes that it was trained on, not labels or logits"
            )
        return proba

    def _call_predictor(self, X: Any) -> FloatArray:
        """Return the output of `predictor_` for `X`, which may be a tensor, as a 2-D float array."""
        output = self.predictor_(X)
        output = np.asarray(output.detach().cpu() if hasattr(output, "detach") else output, dtype=float)
        return output.reshape(len(output), -1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self.task == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        else:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        return tags


class FunctionAdapter(EstimatorAdapter):
    uses_global_rng = True
    requires_original_target = True
    has_fixed_inputs = True

    @cached_property
    def family(self) -> EstimatorFamily:
        return EstimatorFamily("function", tuple(map(self._define_hyperparameter, self.estimator.roles)))

    def _define_hyperparameter(self, name: str) -> Hyperparameter:
        """Return the hyperparameter `name`, with the search grid for the role that the user gave it."""
        if (role := self.estimator.roles[name]) != "penalty":
            return {"step": define_learning_rate, "epochs": define_epochs, "capacity": define_layer_width}[
                role
            ](name)
        if self.estimator.settings[name] == 0:  # multiples of zero are zero, so the grid is absolute
            return Hyperparameter(name, "penalty", 0.1, (1e-4, 1e-2, 0.1, 1.0, 10.0, 100.0), n_larger=4)
        return Hyperparameter(
            name, "penalty", 1, (1e-4, 0.01, 0.1, 10, 100, 1e4), n_larger=2, n_smaller=2, unit="current"
        )

    def accepts_fit_param(self, name: str) -> bool:
        return accepts_argument(self.estimator.train, name)

    def needs_wrapper(self, labels: Array) -> bool:
        return True
