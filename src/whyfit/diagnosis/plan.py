"""The plan: the repairs and the best fix, with the predictions that result from applying them."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from whyfit.arrays import Estimator
from whyfit.checks.case import Case
from whyfit.checks.repairs import Resplit
from whyfit.diagnosis.ranking import MeasuredFix
from whyfit.diagnosis.state import DiagnosisState
from whyfit.errors import BudgetExceededError, InputError
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.metrics.predictions import Predictions
from whyfit.tuning.trial import EvaluatedFix

# Further folds would each cost a fit of a large table, and narrow an interval of about 2% only slightly.
SUFFICIENT_TEST_ROWS = 8_000


@dataclass(frozen=True, eq=False)
class MeasuredPlan:
    """The repairs of `case`, then `fix`, and the held-out `predictions` after both."""

    case: Case
    fix: MeasuredFix | None
    predictions: Predictions


def build_plan_case(state: DiagnosisState) -> Case:
    """Return the evaluation that the plan is measured on: the repaired one, except after a shift.

    Folds of the training rows hide a shift that the user's new rows will have, so the validation rows stay.
    """
    if (run := state.shift_run) is None:
        return state.case
    case: Case = run.subject
    later_repairs = state.case.repairs[len(run.result.repairs) :]
    repairs = [repair for repair in later_repairs if not isinstance(repair, Resplit)]
    return case.apply_repairs(*repairs) if repairs else case


def measure_plan(state: DiagnosisState, fixes: Sequence[MeasuredFix]) -> MeasuredPlan:
    """Return the plan with the first of the ranked `fixes`, if that is recommended."""
    case = build_plan_case(state)
    fix = fixes[0] if fixes and fixes[0].is_recommended else None
    if fix and (predictions := predict_with_fix(state, case, fix, may_fit=not state.stop_reason)):
        return MeasuredPlan(case, fix, predictions)
    try:
        return MeasuredPlan(case, None, case.held_out)
    except (BudgetExceededError, InputError):
        return MeasuredPlan(state.case, None, state.case.held_out)


def predict_with_fix(
    state: DiagnosisState, case: Case, fix: MeasuredFix, *, may_fit: bool = False
) -> Predictions | None:
    """Return the held-out predictions of `fix` on the evaluation of `case`, or None if there are none.

    They come from cached fits, and if `may_fit` also from the fits that these lack.
    """
    if isinstance(fix.test, EvaluatedFix) and fix.test.final_predictions and case is state.case:
        return fix.test.final_predictions
    if fix.model is None:
        return fix.test.after
    validator, fold_count = _select_validator(state, case, fix), len(case.study.splits)
    if may_fit:
        with suppress(BudgetExceededError, KeyboardInterrupt):  # the cached fits still give a score
            folds = _select_missing_folds(validator, fix.model, fold_count)
            validator.evaluate_models([fix.model], folds, "Scoring the plan")
    result = validator.get_cached_result(fix.model, range(fold_count))
    if len(result.errors) < len(result.fits):
        return result.held_out
    return fix.test.after if case is state.case else None


def _select_validator(state: DiagnosisState, case: Case, fix: MeasuredFix) -> CrossValidator:
    """Return the cross-validator of `case`, subsampled as in the final test so that `fix` fits in memory."""
    tuner = state.shifted_tuner or state.case.optional_tuner
    if tuner and not fix.is_repair and (state.shifted_tuner or case is state.case):
        return tuner.final_folds.validator
    return case.study


def _select_missing_folds(validator: CrossValidator, model: Estimator, fold_count: int) -> list[int]:
    """Return the first folds that `model` must still be fitted on to test `SUFFICIENT_TEST_ROWS` rows.

    Folds in time differ systematically, so all of those are needed.
    """
    cached = {fold for fold, _, _ in validator.get_cached_result(model, range(fold_count)).fits}
    missing = [fold for fold in range(fold_count) if fold not in cached]
    if validator.design.time is not None:
        return missing
    tested_count = sum(len(validator.splits[fold].test) for fold in cached)
    counts_before = np.cumsum([tested_count, *(len(validator.splits[fold].test) for fold in missing)])
    return missing[: int(counts_before.searchsorted(SUFFICIENT_TEST_ROWS))]
