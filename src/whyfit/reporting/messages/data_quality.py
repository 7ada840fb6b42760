"""The text of the data quality checks: `bad-labels` and `bad-values`."""

from dataclasses import replace

import pandas as pd

from whyfit.checks.base import CheckRun
from whyfit.checks.data_quality.bad_labels import BadLabelsEvidence, OutlyingTargets, UndecidedReason
from whyfit.checks.data_quality.bad_values import (
    MAX_LISTED_COLUMNS,
    BadValuesEvidence,
    CostTest,
    is_out_of_range,
)
from whyfit.checks.data_quality.misalignment import MisalignedTargets
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.stats.estimate import format_count, format_names, format_number
from whyfit.stats.significance import Decision

MAX_LISTED_ROWS = 5


@describe_evidence.register
def _describe_bad_labels(evidence: BadLabelsEvidence, run: CheckRun) -> FindingText:
    fault, metric = evidence.fault, run.subject.metric
    if fault is None:
        return FindingText(
            "No outlying targets dominate the loss, and no range of rows has misaligned targets."
        )
    if isinstance(fault, MisalignedTargets) and evidence.undecided_reason == UndecidedReason.LOW_POWER:
        return _describe_low_power(fault, run)
    text = _describe_outliers(fault) if isinstance(fault, OutlyingTargets) else _describe_misalignment(fault)
    if evidence.is_outside_subsample:
        conclusion = "They would dominate the loss on all rows; the scored subsample has few or none of them"
        return replace(text, message=f"{text.message}. {conclusion}.")
    if evidence.realigned_score is not None:
        before, after = map(format_number, (metric.score(run.subject.held_out), evidence.realigned_score))
        conclusion = f"With the targets moved back, the {metric.label} goes from {before} to {after}"
        return replace(text, message=f"{text.message}. {conclusion}.")
    if evidence.undecided_reason == UndecidedReason.MODEL_DOES_NOT_GAIN:
        conclusion = "Your model gains little from removing those rows, but a better one might"
        return replace(text, message=f"{text.message}. {conclusion}.")
    if repaired := run.result.repaired:
        before, after = (format_number(metric.score(case.held_out)) for case in (run.subject, repaired))
        return replace(
            text, message=f"{text.message}. Without them the {metric.label} goes from {before} to {after}."
        )
    reason = (
        f"they cost your {metric.label} little."
        if run.result.decision == Decision.RULED_OUT
        else f"the model could not be fitted without them: {evidence.error}"
    )
    return FindingText(f"{text.message}, but {reason}", review_reasons=text.review_reasons)


def _describe_outliers(fault: OutlyingTargets) -> FindingText:
    """Return the text for detected outlying targets, whose message is only the opening clause."""
    rows, fraction = fault.rows, fault.squared_error_fraction
    listed = ", ".join(map(str, rows[:MAX_LISTED_ROWS])) + (
        " and more" if len(rows) > MAX_LISTED_ROWS else ""
    )
    return FindingText(
        f"The targets of {format_count(len(rows), 'row')} ({listed}) lie far from all the others"
        + ("" if fraction is None else f", and are {fraction:.0%} of the squared error"),
        "Check them against the source. "
        "If they are right, use a metric that they can't dominate, such as MAE.",
        repair_label="without that row" if len(rows) == 1 else "without those rows",
        review_reasons=dict.fromkeys(rows, "its target lies far outside the others' range"),
    )


def _describe_misalignment(fault: MisalignedTargets) -> FindingText:
    """Return the text for detected misaligned targets, whose message is only the opening clause."""
    advice = "Look for a sort, a join or a paste that moved the targets but not their rows."
    if offset := fault.offset:
        advice += (
            f" They fit the row {format_count(abs(offset), 'place')} {'above' if offset > 0 else 'below'}."
        )
    return FindingText(
        f"In about rows {fault.first_row:,} to {fault.last_row:,} the targets have nothing to do with "
        f"{_format_correlations(fault)}",
        advice,
        repair_label="without those rows",
    )


def _describe_low_power(fault: MisalignedTargets, run: CheckRun) -> FindingText:
    """Return the text for a range of targets that is neither shown to be misaligned nor to be correct."""
    dataset = run.subject.dataset
    sample = format_count(len(dataset), "row")
    if len(dataset.classes) == 2:
        sample = f"{format_count(int(pd.Series(dataset.y).value_counts().min()), 'row')} of the rarer class"
    return FindingText(
        f"With {sample}, and predictions of this accuracy, a range of misaligned targets can't be told from "
        f"chance. In about rows {fault.first_row:,} to {fault.last_row:,} the targets agree least with "
        f"{_format_correlations(fault)}.",
        "Compare a few of those rows with their source.",
    )


def _format_correlations(fault: MisalignedTargets) -> str:
    """Return a noun phrase for the scanned predictions, with their correlations in and outside the range."""
    source = " of a linear model of the most predictive columns" if fault.uses_small_model else ""
    return (
        f"the predictions{source} (a correlation of {fault.correlation:.2f}, "
        f"against {fault.other_rows_correlation:.2f} elsewhere)"
    )


@describe_evidence.register
def _describe_bad_values(evidence: BadValuesEvidence, run: CheckRun) -> FindingText:
    if evidence.test is None:
        return FindingText(
            "No column holds placeholders or typing errors that hide what it says of the target."
        )
    names = list(evidence.range_by_column)[:MAX_LISTED_COLUMNS]
    observation = "; ".join(
        _format_bad_values(run.subject.table[name], evidence.range_by_column[name]) for name in names
    )
    label, decision = run.subject.metric.label, run.result.decision
    if decision == Decision.DETECTED:
        conclusion = (
            f"Blanking them improves the {label} by"
            if evidence.test == CostTest.REFIT
            else f"On the other rows the {label} is"
        )
        return FindingText(
            f"{observation}. {conclusion} {evidence.estimate}.",
            "Correct them at the source, or turn them into missing values.",
            repair_label=f"with those in {format_names(names)} blanked",
        )
    conclusion = {
        CostTest.REFIT: "but this model loses nothing material to that."
        if decision == Decision.RULED_OUT
        else "and these rows can't tell whether blanking them helps.",
        CostTest.REFIT_FAILED: f"but the model could not be fitted without them: {evidence.error}",
        CostTest.AFFECTED_ROWS: "but those rows are not shown to carry a material loss.",
        CostTest.NO_TESTED_ROWS: "but none of them was tested.",
        CostTest.ROBUST_TREES: "but trees cope with that.",
    }[evidence.test]
    return FindingText(f"{observation}, {conclusion}")


def _format_bad_values(column: pd.Series, bounds: tuple[float, float]) -> str:
    """Return a clause that describes the values of `column` outside `bounds`."""
    values = column[is_out_of_range(column, bounds)]
    if len(values) > 2 and values.nunique() == 1:
        return (
            f"`{column.name}` is {values.iloc[0]:g} in {format_count(len(values), 'row')}, "
            "which looks like a placeholder"
        )
    tails = [
        f"below {format_number(bounds[0])}" if values.min() < bounds[0] else "",
        f"above {format_number(bounds[1])}" if values.max() > bounds[1] else "",
    ]
    return (
        f"`{column.name}` has {format_count(len(values), 'value')} "
        f"{' or '.join(filter(None, tails))}, far from the rest"
    )
