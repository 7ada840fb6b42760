"""The columns of a finished table that were computed from the target by category, or that may have been."""

from collections.abc import Iterator
from enum import Enum, auto

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.leakage.target_profile import TargetProfile
from whyfit.data.columns import factorize_column, is_integer_valued
from whyfit.stats.association import compute_explained_variance
from whyfit.stats.leak_signatures import leave_one_out
from whyfit.stats.leak_signatures.level_statistics import Levels, equals_level_medians, has_monotone_statistic
from whyfit.stats.leak_signatures.mean_encoding import MIN_LEVEL_COUNT, is_mean_encoding, measure_dispersion

# An encoding of L levels has z² ≈ L for its correlation with the target, even if the levels don't differ. A
# column below these bounds explains too little of the target to be one.
MIN_Z_SCORE, MIN_SQUARED_Z_PER_LEVEL = 2.0, 0.1
MAX_DISTINCT_FRACTION = 0.8  # of the rows; more distinct values leave too few repeats to test
MAX_SCALE_DISTANCE_SDS = 0.5  # between the means of a column and of the target, on the scale that it encodes
# A leave-one-out encoding has the target's mean, to within this many standard errors after rounding. If rows
# were removed later, it is among the few columns nearest to that mean, and within sampling error of it.
MAX_MEAN_Z_SCORE, NEAREST_COLUMN_COUNT, MAX_NEAREST_Z_SCORE = 0.002, 3, 2.0
MAX_MEAN_DISTANCE_SDS = 0.1  # a screen that needs only the columns' means
MAX_EQUAL_MEAN_Z_SCORE = 1e-5  # about the probability that a column matches the mean this well by chance
MIN_CATEGORY_LEVELS, MIN_ROWS_PER_LEVEL = 15, 2
# A noisy encoding that the model relies on is among the columns that correlate most with the target.
LEADING_COLUMN_COUNT, MIN_LEADING_CORRELATION = 5, 0.1
# An encoding varies at most this much within its category's levels, relative to the target. A lag has 1.
MAX_WITHIN_VARIANCE_RATIO = 0.5
MIN_DESCENT_FRACTION, MIN_DESCENT_COUNT = 0.97, 30  # of neighbouring rows in a leave-one-out level
# A mean by category is an estimate of the target: it has the target's mean, a slope near 1, and less spread.
MAX_ESTIMATE_DISTANCE_SDS, MIN_SLOPE, MAX_SLOPE, MAX_SD_RATIO = 0.05, 0.5, 2.0, 0.9
# Near zero, the means must agree within this many standard errors, and the slope within this factor of 1.
MAX_CENTERED_Z_SCORE, MAX_CENTERED_SLOPE_RATIO = 0.5, 1.25
MAX_CENTERED_MEAN_SDS = 1e-5  # the mean of a centered column is zero up to rounding
MIN_ZERO_FRACTION = 0.02  # of the rows of an encoded class, in the levels that lack the class


class Suspicion(Enum):
    """A trace that an encoding with noise leaves, and that a leak-free column can have too."""

    FOLLOWS_CATEGORY = auto()  # its level means follow those of the target too closely for chance
    SAWTOOTH = auto()
    EQUAL_MEAN = auto()
    ESTIMATES_TARGET = auto()


def find_encoded_columns(profile: TargetProfile) -> tuple[str, ...]:
    """Return the columns that provably hold a statistic of the target by level, test rows included."""
    indices = {
        *_iter_level_encodings(profile),
        *_iter_leave_one_out_encodings(profile),
        *(
            index
            for index, target, codes in _iter_category_pairs(profile)
            if _descends_within_levels(profile.get_column(index), profile.targets[:, target], codes)
        ),
    }
    return tuple(profile.names[index] for index in sorted(indices))


