"""`below-chance`: the user's score is worse than a constant's, or the predictions are inverted."""

from collections.abc import Iterator
from dataclasses import dataclass

from whyfit.checks.base import Check, CheckDescription, CheckResult, CheckRun, Explanation, Stage
from whyfit.checks.case import Case
from whyfit.checks.measurements.rank_correlation import compute_rank_correlation_z
from whyfit.checks.model_fit import output_corrections
from whyfit.checks.model_fit.output_corrections import OutputCorrection
from whyfit.checks.precedence import MODEL_FIT_CAUSES, SHIFT_CODES, Precedence
from whyfit.checks.thresholds import MIN_RELATIVE_EFFECT
from whyfit.metrics.base import Metric
from whyfit.metrics.classification import TverskyMetric
from whyfit.metrics.differences import compute_paired_gain
from whyfit.metrics.predictions import Predictions
from whyfit.results.codes import FindingCode
from whyfit.stats.significance import Decision, classify_effect, keep_if_significant

DETECTION_CONFIDENCE_LEVEL = 0.99  # a model without signal is below chance in half of all samples
MAX_UNRELATED_Z = 2.5  # of the rank correlation of predictions and targets
MIN_ROWS_TO_SHOW_NO_RELATION = 100  # with fewer, a correlation of 0.3 may not reach that z-score


@dataclass(frozen=True, eq=False)
class ChanceComparison:
    """The user's score and a constant's, with what is known of the reason for a deficit."""

    score: float
    chance_score: float
    correction: OutputCorrection | None = None
    is_only_held_out: bool = False  # the predictions for the training rows need no correction
    is_unrelated: bool = False  # stored predictions vary, but not with their targets


def check_below_chance(case: Case) -> CheckResult:
    """Return whether the score of `case` is below chance, with the mistake that would explain that."""
    metric, held_out = case.metric, case.held_out
    scores = metric.score(held_out), metric.score(case.baseline)
    # A ranking can be inverted while a metric of labels hides it, as recall does, and so can the surrogate.
    is_metric_worse, is_surrogate_worse = (
        _compute_gain(case.baseline, held_out, criterion) < 0 for criterion in (metric, case.surrogate)
    )
    if not (is_metric_worse or is_surrogate_worse):
        return CheckResult(Decision.RULED_OUT, ChanceComparison(*scores))
    deficit = compute_paired_gain(held_out, case.baseline, metric)
    effect = keep_if_significant(deficit)
    if correction := next((c for c in _iter_corrections(case) if _is_restored(case, c)), None):
        is_only_held_out = case.can_refit and not output_corrections.find_inversion(
            case.study.evaluate(case.model).in_sample
        )
        # Without signal, each fold's model learns the opposite of what chance put into its test rows.
        if not is_only_held_out or case.design.predicts_later_rows:
            evidence = ChanceComparison(*scores, correction, is_only_held_out)
            # Predictions with an offset still order the rows, so other findings about them stand.
            is_scrambled = not isinstance(correction, output_corrections.Offset)
            return CheckResult(Decision.DETECTED, evidence, effect=effect, explains_gap=is_scrambled)
    # A constant can have a perfect recall, so a one-class metric alone does not show a lack of skill.
    is_one_class_metric = isinstance(metric, TverskyMetric) and metric.positive_class is not None
    if not is_metric_worse or (not is_surrogate_worse and (is_one_class_metric or effect is None)):
        return CheckResult(Decision.RULED_OUT, ChanceComparison(*scores))
    decision = classify_effect(deficit, metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, case.baseline))
    if decision != Decision.DETECTED:
        return CheckResult(decision, ChanceComparison(*scores))
    if not compute_paired_gain(held_out, case.baseline, metric, DETECTION_CONFIDENCE_LEVEL).low > 0:
        return CheckResult(Decision.UNDECIDED, ChanceComparison(*scores))
    is_unrelated = (
        not case.can_refit
        and len(held_out) >= MIN_ROWS_TO_SHOW_NO_RELATION
        and bool(held_out.predicted_means.std(axis=0).any())
        and abs(compute_rank_correlation_z(held_out)) < MAX_UNRELATED_Z
    )
    evidence = ChanceComparison(*scores, is_unrelated=is_unrelated)
    return CheckResult(Decision.DETECTED, evidence, effect=effect, explains_gap=is_unrelated)


