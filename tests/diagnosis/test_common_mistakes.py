"""End-to-end diagnoses of common mistakes in preparing a table."""

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import whyfit


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def customer_data(rng):
    X = pd.DataFrame({"a": rng.normal(size=400), "zip": rng.integers(130, size=400)})
    return X, X["a"] + rng.normal(size=400)


@pytest.fixture
def store_panel(rng):
    """Return lag features and the AR(1) weekly sales of 30 stores of very different size."""
    deviations = np.zeros((60, 30))
    for week in range(1, 60):
        deviations[week] = 0.3 * deviations[week - 1] + rng.normal(0, 0.05, 30)
    sales = pd.Series((rng.lognormal(8, 1, 30) * (1 + deviations)).ravel(), name="sales")
    X = pd.DataFrame({"week": np.repeat(np.arange(60), 30), "store": np.tile(np.arange(30), 60)})
    sales_by_store = sales.groupby(X["store"])
    X = X.assign(
        lag1=sales_by_store.shift(1),
        lag2=sales_by_store.shift(2),
        long_mean=sales_by_store.transform(lambda series: series.shift().rolling(8).mean()),
    )
    X["recent"] = sales_by_store.transform(lambda series: series.rolling(4).mean())
    return X.dropna(), sales[X.dropna().index]


def diagnose_without_failures(model, X, y, **options):
    """Return the diagnosis and the columns of each found code, and assert that no check failed."""
    result = whyfit.diagnose(model, X, y, n_jobs=1, **options)
    assert not [finding.message for finding in result.findings if finding.is_lost]
    return result, {finding.code: finding.columns for finding in result.found}


def test_rerunning_prepare_detects_a_target_encoding_without_a_signature(customer_data):
    def encode_target(X, y):
        return X.assign(zip=y.groupby(X["zip"]).transform("median") + 0.01 * X["a"])

    result, columns_by_code = diagnose_without_failures(Ridge(), *customer_data, prepare=encode_target)
    assert columns_by_code["fitted-before-split"] == ("zip",)
    assert result.validation.value < 0.92 < result.repaired.value


@pytest.mark.parametrize(
    "prepare",
    [
        lambda X, y: X.apply(scale),
        lambda X, y: X.assign(lag=y.shift().fillna(0)),
        lambda X, y: X.assign(noise=np.random.default_rng().normal(size=len(X))),
    ],
    ids=["a scaler", "a lag", "random noise"],
)
def test_leak_free_preparation_is_not_reported(customer_data, prepare):
    assert "fitted-before-split" not in diagnose_without_failures(Ridge(), *customer_data, prepare=prepare)[1]


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda X, y: X["b"], "raised KeyError"),
        (lambda X, y: X[:5], "5 rows for 400"),
        (lambda X, y: None, "None"),
    ],
)
def test_invalid_preparation_raises_input_error(customer_data, prepare, message):
    with pytest.raises(whyfit.InputError, match=message):
        whyfit.diagnose(Ridge(), *customer_data, prepare=prepare)


def test_lags_are_not_a_leak_but_an_unshifted_rolling_mean_is(store_panel):
    X, y = store_panel
    assert not {"target-leak", "no-signal"} & set(
        diagnose_without_failures(Ridge(), X.drop(columns="recent"), y, time="week")[1]
    )
    assert diagnose_without_failures(Ridge(), X, y, time="week")[1]["target-leak"] == ("recent",)


def test_shuffled_folds_on_a_panel_are_a_time_leak(rng):
    sales = (rng.lognormal(3, 1, 15) + rng.normal(size=(60, 15)).cumsum(axis=0)).ravel()
    X = pd.DataFrame({"week": np.repeat(np.arange(60), 15), "store": np.tile(np.arange(15), 60)})
    columns_by_code = diagnose_without_failures(RandomForestRegressor(5, random_state=0), X, sales)[1]
    assert columns_by_code["time-leak"] == ("week",) and "group-leak" not in columns_by_code


def test_fixes_are_evaluated_on_the_shifted_rows(rng):
    X = pd.DataFrame(
        {"size": np.r_[rng.uniform(0, 10, 400), rng.uniform(10, 14, 150)], "b": rng.normal(size=550)}
    )
    y = 2 * X["size"] + rng.normal(size=550)
    result, _ = diagnose_without_failures(
        RandomForestRegressor(5, random_state=0), X[:400], y[:400], validation=(X[400:], y[400:])
    )
    assert result.fixes[0].estimator.fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.6


def test_amount_that_is_positive_only_for_one_class_is_a_leak(rng):
    X = pd.DataFrame(rng.normal(size=(500, 3)), columns=list("abc"))
    y = X["a"] + 1.5 * rng.normal(size=500) > 1
    X["refund"] = rng.lognormal(3, 1, 500) * (y ^ (rng.random(500) < 0.01))
    _, columns_by_code = diagnose_without_failures(
        make_pipeline(StandardScaler(), LogisticRegression()), X, y
    )
    assert columns_by_code["target-leak"] == ("refund",)


def test_jittered_real_rows_are_duplicates(shared, rng):
    X = (
        pd.read_csv(shared / "tables" / "winequality_white.csv", sep=";")
        .drop_duplicates()
        .sample(200, random_state=0)
    )
    y = X.pop("quality").astype(float)
    copies = pd.concat(
        [X + rng.normal(size=X.shape) * 0.05 * X.std().to_numpy() for _ in range(4)], ignore_index=True
    )
    result, _ = diagnose_without_failures(RandomForestRegressor(5, random_state=0), copies, np.tile(y, 4))
    assert result.found[0].code == "duplicates"


def test_smote_on_integer_columns_is_duplicates(shared, rng):
    X = pd.read_csv(shared / "tables" / "pima.csv")
    y = X.pop(X.columns[-1])
    minority_rows = X[y == y.value_counts().idxmin()]
    values, first = (
        minority_rows.to_numpy(float),
        rng.integers(len(minority_rows), size=len(X) - 2 * len(minority_rows)),
    )
    neighbors = np.linalg.norm(values[:, None] - values, axis=2).argsort(axis=1)
    second = neighbors[first, rng.integers(1, 6, len(first))]
    interpolated = values[first] + rng.random((len(first), 1)) * (values[second] - values[first])
    X = pd.concat([X, pd.DataFrame(interpolated, columns=X.columns).astype(X.dtypes)], ignore_index=True)
    y = np.r_[y, np.full(len(interpolated), y.value_counts().idxmin())]
    columns_by_code = diagnose_without_failures(
        RandomForestClassifier(15, random_state=0), X, y, scoring="roc_auc"
    )[1]
    assert "duplicates" in columns_by_code and "time-leak" not in columns_by_code


def test_dominant_column_is_reported_with_the_score_without_it(rng):
    X = pd.DataFrame(rng.normal(size=(500, 5)), columns=list("abcde"))
    y = 3 * X["c"] + X["a"] + 2 * rng.normal(size=500)
    result, _ = diagnose_without_failures(Ridge(), X, y, scoring="r2")
    assert result.relies_on[0].column == "c"
    assert [importance.column for importance in result.carried_by] == ["c"]
    score_without_column = cross_val_score(Ridge(), X.drop(columns="c"), y).mean()
    assert result.carried_by[0].without == pytest.approx(score_without_column, abs=0.03)
