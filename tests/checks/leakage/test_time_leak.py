import numpy as np
import pandas as pd
import pytest
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_breast_cancer
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from whyfit.checks.case import Case
from whyfit.checks.leakage.time_leak import CHECK, MIN_LOSS_RATIO
from whyfit.checks.measurements.time_dependence import has_time_dependence
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.significance import Decision


def test_detects_time_dependence_in_row_order(run_check, rng):
    random_walks = np.cumsum(rng.normal(size=(500, 4)), axis=0)
    finding = run_check(KNeighborsRegressor(), random_walks[:, :3], random_walks[:, 3])
    assert finding.status == "found" and finding.repair.flag == "--time row-order"


def test_clear_for_independent_linear_data(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), X.assign(row=np.arange(len(y))), y).status == "clear"


def test_inconclusive_when_later_rows_are_easier_despite_a_paired_loss(run_check, rng):
    """The forward split has a higher loss on the later rows, but its reported score is better."""
    random_walks = np.cumsum(rng.normal(size=(600, 4)), axis=0)
    y = random_walks[:, 3] + np.where(np.arange(600) < 250, 60, 0) * rng.normal(size=600)
    finding = run_check(KNeighborsRegressor(), random_walks[:, :3], y)
    optimism = finding.result.evidence.test.optimism
    assert finding.status == "inconclusive" and "On the same 300 later rows" in finding.message
    assert optimism.scores[1] < optimism.scores[0]
    assert optimism.classify_loss_increase(MIN_LOSS_RATIO) == Decision.RULED_OUT


def test_inconclusive_when_a_rare_class_vanishes_from_later_rows(run_check, rng):
    X = pd.DataFrame({"a": rng.normal(size=2_000), "day": np.arange(2_000) // 4})
    risk = X["a"] + rng.normal(size=2_000) - X["day"] / 150
    finding = run_check(LogisticRegression(), X / [1, 100], risk > risk.quantile(0.98))
    assert finding.status == "inconclusive" and "of the rare class, too few" in finding.message


@pytest.mark.parametrize(("positive_count", "expected"), [(15, "inconclusive"), (80, "clear")])
def test_date_is_cleared_only_with_enough_rows_of_a_rare_class(run_check, rng, positive_count, expected):
    X = pd.DataFrame({"a": rng.normal(size=2_000), "date": pd.date_range("2020-01-01", periods=2_000)})
    y = (X["a"] + rng.normal(size=2_000)).rank(ascending=False) <= positive_count
    model = make_pipeline(ColumnTransformer([("keep", "passthrough", ["a"])]), LogisticRegression())
    assert run_check(model, X, y).status == expected


def test_skipped_with_validation_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), validation=make_linear_data()).status == "skipped"


@pytest.mark.parametrize("dtype", ["float16", "Float32"])
def test_dtype_changes_no_finding(run_check, rng, dtype):
    random_walks = np.cumsum(rng.normal(size=(300, 4)), axis=0)
    X = pd.DataFrame(random_walks[:, :3]).assign(day=np.arange(300) // 2).rename(columns=str).astype(dtype)
    finding = run_check(KNeighborsRegressor(), X, random_walks[:, 3])
    assert (finding.status, finding.columns) == ("found", ("day",))
    assert "if new rows come after these" in finding.message


def test_every_date_column_is_examined(run_check, rng):
    random_walks = np.cumsum(rng.normal(size=(300, 4)), axis=0)
    days = pd.date_range("2020-01-01", periods=300)
    X = pd.DataFrame(random_walks[:, :3], columns=list("abc")).assign(birth=rng.permutation(days))
    model = make_pipeline(ColumnTransformer([("keep", "passthrough", list("abc"))]), KNeighborsRegressor())
    assert run_check(model, X, random_walks[:, 3]).status == "found"


def make_case(model, X, y, max_train_rows=10**9):
    validator = build_cross_validator(model, X, y, Options(n_jobs=1))
    return Case(RefitSource(validator.subsample_splits(max_train_rows, max_train_rows), model))


def test_drift_of_a_slope_is_seen_in_the_last_of_many_columns(rng):
    X = rng.normal(size=(600, 450))
    y = X[:, -1] * np.linspace(-2, 2, 600) + rng.normal(size=600)
    assert has_time_dependence(
        make_case(Ridge(1e5), X, np.sign(y) + rng.normal(0, 0.01, 600)), np.arange(600)
    )
    assert not has_time_dependence(make_case(Ridge(1e5), X, rng.normal(size=600)), np.arange(600))


def test_drift_of_a_rare_class_is_seen(rng):
    X, y = rng.normal(size=(40_000, 2)), np.zeros(40_000, dtype=int)
    y[rng.choice(np.arange(25_000, 40_000), 40, replace=False)] = 1
    assert has_time_dependence(make_case(DummyClassifier(), X, y), np.arange(40_000))
    assert not has_time_dependence(make_case(DummyClassifier(), X, rng.permutation(y)), np.arange(40_000))


def test_subsample_hides_no_leak_between_adjacent_rows(rng):
    bursts = np.repeat(rng.normal(size=(10_000, 4)), 4, axis=0) + rng.normal(0, 0.02, (40_000, 4))
    result = CHECK.run(make_case(KNeighborsRegressor(1), bursts[:, :3], bursts[:, 3], max_train_rows=500))
    assert result.decision == Decision.DETECTED and result.evidence.window_row_count == 500


def test_detects_reversed_ranking_of_a_rare_class(run_check, rng):
    X = rng.normal(size=(20_000, 2))
    risk = X[:, 0] * np.linspace(2, -2, 20_000) + 0.7 * X[:, 1] + rng.normal(0, 0.5, 20_000)
    assert (
        run_check(LogisticRegression(), X, risk > np.quantile(risk, 0.997), scoring="auc").status == "found"
    )


def test_clear_for_row_order_with_an_insignificant_paired_loss(run_check):
    X, y = load_breast_cancer(return_X_y=True)
    assert run_check(make_pipeline(StandardScaler(), LogisticRegression()), X, y).status == "clear"


def test_network_that_makes_fewer_updates_on_fewer_rows_has_no_time_leak(run_check):
    # Forward folds score 0.47 against 0.80, but 0.60 on permuted rows too.
    network = MLPClassifier((20,), max_iter=50, random_state=7)
    assert run_check(network, *load_breast_cancer(return_X_y=True), scoring="accuracy").status != "found"