def find_suspect_columns(profile: TargetProfile) -> dict[str, Suspicion]:
    """Return the reason for each column that looks like an encoding with noise, or one without a proof."""
    suspicions = {
        index: Suspicion.ESTIMATES_TARGET
        for index in _list_leading_columns(profile)
        if _estimates_target(profile, index)
    }
    for index, target in np.argwhere(profile.mean_distances < MAX_MEAN_DISTANCE_SDS).tolist():
        if _has_equal_mean(profile, index, target):
            suspicions[index] = Suspicion.EQUAL_MEAN
    if profile.case.dataset.task == "regression":
        indices, values = profile.sample
        is_sawtooth = leave_one_out.find_sawtooth_columns(values, profile.ranks[indices])
        for index in np.flatnonzero(is_sawtooth).tolist():
            # A counter has this shape against the time that remains of each cycle.
            if (values[:, index] % 1).any():
                suspicions[index] = Suspicion.SAWTOOTH
    for index, target, codes in _iter_category_pairs(profile):
        if _is_underdispersed(profile, target, codes, profile.get_column(index)):
            suspicions[index] = Suspicion.FOLLOWS_CATEGORY
    return {profile.names[index]: suspicions[index] for index in sorted(suspicions)}


def _get_best_target(profile: TargetProfile, index: int) -> int:
    """Return the class that the column at `index` correlates with most, or 0 for a numeric target."""
    return int(profile.correlations[index].argmax()) if len(profile.case.dataset.classes) else 0


def _get_scores(profile: TargetProfile, target: int) -> FloatArray:
    """Return the normal scores of a numeric target, or the indicator of the class `target`."""
    return profile.targets[:, target] if target else profile.normal_scores


def _iter_level_encodings(profile: TargetProfile) -> Iterator[int]:
    """Yield the index of each column whose values are a statistic of the targets of their own rows."""
    z_scores = profile.correlations.max(axis=1) * np.sqrt(len(profile.rows))
    rows_by_target: dict[int, IndexArray] = {}
    for index in np.flatnonzero(z_scores > MIN_Z_SCORE).tolist():
        column = profile.get_column(index)
        is_present = np.isfinite(column)
        level_count = np.count_nonzero(np.diff(np.sort(column[is_present]))) + 1
        max_level_count = min(
            MAX_DISTINCT_FRACTION * is_present.sum(), z_scores[index] ** 2 / MIN_SQUARED_Z_PER_LEVEL
        )
        if not MIN_LEVEL_COUNT <= level_count <= max_level_count:
            continue
        target = _get_best_target(profile, index)
        if target not in rows_by_target:
            rows_by_target[target] = np.argsort(profile.targets[:, target])
        levels = Levels.from_column(column, rows_by_target[target][is_present[rows_by_target[target]]])
        if _is_level_encoding(profile, index, column, levels):
            yield index


def _is_level_encoding(profile: TargetProfile, index: int, column: FloatArray, levels: Levels) -> bool:
    """Return whether the `levels` of `column`, which is at `index`, have the signature of an encoding."""
    target, nearest = _get_best_target(profile, index), int(profile.mean_distances[index].argmin())
    is_regression, rows = profile.case.dataset.task == "regression", levels.rows
    scales = (
        {target, nearest} if profile.mean_distances[index, nearest] < MAX_SCALE_DISTANCE_SDS else {target}
    )
    codes = np.full(len(column), -1)
    codes[rows] = levels.codes
    unbalanced_fraction = _estimate_unbalanced_fraction(
        profile, levels.codes, _get_scores(profile, target)[rows]
    )
    has_signature = any(
        is_mean_encoding(column[rows], y[rows], unbalanced_fraction)
        or ((is_regression or scale == target) and has_monotone_statistic(levels, y))
        or (is_regression and equals_level_medians(levels, y))
        for scale in scales
        if np.ptp((y := profile.targets[:, scale])[rows])
    ) or _is_underdispersed(profile, target, codes, column)
    return has_signature and not _is_fitted_on_training_rows(profile, target, codes, column)


def _is_underdispersed(profile: TargetProfile, target: int, codes: IndexArray, column: FloatArray) -> bool:
    """Return whether the mean targets of the levels in `codes` follow `column` too closely for chance."""
    rows, scores = np.flatnonzero(np.isfinite(column)), _get_scores(profile, target)
    dispersion = measure_dispersion(codes[rows], column[rows], scores[rows])
    unbalanced_fraction = _estimate_unbalanced_fraction(profile, codes[rows], scores[rows])
    return dispersion.is_too_small(unbalanced_fraction) and not _is_fitted_on_training_rows(
        profile, target, codes, column
    )


def _estimate_unbalanced_fraction(profile: TargetProfile, codes: IndexArray, scores: FloatArray) -> float:
    """Return the fraction of the variance of `scores` within the levels that the model leaves unexplained."""
    within = 1 - compute_explained_variance(codes, scores[:, None]).fraction
    return float(np.clip(profile.unexplained_fraction / max(within, 1e-9), 1e-9, 1))


