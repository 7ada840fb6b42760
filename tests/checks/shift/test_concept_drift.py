import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from whyfit.results.finding import Omission


def test_found_when_a_coefficient_changes(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(Ridge(), *make_linear_data(), validation=(X, y - 2 * X.a))
    assert finding.status == "found" and finding.effect.value == pytest.approx(5**0.5 - 1, abs=0.2)


def test_clear_on_many_rows_and_inconclusive_on_few(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(6_000), validation=make_linear_data(6_000)).status == "clear"
    X, y = make_linear_data(40)
    finding = run_check(Ridge(), *make_linear_data(), validation=(X, y + 0.5))
    assert finding.status == "inconclusive" and finding.rows_needed > 600


def test_skipped_without_validation_rows_or_time(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "skipped"


def test_scope_reports_subsampled_validation_rows(run_check, make_linear_data):
    scope = run_check(Ridge(), *make_linear_data(), validation=make_linear_data(11_000)).scope
    assert scope.omissions == (Omission("rows", 10_000, 11_000, can_hide_fault=False),)


@pytest.mark.parametrize("slope_change", [0, 2])
def test_extrapolation_in_the_date_is_not_drift(run_check, make_linear_data, slope_change):
    X, y = make_linear_data(400)
    X["day"] = np.arange(400)
    model = make_pipeline(
        make_column_transformer((PolynomialFeatures(3), ["day"]), remainder="passthrough"),
        StandardScaler(),
        Ridge(0.01),
    )
    finding = run_check(model, X, y + slope_change * X.a * (X.day > 240), time="day")
    assert (finding.status == "found") if slope_change else ("extrapolates in `day`" in finding.message)


def test_found_in_a_rare_class_of_many_rows(run_check, rng):
    y = rng.random(200_000) < 0.001
    X = rng.normal(size=(200_000, 2))
    X[:, 0] += 6 * y * np.where((np.arange(200_000) >= 100_000) & (rng.random(200_000) < 0.4), 0, 1)
    validation = X[100_000:], y[100_000:]
    assert run_check(LogisticRegression(), X[:100_000], y[:100_000], validation=validation).status == "found"


def test_names_a_column_beyond_the_first_hundred(run_check, rng):
    X = rng.normal(size=(1_600, 120))
    y = 2 * X[:, 110] * (np.arange(1_600) < 1_000) + rng.normal(size=1_600)
    assert run_check(Ridge(), X[:1_000], y[:1_000], validation=(X[1_000:], y[1_000:])).columns == ("x110",)
