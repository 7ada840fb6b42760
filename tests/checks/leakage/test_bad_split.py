import numpy as np
import pandas as pd
import pytest
from imblearn import over_sampling
from plan_execution import assert_plan_reproduces_score
from sklearn.compose import ColumnTransformer
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import whyfit
from whyfit import InputError
from whyfit.checks.case import Case
from whyfit.checks.leakage.bad_split import CHECK
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.estimate import format_number
from whyfit.stats.significance import Decision


def sort_by_column_a(X, y):
    order = X["a"].argsort()
    return X.iloc[order].reset_index(drop=True), y.iloc[order].reset_index(drop=True)


def test_detects_sorted_rows_in_unshuffled_folds(run_check, make_linear_data):
    X, y = make_linear_data(noise=0.3)
    finding = run_check(
        DecisionTreeRegressor(random_state=0), *sort_by_column_a(X, y + 5 * X["a"]), cv=KFold(5)
    )
    assert (finding.status, finding.columns) == ("found", ("a",))


@pytest.mark.parametrize("shuffle", [False, True])
def test_subsampled_test_sets_do_not_hide_sorted_rows(make_linear_data, shuffle):
    X, y = make_linear_data(4_000, noise=0.3)
    model, options = DecisionTreeRegressor(random_state=0), Options(n_jobs=1, cv=KFold(5, shuffle=shuffle))
    validator = build_cross_validator(model, *sort_by_column_a(X, y + 5 * X["a"]), options)
    result = CHECK.run(Case(RefitSource(validator.subsample_splits(1_000, 200), model)))
    assert result.decision == (Decision.RULED_OUT if shuffle else Decision.DETECTED)


def test_notes_unshuffled_score_for_integer_cv(run_check, make_linear_data):
    X, y = make_linear_data(noise=0.3)
    finding = run_check(DecisionTreeRegressor(random_state=0), *sort_by_column_a(X, y + 5 * X["a"]), cv=5)
    assert finding.status == "clear" and "as scikit-learn makes cv=5" in finding.text.notes[0]


def test_detects_unrepresentative_small_holdout(run_check, make_linear_data):
    finding = run_check(Ridge(), *make_linear_data(), validation=make_linear_data(20, noise=0.5))
    assert finding.status == "found" and "luck of 20 rows" in finding.headline


@pytest.mark.parametrize("sampler", ["SMOTE", "RandomOverSampler"])
def test_small_holdout_is_not_compared_with_folds_of_oversampled_rows(run_check, rng, sampler):
    X = rng.normal(size=(300, 3))
    y = X @ [2, 1, 0.5] + 2 * rng.normal(size=300) > 3
    training = getattr(over_sampling, sampler)(random_state=0).fit_resample(X[:220], y[:220])
    finding = run_check(KNeighborsClassifier(3), *training, validation=(X[220:], y[220:]))
    assert finding.status == "inconclusive" and "synthetic rows would cross" in finding.message


def test_small_holdout_of_new_groups_is_not_compared_with_shuffled_folds(run_check, rng):
    group = np.repeat(np.arange(60), 8)
    X = pd.DataFrame({"patient": group, "dose": rng.normal(size=480)})
    y = X["dose"] + rng.normal(size=60)[group] + 0.5 * rng.normal(size=480)
    is_test = group % 10 == 0
    finding = run_check(KNeighborsRegressor(3), X[~is_test], y[~is_test], validation=(X[is_test], y[is_test]))
    assert finding.status == "inconclusive" and "related rows would cross" in finding.message


def test_clear_for_unsorted_rows(run_check, make_linear_data):
    assert run_check(DecisionTreeRegressor(), *make_linear_data(), cv=KFold(5)).status == "clear"


def test_clear_for_small_holdout_at_end_of_time_series(run_check, rng):
    random_walks = rng.normal(size=(150, 3)).cumsum(axis=0)
    X, y = random_walks[:, :2], random_walks[:, 2]
    assert (
        run_check(DecisionTreeRegressor(), X[:125], y[:125], validation=(X[125:], y[125:])).status == "clear"
    )


def test_class_only_in_holdout_raises_input_error(run_check, make_linear_data):
    X, y = make_linear_data()[0], np.arange(600) >= 500
    with pytest.raises(InputError, match="sorted when they were split"):
        run_check(LogisticRegression(), X[:480], y[:480], validation=(X[480:], y[480:]))


def test_skipped_without_refits(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(), refits=False).status == "skipped"


def make_batched_data(rng, batch_count=30, batch_size=10):
    centers = np.repeat(rng.normal(size=(batch_count, 4)), batch_size, axis=0)
    return centers[:, :3] + rng.normal(0, 0.05, (len(centers), 3)), centers[:, 3] + rng.normal(
        0, 0.2, len(centers)
    )


def test_batched_rows_in_unshuffled_folds_get_both_scores(run_check, rng):
    X, y = make_batched_data(rng)
    finding = run_check(KNeighborsRegressor(), X, y, cv=KFold(5), scoring="r2")
    assert finding.status == "inconclusive" and "new batches" in finding.message
    for cv in (KFold(5), KFold(5, shuffle=True, random_state=0)):
        assert format_number(cross_val_score(KNeighborsRegressor(), X, y, cv=cv).mean()) in finding.message


def test_notes_unshuffled_score_of_batched_rows_only_for_explicit_cv(run_check, rng):
    X, y = make_batched_data(rng)
    assert "in batches" in run_check(KNeighborsRegressor(), X, y, cv=5).text.notes[0]
    assert not run_check(KNeighborsRegressor(), X, y).text.notes


def test_detects_sort_column_in_wide_float16_table(run_check, rng):
    X = pd.DataFrame(rng.normal(size=(200, 250))).add_prefix("x").assign(last=np.sort(rng.normal(size=200)))
    X["first_row_only"] = np.arange(200) == 0
    model = make_pipeline(ColumnTransformer([("keep", "passthrough", ["last"])]), DecisionTreeRegressor())
    finding = run_check(model, X.astype("float16"), 3 * X["last"] + rng.normal(0, 0.3, 200), cv=KFold(5))
    assert (finding.status, finding.columns) == ("found", ("last",))


def test_end_of_class_sorted_table_is_no_preprocessing_mismatch():
    X, y = load_iris(return_X_y=True)
    model = LogisticRegression(max_iter=300)
    result = whyfit.diagnose(model, X[:120], y[:120], validation=(X[120:], y[120:]), n_jobs=1)
    assert result.found[0].code == "bad-split"
    assert "preprocessing-mismatch" not in [finding.code for finding in result.found]


@pytest.mark.parametrize(("unit", "expected"), [(1, "bad-split"), (100, "preprocessing-mismatch")])
def test_holdout_of_the_last_site_is_a_mismatch_only_with_another_unit(make_linear_data, unit, expected):
    X, y = make_linear_data(400)
    X, y = X.assign(site=np.repeat(np.arange(5), 80)), y + np.repeat([0, 3, -2, 4, -3], 80)
    validation = X[320:].assign(a=X["a"][320:] * unit), y[320:]
    arguments = {"model": Ridge(), "X": X[:320], "y": y[:320], "validation": validation}
    result = whyfit.diagnose(**arguments, n_jobs=1)
    assert result.found[0].code == expected
    if expected == "bad-split":
        assert_plan_reproduces_score(result, **arguments)
