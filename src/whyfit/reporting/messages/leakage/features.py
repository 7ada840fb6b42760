"""The text of `fitted-before-split`."""

from collections.abc import Sequence
from dataclasses import replace

from whyfit.checks.base import CheckRun
from whyfit.checks.leakage.fitted_before_split import (
    FittedBeforeSplitEvidence,
    LeakyStep,
    PossibleStep,
    PreparationRerun,
    SearchScore,
    TrainingSelection,
)
from whyfit.checks.leakage.target_encodings import Suspicion
from whyfit.checks.leakage.target_perturbation import UNNAMED_COLUMNS
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.leakage.optimism import (
    build_optimism_chart,
    format_score_change,
    format_subject_score,
)
from whyfit.stats.estimate import format_count, format_names, format_number
from whyfit.stats.significance import Decision

MAX_LISTED_COLUMNS = 4  # more are given as a count
_PIPELINE_ADVICE = "Move that step into a Pipeline, so that it is fitted on each training set alone."
_PREPARE_ADVICE = (
    "Only your code can settle this: pass the raw table, and the step that made this one as `prepare=`"
)
_UNTRACEABLE_STEPS = (
    "A finished table cannot show every such step: an encoding with added noise, imputed categories, or a "
    "selection of a few columns or by a model may leave no trace. Pass the step as `prepare=` to test it."
)
_SUSPICION_CLAUSES = {
    Suspicion.FOLLOWS_CATEGORY: "follows the mean target of a category in the table too closely for chance",
    Suspicion.SAWTOOTH: "falls as the target rises within many narrow ranges, as a leave-one-out mean does",
    Suspicion.EQUAL_MEAN: "has exactly the target's mean, like an encoding or a model fitted on all rows",
    Suspicion.ESTIMATES_TARGET: "has the target's mean and scale, like a mean by category with added noise",
}
_SELECTION_TEMPLATE = (
    "{:,} columns are all about equally correlated with the target, as if selected from many for that"
)


def _format_columns(names: Sequence[str]) -> str:
    """Return the list of `names`, or their count if there are more than `MAX_LISTED_COLUMNS`."""
    return format_names(names) if len(names) <= MAX_LISTED_COLUMNS else format_count(len(names), "column")


def _format_search_scores(search: SearchScore) -> str:
    """Return a clause with the reported and the nested score of `search`."""
    return (
        f"Your search reports a best {search.metric.label} of {format_number(search.reported)}; "
        f"with the search inside each fold it is {search.nested}"
    )


@describe_evidence.register
def _describe_fitted_before_split(evidence: FittedBeforeSplitEvidence, run: CheckRun) -> FindingText:
    if evidence.primary is None:
        return FindingText(
            f"No column has a trace of encoding, imputation or selection by the target. {_UNTRACEABLE_STEPS}"
        )
    notes = (f"{_format_search_scores(evidence.consistent_search)}.",) if evidence.consistent_search else ()
    return replace(describe_evidence(evidence.primary, run), notes=notes)


@describe_evidence.register
def _describe_leaky_step(step: LeakyStep, run: CheckRun) -> FindingText:
    columns = _format_columns(step.columns) if step.columns else "the table"
    observation, repair_label, advice = {
        "preparation": (
            f"Your preparation makes {columns} from the targets of tested rows",
            "prepared without those targets" if run.subject.design.time is None else f"without {columns}",
            _PIPELINE_ADVICE,
        ),
        "encoding": (
            f"{columns} holds a statistic of the target, such as its mean or median, by some category, "
            "computed on the test rows too",
            f"without {columns}",
            "Put the category back, and encode it with `TargetEncoder` inside a Pipeline. That can score "
            "better than dropping the column, which also removes what the category legitimately predicts.",
        ),
        "imputation": (
            f"Missing values of {columns} seem to be imputed with each class's own mean or median",
            "with one value filled in for all classes",
            "Restore the missing values, and impute them with `SimpleImputer` inside a Pipeline.",
        ),
        "selection": (
            _SELECTION_TEMPLATE.format(len(step.columns)),
            "without those columns",
            _PIPELINE_ADVICE,
        ),
    }[step.kind]
    if step.optimism is None:
        return FindingText(f"{observation}, but its effect on the score could not be measured.")
    scores = format_score_change(step.optimism)
    if run.result.decision == Decision.DETECTED:
        return FindingText(
            f"{observation}. {repair_label[0].upper()}{repair_label[1:]}, {scores}.",
            advice,
            charts=(build_optimism_chart(step.optimism, repair_label),),
            repair_label=repair_label,
        )
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{observation}, but its effect on the score is small: {repair_label}, {scores}.")
    advice = "" if step.kind == "preparation" else f" {_PREPARE_ADVICE}."
    return FindingText(
        f"{observation}, but its effect on the score is uncertain: {repair_label}, {scores}.{advice}"
    )


@describe_evidence.register
def _describe_possible_step(step: PossibleStep, run: CheckRun) -> FindingText:
    columns, pronoun = _format_columns(step.columns), "it" if len(step.columns) == 1 else "them"
    clauses = [f"{format_names([name])} {_SUSPICION_CLAUSES[kind]}" for name, kind in step.suspicions.items()]
    observation = "; ".join(clauses[:MAX_LISTED_COLUMNS]) or _SELECTION_TEMPLATE.format(len(step.columns))
    return FindingText(
        f"{observation}. That is a leak if the test rows' targets were used, and legitimate if not. "
        f"Without {columns}, {format_score_change(step.optimism)}. {_PREPARE_ADVICE}, "
        f"or list {pronoun} in `allow=` if no target of this table was used."
    )


@describe_evidence.register
def _describe_preparation_rerun(rerun: PreparationRerun, run: CheckRun) -> FindingText:
    if rerun.error is not None:
        return FindingText(f"Your preparation could not be tried with other targets: {rerun.error}")
    if names := ["the table" if name == UNNAMED_COLUMNS else name for name in rerun.nondeterministic_columns]:
        return FindingText(
            f"{_format_columns(names)} changes from run to run, so no rerun can clear it; seed it."
        )
    return FindingText("Your preparation gives the same table whatever the tested rows' targets are.")


@describe_evidence.register
def _describe_training_selection(selection: TrainingSelection, run: CheckRun) -> FindingText:
    observation = f"In the training rows {_SELECTION_TEMPLATE.format(selection.column_count)}"
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{observation}, but the validation rows took no part in that.")
    return FindingText(
        f"{observation}. Cross-validation among those rows gives {format_number(selection.cv_score)}, "
        "which the choice flatters.",
        f"Trust the validation rows. {_PIPELINE_ADVICE}",
        headline=(
            f"The columns were selected on the training rows, and your {run.subject.metric.label} of "
            f"{format_subject_score(run)} on other rows is the honest score."
        ),
    )


@describe_evidence.register
def _describe_search_score(search: SearchScore, run: CheckRun) -> FindingText:
    if run.result.decision == Decision.RULED_OUT:
        return FindingText(f"{_format_search_scores(search)}, which is within chance of that.")
    return FindingText(
        f"{_format_search_scores(search)}.",
        "Report the nested score.",
        headline=(
            f"Your search's {search.metric.label} of {format_number(search.reported)} is "
            f"flattered by its own choice. Nested, it is {search.nested}."
        ),
    )
