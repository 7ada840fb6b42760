"""The signature of a mean encoding: the levels' mean targets follow the column too closely for chance."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import eigh
from scipy.stats import chi2

from whyfit.arrays import FloatArray, IndexArray

MAX_EXACT_ENCODING_P_VALUE = 1e-6  # too small for any column of a leak-free table to reach by chance
MIN_LEVEL_COUNT = 6
# Level means are suspect if their variance is this far, and this significantly, below its expectation.
MAX_LEVEL_VARIANCE_RATIO, MAX_LEVEL_VARIANCE_Z_SCORE = 0.5, -4.0
MIN_CONSISTENT_ROW_FRACTION = 0.7  # of the rows, in levels that satisfy the encoding's equation
MIN_EFFECTIVE_RESIDUAL_ROWS = 15  # effective sample size of the squared residuals
# An unknown transform of the target is a polynomial with one term for this many levels, up to this degree.
LEVELS_PER_DEGREE, MAX_DEGREE = 12, 4


class Dispersion(NamedTuple):
    """The variance of the levels' mean targets around their trend, relative to its sampling variance."""

    ratio: float  # at least about 1 unless the column was computed from these targets
    null_ratio: float  # to which fitting the trend and the transform can lower `ratio` by chance
    degrees_of_freedom: float

    def is_too_small(self, unbalanced_fraction: float) -> bool:
        """Return whether `ratio` is significantly below what a leak-free column can reach.

        In a balanced design, such as a panel of all stores in all weeks, the effects of the other columns
        cancel in each level's mean. Only `unbalanced_fraction` of the variance within levels cannot cancel.
        """
        ratio, df = self.ratio / (self.null_ratio * unbalanced_fraction), self.degrees_of_freedom
        return bool(
            df >= 1
            and ratio < MAX_LEVEL_VARIANCE_RATIO
            and chi2.cdf(ratio * df, df) < MAX_EXACT_ENCODING_P_VALUE
        )


