"""Generated code runs as pasted, includes the repairs, and leaves the user's objects unchanged."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor, early_stopping
from plan_execution import assert_plan_reproduces_score, execute_plan
from scipy import sparse
from scipy.special import expit
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, QuantileRegressor, Ridge
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyfit
from whyfit.reporting.code_generation.estimators import SourceWriter

ROW_COUNT = 300
RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(ROW_COUNT, 3)), columns=list("abc"))
MEAN = 20 + 2 * X["a"] + X["b"]
Y = MEAN + RNG.normal(size=ROW_COUNT)  # the RMSE of the best model is 1
Y_WITH_OUTLIERS = Y.mask(Y.index.isin([3, 200]), 100 * Y)
WEIGHTS = RNG.uniform(0.5, 1.5, ROW_COUNT)
PROBABILITY = expit(2 * X["a"] - 1.5).to_numpy()
LABELS = np.where(RNG.random(ROW_COUNT) < PROBABILITY, "yes", "no")
FOLDS = KFold(3, shuffle=True, random_state=1)


def diagnose(model, features, targets, **options):
    return whyfit.diagnose(model, features, targets, n_jobs=1, **{"cv": FOLDS} | options)


def compute_rmse(model, features, targets):
    return -cross_val_score(model, features, targets, cv=FOLDS, scoring="neg_root_mean_squared_error").mean()


def get_scores(namespace):
    return {entry.name: entry.score.value for entry in namespace["scored"].entries}


def test_fix_that_is_a_repair_counts_once():
    table = X.assign(a=X["a"].mask(X.index % 40 == 0, -999))
    result = diagnose(LinearRegression(), table, Y)
    assert result.best.name.startswith("blank") and (result.plan.repairs, result.plan.fix) == (
        ("bad-values",),
        "",
    )
    assert result.plan.estimate == result.repaired == result.best.score
    assert result.plan.score == pytest.approx(compute_rmse(result.best.estimator, table, Y))


def test_fix_on_top_of_a_repair_ranks_before_the_repair_alone():
    table = X.assign(c=X["c"].mask(X.index % 40 == 0, -999))
    targets = Y + 6 * X["c"] + 1.2 * X["a"] * X["b"]
    result = diagnose(LinearRegression(), table, targets)
    repair = next(fix for fix in result.fixes if fix.name.startswith("blank"))
    assert repair.gain.value > result.best.gain.value and result.plan.score < 0.95 * result.repaired.value


def test_promise_is_the_cross_validated_score_of_the_fixed_ensemble():
    targets = Y + np.sign(X["c"]) + X["a"] * X["b"] + np.sin(3 * X["a"])
    result = diagnose(LinearRegression(), X, targets)
    assert len(result.best.members) > 1 and result.plan.tested_rows == ROW_COUNT
    assert result.plan.score == pytest.approx(compute_rmse(result.best.estimator, X, targets), rel=0.005)
    assert f"for about {result.plan.score:.2f}" in " ".join(str(result).split())


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, sparse.csr_matrix])
def test_every_snippet_and_estimator_omits_the_leak(container):
    table, model, targets = container(X.assign(bill=2 * Y)), Ridge(3_000), Y.to_numpy()
    result = diagnose(model, table, targets)
    scores = get_scores(assert_plan_reproduces_score(result, model=model, X=table, y=targets))
    assert scores["fixed"] == pytest.approx(1, abs=0.1)
    assert scores["your model"] == pytest.approx(result.repaired.value, rel=1e-3)
    for fix in result.fixes[:3]:
        exec(fix.snippet, namespace := {})
        assert min(compute_rmse(fixed, table, targets) for fixed in (namespace["fixed"], fix.estimator)) > 0.8


def test_code_leaves_a_fitted_model_unchanged_and_compares_with_it():
    model = Ridge(3_000).fit(X, Y)
    coefficients, result = model.coef_.copy(), diagnose(model, X, Y)
    scores = get_scores(execute_plan(result, model=model, X=X, y=Y))
    assert model.alpha == 3_000 and np.array_equal(model.coef_, coefficients)
    assert [scores["fixed"], scores["your model"]] == pytest.approx(
        [result.plan.score, result.validation.value]
    )


def test_booster_that_stopped_early_keeps_its_round_count():
    def squared_error(y_true, y_pred):  # code cannot import it, so the snippet has to clone the model
        return y_pred - y_true, np.ones_like(y_true)

    model = LGBMRegressor(
        objective=squared_error, n_estimators=500, learning_rate=0.5, num_leaves=4, verbose=-1
    )
    model.set_params(n_jobs=1, metric="l2")
    model.fit(X[:200], Y[:200], eval_set=[(X[200:], Y[200:])], callbacks=[early_stopping(3, verbose=False)])
    table = X.assign(bill=2 * Y)
    result = diagnose(model, table, Y)
    for fix in (fix for fix in result.fixes if fix.repair and "n_estimators" not in fix.repair.argument):
        exec(fix.snippet, namespace := {"model": model})
        assert namespace["fixed"][-1].n_estimators == model.best_iteration_ < 100
    assert "clone(model)" in fix.snippet
    assert_plan_reproduces_score(result, model=model, X=table, y=Y)


def test_code_runs_on_a_fitted_catboost_model():
    model = CatBoostRegressor(iterations=8, depth=2, learning_rate=0.01, verbose=0, allow_writing_files=False)
    result = diagnose(model.fit(X, Y), X, Y, sample_weight=WEIGHTS)
    namespace = execute_plan(result, model=model, X=X, y=Y)
    assert compute_rmse(namespace["fixed"], X, Y) < 0.9 * result.validation.value


def test_undefined_option_is_named_and_a_defined_one_follows_the_rows(capsys):
    model, table, pairs = Ridge(3_000), X.assign(bill=2 * Y), list(FOLDS.split(X))
    result = diagnose(model, table, Y_WITH_OUTLIERS, sample_weight=WEIGHTS, cv=pairs)
    variables = {"model": model, "X": table, "y": Y_WITH_OUTLIERS}
    namespace = execute_plan(result, **variables)
    assert "scored" not in namespace and "cv, sample_weight" in capsys.readouterr().out
    for fixed in (namespace["fixed"], result.best.estimator):
        weights = WEIGHTS * (Y_WITH_OUTLIERS == Y)
        assert (
            np.std(clone(fixed).fit(table, Y_WITH_OUTLIERS, sample_weight=weights).predict(table) - MEAN)
            < 0.3
        )

    namespace = assert_plan_reproduces_score(result, **variables, sample_weight=WEIGHTS, cv=pairs)
    assert get_scores(namespace)["fixed"] == pytest.approx(result.plan.score)
    exec(result.plan.code, namespace)
    assert len(namespace["y"]) == len(namespace["sample_weight"]) == ROW_COUNT - 2


def test_splitter_scorer_and_column_need_no_variable():
    model, table = Ridge(3_000), X.assign(weight=WEIGHTS)
    scoring = make_scorer(mean_absolute_error, greater_is_better=False)
    cv = RepeatedKFold(n_splits=2, n_repeats=2)
    result = diagnose(model, table, Y, cv=cv, scoring=scoring, sample_weight=table["weight"].to_numpy())
    assert get_scores(execute_plan(result, model=model, X=table, y=Y))["fixed"] == pytest.approx(
        result.plan.score
    )


def test_splitter_that_hides_its_arguments_is_not_written():
    class CustomFolds(KFold):
        pass

    assert SourceWriter({}).write_optional_value(CustomFolds()) is None


def test_code_scores_the_rows_that_prepare_returns():
    def prepare(features, targets):
        return features[features["c"] > 0], 10 * targets[features["c"] > 0]

    model = Ridge(3_000)
    result = diagnose(model, X, Y, prepare=prepare)
    assert "scored" not in execute_plan(result, model=model, X=X, y=Y)
    assert_plan_reproduces_score(result, model=model, X=X, y=Y, prepare=prepare)


@pytest.mark.parametrize(
    ("y", "predicted", "options"),
    [
        (Y_WITH_OUTLIERS, list(MEAN + 2), {"sample_weight": WEIGHTS}),
        (LABELS, expit(8 * X["a"] - 6), {}),
        (
            LABELS,
            pd.DataFrame({"p_yes": 25 * PROBABILITY, "p_no": 100 - 25 * PROBABILITY}),
            {"scoring": "f1"},
        ),
    ],
    ids=["offset", "recalibration", "threshold"],
)
def test_stored_predictions_have_a_plan(y, predicted, options):
    result = whyfit.diagnose_predictions(y, predicted, **options)
    scored = execute_plan(result, y=y, predicted=predicted, **options)["scored"]
    before = (result.repaired or result.validation).value
    assert result.plan.fix and scored == pytest.approx({"fixed": result.plan.score, "your model": before})


def test_frozen_model_has_a_plan_for_its_validation_rows():
    model, validation = FrozenEstimator(Ridge().fit(X, Y + 3)), (X[200:][list("cab")], Y[200:], WEIGHTS[200:])
    result = whyfit.diagnose(model, X[:200], Y[:200], validation=validation)
    assert "scored" not in execute_plan(result, model=model, X=X[:200], y=Y[:200])
    scored = execute_plan(result, model=model, X=X[:200], y=Y[:200], validation=validation)["scored"]
    assert scored["fixed"] == pytest.approx(result.plan.score) == pytest.approx(1, abs=0.2)


def test_snippets_of_commands_read_their_files(command, tmp_path):
    path = tmp_path / "it's.csv"
    X.assign(y=Y, weight=WEIGHTS, guess=MEAN + 2, bill=2 * Y).to_csv(path, index=False, sep=";")
    shared = (path, "--target", "y", "--weights", "weight", "--sep", ";", "--json", tmp_path / "out.json")
    for arguments in (
        ("diagnose", *shared, "--drop", "guess", "--model", "linear", "--cv", 3, "--n-jobs", 1),
        ("predictions", *shared, "--drop", "bill", "--prediction", "guess"),
    ):
        status, _, error = command(*arguments)
        assert status == 0, error
        plan = json.loads((tmp_path / "out.json").read_text())["plan"]
        exec(plan["snippet"], namespace := {})
        scores = namespace["scored"] if arguments[0] == "predictions" else get_scores(namespace)
        assert scores["fixed"] == pytest.approx(plan["score"], rel=1e-3) == pytest.approx(1, abs=0.15)


def test_code_keeps_the_default_metric_of_a_model_whose_objective_the_fix_changes():
    model = QuantileRegressor(quantile=0.9, alpha=10)
    result = diagnose(model, X, Y, candidates={"mean": Ridge()})
    exec(
        next(fix for fix in result.fixes if fix.name == "mean").snippet,
        namespace := {"model": model, "X": X, "y": Y},
    )
    assert namespace["scored"].metric == result.metric != "RMSE"


def test_code_does_not_score_on_splits_where_the_model_fails(capsys):
    table = X.assign(kind=np.where(X.index == 7, "rare", "common"))
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, Ridge(3_000))
    namespace = execute_plan(diagnose(model, table, Y), model=model, X=table, y=Y)
    assert "scored" not in namespace and "fails on some of its splits" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("model", "table"),
    [
        (Ridge(), sparse.coo_matrix(X)),
        (KernelRidge(kernel="precomputed"), X.to_numpy() @ X.to_numpy().T + 100),
    ],
    ids=["coo", "kernel"],
)
def test_rows_are_removed_from_input_without_plain_row_indexing(model, table):
    targets = Y_WITH_OUTLIERS.to_numpy()
    namespace = assert_plan_reproduces_score(diagnose(model, table, targets), model=model, X=table, y=targets)
    assert namespace["X"].shape[0] == ROW_COUNT - 2


def test_running_the_code_twice_merges_the_validation_rows_once():
    table, targets, model = X.iloc[Y.argsort()], Y.sort_values(), Ridge()
    validation = table[200:], targets[200:], WEIGHTS[200:]
    result = diagnose(model, table[:200], targets[:200], validation=validation, cv=None)
    variables = {"model": model, "X": table[:200], "y": targets[:200], "validation": validation}
    namespace = assert_plan_reproduces_score(result, **variables)
    exec(result.plan.code, namespace)
    assert len(namespace["X"]) == len(namespace["sample_weight"]) == ROW_COUNT
