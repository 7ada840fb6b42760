"""Decomposing the loss gap into covariate shift and concept drift, and the results that shift checks share.

Both samples are reweighted to their overlap, by the propensity of a row to be a current one.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from whyfit.arrays import FloatArray
from whyfit.checks.base import CheckResult, Limit, make_undecided_result
from whyfit.checks.case import Case
from whyfit.checks.measurements.reference_current import MAX_ROWS_PER_SAMPLE, ReferenceCurrentPair
from whyfit.checks.measurements.slices import rank_associated_columns
from whyfit.checks.repairs import MoveIntoTrainingRows
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT, SIGNIFICANCE_LEVEL
from whyfit.errors import InputError
from whyfit.models.encoder import TableEncoder
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect, keep_if_significant

MIN_SECONDARY_GAP_FRACTION = 0.35  # the smaller kind of shift is reported if it explains this much of the gap
MIN_OVERLAP = 0.08  # the overlap is 1 for identical distributions, and 0 for disjoint ones
# The size of the propensity model: raw columns, encoded features, and features with products or splines.
MAX_CLASSIFIER_COLUMNS, MAX_ENCODED_FEATURES, MAX_INTERACTION_FEATURES, MAX_SPLINE_FEATURES = 30, 150, 8, 3
SPLINE_KNOTS = (-1.5, -0.7, 0, 0.7, 1.5)  # in standard deviations

# The samples keep rare classes, and only the interval of their gap rules a shift out.
CURRENT_ROW_LIMIT = Limit[Case](
    "rows", MAX_ROWS_PER_SAMPLE, lambda case: case.periods.current_row_count, can_hide_fault=False
)


class ShiftOutcome(Enum):
    """Evidence that several shift checks can end with."""

    NO_SHIFTED_COLUMN = auto()
    UNDECIDED_GAP = auto()  # the current rows may or may not score worse


@dataclass(frozen=True)
class GapDecomposition:
    """The gap in loss between the current and the reference rows, and its two components."""

    total: Estimate
    covariate_shift: Estimate
    concept_drift: Estimate
    inputs_differ: bool
    has_overlap: bool
    has_composition_effect: bool = False  # the frequencies of one column's levels explain much of the gap

    @property
    def is_covariate_shift_dominant(self) -> bool:
        return self.inputs_differ and (
            not self.has_overlap
            or self.covariate_shift.value > self.concept_drift.value
            or (self.concept_drift.low <= 0 and self.has_composition_effect)
        )

    def is_substantial(self, component: Estimate) -> bool:
        """Return whether `component` is significant, and above `MIN_SECONDARY_GAP_FRACTION` of the total."""
        return component.low > 0 and component.value > MIN_SECONDARY_GAP_FRACTION * self.total.value


def decompose_gap(case: Case) -> GapDecomposition:
    """Return the loss gap of `case.periods`, split into covariate shift and concept drift."""
    pair, total = case.periods, case.periods.compute_loss_gap()
    if (propensity := _estimate_propensity(pair)) is None:
        return GapDecomposition(total, Estimate(0, 0, 0), total, inputs_differ=False, has_overlap=True)
    # The inputs cannot explain the gap that remains where the two samples overlap.
    weights = np.where(pair.is_current, 1 - propensity, propensity)
    drift = pair.compute_loss_gap(weights)
    overlap = float(weights[pair.is_current].mean() + weights[~pair.is_current].mean())
    shift = total.value - drift.value
    half_width = float(np.hypot(total.high - total.value, drift.high - drift.value))
    return GapDecomposition(
        total,
        Estimate(shift, shift - half_width, shift + half_width),
        drift,
        inputs_differ=True,
        has_overlap=overlap >= MIN_OVERLAP,
        has_composition_effect=has_significant_composition_effect(pair),
    )


def has_significant_composition_effect(pair: ReferenceCurrentPair) -> bool:
    """Return whether a gap is probable, and one column's changed frequencies explain a substantial part."""
    if not pair.is_probably_worse or not pair.shifted_columns:
        return False
    min_effect_size = max(
        MIN_RELATIVE_EFFECT * pair.reference_loss, MIN_SECONDARY_GAP_FRACTION * pair.compute_loss_gap().value
    )
    return any(
        classify_effect(effect, min_effect_size) == Decision.DETECTED
        for effect in pair.composition_effects.values()
    )


