"""Features of a series that are computed from targets which are not yet known at prediction time."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.checks.measurements.series_index import SeriesIndex
from whyfit.data.columns import factorize_column, infer_column_kind, select_numeric_columns, to_float_series
from whyfit.data.subsets import sample_rows
from whyfit.stats.formula_fit import MAX_EXPONENT, take_logarithms

MAX_LAGS, MAX_LEADS = 56, 7  # a little over a year of weeks, and half a centered window
MIN_ROWS_PER_LAG, MIN_ROWS_PER_LEAD = 4, 8  # of a series, so that most of its rows have a complete window
MAX_ROWS = 1_000  # a column that is computed from targets is so in every row
MIN_DEGREES_OF_FREEDOM = 10  # with fewer, a regression can be exact by chance
# A window's residual sum of squares given all targets, over that given the known ones only.
MAX_WINDOW_ERROR_RATIO = 1e-3
MIN_EXPLAINED_INNOVATION = 0.85  # the fraction of the target's autoregression residual that a leak explains
# The nonlinear statistics are compared for equality, on these many rows, and from these many first lags.
STATISTIC_ROWS, MAX_STATISTIC_OFFSETS, MIN_EQUAL_FRACTION = 60, 4, 0.98
MIN_STATISTIC_LEVELS = 8  # a column with fewer values can equal the statistic of a nearby window by chance


def find_lookahead_columns(case: Case, series_index: SeriesIndex, min_lag: int) -> list[str] | None:
    """Return the columns that are an exact function of targets, including some less than `min_lag` rows back.

    The result is None if the series are too short for the test. A large coefficient on a recent target would
    prove nothing: a legitimate lag of a year gets one too.
    """
    lead_count = min(MAX_LEADS, series_index.typical_length // MIN_ROWS_PER_LEAD)
    rows, windows = _sample_target_windows(case, series_index, lead_count, min_lag)
    if len(rows) < windows.shape[1] + MIN_DEGREES_OF_FREEDOM:
        return None
    features = select_numeric_columns(case.table.iloc[rows])
    features = features.loc[:, features.max() > features.min()]
    values = features.to_numpy()
    is_lookahead = np.any(
        [
            _equals_window_statistic(values, targets[:, lead_count:], min_lag)
            for targets in _list_target_scales(windows)
        ],
        axis=0,
    )
    # Columns that are missing in the same rows share their regressions.
    patterns = pd.factorize(pd.Series([mask.tobytes() for mask in np.isnan(values).T]))[0]
    for pattern in np.unique(patterns):
        is_selected = patterns == pattern
        is_present = np.isfinite(values[:, is_selected.argmax()])
        if is_present.sum() >= windows.shape[1] + MIN_DEGREES_OF_FREEDOM:
            is_lookahead[is_selected] |= _is_linear_window(
                values[is_present][:, is_selected], windows[is_present], lead_count + min_lag
            )
    return list(features.columns[is_lookahead])


def explains_innovations(case: Case, series_index: SeriesIndex, names: Sequence[str]) -> bool:
    """Return whether the columns `names` explain most of what past targets leave unexplained in the target.

    Lags cannot, nor a series' name or a season. The result is True wherever this cannot be tested.
    """
    if case.dataset.task != "regression":
        return True
    rows, windows = _sample_target_windows(case, series_index)
    features = np.column_stack([_encode_column(case.table[name].iloc[rows], windows[:, 0]) for name in names])
    is_complete = np.isfinite(features).all(axis=1)
    if is_complete.sum() < 2 * (windows.shape[1] - 1):
        return True
    features, windows = features[is_complete], windows[is_complete]
    # Logarithms make a product linear. Ranks keep the largest series from deciding alone.
    X = np.hstack([features, take_logarithms(features), _rank_columns(features)])
    return any(
        _compute_residual_squares(np.hstack([targets[:, 1:], X]), targets[:, :1])[0]
        < (1 - MIN_EXPLAINED_INNOVATION) * _compute_residual_squares(targets[:, 1:], targets[:, :1])[0]
        for targets in (windows, take_logarithms(windows), _rank_columns(windows))
    )


def _encode_column(column: pd.Series, y: FloatArray) -> FloatArray:
    """Return `column` as floats. A level becomes its mean of `y`, or NaN if it has one row."""
    if infer_column_kind(column) != "categorical":
        return np.asarray(to_float_series(column))
    codes = factorize_column(column)
    counts = np.bincount(codes)[codes]
    return np.where(counts > 1, np.bincount(codes, y)[codes] / counts, np.nan)


def _sample_target_windows(
    case: Case, series_index: SeriesIndex, lead_count: int = 0, min_lag: int = 1
) -> tuple[IndexArray, FloatArray]:
    """Return sampled rows with complete windows, and their targets from `lead_count` rows ahead backward."""
    length = series_index.typical_length
    max_lag = min(MAX_LAGS, (length - min_lag + 1) // MIN_ROWS_PER_LAG + 1) + min_lag - 1
    is_complete = (series_index.get_lagged_rows(max_lag) >= 0) & (
        series_index.get_lagged_rows(-lead_count) >= 0
    )
    rows = sample_rows(np.flatnonzero(is_complete), MAX_ROWS + max_lag)
    return rows, series_index.build_lag_matrix(
        case.dataset.y.astype(float), rows, range(-lead_count, max_lag + 1)
    )


def _rank_columns(X: FloatArray) -> FloatArray:
    return np.asarray(pd.DataFrame(X).rank())


def _compute_residual_squares(X: FloatArray, Y: FloatArray) -> FloatArray:
    """Return the residual sum of squares of each column of `Y`, regressed on `X` with an intercept."""
    X = np.column_stack([np.ones(len(X)), (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-300)])
    return np.asarray(((Y - X @ np.linalg.lstsq(X, Y)[0]) ** 2).sum(axis=0))


def _list_target_scales(windows: FloatArray) -> list[FloatArray]:
    """Return `windows`, and the values that they are the `log` or `log1p` of, if they can be logarithms."""
    is_small = np.abs(windows).max() < MAX_EXPONENT
    return [windows, np.exp(windows), np.expm1(windows)] if is_small else [windows]


def _is_linear_window(values: FloatArray, windows: FloatArray, unknown_count: int) -> BoolArray:
    """Return which columns of `values` are linear in `windows`, and need its first `unknown_count`."""
    is_window = np.zeros(values.shape[1], bool)
    scales = [(values, targets) for targets in _list_target_scales(windows)[:2]]  # the third is a shift
    for features, targets in (*scales, (_rank_columns(values), _rank_columns(windows))):
        total, error = len(features) * features.var(axis=0), _compute_residual_squares(targets, features)
        if (error < MAX_WINDOW_ERROR_RATIO * total).any():
            known_error = _compute_residual_squares(targets[:, unknown_count:], features)
            is_window |= (
                (error < MAX_WINDOW_ERROR_RATIO * known_error) & (known_error > 1e-8 * total) & (total > 0)
            )
    return is_window


def _equals_window_statistic(values: FloatArray, lags: FloatArray, min_lag: int) -> BoolArray:
    """Return which columns of `values` are a rolling maximum, minimum, median or SD that starts too early.

    Column k of `lags` is the target k rows back. A window starts too early if it starts before `min_lag`.
    """
    rows = sample_rows(np.arange(len(values)), STATISTIC_ROWS)
    values, lags = values[rows], lags[rows]

    def match_columns(offset: int) -> BoolArray:
        statistics = _compute_prefix_statistics(lags[:, offset:])
        fractions = [np.isclose(statistics, column, 1e-5, 0).mean(axis=1).max() for column in values.T]
        return np.array(fractions) >= MIN_EQUAL_FRACTION

    is_match = np.any(
        [match_columns(offset) for offset in range(min(min_lag, MAX_STATISTIC_OFFSETS))], axis=0
    )
    is_match &= pd.DataFrame(values).nunique().to_numpy() >= MIN_STATISTIC_LEVELS
    # In a trending series, a long window has the same extreme wherever it starts.
    return np.asarray(is_match & ~match_columns(min_lag) if is_match.any() else is_match)


def _compute_prefix_statistics(lags: FloatArray) -> FloatArray:
    """Return the maximum, minimum, median and SD of each prefix of the columns of `lags`, one per row."""
    lengths, centered = np.arange(1, lags.shape[1] + 1), lags - lags[:, :1]
    squares = (centered**2).cumsum(axis=1) - centered.cumsum(axis=1) ** 2 / lengths
    # Row k of each matrix is the prefix of length k + 1, sorted, and padded with infinity.
    prefixes = np.sort(np.where(np.tri(len(lengths), dtype=bool), lags[:, None], np.inf))
    medians = (prefixes[:, lengths - 1, (lengths - 1) // 2] + prefixes[:, lengths - 1, lengths // 2]) / 2
    stds = np.sqrt(np.maximum(squares, 0) / np.maximum(lengths - 1, 1))
    return np.hstack(
        [np.maximum.accumulate(lags, axis=1), np.minimum.accumulate(lags, axis=1), medians, stds]
    ).T
