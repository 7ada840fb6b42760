"""Groups of rows that no column identifies: exact duplicates, and tight clusters."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from whyfit.arrays import Array, BoolArray, FloatArray, IndexArray
from whyfit.data.columns import factorize_column, is_continuous, is_identifier
from whyfit.data.dataset import Dataset
from whyfit.data.dataset_cache import cache_by_dataset
from whyfit.stats.association import compute_explained_variance

MAX_BLOCK_ROWS = 6_000  # neighbors are searched within spatial blocks, so the time is linear in the rows
PROBE_BLOCK_COUNT = 8  # a large table is probed in this many regions, with `MAX_BLOCK_ROWS` rows in all
MAX_DIMENSIONS = 24
BINS_PER_STANDARD_DEVIATION = 12  # about as narrow as an entity that can be told from the others
# In a random subsample, a row of a larger group still has several others of its group in training.
MAX_SAMPLING_GROUP_SIZE = 100
MIN_DIMENSIONS = 3  # in fewer, independent rows are close to each other too
MIN_CLUSTERS = 20
MIN_INTRA_CLUSTER_EDGE_FRACTION = 0.885  # of the edges of the nearest-neighbor graph
# If two random rows share a target more often than this, equal targets are no evidence of duplication.
MIN_DISCRETE_COLLISION_PROBABILITY = 0.02


def label_equal_rows(columns: Iterable[IndexArray], n_rows: int) -> IndexArray:
    """Return a label for each of `n_rows` rows, equal where the codes in all `columns` are equal."""
    labels = np.zeros(n_rows, dtype=np.intp)
    for codes in columns:
        labels = pd.factorize(labels * (int(codes.max()) + 1) + codes)[0]
        if labels.max() + 1 == n_rows:
            break
    return labels


def iter_feature_codes(X: Any, table: pd.DataFrame | None) -> Iterator[IndexArray]:
    """Yield integer codes for each column of `table`, leaving out row identifiers.

    Without a `table`, yield the codes of one random projection of `X`.
    """
    if table is None:
        matrix = X if sparse.issparse(X) else X.reshape(len(X), -1)
        projection = matrix @ np.random.default_rng(0).normal(size=matrix.shape[1])
        yield pd.factorize(projection, use_na_sentinel=False)[0]
    else:
        yield from (factorize_column(column) for _, column in table.items() if not is_identifier(column))


@cache_by_dataset
def label_exact_copies(dataset: Dataset) -> IndexArray:
    """Return a label for each row of `dataset`, equal for rows with equal features.

    A continuous target has to be equal too, since the rows are otherwise repeated measurements.
    """
    labels, y = label_equal_rows(iter_feature_codes(dataset.X, dataset.table), len(dataset)), dataset.y
    if not labels.any():  # every column is an identifier or a constant
        return np.arange(len(labels))
    return labels if is_discrete(y) else label_equal_rows([labels, pd.factorize(y)[0]], len(y))


def is_discrete(y: Array) -> bool:
    """Return whether two independent rows often have the same value of `y`."""
    counts = np.bincount(pd.factorize(y)[0])
    return bool(counts @ (counts - 1) > MIN_DISCRETE_COLLISION_PROBABILITY * len(y) ** 2)


@dataclass(frozen=True, eq=False)
class ClusterProbe:
    """The cluster `labels` of the probed `rows`, and all `points` in the columns that show these clusters."""

    points: FloatArray
    rows: IndexArray
    labels: IndexArray

    def label_all_rows(self) -> IndexArray:
        """Return a cluster label for each point."""
        if len(self.rows) == len(self.points):
            return np.asarray(pd.factorize(self.labels)[0])
        return label_by_block(self.points, cluster_neighbor_graph)


def probe_clusters(dataset: Dataset) -> ClusterProbe | None:
    """Return the clusters among some rows of `dataset`, or None if it has too few continuous columns.

    If all columns together show no clusters, those that vary independently within an entity are dropped.
    """
    if (points := standardize_continuous_columns(dataset)) is None:
        return None
    rows = select_probe_rows(points)
    labels = cluster_neighbor_graph(*find_nearest_neighbors(points[rows]))
    if labels.max() + 1 == len(rows):
        # Probed regions leave gaps in every column, so the density is examined in rows that cover the space.
        is_clustered = _find_clustered_columns(points[:: 1 + len(points) // (4 * MAX_BLOCK_ROWS)])
        if MIN_DIMENSIONS <= is_clustered.sum() < len(is_clustered):
            points = points[:, is_clustered]
            rows = select_probe_rows(points)
            labels = cluster_neighbor_graph(*find_nearest_neighbors(points[rows]))
    return ClusterProbe(points, rows, labels)


def _find_clustered_columns(points: FloatArray) -> BoolArray:
    """Return a mask of the columns that, paired with another, have a joint density that is not smooth.

    The statistic compares the pairs of rows that share a cell of a fine rank grid with those of a coarse one.
    """
    bins = points.argsort(axis=0).argsort(axis=0) * 32 // len(points)
    max_excess = np.zeros(points.shape[1])
    for i, j in combinations(range(points.shape[1]), 2):
        fine, coarse = (np.bincount(bins[:, i] // width * 32 + bins[:, j] // width) for width in (1, 4))
        observed, expected = fine @ (fine - 1) / 2, coarse @ (coarse - 1) / 32
        max_excess[[i, j]] = np.maximum(
            max_excess[[i, j]], (observed - 3 * np.sqrt(expected)) / max(expected, 1) - 1
        )
    return np.asarray(max_excess > max(0.08, max_excess.max() / 4))


def merge_labelings(*labelings: IndexArray) -> IndexArray:
    """Return the finest labeling in which rows share a label if they do in any of `labelings`."""
    n_rows = len(labelings[0])
    uniques = (np.unique(labels, return_index=True, return_inverse=True) for labels in labelings)
    representatives = np.concatenate([first_rows[inverse] for _, first_rows, inverse in uniques])
    return label_connected_components(n_rows, (np.tile(np.arange(n_rows), len(labelings)), representatives))


def merge_small_groups(labels: IndexArray, other_labels: IndexArray) -> IndexArray:
    """Return `labels` merged with `other_labels`, except where that exceeds `MAX_SAMPLING_GROUP_SIZE`."""
    rows = np.arange(len(labels))
    is_small = np.bincount(other_labels)[other_labels] <= MAX_SAMPLING_GROUP_SIZE
    merged = merge_labelings(labels, np.where(is_small, other_labels, -1 - rows))
    is_small = np.bincount(merged)[merged] <= MAX_SAMPLING_GROUP_SIZE
    return np.asarray(pd.factorize(np.where(is_small, merged, -1 - labels))[0])


@cache_by_dataset
def select_continuous_columns(dataset: Dataset) -> list[str]:
    """Return the names of the `MAX_DIMENSIONS` continuous columns whose narrow bins best predict the target.

    Copies are close in every column. A column that identifies entities is among these, because its bins hold
    few entities each, whose targets differ.
    """
    table = pd.DataFrame() if dataset.table is None else dataset.table
    names = [str(name) for name, column in table.items() if is_continuous(column)]
    if len(names) <= MAX_DIMENSIONS:
        return names
    rows = np.arange(len(dataset))
    target = pd.DataFrame(dataset.get_target_matrix(rows)).rank().to_numpy()

    def measure_association(name: str) -> float:
        z_scores = _standardize(table[name].to_numpy(np.float64, na_value=np.nan, copy=True)[:, None])[:, 0]
        bins = ((z_scores.clip(-4, 4) + 4) * BINS_PER_STANDARD_DEVIATION).astype(np.intp)
        return compute_explained_variance(bins, target).z_score

    return sorted(names, key=measure_association, reverse=True)[:MAX_DIMENSIONS]


def standardize_continuous_columns(dataset: Dataset, min_columns: int = MIN_DIMENSIONS) -> FloatArray | None:
    """Return the z-scores of the selected continuous columns, or None with fewer than `min_columns`."""
    names = select_continuous_columns(dataset)
    if dataset.table is None or len(names) < min_columns:
        return None
    return _standardize(dataset.table[names].to_numpy(np.float64, na_value=np.nan, copy=True))


def _standardize(points: FloatArray) -> FloatArray:
    """Return the z-scores of the columns of `points`, with 0 where missing. `points` is overwritten."""
    is_missing = ~np.isfinite(points)
    points[is_missing] = np.nan
    points -= np.nanmean(points, axis=0)
    points[is_missing] = 0
    points /= np.maximum(points.std(axis=0), 1e-300)
    return np.ascontiguousarray(points)


def iter_spatial_blocks(
    points: FloatArray, rows: IndexArray | None = None, max_rows: int = MAX_BLOCK_ROWS
) -> Iterator[IndexArray]:
    """Yield `rows` (by default all) in blocks of at most `max_rows` nearby points, as in a k-d tree."""
    rows = np.arange(len(points)) if rows is None else rows
    if len(rows) <= max_rows:
        yield rows
        return
    widest_column = points[rows, np.argmax(points[rows[:: len(rows) // 500]].std(axis=0))]
    for half in np.array_split(rows[np.argpartition(widest_column, len(rows) // 2)], 2):
        yield from iter_spatial_blocks(points, half, max_rows)


def select_probe_rows(points: FloatArray) -> IndexArray:
    """Return at most `MAX_BLOCK_ROWS` rows from separate regions of `points`.

    A region keeps close rows together, which a uniform sample would separate.
    """
    if len(points) <= MAX_BLOCK_ROWS:
        return np.arange(len(points))
    blocks = list(iter_spatial_blocks(points, max_rows=MAX_BLOCK_ROWS // PROBE_BLOCK_COUNT))
    indices = np.linspace(0, len(blocks) - 1, MAX_BLOCK_ROWS // max(map(len, blocks))).astype(int)
    return np.concatenate([blocks[index] for index in indices])


def find_nearest_neighbors(points: FloatArray, n_neighbors: int = 12) -> tuple[FloatArray, IndexArray]:
    """Return the distances and the indices of each point's `n_neighbors` nearest other `points`."""
    index = NearestNeighbors(n_neighbors=min(n_neighbors, len(points) - 1), algorithm="brute").fit(points)
    return cast(tuple[FloatArray, IndexArray], index.kneighbors())


