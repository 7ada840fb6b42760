"""The headline of a diagnosis. Each comparison is worded from the numbers as they are printed."""

import math
from collections.abc import Sequence
from enum import StrEnum
from itertools import pairwise

from whyfit.checks import load_checks
from whyfit.checks.measurements.importance import FeatureImportance
from whyfit.diagnosis.result import Diagnosis
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Finding
from whyfit.stats.estimate import format_names, format_number


class _Direction(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    SAME = "the same"


def write_headline(result: Diagnosis) -> str:
    """Return the conclusion of `result`, after any note without which the user would not know their score."""
    notes = [note.message for note in result.score_notes if note.is_in_headline]
    return " ".join([*notes, _describe_conclusion(result)])


def _describe_conclusion(result: Diagnosis) -> str:
    """Return the conclusion of `result` in a few sentences, led by its first finding."""
    score = f"{result.metric} of {format_number(result.validation.value)}"
    if not result.found:
        return _describe_no_finding(result, score)
    finding = result.found[0]
    if finding.code not in load_checks():  # from a check of the user's
        return finding.message
    if finding.code in {step.code for step in result.steps} and (
        len(result.steps) > 1 or not finding.headline
    ):
        return _describe_repairs(result, finding, score)
    if finding.headline:
        return finding.headline
    template = load_checks()[finding.code].description.headline
    opening = template.format(score=score, target=result.data.target)
    if finding.fix and finding.effect:
        return f"{opening}: `{finding.fix}` improves your {score} by {finding.effect}."
    if finding.effect and "{score}" not in template:
        return f"{opening}, which accounts for {finding.effect} of your {score}."
    return f"{opening}."


def describe_dominant_columns(importances: Sequence[FeatureImportance]) -> str:
    """Return a sentence that names the dominant columns in `importances`, and the score without them."""
    names = format_names([importance.column for importance in importances])
    pronoun = "it" if len(importances) == 1 else "them"
    return (
        f"The score rests on {names}, and is {format_number(importances[0].without or 0)} without {pronoun}."
    )


def _describe_repairs(result: Diagnosis, finding: Finding, score: str) -> str:
    """Return the headline of a repaired evaluation. Repairs that move the score one way are combined."""
    scores = [result.validation, *(step.score for step in result.steps)]
    directions = [_compare_scores(after.value, before.value, result) for before, after in pairwise(scores)]
    steps = list(zip(result.repairs, directions, scores[1:], strict=True))
    if len(set(directions)) == 1:
        steps = [(" and ".join(result.repairs), directions[0], scores[-1])]
    else:
        finding = next((other for other in result.found if other.code == result.steps[0].code), finding)
    opening = load_checks()[finding.code].description.headline.format(score=score, target=result.data.target)
    if finding.code == FindingCode.TARGET_LEAK and finding.effect and directions[0] is _Direction.WORSE:
        opening = f"Your {score} looks too good"
    clauses = [
        f"{'then ' if index else ''}{label} it is {direction}: {after}."
        for index, (label, direction, after) in enumerate(steps)
    ]
    return " ".join([f"{opening}.", *(clause[0].upper() + clause[1:] for clause in clauses)])


def _compare_scores(value: float, reference: float, result: Diagnosis) -> _Direction:
    """Return how `value` compares with `reference` in the metric of `result`, at the printed precision."""
    if format_number(value) == format_number(reference):
        return _Direction.SAME
    return _Direction.BETTER if (value > reference) == result.higher_is_better else _Direction.WORSE


def _describe_no_finding(result: Diagnosis, score: str) -> str:
    """Return the headline of a diagnosis that found no fault."""
    statuses = {finding.code: finding.status for finding in result.findings}
    if result.stopped and statuses[FindingCode.UNDERFIT] == statuses[FindingCode.OVERFIT] == "skipped":
        return f"No verdict yet on your {score}: {result.stopped}."
    sentences = [
        _describe_score_without_finding(result, score),
        *(finding.headline for finding in result.findings if finding.headline),
    ]
    if result.carried_by:
        sentences.append(describe_dominant_columns(result.carried_by))
    if result.best and result.best.status == "confirmed":
        sentences.append(f"`{result.best.name}` improves it by {result.best.gain}.")
    if inconclusive := [finding for finding in result.findings if finding.status == "inconclusive"]:
        codes = ", ".join(finding.code for finding in inconclusive)
        sentences.append(f"Can't tell: {codes}{_describe_required_rows(inconclusive)}.")
    return " ".join(sentences)


def _describe_score_without_finding(result: Diagnosis, score: str) -> str:
    """Return the sentences that say that nothing was found, by how many checks, and how good `score` is."""
    examined_count = sum(finding.status != "skipped" for finding in result.findings)
    scope = ""
    if examined_count < len(result.findings) / 2:
        scope = f" by the {examined_count} of {len(result.findings)} checks that could examine the data"
    fault = "other fault" if any(note.is_in_headline for note in result.score_notes) else "fault"
    if not math.isfinite(result.baseline):
        return f"No {fault} was found in your {score}{scope}."
    estimate, comparison = result.validation, f"Your {score} {_compare_with_baseline(result)}"
    is_worse = _compare_scores(estimate.value, result.baseline, result) is _Direction.WORSE
    if is_worse and not estimate.low <= result.baseline <= estimate.high:
        return f"{comparison}. No cause was found{scope}."
    return f"No {fault} was found{scope}. {comparison}."


def _compare_with_baseline(result: Diagnosis) -> str:
    """Return the predicate that compares the score of `result` with a constant prediction's."""
    score = result.validation
    if (direction := _compare_scores(score.value, result.baseline, result)) is _Direction.SAME:
        return "is the same as a constant's"
    caveat = ", though within its interval" if score.low <= result.baseline <= score.high else ""
    return f"is {direction} than a constant's {format_number(result.baseline)}{caveat}"


def _describe_required_rows(inconclusive: Sequence[Finding]) -> str:
    """Return a clause with the row count that would decide the `inconclusive` findings, if any has one."""
    if not (
        row_counts := {finding.code: finding.rows_needed for finding in inconclusive if finding.rows_needed}
    ):
        return ""
    codes = "" if len(row_counts) == len(inconclusive) else f" for {', '.join(row_counts)}"
    return f"; about {max(row_counts.values()):,} rows would tell{codes}"
