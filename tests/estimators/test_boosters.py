"""Early stopping, aliases and derived learning rates, compared with direct fits."""

import lightgbm
import numpy as np
import pytest
from catboost import CatBoostRegressor
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from model_zoo import ROW_COUNT, X_ARRAY, Y_BINARY, Y_CONTINUOUS, Y_IMBALANCED, Y_TEXT
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from xgboost import XGBClassifier, XGBRegressor

import whyfit
from whyfit.estimators import get_adapter
from whyfit.estimators.fitting import prepare_for_refit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.tuning.candidate import SearchContext, combine_candidates
from whyfit.tuning.proposals import hyperparameters

pytestmark = pytest.mark.filterwarnings("ignore")
FOLDS = KFold(2)
CATBOOST_PARAMS = {
    "depth": 2,
    "verbose": 0,
    "allow_writing_files": False,
    "thread_count": 1,
    "border_count": 16,
}
WITH_IDS = np.column_stack([np.arange(ROW_COUNT), X_ARRAY])


def compute_reference_mse(model):
    return -cross_val_score(model, X_ARRAY, Y_CONTINUOUS, cv=FOLDS, scoring="neg_mean_squared_error").mean()


def fit_stopped_lightgbm():
    model = LGBMRegressor(n_estimators=500, learning_rate=0.3, verbose=-1, n_jobs=1)
    model.fit(
        X_ARRAY[:200],
        Y_CONTINUOUS[:200],
        **EVAL_SET_PARAMS,
        callbacks=[lightgbm.early_stopping(5, verbose=False)],
    )
    return model, clone(model).set_params(n_estimators=model.best_iteration_), model.best_iteration_


def fit_stopped_xgboost():
    model = XGBRegressor(n_estimators=500, early_stopping_rounds=5, n_jobs=1)
    rounds = model.fit(X_ARRAY[:200], Y_CONTINUOUS[:200], **EVAL_SET_PARAMS, verbose=False).best_iteration + 1
    return model, XGBRegressor(n_estimators=rounds, n_jobs=1), rounds


def fit_stopped_catboost():
    model = CatBoostRegressor(iterations=500, early_stopping_rounds=5, **CATBOOST_PARAMS)
    model.fit(X_ARRAY[:200], Y_CONTINUOUS[:200], **EVAL_SET_PARAMS)
    learning_rate = model.get_all_params()["learning_rate"]
    return (
        model,
        CatBoostRegressor(iterations=model.tree_count_, learning_rate=learning_rate, **CATBOOST_PARAMS),
        model.tree_count_,
    )


EVAL_SET_PARAMS = {"eval_set": [(X_ARRAY[200:], Y_CONTINUOUS[200:])]}


@pytest.mark.parametrize(
    "fit_with_early_stopping", [fit_stopped_lightgbm, fit_stopped_xgboost, fit_stopped_catboost]
)
def test_early_stopped_model_keeps_its_round_count(fit_with_early_stopping):
    model, reference_model, rounds = fit_with_early_stopping()
    original_predictions = model.predict(X_ARRAY)
    in_pipeline = make_pipeline(FunctionTransformer(), model)
    result = whyfit.compare({"model": in_pipeline}, X_ARRAY, Y_CONTINUOUS, cv=FOLDS, scoring="mse", n_jobs=1)
    assert result.entries[0].score.value == pytest.approx(compute_reference_mse(reference_model), rel=1e-4)
    assert f"{rounds} of 500 rounds" in result.notes[0] and "FrozenEstimator(model)" in result.notes[0]
    assert clone(prepare_for_refit(model)[0]).fit(X_ARRAY[:200], Y_CONTINUOUS[:200]).predict(
        X_ARRAY
    ) == pytest.approx(
        original_predictions, abs=0.5 if fit_with_early_stopping is fit_stopped_catboost else 1e-6
    )
    assert np.array_equal(model.predict(X_ARRAY), original_predictions)


@pytest.fixture
def recorded_fits(monkeypatch):
    """For each XGBoost fit, the ids of its training rows and of its early-stopping rows."""
    records, fit = [], XGBClassifier.fit

    def record_fit(self, X, y, *, eval_set=None, sample_weight=None, **kwargs):
        records.append((X[:, 0].astype(int), eval_set[0][0][:, 0].astype(int)))
        return fit(self, X, y, eval_set=eval_set, sample_weight=sample_weight, **kwargs)

    monkeypatch.setattr(XGBClassifier, "fit", record_fit)
    return records


