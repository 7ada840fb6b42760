"""Two periods: the change of score, attributed to a broken column or to a kind of shift."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from whyfit.checks import load_checks
from whyfit.checks.base import CheckRun, Stage
from whyfit.checks.case import Case
from whyfit.checks.shift import preprocessing_mismatch
from whyfit.checks.shift.decomposition import decompose_gap
from whyfit.data.containers import concatenate_rows
from whyfit.diagnosis.deployed import build_two_period_case
from whyfit.diagnosis.diff.attribution import Attribution, ChangeCause, ScoreChange, compute_remainder
from whyfit.diagnosis.diff.unlabeled import estimate_unlabeled_change
from whyfit.diagnosis.pipeline import get_detections, run_checks
from whyfit.errors import InputError
from whyfit.evaluation.prediction_table import PredictionTable
from whyfit.evaluation.sources import StoredSource
from whyfit.metrics.differences import compute_score_gap
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.estimate import Estimate
from whyfit.stats.stratified_sampling import WeightedSample

MAX_CHECKED_ROWS = 8_000  # of each period, which is enough to detect a change of 10% in the loss


def compare_periods(before: PredictionTable, after: PredictionTable) -> ScoreChange:
    """Return the change of score from the rows of `before` to the other rows of `after`, with its causes."""
    has_targets = after.row_counts.with_target > 0
    old_sample, new_sample = _draw_samples(before, after, has_targets)
    source = _concatenate_samples(before, after, old_sample, new_sample, has_targets)
    is_later = source.problem.get_original_indices(source.held_out.rows) >= len(old_sample.indices)
    earlier, later, metric = source.select_rows(~is_later), source.select_rows(is_later), source.metric
    row_counts = len(earlier.held_out), len(later.held_out)
    if min(row_counts) < 2:
        raise InputError("Each table needs at least 2 rows with a target and a prediction.")
    is_sampled = max(len(before), len(after)) > MAX_CHECKED_ROWS
    can_hide_fault = before.can_sample_hide_fault(old_sample) or (
        has_targets and after.can_sample_hide_fault(new_sample)
    )
    omission = Omission("rows", sum(row_counts), len(before) + len(after), can_hide_fault=can_hide_fault)
    omissions = (omission,) if is_sampled else ()
    case = replace(build_two_period_case(source, is_later, "later"), omissions=omissions)
    old_score = before.estimate_score(earlier)
    if not has_targets:
        return estimate_unlabeled_change(case, old_score, row_counts)
    new_score, runs = after.estimate_score(later), _check_shift(case)
    if is_sampled:
        change = new_score.subtract_independent(old_score)
    else:
        change = compute_score_gap(earlier.held_out, later.held_out, metric).scale_by(-metric.sign)
    return ScoreChange(
        metric, old_score, new_score, change, _attribute_change(case, runs, change), runs, row_counts
    )


def _draw_samples(before: PredictionTable, after: PredictionTable, has_targets: bool) -> list[WeightedSample]:
    """Return a sample of each table. Without targets to stratify both by, they are unweighted."""
    if has_targets:
        return [table.draw_weighted_sample(MAX_CHECKED_ROWS) for table in (before, after)]
    return [table.draw_unweighted_sample(MAX_CHECKED_ROWS) for table in (before, after)]


def _concatenate_samples(
    before: PredictionTable,
    after: PredictionTable,
    old_sample: WeightedSample,
    new_sample: WeightedSample,
    has_targets: bool,
) -> StoredSource:
    """Return the rows of `before` in `old_sample`, followed by those of `after` in `new_sample`."""
    old_rows, new_rows = old_sample.indices, new_sample.indices

    def concatenate_columns(old: Any, new: Any) -> Any:
        return pd.concat([old.iloc[old_rows], new.iloc[new_rows]], ignore_index=True)

    y = concatenate_columns(before.y, after.y)
    if not has_targets:  # placeholders from the reference rows, which keep the rows in and are never read
        old_y = before.y.iloc[old_rows]
        y = pd.concat(
            [old_y, old_y.dropna().iloc[np.arange(len(new_rows)) % old_y.count()]], ignore_index=True
        )
    get_features = None
    if before.get_features and after.get_features:
        old_features = before.get_features(old_rows)
        # A column that the later table lacks counts as missing there.
        new_features = after.get_features(new_rows).reindex(columns=old_features.columns)
        get_features = concatenate_rows(old_features, new_features).infer_objects().take
    roles = {role: concatenate_columns(values, after.roles[role]) for role, values in before.roles.items()}
    predicted = concatenate_columns(before.predicted, after.predicted)
    table = PredictionTable(y, predicted, roles, get_features, before.options)
    source = table.build_source(np.arange(len(table)))
    # Only the predictions carry the sampling weights, so that the checks can tell them from the user's.
    sampled_rows = source.problem.get_original_indices(source.held_out.rows)
    weights = source.held_out.weights * np.append(old_sample.weights, new_sample.weights)[sampled_rows]
    return replace(
        source,
        held_out=replace(source.held_out, weights=weights),
        baseline_predictions=replace(source.baseline_predictions, weights=weights),
    )


def _check_shift(case: Case) -> list[CheckRun]:
    """Return the runs of the checks that compare two periods."""
    # Between two periods a broken column is ranked among the shifts, since there is no evaluation to repair.
    mismatch = replace(preprocessing_mismatch.CHECK, stage=Stage.SHIFT)
    shift_checks = (check for check in load_checks().values() if check.stage == Stage.SHIFT)
    return list(run_checks([mismatch, *shift_checks], case))


def _attribute_change(case: Case, runs: Sequence[CheckRun], change: Estimate) -> list[Attribution]:
    """Return the causes of `change`. Those of an improvement are the causes of the decline in reverse."""
    if (periods := case.optional_periods) is None:
        return [Attribution(ChangeCause.UNATTRIBUTED, change)]
    if periods.metric_gap.high >= 0 or get_detections(runs):
        return _attribute_decline(case, runs, change)
    swapped_periods = replace(periods, reference=periods.current, current=periods.reference)
    swapped = replace(case, precomputed_periods=swapped_periods)
    attributions = _attribute_decline(swapped, _check_shift(swapped), change.scale_by(-1))
    return [replace(attribution, size=attribution.size.scale_by(-1)) for attribution in attributions]


def _attribute_decline(case: Case, runs: Sequence[CheckRun], change: Estimate) -> list[Attribution]:
    """Return the part of `change` that the new composition of the rows explains, and then the remainder."""
    columns_by_code = {code: result.columns for code, result in get_detections(runs).items()}
    periods, sign = case.periods, -case.metric.sign
    if FindingCode.LABEL_SHIFT in columns_by_code:
        effect = periods.convert_to_metric(periods.compute_composition_effect(case.dataset.y[periods.rows]))
        label_shift = Attribution(ChangeCause.LABEL_SHIFT, effect.scale_by(sign))
        return [label_shift, Attribution(ChangeCause.REMAINDER, compute_remainder(change, [label_shift]))]
    broken_columns = columns_by_code.get(FindingCode.PREPROCESSING_MISMATCH)
    shifted_columns = columns_by_code.get(FindingCode.COVARIATE_SHIFT)
    if broken_columns is not None:
        case = replace(case, precomputed_periods=replace(periods, ignored_columns=broken_columns))
    decomposition = case.compute_once(decompose_gap)
    if not decomposition.has_overlap and broken_columns is None:
        return [Attribution(ChangeCause.COVARIATE_SHIFT, change, shifted_columns or ())]
    if shifted_columns is None:
        shifted_columns = tuple(periods.composition_effects)[:1] if broken_columns is None else ()
    effect = decomposition.covariate_shift if decomposition.has_overlap else Estimate(0, 0, 0)
    covariate_shift = Attribution(
        ChangeCause.COVARIATE_SHIFT, periods.convert_to_metric(effect).scale_by(sign), shifted_columns
    )
    remainder = compute_remainder(change, [covariate_shift])
    if decomposition.inputs_differ:
        drift = periods.convert_to_metric(decomposition.concept_drift)
        half_width = (drift.high - drift.low) / 2
        remainder = Estimate(remainder.value, remainder.value - half_width, remainder.value + half_width)
    if broken_columns is not None:
        return [covariate_shift, Attribution(ChangeCause.BROKEN_COLUMN, remainder, broken_columns)]
    drifted_columns = columns_by_code.get(FindingCode.CONCEPT_DRIFT, ())
    return [covariate_shift, Attribution(ChangeCause.CONCEPT_DRIFT, remainder, drifted_columns)]
