"""Detection of an undeclared time axis: a date column, a counter column, or the row order."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from whyfit.arrays import IndexArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.series_index import detect_panel
from whyfit.checks.measurements.time_dependence import explain_by_time_bins, has_time_dependence
from whyfit.data.columns import (
    MAX_INSPECTED_ROWS,
    factorize_column,
    is_integer_valued,
    iter_numeric_columns,
    to_epoch_seconds,
)
from whyfit.data.dataset import Dataset

MIN_DISTINCT_TIMES = 10  # a column with fewer dates is a category
MIN_SHUFFLED_COUNTER_VALUES = 60  # in shuffled rows, an age or a size with fewer values looks like a counter
MIN_UNIX_SECONDS, MAX_UNIX_SECONDS = 6e8, 2.5e9  # 1989 to 2049
MAX_AXIS_CORRELATION = 0.99  # two axes that agree more, such as a start and an end, give the same folds
DOMINANT_FRACTION = 0.9  # counts as "nearly all"
MIN_ROWS_AWAY_FROM_MODE = 3  # one or two unusual values are at an end of the table by chance


class TimeAxis(NamedTuple):
    """An order of the rows that may be their order in time."""

    column: str | None  # None for the row order
    ranks: IndexArray


def find_time_candidates(case: Case) -> Iterator[TimeAxis]:
    """Yield each time axis along which the target, the loss or a slope varies, the most plausible first."""
    dataset = case.dataset
    if (panel := case.compute_once(detect_panel)) and panel.time_column not in case.allowed_columns:
        # Not tested for variation, which the differences between the series would mask.
        yield TimeAxis(panel.time_column, panel.periods)
        return
    table = pd.DataFrame(index=range(len(dataset))) if dataset.table is None else dataset.table
    dates = parse_date_columns(table)
    yield from (axis for axis in _order_axes(case, dates) if has_time_dependence(case, axis.ranks))
    # The row order can be a time order only if nothing else sorted the rows.
    if (
        case.design.groups is not None
        or _is_sorted_by_target(dataset)
        or any(name in case.allowed_columns or _follows_row_order(times) for name, times in dates.items())
    ):
        return
    counters = {name: column for name, column in table.items() if name not in dates and _is_counter(column)}
    for axis in _order_axes(case, counters):
        if _has_free_feature(table, axis.ranks) and has_time_dependence(case, axis.ranks):
            yield axis
    row_order = np.arange(len(dataset))
    if has_time_dependence(case, row_order) and not any(_is_sort_key(column) for _, column in table.items()):
        yield TimeAxis(None, row_order)


def parse_date_columns(table: pd.DataFrame) -> dict[str, pd.Series]:
    """Return each column of `table` that holds dates or Unix timestamps, as numbers."""
    return {str(name): times for name, column in table.items() if (times := _parse_times(column)) is not None}


def _order_axes(case: Case, times_by_column: Mapping[str, pd.Series]) -> list[TimeAxis]:
    """Return the distinct axes among `times_by_column`: the most complete first, and then the finest."""
    axes = [
        TimeAxis(name, _rank_times(times))
        for name, times in sorted(times_by_column.items(), key=lambda item: item[0])
        if name not in case.allowed_columns
    ]
    axes.sort(key=lambda axis: (times_by_column[str(axis.column)].isna().sum(), -axis.ranks.max()))
    distinct: list[TimeAxis] = []
    for axis in axes:
        if axis.ranks.max() >= MIN_DISTINCT_TIMES and all(
            np.corrcoef(axis.ranks, other.ranks)[0, 1] < MAX_AXIS_CORRELATION for other in distinct
        ):
            distinct.append(axis)
    return distinct


def _follows_row_order(times: pd.Series) -> bool:
    """Return whether nearly all steps between the `times` of adjacent rows have one direction."""
    steps = np.sign(np.diff(times.dropna().to_numpy(float)))
    return bool(max((steps > 0).sum(), (steps < 0).sum()) > DOMINANT_FRACTION * np.count_nonzero(steps))


def is_time_column(column: pd.Series) -> bool:
    """Return whether `column` holds dates, Unix timestamps or a counter."""
    return _parse_times(column) is not None or _is_counter(column)


def _rank_times(times: pd.Series) -> IndexArray:
    """Return the dense ranks of `times`. Missing times rank first, so those rows are only ever trained on."""
    return np.asarray(np.maximum(pd.factorize(times.to_numpy(float, na_value=np.nan), sort=True)[0], 0))


def _parse_times(column: pd.Series) -> pd.Series | None:
    """Return `column` as numbers if it holds dates or Unix time in seconds or milliseconds, else None."""
    if column.dtype.kind not in "iuf":
        return to_epoch_seconds(column) if column.notna().any() else None
    values = column.dropna().to_numpy(float)
    if not len(values) or not values[0] > MIN_UNIX_SECONDS:
        return None
    low, high = np.array([values.min(), values.max()]) / (1e3 if values[0] > 1e11 else 1)
    return column if MIN_UNIX_SECONDS < low < high < min(MAX_UNIX_SECONDS, 1.5 * low) else None


def _is_sort_key(column: pd.Series) -> bool:
    """Return whether `column` varies, and is monotonic or has each level's rows contiguous."""
    if column.dtype.kind in "iuf":
        column = pd.Series(column.to_numpy(float, na_value=np.nan))  # pandas can't index float16 values
        if np.count_nonzero(column != column.median()) < MIN_ROWS_AWAY_FROM_MODE:
            return False
        if column.is_monotonic_increasing or column.is_monotonic_decreasing:
            return True
    for codes in map(factorize_column, (column.iloc[:MAX_INSPECTED_ROWS], column)):
        if np.count_nonzero(np.diff(codes)) > codes.max() or codes.max() > len(codes) / 2:
            return False
    return bool(codes.any())


def _is_counter(column: pd.Series) -> bool:
    """Return whether `column` holds evenly spaced numbers that are about equally frequent.

    An unsorted column needs more distinct values, and frequencies that are almost exactly equal.
    """
    if column.dtype.kind not in "iuf":
        return False
    values = column.to_numpy(float, na_value=np.nan)
    values = values[np.isfinite(values)]
    is_increasing = bool((values[1:] >= values[:-1]).all())
    if len(values) < DOMINANT_FRACTION * len(column) or not (is_increasing or is_integer_valued(column)):
        return False
    values, counts = np.unique(values, return_counts=True)
    return bool(
        len(values) > (MIN_DISTINCT_TIMES if is_increasing else MIN_SHUFFLED_COUNTER_VALUES)
        and np.isclose(np.diff(values), np.median(np.diff(values))).mean() > DOMINANT_FRACTION
        and counts.std() < (0.3 if is_increasing else 0.02) * counts.mean()
    )


def _has_free_feature(table: pd.DataFrame, time_ranks: IndexArray) -> bool:
    """Return whether some numeric column of `table` is not a function of `time_ranks`.

    If none is free, the counter behind `time_ranks` is the x-axis of a curve, and not a time.
    """
    return any(
        explain_by_time_bins(time_ranks, 30, ranks[:, None]).fraction < DOMINANT_FRACTION
        for ranks in (column.rank().fillna(0).to_numpy() for _, column in iter_numeric_columns(table))
        if np.ptp(ranks)
    )


def _is_sorted_by_target(dataset: Dataset) -> bool:
    """Return whether the rows are sorted by the target, allowing for a few rows out of order."""
    if dataset.task == "regression":
        return _follows_row_order(pd.Series(dataset.y))
    return bool(np.count_nonzero(np.diff(dataset.y)) <= 3 * len(dataset.classes))
