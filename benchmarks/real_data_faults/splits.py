"""Splits that bias the score: unshuffled splits of sorted rows, and small holdouts selected by score."""

from dataclasses import replace
from functools import partial

from real_data_faults.scenario import Scenario, compute_loss_increase, compute_optimism, sample_item


def inject_sorted_rows(rng, split, by_target):
    scenario = Scenario.sample_randomly(rng, splits=(split,))
    table, columns = scenario.table, () if by_target else (sample_item(rng, scenario.select_top_columns(2)),)
    key, is_ascending = table.y if by_target else table.X[columns[0]], sample_item(rng, (True, True, False))
    order = key.sort_values(ascending=is_ascending, kind="stable").index
    X, y = table.X.loc[order].reset_index(drop=True), table.y.loc[order].reset_index(drop=True)

    def measure_effects():
        reported_loss = scenario.compute_cv_loss(X, y)
        yield compute_loss_increase(reported_loss, scenario.compute_test_loss(X, y))
        yield compute_loss_increase(reported_loss, replace(scenario, split="default").compute_cv_loss(X, y))

    description = "ascending" if is_ascending else "descending"
    return scenario.build_call(X, y, "bad-split", columns, description, measure_effects)


def inject_selected_holdout(rng):
    """Return a call that validates on the best of a few small holdouts, as after trying several seeds."""
    scenario = Scenario.sample_randomly(rng, ("regression", "binary"), ("holdout",))
    table, holdout_size, seed_count = (
        scenario.table,
        sample_item(rng, (20, 30, 50)),
        sample_item(rng, (1, 5, 20)),
    )
    [(train, remaining)] = scenario.make_splits(table.y)
    X, y = table.X.iloc[train], table.y.iloc[train]
    samples = [rng.choice(remaining, holdout_size, replace=False) for _ in range(seed_count)]
    holdouts = [
        (table.X.iloc[rows], table.y.iloc[rows]) for rows in samples if table.y.iloc[rows].nunique() > 1
    ]
    if not holdouts:
        return None
    fitted = scenario.build_model(X).fit(X, y)
    best_holdout = min(holdouts, key=lambda holdout: scenario.compute_model_loss(fitted, *holdout))

    def measure_effects():
        reported_loss = scenario.compute_model_loss(fitted, *best_holdout)
        yield compute_optimism(reported_loss, scenario.compute_model_loss(fitted, table.X_test, table.y_test))
        yield compute_optimism(reported_loss, replace(scenario, split="default").compute_cv_loss(X, y))

    description = f"{holdout_size} rows, best of {seed_count}"
    return scenario.build_call(X, y, "bad-split", (), description, measure_effects, validation=best_holdout)


INJECTORS = {
    "sorted by a column, unshuffled folds": partial(inject_sorted_rows, split="unshuffled", by_target=False),
    "sorted by a column, last fifth": partial(inject_sorted_rows, split="last fifth", by_target=False),
    "sorted by the target, unshuffled folds": partial(inject_sorted_rows, split="unshuffled", by_target=True),
    "sorted by the target, last fifth": partial(inject_sorted_rows, split="last fifth", by_target=True),
    "tiny lucky holdout": inject_selected_holdout,
}
