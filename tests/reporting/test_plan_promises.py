"""For every kind of finding, the plan's code gives the score that the plan promises.

A finding that has no repair or fix of its own is combined with a fault that has one.
"""

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from plan_execution import assert_plan_reproduces_score, execute_plan
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import whyfit
from whyfit.checks import load_checks

ROW_COUNT = 400
SCENARIOS = []


def register_scenario(code):
    """Return a decorator for a function from a generator to the arguments of a call that finds `code`."""

    def register(function):
        SCENARIOS.append(pytest.param(code, function, id=function.__name__.removeprefix("make_")))
        return function

    return register


def draw_regression(rng, row_count=ROW_COUNT):
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    return X, 20 + 2 * X["a"] + X["b"] + rng.normal(size=row_count)


def draw_classification(rng, intercept=0.0, row_count=ROW_COUNT):
    X = pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc"))
    return X, pd.Series(rng.random(row_count) < expit(1.5 * X["a"] + intercept), dtype=int)


def draw_patients(rng):
    patient = rng.permutation(np.repeat(np.arange(50), 8))
    X = pd.DataFrame(rng.normal(size=(50, 3))[patient] + rng.normal(0, 0.2, (400, 3)), columns=list("abc"))
    return X.assign(patient=patient), X["a"] + rng.normal(size=50)[patient] + rng.normal(0, 0.1, 400)


def split_arguments(model, X, y):
    return {"model": model, "X": X[:250], "y": y[:250], "validation": (X[250:], y[250:])}


@register_scenario("fitted-before-split")
def make_class_mean_imputation(rng):
    X, y = draw_classification(rng)
    with_gaps = X["a"].mask(rng.random(ROW_COUNT) < 0.5)
    X["a"] = with_gaps.fillna(with_gaps.groupby(y).transform("mean"))
    return {"model": whyfit.preset("tree", "classification"), "X": X, "y": y}


@register_scenario("fitted-before-split")
def make_prepare_with_target_encoding(rng):
    def prepare(X, y):
        return X.assign(store=y.groupby(X["store"]).transform("mean"))

    X, y = draw_regression(rng)
    return {
        "model": Ridge(),
        "X": X.assign(store=rng.integers(200, size=ROW_COUNT)),
        "y": y,
        "prepare": prepare,
    }


@register_scenario("preprocessing-mismatch")
def make_changed_unit(rng):
    X, y = draw_regression(rng)
    X["a"] = (X["a"] + 10) * np.where(X.index < 250, 1, 100)
    return split_arguments(Ridge(), X, y)


@register_scenario("preprocessing-mismatch")
def make_swapped_columns(rng):
    X, y = draw_regression(rng)
    X = (X + np.array([10, 50, 0])).to_numpy(copy=True)
    X[250:] = X[250:, [1, 0, 2]]
    return split_arguments(Ridge(), X, y.to_numpy())


@register_scenario("bad-labels")
def make_outlying_targets(rng):
    X, y = draw_regression(rng)
    return split_arguments(Ridge(), X, y.mask(y.index.isin([3, 300]), 100 * y))


@register_scenario("group-leak")
def make_repeated_patients(rng):
    X, y = draw_patients(rng)
    return {"model": KNeighborsRegressor(), "X": X, "y": y}


@register_scenario("group-leak")
def make_patients_in_validation_rows(rng):
    return split_arguments(KNeighborsRegressor(3), *draw_patients(rng))


@register_scenario("duplicates")
def make_copied_rows(rng):
    X, y = draw_regression(rng, 200)
    rows = rng.permutation(ROW_COUNT) % 200
    return {"model": KNeighborsRegressor(1), "X": X.to_numpy()[rows], "y": y.to_numpy()[rows]}


@register_scenario("duplicates")
def make_oversampled_rows(rng):
    X, y = SMOTE(random_state=0).fit_resample(*draw_classification(rng, -2.5, 300))
    return {"model": KNeighborsClassifier(3), "X": X, "y": y, "scoring": "auc"}


@register_scenario("target-leak")
def make_leaky_column(rng):
    X, y = draw_classification(rng)
    return {"model": LogisticRegression(), "X": X.assign(refund=3 * y), "y": y, "scoring": "auc"}


@register_scenario("bad-split")
def make_sorted_folds(rng):
    X, y = draw_regression(rng)
    return {"model": Ridge(), "X": X.iloc[y.argsort()], "y": y.sort_values(), "cv": KFold(3)}


@register_scenario("bad-split")
def make_sorted_validation_rows(rng):
    X, y = draw_regression(rng)
    return split_arguments(Ridge(), X.iloc[y.argsort()], y.sort_values())


@register_scenario("bad-split")
def make_sorted_classes_that_fail_every_fit(rng):
    X, _ = draw_classification(rng)
    y = np.arange(ROW_COUNT) >= ROW_COUNT / 2
    return {"model": LogisticRegression(), "X": X.assign(a=X["a"] + y), "y": y, "cv": KFold(2)}


