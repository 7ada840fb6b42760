import numpy as np
import pandas as pd
import pytest
from plan_execution import assert_plan_reproduces_score
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from sklearn.tree import DecisionTreeClassifier

import whyfit
from whyfit.checks.case import Case
from whyfit.checks.leakage.target_perturbation import PrepareEachSplit
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.repairs import DropColumns, Resplit
from whyfit.data.preparation import Preparation
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.preparation import prepare_split_tables, stack_split_tables
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.leak_signatures.mean_encoding import is_mean_encoding


@pytest.fixture
def noise_with_categories(rng):
    """Return a noise feature, a random binary target, and a categorical column with many small levels."""
    y = pd.Series(rng.integers(2, size=900))
    return pd.DataFrame({"a": rng.normal(size=900)}), y, rng.integers(200, size=900)


@pytest.mark.parametrize("prior_weight", [0, 1, 10])
def test_detects_mean_target_encoding(run_check, noise_with_categories, prior_weight):
    X, y, zip_codes = noise_with_categories
    sums, counts = (y.groupby(zip_codes).transform(statistic) for statistic in ("sum", "size"))
    encoded = ((sums + prior_weight * y.mean()) / (counts + prior_weight)).round(5)
    finding = run_check(LogisticRegression(), X.assign(zip=encoded), y, scoring="roc_auc")
    assert (finding.status, finding.columns) == ("found", ("zip",))
    assert finding.result.repaired.metric.score(finding.result.repaired.held_out) == pytest.approx(
        0.5, abs=0.06
    )


def test_detects_leave_one_out_encoding(run_check, noise_with_categories):
    X, y, zip_codes = noise_with_categories
    sums, counts = (y.groupby(zip_codes % 9).transform(statistic) for statistic in ("sum", "size"))
    finding = run_check(DecisionTreeClassifier(random_state=0), X.assign(zip=(sums - y) / (counts - 1)), y)
    assert (finding.status, finding.columns) == ("found", ("zip",))


def test_detects_imputation_by_class(run_check, shared):
    X = pd.read_csv(shared / "tables" / "pima.csv")
    y = X.pop(X.columns[-1])
    with_missing = X.iloc[:, 1:6].replace(0, np.nan)
    X[with_missing.columns] = with_missing.fillna(with_missing.groupby(y).transform("median"))
    finding = run_check(RandomForestClassifier(20, random_state=0), X, y, scoring="roc_auc")
    assert finding.status == "found"
    assert finding.result.repaired.metric.score(finding.result.repaired.held_out) == pytest.approx(
        0.81, abs=0.03
    )


def test_detects_features_selected_from_noise(run_check, rng):
    y = np.arange(120) % 2
    X = SelectKBest(k=25).fit_transform(rng.normal(size=(120, 2_000)), y)
    assert run_check(LogisticRegression(), X, y).status == "found"


def test_clear_for_out_of_fold_encoding(run_check, noise_with_categories):
    X, y, zip_codes = noise_with_categories
    encoded = TargetEncoder(cv=KFold(5)).fit_transform(zip_codes[:, None], y)
    assert run_check(LogisticRegression(), X.assign(zip=encoded), y).status == "clear"


def test_clear_when_all_features_are_informative(run_check, rng):
    X = rng.normal(size=(300, 25))
    assert run_check(Ridge(), X, X.sum(axis=1) + 3 * rng.normal(size=300)).status == "clear"


def test_skipped_for_sparse_matrix(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), sparse.csr_matrix(X), y).status == "skipped"


def test_evenly_spread_rare_class_is_not_a_mean_encoding():
    counts, positive_counts = [62, 23, 9, 13, 69, 78, 177, 194, 214, 121], [0, 0, 0, 0, 1, 0, 1, 1, 1, 1]
    y = np.concatenate(
        [
            np.arange(count) < positive_count
            for count, positive_count in zip(counts, positive_counts, strict=True)
        ]
    )
    assert not is_mean_encoding(np.repeat(np.arange(1.0, 11), counts), y.astype(float))


TARGET_TRANSFORMS = {"raw": lambda price: price, "log": np.log1p, "rank": pd.Series.rank}


@pytest.fixture
def sales(rng):
    """Return two features, a skewed price that depends on the district, and each sale's district."""
    X, districts = pd.DataFrame(rng.normal(size=(800, 2)), columns=["a", "b"]), rng.integers(130, size=800)
    log_price = 12 + 0.25 * X["a"] + rng.normal(0, 0.2, 130)[districts] + rng.normal(0, 0.3, 800)
    return X, np.exp(log_price).round(-2), districts


def encode_leave_one_out(y, levels):
    sums, counts = (y.groupby(levels).transform(statistic) for statistic in ("sum", "size"))
    return ((sums - y) / (counts - 1)).fillna(y.mean())


