"""Scenarios with a leak, which is verified by cross-validating with and without it."""

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GroupKFold, TimeSeriesSplit
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

from synthetic_faults.losses import compute_cv_loss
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
from whyfit import TableEncoder

# Each is a ratio of the loss without the leak to the loss with it.
MIN_TARGET_LEAK_RATIO = 1.5
MIN_GROUP_LEAK_RATIO = 1.3
MIN_TIME_LEAK_RATIO = 1.6


def _sample_clean_data(rng, task=None, min_rows=200, max_rows=4_000):
    """Return X, y and the task of a linear problem with independent rows."""
    task = sample_task(rng) if task is None else task
    X = rng.normal(size=(sample_size(rng, min_rows, max_rows), 5))
    return make_frame(X), sample_targets(rng, X @ sample_coefficients(rng), task, rng.uniform(0.6, 1.2)), task


def _verify_target_leak(model, X, y, **leaky_columns):
    """Return the scenario with `leaky_columns` added to `X` if they reduce the loss enough, or None."""
    leaky_X = X.assign(**leaky_columns)
    if compute_cv_loss(model, X, y) < MIN_TARGET_LEAK_RATIO * compute_cv_loss(model, leaky_X, y):
        return None
    return Scenario(model, leaky_X, y, {"target-leak": tuple(leaky_columns)})


def inject_noisy_target_copy(rng):
    X, y, task = _sample_clean_data(rng)
    model = sample_model(rng, task)
    return _verify_target_leak(
        model, X, y, late=y + rng.uniform(0.02, 0.2) * y.std() * rng.normal(size=len(y))
    )


def inject_transformed_target(rng):
    X, y, task = _sample_clean_data(rng, REGRESSION)
    model = sample_model(rng, task, "forest", "boosting")
    return _verify_target_leak(model, X, y, late=np.exp(-y) * rng.lognormal(0, 0.05, len(y)))


def inject_noisy_label_copy(rng):
    X, y, task = _sample_clean_data(rng, CLASSIFICATION)
    model = sample_model(rng, task)
    return _verify_target_leak(model, X, y, status=y ^ (rng.random(len(y)) < rng.uniform(0, 0.04)))


def inject_target_summands(rng):
    X, y, task = _sample_clean_data(rng, REGRESSION)
    a, b = rng.normal(size=(2, len(y))) * rng.uniform(0.5, 2)
    return _verify_target_leak(sample_model(rng, task, "linear", "boosting"), X, y, a=a, b=b, rest=y - a - b)


def inject_label_dependent_missingness(rng):
    X, y, task = _sample_clean_data(rng, CLASSIFICATION)
    is_missing = (y == 0) ^ (rng.random(len(y)) < 0.02)
    model = sample_model(rng, task, "forest", "boosting")
    return _verify_target_leak(model, X, y, followup=np.where(is_missing, np.nan, rng.normal(size=len(y))))


def _verify_dependent_rows(code, model, X, y, groups, columns=(), min_ratio=MIN_GROUP_LEAK_RATIO):
    """Return the scenario with shuffled rows if splitting by `groups` raises the loss enough, or None."""
    order = np.random.default_rng(len(y)).permutation(len(y))
    X, y, groups = X.iloc[order].reset_index(drop=True), y[order], groups[order]
    if compute_cv_loss(model, X, y, GroupKFold(3), groups) < min_ratio * compute_cv_loss(model, X, y):
        return None
    return Scenario(model, X, y, {code: columns})


def _inject_duplicates(rng, jitter):
    """Return a scenario with repeated rows, whose features get noise of SD `jitter`, or None."""
    X, y, task = _sample_clean_data(rng, max_rows=2_000)
    source_rows = np.r_[np.arange(len(y)), rng.choice(len(y), int(len(y) * rng.uniform(0.4, 1.5)))]
    X = X.iloc[source_rows] + jitter * rng.normal(size=(len(source_rows), 5))
    model = sample_model(rng, task, "forest", "knn")
    return _verify_dependent_rows("duplicates", model, X, y[source_rows], source_rows, min_ratio=1.15)


def inject_exact_duplicates(rng):
    return _inject_duplicates(rng, 0)


def inject_near_duplicates(rng):
    return _inject_duplicates(rng, rng.uniform(0.001, 0.03))


def inject_oversampling(rng):
    X = rng.normal(size=(sample_size(rng, 400, 2_000), 5))
    y = sample_targets(rng, X @ sample_coefficients(rng) - 1.8, CLASSIFICATION, 1.0)
    minority_rows = np.flatnonzero(y)
    resampled_rows = rng.choice(minority_rows, len(y) - 2 * len(minority_rows))
    added_X, added_count = X[resampled_rows], len(resampled_rows)
    if rng.random() < 0.5:  # interpolate toward a neighbor, as SMOTE does
        index = NearestNeighbors(n_neighbors=6).fit(X[minority_rows])
        neighbors = minority_rows[index.kneighbors(added_X)[1][:, 1:]]
        fractions = rng.random((added_count, 1))
        chosen_neighbors = neighbors[np.arange(added_count), rng.integers(5, size=added_count)]
        added_X = added_X + fractions * (X[chosen_neighbors] - added_X)
    source_rows = np.r_[np.arange(len(y)), resampled_rows]
    model, table = sample_model(rng, CLASSIFICATION, "forest", "knn"), make_frame(np.vstack([X, added_X]))
    return _verify_dependent_rows("duplicates", model, table, y[source_rows], source_rows, min_ratio=1.2)