def _is_fitted_on_training_rows(
    profile: TargetProfile, target: int, codes: IndexArray, column: FloatArray
) -> bool:
    """Return whether `column` follows the training targets better without the validation rows than with them.

    Such an encoding has not seen the validation targets, so the score is not optimistic.
    """
    design, scores = profile.case.design, _get_scores(profile, target)
    if not design.n_validation:
        return False
    present = np.flatnonzero(np.isfinite(column))
    all_ratio, training_ratio, validation_ratio = (
        measure_dispersion(codes[rows], column[rows], scores[rows]).ratio
        for rows in (present, *np.split(present, [present.searchsorted(len(design.training_rows))]))
    )
    return training_ratio < all_ratio < 1 and validation_ratio > 0.5


def _iter_leave_one_out_encodings(profile: TargetProfile) -> Iterator[int]:
    """Yield the index of each column that is the mean target of the other rows of some level."""
    candidates = []
    for index, target in np.argwhere(profile.mean_distances < MAX_MEAN_DISTANCE_SDS):
        column, y = profile.get_column(index), profile.targets[:, target]
        tolerance = 1e-3 * np.ptp(y)
        if y.min() - tolerance <= np.nanmin(column) and np.nanmax(column) <= y.max() + tolerance:
            candidates.append((_compute_mean_z_score(column, y), int(index), int(target)))
    design = profile.case.design
    for rank, (z_score, index, target) in enumerate(sorted(candidates)):
        if z_score > (MAX_NEAREST_Z_SCORE if rank < NEAREST_COLUMN_COUNT else MAX_MEAN_Z_SCORE):
            return
        column = profile.get_column(index)
        rows = np.flatnonzero(np.isfinite(column))
        tested = np.flatnonzero(rows >= (len(design.training_rows) if design.n_validation else 0))
        column, y = column[rows], profile.targets[rows, target]
        if not (len(tested) and np.ptp(y)):
            continue
        has_class_signature = np.isin(y, (0, 1)).all() and (
            leave_one_out.has_alternating_classes(column[tested], y[tested])
            or (z_score < MAX_MEAN_Z_SCORE and leave_one_out.holds_class_fractions(column))
        )
        if has_class_signature or leave_one_out.is_leave_one_out_encoding(column, y, tested):
            yield index


def _compute_mean_z_score(column: FloatArray, y: FloatArray) -> float:
    """Return the distance between the means of `column` and `y`, in standard errors of the mean of `y`."""
    differences, distances = np.nan_to_num(column - y), np.abs(column - y.mean())
    # A level of one row has no other rows. Its value is missing, or it is the overall mean.
    singleton_sum = differences[distances == np.nanmin(distances)].sum()
    return float(
        min(abs(differences.sum()), abs(differences.sum() - singleton_sum)) / (y.std() * len(y) ** 0.5)
    )


def _has_equal_mean(profile: TargetProfile, index: int, target: int) -> bool:
    """Return whether the column at `index` has exactly the mean of `target`, like a fit to it."""
    column, y = profile.get_column(index), profile.targets[:, target]
    # Centering, ranking and a balanced design all give a mean at or next to a multiple of 1/2.
    is_round = abs(2 * y.mean() - round(2 * y.mean())) < 1.5 / len(y)
    return bool(
        not is_round
        and profile.sds[index] < MAX_SD_RATIO * y.std()
        and _compute_mean_z_score(column, y) < MAX_EQUAL_MEAN_Z_SCORE
        and len(pd.unique(column)) >= MIN_LEVEL_COUNT
    )


def _list_leading_columns(profile: TargetProfile) -> list[int]:
    """Return the indices of the columns that correlate most with the target, beyond chance."""
    correlations = profile.correlations.max(axis=1)
    is_leading = correlations > min(MIN_LEADING_CORRELATION, 10 / np.sqrt(len(profile.rows)))
    return [int(index) for index in np.argsort(-correlations)[:LEADING_COLUMN_COUNT] if is_leading[index]]


