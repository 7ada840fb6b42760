"""The contract of every fast path: its results equal those of separate fits."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import clone
from sklearn.base import is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import ElasticNet, Lasso, LinearRegression, LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler, TargetEncoder
from xgboost import XGBRegressor

from whyfit import preset
from whyfit.analysis.parameter_sweep import build_parameter_sweep
from whyfit.data.input_validation import build_dataset
from whyfit.execution.executor import Executor
from whyfit.execution.job import FitJob

ROW_COUNT = 400
EXACT_TOLERANCE, SOLVER_TOLERANCE = 1e-8, 0.02


def prepend_scaler(estimator):
    return make_pipeline(StandardScaler(), estimator)


# The model, a parameter and its values, the fast path that must apply on clean data, and the tolerance.
MODELS = {
    "ridge": (Ridge(), "alpha", [0, 1, 100], "least squares", EXACT_TOLERANCE),
    "ols": (LinearRegression(), None, None, "least squares", EXACT_TOLERANCE),
    "polynomial": (
        make_pipeline(PolynomialFeatures(2), StandardScaler(), Ridge()),
        "alpha",
        [0.1, 9],
        "least squares",
        EXACT_TOLERANCE,
    ),
    "preset": (preset("linear", "regression"), "alpha", [1, 9], "least squares", EXACT_TOLERANCE),
    "lasso": (prepend_scaler(Lasso()), "alpha", [0.001, 0.1, 50], "lasso", 1e-3),
    "elastic net": (ElasticNet(), "alpha", [0.01, 0.3], "lasso", 1e-3),
    "short lasso": (Lasso(max_iter=2), "alpha", [1e-4, 1e-3], None, 1e-3),
    "logistic": (LogisticRegression(), "C", [0.01, 1, 1e4], "logistic", SOLVER_TOLERANCE),
    "scaled logistic": (
        prepend_scaler(LogisticRegression()),
        "C",
        [0.01, 1, 1e4],
        "logistic",
        SOLVER_TOLERANCE,
    ),
    "short logistic": (LogisticRegression(max_iter=3), "C", [1, 10], None, EXACT_TOLERANCE),
    "knn": (KNeighborsRegressor(), "n_neighbors", [1, 4, 15], "neighbours", EXACT_TOLERANCE),
    "scaled knn": (
        prepend_scaler(KNeighborsClassifier()),
        "n_neighbors",
        [1, 4, 15],
        "neighbours",
        EXACT_TOLERANCE,
    ),
}
ENSEMBLES = [
    (RandomForestRegressor(), "n_estimators", True),
    (prepend_scaler(RandomForestClassifier()), "n_estimators", True),
    (GradientBoostingRegressor(subsample=0.7), "n_estimators", True),
    (HistGradientBoostingClassifier(), "max_iter", True),
    (LGBMClassifier(), "n_estimators", True),
    (XGBRegressor(subsample=0.7), "n_estimators", True),
    (LGBMRegressor(boosting_type="dart"), "n_estimators", False),
    (HistGradientBoostingClassifier(early_stopping=True, n_iter_no_change=2, tol=0.02), "max_iter", True),
]


def make_dataset(kind, model, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, 4))
    y = X @ [1, -1, 0.5, 0] + rng.normal(size=ROW_COUNT)
    if is_classifier(model):
        y = np.array(["a", "b", "c"])[np.digitize(y, [-1, 1] if kind == "three classes" else [0])]
    if kind == "constant columns":
        X[:, 3], X[:-3, 2] = 7.0, 0.0
    if kind == "huge offsets":
        X += 1e6
    if kind == "ill-conditioned":
        X[:, 3] = X[:, 0] + 1e-7 * X[:, 3]
    if kind == "unscaled":
        X *= [1e-3, 1, 1e2, 1e4]
    if kind == "ties":
        X = X.round()
    weights = rng.exponential(size=ROW_COUNT) ** 3 if kind == "weights" else None
    return build_dataset(pd.DataFrame(X, columns=list("abcd")), y, sample_weight=weights)[0]


def make_jobs(models):
    rng = np.random.default_rng(1)
    order, test = rng.permutation(300), np.arange(300, ROW_COUNT)
    all_rows = np.arange(ROW_COUNT)
    train_sets = [order[:40], order[:150], order, rng.choice(300, 300), all_rows[1:], all_rows[:-1]]
    return [FitJob(model, train, (test, train)) for train in train_sets for model in models]


def assert_matches_separate_fits(dataset, jobs, tolerance):
    """Assert that `jobs` have the same results with and without fast paths, and return their paths."""
    fast_results, separate_results = (
        Executor(n_jobs=1, shortcuts=is_enabled).run_jobs(dataset, jobs) for is_enabled in (True, False)
    )
    for fast_result, separate_result in zip(fast_results, separate_results, strict=True):
        assert fast_result.error == separate_result.error
        assert any("Convergence" in warning for warning in fast_result.warnings) == any(
            "Convergence" in warning for warning in separate_result.warnings
        )
        for fast_output, separate_output in zip(
            fast_result.predictions, separate_result.predictions, strict=True
        ):
            actual, expected = (
                (fast_output.value, separate_output.value)
                if separate_output.proba is None
                else (fast_output.proba, separate_output.proba)
            )
            np.testing.assert_allclose(actual, expected, atol=tolerance, rtol=tolerance)
    assert {result.execution_path for result in separate_results} == {"plain"}
    return [result.execution_path for result in fast_results]


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "kind",
    [
        "clean",
        "weights",
        "three classes",
        "constant columns",
        "huge offsets",
        "ill-conditioned",
        "unscaled",
        "ties",
    ],
)
def test_fast_path_matches_separate_fits(name, kind):
    model, parameter, values, path, tolerance = MODELS[name]
    paths = assert_matches_separate_fits(
        make_dataset(kind, model),
        make_jobs(build_parameter_sweep(model, parameter, values).models),
        tolerance,
    )
    if path and (kind in ("clean", "three classes") or (kind == "weights" and path != "neighbours")):
        assert paths.count(path) >= 0.6 * len(paths)


@pytest.mark.parametrize(("model", "parameter", "is_staged"), ENSEMBLES)
def test_stages_of_one_fit_equal_separate_fits(model, parameter, is_staged):
    jobs = make_jobs(build_parameter_sweep(model, parameter, [6, 1, 3]).models)[6:12]
    assert (
        "staged" in assert_matches_separate_fits(make_dataset("weights", model), jobs, EXACT_TOLERANCE)
    ) == is_staged


@pytest.mark.parametrize(
    ("encoder", "estimator", "path"),
    [
        (OneHotEncoder(handle_unknown="ignore"), Ridge(), "least squares"),
        (OneHotEncoder(handle_unknown="ignore"), LogisticRegression(), "logistic"),
        (TargetEncoder(), Ridge(solver="lsqr"), "shared preprocessing"),
    ],
)
def test_fast_paths_apply_after_a_column_transformer(encoder, estimator, path):
    dataset = make_dataset("clean", estimator)
    X = dataset.X.assign(d=np.where(dataset.X.d > 0, "up", "down"), c=dataset.X.c.where(dataset.X.c < 1))
    transformer = make_column_transformer(
        (prepend_scaler(SimpleImputer()), ["a", "b", "c"]), (clone(encoder), ["d"])
    )
    models = build_parameter_sweep(
        make_pipeline(transformer, estimator), "C" if is_classifier(estimator) else "alpha", [0.1, 1, 10]
    ).models
    paths = assert_matches_separate_fits(
        build_dataset(X, dataset.y)[0],
        make_jobs(models),
        SOLVER_TOLERANCE if is_classifier(estimator) else EXACT_TOLERANCE,
    )
    assert paths.count(path) >= 0.6 * len(paths)


@pytest.mark.parametrize("kind", ["clean", "weights", "constant columns", "huge offsets"])
def test_least_squares_solves_bootstrap_and_leave_one_out_jobs(kind):
    model, rng, rows = prepend_scaler(Ridge()), np.random.default_rng(0), np.arange(ROW_COUNT)
    resamples = [FitJob(model, rng.choice(300, 300), (rows[300:],)) for _ in range(20)]
    leave_one_out = [FitJob(model, np.delete(rows, row), (rows[[row]],)) for row in range(380, ROW_COUNT)]
    for jobs in (resamples, leave_one_out):
        assert set(assert_matches_separate_fits(make_dataset(kind, model), jobs, EXACT_TOLERANCE)) == {
            "least squares"
        }


def test_subclass_of_a_supported_estimator_takes_no_fast_path():
    class ShiftedRidge(Ridge):
        def predict(self, X):
            return super().predict(X) + 1

    assert set(
        assert_matches_separate_fits(
            make_dataset("clean", Ridge()), make_jobs([ShiftedRidge()]), EXACT_TOLERANCE
        )
    ) == {"plain"}