def measure_dispersion(level_codes: IndexArray, column: FloatArray, scores: FloatArray) -> Dispersion:
    """Return the least dispersion of any polynomial of `scores` around the levels' means of `column`.

    `scores` are the normal scores of the target, so the result is the same under any monotone transform of
    it. The trend has terms in 1 / size, which fit a mean that was smoothed toward a prior.
    """
    is_repeated = np.bincount(level_codes)[level_codes] > 1
    level_codes, column = pd.factorize(level_codes[is_repeated])[0], column[is_repeated]
    sizes, scores = np.bincount(level_codes), scores[is_repeated]
    if len(sizes) < LEVELS_PER_DEGREE or not np.ptp(column) or not np.ptp(scores):
        return Dispersion(1.0, 1.0, 0.0)
    degree = min(len(sizes) // LEVELS_PER_DEGREE + 1, MAX_DEGREE, len(pd.unique(scores)) - 1)
    basis = np.vander(scores, degree + 1)[:, :-1]
    means = np.column_stack([np.bincount(level_codes, term) for term in basis.T]) / sizes[:, None]
    values = np.bincount(level_codes, (column - column.mean()) / column.std()) / sizes
    trend, weights = np.column_stack([np.ones(len(sizes)), values, values / sizes, 1 / sizes]), sizes**0.5
    fitted = trend @ np.linalg.lstsq(trend * weights[:, None], means * weights[:, None], rcond=1e-9)[0]
    between = (means - fitted) * weights[:, None]
    within = (basis - fitted[level_codes]) / weights[level_codes, None]
    # The ridge gives a ratio of 1 to a target that is a function of the column, which is no encoding.
    ridge = np.diag(1e-9 * len(sizes) * basis.var(axis=0) + 1e-12)
    ratios, directions = eigh(between.T @ between + ridge, within.T @ within + ridge)
    level_variances = np.bincount(level_codes, (within @ directions[:, 0]) ** 2)
    level_count = level_variances.sum() ** 2 / ((level_variances**2).sum() or 1)  # the effective number
    df = level_count - trend.shape[1] - (degree - 1)
    if df < 1:
        return Dispersion(float(ratios[0]), 1.0, 0.0)
    # The lower edge of the Marchenko-Pastur distribution bounds the smallest of `degree` ratios.
    null_ratio = df / level_count * (1 - np.sqrt((degree - 1) / level_count)) ** 2
    return Dispersion(float(ratios[0]), float(null_ratio), float(df))


def is_mean_encoding(column: FloatArray, y: FloatArray, unbalanced_fraction: float = 1.0) -> bool:
    """Return whether each value of `column` is the (smoothed) mean of `y` over the rows that hold it.

    `unbalanced_fraction` is explained in `Dispersion.is_too_small`.
    """
    level_codes, level_values = pd.factorize(column)
    level_sizes = np.bincount(level_codes)
    if not MIN_LEVEL_COUNT <= len(level_values) <= len(y) * 0.8:
        return False
    slope, intercept = np.polyfit((column - column.mean()) / column.std(), y, 1)
    residuals = y - intercept - slope * (column - column.mean()) / column.std()
    sums, squares, fourth_powers = (np.bincount(level_codes, residuals**power) for power in (1, 2, 4))
    between_squares, expected_squares = (
        float((sums**2 / level_sizes).sum()),
        float((squares / level_sizes).sum()),
    )
    max_ratio = MAX_LEVEL_VARIANCE_RATIO * unbalanced_fraction
    # A target that is a linear function of the column is an ordinary leak, not an encoding.
    if slope <= 0 or expected_squares <= 1e-9 * len(y) * y.var():
        return False
    if (
        between_squares < min(0.01, max_ratio) * expected_squares
        and chi2.cdf(between_squares / expected_squares * len(level_values), len(level_values) - 2)
        < MAX_EXACT_ENCODING_P_VALUE
    ):
        return True
    # For a leak-free column, level means deviate from any fitted curve by at least their sampling error.
    null_sd = np.sqrt((2 * (squares**2 - fourth_powers) / level_sizes**2).sum())
    is_repeated = level_sizes > 1
    is_underdispersed = (
        (sums**2 / level_sizes)[is_repeated].sum() < max_ratio * (squares / level_sizes)[is_repeated].sum()
        # A few rows of a rare class can be spread evenly over the levels by chance.
        and squares.sum() ** 2 > MIN_EFFECTIVE_RESIDUAL_ROWS * fourth_powers.sum()
        and between_squares - expected_squares < MAX_LEVEL_VARIANCE_Z_SCORE * null_sd
    )
    return bool(is_underdispersed) or _is_smoothed_mean_encoding(
        level_values, level_sizes, np.bincount(level_codes, y).astype(float), y.mean()
    )


def _is_smoothed_mean_encoding(
    level_values: FloatArray, level_sizes: IndexArray, target_sums: FloatArray, prior: float
) -> bool:
    """Return whether value = (sum + m × prior) / (size + m) holds for one m in most levels.

    Levels that share an encoded value are merged, and give a multiple of m.
    """
    with np.errstate(all="ignore"):
        smoothing_weights = (target_sums - level_sizes * level_values) / (level_values - prior)
    valid_weights = smoothing_weights[np.isfinite(smoothing_weights) & (smoothing_weights > 0.05)]
    if len(valid_weights) < MIN_LEVEL_COUNT:
        return False
    rounded = pd.Series([float(f"{weight:.3g}") for weight in valid_weights])
    for weight in (rounded.mode()[0], rounded.min()):
        multiples = np.nan_to_num(smoothing_weights / weight, posinf=0, neginf=0)
        is_consistent = (
            (np.abs(multiples - multiples.round()) < np.minimum(0.02 * multiples, 0.15))
            & (multiples > 0.5)
            & (level_sizes % np.maximum(multiples.round(), 1) == 0)
        )
        if (
            is_consistent.sum() >= MIN_LEVEL_COUNT
            and level_sizes[is_consistent].sum() > MIN_CONSISTENT_ROW_FRACTION * level_sizes.sum()
        ):
            return True
    return False
