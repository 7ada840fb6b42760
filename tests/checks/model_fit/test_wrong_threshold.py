import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import make_scorer


@pytest.fixture
def imbalanced_data(rng):
    X = rng.normal(size=(2_500, 2))
    return X, (rng.random(2_500) < expit(1.3 * X[:, 0] - 1.3)).astype(int)


def compute_asymmetric_cost(y_true, y_pred):
    return np.mean(5 * (y_true > y_pred) + (y_true < y_pred))


def test_found_near_the_threshold_that_the_costs_imply(run_check, imbalanced_data):
    finding = run_check(
        LogisticRegression(),
        *imbalanced_data,
        scoring=make_scorer(compute_asymmetric_cost, greater_is_better=False),
    )
    assert finding.status == "found"
    assert float(finding.fix.split()[-1]) == pytest.approx(1 / 6, abs=0.06)


@pytest.mark.parametrize("scoring", ["accuracy", "roc_auc", "recall"])
def test_clear_when_the_metric_needs_no_other_threshold(run_check, imbalanced_data, scoring):
    assert run_check(LogisticRegression(), *imbalanced_data, scoring=scoring).status == "clear"


def test_skipped_in_regression(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "skipped"