WRAPPERS = {
    "none": lambda model: model,
    "pipeline": lambda model: make_pipeline(FunctionTransformer(), model),
    "sampler": lambda model: make_sampling_pipeline(RandomOverSampler(), model),
    "calibrated": lambda model: CalibratedClassifierCV(model, cv=2),
    "threshold": FixedThresholdClassifier,
    "search": lambda model: GridSearchCV(model, {"max_depth": [1, 2]}, cv=2),
    "voting": lambda model: VotingClassifier([("a", model), ("b", LogisticRegression())], voting="soft"),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("role", ["groups", "time"])
def test_holdout_respects_groups_and_time(recorded_fits, wrapper, role):
    values = np.random.default_rng(0).integers(30, size=ROW_COUNT)
    model = WRAPPERS[wrapper](XGBClassifier(n_estimators=3, early_stopping_rounds=2))
    validator = build_cross_validator(model, WITH_IDS, Y_BINARY, Options(n_jobs=1, **{role: values}))
    assert not validator.evaluate_models([model], [3])[0].errors and recorded_fits
    for train_ids, holdout_ids in recorded_fits:
        assert len(holdout_ids) and {*train_ids, *holdout_ids} <= {*validator.splits[3].train}
        assert not {*values[train_ids]} & {*values[holdout_ids]}
        assert role == "groups" or values[train_ids].max() < values[holdout_ids].min()


def test_validation_rows_are_never_used_for_early_stopping(recorded_fits):
    model, validation_set = (
        XGBClassifier(n_estimators=3, early_stopping_rounds=2),
        (WITH_IDS[200:], Y_IMBALANCED[200:]),
    )
    options = {"validation": validation_set, "fit_params": {"eval_set": [validation_set]}, "n_jobs": 1}
    whyfit.bias_variance(model, WITH_IDS[:200], Y_IMBALANCED[:200], "bootstrap", 2, **options)
    assert recorded_fits and all(
        holdout_ids.max() < 200 and not {*train_ids} & {*holdout_ids}
        for train_ids, holdout_ids in recorded_fits
    )


def test_resolve_alias_matches_lightgbm_precedence():
    from lightgbm.basic import _ConfigAliases

    values = {"num_iterations": 2, "learning_rate": 0.5, "num_leaves": 2, "min_data_in_leaf": 70}
    values |= {"lambda_l2": 300, "lambda_l1": 100, "min_gain_to_split": 100}
    default_model = LGBMRegressor(n_estimators=3, verbose=-1, n_jobs=1)
    default_predictions = clone(default_model).fit(X_ARRAY, Y_CONTINUOUS).predict(X_ARRAY)
    for primary_name, value in values.items():
        names = _ConfigAliases.get(primary_name)
        (constructor_name,) = names & default_model.get_params().keys()
        for alias in names - {constructor_name}:
            model = clone(default_model).set_params(**{alias: value})
            is_effective = not np.array_equal(
                model.fit(X_ARRAY, Y_CONTINUOUS).predict(X_ARRAY), default_predictions
            )
            assert get_adapter(model).resolve_alias(constructor_name) == (
                alias if is_effective else constructor_name
            )


def test_aliased_penalty_is_diagnosed_and_swept():
    model = LGBMRegressor(lambda_l2=3000, num_iterations=30, verbose=-1)
    findings = whyfit.diagnose(model, X_ARRAY, Y_CONTINUOUS, n_jobs=1).findings
    assert (
        "lambda_l2=" in next(f for f in findings if f.code == "over-regularized" and f.status == "found").fix
    )
    curve = whyfit.validation_curve(model, X_ARRAY, Y_CONTINUOUS, "reg_lambda", [1], cv=FOLDS, scoring="mse")
    assert curve.tracks[0].points[0].validation.value == pytest.approx(
        compute_reference_mse(model.set_params(lambda_l2=1))
    )


def test_catboost_candidates_fix_the_derived_learning_rate():
    model = CatBoostRegressor(iterations=20, **CATBOOST_PARAMS)
    validator = build_cross_validator(model, X_ARRAY, Y_CONTINUOUS, Options(cv=FOLDS, n_jobs=1))
    learning_rate = clone(model).fit(X_ARRAY[150:], Y_CONTINUOUS[150:]).get_all_params()["learning_rate"]
    candidates = {
        candidate.exclusion_key: candidate
        for candidate in hyperparameters.propose_hyperparameters(SearchContext(validator, model))
    }
    for param_name in ("l2_leaf_reg", "iterations"):
        assert candidates[param_name].build_model(model).get_params()["learning_rate"] == pytest.approx(
            learning_rate, rel=1e-4
        )
    combined = combine_candidates([candidates["learning_rate"], candidates["l2_leaf_reg"]]).build_model(model)
    assert (
        combined.get_params()["learning_rate"]
        == candidates["learning_rate"].params["learning_rate"]
        != learning_rate
    )


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(booster="gblinear", learning_rate=0.1, n_estimators=12, n_jobs=1),
        XGBRegressor(booster="dart", rate_drop=0.3, n_estimators=12, random_state=0, n_jobs=1),
        LGBMRegressor(boosting_type="dart", drop_rate=0.5, n_estimators=12, random_state=0, verbose=-1),
        make_sampling_pipeline(FunctionTransformer(), LGBMRegressor(n_estimators=12, verbose=-1)),
    ],
    ids=["linear", "xgboost dart", "lightgbm dart", "imbalanced-learn"],
)
def test_optimization_curve_matches_refits(model):
    curve = whyfit.optimization_curve(model, X_ARRAY, Y_CONTINUOUS, cv=FOLDS, scoring="mse", n_jobs=1)
    name = next(name for name in model.get_params() if name.endswith("n_estimators"))
    shorter_model = clone(model).set_params(**{name: 5})
    assert curve.tracks[0].points[curve.values.index(5)].validation.value == pytest.approx(
        compute_reference_mse(shorter_model)
    )


def test_optimization_curve_is_equal_for_string_and_integer_labels():
    model = XGBClassifier(n_estimators=4)
    string_curve, integer_curve = (
        whyfit.optimization_curve(model, X_ARRAY, y, cv=FOLDS, n_jobs=1).to_frame()
        for y in (Y_TEXT, np.unique(Y_TEXT, return_inverse=True)[1])
    )
    assert string_curve.equals(integer_curve)


def test_more_rounds_are_proposed_only_if_early_stopping_did_not_trigger():
    def propose_round_counts(learning_rate):
        model = LGBMClassifier(n_estimators=40, learning_rate=learning_rate, early_stopping_rounds=3)
        context = SearchContext(build_cross_validator(model, X_ARRAY, Y_BINARY, Options(n_jobs=1)), model)
        return [
            candidate.name
            for candidate in hyperparameters.propose_hyperparameters(context)
            if candidate.exclusion_key == "n_estimators"
        ]

    assert propose_round_counts(0.005) == ["n_estimators=100"] and propose_round_counts(0.8) == []
