"""Random sizes, coefficients, targets and models for the scenarios."""

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

# A task is an index into a (regressor, classifier) pair.
REGRESSION, CLASSIFICATION = 0, 1
MODEL_FACTORIES = {
    "linear": (Ridge, LogisticRegression),
    "forest": (lambda: RandomForestRegressor(25), lambda: RandomForestClassifier(25)),
    "boosting": (
        lambda: HistGradientBoostingRegressor(max_iter=40),
        lambda: HistGradientBoostingClassifier(max_iter=40),
    ),
    "knn": (lambda: KNeighborsRegressor(3), lambda: KNeighborsClassifier(3)),
}


def sample_task(rng):
    """Return `REGRESSION` or `CLASSIFICATION` with equal probability."""
    return int(rng.integers(2))


def sample_size(rng, low, high):
    """Return a log-uniform integer between `low` and `high`."""
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_model(rng, task, *families):
    """Return an unfitted model for `task` from one of `families`, or from any family if none is given."""
    return MODEL_FACTORIES[rng.choice(families or list(MODEL_FACTORIES))][task]()


def sample_coefficients(rng, feature_count=5):
    """Return a unit vector of coefficients with similar magnitudes and random signs."""
    coefficients = rng.uniform(0.5, 1.5, feature_count) * rng.choice([-1, 1], feature_count)
    return coefficients / np.linalg.norm(coefficients)


def sample_targets(rng, signal, task, noise=0.6):
    """Return `signal` plus Gaussian noise for regression, or binary labels with logits proportional to it."""
    if task == CLASSIFICATION:
        return (rng.random(len(signal)) < expit(1.5 / noise * signal)).astype(int)
    return signal + noise * rng.normal(size=len(signal))


def make_frame(X):
    """Return the array `X` as a frame with the columns c0, c1, and so on."""
    return pd.DataFrame(X, columns=[f"c{index}" for index in range(X.shape[1])])
