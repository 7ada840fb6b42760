"""Inference of a preset's task from the target, for a command without --task."""

import numpy as np
import pandas as pd

from whyfit.arrays import Task
from whyfit.data.columns import infer_column_kind, select_numeric_columns
from whyfit.data.input_validation import infer_task
from whyfit.errors import InputError
from whyfit.metrics.catalog import METRICS
from whyfit.metrics.resolution import normalize_metric_name

MIN_ORDINAL_LEVELS = 4  # three values are too few to show an order
MAX_TAIL_FRACTION = 0.25  # of the mode's row count
MIN_LINEAR_FRACTION = 0.8  # of the between-level sum of squares, which a linear trend must explain
MIN_F_RATIO = 4.0  # of the between-level sum of squares to its expected value under independence


def infer_preset_task(X: pd.DataFrame, y: pd.Series, scoring: str | None, has_pos_label: bool) -> Task:
    """Return the task for the target `y`, or raise if it is a few integers that behave like a count.

    Such integers may also be class codes. `scoring` or a positive label decides between the two.
    """
    task = infer_task(y)
    if task == "regression" or infer_column_kind(y) == "categorical" or y.nunique() <= 2 or has_pos_label:
        return task
    if scoring:
        name = normalize_metric_name(scoring)
        if name in METRICS:
            return METRICS[name].loss.task
        return (
            "regression" if name.startswith(("pinball", "quantile", "tweedie")) or "_error" in name else task
        )
    if y.nunique() >= MIN_ORDINAL_LEVELS and (
        _is_unimodal_with_tail(y) or _has_linear_feature(X[y.notna()], y.dropna())
    ):
        raise InputError(
            f"The target {y.name!r} runs from {y.min():g} to {y.max():g} like a count or a rating, but could "
            "be codes of classes; give --task regression or --task classification."
        )
    return task


def _is_unimodal_with_tail(y: pd.Series) -> bool:
    """Return whether the frequencies of `y` fall on both sides of the mode, within noise, to a thin tail."""
    counts = y.value_counts().sort_index().to_numpy()
    mode = counts.argmax()
    tails = (counts[mode::-1], counts[mode:])
    is_unimodal = all((np.diff(tail) <= 2 * np.sqrt(tail[:-1] + tail[1:])).all() for tail in tails)
    return bool(is_unimodal and min(counts[0], counts[-1]) < MAX_TAIL_FRACTION * counts[mode])


def _has_linear_feature(X: pd.DataFrame, y: pd.Series) -> bool:
    """Return whether the feature that best separates the levels of `y` is nearly linear in them."""
    ranks = select_numeric_columns(X).rank()  # robust to outliers
    standardized = ((ranks - ranks.mean()) / ranks.std()).fillna(0)
    if standardized.empty:
        return False
    between_ss = (standardized.groupby(y).transform("mean") ** 2).sum()
    best = between_ss.idxmax()
    linear_ss = standardized[best].dot((y - y.mean()) / y.std()) ** 2 / (len(y) - 1)
    return bool(
        between_ss[best] > MIN_F_RATIO * (y.nunique() - 1)
        and linear_ss > MIN_LINEAR_FRACTION * between_ss[best]
    )
