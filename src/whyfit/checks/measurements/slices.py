"""Slices of a table on one or two columns, and the search for the slice with the most extreme mean."""

from dataclasses import dataclass
from datetime import date
from decimal import ROUND_CEILING, Context
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS
from whyfit.data.columns import factorize_column, infer_column_kind, to_float_series
from whyfit.stats.association import assign_quantile_bins, compute_explained_variance
from whyfit.stats.estimate import format_number

CUT_QUANTILES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5)  # each is taken from both tails
TAIL_QUANTILE, MIN_ROWS_FOR_TAIL_CUT = 0.01, 5_000  # a further cut, where its slice has 50 rows
MAX_LEVELS = 30  # a column's most frequent levels; a rarer one is a slice, but is not paired with another
MAX_COLUMNS = 100  # a wider table is screened first
MAX_SLICE_FRACTION = 0.4  # an error on a larger fraction of the rows is a property of the whole model
MAX_SEED_FRACTION = 0.9  # a second condition can still reduce such a slice to MAX_SLICE_FRACTION
MAX_DISCRETE_VALUES = 100  # with more distinct values, rounding a cut point moves few rows
MIN_SLICE_ROWS = 12
SEED_CONDITION_COUNT = 12  # the best single conditions, which are paired with every other condition
# The absolute and the relative increase of the z-score that a second condition must achieve.
MIN_PAIR_Z_GAIN, MIN_PAIR_RELATIVE_Z_GAIN = 1.0, 0.08


class SliceCondition(NamedTuple):
    """A predicate on one column. A `value` of None with the operator "=" selects the missing values."""

    column: str
    operator: Literal["=", "≤", ">"]
    value: str | float | date | None


@dataclass(frozen=True, eq=False)
class DataSlice:
    """The rows of a table that satisfy all of `conditions`."""

    conditions: tuple[SliceCondition, ...]
    mask: BoolArray

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(condition.column for condition in self.conditions))


def select_associated_columns(
    table: pd.DataFrame, values: FloatArray, row_mask: BoolArray, max_columns: int = MAX_COLUMNS
) -> list[str]:
    """Return the `max_columns` columns of `table` whose bins best explain `values` on the `row_mask` rows."""
    if table.shape[1] <= max_columns:
        return list(table.columns)
    return rank_associated_columns(table, values, row_mask)[:max_columns]


def rank_associated_columns(table: pd.DataFrame, values: FloatArray, row_mask: BoolArray) -> list[str]:
    """Return the columns of `table`, first those whose bins best explain `values` on the `row_mask` rows."""
    standardized = standardize_columns(values[row_mask])

    def compute_association(name: str) -> float:
        column = table[name][row_mask]
        codes = (
            factorize_column(column)
            if infer_column_kind(column) == "categorical"
            else assign_quantile_bins(to_float_series(column).to_numpy())
        )
        return compute_explained_variance(codes, standardized).z_score

    return sorted(table.columns, key=compute_association, reverse=True)


def select_associated_sparse_columns(X: Any, values: FloatArray) -> IndexArray:
    """Return the `MAX_COLUMNS` columns of the sparse `X` that correlate most with a column of `values`.

    A column counts by its values, or by whether they are nonzero.
    """
    standardized, correlations = standardize_columns(values), np.zeros(X.shape[1])
    for matrix in (X.astype(float), (X != 0).astype(float)):
        means, mean_squares = (np.asarray(m.mean(axis=0)).ravel() for m in (matrix, matrix.multiply(matrix)))
        stds = np.sqrt(np.maximum(mean_squares - means**2, 1e-12 * mean_squares + 1e-300))
        correlations = np.fmax(correlations, np.abs(matrix.T @ standardized).max(axis=1) / stds)
    is_frequent = (X != 0).sum(axis=0) >= MIN_SLICE_ROWS
    return np.argsort(-correlations * np.ravel(is_frequent))[:MAX_COLUMNS]


def standardize_columns(values: FloatArray) -> FloatArray:
    """Return `values` with zero mean and unit variance in each column. A constant column becomes 0."""
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-300))


