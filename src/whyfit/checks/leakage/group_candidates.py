"""Classification of the columns that group the rows: entity IDs, ordinary categories and measurements."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from whyfit.arrays import FloatArray, IndexArray
from whyfit.data.columns import factorize_column, infer_column_kind, is_integer_valued, to_float_series
from whyfit.data.dataset import Dataset
from whyfit.data.id_columns import (
    MIN_EXPLAINED_VARIANCE,
    RepeatedColumn,
    assign_order_bins,
    find_repeated_columns,
    label_by_value,
    parse_quantities,
    rank_target,
    select_distinct_rows,
)
from whyfit.stats.association import assign_quantile_bins, compute_explained_variance

MIN_GROUPS_FOR_ORDERED_ID = 40  # from this count, even numbers with a meaningful order may be IDs
# Categories such as states have dozens of levels. From this count, an ID needs no other evidence.
MIN_GROUPS_FOR_CERTAIN_ID = 100
# Of the group sizes. Random draws from fixed levels give a variance of at least the mean, and a study that
# measures each entity equally often gives far less.
MAX_BALANCED_VARIANCE_TO_MEAN = 0.25
MAX_ENTITY_SIZE_VARIATION = 0.35  # the coefficient of variation; the large levels of a category differ more
# Below this mean size, most values occur once. Entities that return with a fixed probability have geometric
# sizes, and a category such as the names of products has a longer tail.
MAX_SPARSE_GROUP_SIZE, MAX_RATIO_TO_GEOMETRIC_VARIANCE = 1.8, 1.3
# The fraction of an attribute's variance that lies between the groups, and that of a constant attribute.
MIN_ATTRIBUTE_FRACTION, MIN_CONSTANT_FRACTION = 0.5, 0.999
# A neighborhood has two coordinates and a district, and a measurement determines a related one or two.
MIN_FINGERPRINT_ATTRIBUTES, MIN_CONSTANT_ATTRIBUTES = 3, 2
ATTRIBUTE_SAMPLE_ROWS = 3_000  # of whole groups, which estimates such a fraction to a few percent
MAX_UNIFORM_DEVIATION = 0.25  # the Kolmogorov distance of randomly drawn IDs from a uniform distribution
MAX_MEASUREMENT_LEVELS = 300  # an evenly spread measurement, such as an age, has no more values


@dataclass(frozen=True, eq=False)
class GroupCandidate:
    """A column whose values group the rows."""

    name: str
    labels: IndexArray  # each row's group code
    is_entity: bool  # False if the column may be an ordinary category, whose values recur in new rows
    has_fractions: bool


def iter_group_candidates(dataset: Dataset, columns: list[RepeatedColumn]) -> Iterator[GroupCandidate]:
    """Yield those of the repeated `columns` of `dataset` that are no measurement."""
    return filter(None, (_classify_column(dataset, column.name) for column in columns))


def list_repeated_columns(dataset: Dataset) -> list[RepeatedColumn]:
    """Return the repeated columns of `dataset`. Of those with equal effects, the likeliest ID is first."""
    table = pd.DataFrame(dataset.table)

    def compute_priority(column: RepeatedColumn) -> float:
        # Every attribute of an entity explains about as much as its ID, which is finer and has no fractions.
        values = table[column.name]
        bonus = 0 if _has_fractions(values) else 0.05
        return float(column.explained_variance + bonus + 0.01 * np.log(factorize_column(values).max()))

    return sorted(find_repeated_columns(dataset), key=compute_priority, reverse=True)


def compute_purity(labels: IndexArray, codes: IndexArray) -> float:
    """Return the fraction of the Gini impurity of `codes` that lies between the groups of `labels`.

    It is adjusted for the number of groups: 0 if the two are independent, and 1 if each group has one code.
    """
    row_count, sizes = len(labels), np.bincount(labels)
    cells, cell_sizes = np.unique(labels * (codes.max() + 1) + codes, return_counts=True)
    within = row_count - (cell_sizes**2 / sizes[cells // (codes.max() + 1)]).sum()
    total = row_count - (np.bincount(codes) ** 2).sum() / row_count
    degrees_of_freedom = row_count - np.count_nonzero(sizes)
    return (
        float(1 - within / degrees_of_freedom / total * (row_count - 1))
        if total and degrees_of_freedom
        else 0.0
    )


def _has_fractions(column: pd.Series) -> bool:
    return column.dtype.kind == "f" and not is_integer_valued(column)


def _classify_column(dataset: Dataset, name: str) -> GroupCandidate | None:
    """Return column `name` as an entity ID or a possible category, or None if it is neither."""
    table, rows = pd.DataFrame(dataset.table), select_distinct_rows(dataset)
    rows = rows[table[name].notna().to_numpy()[rows]]
    column = table[name].iloc[rows]
    codes, has_fractions = factorize_column(column), _has_fractions(column)
    sizes = np.bincount(codes)
    group_count, values = len(sizes), parse_quantities(column)
    is_quantity = values is not None and _is_quantity(values, codes, rank_target(dataset, rows))
    if is_quantity and (group_count < MIN_GROUPS_FOR_ORDERED_ID or has_fractions):
        return None
    if values is not None and _has_smooth_histogram(values):
        return None
    is_measurement = is_quantity or has_fractions or (values is not None and _has_irregular_spacing(values))
    has_large_groups = sizes @ sizes / len(rows) > group_count  # the size of a typical row's group
    is_balanced = sizes.min() > 1 and sizes.var() < MAX_BALANCED_VARIANCE_TO_MEAN * sizes.mean()
    has_many_labels = not is_measurement and group_count >= max(MIN_GROUPS_FOR_ORDERED_ID, np.sqrt(len(rows)))
    is_design = is_balanced and not is_quantity
    is_entity = bool(
        not has_large_groups and (is_design or (has_many_labels and group_count >= MIN_GROUPS_FOR_CERTAIN_ID))
    )
    if not is_entity:
        fractions = _measure_attributes(table, name, rows, codes)
        attribute_count = np.count_nonzero(fractions > MIN_ATTRIBUTE_FRACTION)
        has_fingerprint = (
            attribute_count >= MIN_FINGERPRINT_ATTRIBUTES
            or np.count_nonzero(fractions > MIN_CONSTANT_FRACTION) >= MIN_CONSTANT_ATTRIBUTES
        )
        if not (is_design or (has_fingerprint if is_measurement else attribute_count or has_many_labels)):
            return None
        has_similar_sizes = sizes.std() < MAX_ENTITY_SIZE_VARIATION * sizes.mean()
        needs_fingerprint = has_large_groups and not is_design
        is_entity = bool(has_fingerprint and has_similar_sizes if needs_fingerprint else attribute_count)
    geometric_variance = sizes.mean() * (sizes.mean() - 1)
    if (
        sizes.mean() < MAX_SPARSE_GROUP_SIZE
        and sizes.var() > MAX_RATIO_TO_GEOMETRIC_VARIANCE * geometric_variance
    ):
        is_entity = False
    return GroupCandidate(name, label_by_value(table[name]), is_entity, has_fractions)


def _is_quantity(values: FloatArray, codes: IndexArray, target: FloatArray) -> bool:
    """Return whether adjacent `values`, coded as `codes`, have similar targets, unlike arbitrary IDs."""
    group_r2 = compute_explained_variance(codes, target).fraction
    decile_r2 = compute_explained_variance(assign_quantile_bins(values, 10), target).fraction
    if (
        codes.max() >= 2 * MIN_GROUPS_FOR_ORDERED_ID
        and decile_r2 > group_r2 / 2 > MIN_EXPLAINED_VARIANCE * 2 / 3
    ):
        return True
    return _is_autocorrelated(pd.DataFrame(target).groupby(values).mean().to_numpy())


def _is_autocorrelated(series: FloatArray) -> bool:
    """Return whether the lag-1 autocorrelation of `series` is both large and significant."""
    centered = series - series.mean(axis=0)
    autocorrelation = float((centered[1:] * centered[:-1]).sum() / ((centered**2).sum() or 1))
    return bool(autocorrelation > max(0.4, 2.5 / np.sqrt(len(series))))


def _has_smooth_histogram(values: FloatArray) -> bool:
    """Return whether adjacent `values` are about equally frequent, as those of an age or a duration are.

    Old accounts have more rows too, so many evenly spread values do not count.
    """
    levels, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    return (len(levels) <= MAX_MEASUREMENT_LEVELS or _is_skewed(levels)) and _is_autocorrelated(
        np.log(counts / counts.min())
    )


def _has_irregular_spacing(values: FloatArray) -> bool:
    """Return whether the distinct `values` are, like mileages, neither consecutive nor evenly spread."""
    levels = np.unique(values[np.isfinite(values)])
    gaps = np.diff(levels)
    return bool(np.median(gaps) > 3 * gaps.min()) and _is_skewed(levels)


def _is_skewed(levels: FloatArray) -> bool:
    """Return whether the sorted `levels` deviate from a uniform distribution by `MAX_UNIFORM_DEVIATION`."""
    deviations = (levels - levels[0]) / np.ptp(levels) - np.linspace(0, 1, len(levels))
    return bool(np.abs(deviations).max() > MAX_UNIFORM_DEVIATION)


def _measure_attributes(table: pd.DataFrame, name: str, rows: IndexArray, codes: IndexArray) -> FloatArray:
    """Return, for each other column, the fraction of its variance that lies between the groups of `name`.

    An entity has attributes, as a person has an age. The variance is that within bins of adjacent values of
    `name`, since a measurement predicts related ones. `codes` are the groups of `rows`.
    """
    sizes, rng = np.bincount(codes), np.random.default_rng(0)
    # Large groups are all kept, with a sample of their rows. Small groups are sampled whole.
    keys = rng.random(len(rows)) if len(rows) > len(sizes) ** 2 else rng.random(len(sizes))[codes]
    is_sampled = keys < ATTRIBUTE_SAMPLE_ROWS / len(rows)
    sample, labels = table.iloc[rows[is_sampled]], pd.factorize(codes[is_sampled])[0]
    bins, fractions = assign_order_bins(sample[name], labels.max() + 1), []
    for _, column in sample.drop(columns=name).items():
        if infer_column_kind(column) == "categorical":
            levels = factorize_column(column)
            if levels.max() == labels.max():  # a recoding of the same column
                continue
            by_group, by_bin = (compute_purity(groups, levels) for groups in (labels, bins))
        else:
            ranks = to_float_series(column).rank(na_option="top").to_numpy()[:, None]
            by_group, by_bin = (
                compute_explained_variance(groups, ranks).fraction for groups in (labels, bins)
            )
        # A column that even the bins determine is an attribute too, as when IDs are numbered by treatment.
        fractions.append(1 - (1 - by_group) / max(1 - by_bin, 1e-6))
    return np.array(fractions)
