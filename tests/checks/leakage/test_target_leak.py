import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from whyfit import preset
from whyfit.checks.repairs import DropColumns
from whyfit.results.finding import Omission


def test_reports_only_the_leaky_column(run_check, make_linear_data, rng):
    X, y = make_linear_data()
    finding = run_check(Ridge(), X.assign(leak=y + 0.1 * rng.normal(size=len(y))), y)
    assert (finding.status, finding.columns) == ("found", ("leak",))
    assert finding.effect.value == pytest.approx(0.9, abs=0.1)


def test_detects_nonmonotonic_leak_in_wide_table(run_check, make_linear_data, rng):
    X, y = make_linear_data(400)
    wide = pd.DataFrame(rng.normal(size=(400, 90)) + 0.2 * X[["a"]].to_numpy()).add_prefix("n")
    nonmonotonic = np.where(y > 0, 1, -1) * rng.choice([-1, 1], 400) * np.where(
        y > 0, 3, 1
    ) + 0.1 * rng.normal(size=400)
    finding = run_check(KNeighborsClassifier(), wide.assign(nonmonotonic=5 * nonmonotonic), y > 0)
    assert (finding.status, finding.columns) == ("found", ("nonmonotonic",))


def test_clear_for_independent_linear_data(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "clear"


def test_skipped_with_one_column(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), X[["a"]], y).status == "skipped"


