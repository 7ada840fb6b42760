"""Measure how often `diff` identifies a change that was injected into the test set of a real table.

A model is fitted on the training set. The test set is split into two random halves, and the second is
changed. A run counts if the change moves the loss by at least 10%.

    python benchmarks/changes.py [--seed 1] [--runs 2]
"""

import argparse
from collections import Counter

import numpy as np
import pandas as pd
from holdout_tables import MODEL_FACTORIES, build_pipeline, list_table_names, load_holdout_table
from sklearn.metrics import mean_squared_error

import whyfit

MIN_RELATIVE_LOSS_CHANGE = 0.1
MAX_ROWS_PER_HALF = 3_000


def rescale_column(X, y, column, rng):
    return X.assign(**{column: X[column] * rng.choice([0.01, 0.3048, 2.54, 12, 1000])}), y


def make_column_constant(X, y, column, rng):
    return X.assign(**{column: rng.choice([0, X[column].median()])}), y


def add_missing_values(X, y, column, rng):
    return X.assign(**{column: X[column].mask(rng.random(len(X)) < rng.choice([0.5, 1]))}), y


def recode_categories(X, y, column, rng):
    return X.assign(**{column: X[column].str.swapcase() + "_"}), y


def subsample_by_column(X, y, column, rng):
    probabilities = X[column].rank(pct=True, ascending=rng.random() < 0.5).fillna(0.5) ** 2
    is_selected = rng.random(len(X)) < probabilities
    return X[is_selected], y[is_selected]


def undersample_majority_class(X, y, column, rng):
    is_selected = (y != y.mode()[0]) | (rng.random(len(y)) < 0.25)
    return X[is_selected], y[is_selected]


def change_targets_above_median(X, y, column, rng):
    is_above = (X[column] > X[column].median()).to_numpy()
    changed_y = y.copy()
    changed_y[is_above] = y[is_above] + y.std() if y.dtype.kind == "f" else rng.permutation(y[is_above])
    return X, changed_y


def change_nothing(X, y, column, rng):
    return X, y


def shift_unused_columns(X, y, column, rng):
    return X.assign(ignored=X["ignored"] * 3 + 2, release="b"), y


# The transform and the expected code of each change. The names identify the runs in behavior.jsonl.
CHANGES = {
    "unit": (rescale_column, "preprocessing-mismatch"),
    "stuck": (make_column_constant, "preprocessing-mismatch"),
    "missing": (add_missing_values, "preprocessing-mismatch"),
    "coding": (recode_categories, "preprocessing-mismatch"),
    "mix": (subsample_by_column, "covariate-shift"),
    "shares": (undersample_majority_class, "label-shift"),
    "rule": (change_targets_above_median, "concept-drift"),
    "halves": (change_nothing, None),
    "harmless": (shift_unused_columns, None),
}
CODE_BY_PART_NAME = {
    "a broken column": "preprocessing-mismatch",
    "the mix of rows": "covariate-shift",
    "the classes' shares": "label-shift",
    "the rule": "concept-drift",
}


def build_prediction_table(model, X, y):
    """Return `X` with the target and the predictions added, the prediction columns' names, and the MSE."""
    features = X[model.feature_names_in_]
    if hasattr(model, "classes_"):
        y_pred = pd.DataFrame(
            model.predict_proba(features), X.index, [f"p_{name}" for name in model.classes_]
        )
        y_true = y.to_numpy()[:, None] == model.classes_
    else:
        y_pred, y_true = pd.DataFrame({"predicted": model.predict(features)}, X.index), y
    return X.assign(truth=y, **y_pred), list(y_pred), mean_squared_error(y_true, y_pred)


def generate_table_pairs(table_name, seed):
    """Yield (change name, changed column, before, after, prediction columns) for each change that counts."""
    table, rng = load_holdout_table(table_name), np.random.default_rng([seed, *table_name.encode()])
    model = build_pipeline(rng.choice(list(MODEL_FACTORIES)), table.task, table.X).fit(table.X, table.y)
    X = table.X_test.assign(ignored=rng.normal(size=len(table.y_test)), release="a")
    y = table.y_test.astype(float) if table.task == "regression" else table.y_test
    first, second = (half[:MAX_ROWS_PER_HALF] for half in np.array_split(rng.permutation(len(y)), 2))
    before, prediction_columns, _ = build_prediction_table(model, X.iloc[first], y.iloc[first])
    X, y = X.iloc[second], y.iloc[second]
    unchanged_loss = build_prediction_table(model, X, y)[2]
    permuted_losses = {
        column: build_prediction_table(model, X.assign(**{column: rng.permutation(X[column])}), y)[2]
        for column in table.X
    }
    by_importance = sorted(permuted_losses, key=permuted_losses.get, reverse=True)
    numeric_columns = [
        name for name in by_importance if X[name].dtype.kind in "if" and X[name].nunique() > 10
    ]
    text_columns = [name for name in by_importance if X[name].dtype.kind == "O"]
    for change_name, (transform, code) in CHANGES.items():
        candidates = text_columns[:1] if transform is recode_categories else numeric_columns[:2]
        if (code and not candidates) or (code == "label-shift" and table.task == "regression"):
            continue
        column = str(rng.choice(candidates)) if code and code != "label-shift" else None
        after, _, loss = build_prediction_table(model, *transform(X, y, column, rng))
        if code is None or abs(loss / unchanged_loss - 1) >= MIN_RELATIVE_LOSS_CHANGE:
            yield change_name, column, before, after, prediction_columns


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    correct_counts, run_counts = Counter(), Counter()
    for seed in range(arguments.seed, arguments.seed + arguments.runs):
        for table_name in list_table_names():
            for change_name, column, before, after, prediction_columns in generate_table_pairs(
                table_name, seed
            ):
                result, code = (
                    whyfit.diff(before, after, "truth", prediction_columns),
                    CHANGES[change_name][1],
                )
                found = {
                    finding.code: finding.columns for finding in result.findings if finding.status == "found"
                }
                if code and result.change.high < 0:  # an improvement has no finding, but is still decomposed
                    largest_part = min(result.parts, key=lambda part: part.value)
                    found[CODE_BY_PART_NAME.get(largest_part.name)] = largest_part.columns
                is_correct = code in found and column in (None, *found[code]) if code else not found
                run_counts[change_name] += 1
                correct_counts[change_name] += is_correct
                if not is_correct:
                    print(
                        f"miss: {table_name} {seed} {change_name} {column} {len(after)} rows {found}", end=" "
                    )
                    print(f"from {result.before.value:.3g} by {result.change}", flush=True)
    for change_name, run_count in run_counts.items():
        print(f"{change_name:10} {correct_counts[change_name]} of {run_count}")


if __name__ == "__main__":
    main()
