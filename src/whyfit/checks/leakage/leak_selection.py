"""The thresholds that tell a leak from a strong legitimate feature."""

from typing import NamedTuple

import numpy as np

from whyfit.checks.case import Case
from whyfit.checks.leakage.leaky_features import LeakProbe, LeakyFeature
from whyfit.checks.leakage.leaky_formulas import LeakyFormula
from whyfit.data.columns import to_float_series
from whyfit.stats.association import compute_explained_variance
from whyfit.stats.formula_fit import MAX_TRUNCATED_DISTANCE, compute_boundary_distance, is_cut_by_threshold


class LeakThresholds(NamedTuple):
    """What one kind of feature must reach to be flagged, in the relative errors of `LeakProbe`."""

    max_relative_error: float  # of the feature alone
    min_error_ratio: float  # of the error of all other columns together to that of the feature
    exact_relative_error: float  # below this, it is flagged even if the other columns are uninformative


# The rarer a pattern is in legitimate features, the looser its thresholds. Missingness that follows the
# target is almost never legitimate.
_THRESHOLDS_BY_KIND = {
    "values": LeakThresholds(0.13, 3.0, 0.02),
    "levels": LeakThresholds(0.25, 2.2, 0.02),
    "missingness": LeakThresholds(0.4, 1.3, 1.0),
    # The searches for these apply their own limits to the errors.
    "partial": LeakThresholds(1.0, 3.0, 1.0),
    "sum": LeakThresholds(1.0, 3.0, 1e-3),
    "formula": LeakThresholds(1.0, 5.0, 1e-6),
}
MAX_ERROR_FOR_JOINT_TEST = 0.05  # columns below this are removed together, or each would mask the others
MAX_ERROR_TO_REPLACE_SUM = 0.005  # a single column below this is reported instead of the terms of a sum
# If the other columns have more error than this, a strong feature is simply the cause of the target.
UNINFORMATIVE_RELATIVE_ERROR = 0.85
NEGLIGIBLE_RELATIVE_ERROR = 0.01  # if they have less, the task is easy without the feature too
# If more features than these determine the target, the task is just easy.
MAX_LEAKY_FEATURES, MAX_LEAKY_COLUMN_FRACTION = 4, 2 / 3
# If several numbers separate the classes, and the other columns have less error than this, they are clusters.
MAX_ERROR_OF_EASY_CLASSES = 0.25
# One class of several is often easy to tell from the rest, so only a nearly exact column counts for it.
MAX_ERROR_FOR_ONE_CLASS = 0.02
# Two classes that the other columns separate with less error can match a legitimate category too.
MAX_ERROR_OF_SEPARATE_CLASSES = 0.06
# A number is a noisy copy of the label, and no measurement of clusters, if the classes are this many SDs from
# its boundary. The larger distance applies to an easy task, in which the other columns have a low error.
MIN_COPY_DISTANCE, MIN_COPY_DISTANCE_IN_EASY_TASK, MAX_ERROR_OF_EASY_TASK = 2.5, 9.0, 0.4
# Clusters that overlap are nearer to the boundary than `MAX_TRUNCATED_DISTANCE`, but not as near as this.
MAX_OVERLAPPING_CUT_DISTANCE = 1.5
# The error of a category's levels as bands of a numeric target, if they are exact and if some rows differ.
# The levels of a legitimate category, such as a store, overlap more.
MAX_EXACT_BAND_ERROR, MAX_NOISY_BAND_ERROR = 0.05, 0.15
# Oversampling a rare class flatters any strong predictor, so it must also explain this much on all rows.
MIN_EXPLAINED_AT_PREVALENCE, PREVALENCE_BIN_COUNT = 0.6, 10


def select_leaks(
    probe: LeakProbe, features: list[LeakyFeature], formula: LeakyFeature | None
) -> list[LeakyFeature]:
    """Return the first subset of the sorted `features` and `formula` that far outperforms other columns."""

    def is_strong(feature: LeakyFeature) -> bool:
        # A few levels cannot determine a continuous target, so in regression they get no looser threshold.
        kind = "values" if probe.is_regression and feature.kind == "levels" else feature.kind
        max_error = _THRESHOLDS_BY_KIND[kind].max_relative_error
        max_error = max_error if probe.class_index is None else MAX_ERROR_FOR_ONE_CLASS
        return feature.relative_error < max_error or _is_cut_from_target(probe, feature)

    strong = list(filter(is_strong, features))
    if (
        not probe.is_regression
        and len(strong) > 1
        and all(feature.kind == "values" for feature in strong)
        and probe.compute_error_without([feature.columns[0] for feature in strong])
        < MAX_ERROR_OF_EASY_CLASSES
    ):
        return []
    joint = [
        feature
        for feature in strong
        if feature.relative_error < MAX_ERROR_FOR_JOINT_TEST or feature.kind == "missingness"
    ]
    formulas = [formula] if formula and is_strong(formula) else []
    # If one column determines the target alone, a formula would only add legitimate columns.
    max_error = MAX_ERROR_TO_REPLACE_SUM if formula and formula.kind == "sum" else MAX_ERROR_FOR_JOINT_TEST
    is_single = any(feature.relative_error < max_error for feature in joint)
    for leaks in (joint, strong[:1]) if is_single else (formulas, joint, strong[:1], formulas + joint):
        if leaks and _outperforms_other_columns(probe, leaks):
            return leaks
    return []


