"""Columns whose values are lost in the current rows: constant, missing, or replaced by a placeholder."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray
from whyfit.checks.base import CheckResult
from whyfit.checks.case import Case
from whyfit.checks.measurements.perturbation import predict_perturbed
from whyfit.checks.measurements.reference_current import ReferenceCurrentPair
from whyfit.checks.measurements.sampling import subsample_stratified
from whyfit.checks.shift import decomposition
from whyfit.checks.shift.feature_dependence import is_feature_used
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.data.cv_design import Split
from whyfit.data.subsets import sample_rows
from whyfit.metrics.differences import compute_paired_gain
from whyfit.stats.estimate import Estimate

MIN_RECOVERED_GAP_FRACTION = 0.6  # if less of the gap is recovered, it mostly has another cause
MIN_NEW_PLACEHOLDER_FRACTION = 0.08  # of the current rows, in excess of twice the reference's fraction
MIN_UNSEEN_LEVEL_FRACTION = 0.9  # with fewer unseen values, the column has merely gained some new levels
MAX_CONSTANT_COST_ROWS = 3_000  # reference rows, stratified by class, that measure the cost of a constant

PlaceholderKind = Literal["missing", "mode", "unseen_level"]


@dataclass(frozen=True)
class ConstantColumns:
    """Columns that are constant in the current rows only, and how much score that costs."""

    is_missing_by_column: dict[str, bool]
    cost: Estimate


@dataclass(frozen=True, eq=False)
class NewPlaceholder:
    """A value that stands in for lost data in far more of the current rows than of the reference rows."""

    column: str
    kind: PlaceholderKind
    value: float | None  # of the kind "mode"
    mask: BoolArray
    reference_fraction: float
    current_fraction: float


def check_constant_columns(case: Case) -> CheckResult | None:
    """Return a detection if columns are constant or empty in the current rows only, and that costs score."""
    pair = case.periods
    reference, current = pair.features[~pair.is_current], pair.features[pair.is_current]
    is_missing = {
        name: bool(pd.isna(current[name].iloc[0]))
        for name in pair.shifted_columns
        if current[name].nunique(dropna=False) == 1 < reference[name].nunique()
    }
    if not (names := tuple(is_missing)):
        return None
    # A discrete column is naturally constant within one month or one site. A measurement never is.
    is_corrupted = any(
        is_missing[name]
        or (reference[name].nunique() > MAX_DISCRETE_LEVELS and reference[name].dtype.kind in "iuf")
        for name in names
    )
    is_used = (is_feature_used(pair, name) for name in names)  # lazy, since each is a regression
    gap, cost = pair.metric_gap, _estimate_constant_cost(case, names)
    if cost is None:
        may_cost = pair.is_probably_worse or (is_corrupted and gap.high >= pair.min_effect_size)
        is_detected = may_cost and any(is_used)
    elif cost.value <= 0:  # on few rows, noise can hide the cost of a column that the model does use
        is_detected = is_corrupted and cost.high > 0 and any(is_used)
    else:
        shows_in_gap = cost.low > 0 and gap.value > MIN_RECOVERED_GAP_FRACTION * cost.value
        is_minor_cause = (
            pair.is_significantly_worse and cost.high < (1 - MIN_RECOVERED_GAP_FRACTION) * gap.low
        )
        is_detected = (is_corrupted or shows_in_gap) and not is_minor_cause
    if not is_detected:
        return None
    evidence = ConstantColumns(is_missing, cost or gap)
    return decomposition.make_shift_result(case, evidence, evidence.cost, columns=names, rank=-3)


def _estimate_constant_cost(case: Case, names: tuple[str, ...]) -> Estimate | None:
    """Return the score that reference rows lose when the columns `names` take their constant current value.

    The result is None if there is no model, or if it rejects those values.
    """
    if not case.can_predict:
        return None
    reference = case.periods.reference
    train_rows = case.design.splits[0].train
    if np.isin(train_rows, reference.rows).sum() > len(train_rows) / 2:  # the refit needs the other half
        reference = reference[sample_rows(np.arange(len(reference)), len(reference) // 2)]
    sample = subsample_stratified(reference, MAX_CONSTANT_COST_ROWS, case.metric)
    test_rows = sample.rows
    constants = case.table.iloc[np.full(len(test_rows), case.periods.current.rows[0])].reset_index(drop=True)
    variants = predict_perturbed(
        case,
        Split(np.setdiff1d(train_rows, test_rows), test_rows),
        [{name: constants[name] for name in names}],
    )
    if not variants:
        return None
    original, constant = (sample.with_output(variant.said) for variant in variants)
    return compute_paired_gain(constant, original, case.metric)


def check_placeholders(case: Case) -> CheckResult | None:
    """Return a detection if the current rows with a new placeholder account for most of the gap.

    Lost values cannot be restored, so those rows are compared with the reference instead.
    """
    pair = case.periods
    for name in pair.shifted_columns if pair.is_probably_worse else ():
        for placeholder in find_new_placeholders(pair, name):
            gap = pair.compute_loss_gap(np.where(pair.is_current, placeholder.mask, 1.0))
            contribution = gap.value * placeholder.current_fraction
            if gap.low > 0 and contribution > MIN_RECOVERED_GAP_FRACTION * pair.compute_loss_gap().value:
                return decomposition.make_shift_result(case, placeholder, pair.metric_gap, columns=(name,))
    return None


def find_new_placeholders(pair: ReferenceCurrentPair, name: str) -> Iterator[NewPlaceholder]:
    """Yield each placeholder in the column `name` that is far more frequent in the current rows."""
    column, is_current = pair.features[name], pair.is_current
    reference, current = column[~is_current], column[is_current]
    candidates: list[tuple[PlaceholderKind, float | None, pd.Series]] = [("missing", None, column.isna())]
    is_numeric, is_discrete = column.dtype.kind in "iuf", reference.nunique() <= MAX_DISCRETE_LEVELS
    if is_numeric and not is_discrete and current.notna().any():
        candidates.append(("mode", current.mode()[0], column == current.mode()[0]))
    elif not is_numeric and is_discrete and (~current.isin(reference)).mean() > MIN_UNSEEN_LEVEL_FRACTION:
        candidates.append(("unseen_level", None, ~column.isin(reference)))
    for kind, value, matches in candidates:
        mask = matches.to_numpy(bool, na_value=False)
        before, after = (mask[pair.is_uniform & sample].mean() for sample in (~is_current, is_current))
        if after >= MIN_NEW_PLACEHOLDER_FRACTION + 2 * before:
            yield NewPlaceholder(name, kind, value, mask, before, after)
