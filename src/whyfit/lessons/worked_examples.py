"""Arithmetic that illustrates a finding with the scores of the diagnosis that reported it.

Each equation is computed from the rounded operands that it prints, so that a reader can reproduce it.
"""

import math
from collections.abc import Iterator

from whyfit.checks import load_checks
from whyfit.checks.base import Stage
from whyfit.diagnosis.result import Diagnosis
from whyfit.results.blocks import Paragraph
from whyfit.results.charts import Series
from whyfit.results.codes import FindingCode
from whyfit.results.finding import Finding

SIGNIFICANT_DIGITS = 4


def build_worked_example(result: Diagnosis, finding: Finding) -> list[Paragraph]:
    """Return the paragraphs that work through `finding`, or none if `result` has no relevant numbers."""
    repaired_codes = [step.code for step in result.steps]
    if finding.code in repaired_codes:
        return list(_explain_repair(result, repaired_codes.index(finding.code)))
    paragraphs = list(_explain_finding(result, finding))
    if finding.effect and finding.fix:
        paragraphs += _explain_fix(result, finding.fix)
    return paragraphs


def _explain_fix(result: Diagnosis, fix_name: str) -> Iterator[Paragraph]:
    """Yield the measured score with the fix `fix_name`, and its distance from the baseline score."""
    score = next((fix.score for fix in result.fixes if fix.name == fix_name), None)
    yield Paragraph(
        f"What decides is the experiment: `{fix_name}` was tested on rows that didn't choose it."
        + (f" With it the {result.metric} is {_format_rounded(score.value)}." if score else "")
    )
    if score and math.isfinite(result.baseline):
        operands = _order_operands(result, result.baseline, score.value)
        yield _make_difference_equation("lead with it", *operands)


def _explain_finding(result: Diagnosis, finding: Finding) -> Iterator[Paragraph]:
    """Yield the explanation for the code or stage of `finding`, which was not repaired."""
    stage = load_checks()[finding.code].stage
    if stage == Stage.MODEL_FIT:
        yield from _explain_score_gaps(result)
    elif stage == Stage.SHIFT and finding.effect:
        yield from _explain_shift(result, finding.effect.value)
    elif finding.code == FindingCode.WRONG_THRESHOLD and len(result.confusion) == 2:
        yield from _explain_precision_recall(result)
    elif finding.code == FindingCode.MISCALIBRATED:
        yield from _explain_calibration_error(finding)


def _explain_repair(result: Diagnosis, step_index: int) -> Iterator[Paragraph]:
    """Yield the score change from the repair at `step_index` and, if it is the last, the gain on baseline."""
    scores = [result.validation, *(step.score for step in result.steps)]
    before, after = scores[step_index].value, scores[step_index + 1].value
    is_optimistic = (before > after) == result.higher_is_better
    yield Paragraph(
        f"Your {result.metric} was {_format_rounded(before)}, and {result.repairs[step_index]} it is "
        f"{_format_rounded(after)}. "
        + (
            "New rows would not repeat the difference."
            if is_optimistic
            else "The fault costs the difference."
        )
    )
    yield _make_difference_equation(
        "optimism" if is_optimistic else "cost", max(before, after), min(before, after)
    )
    if step_index + 1 == len(result.steps) and math.isfinite(result.baseline):
        yield Paragraph("What the model has really learned is its lead over a constant guess.")
        yield _make_difference_equation("lead", *_order_operands(result, result.baseline, after))


def _explain_shift(result: Diagnosis, effect: float) -> Iterator[Paragraph]:
    """Yield the current score without the `effect` of a shift, unless that is better than a perfect score."""
    score, name = _get_current_score(result), f"{result.metric} without it"
    if effect > abs(float(result.higher_is_better) - score):
        return
    yield Paragraph("Take away the part of your score that this change accounts for.")
    if not result.higher_is_better:
        yield _make_difference_equation(name, score, effect)
        return
    yield Paragraph(
        f"{name} = {_format_rounded(score)} + {_format_rounded(effect)} = "
        f"{_format_rounded(_round_significant(score) + _round_significant(effect))}",
        "worked",
    )


