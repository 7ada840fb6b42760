"""Fitted models that also serve later jobs: those that predict other rows, or that use fewer rounds."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace
from time import perf_counter

from whyfit.arrays import Estimator
from whyfit.data.dataset import Dataset
from whyfit.estimators import get_adapter, get_model_kind
from whyfit.estimators.fingerprint import compute_fingerprint, hash_array
from whyfit.estimators.fitting import get_fitted_adapter, predict_output, transform_to_final_step
from whyfit.execution.fast_paths import staged, supports_fast_paths
from whyfit.execution.job import FitJob, FitResult, FittedModel, TrainingObserver
from whyfit.execution.preprocessing import split_pipeline

CACHED_MODEL_PATH = "kept fit"
MAX_CACHED_BOOSTER_FOLDS = 5  # for other kinds of model, only the first fold is cached
MAX_ROWS_FOR_GROWING_MODEL = 5_000  # above it, a model whose size grows with its rows is too large to cache


def should_cache_model(model: Estimator, fold: int, row_count: int) -> bool:
    """Return whether to cache `model` after fitting it on `row_count` rows of `fold`.

    Checks predict perturbed rows with the first fold's model. The search evaluates every fold's booster at
    fewer rounds.
    """
    kind = get_model_kind(model)
    if kind == "boosting":
        return fold < MAX_CACHED_BOOSTER_FOLDS
    grows_with_rows = kind in ("forest", "tree", "kernel", "neighbours")
    return fold == 0 and (kind == "linear" or (grows_with_rows and row_count <= MAX_ROWS_FOR_GROWING_MODEL))


class FittedModelCache:
    """The fitted models of two evaluations: the first, which is usually the one diagnosed, and the latest."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, tuple[FitJob, FitResult, FittedModel]] = {}

    def store_model(self, dataset: Dataset, job: FitJob, result: FitResult) -> FitResult:
        """Cache the fitted model in `result`, if it has one, and return `result` without it."""
        if result.fitted_model is None:
            return result
        stripped_result = replace(result, fitted_model=None)
        if _is_cacheable(dataset, job):
            fold_count = MAX_CACHED_BOOSTER_FOLDS if get_model_kind(job.model) == "boosting" else 1
            if len(self._entries) >= 2 * fold_count:
                del self._entries[list(self._entries)[fold_count]]
            self._entries[_compute_key(dataset, job)] = job, stripped_result, result.fitted_model
        return stripped_result

    def run_jobs(self, dataset: Dataset, jobs: Mapping[int, FitJob]) -> Iterator[tuple[int, FitResult]]:
        """Yield the index and result of each of `jobs` that a cached model can serve."""
        cached_sizes = {len(job.train_rows) for job, _, _ in self._entries.values()}
        for index, job in jobs.items():
            is_candidate = len(job.train_rows) in cached_sizes and _is_cacheable(dataset, job)
            if is_candidate and (entry := self._entries.get(_compute_key(dataset, job))):
                try:
                    result = _predict_from_cached_fit(dataset, job, *entry)
                except Exception:  # a separate fit will fail too, and report the error
                    continue
                if result is not None:
                    yield index, result


def _is_cacheable(dataset: Dataset, job: FitJob) -> bool:
    """Return whether the fit of `job` depends only on its hyperparameters and rows, and is not observed."""
    return (
        supports_fast_paths(dataset)
        and job.groups is None
        and job.design is None
        and not job.scorers
        and not isinstance(job.inspector, TrainingObserver)
    )


def _compute_key(dataset: Dataset, job: FitJob) -> Hashable:
    """Return a key that is equal for jobs whose fits differ at most in their number of rounds."""
    steps, estimator = split_pipeline(job.model)
    estimator_key = get_adapter(estimator).get_prefix_key() or compute_fingerprint(estimator)
    return dataset, hash_array(job.train_rows), compute_fingerprint(steps), estimator_key


def _predict_from_cached_fit(
    dataset: Dataset, job: FitJob, cached_job: FitJob, cached_result: FitResult, fitted: FittedModel
) -> FitResult | None:
    """Return the result of `job` from the model that `cached_job` fitted.

    Return None if `job` needs more rounds, or has an inspector and needs fewer.
    """
    rounds, cached_rounds = (
        staged.get_requested_rounds(estimator) if get_adapter(estimator).get_prefix_key() else 1
        for _, estimator in map(split_pipeline, (job.model, cached_job.model))
    )
    if rounds > cached_rounds or (rounds < cached_rounds and job.inspector):
        return None
    start_time, fit_seconds = perf_counter(), cached_result.fit_seconds
    feature_sets = map(dataset.get_features, job.predict_rows)
    if rounds == cached_rounds:
        outputs = [predict_output(fitted.model, X, dataset) for X in feature_sets]
    else:
        fitted_rounds = get_fitted_adapter(split_pipeline(fitted.model)[1]).count_fitted_rounds()
        fit_seconds -= fitted.final_step_seconds * max(1 - rounds / fitted_rounds, 0)
        outputs = [
            next(get_fitted_adapter(estimator).predict_at_rounds(X, dataset, [rounds]))
            for estimator, X in (transform_to_final_step(fitted.model, X) for X in feature_sets)
        ]
    return FitResult(
        tuple(outputs),
        fit_seconds,
        perf_counter() - start_time,
        cached_result.warnings,
        inspection=job.inspector(fitted.model, dataset, job) if job.inspector else None,
        execution_path=CACHED_MODEL_PATH,
    )
