"""Detection of rows that are slightly perturbed copies of each other, in numeric, text or sparse data."""

import heapq
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize

from whyfit.arrays import Array, FloatArray, IndexArray
from whyfit.data import implied_groups
from whyfit.data.columns import MAX_INSPECTED_ROWS, factorize_column, is_free_text
from whyfit.data.dataset import Dataset
from whyfit.data.dataset_cache import cache_by_dataset
from whyfit.stats.association import compute_explained_variance

MIN_ROWS = 60  # so that 12 neighbors are a small part of the table
# Thresholds for "near", as fractions of the distance to the 12th neighbor. More dimensions need a larger one.
DISTANCE_RATIOS = (0.15, 0.3, 0.45)
MIN_DIMENSIONS_FOR_LARGEST_RATIO = 6  # counting continuous dimensions only
# The fraction of rows with a near neighbor must exceed this multiple of the chance fraction by this margin.
MIN_RATIO_TO_CHANCE, MIN_DUPLICATE_FRACTION = 3, 0.04
MAX_INTRINSIC_DIMENSION, MAX_CHANCE_FRACTION = 10, 0.2  # caps, since the chance fraction is a rough estimate
# The rows of one entity are close too, but only duplicates share their target. That is measured as explained
# variance, or for classes as the fraction of pairs, relative to the agreement of distant neighbors.
MIN_EXPLAINED_TARGET_VARIANCE, MIN_SAME_CLASS_FRACTION, MIN_TARGET_AGREEMENT = 0.98, 0.97, 0.8
# Equal classes are evidence only if this many pairs would differ by chance. With a rare class few would, and
# then this fraction of the rows has to be paired.
MIN_CHANCE_DISAGREEMENTS, DECISIVE_DUPLICATE_FRACTION = 5, 0.15
MAX_RATIO_TO_MEDIAN_DIFFERENCE = 5  # of the targets of two copies; over 3 standard deviations of added noise
EXACT_DISTANCE = 1e-6  # the rounding error of a distance
PROJECTION_DIMENSIONS = 48  # such a random projection preserves distances to about 10%
MAX_CATEGORY_LEVELS, MAX_CATEGORICAL_COLUMNS = 12, 12  # for one-hot columns in the distance between rows


@cache_by_dataset
def label_near_duplicates(dataset: Dataset) -> IndexArray | None:
    """Return a label for each row, equal for near duplicates.

    Return None unless near pairs are more frequent than by chance, and share their target.
    """
    y = dataset.y
    if len(y) < MIN_ROWS or (points := _embed_rows(dataset)) is None:
        return None
    rows = implied_groups.select_probe_rows(points)
    first_graph = implied_groups.find_nearest_neighbors(points[rows])
    # In few dimensions the 12th neighbor is often of another category, which inflates its distance.
    n_continuous = int((points[rows] % 1 != 0).any(axis=0).sum())
    ratios = DISTANCE_RATIOS if n_continuous >= MIN_DIMENSIONS_FOR_LARGEST_RATIO else DISTANCE_RATIOS[:-1]
    ratio = next((ratio for ratio in ratios[::-1] if _has_duplicates(*first_graph, ratio, y[rows])), None)
    if ratio is None:
        return None
    # Close rows whose targets differ by far more than those of most close pairs are repeated measurements.
    distances, neighbors = first_graph
    is_near = (distances[:, 0] > EXACT_DISTANCE) & (distances[:, 0] < ratio * distances[:, -1])
    differences = np.abs(y[rows] - y[rows][neighbors[:, 0]])[is_near]
    tolerance = MAX_RATIO_TO_MEDIAN_DIFFERENCE * float(np.median(differences))
    labels = np.empty(len(y), dtype=np.intp)
    for block in implied_groups.iter_spatial_blocks(points):
        graph = first_graph if len(block) == len(y) else implied_groups.find_nearest_neighbors(points[block])
        labels[block] = block[_label_near_components(*graph, ratio, y[block], tolerance)]
    return np.asarray(pd.factorize(labels)[0])


