import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import LeaveOneOut
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

import whyfit
from whyfit.stats.estimate import format_number


def get_finding(result):
    return next(finding for finding in result.findings if finding.code == "below-chance")


def get_found_codes(result):
    return [finding.code for finding in result.found]


class ReversedColumns(LogisticRegression):
    def predict_proba(self, X):
        return super().predict_proba(X)[:, ::-1]


@pytest.mark.parametrize(("intercept", "scoring"), [(0, "auc"), (-3, "auc"), (-3, "recall"), (0, None)])
def test_probabilities_of_the_other_class(rng, intercept, scoring):
    proba = expit(intercept + rng.normal(size=1_500))
    y = rng.random(1_500) < proba
    result = whyfit.diagnose_predictions(y, 1 - proba, scoring=scoring)
    assert get_found_codes(result) == ["below-chance"] and "other class" in result.headline
    if scoring == "auc":
        assert f"Flipped, it is {metrics.roc_auc_score(y, proba):.3f}" in result.headline
    assert get_finding(whyfit.diagnose_predictions(y, proba, scoring=scoring)).status == "clear"


def test_flipped_probabilities_of_a_class_with_few_rows():
    y, proba = np.arange(60) % 20 == 0, np.linspace(0.08, 0.02, 60)
    assert "other class" in whyfit.diagnose_predictions(y, 1 - proba).headline


def test_permuted_classes_are_named(rng):
    y = rng.integers(4, size=400)
    proba = softmax(2 * np.eye(4)[y] + rng.normal(size=(400, 4)), axis=1)
    result = whyfit.diagnose_predictions(y, proba[:, [1, 2, 0, 3]], scoring="log_loss")
    assert "`2` stands for `0`" in result.headline and "`3`" not in result.headline
    assert f"it is {metrics.log_loss(y, proba):.3f}" in result.headline


@pytest.mark.parametrize(
    ("corrupt", "expected"),
    [
        (np.negative, "sign of the predictions is inverted"),
        (lambda values: np.roll(values, 2), "shifted 2 rows below"),
        (np.flip, "reverse order"),
        (np.random.default_rng(1).permutation, "misaligned with the targets, or carry no signal"),
    ],
)
def test_mistakes_in_regression_predictions(make_linear_data, corrupt, expected):
    X, y = make_linear_data(300)
    result = whyfit.diagnose_predictions(y, corrupt(Ridge().fit(X, y).predict(X)), X)
    assert get_found_codes(result) == ["below-chance"] and expected in result.headline


def test_an_offset_leads_the_findings(make_linear_data):
    X, y = make_linear_data(300)
    result = whyfit.diagnose_predictions(y, Ridge().fit(X, y).predict(X) + 9, X)
    assert "worse than a constant's" in result.headline and "9.00 too high on average" in result.headline


def test_frozen_model_scored_on_swapped_labels(make_linear_data):
    X, y = make_linear_data(300)
    model = FrozenEstimator(LogisticRegression().fit(X, y > 0))
    result = whyfit.diagnose(model, X, y <= 0, scoring="accuracy")
    assert get_found_codes(result) == ["below-chance"]
    assert format_number(model.score(X, y > 0)) in result.headline


def test_refitted_model_with_reversed_columns(run_check, make_linear_data):
    X, y = make_linear_data(300)
    finding = run_check(ReversedColumns(), X, y > 0, scoring="auc")
    assert finding.status == "found" and "Flipped, it is 0.9" in finding.headline


def test_overfitting_explains_a_score_below_chance(make_linear_data):
    result = whyfit.diagnose(KNeighborsRegressor(1), *make_linear_data(400, noise=5), n_jobs=1)
    assert get_found_codes(result) == ["overfit"] and "overfit explains" in get_finding(result).message


def test_noise_is_not_called_inverted(run_check, rng):
    for _ in range(10):
        finding = run_check(
            LogisticRegression(), rng.normal(size=(100, 1)), np.arange(100) % 2, scoring="auc"
        )
        assert finding.result.evidence.correction is None


def test_a_constant_with_perfect_recall_is_no_chance_level(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(LogisticRegression(), X, y > -1, scoring="recall").status == "clear"


def test_recovering_the_chance_level_is_not_underfitting():
    X, y = np.random.default_rng(6).normal(size=(36, 3)), np.arange(36) % 3
    result = whyfit.diagnose(SVC(kernel="linear"), X, y, cv=LeaveOneOut(), scoring="accuracy", n_jobs=1)
    assert result.validation.high < 0.4 and result.baseline == pytest.approx(1 / 3)
    assert "underfit" not in get_found_codes(result) and not result.headline.startswith("No fault")
