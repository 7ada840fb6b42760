"""A column that carries the score, and that could be a leak or a strong legitimate feature."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np

from whyfit.checks.case import Case
from whyfit.checks.leakage.leak_selection import MAX_ERROR_OF_EASY_CLASSES, MAX_EXACT_BAND_ERROR
from whyfit.checks.leakage.leaky_features import LeakProbe, LeakyFeature
from whyfit.checks.leakage.near_perfect_score import compute_relative_model_error, get_leading_columns
from whyfit.checks.measurements.importance import compute_permutation_importances
from whyfit.data.columns import factorize_column

MAX_DOMINANT_ERROR = 0.35  # of a column alone; a label copy with a tenth of its values wrong has this much
MIN_FRACTION_OF_MODEL_GAIN = 0.9  # over a constant, that the column reaches alone
# A column is as strong as the best one if its error is within this factor and this margin.
MAX_EQUIVALENT_ERROR_RATIO, EQUIVALENT_ERROR_MARGIN = 1.5, 0.03
# More equivalent numbers than these are measurements of one cause, such as a weight and three lengths.
MAX_EQUIVALENT_NUMBERS = {"regression": 2, "classification": 1}
MIN_DEFAULT_FRACTION = 0.3  # of the rows; a rarer mode is just a value of a rounded measurement


@dataclass(frozen=True)
class DominantFeature:
    """The strongest column of a score that rests on it."""

    feature: LeakyFeature


@dataclass(frozen=True)
class ExactPattern:
    """A column whose levels or missingness follow the target without exception, and explain part of it."""

    feature: LeakyFeature


def find_questionable_feature(
    case: Case, probe: LeakProbe, is_candidate: Callable[[LeakyFeature], bool]
) -> DominantFeature | ExactPattern | None:
    """Return a feature that passes `is_candidate` and that only the user can clear, or None."""
    features = [_apply_linear_error(probe, feature) for feature in probe.strong_features]
    features = sorted(filter(is_candidate, features), key=attrgetter("relative_error"))
    if features and _is_dominant(case, probe, features):
        return DominantFeature(features[0])
    for feature in probe.list_level_features():
        if _is_exact_pattern(probe, feature) and is_candidate(feature) and _is_used(case, feature):
            return ExactPattern(feature)
    return None


def _is_used(case: Case, feature: LeakyFeature) -> bool:
    """Return whether permuting `feature` changes the model's score. It is True if that cannot be measured."""
    importances = case.compute_once(compute_permutation_importances)
    return not importances or any(
        entry.column in feature.columns and entry.loss.value for entry in importances
    )


def _apply_linear_error(probe: LeakProbe, feature: LeakyFeature) -> LeakyFeature:
    """Return `feature` with the error of a linear model if that is lower, as for a skewed target."""
    if not probe.is_regression or feature.kind != "values":
        return feature
    linear_error = probe.compute_linear_error(feature.columns[0])
    return replace(feature, relative_error=min(feature.relative_error, linear_error))


def _is_dominant(case: Case, probe: LeakProbe, features: list[LeakyFeature]) -> bool:
    """Return whether the first of `features` explains most of the target, and the model gains little more."""
    best = features[0]
    model_gain = 1 - compute_relative_model_error(case)
    if best.relative_error > min(MAX_DOMINANT_ERROR, 1 - MIN_FRACTION_OF_MODEL_GAIN * model_gain):
        return False
    max_error = MAX_EQUIVALENT_ERROR_RATIO * best.relative_error + EQUIVALENT_ERROR_MARGIN
    equivalents = [feature for feature in features if feature.relative_error < max_error]
    if sum(feature.kind == "values" for feature in equivalents) > MAX_EQUIVALENT_NUMBERS[case.dataset.task]:
        return False
    if (get_leading_columns(case, probe)[0],) not in [feature.columns for feature in equivalents]:
        return False
    # Classes that the other columns separate as well are clusters, and their score rests on no one number.
    return (
        probe.is_regression
        or best.kind != "values"
        or probe.compute_error_without(best.columns) > min(max_error, MAX_ERROR_OF_EASY_CLASSES)
    )


def _is_exact_pattern(probe: LeakProbe, feature: LeakyFeature) -> bool:
    """Return whether the levels of `feature` are bands of the target, or some occur in one class only."""
    if probe.is_regression:
        return probe.compute_band_error(feature) < MAX_EXACT_BAND_ERROR
    codes = factorize_column(probe.table[feature.columns[0]])
    if feature.kind == "levels" and np.bincount(codes).max() < MIN_DEFAULT_FRACTION * len(codes):
        return False
    # A legitimate category, such as a habitat, often holds one of several distinct classes.
    return (
        probe.has_single_class_level(feature)
        and probe.compute_error_without(feature.columns) > MAX_ERROR_OF_EASY_CLASSES
    )
