"""`preprocessing-mismatch`: a column's unit, coding or missingness differs in the current rows.

A real shift can look exactly like a change of unit. But inverting a real shift makes the score worse.
"""

from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray
from whyfit.checks.base import Check, CheckDescription, CheckResult, Precondition, Stage
from whyfit.checks.case import Case
from whyfit.checks.leakage.bad_split import HAS_NO_SORTED_HOLDOUT
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.preconditions import HAS_DENSE_TABLE, HAS_PERIODS, HAS_TABLE
from whyfit.checks.repairs import ReorderColumns
from whyfit.checks.shift import decomposition
from whyfit.checks.shift.feature_dependence import INTERCEPT, find_residual_shift_columns, is_feature_used
from whyfit.checks.shift.inverse_search import select_corrections
from whyfit.checks.shift.inverse_transforms import (
    MIN_MISMATCH_DISTANCE,
    InverseTransform,
    find_separately_scaled_columns,
    propose_inverse_transforms,
)
from whyfit.checks.shift.lost_values import (
    MIN_RECOVERED_GAP_FRACTION,
    NewPlaceholder,
    check_constant_columns,
    check_placeholders,
    find_new_placeholders,
)
from whyfit.checks.shift.refitted_transformer import (
    RefittedTransformer,
    RefitTrace,
    find_changed_column_meanings,
    find_refitted_decomposition,
)
from whyfit.checks.thresholds import SIGNIFICANCE_LEVEL
from whyfit.errors import InputError
from whyfit.metrics.catalog import METRICS
from whyfit.metrics.differences import compute_paired_gain
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, keep_if_significant

# The loss before an inverse transform over the loss after it. Several are tried, so the bar is above 1.05.
MIN_LOSS_RATIO_PER_INVERSE = 1.08
# The mean squared change of the predictions over their variance. Above it, a weak model's flat loss does not
# rule a mismatch out.
MIN_PREDICTION_CHANGE = 0.1
MIN_RESTORED_GAP_FRACTION = 0.9  # the rest is within the sampling error of a typical gap


class MismatchOutcome(Enum):
    """Evidence without measured values."""

    COLUMN_ORDER = auto()  # the model reads the validation table's reordered columns by position
    NO_MISMATCH = auto()  # without a model, no inverse transform is supported by the targets
    NO_INVERSE_HELPS = auto()  # with a model, no inverse transform restores the score


@dataclass(frozen=True)
class InvertedMismatches:
    """Inverse transforms that restore the score, and their joint gain."""

    inverses: list[InverseTransform]
    gain: Estimate


@dataclass(frozen=True)
class UnprovenMismatch:
    """A mismatch that no real shift resembles, and whose cost the test rows do not decide."""

    inverse: InverseTransform


@dataclass(frozen=True)
class UnlabeledMismatches:
    """The fault of each column that the model uses, found without targets. None stands for a constant."""

    faults: list[InverseTransform | NewPlaceholder | None]


def check_preprocessing_mismatch(case: Case) -> CheckResult:
    """Test whether reordered, constant, transformed or lost values in the current rows explain the gap."""
    pair, is_current = case.periods, _mask_current_rows(case)
    if case.dataset.table is None:  # in a sparse matrix, only a refitted vectorizer is looked for
        refit = find_changed_column_meanings(case, is_current)
        return _make_refit_result(case, refit) if refit else CheckResult(Decision.NOT_TESTED, HAS_DENSE_TABLE)
    if result := _check_column_order(case) or check_constant_columns(case):
        return result
    if refit := find_refitted_decomposition(case, is_current):
        return _make_refit_result(case, refit)
    if not pair.shifted_columns and not find_separately_scaled_columns(case.table, is_current):
        result = CheckResult(Decision.RULED_OUT, decomposition.ShiftOutcome.NO_SHIFTED_COLUMN)
    elif case.can_predict:
        result = _check_inverses_with_model(case, is_current)
    else:
        result = _check_inverses_without_model(case, is_current)
    if isinstance(result.evidence, InvertedMismatches) and _is_score_restored(case, result.evidence):
        return result
    # An inverse transform that leaves part of the gap may have matched only some tokens of a vocabulary.
    refit = find_changed_column_meanings(case, is_current)
    if refit and refit.trace == RefitTrace.REORDERED_VOCABULARY:
        return _make_refit_result(case, refit)
    if result.decision == Decision.DETECTED:
        return result
    return check_placeholders(case) or (_make_refit_result(case, refit) if refit else result)


def _is_score_restored(case: Case, mismatches: InvertedMismatches) -> bool:
    """Return whether inverting `mismatches` recovers `MIN_RESTORED_GAP_FRACTION` of the score gap."""
    return mismatches.gain.value >= MIN_RESTORED_GAP_FRACTION * case.periods.metric_gap.value


