"""The plan's code runs unchanged, and the ensemble's gain matches plain refits."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyfit


@pytest.fixture
def linear_data():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(400, 3)), columns=list("abc"))
    return X, 20 + 2 * X["a"] + X["b"] + rng.normal(size=400)


def diagnose_and_run_plan(model, X, y, **options):
    """Return the diagnosis, and the score that its plan's code computes."""
    result = whyfit.diagnose(model, X, y, n_jobs=1, **options)
    namespace = {"model": model, "X": X, "y": y}
    exec(result.plan.code, namespace)
    return result, namespace["scored"].entries[0].score.value


def test_plan_code_repairs_a_leak_and_a_penalty(linear_data):
    X, y = linear_data
    model = make_pipeline(make_column_transformer((StandardScaler(), [*X, "bill"])), Ridge(3_000))
    result, score = diagnose_and_run_plan(model, X.assign(bill=2 * y), y, scoring="mae")
    assert [finding.code for finding in result.found][:2] == ["target-leak", "over-regularized"]
    assert score == pytest.approx(result.plan.score, rel=0.05)
    assert score == pytest.approx(np.sqrt(2 / np.pi), rel=0.1)  # the MAE of the noise


def test_plan_code_drops_rows_with_bad_labels(linear_data):
    X, y = linear_data
    result, score = diagnose_and_run_plan(Ridge(), X, y.mask(y.index.isin([3, 200]), 100 * y))
    assert "[3, 200]" in result.plan.code and score == pytest.approx(1, abs=0.1)


def test_plan_code_uses_the_repaired_split():
    rng = np.random.default_rng(0)
    patient = np.repeat(np.arange(40), 8)
    X = pd.DataFrame(rng.normal(size=(40, 3))[patient] + rng.normal(0, 0.3, (320, 3)), columns=list("abc"))
    y = X["a"] + rng.normal(size=40)[patient]
    result, score = diagnose_and_run_plan(KNeighborsRegressor(), X.assign(patient=patient), y)
    assert "groups='patient'" in result.plan.code and score > 2 * result.validation.value


def test_parameter_fix_has_a_hint_and_a_saved_search_space(linear_data, tmp_path):
    result, _ = diagnose_and_run_plan(Ridge(3_000), *linear_data, sample_weight=None)
    fix = next(fix for fix in result.fixes if fix.repair)
    assert fix.repair.argument.startswith("model.set_params(alpha=")
    result.save(tmp_path / "result.json")
    space = whyfit.load(tmp_path / "result.json").search_space
    assert GridSearchCV(Ridge(), space).fit(*linear_data).best_score_ > 0.8


@pytest.mark.parametrize("task", ["regression", "classification"])
def test_ensemble_gain_matches_plain_refits(task):
    X, y = make_friedman1(600, noise=1.0, random_state=0)
    model, scoring = make_pipeline(StandardScaler(), Ridge()), "neg_root_mean_squared_error"
    if task == "classification":
        y = np.where(y > 14, "high", "low")
        model, scoring = make_pipeline(StandardScaler(), LogisticRegression()), "neg_log_loss"
    folds = KFold(5, shuffle=True, random_state=0)
    result = whyfit.diagnose(model, X, y, cv=folds, scoring=scoring, n_jobs=1)
    fix = next(fix for fix in result.fixes if fix.name.startswith("average") or fix.name.endswith("alone"))
    namespace = {}
    exec(fix.snippet, namespace)
    before, after = (
        cross_val_score(estimator, X, y, cv=folds, scoring=scoring)
        for estimator in (model, namespace["fixed"])
    )
    assert fix.gain.value == pytest.approx((after - before).mean(), rel=0.25)
    assert fix.status == "confirmed" and fix.name not in [finding.fix for finding in result.findings]
