"""Mistakes between a model's output and its targets, each detected by undoing it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from whyfit.arrays import IndexArray
from whyfit.checks.measurements.rank_correlation import compute_rank_correlation_z
from whyfit.checks.measurements.sampling import assign_unit_folds
from whyfit.metrics.losses import Loss
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions

MIN_INVERSION_Z = 2.33  # of the rank correlation after one correction: a one-sided level of 1%
MAX_FLIPPED_FREQUENCY_ERROR = 0.2  # of the distance between the class frequency and its complement
MIN_ALIGNMENT_Z = 5.0  # higher, because it is the best of about twenty alignments
MAX_ROW_SHIFT = 10  # header lines, lags and windows shift rows by this little


@dataclass(frozen=True, eq=False)
class OutputCorrection:
    """The predictions after a mistake was undone."""

    corrected: Predictions


@dataclass(frozen=True, eq=False)
class ClassPermutation(OutputCorrection):
    """The output for the class `source_classes[k]` belongs to the class `k`."""

    source_classes: IndexArray


@dataclass(frozen=True, eq=False)
class Negation(OutputCorrection):
    """The predictions have the opposite sign."""


@dataclass(frozen=True, eq=False)
class Offset(OutputCorrection):
    """The predictions are too high by `bias`."""

    bias: float


@dataclass(frozen=True, eq=False)
class RowShift(OutputCorrection):
    """Each target's prediction is `row_count` rows below it, or above it if that is negative."""

    row_count: int


@dataclass(frozen=True, eq=False)
class RowReversal(OutputCorrection):
    """The predictions are in the reverse order of the targets."""


def find_inversion(held_out: Predictions) -> ClassPermutation | Negation | None:
    """Return the permutation of the classes, or the negation, that makes `held_out` informative, or None."""
    if held_out.dataset.task == "regression":
        negated = held_out.with_output(ModelOutput(-held_out.said.value))
        return Negation(negated) if compute_rank_correlation_z(negated) > MIN_INVERSION_Z else None
    source_classes = _match_classes(held_out)
    if np.array_equal(source_classes, np.arange(len(source_classes))):
        return None
    tested = corrected = _permute_classes(held_out, source_classes)
    if len(source_classes) > 2:  # the best of so many permutations must be tested on other rows
        is_tested = assign_unit_folds(held_out.units, 2) == 0
        if is_tested.all():
            return None
        tested = _permute_classes(held_out[is_tested], _match_classes(held_out[~is_tested]))
    if compute_rank_correlation_z(tested) > MIN_INVERSION_Z or _restores_frequency(corrected):
        return ClassPermutation(corrected, source_classes)
    return None


def _restores_frequency(flipped: Predictions) -> bool:
    """Return whether the mean of the `flipped` predictions is the frequency of the rare one of two classes.

    That shows an inversion where the class has too few rows for a test of the ranking.
    """
    if len(flipped.dataset.classes) != 2:
        return False
    imbalance = abs(1 - 2 * flipped.y_true.mean())
    return bool(imbalance > 0.5 and abs(flipped.residuals.mean()) < MAX_FLIPPED_FREQUENCY_ERROR * imbalance)


def _match_classes(held_out: Predictions) -> IndexArray:
    """Return for each class the output column whose scores covary most with it, using each column once."""
    class_count = len(held_out.dataset.classes)
    scores = held_out.said.get_ranking_scores(class_count)
    covariances = np.zeros((class_count, class_count))
    np.add.at(covariances, held_out.y_true, scores - scores.mean(axis=0))
    return np.asarray(linear_sum_assignment(covariances, maximize=True)[1])


def _permute_classes(held_out: Predictions, source_classes: IndexArray) -> Predictions:
    """Return `held_out` with the output for the class `source_classes[k]` assigned to the class `k`."""
    output, decision = held_out.said, held_out.said.decision
    if decision is not None:
        decision = -decision if decision.ndim == 1 else decision[:, source_classes]
    proba = None if output.proba is None else output.proba[:, source_classes]
    # If only the scores were permuted, the labels are right already.
    labels = np.argsort(source_classes)[output.value]
    labels = max(labels, output.value, key=lambda codes: np.count_nonzero(codes == held_out.y_true))
    return held_out.with_output(ModelOutput(labels, proba, decision))


def find_misalignment(held_out: Predictions) -> RowShift | RowReversal | None:
    """Return the shift or the reversal of the rows that makes `held_out` informative, or None."""
    indices = np.arange(len(held_out))
    max_shift = min(MAX_ROW_SHIFT, len(held_out) // 4)
    candidates: list[RowShift | RowReversal] = [RowReversal(held_out.with_output(held_out.said[::-1]))]
    for shift in (*range(-max_shift, 0), *range(1, max_shift + 1)):
        paired = indices[max(-shift, 0) : len(indices) - max(shift, 0)]
        candidates.append(RowShift(replace(held_out[paired], said=held_out.said[paired + shift]), shift))
    z_scores = [compute_rank_correlation_z(candidate.corrected) for candidate in candidates]
    return candidates[int(np.argmax(z_scores))] if max(z_scores) > MIN_ALIGNMENT_Z else None


def remove_offset(held_out: Predictions, loss: Loss) -> Offset:
    """Return the regression predictions `held_out` plus the constant that minimizes `loss`."""
    offset = loss.compute_optimal_offset(held_out.y_true - held_out.said.value, held_out.weights)
    return Offset(held_out.with_output(ModelOutput(held_out.said.value + offset)), -offset)
