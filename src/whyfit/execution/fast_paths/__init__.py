"""Fast paths solve many jobs from shared work. Each gives the results of separate fits, or declines."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from sklearn import get_config
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators.fingerprint import memoize_by_identity
from whyfit.execution.fast_paths import linear, logistic, neighbors, staged
from whyfit.execution.fast_paths.base import MAX_DENSE_CELLS, FastPath, FastPathBatch, to_finite_matrix
from whyfit.execution.job import FitJob, FitResult
from whyfit.execution.preprocessing import split_pipeline
from whyfit.models.encoder import TableEncoder

FAST_PATHS = (linear.LEAST_SQUARES, linear.LASSO, logistic.FAST_PATH, neighbors.FAST_PATH, staged.FAST_PATH)
# The jobs' training rows in total, as a fraction of the dataset. Below it, a full pass costs too much.
MIN_USED_ROW_FRACTION = 0.5


class _PipelineKey(NamedTuple):
    """What pipelines must have in common to be solved together across training sets."""

    fast_path: FastPath
    estimator_key: Hashable
    polynomial_params: tuple[tuple[str, object], ...]  # of a leading `PolynomialFeatures`, if there is one
    is_scaled: bool


def get_sharing_key(estimator: Estimator) -> tuple[FastPath, Hashable] | None:
    """Return the fast path that supports `estimator` and its key there, or None if there is none."""
    return next(((path, key) for path in FAST_PATHS if (key := path.get_sharing_key(estimator))), None)


def supports_fast_paths(dataset: Dataset) -> bool:
    """Return whether fits on `dataset` depend only on its features, targets and weights."""
    return not (dataset.fit_params or dataset.per_row_fit_params or dataset.is_pairwise)


def solve_on_same_rows(
    dataset: Dataset, jobs: Mapping[int, FitJob], seed: int
) -> Iterator[tuple[int, FitResult]]:
    """Yield the index and result of each solved job. All `jobs` have the same rows and sharing key."""
    if sharing_key := get_sharing_key(next(iter(jobs.values())).model):
        yield from sharing_key[0].run_batch(FastPathBatch(dataset, jobs, seed=seed))


def solve_across_training_sets(
    dataset: Dataset, jobs: Mapping[int, FitJob]
) -> Iterator[tuple[int, FitResult]]:
    """Yield the index and result of each of `jobs` that can be solved together with other training sets.

    That requires preprocessing that learns nothing from the rows except their mean and scale.
    """
    if not supports_fast_paths(dataset):
        return
    groups: dict[_PipelineKey, dict[int, FitJob]] = defaultdict(dict)
    parse_pipeline = memoize_by_identity(_parse_pipeline)
    for index, job in jobs.items():
        if not job.is_timed and not job.needs_model and (parsed := parse_pipeline(job.model)):
            groups[parsed[0]][index] = FitJob(parsed[1], job.train_rows, job.predict_rows)
    for key, group in groups.items():
        train_row_count = sum(len(job.train_rows) for job in group.values())
        if len(group) < 2 or train_row_count < MIN_USED_ROW_FRACTION * len(dataset):
            continue
        X = to_finite_matrix(dataset.X)
        if X is not None and key.polynomial_params:
            polynomial = PolynomialFeatures(**dict(key.polynomial_params)).fit(X[:1])
            fits_in_memory = polynomial.n_output_features_ * len(X) <= MAX_DENSE_CELLS / 4
            X = polynomial.transform(X) if fits_in_memory else None
        if X is not None:
            yield from key.fast_path.run_batch(FastPathBatch(replace(dataset, X=X), group, key.is_scaled))


def _parse_pipeline(model: Estimator) -> tuple[_PipelineKey, Estimator] | None:
    """Return the key and the final estimator of `model`, or None if it can't share across training sets."""
    steps, estimator = split_pipeline(model)
    if (
        (sharing_key := get_sharing_key(estimator)) is None
        or not sharing_key[0].shares_across_training_sets
        or get_config()["transform_output"] != "default"
    ):
        return None
    key = _PipelineKey(*sharing_key, polynomial_params=(), is_scaled=False)
    for step in steps:
        if (
            type(step) is PolynomialFeatures
            and not (key.is_scaled or key.polynomial_params)
            and type(step.degree) is int
            and step.degree > 0
        ):
            names = ("degree", "interaction_only", "include_bias")
            key = key._replace(polynomial_params=tuple((name, getattr(step, name)) for name in names))
        elif type(step) is StandardScaler and step.with_mean is True and step.with_std is True:
            key = key._replace(is_scaled=True)
        elif type(step) is TableEncoder:  # on finite numbers it only standardizes
            key = key._replace(is_scaled=key.is_scaled or not step.for_trees)
        else:
            return None
    return None if key.is_scaled and not key.fast_path.supports_scaler else (key, estimator)
