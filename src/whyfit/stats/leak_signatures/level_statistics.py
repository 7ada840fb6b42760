"""The signature of an encoding by a quantile or a mean: that statistic of the target rises with the column.

The order of the levels' quantiles is the same under any monotone transform of the target or of the column.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from whyfit.arrays import FloatArray, IndexArray

STATISTICS = (0.5, None, 0.0, 1.0, 0.25, 0.75, 0.1, 0.9)  # quantiles, and None for the mean
# A leak-free column would have at least this many inversions, so it has none in under 1 of 1,000 samples.
MIN_EXPECTED_INVERSIONS = 7
MAX_OBSERVED_FRACTION = 0.1  # of the expected inversions, which allows for a few rows that were removed later
MIN_HALF_SAMPLE_INVERSION_RATE = 0.15  # lower rates are tail probabilities, which the normal model misjudges
MIN_MATCHING_LEVELS, MAX_HALF_SAMPLE_MATCH_RATE = 6, 0.4  # a discrete target matches in half samples too
MATCH_TOLERANCE_SDS = 1e-3  # allows for rounding


@dataclass(frozen=True, eq=False)
class Levels:
    """The rows of each distinct value of a column."""

    values: FloatArray  # ascending
    sizes: IndexArray
    rows: IndexArray  # level by level, and by ascending target within a level

    @staticmethod
    def from_column(column: FloatArray, rows_by_target: IndexArray) -> "Levels":
        """Return the levels of `column` among `rows_by_target`, which are sorted by their target."""
        rows = rows_by_target[np.argsort(column[rows_by_target], kind="stable")]
        starts = np.flatnonzero(np.r_[True, np.diff(column[rows]) != 0])
        return Levels(column[rows[starts]], np.diff(np.r_[starts, len(rows)]), rows)

    @cached_property
    def codes(self) -> IndexArray:
        """The index of the level of each of `rows`."""
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def starts(self) -> IndexArray:
        return np.asarray(np.cumsum(self.sizes) - self.sizes)

    @cached_property
    def half_sample(self) -> "Levels":
        """A random half of each level. An even size stays even, since its median is less constrained."""
        sizes = self.sizes // 2 + (self.sizes // 2 + self.sizes) % 2
        shuffled = np.argsort(self.codes + np.random.default_rng(0).random(len(self.rows)))
        is_sampled = np.arange(len(self.rows)) < (self.starts + sizes)[self.codes]
        return Levels(self.values, sizes, self.rows[np.sort(shuffled[is_sampled])])

    def bound_statistic(self, y: FloatArray, quantile: float | None) -> tuple[FloatArray, FloatArray]:
        """Return each level's lowest and highest possible `quantile` of `y`, or its mean twice for None."""
        if quantile is None:
            means = np.add.reduceat(y[self.rows], self.starts) / self.sizes
            return means, means
        indices = self.starts + quantile * (self.sizes - 1)
        return y[self.rows[np.floor(indices).astype(int)]], y[self.rows[np.ceil(indices).astype(int)]]

    def count_inversions(self, y: FloatArray, quantile: float | None) -> int:
        """Return how often the `quantile` of `y` falls from one level to the next."""
        lows, highs = self.bound_statistic(y, quantile)
        return int(np.count_nonzero(highs[1:] < lows[:-1] - 1e-12 * np.abs(lows[:-1])))


def has_monotone_statistic(levels: Levels, y: FloatArray) -> bool:
    """Return whether a statistic of `y` rises from level to level more regularly than sampling allows.

    Half samples have √2 times the sampling error, so their rate of inversions bounds that of a leak-free
    column from below. An encoding has no inversions, and many in its half samples.
    """
    step_count = len(levels.sizes) - 1
    if step_count < 2 * MIN_EXPECTED_INVERSIONS:
        return False
    for quantile in STATISTICS:
        observed = levels.count_inversions(y, quantile)
        if observed > MAX_OBSERVED_FRACTION * step_count / 2:
            continue
        rate = min(levels.half_sample.count_inversions(y, quantile) / step_count, 0.5)
        expected = step_count * ndtr(np.sqrt(2) * ndtri(rate))
        if (
            rate >= MIN_HALF_SAMPLE_INVERSION_RATE
            and expected >= MIN_EXPECTED_INVERSIONS
            and observed <= MAX_OBSERVED_FRACTION * expected
        ):
            return True
    return False


def equals_level_medians(levels: Levels, y: FloatArray) -> bool:
    """Return whether every level's value is its median of `y`, which few half samples would also match."""
    tolerance = MATCH_TOLERANCE_SDS * y.std()

    def count_mismatches(sample: Levels) -> int:
        lows, highs = sample.bound_statistic(y, 0.5)
        return int(np.count_nonzero(np.abs((lows + highs) / 2 - sample.values) > tolerance))

    return not count_mismatches(levels) and count_mismatches(levels.half_sample) >= max(
        MIN_MATCHING_LEVELS, (1 - MAX_HALF_SAMPLE_MATCH_RATE) * np.count_nonzero(levels.sizes > 2)
    )
