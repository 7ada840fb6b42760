"""Sampling datasets from the user's true function."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyfit.arrays import Array, FloatArray
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError


class DataGenerator(NamedTuple):
    """The joint distribution of inputs and targets that the arguments of `simulate` define."""

    truth: Callable[[Any], Any]
    sample_x: Callable[[np.random.Generator, int], Any]
    noise_sd: float | Callable[[Any], Any] | None  # None for two classes, where `truth` is a probability

    def sample_inputs(self, rng: np.random.Generator, row_count: int) -> Any:
        """Return `row_count` inputs from `sample_x`, as a frame or an array."""
        X = self.sample_x(rng, row_count)
        X = X if isinstance(X, pd.DataFrame) else np.asarray(X)
        if X.shape[:1] != (row_count,):
            raise InputError(
                f"sample_x(rng, {row_count}) must give {row_count} rows, but gave shape {X.shape}."
            )
        return X

    def compute_target_moments(self, X: Any) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the standard deviation of the target at each row of `X`."""
        mean = _broadcast_to_rows("truth", self.truth(X), len(X))
        if self.noise_sd is None:
            if mean.min() < 0 or mean.max() > 1:
                raise InputError("For a classifier, truth must give the probability of class 1.")
            return mean, np.sqrt(mean * (1 - mean))
        sd = _broadcast_to_rows(
            "noise_sd", self.noise_sd(X) if callable(self.noise_sd) else self.noise_sd, len(X)
        )
        if sd.min() < 0:
            raise InputError(f"noise_sd must not be negative, but is {sd.min():g}.")
        return mean, sd

    def sample_targets(self, rng: np.random.Generator, mean: FloatArray, sd: FloatArray) -> Array:
        """Return Bernoulli targets with `mean` for a classifier, or else normal ones with `mean` and `sd`."""
        if self.noise_sd is None:
            return (rng.random(mean.shape) < mean).astype(np.intp)
        return mean + sd * rng.standard_normal(mean.shape)

    def build_dataset(self, rng: np.random.Generator, input_sets: list[Any]) -> Dataset:
        """Return a dataset of the concatenated `input_sets`, with sampled targets."""
        is_frame = isinstance(input_sets[0], pd.DataFrame)
        X = pd.concat(input_sets, ignore_index=True) if is_frame else np.concatenate(input_sets)
        y = self.sample_targets(rng, *self.compute_target_moments(X))
        return Dataset(X[:, None] if X.ndim == 1 else X, y, np.arange(2 if self.noise_sd is None else 0))


def coerce_eval_inputs(example: Any, eval_x: Any) -> Any:
    """Return `eval_x` with the container type and the columns of `example`, an output of `sample_x`."""
    if isinstance(example, pd.DataFrame) and isinstance(eval_x, pd.DataFrame):
        if missing := [name for name in example.columns if name not in eval_x.columns]:
            raise InputError(f"eval_x lacks these columns: {', '.join(map(repr, missing))}.")
        return eval_x[example.columns]
    X, width = np.atleast_1d(eval_x), int(np.prod(example.shape[1:]))
    if len(X) == 0 or X.size != len(X) * width:
        raise InputError(f"eval_x must have rows of {width} like those of sample_x, but has shape {X.shape}.")
    X = X.reshape(len(X), *example.shape[1:])
    return pd.DataFrame(X, columns=example.columns) if isinstance(example, pd.DataFrame) else X


def _broadcast_to_rows(name: str, output: Any, row_count: int) -> FloatArray:
    """Return `output` as one finite float per row, or raise an `InputError` about the argument `name`."""
    try:
        values = np.asarray(output, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must give numbers, but gave a {type(output).__name__}.") from None
    if values.size not in (1, row_count) or not np.isfinite(values).all():
        raise InputError(
            f"{name} must give one finite number for each of {row_count:,} rows, but gave shape "
            f"{values.shape}{'' if np.isfinite(values).all() else ' with NaN or infinity'}."
        )
    return np.broadcast_to(values.ravel(), row_count)
