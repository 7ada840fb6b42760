"""Running job groups on joblib's threads and processes."""

import os
import signal
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache
from importlib import import_module
from pickle import PicklingError
from threading import Event, Thread
from typing import Any, ClassVar

from joblib import Parallel, delayed
from joblib.externals.loky import get_reusable_executor
from joblib.externals.loky.process_executor import TerminatedWorkerError
from sklearn import config_context, get_config

from whyfit.data.dataset import Dataset
from whyfit.errors import InputError
from whyfit.execution.isolation import limit_to_one_thread
from whyfit.execution.job import IndexedResult
from whyfit.execution.job_group import JobGroup
from whyfit.execution.preprocessing import TransformerCache

ResultStream = Generator[IndexedResult, None, None]


class ProcessPool:
    """Tracks whether joblib's process pool, which all calls share, is ready. joblib itself would block."""

    _ready_by_size: ClassVar[dict[int, Event]] = {}

    @classmethod
    def start_workers(cls, worker_count: int, module_name: str) -> None:
        """Start `worker_count` processes in the background, and have them import `module_name`."""
        if worker_count in cls._ready_by_size:
            return
        ready = Event()
        cls._ready_by_size = {worker_count: ready}

        def warm_up() -> None:
            with suppress(Exception):  # the pool then never counts as ready
                tasks = (delayed(_try_import)(module_name) for _ in range(worker_count))
                list(_make_process_runner(worker_count)(tasks))
                ready.set()

        Thread(target=warm_up, daemon=True).start()

    @classmethod
    def is_ready(cls, worker_count: int) -> bool:
        """Return whether a pool of `worker_count` processes has finished starting."""
        return worker_count in cls._ready_by_size and cls._ready_by_size[worker_count].is_set()

    @classmethod
    def stop_workers(cls) -> None:
        """Kill the pool's processes, if any were started."""
        if cls._ready_by_size:
            get_reusable_executor(reuse=True).shutdown(kill_workers=True)
        cls.mark_stopped()

    @classmethod
    def mark_stopped(cls) -> None:
        """Record that no pool is running."""
        cls._ready_by_size = {}


def run_job_groups(
    dataset: Dataset, groups: Sequence[JobGroup], cache: TransformerCache, sklearn_config: dict[str, Any]
) -> list[IndexedResult]:
    """Run `groups` in the current worker, on one thread and under the caller's `sklearn_config`."""
    with limit_to_one_thread(), config_context(**sklearn_config):
        return [result for group in groups for result in group.run_jobs(dataset, cache)]


def run_in_threads(
    dataset: Dataset,
    groups: Sequence[JobGroup],
    cache: TransformerCache,
    thread_count: int,
    check_deadline: Callable[[], None],
) -> ResultStream:
    """Yield the results of `groups` from a thread pool.

    A thread can't be killed, so after the deadline running fits finish, and the other groups yield nothing.
    """
    sklearn_config = get_config()

    def run_group(group: JobGroup) -> list[IndexedResult]:
        try:
            check_deadline()
        except Exception:
            return []
        return run_job_groups(dataset, [group], cache, sklearn_config)

    pool = Parallel(thread_count, backend="threading", return_as="generator_unordered", pre_dispatch="n_jobs")
    with closing(pool(map(delayed(run_group), groups))) as group_results:
        for results in group_results:
            yield from results


def run_in_processes(
    dataset: Dataset,
    groups: Sequence[JobGroup],
    cache: TransformerCache,
    worker_count: int,
    check_deadline: Callable[[], None],
) -> ResultStream:
    """Yield the results of `groups` from the process pool, ending early if a group can't be pickled.

    Closing the generator kills the processes and the fits in them.
    """
    dataset, sklearn_config = replace(dataset), get_config()  # the copy has no cached properties to send
    tasks = (delayed(_run_in_worker)(dataset, group, cache.run_id, sklearn_config) for group in groups)
    is_complete = False
    try:
        with closing(_make_process_runner(worker_count)(tasks)) as group_results:
            for finished_count, results in enumerate(group_results, 1):
                yield from results
                if finished_count < len(groups):
                    check_deadline()
        is_complete = True
    except TerminatedWorkerError as error:
        raise InputError(
            "A worker process died while fitting, from a crash in the model or a lack of memory; "
            "n_jobs=1 (--n-jobs 1) needs less memory and shows the crash."
        ) from error
    except (PicklingError, BrokenExecutor, RuntimeError, OSError):  # or another call stopped the pool
        return
    finally:
        if not is_complete:
            ProcessPool.mark_stopped()


@lru_cache(1)
def _get_worker_cache(run_id: object) -> TransformerCache:
    """Return this worker process's cache for `run_id`, discarding the cache of any other run.

    joblib can't address a particular worker, so the last cache is freed only when the idle worker exits.
    """
    return TransformerCache()


def _run_in_worker(
    dataset: Dataset, group: JobGroup, run_id: object, sklearn_config: dict[str, Any]
) -> list[IndexedResult]:
    """Run `group` in a worker process, with that process's transformer cache for `run_id`."""
    return run_job_groups(dataset, [group], _get_worker_cache(run_id), sklearn_config)


def _make_process_runner(worker_count: int) -> Parallel:
    """Return a `Parallel` over the shared process pool.

    Large arrays reach the workers as one memory-mapped file, which is removed even if this process is killed.
    """
    return Parallel(
        worker_count,
        backend="loky",
        return_as="generator_unordered",
        initializer=_initialize_worker,
        initargs=(os.getpid(),),
    )


def _initialize_worker(parent_pid: int) -> None:
    """Make this worker process ignore Ctrl-C, which its parent handles, and exit when its parent does."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.2)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if os.name == "posix":  # elsewhere an orphan keeps its parent's id
        Thread(target=exit_with_parent, daemon=True).start()


def _try_import(module_name: str) -> None:
    """Import `module_name` if it is installed."""
    with suppress(ImportError):
        import_module(module_name)
