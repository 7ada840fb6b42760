import numpy as np
import pandas as pd
import pytest

import whyfit
from whyfit.evaluation.options import Options
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.stats.stratified_sampling import add_small_strata, assign_loss_strata


def test_rare_stratum_is_kept_with_its_true_frequency():
    strata = (np.arange(100_000) % 1_000 == 1).astype(int)
    indices, weights = add_small_strata(np.arange(0, 100_000, 10), strata)
    assert strata[indices].sum() == 100
    assert np.average(strata[indices], weights=weights) == pytest.approx(0.001, rel=0.01)


def test_sample_of_normal_errors_is_unchanged():
    sample, losses = np.arange(0, 100_000, 10), np.random.default_rng(0).normal(size=100_000) ** 2
    indices, weights = add_small_strata(sample, assign_loss_strata(losses))
    assert np.array_equal(indices, sample) and (weights == 1).all()


def test_sample_of_stored_predictions_has_the_score_of_the_table():
    y = np.random.default_rng(0).normal(size=100_000)
    y[[5, 50_001, 70_003]] = 900
    table = PredictionTable.from_arrays(y, np.zeros_like(y), None, Options())
    sample = table.draw_weighted_sample(5_000)
    source = table.build_source(*sample)
    assert source.metric.score(source.held_out) == pytest.approx(np.sqrt(np.mean(y**2)), rel=0.01)
    assert not table.can_sample_hide_fault(sample)
    assert table.can_sample_hide_fault(table.draw_unweighted_sample(5_000))


@pytest.mark.parametrize("missed_fraction", [0, 0.4])
def test_diff_sees_a_rare_class(missed_fraction):
    rng = np.random.default_rng(0)
    y, is_later = rng.random(300_000) < 0.001, np.arange(300_000) >= 150_000
    x = rng.normal(size=len(y)) + 6 * y * ~(is_later & (rng.random(len(y)) < missed_fraction))
    table = pd.DataFrame({"x": x, "y": y, "score": 1 / (1 + 999 * np.exp(18 - 6 * x))})
    result = whyfit.diff(table[~is_later], table[is_later], target="y", prediction="score")
    assert bool(result.found) == bool(missed_fraction)
