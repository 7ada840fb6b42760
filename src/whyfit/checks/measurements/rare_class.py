"""The cost of a fault in the ranking of a rare class, which the mean loss hardly shows."""

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.optimism import Optimism
from whyfit.metrics.catalog import METRICS
from whyfit.stats.significance import Decision

MAX_RARE_CLASS_FRACTION = 0.05  # of the rows, for the second largest class
MIN_AUC_LOSS = 0.05  # fewer training rows of a rare class alone can cost a little less
MIN_RARE_CLASS_ROWS = 30  # with fewer, the standard error of the ROC AUC is about `MIN_AUC_LOSS` or more


def count_rare_class_rows(case: Case, rows: IndexArray) -> int | None:
    """Return how many of `rows` are not of the largest class, or None unless all other classes are rare."""
    if case.dataset.task == "regression":
        return None
    class_sizes = np.bincount(case.dataset.y)
    if np.sort(class_sizes)[-2] > MAX_RARE_CLASS_FRACTION * len(case.dataset):
        return None
    return int(np.count_nonzero(case.dataset.y[rows] != class_sizes.argmax()))


def classify_ranking_loss(optimism: Optimism, min_loss_ratio: float) -> Decision:
    """Decide whether the ROC AUC of a rare class falls in `optimism`. Without one, it is ruled out.

    The probabilities of a rare class are all small, so even their reversal hardly changes the loss.
    """
    case, (lenient, strict) = optimism.case, optimism.paired
    if (row_count := count_rare_class_rows(case, strict.rows)) is None:
        return Decision.RULED_OUT
    negative_decision = Decision.UNDECIDED if row_count < MIN_RARE_CLASS_ROWS else Decision.RULED_OUT
    if lenient.said.pseudo_values is not None or not row_count:
        return negative_decision
    auc = METRICS["roc_auc"]
    effect = optimism.estimate_effect(auc)
    min_effect_size = max(auc.convert_fraction_to_gain(1 - 1 / min_loss_ratio, strict), MIN_AUC_LOSS)
    if not effect.value >= min_effect_size:
        return negative_decision
    is_confirmed = effect.low > 0 and optimism.is_materially_worse(1)
    return Decision.DETECTED if is_confirmed else Decision.UNDECIDED
