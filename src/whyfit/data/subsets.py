"""Subsamples of rows that respect classes, groups and time."""

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray, IndexArray
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.data.implied_groups import merge_small_groups

MIN_TEST_GROUPS = 30  # with fewer whole groups, a sample of the rows of all groups gives a better interval
MIN_TEST_ROWS = 2_000  # enough to detect a gain of 5%
MAX_TRAIN_GROWTH = 1.5  # from the training rows that are added because they are related to test rows
MAX_ADDED_TEST_FRACTION = 0.01  # of a test sample, for its missing classes; more would bias the score


def make_nested_order(dataset: Dataset, design: CVDesign, rows: IndexArray, seed: int) -> IndexArray:
    """Return `rows` in a random order in which every prefix is a valid training subset.

    The order is latest first with time. Otherwise it is stratified by class, and group by group with groups.
    """
    rng = np.random.default_rng(seed)
    rows = rng.permutation(rows)
    if design.time is not None:
        return rows[np.argsort(-design.time[rows], kind="stable")]
    if design.groups is not None and dataset.task == "classification":
        groups = pd.factorize(design.groups[rows])[0]
        return rows[np.lexsort((groups, _draw_sampling_keys(dataset, rows, groups, rng, start_at_zero=True)))]
    if design.groups is not None:
        group_ranks = rng.permutation(design.groups.max() + 1)
        return rows[np.argsort(group_ranks[design.groups[rows]], kind="stable")]
    if dataset.task == "regression":
        return rows
    y = dataset.y[rows]
    rank_in_class = pd.Series(y).groupby(y).cumcount().to_numpy()
    # The first row of each class has the sort key 0, so the smallest subsets contain every class.
    return rows[np.argsort(rank_in_class / np.bincount(y)[y], kind="stable")]


def take_prefix(design: CVDesign, order: IndexArray, n_rows: int) -> IndexArray:
    """Return the first `n_rows` of a nested `order`, extended to the end of the last row's group."""
    if design.groups is not None and design.time is None and 0 < n_rows < len(order):
        groups = design.groups[order]
        n_rows += int((groups[n_rows:] == groups[n_rows - 1]).sum())
    return order[:n_rows]


def subsample_train_rows(
    dataset: Dataset, design: CVDesign, rows: IndexArray, n_rows: int, seed: int
) -> IndexArray:
    """Return a sorted training subset of about `n_rows` of `rows`, or `rows` if there are no more."""
    if len(rows) <= n_rows:
        return rows
    order = make_nested_order(dataset, design, rows, seed)
    subset = take_prefix(design, order, n_rows)
    return np.union1d(subset, _find_rows_of_missing_classes(dataset, order, subset))


def subsample_splits(
    dataset: Dataset,
    design: CVDesign,
    related_rows: IndexArray | None,
    max_sizes: tuple[int, int],
    seed: int,
) -> list[Split]:
    """Return the splits of `design` with about `max_sizes` training and test rows, stratified by class.

    The groups of `design` and those that `related_rows` labels are sampled whole. Where one is on both sides
    of a split it stays on both, so the subsample is as optimistic as the split.
    """
    groups, rng = design.groups, np.random.default_rng(seed)
    if related_rows is not None:
        related_rows = np.resize(related_rows, design.n_rows)  # repeated for each version of the table
        groups = related_rows if groups is None else merge_small_groups(groups, related_rows)
    if groups is None or design.time is not None:
        return [
            Split(
                subsample_train_rows(dataset, design, split.train, max_sizes[0], seed),
                _subsample_test_rows(dataset, split.test, groups, max_sizes[1], seed),
            )
            for split in design.splits
        ]
    keys = _draw_sampling_keys(dataset, np.arange(design.n_rows), groups, rng)
    return [_subsample_groups(dataset, split, groups, keys, max_sizes, seed) for split in design.splits]


