"""Keeps cloned estimators from writing to the user's files, caches and experiment trackers.

An output can be requested in three ways: by a constructor parameter, by a value in a search space, or by
an argument to `fit`. skorch's checkpoints are read back, so `skorch_callbacks` redirects those instead.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from tempfile import TemporaryDirectory
from typing import Any

from joblib import Memory

from whyfit.arrays import Estimator
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import find_search_estimator, get_search_spaces, iter_trainable_estimators

# Callbacks that save or report and leave the fitted model unchanged, by qualified class or function name.
_OUTPUT_CALLBACK_PATTERN = re.compile(
    r"(aim|clearml|comet_ml|dvclive|mlflow|neptune\w*|wandb)\..*"
    r"|xgboost\..*\.(TrainingCheckPoint|EvaluationMonitor)"
    r"|lightgbm\..*\._(Log|Record)EvaluationCallback"
    r"|(tf_)?keras\..*\.(ModelCheckpoint|BackupAndRestore|CSVLogger|TensorBoard)"
)


def disable_outputs(estimator: Estimator) -> None:
    """Remove the output callbacks of the clone `estimator`, and disable the outputs in its search spaces."""
    if "callbacks" in vars(estimator):
        estimator.callbacks = _remove_output_callbacks(estimator.callbacks)
    for space in get_search_spaces(estimator):
        for name, values in space.items():
            if isinstance(values, list | tuple):
                space[name] = [_disable_output(estimator, name, value) for value in values]


def disable_fit_outputs(model: Estimator, fit_params: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fit_params` with every argument that makes `model` write output disabled."""
    return {name: _disable_output(model, name, value) for name, value in fit_params.items()}


def _disable_output(model: Estimator, param_path: str, value: Any) -> Any:
    """Return `value`, or its replacement if `param_path` makes an estimator in `model` write output."""
    name = param_path.rpartition("__")[2]
    if name == "callbacks":
        return _remove_output_callbacks(value)
    for estimator in iter_trainable_estimators(model):
        value = get_adapter(estimator).disabled_output_params.get(name, value)
    return value


def _remove_output_callbacks(callbacks: Any) -> Any:
    """Return the list `callbacks` without those that only write output. Other values are unchanged."""
    if not isinstance(callbacks, list | tuple):
        return callbacks
    return [callback for callback in callbacks if not _is_output_callback(callback)]


def _is_output_callback(callback: Any) -> bool:
    definitions = [callback] if hasattr(callback, "__code__") else type(callback).__mro__
    names = (f"{definition.__module__}.{definition.__name__}" for definition in definitions)
    return any(map(_OUTPUT_CALLBACK_PATTERN.fullmatch, names))


@contextmanager
def use_temporary_cache(model: Estimator) -> Iterator[None]:
    """Point the disabled `memory` caches of the clone `model` to a temporary directory, for one fit.

    Only a hyperparameter search gets one, because only a search repeats the fit of a transformer.
    """
    estimators = iter_trainable_estimators(model) if find_search_estimator(model) else ()
    cache_users = [estimator for estimator in estimators if isinstance(vars(estimator).get("memory"), Memory)]
    with TemporaryDirectory(prefix="whyfit-") if cache_users else nullcontext() as cache_directory:
        for estimator in cache_users:
            estimator.memory = Memory(cache_directory, verbose=0)
        yield
