"""Groups of jobs that run on one worker because they can share work."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from uuid import uuid4

import numpy as np

from whyfit.arrays import Estimator
from whyfit.data.containers import concatenate_rows, make_indexable
from whyfit.data.dataset import Dataset
from whyfit.errors import InputError, describe_exception
from whyfit.estimators.fingerprint import (
    compute_fingerprint,
    derive_fit_seed,
    hash_array,
    memoize_by_identity,
)
from whyfit.estimators.fitting import depends_on_design
from whyfit.estimators.routing import select_final_fit_params
from whyfit.execution import fast_paths
from whyfit.execution.fitting import run_fit_job
from whyfit.execution.job import FitJob, FitResult, IndexedResult
from whyfit.execution.preprocessing import TransformedInputs, TransformerCache, split_pipeline

SHARED_PREPROCESSING_PATH = "shared preprocessing"


@dataclass
class JobGroup:
    """Jobs whose final estimators have the same rows, the same transformers and a common fast path."""

    steps: tuple[Estimator, ...]
    cache_keys: tuple[str, ...]  # one for the output of each step
    seed: int
    reuses_preprocessing: bool  # an earlier job had the same rows and leading transformers
    jobs: dict[int, FitJob] = field(default_factory=dict)  # by their index in the batch

    @property
    def first_job(self) -> FitJob:
        return next(iter(self.jobs.values()))

    def run_jobs(self, dataset: Dataset, cache: TransformerCache) -> Iterator[IndexedResult]:
        """Yield each job's index and result.

        A job that the fast path declines gets None, so that it can be fitted separately on any free worker.
        """
        dataset, inputs = dataset.restrict_pairwise_columns(self.first_job.train_rows), None
        try:
            if self.steps:
                inputs = cache.transform_inputs(
                    dataset, self.first_job, self.steps, self.cache_keys, self.seed
                )
        except (Exception, SystemExit) as error:
            yield from dict.fromkeys(self.jobs, FitResult(error=describe_exception(error))).items()
            return
        if len(self.jobs) == 1:
            result = run_fit_job(dataset, self.first_job, self.seed, inputs)
            path = SHARED_PREPROCESSING_PATH if inputs and self.reuses_preprocessing else "plain"
            yield next(iter(self.jobs)), replace(result, execution_path=path)
            return
        declined = dict.fromkeys(self.jobs)
        for index, result in self._run_fast_path(dataset, inputs):
            del declined[index]
            yield index, replace(result, warnings=inputs.warnings) if inputs else result
        yield from declined.items()

    def extract_job(self, index: int) -> "JobGroup":
        """Return a group that has only the job at `index`, and reuses this group's preprocessing."""
        return replace(self, reuses_preprocessing=True, jobs={index: self.jobs[index]})

    def _run_fast_path(
        self, dataset: Dataset, inputs: TransformedInputs | None
    ) -> Iterable[tuple[int, FitResult]]:
        """Return the results that the group's fast path gives on `inputs`, or else on the raw features."""
        if inputs is None:
            return fast_paths.solve_on_same_rows(dataset, self.jobs, self.seed)
        try:
            X = reduce(concatenate_rows, map(make_indexable, (inputs.X_train, *inputs.X_predict)))
        except InputError:
            return ()
        row_sets = (self.first_job.train_rows, *self.first_job.predict_rows)
        rows = np.concatenate(row_sets)
        weights = None if dataset.weights is None else dataset.weights[rows]
        train_rows, *predict_rows = np.split(np.arange(len(rows)), np.cumsum([*map(len, row_sets)])[:-1])
        jobs = {
            index: replace(job, train_rows=train_rows, predict_rows=tuple(predict_rows))
            for index, job in self.jobs.items()
        }
        return fast_paths.solve_on_same_rows(
            Dataset(X, dataset.y[rows], dataset.classes, weights), jobs, self.seed
        )


@dataclass
class JobGrouper:
    """Forms job groups, and remembers their cache keys so that later batches share preprocessing too."""

    random_state: int
    use_fast_paths: bool
    # Each step is stored to keep alive the objects whose ids are in its fingerprint.
    cache_keys: dict[Hashable, tuple[str, Estimator]] = field(default_factory=dict)

    def group_jobs(self, dataset: Dataset, jobs: dict[int, FitJob]) -> list[JobGroup]:
        """Return `jobs` partitioned into groups. A job that can share no fast path forms its own."""
        groups: dict[Hashable, JobGroup] = {}
        hash_rows, get_fingerprint = memoize_by_identity(hash_array), memoize_by_identity(compute_fingerprint)
        get_seed = memoize_by_identity(lambda rows: derive_fit_seed(rows, self.random_state))
        for index, job in jobs.items():
            can_split = self.use_fast_paths and not (job.needs_model or _has_step_params(dataset, job.model))
            steps, estimator = split_pipeline(job.model) if can_split else ((), job.model)
            if job.design and any(
                depends_on_design(step, dataset, job.design, len(job.train_rows)) for step in steps
            ):
                steps, estimator = (), job.model  # a step that is fitted apart would not receive the design
            rows_key = (dataset, hash_rows(job.train_rows), *map(hash_rows, job.predict_rows))
            prefix_key: Hashable = rows_key
            step_keys, is_reused = [], False
            for step in steps:
                prefix_key = (prefix_key, get_fingerprint(step))
                is_reused = is_reused or prefix_key in self.cache_keys
                step_keys.append(self.cache_keys.setdefault(prefix_key, (uuid4().hex, step))[0])
            can_share = can_split and not job.is_timed and fast_paths.supports_fast_paths(dataset)
            sharing_key = fast_paths.get_sharing_key(estimator) if can_share else None
            group = groups.setdefault(
                index if sharing_key is None else (rows_key, *step_keys, sharing_key, job.design is None),
                JobGroup(steps, tuple(step_keys), get_seed(job.train_rows), is_reused),
            )
            group.jobs[index] = replace(job, model=estimator)
        return list(groups.values())


def _has_step_params(dataset: Dataset, model: Estimator) -> bool:
    """Return whether any fit parameter is for a transformer of `model`, which then can't be fitted apart."""
    params = {**dataset.fit_params, **dataset.per_row_fit_params}
    return bool(params) and len(select_final_fit_params(model, params)) < len(params)