def make_no_gap_result(case: Case, evidence: object) -> CheckResult:
    """Return a negative result with `evidence` if a score gap is ruled out, or else an undecided one."""
    pair = case.periods
    if pair.is_gap_ruled_out:
        return CheckResult(Decision.RULED_OUT, evidence)
    return make_undecided_result(ShiftOutcome.UNDECIDED_GAP, pair.metric_gap, pair.min_effect_size, case)


def make_shift_result(case: Case, evidence: object, effect: Estimate, **fields: Any) -> CheckResult:
    """Return the detection of a fault that explains the gap. `fields` are further fields of the result.

    Any model looks overfitted on shifted validation rows, so later checks get folds of the training rows.
    """
    result = CheckResult(
        Decision.DETECTED, evidence, effect=keep_if_significant(effect), explains_gap=True, **fields
    )
    if not (case.can_refit and case.design.tests_validation_rows):
        return result
    try:
        repair = MoveIntoTrainingRows(case.study.redraw_folds().design)
        repaired = replace(case.apply_repairs(repair), precomputed_periods=case.periods)
        _ = repaired.held_out  # fits the new folds, which may fail
    except InputError:
        return result
    return replace(result, repaired=repaired)


def count_shifted_columns(case: Case) -> int:
    """Return the number of columns whose distribution differs between the reference and the current rows."""
    return len(case.periods.shifted_columns)


def _select_classifier_columns(pair: ReferenceCurrentPair) -> list[str]:
    """Return the shifted columns, and then those that the loss and the predictions depend on most."""
    if len(pair.shifted_columns) >= MAX_CLASSIFIER_COLUMNS:
        return list(pair.composition_effects)[:MAX_CLASSIFIER_COLUMNS]
    y_pred = np.concatenate([sample.predicted_means for sample in pair.samples])
    others = rank_associated_columns(
        pair.features.drop(columns=pair.shifted_columns),
        np.column_stack([pair.losses, y_pred]),
        pair.is_uniform,
    )
    return [*pair.shifted_columns, *others][:MAX_CLASSIFIER_COLUMNS]


def _estimate_propensity(pair: ReferenceCurrentPair) -> FloatArray | None:
    """Return each row's out-of-fold probability of being current, from a logistic regression.

    The result is None if no column shifted and the classifier cannot separate the two samples.
    """
    table, shifted, is_current = pair.features, pair.shifted_columns, pair.is_current
    if not (names := _select_classifier_columns(pair)):
        return None
    encoded = np.clip(TableEncoder().fit_transform(table[names]), -6, 6)[:, :MAX_ENCODED_FEATURES]
    left, right = np.triu_indices(min(encoded.shape[1], MAX_INTERACTION_FEATURES))
    top_shifted = (
        TableEncoder().fit_transform(table[shifted[:MAX_SPLINE_FEATURES]])[:, :MAX_SPLINE_FEATURES]
        if shifted
        else encoded[:, :0]
    )
    hinges = [np.maximum(top_shifted - knot, 0) for knot in SPLINE_KNOTS]
    # Scaling a feature up weakens its penalty. It is weakest for shifted columns, and strongest for products.
    X = np.hstack([encoded, 3 * top_shifted, *hinges, encoded[:, left] * encoded[:, right] / 3])
    with config_context(enable_metadata_routing=False):
        propensity: FloatArray = cross_val_predict(
            LogisticRegression(class_weight="balanced", max_iter=200, tol=1e-3),
            X,
            is_current,
            cv=StratifiedKFold(4, shuffle=True, random_state=0),
            method="predict_proba",
            params={"sample_weight": pair.sampling_weights},
        )[:, 1]
    inputs_differ = bool(shifted) or (
        propensity[is_current].mean() > propensity[~is_current].mean()
        and pair.compare_column(pd.Series(propensity))[1] < SIGNIFICANCE_LEVEL
    )
    return np.clip(propensity, 1e-4, 1 - 1e-4) if inputs_differ else None
