"""The text of the checks of a model's capacity and optimization, and of its gain over naive baselines."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.checks.base import CheckRun
from whyfit.checks.model_fit.causes import FitCauseEvidence
from whyfit.checks.model_fit.naive_forecast import NaiveForecastEvidence, SeriesBreakdown
from whyfit.checks.model_fit.no_signal import SignalEvidence
from whyfit.checks.model_fit.not_converged import MEMORIZATION_ROW_COUNT, ConvergenceEvidence
from whyfit.checks.model_fit.residual_model import ResidualModelResult
from whyfit.metrics.base import Metric
from whyfit.metrics.predictions import Predictions
from whyfit.reporting.code_generation.hints import format_parameter_hint
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.model_fit.phrases import (
    describe_inner_result,
    format_change,
    format_fix_gain,
    format_undecided_fix,
)
from whyfit.results.charts import PALETTE, Axis, Chart, Series
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import format_count, format_names, format_number
from whyfit.stats.significance import Decision

MAX_TIME_BINS, MIN_ROWS_PER_TIME_BIN = 24, 15  # points on the chart over time, and rows behind each
_FIT_CAUSE_MESSAGES = {
    FindingCode.NOT_CONVERGED: {
        Decision.DETECTED: "Training stops short of the best fit that this model can reach.",
        Decision.RULED_OUT: "More or better optimization doesn't materially help.",
        Decision.NOT_TESTED: "The model has no optimization setting left to try.",
    },
    FindingCode.OVER_REGULARIZED: {
        Decision.DETECTED: "The penalty holds the model back.",
        Decision.RULED_OUT: "A weaker penalty doesn't materially help.",
        Decision.NOT_TESTED: "The model has no penalty to weaken.",
    },
    FindingCode.UNDERFIT: {
        Decision.DETECTED: "The model misses structure that is in the data.",
        Decision.RULED_OUT: "More capacity and richer features don't materially help.",
        Decision.NOT_TESTED: "No larger model could be tried.",
    },
    FindingCode.OVERFIT: {
        Decision.DETECTED: "The model fits noise in its training rows.",
        Decision.RULED_OUT: "Less capacity, a stronger penalty and averaging don't materially help.",
        Decision.NOT_TESTED: "No simpler model could be tried.",
    },
}


@describe_evidence.register
def _describe_fit_cause(evidence: FitCauseEvidence, run: CheckRun) -> FindingText:
    name, metric, comparison = evidence.candidate_name, run.subject.metric, run.result.comparison
    if evidence.main_cause:
        return FindingText(f"`{name}` also helps, but {evidence.main_cause} explains that.")
    if evidence.is_at_chance:
        return FindingText(f"`{name}` helps, but is not shown to beat a constant.")
    if (alternative := evidence.alternative) and run.result.decision == Decision.UNDECIDED:
        return FindingText(
            f"`{name}` helps about as much as `{alternative.candidate_name}`, "
            f"which points to {alternative.code}. "
            + _format_separating_experiment(alternative.candidate_name, run.check.code)
        )
    if evidence.is_unconfirmed:
        return FindingText(f"`{name}` helped when it was screened, but was not tested further.")
    if run.result.decision == Decision.UNDECIDED:
        return FindingText(format_undecided_fix(name))
    message = _FIT_CAUSE_MESSAGES[run.check.code][run.result.decision]
    if comparison is None:
        return FindingText(message)
    message = f"{message} {format_fix_gain(run)}"
    if alternative:
        message += f" `{alternative.candidate_name}` helps about as much, which points to {alternative.code}."
    return FindingText(
        message,
        advice=_format_separating_experiment(name, alternative.code) if alternative else "",
        hint=format_parameter_hint(comparison.best_trial),
        details=(
            f"With that change the training {metric.label} goes {format_change(*evidence.train_scores)}, "
            "and on the rows of its test "
            f"{format_change(metric.score(comparison.before), metric.score(comparison.after))}.",
        ),
    )


def _format_separating_experiment(fix_name: str, other_code: FindingCode) -> str:
    """Return the experiment that shows whether `other_code` is still a cause after the fix `fix_name`."""
    return (
        f"To separate the two causes, apply `{fix_name}` and diagnose again: "
        f"{other_code} is a cause only if it is found then."
    )


@describe_evidence.register
def _describe_convergence(evidence: ConvergenceEvidence, run: CheckRun) -> FindingText:
    text = describe_inner_result(evidence.trial_result, run)
    if initial := evidence.initial_loss:
        advice = (
            ": check the scale of the inputs, the target and the initial weights"
            if initial.is_abnormal
            else ""
        )
        detail = (
            f"Before training its {initial.metric.label} is {format_number(initial.untrained)}, "
            f"and a constant's is {format_number(initial.baseline)}{advice}."
        )
        text = replace(text, details=(*text.details, detail))
    if evidence.memorization_loss_fraction is None:
        return text
    memorization = (
        f"Asked to memorize {MEMORIZATION_ROW_COUNT} rows, the model leaves "
        f"{evidence.memorization_loss_fraction:.0%} of a constant's loss."
    )
    if evidence.cannot_memorize:
        return replace(text, message=f"{memorization} A healthy one of its kind leaves almost none.")
    return replace(text, details=(*text.details, memorization))


@describe_evidence.register
def _describe_residual_model(evidence: ResidualModelResult, run: CheckRun) -> FindingText:
    if run.result.decision == Decision.RULED_OUT:
        return FindingText("A small model of the errors finds no material signal left in the inputs.")
    if run.result.decision == Decision.UNDECIDED:
        return FindingText("These rows can't tell whether signal is left in the inputs.")
    names = format_names(run.result.columns)
    return FindingText(
        "Signal is left: a small model of the errors improves the "
        f"{run.subject.metric.label} by {run.result.effect}, mostly from {names}.",
        f"Retrain with {names}, or with more capacity to use what is there.",
    )


@describe_evidence.register
def _describe_signal(evidence: SignalEvidence, run: CheckRun) -> FindingText:
    case = run.subject
    if run.result.decision == Decision.RULED_OUT:
        return FindingText("The inputs predict the target better than chance does.")
    baseline = f"a constant ({case.surrogate.label} {format_number(case.surrogate.score(case.baseline))})"
    if not evidence.is_gain_ruled_out:
        return FindingText(f"Nothing clearly beats {baseline}.")
    if run.result.decision == Decision.UNDECIDED:
        return FindingText(f"Nothing tried beats {baseline}, but a weak ranking can't be ruled out.")
    return FindingText(
        f"Neither this model nor any of {len(case.tuner.screening_trials)} changes to it beats {baseline}: "
        f"the best gains {evidence.best_gain}.",
        "Tuning won't help. Check that targets and rows line up, then find better columns.",
    )


@describe_evidence.register
def _describe_naive_forecast(evidence: NaiveForecastEvidence, run: CheckRun) -> FindingText:
    forecast, metric = evidence.forecast, run.subject.metric
    name = (
        "the last value" if forecast.lag == 1 else f"the value {format_count(forecast.lag, 'period')} earlier"
    )
    model_score, naive_score = map(
        format_number, (metric.score(forecast.model), metric.score(forecast.naive))
    )
    scores = f"Repeating {name} scores {naive_score}, and your model {model_score}"
    message = {
        Decision.RULED_OUT: f"{scores}: it gains {evidence.gain}."
        if evidence.is_model_better
        else f"{scores}; neither beats a constant, so the past is no rival.",
        Decision.UNDECIDED: f"{scores}, and these rows can't tell them apart.",
        Decision.DETECTED: f"{scores}, which is a gain of {evidence.gain}.",
    }[run.result.decision]
    # Autocorrelated rows need not be in time order, so a chart over time would confuse a reader.
    if evidence.is_model_better and run.subject.design.time is None:
        return FindingText(message)
    text = FindingText(
        message,
        details=_format_series_breakdown(evidence.breakdown) if evidence.breakdown else (),
        charts=build_period_score_charts(
            metric, forecast.series_index.periods, {"your model": forecast.model, name: forecast.naive}
        ),
    )
    if run.result.decision != Decision.DETECTED:
        return text
    return replace(
        text,
        advice=f"Predict the change from {name}, and judge the model on that. "
        "If it is not known in time, say so with a gap.",
        headline=f"Your model does no better than repeating {name}: "
        f"its {metric.label} is {model_score} against {naive_score}.",
    )


def _format_series_breakdown(breakdown: SeriesBreakdown) -> tuple[str, str]:
    """Return sentences on how many series the model wins, and on which series have most of its loss."""
    scores = ", ".join(f"`{name}` ({format_number(score)})" for name, score in breakdown.worst_scores)
    return (
        f"The model beats the naive forecast in {breakdown.win_count:,} "
        f"of {breakdown.series_count:,} series.",
        f"{breakdown.worst_loss_fraction:.0%} of its loss lies in {scores}.",
    )


def build_period_score_charts(
    metric: Metric, periods: IndexArray, predictions_by_label: Mapping[str, Predictions]
) -> tuple[Chart, ...]:
    """Return a chart of the score over time of each of `predictions_by_label`, or none with too few rows.

    All the predictions are on the same rows, and `periods` has the time rank of every row of the dataset.
    """
    ranks = periods[next(iter(predictions_by_label.values())).rows]
    bins = (
        (ranks - ranks.min()) * min(MAX_TIME_BINS, len(ranks) // MIN_ROWS_PER_TIME_BIN) // (np.ptp(ranks) + 1)
    )
    if len(masks := [bins == index for index in np.unique(bins)]) < 2:
        return ()
    centers = [float(ranks[mask].mean()) + 1 for mask in masks]
    marks = [
        Series(
            centers, [metric.score_sample(predictions[mask]) for mask in masks], label, color, "line+points"
        )
        for (label, predictions), color in zip(predictions_by_label.items(), PALETTE, strict=False)
    ]
    caption = "Each point scores one stretch of the tested periods, counted from the table's first."
    return (Chart("The error over time", caption, Axis("period"), Axis(metric.label), marks),)