def _subsample_groups(
    dataset: Dataset,
    split: Split,
    groups: IndexArray,
    keys: FloatArray,
    max_sizes: tuple[int, int],
    seed: int,
) -> Split:
    """Return `split` reduced to about `max_sizes` rows of the `groups` with the lowest `keys`."""
    max_train_rows, max_test_rows = max_sizes
    train = _take_lowest_keys(split.train, keys[split.train], max_train_rows)
    if len(train) < len(split.train) and np.isin(groups[split.test], groups[split.train]).any():
        # The related rows of test rows up to the last training key are in `train` already.
        covered_count = int((keys[split.test] <= keys[train].max()).sum())
        test = _take_lowest_keys(
            split.test, keys[split.test], min(max_test_rows, max(covered_count, MIN_TEST_ROWS))
        )
        related = split.train[np.isin(groups[split.train], groups[test])]
        train = np.union1d(
            train, _take_lowest_keys(related, keys[related], int(MAX_TRAIN_GROWTH * max_train_rows))
        )
    else:
        test = _subsample_test_rows(dataset, split.test, groups, max_test_rows, seed, keys[split.test])
    missing_groups = groups[_find_rows_of_missing_classes(dataset, split.train, train)]
    return Split(np.union1d(train, split.train[np.isin(groups[split.train], missing_groups)]), test)


def _subsample_test_rows(
    dataset: Dataset,
    rows: IndexArray,
    groups: IndexArray | None,
    n_rows: int,
    seed: int,
    keys: FloatArray | None = None,
) -> IndexArray:
    """Return about `n_rows` of `rows`, stratified by class, in whole `groups` unless those are few.

    `keys` are the sampling keys of `rows`, if they have been drawn for `groups` already.
    """
    if len(rows) <= n_rows or (groups is None and dataset.task == "regression"):
        return sample_rows(rows, n_rows, seed)
    codes = pd.factorize(rows if groups is None else groups[rows])[0]
    if (codes.max() + 1) * n_rows / len(rows) < MIN_TEST_GROUPS:
        codes, keys = np.arange(len(rows)), None
    if keys is None:
        keys = _draw_sampling_keys(dataset, rows, codes, np.random.default_rng(seed))
    sample = _take_lowest_keys(rows, keys, n_rows)
    added = _find_rows_of_missing_classes(dataset, rows, sample)
    if len(added) > MAX_ADDED_TEST_FRACTION * n_rows:
        return sample
    return rows[np.isin(codes, codes[np.isin(rows, np.concatenate([sample, added]))])]


def _draw_sampling_keys(
    dataset: Dataset,
    rows: IndexArray,
    groups: IndexArray,
    rng: np.random.Generator,
    start_at_zero: bool = False,
) -> FloatArray:
    """Return a uniform random key in [0, 1) for each of `rows`, equal within its code in `groups`.

    A group's stratum is its rarest class, and the keys of a stratum are evenly spaced. With `start_at_zero`,
    each stratum has the key 0.
    """
    strata = np.zeros(groups.max() + 1, dtype=np.intp)
    if dataset.task == "classification":
        y = dataset.y[rows]
        np.maximum.at(strata, groups, np.argsort(np.argsort(-np.bincount(y)))[y])
    order, sizes, keys = rng.permutation(len(strata)), np.bincount(strata), np.empty(len(strata))
    strata, offsets = strata[order], np.zeros(len(sizes)) if start_at_zero else rng.random(len(sizes))
    keys[order] = (pd.Series(strata).groupby(strata).cumcount().to_numpy() + offsets[strata]) / sizes[strata]
    return keys[groups]


def _take_lowest_keys(rows: IndexArray, keys: FloatArray, n_rows: int) -> IndexArray:
    """Return the `n_rows` of `rows` with the lowest `keys`, and those tied with them, in their order."""
    return rows if len(rows) <= n_rows else rows[keys <= np.partition(keys, n_rows - 1)[n_rows - 1]]


def _find_rows_of_missing_classes(dataset: Dataset, rows: IndexArray, subset: IndexArray) -> IndexArray:
    """Return the first of `rows` for each class that `subset` lacks."""
    if dataset.task == "regression":
        return rows[:0]
    rows = rows[~np.isin(dataset.y[rows], dataset.y[subset])]
    return rows[np.unique(dataset.y[rows], return_index=True)[1]]


def sample_rows(rows: IndexArray, max_rows: int, seed: int = 0) -> IndexArray:
    """Return a uniform random sample of at most `max_rows` of `rows`, in their original order."""
    if len(rows) <= max_rows:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), max_rows, replace=False))]
