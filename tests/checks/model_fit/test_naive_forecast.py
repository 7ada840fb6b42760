import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge


def make_lag_features(y):
    return pd.DataFrame({"lag": y[1:-1], "lag2": y[:-2]}), y[2:]


@pytest.mark.parametrize("time", [None, "row-order"])
def test_found_for_the_lags_of_a_random_walk(run_check, rng, time):
    assert (
        run_check(Ridge(), *make_lag_features(rng.normal(size=1_000).cumsum()), time=time).status == "found"
    )


def test_found_when_the_seasonal_naive_forecast_is_better(run_check, rng):
    y = np.tile(rng.normal(0, 5, 12), 30) + rng.normal(size=360)
    finding = run_check(Ridge(), *make_lag_features(y), time="row-order")
    assert finding.status == "found" and finding.result.evidence.forecast.lag % 12 == 0


def test_lags_are_taken_within_each_series(run_check, rng):
    sales = (100 * np.arange(8) + rng.normal(size=(80, 8)).cumsum(axis=0)).ravel()
    X = pd.DataFrame({"store": np.tile(np.arange(8), 80), "week": np.repeat(np.arange(80), 8)})
    finding = run_check(RandomForestRegressor(5, random_state=0), X, sales, time="week", series="store")
    assert finding.status == "found"
    assert np.sqrt(np.mean(finding.result.evidence.forecast.naive.residuals**2)) == pytest.approx(1, abs=0.15)


def test_clear_when_a_feature_predicts_the_innovation(run_check, rng):
    steps = rng.normal(size=600)
    X, y = make_lag_features(steps.cumsum())
    assert run_check(Ridge(), X.assign(innovation=steps[2:] + rng.normal(0, 0.7, 598)), y).status == "clear"


def test_skipped_for_a_curve_that_is_sorted_by_its_input(run_check, rng):
    x = np.sort(rng.uniform(0, 10, 200))
    assert run_check(Ridge(), x[:, None], np.sin(x) + rng.normal(0, 0.1, 200)).status == "skipped"


def test_skipped_for_unordered_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "skipped"
