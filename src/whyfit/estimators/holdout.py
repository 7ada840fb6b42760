"""Selects the training rows that a fit stops early on, so that they resemble the rows it is tested on."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.fit_params import get_validation_role

# Of the training rows. With a tenth, a small table often stops on noise, and a fifth leaves too few to fit.
HOLDOUT_FRACTION = 0.15
# With both groups and time, only the late rows of the held-out groups count. Each fraction is raised by
# these factors until the holdout has a third of its intended size, below which a fit stops on noise.
_FRACTION_FACTORS, _MIN_RELATIVE_SIZE = (1, 1.5, 2), 1 / 3


class EarlyStoppingHoldout(NamedTuple):
    """The training rows that a fit evaluates for early stopping, and does not train on."""

    X: Any
    y: Array
    weights: FloatArray | None


def has_validation_data(fit_params: Mapping[str, Any]) -> bool:
    """Return whether `fit_params` hold validation rows, which may include the ones that are scored."""
    return any(get_validation_role(name) and value is not None for name, value in fit_params.items())


def replace_validation_data(
    fit_params: Mapping[str, Any], holdout: EarlyStoppingHoldout | None
) -> dict[str, Any]:
    """Return `fit_params` with `holdout` in place of their validation data, or without that data."""
    arguments = {}
    for name, value in fit_params.items():
        if (role := get_validation_role(name)) is None:
            arguments[name] = value
        elif holdout is not None and value is not None:
            replacement = (holdout.X, holdout.y) if role == "pairs" else getattr(holdout, role)
            # These arguments are lists, with an entry for each validation set.
            arguments[name] = (
                [replacement] * len(value) if "eval" in name and type(value) is list else replacement
            )
    return arguments


def split_holdout(design: CVDesign, classes: IndexArray, fraction: float, seed: int) -> Split:
    """Return the rows of `design` to train on, and about `fraction` of them as a holdout.

    The holdout has whole groups, and the latest rows after the gap. Without time it is stratified by
    `classes`, the class codes, which are all 0 in regression. Every class keeps rows to train on.
    """
    rng = np.random.default_rng(seed)
    groups = design.groups if _varies(design.groups) else None
    units = np.arange(len(classes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    if not _varies(design.time):
        is_holdout = _select_highest(_draw_stratified_priority(units, classes, rng), fraction)
        split = Split(np.flatnonzero(~is_holdout), np.flatnonzero(is_holdout))
    elif groups is None:
        is_holdout = _select_highest(design.time_ranks.astype(float), fraction)
        split = _apply_gap(design, ~is_holdout, is_holdout)
    else:
        split = _split_by_group_and_time(design, units, fraction, rng)
    # A model cannot be evaluated on a class that it has not seen, nor predict that class afterwards.
    has_missing_class = ~np.isin(classes, classes[split.train])
    is_restored = np.isin(units, units[has_missing_class]) if design.time is None else has_missing_class
    return Split(np.union1d(split.train, np.flatnonzero(is_restored)), split.test[~is_restored[split.test]])


def _varies(values: IndexArray | FloatArray | None) -> bool:
    return values is not None and bool(np.ptp(values))


def _draw_stratified_priority(units: IndexArray, classes: IndexArray, rng: np.random.Generator) -> FloatArray:
    """Return for each row its unit's random quantile among the units that have the same rarest class."""
    rarity_ranks = np.bincount(classes).argsort(kind="stable").argsort()
    strata = pd.Series(rarity_ranks[classes]).groupby(units).min().to_numpy()
    draws = pd.Series(rng.random(len(strata)))
    has_peers = np.bincount(strata)[strata] > 1  # the only unit of a class is needed for training
    priority = draws.groupby(strata).rank(pct=True) * has_peers
    return np.asarray(priority if priority.nunique() > 1 else draws)[units]


def _select_highest(priority: FloatArray, fraction: float) -> BoolArray:
    """Return a mask of about `fraction` of the rows, by descending `priority`. Equal values stay together."""
    thresholds, row_counts = np.unique(priority, return_counts=True)
    selected_counts = row_counts[::-1].cumsum()[::-1]
    best_index = 1 + np.abs(selected_counts[1:] - fraction * len(priority)).argmin()
    return np.asarray(priority >= thresholds[best_index])


def _apply_gap(design: CVDesign, is_train: BoolArray, is_holdout: BoolArray) -> Split:
    """Return the split with the gap of `design`, unless that leaves fewer rows to train than to hold out."""
    split = Split(np.flatnonzero(is_train), np.flatnonzero(is_holdout))
    with_gap = design.apply_gap(split)
    return with_gap if len(with_gap.train) >= len(with_gap.test) else split


def _split_by_group_and_time(
    design: CVDesign, units: IndexArray, fraction: float, rng: np.random.Generator
) -> Split:
    """Return the late rows of the newest groups as the holdout, and the other groups' earlier rows."""
    ranks = design.time_ranks.astype(float)
    priority = pd.Series(ranks).groupby(units).transform("min").to_numpy() + rng.random(len(units))[units]
    for factor in _FRACTION_FACTORS:
        is_new_group, is_late = (_select_highest(values, factor * fraction) for values in (priority, ranks))
        is_train, is_holdout = ~is_new_group & ~is_late, is_new_group & is_late
        if is_train.any() and is_holdout.mean() >= _MIN_RELATIVE_SIZE * fraction:
            return _apply_gap(design, is_train, is_holdout)
    is_new_group = _select_highest(priority, fraction)
    return Split(np.flatnonzero(~is_new_group), np.flatnonzero(is_new_group))
