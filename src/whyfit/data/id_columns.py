"""A screen of all rows and columns for those whose repeated values go with similar targets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from whyfit.arrays import FloatArray, IndexArray
from whyfit.data.columns import (
    factorize_column,
    infer_column_kind,
    select_numeric_columns,
    to_epoch_seconds,
    to_float_series,
)
from whyfit.data.dataset import Dataset
from whyfit.data.dataset_cache import cache_by_dataset
from whyfit.data.implied_groups import label_exact_copies
from whyfit.stats.association import assign_quantile_bins, compute_explained_variance

MIN_GROUPS = 15  # of two or more rows; a column with fewer is an ordinary category
MIN_SHARED_FRACTION = 0.3  # of the rows, which share their value with another row
MAX_GROUP_FRACTION = 0.3  # of the rows; a larger group is a default value, not an entity
# The between-group fraction of the target's variance, and its z-score, which allows for testing every column.
MIN_EXPLAINED_VARIANCE, MIN_Z_SCORE = 0.03, 4.0
# If `MIN_SHARED_FRACTION` of n rows are pairs, a sample of 15 sqrt(n) rows is expected to hold 34 of them.
SAMPLE_ROWS_PER_ROOT, MIN_SAMPLED_REPEATS = 15, 10
# The smooth effect of a numeric column is estimated in bins of adjacent values.
VALUES_PER_ORDER_BIN, MAX_ORDER_BINS = 4, 50
MIN_QUANTITY_FRACTION = 0.6  # of the distinct texts of a quantity; each stray word is another one
_QUANTITY_PATTERN = r"^[$€£₹]?\s*(?P<number>-?[0-9][0-9,]*(?:\.[0-9]+)?)\s*(?P<unit>[^0-9]*)$"
MAX_COVARIATES, COVARIATE_SELECTION_ROWS = 30, 2_000  # of the linear model that removes strong features


@dataclass(frozen=True)
class RepeatedColumn:
    """A column whose equal values have more similar targets than the order of its values explains."""

    name: str
    explained_variance: float  # the fraction of the target's variance, or of a linear model's residuals'


def rank_target(dataset: Dataset, rows: IndexArray) -> FloatArray:
    """Return the target matrix of `rows`, with a regression target replaced by its outlier-robust ranks."""
    if dataset.task == "regression":
        return np.asarray(rankdata(dataset.y[rows])[:, None])
    return dataset.get_target_matrix(rows)


def label_by_value(column: pd.Series) -> IndexArray:
    """Return a label for each cell of `column`, equal for equal values. Each missing cell has its own."""
    codes, is_missing = factorize_column(column), column.isna().to_numpy()
    return (
        pd.factorize(np.where(is_missing, -1 - np.arange(len(codes)), codes))[0]
        if is_missing.any()
        else codes
    )


def parse_quantities(column: pd.Series) -> FloatArray | None:
    """Return the numbers of a numeric `column` or of text with one unit, like "45 km", or else None."""
    if infer_column_kind(column) == "numeric":
        return np.asarray(to_float_series(column))
    codes, levels = pd.factorize(column.astype(str), use_na_sentinel=False)
    parts = pd.Series(levels, dtype=object).str.extract(_QUANTITY_PATTERN)
    if not parts["unit"].value_counts().max() >= MIN_QUANTITY_FRACTION * len(levels):
        return None
    return np.asarray(pd.to_numeric(parts["number"].str.replace(",", "")).iloc[codes], dtype=float)


def assign_order_bins(column: pd.Series, group_count: int) -> IndexArray:
    """Return bins of adjacent values of `column`, which has `group_count` values, or one bin if unordered."""
    if (values := parse_quantities(column)) is None:
        return np.zeros(len(column), dtype=np.intp)
    return assign_quantile_bins(values, min(group_count // VALUES_PER_ORDER_BIN, MAX_ORDER_BINS))


def measure_group_effect(labels: IndexArray, target: FloatArray, bins: IndexArray | None = None) -> float:
    """Return the fraction of the variance of `target` within `bins` that lies between groups of `labels`.

    Return 0 unless it is significant and material.
    """
    fraction, z_score = compute_explained_variance(labels, target)
    if fraction <= 0:
        return 0.0
    bin_fraction = 0.0 if bins is None else max(compute_explained_variance(bins, target).fraction, 0.0)
    partial = (fraction - bin_fraction) / max(1 - bin_fraction, 1e-9)
    return (
        partial if partial >= MIN_EXPLAINED_VARIANCE and z_score * partial / fraction >= MIN_Z_SCORE else 0.0
    )


@cache_by_dataset
def select_distinct_rows(dataset: Dataset) -> IndexArray:
    """Return the rows of relevant weight without their duplicates, which make any column look like an ID.

    On a coarse grid, where nearly every row is a duplicate, these are kept.
    """
    rows = np.unique(label_exact_copies(dataset), return_index=True)[1]
    rows = rows if len(rows) > len(dataset) / 20 else np.arange(len(dataset))
    return np.sort(rows[dataset.has_relevant_weight(rows)])


@cache_by_dataset
def find_repeated_columns(dataset: Dataset) -> list[RepeatedColumn]:
    """Return the columns of `dataset` that may group its rows, the one with the largest effect first."""
    if (table := dataset.table) is None:
        return []
    sample = _sample_table(table, int(SAMPLE_ROWS_PER_ROOT * np.sqrt(len(table))))
    if not (names := [str(name) for name, column in sample.items() if _may_have_groups(column)]):
        return []
    rows = select_distinct_rows(dataset)
    target = rank_target(dataset, rows)
    # A strong feature can mask the group effect, so the residuals of a linear model are tested too.
    responses = (target, _compute_residuals(table, rows, target - target.mean(axis=0)))
    columns = (RepeatedColumn(name, _measure_column(table[name].iloc[rows], responses)) for name in names)
    return sorted(
        (column for column in columns if column.explained_variance),
        key=lambda column: -column.explained_variance,
    )


def _sample_table(table: pd.DataFrame, row_count: int) -> pd.DataFrame:
    """Return a seeded random sample of at most `row_count` rows of `table`."""
    return table if len(table) <= row_count else table.sample(row_count, random_state=0)


def _may_have_groups(sample: pd.Series) -> bool:
    """Return whether the `sample` of a column has `MIN_GROUPS` values, repeats some, and is not a date."""
    value_count = factorize_column(sample).max() + 1
    return MIN_GROUPS <= value_count <= len(sample) - MIN_SAMPLED_REPEATS and to_epoch_seconds(sample) is None


def _measure_column(column: pd.Series, responses: tuple[FloatArray, ...]) -> float:
    """Return the largest group effect of `column` on one of `responses`, or 0 if it forms no groups."""
    labels = label_by_value(column)
    sizes = np.bincount(labels)
    if (
        np.count_nonzero(sizes > 1) < MIN_GROUPS
        or sizes[sizes > 1].sum() < MIN_SHARED_FRACTION * len(labels)
        or sizes.max() > MAX_GROUP_FRACTION * len(labels)
        or not any(measure_group_effect(labels, response) for response in responses)
    ):
        return 0.0
    bins = assign_order_bins(column, int((sizes > 1).sum()))
    return max(measure_group_effect(labels, response, bins) for response in responses)


def _compute_residuals(table: pd.DataFrame, rows: IndexArray, target: FloatArray) -> FloatArray:
    """Return the residuals of the centered `target` of `rows` on the ranks of its most correlated columns."""
    names = pd.Index([name for name, dtype in table.dtypes.items() if dtype.kind in "biuf"])
    if len(names) > MAX_COVARIATES:
        step = 1 + len(rows) // COVARIATE_SELECTION_ROWS
        sample = select_numeric_columns(table.iloc[rows[::step]])
        z_scores = ((sample - sample.mean()) / sample.std()).fillna(0).to_numpy()
        names = names[np.argsort(-np.abs(z_scores.T @ target[::step]).max(axis=1))[:MAX_COVARIATES]]
    ranks = select_numeric_columns(table[names].iloc[rows]).rank(pct=True)
    covariates = (ranks - ranks.mean()).fillna(0).to_numpy(float)
    coefficients = np.linalg.lstsq(covariates.T @ covariates, covariates.T @ target)[0]
    return np.asarray(target - covariates @ coefficients)
