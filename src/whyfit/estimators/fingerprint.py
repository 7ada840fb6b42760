"""Fingerprints that identify equal fits, and the seed of each fit."""

from collections.abc import Callable
from functools import cache
from hashlib import sha256
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from whyfit.arrays import Array


def hash_array(array: Array) -> bytes:
    """Return the SHA-256 digest of the data in `array`."""
    return sha256(np.ascontiguousarray(array).data).digest()


@cache
def get_default_params(cls: Any) -> dict[str, Any]:
    """Return the default of each constructor parameter of `cls`, or `Parameter.empty` for a required one."""
    return {name: parameter.default for name, parameter in signature(cls).parameters.items()}


def get_shallow_params(estimator: Any) -> dict[str, Any]:
    """Return `estimator.get_params(deep=False)`, without inspecting the signature on every call."""
    if type(estimator).get_params is BaseEstimator.get_params:
        return {name: getattr(estimator, name) for name in get_default_params(estimator.__class__)}
    return dict(estimator.get_params(deep=False))


def memoize_by_identity(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Return `function` with its result cached per argument object, which need not be hashable."""
    entries: dict[int, tuple[Any, Any]] = {}

    def call_memoized(argument: Any) -> Any:
        if id(argument) not in entries:
            entries[id(argument)] = argument, function(argument)  # the reference prevents reuse of its id
        return entries[id(argument)][1]

    return call_memoized


def compute_fingerprint(value: Any) -> Any:
    """Return a hashable key that is equal for equal estimators or parameter values.

    An object of an unknown type is identified by `id`, so the caller must keep it alive.
    """
    if value is None or isinstance(value, (str, int, float, np.generic)):
        return type(value), value
    if isinstance(value, list | tuple):
        return type(value), *map(compute_fingerprint, value)
    if hasattr(value, "get_params") and not isinstance(value, type):
        # `set_output` and metadata requests affect the result, although `get_params` omits them.
        config = {
            name: item for name, item in vars(value).items() if name.startswith(("_sklearn", "_metadata"))
        }
        return type(value), compute_fingerprint(get_shallow_params(value)), repr(config)
    if isinstance(value, set):
        return set, frozenset(map(compute_fingerprint, value))
    if hasattr(value, "get_n_splits") or hasattr(value, "check_cv"):  # a scikit-learn or skorch splitter
        return type(value), compute_fingerprint(vars(value))
    if isinstance(value, dict):
        return dict, *((key, compute_fingerprint(item)) for key, item in value.items())
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        return value.dtype.str, value.shape, hash_array(value)
    return id(value)


def derive_fit_seed(train_indices: Array, random_state: int) -> int:
    """Return the seed for every fit on the rows `train_indices`.

    It differs between training sets, so a model's randomness counts as variance. Models that are compared
    on the same rows share it.
    """
    return (int.from_bytes(hash_array(train_indices)[:4]) + random_state) % (2**31 - 1)
