"""Measure the coverage of the intervals of scores and gains, over metric × splitter × weights × groups.

python benchmarks/interval_coverage.py [--runs 400] [--seed 0]

The true value is the score of the folds' models on a new test set, from plain scikit-learn fits and metrics.
"width" is the ratio of the intervals' width to the width that would give exactly 95% coverage.
"""

import argparse
import itertools

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn import clone, config_context, metrics, model_selection
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer, make_scorer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import get_tags
from threadpoolctl import threadpool_limits

from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.metrics.differences import compute_paired_gain

ROW_COUNT, GROUP_SIZE, TEST_ROW_COUNT = 600, 10, 15_000


def compute_asymmetric_cost(y_true, y_pred, sample_weight=None):
    return np.average(5 * (y_true > y_pred) + (y_true < y_pred), weights=sample_weight)


def compute_huber_loss(y_true, y_pred, sample_weight=None):
    errors = np.abs(y_true - y_pred)
    return np.average(np.where(errors < 1, errors**2 / 2, errors - 0.5), weights=sample_weight)


SCORERS = {
    "regression": {
        "rmse": get_scorer("neg_root_mean_squared_error"),
        "r2": get_scorer("r2"),
        "mae": get_scorer("neg_mean_absolute_error"),
        "pinball": make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False),
        "huber": make_scorer(compute_huber_loss, greater_is_better=False),
    },
    "classification": {
        "brier": get_scorer("neg_brier_score"),
        "auc": get_scorer("roc_auc"),
        "ap": get_scorer("average_precision"),
        "f1": get_scorer("f1"),
        "accuracy": get_scorer("accuracy"),
        "cost": make_scorer(compute_asymmetric_cost, greater_is_better=False),
    },
}
# The model that is scored, and the two that its gains are measured against: a similar one and a tree.
MODELS = {
    "regression": (
        Ridge(),
        Ridge(150),
        DecisionTreeRegressor(max_depth=4, min_samples_leaf=10, random_state=0),
    ),
    "classification": (
        LogisticRegression(),
        LogisticRegression(C=0.02),
        DecisionTreeClassifier(max_depth=4, min_samples_leaf=10, random_state=0),
    ),
}
QUANTITIES = ("score", "gain over a similar model", "gain over a tree")
SPLITTERS = ("folds", "repeated", "shuffled", "holdout")
CELL_KEYS = ("metric", "splitter", "weights", "groups", "quantity")


def sample_data(rng, task, row_count, is_weighted, is_grouped):
    """Return X, y, the sample weights or None, and the groups or None."""
    groups = np.arange(row_count) // GROUP_SIZE
    group_sd = 0.6 * is_grouped

    def sample_normal(column_count):
        group_effects = group_sd * rng.normal(size=(groups[-1] + 1, column_count))[groups]
        return group_effects + np.sqrt(1 - group_sd**2) * rng.normal(size=(row_count, column_count))

    X, noise = sample_normal(4), sample_normal(1)[:, 0]
    signal = X @ [1.0, 0.7, 0.4, 0.0]
    if task == "regression":
        y = signal + noise
    else:
        y = (rng.logistic(size=row_count) < 1.3 * signal + noise - 1).astype(int)
    return X, y, rng.lognormal(-0.25, 0.7, row_count) if is_weighted else None, groups if is_grouped else None


def make_cv(splitter, X, y, groups, task, seed):
    """Return the `cv` option for one of `SPLITTERS`: a fold count, or a list of (train, test) indices."""
    if splitter == "folds":
        return 5
    if splitter == "repeated":
        k_fold = model_selection.StratifiedKFold if task == "classification" else model_selection.KFold
        k_fold = k_fold if groups is None else model_selection.GroupKFold
        return [
            split
            for repeat in range(3)
            for split in k_fold(5, shuffle=True, random_state=seed + repeat).split(X, y, groups)
        ]
    split_count, test_size = (1, 0.4) if splitter == "holdout" else (10, 0.2)
    shuffle_split = model_selection.GroupShuffleSplit(split_count, test_size=test_size, random_state=seed)
    return list(shuffle_split.split(X, y, np.arange(len(y)) if groups is None else groups))


class PooledFoldModels(BaseEstimator):
    """An estimator with precomputed predictions for `X`, of which each fold's model predicts one chunk."""

    def __init__(self, fold_models, X):
        self.fold_models, self.classes_ = fold_models, getattr(fold_models[0], "classes_", None)
        chunks = list(zip(fold_models, np.array_split(X, len(fold_models)), strict=True))
        for method in filter(lambda method: hasattr(fold_models[0], method), ("predict", "predict_proba")):
            output = np.concatenate([getattr(model, method)(chunk) for model, chunk in chunks])
            setattr(self, method, PrecomputedMethod(method, output))

    def __sklearn_tags__(self):
        return get_tags(self.fold_models[0])


