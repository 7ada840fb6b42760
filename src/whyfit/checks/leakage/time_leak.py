"""`time-leak`: predicting later rows from earlier ones scores much worse than the random split."""

import math
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.time_columns import (
    MIN_DISTINCT_TIMES,
    TimeAxis,
    find_time_candidates,
    parse_date_columns,
)
from whyfit.checks.measurements.optimism import Optimism, StrictSplitResult, evaluate_strict_split
from whyfit.checks.measurements.rare_class import (
    MIN_RARE_CLASS_ROWS,
    classify_ranking_loss,
    count_rare_class_rows,
)
from whyfit.checks.measurements.refit_error import discount_refit_error, discount_training_size
from whyfit.checks.preconditions import HAS_REFITS, require_rows
from whyfit.checks.repairs import Resplit
from whyfit.data.splits import make_folds
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision

# Forward folds train on 50% to 90% of the rows instead of 80%. Even if the loss were inversely proportional
# to the row count, that alone would increase it by less than this.
MIN_LOSS_RATIO = 1.2


class NoTimeLeak(Enum):
    """Why no chronological split had to be tested."""

    TIME_DECLARED = auto()
    SPLITS_CHRONOLOGICAL = auto()
    NO_TIME_DEPENDENCE = auto()


@dataclass(frozen=True, eq=False)
class TimeDependence:
    """Rows that are close in time are similar, and `test` is the refit on chronological folds."""

    column: str | None  # None for the row order
    test: StrictSplitResult
    window_row_count: int | None = None  # if `test` is on only the latest rows


@dataclass(frozen=True)
class UntestableDate:
    """The rare class has only `row_count` rows, too few to show whether it depends on the date `column`."""

    column: str
    row_count: int


def check_time_leak(case: Case) -> CheckResult:
    """Return whether the score of `case` gets worse on chronological folds along an undeclared time axis."""
    if case.design.time is not None:
        return CheckResult(Decision.RULED_OUT, NoTimeLeak.TIME_DECLARED)
    result = CheckResult(Decision.RULED_OUT, NoTimeLeak.NO_TIME_DEPENDENCE)
    for axis in find_time_candidates(case):
        column, time = axis
        if all(time[split.train].max() <= time[split.test].min() for split in case.design.splits):
            is_first = result.evidence is NoTimeLeak.NO_TIME_DEPENDENCE
            return CheckResult(Decision.RULED_OUT, NoTimeLeak.SPLITS_CHRONOLOGICAL) if is_first else result
        design = case.study.redraw_folds(time=time.astype(float)).design
        forward = case.apply_repairs(Resplit(design, {"time": "row-order" if column is None else column}))
        evidence = TimeDependence(column, _compare_splits(case, forward, axis))
        if case.study.is_subsampled and evidence.test.decision != Decision.DETECTED:
            evidence = min(evidence, _test_latest_rows(case, forward, axis), key=lambda e: e.test.decision)
        if optimism := evidence.test.detected_optimism:
            columns = () if column is None else (column,)
            detection = optimism.make_detected_result(evidence, columns=columns, explains_gap=True)
            return replace(detection, repaired=forward)
        if result.decision == Decision.RULED_OUT:
            result = CheckResult(evidence.test.decision, evidence)
    if result.evidence is NoTimeLeak.NO_TIME_DEPENDENCE and (untestable := _find_untestable_date(case)):
        return CheckResult(Decision.UNDECIDED, untestable)
    return result


def _find_untestable_date(case: Case) -> UntestableDate | None:
    """Return a date column that the splits ignore, if a rare class has too few rows to test it, or None."""
    row_count = count_rare_class_rows(case, case.design.training_rows)
    if row_count is None or row_count >= MIN_RARE_CLASS_ROWS or case.dataset.table is None:
        return None
    for name, times in sorted(parse_date_columns(case.table).items()):
        is_respected = all(
            times.iloc[split.train].max() <= times.iloc[split.test].min() for split in case.design.splits
        )
        if name not in case.allowed_columns and times.nunique() > MIN_DISTINCT_TIMES and not is_respected:
            return UntestableDate(name, row_count)
    return None


def _compare_splits(mixed: Case, forward: Case, axis: TimeAxis) -> StrictSplitResult:
    """Return whether the chronological folds of `forward` along `axis` score worse than those of `mixed`."""
    test = evaluate_strict_split(mixed, forward, MIN_LOSS_RATIO, early_stopping=False)
    test = discount_training_size(discount_refit_error(test, mixed), mixed)
    if test.optimism is None or test.decision == Decision.DETECTED:
        return test
    if math.isnan(test.optimism.scores[1]):  # the later rows lack a class
        return replace(test, decision=Decision.UNDECIDED)
    # Easier later rows can hide a leak in the reported scores. A detection would contradict those scores.
    paired = Optimism(*test.optimism.paired, forward)
    paired_test = StrictSplitResult(paired.classify_loss_increase(MIN_LOSS_RATIO), paired)
    paired_decision = discount_refit_error(paired_test, mixed).decision
    if axis.column is None and paired_decision == Decision.UNDECIDED:
        paired_decision = test.decision  # the row order may not be a time, so only a significant loss counts
    decisions = (
        test.decision,
        Decision.UNDECIDED if paired_decision == Decision.DETECTED else paired_decision,
        classify_ranking_loss(test.optimism, MIN_LOSS_RATIO),
    )
    return replace(test, decision=min(decisions))


def _test_latest_rows(case: Case, forward: Case, axis: TimeAxis) -> TimeDependence:
    """Return the test on as many of the latest rows as the model can be fitted on.

    A random subsample separates the neighbours in time that the user's own fit would fill in between.
    """
    rows = np.delete(case.design.training_rows, case.design.excluded_rows or [])
    rows = np.sort(rows[np.argsort(axis.ranks[rows], kind="stable")][-case.study.max_train_size :])
    mixed_window, forward_window = (
        case.apply_repairs(Resplit(replace(design, splits=make_folds(case.dataset, design, rows))))
        for design in (case.design, forward.design)
    )
    return TimeDependence(axis.column, _compare_splits(mixed_window, forward_window, axis), len(rows))


CHECK = Check(
    code=FindingCode.TIME_LEAK,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is flattered by a split that ignores time",
        meaning="The model fills in between rows that are close in time.",
        test="The score gets worse when the model has to predict later rows.",
        action="Split by time.",
        lesson="cross-validation",
    ),
    examine=check_time_leak,
    preconditions=(
        HAS_REFITS,
        require_rows(60),
        Precondition(
            lambda case: case.design.time is not None or not case.design.n_validation,
            "folds, but here the validation rows set the split",
        ),
    ),
    fault_kinds=("target-drift", "loss-drift", "slope-drift", "panel"),
)
