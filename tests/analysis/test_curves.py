import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn import clone, model_selection
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBRegressor

import whyfit

FOLDS = KFold(4, shuffle=True, random_state=7)


@pytest.fixture
def sine_data():
    rng = np.random.default_rng(42)
    X = rng.uniform(-3, 3, (240, 1))
    return X, np.sin(2 * X[:, 0]) + rng.normal(0, 0.3, 240)


def make_recording_regressor():
    """Return a regressor, and the list in which it records the first column and the weights of each fit."""
    fits = []

    class RecordingRegressor(RegressorMixin, BaseEstimator):
        def fit(self, X, y, sample_weight=None):
            fits.append((np.asarray(X)[:, 0], sample_weight))
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    return RecordingRegressor(), fits


@pytest.mark.parametrize("shortcuts", [True, False])
def test_learning_curve_matches_the_reference_values(sine_data, shortcuts):
    model = make_pipeline(PolynomialFeatures(9, include_bias=False), StandardScaler(), Ridge(0.01))
    curve = whyfit.learning_curve(
        model, *sine_data, [45, 90, 135, 180], cv=FOLDS, random_state=8, shortcuts=shortcuts
    )
    frame = curve.to_frame()
    assert list(frame) == ["size", "train", "validation", "validation_sd", "low", "high"]
    np.testing.assert_allclose(
        frame.train, [0.2739818276, 0.2918268532, 0.2980596072, 0.2990444909], atol=1e-8
    )
    np.testing.assert_allclose(
        frame.validation, [0.3925333428, 0.3308816726, 0.3149589903, 0.3121989604], atol=1e-8
    )
    assert curve.run.jobs == {"least squares" if shortcuts else "plain": 16}


def test_validation_curve_matches_scikit_learn_in_several_metrics_from_one_set_of_fits(sine_data):
    model, depths = DecisionTreeRegressor(random_state=0), [1, 4, 5, None]
    curve = whyfit.validation_curve(model, *sine_data, "max_depth", depths, cv=FOLDS, scoring=["mae", "r2"])
    for metric_name, sklearn_scoring, sign in (("mae", "neg_mean_absolute_error", -1), ("r2", "r2", 1)):
        train, test = model_selection.validation_curve(
            model, *sine_data, param_name="max_depth", param_range=depths, cv=FOLDS, scoring=sklearn_scoring
        )
        frame = curve.to_frame(metric_name)
        np.testing.assert_allclose(
            frame[["train", "validation"]].T, [sign * train.mean(1), sign * test.mean(1)], atol=1e-12
        )
        np.testing.assert_allclose(frame.validation_sd, test.std(1, ddof=1))
    assert sum(curve.run.jobs.values()) == 16
    assert list(curve.to_frame().value) == depths
    assert curve.best in (4, 5) and curve.simplest == 4


def test_forest_parameter_is_set_on_the_forest_and_not_on_its_trees(sine_data):
    curve = whyfit.validation_curve(make_pipeline(RandomForestRegressor(3)), *sine_data, "max_depth", [1, 6])
    assert (curve.model, curve.best) == ("RandomForestRegressor", 6)


def test_time_splits_reach_the_largest_training_set_with_consecutive_rows():
    model, fits = make_recording_regressor()
    X = np.arange(1_000.0)[:, None]
    curve = whyfit.learning_curve(
        model, X, np.sin(X[:, 0]), cv=model_selection.TimeSeriesSplit(5), time=X[:, 0], n_jobs=1
    )
    assert curve.values[-1] > 800
    assert all((np.diff(rows) == 1).all() for rows, _ in fits)


def test_reported_sizes_are_exact_with_unequal_groups_and_weights_stay_aligned():
    model, fits = make_recording_regressor()
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(12), rng.integers(3, 60, 12))
    X = np.arange(len(groups), dtype=float)[:, None]
    curve = whyfit.learning_curve(
        model, X, rng.normal(size=len(X)), groups=groups, sample_weight=X[:, 0] + 1, n_jobs=1
    )
    assert {len(rows) for rows, _ in fits} == set(curve.values)
    assert all(np.array_equal(rows + 1, weights) for rows, weights in fits)


