"""Detection of synthetic rows, which an oversampler such as SMOTE interpolates between rows of a class."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import mannwhitneyu
from sklearn.neighbors import NearestNeighbors

from whyfit.arrays import BoolArray, FloatArray, IndexArray
from whyfit.data.columns import MAX_INSPECTED_ROWS, is_identifier, select_numeric_columns
from whyfit.data.dataset import Dataset
from whyfit.data.dataset_cache import cache_by_dataset
from whyfit.data.implied_groups import MAX_BLOCK_ROWS, iter_spatial_blocks, label_exact_copies
from whyfit.data.one_hot import find_truncated_rows
from whyfit.data.subsets import sample_rows

MIN_CLASS_ROWS = 30
MAX_COLUMNS = 60  # a row that is interpolated in all columns is so in any of them
PROJECTION_DIMENSIONS = 24  # for a sparse matrix; a linear projection preserves interpolation
MAX_GLOBAL_PARENT_ROWS = 20_000  # among more real rows, parents are searched within spatial blocks
PROBE_ROWS_PER_CLASS = 120  # enough to estimate a class's fraction of interpolated rows
# That fraction must exceed this multiple of the lowest fraction of any class by this margin.
MIN_RATIO_TO_CHANCE, MIN_SYNTHETIC_FRACTION = 2.5, 0.1
# A row's parents are searched among its neighbors, of which the most nearly opposite pairs are verified.
NEIGHBOR_COUNT, VERIFIED_PAIR_COUNT = 30, 6
SEARCH_PASS_COUNT = 2
MAX_RATIO_TO_LARGEST_OTHER_CLASS = 1.5  # nobody oversamples a class far beyond the majority
# Of the distance to the nearest earlier row. It is 1 for further real rows, and about 0.4 for synthetic ones.
MAX_APPENDED_DISTANCE_RATIO, SIGNIFICANCE_LEVEL = 0.8, 1e-3
FLOAT32_TOLERANCE = 1e-5  # the rounding error of single precision, in standard deviations of a column
MIN_APPENDED_FRACTION = 0.2  # of a class; a final run of consecutive rows this long is oversampler output


@dataclass(frozen=True, eq=False)
class SyntheticRows:
    """Which rows were interpolated, and from which rows."""

    is_synthetic: BoolArray
    parents: IndexArray  # of shape (n_rows, 2); an original row is both of its parents
    is_complete: bool  # False if synthetic rows may remain that rounding has made to look real


@cache_by_dataset
def find_synthetic_rows(dataset: Dataset) -> SyntheticRows | None:
    """Return the mask and parents of the rows that were interpolated within their class, or None."""
    if dataset.task != "classification":
        return None
    y = dataset.y
    rows_by_class = [np.flatnonzero(y == code) for code in np.flatnonzero(np.bincount(y) >= MIN_CLASS_ROWS)]
    if len(rows_by_class) < 2 or (points := _select_points(dataset)).shape[1] < 2:
        return None
    search = _SegmentSearch.from_points(points)
    is_truncated = (
        np.zeros(len(y), bool) if dataset.table is None else find_truncated_rows(dataset.table, rows_by_class)
    )
    is_synthetic, is_complete = np.zeros(len(y), dtype=bool), True
    parents = np.repeat(np.arange(len(y))[:, None], 2, axis=1)
    for rows in rows_by_class:
        other_classes = [other for other in rows_by_class if other is not rows]
        if len(rows) > MAX_RATIO_TO_LARGEST_OTHER_CLASS * max(map(len, other_classes)):
            continue
        has_truncated_rows, appended_rows = (
            is_truncated[rows].mean() > MIN_SYNTHETIC_FRACTION,
            _find_appended_rows(rows),
        )
        if len(appended_rows) and (
            has_truncated_rows
            or search.has_excess_segments(rows, other_classes, 1)
            or search.is_derived(appended_rows, rows[: -len(appended_rows)])
        ):
            is_synthetic[appended_rows] = True
        else:
            is_synthetic[rows] = is_truncated[rows] & has_truncated_rows
            remaining = rows[~is_synthetic[rows]]
            if len(remaining) > 2 and search.has_excess_segments(
                remaining, other_classes, MIN_RATIO_TO_CHANCE
            ):
                is_synthetic[search.find_interpolated_rows(remaining)] = True
            elif not has_truncated_rows:
                continue
            # Rounding turns a synthetic row that is close to a parent into a copy of it.
            is_synthetic[rows] |= pd.Series(label_exact_copies(dataset)[rows]).duplicated().to_numpy()
            is_complete = not search.is_rounded
        real_rows = rows[~is_synthetic[rows]]
        for block in iter_spatial_blocks(points, rows):
            synthetic = block[is_synthetic[block]]
            real = real_rows if len(real_rows) <= MAX_GLOBAL_PARENT_ROWS else block[~is_synthetic[block]]
            if len(real) <= 2:
                is_synthetic[synthetic] = False
            elif len(synthetic):
                parents[synthetic] = real[search.find_parents(synthetic, real)[1]]
    return SyntheticRows(is_synthetic, parents, is_complete) if is_synthetic.any() else None


@dataclass(frozen=True, eq=False)
class _SegmentSearch:
    """Finds the rows of `points` that lie between two others, within a `tolerance` for each column."""

    points: FloatArray
    tolerance: FloatArray
    is_binary: BoolArray  # for each column
    is_rounded: bool  # every column is

    @staticmethod
    def from_points(points: FloatArray) -> "_SegmentSearch":
        """Return the search in `points`, which can be off by one rounding step of their column."""
        sample = points[:: 1 + len(points) // MAX_BLOCK_ROWS]
        steps = np.array([_infer_rounding_step(column) for column in sample.T])
        tolerance = np.maximum(steps, FLOAT32_TOLERANCE * sample.std(axis=0))
        return _SegmentSearch(
            points, tolerance, np.asarray(np.isin(sample, (0, 1)).all(axis=0)), bool(steps.all())
        )

    def find_parents(self, rows: IndexArray, references: IndexArray) -> tuple[BoolArray, IndexArray]:
        """Return whether each of `rows` lies between two `references`, and the indices of the best pair."""
        return _find_parents(self.points[rows], self.points[references], self.tolerance, self.is_binary)

    def has_excess_segments(
        self, rows: IndexArray, other_classes: list[IndexArray], min_ratio: float
    ) -> bool:
        """Return whether `min_ratio` times more of `rows` lie between two others than of some other class.

        The chance fraction depends on the density, so the other classes are sampled to the same size.
        """
        if (fraction := self._estimate_fraction(rows)) <= MIN_SYNTHETIC_FRACTION:
            return False
        largest = max(map(len, other_classes))
        references = (other for other in other_classes if len(other) >= min(largest, len(rows)) / 2)
        chance = min(self._estimate_fraction(sample_rows(other, len(rows), seed=1)) for other in references)
        return fraction > MIN_SYNTHETIC_FRACTION + min_ratio * chance

    def _estimate_fraction(self, rows: IndexArray) -> float:
        """Return the fraction of `rows` that lie between two others."""
        return float(self.find_parents(sample_rows(rows, PROBE_ROWS_PER_CLASS), rows)[0].mean())

    def is_derived(self, later_rows: IndexArray, earlier_rows: IndexArray) -> bool:
        """Return whether `later_rows` are closer to `earlier_rows` than new rows are, yet no copies."""
        index = NearestNeighbors(algorithm="brute").fit(self.points[earlier_rows])
        later, earlier = (
            index.kneighbors(self.points[sample_rows(rows, 2 * PROBE_ROWS_PER_CLASS)], count)[0][:, -1]
            for rows, count in ((later_rows, 1), (earlier_rows, 2))
        )
        return bool(
            np.quantile(later, 0.9) > self.tolerance.max() / 2
            and later.mean() < MAX_APPENDED_DISTANCE_RATIO * earlier.mean()
            and mannwhitneyu(later, earlier, alternative="less").pvalue < SIGNIFICANCE_LEVEL
        )

    def find_interpolated_rows(self, rows: IndexArray) -> IndexArray:
        """Return those of `rows` that lie between two others."""
        is_interpolated = np.zeros(len(self.points), dtype=bool)
        for block in iter_spatial_blocks(self.points, rows):
            # Synthetic neighbors can hide a row's parents, so the search is repeated without them.
            for _ in range(SEARCH_PASS_COUNT):
                if len(remaining := block[~is_interpolated[block]]) > 2:
                    is_interpolated[remaining] = self.find_parents(remaining, remaining)[0]
        return np.flatnonzero(is_interpolated)


def _select_points(dataset: Dataset) -> FloatArray:
    """Return the `MAX_COLUMNS` most variable complete numeric columns, or a projection of a sparse matrix."""
    X, table = dataset.X, dataset.table
    if sparse.issparse(X):
        basis = np.random.default_rng(0).normal(size=(X.shape[1], PROJECTION_DIMENSIONS))
        return np.asarray(np.nan_to_num(X @ basis))
    if table is None:
        return np.empty((len(dataset), 0))
    sample = select_numeric_columns(table.iloc[:: 1 + len(table) // MAX_INSPECTED_ROWS]).dropna(axis=1)
    # An oversampler chooses neighbors by their distance in raw units, which these columns dominate.
    names = [name for name in sample.var().nlargest(MAX_COLUMNS).index if not is_identifier(table[name])]
    return np.asarray(select_numeric_columns(table[names]).dropna(axis=1))


def _infer_rounding_step(column: FloatArray) -> float:
    """Return the largest of 1, 0.1 and 0.01 that all values of `column` are multiples of, or else 0."""
    return next(
        (
            step
            for step in (1.0, 0.1, 0.01)
            if np.allclose(column / step, np.round(column / step), rtol=0, atol=1e-6)
        ),
        0.0,
    )


def _find_appended_rows(rows: IndexArray) -> IndexArray:
    """Return the final consecutive run of a class's `rows` if it is long and follows interleaved classes."""
    breaks = np.flatnonzero(np.diff(rows) > 1)
    if len(breaks) < MIN_CLASS_ROWS / 3:
        return rows[:0]
    run = rows[breaks[-1] + 1 :]
    return run if len(run) >= max(MIN_APPENDED_FRACTION * len(rows), MIN_CLASS_ROWS) else rows[:0]


