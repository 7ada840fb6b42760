"""The text of `below-chance`."""

from typing import NamedTuple

from whyfit.checks.base import CheckRun
from whyfit.checks.case import Case
from whyfit.checks.model_fit.below_chance import ChanceComparison
from whyfit.checks.model_fit.output_corrections import (
    ClassPermutation,
    Negation,
    Offset,
    OutputCorrection,
    RowShift,
)
from whyfit.reporting.messages.findings import FindingText, describe_evidence
from whyfit.stats.estimate import format_count, format_number
from whyfit.stats.significance import Decision

MAX_LISTED_CLASSES = 4
_ALIGNMENT_ADVICE = "Join the predictions to the targets by a row id, and not by position."


class _CorrectionText(NamedTuple):
    mistake: str  # a clause
    label: str  # precedes "it is" and the corrected score
    advice: str


@describe_evidence.register
def _describe_chance_comparison(evidence: ChanceComparison, run: CheckRun) -> FindingText:
    case, decision = run.subject, run.result.decision
    score = f"{case.metric.label} of {format_number(evidence.score)}"
    constant = f"a constant's {format_number(evidence.chance_score)}"
    deficit = case.metric.sign * (evidence.chance_score - evidence.score)
    if evidence.correction:
        text = _describe_correction(evidence.correction, case)
        corrected = f"{text.label} it is {case.metric.estimate_score(evidence.correction.corrected)}."
        relation = f"is worse than {constant}" if deficit > 0 else "hides a mistake"
        if evidence.is_only_held_out:
            return FindingText(
                f"The {score} {relation}: on the tested rows, and not on the training rows, {text.mistake}. "
                f"{corrected} Either the target is coded differently there, or its relation to the inputs "
                "has reversed.",
                "Check a few tested rows against their source, to see how their target is coded.",
            )
        return FindingText(
            f"{text.mistake[0].upper()}{text.mistake[1:]}, which gives the {score}. {corrected}",
            text.advice,
            headline=f"Your {score} {relation}: {text.mistake}. {corrected}",
        )
    if decision == Decision.RULED_OUT:
        if not deficit > 0:
            return FindingText(f"The {score} is no worse than {constant}.")
        return FindingText(f"The {score} is worse than {constant}, but the predictions are not below chance.")
    if decision == Decision.UNDECIDED:
        return FindingText(
            f"The {score} is worse than {constant}, but not significantly: a few rows may cause that."
        )
    message, headline = (f"{article} {score} is worse than {constant}" for article in ("The", "Your"))
    if evidence.is_unrelated:
        return FindingText(
            f"{message}, and the predictions are uncorrelated with their targets. Either they are paired "
            "with the wrong rows, or the model has learned only noise.",
            f"{_ALIGNMENT_ADVICE} If the score stays the same, diagnose the model itself.",
            headline=f"{headline}: the predictions may be misaligned with the targets, or carry no signal.",
        )
    if case.metric.is_pooled(case.held_out):
        return FindingText(
            f"{message}. Small folds can cause that: leaving a row out moves the model away from its target.",
            "Score again with 5 folds. If the score rises to the constant's, the model has no signal.",
            headline=f"{headline}.",
        )
    if case.can_refit and case.metric.response_type == "ranks":
        return FindingText(
            f"{message}. The ranking of the training rows is not inverted, so flipping the scores would not "
            "help: each fit learns a pattern that its test rows contradict, as happens without signal.",
            "Check whether similar rows have opposite targets, and look for more informative columns.",
            headline=f"{headline}.",
        )
    return FindingText(
        f"{message}.",
        "Check that the predictions have the target's units and coding, and that the model is fitted to it.",
        headline=f"{headline}.",
    )


def _describe_correction(correction: OutputCorrection, case: Case) -> _CorrectionText:
    """Return the mistake that `correction` undoes, a label for the corrected score, and the advice."""
    if isinstance(correction, ClassPermutation):
        return _describe_class_permutation(correction, case)
    if isinstance(correction, Negation):
        advice = "Check the sign of the target in training and in scoring."
        return _CorrectionText("the sign of the predictions is inverted", "Negated,", advice)
    if isinstance(correction, Offset):
        direction = "high" if correction.bias > 0 else "low"
        return _CorrectionText(
            f"the predictions are {format_number(abs(correction.bias))} too {direction} on average",
            "Without that offset",
            "Check that every transform of the target is undone, and whether its level has changed.",
        )
    if isinstance(correction, RowShift):
        rows = format_count(abs(correction.row_count), "row")
        mistake = (
            f"the predictions are misaligned, each shifted {rows} "
            f"{'below' if correction.row_count > 0 else 'above'} its target"
        )
        return _CorrectionText(mistake, "Realigned,", _ALIGNMENT_ADVICE)
    return _CorrectionText(
        "the predictions are misaligned, in the reverse order of the targets", "Realigned,", _ALIGNMENT_ADVICE
    )


def _describe_class_permutation(permutation: ClassPermutation, case: Case) -> _CorrectionText:
    """Return the text for predictions that belong to other classes."""
    classes, output = case.dataset.classes, case.held_out.said
    has_scores = output.proba is not None or output.decision is not None
    advice = (
        "Match the columns of `predict_proba` with `classes_`, and code the labels as in training."
        if has_scores
        else "Decode the predicted labels with the encoding that was used in training."
    )
    if len(classes) == 2:
        mistake = (
            "the scores are inverted, or are those of the other class"
            if has_scores
            else "the two labels are swapped"
        )
        return _CorrectionText(mistake, "Flipped,", advice)
    pairs = [
        f"`{classes[source]}` stands for `{classes[target]}`"
        for target, source in enumerate(permutation.source_classes)
        if source != target
    ]
    listing = ", ".join(pairs[:MAX_LISTED_CLASSES]) + (", ..." if len(pairs) > MAX_LISTED_CLASSES else "")
    return _CorrectionText(f"the classes are swapped ({listing})", "Relabelled,", advice)
