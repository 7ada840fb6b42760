"""Detection of sorted or batched rows, and of splits that follow the row order."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp, rankdata

from whyfit.arrays import IndexArray
from whyfit.checks.case import Case
from whyfit.checks.leakage.time_columns import MIN_ROWS_AWAY_FROM_MODE, is_time_column
from whyfit.checks.measurements.time_dependence import has_varying_mean
from whyfit.checks.thresholds import MAX_DISCRETE_LEVELS, SIGNIFICANCE_LEVEL
from whyfit.data.columns import factorize_column, infer_column_kind, to_float_series
from whyfit.data.cv_design import CVDesign, Split
from whyfit.data.dataset import Dataset
from whyfit.data.subsets import sample_rows

MAX_SAMPLED_ROWS = 5_000  # any sample of sorted rows is sorted, so sampling loses nothing
# Of the nonzero steps between adjacent rows, those in one direction. A few rows may be out of order.
MIN_MONOTONIC_STEP_FRACTION = 0.97
MIN_RANK_CORRELATION = 0.9  # with the row index; a repeating cycle has monotonic steps too, but lacks this
MIN_ROWS_PER_LEVEL = 10  # on average, in a column whose levels are contiguous
MAX_INTERLEAVED_FRACTION = 0.1  # training rows within a contiguous test set's range, for each of its rows


class SortColumn(NamedTuple):
    """The target or feature that the rows are sorted by."""

    name: str
    feature_columns: tuple[str, ...]  # `(name,)` for a feature, and empty for the target


def find_sort_column(dataset: Dataset, design: CVDesign) -> SortColumn | None:
    """Return the target or feature that the rows are sorted by, or None.

    Sorting by a time or an ID is intentional, and gives None.
    """
    all_rows = np.arange(design.n_rows // design.n_table_versions)
    rows = sample_rows(all_rows, MAX_SAMPLED_ROWS)
    is_regression = dataset.task == "regression"  # otherwise a sample can lack a rare class
    if _is_sorted(
        pd.Series(dataset.y[rows]) if is_regression else pd.Series(dataset.y[all_rows], dtype="category")
    ):
        return SortColumn(dataset.target_name, ())
    if (table := dataset.table) is None:
        return None
    level_counts = {
        str(name): int(factorize_column(column.iloc[rows]).max())
        for name, column in table.items()
        if _may_be_sorted(column, rows) and _is_sorted(column.iloc[rows])
    }
    if not level_counts or any(is_time_column(table[name]) for name in level_counts):
        return None
    name = min(sorted(level_counts), key=level_counts.__getitem__)  # the primary key has the fewest levels
    return SortColumn(name, (name,))


def _may_be_sorted(column: pd.Series, rows: IndexArray) -> bool:
    """Return False if a fast test shows that the `rows` of `column` are unsorted or nearly constant."""
    if not (isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"):
        return True
    values = column.to_numpy()[rows].astype(float)
    steps = np.diff(values[np.isfinite(values)])
    return bool(
        min((steps > 0).sum(), (steps < 0).sum()) <= len(steps) / MIN_ROWS_PER_LEVEL
        and np.count_nonzero(values != np.nanmedian(values)) >= MIN_ROWS_AWAY_FROM_MODE
    )


def _is_sorted(column: pd.Series) -> bool:
    """Return whether `column` is nearly monotonic, or has a few levels whose rows are each contiguous."""
    column = column.dropna()
    if len(column) < 2:
        return False
    codes = factorize_column(column)
    change_count = np.count_nonzero(np.diff(codes))
    if 0 < codes.max() < len(codes) / MIN_ROWS_PER_LEVEL and change_count == codes.max():
        return True
    if infer_column_kind(column) == "categorical" or change_count < 10:
        return False
    column = to_float_series(column)
    steps = np.diff(column.to_numpy())
    return (
        bool(max((steps > 0).sum(), (steps < 0).sum()) >= MIN_MONOTONIC_STEP_FRACTION * change_count)
        and abs(column.reset_index(drop=True).rank().corr(pd.Series(range(len(column)))))
        > MIN_RANK_CORRELATION
    )


def has_contiguous_test_sets(dataset: Dataset, design: CVDesign) -> bool:
    """Return whether each test set is one range of rows or, in classification, one range of each class.

    The test sets of a large table are samples of their ranges, so it counts the training rows within those.
    """
    strata = dataset.y if dataset.task == "classification" else np.zeros(len(dataset), dtype=np.intp)

    def count_interleaved_rows(split: Split) -> int:
        """Return the number of training rows that lie between two test rows of their stratum."""
        bounds = pd.Series(split.test).groupby(strata[split.test]).agg(["min", "max"])
        first, last = bounds.reindex(strata[split.train]).to_numpy().T
        return int(np.count_nonzero((first < split.train) & (split.train < last)))

    return all(
        len(split.test) > 1
        and count_interleaved_rows(split) < MAX_INTERLEAVED_FRACTION * min(len(split.test), len(split.train))
        for split in design.splits
    )


def is_holdout_set_by_sorting(dataset: Dataset, design: CVDesign) -> bool:
    """Return whether a sorting of all the rows accounts for how the validation rows differ."""
    sort_column = find_sort_column(dataset, design) if design.is_independent and design.n_validation else None
    if sort_column is None or not sort_column.feature_columns or dataset.table is None:
        return sort_column is not None
    level_count = factorize_column(dataset.table[sort_column.name].iloc[design.training_rows]).max() + 1
    if level_count > MAX_DISCRETE_LEVELS:
        return True
    # A few levels can be years or sites, and the last of them may really be prepared differently.
    return level_count > 1 and not any(
        _differs_in_validation(column, design)
        for name, column in dataset.table.items()
        if name != sort_column.name
    )


def _differs_in_validation(column: pd.Series, design: CVDesign) -> bool:
    """Return whether the validation rows of `column` have another distribution than its training rows."""
    is_categorical = infer_column_kind(column) == "categorical"
    values = (
        factorize_column(column) if is_categorical else to_float_series(column).fillna(-np.inf).to_numpy()
    )
    test = ks_2samp(values[design.training_rows], values[design.validation_rows], method="asymp")
    return bool(test.pvalue < SIGNIFICANCE_LEVEL)


def has_batched_rows(case: Case) -> bool:
    """Return whether adjacent rows have similar targets, held-out residuals or held-out losses."""
    dataset, held_out = case.dataset, case.held_out.select_distinct_rows()
    losses = held_out.get_row_losses(case.surrogate.loss)[:, None]
    return has_varying_mean(np.arange(len(dataset)), rankdata(dataset.y)[:, None]) or any(
        has_varying_mean(held_out.rows, rankdata(values, axis=0)) for values in (held_out.residuals, losses)
    )
