"""The data of the training runs."""

import numpy as np

FEATURE_COUNT, VALIDATION_SIZE = 8, 400


def make_regression_sets(train_size, noise_sd, rng):
    """Return the training (X, y) and the validation (X, y) of a linear problem whose signal has SD 1."""
    coefficients = rng.normal(size=(FEATURE_COUNT, 1))
    X = rng.normal(size=(train_size + VALIDATION_SIZE, FEATURE_COUNT))
    y = X @ coefficients / np.linalg.norm(coefficients) + noise_sd * rng.normal(size=(len(X), 1))
    X, y = X.astype("float32"), y.astype("float32")
    return (X[:train_size], y[:train_size]), (X[train_size:], y[train_size:])
