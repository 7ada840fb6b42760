import numpy as np
import pytest
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC


@pytest.fixture
def redundant_data(make_linear_data, rng):
    X, y = make_linear_data(900, noise=3)
    return np.repeat(X.to_numpy(), 5, axis=1) + 0.1 * rng.normal(size=(900, 20)), y > 0


@pytest.mark.parametrize("options", [{}, {"groups": np.arange(900) // 5}, {"time": "row-order"}])
def test_found_for_naive_bayes_on_redundant_features(run_check, redundant_data, options):
    assert run_check(GaussianNB(), *redundant_data, **options).status == "found"


def test_clear_under_a_ranking_metric(run_check, redundant_data):
    assert run_check(GaussianNB(), *redundant_data, scoring="roc_auc").status == "clear"


def test_inconclusive_when_the_calibrator_fails_to_fit(run_check, redundant_data):
    class MinRowsClassifier(GaussianNB):
        def fit(self, X, y):
            if len(y) < 600:
                raise ValueError("too few rows")
            return super().fit(X, y)

    assert run_check(MinRowsClassifier(), *redundant_data).status == "inconclusive"


def test_skipped_without_probabilities(run_check, redundant_data):
    assert run_check(LinearSVC(), *redundant_data).status == "skipped"