def _make_refit_result(case: Case, refit: RefittedTransformer) -> CheckResult:
    """Return a detection of `refit`, or an undecided result if a real shift explains it as well."""
    if refit.is_probable:
        return decomposition.make_shift_result(case, refit, case.periods.metric_gap)
    return CheckResult(Decision.UNDECIDED, refit)


def check_unlabeled_columns(case: Case) -> CheckResult:
    """Test for corrupted columns from features and predictions alone, for current rows without targets."""
    pair, fault_by_column = case.periods, dict[str, InverseTransform | NewPlaceholder | None]()
    for inverse in propose_inverse_transforms(pair, case.table, _mask_current_rows(case)):
        if inverse.is_unambiguous:
            fault_by_column |= {name: inverse for name in inverse.columns if name not in fault_by_column}
    for name in (name for name in pair.shifted_columns if name not in fault_by_column):
        if placeholders := list(find_new_placeholders(pair, name)):
            fault_by_column[name] = placeholders[-1]
        elif pair.features[name][pair.is_current].nunique() == 1:
            fault_by_column[name] = None
    columns = tuple(name for name in fault_by_column if is_feature_used(pair, name))
    evidence = UnlabeledMismatches([fault_by_column[name] for name in columns])
    return CheckResult(Decision.DETECTED if columns else Decision.RULED_OUT, evidence, columns=columns)


def _mask_current_rows(case: Case) -> BoolArray:
    """Return the mask of all the dataset's current rows, of which `case.periods` may hold only a sample."""
    design = case.design
    if design.n_validation or case.precomputed_periods:
        return np.arange(design.n_rows) >= case.training_row_count
    return np.asarray(design.time_ranks >= design.time_ranks[case.periods.current.rows].min())


def _check_column_order(case: Case) -> CheckResult | None:
    """Return a detection if the model scores worse on the validation columns in the order they came in.

    whyfit restores the training order, but the user's own code does not.
    """
    if not (order := case.design.validation_column_order) or not isinstance(case.dataset.X, pd.DataFrame):
        return None
    reorder_columns = partial(pd.DataFrame.take, indices=list(order), axis=1)
    if (output := case.source.predict_transformed(case.design.splits[0], reorder_columns)) is None:
        return None  # the model rejects that order, so the user has seen an error and no score
    original_predictions = case.held_out.with_output(output)
    effect = compute_paired_gain(original_predictions, case.held_out, case.metric)
    if effect.value <= 0:  # as for a model that selects its columns by name
        return None
    return CheckResult(
        Decision.DETECTED,
        MismatchOutcome.COLUMN_ORDER,
        columns=tuple(case.table.columns[index] for index, source in enumerate(order) if index != source),
        effect=keep_if_significant(effect),
        repaired=case.apply_repairs(ReorderColumns(original_predictions)),
    )


def _check_inverses_with_model(case: Case, is_current: BoolArray) -> CheckResult:
    """Apply each inverse transform that helps, and return a detection if together they recover the gap."""
    pair, repaired = case.periods, case
    inverses, columns = list[InverseTransform](), tuple[str, ...]()
    repairs, omissions = select_corrections(case, is_current)
    result = CheckResult(Decision.RULED_OUT, MismatchOutcome.NO_INVERSE_HELPS, omissions=omissions)
    for repair in repairs:
        if not set(columns).isdisjoint((inverse := repair.inverse).columns):
            continue
        try:
            trial = repaired.apply_repairs(repair)
            decision = _classify_improvement(Optimism(trial.held_out, repaired.held_out, repaired), inverse)
        except InputError:  # the model rejects these values
            continue
        if decision == Decision.DETECTED:
            repaired, inverses, columns = trial, [*inverses, inverse], (*columns, *inverse.columns)
        elif decision == Decision.UNDECIDED and result.decision == Decision.RULED_OUT:
            result = CheckResult(decision, UnprovenMismatch(inverse), columns=inverse.columns)
    loss, repaired_loss = (each.held_out.compute_mean_loss(case.surrogate.loss) for each in (case, repaired))
    # The pair has fits of its own, whose loss on such rows can far exceed that of the fit that is scored.
    gap = min(pair.compute_loss_gap().low, loss - pair.reference_loss)
    if not inverses:
        return result
    if loss - repaired_loss < MIN_RECOVERED_GAP_FRACTION * gap:
        # The gap mostly has another cause, but that does not rule out a mismatch beside it.
        unproven = next((inverse for inverse in inverses if inverse.is_unambiguous), None)
        return (
            CheckResult(Decision.UNDECIDED, UnprovenMismatch(unproven), columns=unproven.columns)
            if unproven
            else result
        )
    gain = Optimism(repaired.held_out, case.held_out, case).estimate_effect()
    return CheckResult(
        Decision.DETECTED,
        InvertedMismatches(inverses, gain),
        columns=columns,
        effect=keep_if_significant(gain),
        repaired=repaired,
    )


