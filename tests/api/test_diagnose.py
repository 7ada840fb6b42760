"""`whyfit.diagnose`, end to end."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import whyfit
from whyfit.checks import load_checks
from whyfit.estimators.fingerprint import compute_fingerprint

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 3)), columns=list("abc"))
Y = (X.a + X.b / 2 + RNG.normal(size=300)).rename("y")


def diagnose(*arguments, **options):
    return whyfit.diagnose(*arguments, **{"n_jobs": 1, **options})


def get_found_codes(result):
    return [finding.code for finding in result.found]


def test_score_matches_scikit_learn_and_every_check_has_a_finding():
    folds, model = KFold(4, shuffle=True, random_state=1), DecisionTreeRegressor(random_state=0)
    result = diagnose(model, X, Y, cv=folds, scoring="neg_mean_absolute_error")
    assert result.validation.value == pytest.approx(
        -cross_val_score(model, X, Y, cv=folds, scoring="neg_mean_absolute_error").mean()
    )
    assert sorted(finding.code for finding in result.findings) == sorted(load_checks())
    assert len(load_checks()) == 22
    assert get_found_codes(result) == ["overfit"] and result.fixes[0].status == "confirmed"
    assert "twice the rows" in list(result.to_frame().name) and not hasattr(model, "tree_")


@pytest.mark.parametrize("model", [Ridge(1e4), DecisionTreeRegressor(), KNeighborsRegressor(1)])
def test_findings_are_invariant_to_the_target_scale(model):
    codes_by_scale = [get_found_codes(diagnose(model, X, Y * scale)) for scale in (1, 1e-4, 1e6)]
    assert codes_by_scale[0] and codes_by_scale == [codes_by_scale[0]] * 3


@pytest.mark.parametrize("convert", [pl.from_pandas, np.asarray, sparse.csr_matrix])
def test_every_container_type_gives_the_pandas_result(convert):
    actual, expected = (diagnose(KNeighborsRegressor(1), table, Y.to_numpy()) for table in (convert(X), X))
    assert actual.validation == expected.validation and get_found_codes(actual) == get_found_codes(expected)


def test_every_snippet_rebuilds_its_estimator():
    preprocessor = make_column_transformer(
        (OneHotEncoder(), ["kind", "side"]), (FunctionTransformer(lambda values: values * 9), ["a"])
    )
    model, candidates = (
        make_pipeline(preprocessor, Ridge()),
        {"knn": make_pipeline(preprocessor, KNeighborsRegressor())},
    )
    table = X.assign(kind=np.where(X.b > 0, "it's", 'a "b"'), side=np.where(X.c > 0, "l", "r"))
    fixes = diagnose(model, table, Y, candidates=candidates).fixes
    assert {"knn", "splines", "interactions", "boosted trees", "scaled inputs"} <= {fix.name for fix in fixes}
    for fix in fixes:
        namespace = {"model": model, "candidates": candidates}
        exec(fix.snippet, namespace)
        assert compute_fingerprint(namespace["fixed"]) == compute_fingerprint(fix.estimator)


@pytest.mark.parametrize(
    "model",
    [
        LGBMClassifier(n_estimators=20, learning_rate=0.002),
        XGBClassifier(n_estimators=20, learning_rate=0.002),
        CatBoostClassifier(iterations=20, learning_rate=0.002, depth=3),
    ],
)
def test_low_learning_rate_is_detected_in_each_boosting_library(model):
    result = diagnose(model, X, (X.a + X.b + Y / 2 > 0).astype(int))
    assert get_found_codes(result)[0] == "not-converged" and not result.run.failures


def test_logistic_penalty_is_tuned_as_c_or_alpha():
    model = LogisticRegression()
    model.set_params(**{"alpha": 1e4} if hasattr(model, "alpha") else {"C": 1e-4})
    result = diagnose(model, X, Y > 0)
    assert (
        get_found_codes(result) == ["over-regularized"]
        and not result.run.failures
        and result.run.jobs["logistic"]
    )


def test_unknown_estimator_and_grid_search_get_only_applicable_findings():
    class MeanRegressor(RegressorMixin, BaseEstimator):
        def fit(self, X, y):
            self.mean_ = y.mean()
            return self

        def predict(self, X):
            return np.full(len(X), self.mean_)

    assert get_found_codes(diagnose(MeanRegressor(), X, Y)) == ["underfit"]
    result = diagnose(GridSearchCV(Ridge(), {"alpha": [0.1, 1]}, cv=2), X, Y)
    assert not get_found_codes(result) and not any("alpha" in fix.name for fix in result.fixes)


def test_repaired_target_leak_matches_a_plain_refit_and_can_be_allowed():
    folds, table = KFold(5, shuffle=True, random_state=0), X.assign(leaky=Y + 0.05 * X.c)
    model = make_pipeline(make_column_transformer(("passthrough", list(table))), Ridge())
    result = diagnose(model, table, Y, cv=folds, scoring="mse")
    assert get_found_codes(result) == ["target-leak"] and "leaky" in result.found[0].columns
    assert result.repaired.value == pytest.approx(
        -cross_val_score(Ridge(), X, Y, cv=folds, scoring="neg_mean_squared_error").mean(), rel=0.03
    )
    assert not get_found_codes(diagnose(model, table, Y, allow=["leaky"]))
    model_without_leak = make_pipeline(make_column_transformer(("passthrough", list(X))), Ridge())
    assert not get_found_codes(diagnose(model_without_leak, table, Y))


def test_repair_hint_reproduces_the_repaired_score():
    table, y = pd.concat([X, X], ignore_index=True), np.r_[Y, Y]
    result = diagnose(KNeighborsRegressor(2), table, y)
    assert result.found[0].repair.argument == "groups='copies'"
    rerun = diagnose(KNeighborsRegressor(2), table, y, groups="copies")
    assert "duplicates" not in get_found_codes(rerun) and rerun.validation.value == pytest.approx(
        result.repaired.value, rel=0.05
    )


def test_year_column_does_not_mask_concept_drift():
    is_late = np.arange(300) >= 180
    result = diagnose(
        Ridge(), X.assign(year=2020 + is_late), np.where(is_late, -2, 2) * X.a + Y, time=np.arange(300)
    )
    assert get_found_codes(result)[0] == "concept-drift"


def test_feature_that_separates_classes_is_not_a_leak():
    assert "target-leak" not in get_found_codes(
        diagnose(LogisticRegression(max_iter=500), *load_iris(return_X_y=True))
    )


def test_imbalanced_classes_get_a_threshold_fix_and_a_flipped_label_is_listed():
    rng = np.random.default_rng(1)
    table = rng.normal(size=(3_000, 2))
    y = 2 * table[:, 0] + rng.logistic(size=3_000) > 4
    y[flipped_row := int(table[:, 0].argmin())] = True
    result = diagnose(LogisticRegression(), table, y, scoring="balanced_accuracy")
    assert {fix.name.split()[0] for fix in result.fixes if fix.status == "confirmed"} == {
        "threshold",
        "class_weight='balanced'",
    }
    assert result.fixes[0].gain.low > 0.1 and result.review[0].row == flipped_row


def test_user_checks_run_and_a_failing_one_is_skipped():
    def report_row_count(case):
        return whyfit.Finding("too-few", "found", f"Only {len(case.held_out.rows)} rows.")

    def raise_key_error(case):
        raise KeyError("oops")

    findings = {
        finding.code: finding
        for finding in diagnose(Ridge(), X, Y, checks=[report_row_count, raise_key_error]).findings
    }
    assert findings["too-few"].message == "Only 300 rows." and findings["raise_key_error"].status == "skipped"


def test_interrupt_or_exhausted_budget_gives_a_partial_result():
    fit_calls = []

    class InterruptedRidge(Ridge):
        def fit(self, X, y):
            fit_calls.append(1)
            if len(fit_calls) == 8:
                raise KeyboardInterrupt
            return super().fit(X, y)

    for result in (diagnose(InterruptedRidge(), X, Y), diagnose(Ridge(), X, Y, budget=1e-6)):
        assert result.left_out and "partial" in str(result) and 0.7 < result.validation.value < 1.3
        assert {finding.code: finding.status for finding in result.findings}["underfit"] == "skipped"
