"""The rows on which `target-leak` examines every column. They include the rows of rare classes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import rankdata

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray
from whyfit.checks.case import Case
from whyfit.data.columns import factorize_column, infer_column_kind, to_float_series
from whyfit.data.sparse_columns import densify_columns
from whyfit.data.subsets import sample_rows
from whyfit.stats.association import assign_quantile_bins

MAX_TRAIN_ROWS, MAX_TEST_ROWS = 2_500, 1_500  # per split; a leak is strong enough to show in so few
MAX_ROWS = MAX_TRAIN_ROWS + MAX_TEST_ROWS
MAX_SPLITS = 10
MAX_RARE_FRACTION = 0.05  # a rarer class is sampled at a higher rate, and is also examined by itself
MAX_ROWS_PER_RARE_CLASS = 200
MIN_RARE_CLASS_ROWS = 5  # fewer cannot be both learned and tested
FOLD_COUNT = 3
# A split follows the target if the training mean's error is this multiple of the test targets' variance.
MAX_BASELINE_ERROR_RATIO = 2.0
MIN_TERM_DENSITY = 0.3  # of a sparse column; this also bounds the memory of the dense copy
BIN_COUNT = 32  # two adjacent bins hold little more than a class of `MAX_RARE_FRACTION`


@dataclass(frozen=True, eq=False)
class LeakSample:
    rows: IndexArray  # of the dataset
    table: pd.DataFrame
    y: Array
    target: FloatArray  # ranks in regression, and class indicators in classification
    is_regression: bool
    splits: list[tuple[IndexArray, IndexArray]]  # training and test indices into `rows`
    rare_classes: list[int]

    @cached_property
    def numbers(self) -> pd.DataFrame:
        """The numeric and date columns that vary, as floats with NaN where they are not finite."""
        columns = {
            name: column.to_numpy(float, na_value=np.nan)
            if column.dtype.kind in "biuf"
            else to_float_series(column).to_numpy()
            for name, column in self.table.items()
            if column.dtype.kind == "b" or infer_column_kind(column) != "categorical"
        }
        numbers = pd.DataFrame(columns, index=self.table.index)
        numbers = numbers.where(np.isfinite(numbers))
        return numbers.loc[:, numbers.max() > numbers.min()]

    def compute_explained_fractions(self, class_index: int | None = None) -> pd.Series:
        """Return each column's adjusted R² on its bins, descending, for the target or for one class."""
        between, total = self._sums_of_squares
        outputs = slice(None) if class_index is None else [class_index]
        fractions = between[:, outputs].sum(axis=1) / (total[outputs].sum() or 1)
        return pd.Series(fractions, self.table.columns).sort_values(ascending=False, kind="stable")

    @cached_property
    def _sums_of_squares(self) -> tuple[FloatArray, FloatArray]:
        """The variation of each target output between each column's bins beyond chance, and in total."""
        row_count, centered = len(self.rows), self.target - self.target.mean(axis=0)
        total, between = (centered**2).sum(axis=0), []
        numbers = dict(zip(self.numbers, self.numbers.to_numpy().T, strict=True))
        for name in self.table:
            codes = (
                assign_quantile_bins(numbers[name], BIN_COUNT)
                if name in numbers
                else factorize_column(self.table[name])
            )
            membership = sparse.csc_array((np.ones(row_count), codes, np.arange(row_count + 1)))
            sizes = np.bincount(codes)
            within = total - ((membership @ centered) ** 2 / np.maximum(sizes, 1)[:, None]).sum(axis=0)
            degrees_of_freedom = row_count - np.count_nonzero(sizes)
            between.append(
                total - within * (row_count - 1) / degrees_of_freedom if degrees_of_freedom else 0 * total
            )
        return np.array(between), total


