"""Corrupted values: sentinels, data entry errors, and targets that are misaligned with their rows."""

from functools import partial

import numpy as np

from real_data_faults.scenario import Scenario, compute_loss_increase, sample_item


def _corrupt_feature(rng, scenario, column, fraction, replacement, description):
    """Return a call with `replacement`, a value or a function, applied to `fraction` of `column`, or None.

    The test set has the same source, so it is corrupted too. The effect is measured against missing values.
    """
    table = scenario.table
    train_mask, test_mask = rng.random(len(table.y)) < fraction, rng.random(len(table.y_test)) < fraction
    if not train_mask.any():
        return None

    def replace_values(X, mask, value):
        return X.assign(**{column: X[column].mask(mask, value)})

    def compute_test_loss(value):
        X, X_test = replace_values(table.X, train_mask, value), replace_values(table.X_test, test_mask, value)
        return scenario.compute_refit_loss(X, table.y, X_test, table.y_test)

    def measure_effects():
        yield compute_loss_increase(compute_test_loss(replacement), compute_test_loss(np.nan))

    X, description = (
        replace_values(table.X, train_mask, replacement),
        f"{description} in {train_mask.sum()} rows",
    )
    return scenario.build_call(X, table.y, "bad-values", [column], description, measure_effects)


def inject_sentinel(rng, sentinels):
    scenario, sentinel = Scenario.sample_randomly(rng), sample_item(rng, sentinels)
    column = sample_item(rng, scenario.select_top_columns())
    if (
        scenario.table.X[column].min() <= sentinel <= scenario.table.X[column].max()
    ):  # it could be a true value
        return None
    fraction = sample_item(rng, (0.02, 0.05, 0.1, 0.25))
    return _corrupt_feature(rng, scenario, column, fraction, sentinel, str(sentinel))


def inject_feature_outliers(rng):
    scenario = Scenario.sample_randomly(rng)
    factor, fraction = sample_item(rng, (10, 100, 1_000)), sample_item(rng, (0.003, 0.01, 0.02))
    column = sample_item(rng, scenario.select_top_columns())
    return _corrupt_feature(rng, scenario, column, fraction, lambda values: factor * values, f"× {factor}")


def _replace_targets(scenario, corrupted_y, description):
    """Return the call of `scenario` with `corrupted_y` as its target."""
    X, y = scenario.table.X, scenario.table.y

    def measure_effects():
        yield compute_loss_increase(
            scenario.compute_test_loss(X, corrupted_y), scenario.compute_test_loss(X, y)
        )

    return scenario.build_call(X, corrupted_y, "bad-labels", (), description, measure_effects)


def inject_target_outliers(rng):
    scenario = Scenario.sample_randomly(rng, ("regression",))
    factor, outlier_count = sample_item(rng, (10, 100, 1_000)), sample_item(rng, (2, 5, 12))
    y = scenario.table.y.copy()
    y.iloc[rng.choice(np.flatnonzero(y), outlier_count, replace=False)] *= factor
    return _replace_targets(scenario, y, f"× {factor} in {outlier_count} rows")


def inject_misaligned_targets(rng, is_shuffled):
    scenario, fraction = Scenario.sample_randomly(rng), sample_item(rng, (0.15, 0.25, 0.4))
    y = scenario.table.y.copy()
    length = round(fraction * len(y))
    start = sample_item(rng, (len(y) - length, int(rng.integers(len(y) - length))))
    segment = y.iloc[start : start + length].to_numpy()
    y.iloc[start : start + length] = rng.permutation(segment) if is_shuffled else np.roll(segment, 1)
    return _replace_targets(scenario, y, f"rows {start} to {start + length - 1}")


INJECTORS = {
    "placeholder such as -999": partial(inject_sentinel, sentinels=(-999, -99, 999, 9_999, -9_999)),
    "0 or -1 for missing": partial(inject_sentinel, sentinels=(0, 0, -1)),
    "mistyped inputs": inject_feature_outliers,
    "mistyped targets": inject_target_outliers,
    "targets slipped by a row": partial(inject_misaligned_targets, is_shuffled=False),
    "stretch of shuffled targets": partial(inject_misaligned_targets, is_shuffled=True),
}
