"""`miscalibrated`: recalibrating the predictions improves the user's metric."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from sklearn import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import Pipeline

from whyfit.analysis.calibration import CalibrationCurve, compute_calibration_curve
from whyfit.arrays import Estimator
from whyfit.checks import precedence
from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    CheckRun,
    Explanation,
    Limit,
    Precondition,
    Stage,
    make_undecided_result,
)
from whyfit.checks.case import Case
from whyfit.checks.measurements.corrections import (
    CorrectionFitter,
    can_recalibrate,
    cross_fit_correction,
    fit_affine_correction,
    fit_recalibration,
)
from whyfit.checks.measurements.sampling import subsample_stratified
from whyfit.checks.model_fit.causes import MIN_FRACTION_OF_BEST_GAIN, classify_comparison, find_fit_causes
from whyfit.checks.preconditions import HAS_PROBABILITIES
from whyfit.estimators import has_class_keyed_params
from whyfit.metrics.differences import compute_paired_gain, compute_relative_loss_reduction
from whyfit.models.calibration import GroupCalibrated
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision, classify_effect
from whyfit.tuning.candidate import Candidate, CandidateLevel
from whyfit.tuning.trial import EvaluatedFix, PairedComparison

MAX_SCREENING_ROWS = 20_000
# To justify refits, correcting the stored predictions must remove this fraction of the loss, at this level.
MIN_LOSS_REDUCTION_FOR_REFIT, SCREENING_CONFIDENCE_LEVEL = 0.035, 0.8
MAX_SYMPTOM_GAIN_FRACTION = 0.9  # of the gain from fixing the model; up to it, miscalibration is a symptom
MIN_ISOTONIC_ROWS_PER_CLASS = 150  # isotonic regression inverts any monotonic distortion, but needs this many
CALIBRATION_FOLD_COUNT = 3
MIN_OFFSET_GAIN_FRACTION = 0.9  # of the gain from a scale and an offset; from it on, the offset is preferred
RECALIBRATION_NAME = "recalibrated"


@dataclass(frozen=True)
class CalibrationEvidence:
    """The model's reliability curve, which is None in regression, and what recalibrating showed."""

    curve: CalibrationCurve | None
    recalibrated_curve: CalibrationCurve | None = None  # of a refitted model that improves the metric
    correction_name: str = ""  # of the best correction of the stored predictions, if there are no refits
    main_cause: FindingCode | None = None  # a cause of a poor fit, whose fix gains more
    error: str | None = None  # from fitting the recalibrated model


def check_miscalibrated(case: Case) -> CheckResult:
    """Test whether recalibrated probabilities, or debiased regression outputs, improve the user's metric."""
    evidence = CalibrationEvidence(compute_calibration_curve(case.held_out))
    if case.dataset.task == "regression":
        fit_correction = partial(fit_affine_correction, loss=case.surrogate.loss)
        fitters: list[CorrectionFitter] = [
            partial(fit_correction, fit_slope=slope) for slope in (False, True)
        ]
        return _check_stored_corrections(case, evidence, fitters)
    if case.metric.response_type == "ranks":
        return CheckResult(Decision.RULED_OUT, evidence)
    if case.optional_tuner is not None:
        return _screen_recalibration(case, evidence) or _check_refitted_recalibration(case, evidence)
    if not can_recalibrate(case.held_out):
        return CheckResult(Decision.NOT_TESTED, evidence)
    return _check_stored_corrections(case, evidence, [fit_recalibration])


def _screen_recalibration(case: Case, evidence: CalibrationEvidence) -> CheckResult | None:
    """Return a result if recalibrating the stored predictions shows that refits are not justified.

    A recalibrated model costs `CALIBRATION_FOLD_COUNT` fits per fold.
    """
    stored, surrogate = (
        subsample_stratified(case.held_out, MAX_SCREENING_ROWS, case.surrogate),
        case.surrogate,
    )
    if not can_recalibrate(stored):
        return None
    _, corrected = cross_fit_correction(stored, fit_recalibration)
    loss_reduction = compute_relative_loss_reduction(stored, corrected, surrogate)
    for code in case.compute_once(find_fit_causes):
        cause_gain = max(trial.relative_gain for trial in case.tuner.final_trials if trial.cause == code)
        if MIN_LOSS_REDUCTION_FOR_REFIT <= loss_reduction <= MAX_SYMPTOM_GAIN_FRACTION * cause_gain:
            return CheckResult(Decision.RULED_OUT, replace(evidence, main_cause=code))
    gain = compute_paired_gain(stored, corrected, surrogate)
    if gain.high < (min_effect_size := case.compute_min_effect_size(stored, surrogate)):
        return CheckResult(Decision.RULED_OUT, evidence)
    if (
        loss_reduction < MIN_LOSS_REDUCTION_FOR_REFIT
        or compute_paired_gain(stored, corrected, surrogate, SCREENING_CONFIDENCE_LEVEL).low <= 0
    ):
        return replace(make_undecided_result(evidence, gain, min_effect_size, case), effect=None)
    return None


