"""A finding's worked example uses the scores of its diagnosis, and its arithmetic is correct."""

import re

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import recall_score
from sklearn.naive_bayes import GaussianNB

import whyfit
from whyfit.lessons.worked_examples import build_worked_example


def verify_equations(result, code):
    """Check each equation in the worked example of `code`, and return the results by name."""
    finding = next(finding for finding in result.found if finding.code == code)
    lines = [block.text for block in build_worked_example(result, finding) if block.tone == "worked"]
    values = {}
    for line in lines:
        name, arithmetic, total = line.replace(",", "").replace("−", "-").split(" = ")
        assert re.fullmatch(r"[-+/(). \de]+", arithmetic)
        assert eval(arithmetic) == pytest.approx(float(total), rel=1e-3)
        assert line in result.to_html()
        values[name] = float(total)
    return values


@pytest.mark.parametrize("scoring", ["rmse", "r2"])
def test_over_regularized_example_has_lead_and_fixed_score(scoring):
    result = whyfit.diagnose(Ridge(alpha=10), *load_diabetes(return_X_y=True), scoring=scoring, n_jobs=1)
    values, score = verify_equations(result, "over-regularized"), result.validation.value
    assert values["lead"] == pytest.approx(abs(result.baseline - score), rel=0.01)
    fix = next(fix for fix in result.fixes if fix.name == result.found[0].fix)
    after = whyfit.compare(
        {"fixed": fix.estimator}, *load_diabetes(return_X_y=True), scoring=scoring, n_jobs=1
    )
    assert values["lead with it"] == pytest.approx(
        abs(result.baseline - after.entries[0].score.value), rel=0.01
    )


def test_target_leak_example_has_optimism():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    result = whyfit.diagnose(Ridge(), X.assign(bill=y + np.sin(np.arange(len(y)))), y, n_jobs=1)
    optimism = result.repaired.value - result.validation.value
    assert verify_equations(result, "target-leak")["optimism"] == pytest.approx(optimism, rel=0.01)


def test_wrong_threshold_example_has_recall():
    X, y = make_classification(3_000, weights=[0.93], class_sep=0.6, random_state=0)
    y_proba = LogisticRegression().fit(X, y).predict_proba(X)[:, 1]
    result = whyfit.diagnose_predictions(y, y_proba, scoring="balanced_accuracy")
    assert verify_equations(result, "wrong-threshold")["recall"] == pytest.approx(
        recall_score(y, y_proba > 0.5), rel=0.01
    )


def test_miscalibrated_example_has_calibration_error():
    X, y = make_classification(3_000, n_redundant=15, class_sep=0.5, random_state=0)
    result = whyfit.diagnose_predictions(y, GaussianNB().fit(X, y).predict_proba(X)[:, 1])
    assert verify_equations(result, "miscalibrated")["calibration error"] > 0.1
