"""The text of `target-leak`."""

from collections.abc import Sequence

from whyfit.checks.base import CheckRun
from whyfit.checks.leakage.dominant_feature import DominantFeature, ExactPattern
from whyfit.checks.leakage.leaky_features import LeakyFeature
from whyfit.checks.leakage.leaky_formulas import LeakyFormula
from whyfit.checks.leakage.near_perfect_score import NearPerfectScore
from whyfit.checks.leakage.suspect_terms import SuspectReason
from whyfit.checks.leakage.target_leak import AmbiguousFormula, TargetLeakEvidence
from whyfit.reporting.code_generation.hints import format_repair_hint
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.reporting.messages.leakage.optimism import build_optimism_chart, format_score_change
from whyfit.stats.estimate import format_count, format_names
from whyfit.stats.significance import Decision

MAX_LISTED_COLUMNS = 4  # more are given as a count
_CLAUSE_BY_REASON = {
    SuspectReason.ONLY_ONE_NOT_ALLOWED: "the rest of the formula is allowed",
    SuspectReason.LATEST_DATE: "it is the latest of these dates",
    SuspectReason.FOLLOWS_TARGET: "of these columns, it correlates most with the target",
    SuspectReason.END_OF_RANGE: "the target rises with it, as a duration does with its end",
    SuspectReason.UNROUNDED: "its values are unrounded, like the result of a calculation",
    SuspectReason.MANY_VALUES: "the other terms have too few distinct values to be computed from the target",
    SuspectReason.INHERITS_DEPENDENCE: "it depends on the other columns in the way that the target does",
    SuspectReason.CARRIES_RESIDUAL: "it holds most of what the other columns can't explain",
}


@describe_evidence.register
def _describe_target_leak(evidence: TargetLeakEvidence, run: CheckRun) -> FindingText:
    if not (columns := evidence.suspects):
        return FindingText("No column, formula of a few, or pattern of missing values determines the target.")
    observations = [_format_lookahead(evidence)] if evidence.lookahead_columns else []
    observations += [
        _format_leaky_feature(feature, run, evidence.rare_class) for feature in evidence.features[:1]
    ]
    observation = ". ".join(observations)
    if evidence.optimism is None:
        is_unused = run.result.decision == Decision.RULED_OUT
        reason = "this model makes no use of that" if is_unused else "the model fails without that"
        return FindingText(f"{observation}, but {reason}.")
    names = format_names(columns)
    verb, pronoun = ("Is", "it") if len(columns) == 1 else ("Are", "them")
    advice = (
        f"If you will know {names} when you predict, `allow` {pronoun}. If not, "
        f"drop {pronoun}{', or shift the window back' if evidence.lookahead_columns else ''}."
    )
    formula = evidence.features[0] if evidence.features else None
    if isinstance(formula, LeakyFormula) and formula.reason in _CLAUSE_BY_REASON:
        observation += (
            f". The suspect is {format_names(formula.suspects)}: {_CLAUSE_BY_REASON[formula.reason]}"
        )
        if others := [
            name for name in formula.columns if name not in {*columns, *run.subject.allowed_columns}
        ]:
            advice += f" The data can't prove which term comes last: check {format_names(others)} too."
    return FindingText(
        f"{observation}. {verb} {names} really known at the time of prediction?",
        advice,
        format_repair_hint(run.result.repairs[-1]),
        details=(
            *(
                f"{_format_leaky_feature(feature, run)}."
                for feature in evidence.features[1:]
                if isinstance(feature, LeakyFormula)
            ),
            f"Refitted without {names}, {format_score_change(evidence.optimism)}.",
        ),
        charts=(build_optimism_chart(evidence.optimism, f"without {names}"),),
        repair_label=f"without {names}",
    )


@describe_evidence.register
def _describe_ambiguous_formula(evidence: AmbiguousFormula, run: CheckRun) -> FindingText:
    return FindingText(
        f"{_format_leaky_feature(evidence.formula, run)}. Either they are its real causes, or one of "
        "them was computed from it, and the data can't tell which.",
        _format_question_advice(run.result.columns),
        headline=_format_question(run.result.columns),
    )


