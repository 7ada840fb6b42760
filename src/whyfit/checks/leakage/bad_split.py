"""`bad-split`: the score is an artifact of the split: unshuffled ordered rows, or a very small holdout."""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.model_selection import check_cv

from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage import duplicates, group_leak, row_order
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.measurements.series_index import infer_series_index
from whyfit.checks.preconditions import HAS_REFITS
from whyfit.checks.repairs import Resplit
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.data.cv_design import Split
from whyfit.data.splits import DEFAULT_FOLD_COUNT
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.differences import compute_score_gap
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, keep_if_significant

MIN_LOSS_RATIO = 1.1  # relative to shuffled folds; two shuffles differ by a few percent themselves
# From this ratio the sorting is reported, even if a few huge errors keep the gap from being significant.
DECISIVE_EXCESS_LOSS_RATIO = 1.5
SORTING_CONFIDENCE_LEVEL = 0.8  # the sorting itself is certain, so its cost needs only this confidence
# The row count of a holdout, and the fraction by which its excess loss must differ from cross-validation's.
# The larger holdout must differ more, or many valid holdouts would be reported.
TINY_HOLDOUT_ROWS, TINY_HOLDOUT_MIN_DIFFERENCE = 60, 0.1
SMALL_HOLDOUT_ROWS, SMALL_HOLDOUT_MIN_DIFFERENCE = 100, 0.3
SMALL_HOLDOUT_MINORITY_ROWS = 12  # with no more rows of one class, a holdout of any size is small
SAMPLING_ERROR_CONFIDENCE_LEVEL = 0.9999  # a gap outside this interval is a shift, not sampling error


@dataclass(frozen=True)
class ValidSplit:
    """The split is neither ordered nor small, but the rows may be batched, or sorted by `sort_column`."""

    sort_column: row_order.SortColumn | None
    unshuffled_score: float | None  # on scikit-learn's default folds, if that differs materially


@dataclass(frozen=True)
class SortedSplit:
    """The rows are sorted by `column`, and each test set is one range of them."""

    column: str
    shuffled_score: float | None = None  # None if every fit failed, so that the subject is already shuffled


@dataclass(frozen=True)
class BatchedSplit:
    """Adjacent rows are similar, each test set is one range of them, and shuffled folds score differently."""

    shuffled_score: float


@dataclass(frozen=True, eq=False)
class ShuffleAllRows(Resplit):
    """Score on `design`, which has shuffled folds of the training rows and any validation rows."""


@dataclass(frozen=True)
class SmallHoldout:
    """The holdout is small, and `cv_score` is cross-validated on all rows."""

    minority_row_count: int | None  # None unless it is at most `SMALL_HOLDOUT_MINORITY_ROWS`
    cv_score: Estimate
    is_beyond_sampling_error: bool = False


@dataclass(frozen=True)
class UnverifiableHoldout:
    """The holdout is small, and shuffled folds are no reference for it, since they have the fault `leak`."""

    leak: FindingCode


def check_bad_split(case: Case) -> CheckResult:
    """Return whether the score of `case` comes from unshuffled ordered rows or from a very small holdout."""
    design = case.design
    if not design.is_independent:
        return CheckResult(Decision.RULED_OUT, ValidSplit(None, None))
    sort_column = row_order.find_sort_column(case.dataset, design)
    is_contiguous = row_order.has_contiguous_test_sets(case.dataset, design)
    if sort_column and is_contiguous:
        return _check_sorted_split(case, sort_column)
    # A split that predicts later rows is deliberate, and the checks of a shift examine it.
    if is_contiguous and not design.predicts_later_rows and (result := _check_batched_split(case)):
        return result
    # A time series is rightly tested on its last rows, however few they are.
    is_holdout = len(design.splits) == 1 and case.compute_once(infer_series_index) is None
    if is_holdout and (result := _check_small_holdout(case)):
        return result
    is_ordered = case.study.uses_shuffled_kfold and (
        sort_column or (case.study.has_explicit_cv and row_order.has_batched_rows(case))
    )
    unshuffled_score = _score_unshuffled_folds(case) if is_ordered else None
    return CheckResult(Decision.RULED_OUT, ValidSplit(sort_column, unshuffled_score))


# For checks that run earlier, and would mistake the other range of the rows for their own fault.
HAS_NO_SORTED_HOLDOUT = Precondition[Case](
    lambda case: not (case.can_refit and row_order.is_holdout_set_by_sorting(case.dataset, case.design)),
    "validation rows that are not the end of a sorted table",
)


def _shuffle_rows(case: Case) -> Case:
    """Return `case` on shuffled folds of all its rows."""
    options = None if case.design.n_validation else {"cv": DEFAULT_FOLD_COUNT}
    return case.apply_repairs(ShuffleAllRows(make_shuffled_validator(case.study).design, options))


def make_shuffled_validator(validator: CrossValidator) -> CrossValidator:
    """Return `validator` with shuffled folds of all rows, including the validation rows."""
    return validator.redraw_folds(n_validation=0, validation_column_order=())


def make_all_fits_failed_result(sort_column: row_order.SortColumn) -> CheckResult:
    """Return the detection for a split of rows sorted by `sort_column` on which every fit failed."""
    return CheckResult(Decision.DETECTED, SortedSplit(sort_column.name), columns=sort_column.feature_columns)