@register_scenario("time-leak")
def make_shuffled_random_walk(rng):
    X, _ = draw_regression(rng)
    y = X["a"] + rng.normal(size=ROW_COUNT).cumsum()
    X["date"] = pd.date_range("2020-01-01", periods=ROW_COUNT)
    return {"model": whyfit.preset("tree", "regression"), "X": X, "y": y}


@register_scenario("bad-values")
def make_sentinel_values(rng):
    X, y = draw_regression(rng)
    return {"model": Ridge(), "X": X.assign(a=X["a"].mask(rng.random(ROW_COUNT) < 0.03, -999)), "y": y}


@register_scenario("label-shift")
def make_changed_class_frequencies(rng):
    y = pd.Series(rng.random(900) < np.repeat([0.15, 0.7], 450), dtype=int)
    X = pd.DataFrame(rng.normal(size=(900, 2)) + 0.7 * y.to_numpy()[:, None], columns=list("ab"))
    return {"model": LogisticRegression(), "X": X[:450], "y": y[:450], "validation": (X[450:], y[450:])}


@register_scenario("covariate-shift")
def make_extrapolation(rng):
    X, y = draw_regression(rng)
    shift = 2.5 * (X.index >= 250) * rng.random(ROW_COUNT) * 2
    return split_arguments(KNeighborsRegressor(), X.assign(a=X["a"] + shift), y + 2 * shift)


@register_scenario("concept-drift")
def make_changed_coefficient(rng):
    X, y = draw_regression(rng)
    return split_arguments(Ridge(), X, y + 2 * X["c"] * (X.index >= 250))


@register_scenario("naive-forecast")
def make_forecast_without_lags(rng):
    X, _ = draw_regression(rng)
    y = 2 * X["a"] + rng.normal(size=ROW_COUNT).cumsum()
    return {"model": Ridge(), "X": X.assign(bill=2 * y), "y": y, "time": np.arange(ROW_COUNT)}


@register_scenario("no-signal")
def make_unrelated_target(rng):
    X, y = draw_regression(rng)[0], rng.normal(size=ROW_COUNT)
    return {"model": Ridge(), "X": X.assign(bill=2 * y), "y": y}


@register_scenario("below-chance")
def make_inverted_probabilities(rng):
    X, y = draw_classification(rng)
    return {"y": y, "predicted": expit(-1.5 * X["a"])}


@register_scenario("not-converged")
def make_too_few_epochs(rng):
    X, y = draw_regression(rng)
    return {"model": SGDRegressor(max_iter=2, eta0=0.002), "X": X, "y": y}


@register_scenario("over-regularized")
def make_large_penalty(rng):
    X, y = draw_regression(rng)
    return {"model": Ridge(3_000), "X": X, "y": y, "scoring": "r2"}


@register_scenario("underfit")
def make_missing_interaction(rng):
    X, y = draw_regression(rng)
    return {"model": Ridge(), "X": X, "y": y + 3 * X["a"] * X["c"], "sample_weight": rng.random(ROW_COUNT)}


@register_scenario("overfit")
def make_single_neighbor(rng):
    X, y = draw_regression(rng)
    return {"model": KNeighborsRegressor(1), "X": X, "y": y}


@register_scenario("wrong-threshold")
def make_rare_class(rng):
    X, y = draw_classification(rng, -2.5, 800)
    return {"model": LogisticRegression(), "X": X, "y": y, "scoring": "balanced_accuracy"}


@register_scenario("miscalibrated")
def make_balanced_class_weights(rng):
    X, y = draw_classification(rng, -2.0)
    return {"model": LogisticRegression(class_weight="balanced"), "X": X, "y": y}


@register_scenario("weak-subgroup")
def make_biased_segment(rng):
    X, y = draw_regression(rng, 600)
    X["segment"] = np.where(rng.random(600) < 0.1, "export", "domestic")
    y = y.mask(y.index.isin([3, 200]), 100 * y) + 3 * (X["segment"] == "export")
    return {"X": X, "y": y, "predicted": 20 + 2 * X["a"] + X["b"]}


def test_every_finding_has_a_scenario():
    assert {scenario.values[0] for scenario in SCENARIOS} == set(load_checks())


@pytest.mark.parametrize(("code", "make_arguments"), SCENARIOS)
def test_code_of_the_plan_gives_the_promised_score(code, make_arguments):
    arguments = make_arguments(np.random.default_rng(0))
    has_model = "model" in arguments
    result = whyfit.diagnose(**arguments, n_jobs=1) if has_model else whyfit.diagnose_predictions(**arguments)
    assert code in [finding.code for finding in result.found]
    assert_plan_reproduces_score(result, **arguments)

    promised = result.plan.estimate
    assert promised.high <= 1 if result.higher_is_better else promised.low >= 0
    if has_model:
        namespace = execute_plan(result, **{name: arguments[name] for name in ("model", "X", "y")})
        assert hasattr(namespace["fixed"], "fit")
