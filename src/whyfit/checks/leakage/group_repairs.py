"""The repairs that keep related rows on one side of each split, and their test."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.checks.case import Case
from whyfit.checks.repairs import Resplit
from whyfit.checks.thresholds import MIN_OVERLAP_FRACTION
from whyfit.data.cv_design import Split
from whyfit.data.group_splits import make_real_row_folds, separate_groups
from whyfit.data.implied_groups import merge_labelings
from whyfit.results.finding import Omission

MIN_CLASS_TEST_ROWS = 10  # for an overlap that is measured within one class


@dataclass(frozen=True, eq=False)
class SplitByGroup(Resplit):
    """Score on groups that training lacks: those declared or repaired so far, merged with those of `key`."""

    key: str | None = None  # a column's name, "copies" or "clusters"


@dataclass(frozen=True, eq=False)
class ScoreRealRows(Resplit):
    """Score on the folds of `RealRowKFold`."""


def make_group_resplit(case: Case, labels: IndexArray, key: str | None = None) -> SplitByGroup:
    """Return the repair that keeps each group of `labels`, which `key` names, on one side of every split."""
    validator, design = case.study, case.design
    labels = merge_labelings(labels) if design.groups is None else merge_labelings(labels, design.groups)
    if design.n_validation:
        # After an earlier repair of this kind, the splits are chunks of the validation rows.
        train = np.unique(np.concatenate([split.train for split in design.splits]))
        test = np.unique(np.concatenate([split.test for split in design.splits]))
        splits = separate_groups(Split(train, test), labels)
        return SplitByGroup(validator.with_splits(splits or design.splits, groups=labels).design, None, key)
    table = case.dataset.table
    has_missing_ids = table is not None and key in table and table[key].hasnans  # `groups=` refuses these
    options = {"groups": key} if key and design.groups is None and not has_missing_ids else None
    return SplitByGroup(
        validator.redraw_folds(groups=labels).design if labels.max() else design, options, key
    )


def make_real_row_resplit(case: Case) -> ScoreRealRows:
    """Return the repair that tests only the real rows of the oversampled `case`."""
    validator = case.study
    strict = validator.with_splits(make_real_row_folds(case.dataset, case.design, validator.seed))
    if validator.is_subsampled:
        strict = strict.subsample_splits(validator.max_train_size, max(len(s.test) for s in validator.splits))
    return ScoreRealRows(replace(case.design, splits=strict.splits))


def compute_group_overlap(case: Case, labels: IndexArray, *, by_class: bool = False) -> float:
    """Return the fraction of test rows whose group in `labels` also occurs in their training set.

    With `by_class`, return that of one class if it is higher: a rare class can dominate the score.
    """
    splits, dataset = case.design.splits, case.dataset
    overlaps = np.concatenate([np.isin(labels[split.test], labels[split.train]) for split in splits])
    if not by_class or dataset.task == "regression":
        return float(overlaps.mean())
    y = np.concatenate([dataset.y[split.test] for split in splits])
    fractions = np.bincount(y, overlaps) / np.maximum(np.bincount(y), MIN_CLASS_TEST_ROWS)
    return float(max(overlaps.mean(), fractions.max()))


def find_separated_groups(case: Case, labels: IndexArray, fault_kind: str) -> tuple[Omission, ...]:
    """Return an omission if the subsample of `case` lost the other rows of many tested groups of `labels`."""
    if not case.study.is_subsampled:
        return ()
    split, sizes = case.design.splits[0], np.bincount(labels)
    tested = labels[split.test]
    is_incomplete = np.bincount(tested)[tested] < sizes[tested]
    if (is_incomplete & ~np.isin(tested, labels[split.train])).mean() < MIN_OVERLAP_FRACTION:
        return ()
    return (Omission("rows", len(split.train) + len(split.test), len(labels), fault_kind),)


def find_dropped_rows(case: Case, fault_kind: str) -> tuple[Omission, ...]:
    """Return an omission if a time budget dropped rows of `case` before nearest neighbors were searched."""
    totals = [omission.total for omission in case.omissions if omission.unit == "rows"]
    return tuple(
        Omission("rows", len(case.dataset), total, fault_kind)
        for total in totals
        if total > len(case.dataset)
    )
