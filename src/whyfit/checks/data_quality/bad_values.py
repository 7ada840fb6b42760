"""`bad-values`: a feature holds sentinel values or typos, and treating them as missing lowers the loss."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from whyfit.arrays import BoolArray, FloatArray
from whyfit.checks.base import Check, CheckDescription, CheckResult, Stage, make_undecided_result
from whyfit.checks.case import Case
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.measurements.rare_class import classify_ranking_loss
from whyfit.checks.measurements.slices import standardize_columns
from whyfit.checks.preconditions import HAS_DENSE_TABLE
from whyfit.checks.repairs import BlankOutOfRange
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.data.columns import iter_numeric_columns
from whyfit.errors import InputError
from whyfit.estimators import get_model_kind
from whyfit.estimators.hyperparameters import TREE_BASED_KINDS
from whyfit.metrics.differences import compute_paired_gain, compute_score_gap
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.estimate import Estimate
from whyfit.stats.outliers import MIN_FREQUENT_SENTINEL_FRACTION, find_plausible_range
from whyfit.stats.significance import Decision, classify_effect
from whyfit.tuning.trial import EvaluatedFix

# To justify a refit, blanking must raise a column's R² with the target by this factor plus this amount.
MIN_R2_RATIO, MIN_R2_INCREASE = 1.08, 0.004
# Columns whose R² rises by less, but by this z², count if their increases add up to that amount.
MIN_SQUARED_Z_INCREASE = 12
MIN_SAMPLED_ROWS = 5  # a subsample with fewer of the affected rows does not measure their cost
SENTINEL_VALUES = (-99, -999, -9999, 999, 9999, 99999, 999999)  # a spike at one of these needs no other proof
MAX_ROW_FRACTION_FOR_TREES = 0.02  # so few rows fill at most a leaf or two
MAX_LISTED_COLUMNS = 3  # in the name of the fix and in the finding


class CostTest(Enum):
    """How the cost of the out-of-range values was measured, or why it was not."""

    REFIT = auto()
    REFIT_FAILED = auto()
    AFFECTED_ROWS = auto()  # by comparing the rows that have such values with the others
    NO_TESTED_ROWS = auto()
    ROBUST_TREES = auto()


@dataclass(frozen=True, eq=False)
class BadValuesEvidence:
    """The plausible range of each column that has bad values, worst first, and the test of their cost."""

    range_by_column: Mapping[str, tuple[float, float]]
    test: CostTest | None = None  # None if no column has bad values
    estimate: Estimate | None = None  # the gain of the refit, or the score of the unaffected rows
    error: str = ""


def check_bad_values(case: Case) -> CheckResult:
    """Return whether sentinel values or typos in the features materially worsen the score of `case`."""
    evidence = BadValuesEvidence(_find_plausible_ranges(case))
    if not evidence.range_by_column:
        return CheckResult(Decision.RULED_OUT, evidence)
    masks = [is_out_of_range(case.table[name], bounds) for name, bounds in evidence.range_by_column.items()]
    mask = np.any(masks, axis=0)
    result = _test_cost(case, evidence, mask[case.held_out.rows])
    sampled_count, total = int(mask[np.unique(case.held_out.rows)].sum()), int(mask.sum())
    if case.can_refit and case.study.is_subsampled and sampled_count < min(total, MIN_SAMPLED_ROWS):
        return replace(result, omissions=(Omission("rows", len(case.held_out), len(case.dataset)),))
    return result


def _test_cost(case: Case, evidence: BadValuesEvidence, is_affected: BoolArray) -> CheckResult:
    """Return whether the bad values, which the test rows in `is_affected` have, worsen the score."""
    if not case.can_refit:
        return _compare_affected_rows(case, evidence, is_affected)
    if _is_harmless_for_trees(case, is_affected):
        columns = tuple(evidence.range_by_column)
        return CheckResult(Decision.RULED_OUT, replace(evidence, test=CostTest.ROBUST_TREES), columns=columns)
    return _test_blanking(case, evidence)


def is_out_of_range(column: pd.Series, bounds: tuple[float, float]) -> BoolArray:
    """Return which values of `column` are present and outside `bounds`."""
    return np.asarray((column.notna() & ~column.between(*bounds)).to_numpy(bool))


def _find_plausible_ranges(case: Case) -> dict[str, tuple[float, float]]:
    """Return the plausible range of each column whose outliers mask its relation to the target, worst first.

    Outliers that are informative about the target are real, so their column is not returned.
    """
    rows = np.flatnonzero(case.dataset.has_relevant_weight(np.arange(case.design.n_rows)))
    targets = case.dataset.get_target_matrix(rows)
    # An indicator's R² is at most about this multiple of what it would be with balanced classes.
    r2_scale = 4 * targets.var(axis=0).max() if len(case.dataset.classes) == 2 else 1
    targets = standardize_columns(targets if len(case.dataset.classes) else rankdata(targets, axis=0))
    gains, ranges = {}, {}
    for name, column in iter_numeric_columns(case.table):
        values = column.to_numpy()[rows]
        if name in case.allowed_columns or (bounds := find_plausible_range(values)) is None:
            continue
        is_valid = (values >= bounds[0]) & (values <= bounds[1])
        deviations = np.nan_to_num(values - np.median(values[is_valid]))
        r2_before, r2_after = (
            _compute_max_r2(feature, targets) for feature in (deviations, deviations * is_valid)
        )
        gains[name], ranges[name] = r2_after - MIN_R2_RATIO * r2_before, bounds
    min_gain = min(MIN_R2_INCREASE, MIN_SQUARED_Z_INCREASE / len(rows))
    names = sorted((name for name in gains if gains[name] > min_gain), key=lambda name: -gains[name])
    is_material = sum(gains[name] for name in names) > MIN_R2_INCREASE * r2_scale
    return {name: ranges[name] for name in names if is_material}


def _compute_max_r2(deviations: FloatArray, targets: FloatArray) -> float:
    """Return the largest squared correlation of a column's `deviations` from its median with `targets`.

    The absolute deviations count too, for a U-shaped relation. `targets` must be standardized.
    """
    features = standardize_columns(np.array([deviations, np.abs(deviations)]).T)
    return float(((features.T @ targets / len(targets)) ** 2).max())


def _is_harmless_for_trees(case: Case, is_affected: BoolArray) -> bool:
    """Return whether the model is tree-based, and the `is_affected` rows are few and have little loss.

    A few outliers cannot move a tree's splits, so they cost no more than the loss of their own rows.
    """
    if get_model_kind(case.model) not in TREE_BASED_KINDS or is_affected.mean() > MAX_ROW_FRACTION_FOR_TREES:
        return False
    losses = case.held_out.get_row_losses(case.surrogate.loss) * case.held_out.weights
    return bool(losses[is_affected].sum() < MIN_RELATIVE_EFFECT * losses.sum())


def _test_blanking(case: Case, evidence: BadValuesEvidence) -> CheckResult:
    """Return whether a refit that treats the out-of-range values as missing improves the score of `case`."""
    held_out, columns = case.held_out, tuple(evidence.range_by_column)
    repaired = case.apply_repairs(BlankOutOfRange(evidence.range_by_column))
    try:
        gain = compute_paired_gain(held_out, repaired.held_out, case.metric)
    except (InputError, ValueError) as error:
        evidence = replace(evidence, test=CostTest.REFIT_FAILED, error=str(error))
        return CheckResult(Decision.UNDECIDED, evidence, columns=columns)
    evidence = replace(evidence, test=CostTest.REFIT, estimate=gain)
    fix_name = f"blank bad values in {', '.join(columns[:MAX_LISTED_COLUMNS])}"
    fixes = (EvaluatedFix(fix_name, held_out, repaired.held_out, repaired.model),)
    min_effect_size = case.compute_min_effect_size(held_out)
    decision = classify_effect(gain, min_effect_size)
    if decision == Decision.RULED_OUT:
        ranking = classify_ranking_loss(Optimism(repaired.held_out, held_out, case), 1 + MIN_RELATIVE_EFFECT)
        decision = decision if ranking == Decision.RULED_OUT else Decision.UNDECIDED
        return CheckResult(decision, evidence, columns=columns, evaluated_fixes=fixes)
    if decision == Decision.UNDECIDED:
        # A coarse metric can hide a gain that is significant in the surrogate loss.
        loss_gain = compute_paired_gain(held_out, repaired.held_out, case.surrogate)
        is_proved = loss_gain.low > 0 or any(
            case.table[name].isin(SENTINEL_VALUES).mean() > MIN_FREQUENT_SENTINEL_FRACTION for name in columns
        )
        is_material = gain.value >= min_effect_size or (
            gain.value > 0 and loss_gain.value >= case.compute_min_effect_size(held_out, case.surrogate)
        )
        if not (is_proved and is_material):
            return make_undecided_result(
                evidence, gain, min_effect_size, case, columns=columns, evaluated_fixes=fixes
            )
    return CheckResult(
        Decision.DETECTED,
        evidence,
        columns=columns,
        effect=gain if decision == Decision.DETECTED else None,
        repaired=repaired,
        fix_name=fix_name,
        evaluated_fixes=fixes,
    )


def _compare_affected_rows(case: Case, evidence: BadValuesEvidence, is_affected: BoolArray) -> CheckResult:
    """Return whether the test rows in `is_affected` have a higher loss that materially hurts the score."""
    if is_affected.all() or not is_affected.any():
        return CheckResult(Decision.RULED_OUT, replace(evidence, test=CostTest.NO_TESTED_ROWS))
    held_out, metric, columns = case.held_out, case.metric, tuple(evidence.range_by_column)
    unaffected = held_out[~is_affected]
    evidence = replace(evidence, test=CostTest.AFFECTED_ROWS)
    if metric.sign * (metric.score(unaffected) - metric.score(held_out)) < case.compute_min_effect_size(
        held_out
    ):
        return CheckResult(Decision.RULED_OUT, evidence, columns=columns)
    if compute_score_gap(unaffected, held_out[is_affected], case.surrogate).low > 0:
        evidence = replace(evidence, estimate=metric.estimate_score(unaffected))
        return CheckResult(Decision.DETECTED, evidence, columns=columns)
    return CheckResult(Decision.UNDECIDED, evidence, columns=columns)


CHECK = Check(
    code=FindingCode.BAD_VALUES,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} suffers from bad values in the inputs",
        meaning="An input holds placeholders or typing errors.",
        test="Treating them as missing lowers the loss.",
        action="Correct them, or blank them.",
        lesson="bad-data",
    ),
    examine=check_bad_values,
    preconditions=(HAS_DENSE_TABLE,),
    fault_kinds=("sentinel-values", "typos"),
)