def _compute_gain(before: Predictions, after: Predictions, metric: Metric) -> float:
    """Return how much better `after` scores than `before` in `metric`."""
    return metric.sign * (metric.score(after) - metric.score(before))


def _iter_corrections(case: Case) -> Iterator[OutputCorrection]:
    """Yield the corrections of the output that suit the source of the predictions of `case`."""
    held_out = case.held_out
    if held_out.said.pseudo_values is not None:  # the scorer needs the model, and can't score another output
        return
    if inversion := output_corrections.find_inversion(held_out):
        yield inversion
    if case.can_refit:  # whyfit pairs refitted predictions with their rows, and the trials explain a bias
        return
    if case.dataset.task == "regression":
        yield output_corrections.remove_offset(held_out, case.surrogate.loss)
    if compute_rank_correlation_z(held_out) < MAX_UNRELATED_Z and (
        misalignment := output_corrections.find_misalignment(held_out)
    ):
        yield misalignment


def _is_restored(case: Case, correction: OutputCorrection) -> bool:
    """Return whether `correction` materially improves a score that is significantly below chance."""
    # The other corrections passed a test of their ranking, but an offset can be fitted to any predictions.
    reference = case.baseline if isinstance(correction, output_corrections.Offset) else case.held_out
    return any(
        _compute_gain(reference, correction.corrected, metric)
        > metric.convert_fraction_to_gain(MIN_RELATIVE_EFFECT, case.baseline)
        and compute_paired_gain(case.held_out, case.baseline, metric).low > 0
        for metric in (case.metric, case.surrogate)
    )


def _has_no_named_mistake(cause: CheckRun, symptom: CheckRun) -> bool:
    """Return whether the detection in `symptom` names no mistake, so that `cause` may be its reason."""
    evidence = symptom.result.evidence
    return isinstance(evidence, ChanceComparison) and not (evidence.correction or evidence.is_unrelated)


CHECK = Check(
    code=FindingCode.BELOW_CHANCE,
    stage=Stage.EVALUATION,
    description=CheckDescription(
        headline="Your {score} is worse than a constant prediction's",
        meaning="The predictions score worse than a constant does.",
        test="The constant's lead is significant, or inverting or realigning the predictions removes it.",
        action="Check the order of the classes, the sign, and that predictions and targets line up.",
        lesson="loss",
    ),
    examine=check_below_chance,
    fault_kinds=("worse-than-constant", "inverted", "misaligned"),
    explained_by=(
        Explanation(
            Precedence.EVALUATION,
            (FindingCode.BAD_SPLIT, FindingCode.PREPROCESSING_MISMATCH, *SHIFT_CODES),
        ),
        # Random initial weights can rank the rows backwards. Training further would worsen a real inversion.
        Explanation(Precedence.EVALUATION, (FindingCode.NOT_CONVERGED,)),
        Explanation(
            Precedence.EVALUATION,
            (
                FindingCode.FITTED_BEFORE_SPLIT,
                FindingCode.BAD_LABELS,
                FindingCode.DUPLICATES,
                FindingCode.BAD_VALUES,
                FindingCode.NAIVE_FORECAST,
                FindingCode.NO_SIGNAL,
                *MODEL_FIT_CAUSES,
                FindingCode.WRONG_THRESHOLD,
                FindingCode.MISCALIBRATED,
                FindingCode.WEAK_SUBGROUP,
            ),
            _has_no_named_mistake,
        ),
    ),
)