def _outperforms_other_columns(probe: LeakProbe, features: list[LeakyFeature]) -> bool:
    """Return whether `features` are few, and the first has far less error than all other columns together."""
    names = {name for feature in features for name in feature.columns}
    if (
        len({name for feature in features for name in feature.suspects})
        > max(probe.table.shape[1] * MAX_LEAKY_COLUMN_FRACTION, 1)
        or len(features) > MAX_LEAKY_FEATURES
    ):
        return False
    best = features[0]
    _, min_error_ratio, exact_error = _THRESHOLDS_BY_KIND[best.kind]
    if not probe.is_regression:
        # Levels that match the classes are a recoded target, but a number may legitimately separate them.
        exact_error = {"levels": 1.0, "values": exact_error / 4, "formula": 0}.get(best.kind, exact_error)
    if isinstance(best, LeakyFormula) and best.has_cancelling_terms:
        exact_error = 1.0  # legitimate causes rarely cancel so precisely
    if probe.is_regression and best.kind == "levels" and best.relative_error >= exact_error:
        if _is_cut_from_target(probe, best):
            min_error_ratio, exact_error = 1.0, 1.0
        elif best.columns[0] not in probe.numbers and probe.compute_band_error(best) > MAX_NOISY_BAND_ERROR:
            return False
    other_error = probe.compute_error_without(names)
    # The value of a formula shows what the other columns know better than the classes that are cut from it.
    context_error = min(other_error, best.context_error) if isinstance(best, LeakyFormula) else other_error
    return (
        other_error > max(min_error_ratio * best.relative_error, NEGLIGIBLE_RELATIVE_ERROR)
        and (context_error < UNINFORMATIVE_RELATIVE_ERROR or best.relative_error < exact_error)
        and (probe.is_regression or not _fits_natural_classes(probe, best, other_error))
    )


def _is_cut_from_target(probe: LeakProbe, feature: LeakyFeature) -> bool:
    """Return whether the levels of `feature` are three or more adjoining bands of a numeric target.

    Two bands can be a legitimate rule: a store that is closed sells nothing.
    """
    if not probe.is_regression or feature.kind != "levels":
        return False
    codes = probe.encode_levels(feature)
    return (
        codes.max() >= 2
        and probe.compute_band_error(feature) < MAX_EXACT_BAND_ERROR
        and is_cut_by_threshold(probe.y, codes.astype(float))
    )


def _fits_natural_classes(probe: LeakProbe, feature: LeakyFeature, other_error: float) -> bool:
    """Return whether `feature` separates the classes as a legitimate attribute of distinct clusters would.

    `other_error` is the relative error of the other columns.
    """
    if feature.kind == "levels":
        return len(np.unique(probe.y)) == 2 and other_error < MAX_ERROR_OF_SEPARATE_CLASSES
    if feature.kind != "values":
        return False
    values = probe.numbers[feature.columns[0]].to_numpy()
    y = probe.y[is_present := np.isfinite(values)]
    if not np.ptp(y):
        return False
    is_exact = feature.relative_error < MAX_ERROR_FOR_JOINT_TEST
    return (
        (MAX_TRUNCATED_DISTANCE if is_exact else MAX_OVERLAPPING_CUT_DISTANCE)
        < compute_boundary_distance(values[is_present], y * 1.0)
        < (MIN_COPY_DISTANCE_IN_EASY_TASK if other_error < MAX_ERROR_OF_EASY_TASK else MIN_COPY_DISTANCE)
    )


def holds_at_prevalence(case: Case, name: str, class_index: int) -> bool:
    """Return whether the values of column `name` nearly determine the class `class_index` in all rows."""
    values = np.nan_to_num(to_float_series(case.table[name]).to_numpy(), nan=-np.inf)
    is_in_class = case.dataset.y == class_index
    edges = np.quantile(values[is_in_class], np.linspace(0, 1, PREVALENCE_BIN_COUNT + 1), method="nearest")
    edges[-1] = np.nextafter(edges[-1], np.inf)
    codes = edges.searchsorted(values, "right")
    return (
        compute_explained_variance(codes, is_in_class[:, None] * 1.0).fraction > MIN_EXPLAINED_AT_PREVALENCE
    )
