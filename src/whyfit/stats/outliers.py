"""Detection of sentinel values and typing errors in a numeric column."""

import numpy as np

from whyfit.arrays import FloatArray

MAX_TYPO_FRACTION, MAX_SENTINEL_FRACTION = 0.12, 0.6  # fractions of the column's finite values
MIN_SENTINEL_COUNT = 3
MAX_DISCRETE_VALUE_COUNT = 6  # with so few distinct values, no value counts as an outlier
MIN_SENTINEL_DISTANCE_IQRS = 1.0  # distance from a repeated extreme value to the next value
# A common sentinel that fills this fraction of the rows needs only this smaller distance.
MIN_FREQUENT_SENTINEL_FRACTION, MIN_FREQUENT_SENTINEL_DISTANCE_IQRS = 0.02, 0.25
COMMON_SENTINELS = (0, -1, -9, -99, -999, -9999, 99, 999, 9999, 99999, 999999)
# Beyond this many rows, the tail of the valid values reaches a common sentinel such as 0. So one row in this
# many is ignored at the end of the tail.
ROWS_PER_IGNORED_EXTREME = 1_000
# A typing error shifts the decimal point, so its distance from the median is several interdecile spans, and
# a multiple of the distance of the preceding value.
MIN_TYPO_DISTANCE_SPANS, MIN_TYPO_DISTANCE_RATIO = 3.0, 2.0
# Robust z-score of the logarithm, for a skewed column whose tail reaches the typing errors.
MIN_TYPO_LOG_Z_SCORE = 4.5


def find_plausible_range(values: FloatArray, *, detect_sentinels: bool = True) -> tuple[float, float] | None:
    """Return the range outside which `values` are sentinels or typing errors, or None if there are none."""
    finite = np.sort(values[np.isfinite(values)])
    if len(_list_distinct_values(finite)) <= MAX_DISCRETE_VALUE_COUNT:
        return None
    plausible = finite
    for direction in (1, -1):
        ascending = direction * plausible[::direction]
        if detect_sentinels:
            sentinel_count = _count_sentinels(ascending, direction) or _count_masked_sentinels(
                ascending, direction
            )
            ascending = ascending[: len(ascending) - sentinel_count]
        plausible = direction * ascending[: len(ascending) - _count_typos(ascending)][::direction]
    if len(plausible) == len(finite):
        return None
    low, high = float(plausible.min()), float(plausible.max())
    below, above = finite[finite < low], finite[finite > high]
    # The bounds lie halfway to the nearest outlier, so that new values slightly out of range pass.
    return (
        _round_midpoint(low, below.max()) if len(below) else -np.inf,
        _round_midpoint(high, above.min()) if len(above) else np.inf,
    )


def _list_distinct_values(ascending: FloatArray) -> FloatArray:
    """Return the distinct values of the sorted `ascending`, without sorting again."""
    return ascending[np.diff(ascending, prepend=-np.inf) > 0]


def _get_quantiles(ascending: FloatArray, levels: list[float]) -> FloatArray:
    """Return the quantiles of the sorted `ascending` at `levels`, without sorting again."""
    indices = np.asarray(levels) * (len(ascending) - 1)
    lower, upper = ascending[np.floor(indices).astype(int)], ascending[np.ceil(indices).astype(int)]
    return np.asarray(lower + indices % 1 * (upper - lower))


def _round_midpoint(inlier: float, outlier: float) -> float:
    """Return the midpoint of `inlier` and `outlier`, with the fewest digits that separate them."""
    midpoint = (inlier + outlier) / 2
    roundings = (float(f"{midpoint:.{digits}g}") for digits in range(1, 18))
    return next(rounded for rounded in roundings if abs(rounded - midpoint) < abs(inlier - outlier) / 4)


def _count_sentinels(ascending: FloatArray, direction: int) -> int:
    """Return how many of the largest values are one repeated sentinel for a missing value.

    `ascending` is the column times `direction` (1 or -1), sorted.
    """
    remaining = ascending[ascending < ascending[-1]]
    max_value_count = len(ascending) - len(remaining)
    if (
        not MIN_SENTINEL_COUNT <= max_value_count <= MAX_SENTINEL_FRACTION * len(ascending)
        or len(distinct := _list_distinct_values(remaining)) <= MAX_DISCRETE_VALUE_COUNT
    ):
        return 0
    distance = (ascending[-1] - remaining[-1]) / (
        np.ptp(_get_quantiles(remaining, [0.25, 0.75])) or np.ptp(remaining)
    )
    is_common = direction * ascending[-1] in COMMON_SENTINELS
    # Zeros next to counts of 1, 2 and 3 are valid counts, so the distance must exceed the typical spacing.
    exceeds_spacing = ascending[-1] - remaining[-1] > 2 * np.median(np.diff(distinct))
    is_frequent = (
        is_common
        and max_value_count >= MIN_FREQUENT_SENTINEL_FRACTION * len(ascending)
        and distance > MIN_FREQUENT_SENTINEL_DISTANCE_IQRS
        and exceeds_spacing
    )
    is_only_negative = is_common and direction * ascending[-1] < 0 < (direction * remaining).min()
    return (
        max_value_count
        if distance > MIN_SENTINEL_DISTANCE_IQRS * (1 if is_common else 3) or is_frequent or is_only_negative
        else 0
    )


def _count_masked_sentinels(ascending: FloatArray, direction: int) -> int:
    """Return how many of the largest values are a common sentinel, or the few values beyond it.

    `ascending` is the column times `direction` (1 or -1), sorted.
    """
    ignored_count = len(ascending) // ROWS_PER_IGNORED_EXTREME
    value = ascending[-1 - ignored_count]
    start, stop = int(ascending.searchsorted(value)), int(ascending.searchsorted(value, "right"))
    if not ignored_count or direction * value not in COMMON_SENTINELS or stop - start < 10 * ignored_count:
        return 0
    trimmed = np.r_[ascending[: max(start - ignored_count, 0)], ascending[start:stop]]
    return len(ascending) - start if _count_sentinels(trimmed, direction) else 0


def _count_typos(ascending: FloatArray) -> int:
    """Return how many of the largest values of `ascending` are far enough out to be typing errors."""
    low, median, high = _get_quantiles(ascending, [0.1, 0.5, 1 - MAX_TYPO_FRACTION])
    span = (high - low) or np.ptp(ascending[: -max(int(MAX_TYPO_FRACTION * len(ascending)), 1)])
    distances = ascending[int((1 - MAX_TYPO_FRACTION) * len(ascending)) - 1 :] - median
    if not span:
        return 0
    jump_indices = np.flatnonzero(
        (distances[1:] > MIN_TYPO_DISTANCE_SPANS * span)
        & (distances[1:] > MIN_TYPO_DISTANCE_RATIO * distances[:-1])
    )
    count_beyond_jump = len(distances) - 1 - int(jump_indices[0]) if len(jump_indices) else 0
    positive = ascending[ascending > 0]
    if len(positive) < len(ascending) / 3 or len(_list_distinct_values(positive)) <= MAX_DISCRETE_VALUE_COUNT:
        return count_beyond_jump
    log_values = np.log(positive)
    log_median, log_upper = _get_quantiles(log_values, [0.5, 0.84])
    is_log_outlier = (log_values > log_median + MIN_TYPO_LOG_Z_SCORE * (log_upper - log_median)) & (
        positive > max(median + MIN_TYPO_DISTANCE_SPANS * span, 10 * np.exp(log_median))
    )
    return max(count_beyond_jump, int(is_log_outlier.sum()))