def _find_parents(
    queries: FloatArray, references: FloatArray, tolerance: FloatArray, is_binary: BoolArray
) -> tuple[BoolArray, IndexArray]:
    """Return whether each of `queries` lies on a segment between two `references`, and the best such pair.

    `tolerance` is the allowed deviation from the segment in each column, and `is_binary` marks the
    columns of zeros and ones.
    """
    index = NearestNeighbors(n_neighbors=min(NEIGHBOR_COUNT, len(references)), algorithm="brute")
    neighbors = index.fit(references).kneighbors(queries)[1]
    offsets = references[neighbors] - queries[:, None]
    directions = offsets / np.maximum(np.linalg.norm(offsets, axis=2, keepdims=True), 1e-300)
    left, right = np.triu_indices(neighbors.shape[1], 1)
    cosines = (directions @ directions.transpose(0, 2, 1))[:, left, right]
    # Casting to integers truncates, so an indicator column is 1 only where it is 1 in both parents.
    extra_ones = (offsets[:, :, is_binary] > 0).astype(np.float32)
    is_superset = (offsets[:, :, is_binary] >= 0).all(axis=2) & extra_ones.any(axis=2)
    is_truncated = is_superset[:, left] & is_superset[:, right]
    if is_truncated.any():
        is_truncated &= (extra_ones @ extra_ones.transpose(0, 2, 1))[:, left, right] == 0
    pairs = np.argsort(cosines - is_truncated, axis=1)[:, :VERIFIED_PAIR_COUNT]
    query_index = np.arange(len(queries))[:, None]
    start = offsets[query_index, left[pairs]]
    span = offsets[query_index, right[pairs]] - start
    # Weighted least squares: the most precise columns determine the position, and the others must agree.
    precision = 1 / np.maximum(tolerance, 1e-300) ** 2 * (tolerance > 0)
    position = -(start * span * precision).sum(axis=2) / np.maximum((span**2 * precision).sum(axis=2), 1e-300)
    is_off_segment = (np.abs(start + position.clip(0, 1)[..., None] * span) > tolerance * 1.001).any(axis=2)
    # Points on a grid are collinear by chance, so the ends must be well separated in two columns.
    is_informative = (np.abs(span) > 3 * tolerance).sum(axis=2) >= 2
    is_inside = is_informative & (position > 1e-3) & (position < 1 - 1e-3)
    is_between = ~is_off_segment & (is_inside | is_truncated[query_index, pairs])
    best_pair = pairs[query_index[:, 0], is_between.argmax(axis=1)]
    parents = neighbors[query_index, np.column_stack([left[best_pair], right[best_pair]])]
    # A row on no segment is closest to one of its parents.
    parents[:, 0] = np.where(is_between.any(axis=1), parents[:, 0], neighbors[:, 0])
    return is_between.any(axis=1), parents