def label_by_block(
    points: FloatArray, label_block: Callable[[FloatArray, IndexArray], IndexArray]
) -> IndexArray:
    """Return a label for each point, from calling `label_block` on each spatial block's nearest neighbors."""
    labels = np.empty(len(points), dtype=np.intp)
    for rows in iter_spatial_blocks(points):
        labels[rows] = rows[label_block(*find_nearest_neighbors(points[rows]))]
    return np.asarray(pd.factorize(labels)[0])


def cluster_neighbor_graph(distances: FloatArray, neighbor_indices: IndexArray) -> IndexArray:
    """Return a cluster label for each row of a nearest-neighbor graph, all distinct if it has no clusters.

    Independent rows form one giant connected component, whereas the rows of entities form many small ones.
    """
    rows = np.arange(len(neighbor_indices))
    for n_neighbors in (6, 4, 3, 2):
        # An edge must be short for both its ends, or a single outlier would connect two entities.
        nearest, lengths = neighbor_indices[:, :n_neighbors], distances[:, :n_neighbors]
        is_short = lengths <= 1.5 * np.minimum(lengths[:, -1][nearest], np.median(lengths[:, -1]) * 1.5)
        labels = label_connected_components(len(rows), (np.nonzero(is_short)[0], nearest[is_short]))
        sizes = np.bincount(labels)
        if sizes.max() < 0.15 * len(rows) and (sizes > 2).sum() >= MIN_CLUSTERS:
            return labels
    # Diffuse entities overlap, so fall back on label propagation, for alternating halves of the rows.
    labels, vote_weights = rows.copy(), 1 / np.sqrt(np.arange(1, neighbor_indices.shape[1] + 1))
    for iteration in range(24):
        neighbor_labels = labels[neighbor_indices[iteration % 2 :: 2]]
        votes = (neighbor_labels[:, :, None] == neighbor_labels[:, None, :]) @ vote_weights
        labels[iteration % 2 :: 2] = neighbor_labels[np.arange(len(votes)), votes.argmax(axis=1)]
    # Label propagation partitions independent rows too, but then many edges cross between the parts.
    is_separated = (
        labels[neighbor_indices[:, :6]] == labels[:, None]
    ).mean() > MIN_INTRA_CLUSTER_EDGE_FRACTION
    n_clusters = (np.bincount(labels) > 2).sum()
    return merge_labelings(labels) if is_separated and n_clusters >= MIN_CLUSTERS * 0.75 else rows


def label_connected_components(n_rows: int, edges: tuple[IndexArray, IndexArray]) -> IndexArray:
    """Return the component of each of `n_rows` nodes. `edges` holds the start nodes and the end nodes."""
    graph = sparse.coo_array((np.ones(len(edges[0]), dtype=bool), edges), (n_rows, n_rows))
    return np.asarray(sparse.csgraph.connected_components(graph, directed=False)[1], dtype=np.intp)
