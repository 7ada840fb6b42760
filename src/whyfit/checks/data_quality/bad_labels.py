"""`bad-labels`: a few outlying targets dominate the loss, or a range of targets is misaligned."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from operator import attrgetter

import numpy as np

from whyfit.arrays import BoolArray
from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage
from whyfit.checks.case import Case
from whyfit.checks.data_quality.misalignment import (
    MIN_EXCESS_LOSS_REDUCTION,
    MIN_SCANNED_ROWS,
    MisalignedRange,
    MisalignedTargets,
    find_misaligned_range,
    list_scanned_predictions,
    realign_targets,
)
from whyfit.checks.preconditions import require_rows
from whyfit.checks.repairs import DropRows
from whyfit.data.columns import iter_numeric_columns
from whyfit.data.subsets import sample_rows
from whyfit.errors import InputError
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.outliers import find_plausible_range
from whyfit.stats.significance import Decision
from whyfit.stats.two_sample_tests import compare_distributions, compute_ks_distance

# Outliers account for at least this fraction of the squared error, and at most this fraction of the rows.
MIN_OUTLIER_LOSS_FRACTION = 0.25
MIN_RESIDUAL_FRACTION = 0.5  # of an outlier's distance from the median; with less, the model predicts it
# Outliers are real if their rows differ from the others in a feature by this Kolmogorov-Smirnov test.
MIN_KS_DISTANCE, MAX_KS_P_VALUE = 0.75, 1e-4
MAX_KS_ROWS = 2_000  # on each side, which estimates the distance within 0.03


@dataclass(frozen=True)
class OutlyingTargets:
    """The targets of `rows` (indices in the user's input, the most extreme first) are implausible."""

    rows: tuple[int, ...]
    squared_error_fraction: float | None  # None if none of the rows is tested


class UndecidedReason(Enum):
    """Why a range of targets that may be misaligned is neither detected nor ruled out."""

    LOW_POWER = auto()  # too few rows, or too weak predictions, to tell it from chance
    MODEL_DOES_NOT_GAIN = auto()  # it is significant, but would cost only a better model


@dataclass(frozen=True)
class BadLabelsEvidence:
    """The fault in the labels, if any, and the error if the model could not be fitted without its rows."""

    fault: OutlyingTargets | MisalignedTargets | None = None
    error: str = ""
    is_outside_subsample: bool = False  # the fault is material, but too few of its rows were fitted
    undecided_reason: UndecidedReason | None = None
    realigned_score: float | None = None  # with the targets moved back, if removing them does not help


def check_bad_labels(case: Case) -> CheckResult:
    """Return whether outlying or misaligned targets materially worsen the score of `case`."""
    result = _check_outlying_targets(case)
    if result and result.decision != Decision.RULED_OUT:
        return result
    samples = list_scanned_predictions(case)
    scans = filter(None, (find_misaligned_range(case, sample) for sample in samples))
    misaligned = min(
        (_test_misalignment(case, scan) for scan in scans), key=attrgetter("decision"), default=None
    )
    result = misaligned or result or CheckResult(Decision.RULED_OUT, BadLabelsEvidence())
    # In a table of so few rows, no range could be misaligned and still leave a model to compare it with.
    if samples or len(case.dataset) < 2 * MIN_SCANNED_ROWS:
        return result
    return replace(result, omissions=(Omission("rows", 0, len(case.dataset), "misaligned-targets"),))


def _lowers_excess_loss(case: Case, predictions: Predictions, min_fraction: float) -> bool:
    """Return whether `predictions` lower the excess loss of `case` by more than `min_fraction` of it."""
    before, after = map(case.metric.compute_excess_loss, (case.held_out, predictions))
    return after < (1 - min_fraction) * before


def _test_removal(case: Case, mask: BoolArray, fault: OutlyingTargets | MisalignedTargets) -> CheckResult:
    """Return whether removing the rows in `mask`, which have `fault`, materially lowers the excess loss."""
    repaired = case.apply_repairs(DropRows(mask))
    try:
        is_material = _lowers_excess_loss(case, repaired.held_out, MIN_EXCESS_LOSS_REDUCTION)
    except InputError as error:
        return CheckResult(Decision.UNDECIDED, BadLabelsEvidence(fault, str(error)))
    if is_material:
        return CheckResult(Decision.DETECTED, BadLabelsEvidence(fault), repaired=repaired)
    return CheckResult(Decision.RULED_OUT, BadLabelsEvidence(fault))


def _check_outlying_targets(case: Case) -> CheckResult | None:
    """Return the result for extreme regression targets that the model cannot predict, or None if none are."""
    dataset, y = case.dataset, case.dataset.y
    is_relevant = dataset.has_relevant_weight(np.arange(len(y)))
    if dataset.task != "regression" or (bounds := find_plausible_range(y[is_relevant])) is None:
        return None
    deviations = np.abs(y - np.median(y))
    is_below, is_above = y < bounds[0], y > bounds[1]
    interdecile_range = np.ptp(np.quantile(y[~(is_below | is_above)], [0.1, 0.9]))
    is_outlier = np.zeros(len(y), dtype=bool)
    for tail in (is_below & is_relevant, is_above & is_relevant):
        # Many rows in one tail are a floor, such as "no sale", unless they are far from the other rows.
        if (
            tail.any()
            and deviations[tail].min() >= 2 * interdecile_range
            and not _differs_in_features(case, tail)
        ):
            is_outlier |= tail
    if not 0 < is_outlier.mean() <= MIN_OUTLIER_LOSS_FRACTION:
        return None
    rows = dataset.get_original_indices(np.flatnonzero(is_outlier)[np.argsort(-deviations[is_outlier])])
    fault = OutlyingTargets(tuple(dict.fromkeys(rows.tolist())), None)
    held_out = case.held_out.select_distinct_rows()
    if (is_tested := is_outlier[held_out.rows]).any():
        residuals = held_out.residuals[:, 0]
        is_unpredicted = np.abs(residuals) > MIN_RESIDUAL_FRACTION * deviations[held_out.rows]
        if is_unpredicted[is_tested].mean() <= 0.5:
            return None
        squared_errors = held_out.weights * residuals**2
        fraction = float(squared_errors[is_tested].sum() / squared_errors.sum())
        fault = replace(fault, squared_error_fraction=fraction)
        if fraction < MIN_OUTLIER_LOSS_FRACTION:
            return _check_unsampled_outliers(case, is_outlier, fault)
        return _test_removal(case, is_outlier, fault)
    return _check_unsampled_outliers(case, is_outlier, fault) or _test_removal(case, is_outlier, fault)


def _check_unsampled_outliers(
    case: Case, is_outlier: BoolArray, fault: OutlyingTargets
) -> CheckResult | None:
    """Return a detection if outliers that the subsample lacks would dominate the loss on all rows.

    No feature predicts them, so their loss is that of the median prediction.
    """
    if not (case.can_refit and case.study.is_subsampled):
        return None
    others, rows, loss = (
        case.held_out[~is_outlier[case.held_out.rows]],
        np.flatnonzero(is_outlier),
        case.surrogate.loss,
    )
    median_index = np.argsort(others.predicted_means[:, 0])[len(others) // 2]
    output = others.said[np.full(len(rows), median_index)]
    outliers = Predictions.from_folds(case.dataset, case.design, [(0, rows, output)])
    outlier_loss = outliers.compute_mean_loss(loss) * len(rows)
    total_loss = outlier_loss + others.compute_mean_loss(loss) * (len(case.dataset) - len(rows))
    if outlier_loss < MIN_OUTLIER_LOSS_FRACTION * total_loss:
        return None
    evidence = BadLabelsEvidence(replace(fault, squared_error_fraction=None), is_outside_subsample=True)
    return CheckResult(Decision.DETECTED, evidence, repaired=case.apply_repairs(DropRows(is_outlier)))


def _differs_in_features(case: Case, mask: BoolArray) -> bool:
    """Return whether the rows in `mask` differ from the others in a feature, as random errors would not."""
    if case.dataset.table is None:
        return False
    rows = np.concatenate([sample_rows(np.flatnonzero(side), MAX_KS_ROWS) for side in (mask, ~mask)])
    columns, is_masked = dict(iter_numeric_columns(case.table.iloc[rows])), mask[rows]
    for column in columns.values():
        values = column.fillna(-np.inf).to_numpy()
        # The total variation distance of a discrete column is at most twice its Kolmogorov-Smirnov distance
        # if the outliers lie in one range of it.
        if compute_ks_distance(values[is_masked], values[~is_masked]) > MIN_KS_DISTANCE / 2:
            distance, p_value = compare_distributions(column, is_masked)
            if distance > MIN_KS_DISTANCE and p_value * len(columns) < MAX_KS_P_VALUE:
                return True
    return False


def _test_misalignment(case: Case, scan: MisalignedRange) -> CheckResult:
    """Return whether the range in `scan` is misaligned, and materially worsens the score of `case`."""
    fault = scan.fault
    if not scan.is_significant:
        return CheckResult(
            Decision.UNDECIDED, BadLabelsEvidence(fault, undecided_reason=UndecidedReason.LOW_POWER)
        )
    result = _test_removal(case, scan.mask, fault)
    if result.decision != Decision.RULED_OUT:
        return result
    # A model that is short of rows loses as much by the removal as it gains.
    if fault.offset and case.can_refit:
        realigned = case.source.replace_dataset(realign_targets(case, scan.mask, fault.offset)).held_out
        # The loss of a rare class hardly changes even if a material fraction of its rows is corrected.
        if _lowers_excess_loss(case, realigned, 0 if scan.is_material else MIN_EXCESS_LOSS_REDUCTION):
            evidence = BadLabelsEvidence(fault, realigned_score=case.metric.score(realigned))
            return CheckResult(Decision.DETECTED, evidence)
    if scan.is_material:
        return CheckResult(
            Decision.UNDECIDED, BadLabelsEvidence(fault, undecided_reason=UndecidedReason.MODEL_DOES_NOT_GAIN)
        )
    return result


CHECK = Check(
    code=FindingCode.BAD_LABELS,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} suffers from bad labels",
        meaning="Some targets are impossible, or belong to other rows.",
        test="A few rows, or one stretch, carry the loss.",
        action="Check those rows against their source.",
        lesson="bad-data",
    ),
    examine=check_bad_labels,
    preconditions=(require_rows(40),),
    fault_kinds=("outlying-targets", "misaligned-targets"),
)
