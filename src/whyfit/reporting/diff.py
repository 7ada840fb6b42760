"""From a typed change of score, or from two diagnoses, to the public result of `diff`."""

import math
from collections.abc import Sequence
from dataclasses import replace

from whyfit.checks.base import CheckRun
from whyfit.checks.measurements.slices import DataSlice
from whyfit.diagnosis.diff.attribution import Attribution, ChangeCause, ScoreChange
from whyfit.diagnosis.diff.result import Diff, DiffComponent
from whyfit.diagnosis.diff.same_rows import SliceComparison
from whyfit.diagnosis.diff.unlabeled import ExpectedScore
from whyfit.diagnosis.resolver import resolve_statuses
from whyfit.diagnosis.result import Diagnosis
from whyfit.evaluation.prediction_table import RowCounts
from whyfit.reporting.messages import shift  # noqa: F401 (it registers its evidence)
from whyfit.reporting.messages.findings import FindingText, build_finding, describe_evidence, describe_run
from whyfit.reporting.messages.model_fit import format_slice
from whyfit.reporting.messages.notes import describe_row_counts
from whyfit.stats.estimate import format_count, format_names, format_number
from whyfit.stats.significance import Decision

MAX_HEADLINE_COLUMNS = 3
_CAUSE_LABELS = {
    ChangeCause.UNATTRIBUTED: "all of it",
    ChangeCause.BROKEN_COLUMN: "a broken column",
    ChangeCause.COVARIATE_SHIFT: "the mix of rows",
    ChangeCause.LABEL_SHIFT: "the classes' shares",
    ChangeCause.CONCEPT_DRIFT: "the rule",
    ChangeCause.REMAINDER: "the rest",
    ChangeCause.NEW_MODEL: "the new model, all over",
    ChangeCause.OTHER_ROWS: "the other rows",
}


def build_period_diff(change: ScoreChange, before: RowCounts, after: RowCounts) -> Diff:
    """Return the result for two periods, whose tables have the row counts `before` and `after`."""
    notes = [f"Before: {note}" for note in describe_row_counts(before, change.checked_row_counts[0])]
    if not change.is_expected:
        notes += [f"After: {note}" for note in describe_row_counts(after, change.checked_row_counts[1])]
    return _build_diff(change, notes)


def build_model_diff(change: ScoreChange, counts: RowCounts, unpaired_counts: tuple[int, int]) -> Diff:
    """Return the result for two models. `unpaired_counts` are the rows that only one of the tables has."""
    notes = [
        f"Left out {format_count(count, 'row')} that only the {ordinal} table has."
        for ordinal, count in zip(("first", "second"), unpaired_counts, strict=True)
        if count
    ]
    return _build_diff(change, [*notes, *describe_row_counts(counts, change.checked_row_counts[1])])


def build_diagnosis_diff(before: Diagnosis, after: Diagnosis) -> Diff:
    """Return the change of score between two diagnoses, with the findings that appeared and disappeared."""
    old_score, new_score = before.repaired or before.validation, after.repaired or after.validation
    change, old_codes = new_score.subtract_independent(old_score), {finding.code for finding in before.found}
    notes = []
    if before.repaired or after.repaired:
        notes.append("Where an evaluation was repaired, the repaired score is compared.")
    if shared_codes := [finding.code for finding in after.found if finding.code in old_codes]:
        notes.append(f"Found in both: {', '.join(shared_codes)}.")
    # A check that did not run the second time does not show that its fault is gone.
    examined_codes = {
        finding.code for finding in after.findings if finding.status in ("clear", "inconclusive")
    }
    result = Diff(
        "",
        after.metric,
        after.higher_is_better,
        old_score,
        new_score,
        change,
        (_build_component(Attribution(ChangeCause.UNATTRIBUTED, change)),),
        tuple(finding for finding in after.found if finding.code not in old_codes),
        tuple(notes),
        gone=tuple(finding for finding in before.found if finding.code in examined_codes),
    )
    return replace(result, headline=_write_headline(result))


def _build_diff(change: ScoreChange, notes: Sequence[str]) -> Diff:
    """Return the public form of `change`, with `notes` after the notes of its checks."""
    texts = {run: describe_run(run) for run in change.runs}
    result = Diff(
        "",
        change.metric.label,
        change.metric.higher_is_better,
        change.before,
        change.after,
        change.change,
        tuple(map(_build_component, change.attributions)),
        tuple(
            build_finding(resolution, texts[resolution.run]) for resolution in resolve_statuses(change.runs)
        ),
        (*(note for text in texts.values() for note in text.notes), *notes),
        change.is_expected,
    )
    return replace(result, headline=_write_headline(result))


def _build_component(attribution: Attribution) -> DiffComponent:
    """Return `attribution` with the label of its cause."""
    cause, size = attribution.cause, attribution.size
    name = f"where {format_slice(cause)}" if isinstance(cause, DataSlice) else _CAUSE_LABELS[cause]
    return DiffComponent(size.value, size.low, size.high, name, attribution.columns)


def _write_headline(result: Diff) -> str:
    """Return whether the score changed significantly, and then the main cause."""
    metric, before, after = (
        result.metric,
        format_number(result.before.value),
        format_number(result.after.value),
    )
    has_changed = (result.is_worse or result.is_better) and not result.is_expected
    if result.is_expected:
        opening = (
            f"Without targets, the {metric} is expected to go from {before} to {result.after}, "
            "if the rule held."
        )
    elif has_changed:
        direction = "worse" if result.is_worse else "better"
        opening = f"The {metric} got {direction}: from {before} to {after}, a change of {result.change}."
    else:
        opening = f"The {metric} went from {before} to {after}. A change of {result.change} may be chance."
    if has_changed and len(result.parts) > 1:
        largest = max(result.parts, key=lambda part: part.value * math.copysign(1, result.change.value))
        columns = f" ({format_names(largest.columns)})" if largest.columns else ""
        return f"{opening} The largest part is {largest.name}{columns}."
    if result.found:
        names = format_names(result.found[0].columns[:MAX_HEADLINE_COLUMNS])
        return f"{opening} Found: {result.found[0].code}{f' in {names}' if names else ''}."
    return opening


@describe_evidence.register
def _describe_expected_score(evidence: ExpectedScore, run: CheckRun) -> FindingText:
    if run.result.decision != Decision.DETECTED:
        return FindingText("No change in the inputs is shown to cost loss.")
    return FindingText(
        f"The later rows are of a kind that the model finds harder: "
        f"if the rule held, they score {evidence.score}."
    )


@describe_evidence.register
def _describe_slice_comparison(comparison: SliceComparison, run: CheckRun) -> FindingText:
    def describe_slice(data_slice: DataSlice, verb: str) -> str:
        loss, mask = comparison.case.surrogate, data_slice.mask
        before, after = (format_number(loss.score_sample(p[mask])) for p in (comparison.old, comparison.new))
        return (
            f"Where {format_slice(data_slice)} ({mask.mean():.0%} of the rows) the new model {verb}: "
            f"the {loss.label} goes from {before} to {after}."
        )

    notes = (describe_slice(comparison.better_slice, "won"),) if comparison.better_slice else ()
    if comparison.worse_slice is None:
        return FindingText("The new model loses on no slice more than it does elsewhere.", notes=notes)
    advice = "Look at what changed for those rows."
    return FindingText(describe_slice(comparison.worse_slice, "lost"), advice, notes=notes)
