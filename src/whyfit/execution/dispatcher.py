"""Choosing where job groups run: in the calling thread until that proves slow, and then in parallel."""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from time import perf_counter, process_time

from joblib import effective_n_jobs

from whyfit.data.dataset import Dataset
from whyfit.estimators import get_adapter
from whyfit.estimators.composition import get_final_estimator
from whyfit.execution.dask_backend import DaskBackend
from whyfit.execution.job import FitResult
from whyfit.execution.job_group import JobGroup
from whyfit.execution.joblib_backend import ProcessPool, ResultStream, run_in_processes, run_in_threads
from whyfit.execution.preprocessing import TransformerCache

PROCESS_STARTUP_SECONDS = 1.5  # the process pool starts once the fits would take this long
MIN_PARALLEL_SECONDS = 0.1  # of remaining fit time; joblib polls for results every 0.01 s
MIN_THREAD_UTILIZATION = 0.35  # of the additional cores; below it, processes replace threads
THREAD_TRIAL_SECONDS = 1.0  # of capacity offered to threads before their utilization is judged
MIN_THREADED_FIT_SECONDS = 0.02  # shorter fits are mostly Python code, which threads run one at a time


class Dispatcher:
    """Runs job groups serially, in threads, in processes or on Dask, according to the fit times so far."""

    def __init__(self, n_jobs: int) -> None:
        # joblib's Dask backend reports the cluster's size for any n_jobs.
        self._core_count = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
        self._cluster = DaskBackend.from_active_client(n_jobs)
        self._cache = TransformerCache()
        self._total_seconds = 0.0  # over all batches
        self._seconds_per_group = 0.0  # the mean in the last batch that ran any group serially
        # In threads: the CPU seconds that the additional cores were busy, and that they could have been.
        self._thread_busy_seconds = self._thread_capacity_seconds = 0.0

    def run_groups(
        self, dataset: Dataset, groups: Sequence[JobGroup], check_deadline: Callable[[], None]
    ) -> Generator[tuple[int, FitResult], None, None]:
        """Yield each job's index and result as it arrives. Jobs that a fast path declines are rerun alone."""
        group_by_index = {index: group for group in groups for index in group.jobs}
        while groups:
            declined, start_time = [], perf_counter()
            with closing(self._run_once(dataset, groups, check_deadline)) as results:
                for index, result in results:
                    if result is None:
                        declined.append(group_by_index[index].extract_job(index))
                    else:
                        yield index, result
            self._total_seconds += perf_counter() - start_time
            groups = declined

    def _run_once(
        self, dataset: Dataset, groups: Sequence[JobGroup], check_deadline: Callable[[], None]
    ) -> ResultStream:
        """Yield the results of `groups`, running them serially until parallel execution would be faster."""
        pending, start_time, serial_count = deque(groups), perf_counter(), 0
        can_parallelize = self._cluster is not None or self._core_count > 1
        while pending:
            check_deadline()
            if can_parallelize and (
                results := self._start_parallel(dataset, pending, perf_counter() - start_time, check_deadline)
            ):
                can_parallelize, finished_indices = False, set()
                with closing(results):
                    for index, result in results:
                        finished_indices.add(index)
                        yield index, result
                # Groups that could not be sent, such as those with an unpicklable model, run serially.
                pending = deque(group for group in pending if not finished_indices >= group.jobs.keys())
            else:
                group_start_time = perf_counter()
                yield from pending.popleft().run_jobs(dataset, self._cache)
                serial_count += 1
                deviation = perf_counter() - group_start_time - self._seconds_per_group
                self._seconds_per_group += deviation / serial_count

    def _start_parallel(
        self, dataset: Dataset, pending: deque[JobGroup], elapsed: float, check_deadline: Callable[[], None]
    ) -> ResultStream | None:
        """Return a stream of the results of `pending` from parallel workers, or None if serial is faster.

        `elapsed` is the time in seconds that the current batch has taken so far.
        """
        if self._cluster:
            return self._cluster.run_groups(dataset, list(pending), check_deadline)
        remaining = self._seconds_per_group * len(pending)
        if len(pending) < 2 or remaining < MIN_PARALLEL_SECONDS:
            return None
        adapter = get_adapter(get_final_estimator(pending[0].first_job.model))
        if adapter.uses_accelerator:
            return None
        # Threads share the data and the libraries, which each process would hold a copy of.
        can_use_threads = adapter.releases_gil and self._seconds_per_group > MIN_THREADED_FIT_SECONDS
        prefers_threads = can_use_threads and (
            self._thread_capacity_seconds < THREAD_TRIAL_SECONDS
            or self._thread_busy_seconds > MIN_THREAD_UTILIZATION * self._thread_capacity_seconds
        )
        if not prefers_threads and self._total_seconds + elapsed + remaining > PROCESS_STARTUP_SECONDS:
            ProcessPool.start_workers(self._core_count, adapter.library or "sklearn")
        # One more serial fit would take longer than waiting for the processes to start.
        should_wait = self._seconds_per_group > PROCESS_STARTUP_SECONDS and not can_use_threads
        if ProcessPool.is_ready(self._core_count) or should_wait:
            return run_in_processes(dataset, list(pending), self._cache, self._core_count, check_deadline)
        return self._run_in_threads(dataset, list(pending), check_deadline) if can_use_threads else None

    def _run_in_threads(
        self, dataset: Dataset, groups: list[JobGroup], check_deadline: Callable[[], None]
    ) -> ResultStream:
        """Yield the results of `groups` from threads, and record how busy they kept the additional cores."""
        start_time, start_cpu_time = perf_counter(), process_time()
        yield from run_in_threads(dataset, groups, self._cache, self._core_count, check_deadline)
        seconds = perf_counter() - start_time
        max_speedup = len(groups) / math.ceil(len(groups) / self._core_count)
        self._thread_busy_seconds += process_time() - start_cpu_time - seconds
        self._thread_capacity_seconds += seconds * (max_speedup - 1)