def _embed_rows(dataset: Dataset) -> FloatArray | None:
    """Return a point for each row, such that duplicates are close, or None without enough dimensions."""
    X, table = dataset.X, dataset.table
    if table is None:
        return _project_randomly(X if sparse.issparse(X) else X.reshape(len(X), -1))
    points = implied_groups.standardize_continuous_columns(dataset, min_columns=1)
    if points is None and (texts := [column for _, column in table.items() if is_free_text(column)]):
        vectorizer = HashingVectorizer(n_features=2**16, alternate_sign=False, norm=None, binary=True)
        counts = sum(vectorizer.transform(text.astype(object).fillna("").astype(str)) for text in texts)
        points = _project_randomly(TfidfTransformer().fit_transform(counts))
    if points is None:
        return None
    # A sample shows which columns have few levels. The most balanced of them best separate other rows.
    sample = table.iloc[:: 1 + len(table) // MAX_INSPECTED_ROWS]
    level_sizes = {name: np.bincount(factorize_column(column)) for name, column in sample.items()}
    names = (name for name, sizes in level_sizes.items() if 1 < len(sizes) <= MAX_CATEGORY_LEVELS)
    selected = heapq.nsmallest(
        MAX_CATEGORICAL_COLUMNS, names, key=lambda name: (level_sizes[name] ** 2).sum()
    )
    categories = (factorize_column(table[name]) for name in selected)
    one_hot = [np.eye(codes.max() + 1)[codes] for codes in categories if codes.max() < MAX_CATEGORY_LEVELS]
    return (
        np.hstack([points, *one_hot])
        if points.shape[1] + len(one_hot) >= implied_groups.MIN_DIMENSIONS
        else None
    )


def _project_randomly(X: Any) -> FloatArray | None:
    """Return a Gaussian random projection of the normalized rows of `X`, or None if it is not numeric."""
    if X.dtype.kind not in "biuf":
        return None
    basis = np.random.default_rng(0).standard_normal((X.shape[1], PROJECTION_DIMENSIONS), dtype=np.float32)
    return np.asarray(
        np.nan_to_num(normalize(X.astype(np.float32)) @ basis) / PROJECTION_DIMENSIONS**0.5, dtype=float
    )


def _label_near_components(
    distances: FloatArray,
    neighbor_indices: IndexArray,
    distance_ratio: float,
    y: Array | None = None,
    tolerance: float = 0,
) -> IndexArray:
    """Return component labels, joining neighbors within `distance_ratio` of the last neighbor's distance.

    With `y`, only rows whose targets differ by at most `tolerance` are joined.
    """
    is_near = distances < distance_ratio * distances[:, -1:]
    rows, ranks = np.nonzero(
        is_near if y is None else is_near & (np.abs(y[neighbor_indices] - y[:, None]) <= tolerance)
    )
    return implied_groups.label_connected_components(len(distances), (rows, neighbor_indices[rows, ranks]))


def _has_duplicates(
    distances: FloatArray, neighbor_indices: IndexArray, distance_ratio: float, y: Array
) -> bool:
    """Return whether more rows than by chance have a neighbor within `distance_ratio` that shares `y`."""
    n_neighbors = distances.shape[1]
    labels = _label_near_components(distances, neighbor_indices, distance_ratio)
    # In d dimensions, doubling the number of neighbors multiplies the distance by 2^(1/d).
    growth = float(np.median(distances[:, -1] / np.maximum(distances[:, n_neighbors // 2 - 1], 1e-300)))
    dimension = np.clip(np.log(2) / np.log(max(growth, 1.0001)), 1, MAX_INTRINSIC_DIMENSION)
    chance_fraction = min(n_neighbors * distance_ratio**dimension, MAX_CHANCE_FRACTION)
    is_exact = distances[:, 0] <= EXACT_DISTANCE  # exact duplicates are detected separately
    is_paired = (np.bincount(labels)[labels] > 1) & ~is_exact
    if is_paired.mean() < MIN_DUPLICATE_FRACTION + MIN_RATIO_TO_CHANCE * chance_fraction:
        return False
    codes = pd.factorize(y)[0]
    agreement = float((codes == codes[neighbor_indices[:, 0]])[is_paired].mean())
    if not implied_groups.is_discrete(y):
        ranks = pd.Series(y).rank().to_numpy()[is_paired, None]
        return (
            agreement > MIN_TARGET_AGREEMENT
            or compute_explained_variance(pd.factorize(labels[is_paired])[0], ranks).fraction
            > MIN_EXPLAINED_TARGET_VARIANCE
        )
    distant_disagreement = float((codes != codes[neighbor_indices[:, -1]])[is_paired].mean())
    return (
        agreement > MIN_SAME_CLASS_FRACTION
        and (
            distant_disagreement * int(is_paired.sum()) / 2 >= MIN_CHANCE_DISAGREEMENTS
            or float(is_paired.mean()) > DECISIVE_DUPLICATE_FRACTION
        )
        and 1 - agreement <= (1 - MIN_TARGET_AGREEMENT) * distant_disagreement
    )
