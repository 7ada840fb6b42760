"""Coverage of the 95% intervals, and the safeguards that maintain it."""

import numpy as np
import pytest
from interval_coverage import simulate_interval_errors, summarize_coverage
from scipy import stats

import whyfit
from whyfit.data.dataset import Dataset
from whyfit.metrics.catalog import METRICS
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import ClusterCodes, estimate_mean
from whyfit.stats.selection import select_out_of_fold
from whyfit.stats.significance import Decision, classify_effect, estimate_required_rows
from whyfit.stats.two_sample_tests import select_holm_rejections

RNG = np.random.default_rng(0)
ROWS = np.arange(400)
VALUES, ONES, ONE_FOLD = RNG.normal(size=400), np.ones(400), np.zeros(400, dtype=int)


def get_width(interval):
    return interval.high - interval.low


@pytest.mark.parametrize(
    ("design", "metrics"),
    [
        (("regression", "folds", True, True), ("rmse", "huber")),
        (("regression", "shuffled", False, False), ("pinball",)),
        (("classification", "repeated", False, False), ("auc", "f1")),
        (("classification", "holdout", True, True), ("ap", "cost")),
    ],
)
def test_intervals_have_nominal_coverage_and_bounded_width(design, metrics):
    """A small version of benchmarks/interval_coverage.py, so each metric's three quantities are pooled."""
    cells = summarize_coverage(
        simulate_interval_errors(*design, run_count=24, seed=1, metric_names=metrics), by=["metric"]
    )
    assert (cells.covered >= 0.88).all() and (cells.width < 1.6).all(), cells


def test_one_fit_on_independent_rows_gives_students_interval():
    actual = estimate_mean(VALUES, ONES, ClusterCodes(ROWS, ROWS, ONE_FOLD))
    assert (actual.low, actual.high) == pytest.approx(
        stats.ttest_1samp(VALUES, 0).confidence_interval(), rel=0.01
    )


def test_row_tested_ten_times_counts_once():
    rows, folds = np.tile(ROWS, 10), np.repeat(np.arange(10), 400)
    single = estimate_mean(VALUES, ONES, ClusterCodes(ROWS, ROWS, ONE_FOLD))
    ratio = get_width(estimate_mean(VALUES[rows], ONES[rows], ClusterCodes(rows, rows, folds))) / get_width(
        single
    )
    assert 1.05 < ratio < 1.2  # overlapping training sets inflate the variance slightly


def test_few_groups_give_the_t_interval_of_their_means():
    groups = ROWS // 100
    values = VALUES + 3 * groups
    expected = stats.ttest_1samp(values.reshape(4, 100).mean(axis=1), 0).confidence_interval()
    actual = estimate_mean(values, ONES, ClusterCodes(ROWS, groups, ONE_FOLD))
    assert (actual.low, actual.high) == pytest.approx(expected)


def test_duplicates_within_a_group_do_not_narrow_the_interval():
    single = whyfit.diagnose_predictions(VALUES, VALUES / 2).validation
    duplicated = whyfit.diagnose_predictions(
        VALUES.repeat(5), VALUES.repeat(5) / 2, groups=ROWS.repeat(5)
    ).validation
    assert get_width(duplicated) == pytest.approx(get_width(single), rel=0.02)


def test_equal_group_means_do_not_narrow_the_interval():
    groups = ROWS // 100
    values = VALUES - VALUES.reshape(4, 100).mean(axis=1)[groups]
    assert get_width(estimate_mean(values, ONES, ClusterCodes(ROWS, groups, ONE_FOLD))) > 0.19


def test_variance_between_folds_widens_the_interval():
    assert get_width(estimate_mean(VALUES + ROWS % 5, ONES, ClusterCodes(ROWS, ROWS, ROWS % 5))) > 2.5


def test_identical_labels_keep_an_error_floor_of_one_row():
    dataset = Dataset(ROWS[:, None], (VALUES > 1).astype(int), np.arange(2))
    predictions = Predictions.from_rows(dataset, ROWS, ModelOutput(dataset.y))
    assert compute_paired_gain(predictions, predictions, METRICS["accuracy"]).high == pytest.approx(
        1.97 / 400, rel=0.01
    )


def test_outlier_row_neither_hides_nor_creates_a_significant_gain():
    dataset = Dataset(ROWS[:, None], np.zeros(400))

    def make_predictions(values):
        return Predictions.from_rows(dataset, ROWS, ModelOutput(values))

    outlier = np.where(ROWS == 0, 1e4, 0)
    assert (
        compute_paired_gain(
            make_predictions(2 * VALUES + outlier), make_predictions(VALUES), METRICS["mse"]
        ).low
        > 0
    )
    assert (
        compute_paired_gain(
            make_predictions(VALUES[::-1] + outlier), make_predictions(VALUES), METRICS["mse"]
        ).low
        < 0
    )


@pytest.mark.parametrize(
    ("effect", "decision"),
    [
        ((2, 1, 3), Decision.DETECTED),
        ((2, -1, 5), Decision.UNDECIDED),
        ((0.5, 0.1, 1.5), Decision.UNDECIDED),
        ((0.5, 0.2, 0.8), Decision.RULED_OUT),
        ((0, -2, 2), Decision.UNDECIDED),
        ((np.nan,) * 3, Decision.UNDECIDED),
    ],
)
def test_decision_needs_evidence(effect, decision):
    assert classify_effect(Estimate(*effect), min_effect_size=1) == decision


def test_required_rows_shrink_the_interval_enough():
    assert estimate_required_rows(Estimate(2, -2, 6), min_effect_size=1, row_count=100) == 800


def test_out_of_fold_selection_among_equal_candidates_has_no_gain():
    losses = np.random.default_rng(1).normal(size=(200, 400))
    selected_loss = losses[select_out_of_fold(losses, ROWS % 5), ROWS].mean()
    assert abs(selected_loss) < 0.1 < -losses.mean(axis=1).min()


def test_holm_corrects_for_the_number_of_tests():
    assert select_holm_rejections({"a": 0.001, "b": 0.02, "c": 0.03, "d": 0.5}, 0.05) == ["a"]


def test_variance_between_fits_widens_the_interval_under_repeated_folds():
    """Each of 20 fits has its own offset, which its 80 predictions share."""
    rng, rows, folds = np.random.default_rng(1), np.tile(ROWS, 4), np.arange(1_600) // 80
    dataset, covered = Dataset(ROWS[:, None], np.zeros(400)), []
    for _ in range(600):
        shuffled_rows = rng.permuted(rows.reshape(4, 400), axis=1).ravel()
        losses = 10 + rng.normal(size=400)[shuffled_rows] + rng.normal(0, 0.25, 20)[folds]
        weights = np.ones(1_600)
        predictions = Predictions(dataset, shuffled_rows, ModelOutput(losses), weights, shuffled_rows, folds)
        interval = METRICS["mae"].estimate_score(predictions)
        covered.append(interval.low < 10 < interval.high)
    assert 0.94 < np.mean(covered) < 0.99
