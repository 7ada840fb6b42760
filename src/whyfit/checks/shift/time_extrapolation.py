"""A gap that the model causes by extrapolating in a date or a counter, which is not concept drift."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.checks.case import Case
from whyfit.checks.measurements.perturbation import predict_with_donors
from whyfit.checks.shift.feature_dependence import find_residual_shift_columns
from whyfit.data.cv_design import Split

MAX_REMAINING_GAP_FRACTION = 0.5  # after the time columns get values from the reference rows


@dataclass(frozen=True)
class TimeExtrapolation:
    columns: tuple[str, ...]


def find_time_extrapolation(case: Case) -> TimeExtrapolation | None:
    """Return the time columns if no drift remains once the current rows get reference values in them."""
    pair = case.periods
    if not case.can_predict or case.dataset.table is None:
        return None
    # These are left out of the pair's features, so reweighting cannot attribute the gap to them.
    columns = tuple(case.table.columns.difference([*pair.features, *pair.ignored_columns], sort=False))
    if not columns:
        return None
    donors = np.random.default_rng(0).choice(pair.reference.rows, (1, len(pair.current)))
    train_rows = case.design.splits[0].train if pair.current_source == "validation" else pair.reference.rows
    variants = predict_with_donors(case, Split(train_rows, pair.current.rows), dict.fromkeys(columns, donors))
    if variants is None:
        return None
    original, interpolated = (replace(pair, current=pair.current.with_output(each.said)) for each in variants)
    gap, remaining_gap = pair.compute_loss_gap(), interpolated.compute_loss_gap()
    is_explained = (
        remaining_gap.value < original.compute_loss_gap().value
        and not interpolated.is_significantly_worse
        and (
            remaining_gap.value < MAX_REMAINING_GAP_FRACTION * gap.value or not interpolated.is_probably_worse
        )
        and not (
            interpolated.is_probably_worse
            and find_residual_shift_columns(replace(case, precomputed_periods=interpolated))
        )
    )
    return TimeExtrapolation(columns) if is_explained else None
