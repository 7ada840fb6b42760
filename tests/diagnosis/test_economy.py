"""A diagnosis uses few fits, and its shortcuts don't change its conclusions."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from sklearn import clone
from sklearn.datasets import load_breast_cancer, load_wine, make_friedman1
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whyfit
from whyfit.analysis import outlook
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.stats.leak_signatures.leave_one_out import is_leave_one_out_encoding


class FitCountingForest(RandomForestRegressor):
    fit_count = 0

    def fit(self, X, y):
        FitCountingForest.fit_count += 1
        return super().fit(X, y)


def test_diagnosing_a_forest_takes_at_most_25_fits():
    FitCountingForest.fit_count = 0
    whyfit.diagnose(FitCountingForest(10), *make_friedman1(1_200, noise=3, random_state=0), n_jobs=1)
    assert 5 < FitCountingForest.fit_count <= 25


@pytest.mark.parametrize("n_folds", [2, 3, 5, 10])
def test_learning_curve_and_variance_jobs_never_test_on_their_training_rows(n_folds):
    model = RandomForestRegressor(3)
    X, y = make_friedman1(600, random_state=0)
    validator = build_cross_validator(model, X, y, Options(cv=n_folds, n_jobs=1))
    validator.evaluate(model)
    with patch.object(validator.executor, "run_jobs", wraps=validator.executor.run_jobs) as run_jobs:
        outlook.add_variance_estimate(outlook.estimate_outlook(validator, model), validator, model, [])
    jobs = [job for call in run_jobs.call_args_list for job in call.args[1]]
    for job in jobs:
        test_rows = np.concatenate([job.predict_rows[0], *job.predict_rows[2:]])
        assert not np.isin(test_rows, job.train_rows).any()
    first_half, second_half = jobs[-2:]
    assert not np.isin(first_half.train_rows, second_half.train_rows).any()


def test_variance_interval_from_two_halves_covers_that_of_independent_refits():
    X, y = make_friedman1(12_000, noise=2, random_state=0)
    model, test_rows = RandomForestRegressor(5, random_state=0), slice(9_600, None)
    y_pred = np.array(
        [clone(model).fit(X[rows], y[rows]).predict(X[test_rows]) for rows in np.split(np.arange(9_600), 20)]
    )
    expected = y_pred.var(axis=0, ddof=1).mean() / ((y_pred - y[test_rows]) ** 2).mean()
    validator = build_cross_validator(model, X[:1_200], y[:1_200], Options(n_jobs=1))
    result = outlook.add_variance_estimate(outlook.estimate_outlook(validator, model), validator, model, [])
    assert result.variance_share.low < expected < result.variance_share.high < 1.6 * expected


@pytest.mark.parametrize("load_dataset", [load_wine, load_breast_cancer])
def test_unpruned_tree_is_diagnosed_as_overfit_for_every_seed(load_dataset):
    X, y = load_dataset(return_X_y=True)
    for seed in range(4):
        result = whyfit.diagnose(DecisionTreeClassifier(), X, y, random_state=seed, n_jobs=1)
        assert [finding.code for finding in result.found][:1] == ["overfit"], seed


def test_default_folds_are_repeated_but_a_user_splitter_is_not():
    X, y = make_friedman1(100, random_state=0)
    model = RandomForestRegressor()
    assert len(build_cross_validator(model, X, y, Options()).repeat_folds(3).splits) == 15
    assert len(build_cross_validator(model, X, y, Options(cv=KFold(5))).repeat_folds(3).splits) == 5


@pytest.mark.parametrize("has_ratio", [True, False])
def test_ratio_features_are_tried_only_if_they_explain_the_residuals(has_ratio):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.lognormal(size=(1_200, 4)), columns=list("abcd"))
    signal = np.sin(3 * np.log(X.a / X.b)) if has_ratio else np.sin(3 * np.log(X.a)) + (X.b > 1)
    result = whyfit.diagnose(HistGradientBoostingRegressor(), X, signal + rng.normal(0, 0.4, 1_200), n_jobs=1)
    statuses = [fix.status for fix in result.fixes if "ratios" in fix.name]
    assert "confirmed" in statuses if has_ratio else not statuses


@pytest.mark.parametrize("rows_per_level", [4, 200])
def test_leave_one_out_encoding_is_detected_in_a_large_table(rows_per_level):
    rng = np.random.default_rng(0)
    levels = rng.integers(30_000 // rows_per_level, size=30_000)
    y = pd.Series(rng.normal(size=30_000) + rng.normal(size=30_000)[levels])
    by_level = y.groupby(levels)
    encoded = ((by_level.transform("sum") - y) / (by_level.transform("size") - 1)).fillna(y.mean())
    tested_rows = np.arange(len(y))
    assert is_leave_one_out_encoding(encoded.to_numpy(), y.to_numpy(), tested_rows)
    assert not is_leave_one_out_encoding(rng.permutation(encoded), y.to_numpy(), tested_rows)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_holdout_that_contains_an_entire_class_is_a_bad_split(n_classes):
    X, y = load_wine(return_X_y=True)  # sorted by class
    y = np.minimum(y, 2) if n_classes == 3 else (y == 2).astype(int)
    model, n_train = make_pipeline(StandardScaler(), LogisticRegression()), 125
    validation = (X[n_train:], y[n_train:])
    result = whyfit.diagnose(model, X[:n_train], y[:n_train], validation=validation, n_jobs=1)
    assert result.found[0].code == "bad-split"
    order = np.random.default_rng(0).permutation(n_train)
    with pytest.raises(whyfit.InputError, match="validation"):
        whyfit.compare({"model": model}, X[order], y[order], validation=validation)
