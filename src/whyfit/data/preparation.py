"""The user's `prepare` function, which transforms the whole table and can be rerun with other targets."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from whyfit.arrays import IndexArray
from whyfit.data.containers import concatenate_rows, make_indexable, take_rows
from whyfit.errors import InputError, describe_exception


@dataclass(frozen=True, eq=False)
class Preparation:
    """A `function(X, y)` that returns the new `X`, or `(X, y)` if it resamples, with its raw arguments.

    `X` and `y` include the validation rows.
    """

    function: Callable[[Any, Any], Any]
    X: Any
    y: Any

    def call_function(self, y: Any = None) -> tuple[Any, Any]:
        """Call `function` on copies of `X` and of `y` (by default the user's), and return the new X and y.

        The new y is None if the function left the rows and their targets unchanged.
        """
        y = self.y if y is None else y
        try:
            with _seed_global_generators(), warnings.catch_warnings(action="ignore"):
                result = self.function(deepcopy(self.X), deepcopy(y))
        except (Exception, SystemExit) as error:
            raise InputError(f"prepare raised {describe_exception(error)}.") from error
        new_X, new_y = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if new_X is None:
            raise InputError("prepare must return the new X, or (X, y) if it resamples, but returned None.")
        new_X = make_indexable(new_X, "what prepare returned")
        n_rows, n_targets = new_X.shape[0], self.X.shape[0] if new_y is None else len(new_y)
        if n_rows != n_targets:
            raise InputError(
                f"prepare returned {n_rows:,} rows for {n_targets:,} targets; if it resamples, return (X, y)."
            )
        if n_rows != self.X.shape[0]:
            return new_X, new_y
        if isinstance(new_X, pd.DataFrame) and isinstance(self.X, pd.DataFrame):
            is_reordered = (
                new_X.index.is_unique
                and new_X.index.isin(self.X.index).all()
                and not isinstance(new_X.index, pd.RangeIndex)
            )
            if is_reordered:
                return new_X.loc[self.X.index], None
            new_X = new_X.set_axis(self.X.index)
        is_unchanged = new_y is None or pd.Series(np.ravel(new_y)).equals(pd.Series(np.ravel(y)))
        return new_X, None if is_unchanged else new_y

    def rerun_with_targets(self, rows: IndexArray, donor_rows: IndexArray) -> Any:
        """Return the features that `function` gives when `rows` have the targets of `donor_rows`."""
        indices = np.arange(self.X.shape[0])
        indices[rows] = donor_rows
        y = take_rows(self.y, indices)
        X, new_y = self.call_function(
            y.set_axis(self.y.index) if isinstance(y, pd.Series | pd.DataFrame) else y
        )
        if new_y is not None:
            raise InputError("prepare returns other rows when it is given other targets")
        return X


def apply_preparation(
    function: Any, X: Any, y: Any, validation: Any
) -> tuple[Any, Any, Any, Preparation | None]:
    """Run `function` on all rows, and return the new `X`, `y` and `validation`, and a `Preparation`.

    The `Preparation` is None if `function` resamples, since its rows then don't match the raw ones.
    """
    if not callable(function):
        raise InputError("prepare must be a function from X and y to the new X.")
    X, y = make_indexable(X), make_indexable(y, "y")
    if len(y) != X.shape[0]:
        raise InputError(f"y has {len(y):,} rows, but its table has {X.shape[0]:,}.")
    if validation is None:
        preparation = Preparation(function, X, y)
        new_X, new_y = preparation.call_function()
        return (new_X, y, None, preparation) if new_y is None else (new_X, np.ravel(new_y), None, None)
    X_validation, y_validation = (make_indexable(values, "validation") for values in validation[:2])
    preparation = Preparation(function, concatenate_rows(X, X_validation), concatenate_rows(y, y_validation))
    new_X, new_y = preparation.call_function()
    if new_y is not None:
        raise InputError(
            "prepare changes the rows, so the validation rows can't be told from the others afterwards."
        )
    tables = [take_rows(new_X, rows) for rows in np.split(np.arange(new_X.shape[0]), [X.shape[0]])]
    if isinstance(new_X, pd.DataFrame) and isinstance(X, pd.DataFrame):
        tables = [table.set_axis(raw.index) for table, raw in zip(tables, (X, X_validation), strict=True)]
    return tables[0], y, (tables[1], *validation[1:]), preparation


@contextmanager
def _seed_global_generators() -> Iterator[None]:
    """Seed Python's and NumPy's global random generators with 0, and restore their states on exit."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
