"""k-nearest neighbors from one shared search, whose results each job filters by its training rows."""

from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise

import numpy as np
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors

from whyfit.arrays import Array, Estimator, FloatArray, IndexArray
from whyfit.data.dataset import Dataset
from whyfit.execution.fast_paths.base import (
    FastPath,
    FastPathBatch,
    IndexedPredictions,
    has_defaults_except,
    to_finite_matrix,
)
from whyfit.execution.job import FitJob
from whyfit.metrics.model_output import ModelOutput

MAX_NEIGHBOR_PAIRS = 20_000_000
MIN_TRAIN_FRACTION = 0.2  # of the rows in the shared search; a smaller training set is faster searched alone


def _get_minkowski_power(estimator: Estimator) -> float | None:
    """Return `p` if `estimator` is a uniformly weighted k-NN with the L1 or L2 distance, or else None."""
    is_supported = (
        type(estimator) in (KNeighborsClassifier, KNeighborsRegressor)
        and estimator.p in (1, 2)
        and type(estimator.n_neighbors) is int
        and estimator.n_neighbors > 0
        and has_defaults_except(estimator, ("n_neighbors", "p", "n_jobs"))
    )
    return estimator.p if is_supported else None


def _solve_batch(batch: FastPathBatch) -> IndexedPredictions:
    """Yield the index and predictions of each job in `batch` whose neighbors are unambiguous."""
    X, dataset = to_finite_matrix(batch.dataset.X), batch.dataset
    # k-NN takes no sample weights, and a separate fit warns of that.
    if X is None or X.dtype != np.float64 or dataset.weights is not None:
        return
    is_indexed, is_queried = np.zeros((2, len(X)), dtype=bool)
    for job in batch.jobs.values():
        is_indexed[job.train_rows] = True
    indexed_rows = np.flatnonzero(is_indexed)
    jobs = {
        index: job
        for index, job in batch.jobs.items()
        if len(job.train_rows) >= MIN_TRAIN_FRACTION * len(indexed_rows)
        and job.model.n_neighbors < len(job.train_rows) / 2
    }
    for job in jobs.values():
        is_queried[np.concatenate(job.predict_rows)] = True
    depths = {index: _compute_search_depth(job, len(indexed_rows)) for index, job in jobs.items()}
    if len(jobs) < 2 or max(depths.values()) * is_queried.sum() > MAX_NEIGHBOR_PAIRS:
        return
    p = next(iter(jobs.values())).model.p
    search = NearestNeighbors(n_neighbors=max(depths.values()), p=p).fit(X[indexed_rows])
    distances, all_neighbors = search.kneighbors(X[is_queried])
    # Distances are computed from squared norms, whose rounding can put two close ones in either order.
    tolerance = 1e-12 * float(np.abs(X).max()) ** 2 * X.shape[1]
    squared_distances, query_index = distances**2, np.cumsum(is_queried) - 1
    has_ties = np.diff(squared_distances, axis=1).min(axis=1, initial=np.inf) <= tolerance
    for index, rows, neighbors, counts, cumulative_counts in _count_training_neighbors(
        jobs, depths, indexed_rows[all_neighbors], query_index
    ):
        job, queries = jobs[index], query_index[rows]
        k, is_tied = job.model.n_neighbors, has_ties[queries]
        if is_tied.any() and _has_ambiguous_tie(
            squared_distances[queries[is_tied]], dataset.y[neighbors[is_tied]], counts[is_tied], k, tolerance
        ):
            continue
        votes = np.minimum(cumulative_counts, k) - np.minimum(cumulative_counts - counts, k)
        means = _sum_targets(dataset, neighbors, votes) / k
        if (is_incomplete := cumulative_counts[:, -1] <= k).any():
            direct_search = NearestNeighbors(n_neighbors=k, p=p).fit(X[job.train_rows])
            nearest = job.train_rows[direct_search.kneighbors(X[rows[is_incomplete]], return_distance=False)]
            means[is_incomplete] = _sum_targets(dataset, nearest, np.ones(nearest.shape)) / k
        output = ModelOutput(means) if dataset.task == "regression" else ModelOutput.from_probabilities(means)
        bounds = np.cumsum([0, *map(len, job.predict_rows)])
        yield index, tuple(output[start:end] for start, end in pairwise(bounds))


def _count_training_neighbors(
    jobs: Mapping[int, FitJob], depths: Mapping[int, int], all_neighbors: IndexArray, query_index: IndexArray
) -> Iterator[tuple[int, IndexArray, Array, Array, Array]]:
    """Yield each job's index, rows to predict, their neighbors, and those neighbors' training counts.

    The last item is the cumulative sum of the counts. Consecutive jobs with the same rows share the lookup.
    """
    for _, run in groupby(
        jobs, lambda index: [*map(id, (jobs[index].train_rows, *jobs[index].predict_rows))]
    ):
        run_depths = {index: depths[index] for index in run}
        first_job = jobs[next(iter(run_depths))]
        rows = np.concatenate(first_job.predict_rows)
        neighbors = all_neighbors[query_index[rows], : max(run_depths.values())]
        counts = np.bincount(first_job.train_rows, minlength=len(query_index)).astype(np.int32)[neighbors]
        cumulative_counts = np.cumsum(counts, axis=1, dtype=np.int32)
        for index, depth in run_depths.items():
            yield index, rows, neighbors[:, :depth], counts[:, :depth], cumulative_counts[:, :depth]


def _compute_search_depth(job: FitJob, indexed_count: int) -> int:
    """Return how many of `indexed_count` rows to fetch so that nearly every query gets k + 1 of the job's."""
    is_bootstrap = len(job.train_rows) >= indexed_count and np.bincount(job.train_rows).max() > 1
    fraction = 0.6 if is_bootstrap else min(len(job.train_rows) / indexed_count, 1)
    needed = job.model.n_neighbors + 1
    return int(min((needed + 5 * np.sqrt((needed + 3) * (1 - fraction))) / fraction, indexed_count))


def _has_ambiguous_tie(
    squared_distances: FloatArray, y: Array, counts: Array, k: int, tolerance: float
) -> bool:
    """Return whether any query's `k`-th neighbor may tie with a training row that has a different target.

    Each array has a row per query and a column per neighbor. `counts` are multiplicities in the training set.
    """
    squared_distances, queries = squared_distances[:, : y.shape[1]], np.arange(len(y))
    kth = np.minimum((np.cumsum(counts, axis=1) < k).sum(axis=1), y.shape[1] - 1)
    kth_distance = squared_distances[queries, kth, None]
    is_tied = np.abs(squared_distances - kth_distance) <= tolerance
    has_other_target = (is_tied & (counts > 0) & (y != y[queries, kth, None])).any(axis=1)
    count_within = (counts * (squared_distances <= kth_distance + tolerance)).sum(axis=1)
    return bool(((has_other_target & (count_within > k)) | (is_tied[:, -1] & (count_within >= k))).any())


def _sum_targets(dataset: Dataset, neighbors: Array, votes: Array) -> FloatArray:
    """Return for each row of `neighbors` the sum of their targets, or class counts, weighted by `votes`."""
    y, class_count = dataset.y[neighbors], len(dataset.classes)
    if dataset.task == "regression":
        return np.asarray(np.einsum("ij,ij->i", y, votes))
    cells = (np.arange(len(y))[:, None] * class_count + y).ravel()
    return np.bincount(cells, votes.ravel(), len(y) * class_count).reshape(len(y), -1).astype(float)


FAST_PATH = FastPath("neighbours", _get_minkowski_power, _solve_batch, supports_scaler=False)
