"""A cached model gives the results of a separate fit, and replaces that fit."""

import pickle

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn import clone
from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.execution.job import FitResult, FittedModel
from whyfit.execution.model_cache import CACHED_MODEL_PATH

X, y = make_friedman1(400, noise=1, random_state=0)


@pytest.mark.parametrize(
    ("estimator", "param_name"),
    [
        (HistGradientBoostingRegressor(max_iter=30, random_state=0), "max_iter"),
        (GradientBoostingRegressor(n_estimators=30, subsample=0.7, random_state=0), "n_estimators"),
        (LGBMRegressor(n_estimators=30, verbose=-1, n_jobs=1), "n_estimators"),
    ],
)
def test_fewer_rounds_are_predicted_from_the_cached_fits(estimator, param_name):
    model, shorter, longer = (
        make_pipeline(StandardScaler(), clone(estimator).set_params(**{param_name: rounds}))
        for rounds in (30, 7, 31)
    )
    validator = build_cross_validator(model, X, y, Options(n_jobs=1))
    original_result, shorter_result, longer_result = (
        validator.evaluate(model),
        *validator.evaluate_models([shorter, longer]),
    )
    assert {result.execution_path for _, _, result in shorter_result.fits} == {CACHED_MODEL_PATH}
    assert CACHED_MODEL_PATH not in {result.execution_path for _, _, result in longer_result.fits}
    for _, job, result in shorter_result.fits:
        expected = clone(shorter).fit(X[job.train_rows], y[job.train_rows]).predict(X[job.predict_rows[0]])
        np.testing.assert_allclose(result.predictions[0].value, expected, rtol=1e-9)
    assert 0 < shorter_result.fit_and_predict_seconds[0] < original_result.fit_and_predict_seconds[0]


def test_different_learning_rate_is_not_served_from_the_cache():
    model = HistGradientBoostingRegressor(max_iter=30)
    validator = build_cross_validator(model, X, y, Options(n_jobs=1))
    validator.evaluate(model)
    (other_result,) = validator.evaluate_models([clone(model).set_params(max_iter=7, learning_rate=0.3)])
    assert CACHED_MODEL_PATH not in {result.execution_path for _, _, result in other_result.fits}


def test_feature_importance_is_the_same_from_a_cached_model():
    model = make_pipeline(StandardScaler(), RandomForestRegressor(10))
    cached, expected = (
        whyfit.diagnose(model, X, y, n_jobs=1, shortcuts=is_enabled) for is_enabled in (True, False)
    )
    assert CACHED_MODEL_PATH in cached.run.jobs and CACHED_MODEL_PATH not in expected.run.jobs
    assert cached.relies_on == expected.relies_on


def test_fitted_model_pickles_as_none():
    result = FitResult(fitted_model=FittedModel(lambda: "can't be pickled", 1.0))
    assert pickle.loads(pickle.dumps(result)).fitted_model is None
