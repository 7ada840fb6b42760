from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge

from whyfit.checks.case import Case
from whyfit.checks.data_quality import bad_labels
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.evaluation.sources import RefitSource
from whyfit.stats.significance import Decision


@pytest.fixture
def mistyped_targets(make_linear_data):
    X, y = make_linear_data()
    return X, (y + 20) * np.where(X.index.isin([5, 77, 300]), 100, 1)


def test_detects_outlying_targets_and_lists_their_rows(run_check, mistyped_targets):
    finding = run_check(Ridge(), *mistyped_targets)
    assert finding.status == "found"
    assert set(finding.text.review_reasons) == {5, 77, 300}
    assert finding.result.repaired.metric.score(finding.result.repaired.held_out) == pytest.approx(1, abs=0.1)


def test_redrawn_folds_exclude_dropped_rows(run_check, mistyped_targets):
    redrawn = run_check(Ridge(), *mistyped_targets).result.repaired.study.redraw_folds()
    assert not any(np.isin([5, 77, 300], np.r_[split.train, split.test]).any() for split in redrawn.splits)


def test_detects_targets_offset_by_one_row(run_check, make_linear_data):
    X, y = make_linear_data()
    y[400:] = np.roll(y[400:], 1)
    finding = run_check(Ridge(), X, y)
    assert finding.status == "found" and finding.result.evidence.fault.offset == 1
    assert "1 place above" in finding.advice


def test_clear_for_outliers_that_a_feature_predicts(run_check, make_linear_data):
    X, y = make_linear_data()
    assert run_check(Ridge(), X, y.mask(X["d"] > 1.9, -90)).status == "clear"


def test_clear_for_independent_linear_data(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data()).status == "clear"


def test_skipped_for_too_few_rows(run_check, make_linear_data):
    assert run_check(Ridge(), *make_linear_data(30)).status == "skipped"


def test_clear_for_outliers_that_the_last_of_many_columns_predicts(run_check, rng):
    X = rng.normal(size=(600, 120))
    y = np.where(X[:, -1] > 1.9, -90, X[:, 0] + rng.normal(size=600))
    assert run_check(Ridge(), X, y).status == "clear"


def test_detects_misaligned_training_rows_with_validation_rows(run_check, make_linear_data):
    X, y = make_linear_data()
    y[200:450] = np.roll(y[200:450], 1)
    finding = run_check(Ridge(), X, y, validation=make_linear_data(200))
    assert finding.status == "found" and finding.result.evidence.fault.offset == 1


def test_detects_offset_targets_with_time_column(run_check, make_linear_data):
    X, y = make_linear_data()
    y[450:] = np.roll(y[450:], 1)
    assert run_check(Ridge(), X, y, time=np.arange(len(y))).status == "found"


def test_detects_misaligned_targets_of_rare_class(run_check, make_linear_data):
    X, y = make_linear_data(15_000, noise=0.5)
    is_rare = (y > y.quantile(0.998)).to_numpy().copy()
    is_rare[10_000:] = np.roll(is_rare[10_000:], 1)
    assert run_check(LogisticRegression(), X, is_rare, scoring="roc_auc").status == "found"


def test_detects_outlying_targets_outside_the_subsample(make_linear_data):
    X, y = make_linear_data(5_000)
    model = Ridge()
    validator = build_cross_validator(model, X, y, Options(n_jobs=1)).subsample_splits(300, 100)
    used_rows = np.concatenate([np.r_[split.train, split.test] for split in validator.splits])
    outlier_rows = np.setdiff1d(np.arange(len(y)), used_rows)[:3]
    dataset = replace(validator.problem, y=y.mask(y.index.isin(outlier_rows), 2_000).to_numpy())
    result = bad_labels.CHECK.run(Case(RefitSource(replace(validator, problem=dataset), model)))
    assert result.decision == Decision.DETECTED and set(result.evidence.fault.rows) == set(outlier_rows)


def test_detects_offset_that_an_overfitted_model_cannot_show(run_check, rng):
    X = rng.normal(size=(400, 420))
    y = X[:, -2] + X[:, -1] + 0.7 * rng.normal(size=400)
    assert run_check(Ridge(1e-3), X, y).status == "clear"
    y[200:340] = np.roll(y[200:340], 1)
    finding = run_check(Ridge(1e-3), X, y)
    fault = finding.result.evidence.fault
    assert finding.status == "found" and "linear model of the most predictive columns" in finding.message
    assert fault.offset == 1 and (fault.first_row, fault.last_row) == pytest.approx((200, 340), abs=20)


def make_rare_class(make_linear_data, row_count, positive_count, noise):
    X, y = make_linear_data(row_count, noise)
    return X, (y.rank(ascending=False) <= positive_count).to_numpy().copy()


def test_offset_proves_misalignment_of_few_positives(run_check, make_linear_data):
    X, y = make_rare_class(make_linear_data, 10_000, 24, noise=2)
    y[4_000:8_000] = np.roll(y[4_000:8_000], -2)
    finding = run_check(LogisticRegression(), X, y)
    assert finding.status == "found" and finding.result.evidence.fault.offset == -2


def test_inconclusive_for_shuffled_range_with_few_positives(run_check, make_linear_data, rng):
    X, y = make_rare_class(make_linear_data, 1_000, 16, noise=2)
    assert run_check(LogisticRegression(), X, y).status == "clear"
    y[300:700] = rng.permutation(y[300:700])
    finding = run_check(LogisticRegression(), X, y)
    assert finding.status == "inconclusive" and "16 rows of the rarer class" in finding.message


def test_clear_for_rows_sorted_by_the_score_behind_the_class(run_check, make_linear_data):
    X, score = make_linear_data(4_000, noise=3.5)
    order = np.argsort(score.to_numpy())
    assert run_check(LogisticRegression(), X.iloc[order], score.iloc[order] > 0).status == "clear"


def test_offset_is_measured_on_all_rows_of_a_subsampled_table(make_linear_data):
    X, y = make_rare_class(make_linear_data, 30_000, 60, noise=2)
    y[12_000:24_000] = np.roll(y[12_000:24_000], 1)
    model = LogisticRegression()
    validator = build_cross_validator(model, X, y, Options(n_jobs=1)).subsample_splits(3_000, 1_500)
    result = bad_labels.CHECK.run(Case(RefitSource(validator, model)))
    assert result.decision == Decision.DETECTED and result.evidence.fault.offset == 1
