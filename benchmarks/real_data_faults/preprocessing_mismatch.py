"""Validation rows whose columns are preprocessed differently from the training rows."""

from dataclasses import replace
from functools import partial

import numpy as np
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.base import clone

from real_data_faults.scenario import Scenario, compute_loss_increase, sample_item, take_rows


def _corrupt_validation_rows(scenario, corrupt, columns, description, model=None):
    """Return the call of `scenario` with `corrupt` applied to the features of its holdout."""
    table = scenario.table
    [(train, test)] = scenario.make_splits(table.y)
    X, y = take_rows(table.X, train), take_rows(table.y, train)
    model = scenario.build_model(X) if model is None else model

    def measure_effects():
        fitted = clone(model).fit(X, y)
        faulty_loss = scenario.compute_model_loss(fitted, corrupt(table.X_test), table.y_test)
        yield compute_loss_increase(
            faulty_loss, scenario.compute_model_loss(fitted, table.X_test, table.y_test)
        )

    validation = corrupt(take_rows(table.X, test)), take_rows(table.y, test)
    return scenario.build_call(
        X, y, "preprocessing-mismatch", columns, description, measure_effects, model, validation=validation
    )


def inject_reordered_columns(rng, has_names):
    """Return a call whose validation columns are permuted.

    A `ColumnTransformer` selects by name, so this uses arrays, or LightGBM, which reads frames by position.
    """
    scenario = Scenario.sample_randomly(rng, splits=("holdout",))
    names = list(scenario.table.X.select_dtypes("number"))
    method, order = sample_item(rng, ("alphabetical", "two swapped", "rotated")), np.arange(len(names))
    if method == "two swapped":
        first, second = names.index(sample_item(rng, scenario.select_top_columns())), rng.integers(len(names))
        order[[first, second]] = second, first
    else:
        order = np.argsort(names) if method == "alphabetical" else np.roll(order, 1)
    moved_indices = np.flatnonzero(order != np.arange(len(names)))
    if not has_names:
        scenario = scenario.transform_features(lambda X: X[names].to_numpy(float))
        columns = [f"x{index}" for index in moved_indices]
        return _corrupt_validation_rows(scenario, lambda X: X[:, order], columns, method)
    scenario = replace(scenario.transform_features(lambda X: X[names]), family="LightGBM")
    model = (LGBMRegressor if scenario.table.task == "regression" else LGBMClassifier)(n_jobs=1, verbose=-1)
    columns = [names[index] for index in moved_indices]
    return _corrupt_validation_rows(scenario, lambda X: X.iloc[:, order], columns, method, model)


def _sample_scenario_and_column(rng):
    """Return a holdout scenario and one of its two most informative numeric columns."""
    scenario = Scenario.sample_randomly(rng, splits=("holdout",))
    return scenario, sample_item(rng, scenario.select_top_columns(2, min_distinct_values=2))


def inject_constant_column(rng):
    scenario, column = _sample_scenario_and_column(rng)
    values = scenario.table.X[column].dropna()
    value = sample_item(rng, (0, values.median(), values.iloc[-1]))
    return _corrupt_validation_rows(
        scenario, lambda X: X.assign(**{column: value}), [column], f"at {value:g}"
    )


def inject_missing_column(rng):
    scenario, column = _sample_scenario_and_column(rng)
    return _corrupt_validation_rows(scenario, lambda X: X.assign(**{column: np.nan}), [column], "all missing")


def inject_rescaled_column(rng):
    scenario, column = _sample_scenario_and_column(rng)
    factor = sample_item(rng, (0.001, 0.01, 1 / 2.54, 2.2, 12, 100))
    return _corrupt_validation_rows(
        scenario, lambda X: X.assign(**{column: factor * X[column]}), [column], f"× {factor:.3g}"
    )


INJECTORS = {
    "reordered arrays": partial(inject_reordered_columns, has_names=False),
    "reordered frames": partial(inject_reordered_columns, has_names=True),
    "stuck column": inject_constant_column,
    "empty column": inject_missing_column,
    "rescaled column": inject_rescaled_column,
}