class PrecomputedMethod:
    """A prediction method that returns `output` for any input. Scorers read its `__name__`."""

    def __init__(self, name, output):
        self.__name__, self.output = name, output

    def __call__(self, X):
        return self.output


def compute_true_scores(task, scorers, data, train_indices, test_data):
    """Return, for each of `scorers`, the score of each of `MODELS[task]` on `test_data`. Higher is better."""
    (X, y, weights), (X_test, y_test, test_weights) = data, test_data

    def fit_fold_model(model, rows):
        return clone(model).fit(X[rows], y[rows], None if weights is None else weights[rows])

    def score_rows(scorer, model, rows):
        return scorer(
            model, X_test[rows], y_test[rows], sample_weight=None if weights is None else test_weights[rows]
        )

    def score_pooled_models(name, scorer, pooled):
        if name not in ("auc", "ap"):
            return scorer(pooled, X_test, y_test, sample_weight=test_weights)
        # Pooling would break the ties in each model's ranking, so each model is scored on one chunk.
        chunks = itertools.cycle(np.array_split(np.arange(TEST_ROW_COUNT), min(len(train_indices), 5)))
        return np.mean([score_rows(scorer, model, next(chunks)) for model in pooled.fold_models])

    pooled_models = [
        PooledFoldModels([fit_fold_model(model, rows) for rows in train_indices], X_test)
        for model in MODELS[task]
    ]
    return [
        [score_pooled_models(name, scorer, pooled) for pooled in pooled_models]
        for name, scorer in scorers.items()
    ]


def simulate_interval_errors(task, splitter, is_weighted, is_grouped, run_count, seed, metric_names=None):
    """Return a frame with the `CELL_KEYS` and the `scaled_error` of each interval in `run_count` runs.

    That is the estimate's error over the interval's half-width toward the true value, so above 1 is a miss.
    """
    rng, records = np.random.default_rng([seed, SPLITTERS.index(splitter), is_weighted, is_grouped]), []
    scorers = {
        name: scorer for name, scorer in SCORERS[task].items() if not metric_names or name in metric_names
    }
    with threadpool_limits(1), config_context(skip_parameter_validation=True):
        for _ in range(run_count):
            X, y, weights, groups = sample_data(rng, task, ROW_COUNT, is_weighted, is_grouped)
            cv = make_cv(splitter, X, y, groups, task, int(rng.integers(10**6)))
            options = Options(cv=cv, groups=groups, sample_weight=weights, n_jobs=1)
            validator = build_cross_validator(MODELS[task][0], X, y, options)
            held_out, *alternatives = (result.held_out for result in validator.evaluate_models(MODELS[task]))
            test_data = sample_data(rng, task, TEST_ROW_COUNT, is_weighted, is_grouped)[:3]
            train_indices = [split.train for split in validator.splits]
            true_scores = compute_true_scores(task, scorers, (X, y, weights), train_indices, test_data)
            for (name, scorer), (score, *alternative_scores) in zip(
                scorers.items(), true_scores, strict=True
            ):
                metric = validator.resolve_scoring(scorer)
                estimates = [metric.estimate_score(held_out)]
                estimates += [
                    compute_paired_gain(alternative, held_out, metric) for alternative in alternatives
                ]
                true_values = [metric.sign * score, *(score - other for other in alternative_scores)]
                for quantity, estimate, true_value in zip(QUANTITIES, estimates, true_values, strict=True):
                    bound = estimate.high if true_value > estimate.value else estimate.low
                    scaled_error = (true_value - estimate.value) / (bound - estimate.value)
                    records.append((name, splitter, is_weighted, is_grouped, quantity, scaled_error))
    return pd.DataFrame(records, columns=[*CELL_KEYS, "scaled_error"])


def summarize_coverage(errors, by=CELL_KEYS):
    """Return the fraction `covered` and the relative `width` of the intervals, grouped by `by`."""
    return errors.groupby(list(by)).scaled_error.agg(
        covered=lambda values: (values <= 1).mean(), width=lambda values: 1 / values.quantile(0.95)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400, help="of each cell")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    designs = itertools.product(SCORERS, SPLITTERS, (False, True), (False, True))
    calls = (delayed(simulate_interval_errors)(*design, arguments.runs, arguments.seed) for design in designs)
    errors = pd.concat(Parallel(arguments.jobs)(calls))
    for key in ("metric", "splitter", "weights", "groups"):
        print(summarize_coverage(errors, (key, "quantity")).unstack().round(3).to_string(), end="\n\n")
    cells = summarize_coverage(errors)
    print(cells[(cells.covered < 0.9) | (cells.width > 1.6)].round(3).to_string())
    print(f"{len(cells)} cells: coverage {cells.covered.min():.1%} to {cells.covered.max():.1%}, ", end="")
    print(f"median {cells.covered.median():.1%}; width at most {cells.width.max():.2f}")


if __name__ == "__main__":
    main()
