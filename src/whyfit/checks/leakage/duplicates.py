"""`duplicates`: more duplicate rows than chance explains cross the split, and make the score optimistic."""

import heapq
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

import numpy as np
import pandas as pd

from whyfit.arrays import Array, IndexArray
from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.group_repairs import (
    compute_group_overlap,
    find_dropped_rows,
    find_separated_groups,
    make_group_resplit,
    make_real_row_resplit,
)
from whyfit.checks.limits import (
    limit_numeric_columns,
    limit_rows,
)
from whyfit.checks.measurements.optimism import (
    Optimism,
    StrictSplitResult,
    evaluate_strict_split,
    measure_training_cv_optimism,
)
from whyfit.checks.measurements.series_index import detect_panel, infer_series_index
from whyfit.checks.preconditions import HAS_REFITS
from whyfit.checks.repairs import Resplit
from whyfit.checks.thresholds import MIN_OVERLAP_FRACTION, MIN_RELATIVE_EFFECT
from whyfit.data import implied_groups, oversampling
from whyfit.data.dataset import Dataset
from whyfit.data.group_splits import remove_tested_groups
from whyfit.data.implied_groups import label_exact_copies
from whyfit.data.near_duplicates import label_near_duplicates
from whyfit.metrics.differences import compute_score_gap
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision

MIN_LOSS_RATIO = 1 + MIN_RELATIVE_EFFECT  # of the loss with duplicates kept together to the user's loss
MIN_LOSS_RATIO_WITH_GROUPS = 1.25  # a copy in another group also stands for the rest of that group
MIN_RATIO_TO_CHANCE_DUPLICATES = 3  # of the duplicate count to that of independent columns
MAX_COUNTED_COPIES_PER_ROW = 30  # a row that stands for "nothing measured" may repeat any number of times
MIN_SAME_TARGET_FRACTION = 0.9  # of the repeated feature rows; chance matches often differ in their target
NEAR_MATCH_COLUMN_COUNT = 4  # those with the most distinct values, where chance matches most often differ
# Nobody oversamples a class by less, and on a coarse grid that many rows look interpolated by chance.
MIN_SYNTHETIC_FRACTION_OF_CLASS = 0.25
MAX_RARE_CLASS_FRACTION = 0.1  # of the rows; copies in so rare a class are counted separately
MIN_RARE_CLASS_COPIES = 10  # fewer cannot be told from chance
MAX_DEDUPLICATED_AUTOCORRELATION = 0.2  # of the target, if only adjacent copies make rows look like a series
MAX_REPEAT_RUN_PROBABILITY = 1e-6  # so low, because the chance of one repeat is only estimated
MIN_DISTINCT_ROWS = 5  # needed to make folds


class NoDuplicateLeak(Enum):
    """Why no split that keeps duplicates together had to be tested."""

    WITHIN_CHANCE = auto()
    FEW_CROSS_THE_SPLIT = auto()


@dataclass(frozen=True, eq=False)
class DuplicateOverlap:
    """A `fraction` of the test rows have an exact or near duplicate in their training set."""

    fraction: float
    has_exact: bool
    has_near: bool
    test: StrictSplitResult | None = None  # None if there are too few distinct rows to split


@dataclass(frozen=True, eq=False)
class Oversampling:
    """A `fraction` of the training rows are synthetic, most of them in the class `class_label`."""

    fraction: float
    class_label: object
    is_complete: bool  # False if more rows may be synthetic
    test: StrictSplitResult | None = None  # of folds that test only real rows; None with a validation set
    training_cv_score: float = np.nan  # with a validation set: cross-validated within the training rows


