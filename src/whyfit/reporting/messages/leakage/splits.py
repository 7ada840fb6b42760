"""The text of the checks of the split: `time-leak` and `bad-split`."""

from dataclasses import replace

from whyfit.checks.base import CheckRun
from whyfit.checks.leakage.bad_split import (
    BatchedSplit,
    SmallHoldout,
    SortedSplit,
    UnverifiableHoldout,
    ValidSplit,
)
from whyfit.checks.leakage.time_leak import NoTimeLeak, TimeDependence, UntestableDate
from whyfit.checks.measurements.optimism import Optimism
from whyfit.checks.measurements.rare_class import MIN_RARE_CLASS_ROWS, count_rare_class_rows
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.reporting.code_generation.hints import format_repair_hint
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.leakage.optimism import (
    describe_strict_split,
    format_subject_score,
)
from whyfit.results.codes import FindingCode
from whyfit.stats.estimate import format_count, format_number
from whyfit.stats.significance import Decision

_BATCH_ASSUMPTIONS = (
    "The unshuffled score holds if new rows will come in new batches, and the shuffled one if the order is "
    "an accident."
)
_MESSAGE_BY_OUTCOME = {
    NoTimeLeak.TIME_DECLARED: "Later rows are already predicted from earlier ones.",
    NoTimeLeak.SPLITS_CHRONOLOGICAL: "Your splits already predict later rows from earlier ones.",
    NoTimeLeak.NO_TIME_DEPENDENCE: (
        "No date or counter makes later rows harder to predict. Nor does the row order, which is examined "
        "unless a column, the target or the groups explain it."
    ),
}


@describe_evidence.register
def _describe_outcome(outcome: NoTimeLeak, run: CheckRun) -> FindingText:
    return FindingText(_MESSAGE_BY_OUTCOME[outcome])


@describe_evidence.register
def _describe_time_dependence(evidence: TimeDependence, run: CheckRun) -> FindingText:
    column, test = evidence.column, evidence.test
    transition = ", and the split mixes them. Predicting later rows from earlier ones"
    if evidence.window_row_count:
        transition += f" (tested on the last {evidence.window_row_count:,} rows)"
    if column is None:
        observation, label = "Neighbouring rows are alike", "on later rows"
        advice = (
            "If the rows are in order of time, or of place, and the model will meet new ones, split that way."
        )
    else:
        observation, label = f"Rows that are close in `{column}` are alike", f"on rows later in `{column}`"
        advice = "If the model will predict the future, split by time."
        if missing_count := int(run.subject.table[column].isna().sum()):
            advice = f"First fill in `{column}` where it is missing ({missing_count:,} of the rows). {advice}"
    if (
        test.decision == Decision.UNDECIDED
        and test.optimism
        and (reason := _format_undecided_reason(test.optimism))
    ):
        return FindingText(f"{observation}, and the split mixes them. {reason}", advice)
    text = describe_strict_split(run, test, observation, label, advice, transition)
    if not (optimism := test.detected_optimism):
        return text
    mixed_score, forward_score = map(format_number, optimism.scores)
    assumptions = (
        f"Expect {forward_score} if new rows come after these, and {mixed_score} if they fall between them."
    )
    return replace(text, message=f"{text.message} {assumptions}")


def _format_undecided_reason(optimism: Optimism) -> str:
    """Return why the two reported scores of `optimism` can't settle a leak, or "" if only chance does."""
    metric, later_rows = optimism.case.metric, optimism.paired[1].rows
    row_count = count_rare_class_rows(optimism.case, later_rows)
    if row_count is not None and row_count < MIN_RARE_CLASS_ROWS:
        return (
            f"The later rows have {format_count(row_count, 'row')} of the rare class, too few to tell "
            "whether the score gains from that."
        )
    paired = Optimism(*optimism.paired, optimism.case)
    if optimism.is_materially_worse(1 + MIN_RELATIVE_EFFECT) or not paired.is_materially_worse(
        1 + MIN_RELATIVE_EFFECT
    ):
        return ""
    mixed_score, forward_score = map(format_number, paired.scores)
    return (
        f"On the same {len(later_rows):,} later rows, the {metric.label} is {mixed_score} with your split, "
        f"and {forward_score} if they are predicted from earlier rows only. The later rows are easier, so "
        f"neither score is comparable with your {format_number(optimism.scores[0])} on all rows."
    )


