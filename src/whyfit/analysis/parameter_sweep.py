"""One unfitted model for each value of a hyperparameter."""

import math
from collections.abc import Iterable
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import clone
from sklearn.pipeline import Pipeline

from whyfit.arrays import Estimator
from whyfit.errors import InputError, describe_exception
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import (
    find_search_estimator,
    get_final_estimator,
    get_fitted_final_estimator,
    get_nested_estimators,
    iter_layers,
    resolve_param_path,
)
from whyfit.evaluation.cross_validator import CrossValidator


class ParameterSweep(NamedTuple):
    """The values of a hyperparameter, and a model for each."""

    param_path: str | None  # the hyperparameter's full name; None if the model is used unchanged
    values: tuple[Any, ...]  # in the form that a saved result can hold
    models: tuple[Estimator, ...]


def build_parameter_sweep(
    model: Estimator,
    param_name: str | None,
    param_range: Iterable[Any] | None,
    validator: CrossValidator | None = None,
) -> ParameterSweep:
    """Return a copy of `model` for each value of `param_name` in `param_range`, or `model` without those.

    With a `validator`, hyperparameters that the estimator derives from others keep their original values.
    """
    if param_name is None and param_range is None:
        return ParameterSweep(None, (None,), (model,))
    if (
        not isinstance(param_name, str)
        or isinstance(param_range, str)
        or not isinstance(param_range, Iterable)
    ):
        raise InputError("Give param_name, a parameter's name, together with param_range, a list of values.")
    values = [value.item() if isinstance(value, np.generic) else value for value in param_range]
    if not values:
        raise InputError("param_range is empty; give at least one value.")
    path, template = resolve_param_path(model, param_name), clone(model)
    owner_path, separator, name = path.rpartition("__")
    if (owner := get_nested_estimators(model).get(owner_path + separator)) is not None:
        name = get_adapter(owner).resolve_alias(name)
    if validator and (derived_params := read_derived_params(validator, model)):
        template.set_params(**derived_params)
    try:
        models = tuple(_copy_with_param(template, owner_path + separator + name, value) for value in values)
    except (TypeError, ValueError) as error:
        raise InputError(f"Can't set {path} ({describe_exception(error)}).") from error
    return ParameterSweep(path, to_serializable(values), models)


def _copy_with_param(model: Estimator, path: str, value: Any) -> Estimator:
    """Return a copy of `model` with `path` set to `value`.

    It may share unchanged steps with `model`, since a job's model is cloned before every fit.
    """
    step_name, _, subpath = path.partition("__")
    if subpath and type(model) is Pipeline:
        result = copy(model)
        result.steps = [
            (name, _copy_with_param(step, subpath, value) if name == step_name else step)
            for name, step in model.steps
        ]
    else:
        result = (
            copy(model) if not subpath and type(model).__module__.startswith("sklearn.") else clone(model)
        )
        result.set_params(**{path: value})
    return result


def read_derived_params(validator: CrossValidator, model: Estimator) -> dict[str, Any]:
    """Return, by full name, the hyperparameters that `model` derives from its others. This takes one fit."""
    if not get_adapter(get_final_estimator(model)).derived_param_names or find_search_estimator(model):
        return {}
    job = validator.make_job(model, validator.splits[0].train, inspector=_inspect_derived_params)
    with validator.executor.suspend_deadline():
        (result,) = validator.executor.run_jobs(validator.problem, [job], "Reading automatic settings")
    *_, (prefix, _) = iter_layers(model)
    return {prefix + name: value for name, value in (result.inspection or {}).items()}


def _inspect_derived_params(model: Estimator, *_: object) -> dict[str, Any]:
    """Return the hyperparameters that the final estimator of the fitted `model` derived from its others."""
    return get_adapter(get_fitted_final_estimator(model)).get_derived_params()


def to_serializable(value: Any) -> Any:
    """Return `value`, with lists as tuples, if JSON can hold it, and otherwise its `repr` on one line."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, list | tuple):
        return tuple(map(to_serializable, value))
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    return " ".join(repr(value).split())


def to_value_series(values: tuple[Any, ...]) -> pd.Series:
    """Return `values` as a Series, in which None does not turn into NaN."""
    return pd.Series(values, dtype=None if is_all_numeric(values) else object)


def is_all_numeric(values: Iterable[Any]) -> bool:
    """Return whether every one of `values` is a Python int or float."""
    return all(type(value) in (int, float) for value in values)
