"""Valid evaluations of well-specified models, each with a property that could cause a false positive."""

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline

from synthetic_faults.sampling import (
    REGRESSION,
    make_frame,
    sample_coefficients,
    sample_model,
    sample_size,
    sample_targets,
    sample_task,
)
from synthetic_faults.scenario import Scenario
from whyfit import TableEncoder


def _sample_linear_problem(rng, task=None, sample_offsets=lambda row_count: 0.0, min_rows=300):
    """Return a linear model, X, and a y that is linear in X plus `sample_offsets(row_count)`."""
    task = sample_task(rng) if task is None else task
    X = rng.normal(size=(sample_size(rng, min_rows, 5_000), 5))
    model = sample_model(rng, task, "linear")
    signal = X @ sample_coefficients(rng) + sample_offsets(len(X))
    return model, make_frame(X), sample_targets(rng, signal, task, rng.uniform(0.6, 1.2))


def build_discrete_features(rng):
    """Return a scenario with so few distinct feature values that rows repeat by chance."""
    task, X = sample_task(rng), rng.integers(3, size=(sample_size(rng, 300, 5_000), 6))
    model = sample_model(rng, task, "linear")
    return Scenario(
        model, make_frame(X), sample_targets(rng, (X - 1) @ sample_coefficients(rng, 6), task), {}
    )


def build_rows_sorted_by_target(rng):
    model, X, y = _sample_linear_problem(rng)
    order = np.argsort(y, kind="stable")
    return Scenario(model, X.iloc[order], y[order], {})


def build_rows_sorted_by_feature(rng):
    model, X, y = _sample_linear_problem(rng)
    order = np.argsort(X.c0.to_numpy())
    return Scenario(model, X.iloc[order], y[order], {})


def build_uninformative_date_and_id(rng):
    model, X, y = _sample_linear_problem(rng, min_rows=600)
    X = X.assign(when=pd.date_range("2021", periods=len(y), freq="D"), row=np.arange(len(y)))
    return Scenario(make_pipeline(TableEncoder(), model), X, y, {})


def build_categorical_feature(rng):
    effects, levels = 0.7 * rng.normal(size=rng.integers(4, 25)), []

    def sample_offsets(row_count):
        levels.extend(rng.integers(len(effects), size=row_count))
        return effects[levels]

    model, X, y = _sample_linear_problem(rng, sample_offsets=sample_offsets, min_rows=1_000)
    X = X.assign(kind=[f"k{level}" for level in levels])
    return Scenario(make_pipeline(TableEncoder(), model), X, y, {})


def build_iid_holdout(rng):
    model, X, y = _sample_linear_problem(rng, min_rows=400)
    train_size = int(len(y) * rng.uniform(0.6, 0.85))
    return Scenario(
        model, X[:train_size], y[:train_size], {}, {"validation": (X[train_size:], y[train_size:])}
    )


def build_stationary_series(rng):
    model, X, y = _sample_linear_problem(rng)
    return Scenario(model, X, y, {}, {"time": np.arange(len(y))})


def build_heteroscedastic_noise(rng):
    model, X, y = _sample_linear_problem(rng, REGRESSION)
    return Scenario(model, X, y + (X.c0.to_numpy() > 1) * 2.5 * rng.normal(size=len(y)), {})


def build_dominant_feature(rng):
    X = rng.normal(size=(sample_size(rng, 200, 5_000), 5))
    model = sample_model(rng, REGRESSION, "linear")
    y = X @ [3, 0.4, 0.3, 0, 0] + rng.uniform(0.5, 1.2) * rng.normal(size=len(X))
    return Scenario(model, make_frame(X), y, {})


BUILDERS = {
    "discrete rows that repeat": build_discrete_features,
    "sorted by target": build_rows_sorted_by_target,
    "sorted by an input": build_rows_sorted_by_feature,
    "harmless date and id": build_uninformative_date_and_id,
    "ordinary category": build_categorical_feature,
    "honest holdout": build_iid_holdout,
    "steady over time": build_stationary_series,
    "noisier in one slice": build_heteroscedastic_noise,
    "one strong honest column": build_dominant_feature,
}