def _classify_improvement(improvement: Optimism, inverse: InverseTransform) -> Decision:
    """Decide whether `improvement` shows the mismatch that `inverse` inverts.

    One that no real shift resembles needs only a favorable point estimate. Any other is never undecided,
    since it is then attributed to a shift.
    """
    case, decision = improvement.case, improvement.classify_loss_increase(MIN_LOSS_RATIO_PER_INVERSE)
    if decision == Decision.DETECTED or not inverse.is_unambiguous:
        return decision if decision == Decision.DETECTED else Decision.RULED_OUT
    (corrected, original), loss_ratio = improvement.paired, improvement.loss_ratio
    if corrected.said.proba is not None:  # the Brier score of a rare class hardly depends on the model
        losses = [each.compute_mean_loss(METRICS["log_loss"].loss) for each in (original, corrected)]
        loss_ratio = max(loss_ratio, losses[0] / (losses[1] or np.inf))
    if loss_ratio >= MIN_LOSS_RATIO_PER_INVERSE and improvement.is_materially_worse(1):
        return Decision.DETECTED
    # A mismatch that silences an overfitted model improves its score too, but never beyond a constant's.
    loss, baseline_loss = (each.compute_mean_loss(case.surrogate.loss) for each in (original, case.baseline))
    if improvement.estimate_effect().high < 0 and MIN_LOSS_RATIO_PER_INVERSE * loss < baseline_loss:
        return Decision.RULED_OUT
    change = ((corrected.predicted_means - original.predicted_means) ** 2).mean(axis=0).sum()
    is_used = change > MIN_PREDICTION_CHANGE * corrected.predicted_means.var(axis=0).sum()
    # A model that is fitted on all rows may use a column that the subsample was too small to teach.
    is_subsampled = case.can_refit and case.study.is_subsampled
    return Decision.UNDECIDED if is_used or is_subsampled else decision


def _check_inverses_without_model(case: Case, is_current: BoolArray) -> CheckResult:
    """Return a detection of the first inverse transform that the targets support, if there is one.

    A real shift moves the targets along with the predictions, and a mismatch moves only the predictions.
    """
    pair = case.periods
    predictions_shifted, targets_shifted = (
        min(pair.compare_column(pd.Series(column))[1] for column in matrix.T) * matrix.shape[1]
        < SIGNIFICANCE_LEVEL
        for matrix in (
            np.concatenate([sample.predicted_means for sample in pair.samples]),
            case.dataset.get_target_matrix(pair.rows),
        )
    )
    has_diverged = predictions_shifted and not targets_shifted and pair.compute_loss_gap().value > 0
    no_mismatch = decomposition.make_no_gap_result(case, MismatchOutcome.NO_MISMATCH)
    if not (pair.is_probably_worse or has_diverged):
        return no_mismatch
    for inverse in propose_inverse_transforms(pair, case.table, is_current):
        names = inverse.columns
        distance = max(pair.compare_column(pair.features[name])[0] for name in names)
        # If the targets shifted too, the residuals must depend on the column, unlike in a real shift.
        is_supported = not targets_shifted or (
            distance > MIN_MISMATCH_DISTANCE
            and not {*names, INTERCEPT}.isdisjoint(case.compute_once(find_residual_shift_columns))
        )
        is_only_cause = has_diverged and set(pair.shifted_columns) <= set(names)
        if (is_only_cause or (inverse.is_unambiguous and is_supported)) and any(
            is_feature_used(pair, name) for name in names
        ):
            return decomposition.make_shift_result(case, inverse, pair.metric_gap, columns=names)
    return no_mismatch


CHECK = Check(
    code=FindingCode.PREPROCESSING_MISMATCH,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} suffers because the validation rows were prepared differently",
        meaning="A column was prepared differently for validation.",
        test="Undoing the difference restores the score.",
        action="Use one pipeline for both tables.",
        lesson="playbook",
    ),
    examine=check_preprocessing_mismatch,
    preconditions=(
        Precondition(lambda case: case.design.n_validation > 0 or not case.can_refit, "validation rows"),
        HAS_NO_SORTED_HOLDOUT,
        HAS_PERIODS,
        HAS_TABLE,
    ),
    fault_kinds=("column-order", "constant", "inverse-transform", "placeholder", "refitted-transformer"),
    limits=(decomposition.CURRENT_ROW_LIMIT,),
    covered_by=(FindingCode.FITTED_BEFORE_SPLIT,),
)