def _explain_score_gaps(result: Diagnosis) -> Iterator[Paragraph]:
    """Yield the validation score's distance from the baseline score and from the training score."""
    score = _get_current_score(result)
    if math.isfinite(result.baseline):
        yield Paragraph(
            "The lead over a constant guess is what the model has learned that holds on new rows."
        )
        yield _make_difference_equation("lead", *_order_operands(result, result.baseline, score))
    if math.isfinite(result.train):
        yield Paragraph("The gap to its training score is what it has learned that doesn't.")
        yield _make_difference_equation("gap", *_order_operands(result, score, result.train))


def _explain_precision_recall(result: Diagnosis) -> Iterator[Paragraph]:
    """Yield recall and precision, computed from the binary confusion matrix of `result`."""
    classes = list(result.data.classes)
    positive_index = classes.index(result.data.positive) if result.data.positive in classes else 1
    true_positives = result.confusion[positive_index][positive_index]
    false_negatives = result.confusion[positive_index][1 - positive_index]
    false_positives = result.confusion[1 - positive_index][positive_index]
    yield Paragraph(
        f"As it decides now, the model catches {true_positives:,} "
        f"rows of `{classes[positive_index]}` and misses {false_negatives:,}, "
        f"with {false_positives:,} false alarms. "
        "A lower threshold raises the recall, and mostly costs precision."
    )
    for name, error_count in (("recall", false_negatives), ("precision", false_positives)):
        if true_positives + error_count:
            yield Paragraph(
                f"{name} = {true_positives:,} / ({true_positives:,} + {error_count:,}) = "
                f"{_format_rounded(true_positives / (true_positives + error_count))}",
                "worked",
            )


def _explain_calibration_error(finding: Finding) -> Iterator[Paragraph]:
    """Yield the calibration error of the reliability-curve bin that is furthest from the diagonal."""
    curves = [mark for chart in finding.charts for mark in chart.marks if isinstance(mark, Series)]
    # A reliability chart holds the dashed diagonal, then the model's curve, then any recalibrated curve.
    if model_curve := next((curve for curve in curves if curve.style != "dashed"), None):
        mean_predicted, fraction_positive = max(
            zip(model_curve.x, model_curve.y, strict=True), key=lambda point: abs(point[0] - point[1])
        )
        yield Paragraph(
            f"Sort your rows by their probability, in {len(model_curve.x)} bins. In the bin that is "
            f"furthest off, the model says {_format_rounded(mean_predicted)} on average, and "
            f"{_format_rounded(fraction_positive)} of the rows come true."
        )
        yield _make_difference_equation(
            "calibration error",
            max(mean_predicted, fraction_positive),
            min(mean_predicted, fraction_positive),
        )


def _get_current_score(result: Diagnosis) -> float:
    """Return the validation score after repairs, or the original score if there were none."""
    return (result.repaired or result.validation).value


def _order_operands(result: Diagnosis, worse: float, better: float) -> tuple[float, float]:
    """Return the scores `worse` and `better` in the order that makes their difference positive."""
    return (better, worse) if result.higher_is_better else (worse, better)


def _make_difference_equation(name: str, minuend: float, subtrahend: float) -> Paragraph:
    subtrahend_text = f"({_format_rounded(subtrahend)})" if subtrahend < 0 else _format_rounded(subtrahend)
    return Paragraph(
        f"{name} = {_format_rounded(minuend)} − {subtrahend_text} = "
        f"{_format_rounded(_round_significant(minuend) - _round_significant(subtrahend))}",
        "worked",
    )


def _round_significant(value: float) -> float:
    return float(f"{value:.{SIGNIFICANT_DIGITS}g}")


def _format_rounded(value: float) -> str:
    return f"{_round_significant(value):z,.12g}"
