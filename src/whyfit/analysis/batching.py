"""Running many jobs in bounded memory, and the errors that the analyses share."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator
from whyfit.execution.executor import Executor
from whyfit.execution.job import FitJob, FitResult

MAX_BATCH_VALUES = 8_000_000  # row indices and predictions in memory at once: 64 MB


def run_in_batches(
    validator: CrossValidator, fold_jobs: Iterable[tuple[int, Sequence[FitJob]]], progress_label: str
) -> Iterator[tuple[int, Sequence[FitJob], list[FitResult]]]:
    """Yield each (fold, jobs) pair of `fold_jobs` with its results, running them in uncached batches.

    The jobs of one pair are never split between batches, so that they can share work.
    """
    values_per_row, remaining = 1 + len(validator.problem.classes), iter(fold_jobs)
    while batch := list(_take_batch(remaining, values_per_row)):
        all_jobs = [job for _, jobs in batch for job in jobs]
        results = iter(
            validator.executor.run_jobs(validator.problem, all_jobs, progress_label, use_cache=False)
        )
        for fold, jobs in batch:
            yield fold, jobs, [next(results) for _ in jobs]


def _take_batch(
    fold_jobs: Iterator[tuple[int, Sequence[FitJob]]], values_per_row: int
) -> Iterator[tuple[int, Sequence[FitJob]]]:
    """Yield pairs from `fold_jobs` until their row indices and predictions reach `MAX_BATCH_VALUES`."""
    value_count = 0
    while value_count < MAX_BATCH_VALUES and (pair := next(fold_jobs, None)):
        yield pair
        value_count += sum(
            len(job.train_rows) + values_per_row * sum(map(len, job.predict_rows)) for job in pair[1]
        )


def validate_integer(name: str, value: object, minimum: int, maximum: int) -> int:
    """Return `value` as an int, or raise an `InputError` about `name` if it is no integer in the range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or not minimum <= value <= maximum:
        raise InputError(f"{name} must be a whole number from {minimum:,} to {maximum:,}, but is {value!r}.")
    return int(value)


def make_all_fits_failed_error(executor: Executor) -> InputError:
    """Return the error for a run without a usable fit, which quotes the most frequent failure."""
    failures = executor.summarize_run().failures
    reason = max(failures, key=failures.__getitem__, default="the metric is undefined on the rows tested")
    return InputError(f"The model failed on every split ({reason}).")