def check_duplicates(case: Case) -> CheckResult:
    """Return whether oversampled, exactly duplicated or nearly duplicated rows make the score optimistic."""
    dataset = case.dataset
    if result := _check_oversampling(case):
        return result
    near_labels, has_exact = _label_near_duplicates(case), _has_excess_exact_duplicates(case)
    omissions = find_dropped_rows(case, "near-duplicates")
    if near_labels is None and not has_exact:
        return CheckResult(Decision.RULED_OUT, NoDuplicateLeak.WITHIN_CHANCE, omissions=omissions)
    labels = label_exact_copies(dataset)
    labels = labels if near_labels is None else implied_groups.merge_labelings(labels, near_labels)
    if case.design.groups is None:  # a group that is sampled whole holds its own copies
        omissions = omissions or find_separated_groups(case, labels, "")
    overlap = DuplicateOverlap(compute_group_overlap(case, labels), has_exact, near_labels is not None)
    if compute_group_overlap(case, labels, by_class=True) < MIN_OVERLAP_FRACTION:
        return CheckResult(Decision.RULED_OUT, NoDuplicateLeak.FEW_CROSS_THE_SPLIT, omissions=omissions)
    if labels.max() < MIN_DISTINCT_ROWS:
        return CheckResult(Decision.UNDECIDED, overlap)
    test = _evaluate_without_copies(case, labels)
    return replace(test.make_result(replace(overlap, test=test)), omissions=omissions)


def _label_near_duplicates(case: Case) -> IndexArray | None:
    """Return the labels of the near duplicates of `case`, or None if it has none or is a time series.

    Adjacent rows of a series are naturally similar, which `time-leak` examines.
    """
    is_series = case.compute_once(infer_series_index) is not None
    if (is_series and case.design.time is not None) or (
        labels := label_near_duplicates(case.dataset)
    ) is None:
        return None
    if not is_series:
        return labels
    y = pd.Series(case.dataset.y[np.sort(np.unique(labels, return_index=True)[1])])
    is_independent = not case.compute_once(detect_panel) and y.autocorr() < MAX_DEDUPLICATED_AUTOCORRELATION
    return labels if is_independent else None


def _evaluate_without_copies(case: Case, labels: IndexArray) -> StrictSplitResult:
    """Return the test of splits that keep the copies in `labels` together."""
    design = case.design
    if design.is_independent or design.n_validation:
        strict = case.apply_repairs(make_group_resplit(case, labels, "copies"))
        return evaluate_strict_split(case, strict, MIN_LOSS_RATIO)
    # Two draws of folds by group or time can differ by `MIN_LOSS_RATIO`, so the test sets stay at first.
    # Folds of merged groups are what the user can run, so the repair has those.
    splits = tuple(split for s in design.splits if len((split := remove_tested_groups(s, labels)).train))
    same_tests = case.apply_repairs(Resplit(replace(design, splits=splits or design.splits)))
    test = evaluate_strict_split(
        case, same_tests, MIN_LOSS_RATIO if design.groups is None else MIN_LOSS_RATIO_WITH_GROUPS
    )
    if test.decision != Decision.DETECTED:
        return test
    optimism = Optimism.from_repair(case, case.apply_repairs(make_group_resplit(case, labels, "copies")))
    return (
        StrictSplitResult(Decision.DETECTED, optimism)
        if optimism.is_materially_worse(1)
        else replace(test, decision=Decision.UNDECIDED)
    )


def _check_oversampling(case: Case) -> CheckResult | None:
    """Return whether oversampling before the split makes the score optimistic, or None if there was none."""
    dataset = case.dataset
    if dataset.task != "classification":
        return None
    training = dataset.select_rows(case.design.training_rows) if case.design.n_validation else dataset
    y_train, synthetic = training.y, oversampling.find_synthetic_rows(training)
    if (
        synthetic is None
        or synthetic.is_synthetic.mean() < MIN_OVERLAP_FRACTION
        or pd.Series(synthetic.is_synthetic).groupby(y_train).mean().max() < MIN_SYNTHETIC_FRACTION_OF_CLASS
    ):
        return None
    class_label = dataset.classes[np.bincount(y_train[synthetic.is_synthetic]).argmax()]
    evidence = Oversampling(float(synthetic.is_synthetic.mean()), class_label, synthetic.is_complete)
    if not case.design.n_validation:
        return _test_on_real_rows(case, evidence)
    # The validation rows are real, so their score is valid. Only cross-validation would be optimistic.
    score, effect = measure_training_cv_optimism(case)
    evidence = replace(evidence, training_cv_score=score)
    if effect.low > 0:
        return CheckResult(Decision.DETECTED, evidence, effect=effect, explains_gap=True)
    return CheckResult(Decision.RULED_OUT, evidence)


