"""The interface of a fast path, and the predicates that fast paths share."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from whyfit.arrays import Array, Estimator
from whyfit.data.containers import wrap_non_pandas
from whyfit.data.dataset import Dataset
from whyfit.estimators.fingerprint import get_default_params
from whyfit.execution.job import FitJob, FitResult
from whyfit.metrics.model_output import ModelOutput

IndexedPredictions = Iterator[tuple[int, tuple[ModelOutput, ...]]]
MAX_DENSE_CELLS = 120_000_000  # about 1 GB in double precision


@dataclass(frozen=True, eq=False)
class FastPathBatch:
    """Jobs whose models are final estimators with one sharing key, and the dataset that they receive."""

    dataset: Dataset
    jobs: Mapping[int, FitJob]
    is_scaled: bool = False  # each estimator follows a `StandardScaler` fitted on its own training rows
    seed: int = 0


@dataclass(frozen=True, eq=False)
class FastPath:
    """An algorithm that solves a batch of jobs faster than separate fits would."""

    name: str
    # Returns equal keys for estimators that can share work, and a false value for an unsupported one.
    get_sharing_key: Callable[[Estimator], Hashable]
    solve_batch: Callable[[FastPathBatch], IndexedPredictions]  # omits the jobs that it declines
    shares_across_training_sets: bool = True
    supports_scaler: bool = True

    def run_batch(self, batch: FastPathBatch) -> Iterator[tuple[int, FitResult]]:
        """Yield the index and result of each job in `batch` that this fast path solves."""
        for index, outputs in self.solve_batch(batch):
            yield index, FitResult(outputs, execution_path=self.name)


def to_finite_matrix(X: Any) -> Array | None:
    """Return `X` as a dense float array, or None if it is sparse, too large, or not all finite numbers."""
    if sparse.issparse(X) or len(X.shape) != 2 or not 0 < X.shape[0] * X.shape[1] <= MAX_DENSE_CELLS:
        return None
    if (frame := wrap_non_pandas(X)) is not None:
        X = frame.to_pandas()
    if hasattr(X, "dtypes"):
        if any(dtype.kind not in "biuf" for dtype in X.dtypes):
            return None
        X = X.to_numpy()
    if X.dtype.kind not in "biuf":
        return None
    matrix: Array = X if X.dtype.kind == "f" else X.astype(float)
    return matrix if np.isfinite(matrix.sum()) else None


def has_defaults_except(estimator: Estimator, param_names: Collection[str]) -> bool:
    """Return whether every parameter of `estimator` outside `param_names` has its default value."""
    return all(
        name in param_names or (type(value := getattr(estimator, name)) is type(default) and value == default)
        for name, default in get_default_params(estimator.__class__).items()
    )


def is_real_in_range(value: Any, low: float, high: float = np.inf) -> bool:
    """Return whether `value` is a real number between `low` and `high`, inclusive."""
    return isinstance(value, Real) and low <= float(value) <= high