@describe_evidence.register
def _describe_dominant_feature(evidence: DominantFeature, run: CheckRun) -> FindingText:
    return FindingText(
        f"{_format_leaky_feature(evidence.feature, run)}, and the score rests on it. Either it is a strong "
        "legitimate feature, or it is recorded with or after the target, and the data can't tell which.",
        _format_question_advice(run.result.columns),
        headline=_format_question(run.result.columns),
    )


@describe_evidence.register
def _describe_exact_pattern(evidence: ExactPattern, run: CheckRun) -> FindingText:
    pattern = "missing or present" if evidence.feature.kind == "missingness" else "at some of its values"
    part = "range of the target" if run.subject.dataset.task == "regression" else "class"
    return FindingText(
        f"{_format_leaky_feature(evidence.feature, run)}: it is {pattern} in only one {part}. Either a rule "
        "ties the target to it, or it is filled in once the target is known, and the data can't tell which.",
        _format_question_advice(run.result.columns),
        headline=_format_question(run.result.columns),
    )


@describe_evidence.register
def _describe_near_perfect_score(evidence: NearPerfectScore, run: CheckRun) -> FindingText:
    observation = (
        f"The score is nearly perfect, and rests mostly on {_format_leading_columns(evidence.columns)}."
    )
    if run.result.decision == Decision.UNDECIDED:
        return FindingText(
            f"{observation} No simple formula explains it, but a leak would.",
            _format_question_advice(evidence.columns),
            headline=_format_question(evidence.columns),
        )
    conclusion = (
        "No column or formula shows a leak"
        if evidence.other_error is None
        else "Other columns separate the classes too, as in an easy task"
    )
    return FindingText(f"{observation} {conclusion}; the score holds if those are known when you predict.")


def _format_leading_columns(names: Sequence[str]) -> str:
    """Return the list of `names`, with those after the first `MAX_LISTED_COLUMNS` as a count."""
    if len(names) <= MAX_LISTED_COLUMNS:
        return format_names(names)
    listed = ", ".join(f"`{name}`" for name in names[:MAX_LISTED_COLUMNS])
    return f"{listed} and {format_count(len(names) - MAX_LISTED_COLUMNS, 'other column')}"


def _format_question(names: Sequence[str]) -> str:
    """Return the sentence that asks whether the columns `names` leak."""
    verb = "is" if len(names) == 1 else "are"
    return f"A leak is possible: {verb} {_format_leading_columns(names)} known when you predict?"


def _format_question_advice(names: Sequence[str]) -> str:
    """Return the advice that settles whether the columns `names` leak."""
    return (
        f"Check the source of {_format_leading_columns(names)}. Drop any column that is computed from the "
        "target or recorded after it, and `allow` the others."
    )


def _format_lookahead(evidence: TargetLeakEvidence) -> str:
    """Return a clause on the targets that the lookahead columns are computed from."""
    source = (
        "a window of targets that holds its own row's"
        if evidence.min_lag == 1
        else f"targets less than {evidence.min_lag} periods old, which the `gap` makes unknown"
    )
    return f"{format_names(evidence.lookahead_columns)} can be computed exactly from {source}"


def _format_leaky_feature(feature: LeakyFeature, run: CheckRun, rare_class: str | None = None) -> str:
    """Return a clause on how much of the target, or of `rare_class`, `feature` explains."""
    index_by_name = {name: index for index, name in enumerate(run.subject.table.columns)}
    names = format_names(
        sorted(feature.columns, key=lambda name: index_by_name.get(name, len(index_by_name)))
    )
    explained = f"{min(1 - feature.relative_error, 0.999):.1%}" if feature.relative_error > 1e-4 else "all"
    variation = (
        "the target's variation"
        if rare_class is None
        else f"the variation in whether a row is of class `{rare_class}`"
    )
    is_total = isinstance(feature, LeakyFormula) and feature.reason is SuspectReason.PARTS_OF_TOTAL
    return {
        "sum": f"{names} add up to the target ({explained} of its variation)"
        if is_total
        else f"The target is a sum or difference of {names} ({explained} of its variation)",
        "formula": f"A formula of {names} explains {explained} of {variation}",
        "partial": f"In the rows where it is filled in, {names} alone explains {explained} of {variation}",
        "missingness": f"Whether {names} is missing explains {explained} of {variation}",
    }.get(feature.kind, f"{names} alone explains {explained} of {variation}")
