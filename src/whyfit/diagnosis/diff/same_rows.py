"""Two models on the same rows: the slices on which the new model is worse or better than elsewhere."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from whyfit.arrays import BoolArray, FloatArray
from whyfit.checks.base import CheckResult, Precondition
from whyfit.checks.case import Case
from whyfit.checks.measurements.slices import (
    MIN_SLICE_ROWS,
    DataSlice,
    SliceFinder,
    select_associated_columns,
)
from whyfit.checks.model_fit import weak_subgroup
from whyfit.checks.preconditions import HAS_TABLE
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.data.subsets import sample_rows
from whyfit.diagnosis.diff.attribution import Attribution, ChangeCause, ScoreChange, compute_remainder
from whyfit.diagnosis.pipeline import run_checks
from whyfit.errors import InputError
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.metrics.differences import compute_mean_gap, compute_paired_gain
from whyfit.metrics.predictions import Predictions
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import estimate_mean
from whyfit.stats.significance import Decision, keep_if_significant

MAX_PAIRED_ROWS = 200_000  # that give the interval of the change; the scores use every row
MIN_RELATIVE_SLICE_CHANGE = 2 * MIN_RELATIVE_EFFECT  # a slice is a small part of the rows, so it needs more
_CAN_SLICE = Precondition[Case](
    lambda case: HAS_TABLE.is_met(case) and len(case.held_out) >= weak_subgroup.MIN_HELD_OUT_ROWS,
    f"other columns, and {weak_subgroup.MIN_HELD_OUT_ROWS} rows",
)


@dataclass(frozen=True, eq=False)
class SliceComparison:
    """Evidence: two models' predictions for the same rows, and the slices on which they differ most."""

    case: Case  # of the new model
    old: Predictions
    new: Predictions

    @cached_property
    def loss_increases(self) -> FloatArray:
        loss = self.case.surrogate.loss
        return self.new.get_row_losses(loss) - self.old.get_row_losses(loss)

    @cached_property
    def worse_slice(self) -> DataSlice | None:
        return self._find_slice(self.loss_increases)

    @cached_property
    def better_slice(self) -> DataSlice | None:
        return self._find_slice(-self.loss_increases)

    def estimate_decline(self, mask: BoolArray) -> Estimate:
        """Return how much the change of predictions for the rows in `mask` worsens the overall score."""
        metric, loss = self.case.metric, self.case.surrogate.loss
        metric_units_per_loss = [
            metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, predictions)
            / (MIN_RELATIVE_EFFECT * predictions.compute_mean_loss(loss) or 1)
            for predictions in (self.old, self.new)
        ]
        increase = estimate_mean(self.loss_increases * mask, self.new.weights, self.new.clusters)
        return increase.scale_by(float(np.mean(metric_units_per_loss)))

    def _find_slice(self, values: FloatArray) -> DataSlice | None:
        """Return a slice with high `values`, selected on one half of the rows and confirmed on the other."""
        units = np.unique(self.new.units, return_inverse=True)[1]
        first_half = np.random.default_rng(0).permutation(units.max() + 1)[units] % 2 == 0
        table = self.case.table.iloc[self.new.rows].reset_index(drop=True)
        finder = SliceFinder(table[select_associated_columns(table, values[:, None], first_half)])
        for half in (first_half, ~first_half):
            candidate = finder.find_best_slice(values * self.new.weights, half, two_sided=False)
            if candidate and self._is_confirmed(values, candidate.mask & ~half, ~candidate.mask & ~half):
                return candidate
        return None

    def _is_confirmed(self, values: FloatArray, inside: BoolArray, outside: BoolArray) -> bool:
        """Return whether the mean of `values` is material on `inside`, and above its mean on `outside`."""
        if inside.sum() < MIN_SLICE_ROWS:
            return False
        sliced, level = self.new[inside], weak_subgroup.CONFIDENCE_LEVEL
        mean = estimate_mean(values[inside], sliced.weights, sliced.clusters, level)
        excess = compute_mean_gap(self.new[outside], sliced, np.r_[values[outside], values[inside]], level)
        min_mean = MIN_RELATIVE_SLICE_CHANGE * self.old[inside].compute_mean_loss(self.case.surrogate.loss)
        return mean.low > 0 and excess.low > 0 and mean.value >= min_mean


def compare_models(before: PredictionTable, after: PredictionTable) -> ScoreChange:
    """Return the change of score between two tables of the same rows, attributed to slices."""
    rows = before.sample_rows(MAX_PAIRED_ROWS)
    old, new = before.build_source(rows), after.build_source(rows)
    if (metric := new.metric) != old.metric:
        raise InputError(
            "The two tables hold different kinds of prediction, "
            "such as labels and probabilities; name a metric that both suit."
        )
    old_score, new_score = before.estimate_score(old), after.estimate_score(new)
    paired_change = compute_paired_gain(old.held_out, new.held_out, metric).scale_by(metric.sign)
    change = paired_change.recenter_interval(new_score.value - old_score.value)
    examine = partial(_examine_slices, old.held_out)
    (run,) = run_checks(
        [replace(weak_subgroup.CHECK, examine=examine, preconditions=(_CAN_SLICE,))], Case(new)
    )
    attributions, comparison = [], run.result.evidence
    if isinstance(comparison, SliceComparison):
        is_unattributed = np.ones(len(comparison.new), dtype=bool)
        for data_slice in filter(None, (comparison.worse_slice, comparison.better_slice)):
            cost = comparison.estimate_decline(data_slice.mask & is_unattributed)
            attributions.append(Attribution(data_slice, cost.scale_by(-metric.sign)))
            is_unattributed &= ~data_slice.mask
    cause = ChangeCause.OTHER_ROWS if attributions else ChangeCause.NEW_MODEL
    attributions.append(Attribution(cause, compute_remainder(change, attributions)))
    return ScoreChange(
        metric, old_score, new_score, change, attributions, [run], (len(old.held_out), len(new.held_out))
    )


def _examine_slices(old: Predictions, case: Case) -> CheckResult:
    """Return whether the predictions of `case` are worse than `old` on some slice in particular."""
    indices = sample_rows(
        np.flatnonzero(case.dataset.has_relevant_weight(old.rows)), weak_subgroup.MAX_HELD_OUT_ROWS
    )
    comparison = SliceComparison(case, old[indices], case.held_out[indices])
    if (worse_slice := comparison.worse_slice) is None:
        return CheckResult(Decision.RULED_OUT, comparison)
    effect = keep_if_significant(comparison.estimate_decline(worse_slice.mask))
    return CheckResult(Decision.DETECTED, comparison, columns=worse_slice.columns, effect=effect)