def _iter_category_pairs(profile: TargetProfile) -> Iterator[tuple[int, int, IndexArray]]:
    """Yield a leading column, its target, and the codes of each category that nearly determines it."""
    columns = {index: profile.get_column(index) for index in _list_leading_columns(profile)}
    # Encodings have fractional values, and ranks keep a few extreme values from deciding the variance.
    ranks = {
        index: rankdata(np.nan_to_num(column, nan=profile.means[index]))[:, None]
        for index, column in columns.items()
        if (np.nan_to_num(column) % 1).any() or profile.mean_distances[index].min() < MAX_SCALE_DISTANCE_SDS
    }
    for name, category in profile.case.table.items() if ranks else ():
        if category.dtype.kind == "b" or (category.dtype.kind == "f" and not is_integer_valued(category)):
            continue
        codes = factorize_column(category)
        if not MIN_CATEGORY_LEVELS <= codes.max() + 1 <= len(codes) / MIN_ROWS_PER_LEVEL:
            continue
        for index, column_ranks in ranks.items():
            within = 1 - compute_explained_variance(codes, column_ranks).fraction
            if within >= MAX_WITHIN_VARIANCE_RATIO or profile.names[index] == name:
                continue
            target = _get_best_target(profile, index)
            target_within = (
                1 - compute_explained_variance(codes, _get_scores(profile, target)[:, None]).fraction
            )
            if within < MAX_WITHIN_VARIANCE_RATIO * target_within:
                yield index, target, codes


def _descends_within_levels(column: FloatArray, y: FloatArray, codes: IndexArray) -> bool:
    """Return whether `column` falls as `y` rises within the levels in `codes`, like a leave-one-out mean."""
    rows = np.lexsort((np.random.default_rng(0).random(len(y)), y, codes))
    steps = np.diff(column[rows])[(np.diff(codes[rows]) == 0) & (np.diff(y[rows]) > 0)]
    steps = steps[np.nan_to_num(steps) != 0]  # rounding makes ties
    return bool(len(steps) >= MIN_DESCENT_COUNT and (steps < 0).mean() > MIN_DESCENT_FRACTION)


def _estimates_target(profile: TargetProfile, index: int) -> bool:
    """Return whether the column at `index` is an estimate of the target whose values seldom repeat."""
    target = int(profile.mean_distances[index].argmin())
    column, y = profile.get_column(index), profile.targets[:, target]
    sd_ratio = profile.sds[index] / (y.std() or 1)
    is_median = abs(np.mean(np.sign(np.nan_to_num(column - y)))) < MAX_ESTIMATE_DISTANCE_SDS
    max_distance = 4 * MAX_ESTIMATE_DISTANCE_SDS if is_median else MAX_ESTIMATE_DISTANCE_SDS
    nonzero = column[np.nan_to_num(column) != 0]
    if not (
        profile.mean_distances[index, target] < max_distance
        and MIN_SLOPE < profile.correlations[index, target] / sd_ratio < MAX_SLOPE
        and sd_ratio < MAX_SD_RATIO
        and 2 * len(pd.unique(nonzero)) > len(nonzero)  # repeated values have been tested as levels
    ):
        return False
    # Equal means prove nothing where standardization, or scaling to the range 0 to 1, gives them anyway.
    if profile.case.dataset.task == "regression":
        is_off_center = abs(y.mean()) > y.std() / 2 and abs(profile.means[index]) > profile.sds[index] / 2
        return bool(is_off_center) or _estimates_centered_target(profile, index, target)
    is_scaled = np.nanmin(column) == 0 and np.nanmax(column) == 1
    return bool((column <= 0).mean() > MIN_ZERO_FRACTION or not (is_scaled or 0.4 < y.mean() < 0.6))


def _estimates_centered_target(profile: TargetProfile, index: int, target: int) -> bool:
    """Return whether `target` was centered, and the column at `index` was not but has its mean and scale.

    If the target's mean is only near zero, every legitimate term of a sum would match too often.
    """
    y, sd = profile.targets[:, target], profile.sds[index]
    slope = profile.correlations[index, target] * y.std() / sd
    return bool(
        abs(y.mean()) < MAX_CENTERED_MEAN_SDS * y.std()
        and abs(profile.means[index]) > MAX_CENTERED_MEAN_SDS * sd
        and abs(np.log(slope)) < np.log(MAX_CENTERED_SLOPE_RATIO)
        and _compute_mean_z_score(profile.get_column(index), y) < MAX_CENTERED_Z_SCORE
    )