def _check_refitted_recalibration(case: Case, evidence: CalibrationEvidence) -> CheckResult:
    """Test whether the model scores better when it is refitted inside a calibrator."""
    candidate = Candidate(
        RECALIBRATION_NAME, lambda model: _wrap_in_calibrator(model, case), CandidateLevel.CAPACITY
    )
    comparison = case.tuner.evaluate_standalone(candidate, min_screening_gain=0)
    if not isinstance(comparison, PairedComparison):
        return CheckResult(Decision.UNDECIDED, replace(evidence, error=comparison))
    decision, gain = classify_comparison(comparison, case), comparison.estimate_gain()
    if decision == Decision.RULED_OUT:
        return CheckResult(decision, evidence, effect=gain, comparison=comparison)
    if decision == Decision.UNDECIDED:
        min_effect_size = case.compute_min_effect_size(comparison.before)
        return make_undecided_result(evidence, gain, min_effect_size, case, comparison=comparison)
    evidence = CalibrationEvidence(
        compute_calibration_curve(comparison.before), compute_calibration_curve(comparison.after)
    )
    return CheckResult(decision, evidence, effect=gain, fix_name=RECALIBRATION_NAME, comparison=comparison)


def _check_stored_corrections(
    case: Case, evidence: CalibrationEvidence, fitters: list[CorrectionFitter]
) -> CheckResult:
    """Test whether cross-fitting `fitters` improves the stored predictions. The first is the simplest."""
    held_out = case.held_out
    fixes = tuple(
        EvaluatedFix(
            correction.name,
            held_out,
            corrected,
            code=correction.code,
            final_predictions=held_out.with_output(correction.apply(held_out)),
        )
        for correction, corrected in (cross_fit_correction(held_out, fitter) for fitter in fitters)
    )
    gains = [compute_paired_gain(held_out, fix.after, case.metric) for fix in fixes]
    index = 0 if gains[0].value >= MIN_OFFSET_GAIN_FRACTION * gains[-1].value else -1
    gain, min_effect_size = gains[index], case.compute_min_effect_size(held_out)
    evidence = replace(evidence, correction_name=fixes[index].name)
    if (decision := classify_effect(gain, min_effect_size)) == Decision.RULED_OUT:
        return CheckResult(decision, evidence, evaluated_fixes=fixes)
    if decision == Decision.UNDECIDED:
        return make_undecided_result(evidence, gain, min_effect_size, case, evaluated_fixes=fixes)
    return CheckResult(decision, evidence, effect=gain, fix_name=fixes[index].name, evaluated_fixes=fixes)


def _wrap_in_calibrator(model: Estimator, case: Case) -> Estimator:
    """Return a calibrated copy of `model`, whose inner folds respect the groups and times of `case`."""
    if type(model) is Pipeline:  # wrap only the final step, so that sample weights reach it
        pipeline = clone(model)
        name, final_estimator = pipeline.steps[-1]
        return pipeline.set_params(**{name: _wrap_in_calibrator(final_estimator, case)})
    min_class_count = np.bincount(case.dataset.y[case.design.splits[0].train]).min()
    method = "isotonic" if min_class_count >= MIN_ISOTONIC_ROWS_PER_CLASS else "sigmoid"
    if not case.design.is_independent:
        return GroupCalibrated(clone(model), method, CALIBRATION_FOLD_COUNT)
    cv = StratifiedKFold(CALIBRATION_FOLD_COUNT, shuffle=True, random_state=0)
    return CalibratedClassifierCV(clone(model), method=method, cv=cv, ensemble=has_class_keyed_params(model))


def _gains_less_than_cause(cause: CheckRun, symptom: CheckRun) -> bool:
    """Return whether recalibrating, the fix of `symptom`, gains too little beside the fix of `cause`.

    A model that is not converged or is over-regularized is miscalibrated by that alone, whatever the gains.
    """
    min_ratio = {
        FindingCode.UNDERFIT: MIN_FRACTION_OF_BEST_GAIN,
        FindingCode.OVERFIT: precedence.MIN_COMPARABLE_GAIN_FRACTION,
    }.get(cause.check.code, np.inf)
    return cause.result.comparison is not None and precedence.compute_gain_ratio(symptom, cause) < min_ratio


CHECK = Check[Case](
    code=FindingCode.MISCALIBRATED,
    stage=Stage.ERROR_ANALYSIS,
    description=CheckDescription(
        headline="Your model's probabilities are off",
        meaning="The probabilities don't come true as often as they say.",
        test="Rescaling them lowers the loss.",
        action="Recalibrate.",
        lesson="loss",
    ),
    examine=check_miscalibrated,
    preconditions=(
        Precondition(
            lambda case: (
                HAS_PROBABILITIES.is_met(case) or (not case.can_refit and case.dataset.task == "regression")
            ),
            HAS_PROBABILITIES.requirement,
        ),
    ),
    # The sample keeps rare classes, and only the upper bound of its gain rules the fault out.
    limits=(
        Limit(
            "rows",
            MAX_SCREENING_ROWS,
            lambda case: len(case.held_out) if case.can_refit else 0,
            can_hide_fault=False,
        ),
    ),
    explained_by=(
        *precedence.EXPLAINED_BY_DATA,
        Explanation(precedence.Precedence.THRESHOLD, (FindingCode.WRONG_THRESHOLD,)),
        Explanation(precedence.Precedence.MODEL_FIT, precedence.MODEL_FIT_CAUSES, _gains_less_than_cause),
    ),
)
