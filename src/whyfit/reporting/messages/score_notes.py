"""What explains the number that the user saw, apart from the findings. It is on the first screen."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from whyfit.checks.leakage.bad_split import BatchedSplit, ValidSplit
from whyfit.checks.model_fit.below_chance import ChanceComparison
from whyfit.diagnosis.result import ScoreNote
from whyfit.diagnosis.state import DiagnosisState
from whyfit.metrics.base import MIN_UNPOOLED_ROWS_WITH_MANY_FOLDS, MeanLossMetric
from whyfit.reporting.messages.findings import describe_run
from whyfit.stats.estimate import format_count, format_number

# Of the excess loss. The mean over folds and the pooled score differ by less in ordinary cross-validation.
MIN_POOLING_DIFFERENCE = 0.15
MAX_WARNINGS = 2
# Warnings about an interface, which say nothing about the quality of a fit.
_INTERFACE_WARNING = re.compile(
    r"^\w*(Deprecation|Future|Performance|Efficiency|Resource|DataConversion|SettingWithCopy)Warning"
    r"|deprecated|feature names"
)


def build_score_notes(state: DiagnosisState) -> tuple[ScoreNote, ...]:
    """Return the notes on the row order, the folds and the warnings that explain the user's score."""
    return (*_describe_check_evidence(state), *_describe_folds(state), *_describe_warnings(state))


def _describe_check_evidence(state: DiagnosisState) -> Iterator[ScoreNote]:
    """Yield a note for each check that measured another score which the user may have seen or expected."""
    for run in state.runs:
        evidence = run.result.evidence
        if isinstance(evidence, BatchedSplit):
            yield ScoreNote("row-order", describe_run(run).message, evidence.shuffled_score, True)
        elif isinstance(evidence, ValidSplit) and evidence.unshuffled_score is not None:
            (message,) = describe_run(run).notes
            yield ScoreNote(
                "row-order", message, evidence.unshuffled_score, run.subject.study.has_explicit_cv
            )
        elif isinstance(evidence, ChanceComparison) and evidence.is_only_held_out and evidence.correction:
            score = run.subject.metric.score(evidence.correction.corrected)
            yield ScoreNote("inversion", describe_run(run).message, score)


def _describe_folds(state: DiagnosisState) -> Iterator[ScoreNote]:
    """Yield a note if the mean score over folds is undefined, or differs materially from the pooled score."""
    held_out, metric = state.original_predictions, state.case.metric
    is_pooled = metric.is_pooled(held_out)
    if not (is_pooled or (isinstance(metric, MeanLossMetric) and metric.transform == "explained")):
        return
    fold_mean = float(np.mean([metric.score_sample(held_out[fold]) for fold in held_out.fold_indices]))
    pooled = held_out.pool_folds()
    if abs(fold_mean - metric.score(pooled)) <= metric.convert_fraction_to_gain(
        MIN_POOLING_DIFFERENCE, pooled
    ):
        return
    fold_size = round(len(held_out) / len(held_out.fold_indices))
    if is_small := fold_size < MIN_UNPOOLED_ROWS_WITH_MANY_FOLDS:
        cause = f"Each fold tests only {format_count(fold_size, 'row')}, too few for its own {metric.label}"
    elif is_pooled:
        cause = f"Some folds lack the variation in the target that the {metric.label} needs"
    else:
        cause = (
            f"The {metric.label} of a fold is relative to its own targets, which vary little in some folds"
        )
    mean = format_number(fold_mean) if np.isfinite(fold_mean) else "undefined"
    message = (
        f"{cause}: the mean over folds, as scikit-learn reports it, is {mean}. "
        f"With the folds pooled it is {format_number(metric.score(pooled))}."
    )
    other_score = fold_mean if is_pooled else metric.score(pooled)
    yield ScoreNote("folds", message, other_score if np.isfinite(other_score) else None, is_small)


def _describe_warnings(state: DiagnosisState) -> Iterator[ScoreNote]:
    """Yield a note for the warnings that most fits of the user's model issued."""
    case = state.original
    results = (
        [result for *_, result in case.study.get_cached_result(case.model).fits] if case.can_refit else []
    )
    # A fast path replaces the model's own `fit`, and so its warnings.
    results = [result for result in results if result.warnings or result.execution_path == "plain"]
    # The numbers in a warning, such as a batch's shape, differ between fits.
    texts_by_fit = [
        {re.sub(r"[\d.e+-]*\d", "", text): text for text in result.warnings} for result in results
    ]
    counts = Counter(key for texts in texts_by_fit for key in texts if not _INTERFACE_WARNING.search(key))
    for key, count in counts.most_common(MAX_WARNINGS):
        if count > len(results) / 2:
            text = next(texts[key] for texts in texts_by_fit if key in texts).replace("`", "'").rstrip(".:")
            fits = "every fit" if count == len(results) else f"{count} of {len(results)} fits"
            yield ScoreNote("warning", f"Your model warned in {fits}: {text}.")
