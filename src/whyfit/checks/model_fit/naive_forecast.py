"""`naive-forecast`: on ordered rows, the model is no better than the naive or the seasonal naive forecast."""

from dataclasses import dataclass, replace

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.checks.base import (
    Check,
    CheckDescription,
    CheckResult,
    Explanation,
    Precondition,
    Stage,
    make_undecided_result,
)
from whyfit.checks.case import Case
from whyfit.checks.measurements.series_index import SeriesIndex, compute_min_lag, infer_series_index
from whyfit.checks.precedence import Precedence
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.model_output import ModelOutput
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import Estimate
from whyfit.stats.significance import Decision, classify_effect

SEASONAL_LAGS = (4, 5, 7, 12, 24, 48, 52, 168, 364)  # quarters, working days, days, months, hours, and so on
# A lag is tested only if this many of the held-out rows, and this fraction of them, have a row that far back.
MIN_LAGGED_ROWS, MIN_LAGGED_ROW_FRACTION = 20, 0.5
MAX_REPORTED_SERIES = 3


@dataclass(frozen=True, eq=False)
class NaiveForecast:
    """The target `lag` steps earlier as a prediction, beside the model's predictions on the same rows."""

    lag: int
    model: Predictions
    naive: Predictions
    series_index: SeriesIndex


@dataclass(frozen=True)
class SeriesBreakdown:
    """How the model's loss is distributed over several series."""

    series_count: int
    win_count: int  # series in which the model beats the naive forecast
    worst_scores: list[tuple[str, float]]  # the name and score of each of the series with the highest loss
    worst_loss_fraction: float


@dataclass(frozen=True)
class NaiveForecastEvidence:
    forecast: NaiveForecast  # the best of the lags
    gain: Estimate  # of the model over that forecast
    is_model_better: bool
    breakdown: SeriesBreakdown | None  # None for a single series


def check_naive_forecast(case: Case) -> CheckResult:
    """Test whether the model fails to beat the best forecast that repeats an earlier value of the target."""
    metric = case.metric
    best = min(
        case.compute_once(_build_naive_forecasts),
        key=lambda forecast: (
            metric.compute_excess_loss(forecast.naive) / (metric.compute_excess_loss(forecast.model) or 1)
        ),
    )
    gain = compute_paired_gain(best.naive, best.model, metric)
    min_effect_size = metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, best.naive)
    may_gain = classify_effect(gain, min_effect_size) != Decision.RULED_OUT
    evidence = NaiveForecastEvidence(best, gain, may_gain and gain.low > 0, _break_down_by_series(case, best))
    beats_constant = metric.compute_excess_loss(best.naive) < metric.compute_excess_loss(case.baseline)
    if evidence.is_model_better or not beats_constant:
        return CheckResult(Decision.RULED_OUT, evidence)
    # The burden of proof is on the model, so a material deficit need not be significant.
    if may_gain and gain.value > -min_effect_size:
        return replace(make_undecided_result(evidence, gain, min_effect_size, case), effect=None)
    return CheckResult(Decision.DETECTED, evidence)


def _build_naive_forecasts(case: Case) -> list[NaiveForecast]:
    """Return a forecast for the shortest lag that the design's gap allows, and for each longer season."""
    series_index, design, y = case.compute_once(infer_series_index), case.design, case.dataset.y
    assert series_index is not None
    min_lag = compute_min_lag(design, series_index)
    forecasts = []
    for lag in (min_lag, *(lag for lag in SEASONAL_LAGS if min_lag < lag <= series_index.typical_length / 2)):
        lagged_rows = series_index.get_lagged_rows(lag)
        has_lagged_row = lagged_rows[case.held_out.rows] >= 0
        if has_lagged_row.sum() >= max(MIN_LAGGED_ROWS, MIN_LAGGED_ROW_FRACTION * len(has_lagged_row)):
            model = case.held_out[has_lagged_row]
            y_lagged = y[lagged_rows[model.rows]]
            output = (
                ModelOutput(y_lagged)
                if case.dataset.task == "regression"
                else _estimate_transitions(y, lagged_rows, len(case.dataset.classes))[y_lagged]
            )
            forecasts.append(NaiveForecast(lag, model, model.with_output(output), series_index))
    return forecasts


def _estimate_transitions(y: IndexArray, lagged_rows: IndexArray, n_classes: int) -> ModelOutput:
    """Return one output per lagged class: that class as the label, with smoothed transition probabilities."""
    counts = np.full((n_classes, n_classes), 0.5)
    np.add.at(counts, (y[lagged_rows[lagged_rows >= 0]], y[lagged_rows >= 0]), 1)
    return ModelOutput(np.arange(n_classes), counts / counts.sum(axis=1, keepdims=True))


def _break_down_by_series(case: Case, forecast: NaiveForecast) -> SeriesBreakdown | None:
    """Return the comparison of the model with `forecast` in each series, or None for a single series."""
    series, names = forecast.series_index.series[forecast.model.rows], forecast.series_index.names
    if series.min() == series.max():
        return None
    model_losses, naive_losses = (
        np.bincount(series, predictions.weights * predictions.get_row_losses(case.surrogate.loss))
        for predictions in (forecast.model, forecast.naive)
    )
    is_tested = np.bincount(series) > 0
    worst = [code for code in np.argsort(-model_losses)[:MAX_REPORTED_SERIES] if is_tested[code]]
    return SeriesBreakdown(
        int(is_tested.sum()),
        int((model_losses < naive_losses).sum()),
        [(names[code], case.metric.score_sample(forecast.model[series == code])) for code in worst],
        model_losses[worst].sum() / (model_losses.sum() or 1),
    )


CHECK = Check[Case](
    code=FindingCode.NAIVE_FORECAST,
    stage=Stage.MODEL_FIT,
    description=CheckDescription(
        headline="Your {score} is no better than a naive forecast's",
        meaning="The forecast adds nothing to repeating the past.",
        test="The last value, or last season's, does as well.",
        action="Predict the change, and find columns that lead it.",
        lesson="forecasting",
    ),
    examine=check_naive_forecast,
    preconditions=(
        Precondition(
            lambda case: case.compute_once(infer_series_index) is not None,
            "rows in order, with one for each series and period",
        ),
        Precondition(
            lambda case: bool(case.compute_once(_build_naive_forecasts)),
            f"{MIN_LAGGED_ROWS} tested rows that have an earlier one",
        ),
    ),
    fault_kinds=("last-value", "seasonal"),
    explained_by=(
        # Without a time column, the autocorrelated order may be spatial, and then no forecast is intended.
        Explanation(
            Precedence.EVALUATION, (FindingCode.TIME_LEAK,), lambda cause, symptom: not cause.result.columns
        ),
    ),
)
