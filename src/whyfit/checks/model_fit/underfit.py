"""`underfit`: the model misses structure that is in the data."""

import numpy as np

from whyfit.checks import precedence
from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    Explanation,
    Limit,
    Precondition,
    Stage,
    make_undecided_result,
)
from whyfit.checks.case import Case
from whyfit.checks.model_fit import residual_model
from whyfit.checks.model_fit.causes import check_fit_cause
from whyfit.checks.preconditions import HAS_DENSE_TABLE, HAS_TRIALS
from whyfit.metrics.differences import compute_paired_gain
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.significance import Decision, classify_effect

MAX_REPORTED_COLUMNS = 3
MIN_SAMPLED_ROWS_PER_CLASS = 100  # with fewer, each half has too few to learn what the model misses


def check_underfit(case: Case) -> CheckResult:
    """Test whether more capacity helps, or without refits, whether the features predict the residuals."""
    if case.optional_tuner is not None:
        return check_fit_cause(case, FindingCode.UNDERFIT)
    fit = residual_model.fit_residual_model(case)
    gain = compute_paired_gain(fit.before, fit.after, case.metric)
    min_effect_size = case.compute_min_effect_size(fit.before)
    if (decision := classify_effect(gain, min_effect_size)) == Decision.RULED_OUT:
        return CheckResult(decision, fit, omissions=_list_undersampled_classes(case, fit))
    if decision == Decision.UNDECIDED:
        return make_undecided_result(fit, gain, min_effect_size, case)
    return CheckResult(decision, fit, columns=tuple(fit.columns[:MAX_REPORTED_COLUMNS]), effect=gain)


def _list_undersampled_classes(case: Case, fit: residual_model.ResidualModelResult) -> tuple[Omission, ...]:
    """Return an omission if the residual model's subsample has too few rows of a class that has more."""
    if case.dataset.task == "regression" or len(fit.before) < residual_model.MAX_RESIDUAL_MODEL_ROWS:
        return ()
    class_count = len(case.dataset.classes)
    sampled, total = (np.bincount(part.y_true, minlength=class_count) for part in (fit.before, case.held_out))
    examined_count = int((sampled >= np.minimum(total / 2, MIN_SAMPLED_ROWS_PER_CLASS)).sum())
    return (Omission("classes", examined_count, class_count),) if examined_count < class_count else ()


def _can_test_capacity(case: Case) -> bool:
    """Return whether `case` has trials, or has no refits but enough data for a residual model."""
    return HAS_TRIALS.is_met(case) or (
        not case.can_refit
        and HAS_DENSE_TABLE.is_met(case)
        and len(case.held_out) >= residual_model.MIN_RESIDUAL_MODEL_ROWS
    )


CHECK = Check(
    code=FindingCode.UNDERFIT,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Your model underfits",
        meaning="The model misses structure that is there.",
        test="More capacity lowers both losses.",
        action="Add features or capacity.",
        lesson="overfitting",
    ),
    examine=check_underfit,
    preconditions=(
        Precondition(
            _can_test_capacity,
            f"{HAS_TRIALS.requirement}, or the inputs of {residual_model.MIN_RESIDUAL_MODEL_ROWS} rows",
        ),
    ),
    # These apply to the residual model, which is used only without refits. A material gain shows in that many
    # rows, or else the interval leaves it undecided. The columns are the best of a screen over all of them.
    limits=(
        Limit(
            "rows",
            residual_model.MAX_RESIDUAL_MODEL_ROWS,
            lambda case: 0 if case.can_refit else len(case.held_out),
            can_hide_fault=False,
        ),
        Limit(
            "columns",
            residual_model.MAX_RESIDUAL_MODEL_COLUMNS,
            lambda case: 0 if case.can_refit else case.table.shape[1],
            can_hide_fault=False,
        ),
    ),
    explained_by=(
        precedence.EXPLAINED_BY_NO_SIGNAL,
        # The smaller change is the cause if it recovers most of the gain.
        Explanation(
            precedence.Precedence.RECALIBRATION,
            (FindingCode.MISCALIBRATED,),
            lambda cause, symptom: (
                precedence.compute_gain_ratio(cause, symptom) >= precedence.MIN_COMPARABLE_GAIN_FRACTION
            ),
        ),
        precedence.EXPLAINED_BY_THRESHOLD,
    ),
)