def _check_sorted_split(case: Case, sort_column: row_order.SortColumn) -> CheckResult:
    """Return whether shuffling the rows that are sorted by `sort_column` changes the score of `case`."""
    metric, held_out = case.metric, case.held_out
    shuffled = _shuffle_rows(case)
    evidence = SortedSplit(sort_column.name, metric.score(shuffled.held_out))
    detection = CheckResult(
        Decision.DETECTED, evidence, columns=sort_column.feature_columns, repaired=shuffled
    )
    if case.failed_split_count:
        return detection
    optimism = Optimism(shuffled.held_out, held_out.pool_folds(), case)
    paired_decision = optimism.classify_loss_increase(MIN_LOSS_RATIO)
    # A holdout is one range of the rows, so it can be easier than the others as well as harder.
    gap = compute_score_gap(shuffled.held_out, held_out, metric)
    is_material = abs(gap.value) >= metric.convert_fraction_to_gain(MIN_LOSS_RATIO - 1, shuffled.held_out)
    if is_material and (
        paired_decision == Decision.DETECTED
        or gap.high < 0
        or metric.compute_excess_loss(held_out)
        > DECISIVE_EXCESS_LOSS_RATIO * metric.compute_excess_loss(shuffled.held_out)
        or compute_score_gap(shuffled.held_out, held_out, metric, SORTING_CONFIDENCE_LEVEL).low > 0
    ):
        paired_effect = keep_if_significant(optimism.estimate_effect()) if gap.value > 0 else None
        return replace(detection, effect=keep_if_significant(gap) or paired_effect)
    is_ruled_out = not is_material and paired_decision == Decision.RULED_OUT
    return CheckResult(Decision.RULED_OUT if is_ruled_out else Decision.UNDECIDED, evidence)


def _check_batched_split(case: Case) -> CheckResult | None:
    """Return an undecided result if the rows are in batches and shuffling them improves the score, or None.

    Which score is right depends on whether new rows will come in new batches, which the data can't tell.
    """
    if not row_order.has_batched_rows(case):
        return None
    shuffled = _shuffle_rows(case).held_out
    optimism = Optimism(shuffled, case.held_out.pool_folds(), case)
    if optimism.classify_loss_increase(MIN_LOSS_RATIO) != Decision.DETECTED:
        return None
    return CheckResult(Decision.UNDECIDED, BatchedSplit(case.metric.score(shuffled)))


def _check_small_holdout(case: Case) -> CheckResult | None:
    """Return whether the holdout's score is distorted by its sampling error, or None if it is large."""
    holdout, metric = case.held_out, case.metric
    minority_count = (
        int(np.bincount(holdout.y_true).min()) if len(case.dataset.classes) == 2 else len(holdout)
    )
    has_few_minority_rows = minority_count <= SMALL_HOLDOUT_MINORITY_ROWS
    if len(holdout) > SMALL_HOLDOUT_ROWS and not has_few_minority_rows:
        return None
    shuffled = _shuffle_rows(case)
    evidence = SmallHoldout(
        minority_count if has_few_minority_rows else None, metric.estimate_score(shuffled.held_out)
    )
    lower_loss, higher_loss = sorted(map(metric.compute_excess_loss, (holdout, shuffled.held_out)))
    min_difference = (
        TINY_HOLDOUT_MIN_DIFFERENCE if len(holdout) <= TINY_HOLDOUT_ROWS else SMALL_HOLDOUT_MIN_DIFFERENCE
    )
    if higher_loss < (1 + min_difference) * lower_loss:
        return CheckResult(Decision.RULED_OUT, evidence)
    # Copies and groups that the holdout keeps on one side would cross shuffled folds.
    for check in (duplicates.CHECK, group_leak.CHECK):
        if check.run(shuffled).decision == Decision.DETECTED:
            return CheckResult(Decision.UNDECIDED, UnverifiableHoldout(check.code))
    if compute_score_gap(shuffled.held_out, holdout, metric, SAMPLING_ERROR_CONFIDENCE_LEVEL).low > 0:
        return CheckResult(Decision.RULED_OUT, replace(evidence, is_beyond_sampling_error=True))
    return CheckResult(Decision.DETECTED, evidence, repaired=shuffled)


def _score_unshuffled_folds(case: Case) -> float | None:
    """Return the score on scikit-learn's folds for an integer `cv`, if it differs materially, or else None.

    whyfit shuffles those folds and scikit-learn does not, so the user may have seen this other score.
    """
    validator, y, metric = case.study, case.dataset.y, case.metric
    if case.design.n_table_versions > 1:
        return None
    try:
        splitter = check_cv(len(validator.splits), y, classifier=case.dataset.task == "classification")
        folds = validator.with_splits([Split(train, test) for train, test in splitter.split(y, y)])
        if validator.is_subsampled:
            folds = folds.subsample_splits(validator.max_train_size, len(validator.splits[0].test))
        unshuffled = folds.evaluate(case.model).held_out
    except (InputError, ValueError):
        return None
    score = metric.score(unshuffled)
    min_difference = metric.convert_fraction_to_gain(2 * MIN_RELATIVE_EFFECT, case.held_out)
    return None if abs(score - metric.score(case.held_out)) < min_difference else score


CHECK = Check(
    code=FindingCode.BAD_SPLIT,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is made by the split itself",
        meaning="The split makes the score: its rows are sorted, or too few.",
        test="Shuffled folds of all the rows score differently.",
        action="Shuffle, and test on more rows.",
        lesson="splits",
    ),
    examine=check_bad_split,
    preconditions=(HAS_REFITS,),
    fault_kinds=("sorted-rows", "batched-rows", "small-holdout"),
    covered_by=(FindingCode.PREPROCESSING_MISMATCH,),
)
