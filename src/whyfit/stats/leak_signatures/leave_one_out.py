"""The signatures of a leave-one-out encoding: within a level, the value falls as the target rises."""

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray, FloatArray, IndexArray

MIN_EXPLAINED_ROW_FRACTION = 0.3  # of the rows, in levels that satisfy the encoding's equation
# Level sizes are enumerated up to the first limit. Larger ones are inferred from slopes.
MAX_ENUMERATED_LEVEL_SIZE, MAX_INFERRED_LEVEL_SIZES = 30, 80
LEAVE_ONE_OUT_SAMPLE_ROWS = 5_000  # in whole levels, which estimates the explained fraction within 0.05
MIN_DISTINCT_TARGETS_FOR_SAMPLING = 100  # with this many, different levels seldom have the same sum
MIN_SLOPE_OCCURRENCES = 10  # required of a level's slope above `LEAVE_ONE_OUT_SAMPLE_ROWS` points
# Repeated values separate the classes if they leave this fraction of the variance, with so many changes of
# class from one value to the next that no threshold could do so.
MAX_UNSEPARATED_FRACTION, MIN_CLASS_CHANGES = 0.3, 5
FRACTION_TOLERANCE, MIN_FRACTION_COUNT = 1e-4, 6  # the tolerance allows for rounding to four decimals
MIN_DESCENT_Z_SCORE = 5.0  # not reached by chance among thousands of columns
# Between two levels the target jumps up by this fraction of its ranks. A smooth function has no such jumps.
MIN_JUMP_HEIGHT, MIN_JUMP_COUNT = 0.2, 3


def is_leave_one_out_encoding(column: FloatArray, y: FloatArray, tested_rows: IndexArray) -> bool:
    """Return whether, in `tested_rows`, `column` is the mean of `y` over the other rows of some level.

    In a level of n rows, (n − 1) × value + target is then constant: it is the level's target sum.
    """
    points = np.unique(column + 1j * y)  # sorted by the value, and then by the target
    with np.errstate(all="ignore"):
        slopes = np.nan_to_num(1 - np.diff(points.imag) / np.diff(points.real), posinf=0, neginf=0)
    is_level_size = (
        (slopes > MAX_ENUMERATED_LEVEL_SIZE) & (slopes <= len(y)) & (np.abs(slopes - slopes.round()) < 0.02)
    )
    slope_counts = pd.Series(slopes[is_level_size]).round().value_counts()
    # Among many points some slopes are integers by chance, but a real level's size recurs as a slope.
    large_sizes = slope_counts.index[
        slope_counts >= (MIN_SLOPE_OCCURRENCES if len(points) > LEAVE_ONE_OUT_SAMPLE_ROWS else 1)
    ][:MAX_INFERRED_LEVEL_SIZES]
    # A level's rows have the same sum, so sampling by the sum selects whole levels, given many distinct sums.
    stride = (
        1 + len(y) // LEAVE_ONE_OUT_SAMPLE_ROWS
        if len(np.unique(y[:LEAVE_ONE_OUT_SAMPLE_ROWS])) > MIN_DISTINCT_TARGETS_FOR_SAMPLING
        else 1
    )
    column, y, explained_weights = column / y.std(), y / y.std(), np.zeros(len(y))
    resolution = max(1e4, len(y) / 3)  # among more rows, unrelated sums would be rounded to the same value
    for level_size in (*range(3, MAX_ENUMERATED_LEVEL_SIZE + 1), *large_sizes):
        implied_sums = (level_size - 1) * column + y
        rounded = np.rint(implied_sums * resolution).astype(np.int64)
        rows = (
            np.flatnonzero(rounded % stride == 0)
            if level_size <= MAX_ENUMERATED_LEVEL_SIZE
            else np.arange(len(y))
        )
        level_codes, targets = pd.factorize(rounded[rows])[0], y[rows]
        counts = np.bincount(level_codes)
        means = np.bincount(level_codes, targets) / counts
        has_matching_sum = (
            np.abs(means * level_size - np.bincount(level_codes, implied_sums[rows]) / counts) < 1e-3
        )
        # The targets must vary by more than the rounding, or any constant column would match.
        has_varying_target = np.bincount(level_codes, targets**2) / counts - means**2 > 1e-7
        matching_rows = rows[
            (has_matching_sum & has_varying_target & (counts % level_size == 0))[level_codes]
        ]
        explained_weights[matching_rows] = stride if level_size <= MAX_ENUMERATED_LEVEL_SIZE else 1
        if explained_weights[tested_rows].mean() > MIN_EXPLAINED_ROW_FRACTION:
            return True
    return False


def has_alternating_classes(column: FloatArray, y: FloatArray) -> bool:
    """Return whether the repeated values of `column` hold one class of the binary `y` each, in alternation.

    A leave-one-out encoding gives each level one value for each class, however large the level is.
    """
    is_interior = (column > 0) & (column < 1)  # the levels of one class share the values 0 and 1
    _, codes, sizes = np.unique(column[is_interior], return_inverse=True, return_counts=True)
    means = (np.bincount(codes, y[is_interior]) / sizes)[sizes > 1]
    sizes = sizes[sizes > 1]
    if np.count_nonzero(np.diff(means > 0.5)) < MIN_CLASS_CHANGES or 2 * sizes.sum() < is_interior.sum():
        return False
    within_variance = (sizes * means * (1 - means)).sum() / (sizes - 1).sum()
    return bool(within_variance < MAX_UNSEPARATED_FRACTION * y[is_interior].var())


def holds_class_fractions(column: FloatArray) -> bool:
    """Return whether `column` holds fractions of small counts that have several denominators.

    Small levels of a binary target share their values, which hides each level's equation.
    """
    values, counts = np.unique(column, return_counts=True)
    denominators = np.arange(1, MAX_ENUMERATED_LEVEL_SIZE + 1)
    numerators = values[:, None] * denominators
    is_multiple = np.abs(numerators - numerators.round()) < FRACTION_TOLERANCE * denominators
    is_fraction = is_multiple.any(axis=1)
    return bool(
        is_fraction.sum() >= MIN_FRACTION_COUNT
        and counts[is_fraction].sum() > (1 - MIN_EXPLAINED_ROW_FRACTION) * len(column)
        and not is_multiple[is_fraction].all(axis=0).any()  # a regular grid has one denominator
    )


def find_sawtooth_columns(X: FloatArray, ranks: FloatArray) -> BoolArray:
    """Return a mask of the columns of `X` along which the target descends in many runs, with jumps between.

    Each run is a level of a leave-one-out encoding. `ranks` are the target's, from 0 to 1, so no monotone
    transform of the target changes the result. The rows must be in random order, which breaks the ties.
    """
    steps = np.diff(ranks[np.argsort(X.T, axis=1)], axis=1)
    descent_excess = -np.sign(steps).sum(axis=1)
    # A column that the target simply falls along has an excess too, and a net descent to match.
    has_net_descent = -steps.sum(axis=1) > 0.5 * descent_excess * np.abs(steps).mean(axis=1)
    return np.asarray(
        (descent_excess > MIN_DESCENT_Z_SCORE * np.sqrt(len(X) / 3))  # the variance for a random permutation
        & ((steps > MIN_JUMP_HEIGHT).sum(axis=1) >= MIN_JUMP_COUNT)
        & ~has_net_descent
    )