def _test_on_real_rows(case: Case, evidence: Oversampling) -> CheckResult:
    """Return the result of folds that test only real rows, and train on the rows derived from the others."""
    strict = case.apply_repairs(make_real_row_resplit(case))
    test = evaluate_strict_split(case, strict, MIN_LOSS_RATIO, early_stopping=False)
    evidence = replace(evidence, test=test)
    if (optimism := test.optimism) and optimism.is_materially_worse(MIN_LOSS_RATIO):
        # Synthetic rows are easier than real ones, which a paired comparison of the real rows would miss.
        gap = compute_score_gap(optimism.lenient, optimism.strict, case.metric)
        if gap.low > 0 or test.decision == Decision.DETECTED:
            effect = gap if gap.low > 0 else optimism.estimate_effect()
            return optimism.make_detected_result(evidence, effect=effect)
        if evidence.is_complete:  # the fault is proved, although too few real rows measure its effect
            return optimism.make_detected_result(evidence, effect=None)
    return CheckResult(
        Decision.RULED_OUT if test.decision == Decision.RULED_OUT else Decision.UNDECIDED, evidence
    )


def _count_duplicates(labels: IndexArray) -> int:
    """Return the number of rows that share their label with another row."""
    return int((np.bincount(labels)[labels] > 1).sum())


def _has_excess_exact_duplicates(case: Case) -> bool:
    """Return whether more rows of `case` are equal in all features and the target than chance explains."""
    dataset, row_count = case.dataset, len(case.dataset)
    row_labels = implied_groups.label_equal_rows(
        [label_exact_copies(dataset), pd.factorize(dataset.y)[0]], row_count
    )
    if row_labels.max() + 1 == row_count:
        return False
    # If the training rows are mostly distinct, most validation rows cannot recur among them by chance.
    if case.design.n_validation and compute_group_overlap(case, row_labels) > 0.5 > (
        _count_duplicates(row_labels[: case.training_row_count])
        / case.training_row_count
        * MIN_RATIO_TO_CHANCE_DUPLICATES
    ):
        return True
    if _ends_with_copies(row_labels[: case.training_row_count], dataset):
        return True
    if _exceeds_chance(dataset, row_labels, np.arange(row_count), MIN_OVERLAP_FRACTION * row_count):
        return True
    class_sizes = np.bincount(dataset.y) if dataset.task == "classification" else np.empty(0)
    for code in np.flatnonzero((class_sizes > 0) & (class_sizes < MAX_RARE_CLASS_FRACTION * row_count)):
        min_count = max(MIN_SYNTHETIC_FRACTION_OF_CLASS * class_sizes[code], MIN_RARE_CLASS_COPIES)
        if _exceeds_chance(dataset, row_labels, np.flatnonzero(dataset.y == code), min_count):
            return True
    return False


