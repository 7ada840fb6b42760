"""Refits write nothing to the user's files, caches or trackers, and score as if no output were requested."""

import io
from pathlib import Path

import lightgbm
import pytest
from catboost import CatBoostRegressor
from imblearn.pipeline import Pipeline as SamplingPipeline
from joblib import Memory
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.cluster import FeatureAgglomeration
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_regression
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor
from xgboost.callback import LearningRateScheduler, TrainingCheckPoint

import whyfit

X, Y = make_regression(80, 3, noise=1, random_state=0)
FOLDS = KFold(2)


def compute_score(model, **fit_params):
    comparison = whyfit.compare({"model": model}, X, Y, cv=FOLDS, n_jobs=1, fit_params=fit_params)
    return comparison.entries[0].score.value


def make_catboost(**params):
    return CatBoostRegressor(iterations=3, depth=2, **params)


def make_xgboost(**params):
    return XGBRegressor(n_estimators=3, **params)


def make_lightgbm(**params):
    return lightgbm.LGBMRegressor(n_estimators=3, min_child_samples=5, **params)


def make_scaled_ridge(pipeline_class=Pipeline, **params):
    return pipeline_class([("scale", StandardScaler()), ("ridge", Ridge())], **params)


class CustomCheckpoint(TrainingCheckPoint):
    pass


CONSTRUCTOR_OUTPUTS = {
    "CatBoost logs": (make_catboost, {"allow_writing_files": True, "train_dir": "logs"}),
    "CatBoost snapshot": (make_catboost, {"save_snapshot": True, "snapshot_interval": 0}),
    "CatBoost borders": (make_catboost, {"output_borders": Path("borders.tsv")}),
    "XGBoost checkpoint": (make_xgboost, {"callbacks": [TrainingCheckPoint(".", interval=1)]}),
    "XGBoost checkpoint subclass": (make_xgboost, {"callbacks": [CustomCheckpoint(".", interval=1)]}),
    "LightGBM files": (make_lightgbm, {"save_binary": True, "snapshot_freq": 1, "output_model": "model.txt"}),
    "pipeline cache": (make_scaled_ridge, {"memory": "cache"}),
    "imbalanced-learn cache": (
        lambda **params: make_scaled_ridge(SamplingPipeline, **params),
        {"memory": "cache"},
    ),
}
# Each takes a model factory and the parameters to pass to it.
CONTAINERS = {
    "none": lambda make_model, params: make_model(**params),
    "ensemble": lambda make_model, params: VotingRegressor([("member", make_model(**params))]),
    "search": lambda make_model, params: GridSearchCV(make_model(**params), {}, cv=FOLDS),
    "values in grid": lambda make_model, params: GridSearchCV(
        make_model(), {name: [value] for name, value in params.items()}, cv=FOLDS
    ),
    "estimator in distributions": lambda make_model, params: RandomizedSearchCV(
        Pipeline([("model", Ridge())]), [{"model": [make_model(**params)]}], n_iter=1, cv=FOLDS
    ),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("output", CONSTRUCTOR_OUTPUTS)
def test_constructor_output_is_disabled(output, container, protected_directory):
    make_model, params = CONSTRUCTOR_OUTPUTS[output]
    params = {
        name: str(value.resolve()) if isinstance(value, Path) else value for name, value in params.items()
    }
    with protected_directory:
        actual = compute_score(CONTAINERS[container](make_model, params))
        assert actual == pytest.approx(compute_score(make_model()))


def test_transformer_outputs_are_disabled(protected_directory):
    memory = Memory("cache", verbose=0)
    with protected_directory as directory:
        compute_score(make_pipeline(FeatureAgglomeration(memory="tree-cache"), Ridge()))
        compute_score(
            make_pipeline(SelectFromModel(make_catboost(output_borders=f"{directory}/borders.tsv")), Ridge())
        )
        transformer = make_pipeline(StandardScaler(), StandardScaler(), memory=memory)
        compute_score(TransformedTargetRegressor(Ridge(), transformer=transformer))


def test_diagnosis_leaves_cache_unchanged_and_fix_keeps_it(protected_directory):
    model = make_scaled_ridge(memory="cache").set_params(ridge__alpha=1e4)
    with protected_directory:
        result = whyfit.diagnose(TransformedTargetRegressor(model), X, Y, cv=FOLDS, n_jobs=1)
    fix = next(fix for fix in result.fixes if fix.name.startswith("alpha="))
    assert fix.estimator.regressor.memory == "cache"


class CountingScaler(TransformerMixin, BaseEstimator):
    fit_count = 0

    def fit(self, X, y=None):
        CountingScaler.fit_count += 1
        return self

    def transform(self, X):
        return X


def test_search_still_caches_its_transformers(protected_directory, monkeypatch):
    def count_fits(memory):
        monkeypatch.setattr(CountingScaler, "fit_count", 0)
        pipeline = make_pipeline(CountingScaler(), Ridge(), memory=memory)
        compute_score(GridSearchCV(pipeline, {"ridge__alpha": [1, 2, 3]}, cv=FOLDS))
        return CountingScaler.fit_count

    with protected_directory:
        # Two inner folds, for one value instead of three, and the final refit.
        assert count_fits("cache") / count_fits(None) == (2 + 1) / (2 * 3 + 1)


@pytest.mark.parametrize("params", [{}, {"early_stopping_rounds": 2}], ids=["plain", "early stopping"])
def test_catboost_fit_outputs_are_disabled(params, protected_directory):
    Path("catboost_info").mkdir()
    Path("catboost_info/catboost_training.json").write_text("the user's log")
    log = io.StringIO()
    outputs = {"plot": True, "plot_file": "plot.html", "save_snapshot": True, "log_cout": log, "verbose": 1}
    with protected_directory:
        assert compute_score(make_catboost(**params), **outputs) == compute_score(make_catboost(**params))
    assert log.getvalue() == ""


def test_lightgbm_output_callbacks_are_removed(protected_directory):
    def save_to_tracker(env):
        env.model.save_model("model.txt")

    save_to_tracker.__module__ = "dvclive.lgbm"
    history = {}
    callbacks = [save_to_tracker, lightgbm.record_evaluation(history)]
    history["valid_0"] = "the user's history"
    with protected_directory:
        compute_score(make_lightgbm(), callbacks=callbacks)
    assert history == {"valid_0": "the user's history"}


def test_callbacks_that_affect_training_remain():
    scheduler = LearningRateScheduler([0.01] * 3)
    with_checkpoint = make_xgboost(callbacks=[scheduler, TrainingCheckPoint(".")])
    assert (
        compute_score(with_checkpoint)
        == compute_score(make_xgboost(callbacks=[scheduler]))
        != compute_score(make_xgboost())
    )


class KerasStyleRegressor(RegressorMixin, BaseEstimator):
    def __init__(self, callbacks=None, memory="long"):
        self.callbacks = callbacks
        self.memory = memory

    def fit(self, X, y):
        assert self.memory == "long"  # not a cache directory, so it must be unchanged
        for callback in self.callbacks:
            callback.save_weights()
        self.model_ = Ridge().fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


class ModelCheckpoint:
    __module__ = "keras.src.callbacks.model_checkpoint"

    def save_weights(self):
        Path("best.keras").write_text("weights")


def test_keras_checkpoint_is_removed_from_any_estimator(protected_directory):
    with protected_directory:
        assert compute_score(KerasStyleRegressor([ModelCheckpoint()])) == pytest.approx(
            compute_score(Ridge())
        )
