"""Forecasting mistakes, on monthly home sales in Texas cities. The last months are the test set."""

from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
from holdout_tables import MODEL_FACTORIES, HoldoutTable
from sklearn.model_selection import TimeSeriesSplit
from tables import DATA_DIRECTORY

from real_data_faults.scenario import SCORINGS, Scenario, compute_loss_increase, compute_optimism, sample_item

SEASON_MONTHS = 12
TEST_MONTHS = 24
PANEL_SHAPES = ((8, 140), (12, 100), (20, 60))  # (cities, months), each about 1,200 rows
DEFAULT_LAGS = (1, 2, 3, SEASON_MONTHS)
NAIVE_LAGS = (1, SEASON_MONTHS)


class ForwardChainingScenario(Scenario):
    """A scenario whose splits train on earlier months and test on later ones."""

    def make_splits(self, y):
        dates = self.table.X["date"]
        months = np.unique(dates)
        return [
            (np.flatnonzero(dates.isin(months[train])), np.flatnonzero(dates.isin(months[test])))
            for train, test in TimeSeriesSplit(5).split(months)
        ]


@dataclass(frozen=True, eq=False)
class Panel:
    values: pd.DataFrame  # a row for each month, and a column for each city
    target: str

    @classmethod
    def sample_randomly(cls, rng, target, shapes=PANEL_SHAPES):
        """Return a panel of `target` for a random range of months and random cities, in one of `shapes`."""
        (city_count, month_count), values = sample_item(rng, shapes), _load_monthly_values(target)
        length = SEASON_MONTHS + month_count + TEST_MONTHS
        start = rng.integers(len(values) - length + 1)
        values = values.iloc[start : start + length]
        values = values.loc[:, values.notna().mean() > 0.95]
        return cls(values.sample(min(city_count, values.shape[1]), axis=1, random_state=rng), target)

    def make_lag_features(self, lags):
        """Return the values shifted by each of `lags` months, by feature name."""
        return {f"lag_{lag}": self.values.shift(lag) for lag in lags}

    def build_table(self, features):
        """Return a table of `features` by city and month, where the target and the naive lags are known."""
        wide = {self.target: self.values, **self.make_lag_features(NAIVE_LAGS), **features}
        rows = pd.DataFrame({name: values.unstack() for name, values in wide.items()}).dropna().reset_index()
        X = rows[["city", "date", *features]].assign(month=rows["date"].dt.month)
        y, is_test = rows[self.target], rows["date"] >= self.values.index[-TEST_MONTHS]
        parts = [data[mask].reset_index(drop=True) for mask in (~is_test, is_test) for data in (X, y)]
        return HoldoutTable(f"texas_home_sales ({self.target})", "regression", *parts)

    def get_lagged_values(self, X, lag):
        """Return the target `lag` months before each (city, date) row of `X`."""
        return self.values.shift(lag).unstack().loc[pd.MultiIndex.from_frame(X[["city", "date"]])]


@cache
def _load_monthly_values(target):
    sales = pd.read_csv(DATA_DIRECTORY / "tables" / "texas_home_sales.csv.gz", parse_dates=["date"])
    return sales.pivot(index="date", columns="city", values=target)


def _sample_forward_scenario(rng, table):
    family, scoring = sample_item(rng, MODEL_FACTORIES), sample_item(rng, SCORINGS["regression"])
    return ForwardChainingScenario(table, family, scoring, "forward", 0)


def _build_forecast_call(scenario, code, columns, description, measure_effects):
    """Return the call of `scenario` with the date as `time` and the city as `series`."""
    X, y = scenario.table.X, scenario.table.y
    description = f"{X['city'].nunique()} cities, {description}"
    return scenario.build_call(
        X.drop(columns="date"),
        y,
        code,
        columns,
        description,
        measure_effects,
        time=X["date"],
        series=X["city"],
    )


