"""The requested metric, splitter, weights and groups determine the statuses and their intervals."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, QuantileRegressor, Ridge
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, LeaveOneOut, StratifiedKFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyfit

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 4)), columns=list("abcd"))
Y = X @ np.linspace(1, 2, 4) + RNG.normal(size=300)
Y_IMBALANCED = (Y + 2 * RNG.normal(size=300) > 4.5).to_numpy()
FOLDS = KFold(5, shuffle=True, random_state=0)


def diagnose(*arguments, **options):
    return whyfit.diagnose(*arguments, **{"n_jobs": 1, **options})


def get_found_codes(result):
    return [finding.code for finding in result.found]


def get_status(result, code):
    return next(finding.status for finding in result.findings if finding.code == code)


def diagnose_file(command, path, *arguments):
    """Return the JSON result of `whyfit diagnose` on `path`, and the status of each finding by code."""
    exit_code, stdout, stderr = command("diagnose", path, *arguments, "--n-jobs", "1", "--json", "-")
    assert exit_code == 0, stderr
    saved = json.loads(stdout)
    return saved, {finding["code"]: finding["status"] for finding in saved["findings"]}


@pytest.mark.parametrize(
    ("quantile", "scoring"),
    [
        (0.9, make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)),
        (0.5, "neg_mean_absolute_percentage_error"),
        (0.5, make_scorer(metrics.mean_absolute_error)),
    ],
)
def test_quantile_model_is_evaluated_in_the_requested_loss(quantile, scoring):
    result = diagnose(QuantileRegressor(quantile=quantile, alpha=0), X, Y + 20, scoring=scoring)
    assert not result.found and not result.higher_is_better and result.fixes[0].share < 0.05
    assert 0 < result.validation.value < result.baseline


def test_class_weights_that_match_the_cost_have_no_finding():
    def compute_cost(y_true, y_pred):
        return np.mean(5 * (y_true > y_pred) + (y_true < y_pred))

    rng = np.random.default_rng(0)
    table = rng.normal(size=(2_000, 3))
    y = (table[:, 0] + rng.logistic(size=2_000) > 1.2).astype(int)
    model = LogisticRegression(class_weight={0: 1, 1: 5})
    result = diagnose(model, table, y, scoring=make_scorer(compute_cost, greater_is_better=False))
    assert not result.found and all(fix.status != "confirmed" for fix in result.fixes)


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision", "recall"])
@pytest.mark.parametrize("model", [DecisionTreeClassifier(), LogisticRegression(C=1e-3)])
def test_statuses_agree_with_their_intervals(model, scoring):
    result = diagnose(model, X, Y_IMBALANCED, scoring=scoring)
    for fix in result.fixes:
        assert (fix.status in ("confirmed", "promising")) == (fix.gain.low > 0)
        assert (fix.status == "worse") == (fix.gain.high < 0)
    assert all(finding.effect.low > 0 for finding in result.found if finding.effect)
    assert "in Brier score" not in str(result)


@pytest.mark.parametrize("scoring", ["f1", "precision", "recall", "average_precision"])
@pytest.mark.parametrize("labels", [(1, 0), ("fraud", "ok"), (1, 2)])
def test_positive_class_is_one_or_else_the_rarer(labels, scoring):
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(X, Y_IMBALANCED))
    expected = cross_val_score(LogisticRegression(), X, Y_IMBALANCED, cv=folds, scoring=scoring).mean()
    result = whyfit.compare(
        {"m": LogisticRegression()}, X, np.where(Y_IMBALANCED, *labels), cv=folds, scoring=scoring
    )
    assert result.entries[0].score.value == pytest.approx(expected, abs=1e-3)
    assert f"positive class `{labels[0]}`" in " ".join(str(result).split())


def test_few_periods_give_neither_no_signal_nor_narrow_intervals():
    assert get_status(diagnose(Ridge(), X, Y, time=np.repeat([1, 2, 3, 4], 75)), "no-signal") == "clear"
    result = diagnose(Ridge(), X, Y, time=np.repeat([2022, 2023], 150))
    assert result.validation.high - result.validation.low > 0.15 and "1 period" in " ".join(result.notes)
    assert all(fix.status != "confirmed" for fix in result.fixes)


def test_folds_too_small_for_the_metric_are_pooled():
    table, y = X[:60], Y[:60]
    y_pred = cross_val_predict(Ridge(), table, y, cv=LeaveOneOut())
    result = diagnose(Ridge(), table, y, cv=LeaveOneOut())
    assert result.validation.value == pytest.approx(metrics.root_mean_squared_error(y, y_pred))
    y_pred = cross_val_predict(LogisticRegression(), table, y > 0, cv=LeaveOneOut())
    result = diagnose(LogisticRegression(), table, y > 0, cv=LeaveOneOut(), scoring="f1")
    assert result.validation.value == pytest.approx(metrics.f1_score(y > 0, y_pred))


def test_singleton_class_raises_input_error():
    with pytest.raises(whyfit.InputError, match="only 1 row"):
        diagnose(LogisticRegression(), X, np.r_[2, Y[1:] > 0], scoring="roc_auc")
    with pytest.raises(whyfit.InputError, match="only 1 row"):
        diagnose(LogisticRegression(), X, Y.max() == Y)


def test_comparison_corrects_for_selecting_the_best():
    trees = {str(seed): DecisionTreeRegressor(max_features=2, random_state=seed) for seed in range(12)}
    false_positive_count = 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        table = rng.normal(size=(300, 4))
        result = whyfit.compare(trees, table, table.sum(axis=1) + rng.normal(size=300), n_jobs=1)
        false_positive_count += any(
            entry.difference.high < 0 for entry in result.entries if entry.name in trees
        )
    assert false_positive_count <= 2


def test_interval_of_a_large_rmse_difference_is_narrow_and_symmetric():
    result = whyfit.compare({"ridge": Ridge()}, X, Y)
    difference, baseline_score = result.entries[1].difference, result.entries[1].score
    assert difference.high - difference.low < 1.5 * (baseline_score.high - baseline_score.low)
    assert difference.value - difference.low == pytest.approx(difference.high - difference.value, rel=0.1)


@pytest.mark.parametrize("weight", [0, 1e-6])
def test_rows_of_negligible_weight_are_dropped(weight):
    is_corrupt = (X.a > 0.8).to_numpy()
    result = diagnose(Ridge(), X, np.where(is_corrupt, 30, Y), sample_weight=np.where(is_corrupt, weight, 1))
    assert not result.found and result.validation.value == pytest.approx(1.0, abs=0.12)
    assert not is_corrupt[[issue.row for issue in result.review]].any()


def test_validation_file_weights_are_applied(command, tmp_path):
    is_corrupt = np.arange(300) % 10 == 0
    table = X.assign(y=np.where(is_corrupt, 50, Y), w=1 - is_corrupt)
    table[:200].to_csv(tmp_path / "t.csv", index=False)
    table[200:].to_csv(tmp_path / "v.csv", index=False)
    options = ("--target", "y", "--model", "linear", "--weights", "w", "--validation", tmp_path / "v.csv")
    saved, statuses = diagnose_file(command, tmp_path / "t.csv", *options)
    assert saved["validation"]["value"] < 1.2 and "found" not in statuses.values()


@pytest.mark.parametrize("has_validation_groups", [True, False])
def test_new_groups_from_the_same_distribution_are_not_a_shift(has_validation_groups):
    false_positive_count = 0
    for seed in range(10):
        rng, groups = np.random.default_rng(seed), np.repeat(np.arange(40), 15)
        table = rng.normal(size=(40, 3))[groups] + rng.normal(size=(600, 3))
        y = table.sum(axis=1) + 1.5 * rng.normal(size=40)[groups] + rng.normal(size=600)
        validation = (table[450:], y[450:], *([{"groups": groups[450:]}] if has_validation_groups else []))
        result = diagnose(Ridge(), table[:450], y[:450], groups=groups[:450], validation=validation)
        false_positive_count += any(
            code.endswith(("shift", "drift", "mismatch")) for code in get_found_codes(result)
        )
    assert false_positive_count == 0


def test_one_missing_date_does_not_mask_a_time_leak():
    rng = np.random.default_rng(0)
    day = pd.Series(pd.date_range("2020", periods=300)).mask(X.index == 7)
    y = X.a + np.cumsum(rng.normal(size=300))
    model = make_pipeline(whyfit.TableEncoder(for_trees=True), RandomForestRegressor(15))
    assert get_found_codes(diagnose(model, X.assign(day=day), y))[0] == "time-leak"


def test_weak_subgroup_is_found_beyond_the_hundredth_column():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1_500, 130))).add_prefix("c")
    y = table.c0 + 4 * (table.c125 > 1.28) + rng.normal(size=1_500)
    model = make_pipeline(make_column_transformer(("passthrough", ["c0"])), Ridge())
    assert ("c125",) in [finding.columns for finding in diagnose(model, table, y).found]


def test_category_with_fifty_levels_is_not_a_group_leak():
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["state"]), remainder="passthrough"),
        Ridge(),
    )
    for row_count in (300, 2_000):
        rng = np.random.default_rng(row_count)
        table, state = (
            pd.DataFrame(rng.normal(size=(row_count, 3)), columns=list("abc")),
            rng.integers(50, size=row_count),
        )
        y = table.sum(axis=1) + rng.normal(size=50)[state] + rng.normal(size=row_count)
        assert not get_found_codes(diagnose(model, table.assign(state=[f"s{code}" for code in state]), y))


@pytest.mark.parametrize(("model", "scale"), [(SVR(), 1e-3), (Ridge(1e5), 1)])
def test_headline_names_the_fix_of_its_finding(model, scale):
    result = diagnose(model, X, Y * scale)
    assert get_found_codes(result)[0] == "over-regularized"
    assert result.headline.split("`")[1].startswith(("epsilon=", "alpha="))


def test_fail_on_exits_with_3_for_a_skipped_check(command, tmp_path):
    X.assign(y=Y, leaky=Y).to_csv(tmp_path / "t.csv", index=False)
    arguments = ("diagnose", tmp_path / "t.csv", "--target", "y", "--model", "linear")
    assert command(*arguments, "--fail-on", "target-leak", "--budget", "1e-6")[0] == 3
    assert command(*arguments, "--fail-on", "label-shift")[0] == 3


def test_fast_path_matches_the_solver_on_ill_conditioned_data():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(600, 3))
    y = table @ [0.5, 0, 1] + rng.logistic(size=600) > 0
    table[:, 2] *= 1e-4
    model = LogisticRegression(C=1e6)
    expected = -cross_val_score(model, table, y, cv=FOLDS, scoring="neg_brier_score").mean()
    curve = whyfit.validation_curve(model, table, y, "C", [1e6], cv=FOLDS)
    assert curve.to_frame().validation[0] == pytest.approx(expected, abs=1e-3)


def test_unseeded_splitter_is_reproducible():
    first, second = (diagnose(Ridge(), X, Y, cv=KFold(5, shuffle=True)).validation for _ in range(2))
    assert first == second


@pytest.mark.parametrize(
    "scorer",
    [
        lambda model, table, y: -np.abs(model.predict(table.assign(a=0)) - y).mean(),
        lambda model, table, y: metrics.r2_score(y[table.b > 0], model.predict(table[table.b > 0])),
        lambda model, table, y: model.score(table, y) - 0.01 * np.abs(model.coef_).sum(),
    ],
)
def test_scorer_that_needs_the_model_matches_scikit_learn(scorer):
    result = diagnose(LinearRegression(), X, Y, cv=FOLDS, scoring=scorer)
    expected = cross_val_score(LinearRegression(), X, Y, cv=FOLDS, scoring=scorer).mean()
    assert result.validation.value == pytest.approx(expected)
    assert result.validation.low < expected < result.validation.high


def test_signal_is_detected_with_three_groups(command, shared):
    options = ("--target", "rings", "--groups", "sex", "--model", "linear")
    assert diagnose_file(command, shared / "tables" / "abalone.csv", *options)[1]["no-signal"] == "clear"


def test_stricter_split_with_a_better_score_is_not_a_finding(command, shared):
    options = ("--target", "diagnosis", "--model", "linear")
    assert (
        "found" not in diagnose_file(command, shared / "tables" / "breast_cancer.csv", *options)[1].values()
    )


def test_repeated_measurements_are_not_duplicates_and_noise_is_below_the_error(command, shared):
    options = ("--target", "weight", "--model", "forest", "--groups", "chick")
    saved, statuses = diagnose_file(command, shared / "tables" / "chickweight.csv", *options)
    assert statuses["duplicates"] == "clear"
    noise = saved["outlook"]["noise"]
    assert noise["estimate"] is None or noise["estimate"]["value"] ** 0.5 <= saved["validation"]["value"]


def test_recalibration_helps_on_sorted_rows(shared):
    table = pd.read_csv(shared / "tables" / "titanic3.csv", na_values="?")  # sorted by `pclass`
    model = make_pipeline(whyfit.TableEncoder(for_trees=True), RandomForestClassifier(10, random_state=0))
    result = diagnose(model, table[["pclass", "sex", "age", "fare"]], table.survived, scoring="log_loss")
    assert next(fix for fix in result.fixes if fix.name == "recalibrated").gain.value > 0


def test_validation_rows_without_groups_get_intervals_as_wide_as_with_them():
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(60), 15)
    table = rng.normal(size=(900, 2))
    y = table.sum(axis=1) + 3 * rng.normal(size=60)[groups] + rng.normal(size=900)
    without_groups, with_groups = (
        whyfit.compare(
            {"ridge": Ridge()},
            table[:600],
            y[:600],
            groups=groups[:600],
            validation=(table[600:], y[600:], columns),
            n_jobs=1,
        )
        .entries[0]
        .score
        for columns in ({}, {"groups": groups[600:]})
    )
    assert without_groups.high == pytest.approx(with_groups.high)