def test_repair_drops_the_leaky_column(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(Ridge(), X.assign(leak=y), y)
    (repair,) = finding.result.repairs
    assert isinstance(repair, DropColumns) and repair.columns == ("leak",)
    assert finding.repair.flag == "--drop leak"


def test_clear_for_a_healthy_table_that_is_wide_and_subsampled(run_check, rng):
    X = rng.normal(size=(6_000, 70))
    finding = run_check(Ridge(), X, X[:, :5].sum(axis=1) + rng.normal(size=6_000), cv=2)
    assert finding.status == "clear"
    assert finding.scope.omissions == (Omission("rows", 4_000, 6_000, can_hide_fault=False),)


def test_scope_omits_nothing_from_a_small_table(run_check, make_linear_data):
    scope = run_check(Ridge(), *make_linear_data()).scope
    assert (scope.row_count, scope.column_count, scope.omissions) == (600, 4, ())


@pytest.mark.parametrize("layout", ["two classes", "three classes", "categorical", "sparse"])
def test_detects_leak_of_a_class_of_1_in_1000(run_check, make_linear_data, rng, layout):
    X, score = make_linear_data(12_000)
    is_rare = score > score.quantile(0.999)
    y = np.where(is_rare, 2, score > 0) if layout == "three classes" else is_rare
    X["payout"], model = is_rare * rng.lognormal(2, 1, len(X)), LogisticRegression()
    if layout == "categorical":
        X["payout"], model = (
            np.where(is_rare, "paid", rng.choice(list("xyz"), len(X))),
            preset("linear", "classification"),
        )
    if layout == "sparse":
        X = sparse.hstack([X.to_numpy(), sparse.random(len(X), 200, 0.005, random_state=0)], format="csr")
    finding = run_check(model, X, y, cv=2)
    assert (finding.status, finding.columns) == ("found", ("x4" if layout == "sparse" else "payout",))


def test_strong_predictor_of_a_rare_class_is_no_leak(run_check, make_linear_data):
    X, score = make_linear_data(100_000)
    score += 4 * X["a"]
    X["proxy"] = X["a"] + 1.5 * np.random.default_rng(1).normal(size=len(X))
    assert run_check(LogisticRegression(), X, score > score.quantile(0.999), cv=2).status == "clear"


def test_inconclusive_if_the_only_positive_class_has_too_few_rows(run_check, make_linear_data):
    X, score = make_linear_data()
    assert run_check(LogisticRegression(), X, score.rank() <= 3, cv=2).status == "inconclusive"


@pytest.fixture
def make_interval_data(make_linear_data, rng):
    """Return a function that draws features with `closed - opened` equal to the target."""

    def draw_sample(row_count=600, noise_column_count=0):
        X, y = make_linear_data(row_count)
        noise = pd.DataFrame(rng.normal(size=(row_count, noise_column_count))).add_prefix("noise")
        opened = rng.uniform(0, 100, row_count)
        return X.join(noise).assign(closed=opened + y, opened=opened), y

    return draw_sample


@pytest.mark.parametrize(
    "transform",
    [
        np.exp,
        pd.Series.rank,
        np.round,
        lambda y: y.clip(0, 4),
        lambda y: y > 1,
        lambda y: pd.qcut(y, 3, labels=False),
    ],
    ids=["exp", "ranks", "rounded", "clipped", "two classes", "three classes"],
)
def test_detects_difference_under_a_monotonic_transform(run_check, make_interval_data, transform):
    X, y = make_interval_data()
    y = transform(y)
    finding = run_check(preset("linear", "regression" if y.nunique() > 3 else "classification"), X, y, cv=2)
    assert (finding.status, finding.repair.flag) == ("found", "--drop closed")
    assert finding.columns == ("closed", "opened") and "The suspect is `closed`" in finding.message


def test_detects_difference_among_more_columns_than_rows(run_check, make_interval_data):
    X, y = make_interval_data(300, 400)
    finding = run_check(Ridge(), X, np.exp(y / 3), cv=2)
    assert (finding.status, finding.repair.flag) == ("found", "--drop closed")


def test_detects_difference_despite_sentinels_and_missing_values(run_check, make_interval_data, rng):
    X, y = make_interval_data()
    X["opened"] = X["opened"].mask(rng.random(600) < 0.01, -9999).mask(rng.random(600) < 0.05)
    assert run_check(preset("linear", "regression"), X, y, cv=2).repair.flag == "--drop closed"


def test_the_later_of_two_dates_is_the_suspect(run_check, make_interval_data):
    X, y = make_interval_data()
    dates = {
        name: pd.Timestamp("2021") + pd.to_timedelta(X[name] + offset, "D")
        for name, offset in (("opened", 0), ("closed", 20))
    }
    finding = run_check(preset("linear", "regression"), X.assign(**dates), -y, cv=2)
    assert (finding.status, finding.repair.flag) == ("found", "--drop closed")


@pytest.mark.parametrize("decimals", [1, 12])
def test_repair_of_a_ratio_keeps_its_legitimate_term(run_check, make_linear_data, rng, decimals):
    X, score = make_linear_data()
    X["weight"] = rng.integers(20, 200, len(X))
    cost = X["weight"] * np.exp(5 + score / 8)
    finding = run_check(
        Ridge(), X.assign(unit_cost=(cost / X["weight"]).round(decimals)), np.log1p(cost), cv=2
    )
    assert finding.result.repairs[-1].columns == ("unit_cost",)
    assert finding.result.evidence.features[0].relative_error < 1e-4


def test_detects_ratio_of_a_target_with_few_levels(run_check, make_linear_data, rng):
    X, score = make_linear_data()
    grade, X["hours"] = 1.0 + pd.qcut(score, 6, labels=False), np.exp(rng.normal(4 + score / 4, 0.5)).round(4)
    finding = run_check(Ridge(), X.assign(per_hour=grade / X["hours"]), grade, cv=2)
    assert (finding.status, finding.repair.flag) == ("found", "--drop per_hour")


@pytest.mark.parametrize("transform", [np.abs, np.log1p])
def test_repair_drops_every_part_of_a_total(run_check, make_linear_data, rng, transform):
    X, score = make_linear_data()
    total, fraction = np.exp(score / 5), rng.random(len(X))
    finding = run_check(
        Ridge(), X.assign(cash=total * fraction, card=total * (1 - fraction)), transform(total), cv=2
    )
    assert finding.repair.flag == "--drop cash --drop card"


def test_repair_drops_a_second_leak_with_terms_of_both_signs(run_check, make_interval_data, rng):
    X, y = make_interval_data()
    X["units"] = rng.integers(1, 30, len(X))
    finding = run_check(Ridge(), X.assign(per_unit=y / X["units"]), y, cv=2)
    assert finding.repair.flag == "--drop closed --drop per_unit"


def test_unexplained_near_perfect_score_is_inconclusive(run_check, make_linear_data, rng):
    X, y = make_linear_data()
    parts = pd.DataFrame(rng.normal(0, 2, size=(len(X), 6))).add_prefix("part")
    finding = run_check(Ridge(), X.join(parts).assign(rest=y - parts.sum(axis=1)), y, cv=2)
    assert finding.status == "inconclusive" and set(finding.columns) == {"rest", *parts}
    assert "`rest`" in finding.message and "`allow`" in finding.advice


def test_exact_formula_of_independent_columns_is_inconclusive(run_check, make_linear_data):
    finding = run_check(Ridge(), *make_linear_data(noise=0.03), cv=2)
    assert (finding.status, set(finding.columns)) == ("inconclusive", set("abcd"))


def test_easy_classes_are_clear_with_an_explanation(run_check):
    X, y = load_iris(return_X_y=True, as_frame=True)
    finding = run_check(LogisticRegression(), X, y == 0, cv=3)
    assert finding.status == "clear" and "`petal length (cm)`" in finding.message


@pytest.mark.parametrize(
    ("gap", "transform", "expected"),
    [(2, np.abs, ("lag2", "mean1", "max1")), (2, np.log1p, ("lag2", "mean1", "max1")), (0, np.abs, ())],
)
def test_detects_lags_and_windows_inside_the_gap(run_check, rng, gap, transform, expected):
    demand = pd.Series(200 + rng.normal(0, 4, 400).cumsum())
    X = pd.DataFrame({f"lag{lag}": demand.shift(lag) for lag in (2, 3)})
    for lag in (1, 3):
        window = demand.shift(lag).rolling(5)
        X[f"mean{lag}"], X[f"max{lag}"] = window.mean(), window.max()
    finding = run_check(Ridge(), X[10:], transform(demand[10:]), time="row-order", gap=gap, cv=2)
    assert (finding.status, finding.columns) == ("found" if expected else "clear", expected)


@pytest.mark.parametrize("leak", ["per_unit", "band", None])
def test_detects_leaks_in_a_series_and_allows_its_season(run_check, rng, leak):
    days, price = np.arange(500), rng.normal(size=500)
    weekday_effect = np.array([0, 1, 3, 2, 5, 9, 4])[days % 7]
    revenue = pd.Series(
        np.exp(3 + (price + 0.5 * rng.normal(size=500) + (leak is None) * weekday_effect) / 5)
    )
    X = pd.DataFrame({"price": price, "units": rng.lognormal(4, 1.5, 500).round() + 1})
    X["weekday"] = np.array(list("abcdefg"))[days % 7]
    leaks = {"per_unit": revenue / X["units"], "band": pd.qcut(revenue, 20).astype(str)}
    X = X.assign(**{leak: leaks[leak]}) if leak else X
    finding = run_check(preset("linear", "regression"), X, revenue, time="row-order", cv=2)
    assert (finding.status, finding.columns[:1]) == (("found", (leak,)) if leak else ("clear", ()))


def test_detects_copy_that_is_filled_in_for_some_rows(run_check, make_linear_data, rng):
    X, y = make_linear_data()
    finding = run_check(Ridge(), X.assign(billed=(y + 20).where(rng.random(len(y)) < 0.6, 0)), y, cv=2)
    assert (finding.status, finding.columns) == ("found", ("billed",))
    assert "where it is filled in" in finding.message


@pytest.mark.parametrize("quantiles", [4, [0, 0.6, 0.9, 1]])
def test_detects_bands_of_a_target_that_nothing_else_predicts(run_check, make_linear_data, quantiles):
    X, y = make_linear_data(noise=30)
    finding = run_check(Ridge(), X.assign(band=pd.qcut(y, quantiles, labels=False)), y, cv=2)
    assert (finding.status, finding.columns) == ("found", ("band",))


def test_detects_rare_class_that_is_cut_from_a_product(run_check, make_linear_data, rng):
    X, score = make_linear_data(1_000, noise=4)
    X["size"], amount = rng.lognormal(3, 0.4, len(X)), np.exp(5 + score / 8)
    X["per_size"] = amount / X["size"]
    finding = run_check(preset("linear", "classification"), X, amount > amount.quantile(0.98), cv=2)
    assert (finding.status, finding.repair.flag) == ("found", "--drop per_size")


def test_detects_class_that_is_cut_from_a_ratio_with_zeros(run_check, make_linear_data, rng):
    X, score = make_linear_data()
    load = (90 + score).where(rng.random(len(X)) > 0.1, 0)
    X["calls"] = rng.lognormal(2 - score / 4, 1.5).round() * (rng.random(len(X)) > 0.4)
    X["per_call"] = load / X["calls"].replace(0, np.nan)
    counters = pd.DataFrame(rng.lognormal(score.to_numpy()[:, None] / 6, 1, (len(X), 10))).add_prefix("count")
    finding = run_check(preset("linear", "classification"), X.join(counters), load > load.quantile(0.7), cv=2)
    assert (finding.status, set(finding.columns)) == ("found", {"per_call", "calls"})


def test_term_with_few_values_is_not_the_suspect(run_check, make_linear_data, rng):
    X, score = make_linear_data()
    salary, X["years"] = (50 + 3 * score).round() * 840, rng.integers(1, 9, len(X))
    X["tenure_proxy"] = X["years"] + rng.normal(size=len(X))
    finding = run_check(Ridge(), X.assign(per_year=salary / X["years"]), np.log(salary), cv=2)
    assert finding.repair.flag == "--drop per_year" and "too few distinct values" in finding.message


def draw_clusters(rng, separations):
    """Return two Gaussian classes whose means differ by `separations`, one for each column."""
    y = rng.integers(2, size=500)
    return pd.DataFrame(rng.normal(size=(500, len(separations))) + np.outer(y, separations)).add_prefix(
        "x"
    ), y


@pytest.mark.parametrize(
    ("separation", "expected"), [(5, "inconclusive"), (9, "inconclusive"), (30, "found")]
)
def test_only_a_nearly_exact_number_is_a_leak_among_clusters(run_check, rng, separation, expected):
    finding = run_check(LogisticRegression(), *draw_clusters(rng, [separation, 2, 1.5, 0]), cv=2)
    assert (finding.status, finding.columns) == (expected, ("x0",))


def test_category_that_matches_two_separate_classes_is_a_question(run_check, rng):
    X, y = draw_clusters(rng, [2.5, 2.5, 2.5, 2.5])
    finding = run_check(LogisticRegression(), X.assign(habitat=10 * y), y, cv=2)
    assert (finding.status, finding.columns) == ("inconclusive", ("habitat",))


def test_column_that_sorts_the_validation_rows_is_no_leak(run_check):
    X, y = load_iris(return_X_y=True)
    train, test = np.split(X[:, 2].argsort(kind="stable"), [120])
    finding = run_check(LogisticRegression(max_iter=500), X[train], y[train], validation=(X[test], y[test]))
    assert finding.status == "clear"


def test_category_with_overlapping_target_ranges_is_a_question(run_check, rng):
    store, levels = rng.integers(20, size=900), rng.normal(size=20)
    X = pd.DataFrame({"store": [f"s{code}" for code in store], "area": levels[store] + rng.normal(size=900)})
    finding = run_check(preset("linear", "regression"), X, levels[store] + 0.25 * rng.normal(size=900), cv=2)
    assert (finding.status, finding.columns) == ("inconclusive", ("store",))


@pytest.mark.parametrize(("copy_count", "expected"), [(1, "inconclusive"), (2, "inconclusive"), (4, "clear")])
def test_subscore_is_a_question_unless_many_columns_measure_it(run_check, rng, copy_count, expected):
    subscore = rng.normal(size=600)
    X = pd.DataFrame(rng.normal(size=(600, 7))).add_prefix("x")
    X.iloc[:, :copy_count] = subscore[:, None] + 0.1 * rng.normal(size=(600, copy_count))
    finding = run_check(Ridge(), X, subscore + 0.35 * rng.normal(size=600), cv=2)
    assert finding.status == expected
    assert set(finding.columns) <= {"x0", "x1"}


def test_noisy_copy_of_a_skewed_target_is_a_question(run_check, make_linear_data, rng):
    X, score = make_linear_data()
    y = np.exp(1.3 * score / score.std())
    finding = run_check(Ridge(), X.assign(quote=y + 0.3 * y.std() * rng.normal(size=len(y))), y, cv=2)
    assert (finding.status, finding.columns) == ("inconclusive", ("quote",))


def test_value_that_only_one_class_has_is_a_question_if_the_model_uses_it(run_check, make_linear_data, rng):
    X, score = make_linear_data(noise=4)
    y = score > score.median()
    X["reason"] = y * (rng.random(len(y)) < 0.4) * rng.integers(1, 4, len(y))
    finding = run_check(LogisticRegression(), X, y, cv=2)
    assert (finding.status, finding.columns) == ("inconclusive", ("reason",))
    assert "only one class" in finding.message
    selector = make_column_transformer(("drop", ["reason"]), remainder="passthrough")
    assert run_check(make_pipeline(selector, LogisticRegression()), X, y, cv=2).status == "clear"


def test_missingness_above_a_target_threshold_is_a_question(run_check, make_linear_data):
    X, y = make_linear_data()
    finding = run_check(
        preset("linear", "regression"), X.assign(d=X["d"].mask(y > y.quantile(0.85))), y, cv=2
    )
    assert (finding.status, finding.columns) == ("inconclusive", ("d",))


def test_detects_weighted_difference_of_long_tailed_columns(run_check, shared):
    X = pd.read_csv(shared / "field/cpu_activity.csv.gz").sample(1_200, random_state=4711)
    y = X.pop("usr")
    X["total"] = y + 3 * y.std() * X["lread"] / X["lread"].std()
    finding = run_check(Ridge(), X, y, cv=3)
    assert (finding.status, set(finding.columns)) == ("found", {"total", "lread"})