@pytest.mark.parametrize("transform", TARGET_TRANSFORMS)
@pytest.mark.parametrize("statistic", ["mean", "median", "max"])
def test_detects_statistic_of_raw_target_under_any_transform(run_check, sales, statistic, transform):
    X, price, districts = sales
    X = X.assign(typical=price.groupby(districts).transform(statistic) / 1e5)
    finding = run_check(LinearRegression(), X, TARGET_TRANSFORMS[transform](price))
    assert (finding.status, finding.columns) == ("found", ("typical",))


@pytest.mark.parametrize("transform", TARGET_TRANSFORMS)
def test_detects_leave_one_out_encoding_of_raw_target_with_its_category(run_check, sales, transform):
    X, price, districts = sales
    X = X.assign(district=districts, typical=encode_leave_one_out(price, districts) / 1e5)
    finding = run_check(LinearRegression(), X, TARGET_TRANSFORMS[transform](price))
    assert (finding.status, finding.columns) == ("found", ("typical",))


def test_detects_leave_one_out_encoding_of_class_in_small_levels(run_check, sales):
    X, price, districts = sales
    y = (price.groupby(districts).transform("mean") + price / 2).rank(pct=True).gt(0.71).astype(int)
    finding = run_check(LogisticRegression(), X.assign(rate=encode_leave_one_out(y, districts)), y)
    assert (finding.status, finding.columns) == ("found", ("rate",))


@pytest.mark.parametrize(("has_category", "transform"), [(False, "raw"), (False, "log"), (True, "rank")])
def test_inconclusive_for_encoding_with_noise(run_check, sales, rng, has_category, transform):
    X, price, districts = sales
    X = X.assign(typical=price.groupby(districts).transform("mean") * rng.normal(1, 0.03, len(X)))
    X = X.assign(district=districts) if has_category else X
    finding = run_check(whyfit.preset("linear", "regression"), X, TARGET_TRANSFORMS[transform](price))
    assert (finding.status, finding.columns) == ("inconclusive", ("typical",))
    assert "`prepare=`" in finding.message and "`allow=`" in finding.message


@pytest.mark.parametrize("statistic", ["mean", "median"])
def test_clear_for_encoding_that_was_fitted_on_training_rows(run_check, sales, statistic):
    X, price, districts = sales
    typical = price[:600].groupby(districts[:600]).agg(statistic).reindex(districts).fillna(price.mean())
    X = X.assign(typical=typical.to_numpy() / 1e5)
    finding = run_check(LinearRegression(), X[:600], price[:600], validation=(X[600:], price[600:]))
    assert (finding.status, finding.columns) == ("clear", ())
    assert "cannot show" in finding.message


def test_encoding_that_duplicates_a_legitimate_column_is_not_clear(run_check, rng):
    levels, effects = rng.integers(25, size=900), rng.normal(size=25)
    y = pd.Series(effects[levels] + rng.normal(size=900))
    X = pd.DataFrame(
        {"effect": effects[levels] + rng.normal(0, 0.01, 900), "mean": y.groupby(levels).transform("mean")}
    )
    finding = run_check(LinearRegression(), X, y)
    assert (finding.status, finding.columns) == (
        "inconclusive",
        ("mean",),
    ) and "`prepare=`" in finding.message


def test_inconclusive_for_predictions_of_model_fitted_on_all_rows(run_check, rng):
    noise, y = rng.normal(size=(300, 60)), rng.normal(size=300)
    X = pd.DataFrame({"a": rng.normal(size=300), "stacked": LinearRegression().fit(noise, y).predict(noise)})
    finding = run_check(Ridge(), X, y)
    assert (finding.status, finding.columns) == ("inconclusive", ("stacked",))


def test_clear_for_median_of_other_rows(run_check, sales):
    X, price, districts = sales
    typical = price[400:].groupby(districts[400:]).median().reindex(districts[:400]).fillna(price.mean())
    finding = run_check(LinearRegression(), X[:400].assign(typical=typical.to_numpy() / 1e5), price[:400])
    assert (finding.status, finding.columns) == ("clear", ())


def test_clear_for_weekly_column_of_balanced_panel(run_check, rng):
    weeks, stores = np.divmod(np.arange(100 * 12), 12)
    X = pd.DataFrame({"temperature": rng.normal(size=100)[weeks], "size": rng.normal(size=12)[stores]})
    finding = run_check(Ridge(), X, X @ [1, 3] + rng.normal(size=len(X)))
    assert (finding.status, finding.columns) == ("clear", ())


@pytest.mark.parametrize(("class_count", "selected_count"), [(3, 60), (12, 40), (2, 450)])
def test_detects_selection_for_any_class_count_and_width(run_check, rng, class_count, selected_count):
    y = np.arange(120) % class_count
    X = SelectKBest(k=selected_count).fit_transform(rng.normal(size=(120, 3_000)), y)
    assert run_check(RidgeClassifier(), X, y, cv=3).status == "found"


def test_detects_selection_on_raw_target_under_ranks(run_check, rng):
    y = pd.Series(rng.lognormal(0, 0.7, 200))
    X = SelectKBest(f_regression, k=50).fit_transform(rng.normal(size=(200, 3_000)), y)
    assert run_check(Ridge(50), X, y.rank()).status == "found"


