"""Sentences and phrases that several model-fit checks share."""

from dataclasses import replace

from whyfit.checks.base import CheckResult, CheckRun
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.stats.estimate import format_number


def describe_inner_result(result: CheckResult, run: CheckRun) -> FindingText:
    """Return the text that `run` would have had with `result`, which its own evidence extends."""
    return describe_evidence(result.evidence, replace(run, result=result))


def format_fix_gain(run: CheckRun) -> str:
    """Return the sentence that states how much the fix of `run` improves the user's metric."""
    return f"`{run.result.fix_name}` improves the {run.subject.metric.label} by {run.result.effect}."


def format_undecided_fix(fix_name: str) -> str:
    """Return the sentence that states that the gain of the fix `fix_name` is undecided."""
    return f"These rows can't tell whether `{fix_name}` materially helps."


def format_change(before: float, after: float) -> str:
    """Return the phrase "from `before` to `after`", with both numbers rounded."""
    return f"from {format_number(before)} to {format_number(after)}"
