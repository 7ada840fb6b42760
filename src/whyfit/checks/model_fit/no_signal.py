"""`no-signal`: a material gain over a constant is ruled out, for the model and for every candidate."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    Explanation,
    Interruption,
    Stage,
    make_undecided_result,
)
from whyfit.checks.case import Case
from whyfit.checks.measurements.rank_correlation import compute_rank_correlation_z
from whyfit.checks.precedence import EXPLAINED_BY_DRIFT, Precedence
from whyfit.checks.preconditions import HAS_TRIALS
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.metrics.differences import compute_paired_gain
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect

# z-scores of the rank correlation of predictions and target. The best of several candidates needs more.
WEAK_SIGNAL_Z, WEAK_SIGNAL_Z_FOR_BEST_CANDIDATE, CONCLUSIVE_SIGNAL_Z = 2.0, 2.5, 4.0
MIN_ROWS_PER_CLASS = 30  # with fewer rows, even an AUC of 0.65 could go undetected


@dataclass(frozen=True)
class SignalEvidence:
    best_gain: Estimate  # of the model or its best candidate over the constant, in the surrogate loss
    is_gain_ruled_out: bool


def check_no_signal(case: Case) -> CheckResult:
    """Test whether neither the model nor any candidate predicts the target better than a constant.

    The surrogate loss decides, since accuracy can stay flat while the ranking is informative.
    """
    surrogate = case.surrogate
    pairs = [(case.baseline, case.held_out)] + [
        (trial.validator.baseline_predictions.select_folds(trial.after.held_out.folds), trial.after.held_out)
        for trial in case.tuner.final_trials
    ]
    baseline, best = min(
        pairs,
        key=lambda pair: (
            pair[1].compute_mean_loss(surrogate.loss) / (pair[0].compute_mean_loss(surrogate.loss) or 1)
        ),
    )
    gain = compute_paired_gain(baseline, best, surrogate)
    min_effect_size = surrogate.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, baseline)
    evidence = SignalEvidence(gain, classify_effect(gain, min_effect_size) == Decision.RULED_OUT)
    # A model can rank the rows well and still lose to the constant, as with a rare class or heavy tails.
    model_z, best_z = compute_rank_correlation_z(case.held_out), compute_rank_correlation_z(best)
    if gain.low > 0 or max(model_z, best_z) > CONCLUSIVE_SIGNAL_Z:
        return CheckResult(Decision.RULED_OUT, evidence)
    if case.tuner.stop_reason:
        return CheckResult(Decision.NOT_TESTED, Interruption(case.tuner.stop_reason))
    if not evidence.is_gain_ruled_out:
        result = make_undecided_result(evidence, gain, min_effect_size, case)
        return result if surrogate == case.metric else replace(result, effect=None)
    tested_classes = case.held_out.select_distinct_rows().y_true  # a subsample has fewer than the dataset
    has_rare_class = (
        case.dataset.task == "classification"
        and np.sort(np.bincount(tested_classes, minlength=2))[-2] < MIN_ROWS_PER_CLASS
    )
    may_have_signal = model_z > WEAK_SIGNAL_Z or best_z > WEAK_SIGNAL_Z_FOR_BEST_CANDIDATE or has_rare_class
    return CheckResult(Decision.UNDECIDED if may_have_signal else Decision.DETECTED, evidence)


CHECK = Check(
    code=FindingCode.NO_SIGNAL,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Nothing tried predicts `{target}` materially better than a constant does",
        meaning="The inputs say nothing about the target.",
        test="Nothing tried beats a constant.",
        action="Find better columns.",
        lesson="bias-variance",
    ),
    examine=check_no_signal,
    preconditions=(HAS_TRIALS,),
    explained_by=(
        EXPLAINED_BY_DRIFT,
        # Once the columns that were derived from the target are removed, no signal may be left.
        Explanation(Precedence.EVALUATION, (FindingCode.FITTED_BEFORE_SPLIT,)),
    ),
)
