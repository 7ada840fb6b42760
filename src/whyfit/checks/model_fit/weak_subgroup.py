"""`weak-subgroup`: the predictions are systematically wrong on a slice of one or two columns.

A slice is selected on one half of the rows and tested on the other. It is biased, and not merely noisier,
if a correction that was fitted on the first half lowers its loss on the second.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.checks import precedence
from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    CheckRun,
    Explanation,
    Limit,
    Precondition,
    Stage,
)
from whyfit.checks.case import Case
from whyfit.checks.measurements.corrections import can_recalibrate, fit_recalibration
from whyfit.checks.measurements.sampling import assign_unit_folds, subsample_stratified
from whyfit.checks.measurements.slices import (
    MAX_COLUMNS,
    MIN_SLICE_ROWS,
    DataSlice,
    SliceFinder,
    select_associated_columns,
    select_associated_sparse_columns,
    standardize_columns,
)
from whyfit.checks.model_fit.residual_model import add_to_predictions, select_non_leaky_features
from whyfit.checks.preconditions import HAS_TABLE
from whyfit.checks.thresholds import NEGLIGIBLE_FLAW_FRACTION
from whyfit.data.columns import select_numeric_columns
from whyfit.data.sparse_columns import densify_columns
from whyfit.metrics.base import Metric
from whyfit.metrics.catalog import MEAN_LOSS_METRICS
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Omission
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import estimate_mean
from whyfit.stats.significance import Decision

MIN_HELD_OUT_ROWS, MAX_HELD_OUT_ROWS = 200, 12_000
# Rows from this multiple of the mean squared error are oversampled. A material slice of other rows has 40
# rows in the sample.
OVERSAMPLED_LOSS_RATIO = 10.0
MIN_SAMPLED_CLASS_ROWS = 50  # with fewer, a subsample cannot show a slice in which that class is mispredicted
MIN_UNITS_PER_HALF = 6  # one unusual entity is not a subgroup
CONFIDENCE_LEVEL = 0.998  # for each of up to six tests, which keeps the false positive rate near 1 in 200
MIN_SLICE_LOSS_RATIO = 1.4  # to the mean loss of the other rows
# The fractions of the slice's loss, and of the total loss, that the correction must remove.
MIN_SLICE_LOSS_REDUCTION, MIN_TOTAL_LOSS_REDUCTION = 0.12, 0.035
MAX_CORRECTION_COLUMNS = 30
RIDGE_ALPHAS_PER_ROW = np.array([1e-3, 0.03, 0.3, 3, 1e3])  # from nearly unpenalized to an intercept only
MIN_SQUARED_BIAS_FRACTION = 0.1  # of the slice's mean squared residual; a smaller bias is not reported
# Another fix's gain is concentrated in the slice if the slice has more than this fraction of it, and more
# than this multiple of the slice's fraction of the rows. The slice is then no mere symptom.
MIN_CONCENTRATED_GAIN_FRACTION, MIN_CONCENTRATION_RATIO = 0.5, 2.2


@dataclass(frozen=True, eq=False)
class SliceCorrection:
    """The effect on the test half of a correction for one slice."""

    slice: DataSlice
    loss_reduction: float  # as a fraction of the total loss
    is_significant: bool
    before: Predictions
    after: Predictions


@dataclass(frozen=True)
class HighLossSlice:
    """Evidence without a detection: a slice with a high loss but no proven correction, if there is one."""

    slice: DataSlice | None


@dataclass(frozen=True, eq=False)
class BiasedSlice:
    """Evidence of a detection: a slice whose loss a correction lowers."""

    slice: DataSlice
    examined_rows: IndexArray  # the rows that the slice's mask refers to
    row_fraction: float
    metric: Metric
    score_inside: Estimate
    score_outside: Estimate
    bias: float | None  # the offset to add to the slice's predictions, if that is a notable part of its error


def check_weak_subgroup(case: Case) -> CheckResult:
    """Test whether a slice has a high loss that a correction for that slice lowers on other rows."""
    held_out = case.compute_once(_sample_held_out)
    # If the metric ignores probabilities, global miscalibration must not be attributed to a slice.
    needs_calibration = case.metric.response_type in ("labels", "ranks") and can_recalibrate(held_out)
    analysis = _SliceAnalysis(
        case,
        held_out.with_output(fit_recalibration(held_out).apply(held_out)) if needs_calibration else held_out,
    )
    folds = assign_unit_folds(held_out.units, 2)
    candidates = [
        (data_slice, is_train)
        for is_train in (folds == 0, folds == 1)
        for data_slice in analysis.find_slices(is_train)
    ]
    # Of two slices with similar gains, prefer the one on fewer columns.
    corrections = sorted(
        filter(None, (analysis.evaluate_correction(*candidate) for candidate in candidates)),
        key=lambda correction: (
            correction.is_significant,
            correction.loss_reduction / len(correction.slice.columns) ** 0.2,
        ),
        reverse=True,
    )
    for correction in (correction for correction in corrections if correction.is_significant):
        gain = compute_paired_gain(correction.before, correction.after, case.metric)
        if not gain.low <= 0:  # also true if the metric is undefined on the test half
            evidence = _measure_biased_slice(case, held_out, correction.slice)
            effect = gain if np.isfinite(gain.value) else None
            return CheckResult(Decision.DETECTED, evidence, columns=correction.slice.columns, effect=effect)
    if corrections:
        data_slice = corrections[0].slice
        return CheckResult(Decision.UNDECIDED, HighLossSlice(data_slice), columns=data_slice.columns)
    result = CheckResult(
        Decision.RULED_OUT, HighLossSlice(None), omissions=_list_undersampled_classes(case, held_out)
    )
    for data_slice, is_train in candidates:
        if analysis.has_higher_loss(data_slice, ~is_train):
            return replace(result, evidence=HighLossSlice(data_slice), columns=data_slice.columns)
    return result


def _sample_held_out(case: Case) -> Predictions:
    """Return pooled predictions for about `MAX_HELD_OUT_ROWS` distinct held-out rows of `case`."""
    distinct = case.held_out.select_distinct_rows()
    return subsample_stratified(distinct, MAX_HELD_OUT_ROWS, case.metric, OVERSAMPLED_LOSS_RATIO).pool_folds()


def _list_undersampled_classes(case: Case, sample: Predictions) -> tuple[Omission, ...]:
    """Return an omission if subsampling left `sample` with too few rows of a class that has enough."""
    is_subsampled = len(sample) < _count_held_out_rows(case) or (case.can_refit and case.study.is_subsampled)
    if case.dataset.task == "regression" or not is_subsampled:
        return ()
    totals = np.bincount(case.dataset.y)
    is_undersampled = np.bincount(sample.y_true, minlength=len(totals)) < MIN_SAMPLED_CLASS_ROWS
    omitted_count = int((is_undersampled & (totals >= 2 * MIN_SAMPLED_CLASS_ROWS)).sum())
    return (Omission("classes", len(totals) - omitted_count, len(totals)),) if omitted_count else ()


class _SliceAnalysis:
    """Searches the errors of `held_out` for slices, and tests corrections for them."""

    def __init__(self, case: Case, held_out: Predictions) -> None:
        self.case, self.held_out, self.loss = case, held_out, case.surrogate.loss
        self.losses = held_out.get_row_losses(self.loss)
        self.weights = held_out.weights / held_out.weights.mean()
        self.table = select_non_leaky_features(case, held_out)
        self._cached_finder: dict[tuple[str, ...], SliceFinder] = {}  # the last one, by its columns

    @cached_property
    def correction_features(self) -> FloatArray:
        """The standardized numeric columns, from which a correction selects its inputs."""
        numeric = select_numeric_columns(self.table)
        return np.clip(standardize_columns(numeric.fillna(numeric.mean()).fillna(0).to_numpy()), -4, 4)

    def find_slices(self, is_train: BoolArray) -> list[DataSlice]:
        """Return the slices of the `is_train` rows with the most extreme bias, loss and inverted slope."""
        held_out, residuals, means = self.held_out, self.held_out.residuals, self.held_out.predicted_means
        if self.loss.task == "regression":
            residuals = self.loss.compute_residuals(held_out.y_true, held_out.said.value)[:, None]
        bias = residuals[:, int(np.argmax((residuals**2).sum(axis=0)))]
        inverted_slope = -(residuals * (means - means.mean(axis=0))).sum(axis=1)
        # Without the sampling weights, a small slice of oversampled rows stands out by its loss.
        loss_weights = held_out.dataset.get_weights(held_out.rows)
        statistics = [
            weights * (values - np.average(values, weights=weights))
            for values, weights in (
                (bias, self.weights),
                (self.losses, loss_weights),
                (inverted_slope, self.weights),
            )
        ]
        table = self._select_sliced_columns(np.column_stack(statistics), is_train)
        if (names := tuple(table.columns)) not in self._cached_finder:
            self._cached_finder = {names: SliceFinder(table)}
        slices = (
            self._cached_finder[names].find_best_slice(values, is_train, two_sided)
            for values, two_sided in zip(statistics, (True, False, False), strict=True)
        )
        return list({data_slice.conditions: data_slice for data_slice in slices if data_slice}.values())

    def _select_sliced_columns(self, statistics: FloatArray, is_train: BoolArray) -> pd.DataFrame:
        """Return those of all the columns that best explain `statistics` on the `is_train` rows."""
        dataset = self.case.dataset
        if dataset.table is not None:
            return self.table[select_associated_columns(self.table, statistics, is_train)]
        X = dataset.get_features(self.held_out.rows)
        table = densify_columns(
            X, np.sort(select_associated_sparse_columns(X[is_train], statistics[is_train]))
        )
        return table.drop(columns=list(self.case.leaky_columns), errors="ignore")

    def has_higher_loss(self, data_slice: DataSlice, is_test: BoolArray) -> bool:
        """Return whether, on the `is_test` rows, the slice's loss significantly exceeds the other rows'."""
        mask = data_slice.mask & is_test
        return bool(
            mask.sum() >= MIN_SLICE_ROWS
            and self._estimate_mean(self.losses, mask).low
            > MIN_SLICE_LOSS_RATIO * self._compute_mean_loss(~data_slice.mask)
        )

    def evaluate_correction(self, data_slice: DataSlice, is_train: BoolArray) -> SliceCorrection | None:
        """Fit a correction on the slice's `is_train` rows, and return its effect on the rest if material."""
        mask = data_slice.mask
        train, test = mask & is_train, mask & ~is_train
        if (
            test.sum() < MIN_SLICE_ROWS
            or self._compute_mean_loss(mask) < MIN_SLICE_LOSS_RATIO * self._compute_mean_loss(~mask)
            or min(len(np.unique(self.held_out.units[half])) for half in (train, test)) < MIN_UNITS_PER_HALF
        ):
            return None
        corrected = add_to_predictions(self.held_out, self._predict_residuals(train) * test[:, None])
        slice_gain = self._estimate_mean(self.losses - corrected.get_row_losses(self.loss), test)
        total_gain = slice_gain.value * float(np.average(mask, weights=self.weights))
        total_loss = self.held_out.compute_mean_loss(self.loss)
        min_total_gain = max(
            MIN_TOTAL_LOSS_REDUCTION * total_loss,
            NEGLIGIBLE_FLAW_FRACTION * self.case.baseline.compute_mean_loss(self.loss),
        )
        if (
            slice_gain.value <= MIN_SLICE_LOSS_REDUCTION * self._compute_mean_loss(test)
            or total_gain < min_total_gain
        ):
            return None
        return SliceCorrection(
            data_slice,
            total_gain / total_loss,
            slice_gain.low > 0,
            self.held_out[~is_train],
            corrected[~is_train],
        )

    def _predict_residuals(self, train: BoolArray) -> FloatArray:
        """Return the residuals of all rows, as predicted by a ridge regression fitted on the `train` rows."""
        X, residuals, weights = self.correction_features, self.held_out.residuals, self.weights[train]
        if X.shape[1] > MAX_CORRECTION_COLUMNS:
            covariances = standardize_columns(X[train]).T @ (weights[:, None] * residuals[train])
            X = X[:, np.argsort(-np.abs(covariances).max(axis=1))[:MAX_CORRECTION_COLUMNS]]
        X = np.hstack([np.clip(standardize_columns(self.held_out.predicted_means[:, :10]), -4, 4), X])
        ridge = RidgeCV(RIDGE_ALPHAS_PER_ROW * weights.sum()).fit(X[train], residuals[train], weights)
        predicted: FloatArray = ridge.predict(X).reshape(residuals.shape)
        if self.case.dataset.task == "regression":
            predicted += self.loss.compute_optimal_offset((residuals - predicted)[train, 0], weights)
        return predicted

    def _compute_mean_loss(self, mask: BoolArray) -> float:
        """Return the weighted mean loss of the rows in `mask`."""
        return float(np.average(self.losses[mask], weights=self.weights[mask]))

    def _estimate_mean(self, values: FloatArray, mask: BoolArray) -> Estimate:
        """Return the weighted mean of `values` on the rows in `mask`, with a cluster-robust interval."""
        return estimate_mean(values[mask], self.weights[mask], self.held_out[mask].clusters, CONFIDENCE_LEVEL)


