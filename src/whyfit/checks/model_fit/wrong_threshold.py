"""`wrong-threshold`: under a metric of hard labels, another decision threshold is materially better."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

import numpy as np
from sklearn import clone
from sklearn.model_selection import FixedThresholdClassifier

from whyfit.arrays import Estimator
from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    Explanation,
    Precondition,
    Stage,
    make_undecided_result,
)
from whyfit.checks.case import Case
from whyfit.checks.measurements.corrections import cross_fit_correction, fit_threshold
from whyfit.checks.precedence import EXPLAINED_BY_DATA, MODEL_FIT_CAUSES, Precedence, has_comparable_effect
from whyfit.metrics.catalog import METRICS
from whyfit.metrics.classification import TverskyMetric
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.scorers import FittedModelMetric
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision, classify_effect
from whyfit.tuning.trial import EvaluatedFix

MIN_PREDICTED_TO_ACTUAL_RATIO = 0.05  # a class that is predicted less often is in effect never predicted


class ThresholdOutcome(Enum):
    THRESHOLD_FREE_METRIC = auto()
    ONE_SIDED_METRIC = auto()  # such as recall, which an extreme threshold maximizes
    TUNED = auto()  # the best threshold is the result's evaluated fix


@dataclass(frozen=True)
class UnpredictedClass:
    """A class that the model almost never predicts, although the metric needs no other threshold."""

    threshold_result: CheckResult
    class_index: int
    is_ever_predicted: bool
    balanced_fix_name: str  # the threshold that is best for balanced accuracy
    balanced_accuracies: tuple[float, ...]  # before and after it; empty if the gain is not significant


def check_wrong_threshold(case: Case) -> CheckResult:
    """Test whether a cross-fitted decision threshold improves the user's metric."""
    metric, held_out = case.metric, case.held_out
    if metric.response_type != "labels":
        return CheckResult(Decision.RULED_OUT, ThresholdOutcome.THRESHOLD_FREE_METRIC)
    if (
        isinstance(metric, TverskyMetric)
        and metric.positive_class is not None
        and 0 in (metric.false_negative_weight, metric.false_positive_weight)
    ):
        return _flag_unpredicted_class(
            case, CheckResult(Decision.RULED_OUT, ThresholdOutcome.ONE_SIDED_METRIC)
        )
    threshold, corrected = cross_fit_correction(held_out, partial(fit_threshold, metric=metric))
    model = _build_thresholded_model(case, threshold.value) if case.can_refit else None
    final = held_out.with_output(threshold.apply(held_out))
    fixes = (
        EvaluatedFix(threshold.name, held_out, corrected, model, threshold.code, final_predictions=final),
    )
    gain, min_effect_size = (
        compute_paired_gain(held_out, corrected, metric),
        case.compute_min_effect_size(held_out),
    )
    decision = classify_effect(gain, min_effect_size)
    result = CheckResult(decision, ThresholdOutcome.TUNED, effect=gain, evaluated_fixes=fixes)
    if decision == Decision.DETECTED:
        return replace(result, fix_name=threshold.name)
    if decision == Decision.UNDECIDED:
        result = make_undecided_result(result.evidence, gain, min_effect_size, case, evaluated_fixes=fixes)
    return _flag_unpredicted_class(case, result)


def _build_thresholded_model(case: Case, threshold: float) -> Estimator:
    """Return a clone of the model that predicts the positive class for scores from `threshold` on."""
    return FixedThresholdClassifier(
        clone(case.model),
        threshold=threshold,
        pos_label=case.dataset.classes.tolist()[case.dataset.scored_classes[0]],
        response_method="decision_function" if case.held_out.said.proba is None else "predict_proba",
    )


def _flag_unpredicted_class(case: Case, result: CheckResult) -> CheckResult:
    """Return `result`, made undecided if the model almost never predicts one of the classes.

    A metric that tolerates this may be the wrong metric.
    """
    held_out, metric = case.held_out, METRICS["balanced_accuracy"]
    predicted, actual = (np.bincount(y, held_out.weights, 2) for y in (held_out.said.value, held_out.y_true))
    class_index = int(np.argmin(predicted / np.maximum(actual, 1e-300)))
    if predicted[class_index] > MIN_PREDICTED_TO_ACTUAL_RATIO * actual[class_index]:
        return result
    threshold, corrected = cross_fit_correction(held_out, partial(fit_threshold, metric=metric))
    is_significant = compute_paired_gain(held_out, corrected, metric).low > 0
    scores = (metric.score(held_out), metric.score(corrected)) if is_significant else ()
    evidence = UnpredictedClass(result, class_index, bool(predicted[class_index]), threshold.name, scores)
    return replace(result, decision=Decision.UNDECIDED, evidence=evidence, effect=None)


def _has_binary_scores(case: Case) -> bool:
    """Return whether there are two classes, and the model outputs probabilities or decision scores."""
    output = case.held_out.said
    return len(case.dataset.classes) == 2 and (output.proba is not None or output.decision is not None)


CHECK = Check(
    code=FindingCode.WRONG_THRESHOLD,
    stage=Stage.ERROR_ANALYSIS,
    description=CheckDescription(
        headline="Your model decides at the wrong threshold",
        meaning="The probabilities are cut in the wrong place for the metric.",
        test="Another threshold scores better on fresh rows.",
        action="Tune the threshold to the metric.",
        lesson="threshold",
    ),
    examine=check_wrong_threshold,
    preconditions=(
        Precondition(_has_binary_scores, "two classes, and probabilities or scores"),
        Precondition(
            lambda case: not isinstance(case.metric, FittedModelMetric),
            "a metric that needs only the predictions",
        ),
    ),
    explained_by=(
        *EXPLAINED_BY_DATA,
        Explanation(
            Precedence.MODEL_FIT,
            MODEL_FIT_CAUSES,
            lambda cause, symptom: not has_comparable_effect(symptom, cause),
        ),
    ),
)
