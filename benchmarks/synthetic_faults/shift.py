"""Scenarios with shifted validation rows, which are verified against unshifted ones."""

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from synthetic_faults.losses import compute_test_loss
from synthetic_faults.sampling import (
    CLASSIFICATION,
    REGRESSION,
    make_frame,
    sample_coefficients,
    sample_model,
    sample_size,
    sample_targets,
    sample_task,
)
from synthetic_faults.scenario import Scenario

MIN_LOSS_RATIO = 1.4  # of the shifted rows to the unshifted ones


def _sample_unshifted_data(rng, task=None):
    """Return training features, validation features, the task, and a function that samples their targets."""
    task, coefficients = sample_task(rng) if task is None else task, sample_coefficients(rng, 4)
    X, X_val = (rng.normal(size=(sample_size(rng, min_rows, 3_000), 4)) for min_rows in (500, 300))

    def sample_y(features, first_sign=1):
        return sample_targets(rng, (features * [first_sign, 1, 1, 1]) @ coefficients, task, 0.45)

    return X, X_val, task, sample_y


def _verify_shift(code, columns, model, train_set, unshifted_set, shifted_set):
    """Return the scenario if the loss on `shifted_set` is high enough, or None. Each set is a pair (X, y)."""
    train_set, unshifted_set, shifted_set = (
        (make_frame(X), y) for X, y in (train_set, unshifted_set, shifted_set)
    )
    shifted_loss = compute_test_loss(model, train_set, shifted_set)
    if shifted_loss < MIN_LOSS_RATIO * compute_test_loss(model, train_set, unshifted_set):
        return None
    return Scenario(model, *train_set, {code: columns}, {"validation": shifted_set})


def _inject_mismatch(
    rng, corrupt, columns=("c0",), preprocess=lambda X: X, families=("linear", "boosting", "forest")
):
    """Return a scenario with `preprocess` applied to all rows and `corrupt` to validation rows, or None."""
    X, X_val, task, sample_y = _sample_unshifted_data(rng)
    y, y_val = sample_y(X), sample_y(X_val)
    model = sample_model(rng, task, *families)
    X, X_val = preprocess(X), preprocess(X_val)
    shifted_set = corrupt(X_val.copy()), y_val
    return _verify_shift("preprocessing-mismatch", columns, model, (X, y), (X_val, y_val), shifted_set)


def inject_unit_change(rng):
    factor = rng.choice([0.01, 0.3048, 2.54, 100, 1_000])
    return _inject_mismatch(
        rng, lambda X: X * [factor, 1, 1, 1], preprocess=lambda X: X + np.array([3, 0, 0, 0])
    )


def inject_feature_offset(rng):
    offsets = np.array([rng.uniform(1.5, 30), 0, 0, 0])
    return _inject_mismatch(rng, lambda X: X + offsets)


def inject_swapped_columns(rng):
    return _inject_mismatch(
        rng, lambda X: X[:, [1, 0, 2, 3]], ("c0", "c1"), lambda X: X * [1, 3, 1, 1] + [0, 5, 0, 0]
    )


def inject_recoded_category(rng):
    def discretize_first_column(X):
        return np.column_stack([np.digitize(X[:, 0], [0, 0.9]), X[:, 1:]])

    return _inject_mismatch(
        rng, lambda X: X * [-1, 1, 1, 1] + [2, 0, 0, 0], preprocess=discretize_first_column
    )


def inject_missing_values(rng):
    def mask_first_column(X):
        X[rng.random(len(X)) < rng.uniform(0.4, 1), 0] = np.nan
        return X

    return _inject_mismatch(rng, mask_first_column, families=("boosting",))


def inject_extrapolation(rng):
    X, X_val, task, sample_y = _sample_unshifted_data(rng, REGRESSION)
    X_shifted = X_val + np.array([rng.uniform(2, 3.5), 0, 0, 0])
    model = sample_model(rng, task, "boosting", "forest", "knn")
    sets = [(features, sample_y(features)) for features in (X, X_val, X_shifted)]
    return _verify_shift("covariate-shift", ("c0",), model, *sets)


def inject_shift_under_misspecification(rng):
    X, X_val, _, sample_y = _sample_unshifted_data(rng, REGRESSION)
    X_shifted = X_val + np.array([rng.uniform(1, 2), 0, 0, 0])
    sets = [(features, sample_y(features) + 0.25 * features[:, 0] ** 2) for features in (X, X_val, X_shifted)]
    return _verify_shift("covariate-shift", ("c0",), Ridge(), *sets)


def inject_label_shift(rng):
    class_offset, train_prior = 1.5 * sample_coefficients(rng, 4), rng.uniform(0.08, 0.25)

    def sample_set(prior):
        y = (rng.random(sample_size(rng, 500, 3_000)) < prior).astype(int)
        return rng.normal(size=(len(y), 4)) + y[:, None] * class_offset, y

    model = sample_model(rng, CLASSIFICATION, "linear", "boosting")
    sets = sample_set(train_prior), sample_set(train_prior), sample_set(rng.uniform(0.5, 0.8))
    return _verify_shift("label-shift", (), model, *sets)


def inject_concept_drift(rng):
    X, X_val, task, sample_y = _sample_unshifted_data(rng)
    model = sample_model(rng, task)
    sets = (X, sample_y(X)), (X_val, sample_y(X_val)), (X_val, sample_y(X_val, first_sign=-1))
    return _verify_shift("concept-drift", (), model, *sets)


def inject_concept_drift_over_time(rng):
    X, _, task, sample_y = _sample_unshifted_data(rng)
    is_late = np.arange(len(X)) > rng.uniform(0.5, 0.7) * len(X)
    y = np.where(is_late, sample_y(X, first_sign=-1), sample_y(X))
    model = (Ridge, LogisticRegression)[task]()
    sets = [(X[mask], y[mask]) for mask in (~is_late, ~is_late, is_late)]
    if _verify_shift("concept-drift", (), model, *sets) is None:
        return None
    return Scenario(model, make_frame(X), y, {"concept-drift": ()}, {"time": np.arange(len(X))})


BUILDERS = {
    "other unit": inject_unit_change,
    "offset": inject_feature_offset,
    "swapped columns": inject_swapped_columns,
    "recoded category": inject_recoded_category,
    "new gaps": inject_missing_values,
    "inputs beyond training": inject_extrapolation,
    "inputs where the line is wrong": inject_shift_under_misspecification,
    "other class shares": inject_label_shift,
    "other rule": inject_concept_drift,
    "rule that changes along time": inject_concept_drift_over_time,
}
