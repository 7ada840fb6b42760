"""Groups and splits that keep related rows on one side. The checks use them, and so does a plan's code."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator

from whyfit.arrays import IndexArray
from whyfit.data.containers import make_indexable, to_pandas_frame
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.data.id_columns import label_by_value
from whyfit.data.implied_groups import merge_labelings
from whyfit.data.input_validation import build_dataset, to_aligned_series
from whyfit.data.oversampling import find_synthetic_rows
from whyfit.data.splits import DEFAULT_FOLD_COUNT, make_folds

# If separating the groups would remove more of the training rows, the validation rows are tested in chunks.
MAX_REMOVED_TRAIN_FRACTION, VALIDATION_CHUNK_COUNT = 0.3, 5


def label_groups(X: Any, y: Any, *keys: Any) -> IndexArray:
    """Return a group label for each row, equal for rows that any of `keys` relates.

    Parameters
    ----------
    X, y
        The features and the target.
    *keys
        Each is a column name, a value for each row, "copies" or "clusters". A missing value relates no rows.

    Examples
    --------
    >>> import pandas as pd, whyfit
    >>> X = pd.DataFrame({"patient": ["a", "a", "b", "c"], "family": [1, 2, 2, 3]})
    >>> whyfit.label_groups(X, [0, 1, 0, 1], "patient", "family").tolist()
    [0, 0, 0, 1]
    """
    X, labelings = make_indexable(X), [np.arange(len(y))]
    table = to_pandas_frame(X)
    for key in keys:
        if not isinstance(key, str):
            labelings.append(label_by_value(to_aligned_series(key, X, "groups")))
        elif table is not None and key in table:
            labelings.append(label_by_value(table[key]))
        else:
            dataset, design = build_dataset(X, y, groups=key)
            labelings.append(-1 - np.arange(len(y)))
            labelings[-1][dataset.get_original_indices(design.training_rows)] = np.asarray(design.groups)
    return merge_labelings(*labelings)


def remove_tested_groups(split: Split, groups: IndexArray) -> Split:
    """Return `split` without the training rows whose label in `groups` occurs among its test rows."""
    return Split(split.train[~np.isin(groups[split.train], groups[split.test])], split.test)


def separate_groups(split: Split, groups: IndexArray) -> list[Split]:
    """Return splits that test the rows that `split` tests, each without their `groups` in training."""
    removed_fraction = np.isin(groups[split.train], groups[split.test]).mean()
    chunk_count = 1 if removed_fraction < MAX_REMOVED_TRAIN_FRACTION else VALIDATION_CHUNK_COUNT
    chunks = np.unique(groups[split.test], return_inverse=True)[1] % chunk_count
    splits = (
        remove_tested_groups(Split(split.train, split.test[chunks == chunk]), groups)
        for chunk in range(chunk_count)
    )
    return [split for split in splits if len(split.test) and len(split.train)]


def split_validation_by_group(
    groups: IndexArray, validation_count: int
) -> list[tuple[IndexArray, IndexArray]]:
    """Return (train, test) pairs that test the last `validation_count` rows on models that lack their groups.

    Parameters
    ----------
    groups
        A label for each training row, followed by one for each validation row.
    validation_count
        The number of validation rows.

    Examples
    --------
    >>> import numpy as np, whyfit
    >>> [(train, test)] = whyfit.split_validation_by_group(np.array([0, 1, 2, 3, 3, 4]), 2)
    >>> train.tolist(), test.tolist()
    ([0, 1, 2], [4, 5])
    """
    train, test = np.split(np.arange(len(groups)), [len(groups) - validation_count])
    return [(split.train, split.test) for split in separate_groups(Split(train, test), np.asarray(groups))]


def make_real_row_folds(dataset: Dataset, design: CVDesign, seed: int) -> list[Split]:
    """Return folds that test only real rows, and train on the other real rows and those made from them."""
    rows = np.delete(design.training_rows, design.excluded_rows or [])
    if (synthetic := find_synthetic_rows(dataset)) is None:
        return list(make_folds(dataset, design, rows, None, seed))
    splits = [
        Split(np.flatnonzero(np.isin(synthetic.parents, fold.train).all(axis=1)), fold.test)
        for fold in make_folds(dataset, design, rows[~synthetic.is_synthetic[rows]], None, seed)
    ]
    return (
        splits if design.groups is None else [remove_tested_groups(split, design.groups) for split in splits]
    )


class RealRowKFold(BaseCrossValidator):
    """Five shuffled folds for a table that SMOTE has oversampled already.

    Only real rows are tested, and a synthetic row is trained on only if both of its parents are.

    Parameters
    ----------
    random_state
        The seed of the shuffle.

    Examples
    --------
    >>> import numpy as np, whyfit
    >>> real = np.random.default_rng(0).normal(size=(140, 3))
    >>> synthetic = real[:1] + np.linspace(0.1, 0.9, 60)[:, None] * (real[1:2] - real[:1])
    >>> X, y = np.vstack([real, synthetic]), np.r_[np.ones(40), np.zeros(100), np.ones(60)]
    >>> sum(len(test) for _, test in whyfit.RealRowKFold().split(X, y))
    140
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return DEFAULT_FOLD_COUNT

    def split(self, X: Any, y: Any, groups: Any = None) -> Iterator[tuple[IndexArray, IndexArray]]:
        """Yield the indices of the training rows and of the test rows of each fold."""
        dataset, design = build_dataset(X, y, task="classification", groups=groups)
        for split in make_real_row_folds(dataset, design, self.random_state):
            yield dataset.get_original_indices(split.train), dataset.get_original_indices(split.test)
