"""The default metric follows the training objective."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn import ensemble, linear_model, metrics
from sklearn.compose import TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from torch import nn
from xgboost import XGBRegressor

import whyfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options

RNG = np.random.default_rng(3)
X = RNG.normal(size=(200, 2))
Y = RNG.gamma(2, np.exp(X[:, 0] / 2))
QUANTILE = ensemble.HistGradientBoostingRegressor(loss="quantile", quantile=0.8, max_iter=10)
POISSON = linear_model.PoissonRegressor()


def get_default_metric(model, y=Y, **arguments):
    return build_cross_validator(model, X, y, Options(n_jobs=1), **arguments).metric.name


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (QUANTILE, "pinball:0.8"),
        (ensemble.GradientBoostingRegressor(loss="quantile", alpha=0.05), "pinball:0.05"),
        (ensemble.GradientBoostingRegressor(), "rmse"),
        (ensemble.RandomForestRegressor(criterion="absolute_error"), "mae"),
        (linear_model.QuantileRegressor(quantile=0.3, alpha=0.1), "pinball:0.3"),
        (linear_model.GammaRegressor(), "gamma"),
        (linear_model.TweedieRegressor(), "rmse"),
        (linear_model.TweedieRegressor(power=1), "poisson"),
        (LGBMRegressor(objective="quantile"), "pinball:0.9"),
        (LGBMRegressor(application="regression_l1"), "mae"),
        (LGBMRegressor(objective="tweedie", tweedie_variance_power=1.2), "tweedie:1.2"),
        (XGBRegressor(objective="reg:quantileerror", quantile_alpha=np.array([0.25])), "pinball:0.25"),
        (XGBRegressor(objective="count:poisson"), "poisson"),
        (CatBoostRegressor(objective="Quantile:delta=0;alpha=0.7"), "pinball:0.7"),
        (CatBoostRegressor(loss_function="Tweedie:variance_power=1.9"), "tweedie:1.9"),
        (NeuralNetRegressor(nn.Linear, criterion=nn.L1Loss), "mae"),
        (NeuralNetRegressor(nn.Linear, criterion=nn.PoissonNLLLoss), "rmse"),
        (GridSearchCV(make_pipeline(StandardScaler(), POISSON), {"poissonregressor__alpha": [1]}), "poisson"),
        (GridSearchCV(LGBMRegressor(), {"objective": ["l1"]}), "mae"),
        (GridSearchCV(QUANTILE, {"quantile": [0.1, 0.8]}), "rmse"),
        (GridSearchCV(Pipeline([("last", POISSON)]), {"last": [POISSON, QUANTILE]}), "rmse"),
        (TransformedTargetRegressor(QUANTILE, func=np.log, inverse_func=np.exp), "pinball:0.8"),
        (TransformedTargetRegressor(POISSON, func=np.sqrt, inverse_func=np.square), "rmse"),
        (ensemble.VotingRegressor([("a", QUANTILE), ("b", QUANTILE), ("c", "drop")]), "pinball:0.8"),
        (ensemble.VotingRegressor([("a", QUANTILE), ("b", POISSON)]), "rmse"),
    ],
)
def test_default_metric_is_the_training_objective(model, expected):
    assert get_default_metric(model) == expected


def test_default_metric_is_rmse_if_models_differ_or_target_is_out_of_range():
    assert get_default_metric(QUANTILE, other_models=[POISSON]) == "rmse"
    assert get_default_metric(POISSON, Y - 1) == "rmse"


def test_tweedie_deviance_matches_scikit_learn():
    model, y = linear_model.TweedieRegressor(power=1.4), np.floor(Y)
    scorer = metrics.make_scorer(metrics.mean_tweedie_deviance, power=1.4)
    actual = whyfit.compare({"model": model}, X, y, cv=KFold(2), n_jobs=1).entries[0].score.value
    assert actual == pytest.approx(cross_val_score(model, X, y, cv=KFold(2), scoring=scorer).mean())


def test_frozen_model_is_scored_by_its_objective():
    model = make_pipeline(linear_model.QuantileRegressor(quantile=0.9, alpha=0)).fit(X[:100], Y[:100])
    actual = whyfit.diagnose(FrozenEstimator(model), X[100:], Y[100:]).validation.value
    assert actual == pytest.approx(metrics.mean_pinball_loss(Y[100:], model.predict(X[100:]), alpha=0.9))


def test_bias_variance_of_objective_without_decomposition_uses_mse():
    actual, expected = (
        whyfit.bias_variance(linear_model.GammaRegressor(), X, Y, rounds=2, n_jobs=1, loss=loss).loss.value
        for loss in (None, "mse")
    )
    assert actual == expected


@pytest.mark.parametrize(
    "function", [metrics.mean_absolute_error, lambda a, b: 0.0, lambda y_true, y_pred, weights=None: 0.0]
)
def test_metric_function_as_scoring_names_make_scorer(function):
    with pytest.raises(whyfit.InputError, match="make_scorer"):
        whyfit.compare({"model": POISSON}, X, Y, scoring=function)
