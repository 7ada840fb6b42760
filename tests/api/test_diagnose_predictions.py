"""Diagnoses of stored predictions and frozen models, against scikit-learn and faults of known size."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import whyfit

ROW_COUNT = 1_500


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=list("abcd"))


@pytest.fixture
def regression_data(X, rng):
    """Return the Bayes-optimal predictions and the continuous targets."""
    y_pred = 3 * X["a"] + X["b"]
    return y_pred, y_pred + rng.normal(size=ROW_COUNT)


@pytest.fixture
def binary_data(X, rng):
    """Return the true probabilities and the binary labels."""
    y_proba = expit(1.5 * X["a"] - 2)
    return y_proba, (rng.random(ROW_COUNT) < y_proba).astype(int)


def get_found_by_code(result):
    return {finding.code: finding for finding in result.found}


def test_bayes_optimal_predictions_have_no_finding(X, regression_data, binary_data):
    for y_pred, y in (regression_data, binary_data):
        result = whyfit.diagnose_predictions(y, y_pred, X)
        assert not get_found_by_code(result)
        assert not [fix for fix in result.fixes if fix.status == "confirmed"]


@pytest.mark.parametrize(
    ("scoring", "reference_metric"),
    [
        ("roc_auc", metrics.roc_auc_score),
        ("neg_log_loss", metrics.log_loss),
        ("f1", lambda y, y_proba, **kwargs: metrics.f1_score(y, y_proba > 0.5, **kwargs)),
    ],
)
def test_weighted_score_matches_scikit_learn(binary_data, rng, scoring, reference_metric):
    (y_proba, y), weights = binary_data, rng.uniform(0.2, 3, ROW_COUNT)
    result = whyfit.diagnose_predictions(y, y_proba, scoring=scoring, sample_weight=weights)
    assert result.validation.value == pytest.approx(reference_metric(y, y_proba, sample_weight=weights))


def test_probability_columns_are_matched_by_name(X, rng):
    classes, proba = np.array(["owl", "cat", "dog"]), softmax(2 * X.to_numpy()[:, :3], axis=1)
    y = classes[(rng.random((ROW_COUNT, 1)) > proba.cumsum(axis=1)).sum(axis=1)]
    result = whyfit.diagnose_predictions(y, pd.DataFrame(proba, columns=classes), scoring="accuracy")
    assert result.validation.value == pytest.approx((classes[proba.argmax(axis=1)] == y).mean())


def test_residual_signal_is_attributed_to_its_column(X, regression_data):
    y_pred, y = regression_data
    assert (
        get_found_by_code(whyfit.diagnose_predictions(y + 2 * X["c"], y_pred, X))["underfit"].columns[0]
        == "c"
    )


def test_snippet_removes_a_constant_bias(regression_data):
    y_pred, y = regression_data
    fix = whyfit.diagnose_predictions(y, y_pred + 2).fixes[0]
    namespace = {"predicted": y_pred + 2}
    exec(fix.snippet, namespace)
    assert fix.status == "confirmed"
    assert (namespace["fixed"] - y_pred).abs().max() < 0.3


def test_miscalibration_and_wrong_threshold_are_found(binary_data):
    y_proba, y = binary_data
    assert "miscalibrated" in get_found_by_code(
        whyfit.diagnose_predictions(y, expit(4 * np.log(y_proba / (1 - y_proba))))
    )
    assert "wrong-threshold" in get_found_by_code(
        whyfit.diagnose_predictions(y, y_proba, scoring="balanced_accuracy")
    )


def test_predictions_worse_than_the_naive_forecast_are_found(rng):
    y = rng.normal(size=600).cumsum()
    result = whyfit.diagnose_predictions(y, y + rng.normal(0, 3, 600), time=np.arange(600))
    assert "naive-forecast" in get_found_by_code(result)
    assert "Predict the change" in str(result)


def test_check_that_needs_refits_is_skipped(X, regression_data):
    y_pred, y = regression_data
    result = whyfit.diagnose_predictions(y, y_pred, X)
    assert {finding.code: finding.status for finding in result.findings}["overfit"] == "skipped"


def test_frozen_model_gets_importances_and_a_repaired_unit_mismatch(X, regression_data):
    y = regression_data[1]
    model = FrozenEstimator(LinearRegression().fit(X[:300], y[:300]))
    assert whyfit.diagnose(model, X[300:], y[300:]).relies_on[0].column == "a"
    X_rescaled = X[900:].assign(a=X["a"][900:] * 12)
    result = whyfit.diagnose(model, X[300:900], y[300:900], validation=(X_rescaled, y[900:]))
    assert get_found_by_code(result)["preprocessing-mismatch"].columns == ("a",)
    assert result.repaired.value == pytest.approx(1, abs=0.15)


def test_large_table_is_scored_in_full_and_checked_on_a_sample(X, regression_data, monkeypatch):
    monkeypatch.setattr("whyfit.api.predictions.MAX_CHECKED_ROWS", 300)
    monkeypatch.setattr("whyfit.evaluation.prediction_table.MAX_CHUNK_ROWS", 500)
    y_pred, y = regression_data
    result = whyfit.diagnose_predictions(y, y_pred, X, scoring="mae")
    assert result.validation.value == pytest.approx((y - y_pred).abs().mean())
    assert "sample of 300" in " ".join(result.notes)


def test_rows_without_a_prediction_are_counted(regression_data):
    y_pred, y = regression_data
    result = whyfit.diagnose_predictions(y, y_pred.mask(y_pred.index < 7))
    assert "Left out 7 rows without a prediction." in result.notes


@pytest.mark.parametrize(
    ("predicted", "message"),
    [
        (np.full((60, 3), 0.5), "sum to 1"),
        (["a", "b", "z"] * 20, "no class of the target"),
        (["a"] * 59, "59 predictions for 60"),
    ],
)
def test_invalid_predictions_raise_input_error(predicted, message):
    with pytest.raises(whyfit.InputError, match=message):
        whyfit.diagnose_predictions(["a", "b", "c"] * 20, predicted)


def test_result_round_trips_and_renders(X, regression_data, tmp_path):
    y_pred, y = regression_data
    result = whyfit.diagnose_predictions(y, y_pred + 2, X)
    result.save(tmp_path / "result.json")
    assert str(whyfit.load(tmp_path / "result.json")) == str(result)
    assert "biased" in result._repr_html_()