@describe_evidence.register
def _describe_untestable_date(evidence: UntestableDate, run: CheckRun) -> FindingText:
    return FindingText(
        f"The split ignores `{evidence.column}`, and {format_count(evidence.row_count, 'row')} of the "
        "rare class can't show whether later rows are harder to predict.",
        "If the model will predict the future, split by time.",
    )


@describe_evidence.register
def _describe_valid_split(evidence: ValidSplit, run: CheckRun) -> FindingText:
    message = "The split follows no sorting of the rows, and tests enough of them."
    if evidence.unshuffled_score is None:
        return FindingText(message)
    order = (
        f"sorted by `{evidence.sort_column.name}`" if evidence.sort_column else "in batches of similar rows"
    )
    note = (
        f"The rows are {order}. Unshuffled, as scikit-learn makes cv={len(run.subject.design.splits)}, the "
        f"folds give {format_number(evidence.unshuffled_score)}; whyfit shuffles them, and gets "
        f"{format_subject_score(run)}."
    )
    return FindingText(message, notes=(note if evidence.sort_column else f"{note} {_BATCH_ASSUMPTIONS}",))


@describe_evidence.register
def _describe_batched_split(evidence: BatchedSplit, run: CheckRun) -> FindingText:
    return FindingText(
        "The rows are in batches of similar rows, and your folds are not shuffled: the "
        f"{run.subject.metric.label} is {format_subject_score(run)}, and "
        f"{format_number(evidence.shuffled_score)} on shuffled folds. {_BATCH_ASSUMPTIONS}",
        "Find out what sets the order of the rows. If new rows will come in new batches, pass the batch as "
        "the groups. If not, shuffle.",
    )


@describe_evidence.register
def _describe_sorted_split(evidence: SortedSplit, run: CheckRun) -> FindingText:
    case, metric = run.subject, run.subject.metric
    observation = f"The rows are sorted by `{evidence.column}` and the split doesn't shuffle them"
    advice = (
        "Shuffle the rows before splitting them, unless the model really has to predict beyond its range."
    )
    if evidence.shuffled_score is None:
        headline = (
            "Your split of sorted rows breaks every fit. "
            f"On shuffled folds your {metric.label} is {metric.estimate_score(case.held_out)}."
        )
        return FindingText(f"{observation}, so every fit failed.", advice, headline=headline)
    scores = (
        f"Shuffled, the {metric.label} goes from {format_subject_score(run)} "
        f"to {format_number(evidence.shuffled_score)}"
    )
    if run.result.decision != Decision.DETECTED:
        return FindingText(
            f"The rows are sorted by `{evidence.column}`, and the split doesn't shuffle them. {scores}."
        )
    consequence = (
        f"{case.failed_split_count} of the fits failed"
        if case.failed_split_count
        else "the model is tested on a range that it never trained on"
    )
    return FindingText(
        f"{observation}, so {consequence}. {scores}.",
        advice,
        format_repair_hint(run.result.repairs[-1]),
        repair_label="on shuffled folds",
    )


@describe_evidence.register
def _describe_unverifiable_holdout(evidence: UnverifiableHoldout, run: CheckRun) -> FindingText:
    cause, advice = (
        ("copied or synthetic rows", "Cross-validate on the original rows, and resample inside each fold.")
        if evidence.leak == FindingCode.DUPLICATES
        else ("groups of related rows", "Pass those groups as `groups`, and cross-validate.")
    )
    return FindingText(
        f"The holdout has only {len(run.subject.held_out)} rows, so its score may be luck. Shuffled folds "
        f"can't check it, because {cause} would cross them.",
        advice,
    )


@describe_evidence.register
def _describe_small_holdout(evidence: SmallHoldout, run: CheckRun) -> FindingText:
    row_count, score = len(run.subject.held_out), format_subject_score(run)
    minority = (
        "" if evidence.minority_row_count is None else f", {evidence.minority_row_count} of the rarer class"
    )
    observation = (
        f"The holdout has only {row_count} rows{minority}. "
        f"It scores {score}, and cross-validation on all the rows {evidence.cv_score}"
    )
    if run.result.decision == Decision.RULED_OUT:
        relation = (
            "is further apart than luck would put them" if evidence.is_beyond_sampling_error else "agrees"
        )
        return FindingText(f"{observation}, which {relation}.")
    return FindingText(
        f"{observation}.",
        "Cross-validate, or hold out more rows.",
        headline=(
            f"Your {run.subject.metric.label} of {score} is the luck of {row_count} rows. "
            f"Cross-validated it is {evidence.cv_score}."
        ),
        repair_label="cross-validated",
    )