class SliceFinder:
    """Searches all single-condition slices of a table, and pairs of them, through one membership matrix."""

    def __init__(self, table: pd.DataFrame) -> None:
        self.single_slices = [
            DataSlice((condition,), mask)
            for name, column in table.items()
            for condition, mask in _enumerate_conditions(name, column)
        ]
        self.membership = np.array(
            [data_slice.mask for data_slice in self.single_slices], dtype=np.float32
        ).reshape(-1, len(table))
        self.levels_by_column = {
            str(name): _factorize_levels(column)
            for name, column in table.items()
            if infer_column_kind(column) == "categorical" and column.nunique() > MAX_LEVELS
        }

    def find_best_slice(self, values: FloatArray, row_mask: BoolArray, two_sided: bool) -> DataSlice | None:
        """Return the slice whose mean of `values` on the `row_mask` rows has the highest z-score, if any.

        With `two_sided`, the z-score's absolute value counts.
        """
        membership = self.membership[:, row_mask]
        # Winsorize, so that a few outliers do not determine the slice.
        clipped = np.clip(values[row_mask], *np.quantile(values[row_mask], [0.01, 0.99]))
        standardized = ((clipped - clipped.mean()) / (clipped.std() or 1)).astype(np.float32)

        def compute_z_scores(sums: Array, counts: Array, max_fraction: float) -> Array:
            """Return each slice's z-score from `sums` and row `counts`, or 0 outside the size limits."""
            standard_errors = np.sqrt(np.maximum(counts * (1 - counts / len(clipped)), 1))
            is_eligible = (counts >= MIN_SLICE_ROWS) & (counts <= max_fraction * len(clipped))
            return np.where(is_eligible, (np.abs(sums) if two_sided else sums) / standard_errors, 0)

        best_z, best_slice = 0.0, None
        for name, (codes, levels) in self.levels_by_column.items():
            sums, counts = (
                np.bincount(codes[row_mask] + 1, w, len(levels) + 1) for w in (standardized, None)
            )
            level_z = compute_z_scores(sums[1:], counts[1:], MAX_SLICE_FRACTION)
            if level_z[code := int(level_z.argmax())] > best_z:
                best_z = level_z[code]
                best_slice = DataSlice((SliceCondition(name, "=", levels[code]),), codes == code)
        if not self.single_slices:
            return best_slice

        sums, counts = membership @ standardized, membership.sum(axis=1)
        single_z = compute_z_scores(sums, counts, MAX_SLICE_FRACTION)
        if single_z.max() > best_z:
            best_z, best_slice = single_z.max(), self.single_slices[int(single_z.argmax())]
        seeds = np.argsort(-compute_z_scores(sums, counts, MAX_SEED_FRACTION))[:SEED_CONDITION_COUNT]
        pair_z = compute_z_scores(
            (membership[seeds] * standardized) @ membership.T,
            membership[seeds] @ membership.T,
            MAX_SLICE_FRACTION,
        )
        if pair_z.max() < best_z + max(MIN_PAIR_Z_GAIN, MIN_PAIR_RELATIVE_Z_GAIN * best_z):
            return best_slice
        seed_index, second_index = np.unravel_index(pair_z.argmax(), pair_z.shape)
        first, second = self.single_slices[seeds[seed_index]], self.single_slices[second_index]
        return DataSlice(first.conditions + second.conditions, first.mask & second.mask)


def _factorize_levels(column: pd.Series) -> tuple[IndexArray, pd.Index]:
    """Return each row's level code, which is -1 where `column` is missing, and the levels as strings."""
    codes, levels = pd.factorize(column.astype(str).where(column.notna()))
    return codes, levels


def _enumerate_conditions(name: str, column: pd.Series) -> list[tuple[SliceCondition, BoolArray]]:
    """Return each condition on `column` with its row mask: missingness, frequent levels and quantile cuts."""
    is_missing, kind = column.isna().to_numpy(), infer_column_kind(column)
    conditions = [(SliceCondition(name, "=", None), is_missing)] if is_missing.any() else []
    if kind == "categorical" or column.nunique() <= MAX_DISCRETE_LEVELS:
        codes, levels = _factorize_levels(column)
        counts = np.bincount(codes[codes >= 0], minlength=1)
        conditions += [
            (SliceCondition(name, "=", levels[code]), codes == code)
            for code in np.argsort(-counts)[:MAX_LEVELS]
            if counts[code] >= 2 * MIN_SLICE_ROWS
        ]
    values = to_float_series(column).to_numpy() if kind != "categorical" else np.array([])
    finite_values = values[np.isfinite(values)]
    if len(unique_values := np.unique(finite_values)) > 2:
        lower = [*CUT_QUANTILES, *([TAIL_QUANTILE] if len(column) >= MIN_ROWS_FOR_TAIL_CUT else [])]
        quantiles = [*lower, *(1 - np.array(lower))]
        for exact_cut in np.unique(np.quantile(finite_values, quantiles, method="lower")):
            cut = exact_cut if kind == "date" else _round_cut_point(float(exact_cut), unique_values)
            bound = pd.Timestamp(cut, unit="s").date() if kind == "date" else cut
            conditions += [
                (SliceCondition(name, "≤", bound), values <= cut),
                (SliceCondition(name, ">", bound), values > cut),
            ]
    return conditions


def _round_cut_point(cut: float, unique_values: FloatArray) -> float:
    """Return a number with few digits to split at in place of `cut`, one of the sorted `unique_values`."""
    if len(unique_values) > MAX_DISCRETE_VALUES and abs(cut) < 10 * np.ptp(unique_values):
        return float(format_number(cut).replace(",", ""))
    # Here rounding could move many rows across the cut, so round up and stay below the next value.
    next_value = np.append(unique_values, np.inf)[unique_values.searchsorted(cut, side="right")]
    candidates = (
        float(Context(digits, ROUND_CEILING).create_decimal(repr(cut)))
        for digits in range(max(3, len(f"{abs(cut):.0f}")), 17)
    )
    return next((candidate for candidate in candidates if candidate < next_value), cut)
