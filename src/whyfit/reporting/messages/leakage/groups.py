"""The text of the checks for related rows: `group-leak` and `duplicates`."""

import shlex
from dataclasses import replace

from whyfit.checks.base import CheckRun
from whyfit.checks.leakage.duplicates import DuplicateOverlap, NoDuplicateLeak, Oversampling
from whyfit.checks.leakage.group_leak import (
    ClusterOverlap,
    ColumnGroupOverlap,
    DeclaredGroupOverlap,
    NoGroupLeak,
)
from whyfit.checks.measurements.optimism import StrictSplitResult
from whyfit.checks.measurements.series_index import PanelStructure
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.leakage.optimism import (
    describe_strict_split,
    format_subject_score,
)
from whyfit.stats.estimate import format_number
from whyfit.stats.significance import Decision

_MESSAGE_BY_OUTCOME = {
    NoGroupLeak.GROUPS_DISJOINT: "Related rows are already kept on one side of each split.",
    NoGroupLeak.TOO_FEW_CONTINUOUS_COLUMNS: (
        "No id column flatters the score. There are too few measured columns to look for clusters."
    ),
    NoGroupLeak.NO_LEAKY_GROUPING: "No id column or cluster of rows flatters the score.",
    NoDuplicateLeak.WITHIN_CHANCE: "Rows repeat no more than chance would have them.",
    NoDuplicateLeak.FEW_CROSS_THE_SPLIT: "Some rows are copies, but few of them cross the split.",
}
_OVERSAMPLING_ADVICE = "Oversample only inside the folds, as an imbalanced-learn pipeline does."


@describe_evidence.register
def _describe_outcome(outcome: NoGroupLeak | NoDuplicateLeak, run: CheckRun) -> FindingText:
    return FindingText(_MESSAGE_BY_OUTCOME[outcome])


@describe_evidence.register
def _describe_panel(panel: PanelStructure, run: CheckRun) -> FindingText:
    return FindingText(
        f"The same values of `{panel.series_column}` recur at every `{panel.time_column}`, "
        "so they will be met again."
    )


def _describe_assumption(
    run: CheckRun, test: StrictSplitResult, observation: str, unit: str, advice: str, alternative: str
) -> FindingText:
    """Return the text of `test`, with the score for new and for known `unit`, which is a plural noun.

    `advice` is the action if they will be new, and `alternative` the action if they will recur.
    """
    text = describe_strict_split(run, test, observation, f"on unseen {unit}", "")
    if not (optimism := test.detected_optimism):
        return text
    known_score, new_score = map(format_number, optimism.scores)
    assumed = "new" if run.result.repaired else "known"
    return replace(
        text,
        message=(
            f"{observation}. The {optimism.case.metric.label} is {known_score} for known {unit} and "
            f"{new_score} for new ones. The later figures assume {assumed} ones."
        ),
        advice=f"If the model will meet new {unit}, {advice}. If they will recur, {alternative}.",
    )


def _format_allow_option(name: str) -> str:
    """Return the Python argument and the command-line option that allow `name`."""
    return f"`allow={[name]!r}` (`--allow {shlex.quote(name)}`)"


@describe_evidence.register
def _describe_declared_groups(overlap: DeclaredGroupOverlap, run: CheckRun) -> FindingText:
    observation = f"{overlap.fraction:.0%} of the validation rows belong to a group that is also in training"
    return _describe_assumption(
        run, overlap.test, observation, "groups", "hold out whole groups", "leave out `groups`"
    )


@describe_evidence.register
def _describe_group_column(overlap: ColumnGroupOverlap, run: CheckRun) -> FindingText:
    name = overlap.column
    observation = f"Rows of one `{name}` sit on both sides of the split"
    if overlap.is_due_to_duplicates:
        return FindingText(f"{observation}, but only as copies of one row.")
    return _describe_assumption(
        run,
        overlap.test,
        observation
        + (", which is right for a category whose values recur" if overlap.may_be_category else ""),
        f"values of `{name}`",
        f"split by it with `groups={name!r}`" if overlap.may_be_category else "split by it",
        f"pass {_format_allow_option(name)}",
    )


@describe_evidence.register
def _describe_clusters(overlap: ClusterOverlap, run: CheckRun) -> FindingText:
    return _describe_assumption(
        run,
        overlap.test,
        f"The rows form {overlap.cluster_count:,} tight clusters, perhaps one person, site or device each, "
        "that cross the split",
        "clusters",
        "split by their ID if you can find it",
        f"pass {_format_allow_option('clusters')}",
    )


@describe_evidence.register
def _describe_duplicates(overlap: DuplicateOverlap, run: CheckRun) -> FindingText:
    near_kind = "an exact or near" if overlap.has_exact else "a near"
    percentage = f"{overlap.fraction:.0%}" if overlap.fraction >= 0.01 else f"{overlap.fraction:.2%}"
    observation = (
        f"{percentage} of the tested rows have {near_kind if overlap.has_near else 'an exact'} "
        "copy among the training rows"
    )
    if overlap.test is None:
        return FindingText(f"{observation}, and too few rows are no copies to test without them.")
    return describe_strict_split(
        run,
        overlap.test,
        observation,
        "with copies kept together",
        "Remove the copies and oversample only inside the folds, or else keep them together.",
        ". With copies kept together",
    )


@describe_evidence.register
def _describe_oversampling(evidence: Oversampling, run: CheckRun) -> FindingText:
    observation = (
        f"{evidence.fraction:.0%} of the {'rows' if evidence.test else 'training rows'} "
        f"were made by oversampling the class `{evidence.class_label}`"
    )
    if not evidence.is_complete:
        observation = f"At least {observation}"
    if evidence.test:
        transition = ", before they were split. Oversampled inside each fold and tested on real rows"
        text = describe_strict_split(
            run, evidence.test, observation, "on real rows alone", _OVERSAMPLING_ADVICE, transition
        )
        if evidence.is_complete or not run.result.repaired:
            return text
        caveat = "That is approximate, because rounded synthetic rows cannot all be told from real ones."
        return replace(text, message=f"{text.message} {caveat}")
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{observation}, but cross-validation among them agrees with the validation rows.")
    return FindingText(
        f"{observation}. Cross-validation among them gives {format_number(evidence.training_cv_score)}, "
        "which new rows won't repeat.",
        f"Trust the validation rows. {_OVERSAMPLING_ADVICE}",
        headline=(
            f"The training rows are oversampled, and your {run.subject.metric.label} of "
            f"{format_subject_score(run)} on real rows is the honest score."
        ),
    )
