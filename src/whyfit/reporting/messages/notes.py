"""The notes and labels of a diagnosis that belong to no finding."""

from collections.abc import Iterator

import numpy as np

from whyfit.diagnosis import stages
from whyfit.diagnosis.ranking import MeasuredFix
from whyfit.diagnosis.review import find_suspicious_labels
from whyfit.diagnosis.state import DiagnosisState, StageFunction
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.evaluation.prediction_table import RowCounts
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import format_count, format_number
from whyfit.stats.intervals import MIN_UNITS_FOR_INTERVAL
from whyfit.tuning.trial import EvaluatedFix

STAGE_LABELS: dict[StageFunction, str] = {
    stages.check_evaluation: "checks of the evaluation",
    stages.check_shift: "checks for shift",
    stages.measure_importances: "what the score rests on",
    stages.check_model_fit: "trials of changes to the model",
    stages.check_errors: "checks of where the model fails",
    stages.evaluate_standalone_fixes: "trials of class weights and of fewer columns",
    stages.tune_on_shifted_rows: "trials on the shifted rows",
    stages.build_ensemble: "an average with other models",
    stages.measure_learning_curve: "the learning curve",
    stages.measure_variance: "the split into bias and variance",
    stages.run_all_checks: "checks of the predictions",
    stages.run_user_checks: "your own checks",
}


def describe_scoring(state: DiagnosisState) -> Iterator[str]:
    """Yield a note if the score differs from the mean over folds, or its interval covers too few units."""
    held_out, metric, design = state.original_predictions, state.case.metric, state.original.design
    if metric.is_pooled(held_out):
        fold_mean = float(np.mean([metric.score_sample(held_out[fold]) for fold in held_out.fold_indices]))
        clause = f"; their mean is {format_number(fold_mean)}" if np.isfinite(fold_mean) else ""
        if not np.isfinite(fold_mean) or format_number(fold_mean) != format_number(metric.score(held_out)):
            yield f"The folds are too small to have a {metric.label} each, so they are pooled{clause}."
    if not design.is_independent and (unit_count := len(np.unique(held_out.units))) < MIN_UNITS_FOR_INTERVAL:
        unit = "period" if design.groups is None else "group"
        yield f"Only {format_count(unit_count, unit)} could be tested, so no interval covers other {unit}s."


def describe_subsamples(state: DiagnosisState, requested: CrossValidator) -> Iterator[str]:
    """Yield a note for each way in which the fits used other rows than the splits of `requested`."""
    fitted, tuner = state.original.study, state.case.optional_tuner
    if len(fitted.splits) < len(requested.splits):
        yield (
            f"The scores rest on the {len(fitted.splits)} of {len(requested.splits)} splits that were fitted."
        )
    if fitted.max_train_size < requested.max_train_size:
        yield (
            f"Your model was fitted on a subsample: {fitted.max_train_size:,} of each split's "
            f"{requested.max_train_size:,} training rows."
        )
    if state.shifted_tuner:
        yield "The fixes are judged on the validation rows."
    if tuner and tuner.screening_trials:
        screening_size, final_size, full_size = (
            folds.validator.max_train_size for folds in (tuner.screening_folds, tuner.final_folds, tuner)
        )
        if screening_size < full_size:
            yield (
                f"Changes were screened on a subsample of {screening_size:,} training rows, "
                f"and the best of them tested on {'' if final_size < full_size else 'all '}{final_size:,}."
            )


def describe_row_counts(counts: RowCounts, checked_row_count: int) -> Iterator[str]:
    """Yield notes that account for the rows of a table that were not scored, or not among those checked."""
    for reason, count in (
        ("without a target", counts.total - counts.with_target),
        ("without a prediction", counts.with_target - counts.with_prediction),
        ("of weight 0", counts.with_prediction - counts.with_weight),
    ):
        if count:
            yield f"Left out {format_count(count, 'row')} {reason}."
    if checked_row_count < counts.with_weight:
        yield (
            f"The score is over all {counts.with_weight:,} rows. "
            f"Causes were searched for in a sample of {checked_row_count:,}."
        )


def describe_fix(fix: MeasuredFix) -> str:
    """Return the note on `fix`: its gain before a shift, its members, or the subsample it was tested on."""
    if fix.is_at_chance:
        return "It improves the score, but is not shown to beat a constant."
    if fix.unshifted_gain:
        return f"Within the training rows it gains {fix.unshifted_gain}."
    if isinstance(fix.test, EvaluatedFix):
        members = [f"{weight:.0%} {name}" for name, weight in fix.test.member_weights.items()]
        return f"{', '.join(members)}." if len(members) > 1 else ""
    fitted_size, full_size = fix.test.best_trial.validator.max_train_size, fix.test.validator.max_train_size
    if fix.gain.low > 0 and fitted_size < full_size:
        return f"It was fitted on {fitted_size:,} of {full_size:,} training rows, where its gain may differ."
    return ""


def describe_suspicious_labels(held_out: Predictions) -> dict[int, str]:
    """Return the reason for reviewing each row whose label disagrees most with its prediction."""
    return {
        row: f"{abs(value):.0f} typical errors {'above' if value > 0 else 'below'} its prediction"
        if held_out.dataset.task == "regression"
        else f"its label gets a probability of {value:.1%}"
        for row, value in find_suspicious_labels(held_out).items()
    }
