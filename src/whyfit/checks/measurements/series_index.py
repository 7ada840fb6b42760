"""The series and period of each row, declared or inferred, and the lagged targets that follow from them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.data.columns import (
    factorize_column,
    is_integer_valued,
    iter_numeric_columns,
    to_epoch_seconds,
)
from whyfit.data.cv_design import CVDesign

MIN_PERIODS = 20  # per series; a dozen visits of each patient are not a forecasting problem
DOMINANT_FRACTION = 0.8  # counts as "most": a panel has one row in this fraction of (series, period) cells
MIN_AUTOCORRELATION = 0.5  # of the target at lag 1, for rows without a declared time to count as a series
YEAR_RANGE, PERIODS_PER_YEAR = (1800, 2200), (4, 12, 52, 53)
MAX_AXIS_ROWS = 5_000  # enough to see whether a sorted column rises in even steps


@dataclass(frozen=True, eq=False)
class PanelStructure:
    """Several series that share their periods, in a table for which neither is declared."""

    series_column: str
    time_column: str
    periods: IndexArray  # each row's time rank


@dataclass(frozen=True, eq=False)
class SeriesIndex:
    """The series that each row belongs to, and its position in time."""

    series: IndexArray
    periods: IndexArray  # time ranks, unique within each series
    names: Sequence[str] = ()  # of the series, by code

    @staticmethod
    def from_column(series_column: pd.Series, periods: IndexArray) -> "SeriesIndex":
        """Return the index that has one series for each distinct value of `series_column`."""
        series, names = pd.factorize(series_column, use_na_sentinel=False)
        return SeriesIndex(series, periods, tuple(map(str, names)))

    @cached_property
    def _sorted_rows(self) -> IndexArray:
        return np.lexsort((self.periods, self.series))

    @cached_property
    def typical_length(self) -> int:
        """The median, over rows, of the length of the row's series."""
        return int(np.median(np.bincount(self.series)[self.series]))

    def get_lagged_rows(self, lag: int) -> IndexArray:
        """Return for each row the row `lag` steps earlier in its series (later if negative), or -1."""
        rows = self._sorted_rows
        indices = np.arange(max(lag, 0), len(rows) + min(lag, 0))
        indices = indices[self.series[rows[indices]] == self.series[rows[indices - lag]]]
        lagged_rows = np.full(len(rows), -1)
        lagged_rows[rows[indices]] = rows[indices - lag]
        return lagged_rows

    def build_lag_matrix(self, y: FloatArray, rows: IndexArray, lags: Sequence[int]) -> FloatArray:
        """Return the lagged `y` of `rows`, one column per lag, with NaN where the series has no such row."""
        return np.column_stack([np.append(y, np.nan)[self.get_lagged_rows(lag)[rows]] for lag in lags])


def detect_panel(case: Case) -> PanelStructure | None:
    """Return the series and time columns if the table of `case` is undeclared panel data, else None."""
    table, y = case.dataset.table, case.dataset.y
    if table is None or case.design.time is not None:
        return None
    level_counts = _count_levels(table)
    for time_column, column in _iter_possible_times(table[list(level_counts)]):
        is_integer = _is_complete_integer_column(column)
        times = column if is_integer else to_epoch_seconds(column)
        if times is None or times.hasnans:
            continue
        periods, values = pd.factorize(times, sort=True)
        if (
            MIN_PERIODS <= len(values) <= len(table) / 2
            and (not is_integer or _is_dense_grid(values.to_numpy(float)))
            and (series_column := _find_series_column(table, level_counts, periods, time_column))
        ):
            # Numbered subjects at a few visits fill the same grid with the roles swapped. There the target is
            # more autocorrelated along the supposed series column.
            series = pd.factorize(table[series_column], sort=True, use_na_sentinel=False)[0]
            if not (
                is_integer
                and table[series_column].dtype.kind in "iuf"
                and _compute_autocorrelation(SeriesIndex(periods, series), y)
                > _compute_autocorrelation(SeriesIndex(series, periods), y)
            ):
                return PanelStructure(series_column, time_column, periods)
    return None


def _is_dense_grid(values: FloatArray) -> bool:
    """Return whether the sorted, distinct `values` fill most of the grid that their smallest step defines."""
    return bool(len(values) > DOMINANT_FRACTION * np.ptp(values) / np.diff(values).min())


def _compute_autocorrelation(series_index: SeriesIndex, y: FloatArray) -> float:
    """Return the lag-1 autocorrelation of `y` within series, after centering each series."""
    series, previous = series_index.series, series_index.get_lagged_rows(1)
    centered = y - (np.bincount(series, y) / np.bincount(series))[series]
    return float(centered[previous >= 0] @ centered[previous[previous >= 0]] / (centered @ centered or 1))


