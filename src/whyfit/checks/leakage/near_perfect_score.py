"""What a nearly perfect score rests on, where no leak was found to explain it."""

from collections.abc import Callable
from dataclasses import dataclass

from whyfit.checks.base import CheckResult
from whyfit.checks.case import Case
from whyfit.checks.leakage.leaky_features import LeakProbe
from whyfit.checks.measurements.importance import compute_permutation_importances
from whyfit.stats.significance import Decision

# The model's error over a constant's, below which the score is nearly perfect: an R² of 0.99.
MAX_NEAR_PERFECT_ERROR = 0.01
# Measured targets are rarely predictable beyond an R² of 0.998, so only the user can clear such a score.
MAX_IMPLAUSIBLE_ERROR = 0.002
# The error of a ranking or of labels falls faster than the squared error, so it is scaled up by this factor.
CLASSIFICATION_METRIC_FACTOR = 5
MIN_FRACTION_OF_TOP_IMPORTANCE = 0.05
# Classes that are easy to separate differ in many columns. If the columns other than the leading two leave
# this relative error, the classes are not of that kind.
LEADING_COLUMN_COUNT, MIN_ERROR_OF_OTHER_COLUMNS = 2, 0.6


@dataclass(frozen=True)
class NearPerfectScore:
    columns: tuple[str, ...]  # that it rests on, most important first
    other_error: float | None = None  # the relative error of the columns other than the leading two


def compute_relative_model_error(case: Case) -> float:
    """Return the model's squared error over a constant's, or less if a classification metric shows less."""
    error, baseline_error = (
        float(predictions.weights @ (predictions.residuals**2).sum(axis=1))
        for predictions in (case.held_out, case.baseline)
    )
    ratio = error / baseline_error if baseline_error else 1.0
    if case.dataset.task == "regression":
        return ratio
    loss, baseline_loss = map(case.metric.compute_excess_loss, (case.held_out, case.baseline))
    return (
        min(ratio, CLASSIFICATION_METRIC_FACTOR * loss / baseline_loss)
        if 0 <= loss < baseline_loss
        else ratio
    )


def get_leading_columns(case: Case, probe: LeakProbe) -> list[str]:
    """Return the columns that the model relies on, most important first.

    Where no importance can be measured, they are the two most associated with the target.
    """
    importances = [
        entry for entry in case.compute_once(compute_permutation_importances) if entry.loss.value > 0
    ]
    if not importances:
        return list(probe.table.columns[:LEADING_COLUMN_COUNT])
    min_loss = MIN_FRACTION_OF_TOP_IMPORTANCE * importances[0].loss.value
    return [entry.column for entry in importances if entry.loss.value >= min_loss]


def explain_near_perfect_score(
    case: Case, probe: LeakProbe, repeats_past_targets: Callable[[tuple[str, ...]], bool]
) -> CheckResult | None:
    """Return a result that names the columns behind a nearly perfect score, or None for any other score.

    It is undecided unless those columns are allowed, only repeat past targets, or separate easy classes.
    """
    error = compute_relative_model_error(case)
    if not error < MAX_NEAR_PERFECT_ERROR:
        return None
    columns, other_error = tuple(get_leading_columns(case, probe)), None
    questioned = tuple(name for name in columns if name not in case.allowed_columns)
    if columns[0] in case.allowed_columns or repeats_past_targets(columns):
        is_undecided = False
    elif probe.is_regression:
        is_undecided = error < MAX_IMPLAUSIBLE_ERROR
    elif probe.table.shape[1] <= 2 * LEADING_COLUMN_COUNT:
        is_undecided = False  # the leading columns are half of the table, so the rest can show nothing
    else:
        other_error = probe.compute_error_without(columns[:LEADING_COLUMN_COUNT])
        is_undecided = other_error > MIN_ERROR_OF_OTHER_COLUMNS
    if is_undecided:
        return CheckResult(Decision.UNDECIDED, NearPerfectScore(questioned, other_error), columns=questioned)
    return CheckResult(Decision.RULED_OUT, NearPerfectScore(columns, other_error))
