"""Deciding whether an effect is significant and large enough to report."""

import math
from enum import IntEnum

from whyfit.stats.estimate import Estimate

# Of the excess loss. A smaller gain is within the effect of another seed or default value, and does not
# justify the work.
MIN_RELATIVE_EFFECT = 0.05
# Doubling the rows at which the interval only just excludes the null raises the power from 50% to 80%.
SAMPLE_SIZE_FACTOR_FOR_POWER = 2.0


class Decision(IntEnum):
    """The outcome of one test for a fault. The lowest value is the most important."""

    DETECTED = 0
    UNDECIDED = 1
    RULED_OUT = 2
    NOT_TESTED = 3


def classify_effect(effect: Estimate, min_effect_size: float) -> Decision:
    """Return the decision that the interval of `effect` supports.

    The fault is detected if the effect is significant and its value reaches `min_effect_size`, and ruled out
    if the whole interval is below `min_effect_size`.
    """
    if effect.low > 0 and effect.value >= min_effect_size:
        return Decision.DETECTED
    return Decision.RULED_OUT if effect.high < min_effect_size else Decision.UNDECIDED


def keep_if_significant(effect: Estimate) -> Estimate | None:
    """Return `effect` if its interval is above zero, or else None.

    A finding that was proved by other evidence quotes its effect only when that is significant too.
    """
    return effect if effect.low > 0 else None


def estimate_required_rows(effect: Estimate, min_effect_size: float, row_count: int) -> int | None:
    """Return about how many rows would decide an `effect` that is undecided on `row_count` rows.

    The point estimate is assumed to be the true effect. The result is None if the interval is not finite.
    """
    # A large effect must be separated from zero, and a small one from `min_effect_size`. No sample size
    # suffices at the threshold itself, so the margin is at least half of `min_effect_size`.
    is_large = effect.value >= min_effect_size
    margin = effect.value if is_large else max(min_effect_size - effect.value, min_effect_size / 2)
    half_width = (effect.high - effect.low) / 2
    if not (margin > 0 and math.isfinite(half_width)):
        return None
    return int(float(f"{SAMPLE_SIZE_FACTOR_FOR_POWER * row_count * max(half_width / margin, 1) ** 2:.2g}"))