def _is_complete_integer_column(column: pd.Series) -> bool:
    return column.dtype.kind in "iuf" and is_integer_valued(column) and not column.hasnans


def _iter_possible_times(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Yield each column of `table`, then each year column combined with a quarter, month or week column."""
    yield from table.items()
    integers = {name: column for name, column in table.items() if _is_complete_integer_column(column)}
    yield from (
        (name, year.astype(int) * int(period.max()) + period.astype(int))
        for name, year in integers.items()
        if year.between(*YEAR_RANGE).all()
        for period in integers.values()
        if period.min() == 1 and period.max() in PERIODS_PER_YEAR
    )


def _count_levels(table: pd.DataFrame) -> dict[str, int]:
    """Return the number of distinct values in each column of `table` that holds no fractional numbers."""
    return {
        name: int(factorize_column(column).max()) + 1
        for name, column in table.items()
        if column.dtype.kind != "f" or is_integer_valued(column)
    }


def _find_series_column(
    table: pd.DataFrame, level_counts: Mapping[str, int], periods: IndexArray, time_column: str = ""
) -> str | None:
    """Return the first column that has each of its levels in most `periods`, and never twice, or None."""
    period_count, min_level_count = int(periods.max()) + 1, np.bincount(periods).max()
    for name, level_count in level_counts.items():
        if (
            name != time_column
            and min_level_count <= level_count <= MIN_PERIODS * period_count
            and len(table) >= DOMINANT_FRACTION * period_count * level_count
            and not pd.Series(factorize_column(table[name]) * period_count + periods).duplicated().any()
        ):
            return name
    return None


def infer_series_index(case: Case) -> SeriesIndex | None:
    """Return each row's series and period, or None if rows are unordered or share both with another row."""
    design, dataset = case.design, case.dataset
    table = pd.DataFrame() if dataset.table is None else dataset.table
    single_series = np.zeros(design.n_rows, dtype=np.intp)
    if design.time is not None:
        if design.series is not None:
            return SeriesIndex(design.series, design.time_ranks, design.series_names)
        if design.time_ranks.max() + 1 == design.n_rows:
            return SeriesIndex(single_series, design.time_ranks)
        name = _find_series_column(table, _count_levels(table), design.time_ranks)
        return None if name is None else SeriesIndex.from_column(table[name], design.time_ranks)
    if dataset.task != "regression" or design.groups is not None:
        return None
    if panel := case.compute_once(detect_panel):
        return SeriesIndex.from_column(table[panel.series_column], panel.periods)
    by_row_order = SeriesIndex(single_series, np.arange(design.n_rows))
    if _is_autocorrelated(by_row_order, dataset.y) and not any(
        _is_curve_axis(column) for _, column in iter_numeric_columns(table.iloc[:MAX_AXIS_ROWS])
    ):
        return by_row_order
    orders = [
        seconds.rank().to_numpy(np.intp)
        for seconds in (to_epoch_seconds(column) for _, column in table.items())
        if seconds is not None and seconds.is_unique and not seconds.hasnans
    ]
    candidates = (SeriesIndex(single_series, periods) for periods in orders)
    return next((candidate for candidate in candidates if _is_autocorrelated(candidate, dataset.y)), None)


def _is_curve_axis(column: pd.Series) -> bool:
    """Return whether `column` is a sorted measurement: monotonic, but unlike time, in uneven steps.

    Sorting by a measurement makes adjacent rows similar without making them a time series.
    """
    if not (column.is_monotonic_increasing or column.is_monotonic_decreasing):
        return False
    steps = np.diff(np.unique(column))
    return len(steps) >= MIN_PERIODS and bool(np.isclose(steps, np.median(steps), rtol=0.15).mean() < 0.5)


def _is_autocorrelated(series_index: SeriesIndex, y: FloatArray) -> bool:
    """Return whether the lag-1 rank correlation of `y` is high, and not because the rows are sorted by it."""
    previous = series_index.get_lagged_rows(1)
    steps = np.sign(y - y[previous])[previous >= 0]
    ranks = pd.Series(y).rank().to_numpy()
    return bool(
        abs(steps.sum()) <= DOMINANT_FRACTION * np.count_nonzero(steps)
        and np.corrcoef(ranks[previous >= 0], ranks[previous[previous >= 0]])[0, 1] > MIN_AUTOCORRELATION
    )


def compute_min_lag(design: CVDesign, series_index: SeriesIndex) -> int:
    """Return the shortest lag, in rows of a series, whose target is known despite the gap of `design`."""
    if design.time is None or not (design.gap_periods or design.gap_seconds):
        return 1
    times, gap = (
        (design.time, design.gap_seconds) if design.gap_seconds else (design.time_ranks, design.gap_periods)
    )
    previous = series_index.get_lagged_rows(1)
    steps = (times - times[previous])[previous >= 0]
    return int(gap // np.median(steps)) + 1 if steps.any() else 1
