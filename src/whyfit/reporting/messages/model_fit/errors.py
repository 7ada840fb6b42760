"""The text of the checks of a model's decision threshold, calibration and weak slices."""

from whyfit.analysis.calibration import make_reliability_chart
from whyfit.checks.base import CheckRun
from whyfit.checks.measurements.corrections import MAX_RECALIBRATED_CLASSES
from whyfit.checks.measurements.slices import DataSlice, SliceCondition
from whyfit.checks.model_fit.miscalibrated import RECALIBRATION_NAME, CalibrationEvidence
from whyfit.checks.model_fit.weak_subgroup import BiasedSlice, HighLossSlice
from whyfit.checks.model_fit.wrong_threshold import ThresholdOutcome, UnpredictedClass
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.model_fit.phrases import (
    describe_inner_result,
    format_change,
    format_fix_gain,
    format_undecided_fix,
)
from whyfit.results.charts import Axis, Bars, Chart
from whyfit.stats.estimate import format_number
from whyfit.stats.significance import Decision

MAX_LEVEL_CHARACTERS = 40


@describe_evidence.register
def _describe_threshold(outcome: ThresholdOutcome, run: CheckRun) -> FindingText:
    label = run.subject.metric.label
    if outcome is ThresholdOutcome.THRESHOLD_FREE_METRIC:
        return FindingText(f"The {label} looks at no decision, so it has no threshold.")
    if outcome is ThresholdOutcome.ONE_SIDED_METRIC:
        return FindingText(
            f"An extreme threshold makes {label} as high as you like; "
            "weigh it against its opposite, as F1 does."
        )
    return {
        Decision.RULED_OUT: FindingText("No other threshold does materially better."),
        Decision.UNDECIDED: FindingText(format_undecided_fix(run.result.evaluated_fixes[0].name)),
        Decision.DETECTED: FindingText(
            f"The model decides at the wrong point for this metric. {format_fix_gain(run)}",
            "Set that threshold, or tune it with `TunedThresholdClassifierCV`.",
        ),
    }[run.result.decision]


@describe_evidence.register
def _describe_unpredicted_class(evidence: UnpredictedClass, run: CheckRun) -> FindingText:
    headline = (
        f"The model {'hardly ever' if evidence.is_ever_predicted else 'never'} "
        f"predicts the class `{run.subject.dataset.classes[evidence.class_index]}`"
    )
    if evidence.balanced_accuracies:
        headline += (
            f", though it ranks the rows usefully: `{evidence.balanced_fix_name}` takes the balanced "
            f"accuracy {format_change(*evidence.balanced_accuracies)}"
        )
    message = describe_inner_result(evidence.threshold_result, run).message
    return FindingText(f"{headline}. {message}", headline=f"{headline}.")


@describe_evidence.register
def _describe_calibration(evidence: CalibrationEvidence, run: CheckRun) -> FindingText:
    case, name = run.subject, evidence.correction_name
    if evidence.curve is None:
        return _describe_regression_bias(name, run)
    if evidence.main_cause:
        message = f"The probabilities are off, but {evidence.main_cause} explains that."
    elif evidence.error is not None:
        message = f"The probabilities may be off, but recalibrating failed ({evidence.error})."
    elif case.metric.response_type == "ranks":
        message = f"The {case.metric.label} depends only on the order of the probabilities."
    else:
        message = {
            Decision.NOT_TESTED: "It needs a few rows of every class, and no more than "
            f"{MAX_RECALIBRATED_CLASSES} classes.",
            Decision.RULED_OUT: "Recalibrating the probabilities doesn't materially improve "
            f"the {case.metric.label}.",
            Decision.UNDECIDED: format_undecided_fix(name)
            if name
            else "These rows can't tell whether recalibrating helps.",
            Decision.DETECTED: f"The probabilities are off by {evidence.curve.error:.0%} on average. "
            f"{format_fix_gain(run)}",
        }[run.result.decision]
    advice = (
        "Wrap the model in `CalibratedClassifierCV`."
        if case.design.is_independent
        else "Wrap the model in `whyfit.GroupCalibrated`, and pass `fit` the groups, or blocks of time."
    )
    chart = make_reliability_chart(
        {"your model": evidence.curve, RECALIBRATION_NAME: evidence.recalibrated_curve}
    )
    return FindingText(message, advice if evidence.recalibrated_curve else "", charts=(chart,))


def _describe_regression_bias(correction_name: str, run: CheckRun) -> FindingText:
    """Return the text for the test of the affine correction `correction_name` of regression outputs."""
    metric = run.subject.metric
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"No offset or scale materially improves the {metric.label}.")
    if run.result.decision == Decision.UNDECIDED:
        return FindingText(format_undecided_fix(correction_name))
    return FindingText(
        f"The predictions are off all over. {format_fix_gain(run)}",
        headline=f"Your predictions are biased: `{correction_name}` improves your {metric.label} "
        f"of {format_number(metric.score(run.subject.held_out))} by {run.result.effect}.",
    )


@describe_evidence.register
def _describe_high_loss_slice(evidence: HighLossSlice, run: CheckRun) -> FindingText:
    if evidence.slice is None:
        return FindingText("No slice on one or two columns is wrong beyond chance.")
    conclusion = (
        "and these rows can't tell whether a correction helps"
        if run.result.decision == Decision.UNDECIDED
        else "but no correction helps: those rows are noisier, not wrong"
    )
    return FindingText(f"Where {format_slice(evidence.slice)} the errors are larger, {conclusion}.")


@describe_evidence.register
def _describe_biased_slice(evidence: BiasedSlice, run: CheckRun) -> FindingText:
    dataset, conditions, bias = run.subject.dataset, format_slice(evidence.slice), evidence.bias
    inside, outside = evidence.score_inside, evidence.score_outside
    outputs = (
        "predictions"
        if dataset.task == "regression"
        else f"probabilities of `{dataset.classes[dataset.scored_classes[0]]}`"
    )
    conclusion = (
        "A correction for these rows lowers that, so they are wrong and not merely noisier."
        if bias is None
        else f"Its {outputs} there are too {'low' if bias > 0 else 'high'}, "
        f"by about {format_number(abs(bias))}."
    )
    chart = Chart(
        f"The error where {conditions}",
        "The further apart the dots, the worse the slice fares; the lines are 95% intervals.",
        Axis(evidence.metric.label),
        Axis("", names=["in the slice", "elsewhere"]),
        [
            Bars(
                [0, 1],
                [inside.value, outside.value],
                low=[inside.low, outside.low],
                high=[inside.high, outside.high],
            )
        ],
    )
    return FindingText(
        f"Where {conditions} ({evidence.row_fraction:.0%} of the rows) the {evidence.metric.label} is "
        f"{format_number(inside.value)}, against {format_number(outside.value)} elsewhere. {conclusion}",
        "Look at how those rows are recorded, and give the model a feature that tells them apart.",
        charts=(chart,),
    )


def format_slice(data_slice: DataSlice) -> str:
    """Return the conditions of `data_slice` as a clause, such as "`age` > 60 and `city` is missing"."""
    return " and ".join(map(_format_condition, data_slice.conditions))


def _format_condition(condition: SliceCondition) -> str:
    """Return one condition of a slice as a clause, such as "`age` > 60"."""
    column, operator, value = condition
    if operator == "=":
        return f"`{column}` is " + ("missing" if value is None else f"`{str(value)[:MAX_LEVEL_CHARACTERS]}`")
    return f"`{column}` {operator} " + (
        f"{value:,}".removesuffix(".0") if isinstance(value, float) else str(value)
    )