@pytest.mark.parametrize("shuffle", [True, False])
def test_sorted_text_labels_and_a_rare_class_cause_no_spurious_slope(shuffle):
    y = np.repeat(["a", "b", "rare"], [200, 200, 10])
    X = pd.DataFrame(
        {"u": 9.0 * pd.factorize(y)[0] + np.random.default_rng(0).normal(size=len(y)), "text": "x"}
    )
    model = make_pipeline(make_column_transformer(("passthrough", ["u"])), LogisticRegression())
    curve = whyfit.learning_curve(model, X, y[:, None], shuffle=shuffle, scoring="error_rate")
    assert not curve.run.failures
    assert curve.to_frame().validation.max() < 0.03


def test_groups_reach_a_search_that_splits_by_them(sine_data):
    search = GridSearchCV(Ridge(), {"alpha": [1, 10]}, cv=GroupKFold(2))
    assert not whyfit.learning_curve(search, *sine_data, [100], groups=np.arange(240) // 10).run.failures


def test_double_descent_is_detected_only_where_the_loss_peaks():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 40))
    y = X.sum(axis=1) + 2 * rng.normal(size=400)
    sizes = [3, 20, 41, 80, 300]
    assert whyfit.learning_curve(LinearRegression(), X, y, sizes).track().peak == 2
    assert not whyfit.learning_curve(Ridge(5), X, y, sizes).double_descent


@pytest.mark.parametrize(
    ("model", "rounds_param"),
    [
        (GradientBoostingRegressor(random_state=0), "n_estimators"),
        (HistGradientBoostingClassifier(), "max_iter"),
        (LGBMClassifier(verbose=-1, n_jobs=1), "n_estimators"),
        (XGBRegressor(n_jobs=1), "n_estimators"),
        (
            CatBoostRegressor(
                iterations=9,
                learning_rate=0.2,
                random_strength=0,
                bootstrap_type="No",
                verbose=False,
                allow_writing_files=False,
            ),
            "iterations",
        ),
    ],
)
def test_each_stage_equals_a_fit_that_stops_there(sine_data, model, rounds_param):
    X, y = sine_data[0], sine_data[1] > 0 if is_classifier(model) else sine_data[1]
    scoring = "neg_brier_score" if is_classifier(model) else "neg_mean_squared_error"
    frame = whyfit.optimization_curve(model, X, y, steps=8, cv=FOLDS, scoring=scoring).to_frame()
    assert list(frame.step) == list(range(1, 9))
    expected = -cross_val_score(
        clone(model).set_params(**{rounds_param: 3}), X, y, cv=FOLDS, scoring=scoring
    ).mean()
    assert frame.validation[2] == pytest.approx(expected, rel=1e-5)


def test_epochs_use_partial_fit_and_an_overfit_booster_has_an_early_best_step(sine_data):
    model = SGDRegressor(shuffle=False, tol=None, learning_rate="constant", eta0=1e-3)
    frame = whyfit.optimization_curve(
        make_pipeline(StandardScaler(), model), *sine_data, steps=6, cv=FOLDS, scoring="mse"
    ).to_frame()
    short_model = make_pipeline(StandardScaler(), clone(model).set_params(max_iter=4))
    assert frame.validation[3] == pytest.approx(
        -cross_val_score(short_model, *sine_data, cv=FOLDS, scoring="neg_mean_squared_error").mean()
    )
    curve = whyfit.optimization_curve(GradientBoostingRegressor(learning_rate=0.5), *sine_data)
    assert curve.shape == "overfit" and curve.best < 30
    with pytest.raises(whyfit.InputError, match="no steps"):
        whyfit.optimization_curve(Ridge(), *sine_data)