def _sample_grouped_data(rng):
    """Return X, y, the groups and the task, where a group has similar features and a random intercept."""
    task, group_count = sample_task(rng), sample_size(rng, 30, 250)
    groups = np.repeat(np.arange(group_count), rng.integers(5, 20, group_count))
    centers = rng.normal(size=(group_count, 6))
    X = centers[groups] + rng.uniform(0.05, 0.25) * rng.normal(size=(len(groups), 6))
    signal = 0.6 * X @ sample_coefficients(rng, 6) + rng.normal(size=group_count)[groups]
    return make_frame(X), sample_targets(rng, signal, task, 0.4), groups, task


def inject_groups_with_id(rng):
    X, y, groups, task = _sample_grouped_data(rng)
    X["who"] = rng.permutation(1_000)[groups]
    model = sample_model(rng, task, "forest", "boosting")
    return _verify_dependent_rows("group-leak", model, X, y, groups, ("who",))


def inject_groups_with_dropped_id(rng):
    X, y, groups, task = _sample_grouped_data(rng)
    model = make_pipeline(
        make_column_transformer(("passthrough", list(X))), sample_model(rng, task, "forest", "knn")
    )
    X = X.assign(who=[f"p{group}" for group in groups])
    return _verify_dependent_rows("group-leak", model, X, y, groups, ("who",))


def inject_groups_without_id(rng):
    X, y, groups, task = _sample_grouped_data(rng)
    model = sample_model(rng, task, "forest", "knn", "boosting")
    return _verify_dependent_rows("group-leak", model, X, y, groups)


def inject_groups_in_column_subset(rng):
    X, y, groups, task = _sample_grouped_data(rng)
    X = X.iloc[:, :4].assign(**{f"own{index}": rng.normal(size=len(y)) for index in range(3)})
    model = sample_model(rng, task, "forest", "boosting")
    return _verify_dependent_rows("group-leak", model, X, y, groups, min_ratio=1.4)


def _verify_time_leak(model, X, y, columns, shuffle=False):
    """Return the scenario if a forward-chaining split of the rows raises the loss enough, or None."""
    forward_loss = compute_cv_loss(model, X, y, TimeSeriesSplit(3, test_size=len(y) // 6))
    if forward_loss < MIN_TIME_LEAK_RATIO * compute_cv_loss(model, X, y):
        return None
    order = np.random.default_rng(len(y)).permutation(len(y)) if shuffle else np.arange(len(y))
    return Scenario(model, X.iloc[order], y[order], {"time-leak": columns})


def inject_random_walk_intercept(rng):
    X, _, task = _sample_clean_data(rng, min_rows=400)
    walk = np.cumsum(rng.normal(size=len(X)))
    signal = X.to_numpy() @ sample_coefficients(rng) * 0.7 + (walk - walk.mean()) / walk.std()
    y = sample_targets(rng, signal, task, 0.4)
    model = make_pipeline(TableEncoder(for_trees=True), sample_model(rng, task, "forest", "boosting"))
    if rng.random() < 0.5:
        return _verify_time_leak(model, X.assign(t=np.arange(len(X))), y, ("t",))
    dates = pd.date_range("2020", periods=len(X), freq="6h")
    return _verify_time_leak(model, X.assign(when=dates), y, ("when",), shuffle=True)


def inject_autocorrelated_features(rng):
    row_count, task = sample_size(rng, 500, 4_000), sample_task(rng)
    walks = np.cumsum(rng.normal(size=(row_count, 6)), axis=0)
    walks = (walks - walks.mean(axis=0)) / walks.std(axis=0)
    X = walks[:, :5] + 0.2 * rng.normal(size=(row_count, 5))
    y = sample_targets(rng, 0.5 * X @ sample_coefficients(rng) + walks[:, 5], task, 0.4)
    return _verify_time_leak(sample_model(rng, task, "forest", "boosting", "knn"), make_frame(X), y, ())


def inject_target_and_group_leak(rng):
    scenario = inject_groups_with_id(rng)
    if scenario is None or scenario.y.dtype.kind != "f":
        return None
    X = scenario.X.assign(late=scenario.y + 0.05 * rng.normal(size=len(scenario.y)))
    return Scenario(scenario.model, X, scenario.y, {**scenario.expected, "target-leak": ("late",)})


def inject_target_leak_and_overfit(rng):
    X, y, _ = _sample_clean_data(rng, REGRESSION)
    scenario = _verify_target_leak(DecisionTreeRegressor(), X, y, late=3 * y + 0.1 * rng.normal(size=len(y)))
    pruned_loss = compute_cv_loss(DecisionTreeRegressor(min_samples_leaf=15), X, y)
    is_overfit = pruned_loss < 0.8 * compute_cv_loss(DecisionTreeRegressor(), X, y)
    if scenario is None or not is_overfit:
        return None
    return Scenario(scenario.model, scenario.X, y, {**scenario.expected, "overfit": ()})


BUILDERS = {
    "noisy copy of target": inject_noisy_target_copy,
    "transform of target": inject_transformed_target,
    "label with flips": inject_noisy_label_copy,
    "parts of target": inject_target_summands,
    "missing by target": inject_label_dependent_missingness,
    "exact copies": inject_exact_duplicates,
    "near copies": inject_near_duplicates,
    "oversampled": inject_oversampling,
    "undeclared id": inject_groups_with_id,
    "id that the pipeline drops": inject_groups_with_dropped_id,
    "entities without id": inject_groups_without_id,
    "entities in some columns": inject_groups_in_column_subset,
    "wandering level": inject_random_walk_intercept,
    "slow inputs in row order": inject_autocorrelated_features,
    "leak among entities": inject_target_and_group_leak,
    "leak over a deep tree": inject_target_leak_and_overfit,
}