def _measure_biased_slice(case: Case, held_out: Predictions, data_slice: DataSlice) -> BiasedSlice:
    """Return the scores of `held_out` inside and outside `data_slice`, and the bias inside it."""
    # R² would be relative to the slice's own variance, so it is replaced by the RMSE.
    metric = MEAN_LOSS_METRICS["rmse"] if case.surrogate.transform == "explained" else case.surrogate
    inside = held_out[data_slice.mask]
    bias = case.surrogate.loss.compute_optimal_offset(inside.residuals[:, 0], inside.weights)
    mean_square = np.average(inside.residuals[:, 0] ** 2, weights=inside.weights)
    is_notable = inside.residuals.shape[1] == 1 and bias**2 > MIN_SQUARED_BIAS_FRACTION * mean_square
    return BiasedSlice(
        data_slice,
        held_out.rows,
        float(
            np.average(data_slice.mask, weights=held_out.weights / case.dataset.get_weights(held_out.rows))
        ),
        metric,
        metric.estimate_score(inside),
        metric.estimate_score(held_out[~data_slice.mask]),
        bias if is_notable else None,
    )


def _is_slice_fixed_by_cause(cause: CheckRun, symptom: CheckRun) -> bool:
    """Return whether the fix of `cause` gains throughout the table, and closes the gap of the weak slice."""
    comparison, evidence = cause.result.comparison, symptom.result.evidence
    if comparison is None or not isinstance(evidence, BiasedSlice):
        return False
    is_examined = np.isin(comparison.before.rows, evidence.examined_rows)
    inside = np.isin(comparison.before.rows[is_examined], evidence.examined_rows[evidence.slice.mask])
    if inside.all() or not inside.any():
        return True
    weights, min_fraction = comparison.before.weights[is_examined], precedence.MIN_COMPARABLE_GAIN_FRACTION
    old_losses, new_losses = (
        predictions.get_row_losses(symptom.subject.surrogate.loss)[is_examined]
        for predictions in (comparison.before, comparison.after)
    )
    gains = weights * (old_losses - new_losses)
    # Overfitting costs most where the rows are noisiest, and a correction there only reverses it.
    if (
        cause.check.code == FindingCode.OVERFIT
        and cause.result.effect
        and symptom.result.effect
        and gains.sum() > 0
        and cause.result.effect.value * gains[inside].sum() / gains.sum()
        >= min_fraction * symptom.result.effect.value
    ):
        return True
    concentrated_fraction = max(
        MIN_CONCENTRATED_GAIN_FRACTION, MIN_CONCENTRATION_RATIO * np.average(inside, weights=weights)
    )
    old_gap, new_gap = (
        np.average(losses, weights=weights * inside) - np.average(losses, weights=weights * ~inside)
        for losses in (old_losses, new_losses)
    )
    return bool(
        gains[inside].sum() <= concentrated_fraction * gains.sum() and new_gap <= min_fraction * old_gap
    )


