import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor


def test_detects_exact_duplicates(run_check, make_linear_data):
    X, y = make_linear_data(200)
    finding = run_check(KNeighborsRegressor(2), pd.concat([X, X], ignore_index=True), np.r_[y, y])
    assert finding.status == "found" and finding.repair.flag == "--groups copies"


def test_clear_when_model_gains_nothing_from_duplicates(run_check, make_linear_data):
    X, y = make_linear_data(1_000)
    assert run_check(Ridge(), pd.concat([X, X], ignore_index=True), np.r_[y, y]).status == "clear"


def test_chance_matches_on_a_rounded_grid_are_not_duplicates(run_check, rng):
    X = pd.DataFrame({"day": np.tile(np.arange(10), 50), "diet": np.repeat(np.arange(50) % 4, 10)})
    y = np.round(40 + 15 * X.day + X.day * rng.normal(size=500))
    assert "exact copy" not in run_check(DecisionTreeRegressor(), X, y).message


def test_skipped_without_refits(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), refits=False).status == "skipped"


def test_detects_copies_in_a_wide_table_of_rare_indicators(run_check, rng):
    X = pd.DataFrame((rng.random((200, 250)) < 0.02).astype(int)).add_prefix("word")
    y = rng.integers(2, size=200)
    assert run_check(KNeighborsClassifier(1), pd.concat([X, X]), np.r_[y, y]).status == "found"


def test_detects_copies_within_a_rare_class(run_check, rng):
    X, y = rng.normal(size=(8_000, 4)), (np.arange(8_000) < 25).astype(int)
    rows = np.r_[np.arange(8_000), np.tile(np.arange(25), 3)]
    assert run_check(KNeighborsClassifier(1), X[rows], y[rows], scoring="recall").status == "found"


def test_detects_near_copies_that_follow_their_original(run_check, make_linear_data, rng):
    X, y = make_linear_data(200)
    rows = np.repeat(np.arange(200), 3)
    copies = X.iloc[rows] + 0.01 * rng.normal(size=(600, 4))
    assert run_check(KNeighborsRegressor(2), copies, y.iloc[rows]).status == "found"


@pytest.mark.parametrize(("is_shuffled", "rare_fraction"), [(False, 0.15), (True, 0.15), (True, 0.05)])
def test_detects_smote_in_a_one_hot_table_of_integers(run_check, rng, is_shuffled, rare_fraction):
    levels = pd.DataFrame(rng.integers(4, size=(900, 6))).astype(str)
    X = pd.get_dummies(levels, dtype=int).assign(age=rng.integers(20, 60, 900))
    y = (rng.random(900) < rare_fraction).astype(int)
    X, y = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0).fit_resample(X, y)
    rows = rng.permutation(len(y)) if is_shuffled else np.arange(len(y))
    finding = run_check(DecisionTreeClassifier(random_state=0), X.iloc[rows], y[rows], scoring="roc_auc")
    assert finding.status == "found" and "oversampling" in finding.message
    repaired = finding.result.repaired
    assert repaired.metric.score(repaired.held_out) < 0.62  # the labels are noise


def test_category_that_is_missing_in_one_class_is_no_oversampling(run_check, rng):
    y = rng.integers(2, size=600)
    reason = pd.Series(rng.choice(list("abc"), 600)).where((y == 1) | (rng.random(600) < 0.2))
    levels = pd.DataFrame({"reason": reason, "plan": rng.choice(list("xyz"), 600)})
    X = pd.get_dummies(levels, dtype=int).assign(amount=rng.normal(size=600), age=rng.normal(size=600))
    assert "oversampling" not in run_check(DecisionTreeClassifier(random_state=0), X, y).message


def test_detects_smote_of_a_class_with_few_real_rows(run_check):
    rng = np.random.default_rng(3)
    X = rng.normal(size=(300, 3))
    y = (X[:, 0] + rng.normal(size=300) > 1.9).astype(int)
    X, y = pytest.importorskip("imblearn.over_sampling").SMOTE(random_state=0).fit_resample(X, y)
    assert run_check(KNeighborsClassifier(3), X, y, cv=3).status == "found"


def test_detects_appended_copies_among_many_chance_repeats(run_check, rng):
    X = np.column_stack([rng.geometric(0.12, 1_200), rng.integers(2, size=(1_200, 3)), rng.poisson(2, 1_200)])
    y = rng.random(1_200) < 0.1 + 0.1 * X[:, 1]
    model = DecisionTreeClassifier(random_state=0)
    assert run_check(model, X, y).status == "clear"
    rows = np.r_[:1_200, rng.choice(np.flatnonzero(y), 200)]
    assert run_check(model, X[rows], y[rows]).status == "found"
