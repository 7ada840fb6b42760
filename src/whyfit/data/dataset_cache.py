"""A cache for results that depend on a dataset alone."""

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from whyfit.data.dataset import Dataset

T = TypeVar("T")


def cache_by_dataset(function: Callable[[Dataset], T]) -> Callable[[Dataset], T]:
    """Return `function` with each result cached while its dataset exists. A result must not reference it."""
    results: WeakKeyDictionary[Dataset, T] = WeakKeyDictionary()

    @wraps(function)
    def get_result(dataset: Dataset) -> T:
        if dataset not in results:
            results[dataset] = function(dataset)
        return results[dataset]

    return get_result
