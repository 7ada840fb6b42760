import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import whyfit
from whyfit.evaluation.cross_validator import build_cross_validator
from whyfit.evaluation.options import Options


def test_copies_are_grouped_although_targets_are_missing():
    X = np.tile(np.random.default_rng(0).normal(size=(60, 3)), (2, 1))
    y = np.where(np.arange(120) < 5, np.nan, X[:, 0])
    groups = build_cross_validator(Ridge(), X, y, Options(groups="copies", n_jobs=1)).design.groups
    assert np.array_equal(groups[:55], groups[60:]) and len(np.unique(groups)) == 60


def test_label_groups_merges_keys_and_ignores_missing_values():
    X = pd.DataFrame({"id": ["a", "a", "b", None, None, "c"]})
    assert whyfit.label_groups(X, np.zeros(6), "id", [0, 1, 1, 2, 3, 4]).tolist() == [0, 0, 0, 1, 2, 3]


def test_each_validation_row_is_tested_once_without_its_group():
    groups = np.random.default_rng(0).integers(30, size=300)
    pairs = whyfit.split_validation_by_group(groups, 100)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(200, 300))
    assert all(train.max() < 200 and not set(groups[train]) & set(groups[test]) for train, test in pairs)
