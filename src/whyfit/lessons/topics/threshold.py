"""Lesson: the optimal decision threshold under misclassification costs, accuracy and F1."""

import numpy as np

from whyfit.arrays import FloatArray
from whyfit.lessons.builder import LessonBuilder, format_decimal, make_series
from whyfit.results.charts import Rule

PROBABILITIES = np.array([0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.45, 0.7])
THRESHOLDS = np.linspace(0, 1, 101)


def _compute_expected_costs(threshold: float, cost: float) -> FloatArray:
    """Return each row's expected cost, if a false negative costs `cost` and a false positive 1."""
    return np.asarray(np.where(threshold < PROBABILITIES, 1 - PROBABILITIES, cost * PROBABILITIES))


def _compute_expected_f1(threshold: float) -> float:
    """Return the F1 of the expected counts: 2 × true positives / (predicted + actual positives)."""
    is_flagged = threshold < PROBABILITIES
    return float(2 * PROBABILITIES[is_flagged].sum() / (is_flagged.sum() + PROBABILITIES.sum()))


def build_lesson(builder: LessonBuilder, cost: float = 5.0) -> None:
    builder.add_lead(
        "A probability is not a decision. Where to cut it depends on the metric, and is rarely 0.5."
    )
    best_threshold = 1 / (1 + cost)
    builder.add_step(
        f"A miss costs {format_decimal(cost)}, and a false alarm 1. A row is positive with probability p. "
        f"On average, passing it costs {format_decimal(cost)}p and flagging it 1 − p. Flag it where that is "
        "cheaper.",
        f"p > 1 / (1 + {format_decimal(cost)}) = {format_decimal(best_threshold)}",
        rf"p > \frac{{1}}{{1 + {format_decimal(cost)}}} = {format_decimal(best_threshold)}",
    )
    builder.add_table(
        {"p": PROBABILITIES, "cost if passed": cost * PROBABILITIES, "cost if flagged": 1 - PROBABILITIES}
    )
    builder.add_mean("cost, cut at 0.5", _compute_expected_costs(0.5, cost))
    min_cost = builder.add_mean(
        f"cost, cut at {format_decimal(best_threshold)}", _compute_expected_costs(best_threshold, cost)
    )
    costs = [_compute_expected_costs(threshold, cost).mean() for threshold in THRESHOLDS]
    builder.add_chart(
        "The same probabilities, cut in different places",
        "Nothing is refitted: only the decision changes.",
        "threshold",
        "mean cost",
        make_series(THRESHOLDS, costs),
        Rule("x", 0.5, "default"),
        Rule("x", best_threshold, "best", "good"),
    )
    builder.add_check("No threshold tried costs less", min_cost, min(costs), relation="at most")

    builder.add_heading("Accuracy and F1")
    builder.add_step(
        "Accuracy prices both mistakes alike, so its best cut is 0.5. If no row of a rare class gets that "
        "far, the class is never predicted, and accuracy is the majority's share however good the ranking."
    )
    builder.add_step(
        "F1 is twice the hits, over the rows flagged plus the positives. Flagging one more row adds 2p "
        "to the numerator and 1 to the denominator, which helps as long as 2p exceeds F1. "
        "So the best cut is half of the best F1."
    )
    max_f1 = max(map(_compute_expected_f1, THRESHOLDS))
    thresholds = (0.5, max_f1 / 2)
    builder.add_table(
        {
            "cut at": thresholds,
            "rows flagged": [(threshold < PROBABILITIES).sum() for threshold in thresholds],
            "hits expected": [PROBABILITIES[threshold < PROBABILITIES].sum() for threshold in thresholds],
            "positives expected": [PROBABILITIES.sum()] * 2,
            "F1": map(_compute_expected_f1, thresholds),
        }
    )
    builder.add_check("Cutting at half of the best F1 reaches it", _compute_expected_f1(max_f1 / 2), max_f1)
    builder.add_question(
        "Does another threshold change the AUC?", "No. AUC scores the ranking, which stays the same."
    )
    builder.add_question(
        "On which rows do you tune the threshold?",
        "On held-out predictions of the training rows. It is a fitted parameter like any other.",
    )
