"""From resolved checks to findings. Each family's module registers the text of its evidence."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import singledispatch
from typing import Any

from whyfit.checks.base import CheckFailure, CheckRun, Interruption, Precondition
from whyfit.diagnosis.resolver import Caveat, Resolution
from whyfit.results.charts import Chart
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Finding, RepairHint, Scope
from whyfit.stats.significance import Decision

_CAVEAT_TEMPLATES = {
    Caveat.INCOMPLETE_SCOPE: "Not everything was examined ({omissions}). In the part that was, {clause}",
    Caveat.SMALL_SUBSAMPLE: "{message} But that is on a small subsample, and may not hold with all the rows.",
    Caveat.FIX_HELPS_AFTER_SHIFT: "Within the training rows: {clause}",
    Caveat.FIX_UNPROVEN_AFTER_SHIFT: (
        "Within the training rows: {clause} It is not shown to help on the validation rows."
    ),
}


@dataclass(frozen=True)
class FindingText:
    """All that a report says about one check. Backticks mark names and code."""

    message: str
    advice: str = ""
    hint: RepairHint | None = None
    headline: str = ""  # replaces the check's default headline
    details: tuple[str, ...] = ()  # for the HTML report and --verbose
    charts: tuple[Chart, ...] = ()
    repair_label: str = ""  # completes "The score is ...", such as "without `boat`"
    notes: tuple[str, ...] = ()  # for the end of the report
    review_reasons: Mapping[int, str] = field(default_factory=dict)  # by the row to review, worst first


@singledispatch
def describe_evidence(evidence: object, run: CheckRun) -> FindingText:
    """Return the text for `evidence`, which `run` produced.

    Evidence without a registered description gets the check's own description and the evidence's fields.
    """
    description, decision = run.check.description, run.result.decision
    opening = {
        Decision.DETECTED: description.meaning,
        Decision.UNDECIDED: "The test for this fault is undecided.",
        Decision.RULED_OUT: "The test for this fault is negative.",
        Decision.NOT_TESTED: "The test for this fault could not be run.",
    }[decision]
    names = [entry.name for entry in fields(evidence)] if is_dataclass(evidence) else []
    values = ", ".join(f"`{name}` is {getattr(evidence, name)}" for name in names)
    message = f"{opening} Measured: {values}." if values else opening
    return FindingText(message, description.action if decision == Decision.DETECTED else "")


@describe_evidence.register(Precondition)
def _describe_precondition(precondition: Precondition[Any], run: CheckRun) -> FindingText:
    return FindingText(f"It needs {precondition.requirement}.")


@describe_evidence.register
def _describe_covering_finding(code: FindingCode, run: CheckRun) -> FindingText:
    return FindingText(f"The {code} finding covers how these rows differ.")


@describe_evidence.register
def _describe_interruption(interruption: Interruption, run: CheckRun) -> FindingText:
    return FindingText(f"Not finished: {interruption.stop_reason}.")


@describe_evidence.register
def describe_failure(failure: CheckFailure, run: CheckRun | None = None) -> FindingText:
    """Return the text for a check that raised an exception."""
    return FindingText(f"The check raised {failure.error}.")


def describe_run(run: CheckRun) -> FindingText:
    """Return the text for the result of `run`, before any other check is taken into account."""
    text, row_count = describe_evidence(run.result.evidence, run), run.result.required_row_count
    return (
        replace(text, message=f"{text.message} About {row_count:,} rows would tell.") if row_count else text
    )


def _describe_omissions(scope: Scope | None) -> str:
    """Return the omissions in `scope` that can hide a fault, such as "only 40 of 200 columns for formula"."""
    return "; ".join(
        f"{f'only {omission.examined:,}' if omission.examined else 'none'} "
        f"of {omission.total:,} {omission.unit}"
        + (f" for {omission.fault_kind.replace('-', ' ')}" if omission.fault_kind else "")
        for omission in (scope.omissions if scope else ())
        if omission.can_hide_fault
    )


def build_finding(resolution: Resolution, text: FindingText | None = None) -> Finding:
    """Return the public finding for `resolution`. `text` is a cached result of `describe_run`."""
    result, text = resolution.run.result, text or describe_run(resolution.run)
    message, is_downgraded = (
        text.message,
        resolution.status != "found" and result.decision == Decision.DETECTED,
    )
    if resolution.cause:
        message += f" But {resolution.cause} explains that."
    if resolution.caveat:
        clause = message[0].lower() + message[1:]
        message = _CAVEAT_TEMPLATES[resolution.caveat].format(
            message=message, clause=clause, omissions=_describe_omissions(result.scope)
        )
    return Finding(
        resolution.run.check.code.value,
        resolution.status,
        message,
        result.columns,
        effect=None if is_downgraded and resolution.caveat else result.effect,
        advice="" if is_downgraded else text.advice,
        repair=None if is_downgraded else text.hint,
        evidence=text.details,
        charts=text.charts,
        fix="" if resolution.caveat else result.fix_name,
        rows_needed=result.required_row_count,
        headline="" if resolution.cause else text.headline,
        is_lost=isinstance(result.evidence, CheckFailure | Interruption),
        scope=result.scope,
    )