def draw_leak_sample(case: Case) -> LeakSample:
    """Return a sample of the splits of `case`, or new folds of all its rows if those would mislead."""
    dataset = case.dataset
    is_relevant = dataset.has_relevant_weight(np.arange(len(dataset)))
    is_relevant[list(case.design.excluded_rows)] = False
    is_regression = dataset.task == "regression"
    counts = np.empty(0) if is_regression else np.bincount(dataset.y[is_relevant])
    rare_classes = np.flatnonzero(
        (counts >= MIN_RARE_CLASS_ROWS) & (counts < MAX_RARE_FRACTION * counts.sum())
    )
    splits = _sample_design_splits(case, is_relevant)
    if len(rare_classes) or _are_sorted_by_target(case, splits):
        splits = _draw_stratified_folds(case, np.flatnonzero(is_relevant))
    rows = np.unique(np.concatenate([np.concatenate(split) for split in splits]))
    return LeakSample(
        rows,
        _take_table_rows(case, rows),
        dataset.y[rows],
        rankdata(dataset.y[rows])[:, None] if is_regression else dataset.get_target_matrix(rows),
        is_regression,
        [
            (rows.searchsorted(train), rows.searchsorted(test))
            for train, test in splits
            if len(train) and len(test)
        ],
        rare_classes.tolist(),
    )


def _take_table_rows(case: Case, rows: IndexArray) -> pd.DataFrame:
    """Return the `rows` of the table. For a sparse matrix it adds the columns that could be terms."""
    table = case.table.iloc[rows].reset_index(drop=True)
    if case.dataset.table is not None:
        return table
    X = case.dataset.X[rows]
    is_dense = np.bincount(X.indices, minlength=X.shape[1]) > MIN_TERM_DENSITY * len(rows)
    terms = densify_columns(X, np.flatnonzero(is_dense))
    return pd.concat([terms, table.drop(columns=terms.columns, errors="ignore")], axis=1)


def _sample_design_splits(case: Case, is_relevant: BoolArray) -> list[tuple[IndexArray, IndexArray]]:
    """Return the sampled training and test rows of the last splits of `case`."""
    test_row_counts = np.cumsum([len(split.test) for split in reversed(case.design.splits)])
    split_count = min(int(test_row_counts.searchsorted(MAX_TEST_ROWS / 2)) + 1, MAX_SPLITS)
    return [
        (
            sample_rows(split.train[is_relevant[split.train]], MAX_TRAIN_ROWS),
            sample_rows(split.test[is_relevant[split.test]], MAX_TEST_ROWS),
        )
        for split in case.design.splits[-split_count:]
    ]


def _are_sorted_by_target(case: Case, splits: list[tuple[IndexArray, IndexArray]]) -> bool:
    """Return whether the test rows of `splits` have other targets than the training rows, without a time.

    The column that sorted the rows would then seem to determine the target.
    """
    splits = [(train, test) for train, test in splits if len(train) and len(test)]
    if case.design.time is not None or not splits:
        return False
    get_targets = case.dataset.get_target_matrix
    error = sum(((get_targets(test) - get_targets(train).mean(axis=0)) ** 2).sum() for train, test in splits)
    targets = get_targets(np.concatenate([test for _, test in splits]))
    return bool(error > MAX_BASELINE_ERROR_RATIO * len(targets) * targets.var(axis=0).sum())


def _draw_stratified_folds(case: Case, rows: IndexArray) -> list[tuple[IndexArray, IndexArray]]:
    """Return folds of a sample of `rows` that has many rows of each class, and tests every one of them.

    The user's splits may test only a few rows of a rare class, or none.
    """
    y = case.dataset.y if case.dataset.task == "classification" else np.zeros(len(case.dataset), np.intp)
    counts = np.bincount(y[rows])
    # The other classes are thinned until the smallest one is no longer rare, but not below one test set.
    min_count = counts[counts >= MIN_RARE_CLASS_ROWS].min(initial=len(rows))
    row_count = np.clip(min_count / MAX_RARE_FRACTION, MAX_TEST_ROWS, MAX_ROWS)
    min_quota = min(MAX_ROWS_PER_RARE_CLASS, MAX_ROWS // len(counts) + MIN_RARE_CLASS_ROWS)
    quotas = np.maximum(counts * row_count // len(rows), min_quota).astype(int)
    rows = np.concatenate([sample_rows(rows[y[rows] == label], quota) for label, quota in enumerate(quotas)])
    # The rows are sorted by class, so dealing out the units in order of appearance stratifies the folds.
    folds = pd.factorize(case.design.get_sampling_units(rows))[0] % FOLD_COUNT
    return [(rows[folds != fold], rows[folds == fold]) for fold in range(FOLD_COUNT)]
