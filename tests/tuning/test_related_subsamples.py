import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsRegressor

from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options
from whyfit.tuning import sample_sizes


def compute_score(validator, model):
    return validator.metric.score(validator.evaluate(model).held_out)


@pytest.mark.parametrize("relation", ["id", "exact copies", "near copies"])
def test_subsample_is_as_optimistic_as_the_full_split(monkeypatch, relation):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.repeat(np.arange(8_000), 2))
    X, y = pd.DataFrame(rng.normal(size=(8_000, 4))[source]), rng.normal(size=8_000)[source]
    if relation == "id":
        X, y = (
            pd.DataFrame({"id": source, "dose": 0.01 * rng.normal(size=16_000)}),
            y + 0.2 * rng.normal(size=16_000),
        )
    elif relation == "near copies":
        X += 0.001 * rng.normal(size=X.shape)
    monkeypatch.setitem(sample_sizes._MAX_SCORING_ROWS_BY_KIND, "neighbours", 3_000)
    model = KNeighborsRegressor(1)
    full = build_cross_validator(model, X, y, Options(n_jobs=1))
    subsample = sample_sizes.subsample_for_scoring(full, model)
    assert subsample.max_train_size < full.max_train_size / 2
    assert compute_score(subsample, model) == pytest.approx(compute_score(full, model), rel=0.1)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_subsample_keeps_class_proportions_and_whole_groups(is_grouped):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(20_000), 3)
    y = (rng.permutation(20_000) < 40).astype(int)[groups]
    options = Options(n_jobs=1, groups=groups if is_grouped else None)
    full = build_cross_validator(LogisticRegression(), rng.normal(size=(60_000, 1)), y, options)
    for split in full.subsample_splits(6_000, 1_500).splits:
        assert 6 <= y[split.train].sum() <= 18 and 1 <= y[split.test].sum() <= 9
        assert is_grouped or y[split.test].sum() == 3
        assert not is_grouped or set(np.bincount(groups[np.r_[split.train, split.test]])) == {0, 3}
