"""The rules that make one finding the symptom of another, where several checks share them."""

from enum import IntEnum

from whyfit.checks.base import CheckRun, Explanation
from whyfit.results.codes import FindingCode


class Precedence(IntEnum):
    """The order in which explanations are applied. Where two could explain each other, the lower one wins."""

    EVALUATION = 0
    NO_SIGNAL = 1
    RECALIBRATION = 2
    THRESHOLD = 3
    MODEL_FIT = 4
    SLICE = 5


# The fraction of another fix's gain that a fix must reach to be reported beside it or instead of it.
MIN_COMPARABLE_GAIN_FRACTION = 0.7

SHIFT_CODES = (FindingCode.LABEL_SHIFT, FindingCode.COVARIATE_SHIFT, FindingCode.CONCEPT_DRIFT)
MODEL_FIT_CAUSES = (
    FindingCode.NOT_CONVERGED,
    FindingCode.OVER_REGULARIZED,
    FindingCode.UNDERFIT,
    FindingCode.OVERFIT,
)
# Faults of the evaluation that make the test rows differ from the training rows, as a shift does.
GAP_CAUSES = (
    FindingCode.TIME_LEAK,
    FindingCode.PREPROCESSING_MISMATCH,
    FindingCode.FITTED_BEFORE_SPLIT,
    FindingCode.DUPLICATES,
)

# On rows that drifted over time, a model looks overfitted and miscalibrated, and may lose to a constant.
EXPLAINED_BY_DRIFT = Explanation(
    Precedence.EVALUATION,
    (FindingCode.TIME_LEAK, *SHIFT_CODES),
    lambda cause, symptom: symptom.subject.design.time is not None,
)
# A model that learned an artifact of its training rows makes every kind of error on real rows.
EXPLAINED_BY_TRAINING_ARTIFACT = Explanation(
    Precedence.EVALUATION,
    (FindingCode.FITTED_BEFORE_SPLIT, FindingCode.DUPLICATES),
    lambda cause, symptom: cause.result.explains_gap,
)
# Predictions that are inverted, or paired with the wrong rows, have no signal as they are scored either.
EXPLAINED_BY_NO_SIGNAL = Explanation(
    Precedence.NO_SIGNAL,
    (FindingCode.NO_SIGNAL, FindingCode.BELOW_CHANCE),
    lambda cause, symptom: cause.check.code == FindingCode.NO_SIGNAL or cause.result.explains_gap,
)
# For overfitting, and for every check of the model's errors.
EXPLAINED_BY_DATA = (EXPLAINED_BY_DRIFT, EXPLAINED_BY_TRAINING_ARTIFACT, EXPLAINED_BY_NO_SIGNAL)


def compute_gain_ratio(run: CheckRun, other: CheckRun) -> float:
    """Return the relative gain of the refitted fix of `run` over that of `other`, or 0 if either has none."""
    first, second = run.result.comparison, other.result.comparison
    return (
        first.best_trial.relative_gain / max(second.best_trial.relative_gain, 1e-9)
        if first and second
        else 0.0
    )


def has_comparable_effect(run: CheckRun, other: CheckRun) -> bool:
    """Return whether the effect of `run` is at least `MIN_COMPARABLE_GAIN_FRACTION` of that of `other`."""
    first, second = run.result.effect, other.result.effect
    return bool(first and second and first.value >= MIN_COMPARABLE_GAIN_FRACTION * second.value)


EXPLAINED_BY_THRESHOLD = Explanation(
    Precedence.THRESHOLD, (FindingCode.WRONG_THRESHOLD,), has_comparable_effect
)