def test_clear_for_equally_informative_features_of_three_classes(run_check, rng):
    y = np.arange(300) % 3
    X = rng.normal(size=(300, 40)) + 0.2 * np.eye(3)[y][:, np.arange(40) % 3]
    assert run_check(RidgeClassifier(), X, y).status == "clear"


def impute_by_class(rng, class_count):
    """Return features of which one was imputed with each class's mean, and the classes."""
    y = pd.Series(np.arange(900) % class_count)
    dose = (y / class_count + rng.normal(size=900)).mask(rng.random(900) < 0.4)
    return pd.DataFrame(
        {"age": rng.normal(size=900), "dose": dose.fillna(dose.groupby(y).transform("mean"))}
    ), y


def test_detects_imputation_among_many_classes(run_check, rng):
    finding = run_check(DecisionTreeClassifier(random_state=0), *impute_by_class(rng, 15))
    assert (finding.status, finding.columns) == ("found", ("dose",))


def test_plan_undoes_imputation_by_class(rng):
    model, (X, y) = DecisionTreeClassifier(min_samples_leaf=10, random_state=0), impute_by_class(rng, 2)
    result = whyfit.diagnose(model, X, y, scoring="roc_auc", n_jobs=1)
    assert result.found[0].code == "fitted-before-split" and result.plan.score < 0.65
    assert_plan_reproduces_score(result, model=model, X=X, y=y)


def test_plan_runs_prepare_for_each_split(noise_with_categories):
    X, y, zip_codes = noise_with_categories
    model, X = LogisticRegression(), X.assign(zip=zip_codes)

    def prepare(X, y):
        return X.assign(zip=y.groupby(X["zip"]).transform("mean"))

    result = whyfit.diagnose(model, X, y, prepare=prepare, scoring="roc_auc", n_jobs=1)
    assert result.found[0].code == "fitted-before-split" and result.plan.score == pytest.approx(0.5, abs=0.07)
    assert_plan_reproduces_score(result, model=model, X=X, y=y, prepare=prepare)


def test_compare_rejects_prepare_that_resamples(make_linear_data):
    with pytest.raises(whyfit.InputError, match="prepare must keep the rows"):
        whyfit.compare({"ridge": Ridge()}, *make_linear_data(), prepare=lambda X, y: (X[:300], y[:300]))


def encode_zip_code(X, y):
    return X.assign(zip=y.groupby(X["zip"]).transform("mean"))


@pytest.mark.parametrize("key", ["groups", "time"])
def test_later_resplit_reruns_prepare_and_keeps_dropped_columns(noise_with_categories, key):
    X, y, zip_codes = noise_with_categories
    X, model = X.assign(zip=zip_codes, copy=y), LogisticRegression()
    validator = build_cross_validator(model, encode_zip_code(X, y), y, Options(n_jobs=1, scoring="roc_auc"))
    case = Case(RefitSource(validator, model), preparation=Preparation(encode_zip_code, X, y))
    tables = prepare_split_tables(validator, case.preparation)
    case = case.apply_repairs(
        PrepareEachSplit(stack_split_tables(validator, tables, case.preparation)), DropColumns(("copy",))
    )
    labels = np.arange(len(case.dataset)) % len(y) // 3
    strict = case.apply_repairs(Resplit(case.study.redraw_folds(**{key: labels}).design))
    assert strict.metric.score(strict.held_out) == pytest.approx(0.5, abs=0.07)
    assert len(Optimism.from_repair(case, strict).paired[0]) == len(strict.held_out)


def test_compare_with_time_reruns_prepare_and_rejects_lags(noise_with_categories):
    X, y, zip_codes = noise_with_categories
    arguments = {"linear": LogisticRegression()}, X.assign(zip=zip_codes), y
    options = {"time": np.arange(len(y)), "scoring": "roc_auc", "n_jobs": 1}
    result = whyfit.compare(*arguments, prepare=encode_zip_code, **options)
    assert result.entries[0].score.value == pytest.approx(0.5, abs=0.07)
    with pytest.raises(whyfit.InputError, match="'lag' from earlier targets"):
        whyfit.compare(*arguments, prepare=lambda X, y: X.assign(lag=y.shift(fill_value=0)), **options)


def test_inconclusive_for_noisy_encoding_of_standardized_target(run_check, sales, rng):
    X, price, districts = sales
    y = (price - price.mean()) / price.std()
    typical = y.groupby(districts).transform("mean") + rng.normal(0, 0.05, len(y))
    finding = run_check(LinearRegression(), X.assign(typical=typical), y)
    assert (finding.status, finding.columns) == ("inconclusive", ("typical",))


def test_clear_for_zero_mean_feature_with_a_slope_of_one(run_check, rng):
    X = rng.uniform(-1, 1, size=(800, 3))
    noise = rng.normal(size=800)
    assert run_check(LinearRegression(), X, X[:, 0] + noise - noise.mean() + 0.002).status == "clear"