def _ends_with_copies(row_labels: IndexArray, dataset: Dataset) -> bool:
    """Return whether the last rows all repeat earlier ones, as after oversampling or a concatenation.

    This shows even in a table of few distinct values, where many rows repeat by chance.
    """
    is_repeat = pd.Series(row_labels).duplicated().to_numpy()
    start = int(np.flatnonzero(~is_repeat)[-1]) + 1
    distinct_count = len(np.unique(row_labels[start:]))
    if distinct_count < MIN_RARE_CLASS_COPIES:
        return False
    # The chance of a repeat differs by class, and rises along the table.
    earlier = np.arange(start)
    if dataset.task == "classification":
        earlier = earlier[np.isin(dataset.y[earlier], dataset.y[start : len(row_labels)])]
    recent = is_repeat[earlier[-max(len(earlier) // 4, 1) :]]
    return bool(((recent.sum() + 1) / (len(recent) + 2)) ** distinct_count < MAX_REPEAT_RUN_PROBABILITY)


def _exceeds_chance(dataset: Dataset, row_labels: IndexArray, rows: IndexArray, min_count: float) -> bool:
    """Return whether at least `min_count` of `rows` repeat a label in `row_labels`, and not by chance."""
    copy_counts = np.bincount(row_labels[rows])
    duplicate_count = int(np.minimum(copy_counts[copy_counts > 1], MAX_COUNTED_COPIES_PER_ROW).sum())
    if duplicate_count < min_count:
        return False
    target = pd.factorize(dataset.y)[0]
    columns = chain(implied_groups.iter_feature_codes(dataset.X, dataset.table), [target])
    permuted = map(np.random.default_rng(0).permutation, (codes[rows] for codes in columns))
    chance_count = _count_duplicates(implied_groups.label_equal_rows(permuted, len(rows)))
    if duplicate_count < MIN_RATIO_TO_CHANCE_DUPLICATES * chance_count:
        return False
    # Correlated columns repeat more than permuted ones do. But if rows match by chance, many more rows differ
    # only in the target, or only in one column.
    distinct_rows = rows[np.unique(row_labels[rows], return_index=True)[1]]
    row_hashes, column_hashes = _hash_columns(dataset, distinct_rows)
    if not implied_groups.is_discrete(dataset.y):
        return _count_duplicates(pd.factorize(row_hashes)[0]) <= duplicate_count
    feature_labels = label_exact_copies(dataset)
    target_counts = np.bincount(feature_labels[np.unique(row_labels, return_index=True)[1]])
    has_one_target = target_counts[np.flatnonzero(np.bincount(feature_labels[rows]) > 1)] == 1
    row_hashes += pd.util.hash_array(target[distinct_rows])
    near_match_count = sum(
        _count_duplicates(pd.factorize(row_hashes - hashes)[0]) for hashes in column_hashes
    )
    return bool(has_one_target.mean() >= MIN_SAME_TARGET_FRACTION and near_match_count <= duplicate_count)


def _hash_columns(dataset: Dataset, rows: IndexArray) -> tuple[Array, list[Array]]:
    """Return a hash of the features of each of `rows`, and its terms for the columns with the most values.

    The hash is a sum over the columns, so subtracting a term ignores that column. A single column has none.
    """
    row_hashes, rng = np.zeros(len(rows), dtype=np.uint64), np.random.default_rng(0)
    terms: list[tuple[tuple[int, int], Array]] = []
    for codes in implied_groups.iter_feature_codes(dataset.X, dataset.table):
        sizes = np.bincount(codes)
        hashes = rng.integers(2**64, size=len(sizes), dtype=np.uint64)[codes[rows]]
        row_hashes += hashes
        term = ((len(sizes), -int(sizes @ sizes)), hashes)
        terms = heapq.nlargest(NEAR_MATCH_COLUMN_COUNT, [*terms, term], key=lambda term: term[0])
    return row_hashes, [hashes for _, hashes in terms] if len(terms) > 1 else []


CHECK = Check(
    code=FindingCode.DUPLICATES,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is flattered by copied rows",
        meaning="Copies of the tested rows are among the training rows.",
        test="The score gets worse when copies share a fold.",
        action="Remove them, and oversample only inside a fold.",
        lesson="cross-validation",
    ),
    examine=check_duplicates,
    preconditions=(HAS_REFITS,),
    fault_kinds=("exact-duplicates", "near-duplicates", "oversampling"),
    # Copies are close, and synthetic rows interpolated, in every subset of the columns. Near duplicates that
    # cover enough test rows to matter show in the probed regions, and then all rows are used.
    limits=(
        limit_rows(implied_groups.MAX_BLOCK_ROWS, "near-duplicates", can_hide_fault=False),
        limit_numeric_columns(implied_groups.MAX_DIMENSIONS, "near-duplicates", can_hide_fault=False),
        limit_numeric_columns(oversampling.MAX_COLUMNS, "oversampling", can_hide_fault=False),
    ),
)
