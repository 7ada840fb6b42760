"""Data generators with a known relation between the features and the target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from synthetic_faults.sampling import CLASSIFICATION, REGRESSION


@dataclass(frozen=True)
class DataGenerator:
    sample_rows: Callable[[int], tuple[Any, Any]]  # returns (X, y) with that many new rows
    train_size: int

    def sample_train_set(self):
        """Return (X, y) with `train_size` new rows."""
        return self.sample_rows(self.train_size)


def make_signal_function(rng, shape, feature_count):
    """Return a function of standard normal features whose mean is about 0 and variance about 1."""
    coefficients = rng.normal(size=feature_count)
    function = {
        "linear": lambda X: X @ coefficients,
        "curved": lambda X: X[:, 0] ** 2 + 2 * np.sin(2 * X[:, 1]) + 0.5 * X[:, -1],
        "product": lambda X: 2 * X[:, 0] * X[:, 1] + 0.5 * X[:, -1],
        "steps": lambda X: np.where(X[:, 0] > 0, 2.0 * (X[:, 1] > 0), -1.0 - 1.5 * (X[:, -1] > 0.3)),
        "none": lambda X: np.zeros(len(X)),
    }[shape]
    values = function(rng.normal(size=(2_000, feature_count)))
    return lambda X: (function(X) - values.mean()) / (values.std() or 1)


def make_regression_generator(rng, shape, train_size, feature_count=6, r2=0.8, scales=1.0):
    """Return a generator on which the best R² is `r2`. The features are multiplied by `scales`."""
    signal = make_signal_function(rng, shape, feature_count)

    def sample_rows(row_count):
        X = rng.normal(size=(row_count, feature_count))
        return X * scales, signal(X) + np.sqrt(1 / r2 - 1) * rng.normal(size=row_count)

    return DataGenerator(sample_rows, train_size)


def make_classification_generator(
    rng, shape, train_size, feature_count=6, logit_scale=3.0, intercept=0.0, class_count=2, scales=1.0
):
    """Return a generator of labels from a logistic or softmax model. `intercept` applies to two classes."""
    signals = [make_signal_function(rng, shape, feature_count) for _ in range(class_count)]

    def sample_rows(row_count):
        X = rng.normal(size=(row_count, feature_count))
        if class_count == 2:
            proba = expit(logit_scale * signals[0](X) + intercept)
            return X * scales, (rng.random(row_count) < proba).astype(int)
        proba = softmax(logit_scale * np.column_stack([signal(X) for signal in signals]), axis=1)
        return X * scales, (rng.random((row_count, 1)) > proba.cumsum(axis=1)[:, :-1]).sum(axis=1)

    return DataGenerator(sample_rows, train_size)


def sample_generator(rng, shape, train_size, feature_count=6, r2=0.8):
    """Return a regression or a classification generator of similar difficulty, and its task."""
    if rng.random() < 0.5:
        return make_regression_generator(rng, shape, train_size, feature_count, r2), REGRESSION
    logit_scale = 1.8 * np.sqrt(r2 / (1 - r2))
    return make_classification_generator(rng, shape, train_size, feature_count, logit_scale), CLASSIFICATION