def _count_held_out_rows(case: Case) -> int:
    """Return the number of distinct rows of `case` that have a held-out prediction."""
    return len(np.unique(case.held_out.rows))


CHECK = Check(
    code=FindingCode.WEAK_SUBGROUP,
    stage=Stage.ERROR_ANALYSIS,
    description=CheckDescription(
        headline="Your {score} hides a slice of rows where the model goes wrong",
        meaning="The mean loss hides a slice where the model is wrong.",
        test="A correction for that slice helps on fresh rows.",
        action="Give the model a feature for it.",
        lesson="loss",
    ),
    examine=check_weak_subgroup,
    preconditions=(
        HAS_TABLE,
        Precondition(
            lambda case: _count_held_out_rows(case) >= MIN_HELD_OUT_ROWS, f"{MIN_HELD_OUT_ROWS} tested rows"
        ),
        Precondition(
            lambda case: len(np.unique(case.compute_once(_sample_held_out).units)) >= 2 * MIN_UNITS_PER_HALF,
            f"{2 * MIN_UNITS_PER_HALF} groups or periods among the tested rows",
        ),
    ),
    fault_kinds=("bias", "high-loss", "inverted-slope"),
    limits=(
        # The sample keeps rare classes and the largest errors, and every column is screened.
        Limit("rows", MAX_HELD_OUT_ROWS, _count_held_out_rows, can_hide_fault=False),
        Limit("columns", MAX_COLUMNS, lambda case: case.scope.column_count, can_hide_fault=False),
    ),
    explained_by=(
        *precedence.EXPLAINED_BY_DATA,
        Explanation(
            precedence.Precedence.SLICE,
            (*precedence.MODEL_FIT_CAUSES, FindingCode.MISCALIBRATED),
            _is_slice_fixed_by_cause,
        ),
    ),
)