def inject_unshifted_rolling_mean(rng):
    panel, window = Panel.sample_randomly(rng, "sales"), sample_item(rng, (2, 3, 4, 6))
    lag_features = panel.make_lag_features(sample_item(rng, (DEFAULT_LAGS, NAIVE_LAGS)))
    rolling_mean = panel.values.rolling(window).mean()
    leaky = _sample_forward_scenario(rng, panel.build_table({**lag_features, "rolling_mean": rolling_mean}))
    clean = replace(leaky, table=panel.build_table({**lag_features, "rolling_mean": rolling_mean.shift()}))

    def measure_effects():
        leaky_data, clean_data = (leaky.table.X, leaky.table.y), (clean.table.X, clean.table.y)
        yield compute_optimism(leaky.compute_test_loss(*leaky_data), clean.compute_test_loss(*clean_data))
        yield compute_optimism(leaky.compute_cv_loss(*leaky_data), clean.compute_cv_loss(*clean_data))

    description = f"{window} months, {len(lag_features)} lags"
    return _build_forecast_call(leaky, "target-leak", ["rolling_mean"], description, measure_effects)


def inject_shuffled_folds(rng):
    panel = Panel.sample_randomly(rng, sample_item(rng, ("sales", "sales", "listings")))
    has_date = sample_item(rng, (True, False))
    forward = _sample_forward_scenario(rng, panel.build_table({}))
    forward = forward.transform_features(lambda X: X.assign(year=X["date"].dt.year))
    shuffled = Scenario(
        forward.table, forward.family, forward.scoring, sample_item(rng, ("default", "folds")), 0
    )
    X, y = forward.table.X, forward.table.y

    def measure_effects():
        reported_loss = shuffled.compute_cv_loss(X, y)
        yield compute_optimism(reported_loss, shuffled.compute_test_loss(X, y))
        yield compute_optimism(reported_loss, forward.compute_cv_loss(X, y))

    description = (
        f"{X['city'].nunique()} cities, {'with a date column' if has_date else 'year and month only'}"
    )
    features = X if has_date else X.drop(columns="date")
    return shuffled.build_call(features, y, "time-leak", ["date", "year"], description, measure_effects)


def _measure_excess_over_naive(panel, scenario, lags=NAIVE_LAGS):
    """Yield the model's relative loss above the best naive forecast: on the test set, then on its splits."""
    table = scenario.table

    def compute_naive_loss(lag, X, y, X_new, y_new):
        return scenario.compute_regression_loss(y_new, panel.get_lagged_values(X_new, lag))

    loss_functions = [partial(compute_naive_loss, lag) for lag in lags]
    naive_test_loss = min(
        function(table.X, table.y, table.X_test, table.y_test) for function in loss_functions
    )
    yield compute_loss_increase(scenario.compute_test_loss(table.X, table.y), naive_test_loss)
    naive_cv_loss = min(scenario.compute_cv_loss(table.X, table.y, function) for function in loss_functions)
    yield compute_loss_increase(scenario.compute_cv_loss(table.X, table.y), naive_cv_loss)


def inject_weak_forecast(rng, target, lag_sets):
    panel, lags = Panel.sample_randomly(rng, target), sample_item(rng, lag_sets)
    scenario = _sample_forward_scenario(rng, panel.build_table(panel.make_lag_features(lags)))
    measure_effects = partial(_measure_excess_over_naive, panel, scenario)
    return _build_forecast_call(scenario, "naive-forecast", (), f"lags {lags}", measure_effects)


def inject_weak_forecast_without_time(rng):
    panel = Panel.sample_randomly(rng, "listings", shapes=[(1, 150)])
    table = panel.build_table(panel.make_lag_features((1, 2, 3)))
    family, scoring = sample_item(rng, MODEL_FACTORIES), sample_item(rng, SCORINGS["regression"])
    scenario = Scenario(table, family, scoring, "last fifth", 0)
    measure_effects = partial(_measure_excess_over_naive, panel, scenario, lags=(1,))
    X = table.X.drop(columns=["city", "date"])
    return scenario.build_call(X, table.y, "naive-forecast", (), table.X["city"].iloc[0], measure_effects)


INJECTORS = {
    "window that holds its own row": inject_unshifted_rolling_mean,
    "shuffled folds": inject_shuffled_folds,
    "sales, worse than naive": partial(
        inject_weak_forecast, target="sales", lag_sets=(DEFAULT_LAGS, (1, 2, 3), (3, 6), ())
    ),
    "listings, worse than naive": partial(
        inject_weak_forecast, target="listings", lag_sets=(DEFAULT_LAGS, (1, 2, 3))
    ),
    "one series without time, worse than naive": inject_weak_forecast_without_time,
}
